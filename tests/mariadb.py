"""A real MariaDB server on loopback, for the duration of a test session."""

import getpass
import itertools
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import sqlalchemy as sa

# Settings that LinkR must override: a zone other than UTC, a case-insensitive collation, and no strict mode.
_SERVER_DEFAULTS = ("--default-time-zone=+05:00", "--character-set-server=latin1", "--sql-mode=")


def find_server_program():
    return shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")


class MariaDbServer:
    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="linkr-mariadb-"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.database_numbers = itertools.count()
        options = [
            "--no-defaults",
            f"--datadir={self.directory / 'data'}",
            f"--user={getpass.getuser()}",
            "--innodb-log-file-size=8M",
            "--innodb-flush-log-at-trx-commit=0",
        ]
        install_options = ["--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(["mariadb-install-db", *options, *install_options], check=True, capture_output=True)
        address = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.directory / 'socket'}"]
        # Without warnings, the log is too short to fill the pipe.
        self.process = subprocess.Popen(
            [find_server_program(), *options, *address, *_SERVER_DEFAULTS, "--log-warnings=0"],
            stderr=subprocess.PIPE,
        )
        if not any(b"ready for connections" in line for line in self.process.stderr):
            raise RuntimeError(f"mariadbd exited with code {self.process.wait()}")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        shutil.rmtree(self.directory)

    def get_url(self, database):
        return f"mysql+pymysql://root@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        name = f"test_{next(self.database_numbers)}"
        with sa.create_engine(self.get_url("mysql"), poolclass=sa.NullPool).begin() as connection:
            connection.exec_driver_sql(f"create database {name}")
        return self.get_url(name)
