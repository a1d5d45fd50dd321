"""Parsing of dates in common formats."""

import polars as pl

from linkr_dagster.standardize.wordlists import load_canonical_forms

# The last two-digit year that maps to 20xx. It is a constant, so that parsing does not depend on the current date.
_TWO_DIGIT_YEAR_PIVOT = "30"
TIME_PATTERN = r"[t ]+[0-9]{1,2}:[0-9]{2}.*$"
# Letters that OCR and typists substitute for digits.
_OCR_CORRECTIONS = {"o": "0", "l": "1", "i": "1", "|": "1", "z": "2", "s": "5", "b": "8", "g": "9", "q": "9"}


def _parse_components(text: pl.Series) -> pl.DataFrame:
    """Split each date into `year`, `first` and `second`.

    `is_month_first` is true if the format makes `first` the month.
    """
    value, month = pl.col("value"), pl.col("month")
    corrected = value.str.replace_many(_OCR_CORRECTIONS)
    is_mostly_digits = value.str.count_matches("[0-9]") >= 5
    cleaned = (
        pl.when(is_mostly_digits & corrected.str.contains("^[0-9]+[-/.][0-9]{1,2}[-/.][0-9]+$"))
        .then(corrected)
        .otherwise(value)
        .str.replace(TIME_PATTERN, "")
        .str.replace(r"([0-9])(?:st|nd|rd|th)\b", "${1}")
        .str.replace(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", "")
        .str.replace(r"^((?:1[6-9]|20)[0-9]{2})([0-9]{2})([0-9]{2})$", "${1}-${2}-${3}")
        .str.replace(r"^([0-3][0-9])([0-3][0-9])((?:19|20)[0-9]{2})$", "${1}/${2}/${3}")
    )
    # 19051980 matches both compact formats, but only DDMMYYYY gives it a valid month.
    is_compact_day_first = value.str.contains(r"^(?:19|20)(?:0[1-9]|1[0-2])(?:19|20)[0-9]{2}$")
    cleaned = pl.when(is_compact_day_first).then(value.str.replace("^(..)(..)", "${1}/${2}/")).otherwise(cleaned)
    pattern = r"^[^0-9]*(?<a>[0-9]{1,4})[^0-9]+(?<b>[0-9]{1,4})(?:[^0-9]{1,2}(?<c>[0-9]{1,4}))?[^0-9]*$"
    first_number, second_number, third_number = pl.col("a"), pl.col("b"), pl.col("c")
    has_month_name, is_year_first = month.is_not_null() & third_number.is_null(), first_number.str.len_bytes() == 4
    year = pl.when(is_year_first).then(first_number).when(has_month_name).then(second_number).otherwise(third_number)
    century = pl.when(year <= _TWO_DIGIT_YEAR_PIVOT).then(pl.lit("20")).otherwise(pl.lit("19"))
    components = (
        text.rename("value")
        .to_frame()
        .lazy()
        .select(cleaned.alias("value"))
        .select(
            value.str.extract_groups(pattern).struct.unnest(),
            month=value.str.extract("([a-z]{3})").replace_strict(load_canonical_forms("months"), default=None),
            has_letters=value.str.contains("[a-z]"),
        )
        .select(
            year=pl.when(year.str.len_bytes() == 2).then(century + year).otherwise(year),
            first=pl.when(has_month_name)
            .then(month)
            .when(is_year_first)
            .then(second_number)
            .otherwise(first_number)
            .str.zfill(2),
            second=pl.when(has_month_name & ~is_year_first)
            .then(first_number)
            .when(is_year_first & ~has_month_name)
            .then(third_number)
            .otherwise(second_number)
            .str.zfill(2),
            is_month_first=has_month_name | is_year_first,
            is_parsable=has_month_name | ~pl.col("has_letters"),
        )
    )
    width_checks = [pl.col(name).str.len_bytes() == width for name, width in (("year", 4), ("first", 2), ("second", 2))]
    return components.select(
        pl.when(pl.all_horizontal("is_parsable", *width_checks)).then(pl.exclude("is_parsable"))
    ).collect()


_FIRST, _SECOND = pl.col("first"), pl.col("second")
_DAY_FIRST = ~pl.col("is_month_first") & (_FIRST > "12") & (_SECOND <= "12")
_MONTH_FIRST = ~pl.col("is_month_first") & (_SECOND > "12") & (_FIRST <= "12")


def count_date_orders(text: pl.Series) -> tuple[int, int]:
    """Return the number of dates that are valid only day-first, and the number that are valid only month-first."""
    day_first_count, month_first_count = (
        _parse_components(text).select(days=_DAY_FIRST.sum(), months=_MONTH_FIRST.sum()).row(0)
    )
    return day_first_count, month_first_count


def infer_majority_day_first(text: pl.Series) -> bool | None:
    """Return whether most unambiguous dates are day-first, or None on a tie."""
    day_first_count, month_first_count = count_date_orders(text)
    return None if day_first_count == month_first_count else day_first_count > month_first_count


def standardize_date(text: pl.Series, day_first: bool | None = None) -> pl.Series:
    """Format as YYYY-MM-DD, even an invalid calendar date, because a mistyped date is still similar to the true one.

    If `day_first` is None, an ambiguous date stays NN/NN/YYYY. An unparsable value is returned unchanged.
    """
    if text.str.contains("^[0-9]{4}-(?:0[1-9]|1[0-2])-[0-9]{2}$").all():
        return text
    month_first_date = pl.concat_str("year", _FIRST, _SECOND, separator="-")
    day_first_date = pl.concat_str("year", _SECOND, _FIRST, separator="-")
    ambiguous_date = {
        True: day_first_date,
        False: month_first_date,
        None: pl.concat_str(_FIRST, _SECOND, "year", separator="/"),
    }[day_first]
    is_month_first = pl.col("is_month_first") | _MONTH_FIRST | (_FIRST == _SECOND)
    standardized = (
        pl.when(is_month_first).then(month_first_date).when(_DAY_FIRST).then(day_first_date).otherwise(ambiguous_date)
    )
    return _parse_components(text).select(standardized.fill_null(text)).to_series()
