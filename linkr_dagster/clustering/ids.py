"""Entity ids that are stable across runs.

An id packs the version that created it with the row number of the entity's first record at that time. No version is
published twice, so ids are unique, and the smaller of two ids is the older. A restored backup does repeat
version numbers, so it adds an offset.
"""

import re

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints
from linkr_dagster.config.schemas import REDIRECTS, ROW
from linkr_dagster.errors import LinkrError

# An optional boolean column of `before`, true for an id that is retained only if its group inherits no other.
IS_FALLBACK = "is_fallback"
# Above every id, whose first number has at most nine digits.
_FALLBACK_OFFSET = 2**62


def assign_ids(
    rows: Ints, labels: Ints, before: pl.DataFrame, version: int, id_offset: int = 0
) -> tuple[Ints, pl.DataFrame]:
    """Return each record's entity id, and a redirect for each id of `before` that is retired.

    `labels` has the first position of each record's entity. `before` contains complete entities of the previous
    clusters table, including deleted records. An existing id goes to the group with most of its records, and its master
    breaks a tie. If several ids go to one group, the oldest is retained, preferring those without `IS_FALLBACK`.
    New ids include `id_offset`.
    """
    ids = (np.int64(version) << 32 | rows) + id_offset
    if before.is_empty():
        return ids[labels], REDIRECTS.to_frame()
    current = pl.DataFrame({ROW: rows, "label": labels})
    is_fallback = pl.col(IS_FALLBACK) if IS_FALLBACK in before.columns else pl.lit(False)
    retained_id = pl.col("rank").min().over("label") % _FALLBACK_OFFSET
    successors = (
        before.with_columns(rank=pl.col("entity") + is_fallback.cast(pl.Int64) * _FALLBACK_OFFSET)
        .join(current, on=ROW, how="left")
        .group_by("entity", "label")
        .agg(pl.col("is_master").any(), pl.col("rank").min(), size=pl.len())
        .sort(pl.col("label").is_null(), "size", "is_master", "label", descending=[False, True, True, False])
        .unique("entity", keep="first")
        .with_columns(successor=pl.when(pl.col("label").is_not_null()).then(retained_id))
    )
    is_retained = pl.col("entity").eq_missing(pl.col("successor"))
    retained = successors.filter(is_retained)
    ids[retained["label"].to_numpy()] = retained["entity"].to_numpy()
    return ids[labels], successors.filter(~is_retained).select(REDIRECTS.names())


def format_id_column(column_name: str) -> pl.Expr:
    """Format a column of ids for display. The `E` prefix stops spreadsheets from parsing an id as a date."""
    return pl.format("E{}-{}", pl.col(column_name) // 2**32, pl.col(column_name) % 2**32)


def format_id(entity_id: int) -> str:
    return f"E{entity_id >> 32}-{entity_id & 0xFFFFFFFF}"


def parse_id(text: str) -> int:
    if not (match := re.fullmatch(r"E([0-9]{1,9})-([0-9]{1,9})", text.strip().upper())):
        raise LinkrError(t"{text!r} is not an entity id, which looks like E1-42")
    return int(match[1]) << 32 | int(match[2])
