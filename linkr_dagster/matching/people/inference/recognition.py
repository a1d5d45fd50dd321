"""Whether the records of a table are people, rather than things that only mention one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.matching.people.inference.name_columns import is_alternative
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.inference import infer_header_type, normalize_header
from linkr_dagster.standardize.organisations import has_legal_form
from linkr_dagster.standardize.sampling import sample_positions
from linkr_dagster.standardize.values import (
    fold_to_ascii,
    move_family_name_last,
    normalize_full_name,
    standardize_values,
)
from linkr_dagster.standardize.vocabularies import load_given_names
from linkr_dagster.standardize.wordlists import build_word_pattern, load_words

_SAMPLE_SIZE = 1000
# With fewer values than this, the absence of any listed name is no evidence.
_MIN_VALUE_COUNT = 20
_NAME_TYPES = ("given_name", "family_name", "full_name")
_CONTACT_TYPES = ("email", "phone", "street", "identity_number")
_THIRD_PARTY_HEADER = re.compile(
    "(?:^|_)(?:contact|attn|attention|owner|manager|director|ceo|rep|buyer|authors?|editors?|artists?|composer"
    "|ansprechpartner|kontakt|contacto|interlocuteur|referente|contactpersoon)(?:_|$)"
)
_NON_PERSON_HEADER = re.compile(
    "(?:^|_)(?:supplier|vendor|company|firma?|business|org|organi[sz]ation|lieferant|store|restaurant|school"
    "|product|item|title|song|track|album|brand)(?:_name)?$"
)
_PERSON_ATTRIBUTE_HEADER = re.compile("employer|job|occupation|note|comment|remark")


@dataclass(frozen=True)
class TextProfile:
    """Statistics of a sample of a text column. The shares are of its non-null values."""

    field: Field
    has_value: pl.Series
    distinct_count: int
    mean_word_count: float
    # The shares that have the pattern of a full name, a listed name, a word that no name has, non-Latin letters
    # and a legal form.
    name_pattern_share: float
    listed_name_share: float
    organisation_share: float
    non_latin_share: float
    legal_form_share: float

    @property
    def header(self) -> str:
        return normalize_header(self.field.name)


def profile_text_columns(data: pl.DataFrame, fields: tuple[Field, ...]) -> list[TextProfile]:
    rows = data[sample_positions(len(data), _SAMPLE_SIZE)]
    profiles = []
    for field in fields:
        if field.semantic_type not in (*_NAME_TYPES, "text", "organisation_name") or not rows[field.name].count():
            continue
        raw_values = _strip_partners(rows[field.name].drop_nulls().str.head(200))
        names = standardize_values(move_family_name_last(raw_values), normalize_full_name).fill_null("")
        name_words = names.str.split(" ")
        is_organisation = names.str.contains(
            rf"\b(?:{build_word_pattern('organisation_words')}|{build_word_pattern('not_in_names')})\b"
        ) | raw_values.str.contains("&")
        is_company = has_legal_form(fold_to_ascii(raw_values))
        is_organisation |= is_company
        is_listed = pl.element().is_in([*load_given_names(), *load_words("family_names")])
        shares = (
            name_words.list.len(),
            name_words.list.len().is_between(2, 5) & ~is_organisation & ~raw_values.str.contains("[0-9]|,.*,"),
            name_words.list.eval(is_listed).list.any(),
            is_organisation,
            raw_values.str.contains(r"[\p{L}&&\P{Latin}]"),
            is_company,
        )
        means = (float(share.cast(pl.Float64).sum()) / len(names) for share in shares)
        profiles.append(TextProfile(field, rows[field.name].is_not_null(), names.n_unique(), *means))
    return profiles


def _strip_partners(names: pl.Series) -> pl.Series:
    """Reduce `Mr & Mrs A Maas` and `Ann and Joren Maas` to one name, since a conjunction implies an organisation."""
    first_words = fold_to_ascii(names).str.extract(r"^([a-z]+)[. ]*(?:&|\band\b)")
    is_couple = first_words.is_in([*load_given_names(), *load_words("titles")]).fill_null(False)
    return names.str.replace(r"(?i)^.*?(?:&|\band\b) *", "").zip_with(is_couple, names)


def is_person_name_column(
    column: TextProfile, fields: tuple[Field, ...], configured_types: Mapping[str, SemanticType]
) -> bool:
    field, semantic_types = column.field, {field.semantic_type for field in fields}
    if field.name in configured_types:
        return field.semantic_type in _NAME_TYPES
    if field.semantic_type in ("given_name", "family_name"):
        has_matching_header = infer_header_type(field.name) == field.semantic_type
        # Months and colours pass for names, but there are few of them.
        return column.organisation_share < 0.3 and (
            has_matching_header or column.distinct_count > min(column.has_value.sum() / 10, 30)
        )
    has_personal_fields = bool(semantic_types & {"birth_date", "sex"})
    if field.semantic_type == "full_name":
        if not has_personal_fields and column.organisation_share > max(0.2, column.listed_name_share):
            return False
        return column.organisation_share < (0.7 if has_personal_fields else 0.4) and column.name_pattern_share > 0.25
    if (
        column.name_pattern_share < 0.75
        or column.organisation_share > 0.1
        or infer_header_type(field.name) not in (None, "full_name")
    ):
        return False
    if _NON_PERSON_HEADER.search(column.header) or _PERSON_ATTRIBUTE_HEADER.search(column.header):
        return False
    is_only_text_column = (
        semantic_types <= {"text", "ignore"} and sum(other_field.semantic_type == "text" for other_field in fields) == 1
    )
    may_be_unlisted = (
        column.non_latin_share > 0.5 or column.has_value.sum() < _MIN_VALUE_COUNT or column.name_pattern_share > 0.95
    )
    return (
        column.listed_name_share > 0.35
        or has_personal_fields
        or (may_be_unlisted and (is_only_text_column or bool(semantic_types & {*_CONTACT_TYPES, "date", "city"})))
    )


def infer_additional_name_types(
    data: pl.DataFrame, fields: tuple[Field, ...], configured_types: Mapping[str, SemanticType]
) -> dict[str, SemanticType]:
    """Infer the text columns that hold the record's own name: unlisted, in another script, or an organisation's."""
    name_columns = [
        data[field.name] for field in fields if field.semantic_type in _NAME_TYPES and data[field.name].count()
    ]
    untyped_fields = (field for field in fields if field.semantic_type == "text" and field.name not in configured_types)
    candidate_fields = tuple(field for field in untyped_fields if is_alternative(data[field.name], name_columns))
    name_types: dict[str, SemanticType] = {}
    for column in sorted(profile_text_columns(data, candidate_fields), key=lambda column: -column.has_value.sum()):
        name = column.field.name
        if not is_alternative(data[name], name_columns):
            continue
        if is_person_name_column(column, fields, configured_types):
            name_types[name] = "full_name"
        elif name_columns and (column.organisation_share > 0.3 or _NON_PERSON_HEADER.search(column.header)):
            name_types[name] = "organisation_name"
        else:
            continue
        name_columns.append(data[name])
    return name_types


def is_people_table(
    data: pl.DataFrame, fields: tuple[Field, ...], configured_types: Mapping[str, SemanticType]
) -> bool:
    columns = profile_text_columns(data, fields)
    names = [column for column in columns if is_person_name_column(column, fields, configured_types)]
    others = [column for column in columns if not any(column is name for name in names)]
    semantic_types = {field.semantic_type for field in fields}
    has_birth_date = any(
        field.semantic_type == "birth_date"
        and (field.name in configured_types or infer_header_type(field.name) == "birth_date")
        for field in fields
    )
    if names and not semantic_types.intersection(_CONTACT_TYPES) and _has_rows_of_other_things(names, others):
        return False
    if has_birth_date or (names and "sex" in semantic_types):
        return True
    if not names:
        # Contact details alone are assumed to be people's. Without even those, this scorer reports what is missing.
        return not others and "website" not in semantic_types
    has_name = (
        pl.DataFrame({name.field.name: name.has_value for name in names}).select(pl.any_horizontal("*")).to_series()
    )
    if has_name.sum() < 0.2 * len(has_name) and others:
        return False
    return not any(_is_subject(other, names, has_name, fields) for other in others)


def _has_rows_of_other_things(names: list[TextProfile], others: list[TextProfile]) -> bool:
    """Whether many records have no person's name but a title, on which the person profile has no evidence."""
    is_nameless = (
        pl.DataFrame({name.field.name: name.has_value for name in names}).select(~pl.any_horizontal("*")).to_series()
    )

    def is_title(other: TextProfile) -> bool:
        nameless_count = (other.has_value & is_nameless).sum()
        # Fewer rows suffice if the column is never filled beside a person's name, unlike an occupation.
        is_exclusive = other.mean_word_count > 1.5 and nameless_count > 0.98 * int(other.has_value.sum())
        min_count = max(0.05 * len(is_nameless), _MIN_VALUE_COUNT)
        has_person_names = other.name_pattern_share > 0.75 or other.non_latin_share > 0.5
        return nameless_count > 0.3 * len(is_nameless) or (
            is_exclusive and not has_person_names and nameless_count > min_count
        )

    return any(not _names_organisations(other) and is_title(other) for other in others)


def _names_organisations(column: TextProfile) -> bool:
    """Titles share words such as `the` and `of` with organisations' names, but have no legal forms."""
    has_matching_header = not set(column.header.split("_")).isdisjoint(load_words("organisation_headers"))
    return column.legal_form_share > 0.1 or (has_matching_header and column.organisation_share >= 0.5)


def _is_subject(other: TextProfile, names: list[TextProfile], has_name: pl.Series, fields: tuple[Field, ...]) -> bool:
    """Whether a column names what the record is about, and the person is only its contact, author or artist."""
    # If records have only one of the two names, the table mixes people and organisations.
    if 10 * (other.has_value & has_name).sum() < 7 * has_name.sum() or _PERSON_ATTRIBUTE_HEADER.search(other.header):
        return False
    if 2 * has_name.sum() < other.has_value.sum():
        return True
    is_organisation = other.field.semantic_type == "organisation_name" or other.organisation_share > 0.3
    is_non_person = bool(_NON_PERSON_HEADER.search(other.header)) or infer_header_type(other.field.name) == "full_name"
    distinct_name_count = max(name.distinct_count for name in names)
    if all(_THIRD_PARTY_HEADER.search(name.header) for name in names):
        return (is_organisation or is_non_person) and other.distinct_count > 0.5 * distinct_name_count
    if {"given_name", "family_name"} <= {
        name.field.semantic_type for name in names
    } or other.distinct_count < 0.8 * distinct_name_count:
        return False
    if not any(field.semantic_type in _CONTACT_TYPES for field in fields):
        has_matching_header = any(infer_header_type(name.field.name) in _NAME_TYPES for name in names)
        return not has_matching_header and (is_organisation or is_non_person or other.mean_word_count > 1.5)
    # A list of contacts starts with the person, and a list of organisations with the organisation.
    return (is_organisation or is_non_person) and fields.index(other.field) < min(
        fields.index(name.field) for name in names
    )
