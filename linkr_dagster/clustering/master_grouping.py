"""Grouping around masters: in rank order, each unassigned record becomes the master of its direct matches.

Each round processes all components of the unassigned records together, at a cost proportional to their number.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs, is_in_sorted
from linkr_dagster.clustering.components import find_components
from linkr_dagster.clustering.constraint_tokens import ConstraintTokens
from linkr_dagster.clustering.constraints import Constraints
from linkr_dagster.clustering.problem import BATCH_PAIR_COUNT, ClusteringProblem, scale_scores
from linkr_dagster.executors import Executor, split_range

# In an oversized block only neighbouring records are paired, so a component's first-ranked record is scored against all
# the others. That is quadratic for a long chain, so after this many rounds only known matches are used.
_EXHAUSTIVE_ROUNDS = 32


@dataclass(frozen=True)
class Precedence:
    # For each record, its rank (the lowest becomes a master first), and whether it is a master regardless of its
    # matches.
    rank: Ints
    is_fixed_master: Bools
    # Returns the score of each pair that is a match, and 0 for the others.
    score_matches: Callable[[Pairs], Floats]


def assign_to_masters(problem: ClusteringProblem, precedence: Precedence, executor: Executor) -> Ints:
    """Label each record with its entity's smallest position. The master is the member with the lowest rank."""
    record_count = len(problem.unit)
    masters = _find_lowest_ranked(problem.unit, precedence.rank)
    constraints = _forbid_ambiguous_merges(problem)
    matches, scores = problem.matches, problem.scaled_scores
    order = np.argsort(matches.pack(), kind="stable")
    matches, scores = matches[order], scores[order]
    active_positions: Ints = np.arange(record_count)
    for round_index in count():
        # Records with must-links form one unit, represented by its lowest-ranked record.
        unit = np.searchsorted(active_positions, masters[active_positions])
        links = Pairs.from_unordered(unit[matches.left], unit[matches.right])
        if not (links.left != links.right).any():
            break
        ranks = precedence.rank[active_positions]
        if round_index < _EXHAUSTIVE_ROUNDS:
            first_ranked = _find_lowest_ranked(find_components(len(active_positions), links)[unit], ranks)
            is_master = first_ranked == np.arange(len(active_positions))
        else:
            is_master = unit == np.arange(len(active_positions))
            later_ranked = np.where(ranks[links.left] > ranks[links.right], links.left, links.right)
            is_master[later_ranked[links.left != links.right]] = False
        is_master |= precedence.is_fixed_master[active_positions]

        candidates = Pairs(np.r_[matches.left, matches.right], np.r_[matches.right, matches.left])
        candidate_scores = np.tile(scores, 2)
        if round_index < _EXHAUSTIVE_ROUNDS:
            non_masters = np.flatnonzero(~is_master[unit])
            non_masters = non_masters[
                ~is_in_sorted(Pairs.from_unordered(first_ranked[non_masters], non_masters).pack(), matches.pack())
            ]
            new_scores = _score_in_batches(
                precedence,
                Pairs.from_unordered(active_positions[first_ranked[non_masters]], active_positions[non_masters]),
                executor,
            )
            candidates = Pairs(np.r_[candidates.left, first_ranked[non_masters]], np.r_[candidates.right, non_masters])
            candidate_scores = np.r_[candidate_scores, new_scores]
        candidates = Pairs(candidates.left, unit[candidates.right])
        is_valid = is_master[candidates.left] & ~is_master[candidates.right] & (candidate_scores > 0)
        candidates, candidate_scores = candidates[is_valid], candidate_scores[is_valid]
        labels = _assign_units(
            candidates[np.lexsort((ranks[candidates.right], ranks[candidates.left], -candidate_scores))],
            unit,
            ConstraintTokens(constraints),
        )
        masters[active_positions] = active_positions[labels]

        is_unassigned = ~is_master[labels]
        is_retained = is_unassigned[matches.left] & is_unassigned[matches.right]
        new_indices = np.cumsum(is_unassigned) - 1
        unassigned = np.flatnonzero(is_unassigned)
        matches = Pairs(new_indices[matches.left[is_retained]], new_indices[matches.right[is_retained]])
        scores = scores[is_retained]
        active_positions, constraints = active_positions[unassigned], constraints.select_positions(unassigned)
    return _find_lowest_ranked(masters, np.arange(record_count))


def _assign_units(candidates: Pairs, labels: Ints, tokens: ConstraintTokens) -> Ints:
    """Assign each unit to its best master without a conflict. `candidates` are (master, unit), best first."""
    while len(candidates := candidates[~tokens.find_conflicts(labels, candidates)]):
        best_candidates = candidates[np.sort(np.unique(candidates.right, return_index=True)[1])]
        best_candidates = best_candidates[
            ~tokens.find_later_conflicts(labels, best_candidates.right, best_candidates.left)
        ]
        targets = np.arange(len(labels))
        targets[best_candidates.right] = best_candidates.left
        labels, candidates = targets[labels], candidates[targets[candidates.right] == candidates.right]
    return labels


def _forbid_ambiguous_merges(problem: ClusteringProblem) -> Constraints:
    """Add cannot-links from each record to its tied best matches, where those have a cannot-link between them."""
    constraints, unit, matches = problem.constraints, problem.unit, problem.matches
    if not len(constraints.cannot_link):
        return constraints
    tokens = ConstraintTokens(constraints)
    links = Pairs(unit[matches.left], unit[matches.right])
    is_allowed = (links.left != links.right) & ~tokens.find_conflicts(unit, links)
    links, scores = links[is_allowed], np.tile(problem.scaled_scores[is_allowed], 2)
    directed_links = Pairs(np.r_[links.left, links.right], np.r_[links.right, links.left])
    best_scores = np.zeros(len(unit), np.int64)
    np.maximum.at(best_scores, directed_links.left, scores)
    is_tied = (scores == best_scores[directed_links.left]) & tokens.has_cannot_link(unit)[directed_links.right]
    tied = Pairs.unpack(np.unique(directed_links[is_tied].pack()))
    ambiguous, cannot_link = (
        tied[tokens.find_separated_candidates(unit, tied.left, tied.right)],
        constraints.cannot_link,
    )
    return replace(
        constraints,
        cannot_link=Pairs.from_unordered(
            np.r_[cannot_link.left, ambiguous.left], np.r_[cannot_link.right, ambiguous.right]
        ),
    )


def _score_in_batches(precedence: Precedence, pairs: Pairs, executor: Executor) -> Ints:
    if not len(pairs):
        return np.empty(0, np.int64)
    batches = (pairs[chunk] for chunk in split_range(len(pairs), BATCH_PAIR_COUNT))
    return scale_scores(np.concatenate(list(executor(precedence.score_matches, batches))))


def _find_lowest_ranked(labels: Ints, ranks: Ints) -> Ints:
    """Return, for each record, the index of the lowest-ranked record with the same label."""
    min_keys = np.full(len(labels), np.iinfo(np.int64).max)
    np.minimum.at(min_keys, labels, Pairs(ranks, np.arange(len(labels))).pack())
    return min_keys[labels] & 0xFFFFFFFF
