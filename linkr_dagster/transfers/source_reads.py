"""Reads a source that has no files. For a derived source, this module supplies the rows that ingestion stores."""

from typing import Any

from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.ingestion.extraction import extract_source, get_pending_stamp
from linkr_dagster.resolution.published_tables import get_content_state, read_content
from linkr_dagster.store.results import Counts
from linkr_dagster.store.store import Store


def get_pending_read_stamp(store: Store, name: str, asset_state: str | None = None) -> str | None:
    """Return the stamp of the read that the source needs, or None if its last read is current.

    `asset_state` identifies the latest materialization of the source's Dagster asset.
    """
    return get_pending_stamp(store, name, _get_upstream_state(store, store.workspace.get_source(name), asset_state))


def read_source(store: Store, name: str, asset_value: Any = None, asset_state: str | None = None) -> Counts:
    """Read the source into a pending batch. `asset_value` is the data frame of the source's Dagster asset."""
    source = store.workspace.get_source(name)
    with store.lock_writer():
        return extract_source(
            store,
            name,
            _get_upstream_state(store, source, asset_state),
            lambda: asset_value if source.asset else read_content(store, source).table,
        )


def _get_upstream_state(store: Store, source: SourceConfig, asset_state: str | None) -> str | None:
    if source.database:
        return None
    return asset_state if source.asset else get_content_state(store, source)
