"""Pairing a sample of a batch's rows with the source's current rows, without reading every column of every load."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from linkr_dagster.config.schemas import CHANGED_AT, KEY, MIN_CHANGED_AT, PREFIX
from linkr_dagster.engine.history import drop_deleted_rows
from linkr_dagster.store.batches import ROW_GROUP_SIZE, BatchRepository, Load

_SAMPLE_SIZE = 10_000
# Only the keys of earlier loads are read in full. These bound the row groups of which all columns are read.
_MAX_ROW_GROUP_COUNT, _MAX_SMALL_ROW_GROUP_COUNT = 5, 16
_NORMALIZED_KEY = f"{PREFIX}normalized_key"


@dataclass(frozen=True)
class AlignedRows:
    """Row `i` of `new` is paired with row `i` of `old`."""

    old: pl.DataFrame
    new: pl.DataFrame

    def __len__(self) -> int:
        return len(self.new)

    def filter_pairs(self, mask: pl.Series) -> AlignedRows:
        return AlignedRows(self.old.filter(mask), self.new.filter(mask))

    def count_equal_cells(self, columns: list[str]) -> pl.Series:
        """Return for each pair the number of `columns` with equal values. Two nulls are equal."""
        zeros = pl.zeros(len(self), pl.Int32, eager=True)
        return sum((self.old[name].eq_missing(self.new[name]).cast(pl.Int32) for name in columns), zeros)


@dataclass(frozen=True)
class RowPairs:
    # The rows that would replace the current row of their key.
    same_key: AlignedRows
    # The rows with an unknown key that differs from a known one only in leading zeros or letter case.
    similar_key: AlignedRows
    # Whether some rows of the batch, or the current rows of some of their keys, were not compared.
    is_sampled: bool = False


def sample_rows(data: pl.DataFrame, size: int = _SAMPLE_SIZE) -> pl.DataFrame:
    """Return up to `size` rows in their original order. The seed is fixed, so a check's result is reproducible."""
    if len(data) <= size:
        return data
    return data[np.sort(np.random.default_rng(0).choice(len(data), size, replace=False))]


def strip_leading_zeros(keys: pl.Expr, *, is_composite_key: bool) -> pl.Expr:
    return keys.str.replace_all(r"(^|\|)0+", "$1") if is_composite_key else keys.str.strip_chars_start("0")


def sample_row_pairs(
    batches: BatchRepository, loads: list[Load], data: pl.DataFrame, *, is_composite_key: bool
) -> RowPairs:
    new_rows = drop_deleted_rows(sample_rows(data))
    if not loads or new_rows.is_empty():
        no_pairs = AlignedRows(new_rows.clear(), new_rows.clear())
        return RowPairs(no_pairs, no_pairs)
    normalized_key = strip_leading_zeros(pl.col(KEY), is_composite_key=is_composite_key)
    if new_rows[KEY].str.contains(r"\p{L}").any():
        normalized_key = normalized_key.str.to_lowercase()
    old_rows, known_keys = _read_last_rows(batches, loads, new_rows[KEY], normalized_key)
    is_sampled = len(data) > _SAMPLE_SIZE or len(old_rows) < len(known_keys)
    old_rows = drop_deleted_rows(old_rows)
    # The sampled loads may predate a column.
    old_rows = pl.concat([old_rows, data.clear()], how="diagonal")
    same_key = _align_rows(old_rows, new_rows, pl.col(KEY))
    if CHANGED_AT in new_rows.columns:
        is_outdated = (same_key.new[CHANGED_AT] < same_key.old[CHANGED_AT]).fill_null(False)
        if MIN_CHANGED_AT in new_rows.columns:
            is_outdated &= same_key.new[MIN_CHANGED_AT].is_null()
        same_key = same_key.filter_pairs(~is_outdated)
    similar_key = _align_rows(old_rows, new_rows.filter(~pl.col(KEY).is_in(known_keys.implode())), normalized_key)
    if len(similar_key):
        # A batch that has both spellings of a key distinguishes them.
        listed_keys = data[KEY].filter(data[KEY].is_in(similar_key.old[KEY].implode()))
        similar_key = similar_key.filter_pairs(~similar_key.old[KEY].is_in(listed_keys.implode()))
    return RowPairs(same_key, similar_key, is_sampled)


def _read_last_rows(
    batches: BatchRepository, loads: list[Load], keys: pl.Series, normalized_key: pl.Expr
) -> tuple[pl.DataFrame, pl.Series]:
    """Return the last row of a sample of the keys that match `keys` under `normalized_key`, and all those keys."""
    is_match = normalized_key.is_in(keys.to_frame().select(normalized_key).to_series().implode())
    matches = batches.find_key_positions(loads, is_match).unique(KEY, keep="last", maintain_order=True)
    matches = matches.select(KEY, "load_index", row_group=pl.col("row_index") // ROW_GROUP_SIZE)
    is_large = any(loads[index].staged_count > ROW_GROUP_SIZE for index in matches["load_index"].unique())
    row_groups = _select_row_groups(matches, keys, _MAX_ROW_GROUP_COUNT if is_large else _MAX_SMALL_ROW_GROUP_COUNT)
    queries = []
    for load_index, row_group in row_groups:
        group_keys = matches.filter(load_index=load_index, row_group=row_group)[KEY]
        rows = batches.scan_rows(loads[load_index]).slice(row_group * ROW_GROUP_SIZE, ROW_GROUP_SIZE)
        queries.append(rows.filter(pl.col(KEY).is_in(group_keys.implode())))
    tables = pl.collect_all(queries or [batches.scan_rows(loads[-1]).clear()])
    return pl.concat(tables, how="diagonal"), matches[KEY]


def _select_row_groups(matches: pl.DataFrame, keys: pl.Series, max_count: int) -> list[tuple[int, int]]:
    """Select row groups at even quantiles of `matches`, and the first that has a key in another spelling."""
    row_groups = matches.select("load_index", "row_group")
    if len(distinct_row_groups := row_groups.unique(maintain_order=True)) <= max_count:
        return distinct_row_groups.rows()
    quantile_indexes = np.linspace(0, len(matches) - 1, max_count).astype(np.int64)
    inexact_row_groups = row_groups.filter(~matches[KEY].is_in(keys.implode()))
    return sorted({*row_groups[quantile_indexes].rows(), *inexact_row_groups.head(1).rows()})


def _align_rows(old_rows: pl.DataFrame, new_rows: pl.DataFrame, key: pl.Expr) -> AlignedRows:
    old_keys = old_rows.select(key.alias(_NORMALIZED_KEY)).with_row_index("old")
    new_keys = new_rows.select(key.alias(_NORMALIZED_KEY)).with_row_index("new")
    indexes = new_keys.join(old_keys, on=_NORMALIZED_KEY, maintain_order="left_right")
    return AlignedRows(old_rows[indexes["old"]], new_rows[indexes["new"]])
