"""Supersession of held batches by a later batch that passes the checks."""

import polars as pl

from linkr_dagster.config.schemas import KEY
from linkr_dagster.ingestion.guard.context import BatchContext
from linkr_dagster.ingestion.guard.erased_people import find_returning_rows
from linkr_dagster.ingestion.guard.sampling import strip_leading_zeros
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.hold_reasons import HoldCause, HoldCode, HoldReason

_FINAL_CODES = frozenset({HoldCode.WITHDRAWN, HoldCode.ROLLED_BACK, HoldCode.SUPERSEDED})


def supersede_held_batches(context: BatchContext) -> None:
    """Discard the earlier held batches that `context.batch` replaces, or mark them as superseded.

    A superseded batch keeps its rows and its hold, so that a copy of it is still recognized.
    """
    store, batch = context.store, context.batch
    holds = store.batches.get_holds("")
    is_full_read = context.source.is_pulled and context.load.is_complete
    for held_batch in store.batches.list_batches(batch.source) if holds else ():
        reason = holds.get(held_batch.id)
        if held_batch.id >= batch.id or reason is None or _FINAL_CODES.intersection(reason.codes):
            continue
        if held_batch.load is None:
            continue
        has_same_name = held_batch.file == batch.file
        if HoldCode.QUARANTINED in reason.codes and (is_full_read or has_same_name):
            store.batches.discard_batch(held_batch)
        elif context.is_snapshot or ((is_full_read or has_same_name) and _has_all_keys(context, held_batch, reason)):
            if HoldCode.ERASED_PERSON in reason.codes:
                # The rows of an erased person must not stay in the store, nor return from its file at the next scan.
                store.batches.discard_batch(held_batch, "gone" if context.source.is_pulled else "discarded")
                continue
            causes = [*reason.causes, HoldCause(HoldCode.SUPERSEDED, str(batch.id))]
            store.batches.replace_hold(held_batch.id, HoldReason.from_causes(causes))


def _has_all_keys(context: BatchContext, held_batch: Batch, reason: HoldReason) -> bool:
    """Whether the arriving batch has a row for each record of `held_batch`, other than those of erased people."""
    held_rows, key = context.store.batches.read_table(held_batch.loaded), pl.col(KEY)
    if HoldCode.ERASED_PERSON in reason.codes:
        erased_indices = find_returning_rows(context.store, held_batch, held_rows)
        held_rows = held_rows.filter(~pl.int_range(pl.len()).is_in(erased_indices))
    if HoldCode.KEYS_REFORMATTED in reason.codes:
        key = strip_leading_zeros(key, is_composite_key=len(context.source.key) > 1).str.to_lowercase()
    return held_rows.select(key).join(context.data.select(key), on=KEY, how="anti").is_empty()
