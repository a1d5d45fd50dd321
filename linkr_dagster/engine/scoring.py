"""Scoring candidate pairs in batches, and retaining those that reach the review threshold."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs, find_indices
from linkr_dagster.config.schemas import SCORED_MATCHES
from linkr_dagster.executors import Executor, map_with_shared, split_range
from linkr_dagster.matching.core.scorer import DROP, MATCH, Scorer

DEFAULT_BATCH_SIZE = 200_000


@dataclass(frozen=True)
class Matches:
    """Scored pairs of record indices. Those for which `is_match` is false await review."""

    pairs: Pairs
    scores: Floats
    is_match: Bools

    @classmethod
    def from_table(cls, table: pl.DataFrame, rows: Ints) -> Matches:
        """Read stored matches, whose records are all in `rows`, and sort them by pair."""
        pairs = Pairs(*(find_indices(table[side].to_numpy(), rows).astype(np.int32) for side in ("left", "right")))
        return cls(pairs, table["score"].to_numpy(), table["is_match"].to_numpy())[np.argsort(pairs.pack())]

    def to_table(self, rows: Ints) -> pl.DataFrame:
        row_pairs = Pairs(rows[self.pairs.left], rows[self.pairs.right])
        columns = [row_pairs.pack(), row_pairs.left, row_pairs.right, self.scores, self.is_match]
        return pl.DataFrame(columns, SCORED_MATCHES, orient="col")

    def __getitem__(self, selection: Ints | Bools) -> Matches:
        return Matches(self.pairs[selection], self.scores[selection], self.is_match[selection])


def score_batch(scorer: Scorer, pairs: Pairs) -> Floats:
    return _round_scores(scorer.score_pairs(pairs))


def compute_linkage(scorer: Scorer, pairs: Pairs) -> Floats:
    return _round_scores(scorer.compute_linkage(pairs))


def score_pairs(scorer: Scorer, pairs: Pairs, executor: Executor, batch_size: int = DEFAULT_BATCH_SIZE) -> Matches:
    """Return the pairs that match or need review, in the order of `pairs`."""
    scorer = scorer.with_competing_pairs(pairs, executor)
    batch_results = [
        result
        for partition in pairs.iter_partitions()
        for result in map_with_shared(
            executor, _classify_batch, scorer, (partition[batch] for batch in split_range(len(partition), batch_size))
        )
    ]
    matches = Matches(
        Pairs.unpack(np.concatenate([result.pairs.pack() for result in batch_results])),
        np.concatenate([result.scores for result in batch_results]),
        np.concatenate([result.is_match for result in batch_results]),
    )
    return matches if pairs.partition_count == 1 else matches[np.argsort(matches.pairs.pack())]


def _classify_batch(scorer: Scorer, pairs: Pairs) -> Matches:
    scores, match_statuses = scorer.classify_pairs(pairs)
    retained_indices = np.flatnonzero(match_statuses != DROP)
    return Matches(
        pairs[retained_indices], _round_scores(scores[retained_indices]), match_statuses[retained_indices] == MATCH
    )


def get_pair_scores(scorer: Scorer, pairs: Pairs, known_matches: Matches, executor: Executor) -> Floats:
    """Return the score of every pair, computing only those absent from the sorted `known_matches`."""
    packed_pairs, known_pairs = pairs.pack(), np.append(known_matches.pairs.pack(), np.iinfo(np.int64).max)
    indices = np.searchsorted(known_pairs, packed_pairs)
    scores = np.append(known_matches.scores, 0.0)[indices]
    if len(missing_indices := np.flatnonzero(known_pairs[indices] != packed_pairs)):
        batches = (pairs[missing_indices[batch]] for batch in split_range(len(missing_indices), DEFAULT_BATCH_SIZE))
        scores[missing_indices] = np.concatenate(list(executor(partial(score_batch, scorer), batches)))
    return scores


def _round_scores(scores: Floats) -> Floats:
    """Convert to float64 at six decimals, so that stored and recomputed scores compare equal."""
    return np.round(scores.astype(np.float64), 6)
