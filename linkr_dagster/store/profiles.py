"""The last result of each configured profile, as one file. They quote records, so an erasure deletes them all."""

import shutil
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from pydantic.dataclasses import dataclass

from linkr_dagster.config.base import stored_as
from linkr_dagster.profiling.summary import STATISTICS_SCHEMA
from linkr_dagster.profiling.views import VIEWS_SCHEMA, FullProfile
from linkr_dagster.store.atomic_files import write_atomically
from linkr_dagster.store.layout import StorePath
from linkr_dagster.store.serialization import STORED_MODEL_CONFIG, get_adapter
from linkr_dagster.store.store import Store


@dataclass(frozen=True, config=STORED_MODEL_CONFIG)
class _StoredProfile:
    # The fingerprint of the settings and loads that it was computed from.
    fingerprint: Annotated[str, stored_as("fingerprint")]
    row_count: Annotated[int, stored_as("rows")]
    duration: Annotated[float, stored_as("duration")]
    columns: Annotated[list[dict[str, Any]], stored_as("columns")]
    views: Annotated[list[dict[str, Any]], stored_as("views")]


def save_profile(store: Store, name: str, profile: FullProfile, fingerprint: str) -> None:
    """The caller holds the store's writer lock."""
    stored_profile = _StoredProfile(
        fingerprint, profile.rows, profile.duration, profile.columns.to_dicts(), profile.views.to_dicts()
    )
    with write_atomically(_get_profile_path(store, name)) as file:
        file.write(get_adapter(_StoredProfile).dump_json(stored_profile, by_alias=True))


def load_profile(store: Store, name: str) -> FullProfile | None:
    stored_profile = _read_stored_profile(store, name)
    if stored_profile is None:
        return None
    return FullProfile(
        stored_profile.row_count,
        pl.DataFrame(stored_profile.columns, STATISTICS_SCHEMA),
        stored_profile.duration,
        pl.DataFrame(stored_profile.views, VIEWS_SCHEMA),
    )


def read_profile_fingerprint(store: Store, name: str) -> str | None:
    stored_profile = _read_stored_profile(store, name)
    return stored_profile.fingerprint if stored_profile else None


def delete_all_profiles(store: Store) -> None:
    """Delete every stored profile. The caller holds the writer lock."""
    shutil.rmtree(store.get_path(StorePath.PROFILES), ignore_errors=True)


def _get_profile_path(store: Store, name: str) -> Path:
    return store.get_path(StorePath.PROFILES) / f"{name}.json"


def _read_stored_profile(store: Store, name: str) -> _StoredProfile | None:
    """Return None for an unreadable file too, because a profile can be recomputed."""
    try:
        return get_adapter(_StoredProfile).validate_json(_get_profile_path(store, name).read_bytes())
    except FileNotFoundError, ValueError:
        return None
