"""The primary keys of the tables that LinkR creates, and their addition to tables that lack one."""

from linkr_dagster.connectors.databases.driver import PLACEHOLDER, Driver
from linkr_dagster.connectors.databases.registry import TableDefinition
from linkr_dagster.connectors.databases.writing.staging import generate_object_name

_SELECT_PRIMARY_KEY = (
    "SELECT CONSTRAINT_NAME FROM INFORMATION_SCHEMA.TABLE_CONSTRAINTS WHERE CONSTRAINT_TYPE = 'PRIMARY KEY' "
    f"AND TABLE_SCHEMA = {PLACEHOLDER} AND TABLE_NAME = {PLACEHOLDER}"
)


def create_table(driver: Driver, quoted_table: str, definition: TableDefinition) -> None:
    """Create an empty table. Call `finish_table` once it is filled."""
    items = [
        f"{driver.dialect.quote_identifier(name)} {type_name}{' NOT NULL' if name in definition.key_columns else ''}"
        for name, type_name in definition.column_types.items()
    ]
    if definition.key_columns and not driver.dialect.defers_primary_key:
        items.append(f"PRIMARY KEY ({driver.format_column_list(definition.key_columns)})")
    driver.execute_sql(f"CREATE TABLE {quoted_table} ({', '.join(items)})")


def finish_table(driver: Driver, quoted_table: str, definition: TableDefinition) -> None:
    if not definition.key_columns:
        _set_replica_identity(driver, quoted_table, "FULL")
    elif driver.dialect.defers_primary_key:
        _add_primary_key(driver, quoted_table, definition)


class KeyMigration:
    """Gives an existing table the key of `definition` in place, which preserves its views, grants and rows."""

    def __init__(self, driver: Driver, namespace: str | None, table: str, definition: TableDefinition) -> None:
        self._driver, self._namespace, self._table, self._definition = driver, namespace, table, definition
        self._quoted_table = driver.dialect.quote_identifier(namespace, table)

    def prepare_table(self, previous_definition: TableDefinition) -> None:
        """Call this before changing any row."""
        driver, dialect = self._driver, self._driver.dialect
        if previous_definition.key_columns != self._definition.key_columns and (name := self._find_primary_key()):
            driver.execute_sql(f"ALTER TABLE {self._quoted_table} DROP CONSTRAINT {dialect.quote_identifier(name)}")
        if not self._find_primary_key():
            _set_replica_identity(driver, self._quoted_table, "FULL")
        for column, type_name in self._definition.column_types.items():
            if dialect.alter_column_type and type_name != previous_definition.column_types[column]:
                self._alter_column(dialect.alter_column_type, column, type_name)

    def add_key(self) -> None:
        """Call this after changing the rows. It adds nothing if the table's rows do not satisfy the key."""
        driver, key_columns = self._driver, self._definition.key_columns
        if not key_columns or self._find_primary_key():
            return
        column_list = driver.format_column_list(key_columns)
        has_null = " OR ".join(f"{driver.dialect.quote_identifier(name)} IS NULL" for name in key_columns)
        if driver.execute_sql(
            f"SELECT 1 FROM {self._quoted_table} GROUP BY {column_list} HAVING COUNT(*) > 1 OR {has_null}"
        ):
            return
        if not driver.dialect.alters_primary_key:
            driver.execute_sql(f"CREATE UNIQUE INDEX {generate_object_name()} ON {self._quoted_table} ({column_list})")
            return
        if driver.dialect.set_not_null:
            for column in key_columns:
                self._alter_column(driver.dialect.set_not_null, column)
        _add_primary_key(driver, self._quoted_table, self._definition)
        _set_replica_identity(driver, self._quoted_table, "DEFAULT")

    def _alter_column(self, template: str, column: str, type_name: str = "") -> None:
        clause = template.format(column=self._driver.dialect.quote_identifier(column), type=type_name)
        self._driver.execute_sql(f"ALTER TABLE {self._quoted_table} {clause}")

    def _find_primary_key(self) -> str | None:
        if not self._driver.dialect.alters_primary_key:
            return None
        rows = self._driver.execute_sql(_SELECT_PRIMARY_KEY, self._namespace, self._table)
        return rows[0][0] if rows else None


def _add_primary_key(driver: Driver, quoted_table: str, definition: TableDefinition) -> None:
    driver.execute_sql(
        f"ALTER TABLE {quoted_table} ADD PRIMARY KEY ({driver.format_column_list(definition.key_columns)})"
    )


def _set_replica_identity(driver: Driver, quoted_table: str, identity: str) -> None:
    """PostgreSQL refuses UPDATE and DELETE on a published table that has neither a primary key nor `FULL`."""
    if driver.dialect.has_replica_identity:
        driver.execute_sql(f"ALTER TABLE {quoted_table} REPLICA IDENTITY {identity}")
