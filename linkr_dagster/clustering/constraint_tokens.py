"""Constraints encoded as tokens on records: two groups that share a token must not merge.

A non-repeat code is a token on all records with that code, and a cannot-link is a token on its two records. Must-match
codes are the inverse: two groups with different codes must not merge.
"""

import numpy as np

from linkr_dagster.arrays import Bools, Ints, Pairs, concat_ranges, is_in_sorted, sort_distinct
from linkr_dagster.clustering.constraints import Constraints, compute_max_codes, has_code_conflict


class ConstraintTokens:
    def __init__(self, constraints: Constraints) -> None:
        self._positions: Ints = np.empty(0, np.int64)
        self._tokens: Ints = np.empty(0, np.int64)
        self._token_count = 0
        self._cannot_link, self._must_match = constraints.cannot_link, constraints.must_match
        self.add_cannot_links(constraints.cannot_link)
        for codes in constraints.non_repeat:
            coded_indices = np.flatnonzero(codes >= 0)
            self._add_tokens(coded_indices, np.searchsorted(sort_distinct(codes[coded_indices]), codes[coded_indices]))

    def add_cannot_links(self, pairs: Pairs) -> None:
        self._add_tokens(np.r_[pairs.left, pairs.right], np.tile(np.arange(len(pairs)), 2))

    def _add_tokens(self, positions: Ints, tokens: Ints) -> None:
        self._positions = np.r_[self._positions, positions]
        self._tokens = np.r_[self._tokens, tokens + self._token_count]
        self._token_count += len(positions)

    def has_cannot_link(self, labels: Ints) -> Bools:
        """Return whether each group contains a record with a steward's cannot-link."""
        is_constrained = np.zeros(len(labels), bool)
        is_constrained[labels[self._cannot_link.left]] = is_constrained[labels[self._cannot_link.right]] = True
        return is_constrained

    def find_conflicts(self, labels: Ints, groups: Pairs) -> Bools:
        """Return whether the two groups of each pair share a token or have different must-match codes."""
        has_conflict = np.zeros(len(groups), bool)
        for codes in self._must_match:
            group_codes = compute_max_codes(labels, codes)
            has_conflict |= has_code_conflict(group_codes[groups.left], group_codes[groups.right])
        if not len(self._positions):
            return has_conflict
        group_tokens = self._pack_group_tokens(labels)
        token_counts = np.bincount(group_tokens >> 32, minlength=len(labels))
        smaller_groups = np.where(token_counts[groups.left] <= token_counts[groups.right], groups.left, groups.right)
        pair_indices, tokens = _gather_tokens(group_tokens, smaller_groups)
        lookup_keys = Pairs((groups.left + groups.right - smaller_groups)[pair_indices], tokens).pack()
        has_conflict[pair_indices[is_in_sorted(lookup_keys, group_tokens)]] = True
        return has_conflict

    def find_separated_candidates(self, labels: Ints, groups: Ints, candidates: Ints) -> Bools:
        """Return whether each of `candidates` has a steward's cannot-link to another candidate of the same group."""
        group_tokens = self._pack_group_tokens(labels)
        indices, tokens = _gather_tokens(group_tokens[group_tokens & 0xFFFFFFFF < len(self._cannot_link)], candidates)
        earlier, later = _find_repeats(groups[indices], tokens)
        has_conflict = np.zeros(len(candidates), bool)
        has_conflict[indices[earlier]] = has_conflict[indices[later]] = True
        return has_conflict

    def find_later_conflicts(self, labels: Ints, groups: Ints, targets: Ints) -> Bools:
        """Return whether each of `groups` conflicts with an earlier one that has the same target."""
        indices, tokens = _gather_tokens(self._pack_group_tokens(labels), groups)
        has_conflict = np.zeros(len(groups), bool)
        has_conflict[indices[_find_repeats(targets[indices], tokens)[1]]] = True
        for codes in self._must_match:
            group_codes = compute_max_codes(labels, codes)[groups]
            coded_indices = np.flatnonzero(group_codes >= 0)
            _, first_indices, target_indices = np.unique(targets[coded_indices], return_index=True, return_inverse=True)
            has_conflict[coded_indices] |= (
                group_codes[coded_indices] != group_codes[coded_indices[first_indices]][target_indices]
            )
        return has_conflict

    def _pack_group_tokens(self, labels: Ints) -> Ints:
        return sort_distinct(Pairs(labels[self._positions], self._tokens).pack())


def _gather_tokens(group_tokens: Ints, groups: Ints) -> tuple[Ints, Ints]:
    """Return (index in `groups`, token) for every token of every group in `groups`."""
    owners = group_tokens >> 32
    starts, stops = np.searchsorted(owners, groups), np.searchsorted(owners, groups, "right")
    return np.repeat(np.arange(len(groups)), stops - starts), group_tokens[concat_ranges(starts, stops)] & 0xFFFFFFFF


def _find_repeats(owners: Ints, tokens: Ints) -> tuple[Ints, Ints]:
    """Return the indices of consecutive occurrences of the same (owner, token)."""
    packed = Pairs(owners, tokens).pack()
    order = np.argsort(packed, kind="stable")
    is_repeat = packed[order[1:]] == packed[order[:-1]]
    return order[:-1][is_repeat], order[1:][is_repeat]
