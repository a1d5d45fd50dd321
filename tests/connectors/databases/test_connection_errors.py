import datetime as dt
import select
import socket
import sqlite3
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from unittest.mock import Mock

import polars as pl
import pytest

from linkr_dagster.config.connections import ConnectionConfig, Destination, Selection
from linkr_dagster.connectors.databases import Database, dialects, odbc, open_database_from_config
from linkr_dagster.connectors.databases.sqlite import SqliteDriver
from linkr_dagster.errors import LinkrError
from tests.connectors.databases.conftest import DatabaseFixture

DESTINATION, SELECTION = Destination(table="out"), Selection(table="out")
SERVERS = pytest.mark.parametrize("db_fixture", ["postgresql", "odbc-postgresql", "h2-server"], indirect=True)


@contextmanager
def run_proxy(port, byte_limit):
    """Yield the port of a TCP proxy to the local `port`, which disconnects after `byte_limit` bytes."""

    def forward_bytes():
        remaining_bytes = byte_limit
        with (
            suppress(OSError),
            listener.accept()[0] as client,
            socket.create_connection(("127.0.0.1", port)) as upstream,
        ):
            while remaining_bytes > 0:
                ready = select.select([client, upstream], [], [])[0][0]
                if not (data := ready.recv(4096)):
                    return
                (upstream if ready is client else client).sendall(data)
                remaining_bytes -= len(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=forward_bytes, daemon=True).start()
        yield listener.getsockname()[1]


@SERVERS
def test_lost_connection_leaves_table_unchanged(db_fixture: DatabaseFixture):
    frame = pl.DataFrame({"id": range(600), "text": "x" * 1000})
    new_frame, database = frame.with_columns(text=pl.lit("y" * 1000)), db_fixture.open_database()
    database.replace_table(DESTINATION, frame, "me", "1", ["id"])
    before = database.read_rows(SELECTION).data
    operations: tuple[Callable[[Database], object], ...] = (
        lambda proxied: proxied.read_rows(SELECTION),
        lambda proxied: proxied.replace_table(DESTINATION, new_frame, "me", "2", ["id"]),
        lambda proxied: proxied.replace_table(DESTINATION, new_frame.with_columns(more=1), "me", "2", ["id"]),
        lambda proxied: proxied.apply_changes(DESTINATION, new_frame, frame.head(5), ["id"], "me", "2"),
    )
    for operation in operations:
        with (
            run_proxy(db_fixture.config.port, 300_000) as port,
            pytest.raises(LinkrError, match="the connection was lost"),
        ):
            operation(db_fixture.open_database(port=port))
        assert database.read_rows(SELECTION).data.equals(before)
        assert database.get_delivery_marker(DESTINATION, "me") == "1"
    database.replace_table(DESTINATION, new_frame.with_columns(more=1), "me", "2", ["id"])
    assert database.list_tables() == [("out", "table")]


@SERVERS
def test_error_omits_password(db_fixture: DatabaseFixture):
    with pytest.raises(LinkrError, match=r"connection 'db': cannot connect.*password") as raised:
        db_fixture.open_database(password="hunter2").check_connection()
    assert "hunter2" not in str(raised.value)
    assert raised.value.__context__ is None


@pytest.mark.parametrize("db_fixture", ["postgresql", "h2"], indirect=True)
def test_error_omits_invalid_value(db_fixture: DatabaseFixture):
    db_fixture.execute_sql('create table "out" (id int)')
    with pytest.raises(LinkrError, match="does not suit its type") as raised:
        db_fixture.open_database().append_rows(DESTINATION, pl.DataFrame({"id": ["Private"]}), "me", "1")
    assert "Private" not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "missing_module", "cause"),
    [
        ({"kind": "odbc", "dsn": "d"}, "pyodbc", r"linkr-dagster\[odbc\]"),
        ({"kind": "sqlserver", "host": "127.0.0.1", "user": "u"}, "pyodbc", r"linkr-dagster\[sqlserver\]"),
        ({"kind": "h2", "host": "127.0.0.1", "database": "d", "driver": "a.jar"}, "jpype", r"linkr-dagster\[h2\]"),
        ({"kind": "url", "url": "mysql+pymysql://u@127.0.0.1/d"}, "pymysql", "driver for mysql.pymysql is not"),
        ({"kind": "sqlite", "database": "absent"}, "", "there is no database at"),
        ({"kind": "h2", "database": "absent"}, "", r"there is no database at .*absent.mv.db"),
    ],
)
def test_missing_driver_or_database_is_named(tmp_path, monkeypatch, settings, missing_module, cause):
    monkeypatch.setitem(sys.modules, missing_module, None)
    with (
        open_database_from_config(tmp_path, "db", ConnectionConfig(**settings), None) as db,
        pytest.raises(LinkrError, match=cause),
    ):
        db.check_connection()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("db_fixture", ["odbc-sqlite"], indirect=True)
def test_missing_odbc_driver_error_lists_installed_drivers(db_fixture: DatabaseFixture):
    with pytest.raises(LinkrError, match=r"driver 'Absent' is not installed. Installed: .*SQLite3"):
        db_fixture.open_database(driver="Absent").check_connection()


def test_generic_sqlstate_message_is_marked_as_record_value(tmp_path, monkeypatch):
    def fail_query(*_):
        raise RuntimeError

    # What SQL Server reports for a value that is too long.
    message = "String or binary data would be truncated. Truncated value: 'Private'."
    monkeypatch.setattr(sqlite3, "connect", lambda *_, **__: Mock(cursor=fail_query))
    monkeypatch.setattr(SqliteDriver, SqliteDriver.parse_error.__name__, lambda *_: ("42000", message))
    (tmp_path / "data").touch()
    config = ConnectionConfig(kind="sqlite", database="data")
    with (
        open_database_from_config(tmp_path, "db", config, None) as database,
        pytest.raises(LinkrError, match="Private") as raised,
    ):
        database.check_connection()
    assert raised.value.message.without_record_values == "connection 'db': cannot read: […]."


def test_sql_server_connection_strings_and_types():
    config = ConnectionConfig(kind="sqlserver", host="h", port=1444, database="d", user="u", options={"Encrypt": True})
    prefix = "Driver=ODBC Driver 18 for SQL Server;Server=h"
    assert odbc.build_connection_string(config, "a;b}") == prefix + ",1444;Database=d;UID=u;PWD={a;b}}};Encrypt=yes"
    config = ConnectionConfig(kind="sqlserver", host=r"h\one", windows_authentication=True)
    assert odbc.build_connection_string(config, None) == prefix + r"\one;Trusted_Connection=yes"
    dialect = dialects.get_dialect("Microsoft SQL Server", '"')
    assert dialect.quote_identifier("dbo", "a]b") == "[dbo].[a]]b]"
    types = [
        dialect.get_sql_type("a", dtype) for dtype in (pl.String(), pl.Boolean(), pl.Datetime(), pl.Decimal(20, 2))
    ]
    assert types == ["NVARCHAR(MAX)", "BIT", "DATETIME2(6)", "DECIMAL(20, 2)"]
    raw = struct.pack("<6hI2h", 2024, 3, 1, 0, 0, 0, 5000, -3, -30)
    assert odbc.decode_datetimeoffset(raw) == dt.datetime(2024, 3, 1, 3, 30, 0, 5, dt.UTC)


def test_sql_server_upsert_statements():
    """No server is available, so the statements are compared with T-SQL's documented syntax."""
    from linkr_dagster.connectors.databases import Column, Table
    from linkr_dagster.connectors.databases.writing.tables import TableWriter

    driver, temporary_tables = Mock(dialect=dialects.SQLSERVER), []
    driver.get_default_namespace.return_value = "dbo"
    driver.list_tables.return_value = [Table("out", "table")]
    driver.list_columns.return_value = [Column("id", "int"), Column("a", "int")]
    driver.execute_sql.return_value = []
    TableWriter(driver, DESTINATION, "me", temporary_tables).upsert_rows(
        pl.DataFrame({"id": [1], "a": [2]}), ["id"], "1", None
    )
    statements = [call.args[0].replace(temporary_tables[0], "#s") for call in driver.execute_sql.call_args_list]
    assert temporary_tables[0].startswith("[#")
    assert [sql for sql in statements if "#s" in sql] == [
        "SELECT [id], [a] INTO #s FROM [dbo].[out] WHERE 1 = 0 UNION ALL SELECT [id], [a] FROM [dbo].[out] WHERE 1 = 0",
        "SELECT [id] FROM #s GROUP BY [id] HAVING COUNT(*) > 1",
        "MERGE INTO [dbo].[out] t USING #s s ON t.[id] = s.[id] WHEN MATCHED THEN UPDATE SET [a] = s.[a];",
        "INSERT INTO [dbo].[out] ([id], [a]) SELECT s.[id], s.[a] FROM #s s "
        "LEFT JOIN [dbo].[out] t ON t.[id] = s.[id] WHERE t.[id] IS NULL",
    ]
