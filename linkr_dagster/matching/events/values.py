"""Standardization of the amounts, dates, times and references of events."""

from functools import partial

import polars as pl

from linkr_dagster.config.schemas import SOURCE
from linkr_dagster.executors import Executor
from linkr_dagster.standardize.dates import standardize_date
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.placeholders import replace_placeholders_with_null
from linkr_dagster.standardize.values import fold_to_ascii, map_distinct, standardize_values, standardize_words
from linkr_dagster.standardize.wordlists import build_word_pattern, load_canonical_forms

ISO_DATE_PATTERN = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME_PATTERN = r"(?:^|[t ,]+)([0-9]{1,2})[:h]([0-9]{2})(?::([0-9]{2}))?(?:[.,][0-9]+)? ?(?:([ap])\.?m)?.*$"
# Digits and separators, between optional signs, currency symbols and currency codes.
AMOUNT_PATTERN = (
    r"^[^0-9\p{L}]*(?:\p{L}{1,3}[^0-9\p{L}]*)?([0-9][0-9.,'’\s]*)(?:[^0-9\p{L}]*\p{L}{1,3}){0,2}[^0-9\p{L}]*$"
)
_NEGATIVE_PATTERN = r"(?i)^[^0-9]*[-−–(]|[0-9][^0-9.,]*[-−–]$|[0-9\s](?:dr|db|s)\.?$"


def standardize_amount(raw_values: pl.Series) -> pl.Series:
    """Format as `-1234.5`, from `(1,234.50)`, `1.234,50-` or `1 234,50 DR`. Zero and unparsable values become null.

    The last separator is the decimal one, unless it occurs twice or splits off a group of thousands, as in `1,234`.
    """
    text = pl.col("value").str.strip_chars()
    digits = text.str.extract(AMOUNT_PATTERN).str.replace_all(r"['’\s]|[.,]\s*$", "")
    is_integer = digits.str.contains(r"^(?:[0-9]+|[1-9][0-9]{0,2}(?:(?:,[0-9]{2,3})*,[0-9]{3}|(?:\.[0-9]{3})+))$")
    digits = (
        pl.when(text.str.contains(r"^[^0-9\p{L}]*[.,][0-9]+$"))
        .then("0." + digits)
        .when(is_integer)
        .then(digits + ".")
        .otherwise(digits)
    )
    integer_part = digits.str.replace("[.,][0-9]*$", "").str.replace_all("[.,]", "").str.strip_chars_start("0")
    fraction = digits.str.extract("[.,]([0-9]*)$").str.strip_chars_end("0")
    magnitude = (integer_part.str.zfill(1) + "." + fraction).str.strip_suffix(".")
    sign = pl.when(text.str.contains(_NEGATIVE_PATTERN)).then(pl.lit("-")).otherwise(pl.lit(""))
    return (
        raw_values.to_frame("value")
        .lazy()
        .select(pl.when(magnitude != "0").then(sign + magnitude))
        .collect()
        .to_series()
    )


def standardize_timestamp(raw_values: pl.Series, day_first: bool | None) -> pl.Series:
    """Format as `YYYY-MM-DD@HH:MM:SS`, with the parts that the value has. An unparsable date is retained as text.

    Midnight is no time, since exports append it to plain dates.
    """
    text = fold_to_ascii(raw_values.str.replace_all(r"[年月년월]\s*", "-").str.replace("[日일]", " "))
    date_text = text.str.replace(_TIME_PATTERN, "").str.strip_chars()
    dates = standardize_date(date_text, day_first)
    if (has_dots := date_text.str.contains(r"^[0-9]{1,2}\.[0-9]{1,2}\.").fill_null(False)).any():
        dates = standardize_date(date_text, day_first=True).zip_with(has_dots, dates)
    if dates.str.contains("[a-z]{3}").any():
        month_prefixes = dates.str.extract(rf"(?:^|[^a-z])({build_word_pattern('month_prefixes')})")
        months = month_prefixes.replace_strict(
            load_canonical_forms("month_prefixes"), default=None, return_dtype=pl.String
        )
        translated = standardize_date(months + " " + dates.str.replace_all("[^0-9]+", " ").str.strip_chars())
        dates = translated.zip_with(translated.str.contains(ISO_DATE_PATTERN).fill_null(False), dates)
    hour, minute, second, meridiem = (pl.col(str(group)) for group in range(1, 5))
    hour = hour.cast(pl.Int32)
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "p").cast(pl.Int32))
    time = pl.concat_str(
        hour.cast(pl.String).str.zfill(2) + ":" + minute, second.replace("00", None), separator=":", ignore_nulls=True
    )
    timestamp = pl.concat_str("date", pl.when(~time.is_in(["", "00:00"])).then(time), separator="@", ignore_nulls=True)
    parts = text.str.extract_groups(_TIME_PATTERN).struct.unnest().with_columns(date=dates)
    return parts.select(timestamp.replace("", None)).to_series()


def standardize_reference(raw_values: pl.Series) -> pl.Series:
    """Retain letters and digits, without leading zeros, so that `INV-0042` equals `inv 42`."""
    text = fold_to_ascii(replace_placeholders_with_null(raw_values)).str.replace(r"^([0-9]+)\.0$", "${1}")
    codes = text.str.replace_all("[^a-z0-9]", "").str.replace("^([a-z]*)0+", "${1}")
    return codes.replace(["", "notprovided", "nonref"], None)


def _standardize_text(raw_values: pl.Series) -> pl.Series:
    """Write a time as the single word `8h05`, so that it survives the removal of punctuation."""
    text = raw_values.str.replace_all(r"\b0?([12]?[0-9]):([0-5][0-9])(?::([0-5][0-9]))?\b", "${1}h${2} ${3}")
    return standardize_values(text, standardize_words)


def standardize_events(data: pl.DataFrame, fields: tuple[Field, ...], executor: Executor) -> pl.DataFrame:
    def standardize_column(field: Field) -> pl.Series:
        raw_values = data[field.name]
        match field.semantic_type:
            case "date":
                timestamps = map_distinct(raw_values, partial(standardize_timestamp, day_first=field.day_first))
                for source, day_first in field.day_first_by_source.items():
                    timestamps = standardize_timestamp(raw_values, day_first).zip_with(
                        data[SOURCE] == source, timestamps
                    )
                return timestamps
            case "number":
                return map_distinct(raw_values, standardize_amount)
            case "identity_number" | "account_number":
                return map_distinct(raw_values, standardize_reference)
        return map_distinct(raw_values, _standardize_text)

    active_fields = [field for field in fields if field.semantic_type != "ignore"]
    columns = executor(standardize_column, active_fields)
    return pl.DataFrame({field.name: column for field, column in zip(active_fields, columns, strict=True)})
