"""Profiles of a workspace's sources and database tables, and the tables that log them."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from linkr_dagster.config.connections import Destination, Selection
from linkr_dagster.config.profiles import ProfileConfig
from linkr_dagster.config.schemas import list_user_columns
from linkr_dagster.config.workspace import PROFILES, SOURCES
from linkr_dagster.errors import LinkrError, add_cli_hint, describe_unknown_name
from linkr_dagster.ingestion.profile_files import ProfileResult
from linkr_dagster.ingestion.replay import replay_batches
from linkr_dagster.ingestion.standardized_tables import list_current_batches
from linkr_dagster.profiling.views import FullProfile, compute_full_profile
from linkr_dagster.store.atomic_files import generate_file_id
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.profiles import load_profile, read_profile_fingerprint, save_profile
from linkr_dagster.store.store import Store

__all__ = [
    "compute_named_profile",
    "get_profile_config",
    "get_source_profile",
    "get_stale_profile_fingerprint",
    "load_profile",
    "run_profile",
]

_SOURCE_PROFILE_CACHE: dict[tuple[Path, str], tuple[str, FullProfile]] = {}


def get_stale_profile_fingerprint(store: Store, name: str) -> str | None:
    """Return the fingerprint of a source profile's inputs if the stored profile is stale, else None."""
    config = store.workspace.get_profile(name)
    if config.source is None or not _list_profiled_batches(store, config.source):
        return None
    fingerprint = _compute_fingerprint(store, config)
    return None if fingerprint == read_profile_fingerprint(store, name) else fingerprint


def run_profile(store: Store, name: str) -> FullProfile:
    """Compute, log and save the configured profile `name`."""
    store.workspace.get_profile(name)
    return compute_named_profile(store, name)[1]


def get_source_profile(store: Store, source: str) -> FullProfile | None:
    """Profile the current records of `source`, if any. The result is cached until they change; no lock is taken."""
    config = ProfileConfig(source=source)
    if not _list_profiled_batches(store, source):
        return None
    cache_key, fingerprint = (store.workspace.root, source), _compute_fingerprint(store, config)
    if cache_key not in _SOURCE_PROFILE_CACHE or _SOURCE_PROFILE_CACHE[cache_key][0] != fingerprint:
        _SOURCE_PROFILE_CACHE[cache_key] = fingerprint, compute_full_profile(_read_records(store, config))
    return _SOURCE_PROFILE_CACHE[cache_key][1]


def get_profile_config(store: Store, name: str) -> ProfileConfig:
    """Return the configured profile `name`, or else a default profile of the source `name`."""
    workspace = store.workspace
    if workspace.find_config_path(PROFILES, name).exists():
        return workspace.get_profile(name)
    if not workspace.find_config_path(SOURCES, name).exists():
        raise LinkrError(describe_unknown_name("profile or source", name, [*workspace.profiles, *workspace.sources]))
    workspace.get_source(name)
    return ProfileConfig(source=name)


def compute_named_profile(store: Store, name: str) -> ProfileResult:
    """Compute the configured profile `name`, or profile the source `name`. Only the former is logged and saved."""
    config = get_profile_config(store, name)
    # An erasure must not come between reading the records and saving their values.
    with store.lock_writer():
        records, fingerprint = _read_records(store, config), _compute_fingerprint(store, config)
        profile = compute_full_profile(records)
        if name in store.workspace.profiles:
            # Saved only after it is logged, so that it stays stale while the log's database is down.
            _log_profile(store, name, config, profile)
            save_profile(store, name, profile, fingerprint)
    return records, profile, describe_excluded_batches(store, config.source) if config.source else []


def describe_excluded_batches(store: Store, source: str) -> list[str]:
    included_batches = _list_profiled_batches(store, source)
    excluded_batches = (
        batch
        for batch in store.batches.list_batches(source)
        if batch.status == "staged" and batch not in included_batches
    )
    return [f"{source}/{batch.file} is held, and so is not in this profile." for batch in excluded_batches]


def _list_profiled_batches(store: Store, source: str) -> list[Batch]:
    """List the current batches of `source` that no matcher holds either, as one does after a rollback."""
    holds = store.batches.get_holds()
    return [batch for batch in list_current_batches(store, source) if batch.id not in holds]


def _read_records(store: Store, config: ProfileConfig) -> pl.DataFrame:
    if config.database:
        return _read_selection(store, config.database)
    source = str(config.source)
    if not (batches := _list_profiled_batches(store, source)):
        raise LinkrError(
            add_cli_hint(
                t"the source {source} has no staged records to profile.", t"`linkr run` takes in what is waiting."
            )
        )
    rows = replay_batches(store.batches, store.workspace.get_source(source), [batch.loaded for batch in batches])
    return rows[list_user_columns(rows)]


def _compute_fingerprint(store: Store, config: ProfileConfig) -> str:
    components: list[object] = [config.model_dump_json(exclude={"description"})]
    if config.source:
        components.append(store.workspace.get_source(config.source).model_dump_json(exclude={"description"}))
        components += [
            (batch.loaded.name, batch.loaded.staged_count) for batch in _list_profiled_batches(store, config.source)
        ]
    return hashlib.sha256(json.dumps(components).encode()).hexdigest()


def _read_selection(store: Store, selection: Selection) -> pl.DataFrame:
    from linkr_dagster.connectors.databases import open_database

    with open_database(store.workspace, selection.connection) as database:
        return database.read_rows(selection).data


def _log_profile(store: Store, name: str, config: ProfileConfig, profile: FullProfile) -> None:
    run_id = generate_file_id()
    run_columns = pl.DataFrame(
        {"profile": name, "run": run_id, "profiled_at": datetime.now(UTC).isoformat(timespec="seconds")}
    )
    subject = config.source or (config.database and config.database.table) or "(query)"
    totals = {
        "subject": subject,
        "row_count": profile.rows,
        "column_count": len(profile.columns),
        "seconds": profile.duration,
    }
    # COLUMN and DISTINCT are reserved words, which whoever queries the table would have to quote.
    column_statistics = profile.columns.drop("placeholders").rename(
        {"column": "column_name", "distinct": "distinct_values"}
    )
    # The log comes last, so a run that it lists has its summary.
    for destination, rows in ((config.summary, column_statistics), (config.log, pl.DataFrame(totals))):
        if destination:
            _append_rows(
                store,
                destination,
                run_columns.join(rows, how="cross", maintain_order="right"),
                f"profile {name}",
                run_id,
            )


def _append_rows(store: Store, destination: Destination, rows: pl.DataFrame, owner: str, mark: str) -> None:
    from linkr_dagster.connectors.databases import open_database

    with open_database(store.workspace, destination.connection) as database:
        database.append_rows(destination, rows, owner, mark)
