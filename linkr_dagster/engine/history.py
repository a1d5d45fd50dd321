"""From a source's files to its current records."""

from collections.abc import Sequence

import polars as pl

from linkr_dagster.config.schemas import CHANGED_AT, DELETED, KEY, MIN_CHANGED_AT


def select_latest_rows(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Return the latest row of each key, sorted by key: by changed-at time, then by the order of `tables`."""
    rows = pl.concat(tables, how="diagonal")
    if len(tables) > 1:
        if CHANGED_AT in rows.columns:
            rows = rows.sort(_compute_ranking_times(rows), maintain_order=True)
        rows = rows.unique(KEY, keep="last")
    rows = rows.drop(MIN_CHANGED_AT, strict=False)
    return rows if rows[KEY].is_sorted() else rows.sort(KEY)


def drop_deleted_rows(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(~pl.col(DELETED).fill_null(False)).drop(DELETED) if DELETED in rows.columns else rows


def select_current_rows(tables: Sequence[pl.DataFrame], snapshot_index: int | None = None) -> pl.DataFrame:
    """Return a source's records after applying `tables`. `snapshot_index` is that of the last complete table."""
    rows = drop_deleted_rows(select_latest_rows(tables))
    if not snapshot_index:
        return rows
    listed_keys = pl.concat([table[[KEY]] for table in tables[snapshot_index:]])
    return rows.join(listed_keys, on=KEY, how="semi", maintain_order="left")


def _compute_ranking_times(rows: pl.DataFrame) -> pl.Expr:
    """Return `CHANGED_AT`, except that a row with `MIN_CHANGED_AT` ties with the newest earlier row of its key.

    That row therefore supersedes the rows that arrived before it, without blocking those that arrive after it.
    """
    if MIN_CHANGED_AT not in rows.columns:
        return pl.col(CHANGED_AT)
    is_ranked_by_arrival = pl.col(MIN_CHANGED_AT).is_not_null()
    ranked_times = (
        rows.select(KEY, MIN_CHANGED_AT, time=pl.coalesce(MIN_CHANGED_AT, CHANGED_AT))
        .with_row_index()
        .filter(pl.col(KEY).is_in(pl.col(KEY).filter(is_ranked_by_arrival).implode()))
        .with_columns(pl.col("time").cum_max().over(KEY))
        .filter(is_ranked_by_arrival)
    )
    return pl.lit(rows[CHANGED_AT].clone().scatter(ranked_times["index"], ranked_times["time"]))
