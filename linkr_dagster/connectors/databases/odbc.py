"""The driver for any database with an ODBC driver, including SQL Server."""

import datetime as dt
import re
import struct
from contextlib import closing
from typing import Any

from linkr_dagster.config.connections import ConnectionConfig
from linkr_dagster.connectors.databases import dialects, errors
from linkr_dagster.connectors.databases.driver import (
    BATCH_ROWS,
    CONNECT_TIMEOUT_SECONDS,
    Column,
    Driver,
    Table,
    import_driver_module,
)
from linkr_dagster.connectors.databases.literals import ValueKind
from linkr_dagster.connectors.databases.sqlite import classify_sqlite_error
from linkr_dagster.errors import LinkrError

SQLSERVER_DRIVER = "ODBC Driver 18 for SQL Server"
_DATETIMEOFFSET = -155
# By default, PostgreSQL's ODBC driver returns booleans as 0 and 1, converts line breaks and buffers entire results.
_POSTGRESQL_OPTIONS = {"BoolsAsChar": "0", "LFConversion": "0", "UseDeclareFetch": "1", "Fetch": str(BATCH_ROWS)}


def build_connection_string(config: ConnectionConfig, password: str | None) -> str:
    settings: dict[str, Any] = {"DSN": config.dsn, "Driver": config.driver, "Server": config.host, "Port": config.port}
    if config.kind == "sqlserver":
        server = f"{config.host},{config.port}" if config.port else config.host
        settings = {"Driver": config.driver or SQLSERVER_DRIVER, "Server": server}
    login = {"Trusted_Connection": True} if config.windows_authentication else {"UID": config.user, "PWD": password}
    settings |= {"Database": config.database, **login, **config.options}
    return ";".join(f"{name}={_escape_value(value)}" for name, value in settings.items() if value is not None)


def _escape_value(value: object) -> str:
    """Wrap `value` in braces only if necessary, since some drivers treat them as part of the value."""
    text = ("yes" if value else "no") if isinstance(value, bool) else str(value)
    return "{" + text.replace("}", "}}") + "}" if re.search(r"[;{}=+%]|^\s|\s$", text) else text


def decode_datetimeoffset(raw_bytes: bytes | None) -> dt.datetime | None:
    """Decode SQL Server's DATETIMEOFFSET, which pyodbc does not support, to UTC."""
    if raw_bytes is None:
        return None
    *components, nanoseconds, hours, minutes = struct.unpack("<6hI2h", raw_bytes)
    local_time = dt.datetime(*components).replace(microsecond=nanoseconds // 1000, tzinfo=dt.UTC)
    return local_time - dt.timedelta(hours=hours, minutes=minutes)


class OdbcDriver(Driver):
    def __init__(self, config: ConnectionConfig, password: str | None) -> None:
        self._odbc = odbc = import_driver_module("pyodbc", config.kind)
        odbc.pooling = False
        if re.search("postgres|psqlodbc", config.driver or odbc.dataSources().get(config.dsn, ""), re.IGNORECASE):
            config = config.model_copy(update={"options": {**_POSTGRESQL_OPTIONS, **config.options}})
        try:
            self.connection = odbc.connect(build_connection_string(config, password), timeout=CONNECT_TIMEOUT_SECONDS)
        except odbc.Error as error:
            if error.args[0] == "IM002" or "Can't open lib" in str(error):
                missing_component = (
                    f"data source {config.dsn!r}" if config.dsn else f"driver {config.driver or SQLSERVER_DRIVER!r}"
                )
                installed = ", ".join(odbc.dataSources() if config.dsn else odbc.drivers()) or "none"
                raise LinkrError(t"the ODBC {missing_component} is not installed. Installed: {installed}.") from None
            raise ConnectionError(error.args[-1]) from None
        product, quote = map(self.connection.getinfo, (odbc.SQL_DBMS_NAME, odbc.SQL_IDENTIFIER_QUOTE_CHAR))
        self.dialect = dialects.get_dialect(product, quote)
        if self.dialect is dialects.SQLSERVER:
            self.connection.add_output_converter(_DATETIMEOFFSET, decode_datetimeoffset)
        elif self.dialect is dialects.POSTGRESQL:
            self.connection.setdecoding(odbc.SQL_WCHAR, encoding="utf-8")
            self.connection.setencoding(encoding="utf-8")
            # The driver's default of 255 makes longer values very slow.
            self.connection.maxwrite = 2**30

    def describe_server(self) -> str:
        product, version = map(self.connection.getinfo, (self._odbc.SQL_DBMS_NAME, self._odbc.SQL_DBMS_VER))
        return f"{product} {version} through ODBC"

    def list_namespaces(self) -> list[str]:
        with closing(self.connection.cursor()) as cursor:
            schema_names = {row[1] for row in cursor.tables(tableType="TABLE,VIEW")}
        return [name for name in schema_names | {self.get_default_namespace()} if name]

    def list_tables(self, namespace: str | None) -> list[Table]:
        with closing(self.connection.cursor()) as cursor:
            rows = [row for row in cursor.tables(tableType="TABLE,VIEW") if namespace in (None, row[1])]
        return [Table(row[2], "view" if "VIEW" in row[3].upper() else "table") for row in rows]

    def list_columns(self, namespace: str | None, table: str) -> list[Column]:
        # ODBC treats names as patterns and drivers differ on escaping, so special characters become wildcards.
        pattern = re.sub(r"[\\%\[]", "_", table)
        with closing(self.connection.cursor()) as cursor:
            rows = cursor.columns(table=pattern).fetchall()
        return [Column(row[3], row[5]) for row in rows if row[2] == table and namespace in (None, row[1])]

    def describe_columns(self, sql: str) -> list[tuple[str, ValueKind]]:
        with closing(self.connection.cursor()) as cursor:
            descriptions = cursor.execute(f"SELECT * FROM ({sql}\n) q WHERE 1 = 0").description
        return [
            (description[0], "timestamp" if description[1] in (dt.date, dt.datetime) else "text")
            for description in descriptions
        ]

    def create_insert_cursor(self) -> Any:
        cursor = self.connection.cursor()
        cursor.fast_executemany = self.dialect is dialects.SQLSERVER
        return cursor

    def parse_error(self, error: Exception) -> tuple[str, str]:
        if not isinstance(error, self._odbc.Error) or len(error.args) < 2:
            return "", ""
        sqlstate, message = error.args[:2]
        if self.dialect is dialects.SQLITE:
            return classify_sqlite_error(message)
        return errors.CONNECTION_LOST_STATE if "connection" in message and sqlstate == "HY000" else sqlstate, message
