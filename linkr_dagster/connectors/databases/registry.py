"""The table, one per schema, that records LinkR's deliveries and the tables that it created.

Its name, its column names and the JSON in its `layout` column are stored in users' databases, and must not change.
"""

import json
from typing import NamedTuple

import polars as pl

from linkr_dagster.connectors.databases.driver import PLACEHOLDER, Driver

REGISTRY_TABLE = "linkr_deliveries"


class TableDefinition(NamedTuple):
    """The SQL type of each column, and the key columns, with which a table was created."""

    column_types: dict[str, str]
    key_columns: list[str]

    def to_json(self) -> str:
        """Serialize as the array `[types, key]`, which is independent of the names and the order of the fields."""
        return json.dumps([self.column_types, self.key_columns])

    @classmethod
    def from_json(cls, text: str) -> TableDefinition:
        column_types, key_columns = json.loads(text)
        return TableDefinition(column_types=column_types, key_columns=key_columns)


class RegistryEntry(NamedTuple):
    marker: str | None
    # None unless the owner created the table.
    table_definition: TableDefinition | None
    # Of the table's rows. Empty if the table may hold other rows than the delivered ones, and None in an entry from
    # before checksums. It is stored in `mark`, after the marker and a `#`.
    checksum: str | None = None


class DeliveryRegistry:
    def __init__(self, driver: Driver, namespace: str | None, table: str, owner: str) -> None:
        self._driver, self._table, self._owner = driver, table, owner
        self._registry_table = driver.dialect.quote_identifier(namespace, REGISTRY_TABLE)
        self._exists = any(candidate.name == REGISTRY_TABLE for candidate in driver.list_tables(namespace))
        self._where_clause = f"WHERE table_name = {PLACEHOLDER} AND owner_name = {PLACEHOLDER}"

    def get_entry(self) -> RegistryEntry | None:
        sql = f"SELECT mark, layout FROM {self._registry_table} {self._where_clause}"
        if not self._exists or not (rows := self._driver.execute_sql(sql, self._table, self._owner)):
            return None
        mark, layout = rows[0]
        marker, separator, checksum = (mark or "").partition("#")
        return RegistryEntry(
            None if mark is None else marker,
            TableDefinition.from_json(layout) if layout else None,
            checksum if separator else None,
        )

    def list_created_tables(self) -> list[str]:
        """List every table of the schema that the owner created."""
        sql = f"SELECT table_name FROM {self._registry_table} WHERE owner_name = {PLACEHOLDER} AND layout IS NOT NULL"
        return [name for (name,) in self._driver.execute_sql(sql, self._owner)] if self._exists else []

    def ensure_table(self) -> None:
        """Create the registry table if it is missing. Call this before changing any row, since DDL may commit."""
        if not self._exists:
            key_type, text_type = (
                self._driver.dialect.get_sql_type("", pl.String(), indexed) for indexed in (True, False)
            )
            columns = (
                f"table_name {key_type} NOT NULL, owner_name {key_type} NOT NULL, mark {text_type}, layout {text_type}"
            )
            self._driver.execute_sql(
                f"CREATE TABLE {self._registry_table} ({columns}, PRIMARY KEY (table_name, owner_name))"
            )
            self._exists = True

    def delete_entries(self) -> None:
        """Delete every owner's entry for the table, whose earlier deliveries no longer exist."""
        self._driver.execute_sql(f"DELETE FROM {self._registry_table} WHERE table_name = {PLACEHOLDER}", self._table)

    def save_entry(
        self, marker: str | None, table_definition: TableDefinition | None, checksum: str | None = None
    ) -> None:
        """Insert or update the entry. This also locks it, so that a concurrent writer blocks."""
        mark = marker if checksum is None else f"{marker}#{checksum}"
        values = mark, table_definition.to_json() if table_definition else None, self._table, self._owner
        placeholders = ", ".join(PLACEHOLDER * 4)
        sql = f"INSERT INTO {self._registry_table} (mark, layout, table_name, owner_name) VALUES ({placeholders})"
        if self.get_entry():
            sql = f"UPDATE {self._registry_table} SET mark = {PLACEHOLDER}, layout = {PLACEHOLDER} {self._where_clause}"
        self._driver.execute_sql(sql, *values)
