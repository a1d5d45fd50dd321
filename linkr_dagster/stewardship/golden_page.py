"""Paginating golden records."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from linkr_dagster.arrays import find_indices
from linkr_dagster.clustering.ids import format_id
from linkr_dagster.config.schemas import ENTITY, RECORD_COUNT, STATUS, list_user_columns
from linkr_dagster.store.results import Results


@dataclass(frozen=True)
class GoldenRecord:
    entity_id: str
    record_count: int
    values: dict[str, str | None]


@dataclass(frozen=True)
class GoldenPage:
    total: int
    version: int
    records: list[GoldenRecord]


def read_golden_page(results: Results, offset: int, limit: int) -> GoldenPage:
    """Oldest id first, and without ignored entities, as in golden.csv."""
    head = results.require_head()
    table = head["golden_records"]
    ids = table.scan_cached(RECORD_COUNT, STATUS).filter(pl.col(STATUS).ne_missing("ignored"))[ENTITY].to_numpy()
    page_ids = np.sort(ids)[offset : offset + limit]
    rows = table.fetch_rows(page_ids)
    rows = rows[find_indices(page_ids, rows[ENTITY].to_numpy())]
    records = [
        GoldenRecord(format_id(row[ENTITY]), row[RECORD_COUNT], {name: row[name] for name in list_user_columns(rows)})
        for row in rows.iter_rows(named=True)
    ]
    return GoldenPage(len(ids), head.number, records)
