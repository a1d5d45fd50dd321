import importlib.util
import itertools
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.psycopg2 import PGDialect_psycopg2

from linkr_dagster.config.connections import ConnectionConfig
from linkr_dagster.connectors.databases import Database, open_database_from_config
from linkr_dagster.connectors.databases.h2 import DEBIAN_JAR
from linkr_dagster.connectors.databases.opening import connect_driver
from tests.postgres import PASSWORD, PASSWORD_ROLE

DEFAULT_KINDS = ["sqlite", "postgresql", "h2", "odbc-postgresql", "odbc-sqlite", "url"]
DATABASE_NUMBERS = itertools.count()


class UnknownDialect(PGDialect_psycopg2):
    """PostgreSQL under an unrecognized name, so that LinkR uses its generic dialect."""

    name = "other"
    supports_statement_cache = True


class DatabaseFixture:
    """An empty database. `open_database` connects through LinkR, and `execute_sql` runs statements directly."""

    def __init__(self, kind, root, config, stack):
        self.kind, self.root, self.config, self.stack = kind, root, config, stack
        self.password = PASSWORD if config.user else None
        self.execute_sql()

    def open_database(self, password=None, **overrides) -> Database:
        config = self.config.model_copy(update=overrides)
        return self.stack.enter_context(open_database_from_config(self.root, "db", config, password or self.password))

    def execute_sql(self, *statements: str) -> None:
        driver = connect_driver(self.root, self.config, self.password)
        for statement in statements:
            driver.execute_sql(statement)
        driver.connection.commit()
        driver.connection.close()


@pytest.fixture(scope="session")
def h2(require):
    require(Path(DEBIAN_JAR).exists() and shutil.which("java"), "H2 and Java are not installed")
    require(importlib.util.find_spec("jpype"), "JPype is not installed")


@pytest.fixture(scope="session")
def h2_port(h2, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    java = ["java", "-Dh2.bindAddress=127.0.0.1", "-cp", DEBIAN_JAR, "org.h2.tools.Server"]
    options = ["-tcp", "-tcpPort", str(port), "-ifNotExists", "-baseDir", tmp_path_factory.mktemp("h2")]
    with subprocess.Popen([*java, *options], stdout=subprocess.PIPE) as server:
        assert b"running" in server.stdout.readline()
        yield port
        server.kill()


@pytest.fixture(params=DEFAULT_KINDS)
def db_fixture(request, tmp_path, require) -> Iterator[DatabaseFixture]:
    kind, file = request.param, str(tmp_path / "data base")
    settings = {"kind": kind.partition("-")[0], "database": file}
    if "odbc" in kind:
        require(importlib.util.find_spec("pyodbc"), "pyodbc is not installed")
        import pyodbc

        settings["driver"] = "SQLite3" if "sqlite" in kind else "PostgreSQL Unicode"
        require(settings["driver"] in pyodbc.drivers(), f"the ODBC driver {settings['driver']} is not installed")
    if "postgresql" in kind or kind == "url":
        name, port = (
            request.getfixturevalue("postgres").rpartition("/")[2],
            request.getfixturevalue("postgres_server").port,
        )
        settings |= {"host": "127.0.0.1", "port": port, "database": name, "user": PASSWORD_ROLE}
    if "h2" in kind:
        request.getfixturevalue("h2")
        settings["user"] = PASSWORD_ROLE
    if kind == "h2-server":
        settings |= {
            "host": "127.0.0.1",
            "port": request.getfixturevalue("h2_port"),
            "database": f"./d{next(DATABASE_NUMBERS)}",
        }
    if kind == "url":
        registry.impls["other"] = lambda: UnknownDialect
        settings = {"kind": "url", "url": f"other://linkr@127.0.0.1:{port}/{name}"}
    if kind == "mariadb":
        settings = {"kind": "url", "url": request.getfixturevalue("mariadb")}
    with ExitStack() as stack:
        yield DatabaseFixture(kind, tmp_path, ConnectionConfig(**settings), stack)
