"""The checks that a configuration must pass after it has loaded, for Preview, Publish and `linkr check`.

They define no rule of their own: each calls the functions that a run calls, on a sample or without writing.
"""

from pathlib import Path

import polars as pl

from linkr_dagster.config.files import documents
from linkr_dagster.config.files.dependencies import ConfigReference, collect_configs
from linkr_dagster.config.files.name_checks import check_names_exist
from linkr_dagster.config.files.referrers import find_config_path
from linkr_dagster.config.schemas import KEY, ROW, list_user_columns
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.config.targets import TargetConfig
from linkr_dagster.connectors.databases import open_database
from linkr_dagster.connectors.frames import frame_to_rows
from linkr_dagster.engine.golden import build_golden
from linkr_dagster.engine.history import select_current_rows
from linkr_dagster.engine.stages import resolve_entities
from linkr_dagster.engine.standardization import add_columns
from linkr_dagster.errors import LinkrError, Message
from linkr_dagster.executors import map_sequentially
from linkr_dagster.ingestion.staging import check_key_unchanged, needs_staging
from linkr_dagster.ingestion.standardized_tables import check_added_columns
from linkr_dagster.profiling.suites import check_suite
from linkr_dagster.queries.samples import prepare_partial_rows, read_sample
from linkr_dagster.resolution.inputs import gather_inputs
from linkr_dagster.resolution.published_tables import (
    PublishedTable,
    build_record_content,
    get_content_state,
    read_content,
)
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.delivery import check_target_file
from linkr_dagster.transfers.delivery_content import check_upsert_key, map_target_content
from linkr_dagster.transfers.suspensions import find_suspensions


def find_config_errors(store: Store) -> list[str]:
    """Return the first error of each file in the workspace."""
    errors = list(store.workspace.problems.values())
    for reference in collect_configs(store.workspace):
        path = find_config_path(store.workspace, *reference)
        try:
            check_config(store, reference, path)
        except LinkrError as error:
            errors.append(error.message if error.message.config_error else Message.from_template(t"{path}: {error}"))
    return list(dict.fromkeys(errors))


def check_config(store: Store, reference: ConfigReference, path: Path, *, check_data: bool = True) -> None:
    """Raise the first error that a run of `reference` would have. `path` is the file in which to locate it.

    Without `check_data`, or while `reference` is suspended, no record, input file or database is read.
    """
    kind, name = reference
    config = collect_configs(store.workspace).get(reference)
    if (cron := getattr(config, "schedule", None)) is not None and not is_cron(cron):
        raise documents.make_located_error(
            path, ["schedule"], f"{cron!r} is not a cron expression, such as '0 2 * * *'"
        )
    if kind == "suite":
        check_suite(path, store.workspace.get_suite(name))
    elif isinstance(config, TargetConfig) and config.file:
        try:
            check_target_file(store, name)
        except (LinkrError, ValueError) as error:
            raise documents.make_located_error(path, ["file"], t"{error}") from None
    if check_data and kind in _DATA_CHECKS and reference not in find_suspensions(store):
        _DATA_CHECKS[kind](store, name, path)


def is_cron(text: str) -> bool:
    """Validate `text` as Dagster would, which only `defs` may import.

    Dagster vendors croniter, without support for seconds, years and nearest weekdays.
    """
    from croniter import croniter

    fields = text.lower().split()
    return len(fields) <= 5 and "w" not in "".join(fields[2:3]) and bool(croniter.is_valid(text, strict=True))


def _check_source(store: Store, name: str, path: Path) -> None:
    try:
        check_key_unchanged(store, name)
    except LinkrError as error:
        raise documents.make_located_error(path, ["key"], error.message) from None
    source = store.workspace.get_source(name)
    if not source.is_derived:
        read_sample(store, name)
    elif content := _read_input_content(store, source):
        prepare_partial_rows(frame_to_rows(content.table), source, name)


def _check_matcher(store: Store, name: str, path: Path) -> None:
    resolved_config, tables = gather_inputs(store, name).resolved_config, {}
    for source in store.workspace.get_matcher(name).sources:
        if (sample := _read_input_sample(store, source)) is None:
            return
        tables[source] = select_current_rows([sample])
    resolved_config = resolved_config.align_sources(tables)
    check_names_exist(path, resolved_config.matcher, "field", resolved_config.columns)
    if not any(table.is_empty() for table in tables.values()):
        records = resolved_config.assemble_records(tables).with_row_index(ROW).cast({ROW: pl.Int64})
        resolution = resolve_entities(resolved_config, records, map_sequentially)
        build_golden(resolution.fitted, resolution.records, resolution.clusters)


def _check_standardization(store: Store, name: str, path: Path) -> None:
    config = store.workspace.get_standardization(name)
    if (sample := _read_input_sample(store, config.source)) is not None:
        check_added_columns(path, config, list_user_columns(sample))
        # Use an empty frame, since a sample may be ambiguous where the entire column is not.
        add_columns(sample.clear(), config, map_sequentially)


def _check_target(store: Store, name: str, path: Path) -> None:
    target = store.workspace.get_target(name)
    if (target.columns or target.mode == "upsert") and (published := _read_input_content(store, target)):
        content = map_target_content(published, target, name)
        if target.mode == "upsert":
            check_upsert_key(content)


def _check_profile(store: Store, name: str, path: Path) -> None:
    if selection := store.workspace.profiles[name].database:
        with open_database(store.workspace, selection.connection) as database:
            database.read_rows(selection, 1)


_DATA_CHECKS = {
    "source": _check_source,
    "matcher": _check_matcher,
    "standardization": _check_standardization,
    "target": _check_target,
    "profile": _check_profile,
}


def _read_input_sample(store: Store, source: str) -> pl.DataFrame | None:
    """Return None if `source` has no data, or has an error, which its own check reports."""
    try:
        sample = read_sample(store, source)
    except LinkrError:
        return None
    return sample.data if sample else None


def _read_input_content(store: Store, config: TargetConfig | SourceConfig) -> PublishedTable | None:
    """Return the content that `config` reads, or only its columns if a run would have to compute it first."""
    if config.matcher:
        return read_content(store, config) if get_content_state(store, config) else None
    standardization = store.workspace.get_standardization(config.standardization) if config.standardization else None
    source = standardization.source if standardization else str(getattr(config, "source", None))
    batches, source_config = store.batches.list_active_batches([source]), store.workspace.get_source(source)
    if not standardization and batches and not any(needs_staging(batch, source_config) for batch in batches):
        return read_content(store, config)
    if (sample := _read_input_sample(store, source)) is None:
        return None
    added_names = [column.name for column in standardization.columns] if standardization else []
    schema = dict.fromkeys([KEY, *list_user_columns(sample), *added_names], pl.String)
    return build_record_content(store, source, pl.DataFrame(schema=schema))
