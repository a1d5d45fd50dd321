"""Pseudo-labels: unsupervised estimates of which candidate pairs are matches."""

from dataclasses import dataclass

import numpy as np

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.matching.text.competing_pairs import (
    COMPETITION_PENALTY,
    assign_greedily,
    compute_tie_breakers,
    sum_best_competitors,
)
from linkr_dagster.matching.text.tokens import Matrix

# A cluster is an entity if its mean similarity, less half of that to the nearest other cluster, exceeds this.
_MIN_SEPARATION, _UNRELATED_SIMILARITY = 0.35, 0.1
_MAX_ROUNDS = 200
_MIN_DECOYS, _HIGH_FALSE_SHARE, _DECOY_QUANTILE = 10, 0.55, 0.995


@dataclass(frozen=True)
class Assignment:
    is_match: Bools
    # The minimum strength of a match, after the penalty for its competitors.
    threshold: float
    # The median strength of an assigned pair's strongest competitor.
    competitor_strength: float


def label_one_to_one(slots: Pairs, strength: Floats, *, is_conservative: bool = False) -> Assignment | None:
    """Assign greedily, and cut off where the expected F1 peaks. Return None if too few pairs compete.

    False matches are estimated from decoys: the assignment that results once the real one is removed. Decoys are second
    choices, so where most records have no match they overstate the quality of the first. With `is_conservative`, a
    match must then exceed nearly all decoys.
    """
    default_strength = float(np.median(strength))
    competitors = sum_best_competitors(slots, strength, default_strength)
    margin = strength - COMPETITION_PENALTY * competitors
    is_assigned = assign_greedily(slots, margin)
    unassigned_margins = strength[~is_assigned] - COMPETITION_PENALTY * sum_best_competitors(
        slots[~is_assigned], strength[~is_assigned], default_strength
    )
    decoys, assigned_margins = (
        np.sort(unassigned_margins[assign_greedily(slots[~is_assigned], unassigned_margins)]),
        np.sort(margin[is_assigned])[::-1],
    )
    if len(decoys) < _MIN_DECOYS:
        return None
    false_share, accepted_counts = (
        min(2 * (assigned_margins < np.median(decoys)).mean(), 0.99),
        np.arange(1, len(assigned_margins) + 1),
    )
    false_counts = false_share * len(assigned_margins) * (1 - np.searchsorted(decoys, assigned_margins) / len(decoys))
    cutoff_index = int(
        np.argmax((accepted_counts - false_counts) / ((1 - false_share) * len(assigned_margins) + accepted_counts))
    )
    threshold = float(assigned_margins[cutoff_index : cutoff_index + 2].mean())
    if is_conservative and false_share > _HIGH_FALSE_SHARE:
        threshold = max(threshold, float(np.quantile(decoys, _DECOY_QUANTILE)))
    return Assignment(is_assigned & (margin >= threshold), threshold, float(np.median(competitors[is_assigned])) / 2)


def label_by_separation(record_count: int, pairs: Pairs, similarity: Floats) -> Bools:
    """Label the pairs within clusters whose internal similarity far exceeds that to any other cluster."""
    parent_similarity, is_entity, label = (
        np.full(record_count, _UNRELATED_SIMILARITY),
        np.zeros(record_count, bool),
        np.arange(record_count),
    )
    for merges, mean in reversed(_cluster_by_average_linkage(record_count, pairs, similarity, _UNRELATED_SIMILARITY)):
        is_within_entity = is_entity[merges.left] | (mean - parent_similarity[merges.left] / 2 > _MIN_SEPARATION)
        parent_similarity[merges.left] = parent_similarity[merges.right] = mean
        is_entity[merges.left] = is_entity[merges.right] = is_within_entity
        label[merges.right[is_within_entity]] = label[merges.left[is_within_entity]]
    return np.asarray(label[pairs.left] == label[pairs.right])


def label_by_probability(record_count: int, pairs: Pairs, probabilities: Floats) -> Bools:
    """Label the pairs within clusters whose mean match probability is at least 0.5."""
    label = np.arange(record_count)
    for merges, _ in reversed(_cluster_by_average_linkage(record_count, pairs, probabilities, 0.5)):
        label[merges.right] = label[merges.left]
    return np.asarray(label[pairs.left] == label[pairs.right])


def _cluster_by_average_linkage(
    record_count: int, pairs: Pairs, values: Floats, floor: float
) -> list[tuple[Pairs, Floats]]:
    """Return, for each round, the mutually nearest clusters and their mean. A pair not in `pairs` counts as 0.

    A cluster is identified by its first record.
    """
    is_retained = values > floor / 4
    sums: Floats
    rounds: list[tuple[Pairs, Floats]] = []
    links, sums, cluster_sizes = pairs[is_retained], values[is_retained].astype(np.float64), np.ones(record_count)
    for _ in range(_MAX_ROUNDS):
        mean = sums / (cluster_sizes[links.left] * cluster_sizes[links.right]) + 1e-7 * compute_tie_breakers(links)
        best = np.zeros(record_count)
        np.maximum.at(best, links.left, mean)
        np.maximum.at(best, links.right, mean)
        is_merged = (mean >= floor) & (mean == best[links.left]) & (mean == best[links.right])
        if not is_merged.any():
            break
        merges, label = links[is_merged], np.arange(record_count, dtype=np.int32)
        rounds.append((merges, mean[is_merged]))
        cluster_sizes[merges.left] += cluster_sizes[merges.right]
        label[merges.right] = merges.left
        is_active = ~is_merged & (best[links.left] >= floor) & (best[links.right] >= floor)
        links, sums = _sum_links(
            record_count, label[links.left[is_active]], label[links.right[is_active]], sums[is_active]
        )
    return rounds


def _sum_links(record_count: int, left: Ints, right: Ints, sums: Floats) -> tuple[Pairs, Floats]:
    pairs = Pairs.from_unordered(left, right)
    total = Matrix((sums, (pairs.left, pairs.right)), (record_count, record_count)).tocoo()
    return Pairs(total.row, total.col), total.data
