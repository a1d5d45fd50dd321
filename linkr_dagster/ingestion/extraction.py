"""Extracts the records of a source that has no files. Each read with new content becomes a batch, as a file does."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from linkr_dagster.config.schemas import CHANGED_AT
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.connectors import limits
from linkr_dagster.connectors.databases import open_database
from linkr_dagster.connectors.frames import frame_to_rows
from linkr_dagster.connectors.keys import find_column
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.store.batches import CHANGES_ONLY, Batch
from linkr_dagster.store.results import Counts
from linkr_dagster.store.state_digests import compute_state_digest
from linkr_dagster.store.store import Store

# Incremental reads overlap by this much, because a transaction may commit after it has timestamped its rows.
_READ_OVERLAP = timedelta(minutes=10)
# No time zone is further behind UTC.
_MAX_CLOCK_LAG = timedelta(hours=12)
_UTC_OFFSET_PATTERN = r":\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$"


def get_pending_stamp(store: Store, name: str, upstream_state: str | None) -> str | None:
    """Return the stamp of the read that the source needs, or None. Only its schedule detects changes in a database.

    `upstream_state` identifies the current content of the asset, table or matcher that the source reads. It is None
    while there is no content, and is ignored for a database source.
    """
    stamp, last_reads = (
        _compute_stamp(store, store.workspace.get_source(name), upstream_state),
        _list_reads(store, name)[-1:],
    )
    return None if last_reads and last_reads[0].stamp.removeprefix(CHANGES_ONLY) == stamp else stamp


def extract_source(store: Store, name: str, upstream_state: str | None, load_frame: Callable[[], Any]) -> Counts:
    """Read the source, and add its rows as a pending batch unless they equal those of the last read.

    Unless the source is a database, `load_frame` returns the data frame that `upstream_state` identifies.
    """
    source = store.workspace.get_source(name)
    with store.lock_writer():
        stamp, reads = _compute_stamp(store, source, upstream_state), _list_reads(store, name)
        if stamp is None or (source.is_derived and not get_pending_stamp(store, name, upstream_state)):
            return {"read": 0, "batches": 0}
        if source.database:
            rows, is_full_read = _read_database(store, name, stamp)
            stamp = stamp if is_full_read else CHANGES_ONLY + stamp
        else:
            rows, is_full_read = frame_to_rows(load_frame()), True
        limits.check_cell_sizes(rows)
        data = rows.data
        digest = compute_state_digest(is_full_read, data.columns, len(data), data.hash_rows().sum(), source.columns)
        if reads and reads[-1].digest == digest:
            store.batches.update_batch(reads[-1], stamp=stamp, arrived_at=time.time())
        elif is_full_read or len(data):
            for failed_batch in (batch for batch in reads if batch.status == "failed"):
                store.batches.discard_batch(failed_batch)
            label = f"{'read' if is_full_read else 'changes'} {datetime.now(UTC):%Y-%m-%d %H.%M.%S}"
            store.batches.add_extracted_batch(name, label, digest, stamp, data)
            if is_full_read:
                drop_superseded_reads(store, name, store.workspace.store.keep_runs)
            return {"read": len(data), "batches": 1}
        return {"read": len(data), "batches": 0}


def drop_superseded_reads(store: Store, name: str, retained_count: int) -> None:
    """Drop the reads before the last `retained_count` + 1 full reads, since each of those is a copy of the table."""
    full_read_ids = [batch.id for batch in store.batches.list_active_batches([name]) if batch.loaded.is_complete]
    if store.workspace.get_source(name).mode == "snapshot" and len(full_read_ids) > retained_count:
        for batch in _list_reads(store, name):
            if batch.id < full_read_ids[-1 - retained_count]:
                store.batches.discard_batch(batch)


def _list_reads(store: Store, name: str) -> list[Batch]:
    return [batch for batch in store.batches.list_batches(name) if batch.status != "gone" and batch.stamp]


def _compute_stamp(store: Store, source: SourceConfig, upstream_state: str | None) -> str | None:
    if source.database:
        state: object = source.database, store.workspace.get_connection(source.database.connection), source.changed_at
    else:
        state = upstream_state
    return compute_state_digest(state, source.columns) if state else None


def _read_database(store: Store, name: str, stamp: str) -> tuple[Rows, bool]:
    source = store.workspace.get_source(name)
    assert source.database is not None
    with open_database(store.workspace, source.database.connection) as database:
        if (
            source.changed_at
            and source.key
            and not source.read.limit
            and (since := _get_incremental_start(store, name, stamp))
        ):
            original_names = {mapping.name.casefold(): mapping.column for mapping in source.columns}
            column = original_names.get(source.changed_at.casefold()) or source.changed_at
            if (rows := database.read_since(source.database, column, since)) is not None:
                return rows, False
        return database.read_rows(source.database, source.read.limit), True


def _get_incremental_start(store: Store, name: str, stamp: str) -> datetime | None:
    """Return the time from which to read changes, or None if a full read is due."""
    batches = [batch for batch in store.batches.list_active_batches([name]) if batch.stamp]
    full_reads = [batch for batch in batches if batch.stamp == stamp]
    if (
        not full_reads
        or time.time() - full_reads[-1].arrived_at >= 3600 * store.workspace.get_source(name).reconcile_hours
    ):
        return None
    source, change_times, has_offsets = store.workspace.get_source(name), [], False
    for batch in batches[batches.index(full_reads[-1]) :]:
        read_time = datetime.fromtimestamp(batch.arrived_at, UTC).replace(tzinfo=None)
        rows = store.batches.scan_rows(batch.loaded).filter(pl.col(CHANGED_AT) <= read_time)
        column = find_column(str(source.changed_at), rows.clear().collect(), name, "changed_at column")
        latest_row = rows.select(CHANGED_AT, column).top_k(1, by=CHANGED_AT).collect()
        change_times += latest_row[CHANGED_AT].to_list()
        has_offsets |= latest_row[column].str.contains(_UTC_OFFSET_PATTERN).any()
    latest_change: datetime | None = max(change_times, default=None)
    if latest_change and not has_offsets:
        # The column's time zone is unknown, so `latest_change` may be in the future of the server's clock. No clock
        # showed less than `min_clock_time` at the last read. Rounding lets reads without changes return equal rows.
        min_clock_time = (read_time - _MAX_CLOCK_LAG).replace(minute=0, second=0, microsecond=0)
        is_date_only = latest_change.time() == datetime.min.time()
        latest_change = min(latest_change, min_clock_time.replace(hour=0) if is_date_only else min_clock_time)
    return latest_change and latest_change - _READ_OVERLAP
