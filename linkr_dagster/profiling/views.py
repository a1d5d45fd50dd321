"""Four views of each column: its values, and their patterns as a regular expression, a name and a name with lengths."""

import time
from dataclasses import dataclass

import polars as pl

from linkr_dagster.config.schemas import list_user_columns
from linkr_dagster.executors import select_executor
from linkr_dagster.profiling import patterns
from linkr_dagster.profiling.summary import Profile, compute_profile, count_values

VIEWS_SCHEMA = pl.Schema(
    {
        "column": pl.String(),
        # values, regex, name or lengths.
        "view": pl.String(),
        # How many groups the view has, of which the most frequent are retained.
        "groups": pl.Int64(),
        "label": pl.String(),
        "count": pl.Int64(),
        "examples": pl.List(pl.String),
    }
)
MAX_GROUPS = 20
_EXAMPLE_COUNT = 3


@dataclass(frozen=True)
class FullProfile(Profile):
    # Quotes the data, so it stays out of logs and of Dagster's metadata. No view includes nulls.
    views: pl.DataFrame


def compute_full_profile(data: pl.DataFrame) -> FullProfile:
    start_time = time.perf_counter()
    names, executor = list_user_columns(data), select_executor(len(data))
    value_counts = dict(zip(names, executor(count_values, map(data.get_column, names)), strict=True))
    summary = compute_profile(data, value_counts)
    views = pl.concat([VIEWS_SCHEMA.to_frame(), *executor(lambda name: _build_views(name, value_counts[name]), names)])
    return FullProfile(summary.rows, summary.columns, time.perf_counter() - start_time, views)


def _build_views(column: str, values: pl.DataFrame) -> pl.DataFrame:
    if values.is_empty():
        return VIEWS_SCHEMA.to_frame()
    count = pl.col("count").sum()
    shapes = patterns.compute_shapes(values["value"])
    by_shape = (
        values.with_columns(shapes, patterns.classify_date_orders(values["value"], shapes))
        .group_by("shape", "date_order", maintain_order=True)
        .agg(count, examples=pl.col("value").head(_EXAMPLE_COUNT))
    )
    top_values = _select_most_frequent(values, "value").select(
        label="value", count="count", examples=pl.concat_list("value")
    )
    views = {"values": top_values.with_columns(groups=len(values))}
    for view, key in patterns.compute_pattern_keys(by_shape["shape"], by_shape["date_order"]).items():
        examples = pl.col("examples").head(_EXAMPLE_COUNT).explode().head(_EXAMPLE_COUNT)
        groups = by_shape.group_by(key.alias("key")).agg(count, examples)
        top_groups = _select_most_frequent(groups, "key")
        labels = pl.Series([patterns.format_pattern(view, pattern_key) for pattern_key in top_groups["key"]])
        views[view] = top_groups.with_columns(label=labels, groups=len(groups))
    return pl.concat(
        rows.with_columns(column=pl.lit(column), view=pl.lit(view)).select(VIEWS_SCHEMA.names()).cast(VIEWS_SCHEMA)
        for view, rows in views.items()
    )


def _select_most_frequent(groups: pl.DataFrame, tie_break: str) -> pl.DataFrame:
    return groups.lazy().sort("count", tie_break, descending=[True, False]).head(MAX_GROUPS).collect()
