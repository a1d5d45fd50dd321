"""The comparison of positions by distance, and their grid cells for blocking."""

import numpy as np
import polars as pl

from linkr_dagster.arrays import Floats, Hashes, Ints
from linkr_dagster.matching.core.encoding import HASH_MULTIPLIER
from linkr_dagster.matching.organisations.phrases import DIFFERENT, EQUAL, SHARED_WORD, TYPO

# Geocoders place one building within the first distance of each other, and a large site within the second.
SAME_BUILDING, SAME_BLOCK, SAME_DISTRICT = EQUAL, TYPO, SHARED_WORD
DISTANCE_LABELS = {
    SAME_BUILDING: "within 75 m",
    SAME_BLOCK: "within 250 m",
    SAME_DISTRICT: "within 1 km",
    DIFFERENT: "over 1 km apart",
}
_MAX_METRES = np.array([75, 250, 1000])
_DISTANCE_LEVELS = np.array(list(DISTANCE_LABELS), np.int8)
# For each distance, the information in nats: the inverse of the share of a city's places that lie within it.
_LOG_INVERSE_U = np.log([1e4, 1e3, 1e2, 1])
_METRES_PER_DEGREE = 111_200
_CELL_DEGREES, _GRID_COUNT = 0.01, 3


def parse_degrees(values: pl.Series) -> Floats:
    """Return a row of latitudes and a row of longitudes for values of the form `latitude longitude`."""
    return values.str.split_exact(" ", 1).struct.unnest().cast(pl.Float64).to_numpy().T


def compare_positions(left: Floats, right: Floats) -> tuple[Ints, Floats]:
    """Return each pair's comparison level and information. The equirectangular error is negligible within 1 km."""
    east_degrees = ((left[1] - right[1] + 180) % 360 - 180) * np.cos(np.radians((left[0] + right[0]) / 2))
    bands = np.searchsorted(_MAX_METRES, np.hypot(left[0] - right[0], east_degrees) * _METRES_PER_DEGREE)
    return _DISTANCE_LEVELS[bands], _LOG_INVERSE_U[bands]


def hash_grid_cells(degrees: Floats) -> Hashes:
    """Return a row for each of three shifted grids. Positions within a third of a cell share a cell in one of them."""
    shifts = np.arange(_GRID_COUNT)[:, None]
    rows, columns = (
        np.floor((axis + 1000) / _CELL_DEGREES + shifts / _GRID_COUNT).astype(np.uint64) for axis in degrees
    )
    return (rows * HASH_MULTIPLIER + columns) * HASH_MULTIPLIER + shifts.astype(np.uint64)
