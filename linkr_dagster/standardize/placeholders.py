"""Detection of placeholders: values that represent a missing value, such as 1900-01-01 and 000-000-0000."""

import polars as pl

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.standardize.values import STANDARDIZERS, standardize_values
from linkr_dagster.standardize.wordlists import build_word_pattern, load_words

# The maximum ratio of a real value's count to that of the column's eleventh most frequent value. Names need a higher
# ratio: two in five Vietnamese are called Nguyen.
_MAX_FREQUENCY_RATIOS: dict[SemanticType, int] = {
    **dict.fromkeys(("birth_date", "email", "phone", "identity_number", "street", "bank", "date"), 20),
    **dict.fromkeys(("given_name", "family_name", "full_name"), 50),
}
_REFERENCE_RANK = 11
_MAX_CANDIDATE_COUNT = 20_000
# With fewer distinct values, the count at `_REFERENCE_RANK` is not representative.
_MIN_DISTINCT_COUNT = 50
_REPEATED_DIGIT = "|".join(f"{digit}{{5,}}" for digit in range(10))
_NO_MAILBOX = "no[-._](?:e?mail|reply)|n/a"


def build_placeholder_pattern() -> str:
    """Return a regex that matches a standardized email, number or street that is a placeholder."""
    return f"^(?:{build_word_pattern('blanks')}|{_NO_MAILBOX}|0+|{_REPEATED_DIGIT})(?:@.*)?$"


def replace_placeholders_with_null(raw_values: pl.Series) -> pl.Series:
    """Replace N/A, unknown and all-zero values with null, because they cannot be a real number or address."""
    word_pattern = "|".join(r"\W*".join(word) for word in sorted(load_words("blanks")) if word.isalpha())
    return raw_values.set(
        raw_values.str.contains(rf"(?i)^\W*(?:(?:{word_pattern})\W*|(?:0\W*)+)$").fill_null(value=False), None
    )


def is_placeholder(values: pl.Series, semantic_type: SemanticType) -> pl.Series:
    """Return a mask of the standardized `values` that are known placeholders for `semantic_type`."""
    if semantic_type == "given_name":
        name_pattern = f"^(?:(?:{build_word_pattern('placeholder_given_names')} ?)+(?:of)?|son of)$"
        return values.is_in(load_words("blank_names")) | values.str.contains(name_pattern)
    if semantic_type in ("middle_name", "family_name", "full_name"):
        return values.is_in(load_words("blank_names"))
    word_pattern = f"(?:{'|'.join(' ?'.join(word) for word in load_words('blanks'))})"
    if semantic_type in ("birth_date", "date"):
        return values.is_in(load_words("blank_dates")) | ~values.str.contains("[0-9]")
    if semantic_type == "email":
        return values.str.contains(f"^(?:{build_word_pattern('blanks')}|{_NO_MAILBOX})(?:@|$)")
    if semantic_type in ("phone", "identity_number", "bank"):
        return values.str.contains(f"^(?:{build_word_pattern('blanks')}|0+|{_REPEATED_DIGIT})$")
    if semantic_type in ("street", "city", "postcode", "text"):
        return values.str.contains(f"^{word_pattern}$")
    return values == "unknown"


def is_frequency_outlier(counts: pl.Series, semantic_type: SemanticType) -> pl.Series:
    """Return a mask of the distinct values whose `counts` far exceed what is plausible for `semantic_type`."""
    if semantic_type not in _MAX_FREQUENCY_RATIOS or len(counts) < _MIN_DISTINCT_COUNT:
        return counts < 0
    return counts > _MAX_FREQUENCY_RATIOS[semantic_type] * max(counts.top_k(_REFERENCE_RANK).sort()[0], 2)


def find_placeholders(value_counts: pl.DataFrame, semantic_type: SemanticType) -> dict[str, int]:
    """Return the count of each suspected placeholder in `value_counts` (`value`, `count`), most frequent first.

    The matcher additionally checks which records contain a value.
    """
    candidates = value_counts.rename({"value": "raw_value"})
    if len(candidates) > _MAX_CANDIDATE_COUNT:
        # A placeholder is frequent, so the many rare values of a large table can be skipped.
        candidates = candidates.filter(pl.col("count") > candidates["count"].top_k(_MAX_CANDIDATE_COUNT).min())
    candidates = candidates.with_columns(
        value=standardize_values(candidates["raw_value"], STANDARDIZERS[semantic_type])
    )
    totals = candidates.drop_nulls("value").group_by("value").agg(pl.col("count").sum())
    placeholders = totals.filter(
        is_placeholder(totals["value"], semantic_type) | is_frequency_outlier(totals["count"], semantic_type)
    )
    placeholder_counts = candidates.filter(
        pl.col("value").is_null() | pl.col("value").is_in(placeholders["value"].implode())
    )
    return dict(
        placeholder_counts.sort("count", "raw_value", descending=[True, False]).select("raw_value", "count").iter_rows()
    )
