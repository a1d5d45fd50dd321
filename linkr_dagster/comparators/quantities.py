"""Comparators for numbers and dates, whose score decays with the distance between the values."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl
from pydantic import Field

from linkr_dagster.arrays import Floats
from linkr_dagster.config.base import Settings


class DistanceOptions(Settings):
    """Distances between dates are in days."""

    method: Literal["step", "linear", "gauss", "squared"] = Field(
        "linear", description="How the score falls beyond the offset."
    )
    offset: float = Field(0, ge=0, allow_inf_nan=False, description="Values up to this far apart score 1.")
    scale: float = Field(1, gt=0, allow_inf_nan=False, description="This far beyond the offset, the score is 0.5.")


# Each takes the distance in excess of `offset`, in units of `scale`.
_DECAY_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "step": lambda excess: (excess == 0).astype(np.float64),
    "linear": lambda excess: 1 - excess / 2,
    "gauss": lambda excess: np.exp2(-(excess**2)),
    "squared": lambda excess: 1 - excess**2 / 2,
}


def compare_numbers(options: DistanceOptions, left: pl.Series, right: pl.Series) -> Floats:
    (left_floats, left_decimals), (right_floats, right_decimals) = _parse_numbers(left), _parse_numbers(right)
    # In floating point, 1.1 - 1.0 exceeds 0.1, and two long account numbers can be equal.
    distance = (left_decimals - right_decimals).cast(pl.Float64).fill_null(left_floats - right_floats)
    return _score_difference(options, distance)


def compare_dates(options: DistanceOptions, left: pl.Series, right: pl.Series) -> Floats:
    return _score_difference(options, _parse_epoch_days(left) - _parse_epoch_days(right))


def _parse_numbers(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Parse as floats, and as exact decimals where the precision allows."""
    trimmed = text.str.strip_chars()
    decimal_text = trimmed.set(~trimmed.str.contains(r"^[+-]?[0-9]{1,25}(?:\.[0-9]{1,12})?$"), None)
    return trimmed.cast(pl.Float64, strict=False), decimal_text.cast(pl.Decimal(38, 12))


def _parse_epoch_days(text: pl.Series) -> pl.Series:
    date_text = text.str.extract(r"^\s*([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[T ][0-9]{2}:.*)?\s*$")
    return date_text.str.to_date("%Y-%m-%d", strict=False).to_physical()


def _score_difference(options: DistanceOptions, difference: pl.Series) -> Floats:
    distance = np.abs(difference.cast(pl.Float64).to_numpy())
    # An unparsable value gets infinite distance, at which every decay function is at most 0.
    distance[np.isnan(distance)] = np.inf
    with np.errstate(over="ignore"):
        return np.maximum(_DECAY_FUNCTIONS[options.method](np.maximum(distance - options.offset, 0) / options.scale), 0)
