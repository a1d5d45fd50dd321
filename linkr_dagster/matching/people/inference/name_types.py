"""Which part of a name each name column holds, inferred from its values and those of the other columns."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from linkr_dagster.matching.people.inference.field_sampling import (
    FROM_HEADER,
    NO_ROLE,
    change_type,
    compute_share,
    sample_folded_values,
)
from linkr_dagster.matching.people.inference.headers import extract_qualifiers, find_party, is_typed_by_header
from linkr_dagster.matching.people.inference.name_columns import (
    NAME_TYPES,
    SUBSTITUTED_TYPES,
    is_alternative,
    is_second_family_name,
)
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.inference import infer_header_type
from linkr_dagster.standardize.person_names import PATRONYMIC
from linkr_dagster.standardize.vocabularies import load_given_names
from linkr_dagster.standardize.wordlists import build_word_pattern

_SUBSTITUTES = tuple(substitute for _, substitute in SUBSTITUTED_TYPES)
# The mean number of words in a column of whole names is at least this, and that of name parts is less.
_MIN_FULL_NAME_WORD_COUNT = 1.85
_MIN_REPEATED_SHARE = 0.3


def refine_name_type(data: pl.DataFrame, field: Field, fields: Sequence[Field]) -> Field:
    """In many languages one word heads a whole name, or the part of it that no other column holds."""
    if field.semantic_type not in (*NAME_TYPES, *_SUBSTITUTES, "text", "city"):
        return field
    values = sample_folded_values(data, field)
    if compute_share(values.str.contains(f"^(?:{build_word_pattern('name_particles')}\\b[ ']*|t)+$")) > 0.8:
        return change_type(field, "ignore", NO_ROLE)
    other_names = [
        other
        for other in fields
        if other != field
        and other.semantic_type in (*NAME_TYPES, *_SUBSTITUTES)
        and not find_party(other.name)
        and not is_alternative(data[field.name], [data[other.name]])
    ]
    headed_types = {other.semantic_type for other in other_names if is_typed_by_header(other)}
    for main_type, substitute in SUBSTITUTED_TYPES:
        if field.semantic_type == substitute and not headed_types & {main_type, "full_name"}:
            return change_type(field, main_type, field.reason)
    qualifiers = extract_qualifiers(field.name)
    sibling_parts = {"given_name", "family_name"}.intersection(
        other.semantic_type
        for other in other_names
        if is_typed_by_header(other) and extract_qualifiers(other.name) == qualifiers
    )
    header_type = infer_header_type(field.name)
    has_several_words = compute_share(values.str.count_matches("[^ ]+")) >= _MIN_FULL_NAME_WORD_COUNT
    if header_type == "full_name" and len(sibling_parts) == 1 and not has_several_words:
        return change_type(field, "family_name" if "given_name" in sibling_parts else "given_name", FROM_HEADER)
    if has_several_words and not sibling_parts:
        is_headed_as_part = header_type in ("given_name", "family_name") and field.semantic_type in NAME_TYPES
        if is_headed_as_part or (header_type == "full_name" and not other_names and not qualifiers):
            return change_type(field, "full_name", FROM_HEADER)
    return field


def ignore_repeated_name(data: pl.DataFrame, field: Field, own_names: Sequence[Field]) -> Field:
    """A column that often equals the subject's name, as a birth name does, names no other party.

    Relatives have the same family name, so that one shows nothing.
    """
    for own_name in own_names if field not in own_names and not is_second_family_name(field) else ():
        if own_name.semantic_type == field.semantic_type != "family_name":
            is_equal = (data[field.name] == data[own_name.name]).drop_nulls()
            if compute_share(is_equal) > _MIN_REPEATED_SHARE and not find_party(field.name):
                return change_type(field, "ignore", f"it often repeats {own_name.name}")
    return field


def infer_name_order(data: pl.DataFrame, field: Field) -> Field:
    """Set `family_name_first` where given names and patronymics stand last far more often than first."""
    if field.semantic_type != "full_name":
        return field
    names = sample_folded_values(data, field)
    names = names.filter(~names.str.contains(","))
    is_given_first = names.str.extract("^([a-z]+) ").is_in(load_given_names()) | names.str.contains(f" {PATRONYMIC} ")
    is_given_last = names.str.extract(" ([a-z]+)$").is_in(load_given_names())
    is_given_last |= names.str.contains(f" [a-z]+ {PATRONYMIC}$")
    return replace(field, family_name_first=int(is_given_last.sum()) > 2 * int(is_given_first.sum()) + 2)
