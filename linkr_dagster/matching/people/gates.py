"""The rules that keep a pair from merging, whatever its match probability."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from linkr_dagster.arrays import Bools, Ints
from linkr_dagster.config.base import Settings, stored_as
from linkr_dagster.matching.people.attributes import Attribute
from linkr_dagster.matching.people.columns import MAX_PRIVATE_PHONE_COUNT
from linkr_dagster.matching.people.comparing import (
    DIFFERENT,
    EQUAL,
    GENERATION,
    INITIAL,
    JANUARY_FIRST,
    MISSING,
    NUMBERED,
    ONE_EDIT,
    SIMILAR,
    TWO_EDITS,
)
from linkr_dagster.matching.people.distinct_names import (
    find_distinct_family_names,
    find_distinct_given_names,
    has_named_mailbox,
)
from linkr_dagster.matching.people.extraction.names import UNNAMED_PARTNER
from linkr_dagster.matching.people.observations import Observations
from linkr_dagster.matching.people.records import ComparedPairs, Records

# A birth date that is commoner than this corroborates nothing.
_MAX_BIRTH_DATE_U = 0.005


class GateSwitches(Settings):
    """What the training table showed about the reliability of its attributes."""

    # Conflicts prove little in a noisy table without households.
    is_noisy: Annotated[bool, stored_as("is_noisy")]
    # Whether the table had enough matches to outweigh the priors.
    has_many_matches: Annotated[bool, stored_as("has_many_matches")]
    # Whether it had enough records to show how common each name is.
    has_name_frequencies: Annotated[bool, stored_as("has_name_frequencies")]
    # The attributes in which one person's records were seen to differ too often for that to decide alone.
    unreliable_attributes: Annotated[tuple[Attribute, ...], stored_as("unreliable_attributes")]
    has_names: Annotated[bool, stored_as("has_names")]
    has_only_names: Annotated[bool, stored_as("has_only_names")]
    # Whether every source is free of duplicates, so that a record's best partner excludes its namesakes.
    is_one_to_one: Annotated[bool, stored_as("is_one_to_one")]


@dataclass(frozen=True)
class Gates:
    # The records cannot be one person, and need no review.
    is_excluded: Bools
    # They differ as relatives do. This also counts against merging the entities that hold them.
    has_conflict: Bools
    # What they have in common does not identify a person.
    lacks_identity: Bools
    # They have a name in common and nothing specific besides.
    shares_only_name: Bools


def evaluate_gates(
    records: Records, compared: ComparedPairs, observations: Observations, switches: GateSwitches, is_asked: Bools
) -> Gates:
    """The costly comparisons of names are made only where `is_asked`, so other pairs may pass a gate wrongly."""
    get_levels = compared.get_levels
    given_level, family_level, birth, email = map(
        get_levels, (Attribute.GIVEN_NAME, Attribute.FAMILY_NAME, Attribute.BIRTH_DATE, Attribute.EMAIL)
    )
    is_excluded = (get_levels(Attribute.NAME_SUFFIX) == DIFFERENT) | _is_person_and_organisation(records, compared)
    has_key = (get_levels(Attribute.IDENTITY_NUMBER) >= ONE_EDIT) | (get_levels(Attribute.ACCOUNT_NUMBER) == EQUAL)
    has_key |= _has_own_phone(records, compared)
    has_key |= (email == EQUAL) | ((email == ONE_EDIT) & (given_level == EQUAL) & (family_level == EQUAL))
    has_birth = (birth >= ONE_EDIT) & ~_is_default_birth_date(records, compared)
    # A similar street under another postcode is another house, and no typo.
    postcode, street = get_levels(Attribute.POSTCODE), get_levels(Attribute.STREET)
    has_street = (street == EQUAL) | ((street >= ONE_EDIT) & ((postcode == EQUAL) | (postcode == MISSING)))
    has_context = np.logical_or.reduce(
        [has_street, postcode == EQUAL]
        + ([observations[Attribute.CONTEXT].levels == EQUAL] if Attribute.CONTEXT in observations else [])
    )
    has_organisation = get_levels(Attribute.ORGANISATION_NAME) >= SIMILAR
    has_conflict = get_levels(Attribute.HAN_NAME) == DIFFERENT
    lacks_identity = _differ_in_partner(records, compared)
    if not switches.has_names:
        lacks_identity |= ~(has_key | has_birth | _is_same_address(compared))
    elif not switches.is_noisy:
        has_conflict |= _find_conflicts(records, compared, switches, is_asked)
        depends_on_name = ~(has_key | has_birth | has_organisation)
        has_name = (given_level >= SIMILAR) & ((family_level >= TWO_EDITS) | ((family_level == MISSING) & has_street))
        # One name may have changed or be missing, if the other two and the home remain.
        has_other_name = (given_level == EQUAL) | ((given_level == MISSING) & (family_level == EQUAL))
        has_name |= (
            has_other_name & (get_levels(Attribute.MIDDLE_NAME) == EQUAL) & has_context & switches.has_many_matches
        )
        lacks_identity |= depends_on_name & ~has_name
        has_personal_value = has_birth | (email == EQUAL) | (get_levels(Attribute.IDENTITY_NUMBER) == EQUAL)
        lacks_identity |= _has_one_junior(records, compared) & ~has_personal_value
        lacks_identity |= find_distinct_family_names(records, compared, is_asked & depends_on_name & has_name)
    shares_only_name = ~(has_key | has_birth | has_context) & switches.has_names
    return Gates(is_excluded, has_conflict | is_excluded, lacks_identity, shares_only_name)


def _find_conflicts(records: Records, compared: ComparedPairs, switches: GateSwitches, is_asked: Bools) -> Bools:
    """Find the pairs that differ as spouses, siblings or juniors do. A household may share all else, even an email."""
    given_level, middle, sex, birth, email, identity_number = map(
        compared.get_levels,
        (
            Attribute.GIVEN_NAME,
            Attribute.MIDDLE_NAME,
            Attribute.SEX,
            Attribute.BIRTH_DATE,
            Attribute.EMAIL,
            Attribute.IDENTITY_NUMBER,
        ),
    )
    has_birth, has_email = birth >= ONE_EDIT, email == EQUAL
    # Twins seldom share a middle name. Where that agrees, weights that rest on enough pairs decide alone.
    is_confirmed = (middle == EQUAL) & switches.has_many_matches
    is_unconfirmed = is_asked & (identity_number != EQUAL) & ~(is_confirmed & has_birth)
    has_conflict = ((given_level == DIFFERENT) & is_unconfirmed) | find_distinct_given_names(
        records, compared, is_unconfirmed
    )
    has_conflict &= ~has_named_mailbox(records, compared, has_conflict)
    has_conflict |= _find_distinct_middle_names(records, compared) & ~has_email
    has_same_given_name = (given_level >= ONE_EDIT) & (given_level != INITIAL)
    has_contact = (
        has_email
        | (compared.get_levels(Attribute.PHONE) == EQUAL)
        | (compared.get_levels(Attribute.STREET) >= ONE_EDIT)
    )
    conflicts = {
        Attribute.SEX: (sex == DIFFERENT) & ~(has_same_given_name & has_birth) & ~(has_email & (given_level == EQUAL)),
        Attribute.BIRTH_DATE: (birth == GENERATION)
        | ((birth == DIFFERENT) & ~is_confirmed & ~(has_email & (given_level == EQUAL))),
        Attribute.IDENTITY_NUMBER: (identity_number == DIFFERENT) & ~((birth == EQUAL) & has_contact),
    }
    conflicts[Attribute.BIRTH_DATE] |= compared.get_levels(Attribute.BIRTH_YEAR) == GENERATION
    # Without a given name, nothing else tells spouses of a similar age apart.
    conflicts[Attribute.BIRTH_DATE] |= (given_level == MISSING) & (birth > GENERATION) & ~has_birth
    for attribute, is_conflict in conflicts.items():
        # The weights would let a family's email outweigh an unreliable attribute.
        has_conflict |= is_conflict & has_email if attribute in switches.unreliable_attributes else is_conflict
    # An employer numbers the mailboxes of namesakes.
    is_same_employer = compared.get_levels(Attribute.CONTEXT) == EQUAL
    has_conflict |= (
        (email == NUMBERED) & ~has_birth & (is_same_employer | (compared.get_levels(Attribute.PHONE) != EQUAL))
    )
    return has_conflict & (identity_number != EQUAL)


def _has_own_phone(records: Records, compared: ComparedPairs) -> Bools:
    """A phone that two records of one employer share may be the employer's, if others have it too."""
    if (comparison := compared.comparisons.get(Attribute.PHONE)) is None:
        return np.zeros(len(compared.pairs), bool)
    is_private = (comparison.levels == EQUAL) & (
        records.columns[Attribute.PHONE].counts.take(comparison.left) <= MAX_PRIVATE_PHONE_COUNT
    )
    return is_private | ((comparison.levels >= ONE_EDIT) & (compared.get_levels(Attribute.CONTEXT) != EQUAL))


def _has_one_junior(records: Records, compared: ComparedPairs) -> Bools:
    """Find the pairs in which only one record is marked as a later generation. The other may be the parent's."""
    if (comparison := compared.comparisons.get(Attribute.NAME_SUFFIX)) is None:
        return np.zeros(len(compared.pairs), bool)
    is_junior = np.append((records.columns[Attribute.NAME_SUFFIX].vocabulary.values != "sr").to_numpy(), False)
    return (comparison.levels == MISSING) & (is_junior.take(comparison.left) | is_junior.take(comparison.right))


def _find_distinct_middle_names(records: Records, compared: ComparedPairs) -> Bools:
    """Sisters may be Maria Clara and Maria Eduarda. A wrong initial is too common an error to decide."""
    if (comparison := compared.comparisons.get(Attribute.MIDDLE_NAME)) is None:
        return np.zeros(len(compared.pairs), bool)
    lengths = records.columns[Attribute.MIDDLE_NAME].vocabulary.shapes.length
    return (comparison.levels == DIFFERENT) & (np.minimum(lengths[comparison.left], lengths[comparison.right]) > 2)


def _is_default_birth_date(records: Records, compared: ComparedPairs) -> Bools:
    if (comparison := compared.comparisons.get(Attribute.BIRTH_DATE)) is None:
        return np.zeros(len(compared.pairs), bool)
    column = records.columns[Attribute.BIRTH_DATE]
    is_default = column.vocabulary.dates[0].take(comparison.left) & 0xFFFF == JANUARY_FIRST
    return is_default | (
        (column.u_probabilities.take(comparison.left) > _MAX_BIRTH_DATE_U)
        & (records.columns[Attribute.BIRTH_DATE].counts.take(comparison.left) > 10)
    )


def _is_same_address(compared: ComparedPairs) -> Bools:
    """In a table without names, any difference in the street or the unit is the neighbour's address."""
    units = compared.comparisons.get(Attribute.UNIT)
    return (compared.get_levels(Attribute.STREET) == EQUAL) & (True if units is None else units.left == units.right)


def _differ_in_partner(records: Records, compared: ComparedPairs) -> Bools:
    """Find the pairs of a couple and an individual, or of two couples that name different partners."""
    if (comparison := compared.comparisons.get(Attribute.COUPLE)) is None:
        return np.zeros(len(compared.pairs), bool)
    is_unnamed = (records.columns[Attribute.COUPLE].vocabulary.values == UNNAMED_PARTNER).to_numpy()
    may_be_same = (comparison.levels != MISSING) & (is_unnamed[comparison.left] | is_unnamed[comparison.right])
    return (comparison.left != comparison.right) & ~may_be_same


def _is_person_and_organisation(records: Records, compared: ComparedPairs) -> Bools:
    """A named person and a named organisation may share an address and a phone, yet are never one."""
    if Attribute.ORGANISATION_NAME not in records.columns:
        return np.zeros(len(compared.pairs), bool)

    def classify_records(rows: Ints) -> Ints:
        is_person = np.zeros(len(rows), bool)
        for name in {Attribute.GIVEN_NAME, Attribute.FAMILY_NAME}.intersection(records.columns):
            is_person |= records.columns[name].is_filled.take(rows)
        return records.columns[Attribute.ORGANISATION_NAME].is_filled.take(rows).astype(np.int8) - is_person

    return classify_records(compared.pairs.left) * classify_records(compared.pairs.right) < 0
