"""The edit distance of pairs of strings."""

import numpy as np
import polars as pl
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

from linkr_dagster.arrays import Ints


def count_edits(left: pl.Series, right: pl.Series) -> Ints:
    """Return the optimal string alignment distance of each pair, in which a transposition is one edit."""
    if not len(left):
        return np.empty(0, np.int16)
    return cpdist(left.to_list(), right.to_list(), scorer=OSA.distance, dtype=np.int16)
