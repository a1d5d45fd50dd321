"""Deterministic bounded samples, which depend only on the record order."""

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints


def sample_positions(row_count: int, sample_size: int) -> Ints:
    """Return all positions, or one from each of `sample_size` equal strata, so that periodic rows cause no bias."""
    if row_count <= sample_size:
        return np.arange(row_count)
    boundaries = np.arange(sample_size + 1) * row_count // sample_size
    return np.random.default_rng(0).integers(boundaries[:-1], boundaries[1:])


def sample_values(column: pl.Series, sample_size: int) -> pl.Series:
    """Return up to `sample_size` non-null values."""
    # Oversampling by 20 usually yields enough values even from a sparse column, and avoids copying all rows.
    non_null_values = (
        column.gather(sample_positions(len(column), 20 * sample_size)).drop_nulls()
        if len(column) > 100 * sample_size
        else column.clear()
    )
    non_null_values = non_null_values if len(non_null_values) >= sample_size else column.drop_nulls()
    return non_null_values.gather(sample_positions(len(non_null_values), sample_size))
