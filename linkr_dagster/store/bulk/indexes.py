"""Hash indexes over the rows of one segment.

An index is a sorted array, in which each entry packs the high bits of a hash with a row offset. A search may therefore
return false positives, which the caller must filter out.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from linkr_dagster.arrays import Hashes, Ints, concat_ranges, sort_distinct
from linkr_dagster.config.schemas import KEY, SOURCE

type IndexEntries = Iterable[tuple[Hashes, Ints]]


@dataclass(frozen=True)
class Index:
    name: str
    compute_entries: Callable[[pl.DataFrame], IndexEntries]


def hash_integers(numbers: Ints) -> Hashes:
    """Apply Fibonacci hashing, so that consecutive `numbers` differ in their high bits."""
    return numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)


def make_integer_index(*columns: str) -> Index:
    """Define an index of rows by the value in any of the integer `columns`."""
    return Index(
        "-".join(column.split(":")[-1] for column in columns),
        lambda rows: [(hash_integers(rows[column].to_numpy()), np.arange(len(rows))) for column in columns],
    )


def hash_identities(records: pl.DataFrame) -> Hashes:
    return records[KEY].hash().to_numpy() ^ hash_integers(records[SOURCE].hash().to_numpy())


IDENTITY_INDEX = Index("identity", lambda rows: [(hash_identities(rows), np.arange(len(rows)))])


def pack_index(entries: IndexEntries, row_count: int) -> Hashes:
    mask = _get_offset_mask(row_count)
    chunks = [hashes & ~mask | row_offsets.astype(np.uint64) for hashes, row_offsets in entries]
    packed = np.concatenate([np.empty(0, np.uint64), *chunks])
    packed.sort()
    return packed


def search_index(packed: Hashes, row_count: int, hashes: Hashes) -> Ints:
    """Return the sorted offsets of the rows that may have one of `hashes`."""
    mask = _get_offset_mask(row_count)
    hash_prefixes = sort_distinct(hashes & ~mask)
    matched_entries = packed[
        concat_ranges(
            np.searchsorted(packed, hash_prefixes), np.searchsorted(packed, hash_prefixes | mask, side="right")
        )
    ]
    return sort_distinct(matched_entries & mask).astype(np.int64)


def _get_offset_mask(row_count: int) -> np.uint64:
    return np.uint64((1 << row_count.bit_length()) - 1)
