"""A table's profile: its row count, and a row of statistics for each user column."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from linkr_dagster.config.schemas import list_user_columns
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.executors import select_executor
from linkr_dagster.standardize.inference import infer_semantic_types
from linkr_dagster.standardize.placeholders import find_placeholders

STATISTICS_SCHEMA = pl.Schema(
    {
        "column": pl.String(),
        "meaning": pl.String(),
        "blanks": pl.Int64(),
        "distinct": pl.Int64(),
        "uniqueness": pl.Float64(),
        "min_length": pl.Int64(),
        "mean_length": pl.Float64(),
        "max_length": pl.Int64(),
        "placeholder_rows": pl.Int64(),
        # The only column that quotes the data, so the one to leave out of logs and of Dagster's metadata.
        "placeholders": pl.List(pl.Struct({"value": pl.String, "count": pl.Int64})),
    }
)
_MAX_PLACEHOLDERS = 20


@dataclass(frozen=True)
class Profile:
    rows: int
    columns: pl.DataFrame
    # In seconds.
    duration: float


def count_values(column: pl.Series) -> pl.DataFrame:
    """Return each `value` that is not null or whitespace, with its `count`, in order of first appearance."""
    counts = column.to_frame("value").group_by("value", maintain_order=True).len("count")
    return counts.filter(pl.col("value").str.strip_chars_start() != "").cast({"count": pl.Int64})


def compute_profile(data: pl.DataFrame, value_counts: Mapping[str, pl.DataFrame] | None = None) -> Profile:
    """Profile `data`, reusing the `value_counts` of each column if they are given.

    Whitespace counts as null. The other statistics describe the remaining raw values, and are null if none remain.
    """
    start_time = time.perf_counter()
    semantic_types = infer_semantic_types(data)

    def profile_column(name: str) -> dict[str, object]:
        column = data.get_column(name)
        return _compute_statistics(
            column, value_counts[name] if value_counts else count_values(column), semantic_types[name]
        )

    statistics = list(select_executor(len(data))(profile_column, list_user_columns(data)))
    return Profile(len(data), pl.DataFrame(statistics, schema=STATISTICS_SCHEMA), time.perf_counter() - start_time)


def _compute_statistics(column: pl.Series, values: pl.DataFrame, semantic_type: SemanticType) -> dict[str, object]:
    lengths, non_null_count = values["value"].str.len_chars(), int(values["count"].sum())
    placeholder_counts = find_placeholders(values, semantic_type)
    return {
        "column": column.name,
        "meaning": semantic_type,
        "blanks": len(column) - non_null_count,
        "distinct": len(values),
        "uniqueness": len(values) / non_null_count if non_null_count else None,
        "min_length": lengths.min(),
        "mean_length": int((values["count"] * lengths).sum()) / non_null_count if non_null_count else None,
        "max_length": lengths.max(),
        "placeholder_rows": sum(placeholder_counts.values()),
        "placeholders": [
            {"value": value, "count": placeholder_counts[value]}
            for value in list(placeholder_counts)[:_MAX_PLACEHOLDERS]
        ],
    }
