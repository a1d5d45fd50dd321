"""Comparators based on character alignment."""

from collections.abc import Callable

import numpy as np
import polars as pl
from rapidfuzz.distance import Hamming, Indel, JaroWinkler
from rapidfuzz.process import cpdist

from linkr_dagster.arrays import Floats, Ints, concat_ranges
from linkr_dagster.comparators.folding import fold_text

# Alignment costs the product of the two lengths, so longer values are compared in segments.
MAX_SEGMENT_LENGTH = 500
# A Jaro score of 0.7 with the Winkler bonus for a common prefix of 0 to 4 characters.
_BOUNDARY_SCORES = [0.7, 0.73, 0.76, 0.79, 0.82]

type Scorer = Callable[..., float]


def compare_exact(left: pl.Series, right: pl.Series) -> Floats:
    return (left == right).cast(pl.Float64).to_numpy()


def compare_fuzzy(left: pl.Series, right: pl.Series) -> Floats:
    """Return the fraction of all characters that are in the longest common subsequence, ignoring case and accents."""
    return compare_aligned(Indel.normalized_similarity, fold_text(left), fold_text(right))


def compare_jaro_winkler(left: pl.Series, right: pl.Series) -> Floats:
    """At a Jaro score of exactly 0.7, rounding decides whether the prefix bonus applies. Follow recordlinkage there."""
    scores = compare_aligned(JaroWinkler.normalized_similarity, left, right)
    if len(boundary_indices := np.flatnonzero(np.isin(scores.round(9), _BOUNDARY_SCORES))):
        from jellyfish import jaro_winkler_similarity

        for index, left_value, right_value in zip(
            boundary_indices, left.gather(boundary_indices), right.gather(boundary_indices), strict=True
        ):
            if max(len(left_value), len(right_value)) <= MAX_SEGMENT_LENGTH:
                scores[index] = jaro_winkler_similarity(left_value, right_value)
    return scores


def compare_hamming(left: pl.Series, right: pl.Series) -> Floats:
    return _score_unequal_pairs(Hamming.normalized_similarity, left, right)


def compare_reverse_hamming(left: pl.Series, right: pl.Series) -> Floats:
    return compare_hamming(left.str.reverse(), right.str.reverse())


def compare_aligned(scorer: Scorer, left: pl.Series, right: pl.Series) -> Floats:
    """Apply a RapidFuzz `scorer`. Long values are split into equally many segments, whose scores are averaged."""
    max_lengths = np.maximum(left.str.len_chars().to_numpy(), right.str.len_chars().to_numpy()).astype(np.int64)
    if max_lengths.max() <= MAX_SEGMENT_LENGTH:
        return _score_unequal_pairs(scorer, left, right)
    segment_counts = np.maximum(-(-max_lengths // MAX_SEGMENT_LENGTH), 1)
    scores = _score_unequal_pairs(scorer, _split_segments(left, segment_counts), _split_segments(right, segment_counts))
    return np.bincount(np.repeat(np.arange(len(segment_counts)), segment_counts), scores) / segment_counts


def _split_segments(text: pl.Series, segment_counts: Ints) -> pl.Series:
    rows = np.repeat(np.arange(len(segment_counts)), segment_counts)
    segment_indices = concat_ranges(np.zeros_like(segment_counts), segment_counts)
    lengths = text.str.len_chars().to_numpy()[rows]
    starts = lengths * segment_indices // segment_counts[rows]
    stops = lengths * (segment_indices + 1) // segment_counts[rows]
    return text.gather(rows).str.slice(pl.lit(pl.Series(starts)), pl.lit(pl.Series(stops - starts)))


def _score_unequal_pairs(scorer: Scorer, left: pl.Series, right: pl.Series) -> Floats:
    # Creating Python strings costs more than scoring them, and many candidate pairs are equal.
    is_unequal = left != right
    scores = np.ones(len(left))
    scores[is_unequal.to_numpy()] = cpdist(
        left.filter(is_unequal).to_list(), right.filter(is_unequal).to_list(), scorer=scorer, dtype=np.float64
    )
    return scores
