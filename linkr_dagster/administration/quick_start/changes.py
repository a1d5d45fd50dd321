"""Applying a user's corrections to a quick start."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from linkr_dagster.administration.quick_start.inspection import inspect_file, resolve_columns
from linkr_dagster.administration.quick_start.state import ColumnId, PendingFile, QuickStart
from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.errors import LinkrError


@dataclass(frozen=True)
class FileSettings:
    """The settings that a user submitted for one file, changed or not. The mappings are keyed by column name."""

    read: ReadOptions
    key: str | None
    semantic_types: Mapping[str, SemanticType]
    # None separates the column from those of the other files.
    fields: Mapping[str, str | None]


def apply_settings(directory: Path, quick_start: QuickStart, settings: Mapping[int, FileSettings]) -> QuickStart:
    """Return `quick_start` with `settings`, which are keyed by file index. A file without an entry is left out."""
    updated = quick_start.model_copy(deep=True)
    updated.files = [file for file in updated.files if file.index in settings]
    reverted_types = _apply_types(updated, settings)
    expected_fields: dict[ColumnId, str] = {}
    for file in updated.files:
        _apply_key(file, settings[file.index].key)
        expected_fields |= _apply_fields(updated, file, settings[file.index].fields)
    # Before any file is read again, which overwrites its parsed rows, since invalid corrections raise here.
    if updated != quick_start:
        is_realigned = any(
            column.field != expected_fields[column_id] for column_id, column in updated.index_columns().items()
        )
        resolve_columns(directory, updated, expected_fields if is_realigned else None)
    if reread_indexes := {file.index for file in updated.files if file.read != settings[file.index].read}:
        updated.files = [
            _reread_file(directory, file, settings[file.index].read) if file.index in reread_indexes else file
            for file in updated.files
        ]
        resolve_columns(directory, updated)
    # Other corrections may have changed the inference since a type was proposed. That type then needs an override.
    if outdated_columns := [
        (column, semantic_type)
        for file in updated.files
        for column in file.columns
        if (semantic_type := reverted_types.get((file.index, column.name), column.semantic_type))
        != column.semantic_type
    ]:
        for column, semantic_type in outdated_columns:
            column.type_override, column.proposed_type = semantic_type, column.semantic_type
        resolve_columns(directory, updated)
    return updated


def _reread_file(directory: Path, file: PendingFile, read: ReadOptions) -> PendingFile:
    """Read `file` with other options. Its corrections are retained if it has the same columns as before."""
    updated = inspect_file(directory, file.model_copy(update={"read": read}))
    if [column.name for column in updated.columns] == [column.name for column in file.columns]:
        updated.columns = [
            previous.model_copy(update={"samples": column.samples, "is_unique": column.is_unique})
            for previous, column in zip(file.columns, updated.columns, strict=True)
        ]
        if file.key is None or any(column.name == file.key and column.is_unique for column in updated.columns):
            updated.key = file.key
    return updated


def _apply_key(file: PendingFile, key: str | None) -> None:
    if key is not None and not any(column.name == key and column.is_unique for column in file.columns):
        raise LinkrError(t"{file.name}: the id column {key!r} must have a different value in every row.")
    file.key = key


def _apply_types(quick_start: QuickStart, settings: Mapping[int, FileSettings]) -> dict[ColumnId, SemanticType]:
    """Set the type overrides. Return the types that were reverted to their proposal, by file index and column name."""
    changed_types: dict[ColumnId, SemanticType] = {}
    retained_fields: dict[ColumnId, str] = {}
    columns = quick_start.index_columns()
    for (index, name), column in columns.items():
        if settings[index].semantic_types[name] != column.semantic_type:
            changed_types[index, name] = settings[index].semantic_types[name]
        if settings[index].fields[name] == column.field:
            retained_fields[index, name] = column.field
    # A type belongs to a field, so a change supersedes the overrides of all columns that stay in the field.
    changed_fields = {field for column_id, field in retained_fields.items() if column_id in changed_types}
    for column_id, column in columns.items():
        if column_id in changed_types or retained_fields.get(column_id) in changed_fields:
            column.proposed_type = column.proposed_type or column.semantic_type
            semantic_type = changed_types.get(column_id)
            column.type_override = None if semantic_type == column.proposed_type else semantic_type
    return {column_id: changed_types[column_id] for column_id in changed_types if not columns[column_id].type_override}


def _apply_fields(quick_start: QuickStart, file: PendingFile, fields: Mapping[str, str | None]) -> dict[ColumnId, str]:
    """Set the field overrides of `file`, and return the field that each of its columns is expected to feed."""
    requested_fields = {fields[column.name] for column in file.columns if fields[column.name] != column.field}
    expected_fields = {}
    for column in file.columns:
        field = column.field
        if fields[column.name] != column.field:
            field = fields[column.name] or _make_separate_field_name(quick_start, file, column.name)
            column.proposed_field = column.proposed_field or column.field
            column.field_override = None if field == column.proposed_field else field
        elif column.field in requested_fields:
            # Another column of the file displaces this one.
            field, column.field_override = _make_separate_field_name(quick_start, file, column.name), None
        expected_fields[file.index, column.name] = field
    return expected_fields


def _make_separate_field_name(quick_start: QuickStart, file: PendingFile, column_name: str) -> str:
    used_names = {column.field for column in quick_start.list_columns()}
    suffixes = itertools.chain([""], (f" {number}" for number in itertools.count(2)))
    return next(name for suffix in suffixes if (name := f"{column_name} ({file.source}{suffix})") not in used_names)
