"""The attributes of a frame's records as integer codes, with the u-probability of each value."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.encoding import Frequencies, Vocabulary, encode_column
from linkr_dagster.matching.people.attributes import (
    ADDRESS_PARTS,
    CONTACT_KEYS,
    NAME_PARTS,
    PRIORS,
    Attribute,
)
from linkr_dagster.matching.people.comparing import JANUARY_FIRST
from linkr_dagster.matching.people.extraction.names import Slots
from linkr_dagster.standardize.placeholders import is_placeholder
from linkr_dagster.standardize.wordlists import build_word_pattern

# Given and family names share one vocabulary, so that transposed names can be compared.
_SHARED_VOCABULARY = (Attribute.GIVEN_NAME, Attribute.FAMILY_NAME)
# A smaller frame may be bound only for its keys, so what comparing needs is computed on demand.
_MIN_PREPARED_ROW_COUNT = 1000
# A table's own counts outweigh an attribute's prior u-probability once it has this many values.
_PRIOR_RECORD_COUNT = 500
# The unrelated records that are assumed to hold a value which only the pair itself was seen to hold.
_UNSEEN_COUNT = 0.3
# A phone that more records hold may be a small office's.
MAX_PRIVATE_PHONE_COUNT = 3
_MAX_PRIVATE_KEY_COUNT, _PRIVATE_KEY_DISCOUNT = 10, 0.03
_MIN_JANUARY_FIRST_U = 1e-3


@dataclass(frozen=True)
class EncodedAttribute:
    vocabulary: Vocabulary
    # The shape is (slot, record). A code is an index into `vocabulary`, or -1 for a missing value.
    codes: Ints

    def drop_values(self, is_removed: Bools) -> EncodedAttribute:
        """`is_removed` has an entry for each value of the vocabulary."""
        if not is_removed.any():
            return self
        return replace(self, codes=np.where(np.append(is_removed, True).take(self.codes), np.int32(-1), self.codes))

    def decode(self, codes: Ints) -> pl.Series:
        return self.vocabulary.values.gather(pl.Series(codes).set(pl.Series(codes < 0), None))

    @cached_property
    def is_filled(self) -> Bools:
        return (self.codes >= 0).any(axis=0)


@dataclass(frozen=True)
class Column(EncodedAttribute):
    # For each value, with one more entry at the end for the code -1.
    counts: Ints
    u_probabilities: Floats
    # The codes of the values that many people share, which `codes` leaves out. None if there are none.
    shared_codes: Ints | None

    def with_shared_values(self) -> Column:
        return self if self.shared_codes is None else replace(self, codes=np.maximum(self.codes, self.shared_codes))


@dataclass(frozen=True)
class TermFrequencies:
    """How often each value of an attribute occurred in training."""

    # A count of 0 marks a placeholder. A negative count marks a value that so many records of different people hold.
    counts: Frequencies
    # Beyond a pair itself, how many more of one person's records are expected to hold their value.
    repeat_count: float = 0


type Encoded = dict[Attribute, EncodedAttribute]


def encode_attributes(slots: Slots, executor: Executor) -> Encoded:
    names = tuple(attribute for attribute in _SHARED_VOCABULARY if attribute in slots)
    groups = [names] * bool(names) + [(attribute,) for attribute in slots if attribute not in names]

    def encode_group(group: tuple[Attribute, ...]) -> Encoded:
        columns = [column.rename("") for attribute in group for column in slots[attribute]]
        vocabulary, codes = encode_column(pl.concat(columns, rechunk=True))
        if len(columns[0]) > _MIN_PREPARED_ROW_COUNT:
            vocabulary.cache_arrays(PRIORS[group[0]].encoding, group[0] in NAME_PARTS)
        boundaries = np.cumsum([len(slots[attribute]) for attribute in group])[:-1]
        return {
            attribute: EncodedAttribute(vocabulary, part if attribute in ADDRESS_PARTS else mask_repeats(part))
            for attribute, part in zip(group, np.split(codes.reshape(len(columns), -1), boundaries), strict=True)
        }

    # The slowest first, so that no core is left with one of them at the end.
    groups.sort(key=lambda group: not PRIORS[group[0]].is_identifying)
    encoded = {attribute: column for group in executor(encode_group, groups) for attribute, column in group.items()}
    if Attribute.BIRTH_DATE in encoded:
        encoded |= _split_birth_dates(encoded[Attribute.BIRTH_DATE])
    return {attribute: encoded[attribute] for attribute in Attribute if attribute in encoded}


def mask_repeats(codes: Ints) -> Ints:
    """Return `codes` with -1 wherever a record has the same code in an earlier slot."""
    if len(codes) > 1:
        codes = codes.copy()
        for slot in range(1, len(codes)):
            codes[slot, (codes[slot] == codes[:slot]).any(axis=0)] = -1
    return codes


def find_placeholders(attribute: Attribute, vocabulary: Vocabulary) -> Bools:
    return is_placeholder(vocabulary.values, PRIORS[attribute].semantic_type).to_numpy()


def bind_column(attribute: Attribute, encoded: EncodedAttribute, frequencies: TermFrequencies, counts: Ints) -> Column:
    """`counts` has an entry for each value of the vocabulary, with the marks that `TermFrequencies` describes."""
    prior = PRIORS[attribute]
    if attribute == Attribute.EMAIL:
        is_role_mailbox = encoded.vocabulary.values.str.contains(f"^{build_word_pattern('role_mailboxes')}@").to_numpy()
        counts = np.where(is_role_mailbox, -np.abs(counts), counts)
    shared_codes = encoded.drop_values(counts >= 0).codes if attribute in CONTACT_KEYS and (counts < 0).any() else None
    codes = encoded.drop_values(counts <= 0).codes
    # The pair itself and its further duplicates are not unrelated records.
    other_counts = np.maximum(np.abs(np.append(counts, np.int32(1))) - 2, 0).astype(np.float32)
    if frequencies.repeat_count:
        other_counts *= other_counts / (other_counts + np.float32(frequencies.repeat_count))
    smoothing = np.float32(_PRIOR_RECORD_COUNT * prior.u_probability + _UNSEEN_COUNT)
    if attribute in CONTACT_KEYS:
        # The few records that share a key are duplicates, relatives or colleagues, which have their own classes.
        max_count = MAX_PRIVATE_PHONE_COUNT if attribute == Attribute.PHONE else _MAX_PRIVATE_KEY_COUNT
        is_private = np.append((counts > 0) & (counts <= max_count), True)
        other_counts[is_private] = (other_counts[is_private] + smoothing) * np.float32(
            _PRIVATE_KEY_DISCOUNT
        ) - smoothing
    u_probabilities = (other_counts + smoothing) / np.float32(frequencies.counts.total_count + _PRIOR_RECORD_COUNT)
    np.minimum(
        u_probabilities,
        np.float32(prior.max_u_probability),
        out=u_probabilities,
        where=np.append(counts, np.int32(1)) > 0,
    )
    if attribute == Attribute.BIRTH_DATE:
        is_approximate = np.append(encoded.vocabulary.dates[0] & 0xFFFF == JANUARY_FIRST, False)
        u_probabilities[is_approximate] = np.maximum(u_probabilities[is_approximate], _MIN_JANUARY_FIRST_U)
    return Column(encoded.vocabulary, codes, np.append(counts, np.int32(0)), u_probabilities, shared_codes)


def bind_columns(encoded: Encoded, frequencies: Mapping[Attribute, TermFrequencies]) -> dict[Attribute, Column]:
    columns = {}
    for attribute, column in encoded.items():
        counts = frequencies[attribute].counts.look_up_counts(column.vocabulary)
        counts[find_placeholders(attribute, column.vocabulary)] = 0
        columns[attribute] = bind_column(attribute, column, frequencies[attribute], counts)
    return mask_partial_dates(columns)


def mask_partial_dates(columns: dict[Attribute, Column]) -> dict[Attribute, Column]:
    """A placeholder for a birth date has no year or month, and a date without a day has only those."""
    if (birth := columns.get(Attribute.BIRTH_DATE)) is None:
        return columns
    masked = {
        attribute: replace(columns[attribute], codes=np.where(birth.codes < 0, np.int32(-1), columns[attribute].codes))
        for attribute in (Attribute.BIRTH_YEAR, Attribute.BIRTH_MONTH)
    }
    packed_dates = birth.vocabulary.dates[0]
    complete_codes = birth.drop_values((packed_dates < 0) | (packed_dates & 0xFF == 0)).codes
    return columns | masked | {Attribute.BIRTH_DATE: replace(birth, codes=complete_codes)}


def _split_birth_dates(birth: EncodedAttribute) -> Encoded:
    packed_dates, years = birth.vocabulary.dates
    months = np.where(packed_dates < 0, 0, (packed_dates >> 12 & 15) * 10 + (packed_dates >> 8 & 15))
    parts = {}
    for attribute, numbers in ((Attribute.BIRTH_YEAR, years), (Attribute.BIRTH_MONTH, months)):
        vocabulary, codes = encode_column(pl.Series(numbers).replace(0, None).cast(pl.String))
        parts[attribute] = EncodedAttribute(vocabulary, np.append(codes, np.int32(-1)).take(birth.codes))
    return parts
