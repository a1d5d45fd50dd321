"""Assign the columns of each source to fields, so that columns with the same attribute feed one field."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cache

import polars as pl

from linkr_dagster.config.schemas import PREFIX, list_user_columns
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.matching.columns.headers import normalize_name
from linkr_dagster.matching.columns.profiles import ColumnProfile, SourceProfile
from linkr_dagster.matching.columns.similarity import (
    NO_SIMILARITY,
    Similarity,
    are_conflicting,
    compare_contents,
    compare_names,
)

# For each source, the field that each column feeds.
type Alignment = Mapping[str, Mapping[str, str]]
# For each field, the columns that feed it, at most one from a source.
type _Fields = dict[str, list[ColumnProfile]]
type _Comparator = Callable[[ColumnProfile, ColumnProfile], Similarity]


def align_columns(
    tables: Mapping[str, pl.DataFrame], configured: Alignment, stored: Alignment | None = None
) -> dict[str, dict[str, str]]:
    """Return the field of every column. Columns in `stored` keep theirs, and `configured` overrides both.

    Inference does not see `configured`, so a configured mapping cannot cause another one.
    """
    sources = [SourceProfile(name, table) for name, table in tables.items()]
    stored_fields = {
        source.columns[column]: field
        for source in sources
        for column, field in (stored or {}).get(source.name, {}).items()
        if column in source.columns
    }
    fixed_fields = dict(stored_fields)
    for source in sources:
        fixed_fields |= _resolve_configured_fields(source, configured.get(source.name, {}))
    assignments = _apply_fixed_fields(_infer_fields(sources, stored_fields), fixed_fields)
    return {
        source.name: {column: assignments[source.columns[column]] for column in list_user_columns(tables[source.name])}
        for source in sources
    }


def _resolve_configured_fields(source: SourceProfile, configured: Mapping[str, str]) -> dict[ColumnProfile, str]:
    """Validate one source's `align` setting, whose column names may differ in letter case and padding."""
    by_folded_name = {name.casefold(): column for name, column in source.columns.items()}
    context = f"align, source {source.name!r}"
    by_field: dict[str, ColumnProfile] = {}
    for name, field in configured.items():
        column = source.columns.get(name) or by_folded_name.get(name.strip().casefold())
        if column is None:
            raise LinkrError(t"{context}: {describe_unknown_name('column', name, list(source.columns))}")
        if not field.strip() or field.startswith(PREFIX) or re.fullmatch(r"\*|\^.*\$", field):
            raise LinkrError(t"{context}: a field cannot be named {field!r}.")
        if by_field.setdefault(field, column) is not column:
            raise LinkrError(t"{context}: {by_field[field].name!r} and {column.name!r} both feed {field!r}.")
    return {column: field for field, column in by_field.items()}


def _infer_fields(sources: list[SourceProfile], stored_fields: Mapping[ColumnProfile, str]) -> _Fields:
    fields: _Fields = {}
    for column, field in stored_fields.items():
        fields.setdefault(field, []).append(column)
    for source in sources:
        unassigned = [column for column in source.columns.values() if column not in stored_fields]
        for comparator in (compare_names, compare_contents):
            for column, field in _find_mutual_best_pairs(source, unassigned, fields, comparator):
                fields[field].append(column)
                unassigned.remove(column)
        for column in unassigned:
            fields[_make_field_name(column, fields)] = [column]
    return fields


def _find_mutual_best_pairs(
    source: SourceProfile, unassigned: list[ColumnProfile], fields: _Fields, comparator: _Comparator
) -> list[tuple[ColumnProfile, str]]:
    """Pair a column and a field only if each is the other's single best candidate.

    Columns and fields that are already paired still compete, since a second choice is usually another attribute.
    """

    @cache
    def compare_with_field(column: ColumnProfile, field: str) -> Similarity:
        members = [member for member in fields[field] if member.source is not source]
        similarity = max((comparator(column, member) for member in members), default=NO_SIMILARITY)
        # Equal headers outrank a conflict with a third column, which a stored alignment may have put in the field.
        if comparator is compare_names or similarity == NO_SIMILARITY:
            return similarity
        return NO_SIMILARITY if any(are_conflicting(column, member) for member in members) else similarity

    open_fields = [field for field, members in fields.items() if all(member.source is not source for member in members)]
    return [
        (column, field)
        for column in unassigned
        for field in open_fields
        if (similarity := compare_with_field(column, field)) > NO_SIMILARITY
        and all(compare_with_field(column, other) < similarity for other in fields if other != field)
        and all(
            compare_with_field(other, field) < similarity for other in source.columns.values() if other is not column
        )
    ]


def _apply_fixed_fields(fields: _Fields, fixed_fields: Mapping[ColumnProfile, str]) -> dict[ColumnProfile, str]:
    """Move each column of `fixed_fields` to its field. A column that it displaces gets a field of its own."""
    assignments = dict(fixed_fields)
    occupied = {(column.source, field) for column, field in fixed_fields.items()}
    unnamed_groups = []
    # Exact names first, so that a field is not claimed by a group that only resembles it.
    for field in sorted(fields, key=lambda field: (field not in fixed_fields.values(), field)):
        members = [column for column in fields[field] if column not in fixed_fields]
        if fixed_field := _find_fixed_field(field, fields, fixed_fields):
            for column in members:
                if (column.source, fixed_field) in occupied:
                    unnamed_groups.append([column])
                else:
                    assignments[column] = fixed_field
                    occupied.add((column.source, fixed_field))
        elif fields[field][0] in members:
            assignments |= dict.fromkeys(members, field)
        elif members:
            unnamed_groups.append(members)
    for members in unnamed_groups:
        assignments |= dict.fromkeys(members, _make_field_name(members[0], set(assignments.values())))
    return assignments


def _find_fixed_field(field: str, fields: _Fields, fixed_fields: Mapping[ColumnProfile, str]) -> str | None:
    """Return the fixed field that refers to the inferred `field`, by its name or by the name of one of its columns."""
    members, candidates = fields[field], set(fixed_fields.values())
    if field in candidates:
        return field
    # Inference has compared the columns that have these names, and kept them in separate fields.
    candidates -= {name for name in candidates if any(column.name == name for column in fields.get(name, ()))}
    if members[0] not in fixed_fields:
        # A later column that was moved out of the field must not take the field along.
        candidates -= {fixed_fields[column] for column in members if column in fixed_fields}
    names = [normalize_name(column.name) for column in members if column not in fixed_fields]
    return min((candidate for candidate in candidates if normalize_name(candidate) in names), default=None)


def _make_field_name(column: ColumnProfile, field_names: Collection[str]) -> str:
    """Return the column's name, with a numeric suffix if a field has it. Databases ignore letter case in names."""
    sibling_names = (name for name in column.source.columns if name != column.name)
    reserved_names = {name.casefold() for name in (*field_names, *sibling_names)}
    field, suffix = column.name, 1
    while field.casefold() in reserved_names:
        suffix += 1
        field = f"{column.name}_{suffix}"
    return field
