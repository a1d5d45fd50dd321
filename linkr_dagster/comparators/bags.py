"""Values as bags (multisets) of integer-coded items, such as words or q-grams, and their intersections."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from linkr_dagster.arrays import Floats, Ints, concat_ranges

# The number of items that are expanded at a time, which bounds memory regardless of value length.
_MAX_CHUNK_ITEMS = 1 << 19


@dataclass(frozen=True)
class Bags:
    """Bag `b` contains `items[starts[b]:starts[b + 1]]`, in ascending order, with multiplicities in `counts`."""

    starts: Ints
    items: Ints
    counts: Ints

    @classmethod
    def from_occurrences(cls, bag_indices: Ints, items: Ints, bag_count: int) -> Self:
        """Build `bag_count` bags from the bag index and the item of each occurrence."""
        keys, counts = _count_runs(np.sort(pack_keys(bag_indices, items)))
        return cls(np.searchsorted(keys >> 32, np.arange(bag_count + 1)), keys & 0xFFFFFFFF, counts)

    def sum_per_bag(self, weights: Ints) -> Ints:
        """Return each bag's sum of `weights`, which has one entry per distinct item of each bag."""
        return np.diff(np.r_[0, np.cumsum(weights)][self.starts])

    def expand_items(self, bag_indices: Ints) -> tuple[Ints, Ints]:
        """Return the selected bags' items as sorted keys, each packed with its index in `bag_indices`, and their
        counts.
        """
        starts, stops = self.starts[bag_indices], self.starts[bag_indices + 1]
        item_indices = concat_ranges(starts, stops)
        return pack_keys(np.repeat(np.arange(len(bag_indices)), stops - starts), self.items[item_indices]), self.counts[
            item_indices
        ]

    def iter_chunks(self, left: Ints, right: Ints) -> Iterator[slice]:
        """Return slices of the pairs that expand to about `_MAX_CHUNK_ITEMS` items each."""
        sizes = np.diff(self.starts)
        chunk_indices = np.cumsum(sizes[left] + sizes[right]) // _MAX_CHUNK_ITEMS
        boundaries = [0, *(np.flatnonzero(np.diff(chunk_indices)) + 1), len(left)]
        return (slice(start, stop) for start, stop in pairwise(boundaries))


def pack_keys(high: Ints, low: Ints) -> Ints:
    return high.astype(np.int64, copy=False) << 32 | low


def _count_runs(sorted_values: Ints) -> tuple[Ints, Ints]:
    """Return the distinct values of `sorted_values` and their counts."""
    run_starts = np.flatnonzero(np.diff(sorted_values, prepend=-1))
    return sorted_values[run_starts], np.diff(run_starts, append=len(sorted_values))


def find_common_keys(left_keys: Ints, right_keys: Ints) -> tuple[Ints, Ints]:
    """Return the indices of the shared keys in each of two sorted arrays of distinct keys."""
    right_indices = np.searchsorted(right_keys, left_keys)
    left_indices = np.flatnonzero(np.append(right_keys, -1)[right_indices] == left_keys)
    return left_indices, right_indices[left_indices]


def compute_ratio(numerator: Floats, denominator: Ints | Floats) -> Floats:
    """Divide element-wise, with 0 where `denominator` is 0."""
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)
