"""The driver for H2 files and servers, through JDBC in an in-process JVM."""

import os
import threading
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from linkr_dagster.config.connections import ConnectionConfig
from linkr_dagster.connectors.databases import dialects, errors
from linkr_dagster.connectors.databases.driver import (
    BATCH_ROWS,
    PLACEHOLDER,
    Column,
    Driver,
    Table,
    import_driver_module,
)
from linkr_dagster.connectors.databases.literals import ValueKind, normalize_literals
from linkr_dagster.errors import LinkrError

SUFFIX = ".mv.db"
DEBIAN_JAR = "/usr/share/java/h2.jar"

_KINDS: dict[str, ValueKind] = {
    "BOOLEAN": "boolean",
    "REAL": "float",
    "DOUBLE PRECISION": "float",
    "DATE": "date",
    "TIME": "time",
    "TIMESTAMP": "timestamp",
    "TIMESTAMP WITH TIME ZONE": "zoned",
}
# H2's error codes for a lost connection, and for errors of names, privileges and dependent objects.
_CONNECTION_LOST_CODES = {"90067", "90098", "90121", "90007", "90028"}
_VALUE_FREE_CODES = {"90022", "90040", "90059", "90079", "90096", "90097", "90107"}
_JVM_START_LOCK = threading.Lock()


@cache
def _load_jdbc_driver(jar: Path) -> Any:
    jpype = import_driver_module("jpype", "h2")
    if not jar.is_file():
        raise LinkrError(t"H2's jar is not at {jar}. Install it (Debian: libh2-java), or set driver to its path.")
    with _JVM_START_LOCK:
        if not jpype.isJVMStarted():
            # The JVM would otherwise intercept Ctrl-C and Dagster's signals, and delay process exit.
            import_driver_module("jpype.config", "h2").destroy_jvm = False
            try:
                jpype.startJVM("-Xrs", interrupt=False, convertStrings=True)
            except OSError, ValueError:
                raise LinkrError(
                    "H2 needs Java. Install it (Debian: default-jre-headless), or set JAVA_HOME."
                ) from None
    loader = jpype.JClass("java.net.URLClassLoader")([jpype.JClass("java.io.File")(str(jar)).toURI().toURL()])
    return jpype.JClass("org.h2.Driver", loader=loader)()


class H2Driver(Driver):
    dialect = dialects.H2

    def __init__(self, config: ConnectionConfig, password: str | None, root: Path, file: Path | None) -> None:
        driver = _load_jdbc_driver(root / (config.driver or os.environ.get("H2_JAR") or DEBIAN_JAR))
        self._java = import_driver_module("jpype", "h2")
        server = f"tcp://{config.host}:{config.port or 9092}/{config.database}"
        location = f"file:{str(file).removesuffix(SUFFIX)}" if file else server
        properties = self._java.JClass("java.util.Properties")()
        for name, value in {**config.options, "user": config.user or "", "password": password or ""}.items():
            properties.setProperty(name, str(value))
        try:
            self.connection = driver.connect(f"jdbc:h2:{location}", properties)
        except self._java.JException as error:
            raise ConnectionError(error.getMessage()) from None
        self.connection.setAutoCommit(False)

    def describe_server(self) -> str:
        return f"H2 {self.connection.getMetaData().getDatabaseProductVersion()}"

    def list_namespaces(self) -> list[str]:
        sql = "SELECT SCHEMA_NAME FROM INFORMATION_SCHEMA.SCHEMATA WHERE UPPER(SCHEMA_NAME) <> 'INFORMATION_SCHEMA'"
        return [name for (name,) in self.execute_sql(sql)]

    def list_tables(self, namespace: str | None) -> list[Table]:
        sql = f"SELECT TABLE_NAME, TABLE_TYPE FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_SCHEMA = {PLACEHOLDER}"
        return [Table(name, "view" if kind == "VIEW" else "table") for name, kind in self.execute_sql(sql, namespace)]

    def list_columns(self, namespace: str | None, table: str) -> list[Column]:
        sql = (
            "SELECT COLUMN_NAME, DATA_TYPE FROM INFORMATION_SCHEMA.COLUMNS "
            f"WHERE TABLE_SCHEMA = {PLACEHOLDER} AND TABLE_NAME = {PLACEHOLDER} ORDER BY ORDINAL_POSITION"
        )
        return [Column(*row) for row in self.execute_sql(sql, namespace, table)]

    def execute_sql(self, sql: str, *values: str | None) -> list[Any]:
        with self.connection.prepareStatement(self.format_placeholders(sql)) as statement:
            for index, value in enumerate(values, start=1):
                statement.setString(index, value)
            return _fetch_rows(statement.getResultSet(), None) if statement.execute() else []

    def describe_columns(self, sql: str) -> list[tuple[str, ValueKind]]:
        with self.connection.prepareStatement(sql) as statement:
            metadata = statement.getMetaData()
            column_numbers = range(1, metadata.getColumnCount() + 1)
            return [
                (metadata.getColumnLabel(column_number), _KINDS.get(metadata.getColumnTypeName(column_number), "text"))
                for column_number in column_numbers
            ]

    def fetch_columns(self, sql: str, limit: int) -> tuple[list[str], list[pl.Series]]:
        result_columns = self.describe_columns(sql)
        columns = [pl.Series(dtype=pl.String) for _ in result_columns]
        with self.connection.prepareStatement(sql) as statement:
            statement.setMaxRows(limit)
            statement.setFetchSize(limit or BATCH_ROWS)
            result_set = statement.executeQuery()
            while rows := _fetch_rows(result_set, BATCH_ROWS):
                for column, values, (_, kind) in zip(columns, zip(*rows, strict=True), result_columns, strict=True):
                    column.append(normalize_literals(pl.Series(values=values, dtype=pl.String), kind))
        return [label for label, _ in result_columns], columns

    def insert_rows(self, table: str, frame: pl.DataFrame) -> None:
        # Pass each column as one array, since each call into Java is slow.
        arrays = ", ".join(["CAST(? AS VARCHAR ARRAY)"] * frame.width)
        sql = f"INSERT INTO {table} ({self.format_column_list(frame.columns)}) SELECT * FROM UNNEST({arrays})"
        with self.connection.prepareStatement(sql) as statement:
            for batch in frame.iter_slices(BATCH_ROWS):
                for index, column in enumerate(batch.cast(pl.String), start=1):
                    statement.setObject(index, self._java.JArray(self._java.JString)(column.to_list()))
                statement.executeUpdate()

    def parse_error(self, error: Any) -> tuple[str, str]:
        if not isinstance(error, self._java.JClass("java.sql.SQLException")):
            return "", ""
        sqlstate = error.getSQLState() or ""
        sqlstate = (
            errors.CONNECTION_LOST_STATE
            if sqlstate in _CONNECTION_LOST_CODES
            else errors.VALUE_FREE_STATE
            if sqlstate in _VALUE_FREE_CODES
            else sqlstate
        )
        return sqlstate, error.getMessage().partition("; SQL statement")[0]


def _fetch_rows(result_set: Any, max_rows: int | None) -> list[list[str | None]]:
    column_numbers, get_string = range(1, result_set.getMetaData().getColumnCount() + 1), result_set.getString
    rows: list[list[str | None]] = []
    while len(rows) != max_rows and result_set.next():
        rows.append([get_string(index) for index in column_numbers])
    return rows
