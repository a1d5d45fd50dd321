"""Selects and standardizes the text scorer's columns. Each is read as text, whatever its semantic type."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from linkr_dagster.arrays import Floats, Ints
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.executors import Executor
from linkr_dagster.matching.text.roles import has_identifier_header, infer_roles
from linkr_dagster.standardize.fields import Field, IgnoreReason
from linkr_dagster.standardize.inference import infer_header_type
from linkr_dagster.standardize.sampling import sample_positions
from linkr_dagster.standardize.values import fold_to_ascii

# The other reasons to ignore a column protect a model that takes columns to be independent, which this one does not.
_RETAINED_IGNORE_REASONS = (IgnoreReason.BLANK, IgnoreReason.SERIAL, IgnoreReason.TIMESTAMP)
_IDENTIFIER_TYPES = ("phone", "email", "website", "identity_number", "birth_date", "bank")
_MIN_VALUE_COUNT, _SAMPLE_SIZE = 20, 2000
# In characters: long values are discriminative even at low cardinality, and short values never are.
_LONG_VALUE_LENGTH, _SHORT_VALUE_LENGTH = 12, 4
# A column with this few distinct values has too little weight to mislead, and training fits its coefficient.
_LOW_CARDINALITY = 8
_MIN_SIMILARITY, _STANDARD_ERRORS = 85, 3.5


@dataclass(frozen=True)
class ColumnStatistics:
    non_null_count: int
    distinct_count: int
    entropy: float
    mean_length: float
    mean_word_count: float

    @classmethod
    def from_column(cls, column: pl.Series) -> ColumnStatistics:
        non_null = column.drop_nulls()
        if non_null.is_empty():
            return cls(0, 0, 0, 0, 0)
        shares = non_null.unique_counts().sort().to_numpy() / len(non_null)
        length, spaces = non_null.str.len_bytes().to_numpy(), non_null.str.count_matches(" ").to_numpy()
        entropy = round(float(-(shares * np.log(shares)).sum()), 4)
        return cls(len(non_null), len(shares), entropy, float(length.mean()), float(spaces.mean()) + 1)

    @property
    def is_discriminative(self) -> bool:
        """Whether the values can identify an entity, unlike a colour, a flag or an age."""
        return self.mean_length >= _LONG_VALUE_LENGTH or (
            self.mean_length >= _SHORT_VALUE_LENGTH
            and self.distinct_count > min(_MIN_VALUE_COUNT, self.non_null_count // 3)
        )


def standardize_text(data: pl.DataFrame, fields: tuple[Field, ...], executor: Executor) -> pl.DataFrame:
    return pl.DataFrame(
        list(executor(_clean_text, [data[field.name] for field in fields if field.semantic_type != "ignore"]))
    )


def _clean_text(raw_values: pl.Series) -> pl.Series:
    """Retain punctuation, which separates the numbers in `12/345` but not the model number `KX-12`."""
    text = fold_to_ascii(raw_values).str.replace_all(r"\s{2,}|[^\S ]", " ")
    return text.set(~text.str.contains("[a-z0-9]").fill_null(True), None)


def refine_text_fields(
    data: pl.DataFrame, fields: tuple[Field, ...], configured_types: Mapping[str, SemanticType]
) -> tuple[Field, ...]:
    retained = {
        field.name: field if field.semantic_type != "ignore" else Field(field.name, "text", "from its values")
        for field in fields
        if field.semantic_type != "ignore"
        or not (field.name in configured_types or field.ignore_reason in _RETAINED_IGNORE_REASONS)
    }
    columns = {name: _clean_text(data[name]) for name in retained}
    column_statistics = {name: ColumnStatistics.from_column(column) for name, column in columns.items()}
    non_constant = [name for name, statistics in column_statistics.items() if statistics.distinct_count > 1]
    long_text_columns = [
        name
        for name in non_constant
        if column_statistics[name].mean_length >= _LONG_VALUE_LENGTH and column_statistics[name].mean_word_count >= 1.5
    ]
    anchor = max(
        long_text_columns,
        key=lambda name: column_statistics[name].entropy * column_statistics[name].non_null_count,
        default=None,
    )
    similar_pairs = _sample_similar_pairs(columns[anchor]) if anchor else None
    roles = infer_roles(columns)
    for name, statistics in column_statistics.items():
        if name in configured_types:
            continue
        may_be_noise = (
            name not in long_text_columns
            # Variants of one item have the same title and disagree on these.
            and roles[name] not in ("attribute", "label")
            and not has_identifier_header(name)
            and statistics.distinct_count > _LOW_CARDINALITY
            and infer_header_type(name) not in _IDENTIFIER_TYPES
        )
        if non_constant and name not in non_constant and statistics.non_null_count in (0, len(data)):
            retained[name] = Field(name, "ignore", "every record has the same value")
        elif similar_pairs and may_be_noise and _is_unrelated(columns[name], *similar_pairs):
            retained[name] = Field(name, "ignore", f"records with the same {anchor} agree on it no more than others do")
    return tuple(retained.get(field.name, field) for field in fields)


def _sample_similar_pairs(column: pl.Series) -> tuple[Ints, Ints]:
    """Some pairs of records that are nearly equal in this column."""
    order = column.arg_sort(nulls_last=True).to_numpy()[: column.count()]
    indexes = sample_positions(len(order) - 1, 10 * _SAMPLE_SIZE)
    indexes = indexes[_compute_similarity(column, order[indexes], order[indexes + 1]) >= _MIN_SIMILARITY]
    indexes = indexes[sample_positions(len(indexes), _SAMPLE_SIZE)]
    return order[indexes], order[indexes + 1]


def _is_unrelated(column: pl.Series, left: Ints, right: Ints) -> bool:
    non_null = column.is_not_null().to_numpy()
    has_both = non_null[left] & non_null[right]
    if has_both.sum() < _MIN_VALUE_COUNT or has_both.mean() < 0.5:
        return False
    left, right = left[has_both], right[has_both]
    gain = _compute_similarity(column, left, right) - _compute_similarity(
        column, left, np.random.default_rng(0).permutation(right)
    )
    return bool(abs(gain.mean()) <= _STANDARD_ERRORS * gain.std() / np.sqrt(len(gain)))


def _compute_similarity(column: pl.Series, left: Ints, right: Ints) -> Floats:
    from rapidfuzz import fuzz, process

    left_texts, right_texts = (column.gather(side).str.head(200).to_list() for side in (left, right))
    return np.asarray(process.cpdist(left_texts, right_texts, scorer=fuzz.ratio), np.float64)
