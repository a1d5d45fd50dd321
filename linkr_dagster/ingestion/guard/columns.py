"""Checks for columns that appeared, disappeared or lost their values."""

import polars as pl

from linkr_dagster.connectors.rows import is_blank
from linkr_dagster.engine.history import drop_deleted_rows
from linkr_dagster.ingestion.guard.context import BatchContext
from linkr_dagster.ingestion.guard.sampling import sample_rows
from linkr_dagster.standardize.placeholders import replace_placeholders_with_null
from linkr_dagster.standardize.wordlists import load_words
from linkr_dagster.store.hold_reasons import HoldCause, HoldCode

# Fewer cleared values are ordinary edits, unless they are all that the source has or that the batch replaces.
_MIN_CLEARED_COUNT = 3
# From this count, the loss of half of a column's values is significant, even in a sparse column.
_SIGNIFICANT_COUNT = 20
# Any constant is a placeholder if it replaces this many values, nearly all of them distinct.
_MIN_DISTINCT_COUNT = 5
_MIN_DISTINCT_SHARE = 0.8
_AMOUNT_PATTERN = r"^-?\d{1,6}([.,]\d+)*$"


def check_column_changes(context: BatchContext) -> HoldCause | None:
    if not context.earlier_batches:
        return None
    columns, previous_columns = context.load.columns, context.earlier_batches[-1].loaded.columns
    differences = [
        f"{verb} {', '.join(names)}"
        for verb, names in (
            ("lacks", [name for name in previous_columns if name not in columns]),
            ("adds", [name for name in columns if name not in previous_columns]),
        )
        if names
    ]
    return HoldCause(HoldCode.COLUMNS_CHANGED, " and ".join(differences)) if differences else None


def check_blanked_columns(context: BatchContext) -> HoldCause | None:
    """Detect a column that was filled in the records that the batch replaces, and is now blank or a placeholder."""
    if not context.value_columns or not (context.is_snapshot or len(context.row_pairs.same_key)):
        return None
    old_rows, new_rows = context.row_pairs.same_key.old, context.row_pairs.same_key.new
    previous_load = context.current_loads[0]
    if context.is_snapshot and len(new_rows) < min(len(context.data) / 2, _SIGNIFICANT_COUNT):
        # Without common keys, a snapshot is compared with the previous one as a whole.
        size = min(len(context.data), previous_load.staged_count)
        old_rows, new_rows = (
            drop_deleted_rows(sample_rows(sample_rows(rows, size)))
            for rows in (context.store.batches.read_table(previous_load), context.data)
        )
    is_whole_source = len(old_rows) >= max(load.staged_count for load in context.current_loads)
    columns = [name for name in context.value_columns if name in old_rows.columns]
    old_rows, new_rows = (
        rows.select(pl.when(~is_blank(pl.col(name))).then(name) for name in columns) for rows in (old_rows, new_rows)
    )
    details = []
    for name in columns:
        old_count, new_count = _count_filled_values(old_rows[name], new_rows[name])
        min_count = 2 if is_whole_source or old_count == len(old_rows) else _MIN_CLEARED_COUNT
        was_filled = old_count >= max(len(old_rows) / 2, min_count)
        if (was_filled and new_count == 0) or old_count - new_count >= max(_SIGNIFICANT_COUNT, old_count / 2):
            details.append(f"{name} (filled in {old_count:,} of {len(old_rows):,} compared records, now {new_count:,})")
    return HoldCause(HoldCode.COLUMN_BLANKED, ", ".join(details)) if details else None


def _count_filled_values(old_values: pl.Series, new_values: pl.Series) -> tuple[int, int]:
    """Count the non-null values of each series. A placeholder that is the only new value counts as null."""
    old_values, new_values = old_values.drop_nulls(), new_values.drop_nulls()
    if len(new_values) and (new_values == new_values[0]).all():
        replaced_values = old_values.filter(old_values != new_values[0])
        if len(replaced_values) and _is_placeholder(new_values[0], replaced_values, len(new_values)):
            return len(replaced_values), 0
    return len(old_values), len(new_values)


def _is_placeholder(value: str, replaced_values: pl.Series, row_count: int) -> bool:
    is_known_placeholder = replace_placeholders_with_null(pl.Series([value]))[0] is None
    if any(character.isdigit() for character in value):
        # One date in every row is ordinary in a daily file, and so is an amount of zero.
        is_amount = replaced_values.str.contains(_AMOUNT_PATTERN).all()
        return value[:10] in load_words("blank_dates") or (is_known_placeholder and not is_amount)
    if is_known_placeholder or not any(character.isalpha() for character in value):
        return True
    return replaced_values.n_unique() >= max(_MIN_DISTINCT_COUNT, _MIN_DISTINCT_SHARE * row_count)
