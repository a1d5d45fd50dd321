"""Hard constraints on clustering, which take precedence over scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from linkr_dagster.arrays import Bools, Ints, Pairs, is_in_sorted


@dataclass(frozen=True)
class Constraints:
    """`must_link` and `cannot_link` are steward decisions, which are mutually consistent and have top priority.

    Each array in `non_repeat` and `must_match` has a code for every record, or -1 for null. Unless must-links join the
    records, a `non_repeat` code occurs at most once in an entity, and an entity has at most one code of each
    `must_match` array. A duplicate-free source is one `non_repeat` code shared by all its records.
    """

    must_link: Pairs = field(default_factory=Pairs.create_empty)
    cannot_link: Pairs = field(default_factory=Pairs.create_empty)
    non_repeat: Sequence[Ints] = ()
    must_match: Sequence[Ints] = ()

    def select_positions(self, positions: Ints) -> Constraints:
        """Restrict the constraints to the ascending `positions`, and renumber the records by their index in it."""

        def reindex_pairs(pairs: Pairs) -> Pairs:
            selected = pairs[is_in_sorted(pairs.left, positions) & is_in_sorted(pairs.right, positions)]
            return Pairs(np.searchsorted(positions, selected.left), np.searchsorted(positions, selected.right))

        return Constraints(
            reindex_pairs(self.must_link),
            reindex_pairs(self.cannot_link),
            [codes[positions] for codes in self.non_repeat],
            [codes[positions] for codes in self.must_match],
        )

    def find_violations(self, labels: Ints) -> Bools:
        """Return, for each label, whether its records would violate a constraint as one entity."""
        is_violated = np.zeros(len(labels), bool)
        left, right = labels[self.cannot_link.left], labels[self.cannot_link.right]
        is_violated[left[left == right]] = True
        for codes in self.non_repeat:
            label_codes = np.sort(Pairs(labels, codes)[codes >= 0].pack())
            is_violated[label_codes[1:][label_codes[1:] == label_codes[:-1]] >> 32] = True
        for codes in self.must_match:
            is_violated[labels[has_code_conflict(codes, compute_max_codes(labels, codes)[labels])]] = True
        return is_violated


def has_code_conflict(left: Ints, right: Ints) -> Bools:
    return np.not_equal(left, right) & (left >= 0) & (right >= 0)


def compute_max_codes(labels: Ints, codes: Ints) -> Ints:
    """Return the maximum code of each label's records, which is their only code if they agree."""
    max_codes = np.full(len(labels), -1, codes.dtype)
    np.maximum.at(max_codes, labels, codes)
    return max_codes
