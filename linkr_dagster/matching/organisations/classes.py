"""The latent classes of a pair of organisations, and the EM fit of their m probabilities.

In each class, a feature's value is either copied, at some comparison level, or distributed as in unrelated records.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Annotated

import numpy as np

from linkr_dagster.arrays import Bools, Floats, Ints
from linkr_dagster.config.base import stored_as
from linkr_dagster.matching.organisations.coordinates import SAME_BLOCK, SAME_BUILDING, SAME_DISTRICT
from linkr_dagster.matching.organisations.features import FeatureKind
from linkr_dagster.matching.organisations.phrases import (
    ACRONYM,
    AFFILIATE_WORD,
    DIFFERENT_NUMBER,
    EQUAL,
    LEVELS,
    MISSING,
    MOSTLY_SHARED,
    ONE_EXTRA_WORD,
    SHARED_WORD,
    SUBSET,
    TYPO,
)

# One organisation at one address or at two. Two with the same name, as a chain's outlets have. Two with similar names.
# Two at one address, with different names or, as affiliated companies have, with similar ones.
MATCH, RELOCATED_MATCH, CHAIN, SIMILAR_NAME, SAME_ADDRESS, AFFILIATES = range(6)
type Observations = Sequence[tuple[Ints, Floats]]
_EM_ITERATIONS, _MIN_RELOCATED_PAIRS = 25, 15
_PAIRS_PER_RECORD = np.array([0.3, 0.03, 0.04, 0.1, 0.1, 0.02])
# The prior has the weight of this many pairs, or of this share of the records.
_PRIOR_PAIRS, _PRIOR_SHARE = 60, 0.005


def _build_level_array(shares: Mapping[int, float]) -> Floats:
    """Return an array with a value for each comparison level, which is 0 for those not in `shares`."""
    level_values = np.zeros(len(LEVELS))
    level_values[list(shares)] = list(shares.values())
    return level_values


def _build_exact_priors(*shares: float, typo_rate: float = 0) -> list[Floats]:
    return [_build_level_array({EQUAL: share * (1 - typo_rate), TYPO: share * typo_rate}) for share in shares]


_NAME_PRIOR = _build_level_array(
    {
        EQUAL: 0.62,
        TYPO: 0.15,
        ONE_EXTRA_WORD: 0.07,
        ACRONYM: 0.03,
        SUBSET: 0.08,
        MOSTLY_SHARED: 0.03,
        SHARED_WORD: 0.005,
        AFFILIATE_WORD: 0.005,
        DIFFERENT_NUMBER: 0.001,
    }
)
# A place has no registered name, so sources add its brand, its kind or its district as they like.
_PLACE_NAME_PRIOR = _build_level_array(
    {
        EQUAL: 0.45,
        TYPO: 0.1,
        ONE_EXTRA_WORD: 0.1,
        ACRONYM: 0.01,
        SUBSET: 0.15,
        AFFILIATE_WORD: 0.03,
        MOSTLY_SHARED: 0.1,
        SHARED_WORD: 0.03,
    }
)
_OUTLET_NAME_PRIOR = _build_level_array(
    {
        EQUAL: 0.55,
        TYPO: 0.1,
        ONE_EXTRA_WORD: 0.1,
        ACRONYM: 0.02,
        SUBSET: 0.1,
        MOSTLY_SHARED: 0.06,
        AFFILIATE_WORD: 0.02,
        DIFFERENT_NUMBER: 0.045,
    }
)
_SIMILAR_NAME_PRIOR = _build_level_array(
    {
        EQUAL: 0.005,
        TYPO: 0.005,
        ONE_EXTRA_WORD: 0.04,
        SUBSET: 0.08,
        MOSTLY_SHARED: 0.4,
        AFFILIATE_WORD: 0.15,
        SHARED_WORD: 0.22,
        DIFFERENT_NUMBER: 0.09,
    }
)
_STREET_PRIOR = _build_level_array(
    {EQUAL: 0.75, TYPO: 0.1, ONE_EXTRA_WORD: 0.04, SUBSET: 0.06, MOSTLY_SHARED: 0.025, DIFFERENT_NUMBER: 0.015}
)
_DISTANCE_PRIOR = _build_level_array({SAME_BUILDING: 0.8, SAME_BLOCK: 0.13, SAME_DISTRICT: 0.04})
_UNRELATED_PRIOR = _build_level_array({})
_PRIORS: dict[FeatureKind, list[Floats]] = {
    "name": [_NAME_PRIOR, _NAME_PRIOR, _OUTLET_NAME_PRIOR, _SIMILAR_NAME_PRIOR, _UNRELATED_PRIOR, _SIMILAR_NAME_PRIOR],
    "street": [_STREET_PRIOR, _UNRELATED_PRIOR, _UNRELATED_PRIOR, _UNRELATED_PRIOR, _STREET_PRIOR, _STREET_PRIOR],
    "coordinates": [_DISTANCE_PRIOR, *[_UNRELATED_PRIOR] * 3, _DISTANCE_PRIOR, _DISTANCE_PRIOR],
    "legal_form": _build_exact_priors(0.85, 0.85, 0.4, 0.1, 0.1, 0.4),
    "country": _build_exact_priors(0.95, 0.9, 0.5, 0.3, 0.95, 0.95),
    "reference": _build_exact_priors(0.5, 0.4, 0.01, 0.001, 0.001, 0.05),
    "id": _build_exact_priors(0.995, 0.995, 0, 0, 0, 0, typo_rate=0.02),
    "bank": _build_exact_priors(0.8, 0.7, 0.02, 0, 0, 0.1),
    "domain": _build_exact_priors(0.93, 0.93, 0.7, 0.002, 0.01, 0.5),
    "email": _build_exact_priors(0.5, 0.3, 0.03, 0, 0.01, 0.2),
    "phone": _build_exact_priors(0.75, 0.35, 0.01, 0.002, 0.05, 0.4, typo_rate=0.04),
    "postcode": _build_exact_priors(0.95, 0.1, 0.03, 0.03, 0.95, 0.95),
    "city": _build_exact_priors(0.92, 0.3, 0.2, 0.1, 0.92, 0.92),
    # Only the gates read it.
    "parent": [_UNRELATED_PRIOR] * 6,
    "other": _build_exact_priors(0.4, 0.4, 0.3, 0.1, 0.05, 0.2),
}
# Correlated features count about once between them, as do several features of one kind.
_KIND_GROUPS: dict[FeatureKind, FeatureKind] = {"postcode": "city", "coordinates": "street"}
_DAMPING_EXPONENT = 0.7
# Without one of these, nothing tells the classes apart, so the priors are not fitted.
_IDENTIFYING_KINDS = {"street", "coordinates", "id", "reference", "bank", "domain", "email", "phone", "postcode"}
# A minor feature that a match nearly always shares is derived from another, so its difference must not count twice.
_MAX_MINOR_M = 0.8


def has_only_names(kinds: Sequence[FeatureKind]) -> bool:
    return _IDENTIFYING_KINDS.isdisjoint(kinds)


@dataclass(frozen=True)
class Weights:
    # For each feature and class, the probability that the value is copied at each comparison level.
    m_probabilities: Annotated[list[list[list[float]]], stored_as("copies")]
    # For each class, its prior odds against unrelated records.
    prior_odds: Annotated[list[float], stored_as("odds")]


def compute_likelihood_ratios(m_probabilities: Floats, levels: Ints, log_inverse_u: Floats) -> tuple[Floats, Floats]:
    """Return, by class and pair, the level's likelihood ratio against unrelated records, and its copying term."""
    unrelated = np.where(
        np.arange(m_probabilities.shape[1]) == MISSING, 1, 1 - m_probabilities.sum(axis=1, keepdims=True)
    )
    copy_ratios = m_probabilities.take(levels, axis=1) * np.exp(log_inverse_u)
    return unrelated.take(levels, axis=1) + copy_ratios, copy_ratios


def compute_class_odds(kinds: Sequence[FeatureKind], odds: Sequence[float], feature_ratios: Sequence[Floats]) -> Floats:
    """Return the posterior odds. The ratios of correlated features are damped towards their geometric mean."""
    groups = [_KIND_GROUPS.get(kind, kind) for kind in kinds]
    total = np.array(odds)[:, None] * np.ones_like(feature_ratios[0])
    for group in dict.fromkeys(groups):
        ratios = [ratio for name, ratio in zip(groups, feature_ratios, strict=True) if name == group]
        group_ratio = reduce(np.multiply, ratios)
        if len(ratios) > 1:
            # A null feature has a ratio of 1, and does not dilute the others.
            non_null_counts = np.sum([ratio[MATCH] != 1 for ratio in ratios], axis=0)
            group_ratio **= np.maximum(non_null_counts, 1) ** -_DAMPING_EXPONENT
        total *= group_ratio
    return total


def fit_weights(
    kinds: Sequence[FeatureKind],
    observations: Observations,
    is_eligible: Bools,
    sampling_weight: float,
    record_count: int,
    has_places: bool,
    relocated_pair_count: int,
) -> Weights:
    """Fit by EM. Each sampled pair represents `sampling_weight` candidates, and may match only if `is_eligible`.

    `relocated_pair_count` of the sampled pairs are known to be one organisation at two addresses.
    """
    priors = [np.array(_PRIORS[kind]) for kind in kinds]
    if has_places:
        priors[0][MATCH] = _PLACE_NAME_PRIOR
    has_addresses = any(kind in ("street", "coordinates", "postcode") for kind in kinds)
    # Similar names at one address are one place, whoever owns it.
    is_class_possible = np.array([1, 1, 1, 1, has_addresses, has_addresses and not has_places])
    total_pair_count = max(record_count * (record_count - 1) / 2, 200)
    prior_strength = max(_PRIOR_PAIRS, _PRIOR_SHARE * record_count) / sampling_weight
    m_probabilities, odds = priors, _PAIRS_PER_RECORD * is_class_possible * max(record_count, 20) / total_pair_count
    for _ in range(_EM_ITERATIONS if len(is_eligible) and not has_only_names(kinds) else 0):
        feature_ratios, copy_ratios = zip(
            *(
                compute_likelihood_ratios(feature_m, *observation)
                for feature_m, observation in zip(m_probabilities, observations, strict=True)
            ),
            strict=True,
        )
        posteriors = compute_class_odds(kinds, odds.tolist(), feature_ratios)
        posteriors[:CHAIN] *= is_eligible
        posteriors /= posteriors.sum(axis=0) + 1
        m_probabilities = [
            _update_m_probabilities(
                kind,
                prior,
                prior_strength,
                posteriors * (observation[0] != MISSING),
                copy_ratio / ratio,
                observation[0],
            )
            for kind, prior, ratio, copy_ratio, observation in zip(
                kinds, priors, feature_ratios, copy_ratios, observations, strict=True
            )
        ]
        counts = (posteriors.sum(axis=1) * sampling_weight + _PAIRS_PER_RECORD * 20) * is_class_possible
        if "street" in kinds and ("id" not in kinds or counts[RELOCATED_MATCH] < _MIN_RELOCATED_PAIRS):
            # Only ids can show that many names at two addresses are one organisation, and not a chain.
            counts[RELOCATED_MATCH] = min(counts[RELOCATED_MATCH], 0.15 * counts[MATCH], 0.4 * counts[CHAIN])
        counts[RELOCATED_MATCH] = max(counts[RELOCATED_MATCH], relocated_pair_count * sampling_weight)
        odds = np.minimum(counts / total_pair_count, 1)
    return Weights([feature_m.round(8).tolist() for feature_m in m_probabilities], odds.tolist())


def _update_m_probabilities(
    kind: FeatureKind, prior: Floats, prior_strength: float, posteriors: Floats, copy_shares: Floats, levels: Ints
) -> Floats:
    level_counts = np.array([np.bincount(levels, row, len(LEVELS)) for row in posteriors * copy_shares])
    totals = posteriors.sum(axis=1, keepdims=True)
    # The address does not affect the name or the id, and its error rates are the same in every class.
    if kind in ("name", "legal_form", "id", "domain"):
        level_counts[RELOCATED_MATCH], totals[RELOCATED_MATCH] = level_counts[MATCH], totals[MATCH]
    elif kind in ("street", "coordinates", "postcode", "city", "country"):
        same_address_classes = [MATCH, SAME_ADDRESS, AFFILIATES]
        level_counts[same_address_classes], totals[same_address_classes] = (
            level_counts[same_address_classes].sum(axis=0),
            totals[same_address_classes].sum(),
        )
    fitted = (level_counts + prior_strength * prior) / (totals + prior_strength)
    if kind in ("domain", "email", "phone"):
        fitted[SIMILAR_NAME] = prior[SIMILAR_NAME]
        if kind != "domain":
            # The gates handle a head office's contacts. Fitted here, they would make relocations look like chains.
            fitted[CHAIN] = prior[CHAIN]
    elif kind == "other":
        # A chain's outlets agree on minor features as often as one organisation's branches do.
        fitted[[RELOCATED_MATCH, CHAIN]] = fitted[MATCH]
        fitted = np.minimum(fitted, _MAX_MINOR_M)
    if kind == "name":
        # The names define the classes, whose labels would otherwise switch where duplicates are rare.
        fitted[[CHAIN, AFFILIATES]] = prior[[CHAIN, AFFILIATES]]
        fitted[SIMILAR_NAME, TYPO:] = 0
        # Namesakes are misspelled as often as matches are.
        fitted[CHAIN, TYPO:] = fitted[MATCH, TYPO:] / fitted[MATCH, TYPO:].sum() * prior[CHAIN, TYPO:].sum()
        weak_levels = np.s_[:CHAIN, : DIFFERENT_NUMBER + 1]
        fitted[weak_levels] = np.minimum(fitted[weak_levels], 4 * prior[weak_levels])
        fitted[:CHAIN] /= np.minimum(fitted[:CHAIN].sum(axis=1, keepdims=True) / 0.95, 1)
    return fitted
