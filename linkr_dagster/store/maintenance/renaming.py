"""Renaming a matcher or a source throughout the store. Each function is idempotent."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from linkr_dagster.config.files.referrers import rename_source_in_matcher
from linkr_dagster.config.schemas import ROW, SOURCE
from linkr_dagster.engine.fitting import FittedMatcher
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.matching.registry import dump_model, load_model
from linkr_dagster.store import schema
from linkr_dagster.store.bulk.segments import Segment, open_segment, write_segment
from linkr_dagster.store.layout import StorePath
from linkr_dagster.store.ledger import update_action_details
from linkr_dagster.store.models import open_model, save_model
from linkr_dagster.store.results import Results
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import LAYOUTS, TableName, Version

MATCHER_TABLES = (
    schema.holds,
    schema.versions,
    schema.actions,
    schema.decisions,
    schema.earlier_ids,
    schema.held_settings,
)
SOURCE_TABLES = (schema.batches, schema.decision_records, schema.erasures)


def move_if_absent(old_path: Path, new_path: Path) -> None:
    if old_path.exists() and not new_path.exists():
        old_path.rename(new_path)


def rename_matcher(store: Store, old_name: str, new_name: str) -> None:
    with ExitStack() as head_locks:
        for results in store.list_results():
            if results.name == old_name:
                head_locks.enter_context(results.get_head_lock())
                results.delete_checkpoint()
        with store.engine.begin() as connection:
            for table in MATCHER_TABLES:
                connection.execute(table.update().filter_by(matcher=old_name).values(matcher=new_name))
        matchers_directory = store.get_path(StorePath.MATCHERS)
        move_if_absent(matchers_directory / old_name, matchers_directory / new_name)


def build_renamed_versions(results: Results, old_name: str, new_name: str) -> list[Version]:
    """Return a renamed copy of each retained version that uses the source `old_name`.

    Their files are written, but the catalog does not reference them yet.
    """

    @cache
    def rename_in_segment(table: TableName, segment: Segment) -> Segment:
        file = open_segment(results.directory, segment, ROW)
        if not ((rows := file.read_rows())[SOURCE] == old_name).any():
            return segment
        tombstones = np.setdiff1d(file.keys, rows[ROW].to_numpy())
        rows = rows.with_columns(pl.col(SOURCE).replace(old_name, new_name))
        return write_segment(results.directory, ROW, rows, tombstones, LAYOUTS[table].indexes)

    model_names: dict[str, str] = {}
    renamed_versions = []
    for publication in results.list_publications():
        if (
            not publication.is_retained
            or not (version := results.read_version(publication.number))
            or old_name not in version.resolved_config.sources
        ):
            continue
        manifest, resolved_config = version.manifest, _rename_in_config(version.resolved_config, old_name, new_name)
        if manifest.model not in model_names:
            model_names[manifest.model] = _rename_in_model(
                results.directory, manifest.model, resolved_config, old_name, new_name
            )
        table_names: tuple[TableName, ...] = ("records", "standardized", "former_records")
        renamed_version = version.with_changes(
            resolved_config=resolved_config,
            model=model_names[manifest.model],
            loads=_rename_key(manifest.loads, old_name, new_name),
            trained_sources=tuple(_rename_key(dict.fromkeys(manifest.trained_sources), old_name, new_name)),
        )
        tables = {
            name: tuple(rename_in_segment(name, segment) for segment in manifest.tables.get(name, ()))
            for name in table_names
        }
        manifest = renamed_version.manifest.model_copy(update={"tables": manifest.tables | tables})
        renamed_versions.append(Version(results.directory, manifest, publication.number))
    return renamed_versions


def rename_source(store: Store, old_name: str, new_name: str, versions: Mapping[str, list[Version]]) -> None:
    """Rename in one transaction, so that decisions and each matcher's versions always agree on the name."""
    for batch in store.batches.list_batches(old_name):
        move_if_absent(
            *(
                store.batches.get_table_path(named_batch.extraction_name, "pulled")
                for named_batch in (batch, replace(batch, source=new_name))
            )
        )
    with store.engine.begin() as connection:
        for table in SOURCE_TABLES:
            connection.execute(table.update().filter_by(source=old_name).values(source=new_name))
        for matcher, renamed_versions in versions.items():
            for version in renamed_versions:
                row = schema.versions.update().filter_by(matcher=matcher, number=version.number)
                connection.execute(row.values(manifest=version.manifest.model_dump_json()))
        for action_id, details in connection.execute(sa.select(schema.actions.c.id, schema.actions.c.details)).all():
            if (renamed_details := _rename_in_references(details, old_name, new_name)) != details:
                update_action_details(connection, action_id, renamed_details)


def _rename_key[T](values: Mapping[str, T], old_name: str, new_name: str) -> dict[str, T]:
    return {new_name if name == old_name else name: value for name, value in values.items()}


def _rename_in_config(resolved_config: ResolvedConfig, old_name: str, new_name: str) -> ResolvedConfig:
    fields = [
        replace(field, day_first_by_source=_rename_key(field.day_first_by_source, old_name, new_name))
        for field in resolved_config.fields
    ]
    changes = {
        "matcher": rename_source_in_matcher(resolved_config.matcher, old_name, new_name),
        "sources": _rename_key(resolved_config.sources, old_name, new_name),
        "alignment": _rename_key(resolved_config.alignment, old_name, new_name),
        "fields": tuple(fields),
    }
    return resolved_config.model_copy(update=changes)


def _rename_in_model(directory: Path, name: str, resolved_config: ResolvedConfig, old_name: str, new_name: str) -> str:
    """Rename the source in a model's lists of sources and duplicate-free sources, and return the model's name."""

    def rename_in_value(value: Any, setting: str = "") -> Any:
        if setting in ("duplicate_free", "sources") and isinstance(value, list | tuple):
            return type(value)(new_name if source == old_name else source for source in value)
        return {key: rename_in_value(item, key) for key, item in value.items()} if isinstance(value, dict) else value

    model, placeholders = open_model(directory, name)
    values, tables = dump_model(model)
    renamed_values = rename_in_value(values)
    return (
        name
        if renamed_values == values
        else save_model(directory, FittedMatcher(resolved_config, load_model(renamed_values, tables), placeholders))
    )


def _rename_in_references(value: Any, old_name: str, new_name: str) -> Any:
    """Rename the source in an action's details, where keys and values refer to records as SOURCE:ID."""
    if isinstance(value, dict):
        return {
            _rename_in_references(key, old_name, new_name): item
            if key == "column"
            else _rename_in_references(item, old_name, new_name)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_rename_in_references(item, old_name, new_name) for item in value]
    return (
        new_name + value.removeprefix(old_name)
        if isinstance(value, str) and value.startswith(f"{old_name}:")
        else value
    )
