"""The first rows of a source as a run would stage them under its current settings. Nothing is stored."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from linkr_dagster.config.schemas import CHANGED_AT
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.connectors import inbox
from linkr_dagster.connectors.databases import open_database
from linkr_dagster.connectors.files import read_file
from linkr_dagster.connectors.rows import Rows, make_line_numbers
from linkr_dagster.ingestion.column_mapping import map_source_rows
from linkr_dagster.ingestion.conventions import Conventions, apply_conventions
from linkr_dagster.ingestion.extraction import get_pending_stamp
from linkr_dagster.ingestion.file_endings import reject_total_row
from linkr_dagster.ingestion.row_preparation import align_column_case, prepare_rows
from linkr_dagster.ingestion.staging import needs_staging
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.store import Store

_SAMPLE_ROW_COUNT = 500


def read_sample(store: Store, name: str) -> Rows | None:
    """Return rows with every column of the source `name`, or None without data. Raise as staging would."""
    samples: list[Rows] = []
    for rows in _iter_samples(store, name):
        samples.append(align_column_case(rows, [column for sample in samples for column in sample.data.columns]))
    if not samples:
        return None
    largest_sample = max(reversed(samples), key=lambda sample: len(sample.data))
    empty_tables = (sample.data.clear() for sample in samples)
    return replace(largest_sample, data=pl.concat([largest_sample.data, *empty_tables], how="diagonal"))


def prepare_partial_rows(rows: Rows, source: SourceConfig, origin: str) -> Rows:
    """Map and key `rows` under arbitrary conventions, since a sample may be ambiguous where the entire input is not."""
    date_columns = [column.name for column in source.columns if column.type == "date"]
    conventions = Conventions(
        {column.name: "." for column in source.columns if column.type in ("integer", "decimal")},
        dict.fromkeys([CHANGED_AT, *date_columns], "day_first"),
    )
    source = conventions.apply_to_source(source)
    return prepare_rows(map_source_rows(rows, source.columns, origin), source, origin)


def _iter_samples(store: Store, name: str) -> Iterator[Rows]:
    """Yield a sample of the largest batch of each column layout, or else of the data that has yet to be staged."""
    source, batches = store.workspace.get_source(name), store.batches.list_active_batches([name])
    if source.database and (not batches or get_pending_stamp(store, name, None)):
        with open_database(store.workspace, source.database.connection) as database:
            rows = database.read_rows(source.database, min(source.read.limit or _SAMPLE_ROW_COUNT, _SAMPLE_ROW_COUNT))
        yield prepare_partial_rows(rows, source, name)
        return
    batches_by_layout = {
        tuple(batch.loaded.columns): batch for batch in sorted(batches, key=lambda batch: batch.loaded.staged_count)
    }
    for batch in sorted(batches_by_layout.values(), key=lambda batch: batch.id):
        if not needs_staging(batch, source):
            yield _read_staged_sample(store, batch, source.model_copy(update={"columns": ()}))
        elif not source.is_pulled and (store.workspace.inbox / name / batch.file).is_file():
            yield _read_file_sample(store, name, batch.file, batches)
        elif not batch.loaded.origins:
            # Rows that were staged without a mapping have the columns of their file.
            yield _read_staged_sample(store, batch, source)
    if not batches and not source.is_pulled:
        for path in inbox.list_files(store.workspace.inbox / name)[-1:]:
            yield _read_file_sample(store, name, path.name, batches)


def _read_staged_sample(store: Store, batch: Batch, source: SourceConfig) -> Rows:
    data = store.batches.read_table(batch.loaded, columns=list(batch.loaded.columns)).head(_SAMPLE_ROW_COUNT)
    return prepare_partial_rows(Rows(data, make_line_numbers(2, len(data))), source, batch.file)


def _read_file_sample(store: Store, name: str, file_name: str, batches: list[Batch]) -> Rows:
    """Process the entire file, since any row may repeat a key or determine a date order."""
    source, path = store.workspace.get_source(name), store.workspace.inbox / name / file_name
    rows, _ = reject_total_row(read_file(path, source.read), source, str(path))
    source = apply_conventions(source, batches, rows.data, str(path))
    rows = prepare_rows(map_source_rows(rows, source.columns, str(path)), source, str(path))
    # The file still holds the records that were erased from the store.
    row_count = 0 if store.batches.get_erased_digests(name) else _SAMPLE_ROW_COUNT
    return Rows(rows.data.head(row_count), rows.lines.head(row_count))
