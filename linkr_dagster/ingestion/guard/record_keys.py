"""Checks for record keys that changed their spelling or their meaning."""

import polars as pl

from linkr_dagster.config.schemas import KEY
from linkr_dagster.engine.replacement import find_replaced_rows
from linkr_dagster.formatting import format_count
from linkr_dagster.ingestion.guard.context import BatchContext
from linkr_dagster.ingestion.guard.sampling import AlignedRows, strip_leading_zeros
from linkr_dagster.standardize.inference import infer_header_type
from linkr_dagster.store.hold_reasons import HoldCause, HoldCode

# A batch is held if the reassigned keys reach both the count and the share of compared keys in one of these pairs.
_REASSIGNMENT_THRESHOLDS = ((2, 0.25), (5, 0.02))
_MAX_PAIR_COUNT = 2000
_MAX_NOTED_ROW_COUNT = 100
_PERSON_NAME_TYPES = ("given_name", "family_name", "full_name")


def check_reformatted_keys(context: BatchContext) -> HoldCause | None:
    """Detect known records under keys that differ only in leading zeros or letter case."""
    pairs, columns = context.row_pairs.similar_key, context.value_columns
    if not len(pairs):
        return None
    stripped_key = strip_leading_zeros(pl.col(KEY), is_composite_key=len(context.source.key) > 1)
    differs_in_case = pairs.old.select(stripped_key)[KEY] != pairs.new.select(stripped_key)[KEY]
    is_same_record = ~_find_replaced_pairs(pairs, columns)
    # Some systems issue keys that differ only in case, so such keys must mostly come with the known values.
    is_recased = differs_in_case & is_same_record & (2 * pairs.count_equal_cells(columns) >= len(columns))
    recased_count = is_recased.sum() if 2 * is_recased.sum() >= differs_in_case.sum() else 0
    noun = "compared key" if context.row_pairs.is_sampled else "key"
    details = [
        f"{format_count(int(count), noun)} equal{'s' * (count == 1)} a known key except for {difference}"
        for count, difference in (
            ((is_same_record & ~differs_in_case).sum(), "leading zeros"),
            (recased_count, "letter case"),
        )
        if count
    ]
    return HoldCause(HoldCode.KEYS_REFORMATTED, " and ".join(details)) if details else None


def check_reassigned_keys(context: BatchContext) -> HoldCause | None:
    """Detect many keys that now describe another person or thing, as after a renumbering or a sort of one column."""
    pairs = context.row_pairs.same_key
    if len(pairs) > _MAX_PAIR_COUNT:
        pairs = pairs.filter_pairs(pl.int_range(len(pairs), eager=True).shuffle(seed=0) < _MAX_PAIR_COUNT)
    min_count = min(max(count, share * len(pairs)) for count, share in _REASSIGNMENT_THRESHOLDS)
    replaced_count = _count_replaced_pairs(pairs, context.value_columns, min_count)
    if replaced_count >= min_count:
        return HoldCause(HoldCode.KEYS_REASSIGNED, f"{replaced_count:,} of {len(pairs):,} compared keys")
    return None


def list_reassignment_notes(context: BatchContext) -> list[str]:
    """Note the reassigned keys of a small batch. In a batch of any size, the run flags their entities."""
    if len(context.data) > _MAX_NOTED_ROW_COUNT:
        return []
    pairs = context.row_pairs.same_key
    if not _count_replaced_pairs(pairs, context.value_columns, 1):
        return []
    keys = pairs.new[KEY].filter(_find_replaced_pairs(pairs, context.value_columns))
    return [
        f"The key on line {line} describes someone or something other than in its previous row. Decisions and "
        "overrides made for another holder of the key are suspended, and its entity is flagged `recheck` for review."
        for line in context.lines.filter(context.data[KEY].is_in(keys.implode()))
    ]


def _count_replaced_pairs(pairs: AlignedRows, columns: list[str], min_count: float) -> int:
    """Count the pairs that describe different things, or return 0 if there cannot be `min_count` of them."""
    # Comparing values is far more expensive than ruling out the pairs with an unchanged name.
    name_columns = [name for name in columns if infer_header_type(name) in _PERSON_NAME_TYPES] or columns
    is_candidate = pairs.count_equal_cells(name_columns) < len(name_columns)
    return int(_find_replaced_pairs(pairs, columns).sum()) if is_candidate.sum() >= min_count else 0


def _find_replaced_pairs(pairs: AlignedRows, columns: list[str]) -> pl.Series:
    return pl.Series(find_replaced_rows(pairs.old[[KEY, *columns]], pairs.new[[KEY, *columns]]))
