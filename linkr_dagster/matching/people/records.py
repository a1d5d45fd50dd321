"""A frame's encoded records, and the comparison of any pairs of them."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.matching.people.attributes import ADDRESS_PARTS, NAME_PARTS, Attribute
from linkr_dagster.matching.people.columns import Column
from linkr_dagster.matching.people.comparing import DIFFERENT, EQUAL, GENERATION, MISSING, compare_codes

# Shorter identifiers of different kinds are equal by accident.
_MIN_POOLED_IDENTIFIER_LENGTH = 6
# What an equal part is worth when the most similar of several addresses are selected.
_ADDRESS_POINTS = {Attribute.STREET: 16, Attribute.POSTCODE: 8, Attribute.CITY: 4}
_ANCHORS = (Attribute.GIVEN_NAME, Attribute.FAMILY_NAME, Attribute.BIRTH_DATE)
_PARTIAL_DATE = (Attribute.BIRTH_YEAR, Attribute.BIRTH_MONTH)


@dataclass(frozen=True)
class Comparison:
    """One attribute of some pairs: the codes of the two most similar values, and their level."""

    left: Ints
    right: Ints
    levels: Ints

    def __getitem__(self, indexes: Ints) -> Comparison:
        return Comparison(self.left.take(indexes), self.right.take(indexes), self.levels.take(indexes))


@dataclass(frozen=True)
class ComparedPairs:
    pairs: Pairs
    # The index of each pair among those that were asked about.
    indexes: Ints
    comparisons: dict[Attribute, Comparison]
    has_transposed_names: Bools

    def get_levels(self, attribute: Attribute) -> Ints:
        comparison = self.comparisons.get(attribute)
        return np.full(len(self.pairs), MISSING, np.int8) if comparison is None else comparison.levels


@dataclass(frozen=True)
class Records:
    columns: Mapping[Attribute, Column]
    record_count: int
    # For each record, as `namesakes.look_up_lifts` gives it.
    namesake_lifts: Floats | None

    @cached_property
    def has_partial_dates(self) -> bool:
        years = self.columns.get(Attribute.BIRTH_YEAR)
        return years is not None and bool((years.is_filled & ~self.columns[Attribute.BIRTH_DATE].is_filled).any())

    @cached_property
    def _code_tables(self) -> list[tuple[list[Attribute], Ints]]:
        """The anchors' codes and the others', each by record, so that fetching a record's misses the cache once."""
        attributes = [name for name in self.columns if name not in _PARTIAL_DATE or self.has_partial_dates]
        anchors = (*_ANCHORS, Attribute.EMAIL, Attribute.IDENTITY_NUMBER)
        groups = [name for name in attributes if name in anchors], [name for name in attributes if name not in anchors]
        no_codes = np.empty((0, self.record_count), np.int32)
        return [
            (group, np.concatenate([no_codes, *(self.columns[name].codes for name in group)]).T.copy())
            for group in groups
        ]

    def _fetch_codes(self, table_index: int, pairs: Pairs) -> dict[Attribute, tuple[Ints, Ints]]:
        attributes, table = self._code_tables[table_index]
        boundaries = np.cumsum([len(self.columns[attribute].codes) for attribute in attributes], dtype=np.intp)[:-1]
        left, right = (np.split(table.take(side, axis=0).T.copy(), boundaries) for side in (pairs.left, pairs.right))
        return dict(zip(attributes, zip(left, right, strict=True), strict=False))

    def compare_pairs(self, pairs: Pairs, *, prune: bool = False) -> ComparedPairs:
        """With `prune`, pairs that differ in two of the names and the birth date, and share no key, are left out."""
        codes = self._fetch_codes(0, pairs)
        is_transposed = self._untranspose_names(codes, len(pairs))
        comparisons = {name: self._compare_sets(name, *codes.pop(name)) for name in _ANCHORS if name in codes}
        indexes = np.arange(len(pairs))
        if prune and len(comparisons) > 1:
            levels = (comparison.levels for comparison in comparisons.values())
            is_retained = sum(((level == DIFFERENT) | (level == GENERATION)).view(np.int8) for level in levels) < 2
            for left, right in codes.values():
                for slot in left:
                    is_retained |= (slot == right).any(axis=0) & (slot >= 0)
            indexes = np.flatnonzero(is_retained)
            pairs, is_transposed = pairs[indexes], is_transposed.take(indexes)
            comparisons = {name: comparison[indexes] for name, comparison in comparisons.items()}
            codes = {
                name: (left.take(indexes, axis=1), right.take(indexes, axis=1)) for name, (left, right) in codes.items()
            }
        codes |= self._fetch_codes(1, pairs)
        _select_addresses(codes)
        comparisons |= {name: self._compare_sets(name, left, right) for name, (left, right) in codes.items()}
        if Attribute.BIRTH_YEAR in comparisons:
            for attribute in _PARTIAL_DATE:
                comparisons[attribute].levels[comparisons[Attribute.BIRTH_DATE].levels != MISSING] = MISSING
        return ComparedPairs(
            pairs, indexes, {name: comparisons[name] for name in Attribute if name in comparisons}, is_transposed
        )

    def _untranspose_names(self, codes: dict[Attribute, tuple[Ints, Ints]], pair_count: int) -> Bools:
        """Swap given and family name, in place, where one record has them in each other's column."""
        if Attribute.GIVEN_NAME not in codes or Attribute.FAMILY_NAME not in codes:
            return np.zeros(pair_count, bool)
        given_names, family_names = (
            [side[0] for side in codes[name]] for name in (Attribute.GIVEN_NAME, Attribute.FAMILY_NAME)
        )
        is_transposed = ((given_names[0] == family_names[1]) & (given_names[0] >= 0)) | (
            (family_names[0] == given_names[1]) & (family_names[0] >= 0)
        )
        indexes = np.flatnonzero(is_transposed)
        for left, right in (given_names, family_names):
            is_transposed[indexes] &= (left[indexes] != right[indexes]) | (left[indexes] < 0)
        indexes = indexes[is_transposed[indexes]]
        given_u, family_u = (
            self.columns[name].u_probabilities for name in (Attribute.GIVEN_NAME, Attribute.FAMILY_NAME)
        )

        def compute_plausibility(side: int) -> Floats:
            first, last = given_names[side][indexes], family_names[side][indexes]
            return given_u[first] / family_u[first] * (family_u[last] / given_u[last])

        is_left_transposed = compute_plausibility(0) < compute_plausibility(1)
        for side, rows in enumerate((indexes[is_left_transposed], indexes[~is_left_transposed])):
            given_names[side][rows], family_names[side][rows] = family_names[side][rows], given_names[side][rows]
        return is_transposed

    def _compare_sets(self, attribute: Attribute, left: Ints, right: Ints) -> Comparison:
        """Return the most similar two of the records' values; of equally similar ones, the rarest."""
        column = self.columns[attribute]
        best = Comparison(left[0], right[0], compare_codes(attribute, column.vocabulary, left[0], right[0]))
        if len(left) == 1:
            return best
        best = Comparison(left[0].copy(), right[0].copy(), best.levels)
        is_left_filled, is_right_filled = left >= 0, right >= 0
        for left_slot, right_slot in list(itertools.product(range(len(left)), repeat=2))[1:]:
            # Two people may have the same nickname or middle name, so one side must be the main name.
            if attribute in NAME_PARTS and left_slot and right_slot:
                continue
            rows = np.flatnonzero(is_left_filled[left_slot] & is_right_filled[right_slot])
            left_codes, right_codes = left[left_slot].take(rows), right[right_slot].take(rows)
            levels = compare_codes(attribute, column.vocabulary, left_codes, right_codes)
            if attribute in (Attribute.IDENTITY_NUMBER, Attribute.ACCOUNT_NUMBER) and left_slot != right_slot:
                # A passport number does not contradict a tax number.
                is_long = column.vocabulary.shapes.length.take(left_codes) >= _MIN_POOLED_IDENTIFIER_LENGTH
                levels[(levels != EQUAL) | ~is_long] = MISSING
            is_rarer = column.u_probabilities.take(left_codes) < column.u_probabilities.take(best.left[rows])
            is_better = (levels > best.levels[rows]) | ((levels == best.levels[rows]) & (levels == EQUAL) & is_rarer)
            rows = rows[is_better]
            best.left[rows], best.right[rows] = left_codes[is_better], right_codes[is_better]
            best.levels[rows] = levels[is_better]
        return best


def _select_addresses(codes: dict[Attribute, tuple[Ints, Ints]]) -> None:
    """Reduce the parts of each pair's addresses, in place, to the two addresses that have the most in common."""
    parts = [attribute for attribute in ADDRESS_PARTS if attribute in codes]
    slot_count, pair_count = codes[parts[0]][0].shape if parts else (1, 0)
    if slot_count == 1:
        return
    points = np.zeros((slot_count, slot_count, pair_count), np.int8)
    for attribute in set(parts).intersection(_ADDRESS_POINTS):
        left, right = codes[attribute]
        is_filled = (left[:, None] | right[None]) >= 0
        points += is_filled * (1 + (left[:, None] == right[None]) * np.int8(_ADDRESS_POINTS[attribute])).astype(np.int8)
    left_slots, right_slots = np.divmod(
        points.reshape(-1, pair_count).argmax(axis=0) if pair_count else np.empty(0, np.intp), slot_count
    )
    for attribute in parts:
        left, right = codes[attribute]
        codes[attribute] = (
            np.take_along_axis(left, left_slots[None], 0),
            np.take_along_axis(right, right_slots[None], 0),
        )
