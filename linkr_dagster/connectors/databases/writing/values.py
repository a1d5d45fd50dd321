"""Checking and converting values before a write, so that the server guesses nothing."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from linkr_dagster.connectors.databases.dialects import Dialect
from linkr_dagster.errors import LinkrError, Message, describe_unknown_name
from linkr_dagster.standardize.times import AmbiguousDateOrderError, parse_times

_INTEGER_TYPE = re.compile(r"(tiny|small|medium|big)?(int(eger|[248])?|serial)\b", re.IGNORECASE)
_DECIMAL_TYPE = re.compile(r"(numeric|decimal|number)\b", re.IGNORECASE)
_DATE_TYPE = re.compile(r"date\b", re.IGNORECASE)
_TIMESTAMP_TYPE = re.compile(r"timestamp|(small)?datetime", re.IGNORECASE)
# A month's name with a four-digit year has one reading, as has PostgreSQL's `infinity`.
_UNAMBIGUOUS_DATE = r"^(\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{4}|[A-Za-z]{3,9} \d{1,2},? \d{4}|-?infinity)$"


def convert_to_table_types(
    frame: pl.DataFrame,
    sql_types: Mapping[str, str],
    key_columns: Sequence[str],
    day_first: Mapping[str, bool],
    is_upsert: bool,
) -> pl.DataFrame:
    """Rewrite text in the one spelling of its column's SQL type: times as ISO in UTC, and numeric keys as numbers.

    `day_first` has the configured date order by column name. In an upsert, keys that become equal are an error.
    """
    converted_columns = []
    for column in frame.select(pl.selectors.string()):
        sql_type = sql_types.get(column.name, "")
        if _DATE_TYPE.match(sql_type) or _TIMESTAMP_TYPE.match(sql_type):
            is_date = bool(_DATE_TYPE.match(sql_type))
            converted_columns.append(_convert_times(frame, column, is_date, key_columns, day_first.get(column.name)))
        elif column.name in key_columns and (_INTEGER_TYPE.match(sql_type) or _DECIMAL_TYPE.match(sql_type)):
            number = column.str.strip_chars().str.replace(r"^(?:\+|(-))?0*(\d+(?:\.\d*)?)$", "${1}${2}")
            converted_columns.append(number.str.replace(r"^(-?\d+)(?:\.0*|(\.\d*[1-9])0+)$", "${1}${2}"))
    converted = frame.with_columns(converted_columns)
    if is_upsert and any(column.name in key_columns for column in converted_columns):
        keys = converted[list(key_columns)]
        if len(repeated_indices := keys.is_duplicated().arg_true()):
            first_index = repeated_indices[0]
            second_index = next(index for index in repeated_indices[1:] if keys.row(index) == keys.row(first_index))
            raise LinkrError(
                t"{describe_row(frame, first_index, key_columns)} and {describe_row(frame, second_index, key_columns)} "
                t"have the same key under the table's column types. Make the key a text column."
            )
    return converted


def _convert_times(
    frame: pl.DataFrame, column: pl.Series, is_date: bool, key_columns: Sequence[str], day_first: bool | None
) -> pl.Series:
    text = column.str.strip_chars().replace("", None)
    # `parse_times` reads an offset only directly after the seconds. A date is the one written, in any zone.
    text = text.str.replace(r"([T ]\d\d:\d\d)( ?[-+]\d\d(?::?\d\d)?)$", "${1}:00${2}")
    text = text.str.replace(r"(:\d\d(?:\.\d+)?) ?([-+]\d\d(?::?\d\d)?)$", "${1}" if is_date else "${1}${2}")
    try:
        times = parse_times(text, day_first)
    except AmbiguousDateOrderError as error:
        raise LinkrError(t"column {column.name!r}: {error} Set its date_order under the target's columns.") from None
    _refuse_values(
        frame,
        column,
        times.is_null() & ~text.str.contains(_UNAMBIGUOUS_DATE),
        key_columns,
        "is not a date with a four-digit year, in the date order of its column",
    )
    return times.dt.to_string("%Y-%m-%d" if is_date else "%Y-%m-%d %H:%M:%S%.f").fill_null(text).alias(column.name)


def check_storable_text(dialect: Dialect, frame: pl.DataFrame, key_columns: Sequence[str]) -> None:
    """Refuse text that `dialect` cannot store. Some drivers would truncate it at a NUL without an error."""
    for column in frame.select(pl.selectors.string()):
        if not dialect.stores_nul:
            reason = "contains a NUL character, which the database cannot store"
            _refuse_values(frame, column, column.str.contains("\0", literal=True), key_columns, reason)


def check_key_lengths(dialect: Dialect, frame: pl.DataFrame, key_columns: Sequence[str]) -> None:
    for name in key_columns:
        if dialect.max_key_length and frame[name].dtype == pl.String:
            reason = f"is longer than the database's limit of {dialect.max_key_length} characters for a key"
            _refuse_values(
                frame, frame[name], frame[name].str.len_chars() > dialect.max_key_length, key_columns, reason
            )


def _refuse_values(
    frame: pl.DataFrame, column: pl.Series, is_refused: pl.Series, key_columns: Sequence[str], reason: str
) -> None:
    if len(indices := is_refused.arg_true()):
        raise LinkrError(
            t"{describe_row(frame, indices[0], key_columns)}, column {column.name!r}: "
            t"{column[indices[0]]!r:record} {reason}."
        )


def describe_row(frame: pl.DataFrame, row_index: int, key_columns: Sequence[str]) -> Message:
    """Name a row by its key, or else by its number among the rows being written."""
    if not key_columns:
        return Message.from_template(t"row {row_index + 1}")
    key = ", ".join(repr(str(frame[name][row_index])) for name in key_columns)
    return Message.from_template(t"the row with {', '.join(key_columns)} = {key:record}")


def check_key(frame: pl.DataFrame, key_columns: Sequence[str]) -> None:
    if not key_columns:
        raise LinkrError("rows cannot be updated without a key.")
    if frame.is_empty():
        return
    keys = select_key_columns(frame, key_columns)
    if any(keys.null_count().row(0)):
        raise LinkrError(t"the key ({', '.join(key_columns)}) is empty in some rows.")
    if keys.n_unique() < keys.height:
        raise LinkrError(t"the key ({', '.join(key_columns)}) is the same in several rows.")


def select_key_columns(frame: pl.DataFrame, key_columns: Sequence[str]) -> pl.DataFrame:
    for name in key_columns:
        if name not in frame.columns:
            raise LinkrError(describe_unknown_name("key column", name, frame.columns))
    return pl.DataFrame([frame[name] for name in key_columns])
