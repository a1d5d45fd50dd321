"""Records with null in a must-match field, which could belong to either of two conflicting groups."""

from dataclasses import replace

import numpy as np

from linkr_dagster.arrays import Ints, Pairs, is_in_sorted
from linkr_dagster.clustering.constraint_tokens import ConstraintTokens
from linkr_dagster.clustering.constraints import Constraints, compute_max_codes, has_code_conflict
from linkr_dagster.clustering.problem import SCORE_SCALE

AMBIGUITY_MARGIN = SCORE_SCALE // 10


def resolve_must_match_codes(
    constraints: Constraints, component: Ints, unit: Ints, matches: Pairs, scaled_scores: Ints
) -> Constraints:
    """Recode `must_match` so that every grouping mode only has to separate different codes.

    Records with must-links (a unit) share one code, a new one if their codes conflict. Null units that match two values
    within `AMBIGUITY_MARGIN` share another new code: they may merge with each other, but with no non-null record.
    """
    if not constraints.must_match or not len(unit):
        return constraints
    constraints = replace(constraints, must_match=[_unify_unit_codes(codes, unit) for codes in constraints.must_match])
    links = Pairs(unit[matches.left], unit[matches.right])
    tokens, cannot_link = ConstraintTokens(constraints), constraints.cannot_link
    cannot_link = cannot_link[component[cannot_link.left] == component[cannot_link.right]]
    resolved_codes = []
    for codes in constraints.must_match:
        mixed_indices = np.flatnonzero((codes[links.left] < 0) != (codes[links.right] < 0))
        mixed_indices = mixed_indices[~tokens.find_conflicts(unit, links[mixed_indices])]
        candidates = _pair_nulls_with_codes(links[mixed_indices], codes)
        # A cannot-link to one record with a value excludes all other records with that value too.
        excluded = _pair_nulls_with_codes(Pairs(unit[cannot_link.left], unit[cannot_link.right]), codes)
        is_allowed = ~is_in_sorted(candidates.pack(), np.sort(excluded.pack()))
        candidates, scores = candidates[is_allowed], scaled_scores[mixed_indices][is_allowed]
        best_scores = np.zeros(len(unit), np.int64)
        np.maximum.at(best_scores, candidates.left, scores)
        near_best = candidates[scores >= best_scores[candidates.left] - AMBIGUITY_MARGIN]
        selected_codes = np.full(len(unit), -1, np.int64)
        selected_codes[near_best.left] = near_best.right
        is_ambiguous = np.zeros(len(unit), bool)
        is_ambiguous[near_best.left[near_best.right != selected_codes[near_best.left]]] = True
        resolved_codes.append(np.where(is_ambiguous[unit], codes.max() + 1, codes))
    return replace(constraints, must_match=resolved_codes)


def _unify_unit_codes(codes: Ints, unit: Ints) -> Ints:
    unit_codes = compute_max_codes(unit, codes)
    conflicting_units = unit[has_code_conflict(codes, unit_codes[unit])]
    unit_codes[conflicting_units] = codes.max() + 1 + conflicting_units
    return unit_codes[unit]


def _pair_nulls_with_codes(links: Pairs, codes: Ints) -> Pairs:
    """Return (null end, code of the other end) for each link that has exactly one null end."""
    links = links[(codes[links.left] < 0) != (codes[links.right] < 0)]
    left, right = codes[links.left], codes[links.right]
    return Pairs(np.where(left < 0, links.left, links.right), np.maximum(left, right))
