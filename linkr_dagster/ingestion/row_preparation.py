"""Addition of the system columns to the rows of a file or frame."""

from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl

from linkr_dagster.config.schemas import CHANGED_AT, DELETED, MIN_CHANGED_AT
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.connectors.keys import add_record_keys, find_column
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.errors import LinkrError
from linkr_dagster.formatting import format_count
from linkr_dagster.standardize.times import AmbiguousDateOrderError, parse_times

_TRUE_VALUES = ["true", "yes", "y", "t", "x", "1"]
_FALSE_VALUES = ["false", "no", "n", "f", "0", ""]
# A time that is less far ahead of UTC may be a correct local time or date.
_MAX_CLOCK_LEAD = timedelta(days=1)


def prepare_rows(rows: Rows, source: SourceConfig, origin: str) -> Rows:
    """Add the record key and, if `source` configures them, the change timestamp and the deletion flag."""
    rows = add_record_keys(rows, source.key, origin)
    if source.changed_at:
        column = find_column(source.changed_at, rows.data, origin, "changed_at column")
        raw_values = rows.data[column].str.strip_chars().replace("", None)
        try:
            times = parse_times(raw_values, source.day_first)
        except AmbiguousDateOrderError as error:
            raise LinkrError(t"{origin}: {column}: {error:record} Set `day_first` for the source.") from None
        rows = _add_column(rows, times.alias(CHANGED_AT))
        rows = rows.reject_rows(raw_values.is_not_null() & times.is_null(), f"{column} is not a date or time")
    if source.deleted_flag:
        column = find_column(source.deleted_flag, rows.data, origin, "deleted_flag column")
        flags = rows.data[column].fill_null("").str.strip_chars().str.to_lowercase()
        rows = _add_column(rows, flags.is_in(_TRUE_VALUES).alias(DELETED))
        rows = rows.reject_rows(~flags.is_in(_TRUE_VALUES + _FALSE_VALUES), f"{column} is neither true nor false")
    return rows


def rank_future_rows_by_arrival(rows: Rows, arrived_at: float, *, is_incremental_read: bool) -> Rows:
    """Add `MIN_CHANGED_AT` to the rows that are dated after `arrived_at`, so that they block no later update.

    All rows of an incremental read get it, since they are the current state of the database.
    """
    arrival_time, times = datetime.fromtimestamp(arrived_at, UTC).replace(tzinfo=None), pl.col(CHANGED_AT)
    if not is_incremental_read and not (rows.data[CHANGED_AT] > arrival_time).any():
        return rows
    is_invalid = (rows.data[CHANGED_AT] > arrival_time + _MAX_CLOCK_LEAD).fill_null(False)
    min_times = (
        pl.when(is_invalid | is_incremental_read)
        .then(datetime.min)
        .when(times > arrival_time)
        .then(times - _MAX_CLOCK_LEAD)
    )
    data = rows.data.with_columns(min_times.alias(MIN_CHANGED_AT), pl.when(~is_invalid).then(times).alias(CHANGED_AT))
    if len(lines := rows.lines.filter(is_invalid)):
        rows = rows.with_notes(
            f"The time of change is in the future in {format_count(len(lines), 'row')}, from line {lines[0]}. "
            "Such a row ranks by its arrival."
        )
    return replace(rows, data=data)


def align_column_case(rows: Rows, known_columns: Collection[str]) -> Rows:
    """Rename each column that differs only in case from one of `known_columns`, those of the source's earlier files."""
    names_by_casefold = {name.casefold(): name for name in known_columns if name not in rows.data.columns}
    new_columns = [name for name in rows.data.columns if name not in known_columns]
    return replace(
        rows, data=rows.data.rename({name: names_by_casefold.pop(name.casefold(), name) for name in new_columns})
    )


def _add_column(rows: Rows, column: pl.Series) -> Rows:
    return replace(rows, data=rows.data.with_columns(column))
