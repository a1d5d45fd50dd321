"""The driver for any other database that has a SQLAlchemy dialect."""

import itertools
import re
from typing import Any

import sqlalchemy as sa

from linkr_dagster.connectors.databases import dialects, errors
from linkr_dagster.connectors.databases.driver import PLACEHOLDER, Column, Driver, Table
from linkr_dagster.errors import LinkrError

# MySQL's error numbers whose own SQLSTATE is too general.
_SQLSTATES_BY_MYSQL_ERROR = {1048: "23502", 1062: "23505", 1265: "22000", 1364: "23502", 1366: "22000"}


class SqlAlchemyDriver(Driver):
    def __init__(self, url: sa.URL) -> None:
        try:
            self._engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True)
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            raise LinkrError(t"the driver for {url.drivername} is not installed ({error}).") from None
        self._session = self._engine.connect()
        self.connection = self._session.connection
        quote = self._engine.dialect.identifier_preparer.initial_quote
        # A mysql:// URL also reaches MariaDB, whose collations have other names.
        product = "mariadb" if getattr(self._engine.dialect, "is_mariadb", False) else self._engine.name
        self.dialect = dialects.get_dialect(product, quote)
        self._is_mysql = self.dialect in (dialects.MYSQL, dialects.MARIADB)

    def describe_server(self) -> str:
        return f"{self._engine.name} {'.'.join(map(str, self._engine.dialect.server_version_info or ()))}".strip()

    def get_default_namespace(self) -> str | None:
        return self._engine.dialect.default_schema_name

    def list_namespaces(self) -> list[str]:
        return sa.inspect(self._session).get_schema_names()

    def list_tables(self, namespace: str | None) -> list[Table]:
        inspector = sa.inspect(self._session)
        tables = [Table(self._denormalize_name(name), "table") for name in inspector.get_table_names(namespace)]
        return tables + [Table(self._denormalize_name(name), "view") for name in inspector.get_view_names(namespace)]

    def list_columns(self, namespace: str | None, table: str) -> list[Column]:
        reflected_columns = sa.inspect(self._session).get_columns(table, namespace)
        return [Column(self._denormalize_name(column["name"]), str(column["type"])) for column in reflected_columns]

    def _denormalize_name(self, name: str) -> str:
        """Undo SQLAlchemy's lowercasing of the names that the database stores in uppercase."""
        dialect = self._engine.dialect
        return str(dialect.denormalize_name(name)) if dialect.requires_name_normalize else name

    def format_placeholders(self, sql: str) -> str:
        style, parameter_numbers = self._engine.dialect.paramstyle, itertools.count(1)
        if style in ("format", "pyformat"):
            return sql.replace("%", "%%").replace(PLACEHOLDER, "%s")
        return (
            super().format_placeholders(sql)
            if style == "qmark"
            else re.sub(PLACEHOLDER, lambda _: f":{next(parameter_numbers)}", sql)
        )

    def supports_rollback(self, namespace: str | None, table: str) -> bool:
        condition = f"TABLE_SCHEMA = {PLACEHOLDER} AND TABLE_NAME = {PLACEHOLDER}"
        sql = f"SELECT ENGINE FROM INFORMATION_SCHEMA.TABLES WHERE {condition}"
        return not self._is_mysql or self.execute_sql(sql, namespace, table) == [("InnoDB",)]

    def parse_error(self, error: Any) -> tuple[str, str]:
        error = getattr(error, "orig", error)
        if self._engine.dialect.is_disconnect(error, self.connection, None):
            return errors.CONNECTION_LOST_STATE, ""
        if self._is_mysql and error.args and error.args[0] in _SQLSTATES_BY_MYSQL_ERROR:
            return _SQLSTATES_BY_MYSQL_ERROR[error.args[0]], str(error)
        return str(getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or ""), str(error)
