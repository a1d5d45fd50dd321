"""Updating a matcher's records table from its sources' staged batches."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints, sort_distinct
from linkr_dagster.config.schemas import KEY, ROW, SOURCE
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.engine.history import drop_deleted_rows, select_latest_rows
from linkr_dagster.ingestion.replay import find_last_snapshot, replay_batches
from linkr_dagster.resolution.former_records import find_row_numbers
from linkr_dagster.resolution.inputs import RunInputs
from linkr_dagster.store.batches import BatchRepository, Load
from linkr_dagster.store.versions import Version


@dataclass(frozen=True)
class RecordsUpdate:
    version: Version
    # The rows that were added, changed or deleted; None after a full rebuild.
    touched_rows: Ints | None
    added_count: int
    deleted_count: int


def update_records(
    batches: BatchRepository, inputs: RunInputs, base_version: Version, *, full_rebuild: bool
) -> RecordsUpdate:
    """Apply the batches of `inputs` to `base_version`. Records retain their row numbers, even with `full_rebuild`."""
    resolved_config = inputs.resolved_config
    loads = {source: [batch.loaded for batch in source_batches] for source, source_batches in inputs.batches.items()}
    alignment = resolved_config.alignment
    full_rebuild |= any(
        name not in alignment.get(source, ()) for source in loads for load in loads[source] for name in load.columns
    )
    if full_rebuild := full_rebuild or resolved_config.columns != base_version.resolved_config.columns:
        tables = {source: replay_batches(batches, resolved_config.sources[source], loads[source]) for source in loads}
        resolved_config = resolved_config.align_sources(tables)
        current_records = base_version["records"].scan_rows()
    else:
        tables, current_records = _load_changed_rows(batches, inputs, base_version, loads)
    incoming_records = resolved_config.assemble_records(tables)
    rows = find_row_numbers(base_version, resolved_config, incoming_records, current_records)
    new_row_count = rows.null_count()
    rows = rows.fill_null(rows.is_null().cum_sum().cast(pl.Int64) + (base_version.manifest.next_row - 1))
    records = pl.DataFrame([rows, *incoming_records.get_columns()])
    deleted_rows = current_records[[ROW]].join(records[[ROW]], on=ROW, how="anti")[ROW].to_numpy()
    added_count = len(records) - len(current_records) + len(deleted_rows)
    if full_rebuild:
        table, touched_rows = base_version["records"].replace_rows(records), None
    else:
        records = records.join(current_records, on=records.columns, how="anti", nulls_equal=True, maintain_order="left")
        table = base_version["records"].apply_delta(records, deleted_rows)
        touched_rows = sort_distinct(np.concatenate([records[ROW].to_numpy(), deleted_rows]))
    version = base_version.with_changes(
        {"records": table},
        resolved_config=resolved_config,
        loads=inputs.loads,
        record_count=base_version.manifest.record_count + added_count - len(deleted_rows),
        next_row=base_version.manifest.next_row + new_row_count,
    )
    return RecordsUpdate(version, touched_rows, added_count, len(deleted_rows))


def _load_changed_rows(
    batches: BatchRepository, inputs: RunInputs, base_version: Version, loads: dict[str, list[Load]]
) -> tuple[dict[str, pl.DataFrame], pl.DataFrame]:
    """For the record keys that may have changed, return each source's new rows and the stored records."""
    tables, current_records = {}, [base_version["records"].schema.to_frame()]
    for name, source in inputs.resolved_config.sources.items():
        expected_loads, applied_names = loads.get(name, []), list(base_version.manifest.loads.get(name, ()))
        expected_names = [load.name for load in expected_loads]
        is_same_mode = (
            name not in base_version.resolved_config.sources
            or base_version.resolved_config.sources[name].mode == source.mode
        )
        if expected_names == applied_names and is_same_mode:
            continue
        has_new_snapshot = source.mode == "snapshot" and any(
            load.is_complete for load in expected_loads[len(applied_names) :]
        )
        if expected_names[: len(applied_names)] == applied_names and is_same_mode and not has_new_snapshot:
            rows = _read_latest_rows(
                batches, source, expected_loads[: len(applied_names)], expected_loads[len(applied_names) :]
            )
            tables[name] = drop_deleted_rows(rows)
            current_records.append(base_version.find_records(rows.select(KEY, pl.lit(name).alias(SOURCE))))
        else:
            if expected_loads:
                tables[name] = replay_batches(batches, source, expected_loads)
            current_records.append(base_version["records"].scan_rows().filter(pl.col(SOURCE) == name))
    return tables, pl.concat(current_records)


def _read_latest_rows(
    batches: BatchRepository, source: SourceConfig, earlier_loads: list[Load], later_loads: list[Load]
) -> pl.DataFrame:
    """Return the latest row of each key in `later_loads`. A row of `earlier_loads` wins only by its changed-at time."""
    tables = [batches.read_table(load) for load in later_loads]
    if source.changed_at and earlier_loads:
        earlier_loads = (
            earlier_loads[find_last_snapshot(source, earlier_loads) :] if source.is_pulled else earlier_loads
        )
        tables = batches.read_keys(earlier_loads, pl.concat([table[KEY] for table in tables])) + tables
    return select_latest_rows(tables)
