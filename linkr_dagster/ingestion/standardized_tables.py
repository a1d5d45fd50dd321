"""Refresh and export of standardized tables."""

import hashlib
import json
import time
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from linkr_dagster.config.files import documents
from linkr_dagster.config.files.name_checks import check_names_exist
from linkr_dagster.config.schemas import KEY, SOURCE, list_user_columns
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.config.standardizations import StandardizationConfig
from linkr_dagster.config.targets import FILE_SUFFIXES
from linkr_dagster.config.workspace import STANDARDIZATIONS
from linkr_dagster.connectors.outputs import check_output_directory
from linkr_dagster.connectors.writers import write_table
from linkr_dagster.engine.error_context import identify_failing_records
from linkr_dagster.engine.standardization import TableStatistics, add_columns
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import select_executor
from linkr_dagster.ingestion.replay import replay_batches
from linkr_dagster.registries import compute_functions_digest
from linkr_dagster.store.atomic_files import write_atomically
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.maintenance.exports import register_exports
from linkr_dagster.store.standardized import StandardizedTables, TableMetadata
from linkr_dagster.store.store import Store


@dataclass(frozen=True)
class TableInputs:
    config: StandardizationConfig
    source: SourceConfig
    batches: list[Batch]

    @property
    def fingerprint(self) -> str:
        settings = [config.model_dump_json(exclude={"description"}) for config in (self.config, self.source)]
        # An erasure rewrites a load under the same name, so the row count is included.
        loads = [(batch.loaded.name, batch.loaded.staged_count) for batch in self.batches]
        return hashlib.sha256(json.dumps([settings, loads, compute_functions_digest()]).encode()).hexdigest()


def is_table_current(stored: TableMetadata | None, inputs: TableInputs) -> bool:
    """Whether the table that `stored` describes exists and was computed from `inputs`."""
    return stored is not None and stored.fingerprint == inputs.fingerprint


def get_table_inputs(store: Store, name: str) -> TableInputs:
    config = store.workspace.get_standardization(name)
    return TableInputs(config, store.workspace.get_source(config.source), list_current_batches(store, config.source))


def list_current_batches(store: Store, name: str) -> list[Batch]:
    """List the batches that contribute to the current records of source `name`."""
    source, batches = store.workspace.get_source(name), store.batches.list_active_batches([name])
    # Without a key or a mode, it is undefined whether a second file appends to the first or replaces it.
    return batches if source.key or source.mode else batches[:1]


def describe_excluded_batches(store: Store, name: str) -> list[str]:
    inputs = get_table_inputs(store, name)
    hold_reasons = store.batches.get_holds("")
    default_reason = "the source has no key, so set its `mode`"
    return [
        f"{batch.source}/{batch.file} is held: {hold_reasons.get(batch.id, default_reason)}."
        for batch in store.batches.list_batches(inputs.config.source)
        if batch.status == "staged" and batch not in inputs.batches
        if batch.id not in hold_reasons or hold_reasons[batch.id].needs_decision
    ]


def refresh_standardized_table(store: Store, name: str) -> TableMetadata:
    """Recompute table `name` from its source's staged batches, unless the stored table has the same fingerprint."""
    tables, workspace = StandardizedTables(store), store.workspace
    with store.lock_writer():
        # A table whose YAML is invalid is retained until that is fixed.
        tables.delete_other_tables([*workspace.standardizations, *(path.stem for path in workspace.problems)])
        inputs = get_table_inputs(store, name)
        if (stored_metadata := tables.read_metadata(name)) and is_table_current(stored_metadata, inputs):
            return stored_metadata
        config, start_time = inputs.config, time.perf_counter()
        if not inputs.batches:
            raise LinkrError(t"{name} has no records to standardize. Put a file in {workspace.inbox / config.source}.")
        rows = replay_batches(store.batches, inputs.source, [batch.loaded for batch in inputs.batches])
        records = rows[[KEY, *list_user_columns(rows)]]
        path = workspace.find_config_path(STANDARDIZATIONS, name)
        check_added_columns(path, config, list_user_columns(records))
        try:
            with identify_failing_records(records.with_columns(pl.lit(config.source).alias(SOURCE))):
                table, columns = add_columns(records, config, select_executor(len(records)))
        except LinkrError as error:
            raise LinkrError(t"{path}: {error}") from error
        statistics = TableStatistics(config.source, len(table), time.perf_counter() - start_time, columns)
        return tables.write_table(name, table, inputs.fingerprint, statistics)


def check_added_columns(path: Path, config: StandardizationConfig, source_columns: list[str]) -> None:
    for index, column in enumerate(config.columns):
        if column.name in source_columns:
            message = f"the source already has a column {column.name!r}, and is never changed. Choose another name."
            raise documents.make_located_error(path, ["columns", index, "name"], message)
    check_names_exist(path, config, "field", source_columns)


def check_export_path(store: Store, path: Path) -> None:
    if path.suffix.lower() not in FILE_SUFFIXES:
        raise LinkrError(t"cannot write {path}: its name must end in one of {', '.join(FILE_SUFFIXES)}.")
    store.workspace.check_output_path(path)
    check_output_directory(path.parent, [path.name], [])


def export_table(store: Store, name: str, path: Path) -> None:
    check_export_path(store, path)
    with write_atomically(path) as file:
        write_table(file, path.suffix.lower(), StandardizedTables(store).read_table(name).drop(KEY))
    register_exports(store, [path])
