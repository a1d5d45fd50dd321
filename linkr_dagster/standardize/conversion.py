"""Conversion of text to other column types. A value that does not convert exactly becomes null."""

import re

import polars as pl

from linkr_dagster.config.mapping import ColumnType
from linkr_dagster.errors import LinkrError
from linkr_dagster.standardize import dates
from linkr_dagster.standardize.values import fold_latin, map_distinct
from linkr_dagster.standardize.wordlists import load_canonical_forms

# Dates in the minority day/month order are typos below this share, and a second convention from it upward.
_MAX_TYPO_SHARE = 0.05
_MAX_DECIMAL_PLACES = 18
_AMBIGUOUS_DATE_PATTERN = "^(?:0[1-9]|1[0-2])/(?:0[1-9]|1[0-2])/[0-9]{4}$"


def convert_column(
    text: pl.Series,
    column_type: ColumnType,
    day_first: bool | None,
    decimal_separator: str | None,
    *,
    exact: bool = False,
) -> pl.Series:
    """Convert `text` to `column_type`. With `exact`, decimals keep all their digits; otherwise they are floats."""
    match column_type:
        case "text":
            return text
        case "boolean":
            return to_boolean(text)
        case "integer":
            return to_integer(text, decimal_separator)
        case "decimal":
            return to_exact_decimal(text, decimal_separator) if exact else to_decimal(text, decimal_separator)
        case "date":
            return to_date(text, infer_day_first(text) if day_first is None else day_first)


def infer_day_first(text: pl.Series) -> bool | None:
    """Return whether the day precedes the month, or None if no value determines the order or both orders occur."""
    day_first_count, month_first_count = dates.count_date_orders(
        fold_latin(text.filter(~text.str.contains("^[0-9]{4}-")).unique())
    )
    return (
        None
        if min(day_first_count, month_first_count) >= _MAX_TYPO_SHARE * (day_first_count + month_first_count)
        else day_first_count > month_first_count
    )


def infer_decimal_separator(raw_values: pl.Series, *, is_integer: bool = False) -> str | None:
    """Return the separator under which more of `raw_values` convert, or None on a tie."""
    values = raw_values.filter(raw_values.str.contains("[.,]"))
    point_count, comma_count = (
        (to_integer(values, separator) if is_integer else _normalize_numbers(values, separator)).count()
        for separator in ".,"
    )
    return None if point_count == comma_count else "." if point_count > comma_count else ","


def check_numbers_unambiguous(raw_values: pl.Series) -> None:
    """Raise if the conversion of a value depends on the decimal separator."""
    values = raw_values.filter(raw_values.str.contains("[.,]"))
    if len(ambiguous_numbers := values.filter(_normalize_numbers(values, ".") != _normalize_numbers(values, ","))):
        raise LinkrError(
            t"the other numbers do not settle whether {ambiguous_numbers[0]!r:record} has a decimal mark or a "
            t'thousands separator. Set decimal_mark to "." or ",".'
        )


def to_date(text: pl.Series, day_first: bool | None) -> pl.Series:
    standardized = map_distinct(
        text, lambda distinct_values: dates.standardize_date(fold_latin(distinct_values), day_first)
    )
    if len(ambiguous_dates := text.filter(standardized.str.contains(_AMBIGUOUS_DATE_PATTERN))):
        raise LinkrError(
            t"the other dates do not settle whether {ambiguous_dates[0]!r:record} starts with its day or its month. "
            t"Set date_order to day_first or month_first."
        )
    return standardized.str.extract("^([0-9]{4}-[0-9]{2}-[0-9]{2})$").str.to_date("%Y-%m-%d", strict=False)


def to_boolean(text: pl.Series) -> pl.Series:
    return (
        fold_latin(text).replace_strict(load_canonical_forms("booleans"), default=None, return_dtype=pl.String)
        == "true"
    )


def to_integer(text: pl.Series, decimal_separator: str | None) -> pl.Series:
    return _normalize_numbers(text, decimal_separator).str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)


def to_decimal(text: pl.Series, decimal_separator: str | None) -> pl.Series:
    numbers = _normalize_numbers(text, decimal_separator).cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def to_exact_decimal(text: pl.Series, decimal_separator: str | None) -> pl.Series:
    """Convert with the scale of the longest fraction, up to 18 digits. A longer fraction gives null."""
    normalized = _normalize_numbers(text, decimal_separator).str.strip_prefix("+")
    decimal_places = normalized.str.extract(r"\.([0-9]*)$").str.len_bytes().fill_null(0)
    normalized = normalized.set(
        (decimal_places > _MAX_DECIMAL_PLACES) | normalized.str.contains("e").fill_null(False), None
    )
    scale = decimal_places.filter(normalized.is_not_null()).max() or 0
    return normalized.cast(pl.Decimal(38, int(str(scale))), strict=False)


def _get_group_separator_pattern(decimal_separator: str) -> str:
    return f"[{',' if decimal_separator == '.' else '.'} ']"


def _is_number(text: pl.Series, decimal_separator: str) -> pl.Series:
    group_separator, escaped_separator = _get_group_separator_pattern(decimal_separator), re.escape(decimal_separator)
    integer_part = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group_separator}[0-9]{{3}})+)"
    return text.str.contains(
        f"^[-+]?(?:{integer_part}(?:{escaped_separator}[0-9]*)?|{escaped_separator}[0-9]+)(?:e[-+]?[0-9]+)?$"
    )


def _normalize_numbers(raw_values: pl.Series, decimal_separator: str | None) -> pl.Series:
    """Remove group separators and use `.` as the decimal separator.

    If `decimal_separator` is None, use the one under which more values parse.
    """
    text = raw_values.str.strip_chars().str.replace_many(
        ["\u00a0", "\u202f", "\u2212", "’", "E"], [" ", " ", "-", "'", "e"]
    )
    decimal_separator = decimal_separator or max(".,", key=lambda separator: _is_number(text, separator).sum())
    normalized = text.str.replace_all(_get_group_separator_pattern(decimal_separator), "").str.replace(
        ",", ".", literal=True
    )
    return normalized.set(~_is_number(text, decimal_separator).fill_null(False), None)
