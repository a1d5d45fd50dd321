"""The check of a snapshot's deletions against `max_deleted`."""

import polars as pl

from linkr_dagster.config.schemas import KEY
from linkr_dagster.ingestion.guard.context import BatchContext
from linkr_dagster.ingestion.guard.sampling import sample_rows
from linkr_dagster.store.hold_reasons import HoldCause, HoldCode

# If a sample would have this many deleted keys at the limit, the probability that it has half as many is below 1e-7.
_MIN_EXPECTED_COUNT = 100


def check_excess_deletions(context: BatchContext) -> HoldCause | None:
    is_checked = context.batch.load is not None and context.batch.load.is_deletion_checked
    if is_checked or not context.is_snapshot or not context.earlier_batches:
        return None
    tables = [context.store.batches.read_table(load, columns=[KEY]) for load in context.current_loads]
    keys, new_keys, max_share = pl.concat(tables), context.data[KEY], context.source.max_deleted
    sampled_keys = sample_rows(keys)[KEY]
    # `keys` may repeat a key, so the largest table gives the lower bound of the record count.
    expected_count = max_share * max(map(len, tables)) * len(sampled_keys) / max(len(keys), 1)
    if expected_count >= _MIN_EXPECTED_COUNT:
        listed_keys = new_keys.filter(new_keys.is_in(sampled_keys.implode()))
        if (~sampled_keys.is_in(listed_keys.implode())).sum() < expected_count / 2:
            return None
    keys = keys.unique()
    deleted_count = len(keys.join(new_keys.to_frame(), on=KEY, how="anti"))
    if deleted_count > max_share * len(keys):
        return HoldCause(HoldCode.EXCESS_DELETIONS, f"{deleted_count:,} of {len(keys):,} records")
    return None
