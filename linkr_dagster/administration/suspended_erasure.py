"""Erasure in suspended derived sources and matchers, which must lose the erased values but gain no new ones.

A derived row does not identify the records that it came from, so only the rows that are unchanged upstream remain.
"""

from dataclasses import replace

import polars as pl

from linkr_dagster.config.schemas import KEY, REJECTED, SOURCE, list_user_columns
from linkr_dagster.connectors.frames import frame_to_rows
from linkr_dagster.engine.decisions import Identity
from linkr_dagster.ingestion.column_mapping import map_source_rows
from linkr_dagster.ingestion.replay import replay_batches
from linkr_dagster.ingestion.row_preparation import prepare_rows
from linkr_dagster.ingestion.standardized_tables import list_current_batches
from linkr_dagster.resolution.published_tables import get_content_state, read_content
from linkr_dagster.store.standardized import StandardizedTables
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import Version


def drop_outdated_rows(store: Store, name: str) -> None:
    """Rewrite the batches of the derived source `name` without the rows that its input no longer has."""
    source, current_rows = store.workspace.get_source(name), pl.DataFrame(schema={KEY: pl.String})
    if get_content_state(store, source):
        rows = map_source_rows(frame_to_rows(read_content(store, source).table), source.columns, name)
        current_rows = prepare_rows(rows, source, name).data
    # `read_content` stores a standardized table with all current records, and that table may be suspended too.
    table_sources = (
        [store.workspace.get_standardization(source.standardization).source] if source.standardization else []
    )
    StandardizedTables(store).delete_source_tables([name, *table_sources])
    for batch in store.batches.list_batches(name):
        if batch.stamp and batch.load is None:
            store.batches.discard_batch(batch)
        elif batch.stamp:
            stored_rows = store.batches.read_table(batch.loaded)
            retained_rows = stored_rows.filter(pl.col(KEY).is_in(_find_equal_keys(stored_rows, current_rows).implode()))
            store.batches.write_table(batch.loaded.name, "rejected", REJECTED.to_frame())
            store.batches.delete_table(batch.loaded.name, "profile")
            store.batches.update_load(batch, replace(batch.loaded, staged_count=len(retained_rows), rejected_count=0))
            store.batches.write_table(batch.loaded.name, "rows", retained_rows)


def list_outdated_records(store: Store, head: Version, source_names: list[str]) -> list[Identity]:
    """List the records of `source_names` in `head` that those sources no longer have with the same values."""
    identities: list[Identity] = []
    for name in head.manifest.loads.keys() & source_names:
        published_rows = head["records"].scan_rows().filter(pl.col(SOURCE) == name)
        current_rows = published_rows.clear()
        if loads := [batch.loaded for batch in list_current_batches(store, name)]:
            source_rows = replay_batches(store.batches, store.workspace.get_source(name), loads)
            current_rows = head.resolved_config.assemble_records({name: source_rows})
        outdated_keys = set(published_rows[KEY]) - set(_find_equal_keys(published_rows, current_rows))
        identities += [(name, key) for key in outdated_keys]
    return sorted(identities)


def _find_equal_keys(stored_rows: pl.DataFrame, current_rows: pl.DataFrame) -> pl.Series:
    columns = [KEY, *list_user_columns(stored_rows)]
    comparable_rows = current_rows.match_to_schema(
        stored_rows[columns].schema, missing_columns="insert", extra_columns="ignore"
    )
    return stored_rows.join(comparable_rows, on=columns, how="semi", nulls_equal=True)[KEY]
