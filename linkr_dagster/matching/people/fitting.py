"""Anchored expectation maximization: each estimate is shrunk toward a fixed prior, and kept within fixed bounds."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from linkr_dagster.arrays import Bools, Floats
from linkr_dagster.matching.people.attributes import ADDRESS_PARTS, CONTACT_KEYS, PRIORS, Attribute
from linkr_dagster.matching.people.classes import (
    COLLEAGUE,
    HOUSEHOLD,
    JUNIOR,
    MATCH,
    NAMESAKE,
    PEER,
    RELOCATED_MATCH,
    TWIN,
    AttributeWeights,
    Likelihoods,
    Mobility,
    Weights,
    compute_address_ratio,
    compute_likelihoods,
)
from linkr_dagster.matching.people.comparing import LEVELS, MISSING, SIMILAR
from linkr_dagster.matching.people.observations import Observation, Observations
from linkr_dagster.matching.people.strata import Strata

_MAX_ITERATION_COUNT = 15
# EM stops once the pairs' match probabilities move by less than this share of their total.
_TOLERANCE = 2e-4
# How the repeats of a value spread over the levels from SIMILAR up.
_TYPO_DISTRIBUTIONS = {
    "exact": (0, 0, 0, 0, 0, 1),
    "words": (0.005, 0.015, 0.07, 0.01, 0.04, 0.86),
    "digits": (0, 0.005, 0.04, 0, 0.005, 0.95),
    "date": (0.001, 0.004, 0.04, 0, 0.015, 0.94),
}
_YEAR_DISTRIBUTION = (0.04, 0.06, 0.25, 0, 0, 0.65)
_MATCH_MOBILITY, _GROUP_MOBILITY = (
    Mobility(same_address=0.7, same_city=0.08),
    Mobility(same_address=0.85, same_city=0.05),
)
# The pairs of each class for each record, before any are seen.
_PAIRS_PER_RECORD = np.array([0.3, 0.03, 0.3, 0.03, 0.03, 0.1, 0.02, 0.03])
# The weight of the priors in pairs: of a person's own attributes, so that a few doubtful pairs cannot confirm
# themselves, and of all else.
_STRONG_PRIOR_WEIGHT, _WEAK_PRIOR_WEIGHT = 200, 20
# Twins and juniors come with other relatives. Where those are absent, such pairs are one person with a wrong value.
_MAX_CLOSE_RELATIVE_SHARE = 0.5
# The bounds on how often relatives or colleagues share a value: a multiple of its prior, and an absolute one.
# The lower bound is the prior squared, which keeps a household from turning into an office.
_MAX_SHARE_FACTOR, _MAX_SHARE = 12, 0.97
# Relocated matches resemble namesakes, so the ordinary matches bound their number.
_MAX_RELOCATED_SHARE = 1.5
# Fewer matches than this cannot show that a table is noisy.
_MIN_NOISY_MATCH_COUNT = 300
# The attribute that tells each class from one person, and how many times likelier than a wrong value the class stays.
_CLOSE_RELATIVE_MARGINS = {Attribute.GIVEN_NAME: (TWIN, 8), Attribute.BIRTH_DATE: (JUNIOR, 2)}
_MAX_RELIABLE_CHANGE_PROBABILITY = 0.04


@dataclass(frozen=True)
class TrainingPairs:
    """A sample of the candidate pairs."""

    observations: Observations
    strata: Strata
    # Whether the pair may be one person: not so within a source that is free of duplicates.
    is_eligible: Bools
    # The candidate pairs that each sampled one stands for.
    sampling_weights: Floats
    record_count: int
    # The probability that two unrelated records have one given name and one family name.
    name_u_probability: float


@dataclass(frozen=True)
class FittedWeights:
    weights: Weights
    # The odds of each class against unrelated records, with the shape (class, stratum). See `Strata`.
    prior_odds: Floats
    # The estimated number of pairs of each class.
    pair_counts: Floats
    # Whether wrong names and birth dates are common and households are not, so that a conflict proves little.
    is_noisy: bool


def fit_weights(training: TrainingPairs, attributes: Collection[Attribute]) -> FittedWeights:
    """`attributes` are those that any record has."""
    pairs_per_record = _PAIRS_PER_RECORD * _find_identifiable_classes(attributes)
    weights = Weights(
        attributes={attribute: _get_prior_weights(attribute) for attribute in Attribute},
        match_mobility=_MATCH_MOBILITY,
        group_mobility=_GROUP_MOBILITY,
        max_namesake_ratio=1 / training.name_u_probability,
    )
    strata, pair_count = training.strata, len(training.is_eligible)
    pair_counts: Floats = pairs_per_record * training.record_count
    prior_odds = strata.compute_initial_odds(pairs_per_record)
    previous_posterior: Floats = np.zeros(pair_count)
    for _ in range(_MAX_ITERATION_COUNT if pair_count else 0):
        likelihoods = compute_likelihoods(weights, training.observations, pair_count)
        odds: Floats = likelihoods.class_ratios * prior_odds.take(strata.indexes, axis=1)
        odds[[MATCH, RELOCATED_MATCH]] *= training.is_eligible
        # Each is multiplied by the pair's sampling weight, so that their sums count candidate pairs.
        posteriors = odds * (training.sampling_weights / (odds.sum(axis=0) + 1))
        weights = _maximize_weights(training, weights, likelihoods, posteriors)
        stratum_counts = _count_classes(training, posteriors)
        pair_counts, prior_odds = stratum_counts.sum(axis=1), strata.estimate_odds(stratum_counts, pairs_per_record)
        if np.abs(posteriors[MATCH] - previous_posterior).mean() < _TOLERANCE * posteriors[MATCH].mean():
            break
        previous_posterior = posteriors[MATCH]
    changes = {
        name: weights.attributes[name].change_probability for name in _CLOSE_RELATIVE_MARGINS if name in attributes
    }
    is_reliable = all(change < _MAX_RELIABLE_CHANGE_PROBABILITY for change in changes.values())
    is_noisy = not is_reliable and pair_counts[MATCH] > max(10 * pair_counts[HOUSEHOLD], _MIN_NOISY_MATCH_COUNT)
    for attribute, change in changes.items() if not is_noisy else ():
        # Twins and juniors look like one person with one wrong value, so EM may explain them away.
        relative, margin = _CLOSE_RELATIVE_MARGINS[attribute]
        min_odds = prior_odds[MATCH] * margin * max(change, 0.01) * (pairs_per_record[relative] > 0)
        prior_odds[relative] = np.maximum(prior_odds[relative], min_odds)
    return FittedWeights(weights, prior_odds, pair_counts, bool(is_noisy))


def _count_classes(training: TrainingPairs, posteriors: Floats) -> Floats:
    """Return the estimated number of pairs, with the shape (class, stratum)."""
    counts = training.strata.sum_by_stratum(posteriors)
    counts[MATCH] = np.minimum(counts[MATCH], training.strata.max_match_counts)
    births = (training.observations.get(name) for name in (Attribute.BIRTH_DATE, Attribute.BIRTH_YEAR))
    has_births = np.logical_or.reduce(
        [np.zeros(posteriors.shape[1], bool), *(birth.levels != MISSING for birth in births if birth)]
    )
    # Only birth dates tell twins and juniors from others, so the pairs that have them decide how many there are.
    dated_counts = posteriors[:, has_births].sum(axis=1)
    for relative in (TWIN, JUNIOR):
        max_counts = counts[MATCH] * (dated_counts[relative] + 0.5) / (dated_counts[MATCH] + 5)
        counts[relative] = np.minimum(counts[relative], max_counts)
    counts[[TWIN, JUNIOR]] = np.minimum(counts[[TWIN, JUNIOR]], _MAX_CLOSE_RELATIVE_SHARE * counts[HOUSEHOLD])
    counts[RELOCATED_MATCH] = np.minimum(counts[RELOCATED_MATCH], _MAX_RELOCATED_SHARE * counts[MATCH])
    return counts


def _find_identifiable_classes(attributes: Collection[Attribute]) -> Bools:
    """A class needs an attribute that tells it from one person; otherwise it would only take that class's pairs."""
    has_given, has_family = Attribute.GIVEN_NAME in attributes, Attribute.FAMILY_NAME in attributes
    has_birth = Attribute.BIRTH_YEAR in attributes
    has_other = has_birth or any(attribute in attributes for attribute in (*CONTACT_KEYS, Attribute.STREET))
    is_identifiable = np.ones(len(_PAIRS_PER_RECORD), bool)
    is_identifiable[HOUSEHOLD] = has_given or has_birth
    is_identifiable[RELOCATED_MATCH] = has_given and has_family and has_other
    is_identifiable[COLLEAGUE] = (has_given or has_family) and has_other
    is_identifiable[NAMESAKE] = has_given and has_family and has_other
    is_identifiable[[TWIN, JUNIOR]] = has_given and has_birth
    is_identifiable[PEER] = has_given and has_family and has_birth
    return is_identifiable


def _get_prior_weights(attribute: Attribute) -> AttributeWeights:
    prior = PRIORS[attribute]
    distribution = _YEAR_DISTRIBUTION if attribute == Attribute.BIRTH_YEAR else _TYPO_DISTRIBUTIONS[prior.encoding]
    return AttributeWeights(
        change_probability=prior.change_probability,
        m_probabilities=(np.r_[np.zeros(SIMILAR), distribution] * (1 - prior.change_probability)).tolist(),
        household_probability=prior.household_probability,
        colleague_probability=prior.colleague_probability,
    )


def _maximize_weights(
    training: TrainingPairs, weights: Weights, likelihoods: Likelihoods, posteriors: Floats
) -> Weights:
    strong_weight = max(_STRONG_PRIOR_WEIGHT, 0.02 * training.record_count)
    match, household = posteriors[MATCH], posteriors[[HOUSEHOLD, TWIN, JUNIOR]].sum(axis=0)
    has_address = likelihoods.same_address_ratio != 1
    match_mobility, settled_matches = _maximize_mobility(
        weights.match_mobility, _MATCH_MOBILITY, likelihoods, match * has_address, _WEAK_PRIOR_WEIGHT
    )
    group_mobility, settled_groups = _maximize_mobility(
        weights.group_mobility, _GROUP_MOBILITY, likelihoods, household * has_address, _WEAK_PRIOR_WEIGHT
    )
    attributes = dict(weights.attributes)
    for attribute, observation in training.observations.items():
        current, prior, ratio = (
            attributes[attribute],
            _get_prior_weights(attribute),
            likelihoods.attribute_ratios[attribute],
        )
        is_filled = observation.levels != MISSING
        is_volatile = (
            attribute in (*ADDRESS_PARTS, *CONTACT_KEYS, Attribute.CONTEXT) and attribute != Attribute.IDENTITY_NUMBER
        )
        pair_weights = (settled_matches + settled_groups if attribute in ADDRESS_PARTS else match) * is_filled
        change_probability, m_probabilities = _maximize_levels(
            observation,
            pair_weights,
            current.compute_repeat_ratio(observation) / ratio,
            prior,
            _WEAK_PRIOR_WEIGHT if is_volatile else strong_weight,
        )
        bounded_change = min(change_probability, PRIORS[attribute].max_change_probability)
        attributes[attribute] = AttributeWeights(
            change_probability=bounded_change,
            m_probabilities=(m_probabilities * (1 - bounded_change) / (1 - change_probability)).tolist(),
            household_probability=_maximize_share(
                ratio,
                household * is_filled,
                current.household_probability,
                prior.household_probability,
                _WEAK_PRIOR_WEIGHT,
            ),
            colleague_probability=_maximize_share(
                ratio,
                posteriors[COLLEAGUE] * is_filled,
                current.colleague_probability,
                prior.colleague_probability,
                _WEAK_PRIOR_WEIGHT,
            ),
        )
    return weights.model_copy(
        update={"attributes": attributes, "match_mobility": match_mobility, "group_mobility": group_mobility}
    )


def _maximize_levels(
    observation: Observation, pair_weights: Floats, repeat_shares: Floats, prior: AttributeWeights, prior_weight: float
) -> tuple[float, Floats]:
    """Return the change probability and the m-probabilities."""
    repeat_counts = np.bincount(observation.levels, pair_weights * repeat_shares, len(LEVELS))
    total = pair_weights.sum() + prior_weight
    m_probabilities = (repeat_counts + prior_weight * np.array(prior.m_probabilities)) / total
    return float(1 - m_probabilities.sum()), m_probabilities


def _maximize_share(ratio: Floats, pair_weights: Floats, current: float, prior: float, prior_weight: float) -> float:
    """Return the probability that the two records of a class's pairs share the value. A prior of 0 is fixed."""
    if not prior:
        return 0
    shared_count = (pair_weights * (ratio * current / (ratio * current + 1 - current))).sum()
    share = float((shared_count + prior_weight * prior) / (pair_weights.sum() + prior_weight))
    return min(max(share, prior**2), _MAX_SHARE_FACTOR * prior, _MAX_SHARE)


def _maximize_mobility(
    current: Mobility, prior: Mobility, likelihoods: Likelihoods, pair_weights: Floats, prior_weight: float
) -> tuple[Mobility, Floats]:
    """Also return the part of `pair_weights` for which the address is the same."""
    same_address, same_city = likelihoods.same_address_ratio, likelihoods.same_city_ratio
    normalized_weights = pair_weights / compute_address_ratio(current, same_address, same_city)
    settled_weights = normalized_weights * same_address * current.same_address
    city_count = (normalized_weights * same_city).sum() * current.same_city
    total = pair_weights.sum() + prior_weight
    mobility = Mobility(
        same_address=(settled_weights.sum() + prior_weight * prior.same_address) / total,
        same_city=(city_count + prior_weight * prior.same_city) / total,
    )
    return mobility, settled_weights
