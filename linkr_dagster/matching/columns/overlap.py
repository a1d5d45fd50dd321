"""Evidence from the values that two columns share."""

import polars as pl

from linkr_dagster.matching.columns.headers import GENERIC_TYPES
from linkr_dagster.matching.columns.profiles import DATE_TYPES, ColumnProfile, normalize_values

_MIN_OVERLAP = 0.3
_MIN_OVERLAP_OF_SAME_TYPE = 0.1
_MIN_SHARED_COUNT = 3
# Unrelated categories share short scales, such as low, medium and high.
_MIN_SHARED_CATEGORY_COUNT = 8
_MIN_LINKED_ROW_COUNT = 10
# Linked rows of corresponding columns agree at least this often, as a fraction of the columns' overlap.
_MIN_RELATIVE_AGREEMENT = 1 / 3


def measure_overlap(left: ColumnProfile, right: ColumnProfile) -> float:
    """Return the overlap coefficient of the distinct values, or 0 if it is no evidence of a common attribute."""
    left_values, right_values = left.discriminative_values, right.discriminative_values
    min_overlap, min_count = _MIN_OVERLAP, _MIN_SHARED_COUNT
    if left.semantic_type == right.semantic_type and _has_specific_values(left) and _has_specific_values(right):
        left_values, right_values = left.distinct_sample["value"], right.distinct_sample["value"]
        min_overlap = _MIN_OVERLAP_OF_SAME_TYPE
    elif _is_categorical(left) or _is_categorical(right):
        min_count = _MIN_SHARED_CATEGORY_COUNT
    shared_count = int(left_values.is_in(right_values.implode()).sum())
    if shared_count < min_count:
        return 0
    overlap = shared_count / min(len(left_values), len(right_values))
    if overlap < min_overlap:
        return 0
    agreement = _measure_row_agreement(left, right)
    return overlap if agreement is None or agreement >= _MIN_RELATIVE_AGREEMENT * overlap else 0


def _has_specific_values(column: ColumnProfile) -> bool:
    # An identifier of the right length is inferred to be a postcode or a phone.
    is_identifier = "id" in column.header.terms and column.header.semantic_type is None
    return column.semantic_type not in GENERIC_TYPES | DATE_TYPES and not is_identifier


def _is_categorical(column: ColumnProfile) -> bool:
    return column.sample.n_unique() < len(column.sample) / 2


def _measure_row_agreement(left: ColumnProfile, right: ColumnProfile) -> float | None:
    """Return how often the columns agree in rows that share a unique value, or None if there are too few such rows.

    A town of birth and a town of residence have the same distinct values, but differ row by row.
    """
    links = left.source.unique_values.join(right.source.unique_values, on="value")
    link_counts = links.group_by("column", "column_right").len().sort("len", "column", "column_right")
    links = links.join(link_counts.tail(1), on=["column", "column_right"], how="semi")
    left_values = normalize_values(left.values.gather(links["row"]).cast(pl.String))
    right_values = normalize_values(right.values.gather(links["row_right"]).cast(pl.String))
    agreements = (left_values == right_values).drop_nulls()
    return int(agreements.sum()) / len(agreements) if len(agreements) >= _MIN_LINKED_ROW_COUNT else None
