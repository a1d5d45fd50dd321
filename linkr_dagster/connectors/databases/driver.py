"""The driver interface, with default implementations for any DB-API connection."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, Literal, NamedTuple

import polars as pl

from linkr_dagster.connectors.databases.dialects import SQLITE, Dialect
from linkr_dagster.connectors.databases.literals import ValueKind
from linkr_dagster.connectors.frames import format_values
from linkr_dagster.errors import LinkrError

BATCH_ROWS = 20_000
CONNECT_TIMEOUT_SECONDS = 15
# The parameter placeholder in statements. It is not ? or %, which a table name may contain.
PLACEHOLDER = "\0"


class Table(NamedTuple):
    name: str
    kind: Literal["table", "view"]


class Column(NamedTuple):
    name: str
    type: str


class Driver(ABC):
    """One connection, with autocommit disabled."""

    connection: Any
    dialect: Dialect

    @abstractmethod
    def describe_server(self) -> str: ...

    @abstractmethod
    def list_namespaces(self) -> list[str]: ...

    @abstractmethod
    def list_tables(self, namespace: str | None) -> list[Table]: ...

    @abstractmethod
    def list_columns(self, namespace: str | None, table: str) -> list[Column]: ...

    def get_default_namespace(self) -> str | None:
        return (
            self.execute_sql(self.dialect.current_namespace_query)[0][0]
            if self.dialect.current_namespace_query
            else None
        )

    def execute_sql(self, sql: str, *values: str | None) -> list[Any]:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(*((self.format_placeholders(sql), values) if values else (sql,)))
            return list(cursor.fetchall()) if cursor.description else []

    def format_placeholders(self, sql: str) -> str:
        return sql.replace(PLACEHOLDER, "?")

    def describe_columns(self, sql: str) -> list[tuple[str, ValueKind]]:
        """Return the label and kind of each result column of `sql`. Only temporal kinds must be distinguished."""
        return []

    def fetch_columns(self, sql: str, limit: int) -> tuple[list[str], list[pl.Series]]:
        """Return the labels and string columns of `sql`, with at least `limit` rows if that many exist."""
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql)
            labels = [description[0] for description in cursor.description]
            columns = [pl.Series(dtype=pl.String) for _ in labels]
            while not 0 < limit <= len(columns[0]) and (rows := cursor.fetchmany(limit or BATCH_ROWS)):
                for column, values in zip(columns, zip(*rows, strict=True), strict=True):
                    column.append(format_values(values))
        return labels, columns

    def insert_rows(self, table: str, frame: pl.DataFrame) -> None:
        placeholders = ", ".join(PLACEHOLDER * frame.width)
        sql = f"INSERT INTO {table} ({self.format_column_list(frame.columns)}) VALUES ({placeholders})"
        if self.dialect is SQLITE:
            frame = frame.with_columns(
                pl.selectors.datetime().dt.to_string("%Y-%m-%d %H:%M:%S%.f"),
                (pl.selectors.date() | pl.selectors.decimal()).cast(pl.String),
            )
        with closing(self.create_insert_cursor()) as cursor:
            for batch in frame.iter_slices(BATCH_ROWS):
                cursor.executemany(self.format_placeholders(sql), batch.rows())

    def create_insert_cursor(self) -> Any:
        return self.connection.cursor()

    def format_column_list(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.dialect.quote_identifier, names))

    def start_write_transaction(self) -> None:
        """Do nothing by default, since most drivers begin a transaction implicitly."""
        return

    @contextmanager
    def open_read_transaction(self) -> Iterator[None]:
        try:
            for sql in self.dialect.before_read:
                self.execute_sql(sql)
            yield
        finally:
            with suppress(Exception):
                self.connection.rollback()
                for sql in self.dialect.after_read:
                    self.execute_sql(sql)

    @contextmanager
    def open_write_transaction(self) -> Iterator[None]:
        try:
            self.start_write_transaction()
            yield
            self.connection.commit()
        except BaseException:
            # Rollback fails on a lost connection, in which case the server rolls back.
            with suppress(Exception):
                self.connection.rollback()
            raise

    def supports_rollback(self, namespace: str | None, table: str) -> bool:
        return True

    def is_value_error(self, error: Exception) -> bool:
        """Return whether the database refused a value, for its type or under a constraint."""
        return self.parse_error(error)[0].startswith(("22", "23"))

    def list_error_columns(self, error: Exception) -> list[str]:
        """Return the columns of the constraint that `error` violates, if the driver identifies it."""
        return []

    @abstractmethod
    def parse_error(self, error: Exception) -> tuple[str, str]:
        """Return the SQLSTATE of `error`, or "" if it has none, and its message."""


def import_driver_module(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        hint = f"Install it with: pip install 'linkr-dagster[{extra}]'"
        raise LinkrError(t"the driver {module} cannot be loaded ({error}). {hint}") from None
