"""Average linkage for components that are too large to score every pair.

The algorithm works in rounds over *links*: pairs of groups with a match between them. A round estimates the mean of
each group's densest links by scoring a sample of their pairs, matched or not, so a chain is split while a large true
entity stays intact. Mutual nearest neighbours then merge. That gives the same result as merging the best pair first
(Bruynooghe's reducibility), and lets each round do a fixed fraction of the work.

Under single linkage a link's similarity is its best match score, so no estimate is needed.

Results must depend on positions only through their order, and no component may depend on another's progress.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs, concat_ranges
from linkr_dagster.clustering.components import MemberIndex
from linkr_dagster.clustering.constraint_tokens import ConstraintTokens
from linkr_dagster.clustering.problem import BATCH_PAIR_COUNT, SCORE_SCALE, ClusteringProblem, scale_scores
from linkr_dagster.executors import Executor, split_range

# A link's mean is exact up to this many pairs. Above that, it is sampled on a Fibonacci lattice over both groups.
_SAMPLE_SIZE, _STRIDE = 34, 21
_MEASURED_PER_ROUND = 3
# In strict order, a chain of equal or increasing scores yields one merge per round. So after this many rounds, means
# are compared in bands whose width doubles each round up to a limit, and ties are broken by a hash.
_STRICT_ROUNDS = 8
_MAX_BAND_BITS = 16
# A group of at least this size absorbs other groups, up to half its size in one round, as they barely change its means.
_MIN_ABSORBING_SIZE = 16
_UNMEASURED = -1


def refine_components(problem: ClusteringProblem, positions: Ints, executor: Executor) -> Ints:
    """Return the entity labels of the records at `positions`, which are ascending and cover complete components."""
    linkage = _Linkage(problem, positions, executor)
    for round_index in count():
        if not len(linkage.links):
            break
        linkage.run_round(round_index)
    return positions[linkage.labels]


class _Linkage:
    """A record is identified by its index in `positions`, and a group by its first record."""

    def __init__(self, problem: ClusteringProblem, positions: Ints, executor: Executor) -> None:
        self.problem, self.positions, self.executor = problem, positions, executor
        local_indices = np.full(len(problem.component), -1, np.int32)
        local_indices[positions] = np.arange(len(positions))
        self.component, self.rank = local_indices[problem.component[positions]], problem.rank[positions]

        self.tokens = ConstraintTokens(
            replace(problem.constraints, cannot_link=problem.get_internal_cannot_links()).select_positions(positions)
        )

        is_selected = local_indices[problem.matches.left] >= 0
        self.labels: Ints = np.arange(len(positions), dtype=np.int32)
        self.links = Pairs(
            local_indices[problem.matches.left[is_selected]], local_indices[problem.matches.right[is_selected]]
        )
        # For each link, the sum of its match scores, and its mean over all pairs once measured.
        self.weights = problem.scaled_scores[is_selected]
        self.means = self.weights.copy()
        self._filter_links(~self.tokens.find_conflicts(self.labels, self.links))
        self._merge_groups(local_indices[problem.unit[positions]])

    def run_round(self, round_index: int) -> None:
        members = MemberIndex.from_labels(self.labels)
        if self.problem.score_pairs is None:
            self.means = self.weights
        else:
            selected = self._select_links_to_measure(members.count)
            self.means[selected] = self._estimate_means(self.problem.score_pairs, members, self.links[selected])
        self._forbid_ambiguous_merges()
        is_mergeable = self.means >= self.problem.scaled_threshold
        targets = self._choose_targets(self._sort_links(np.flatnonzero(is_mergeable), round_index), members.count)

        is_unfinished = np.zeros(len(self.labels), bool)
        is_unfinished[self.component[self.links.left[is_mergeable | (self.means == _UNMEASURED)]]] = True
        self._filter_links(is_unfinished[self.component[self.links.left]])
        self._merge_groups(targets)

    def _filter_links(self, selected: Bools) -> None:
        self.links, self.weights, self.means = self.links[selected], self.weights[selected], self.means[selected]

    def _merge_groups(self, targets: Ints) -> None:
        """Merge each group into its target.

        Links stay sorted; those of changed groups are combined and become unmeasured.
        """
        self.labels = targets[self.labels]
        has_grown = np.bincount(targets, minlength=len(targets)) > 1
        self.links = Pairs.from_unordered(targets[self.links.left], targets[self.links.right])
        self._filter_links(self.links.left != self.links.right)
        if not len(self.links):
            return
        packed = self.links.pack()
        order = np.argsort(packed)
        starts = np.flatnonzero(np.diff(packed[order], prepend=-1))
        combine = np.maximum if self.problem.score_pairs is None else np.add
        self.links, self.weights = self.links[order[starts]], combine.reduceat(self.weights[order], starts)
        is_changed = has_grown[self.links.left] | has_grown[self.links.right]
        self.means = np.where(is_changed, _UNMEASURED, self.means[order[starts]])
        self._drop_conflicts(is_changed)

    def _drop_conflicts(self, should_check: Bools) -> None:
        is_allowed = ~should_check
        is_allowed[should_check] = ~self.tokens.find_conflicts(self.labels, self.links[should_check])
        self._filter_links(is_allowed)

    def _select_links_to_measure(self, sizes: Ints) -> Ints:
        """Return each group's unmeasured links of highest match density, and all links that a tie could forbid."""
        unmeasured = np.flatnonzero(self.means == _UNMEASURED)
        links = self.links[unmeasured]
        density = self.weights[unmeasured] // (sizes[links.left] * sizes[links.right])
        order = _sort_indices_descending(density)
        endpoints = Pairs.unpack(np.sort(_list_endpoints(links[order]).pack()))
        is_top = np.ones(len(endpoints), bool)
        is_top[_MEASURED_PER_ROUND:] = endpoints.left[_MEASURED_PER_ROUND:] != endpoints.left[:-_MEASURED_PER_ROUND]
        has_cannot_link = self.tokens.has_cannot_link(self.labels)
        selected = has_cannot_link[links.left] | has_cannot_link[links.right]
        selected[order[endpoints.right[is_top]]] = True
        return unmeasured[selected]

    def _estimate_means(self, score_pairs: Callable[[Pairs], Floats], members: MemberIndex, links: Pairs) -> Ints:
        def estimate_chunk(chunk: slice) -> Ints:
            left, right = links.left[chunk], links.right[chunk]
            sample_sizes = np.minimum(members.count[left] * members.count[right], _SAMPLE_SIZE)
            sample_indices = concat_ranges(np.zeros_like(sample_sizes), sample_sizes)
            left, right = np.repeat(left, sample_sizes), np.repeat(right, sample_sizes)
            rows, columns = members.count[left], members.count[right]
            is_exact = rows * columns <= _SAMPLE_SIZE
            row = np.where(is_exact, sample_indices // columns, sample_indices * rows // _SAMPLE_SIZE)
            column = np.where(
                is_exact, sample_indices % columns, sample_indices * _STRIDE % _SAMPLE_SIZE * columns // _SAMPLE_SIZE
            )
            pairs = Pairs.from_unordered(
                self.positions[members.order[members.start[left] + row]],
                self.positions[members.order[members.start[right] + column]],
            )
            # Conflicts have negative scores, and a negative mean could equal `_UNMEASURED`.
            return np.maximum(
                np.add.reduceat(scale_scores(score_pairs(pairs)), np.cumsum(sample_sizes) - sample_sizes)
                // sample_sizes,
                0,
            )

        if not len(links):
            return np.empty(0, np.int64)
        return np.concatenate(
            list(self.executor(estimate_chunk, split_range(len(links), max(BATCH_PAIR_COUNT // _SAMPLE_SIZE, 1))))
        )

    def _forbid_ambiguous_merges(self) -> None:
        """Forbid each group's merges with its tied best candidates, where those have a cannot-link between them."""
        has_cannot_link = self.tokens.has_cannot_link(self.labels)
        if not has_cannot_link.any():
            return
        groups, candidates = np.r_[self.links.left, self.links.right], np.r_[self.links.right, self.links.left]
        means = np.tile(self.means, 2)
        best_means = np.full(len(self.labels), self.problem.scaled_threshold)
        np.maximum.at(best_means, groups, means)
        tied = np.flatnonzero(has_cannot_link[candidates] & (means == best_means[groups]))
        is_ambiguous = np.zeros(len(self.links), bool)
        is_ambiguous[
            tied[self.tokens.find_separated_candidates(self.labels, groups[tied], candidates[tied])]
            % max(len(self.links), 1)
        ] = True
        self.tokens.add_cannot_links(self.links[is_ambiguous])
        self._filter_links(~is_ambiguous)

    def _sort_links(self, selected: Ints, round_index: int) -> Pairs:
        links, means = self.links[selected], self.means[selected]
        if round_index < _STRICT_ROUNDS:
            return links[_sort_indices_descending(means)]
        band = means >> min(round_index - _STRICT_ROUNDS, _MAX_BAND_BITS)
        tie_breakers = _hash_values(Pairs(self.rank[links.left], self.rank[links.right]).pack() + round_index)
        return links[np.argsort(-band << 32 | tie_breakers, kind="stable")]

    def _choose_targets(self, links: Pairs, sizes: Ints) -> Ints:
        """Return the group that each group merges into, given the mergeable `links`, best first."""
        targets = np.arange(len(self.labels), dtype=np.int32)
        endpoints, link_ranks = _list_endpoints(links), np.arange(len(links))
        best_ranks = np.full(len(targets), len(links))
        np.minimum.at(best_ranks, endpoints.left, endpoints.right)
        is_best_for_left = best_ranks[links.left] == link_ranks
        is_best_for_right = best_ranks[links.right] == link_ranks
        mutual_pairs = links[is_best_for_left & is_best_for_right]
        targets[mutual_pairs.right] = mutual_pairs.left

        can_absorb = np.zeros(len(targets), bool)
        can_absorb[mutual_pairs.left] = can_absorb[mutual_pairs.right] = True
        can_absorb &= sizes >= _MIN_ABSORBING_SIZE
        absorbed = np.where(is_best_for_left, links.left, links.right)
        absorbing = np.where(is_best_for_left, links.right, links.left)
        absorption_indices = np.flatnonzero((is_best_for_left != is_best_for_right) & can_absorb[absorbing])
        if not len(absorption_indices):
            return targets
        absorption_indices = absorption_indices[np.argsort(absorbing[absorption_indices], kind="stable")]
        absorbed, absorbing = absorbed[absorption_indices], absorbing[absorption_indices]
        cumulative_sizes = np.cumsum(sizes[absorbed])
        fits = (
            cumulative_sizes - (cumulative_sizes - sizes[absorbed])[np.searchsorted(absorbing, absorbing)]
            <= sizes[absorbing] // 2
        )
        absorbed, absorbing = absorbed[fits], absorbing[fits]

        groups = np.r_[mutual_pairs.left, mutual_pairs.right, absorbed]
        has_conflict = self.tokens.find_later_conflicts(
            self.labels, groups, np.r_[mutual_pairs.left, mutual_pairs.left, targets[absorbing]]
        )
        is_accepted = ~has_conflict[2 * len(mutual_pairs) :]
        targets[absorbed[is_accepted]] = targets[absorbing[is_accepted]]
        first_members = np.arange(len(targets), dtype=np.int32)
        np.minimum.at(first_members, targets[absorbed], absorbed)
        return first_members[targets]


def _list_endpoints(links: Pairs) -> Pairs:
    """Return (group, link index) for both ends of every link."""
    return Pairs(np.r_[links.left, links.right], np.tile(np.arange(len(links)), 2))


def _sort_indices_descending(scores: Ints) -> Ints:
    """Return a stable descending argsort, computed with the much faster `np.sort`."""
    return Pairs.unpack(np.sort(Pairs(SCORE_SCALE - scores, np.arange(len(scores))).pack())).right


def _hash_values(values: Ints) -> Ints:
    """Return a deterministic 32-bit Fibonacci hash of each value (the multiplier is 2**64 over the golden ratio)."""
    mixed = values.astype(np.uint64)
    for _ in range(2):
        mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(32)).astype(np.int64)
