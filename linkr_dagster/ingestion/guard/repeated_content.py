"""The check for a file that repeats the rows of an earlier batch, in any order and under any encoding."""

import polars as pl

from linkr_dagster.config.schemas import KEY, list_user_columns
from linkr_dagster.engine.history import select_current_rows
from linkr_dagster.formatting import format_count
from linkr_dagster.ingestion.guard.context import BatchContext
from linkr_dagster.ingestion.replay import replay_batches
from linkr_dagster.store.batches import Load
from linkr_dagster.store.hold_reasons import HoldCause, HoldCode

_PROBE_ROW_COUNT = 200
# A batch that is held only as a copy is represented by its original, and a pending upload has no known defect.
_IGNORED_CODES = frozenset({HoldCode.REPEATED_CONTENT, HoldCode.SUPERSEDED, HoldCode.PENDING_UPLOAD})


def compute_size_summary(data: pl.DataFrame) -> list[int]:
    """Return the row count and each column's size in bytes, which equal those of any copy of `data`."""
    sizes = data.select(pl.col(name).str.len_bytes().cast(pl.Int64).sum() for name in sorted(list_user_columns(data)))
    return [len(data), *sizes.row(0)]


def check_repeated_content(context: BatchContext) -> HoldCause | None:
    """Detect a copy of a held batch, or a copy of an older batch that would undo later changes."""
    batch, earlier_batches = context.batch, context.earlier_batches
    # An extraction is the current state of its origin, whatever it repeats.
    if context.source.is_pulled or context.data.is_empty():
        return None
    holds = context.store.batches.get_holds()
    for original in context.store.batches.list_batches(batch.source) if holds else ():
        if original.id >= batch.id or original.id not in holds or original.load is None:
            continue
        is_ignored = set(holds[original.id].codes) <= _IGNORED_CODES
        if not is_ignored and _has_same_rows(context, original.load):
            is_applied = any(other_batch.id == original.id for other_batch in earlier_batches)
            if is_applied or _count_changed_records(context):
                row_count = format_count(len(context.data), "row")
                return HoldCause(HoldCode.REPEATED_CONTENT, f"the {row_count} of batch {original.id}, which is held")
            return None
    if not earlier_batches or earlier_batches[-1].digest == batch.digest:
        return None
    # Earlier content that is written over a later file of the same name is meant to be loaded again.
    candidates = (original for original in reversed(earlier_batches[:-1]) if original.file != batch.file)
    if original_id := next((original.id for original in candidates if _has_same_rows(context, original.loaded)), None):
        changed_count = _count_changed_records(context, ignore_restored=True)
        # When one record returns to its earlier state, a snapshot, a one-row delta or an export that overwrites the
        # previous one repeats an earlier batch. A second copy is no evidence, since a stray file can be sent twice.
        could_be_return = context.is_snapshot or len(context.data) == 1 or earlier_batches[-1].file == batch.file
        if changed_count > (1 if could_be_return else 0):
            detail = f"batch {original_id}, and would undo later changes to {format_count(changed_count, 'record')}"
            detail += ". Either it is a stray copy, or the values really changed back"
            if context.source.mode != "snapshot":
                detail += ". If each file is a full export, set the source's `mode: snapshot`"
            return HoldCause(HoldCode.REPEATED_CONTENT, detail)
    return None


def _has_same_rows(context: BatchContext, load: Load) -> bool:
    data, columns = context.data, sorted(context.load.columns)
    if load.staged_count != len(data) or sorted(load.columns) != columns:
        return False
    # A load of an earlier release has no summary, and an erasure outdates it.
    if list(load.size_summary[:1]) == [len(data)] and list(load.size_summary) != list(context.load.size_summary):
        return False
    rows = context.store.batches.scan_rows(load)
    probe = rows.head(_PROBE_ROW_COUNT).collect()
    if _hash_content(data.filter(pl.col(KEY).is_in(probe[KEY].implode())), columns) != _hash_content(probe, columns):
        return False
    return _hash_content(rows.collect(), columns) == _hash_content(data, columns)


def _hash_content(rows: pl.DataFrame, columns: list[str]) -> int:
    return int(rows[columns].hash_rows().sum())


def _count_changed_records(context: BatchContext, *, ignore_restored: bool = False) -> int:
    """Count the records that the batch would add, change or delete.

    With `ignore_restored`, a record that a snapshot omitted counts only if it returns with other values.
    """
    if not (loads := context.earlier_loads):
        return len(context.data)
    columns = [KEY, *context.load.columns]
    before, after = (
        replay_batches(context.store.batches, context.source, replayed_loads)
        for replayed_loads in (loads, [*loads, context.load])
    )
    if ignore_restored and context.source.mode == "snapshot":
        restored_keys = after.join(before, on=KEY, how="anti")[KEY]
        omitted_rows = select_current_rows(context.store.batches.read_keys(loads, restored_keys))
        before = pl.concat([before, omitted_rows], how="diagonal")
    rows = pl.concat([before, after], how="diagonal")[columns]
    return rows.filter(rows.hash_rows().is_unique())[KEY].n_unique()
