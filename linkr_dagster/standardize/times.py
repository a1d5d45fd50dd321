"""Parsing of change timestamps, which need an exact order rather than a fuzzy comparison."""

import polars as pl

from linkr_dagster.errors import LinkrError

_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")


class AmbiguousDateOrderError(LinkrError):
    """The values do not determine whether the day or the month comes first."""


def parse_times(raw_values: pl.Series, day_first: bool | None = None) -> pl.Series:
    """Parse to UTC, with null for an unparsable value. A timestamp without an offset is interpreted as UTC."""
    text = raw_values.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"(?i)\s*(Z|UTC)$", "")
    text = text.str.replace(r"^(\d{1,4})[./](\d{1,2})[./](\d{2,4})", "$1-$2-$3")
    is_year_first = text.str.contains(r"^\d{4}")
    times = _parse_formats(text.set(~is_year_first.fill_null(False), None), "%Y-%m-%d", "%Y%m%d")
    year_last_text = text.set(~text.str.contains(r"^\d{1,2}-\d{1,2}-\d{4}").fill_null(False), None)
    if year_last_text.count():
        day_first_times = _parse_formats(year_last_text, "%d-%m-%Y")
        month_first_times = _parse_formats(year_last_text, "%m-%d-%Y")
        if day_first is None:
            is_only_day_first = day_first_times.is_not_null() & month_first_times.is_null()
            is_only_month_first = month_first_times.is_not_null() & day_first_times.is_null()
            if (
                is_only_day_first.any() == is_only_month_first.any()
                and (ambiguous_values := raw_values.filter(day_first_times != month_first_times)).len()
            ):
                raise AmbiguousDateOrderError(t"{ambiguous_values[0]!r:record} could have the day or the month first.")
            day_first = is_only_day_first.any()
        times = times.fill_null(day_first_times if day_first else month_first_times)
    return times


def infer_time_day_first(raw_values: pl.Series) -> bool | None:
    """Return whether the day precedes the month, or None if no value determines the order or both orders occur."""
    day, month = r"(?:1[3-9]|2\d|3[01])", r"(?:0?[1-9]|1[0-2])"
    has_day_first, has_month_first = (
        raw_values.str.contains(rf"^\s*{first}[-./]{second}[-./]\d{{4}}").any()
        for first, second in ((day, month), (month, day))
    )
    return None if has_day_first == has_month_first else has_day_first


def _parse_formats(text: pl.Series, *date_formats: str) -> pl.Series:
    times = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)
    for datetime_format in (
        date_format + time_format for date_format in date_formats for time_format in (*_TIME_FORMATS, " %H:%M:%S%.f%#z")
    ):
        if times.count() == text.count():
            break
        parsed = text.str.to_datetime(datetime_format, time_unit="us", strict=False)
        times = times.fill_null(parsed.dt.replace_time_zone(None))
    return times
