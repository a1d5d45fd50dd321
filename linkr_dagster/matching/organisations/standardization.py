"""The standardized columns of a table of organisations, including those derived from the name."""

import re
from functools import partial

import polars as pl

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.executors import Executor
from linkr_dagster.matching.organisations import locations
from linkr_dagster.standardize import organisations
from linkr_dagster.standardize.fields import Field, standardize_fields
from linkr_dagster.standardize.inference import compile_header_patterns, normalize_header
from linkr_dagster.standardize.values import Standardizer, fold_to_ascii, map_distinct, standardize_values

ALIAS_COLUMN, LEGAL_FORM_COLUMN = "{} (alias)", "{} (legal form)"
PARENT_COLUMN = "{} (parent)"
_STANDARDIZERS: dict[SemanticType, Standardizer] = {
    "website": organisations.standardize_web_domain,
    "identity_number": organisations.standardize_tax_id,
    "account_number": organisations.standardize_tax_id,
    "street": locations.standardize_business_street,
    "city": locations.standardize_city,
    "country": locations.standardize_country,
}


def is_continuation(first_header: str, header: str) -> bool:
    """Whether `header` is the second line of `first_header`, as `NAME2` is of `NAME1` or of `Name`."""
    return re.sub("_?1$", "", normalize_header(first_header)) + "2" == re.sub("_2$", "2", normalize_header(header))


def infer_header_roles(header: str) -> set[str]:
    normalized = normalize_header(header)
    return {role for role, pattern in compile_header_patterns("organisation_columns") if pattern.search(normalized)}


def list_name_fields(fields: tuple[Field, ...]) -> list[Field]:
    """Return the name fields, with the main one first wherever its second line or its alias stands in the table."""
    name_fields = [field for field in fields if field.semantic_type == "organisation_name"]
    return sorted(
        name_fields,
        key=lambda field: (
            any(is_continuation(first.name, field.name) for first in name_fields),
            "alias" in infer_header_roles(field.name),
        ),
    )


def list_parent_fields(fields: tuple[Field, ...]) -> list[Field]:
    """Return the fields whose header says that they name the record's parent organisation."""
    return [
        field
        for field in fields
        if field.semantic_type not in ("ignore", "organisation_name") and "parent" in infer_header_roles(field.name)
    ]


def standardize_organisations(data: pl.DataFrame, fields: tuple[Field, ...], executor: Executor) -> pl.DataFrame:
    """Return a column for each field in use, and the alias and the legal form of the first name field."""

    def get_raw_values(name: str) -> pl.Series:
        return data[name] if name in data.columns else pl.Series(name, [None] * len(data), pl.String)

    def standardize_group(group: list[Field]) -> list[pl.Series]:
        if group[0].semantic_type == "organisation_name":
            return _standardize_names([get_raw_values(field.name) for field in group])
        standardizer = _STANDARDIZERS[group[0].semantic_type]
        return [map_distinct(get_raw_values(group[0].name), partial(standardize_values, standardizer=standardizer))]

    name_fields = list_name_fields(fields)
    groups = [name_fields] * bool(name_fields) + [[field] for field in fields if field.semantic_type in _STANDARDIZERS]
    general_fields = tuple(field for field in fields if not any(field in group for group in groups))
    parent_names = [
        _standardize_names([get_raw_values(field.name)])[0].alias(PARENT_COLUMN.format(field.name))
        for field in list_parent_fields(fields)
    ]
    return standardize_fields(data, general_fields, executor).with_columns(
        *(column for columns in executor(standardize_group, groups) for column in columns), *parent_names
    )


def _standardize_names(raw_columns: list[pl.Series]) -> list[pl.Series]:
    header = raw_columns[0].name
    names, *other_columns = (fold_to_ascii(organisations.transliterate_legal_forms(column)) for column in raw_columns)
    for second_line in (column for column in other_columns if is_continuation(header, column.name)):
        # After a complete legal name, the second line is a department or a branch.
        is_continued = ~organisations.has_legal_form(names) | organisations.starts_with_alias(second_line)
        names = (names + " " + second_line).zip_with(is_continued, names).fill_null(names).fill_null(second_line)
    names, aliases = organisations.split_alias(organisations.remove_remarks(names))
    cores, legal_forms = organisations.split_legal_form(names)
    aliases = organisations.standardize_organisation_name(aliases)
    other_cores = [organisations.standardize_organisation_name(column).alias(column.name) for column in other_columns]
    for other_core in (column for column in other_cores if not is_continuation(header, column.name)):
        cores, aliases = cores.fill_null(other_core), aliases.fill_null(other_core)
    columns = [
        cores.alias(header),
        aliases.set((aliases == cores).fill_null(False), None).alias(ALIAS_COLUMN.format(header)),
        legal_forms.alias(LEGAL_FORM_COLUMN.format(header)),
        *other_cores,
    ]
    return [column.replace("", None) for column in columns]
