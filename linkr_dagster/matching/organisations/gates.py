"""The rules that keep two organisations from merging, whatever their match probability."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from linkr_dagster.arrays import Bools, Ints, Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.matching.organisations.classes import Observations
from linkr_dagster.matching.organisations.coordinates import SAME_BLOCK, SAME_BUILDING
from linkr_dagster.matching.organisations.features import FeatureColumn, FeatureKind
from linkr_dagster.matching.organisations.phrases import (
    AFFILIATE_WORD,
    DIFFERENT,
    DIFFERENT_NUMBER,
    EQUAL,
    MISSING,
    MOSTLY_SHARED,
    ONE_EXTRA_WORD,
    SHARED_WORD,
    SUBSET,
    TYPO,
)

_UNREACHABLE_LEVEL = EQUAL + 1


@dataclass(frozen=True)
class GateSwitches:
    """What the training table showed about its entities."""

    # An entity is a place, such as a store, so another address is another entity.
    has_places: Annotated[bool, stored_as("has_places")] = False
    # Its ids showed that one name at two addresses is nearly always one organisation.
    has_relocations: Annotated[bool, stored_as("has_relocations")] = False
    # Its ids showed that a name may lack a word and still have its legal form.
    has_omitted_words: Annotated[bool, stored_as("has_omitted_words")] = False


@dataclass(frozen=True)
class ComparedPairs:
    """The comparison levels of pairs, by feature kind."""

    columns: Sequence[FeatureColumn]
    observations: Observations
    pairs: Pairs

    def select_pairs(self, indexes: Ints) -> ComparedPairs:
        observations = [(levels[indexes], weights[indexes]) for levels, weights in self.observations]
        return ComparedPairs(self.columns, observations, self.pairs[indexes])

    def get_levels(self, *kinds: FeatureKind) -> Ints:
        """Return each pair's best level among the features of `kinds`."""
        best_levels = np.full(len(self.pairs), MISSING, np.int8)
        for column, (levels, _) in zip(self.columns, self.observations, strict=True):
            if column.kind in kinds:
                np.maximum(best_levels, levels, out=best_levels)
        return best_levels

    def has_exclusive_value(self, *kinds: FeatureKind, allow_ambiguous: bool = True) -> Bools:
        """Whether the records agree on a value that is not context, as a head office's phone number is."""
        is_exclusive = np.zeros(len(self.pairs), bool)
        for column, (levels, _) in zip(self.columns, self.observations, strict=True):
            if column.kind in kinds:
                indexes = np.flatnonzero(levels == EQUAL)
                is_exclusive[indexes] |= column.has_exclusive_value(self.pairs[indexes], allow_ambiguous)
        return is_exclusive

    def has_chain_name(self) -> Bools:
        names = self.columns[0]
        return names.is_context[names.codes[0][self.pairs.left]] | names.is_context[names.codes[0][self.pairs.right]]

    def has_ambiguous_name(self) -> Bools:
        """Whether the name occurs at several locations, and nothing shows that both records are at the same one."""
        names = self.columns[0]
        left, right = (
            names.is_exclusive[names.codes[0][positions]] for positions in (self.pairs.left, self.pairs.right)
        )
        return ~(left & right) & (self.get_levels("postcode", "city") != EQUAL)

    def has_omitted_word(self) -> Bools:
        """Whether one name lacks a word of the other, although both are complete enough to have a legal form.

        A subsidiary's name extends its parent's, whereas an optional first word is a title or a founder's given name.
        """
        name, names = self.get_levels("name"), self.columns[0]
        assert names.phrases is not None
        has_omitted_word = ((name == SUBSET) | (name == ONE_EXTRA_WORD)) & (self.get_levels("legal_form") != MISSING)
        indexes = np.flatnonzero(has_omitted_word & (name == ONE_EXTRA_WORD))
        left, right = (names.codes[0][positions[indexes]] for positions in (self.pairs.left, self.pairs.right))
        has_omitted_word[indexes] = names.phrases.words[0][left] == names.phrases.words[0][right]
        return has_omitted_word

    def has_trailing_words(self) -> Bools:
        """Whether a name with a legal form appends words to the other name, which has at least two."""
        name, names = self.get_levels("name"), self.columns[0]
        legal_forms = next((column for column in self.columns if column.kind == "legal_form"), None)
        if legal_forms is None or names.phrases is None:
            return np.zeros(len(name), bool)
        words, word_counts = names.phrases.words, names.phrases.word_counts
        has_trailing_words = (name == SUBSET) | (name == ONE_EXTRA_WORD)
        indexes = np.flatnonzero(has_trailing_words)
        positions = np.array([self.pairs.left[indexes], self.pairs.right[indexes]])
        positions = np.take_along_axis(positions, word_counts[names.codes[0][positions]].argsort(axis=0), axis=0)
        shorter, longer = names.codes[0][positions]
        has_trailing_words[indexes] = (
            (legal_forms.codes[0][positions[1]] >= 0)
            & (word_counts[shorter] > 1)
            # One extra word is a `SUBSET` if it is a trade word, such as `systems`, which a short name omits.
            & (word_counts[longer] > word_counts[shorter] + (name[indexes] == SUBSET))
            & (words[0][shorter] == words[0][longer])
            & (words[:, shorter] != words[word_counts[longer] - 1, longer]).all(axis=0)
        )
        return has_trailing_words

    def compare_addresses(self) -> tuple[Bools, Bools]:
        """Return whether the records are at one address, and whether they are at two. Often neither is known."""
        street, distance = self.get_levels("street"), self.get_levels("coordinates")
        postcode, city = self.get_levels("postcode"), self.get_levels("city")
        is_other_city = (city == DIFFERENT) & (postcode != EQUAL)
        is_far = (distance != MISSING) & (distance < SAME_BLOCK)
        is_same = (street >= SUBSET) & ~(is_other_city & ((postcode == DIFFERENT) | is_far))
        # A street without its house number can be long.
        is_same &= (street >= TYPO) | ~is_far
        # A corner or a shopping centre has two addresses, but two numbers in one street are two buildings.
        is_same |= (distance == SAME_BUILDING) & (street != DIFFERENT_NUMBER)
        is_other_street = (street == DIFFERENT) | (street == SHARED_WORD) | (street == DIFFERENT_NUMBER)
        return is_same, ~is_same & (is_other_street | is_far | is_other_city)


@dataclass(frozen=True)
class Gates:
    # The records differ as affiliates or outlets do. This also counts against merging the entities that hold them.
    has_conflict: Bools
    # What they have in common does not identify an organisation.
    lacks_identity: Bools


def evaluate_gates(compared: ComparedPairs, switches: GateSwitches) -> Gates:
    gates = _gate_places(compared) if switches.has_places else _gate_organisations(compared, switches)
    return Gates(gates.has_conflict | (compared.get_levels("id") == DIFFERENT), gates.lacks_identity)


def _gate_places(compared: ComparedPairs) -> Gates:
    name, street = compared.get_levels("name"), compared.get_levels("street")
    is_same_address, is_other_address = compared.compare_addresses()
    has_contact = compared.has_exclusive_value("phone", "email")
    has_key = compared.has_exclusive_value("id", "reference")
    is_chain, phone = compared.has_chain_name(), compared.get_levels("phone")
    # A wrong house number or position is likelier than two places with one name and one direct line.
    is_address_error = has_contact & (name >= SUBSET) & (~is_chain | has_key)
    has_conflict = (name == DIFFERENT_NUMBER) | (is_other_address & ~is_address_error)

    is_nearby = (compared.get_levels("coordinates") == SAME_BLOCK) | (street == MOSTLY_SHARED)
    # The less the location shows, the more the names must agree. Neighbours share the name of their district.
    min_name_level = np.select(
        [
            has_key,
            has_contact,
            is_same_address & (phone != DIFFERENT),
            is_same_address,
            is_chain | (compared.has_ambiguous_name() & ~is_nearby),
            is_nearby & (phone != DIFFERENT),
        ],
        [MISSING, SHARED_WORD, AFFILIATE_WORD, TYPO, _UNREACHABLE_LEVEL, ONE_EXTRA_WORD],
        TYPO,
    )
    lacks_identity = name < min_name_level
    # A chain may have two units in one shopping centre, each with its direct line.
    lacks_identity |= is_chain & (phone == DIFFERENT) & (street < TYPO) & ~has_key
    return Gates(has_conflict, lacks_identity)


def _gate_organisations(compared: ComparedPairs, switches: GateSwitches) -> Gates:
    name, legal_form, bank = compared.get_levels("name"), compared.get_levels("legal_form"), compared.get_levels("bank")
    is_same_address, is_other_address = compared.compare_addresses()
    has_id = compared.has_exclusive_value("id")
    has_key = has_id | compared.has_exclusive_value("bank") | ((compared.get_levels("id") == TYPO) & (name >= TYPO))
    has_contact = compared.has_exclusive_value("phone", "email", "reference")
    has_domain = compared.has_exclusive_value("domain")
    is_chain = compared.has_chain_name()

    # A group may have one VAT number or one bank account, but seldom both.
    is_affiliate = ((name == AFFILIATE_WORD) | (name == DIFFERENT_NUMBER)) & ~(has_id & (bank != DIFFERENT))
    is_foreign = (compared.get_levels("country") == DIFFERENT) & ~is_same_address
    has_conflict = is_affiliate | (is_foreign & ~has_key & ~has_contact)
    has_conflict |= compared.get_levels("parent") == DIFFERENT
    is_namesake = (legal_form == DIFFERENT) | (compared.get_levels("domain") == DIFFERENT)
    if not switches.has_relocations:
        is_namesake |= is_chain | (bank == DIFFERENT)
    has_conflict |= is_other_address & is_namesake & ~has_key & ~has_contact
    if not switches.has_omitted_words:
        has_conflict |= compared.has_omitted_word() & ~has_key

    has_local_domain = compared.has_exclusive_value("domain", allow_ambiguous=False)
    is_corroborated = has_key | has_contact | is_same_address
    lacks_identity = (name <= MOSTLY_SHARED) & ~has_id & ~(has_key & (name == MOSTLY_SHARED) & is_same_address)
    lacks_identity |= (bank == DIFFERENT) & ((name <= MOSTLY_SHARED) | ((legal_form == DIFFERENT) & ~has_id))
    lacks_identity |= (name < ONE_EXTRA_WORD) & ~is_corroborated & ~has_domain
    lacks_identity |= compared.has_ambiguous_name() & ~is_corroborated & ~is_other_address & ~has_local_domain
    if not switches.has_omitted_words:
        # A subsidiary often has its parent's address, phone and website.
        lacks_identity |= compared.has_trailing_words() & ~has_key
    is_relocation = (has_domain & (name >= TYPO)) | ((name == EQUAL) & ~is_chain & switches.has_relocations)
    lacks_identity |= is_other_address & ~has_key & ~((has_contact | is_relocation) & (legal_form != DIFFERENT))
    return Gates(has_conflict, lacks_identity)
