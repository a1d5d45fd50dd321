"""Reconstruction of a source's current rows from its staged batches."""

import polars as pl

from linkr_dagster.config.schemas import KEY, PREFIX
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.engine.history import select_current_rows, select_latest_rows
from linkr_dagster.store.batches import BatchRepository, Load


def replay_batches(batches: BatchRepository, source: SourceConfig, loads: list[Load]) -> pl.DataFrame:
    snapshot_index = find_last_snapshot(source, loads)
    # A file may be an old export that arrives late. An extraction reflects the current state, whatever its timestamps.
    if not source.changed_at or source.is_pulled:
        loads, snapshot_index = loads[snapshot_index:], 0
    return select_current_rows([batches.read_table(load) for load in loads], snapshot_index)


def count_superseded_rows(batches: BatchRepository, source: SourceConfig, load: Load, later_loads: list[Load]) -> int:
    """Count the rows of `load` that `later_loads` replace, or delete by omission from a snapshot."""
    if not later_loads:
        return 0
    snapshot_index = find_last_snapshot(source, [load, *later_loads])
    if snapshot_index and not source.changed_at:
        return load.staged_count
    marker = f"{PREFIX}is_counted"
    tables = [batches.read_table(load).with_columns(pl.lit(True).alias(marker)), *map(batches.read_table, later_loads)]
    listed_keys = pl.concat([table[[KEY]] for table in tables[snapshot_index:]])
    return len(tables[0]) - len(select_latest_rows(tables).filter(marker).join(listed_keys, on=KEY, how="semi"))


def find_last_snapshot(source: SourceConfig, loads: list[Load]) -> int:
    return max((index for index, load in enumerate(loads) if source.mode == "snapshot" and load.is_complete), default=0)
