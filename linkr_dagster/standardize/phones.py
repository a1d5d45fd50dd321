"""International phone numbers, reduced to their national significant number."""

from functools import lru_cache

import polars as pl

# A country code has up to three digits, and a trunk prefix that was written after it up to two.
_PREFIX_LENGTH = 5
_MAX_DIGIT_COUNT = 20


def strip_international_prefix(numbers: pl.Series) -> pl.Series:
    """Remove the leading `+` or `00`, the country code and any trunk prefix from strings of digits and `+`.

    What is removed follows from a number's leading digits and length, so each such combination is parsed once.
    """
    digits = numbers.str.replace_all("+", "", literal=True).str.replace("^00", "").str.head(_MAX_DIGIT_COUNT)
    frame = digits.to_frame("digits").with_columns(
        template=pl.col("digits").str.head(_PREFIX_LENGTH).str.pad_end(pl.col("digits").str.len_bytes(), "5")
    )
    templates = frame["template"].unique()
    prefix_lengths = [_measure_prefix(template) for template in templates]
    offset = pl.col("template").replace_strict(templates, prefix_lengths, return_dtype=pl.Int64)
    return frame.select(pl.col("digits").str.slice(offset)).to_series()


@lru_cache(maxsize=100_000)
def _measure_prefix(digits: str) -> int:
    """Return the number of digits before the national significant number, or 0 if `digits` has no country code."""
    # Imported on demand: a table of national numbers does not need it.
    import phonenumbers

    try:
        national_number = phonenumbers.national_significant_number(phonenumbers.parse(f"+{digits}"))
    except phonenumbers.NumberParseException:
        return 0
    return max(len(digits) - len(national_number), 0)
