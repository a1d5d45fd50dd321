"""Deleting the store's data for a configuration. Each function is idempotent."""

import shutil
from collections.abc import Callable
from pathlib import Path

import sqlalchemy as sa

from linkr_dagster.config.schemas import SOURCE
from linkr_dagster.store import schema
from linkr_dagster.store.layout import StorePath
from linkr_dagster.store.maintenance.garbage_collection import clean_results, clean_staged
from linkr_dagster.store.maintenance.renaming import MATCHER_TABLES, SOURCE_TABLES, move_if_absent
from linkr_dagster.store.results import Results
from linkr_dagster.store.standardized import StandardizedTables
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import Version

# By configuration kind: the parent directory, and the suffix of the name.
_DATA_LOCATIONS = {
    "matcher": (StorePath.MATCHERS, ""),
    "standardization": (StorePath.STANDARDIZED, ".parquet"),
    "profile": (StorePath.PROFILES, ".json"),
    "target": (StorePath.TARGETS, ""),
}


def get_config_data_path(store: Store, kind: str, name: str) -> Path | None:
    """Return the file or directory that belongs exclusively to one configuration, if its `kind` has one."""
    if kind not in _DATA_LOCATIONS:
        return None
    parent, suffix = _DATA_LOCATIONS[kind]
    return store.get_path(parent) / f"{name}{suffix}"


def move_config_data(store: Store, kind: str, old_name: str, new_name: str) -> None:
    if (old_path := get_config_data_path(store, kind, old_name)) and (
        new_path := get_config_data_path(store, kind, new_name)
    ):
        move_if_absent(old_path, new_path)


def delete_config_data(store: Store, kind: str, name: str) -> None:
    if (path := get_config_data_path(store, kind, name)) and path.is_dir():
        shutil.rmtree(path)
    elif path:
        path.unlink(missing_ok=True)


def has_entries(store: Store, kind: str, name: str) -> bool:
    """Return whether the catalog has rows for a source or matcher, whether or not its YAML file exists."""
    tables = {"matcher": MATCHER_TABLES, "source": SOURCE_TABLES}.get(kind, ())
    with store.engine.connect() as connection:
        return any(connection.execute(table.select().where(table.c[kind] == name).limit(1)).first() for table in tables)


def drop_matcher(store: Store, name: str) -> None:
    """Delete the run checkpoint and the catalog rows of the matcher `name`, if it has any data in the store."""
    decision_ids = sa.select(schema.decisions.c.id).filter_by(matcher=name)
    action_ids = sa.select(schema.actions.c.id).filter_by(matcher=name)
    for results in store.list_results():
        if results.name == name:
            with results.get_head_lock():
                results.delete_checkpoint()
                with store.engine.begin() as connection:
                    for table in (schema.revocations, schema.decision_records):
                        connection.execute(table.delete().where(table.c.decision.in_(decision_ids)))
                    connection.execute(schema.action_terms.delete().where(schema.action_terms.c.action.in_(action_ids)))
                    for table in reversed(MATCHER_TABLES):
                        connection.execute(table.delete().filter_by(matcher=name))


def remove_source_records(
    store: Store, source: str, republish_without_source: Callable[[Results, Version], None]
) -> None:
    """Remove the records of `source` from every matcher, decision and standardized table.

    `republish_without_source` is called under the head lock, with each published version that has loaded `source`.
    Earlier versions are deleted, or a rollback would restore the records.
    """
    for results in store.list_results():
        with results.get_head_lock():
            results.delete_checkpoint()
            retained_versions = (
                results.read_version(entry.number) for entry in results.list_publications() if entry.is_retained
            )
            has_used_source = any(
                version and source in version.resolved_config.sources for version in retained_versions
            )
            if (head := results.read_head()) and (
                source in head.manifest.loads or source in head["former_records"].scan_rows([SOURCE])[SOURCE]
            ):
                republish_without_source(results, head)
            if has_used_source:
                clean_results(results, keep_runs=0, reader_seconds=0)
    _remove_from_decisions(store, source)
    StandardizedTables(store).delete_source_tables([source])


def _remove_from_decisions(store: Store, source: str) -> None:
    """Remove the records of `source` from every decision. Its constraints on other records still apply."""
    decision_ids = sa.select(schema.decision_records.c.decision).filter_by(source=source)
    with store.engine.begin() as connection:
        connection.execute(
            schema.decisions.update().where(schema.decisions.c.id.in_(decision_ids)).values(value=None, basis=None)
        )
        connection.execute(schema.decision_records.delete().filter_by(source=source))


def drop_source(store: Store, name: str) -> None:
    batch_ids = sa.select(schema.batches.c.id).filter_by(source=name)
    with store.engine.begin() as connection:
        connection.execute(schema.holds.delete().where(schema.holds.c.batch.in_(batch_ids)))
        for table in SOURCE_TABLES:
            connection.execute(table.delete().filter_by(source=name))
    clean_staged(store.batches)
