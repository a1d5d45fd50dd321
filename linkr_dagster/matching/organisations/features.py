"""The compared features of an organisation, and the comparison of two records on each."""

from dataclasses import dataclass
from itertools import product
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Hashes, Ints, Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.matching.core.edit_distance import count_edits
from linkr_dagster.matching.core.encoding import Frequencies, Vocabulary, encode_column
from linkr_dagster.matching.organisations.columns import MIN_CHAIN_LOCATIONS
from linkr_dagster.matching.organisations.coordinates import compare_positions, parse_degrees
from linkr_dagster.matching.organisations.locations import PO_BOX
from linkr_dagster.matching.organisations.phrases import (
    AFFILIATE_WORD,
    DIFFERENT,
    DIFFERENT_NUMBER,
    EQUAL,
    MISSING,
    SUBSET,
    TYPO,
    Phrases,
    split_words,
)
from linkr_dagster.matching.organisations.standardization import (
    ALIAS_COLUMN,
    LEGAL_FORM_COLUMN,
    PARENT_COLUMN,
    list_name_fields,
    list_parent_fields,
)
from linkr_dagster.standardize.coordinates import join_degrees
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.organisations import standardize_web_domain
from linkr_dagster.standardize.placeholders import is_placeholder

# An `id` is one per entity. A `reference` is a code that an entity's records may share, but need not.
FeatureKind = Literal[
    "name",
    "legal_form",
    "street",
    "coordinates",
    "id",
    "reference",
    "bank",
    "domain",
    "email",
    "phone",
    "postcode",
    "city",
    "country",
    "parent",
    "other",
]
PHRASE_KINDS = ("name", "street")
_POOLED_TYPES: dict[FeatureKind, tuple[SemanticType, ...]] = {
    "phone": ("phone",),
    "domain": ("website", "email"),
    "email": ("email",),
    "bank": ("bank",),
    "postcode": ("postcode",),
    "city": ("city",),
    "country": ("country",),
}
_UNPOOLED_KINDS: dict[SemanticType, FeatureKind] = {"identity_number": "id", "account_number": "reference"}
_PLACEHOLDER_TYPES: dict[FeatureKind, SemanticType] = {
    "id": "identity_number",
    "reference": "identity_number",
    "bank": "bank",
    "email": "email",
    "phone": "phone",
}
_MAX_POOLED_FIELDS = 3
# The prior probability that unrelated records agree, which a large table's counts outweigh.
_PRIOR_U_PROBABILITIES = {
    "name": 1e-5,
    "street": 1e-4,
    "postcode": 2e-3,
    "city": 0.02,
    "other": 0.02,
    "legal_form": 0.2,
    "country": 0.5,
}
_PRIOR_RECORDS = 300
# Unrelated records seldom share these, so a value's count mostly reflects the size of its entity.
_MAX_U_PROBABILITIES = {"id": 1e-5, "bank": 1e-3, "domain": 1e-3, "email": 1e-3, "phone": 2e-3}
# An id, domain or phone that more distinct names share is a placeholder, a provider's or a switchboard's.
_MAX_DISTINCT_NAMES = 12
# A value is context from this many distinct names, as a factor's bank account is, or locations, as a chain's name is.
_MIN_CONTEXT_NAMES: dict[FeatureKind, int] = {"id": 5, "reference": 4, "bank": 4, "domain": 4, "email": 4, "phone": 4}
_MIN_CONTEXT_LOCATIONS: dict[FeatureKind, int] = {
    "name": MIN_CHAIN_LOCATIONS,
    "domain": 4,
    "email": 3,
    "phone": 3,
    "reference": 3,
}
# How far a value is shared. `Frequencies` omits the values with 1. An ambiguous one has several locations.
_CONTEXT, _EXCLUSIVE, _AMBIGUOUS = 0, 1, 2
# In nats. Minor features are often derived from the name, and a country from the city.
_MAX_INFORMATION: dict[FeatureKind, float] = {"other": 3, "country": 0.5}
_TYPO_PENALTY = 4
# Shorter codes are serial numbers, so a similar one is no typo.
_MIN_TAX_ID_LENGTH = 7
# A SIRET, CNPJ or GSTIN has at least 14 characters: the organisation's 8 or more, then its establishment's.
_MIN_ESTABLISHMENT_ID_LENGTH, _ID_ROOT_LENGTH = 14, 8


@dataclass(frozen=True)
class Feature:
    """A record may have a value in each of `fields`. A pair is compared by its best-agreeing two values."""

    kind: Annotated[FeatureKind, stored_as("kind")]
    fields: Annotated[tuple[str, ...], stored_as("fields")]
    # The fields that complete the first: a street's house number and unit, or a latitude's longitude.
    part_fields: Annotated[tuple[str, ...], stored_as("part_fields")] = ()

    @property
    def name(self) -> str:
        return f"{self.fields[0]} (domain)" if self.kind == "domain" else self.fields[0]

    def extract_values(self, standardized: pl.DataFrame) -> pl.Series:
        """Return the concatenation of the fields' columns."""
        columns = [standardized[field] for field in self.fields]
        for part in (standardized[field] for field in self.part_fields):
            columns[0] = (
                join_degrees(columns[0], part)
                if self.kind == "coordinates"
                else (columns[0] + " " + part).fill_null(columns[0])
            )
        if self.kind == "street":
            # A unit in an address line of its own is in every building.
            columns[1:] = [
                column.set(column.str.contains("^(?:apt|fl|bldg) |^[^ ]+$|^[^ ]+ fl$").fill_null(False), None)
                for column in columns[1:]
            ]
        values = pl.concat([column.alias("value") for column in columns])
        return standardize_web_domain(values) if self.kind == "domain" else values


def select_features(fields: tuple[Field, ...], standardized: pl.DataFrame) -> tuple[Feature, ...]:
    """Return the features, with the name first. A table without a name has none."""

    def list_fields(*semantic_types: SemanticType) -> tuple[str, ...]:
        return tuple(field.name for field in fields if field.semantic_type in semantic_types)

    def select_non_empty(column_name: str) -> tuple[str, ...]:
        return (column_name,) if standardized[column_name].count() else ()

    if not list_fields("organisation_name"):
        return ()
    name = list_name_fields(fields)[0].name
    longitude = list_fields("longitude")[:1]
    features = [
        Feature("name", (name, *select_non_empty(ALIAS_COLUMN.format(name)))),
        Feature(
            "street",
            list_fields("street")[:_MAX_POOLED_FIELDS],
            list_fields("street_number")[:1] + list_fields("unit")[:1],
        ),
        Feature("coordinates", list_fields("latitude")[:1], longitude)
        if longitude
        else Feature("coordinates", list_fields("coordinates")[:1]),
        *(
            Feature(kind, list_fields(*semantic_types)[:_MAX_POOLED_FIELDS])
            for kind, semantic_types in _POOLED_TYPES.items()
        ),
        Feature("legal_form", select_non_empty(LEGAL_FORM_COLUMN.format(name))),
        *(Feature("parent", (PARENT_COLUMN.format(field.name), name)) for field in list_parent_fields(fields)),
    ]
    features = [feature for feature in features if feature.fields]
    excluded_fields = {field for feature in features for field in (*feature.fields, *feature.part_fields)}
    excluded_fields.update(list_fields("ignore", "street_number", "region", "organisation_name"))
    return (
        *features,
        *(
            Feature(_UNPOOLED_KINDS.get(field.semantic_type, "other"), (field.name,))
            for field in fields
            if field.name not in excluded_fields
        ),
    )


@dataclass(frozen=True)
class RecordHashes:
    """For each record, a hash of its name and of its location that most misspellings leave equal. 0 is for null."""

    names: Hashes
    locations: Hashes

    @classmethod
    def from_features(cls, features: tuple[Feature, ...], standardized: pl.DataFrame) -> Self:
        def hash_non_null(values: pl.Series) -> Hashes:
            return values.hash().to_numpy() * values.is_not_null().to_numpy()

        locations = np.zeros(len(standardized), np.uint64)
        for kind in ("street", "coordinates", "postcode", "city"):
            if feature := next((feature for feature in features if feature.kind == kind), None):
                values = feature.extract_values(standardized).head(len(standardized))
                if kind == "street":
                    values = values.set(values.str.starts_with(PO_BOX).fill_null(False), None)
                    values = values.str.extract("[0-9]+", 0).fill_null(values.str.head(6))
                elif kind == "coordinates":
                    values = values.str.replace_all(r"(\.[0-9]{2})[0-9]*", "${1}")
                locations = hash_non_null(values)
                break
        return cls(hash_non_null(standardized[features[0].fields[0]].str.head(3)) if features else locations, locations)


def _classify_sharing(kind: FeatureKind, codes: Ints, counts: Ints, record_hashes: RecordHashes) -> Ints:
    """Return, for each value, whether the names and locations of its records show that entities share it."""

    def count_distinct(hashes: Hashes, min_count: int) -> Ints:
        indexes = np.flatnonzero(np.append(counts >= min_count, False)[codes])
        occurrences = pl.DataFrame({"code": codes[indexes], "hash": hashes[indexes % len(hashes)]})
        return np.bincount(occurrences.filter(pl.col("hash") > 0).unique()["code"].to_numpy(), minlength=len(counts))

    sharing = np.full(len(counts), _EXCLUSIVE)
    if min_count := _MIN_CONTEXT_LOCATIONS.get(kind):
        can_be_ambiguous = kind in ("name", "domain")
        location_counts = count_distinct(record_hashes.locations, 2 if can_be_ambiguous else min_count)
        sharing[(location_counts > 1) & can_be_ambiguous] = _AMBIGUOUS
        sharing[location_counts >= min_count] = _CONTEXT
    if min_count := _MIN_CONTEXT_NAMES.get(kind):
        sharing[count_distinct(record_hashes.names, min_count) >= min_count] = _CONTEXT
    return sharing


@dataclass(frozen=True)
class FeatureCounts:
    """A feature's training frequencies. A value with a count of 0 is treated as null."""

    values: Frequencies
    words: Frequencies
    # The values that are `_CONTEXT` or `_AMBIGUOUS`, with that constant as their count.
    context: Frequencies

    @classmethod
    def from_codes(cls, feature: Feature, vocabulary: Vocabulary, codes: Ints, record_hashes: RecordHashes) -> Self:
        values, counts = vocabulary.values, np.bincount(codes[codes >= 0], minlength=len(vocabulary.values))
        placeholder_mask = is_placeholder(values, _PLACEHOLDER_TYPES.get(feature.kind, "text")).to_numpy().copy()
        if feature.kind in _MAX_U_PROBABILITIES and len(counts):
            # 123456789 is often a placeholder, but not if its records are mostly one organisation.
            is_sequence = placeholder_mask & values.str.contains("123456789|987654321").to_numpy()
            checked_indexes = np.flatnonzero((codes >= 0) & (is_sequence | (counts > _MAX_DISTINCT_NAMES))[codes])
            occurrences = pl.DataFrame(
                {
                    "code": codes[checked_indexes],
                    "name_prefix": record_hashes.names[checked_indexes % len(record_hashes.names)],
                }
            )
            grouped = occurrences.group_by("code", "name_prefix").len().group_by("code")
            code, name_counts, top_share = (
                column.to_numpy() for column in grouped.agg(names=pl.len(), top=pl.max("len") / pl.sum("len"))
            )
            placeholder_mask[code] = np.where(
                is_sequence[code],
                top_share <= 0.5,
                placeholder_mask[code] | ((name_counts > _MAX_DISTINCT_NAMES) & (top_share < 0.3)),
            )
        counts[placeholder_mask] = 0
        words = split_words(values.filter(~placeholder_mask) if feature.kind in PHRASE_KINDS else values.clear())[2]
        word_counts = (
            words.alias("value").value_counts(name="count").filter(pl.col("count") > 1).cast({"count": pl.Int64})
        )
        table = pl.DataFrame({"value": values, "count": counts}).filter(pl.col("count") != 1)
        sharing = _classify_sharing(feature.kind, codes, counts, record_hashes)
        context = pl.DataFrame({"value": values, "count": sharing}).filter(pl.col("count") != _EXCLUSIVE)
        return cls(
            Frequencies(table, int(counts.sum())), Frequencies(word_counts, len(values)), Frequencies(context, 0)
        )


@dataclass(frozen=True)
class FeatureColumn:
    """One encoded feature of a frame. `codes` has a row for each of its fields, with -1 for null."""

    kind: FeatureKind
    vocabulary: Vocabulary
    codes: Ints
    # For each value: the information in agreeing on it, in nats. The last entry is for -1.
    log_inverse_u: Floats
    is_context: Bools
    is_exclusive: Bools
    phrases: Phrases | None
    is_po_box: Bools | None
    degrees: Floats | None

    @classmethod
    def from_codes(cls, feature: Feature, counts: FeatureCounts, vocabulary: Vocabulary, codes: Ints) -> Self:
        value_counts = counts.values.look_up_counts(vocabulary)
        expected = _PRIOR_RECORDS * _PRIOR_U_PROBABILITIES.get(feature.kind, 1e-6) + 0.3
        log_inverse_u = -np.log(
            (np.maximum(value_counts - 2, 0) + expected) / (counts.values.total_count + _PRIOR_RECORDS)
        )
        log_inverse_u = np.maximum(log_inverse_u, -np.log(_MAX_U_PROBABILITIES.get(feature.kind, 1)))
        codes = np.where(np.append(value_counts > 0, False)[codes], codes, -1).reshape(len(feature.fields), -1)
        if feature.kind in ("id", "reference", "phone"):
            vocabulary.cache_arrays("digits")
        values, kind = vocabulary.values, feature.kind
        sharing = np.append(counts.context.look_up_counts(vocabulary), np.int32(_EXCLUSIVE))
        return cls(
            kind,
            vocabulary,
            codes,
            np.append(log_inverse_u, 0),
            sharing == _CONTEXT,
            sharing == _EXCLUSIVE,
            Phrases.from_values(values, counts.words, is_name=kind == "name") if kind in PHRASE_KINDS else None,
            values.str.starts_with(PO_BOX).to_numpy() if kind == "street" else None,
            parse_degrees(values) if kind == "coordinates" else None,
        )

    def compare_pairs(self, pairs: Pairs) -> tuple[Ints, Floats]:
        """Return each pair's comparison level, and its shared information in nats."""
        levels, log_inverse_u = np.full(len(pairs), MISSING, np.int8), np.zeros(len(pairs))
        if self.kind == "parent":
            levels[self._is_parent(pairs.left, pairs.right) | self._is_parent(pairs.right, pairs.left)] = DIFFERENT
            return levels, log_inverse_u
        is_final = np.zeros(len(pairs), bool)
        for left_slot, right_slot in product(range(len(self.codes)), repeat=2):
            left_codes, right_codes = self.codes[left_slot][pairs.left], self.codes[right_slot][pairs.right]
            non_null = np.flatnonzero((left_codes | right_codes) >= 0)
            field_levels, shared_weight = self._compare_codes(left_codes[non_null], right_codes[non_null])
            if left_slot == right_slot == 0:
                levels[non_null], log_inverse_u[non_null] = field_levels, shared_weight
                if self.kind == "name":
                    # Affiliates may share an alias.
                    is_final = (levels == AFFILIATE_WORD) | (levels == DIFFERENT_NUMBER)
                continue
            if self.kind == "name" and left_slot == right_slot:
                # Franchisees trade under one name.
                field_levels = np.minimum(field_levels, SUBSET)
            is_better = (field_levels > levels[non_null]) | (
                (field_levels == levels[non_null]) & (shared_weight > log_inverse_u[non_null])
            )
            is_better &= ~is_final[non_null]
            levels[non_null[is_better]] = field_levels[is_better]
            log_inverse_u[non_null[is_better]] = shared_weight[is_better]
        return levels, log_inverse_u

    def has_exclusive_value(self, pairs: Pairs, allow_ambiguous: bool) -> Bools:
        """Return whether each pair's records have an equal value that is not context."""
        left, right = self.codes[:, pairs.left], self.codes[:, pairs.right]
        is_exclusive = ~self.is_context[left] if allow_ambiguous else self.is_exclusive[left]
        return ((left[:, None] == right).any(axis=1) & (left >= 0) & is_exclusive).any(axis=0)

    def decode_values(self, positions: Ints) -> pl.Series:
        codes = [pl.Series(row[positions]) for row in self.codes]
        texts = pl.DataFrame(
            {
                str(index): self.vocabulary.values.gather(field_codes.set(field_codes < 0, None))
                for index, field_codes in enumerate(codes)
            }
        )
        return texts.select(pl.concat_str(pl.all(), separator=" / ", ignore_nulls=True).replace("", None)).to_series()

    def _is_parent(self, positions: Ints, child_positions: Ints) -> Bools:
        """Whether each record's name is the child's parent name. A group's root may be its own parent."""
        parents, names = self.codes
        child_parents = parents[child_positions]
        return (child_parents >= 0) & (child_parents == names[positions]) & (child_parents != names[child_positions])

    def _compare_codes(self, left_codes: Ints, right_codes: Ints) -> tuple[Ints, Floats]:
        if self.degrees is not None:
            return compare_positions(self.degrees[:, left_codes], self.degrees[:, right_codes])
        levels = np.where(left_codes == right_codes, EQUAL, DIFFERENT).astype(np.int8)
        log_inverse_u, unequal = (
            np.minimum(self.log_inverse_u[left_codes], self.log_inverse_u[right_codes]),
            np.flatnonzero(left_codes != right_codes),
        )
        if self.phrases and len(unequal):
            levels[unequal], shared_weight = self.phrases.compare_values(left_codes[unequal], right_codes[unequal])
            # A typo is no rarer than either spelling, and many unrelated values are one edit apart.
            length_differences = self.phrases.lengths[left_codes[unequal]] - self.phrases.lengths[right_codes[unequal]]
            is_abbreviated = (levels[unequal] == TYPO) & (np.abs(length_differences) > 1)
            max_weight = log_inverse_u[unequal] - ((levels[unequal] != EQUAL) & ~is_abbreviated)
            log_inverse_u[unequal] = np.minimum(shared_weight - (levels[unequal] < TYPO), max_weight)
            if self.is_po_box is not None:
                # An organisation has a post office box in addition to its street address.
                levels[self.is_po_box[left_codes] != self.is_po_box[right_codes]] = MISSING
        elif self.kind in ("id", "reference", "phone") and len(unequal):
            changed_digits = (
                self.vocabulary.packed_suffixes[left_codes[unequal]]
                ^ self.vocabulary.packed_suffixes[right_codes[unequal]]
            )
            changed_digits |= changed_digits >> 1
            changed_digits = (changed_digits | changed_digits >> 2) & 0x111111111111111
            lowest_bit = changed_digits & -changed_digits
            # One digit, or two adjacent ones. Numbers are issued sequentially, so this is much weaker evidence.
            typo_indexes = unequal[(changed_digits == lowest_bit) | (changed_digits == lowest_bit * 17)]
            typo_indexes = typo_indexes[self._are_long(left_codes[typo_indexes], right_codes[typo_indexes])]
            if self.kind == "id":
                # One organisation's establishments have similar ids, so `_compare_id_parts` compares those.
                lengths = self.vocabulary.shapes.length[left_codes[typo_indexes]]
                left_roots, right_roots = (
                    self.vocabulary.prefixes.gather(codes[typo_indexes]).str.head(_ID_ROOT_LENGTH)
                    for codes in (left_codes, right_codes)
                )
                has_other_root = (left_roots != right_roots).to_numpy()
                typo_indexes = typo_indexes[(lengths < _MIN_ESTABLISHMENT_ID_LENGTH) | has_other_root]
            levels[typo_indexes], log_inverse_u[typo_indexes] = TYPO, log_inverse_u[typo_indexes] - _TYPO_PENALTY
            if self.kind == "phone":
                # A head office's number does not contradict a direct line.
                levels[(levels == DIFFERENT) & (self.is_context[left_codes] != self.is_context[right_codes])] = MISSING
            else:
                different = np.flatnonzero(levels == DIFFERENT)
                levels[different] = self._compare_id_parts(left_codes[different], right_codes[different])
                log_inverse_u[different] -= _TYPO_PENALTY
        return levels, log_inverse_u.clip(0, _MAX_INFORMATION.get(self.kind))

    def _are_long(self, left_codes: Ints, right_codes: Ints) -> Bools:
        lengths = self.vocabulary.shapes.length
        return np.minimum(lengths[left_codes], lengths[right_codes]) >= _MIN_TAX_ID_LENGTH

    def _compare_id_parts(self, left_codes: Ints, right_codes: Ints) -> Ints:
        """Return `TYPO` if one id is part of the other, `MISSING` if they have one root, and otherwise `DIFFERENT`."""
        lengths = self.vocabulary.shapes.length[left_codes], self.vocabulary.shapes.length[right_codes]
        is_establishment = np.minimum(*lengths) >= _MIN_ESTABLISHMENT_ID_LENGTH
        indexes = np.flatnonzero(
            ((lengths[0] != lengths[1]) | is_establishment) & self._are_long(left_codes, right_codes)
        )
        left, right = (self.vocabulary.prefixes.gather(codes[indexes]) for codes in (left_codes, right_codes))
        has_same_root = (left.str.head(_ID_ROOT_LENGTH) == right.str.head(_ID_ROOT_LENGTH)).to_numpy()
        is_subsequence = count_edits(left, right) == np.abs(lengths[0] - lengths[1])[indexes]
        levels = np.full(len(left_codes), DIFFERENT, np.int8)
        levels[indexes] = np.select([is_subsequence, has_same_root], [TYPO, MISSING], DIFFERENT)
        return levels


def encode_feature(feature: Feature, standardized: pl.DataFrame) -> tuple[Vocabulary, Ints]:
    return encode_column(feature.extract_values(standardized))
