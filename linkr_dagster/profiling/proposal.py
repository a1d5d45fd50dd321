"""A suite proposed from a table."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from linkr_dagster.config.expectations import Expectation, SuiteConfig
from linkr_dagster.config.schemas import list_user_columns
from linkr_dagster.profiling.summary import Profile, compute_profile

# A column with fewer non-null values does not predict the next batch.
_MIN_VALUE_COUNT = 50
_MOSTLY = 0.9
# Ordered from the most specific. The list is fixed, so that a proposal never quotes the data.
_FORMAT_PATTERNS = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$",
    r"^[0-9]+$",
    r"^[-+]?[0-9]+(?:\.[0-9]+)?$",
    r"^[^@\s]+@[^@\s]+$",
)
# Weaker fallback patterns, by semantic type.
_FALLBACK_PATTERNS = {"email": "@", "phone": "[0-9]", "birth_date": "[0-9]", "date": "[0-9]"}


def propose_suite(data: pl.DataFrame, table_profile: Profile | None = None) -> SuiteConfig:
    """Propose only expectations that every row of `data` meets, since one outlier is a large share of a small batch."""
    columns = {"column_set": list_user_columns(data), "exact_match": False}
    expectations = [Expectation(type="expect_table_columns_to_match_set", options=columns)]
    for statistics in (table_profile or compute_profile(data)).columns.iter_rows(named=True):
        name = statistics["column"]
        if len(data) - statistics["blanks"] >= _MIN_VALUE_COUNT:
            expectations += [
                Expectation(
                    type=expectation_type, options={"column": name, **options, "mostly": _MOSTLY}, blocking=False
                )
                for expectation_type, options in _iter_column_expectations(data.get_column(name), statistics)
            ]
    return SuiteConfig(description=f"Proposed from a profile of {len(data):,} rows.", expectations=tuple(expectations))


def _iter_column_expectations(column: pl.Series, statistics: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    if not statistics["blanks"]:
        yield "expect_column_values_to_not_be_null", {}
        # Names and addresses may be unique by chance; identifiers are unique by design.
        if statistics["uniqueness"] == 1 and statistics["meaning"] in ("identity_number", "ignore"):
            yield "expect_column_values_to_be_unique", {}
    values = column.filter(column.str.strip_chars_start() != "")
    patterns = filter(None, (*_FORMAT_PATTERNS, _FALLBACK_PATTERNS.get(statistics["meaning"])))
    if pattern := next((candidate for candidate in patterns if values.str.contains(candidate).all()), None):
        yield "expect_column_values_to_match_regex", {"regex": pattern}
    yield "expect_column_value_lengths_to_be_between", {"max_value": 2 * statistics["max_length"] + 10}
