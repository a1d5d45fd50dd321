"""The PostgreSQL driver, which reads and writes with COPY."""

import io
import tempfile
from typing import Any

import polars as pl
import psycopg2

from linkr_dagster.connectors.databases import dialects, errors
from linkr_dagster.connectors.databases.driver import (
    BATCH_ROWS,
    CONNECT_TIMEOUT_SECONDS,
    PLACEHOLDER,
    Column,
    Driver,
    Table,
)
from linkr_dagster.connectors.databases.literals import ValueKind, normalize_literals

_KINDS_BY_OID: dict[int, ValueKind] = {
    16: "boolean",
    17: "binary",
    700: "float",
    701: "float",
    1082: "date",
    1083: "time",
    1114: "timestamp",
    1184: "zoned",
    1700: "decimal",
}
_IN_NAMESPACE = f"JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = {PLACEHOLDER}"


class PostgresqlDriver(Driver):
    dialect = dialects.POSTGRESQL

    def __init__(self, settings: dict[str, Any]) -> None:
        # TCP keepalives turn an unresponsive server into an error.
        defaults = {"connect_timeout": CONNECT_TIMEOUT_SECONDS, "application_name": "linkr", "keepalives_idle": 60}
        self.connection = psycopg2.connect(**{**defaults, **settings, "client_encoding": "UTF8"})
        self.execute_sql("SET bytea_output = 'hex'")

    def describe_server(self) -> str:
        return f"PostgreSQL {self.execute_sql('SHOW server_version')[0][0]}"

    def list_namespaces(self) -> list[str]:
        sql = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)'"
        return [name for (name,) in self.execute_sql(sql)]

    def list_tables(self, namespace: str | None) -> list[Table]:
        sql = f"SELECT relname, relkind FROM pg_class c {_IN_NAMESPACE} AND relkind IN ('r', 'p', 'f', 'v', 'm')"
        return [Table(name, "view" if kind in "vm" else "table") for name, kind in self.execute_sql(sql, namespace)]

    def list_columns(self, namespace: str | None, table: str) -> list[Column]:
        sql = (
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute JOIN pg_class c ON c.oid = attrelid "
            f"{_IN_NAMESPACE} AND relname = {PLACEHOLDER} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        )
        return [Column(*row) for row in self.execute_sql(sql, namespace, table)]

    def format_placeholders(self, sql: str) -> str:
        return sql.replace("%", "%%").replace(PLACEHOLDER, "%s")

    def describe_columns(self, sql: str) -> list[tuple[str, ValueKind]]:
        with self.connection.cursor() as cursor:
            cursor.execute(f"SELECT * FROM ({sql}\n) q LIMIT 0")
            return [(column.name, _KINDS_BY_OID.get(column.type_code, "text")) for column in cursor.description]

    def fetch_columns(self, sql: str, limit: int) -> tuple[list[str], list[pl.Series]]:
        result_columns = self.describe_columns(sql)
        schema = {str(column_index): pl.String for column_index in range(len(result_columns))}
        with tempfile.TemporaryFile(buffering=2**20) as file, self.connection.cursor() as cursor:
            # A synthetic header stops Polars from treating the first value as a byte-order mark or an empty line.
            file.write(f"{','.join(schema)}\n".encode())
            cursor.copy_expert(f"COPY ({sql}\n) TO STDOUT (FORMAT csv)", file)
            file.flush()
            file.seek(0)
            frame = pl.read_csv(file, schema=schema)
        columns = [normalize_literals(column, kind) for column, (_, kind) in zip(frame, result_columns, strict=True)]
        return [label for label, _ in result_columns], columns

    def insert_rows(self, table: str, frame: pl.DataFrame) -> None:
        with self.connection.cursor() as cursor:
            cursor.copy_expert(
                f"COPY {table} ({self.format_column_list(frame.columns)}) FROM STDIN (FORMAT csv)", _CsvStream(frame)
            )

    def list_error_columns(self, error: Any) -> list[str]:
        diagnostics = error.diag
        if diagnostics.column_name:
            return [diagnostics.column_name]
        sql = (
            "SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY(conkey) "
            f"JOIN pg_class c ON c.oid = conrelid {_IN_NAMESPACE} AND relname = {PLACEHOLDER} "
            f"AND conname = {PLACEHOLDER} ORDER BY attnum"
        )
        names = diagnostics.schema_name, diagnostics.table_name, diagnostics.constraint_name
        return [name for (name,) in self.execute_sql(sql, *names)]

    def parse_error(self, error: Exception) -> tuple[str, str]:
        if self.connection.closed:
            return errors.CONNECTION_LOST_STATE, ""
        if isinstance(error, psycopg2.Error):
            return error.pgcode or "", error.diag.message_primary or ""
        return "", ""


class _CsvStream:
    """A file-like object that returns one batch per read, so that the server loads it while the next is serialized."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._batches = frame.iter_slices(BATCH_ROWS // 4)

    def read(self, size: int = -1) -> bytes:
        buffer = io.BytesIO()
        if (batch := next(self._batches, None)) is not None:
            # An unquoted \. on a line by itself is COPY's end-of-data marker.
            batch.write_csv(
                buffer, include_header=False, quote_style="non_numeric" if batch.width == 1 else "necessary"
            )
        return buffer.getvalue()

    readline = read
