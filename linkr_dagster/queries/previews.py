"""Previews of an unpublished configuration draft. Each function takes the store that `preview_draft` returns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from linkr_dagster.clustering.changes import count_changes
from linkr_dagster.config.schemas import list_user_columns
from linkr_dagster.connectors import files, inbox
from linkr_dagster.connectors.databases import open_database
from linkr_dagster.connectors.frames import frame_to_rows
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.engine.standardization import add_columns
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import map_sequentially
from linkr_dagster.formatting import format_count
from linkr_dagster.ingestion.column_mapping import map_source_rows, map_target_table
from linkr_dagster.ingestion.conventions import apply_conventions
from linkr_dagster.ingestion.replay import replay_batches
from linkr_dagster.ingestion.row_preparation import prepare_rows
from linkr_dagster.ingestion.standardized_tables import list_current_batches
from linkr_dagster.profiling.proposal import propose_suite
from linkr_dagster.queries.samples import prepare_partial_rows, read_sample
from linkr_dagster.resolution.changes import describe_changes
from linkr_dagster.resolution.published_tables import add_successor_column, get_content_state, read_content
from linkr_dagster.resolution.run import Run
from linkr_dagster.store.store import Store, raise_store_busy

_MAX_READ_ROWS, _MAX_DISPLAYED_ROWS, _MAX_CHANGES_PER_KIND = 200, 10, 15


@dataclass(frozen=True)
class Panel:
    title: str
    table: pl.DataFrame = field(default_factory=pl.DataFrame)
    note: str = ""
    statistics: dict[str, int] = field(default_factory=dict)
    # The column names that a mapping can select from.
    columns: list[str] = field(default_factory=list)


def list_unmapped_columns(store: Store, kind: str, name: str) -> list[str]:
    """The columns of a source or a target, before its mapping."""
    return (_read_source_sample(store, name)[0].data if kind == "source" else _read_target_content(store, name)).columns


def propose_source_suite(store: Store, source: str) -> dict[str, Any]:
    if not (loads := [batch.loaded for batch in list_current_batches(store, source)]):
        raise LinkrError(t"the source {source!r} has no records yet.")
    rows = replay_batches(store.batches, store.workspace.get_source(source), loads)
    return propose_suite(rows[list_user_columns(rows)]).model_dump(mode="json", exclude_defaults=True)


def _preview_source(store: Store, name: str) -> Iterator[Panel]:
    source = store.workspace.get_source(name)
    # With the draft's read options, an erased record cannot be identified, so all values are hidden.
    has_erasures = bool(store.batches.get_erased_digests(name))
    if not source.is_pulled:
        for panel in _preview_sheet(_find_newest_file(store, name), source.read.sheet):
            yield replace(panel, table=pl.DataFrame()) if has_erasures else panel
    rows, origin = _read_source_sample(store, name)
    if has_erasures:
        note = f"From {origin}. Values are not shown here, since it may still hold a record that was erased."
        yield Panel("Columns", pl.DataFrame({"Column": rows.data.columns}), note, columns=rows.data.columns)
        return
    samples = [" · ".join(series.drop_nulls().unique(maintain_order=True).head(3)) for series in rows.data]
    yield Panel(
        "Columns",
        pl.DataFrame({"Column": rows.data.columns, "Sample values": samples}),
        f"From {origin}.",
        columns=rows.data.columns,
    )
    if source.is_pulled:
        data = prepare_partial_rows(rows, source, origin).data
    else:
        # Any row of the file may determine a date order or a decimal mark.
        has_conventions = source.changed_at or any(column.type for column in source.columns)
        all_rows = files.read_file(_find_newest_file(store, name), source.read) if has_conventions else rows
        source = apply_conventions(source, store.batches.list_active_batches([name]), all_rows.data, origin)
        data = prepare_rows(map_source_rows(rows, source.columns, origin), source, origin).data
    note = f"{len(data):,} of the first {format_count(len(rows.data), 'row')} would be taken in."
    yield Panel("First records", data[list_user_columns(data)].head(_MAX_DISPLAYED_ROWS), note)


def _preview_sheet(path: Path, sheet: str | None) -> Iterator[Panel]:
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
        from openpyxl.utils import get_column_letter

        try:
            workbook = files.preview_file(path, sheet)
        except LinkrError:
            # Reading the rows reports the error, if there is one: an .xls file may really be text.
            return
        rows = [
            {"Row": str(number)}
            | {get_column_letter(column_number): cell for column_number, cell in enumerate(cells, 1)}
            for number, cells in enumerate(workbook.cells[:_MAX_DISPLAYED_ROWS], 1)
        ]
        yield Panel(f"Sheet {workbook.sheet}", pl.DataFrame(rows), f"Sheets: {', '.join(workbook.sheets)}.")


def _find_newest_file(store: Store, name: str) -> Path:
    for path in inbox.list_files(store.workspace.inbox / name)[-1:]:
        return path
    raise LinkrError("this source has no file yet. Publish it, upload a file, and then come back.")


def _read_source_sample(store: Store, name: str) -> tuple[Rows, str]:
    source = store.workspace.get_source(name)
    limit = min(source.read.limit or _MAX_READ_ROWS, _MAX_READ_ROWS)
    if source.database:
        with open_database(store.workspace, source.database.connection) as database:
            return database.read_rows(source.database, limit), source.database.table or "the query"
    if source.asset:
        raise LinkrError("a Dagster asset is read only in a run.")
    if source.is_derived:
        origin = source.matcher or source.standardization or ""
        if get_content_state(store, source) is None:
            raise LinkrError(t"{origin} has no records yet.")
        return frame_to_rows(read_content(store, source).table.head(limit)), origin
    path = _find_newest_file(store, name)
    return files.read_file(path, source.read.model_copy(update={"limit": limit})), path.name


def _preview_standardization(store: Store, name: str) -> Iterator[Panel]:
    config = store.workspace.get_standardization(name)
    if (sample := read_sample(store, config.source)) is None:
        raise LinkrError(t"the source {config.source!r} has no records yet.")
    table = add_columns(sample.data, config, map_sequentially)[0]
    for column in config.columns:
        before = [
            pl.col(source_column).alias(f"Before: {source_column}") for source_column in dict.fromkeys(column.sources)
        ]
        examples = table.select(*before, After=pl.col(column.name)).unique(maintain_order=True)
        yield Panel(column.name, examples.head(_MAX_DISPLAYED_ROWS))


def _read_target_content(store: Store, name: str) -> pl.DataFrame:
    target = store.workspace.get_target(name)
    if get_content_state(store, target) is None:
        raise LinkrError("there is nothing to deliver yet.")
    return read_content(store, target).table


def _preview_target(store: Store, name: str) -> Iterator[Panel]:
    table, target = _read_target_content(store, name), store.workspace.get_target(name)
    table = map_target_table(add_successor_column(table, target), target.columns, name) if target.columns else table
    yield Panel("First rows", table.head(_MAX_DISPLAYED_ROWS), f"{format_count(len(table), 'row')} would be delivered.")


def _preview_matcher(store: Store, name: str) -> Iterator[Panel]:
    with store.lock_writer(raise_store_busy):
        before, after, changes = Run(store, name).preview_changes()
        examples = changes.filter(pl.col("change") != "created").group_by("change").head(_MAX_CHANGES_PER_KIND)
        table = describe_changes(before, after, examples) if len(examples) else None
    statistics = {kind.capitalize(): count for kind, count in count_changes(changes).items()}
    note = (
        f"Up to {_MAX_CHANGES_PER_KIND} of each kind are listed."
        if max(statistics.values()) > _MAX_CHANGES_PER_KIND
        else ""
    )
    yield Panel("Entities that would change", note=note if len(changes) else "None.", statistics=statistics)
    if table is not None:
        moves = table.filter(pl.col("change") != "changed").sort("change", maintain_order=True)
        if len(moves):
            yield Panel("Merges and splits", moves.select(Entity="entity_id", Change="change", Other="other_entity_id"))
        if len(values := table.drop_nulls("column")):
            yield Panel(
                "Golden values", values.select(Entity="entity_id", Field="column", Before="before", After="after")
            )


PREVIEWS: dict[str, Callable[[Store, str], Iterator[Panel]]] = {
    "source": _preview_source,
    "standardization": _preview_standardization,
    "target": _preview_target,
    "matcher": _preview_matcher,
}
