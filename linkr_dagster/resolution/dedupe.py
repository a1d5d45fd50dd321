"""One-shot deduplication: the engine's stages, with no workspace and no store."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import polars as pl

from linkr_dagster.config.files.name_checks import check_names_exist
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.schemas import PREFIX, ROW, list_user_columns
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.connectors.files import read_file
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.connectors.spilling import SpilledTable
from linkr_dagster.engine.error_context import identify_failing_records
from linkr_dagster.engine.golden import build_golden
from linkr_dagster.engine.history import select_current_rows
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.engine.stages import DeferredTable, resolve_entities
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import Executor, get_memory_budget, map_in_threads
from linkr_dagster.ingestion.row_preparation import align_column_case, prepare_rows
from linkr_dagster.memory import check_memory_budget, release_free_memory
from linkr_dagster.resolution.outcome import Outcome
from linkr_dagster.resolution.reports import FileSummary

_INPUT_INDEX = f"{PREFIX}input_index"
# For each source, the name and the rows of each of its files.
type LoadedFiles = Mapping[str, Sequence[tuple[str, Rows]]]


def load_files(files: Mapping[str, Sequence[Path]], sources: Mapping[str, SourceConfig]) -> LoadedFiles:
    loaded: dict[str, list[tuple[str, Rows]]] = {name: [] for name in files}
    for name, paths in files.items():
        for path in paths:
            known_columns = [column for _, rows in loaded[name] for column in rows.data.columns]
            rows = prepare_rows(
                align_column_case(read_file(path, sources[name].read), known_columns), sources[name], str(path)
            )
            if rows.data.is_empty():
                cause = (
                    f"every row was rejected: {rows.rejected['reason'][0]}" if len(rows.rejected) else "it has no rows"
                )
                raise LinkrError(t"{path}: {cause}.")
            loaded[name].append((path.name, rows))
    return loaded


def deduplicate_records(
    loaded: LoadedFiles,
    sources: Mapping[str, SourceConfig],
    matcher: MatcherConfig,
    progress: Callable[[str], None] = lambda step: None,
    executor: Executor = map_in_threads,
    matcher_path: Path | None = None,
) -> Outcome:
    """Resolve the entities of `loaded`, releasing each large table after its last use.

    `matcher_path` is the path of the matcher's file, for error messages.
    """
    progress("standardized")
    file_summaries = [
        FileSummary(name, file_name, len(rows.data), rows.rejected, rows.notes)
        for name in loaded
        for file_name, rows in loaded[name]
    ]
    tables = _collect_current_rows(loaded)
    del loaded
    check_memory_budget(
        sum(map(len, tables.values())),
        max(len(list_user_columns(table)) for table in tables.values()),
        get_memory_budget(executor),
    )
    resolved_config = ResolvedConfig(
        matcher=matcher.model_copy(update={"sources": tuple(sources)}), sources=dict(sources)
    )
    resolved_config = resolved_config.align_sources(tables)
    if matcher_path:
        check_names_exist(matcher_path, matcher.model_copy(update={"sources": ()}), "source", sources)
        check_names_exist(matcher_path, matcher, "field", resolved_config.columns)
    input_indices = pl.concat([tables[name][_INPUT_INDEX] for name in sorted(tables)])
    # The records are never bound to a variable here, so that `resolve_entities` can release them.
    resolution = resolve_entities(
        resolved_config, _take_records(resolved_config, tables), executor, progress, _spill_table
    )
    release_free_memory()
    progress("golden_records")
    fitted, records, clusters = resolution.fitted, resolution.records, resolution.clusters
    with identify_failing_records(records):
        golden = build_golden(fitted, records, clusters)
    order = None if input_indices.is_sorted() else input_indices.arg_sort().to_numpy()
    matches, pairs = resolution.matches, resolution.compared_pairs
    return Outcome(", ".join(sources), fitted, records, clusters, golden, matches, lambda: pairs, file_summaries, order)


def _take_records(resolved_config: ResolvedConfig, tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Assemble the records, and empty `tables`."""
    records = resolved_config.assemble_records(tables).with_row_index(ROW).cast({ROW: pl.Int64})
    # Emptied rather than deleted, since pydantic retains the local variables of the frame that first uses a model.
    tables.clear()
    return records


def _spill_table(table: pl.DataFrame) -> DeferredTable:
    spilled_table = SpilledTable(table)
    return DeferredTable(spilled_table.read_column, spilled_table.restore_table)


def _collect_current_rows(loaded: LoadedFiles) -> dict[str, pl.DataFrame]:
    """Return each source's current rows, with each row's index in the concatenated input."""
    tables, row_offset = {}, 0
    for name, files in loaded.items():
        indexed_tables = []
        for _, rows in files:
            indexed_tables.append(rows.data.with_row_index(_INPUT_INDEX, row_offset))
            row_offset += len(rows.data)
        tables[name] = select_current_rows(indexed_tables)
    return tables
