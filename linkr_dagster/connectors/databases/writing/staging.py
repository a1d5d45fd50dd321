"""Temporary tables, and the statements that join one to a destination table."""

import secrets
from collections.abc import Collection, Sequence
from contextlib import suppress

import polars as pl

from linkr_dagster.connectors.databases.driver import Driver
from linkr_dagster.connectors.databases.literals import prepare_for_insert
from linkr_dagster.errors import LinkrError

_INSERT_NEW_ROWS = (
    "INSERT INTO {table} ({columns}) SELECT {values} FROM {staging_table} s "
    "LEFT JOIN {table} t ON {join_condition} WHERE t.{first_key} IS NULL"
)
_SELECT_REPEATED_KEYS = "SELECT {key} FROM {staging_table} GROUP BY {key_groups} HAVING COUNT(*) > 1"


class StagingArea:
    """Temporary tables are appended to `temporary_tables`, for the caller to drop after the transaction."""

    def __init__(self, driver: Driver, quoted_table: str, temporary_tables: list[str]) -> None:
        self._driver, self._dialect = driver, driver.dialect
        self._quoted_table, self._temporary_tables = quoted_table, temporary_tables

    def load_rows(self, frame: pl.DataFrame, indexed_columns: Sequence[str] = ()) -> str:
        """Load `frame` into a temporary table with the destination's column types, and return its quoted name."""
        staging_table = self._dialect.quote_identifier(self._dialect.staging_prefix + generate_object_name())
        self._temporary_tables.append(staging_table)
        self.execute_template(self._dialect.create_staging_table, staging_table, frame.columns, frame.columns)
        insert_rows(self._driver, staging_table, frame)
        if indexed_columns and self._dialect.indexes_staging_tables:
            column_list = self._driver.format_column_list(indexed_columns)
            self._driver.execute_sql(f"CREATE INDEX {generate_object_name()} ON {staging_table} ({column_list})")
        if self._dialect.analyze:
            self.execute_template(self._dialect.analyze, staging_table, frame.columns, frame.columns)
        return staging_table

    def check_unique_keys(self, staging_table: str, key_columns: Sequence[str]) -> None:
        """Refuse keys that differ as text but are equal under the destination's types."""
        if repeated_keys := self.execute_template(_SELECT_REPEATED_KEYS, staging_table, key_columns, key_columns):
            raise LinkrError(
                t"under the table's column types, the key ({', '.join(key_columns)}) is "
                t"{', '.join(map(str, repeated_keys[0])):record} in several rows. Make it a text column."
            )

    def merge_rows(self, staging_table: str, columns: Sequence[str], key_columns: Sequence[str]) -> None:
        if len(columns) > len(key_columns):
            self.execute_template(self._dialect.update, staging_table, columns, key_columns)
        self.execute_template(_INSERT_NEW_ROWS, staging_table, columns, key_columns)

    def execute_template(
        self,
        template: str,
        staging_table: str,
        columns: Sequence[str],
        key_columns: Sequence[str],
        nullable_keys: Collection[str] = (),
    ) -> list[Sequence[object]]:
        """Run a statement of `Dialect`. In the key columns among `nullable_keys`, null equals null."""
        quote, exact_value = self._dialect.quote_identifier, self._dialect.exact_value
        names, keys = [*map(quote, columns)], [*map(quote, key_columns)]
        conditions = []
        for column, name in zip(key_columns, keys, strict=True):
            condition = f"t.{name} = s.{name}"
            if exact_value:
                condition += f" AND {exact_value.format(f't.{name}')} = {exact_value.format(f's.{name}')}"
            conditions.append(
                f"({condition} OR t.{name} IS NULL AND s.{name} IS NULL)" if column in nullable_keys else condition
            )
        join_condition, value_columns = " AND ".join(conditions), [name for name in names if name not in keys]
        sql = template.format(
            table=self._quoted_table,
            staging_table=staging_table,
            columns=", ".join(names),
            values=", ".join(f"s.{name}" for name in names),
            key=", ".join(keys),
            key_groups=", ".join([*keys, *(exact_value.format(name) for name in keys if exact_value)]),
            first_key=keys[0],
            join_condition=join_condition,
            assignments=", ".join(f"{name} = s.{name}" for name in value_columns),
            qualified_assignments=", ".join(f"t.{name} = s.{name}" for name in value_columns),
            lookups=", ".join(
                f"{name} = (SELECT s.{name} FROM {staging_table} s WHERE {join_condition})" for name in value_columns
            ),
        )
        return self._driver.execute_sql(sql)


def insert_rows(driver: Driver, quoted_table: str, frame: pl.DataFrame) -> None:
    if frame.height:
        driver.insert_rows(quoted_table, prepare_for_insert(frame))


def drop_temporary_tables(driver: Driver, temporary_tables: Sequence[str]) -> None:
    for table in temporary_tables:
        # A rollback or a lost connection may already have dropped the table.
        with suppress(Exception), driver.open_write_transaction():
            driver.execute_sql(f"DROP TABLE {table}")


def generate_object_name() -> str:
    return f"linkr_{secrets.token_hex(8)}"
