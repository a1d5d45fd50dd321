"""The classes' prior odds for each pair of sources.

A stratum is the pairs between two sources, or within one. Its index is `low * source_count + high`, from the sources'
indexes. One more stratum at the end stands for all pairs, and serves a record of an unknown source.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.config.schemas import SOURCE
from linkr_dagster.matching.people.classes import MATCH, RELOCATED_MATCH

# The priors weigh as much as this many records.
_PRIOR_RECORD_COUNT = 20
# A handful of rows is no random sample of anything, so it is treated as a part of a table with this many pairs.
_MIN_PAIR_COUNT = 200
# More sources than this share one set of odds.
MAX_SOURCE_COUNT = 30


def encode_sources(standardized: pl.DataFrame, sources: Sequence[str]) -> Ints | None:
    """Return each record's index in `sources`, or -1. None stands for a table with one stratum."""
    if len(sources) < 2:
        return None
    if SOURCE not in standardized.columns:
        return np.full(len(standardized), -1, np.int16)
    return (
        standardized[SOURCE].replace_strict(sources, range(len(sources)), default=-1, return_dtype=pl.Int16).to_numpy()
    )


def find_strata(source_codes: Ints | None, source_count: int, pairs: Pairs) -> Ints:
    if source_codes is None:
        return np.zeros(len(pairs), np.intp)
    ends = Pairs.from_unordered(source_codes.take(pairs.left), source_codes.take(pairs.right))
    return np.where(ends.left < 0, -1, ends.left.astype(np.intp) * source_count + ends.right)


@dataclass(frozen=True)
class Strata:
    # The stratum of each training pair.
    indexes: Ints
    # For each stratum but the last: all its pairs, and whether they may be matches.
    pair_counts: Floats
    allows_matches: Bools
    # Between two sources that are free of duplicates, a record has at most one match.
    max_match_counts: Floats
    record_count: int

    @classmethod
    def from_sources(cls, record_counts: dict[str, int], duplicate_free: Collection[str], indexes: Ints) -> Strata:
        sizes = np.array(list(record_counts.values()), np.float64)
        pair_counts = np.triu(np.outer(sizes, sizes), 1) + np.diag(sizes * (sizes - 1) / 2)
        is_duplicate_free = np.array([source in duplicate_free for source in record_counts])
        max_match_counts = np.where(
            np.outer(is_duplicate_free, is_duplicate_free), np.minimum.outer(sizes, sizes), np.inf
        )
        return cls(
            indexes,
            pair_counts.ravel(),
            ~np.diag(is_duplicate_free).ravel(),
            max_match_counts.ravel(),
            int(sizes.sum()),
        )

    def sum_by_stratum(self, posteriors: Floats) -> Floats:
        return np.array([np.bincount(self.indexes, posterior, len(self.pair_counts)) for posterior in posteriors])

    def compute_initial_odds(self, pairs_per_record: Floats) -> Floats:
        odds = pairs_per_record * max(self.record_count, _PRIOR_RECORD_COUNT) / self._count_pairs(len(pairs_per_record))
        return np.repeat(odds[:, None], len(self.pair_counts) + 1, axis=1)

    def estimate_odds(self, class_counts: Floats, pairs_per_record: Floats) -> Floats:
        """Shrink each stratum's odds toward those of the whole table, and these toward `pairs_per_record`."""
        totals = class_counts.sum(axis=1) + pairs_per_record * _PRIOR_RECORD_COUNT
        overall = np.minimum(totals / self._count_pairs(len(totals)), 1)[:, None]
        prior_pair_count = max(self.record_count * _PRIOR_RECORD_COUNT, _MIN_PAIR_COUNT)
        odds = (class_counts + overall * prior_pair_count) / (self.pair_counts + prior_pair_count)
        if len(self.pair_counts) == 1:
            odds = overall.copy()
        # A constraint keeps such pairs apart, and their scores should say how similar they are.
        for match_class in (MATCH, RELOCATED_MATCH):
            odds[match_class, ~self.allows_matches] = overall[match_class]
        return np.c_[odds, overall]

    def _count_pairs(self, class_count: int) -> Floats:
        counts = np.full(class_count, self.pair_counts.sum())
        counts[[MATCH, RELOCATED_MATCH]] = self.pair_counts[self.allows_matches].sum()
        return np.maximum(counts, _MIN_PAIR_COUNT)
