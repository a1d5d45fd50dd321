"""Staging and profiling of one batch."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from linkr_dagster.config.schemas import CHANGED_AT, IDENTITY, KEY, SOURCE, list_user_columns
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.connectors import inbox
from linkr_dagster.connectors.files import read_file
from linkr_dagster.connectors.rows import Rows, make_line_numbers
from linkr_dagster.errors import LinkrError
from linkr_dagster.formatting import format_count
from linkr_dagster.ingestion.column_mapping import find_input_column, map_source_rows
from linkr_dagster.ingestion.conventions import (
    Conventions,
    list_contradiction_notes,
    recall_conventions,
    resolve_conventions,
)
from linkr_dagster.ingestion.erased_records import reject_erased_rows
from linkr_dagster.ingestion.file_endings import detect_truncation, reject_total_row
from linkr_dagster.ingestion.guard import list_guard_notes, run_checks
from linkr_dagster.ingestion.guard.context import BatchContext
from linkr_dagster.ingestion.guard.repeated_content import compute_size_summary
from linkr_dagster.ingestion.guard.supersession import supersede_held_batches
from linkr_dagster.ingestion.quarantine import check_rows, get_quarantine_reason
from linkr_dagster.ingestion.row_preparation import align_column_case, prepare_rows, rank_future_rows_by_arrival
from linkr_dagster.profiling.summary import Profile, compute_profile
from linkr_dagster.store.batches import CHANGES_ONLY, Batch, Load
from linkr_dagster.store.hold_reasons import HoldReason, combine_hold_reasons
from linkr_dagster.store.store import Store

_PARTIAL_SNAPSHOT_NOTE = "This snapshot deletes nothing, since some of its rows were rejected or not read."
_UNDATED_ROWS_NOTE = "A row with no time of change loses to an earlier row of its key that has one."
# The staging notes in loads that have no `reader_note_count`. These are stored, and must never be reworded.
_LEGACY_STAGING_NOTE_PREFIXES = ("This snapshot deletes nothing, since", "A row with no time of change loses")


@dataclass(frozen=True)
class _BatchRead:
    """A batch's rows before mapping, with the settings under which to convert them."""

    rows: Rows
    origin: str
    source: SourceConfig
    conventions: Conventions
    is_complete: bool


def needs_staging(batch: Batch, source: SourceConfig) -> bool:
    return batch.status == "waiting" or (not batch.is_removed and batch.settings != compute_staging_digest(source))


def stage_batch(store: Store, batch_id: int) -> Batch:
    """Stage the batch unless it is staged under the source's current settings. Its arrival order is unchanged."""
    with store.lock_writer():
        batch = store.batches.get_batch(batch_id)
        source = store.workspace.get_source(batch.source)
        if batch.status != "failed" and not needs_staging(batch, source):
            return batch
        check_key_unchanged(store, batch.source)
        path = store.workspace.inbox / batch.source / batch.file
        origin = f"{batch.source}, {batch.file}" if source.is_pulled else str(path)
        try:
            rows = _read_extracted_rows(store, batch) if source.is_pulled else _read_inbox_file(batch, path, source)
            earlier_batches = [
                other_batch
                for other_batch in store.batches.list_active_batches([batch.source])
                if other_batch.id < batch.id
            ]
            if rows is not None:
                rows, total_count = (rows, 0) if source.is_pulled else reject_total_row(rows, source, origin)
                is_complete_read = len(rows.rejected) == total_count and not batch.stamp.startswith(CHANGES_ONLY)
                recalled = recall_conventions(source, earlier_batches, batch.file, batch.load)
                conventions = resolve_conventions(source, rows.data, recalled, origin)
                batch_read = _BatchRead(
                    rows, origin, conventions.apply_to_source(source), conventions, is_complete_read
                )
                _write_staged_batch(store, batch, earlier_batches, batch_read)
            elif batch.load:
                _write_staged_batch(store, batch, earlier_batches, _read_staged_rows(store, batch.load, source, origin))
            else:
                store.batches.update_batch(batch, status="gone")
        except LinkrError as error:
            # A previously staged batch stays staged, since marking it as failed would delete its records.
            if batch.load is None:
                store.batches.update_batch(
                    batch, status="failed", settings=compute_staging_digest(source), message=str(error)
                )
            raise
        return store.batches.get_batch(batch_id)


def profile_batch(store: Store, batch_id: int) -> Profile:
    """Profile a staged batch, and store its column statistics."""
    with store.lock_writer():
        load = store.batches.get_batch(batch_id).loaded
        batch_profile = compute_profile(store.batches.read_table(load, columns=list(load.columns)))
        store.batches.write_table(load.name, "profile", batch_profile.columns)
        return batch_profile


def check_key_unchanged(store: Store, source_name: str) -> None:
    """Reject a key change for a published source.

    Entity ids and decisions would transfer to whichever record has the old key's value.
    """
    key_columns = store.workspace.get_source(source_name).key
    for results in store.list_results():
        head = results.read_head()
        if head is None or source_name not in head.resolved_config.sources:
            continue
        published_key = head.resolved_config.sources[source_name].key
        if [column.casefold() for column in published_key] == [column.casefold() for column in key_columns]:
            continue
        record_count = int((head["records"].scan_rows(IDENTITY)[SOURCE] == source_name).sum())
        decision_count = sum(
            any(source == source_name for source, _ in decision.identities)
            for decision in results.ledger.find_decisions(None)
        )
        if record_count or decision_count:
            raise LinkrError(
                t"the `key` of the source {source_name!r} cannot change: {results.name!r} knows "
                t"{format_count(record_count, 'record')} and {format_count(decision_count, 'decision')} "
                t"by the old one. "
                t"Restore `key: [{', '.join(published_key)}]`, "
                t"take the files in under a new source name, or use Change the key on the source's Manage tab."
            )


def compute_staging_digest(source: SourceConfig) -> str:
    field_names = {"key", "changed_at", "day_first", "deleted_flag", "read", "columns"}
    # Staging checks a snapshot's deletions, so a change to snapshot mode must restage the files.
    settings_json = source.model_dump_json(
        include=field_names | {"mode"} if source.mode == "snapshot" else field_names, exclude_defaults=True
    )
    return hashlib.sha256(settings_json.encode()).hexdigest()


def _read_inbox_file(batch: Batch, path: Path, source: SourceConfig) -> Rows | None:
    """Read the rows of `path`, or return None if the file has changed or left the inbox."""
    if path.is_file() and (inbox.get_stat_signature(path) == batch.stamp or inbox.compute_digest(path) == batch.digest):
        initial_signature = inbox.get_stat_signature(path)
        rows = read_file(path, source.read)
        if inbox.get_stat_signature(path) == initial_signature:
            return rows
    return None


def _read_extracted_rows(store: Store, batch: Batch) -> Rows | None:
    if batch.load or (data := store.batches.read_extracted_rows(batch)) is None:
        return None
    return Rows(data, make_line_numbers(1, len(data)))


def _read_staged_rows(store: Store, load: Load, source: SourceConfig, origin: str) -> _BatchRead:
    """Read the staged rows as a substitute for their file, with `source` adjusted to give the file's result."""
    data = store.batches.read_table(load, columns=list(load.columns))
    if load.origins:
        data = pl.DataFrame({raw_name: data[name] for name, raw_name in load.origins.items()})
        # The previous mapping has dropped some columns and normalized typed values.
        staged_names = {name.casefold() for name in data.columns}
        mapped_names = {column.column or column.name for column in source.columns}
        data = data.with_columns(
            pl.lit(None, pl.String).alias(name) for name in mapped_names if name.casefold() not in staged_names
        )
        columns = tuple(column.model_copy(update={"decimal_mark": None}) for column in source.columns)
        source = source.model_copy(update={"columns": columns})
    if load.reader_note_count is None:
        notes = tuple(note for note in load.notes if not note.startswith(_LEGACY_STAGING_NOTE_PREFIXES))
    else:
        notes = tuple(load.notes[: load.reader_note_count])
    rows = Rows(data, make_line_numbers(2, len(data)), store.batches.read_table(load, "rejected"), notes)
    conventions = Conventions(load.decimal_marks, load.date_orders)
    # The stored rejections cannot show completeness: they include erased rows, and a row limit adds none.
    is_complete = load.is_complete or bool(load.deletion_hold_reason)
    source = Conventions(date_orders=load.date_orders).apply_to_source(source)
    return _BatchRead(rows, origin, source, conventions, is_complete)


def _write_staged_batch(store: Store, batch: Batch, earlier_batches: list[Batch], batch_read: _BatchRead) -> None:
    source, raw_rows = batch_read.source, batch_read.rows
    rows, is_complete = _prepare_batch_rows(store, batch, earlier_batches, batch_read)
    checks = batch.load.checks if batch.load else check_rows(store.workspace, source, rows.data)
    load = Load(
        store.batches.write_load(rows.data, rows.rejected),
        len(rows.data),
        len(rows.rejected),
        is_complete,
        list_user_columns(rows.data),
        rows.notes,
        is_deletion_checked=batch.load is not None and batch.load.is_deletion_checked,
        origins={column.name: find_input_column(column, raw_rows.data, batch_read.origin) for column in source.columns},
        checks=checks,
        reader_note_count=len(raw_rows.notes),
        decimal_marks=batch_read.conventions.decimal_marks,
        date_orders=batch_read.conventions.date_orders,
        size_summary=compute_size_summary(rows.data),
        is_unterminated=raw_rows.has_unterminated_last_line,
    )
    context = BatchContext(store, source, batch, load, rows.data, rows.lines, earlier_batches)
    stored_hold = store.batches.get_holds("").get(batch.id)
    other_hold = combine_hold_reasons([stored_hold, None if batch.load else get_quarantine_reason(load)])
    guard_hold = HoldReason.from_causes(run_checks(context))
    if not guard_hold:
        load = replace(load, notes=[*load.notes, *list_guard_notes(context)])
    if guard_hold and not other_hold and batch.load and _is_published(store, batch):
        # Only the deletions of a restaged batch are checked, and only they are held. Holding the batch would remove
        # the records and values that it has already published.
        load, hold = replace(load, is_complete=False, deletion_hold_reason=str(guard_hold)), None
    else:
        load = replace(load, is_deletion_checked=load.is_deletion_checked or context.is_snapshot)
        hold = combine_hold_reasons([other_hold, guard_hold])
    store.batches.mark_staged(batch, load, compute_staging_digest(store.workspace.get_source(batch.source)), hold)
    if not hold and not guard_hold:
        supersede_held_batches(context)


def _prepare_batch_rows(
    store: Store, batch: Batch, earlier_batches: list[Batch], batch_read: _BatchRead
) -> tuple[Rows, bool]:
    """Return the rows to stage, and whether they are all the records of a complete file or read."""
    source, raw_rows, origin = batch_read.source, batch_read.rows, batch_read.origin
    earlier_loads = [earlier_batch.loaded for earlier_batch in earlier_batches]
    is_incremental_read = batch.stamp.startswith(CHANGES_ONLY)
    rows = map_source_rows(raw_rows, source.columns, origin)
    rows = rows.with_notes(*list_contradiction_notes(source, earlier_batches, batch.file, batch_read.conventions))
    rows = prepare_rows(
        align_column_case(rows, [name for load in earlier_loads for name in load.columns]), source, origin
    )
    rows, is_truncated = detect_truncation(store.batches, source, batch, earlier_batches, raw_rows, rows, origin)
    is_truncated |= 0 < source.read.limit <= len(rows.data) + len(rows.rejected)
    is_complete = batch_read.is_complete and len(rows.rejected) == len(raw_rows.rejected) and not is_truncated
    if source.mode == "snapshot" and not is_complete and not is_incremental_read:
        rows = rows.with_notes(_PARTIAL_SNAPSHOT_NOTE)
    row_count = len(rows.data)
    rows = reject_erased_rows(store, batch.source, rows, origin)
    if erased_count := row_count - len(rows.data):
        rows = rows.with_notes(f"Rejected {format_count(erased_count, 'row')} whose key was erased on request.")
    if source.changed_at:
        if earlier_loads and not is_incremental_read:
            rows = _add_undated_note(store, rows, earlier_loads)
        rows = rank_future_rows_by_arrival(rows, batch.arrived_at, is_incremental_read=is_incremental_read)
    return rows, is_complete


def _add_undated_note(store: Store, rows: Rows, earlier_loads: list[Load]) -> Rows:
    """Note the undated rows that an earlier dated row supersedes.

    They are not rejected, since they take effect if the earlier file is withdrawn.
    """
    is_undated = rows.data[CHANGED_AT].is_null()
    if not is_undated.any():
        return rows
    tables = store.batches.read_keys(earlier_loads, rows.data[KEY].filter(is_undated))
    is_superseded = pl.repeat(False, len(is_undated), eager=True)
    for table in (table for table in tables if CHANGED_AT in table.columns):
        is_superseded |= is_undated & rows.data[KEY].is_in(table.drop_nulls(CHANGED_AT)[KEY].implode())
    if (lines := rows.lines.filter(is_superseded)).is_empty():
        return rows
    return rows.with_notes(
        f"{_UNDATED_ROWS_NOTE} That leaves {format_count(len(lines), 'row')} without effect, from line {lines[0]}."
    )


def _is_published(store: Store, batch: Batch) -> bool:
    heads = (results.read_head() for results in store.list_results())
    return any(head and batch.id in head.manifest.loads.get(batch.source, {}).values() for head in heads)
