"""A target's content under its column mapping, and the lineage of its rows."""

from dataclasses import dataclass

import polars as pl

from linkr_dagster.config.targets import SUCCESSOR_COLUMN, TargetConfig
from linkr_dagster.connectors.keys import find_column
from linkr_dagster.connectors.row_digests import compute_row_digests, compute_text_digests
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.column_mapping import find_input_column, map_target_table
from linkr_dagster.resolution.published_tables import PublishedTable, add_successor_column, read_content
from linkr_dagster.store.deliveries import LINEAGE
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.derived_lineage import trace_members


@dataclass(frozen=True)
class TargetContent:
    published: PublishedTable
    # The delivered columns.
    table: pl.DataFrame
    # The delivered names of the content's key columns. Empty if one of them is omitted.
    identity_columns: list[str]
    # For an upsert, the configured key. Otherwise, or without one, `identity_columns`.
    key_columns: list[str]
    # The delivered name of `SUCCESSOR_COLUMN`, if it is mapped.
    successor_column: str | None = None
    # The delivered name of the `source` column of clusters and links, if it is mapped.
    source_column: str | None = None

    @property
    def locator_columns(self) -> list[str]:
        """The columns by which a delivered row is found again. Databases respell booleans and fractions."""
        exact_columns = self.table.select(pl.selectors.by_dtype(pl.String, pl.Date) | pl.selectors.integer()).columns
        return self.identity_columns or self.key_columns or exact_columns or self.table.columns

    def build_lineage(self, store: Store) -> pl.DataFrame:
        """Return a row of `LINEAGE` for each record that each delivered row derives from, directly or not."""
        rows = pl.DataFrame(
            {"identity": self.published.identities, "row": compute_row_digests(self.table[self.locator_columns])}
        )
        members = trace_members(store, self.published).join(rows, on="identity")
        return members.with_columns(
            record=compute_text_digests(members["key"]), identity=compute_text_digests(members["identity"])
        ).select(LINEAGE.names())


def read_target_content(store: Store, name: str) -> TargetContent:
    target = store.workspace.get_target(name)
    return map_target_content(read_content(store, target), target, name)


def map_target_content(published: PublishedTable, target: TargetConfig, name: str) -> TargetContent:
    table, identity_columns, successor_column = published.table, published.key_columns, None
    source_column = "source" if target.content in ("clusters", "links") else None
    if target.columns:
        table = add_successor_column(table, target)
        has_successors = table.width > published.table.width
        delivered_names = {find_input_column(column, table, name): column.name for column in target.columns}
        is_identified = delivered_names.keys() >= set(identity_columns)
        identity_columns = [delivered_names[column] for column in identity_columns] if is_identified else []
        successor_column = delivered_names.get(SUCCESSOR_COLUMN) if has_successors else None
        source_column = source_column and delivered_names.get(source_column)
        table = map_target_table(table, target.columns, name)
    key_columns = [find_column(column, table, name, "key column") for column in target.key] or identity_columns
    return TargetContent(published, table, identity_columns, key_columns, successor_column, source_column)


def check_upsert_key(content: TargetContent) -> None:
    if not is_unique_key(content.table, content.key_columns):
        raise LinkrError("an upsert needs a `key` of delivered columns that is never blank and never repeats.")


def is_unique_key(table: pl.DataFrame, key: list[str]) -> bool:
    return bool(key) and not any(column.has_nulls() for column in table[key]) and table[key].n_unique() == len(table)
