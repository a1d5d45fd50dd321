"""The driver for SQLite files, through the standard library."""

import sqlite3
from pathlib import Path

from linkr_dagster.connectors.databases import dialects, errors
from linkr_dagster.connectors.databases.driver import PLACEHOLDER, Column, Driver, Table


class SqliteDriver(Driver):
    dialect = dialects.SQLITE

    def __init__(self, path: Path) -> None:
        self.connection = sqlite3.connect(path, timeout=60, isolation_level=None)

    def describe_server(self) -> str:
        # Connecting does not verify that the file is a database.
        self.list_tables(None)
        return f"SQLite {sqlite3.sqlite_version}"

    def list_namespaces(self) -> list[str]:
        return ["main"]

    def list_tables(self, namespace: str | None) -> list[Table]:
        sql = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        return [Table(*row) for row in self.execute_sql(sql)]

    def list_columns(self, namespace: str | None, table: str) -> list[Column]:
        sql = f"SELECT name, type FROM pragma_table_xinfo({PLACEHOLDER}) WHERE hidden != 1"
        return [Column(*row) for row in self.execute_sql(sql, table)]

    def start_write_transaction(self) -> None:
        self.execute_sql("BEGIN IMMEDIATE")

    def is_value_error(self, error: Exception) -> bool:
        return isinstance(error, sqlite3.IntegrityError)

    def parse_error(self, error: Exception) -> tuple[str, str]:
        return classify_sqlite_error(str(error)) if isinstance(error, sqlite3.Error) else ("", "")


def classify_sqlite_error(message: str) -> tuple[str, str]:
    """Return a SQLSTATE and `message`. SQLite's messages contain values only for decoding and JSON errors."""
    if "readonly database" in message:
        return "25006", message
    return "22000" if "decode" in message or "JSON" in message else errors.VALUE_FREE_STATE, message
