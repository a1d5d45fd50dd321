"""Tracing published rows through derived sources, to the records that they were copied from."""

from contextlib import suppress

import polars as pl

from linkr_dagster.connectors.frames import frame_to_rows
from linkr_dagster.connectors.keys import compute_record_keys
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.column_mapping import map_source_rows
from linkr_dagster.resolution.published_tables import PublishedTable, get_content_state, read_content
from linkr_dagster.store.deliveries import UNTRACED_SOURCE
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.source_reads import get_pending_read_stamp


def trace_members(store: Store, published: PublishedTable) -> pl.DataFrame:
    """Return the members of `published`, and at any depth the members of those that belong to a derived source."""
    members = published.read_members()
    tables = [members]
    for name, source in store.workspace.sources.items():
        if source.is_derived and len(derived_members := members.filter(source=name)):
            origins = derived_members.select("identity", derived_key="key").join(
                _read_origins(store, name), on="derived_key", how="left"
            )
            tables.append(
                origins.select("identity", pl.col("source").fill_null(UNTRACED_SOURCE), pl.col("key").fill_null(""))
            )
    return pl.concat(tables).unique() if len(tables) > 1 else members


def _read_origins(store: Store, name: str) -> pl.DataFrame:
    """Return the `source` and `key` of the records behind each `derived_key` of the derived source `name`."""
    source = store.workspace.get_source(name)
    # An input that can no longer be mapped leaves the rows untraced, which an erasure reports.
    with suppress(LinkrError):
        if get_content_state(store, source):
            upstream = read_content(store, source)
            input_rows = frame_to_rows(upstream.table)
            rows = map_source_rows(input_rows, source.columns, name)
            identities = pl.DataFrame({"line": input_rows.lines, "identity": upstream.identities})
            keys = pl.DataFrame({"line": rows.lines, "derived_key": compute_record_keys(rows.data, source.key, name)})
            keys = keys.join(identities, on="line")
            origins = keys.join(trace_members(store, upstream), on="identity").select("derived_key", "source", "key")
            if get_pending_read_stamp(store, name):
                # The source's rows may derive from records that have since left their entities.
                return pl.concat([origins, keys.select("derived_key")], how="diagonal")
            return origins
    return pl.DataFrame(schema=dict.fromkeys(("derived_key", "source", "key"), pl.String))
