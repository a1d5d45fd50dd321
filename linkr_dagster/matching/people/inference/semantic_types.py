"""The semantic type of each column of a table of people. A column with no role in the profile is ignored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import cast

import polars as pl

from linkr_dagster.config.semantic_types import SURVIVORSHIP_GROUPS, SemanticType
from linkr_dagster.executors import select_executor
from linkr_dagster.matching.people.inference.column_statistics import ColumnStatistics
from linkr_dagster.matching.people.inference.field_sampling import (
    FROM_HEADER,
    FROM_VALUES,
    change_type,
    compute_share,
    sample_folded_values,
)
from linkr_dagster.matching.people.inference.headers import find_personal_type
from linkr_dagster.matching.people.inference.learned_types import learn_type
from linkr_dagster.matching.people.inference.name_columns import select_own_names
from linkr_dagster.matching.people.inference.name_types import ignore_repeated_name, infer_name_order, refine_name_type
from linkr_dagster.matching.people.inference.parties import exclude_other_party
from linkr_dagster.matching.people.inference.recognition import infer_additional_name_types
from linkr_dagster.standardize.fields import Field, IgnoreReason, infer_date_order
from linkr_dagster.standardize.inference import UNIT_PATTERN
from linkr_dagster.standardize.person_names import infer_sex_from_title

# The pattern that most values must match before a header's semantic type is believed. Names match the default.
_VALUE_PATTERNS = {
    "age": r"^[0-9]{1,3}(?:\.0)?$",
    "birth_date": "[0-9]{2}.*[0-9]{2}",
    "birth_day": r"^[0-9]{1,2}(?:\.0)?$",
    "birth_month": r"^(?:[0-9]{1,2}(?:\.0)?|[a-z.]+)$",
    "identity_number": "[0-9]{3}",
    "phone": "(?:[0-9][^a-z0-9]*){6}",
    "context": "[a-z0-9]{3}",
    "street": "[a-z]{3}",
    "postcode": "[0-9]{2}",
}
_NAME_PATTERN = "^[^0-9@]+$"
# `Company Phone` is a phone.
_CONTACT_TYPES = (*SURVIVORSHIP_GROUPS["address"], "phone", "email", "organisation_name")


def infer_semantic_types(
    data: pl.DataFrame, fields: tuple[Field, ...], configured_types: Mapping[str, SemanticType]
) -> tuple[Field, ...]:
    """Return `fields` with the types that the person profile reads. A type in `configured_types` is never changed."""

    def apply_step(step: Callable[[Field], Field]) -> tuple[Field, ...]:
        return tuple(
            select_executor(len(data))(lambda field: field if field.name in configured_types else step(field), fields)
        )

    name_types = infer_additional_name_types(data, fields, configured_types)
    fields = apply_step(
        lambda field: _apply_patterns(
            data, replace(field, semantic_type=name_types.get(field.name, field.semantic_type))
        )
    )
    fields = apply_step(lambda field: refine_name_type(data, field, fields))
    fields = tuple(_infer_sex_coding(data, infer_name_order(data, field)) for field in fields)
    own_names = select_own_names(data, fields)
    fields = apply_step(lambda field: ignore_repeated_name(data, field, own_names))
    fields = apply_step(lambda field: exclude_other_party(field, fields, own_names))
    statistics = ColumnStatistics(data, own_names, fields)
    fields = apply_step(lambda field: learn_type(data, field, fields, statistics))
    return apply_step(lambda field: _drop_redundant_age(field, fields))


def _apply_patterns(data: pl.DataFrame, field: Field) -> Field:
    """Apply the patterns of headers and values that are particular to people."""
    if field.ignore_reason is IgnoreReason.BLANK or field.semantic_type == "email":
        return field
    header_type, values = cast(SemanticType | None, find_personal_type(field.name)), sample_folded_values(data, field)
    if field.semantic_type == "ignore" and header_type != "age":
        # Which of two columns was ignored for repeating the other depends on their order. As a set, both count.
        return change_type(field, "email", FROM_VALUES) if compute_share(values.str.contains(".@.")) > 0.5 else field
    if field.semantic_type == "street" and compute_share(values.str.contains(UNIT_PATTERN)) > 0.8:
        return change_type(field, "unit", FROM_VALUES)
    is_title = infer_sex_from_title(values).is_not_null() & (values.str.count_matches("[^ ]+") <= 2)
    if field.semantic_type in ("category", "text", "sex") and compute_share(is_title) > 0.4:
        return change_type(field, "salutation", FROM_VALUES)
    if header_type is None or (header_type == "context" and field.semantic_type in _CONTACT_TYPES):
        return field
    if compute_share(values.str.contains(_VALUE_PATTERNS.get(header_type, _NAME_PATTERN))) < 0.7:
        return field
    if header_type == "birth_date":
        return Field(field.name, header_type, FROM_HEADER, *infer_date_order(data, field.name))
    return change_type(field, header_type, FROM_HEADER)


def _infer_sex_coding(data: pl.DataFrame, field: Field) -> Field:
    if field.semantic_type != "sex":
        return field
    values = sample_folded_values(data, field)
    return replace(field, m_is_female=min(compute_share(values == code) for code in "hm") > 0.1)


def _drop_redundant_age(field: Field, fields: Sequence[Field]) -> Field:
    """An age is comparable with a birth date only if it is known when it was recorded."""
    semantic_types = {other.semantic_type for other in fields}
    if field.semantic_type == "age" and "birth_date" in semantic_types and "age_date" not in semantic_types:
        return change_type(field, "ignore", "the birth date replaces it")
    return field
