"""The array types that pipeline steps exchange.

A *position* is a record's index in the current frame. Frames passed to the domain packages are always sorted by record
identity (source, key), so "the smaller position" is a tie-break that is independent of file order and history.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Ints = NDArray[np.integer[Any]]
type Floats = NDArray[np.floating[Any]]
type Bools = NDArray[np.bool_]
type Hashes = NDArray[np.uint64]
_MIN_LOOKUP_TABLE_VALUES = 10_000


@dataclass(frozen=True)
class Pairs:
    """Pairs of positions, each with `left < right`."""

    left: Ints
    right: Ints

    @classmethod
    def create_empty(cls) -> Pairs:
        return Pairs(np.empty(0, np.int32), np.empty(0, np.int32))

    @classmethod
    def from_unordered(cls, first: Ints, second: Ints) -> Pairs:
        return Pairs(np.minimum(first, second), np.maximum(first, second))

    @classmethod
    def unpack(cls, packed: Ints) -> Pairs:
        halves = np.ascontiguousarray(packed, "<i8").view("<i4")
        return Pairs(halves[1::2].copy(), halves[::2].copy())

    def pack(self) -> Ints:
        """Return one integer per pair, which sorts by `left` and then `right`."""
        return self.left.astype(np.int64) << 32 | self.right

    @property
    def partition_count(self) -> int:
        return 1

    def iter_partitions(self) -> Iterator[Pairs]:
        yield self

    def __len__(self) -> int:
        return len(self.left)

    def __getitem__(self, selector: Ints | Bools | slice) -> Pairs:
        return Pairs(self.left[selector], self.right[selector])


@dataclass(frozen=True)
class PartitionedPairs(Pairs):
    """The first of `count` equal partitions of a pair set that exceeds memory.

    It is an unbiased sample of the set, and `build_partition` returns the other partitions by index.
    """

    count: int
    build_partition: Callable[[int], Pairs]

    @property
    def partition_count(self) -> int:
        return self.count

    def iter_partitions(self) -> Iterator[Pairs]:
        yield Pairs(self.left, self.right)
        yield from map(self.build_partition, range(1, self.count))


def sort_distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Return the sorted distinct values.

    `np.unique` hashes integers, which is many times slower than NumPy's SIMD sort.
    """
    sorted_values = np.sort(values)
    return drop_adjacent_duplicates(sorted_values)


def drop_adjacent_duplicates[T: np.generic](values: NDArray[T]) -> NDArray[T]:
    is_first: Bools = np.ones(len(values), np.bool_)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]


def concat_ranges(starts: Ints, stops: Ints) -> Ints:
    """Concatenate `range(start, stop)` for each start and stop."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def is_in_sorted(values: NDArray[Any], sorted_values: NDArray[Any]) -> Bools:
    """Return a mask of the `values` that occur in `sorted_values`, at a cost logarithmic in its length."""
    if not len(sorted_values):
        return np.zeros(len(values), bool)
    return sorted_values[np.minimum(np.searchsorted(sorted_values, values), len(sorted_values) - 1)] == values


def find_indices(values: Ints, keys: Ints) -> Ints:
    """Return the index of each of `values` in `keys`, which must be distinct and contain them all."""
    if len(values) > _MIN_LOOKUP_TABLE_VALUES and (span := int(keys.max()) - (min_key := int(keys.min()))) < 8 * len(
        values
    ):
        # Row numbers and recent ids are dense, and then a lookup table is faster than a binary search.
        lookup_table = np.empty(span + 1, np.int64)
        lookup_table[keys - min_key] = np.arange(len(keys))
        return lookup_table[values - min_key]
    order = np.argsort(keys, kind="stable")
    return order[np.searchsorted(keys[order], values)]
