"""Connected components in pure NumPy, because importing SciPy would take a third of a small run's time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linkr_dagster.arrays import Ints, Pairs


def find_components(record_count: int, *links: Pairs) -> Ints:
    """Label each record with the smallest position in its connected component."""
    labels = np.arange(record_count, dtype=np.int32)
    low = np.concatenate([pairs.left for pairs in links])
    high = np.concatenate([pairs.right for pairs in links])
    # Each round attaches every root to its smallest neighbour, which halves the root count at least every second round.
    while len(low):
        np.minimum.at(labels, high, low.astype(np.int32, copy=False))
        while not np.array_equal(parents := labels[labels], labels):
            labels = parents
        low_labels, high_labels = labels[low], labels[high]
        remaining = Pairs.from_unordered(low_labels, high_labels)[low_labels != high_labels]
        low, high = remaining.left, remaining.right
    return labels


@dataclass(frozen=True)
class MemberIndex:
    """The positions of the records with each label: `order[start[label]:][:count[label]]`, ascending."""

    order: Ints
    start: Ints
    count: Ints

    @classmethod
    def from_labels(cls, labels: Ints) -> Self:
        counts = np.bincount(labels, minlength=len(labels))
        order = Pairs.unpack(np.sort(Pairs(labels, np.arange(len(labels))).pack())).right
        return cls(order, np.cumsum(counts) - counts, counts)

    def compute_ranks(self) -> Ints:
        """Return each record's index among those with its label. It is independent of the other labels' records."""
        ranks = np.empty(len(self.order), np.int32)
        ranks[self.order] = np.arange(len(ranks)) - np.repeat(self.start, self.count)
        return ranks
