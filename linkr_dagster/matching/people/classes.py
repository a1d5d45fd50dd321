"""The odds that a pair is one person, against the other ways in which two records come to be similar.

Every quantity is a likelihood ratio against two unrelated records. A second record of a person either repeats a value,
perhaps with a typo, or holds an unrelated one. A relative or a colleague shares some values, and for those behaves as
the person would. Only sums, products and quotients are used, so a pair scores the same to the last bit in any batch.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from linkr_dagster.arrays import Floats
from linkr_dagster.config.base import Settings, stored_as
from linkr_dagster.matching.people.attributes import ADDRESS_PARTS, Attribute
from linkr_dagster.matching.people.comparing import (
    DIFFERENT,
    EQUAL,
    GENERATION,
    LEVELS,
    MISSING,
    ONE_EDIT,
    SIMILAR,
    TWO_EDITS,
    VARIANT,
)
from linkr_dagster.matching.people.observations import Observation, Observations

# Twins and juniors (a parent and child of one name) are the members of a household who most resemble one person.
# Peers share only a given name and, since names follow fashion, roughly an age.
# A relocated match is one person after a change of job or home, which changes most contact details at once.
CLASS_NAMES = ("match", "relocated_match", "household", "twin", "junior", "colleague", "namesake", "peer")
MATCH, RELOCATED_MATCH, HOUSEHOLD, TWIN, JUNIOR, COLLEAGUE, NAMESAKE, PEER = range(len(CLASS_NAMES))


def _tabulate_levels(default: float, ratios: dict[int, float]) -> Floats:
    return np.array([{MISSING: 1, **ratios}.get(level, default) for level in range(len(LEVELS))], np.float64)


# Twins are often given names that rhyme, and never the same one.
_TWIN_NAME_RATIOS = _tabulate_levels(1, {TWO_EDITS: 4, ONE_EDIT: 8, EQUAL: 0})
_RHYMING_TWIN_PROBABILITY = 0.02
_JUNIOR_BIRTH_RATIOS = _tabulate_levels(0.1, {GENERATION: 1.7, EQUAL: 0})
_PEER_BIRTH_RATIOS = _tabulate_levels(6, {DIFFERENT: 1.5, GENERATION: 0.2})
# A family's emails follow one pattern, and twins are issued consecutive numbers: a near miss is as likely as a typo.
_IS_NEAR_MISS = _tabulate_levels(1, {MISSING: 0, DIFFERENT: 0, GENERATION: 0, EQUAL: 0})
# However seldom relatives share a phone or a family name, one such value must not make twins one person.
_MIN_CLOSE_RELATIVE_SHARE = 0.8
_VOLATILE_KEYS = (Attribute.EMAIL, Attribute.PHONE, Attribute.ACCOUNT_NUMBER)
_RELOCATED_KEY_SHARE = 0.15
# A street nearly implies its postcode, so the less specific of the two multiplies the evidence by at most this.
_MAX_SECONDARY_ADDRESS_RATIO = 30


class AttributeWeights(Settings):
    # For a second record of one person: the probability of an unrelated value, and of a repeat at each level.
    change_probability: Annotated[float, stored_as("change_probability")]
    m_probabilities: Annotated[tuple[float, ...], stored_as("m_probabilities")]
    household_probability: Annotated[float, stored_as("household_probability")]
    colleague_probability: Annotated[float, stored_as("colleague_probability")]

    def compute_repeat_ratio(self, observation: Observation) -> Floats:
        return np.array(self.m_probabilities).take(observation.levels) * observation.inverse_u

    def compute_match_ratio(self, observation: Observation) -> Floats:
        change_ratios = _tabulate_levels(self.change_probability, {})
        return change_ratios.take(observation.levels) + self.compute_repeat_ratio(observation)


class Mobility(Settings):
    """The probabilities that two records have the same address, and another one in the same city."""

    same_address: Annotated[float, stored_as("same_address")]
    same_city: Annotated[float, stored_as("same_city")]


_RELOCATION = Mobility(same_address=0, same_city=0.2)


class Weights(Settings):
    """What EM fits, besides the classes' prior odds."""

    attributes: Annotated[dict[Attribute, AttributeWeights], stored_as("attributes")]
    match_mobility: Annotated[Mobility, stored_as("match_mobility")]
    # For households and colleagues.
    group_mobility: Annotated[Mobility, stored_as("group_mobility")]
    # The likelihood ratio of a typical whole name. Namesakes are estimated to be no likelier for a rarer one, which is
    # what tells them from relocated matches.
    max_namesake_ratio: Annotated[float, stored_as("max_namesake_ratio")]


@dataclass(frozen=True)
class Likelihoods:
    # For each attribute, its likelihood ratio for one person.
    attribute_ratios: dict[Attribute, Floats]
    same_address_ratio: Floats
    same_city_ratio: Floats
    # The shape is (class, pair).
    class_ratios: Floats


def compute_likelihoods(weights: Weights, observations: Observations, pair_count: int) -> Likelihoods:
    ratios = {name: weights.attributes[name].compute_match_ratio(observed) for name, observed in observations.items()}
    same_address, same_city = _combine_address_parts(ratios, pair_count)
    classes = np.ones((len(CLASS_NAMES), pair_count))
    match, relocated_match, household, twin, junior, colleague, namesake, peer = classes
    match *= _combine_context(weights.match_mobility, same_address, same_city, ratios.get(Attribute.CONTEXT))
    household *= _combine_context(weights.group_mobility, same_address, same_city, ratios.get(Attribute.CONTEXT))
    colleague *= household
    relocated_match *= compute_address_ratio(_RELOCATION, same_address, same_city)
    close_relative, same_given_name = household.copy(), np.ones(pair_count)
    # Relatives who live apart have no landline in common.
    landline_share = (same_address >= 1) * _MIN_CLOSE_RELATIVE_SHARE
    for attribute, ratio in ratios.items():
        if attribute in ADDRESS_PARTS or attribute == Attribute.CONTEXT:
            continue
        attribute_weights, levels = weights.attributes[attribute], observations[attribute].levels
        if attribute == Attribute.SEX and Attribute.GIVEN_NAME in observations:
            # A given name implies the sex.
            ratio = np.where(observations[Attribute.GIVEN_NAME].levels >= VARIANT, np.minimum(ratio, 1), ratio)
        match *= ratio
        relocated_match *= (
            ratio * _RELOCATED_KEY_SHARE + (1 - _RELOCATED_KEY_SHARE) if attribute in _VOLATILE_KEYS else ratio
        )
        if share := attribute_weights.household_probability:
            shared_ratio = ratio * share + (1 - share)
            if attribute == Attribute.EMAIL:
                np.maximum(shared_ratio, ratio * _IS_NEAR_MISS.take(levels), out=shared_ratio)
            household *= shared_ratio
            if attribute == Attribute.IDENTITY_NUMBER:
                twin *= np.maximum(ratio * _IS_NEAR_MISS.take(levels) / shared_ratio, 1)
            min_share = landline_share if attribute == Attribute.PHONE else _MIN_CLOSE_RELATIVE_SHARE
            is_usually_shared = attribute in (Attribute.PHONE, Attribute.FAMILY_NAME)
            close_relative *= np.maximum(shared_ratio, ratio * min_share) if is_usually_shared else shared_ratio
        if share := attribute_weights.colleague_probability:
            colleague *= ratio * share + (1 - share)
        match attribute:
            case Attribute.GIVEN_NAME:
                same_given_name *= ratio
                rhyme_ratio = _RHYMING_TWIN_PROBABILITY * observations[attribute].inverse_u
                twin *= np.where(levels >= SIMILAR, np.minimum(_TWIN_NAME_RATIOS.take(levels), rhyme_ratio), 1)
            case Attribute.SEX:
                same_given_name *= ratio
            case Attribute.MIDDLE_NAME:
                peer *= ratio * 0.3 + 0.7
                junior *= ratio * 0.5 + 0.5
            case Attribute.BIRTH_PLACE:
                peer *= ratio * 0.5 + 0.5
            case Attribute.FAMILY_NAME:
                namesake *= ratio
            case Attribute.BIRTH_DATE | Attribute.BIRTH_YEAR:
                twin *= ratio
                junior *= _JUNIOR_BIRTH_RATIOS.take(levels)
                peer *= _PEER_BIRTH_RATIOS.take(levels) if attribute == Attribute.BIRTH_DATE else ratio * 0.5 + 0.5
    twin *= close_relative
    junior *= close_relative * same_given_name
    np.minimum(namesake * same_given_name, weights.max_namesake_ratio, out=namesake)
    peer *= same_given_name
    return Likelihoods(ratios, same_address, same_city, classes)


def compute_address_ratio(mobility: Mobility, same_address: Floats, same_city: Floats) -> Floats:
    # In this form a pair without addresses has a ratio of exactly 1.
    return 1 + mobility.same_address * (same_address - 1) + mobility.same_city * (same_city - 1)


def _combine_address_parts(ratios: Mapping[Attribute, Floats], pair_count: int) -> tuple[Floats, Floats]:
    """Return the ratios for one address, and for one city. Every disagreement counts, but not every agreement."""
    street, unit, postcode, city = (ratios.get(part, np.ones(pair_count)) for part in ADDRESS_PARTS)
    area = np.maximum(np.maximum(postcode, city), 1)
    disagreement = np.minimum(street, 1) * np.minimum(unit, 1) * np.minimum(postcode, 1) * np.minimum(city, 1)
    secondary = np.clip(np.minimum(street, area), 1, _MAX_SECONDARY_ADDRESS_RATIO)
    return np.maximum(street, area) * secondary * disagreement, city


def _combine_context(mobility: Mobility, same_address: Floats, same_city: Floats, context: Floats | None) -> Floats:
    """An employer, its switchboard and its address go together, so only the strongest evidence among them counts."""
    address = compute_address_ratio(mobility, same_address, same_city)
    if context is None:
        return address
    strongest = np.maximum(address, context)
    return np.where(strongest > 1, strongest, np.minimum(address, context))
