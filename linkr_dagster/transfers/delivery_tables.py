"""Delivers published content to a database table."""

from dataclasses import replace

import polars as pl

from linkr_dagster.config.connections import Destination
from linkr_dagster.config.schemas import KEY, PREFIX
from linkr_dagster.connectors.databases import Database
from linkr_dagster.connectors.databases.writing.tables import MergedRows, TableWriter
from linkr_dagster.connectors.databases.writing.values import convert_to_table_types
from linkr_dagster.connectors.row_digests import compute_row_digests, compute_text_digests
from linkr_dagster.errors import LinkrError
from linkr_dagster.resolution.published_tables import has_entity_rows, read_successors
from linkr_dagster.store.atomic_files import generate_file_id
from linkr_dagster.store.deliveries import DeliveryRepository, TargetOutput
from linkr_dagster.store.results import Counts
from linkr_dagster.store.state_digests import compute_state_digest
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.delivery_content import TargetContent, check_upsert_key, is_unique_key, read_target_content
from linkr_dagster.transfers.delivery_outputs import get_table_owner_id, record_output

_ROW_HASH = f"{PREFIX}hash"
# If a larger fraction of the rows has changed, rewriting the table is faster than updating it.
_MAX_INCREMENTAL_FRACTION = 0.3


class TableDelivery:
    """One delivery to a database table. A marker stored in the database identifies the last delivered state."""

    def __init__(self, store: Store, name: str, database: Database, destination: Destination) -> None:
        self._store, self._name, self._database, self._destination = store, name, database, destination
        self._target, self._deliveries = store.workspace.get_target(name), DeliveryRepository(store, name)
        self._owner = get_table_owner_id(store, name)

    def deliver_state(self, state: str) -> Counts:
        if self._database.inspect_table(self._destination, self._owner, lambda table: self._is_current(table, state)):
            return {"rows": self._deliveries.read_state().row_count, "written": 0, "deleted": 0}
        previous_marker, is_outdated = self._database.inspect_table(
            self._destination, self._owner, lambda table: (table.marker, table.is_outdated)
        ) or (None, False)
        content = read_target_content(self._store, self._name)
        schema_digest = compute_state_digest(self._target.mode, content.identity_columns, content.table.schema)
        marker = f"{schema_digest}-{state}-{generate_file_id()}"
        previous_rows = self._deliveries.read_snapshot(previous_marker)
        if self._target.mode == "replace":
            if not str(previous_marker).startswith(schema_digest):
                previous_rows = None
        else:
            content = self._convert_content(content)
            # An outdated table may have lost rows to a case-insensitive key, so all of them are upserted again.
            is_incomplete = is_outdated and self._target.mode == "upsert"
            if is_incomplete or (previous_rows is not None and KEY not in previous_rows.columns):
                previous_rows = None
        with record_output(self._store, self._name, content) as output:
            if self._target.mode == "replace":
                counts = self._replace_rows(content, previous_rows, marker)
            elif self._target.mode == "upsert":
                counts = self._upsert_rows(content, previous_rows, marker, output)
            elif previous_marker and previous_rows is None:
                raise LinkrError("the store does not know which rows were appended before. Choose another table.")
            else:
                counts = self._append_rows(content, previous_rows, marker)
        self._deliveries.delete_other_snapshots(marker)
        return {"rows": len(content.table), **counts}

    def _is_current(self, table: TableWriter, state: str) -> bool:
        if not table.marker or table.marker.split("-")[1] != state or table.is_outdated:
            return False
        if self._target.mode == "replace":
            return table.is_intact()
        # The table's owner may have deleted the merged-away rows since they were counted.
        return not self._deliveries.read_state().merged_remaining_count

    def _convert_content(self, content: TargetContent) -> TargetContent:
        """Convert every row, not only the changed ones, since any row may settle a date order or repeat a key."""
        is_upsert = self._target.mode == "upsert"
        if is_upsert:
            check_upsert_key(content)
        sql_types = self._database.inspect_table(
            self._destination, self._owner, lambda table: table.get_sql_types(content.table.columns)
        )
        day_first = {
            column.name: column.date_order == "day_first" for column in self._target.columns if column.date_order
        }
        table = convert_to_table_types(content.table, sql_types or {}, content.key_columns, day_first, is_upsert)
        return replace(content, table=table)

    def _replace_rows(self, content: TargetContent, previous_rows: pl.DataFrame | None, marker: str) -> Counts:
        table, key = content.table, _get_unique_key(content)
        if key:
            row_hashes = table[key].with_columns(table.hash_rows().alias(_ROW_HASH))
            self._deliveries.write_snapshot(marker, row_hashes)
        if key and previous_rows is not None:
            changed_rows = table.filter(~row_hashes[_ROW_HASH].is_in(previous_rows[_ROW_HASH].implode()))
            deleted_keys = previous_rows[key].join(row_hashes, on=key, how="anti")
            is_small = len(changed_rows) + len(deleted_keys) <= max(_MAX_INCREMENTAL_FRACTION * len(table), 1000)
            if is_small and self._database.apply_changes(
                self._destination, changed_rows, deleted_keys, key, self._owner, marker
            ):
                return {"written": len(changed_rows), "deleted": len(deleted_keys)}
        self._database.replace_table(self._destination, table, self._owner, marker, key)
        return {"written": len(table), "deleted": 0}

    def _append_rows(self, content: TargetContent, previous_rows: pl.DataFrame | None, marker: str) -> Counts:
        row_hashes = _hash_rows(content)
        previous_rows = row_hashes.clear() if previous_rows is None else previous_rows
        is_new = ~row_hashes[KEY].is_in(previous_rows[KEY].implode())
        self._deliveries.write_snapshot(marker, pl.concat([previous_rows, row_hashes.filter(is_new)]))
        new_rows = content.table.filter(is_new)
        self._database.append_rows(self._destination, new_rows, self._owner, marker, _get_unique_key(content))
        return {"written": len(new_rows), "deleted": 0}

    def _upsert_rows(
        self, content: TargetContent, previous_rows: pl.DataFrame | None, marker: str, output: TargetOutput
    ) -> Counts:
        row_hashes, rows = _hash_rows(content), content.table
        if previous_rows is not None:
            # Compare by identity too, so that an entity that takes over another's key and values is written.
            is_changed = row_hashes.join(
                previous_rows.with_columns(is_delivered=True), on=[KEY, _ROW_HASH], how="left", maintain_order="left"
            )["is_delivered"].is_null()
            rows = rows.filter(is_changed)
        self._deliveries.write_snapshot(marker, row_hashes)
        if content.source_column:
            deleted_count = self._database.upsert_rows(
                self._destination, rows, content.key_columns, self._owner, marker, _find_renamed_rows(content, output)
            ).deleted
            return {"written": len(rows), "deleted": deleted_count}
        merged_counts = self._database.upsert_rows(
            self._destination, rows, content.key_columns, self._owner, marker, self._find_merged_rows(content, output)
        )
        counts = {"written": len(rows) + merged_counts.marked, "deleted": merged_counts.deleted}
        return counts | ({"merged_remaining": merged_counts.remaining} if merged_counts.remaining else {})

    def _find_merged_rows(self, content: TargetContent, output: TargetOutput) -> MergedRows | None:
        if not has_entity_rows(self._target):
            return None
        identities = content.published.identities
        successors = read_successors(self._store, str(self._target.matcher), identities)
        successors = successors.select("successor", digest=compute_text_digests(successors["entity_id"]))
        if not output.is_located_by_identity:
            # A key that a current entity has taken over no longer locates the merged one.
            successors = (
                self._deliveries.read_lineage(output)
                .join(content.build_lineage(self._store), on="row", how="anti")
                .join(successors, left_on="identity", right_on="digest")
                .select("successor", digest="row")
                .sort("successor")
                .unique("digest", keep="first")
            )
        return MergedRows(output.locator_columns, successors, content.successor_column) if len(successors) else None


def _find_renamed_rows(content: TargetContent, output: TargetOutput) -> MergedRows | None:
    """Locate the rows that current records had under a former name of their source."""
    column, locators = str(content.source_column), content.table[list(output.locator_columns)]
    if column not in locators.columns or not output.renamed_sources:
        return None
    former_locators = pl.concat(
        locators.filter(pl.col(column) == current).with_columns(pl.lit(former).alias(column))
        for former, current in output.renamed_sources
    ).join(locators, on=locators.columns, how="anti")
    successors = pl.DataFrame({"digest": compute_row_digests(former_locators)}).with_columns(successor=pl.lit(""))
    return MergedRows(output.locator_columns, successors, None) if len(successors) else None


def _hash_rows(content: TargetContent) -> pl.DataFrame:
    return pl.DataFrame([content.published.identities.alias(KEY), content.table.hash_rows().alias(_ROW_HASH)])


def _get_unique_key(content: TargetContent) -> list[str]:
    return content.key_columns if is_unique_key(content.table, content.key_columns) else []
