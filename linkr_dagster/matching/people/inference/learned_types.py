"""The semantic types that follow from who shares a column's values: personal, context, or no evidence."""

from collections.abc import Sequence

import polars as pl

from linkr_dagster.matching.people.inference.column_statistics import ColumnStatistics
from linkr_dagster.matching.people.inference.field_sampling import (
    FROM_VALUES,
    NO_ROLE,
    change_type,
    compute_share,
    sample_folded_values,
)
from linkr_dagster.matching.people.inference.headers import is_typed_by_header
from linkr_dagster.matching.people.inference.name_columns import NAME_TYPES, is_alternative
from linkr_dagster.standardize.fields import Field, infer_date_order
from linkr_dagster.standardize.inference import normalize_header
from linkr_dagster.standardize.organisations import has_legal_form

_MIN_PAIR_COUNT = 5
# At this rate ten people hold each value. It marks a branch or a batch, and says nothing about a pair.
_MAX_SHARED_RATE = 0.9
_MIN_CONTEXT_SHARED_RATE = 0.6
_MIN_SHARING_RECORD_COUNT = 100
# Of the certain matches, at least this share agree on a personal value.
_MIN_PERSONAL_AGREEMENT = 0.65
# Typos and nicknames make some records of one person conflict. Beyond these rates, the value is several people's.
_MAX_PERSONAL_CONFLICT_RATE, _MAX_ACCOUNT_CONFLICT_RATE = 0.25, 0.6
_SHARED_BY_MANY, _SHARED_BY_SEVERAL = "many people share each of its values", "several people share its values"
_PERSONAL, _EMPLOYER = "one person's records agree on it", "it is an employer"


def learn_type(data: pl.DataFrame, field: Field, fields: Sequence[Field], statistics: ColumnStatistics) -> Field:
    match field.semantic_type:
        case "date" | "birth_date":
            return _learn_date_type(data, field, fields, statistics)
        case "phone" if not is_typed_by_header(field) and not _has_phone_format(data, field):
            return _learn_identifier_type(data, field, fields, statistics)
        case "email" | "phone" | "street":
            sharing = statistics.measure_sharing(field)
            if sharing.shared_rate > _MAX_SHARED_RATE and sharing.record_count > _MIN_SHARING_RECORD_COUNT:
                return change_type(field, "ignore", _SHARED_BY_MANY)
            if (
                field.semantic_type != "street"
                and sharing.shared_rate > _MIN_CONTEXT_SHARED_RATE
                and not is_typed_by_header(field)
            ):
                return change_type(field, "context", _SHARED_BY_SEVERAL)
        case "organisation_name":
            if not is_alternative(
                data[field.name], [data[other.name] for other in fields if other.semantic_type in NAME_TYPES]
            ):
                return change_type(field, "context", _EMPLOYER)
        case "postcode" | "city" if not is_typed_by_header(field):
            if "id" in normalize_header(field.name).split("_") or not _is_only_candidate(
                data, field, field.semantic_type, fields
            ):
                return _learn_identifier_type(data, field, fields, statistics)
        case "text" | "number" | "identity_number" if not is_typed_by_header(field) and _has_phone_format(data, field):
            return learn_type(data, change_type(field, "phone", FROM_VALUES), fields, statistics)
        case "text" if _has_street_format(data, field) and _is_only_candidate(data, field, "street", fields):
            return learn_type(data, change_type(field, "street", FROM_VALUES), fields, statistics)
        case "identity_number" | "bank" | "number" | "text":
            return _learn_identifier_type(data, field, fields, statistics)
        case "category" | "website":
            return change_type(field, "ignore", NO_ROLE)
    return field


def _is_only_candidate(data: pl.DataFrame, field: Field, semantic_type: str, fields: Sequence[Field]) -> bool:
    """Whether the records of `field` have no column whose header gives it `semantic_type`."""
    headed = [
        data[other.name] for other in fields if other.semantic_type == semantic_type and is_typed_by_header(other)
    ]
    return is_alternative(data[field.name], headed)


def _has_phone_format(data: pl.DataFrame, field: Field) -> bool:
    """Bare digits may be any number, so some values must be written as only phones are."""
    values = sample_folded_values(data, field)
    is_number = values.str.contains(r"^[+(]*(?:[0-9][ ()./-]*){7,15}$")
    is_formatted = values.str.contains(r"^[+(]|^0[0-9]{1,4}[ /-][0-9 ]{5}|^[0-9]{3}[ .-][0-9]{3}[ .-][0-9]{4}$")
    return compute_share(is_number) > 0.7 and compute_share(is_formatted) > 0.1


def _has_street_format(data: pl.DataFrame, field: Field) -> bool:
    """In any language: words with a house number before or after them, in many different combinations."""
    values = sample_folded_values(data, field)
    is_street = values.str.contains(r"^[0-9]{1,4}[a-z]?,? [a-z]{2}|^[a-z][a-z .'-]{4,},? [0-9]{1,4}[a-z]?\b")
    return compute_share(is_street) > 0.7 and values.str.replace_all("[0-9]+", "").n_unique() > 0.05 * len(values)


def _learn_date_type(data: pl.DataFrame, field: Field, fields: Sequence[Field], statistics: ColumnStatistics) -> Field:
    if field.semantic_type == "birth_date" and is_typed_by_header(field):
        return field
    words = set(normalize_header(field.name).split("_")) - {"date"}
    if any(
        other.semantic_type == "age" and words.intersection(normalize_header(other.name).split("_")) for other in fields
    ):
        return change_type(field, "age_date", "it says when an age was recorded")
    if _is_only_candidate(data, field, "birth_date", fields):
        agreement = statistics.measure_agreement(field)
        if agreement.pair_count < _MIN_PAIR_COUNT:
            if field.semantic_type == "birth_date":
                return field
        # The date on which a household joined is equal in duplicates too, but relatives share it.
        elif agreement.rate > _MIN_PERSONAL_AGREEMENT and not statistics.is_shared_in_households(field):
            return Field(field.name, "birth_date", _PERSONAL, *infer_date_order(data, field.name))
    return change_type(field, "ignore", NO_ROLE)


def _learn_identifier_type(
    data: pl.DataFrame, field: Field, fields: Sequence[Field], statistics: ColumnStatistics
) -> Field:
    values, is_headed = (
        sample_folded_values(data, field),
        is_typed_by_header(field) and field.semantic_type == "identity_number",
    )
    if field.semantic_type == "text" and compute_share(has_legal_form(values)) > 0.3:
        return change_type(field, "context", _EMPLOYER)
    is_code = (
        values.str.contains(r"^[^ ]*[0-9][^ ]*$")
        & ~values.str.contains("[.,][0-9]{1,2}$")
        & (values.str.len_bytes() >= 4)
    )
    looks_like_identifier = field.semantic_type in ("identity_number", "bank", "phone")
    if not looks_like_identifier and compute_share(is_code) < 0.8:
        return change_type(field, "ignore", NO_ROLE)
    sharing = statistics.measure_sharing(field)
    if sharing.shared_rate > _MAX_SHARED_RATE:
        return change_type(field, "ignore", _SHARED_BY_MANY)
    if field.semantic_type == "bank":
        return field
    for other in () if is_headed else sorted(fields, key=lambda other: other.name):
        if (
            other.semantic_type in ("identity_number", "phone")
            and is_typed_by_header(other)
            and statistics.has_common_values(field, other)
        ):
            return change_type(field, other.semantic_type, f"it has values in common with {other.name}")
    agreement = statistics.measure_agreement(field)
    is_measured = agreement.pair_count >= _MIN_PAIR_COUNT
    has_conflicts = sharing.conflict_count > is_headed
    if has_conflicts and sharing.conflict_rate > _MAX_ACCOUNT_CONFLICT_RATE:
        is_group_id = looks_like_identifier and (not is_measured or agreement.rate > 0.3)
        return (
            change_type(field, "context", _SHARED_BY_SEVERAL) if is_group_id else change_type(field, "ignore", NO_ROLE)
        )
    is_personal = agreement.rate > _MIN_PERSONAL_AGREEMENT if is_measured else is_headed
    # An identity number overrules conflicts, which a phone without a header must not.
    if (
        is_personal
        and field.semantic_type != "phone"
        and not (has_conflicts and sharing.conflict_rate > _MAX_PERSONAL_CONFLICT_RATE)
    ):
        return field if is_headed else change_type(field, "identity_number", _PERSONAL)
    if field.semantic_type == "phone" and sharing.pair_count:
        return field
    if sharing.pair_count and (agreement.equal_count or looks_like_identifier):
        return change_type(field, "account_number", "one person's records often agree on it")
    return change_type(field, "ignore", "one person's records do not agree on it")
