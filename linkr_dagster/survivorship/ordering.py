"""Ranking of text values. Each value is parsed independently of the others."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Ints
from linkr_dagster.config.schemas import SOURCE
from linkr_dagster.errors import LinkrError
from linkr_dagster.survivorship.values import REAL, Placeholders, classify_values

_TIME_FORMATS = ("%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M%#z", "%Y-%m-%dT%H:%M:%S%.f%#z")
_NON_ISO_DATE = r"^[0-9]{1,2}[/.-][0-9]{1,2}[/.-][0-9]{4}\b|^[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}\b"


def normalize_number(value: pl.Expr) -> pl.Expr:
    """Normalize to digits with a decimal point, or null.

    A comma before exactly three digits is a thousands separator.
    """
    text = value.str.strip_chars().str.strip_prefix("+")
    return (
        pl.when(text.str.contains(r"^-?([0-9]+|[0-9]*\.[0-9]+)([eE][+-]?[0-9]+)?$"))
        .then(text)
        .when(text.str.contains(r"^-?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?$"))
        .then(text.str.replace_all(",", "", literal=True))
        .when(text.str.contains(r"^-?([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+),[0-9]+$"))
        .then(text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
    )


def rank_values(values: pl.Series, is_usable: Bools, name: str, *, highest: bool) -> Ints:
    """Rank `values`, with the greatest rank for the highest (if `highest`) or lowest, and 0 where not `is_usable`.

    In both directions ISO dates outrank numbers, and numbers outrank other text, so `n/a` is never the maximum.
    """
    text = values.filter(is_usable).str.strip_chars().alias("text")
    distinct_values = text.unique().to_frame()
    if len(ambiguous_dates := text.filter(text.str.contains(_NON_ISO_DATE))):
        raise LinkrError(
            t"the column {name!r} cannot be put in order: day and month are not certain in dates such as "
            t"{ambiguous_dates[0]!r:record}. Write them as YYYY-MM-DD."
        )
    iso = pl.when(pl.col("text").str.contains(r"^[0-9]{4}-")).then(pl.col("text").str.replace(" ", "T"))
    time = pl.coalesce(
        iso.str.to_datetime(time_format, time_unit="us", time_zone="UTC", strict=False) for time_format in _TIME_FORMATS
    )
    number = normalize_number(pl.col("text"))
    keys = distinct_values.with_columns(
        time=time,
        number=number.cast(pl.Float64),
        # Long serial numbers differ beyond a double's precision.
        integer=pl.when(number.cast(pl.Float64).abs() >= 2**53).then(number.cast(pl.Int128, strict=False)),
        word=pl.when(time.is_null() & number.is_null()).then(pl.col("text").str.to_lowercase()),
    ).sort("time", "number", "integer", "word", descending=not highest, nulls_last=False)
    ranks = keys.select("text", rank=pl.struct("time", "number", "integer", "word").rle_id() + 1)
    result = np.zeros(len(values), np.int64)
    result[is_usable] = text.to_frame().join(ranks, on="text", how="left", maintain_order="left")["rank"].to_numpy()
    return result


def rank_column(records: pl.DataFrame, name: str, placeholders: Placeholders, *, highest: bool) -> Ints:
    return rank_values(records[name], classify_values(records, [name], placeholders)[0] == REAL, name, highest=highest)


def rank_times(times: pl.Series, *, highest: bool) -> Ints:
    return times.rank("dense", descending=not highest).fill_null(0).to_numpy()


def rank_sources(records: pl.DataFrame, source_priority: Sequence[str]) -> Ints:
    """Sources that are not in `source_priority` share the lowest rank."""
    ranks = {name: rank for rank, name in enumerate(reversed(source_priority), 1)}
    return records[SOURCE].replace_strict(ranks, default=0, return_dtype=pl.Int32).to_numpy()
