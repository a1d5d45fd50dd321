"""Finding what is left of a record outside its staged rows, for an erasure to report."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from linkr_dagster.config.schemas import KEY, list_user_columns
from linkr_dagster.connectors import inbox
from linkr_dagster.connectors.files import read_file
from linkr_dagster.connectors.keys import compute_record_keys
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.column_mapping import map_source_rows
from linkr_dagster.ingestion.conventions import apply_conventions
from linkr_dagster.ingestion.replay import replay_batches
from linkr_dagster.store.store import Store


def list_unstaged_files(store: Store, source: str) -> list[Path]:
    """Return the files of `source` that are waiting, have failed, or have not been discovered yet."""
    directory = store.workspace.inbox / source
    staged_files = {(directory / batch.file, batch.stamp) for batch in store.batches.list_batches(source) if batch.load}
    return [path for path in inbox.list_files(directory) if (path, inbox.get_stat_signature(path)) not in staged_files]


def find_rows_in_file(store: Store, source: str, path: Path, keys: list[str]) -> Rows | None:
    """Return a file's rows with `keys`, and all its rejected rows; None if it cannot be read with the source's key."""
    config = store.workspace.get_source(source)
    try:
        rows = read_file(path, config.read)
        config = apply_conventions(config, store.batches.list_active_batches([source]), rows.data, path.name)
        rows = map_source_rows(rows, config.columns, str(path))
        row_keys = compute_record_keys(rows.data, config.key, str(path)).alias(KEY)
    except LinkrError:
        return None
    return replace(rows, data=rows.data.with_columns(row_keys)).drop_rows(~row_keys.is_in(keys).fill_null(False))


def find_earlier_versions(store: Store, source: str, keys: list[str]) -> list[str]:
    """Return the keys of superseded rows that share an exclusive value with an erased row.

    In a source without key columns an edited row gets a new id, so these may be earlier versions of it.
    """
    config = store.workspace.get_source(source)
    loads = [batch.load for batch in store.batches.list_batches(source) if batch.load]
    if config.key or len(loads) < 2:
        return []
    rows = pl.concat([store.batches.read_table(load) for load in loads], how="diagonal")
    active_loads = [batch.loaded for batch in store.batches.list_active_batches([source])]
    current_keys = replay_batches(store.batches, config, active_loads)[KEY] if active_loads else rows[KEY].clear()
    is_erased, is_current = pl.col(KEY).is_in(keys), pl.col(KEY).is_in(current_keys.implode())
    erased_rows, other_rows = rows.filter(is_erased), rows.filter(is_current & ~is_erased)
    exclusive_columns = (
        erased_rows[name].filter(~erased_rows[name].is_in(other_rows[name].implode()))
        for name in list_user_columns(rows)
    )
    has_exclusive_value = pl.any_horizontal(pl.col(values.name).is_in(values.implode()) for values in exclusive_columns)
    return sorted(set(rows.filter(has_exclusive_value, ~is_current, ~is_erased)[KEY]))
