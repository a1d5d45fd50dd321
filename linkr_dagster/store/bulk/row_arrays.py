"""Arrays indexed by row number, for low-latency queries over an entire version."""

from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from linkr_dagster.arrays import Ints
from linkr_dagster.config.schemas import IDENTITY, ROW
from linkr_dagster.store.bulk.segments import Segment
from linkr_dagster.store.bulk.tables import BulkTable
from linkr_dagster.store.versions import LAYOUTS, Version


def get_entity_by_row(version: Version) -> Ints:
    """Return each row's entity id. The value for a deleted row is stale or 0."""
    entity_ids = np.zeros(version.manifest.next_row, np.int64)
    for file in version["clusters"].files:
        rows = file.get_cached("entities", partial(file.read_rows, [ROW, "entity"]))
        entity_ids[rows[ROW].to_numpy()] = rows["entity"].to_numpy()
    return entity_ids


def get_identity_order(version: Version) -> tuple[Ints, Ints]:
    """Return the row numbers sorted by identity, and the inverse permutation."""
    return _compute_identity_order(version.directory, version["records"].segments)


@lru_cache(maxsize=4)
def _compute_identity_order(directory: Path, segments: tuple[Segment, ...]) -> tuple[Ints, Ints]:
    rows = BulkTable(directory, LAYOUTS["records"], segments).scan_rows(IDENTITY).sort(IDENTITY)[ROW].to_numpy()
    positions = np.zeros(rows.max(initial=0) + 1, np.int32)
    positions[rows] = np.arange(len(rows))
    return rows, positions
