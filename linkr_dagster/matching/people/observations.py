"""What a comparison says: its level, and how improbable that is for two unrelated records."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from linkr_dagster.arrays import Floats, Ints, Pairs
from linkr_dagster.config.base import Settings, stored_as
from linkr_dagster.matching.people.attributes import ADDRESS_PARTS, GATE_ONLY, PRIORS, Attribute
from linkr_dagster.matching.people.columns import MAX_PRIVATE_PHONE_COUNT, Column
from linkr_dagster.matching.people.comparing import DIFFERENT, EQUAL, LEVELS, MISSING, ONE_EDIT, SIMILAR
from linkr_dagster.matching.people.records import ComparedPairs, Comparison, Records
from linkr_dagster.standardize.sampling import sample_positions

_RANDOM_PAIR_COUNT = 40_000
# How often a record has its given and family names in each other's column.
_TRANSPOSITION_PROBABILITY = 0.03
_MIN_NAME_DERIVED_EMAIL_U = 1e-3
# People whose names go together also live and work together, so agreement on these is likelier by the same lift.
_COMMUNITY_ATTRIBUTES = frozenset({Attribute.GIVEN_NAME, Attribute.BIRTH_PLACE, Attribute.CONTEXT, *ADDRESS_PARTS})
# A typo makes one of very many strings, so it seldom yields a value that others really hold.
_TYPO_COLLISION_FACTOR = 2
# How often unrelated records reach each level from SIMILAR up, as a multiple of how often they are equal.
_NEAR_MISS_FACTORS = {
    "exact": (6, 2, 2, 1, 1),
    "words": (3, 2, 0.7, 0.3, 0.7),
    "digits": (1, 100, 10, 1, 1),
    "date": (1500, 250, 25, 1, 0.4),
}


class UProbabilities(Settings):
    """How often two unrelated records are equal in an attribute, and how often they reach each level."""

    equal: Annotated[float, stored_as("equal")]
    levels: Annotated[tuple[float, ...], stored_as("levels")]


@dataclass(frozen=True)
class Observation:
    levels: Ints
    inverse_u: Floats


type Observations = dict[Attribute, Observation]


def observe_pairs(
    records: Records, compared: ComparedPairs, u_probabilities: Mapping[Attribute, UProbabilities]
) -> Observations:
    observations = {
        attribute: _observe_attribute(attribute, records.columns[attribute], comparison, u_probabilities[attribute])
        for attribute, comparison in compared.comparisons.items()
        if attribute not in GATE_ONLY
    }
    _discount_office_phones(records, compared, observations)
    _observe_shared_keys(records, compared.pairs, observations)
    given_names, family_names = observations.get(Attribute.GIVEN_NAME), observations.get(Attribute.FAMILY_NAME)
    if given_names is not None and family_names is not None:
        for name in (given_names, family_names):
            name.inverse_u[compared.has_transposed_names] *= np.float32(_TRANSPOSITION_PROBABILITY**0.5)
        if (lifts := records.namesake_lifts) is not None:
            rows = np.flatnonzero((given_names.levels >= SIMILAR) & (family_names.levels >= SIMILAR))
            pair_lifts = np.maximum(lifts[compared.pairs.left[rows]], lifts[compared.pairs.right[rows]])
            for attribute in _COMMUNITY_ATTRIBUTES.intersection(observations):
                inverse_u = observations[attribute].inverse_u
                inverse_u[rows] = np.maximum(inverse_u[rows] / pair_lifts, 1)
        if (email := observations.get(Attribute.EMAIL)) is not None:
            # Addresses are made from names, so similar names give similar addresses.
            rows = np.flatnonzero((email.levels >= SIMILAR) & (email.levels < EQUAL))
            rows = rows[(given_names.levels[rows] != DIFFERENT) & (family_names.levels[rows] != DIFFERENT)]
            email.inverse_u[rows] = np.minimum(email.inverse_u[rows], 1 / _MIN_NAME_DERIVED_EMAIL_U)
    return observations


def _observe_attribute(
    attribute: Attribute, column: Column, comparison: Comparison, u_probabilities: UProbabilities
) -> Observation:
    levels, pair_u = comparison.levels, column.u_probabilities.take(comparison.left)
    rows = np.flatnonzero((levels >= SIMILAR) & (levels < EQUAL))
    left_u, right_u = pair_u[rows], column.u_probabilities[comparison.right[rows]]
    # Common values have more near neighbours, too.
    density = np.sqrt(np.maximum(left_u, right_u) / np.float32(u_probabilities.equal))
    pair_u[rows] = np.array(u_probabilities.levels, np.float32)[levels[rows]] * density
    if PRIORS[attribute].encoding == "words":
        pair_u[rows] += np.minimum(left_u, right_u) * np.float32(_TYPO_COLLISION_FACTOR) * (levels[rows] <= ONE_EDIT)
    return Observation(levels.astype(np.intp), 1 / pair_u)


def _discount_office_phones(records: Records, compared: ComparedPairs, observations: Observations) -> None:
    """A phone that several records of one employer have adds nothing to the employer."""
    if Attribute.PHONE in observations and Attribute.CONTEXT in observations:
        phone, counts = observations[Attribute.PHONE], records.columns[Attribute.PHONE].counts
        rows = np.flatnonzero((phone.levels == EQUAL) & (observations[Attribute.CONTEXT].levels == EQUAL))
        phone.inverse_u[rows[counts[compared.comparisons[Attribute.PHONE].left[rows]] > MAX_PRIVATE_PHONE_COUNT]] = 1


def _observe_shared_keys(records: Records, pairs: Pairs, observations: Observations) -> None:
    """Count an equal switchboard or shared mailbox as context, unless rarer context is equal too."""
    for column in records.columns.values():
        if column.shared_codes is None:
            continue
        no_context = Observation(np.full(len(pairs), MISSING, np.intp), np.ones(len(pairs), np.float32))
        context = observations.setdefault(Attribute.CONTEXT, no_context)
        right = column.shared_codes.take(pairs.right, axis=1)
        for left in column.shared_codes.take(pairs.left, axis=1):
            rows = np.flatnonzero((left >= 0) & (left == right).any(axis=0))
            previous = context.inverse_u[rows] * (context.levels[rows] == EQUAL)
            context.inverse_u[rows] = np.maximum(previous, 1 / column.u_probabilities[left[rows]])
            context.levels[rows] = EQUAL


def estimate_u_probabilities(records: Records) -> dict[Attribute, UProbabilities]:
    """Measure each level on random pairs, leaving out those that agree in two other identifying attributes."""
    pair_count = min(_RANDOM_PAIR_COUNT, math.comb(records.record_count, 2))
    left, right = np.random.default_rng(0).integers(max(records.record_count, 1), size=(2, pair_count))
    compared = records.compare_pairs(Pairs.from_unordered(left, right)[left != right])
    agreements = {
        attribute: (compared.get_levels(attribute) >= ONE_EDIT) * PRIORS[attribute].is_identifying
        for attribute in Attribute
    }
    agreement_counts = np.sum(list(agreements.values()), axis=0)
    rows = sample_positions(records.record_count, _RANDOM_PAIR_COUNT)
    estimates = {}
    for attribute in Attribute:
        equal, levels = PRIORS[attribute].u_probability, compared.get_levels(attribute)
        if (column := records.columns.get(attribute)) is not None and (codes := column.codes[:, rows]).max(
            initial=-1
        ) >= 0:
            equal = float(column.u_probabilities[codes[codes >= 0]].mean(dtype=np.float64))
        is_unrelated = agreement_counts - agreements[attribute] < 2
        counts = np.bincount(levels[is_unrelated & (levels != MISSING)], minlength=len(LEVELS))
        expected = np.minimum(np.r_[np.ones(SIMILAR), _NEAR_MISS_FACTORS[PRIORS[attribute].encoding], 1] * equal, 0.2)
        # The prior weighs as much as the pairs that it takes to see the level twice.
        estimates[attribute] = UProbabilities(
            equal=equal, levels=((counts + 2) / (counts.sum() + 2 / expected)).tolist()
        )
    return estimates
