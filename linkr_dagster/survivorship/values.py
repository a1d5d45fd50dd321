"""Survivorship primitives: classification of values, and selection of each entity's top-ranked record."""

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints
from linkr_dagster.executors import select_executor

# For each column, the raw values that are placeholders.
type Placeholders = Mapping[str, Collection[str]]
NO_PLACEHOLDERS: Placeholders = MappingProxyType({})

NULL, PLACEHOLDER, REAL = 0, 1, 2
_MAX_CONCATENATED_RECORDS = 1000


def select_with_index_names(records: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Select `columns`, each named by its index, because an expression would treat `*` or `^a$` as a pattern."""
    return pl.DataFrame(
        [records.get_column(name).alias(str(column_index)) for column_index, name in enumerate(columns)]
    )


def is_non_empty(value: pl.Expr) -> pl.Expr:
    return value.str.strip_chars_start().str.len_bytes().fill_null(0) > 0


def classify_values(records: pl.DataFrame, columns: Sequence[str], placeholders: Placeholders) -> Ints:
    """Return a (column, record) matrix of `NULL`, `PLACEHOLDER` or `REAL`."""
    if not columns:
        return np.empty((0, len(records)), np.int8)
    # For few records, the fixed cost of each Polars call dominates, so all columns are classified as one series.
    values = select_with_index_names(records, columns).get_columns()
    is_concatenated = len(records) <= _MAX_CONCATENATED_RECORDS and len({column.dtype for column in values}) == 1
    classes = _classify_nulls(pl.concat(values)).reshape(len(values), len(records)) if is_concatenated else None

    def classify_column(column_index: int) -> Ints:
        column = values[column_index]
        result = _classify_nulls(column) if classes is None else classes[column_index]
        if column_placeholders := placeholders.get(columns[column_index]):
            result -= column.is_in(list(column_placeholders)).fill_null(False).to_numpy() & (result == REAL)
        return result

    return np.stack(list(select_executor(len(records))(classify_column, range(len(columns)))))


def _classify_nulls(column: pl.Series) -> Ints:
    """Return `NULL` for each value of `column` that is null or whitespace, and `REAL` for the others."""
    # A comparison reads only a value's first bytes, and a leading printable ASCII character proves it non-empty.
    is_printable = ((column >= "!") & (column < "\x7f")).fill_null(False)
    result = is_printable.to_numpy().view(np.int8) * np.int8(REAL)
    if len(undecided_indices := (~is_printable & column.is_not_null()).arg_true()):
        has_content = column.gather(undecided_indices).to_frame().select(is_non_empty(pl.first())).to_series()
        result[undecided_indices.filter(has_content).to_numpy()] = REAL
    return result


def find_max_indices(entity: Ints, key: Ints, label_count: int) -> Ints:
    """Return the indices where the non-negative `key` is its entity's maximum. Labels are below `label_count`."""
    max_keys = np.zeros(label_count, key.dtype)
    np.maximum.at(max_keys, entity, key)
    return np.flatnonzero(key == max_keys[entity])


def find_min_positions(entity: Ints, positions: Ints, label_count: int) -> Ints:
    """Return the smallest of `positions` for each label below `label_count`."""
    result = np.full(label_count, np.iinfo(np.int64).max)
    np.minimum.at(result, entity, positions)
    return result


def find_best_positions(entity: Ints, rank_keys: Sequence[Ints], label_count: int) -> Ints:
    """Return each label's position with the lexicographically highest `rank_keys`; ties go to the smallest position."""
    candidates: Ints = np.arange(len(entity))
    for rank_key in rank_keys:
        candidates = candidates[find_max_indices(entity[candidates], rank_key[candidates], label_count)]
    return find_min_positions(entity[candidates], candidates, label_count)
