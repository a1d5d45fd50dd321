"""A real PostgreSQL server on loopback, for the duration of a test session."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import sqlalchemy as sa

# The only role that requires a password.
PASSWORD_ROLE, PASSWORD = "guarded", "s3cret p@ss;w}rd%"


def find_bin_directory():
    debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb_path = debian_paths[-1] if debian_paths else shutil.which("initdb")
    return Path(initdb_path).resolve().parent if initdb_path else None


class PostgresServer:
    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="linkr-postgres-"))
        # The server refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.directory, self.user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.database_numbers = itertools.count()
        self._run_program("initdb", "--auth=trust", "--username=linkr", "--encoding=UTF8", "--no-sync")
        hba_path = self.directory / "data" / "pg_hba.conf"
        hba_path.write_text(f"host all {PASSWORD_ROLE} 127.0.0.1/32 scram-sha-256\n{hba_path.read_text()}")
        settings = f"-p {self.port} -h 127.0.0.1 -k {self.directory} -c fsync=off"
        self._run_program("pg_ctl", "start", "--wait", "--log", self.directory / "log", "-o", settings)
        self.execute_sql(f"create role {PASSWORD_ROLE} login superuser password '{PASSWORD}'")
        return self

    def __exit__(self, *_):
        self._run_program("pg_ctl", "stop", "--mode=immediate")
        shutil.rmtree(self.directory)

    def _run_program(self, program, *arguments):
        command = [find_bin_directory() / program, "-D", self.directory / "data", *arguments]
        subprocess.run(command, check=True, user=self.user, cwd=self.directory, stdout=subprocess.DEVNULL)

    def get_url(self, database):
        return f"postgresql://linkr@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        name = f"test_{next(self.database_numbers)}"
        self.execute_sql(f"create database {name}")
        return self.get_url(name)

    def execute_sql(self, sql):
        engine = sa.create_engine(self.get_url("postgres"), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        with engine.connect() as connection:
            connection.execute(sa.text(sql))
