"""Writing a table. No statement that may commit implicitly separates a change of rows from its marker."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import polars as pl

from linkr_dagster.config.connections import Destination
from linkr_dagster.connectors.databases.driver import Driver
from linkr_dagster.connectors.databases.names import find_table, match_name, resolve_namespace
from linkr_dagster.connectors.databases.registry import REGISTRY_TABLE, DeliveryRegistry, RegistryEntry, TableDefinition
from linkr_dagster.connectors.databases.writing import table_keys, values
from linkr_dagster.connectors.databases.writing.staging import StagingArea, insert_rows
from linkr_dagster.connectors.row_digests import compute_row_digests
from linkr_dagster.errors import LinkrError, describe_unknown_name


class MergedRows(NamedTuple):
    """The rows of the entities that were merged into others."""

    # The columns over which the digests are computed.
    locator_columns: Sequence[str]
    # Each row's `digest`, and the id of its `successor`.
    successors: pl.DataFrame
    # The column that receives the successor in a table that the owner did not create.
    successor_column: str | None


class MergedCounts(NamedTuple):
    deleted: int = 0
    marked: int = 0
    # The rows that are neither deleted nor marked.
    remaining: int = 0


class TableWriter:
    """The writes of one `owner` to one table, within the caller's transaction."""

    def __init__(self, driver: Driver, destination: Destination, owner: str, temporary_tables: list[str]) -> None:
        """Temporary tables are appended to `temporary_tables`, for the caller to drop after the transaction."""
        self._driver, self._dialect, self._temporary_tables = driver, driver.dialect, temporary_tables
        self._namespace = resolve_namespace(driver, destination.namespace)
        self._existing_table = find_table(driver, self._namespace, destination.table)
        self._table_name = self._existing_table.name if self._existing_table else destination.table
        if self._table_name.casefold() == REGISTRY_TABLE:
            raise LinkrError(t"the table {REGISTRY_TABLE} is LinkR's own record of deliveries. Choose another name.")
        self._quoted_table = self._dialect.quote_identifier(self._namespace, self._table_name)
        self._staging = StagingArea(driver, self._quoted_table, temporary_tables)
        self._registry = DeliveryRegistry(driver, self._namespace, self._table_name, owner)
        self._sql_types = dict(driver.list_columns(self._namespace, self._table_name) if self._existing_table else [])
        self._columns = list(self._sql_types)
        entry = self._registry.get_entry() if self._existing_table else None
        self.marker, self._table_definition, self._checksum = entry or RegistryEntry(None, None)
        self.exists = self._existing_table is not None
        # Whether the owner created the table. Columns may have been added to it since.
        self.is_created = self._table_definition is not None and set(self._table_definition.column_types) <= set(
            self._columns
        )
        # If the columns differ from the registered ones, another user has altered or recreated the table.
        self._is_owned = (
            self._table_definition is not None and list(self._table_definition.column_types) == self._columns
        )
        # Entries without a checksum field date from before tables had primary keys.
        self.is_outdated = self._is_owned and self._checksum is None

    def is_intact(self) -> bool:
        """Return whether the table has exactly the rows that the last replacement or change left."""
        return self._is_owned and bool(self._checksum) and self._checksum == self._compute_checksum(self._columns)

    def get_sql_types(self, names: Sequence[str]) -> dict[str, str]:
        return {name: self._sql_types[self._resolve_column(name)] for name in names} if self.exists else {}

    def replace_table(self, frame: pl.DataFrame, marker: str, key_columns: Sequence[str]) -> None:
        table_definition = self._build_table_definition(frame, key_columns)
        if self._existing_table:
            self._check_ownership()
        if table_definition != self._table_definition or frame.columns != self._columns:
            self._create_table(frame, table_definition)
            self._save_with_checksum(marker, table_definition)
            return
        with self._migrate_key(table_definition):
            self._lock_table()
            self._driver.execute_sql(f"DELETE FROM {self._quoted_table}")
            insert_rows(self._driver, self._quoted_table, frame)
            self._save_with_checksum(marker, table_definition)

    def apply_changes(
        self, rows: pl.DataFrame, deleted_keys: pl.DataFrame, key_columns: Sequence[str], marker: str
    ) -> bool:
        """Return False, and change nothing, unless the table is intact."""
        if not self._existing_table:
            return False
        self._check_ownership()
        assert self._table_definition is not None
        values.check_key(rows, key_columns)
        if rows.height and (
            self._build_table_definition(rows, self._table_definition.key_columns) != self._table_definition
        ):
            return False
        deletions_table = (
            self._staging.load_rows(values.select_key_columns(deleted_keys, key_columns), key_columns)
            if deleted_keys.height
            else None
        )
        upserts_table = self._staging.load_rows(rows, key_columns) if rows.height else None
        self._lock_table()
        if not self.is_intact():
            return False
        if deletions_table:
            self._staging.execute_template(self._dialect.delete, deletions_table, key_columns, key_columns)
        if upserts_table:
            self._staging.merge_rows(upserts_table, rows.columns, key_columns)
        self._save_with_checksum(marker, self._table_definition)
        return True

    def append_rows(self, frame: pl.DataFrame, key_columns: Sequence[str], marker: str) -> None:
        """`key_columns` become the primary key of a table that the owner creates."""
        if not self._existing_table:
            return self._create_registered_table(frame, key_columns, marker)
        with self._open_addition(frame, key_columns, marker):
            return insert_rows(self._driver, self._quoted_table, self._rename_columns(frame))

    def upsert_rows(
        self, frame: pl.DataFrame, key_columns: Sequence[str], marker: str, merged_rows: MergedRows | None
    ) -> MergedCounts:
        values.check_key(frame, key_columns)
        if not self._existing_table:
            self._create_registered_table(frame, key_columns, marker)
            return MergedCounts()
        with self._open_addition(frame, key_columns, marker):
            self._merge_rows(frame, key_columns)
            return self._resolve_merged_rows(merged_rows) if merged_rows else MergedCounts()

    def delete_rows(self, locator_columns: Sequence[str], digests: pl.Series) -> int:
        """Delete the rows whose `locator_columns` have one of `digests`, and return their count."""
        rows = self._fetch_columns(locator_columns)
        rows = rows.filter(compute_row_digests(rows).is_in(digests.implode()))
        if rows.height:
            if self.is_outdated and self._table_definition:
                self._build_migration(self._table_definition).prepare_table(self._table_definition)
            nullable_keys = [column.name for column in rows if column.has_nulls()]
            template = self._dialect.delete_with_nulls if nullable_keys else self._dialect.delete
            staging_table = self._staging.load_rows(rows.unique())
            self._staging.execute_template(template, staging_table, rows.columns, rows.columns, nullable_keys)
        return rows.height

    def fetch_rows(self, locator_columns: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return every row, and its `locator_columns`."""
        rows = self._fetch_columns(self._columns)
        return rows, rows[[*map(self._resolve_column, locator_columns)]]

    def probe_write(self, frame: pl.DataFrame, upsert_key: Sequence[str]) -> None:
        """Write `frame` without registering it. The caller rolls back."""
        if not self._driver.supports_rollback(self._namespace, self._table_name):
            self.probe_types(frame)
        elif upsert_key:
            self._merge_rows(frame, upsert_key)
        else:
            insert_rows(self._driver, self._quoted_table, self._rename_columns(frame))

    def probe_types(self, frame: pl.DataFrame) -> None:
        self._staging.load_rows(self._rename_columns(frame))

    def _merge_rows(self, frame: pl.DataFrame, key_columns: Sequence[str]) -> None:
        frame, key_columns = self._rename_columns(frame), [*map(self._resolve_column, key_columns)]
        staging_table = self._staging.load_rows(frame, key_columns)
        self._staging.check_unique_keys(staging_table, key_columns)
        self._staging.merge_rows(staging_table, frame.columns, key_columns)

    def _resolve_merged_rows(self, merged_rows: MergedRows) -> MergedCounts:
        locator_columns, successors, successor_column = merged_rows
        if self._is_owned:
            return MergedCounts(deleted=self.delete_rows(locator_columns, successors["digest"]))
        rows = self._fetch_columns([*locator_columns, *filter(None, [successor_column])])
        keys = rows[:, : len(locator_columns)]
        successor_ids = compute_row_digests(keys).replace_strict(
            successors["digest"], successors["successor"], default=None, return_dtype=pl.String
        )
        if successor_column is None:
            return MergedCounts(remaining=successor_ids.count())
        current_ids = rows[:, -1]
        updates = keys.with_columns(successor_ids.alias(current_ids.name)).filter(
            successor_ids.is_not_null() & successor_ids.ne_missing(current_ids)
        )
        if updates.height:
            staging_table = self._staging.load_rows(updates.unique())
            self._staging.execute_template(self._dialect.update, staging_table, updates.columns, keys.columns)
        return MergedCounts(marked=updates.height)

    @contextmanager
    def _open_addition(self, frame: pl.DataFrame, key_columns: Sequence[str], marker: str) -> Iterator[None]:
        """Wrap a write that retains the existing rows, and register it afterwards."""
        self._check_not_view()
        values.check_storable_text(self._dialect, frame, key_columns)
        self._registry.ensure_table()
        definition = self._table_definition if self.is_created else None
        if definition and self._is_owned and frame.columns == self._columns:
            definition = self._build_table_definition(frame, key_columns)
            assert self._table_definition is not None
            # Only the types of text columns are migrated, since they hold every existing value.
            text_columns = frame.select(pl.selectors.string()).columns if self._dialect.alter_column_type else []
            text_types = {name: definition.column_types[name] for name in text_columns}
            definition = definition._replace(column_types=self._table_definition.column_types | text_types)
        with self._migrate_key(definition):
            yield
            self._registry.save_entry(marker, definition, "")

    @contextmanager
    def _migrate_key(self, definition: TableDefinition | None) -> Iterator[None]:
        """Wrap a write, and give an owned table the key of `definition` if it has another or none."""
        previous_definition = self._table_definition
        if not (definition and previous_definition and (self.is_outdated or definition != previous_definition)):
            yield
            return
        migration = self._build_migration(definition)
        migration.prepare_table(previous_definition)
        yield
        migration.add_key()

    def _build_migration(self, definition: TableDefinition) -> table_keys.KeyMigration:
        return table_keys.KeyMigration(self._driver, self._namespace, self._table_name, definition)

    def _lock_table(self) -> None:
        """Exclude other writers, whose changes the next checksum would otherwise accept."""
        if self._dialect.lock_table:
            self._driver.execute_sql(self._dialect.lock_table.format(table=self._quoted_table))

    def _save_with_checksum(self, marker: str, definition: TableDefinition) -> None:
        self._registry.save_entry(marker, definition, self._compute_checksum(list(definition.column_types)))

    def _compute_checksum(self, columns: Sequence[str]) -> str:
        """Return a checksum that is independent of row order. Where the dialect allows, the server computes it."""
        if self._dialect.row_hash:
            cells = (self._dialect.hashed_cell.format(self._dialect.quote_identifier(name)) for name in columns)
            row_hash = self._dialect.row_hash.format(", ".join(cells))
            row_count, total = self._driver.execute_sql(f"SELECT COUNT(*), SUM({row_hash}) FROM {self._quoted_table}")[
                0
            ]
        else:
            rows = self._fetch_columns(columns)
            row_count, total = rows.height, rows.hash_rows().cast(pl.Int128).sum()
        return f"{row_count}:{total or 0}"

    def _fetch_columns(self, names: Sequence[str]) -> pl.DataFrame:
        names = [*map(self._resolve_column, names)]
        sql = f"SELECT {self._driver.format_column_list(names)} FROM {self._quoted_table}"
        return pl.DataFrame(dict(zip(names, self._driver.fetch_columns(sql, 0)[1], strict=True)))

    def _rename_columns(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.rename({name: self._resolve_column(name) for name in frame.columns})

    def _resolve_column(self, name: str) -> str:
        if (matched_name := match_name(name, self._columns)) is None:
            raise LinkrError(t"table {self._table_name!r}: {describe_unknown_name('column', name, self._columns)}")
        return matched_name

    def _check_not_view(self) -> None:
        if self._existing_table and self._existing_table.kind == "view":
            raise LinkrError(t"{self._table_name!r} is a view, and LinkR writes only to tables.")

    def _check_ownership(self) -> None:
        self._check_not_view()
        if not self._is_owned:
            reason = "has been altered since LinkR created it" if self._table_definition else "was not created by LinkR"
            raise LinkrError(
                t"the table {self._table_name!r} {reason} for this target. Choose another name, or drop it."
            )

    def _build_table_definition(self, frame: pl.DataFrame, key_columns: Sequence[str]) -> TableDefinition:
        """Return the definition of a table for `frame`, after checking that it can hold the names and the text."""
        values.select_key_columns(frame, key_columns)
        for name in (self._table_name, *frame.columns):
            self._dialect.check_name(name)
        values.check_storable_text(self._dialect, frame, key_columns)
        values.check_key_lengths(self._dialect, frame, key_columns)
        types = {
            name: self._dialect.get_sql_type(name, dtype, name in key_columns) for name, dtype in frame.schema.items()
        }
        return TableDefinition(types, list(key_columns))

    def _create_registered_table(self, frame: pl.DataFrame, key_columns: Sequence[str], marker: str) -> None:
        table_definition = self._build_table_definition(frame, key_columns)
        self._create_table(frame, table_definition)
        self._registry.save_entry(marker, table_definition, "")

    def _create_table(self, frame: pl.DataFrame, table_definition: TableDefinition) -> None:
        """Create and fill the table. The caller registers the marker."""
        driver, quote = self._driver, self._dialect.quote_identifier
        self._registry.ensure_table()
        new_table = self._quoted_table
        if not self._dialect.transactional_ddl:
            # The name is deterministic, so that the next attempt drops a table left by a lost connection.
            name = f"linkr_new_{hashlib.sha256(self._table_name.encode()).hexdigest()[:16]}"
            new_table = quote(self._namespace, name)
            if find_table(driver, self._namespace, name):
                driver.execute_sql(f"DROP TABLE {new_table}")
            self._temporary_tables.append(new_table)
        elif self._existing_table:
            driver.execute_sql(f"DROP TABLE {self._quoted_table}")
        table_keys.create_table(driver, new_table, table_definition)
        insert_rows(driver, new_table, frame)
        table_keys.finish_table(driver, new_table, table_definition)
        if new_table != self._quoted_table and self._existing_table:
            driver.execute_sql(f"DROP TABLE {self._quoted_table}")
        self._registry.delete_entries()
        if new_table != self._quoted_table:
            # Register ownership first and the marker last, so that after a crash in between the table is rewritten.
            self._registry.save_entry(None, table_definition)
            driver.connection.commit()
            new_name = self._quoted_table if self._dialect.qualifies_new_name else quote(self._table_name)
            driver.execute_sql(f"ALTER TABLE {new_table} RENAME TO {new_name}")
            self._temporary_tables.remove(new_table)
        self._columns = frame.columns
