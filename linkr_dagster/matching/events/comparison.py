"""The comparison levels of two events' values."""

from enum import IntEnum

import numpy as np
import polars as pl
from rapidfuzz.distance import OSA, LCSseq

from linkr_dagster.arrays import Ints

_MAX_WORD_COUNT = 30
_MIN_TYPO_LENGTH, _MIN_SUFFIX_LENGTH, _MIN_PREFIX_LENGTH = 5, 4, 6


class Level(IntEnum):
    """In ascending order of disagreement, so that the maximum over several fields is the worst."""

    BLANK = 0
    EQUAL = 1
    VARIANT = 2
    OVERLAPPING = 3
    DIFFERENT = 4


def compare_exactly(left: pl.Series, right: pl.Series) -> Ints:
    return _build_levels(left == right, left == right)


def compare_codes(left: pl.Series, right: pl.Series) -> Ints:
    """A variant lacks a prefix of letters, as `1042` does that of `inv1042`, or is masked, as `xxxx1042` is."""
    is_variant = left == right
    for short, long in ((left, right), (right, left)):
        unmasked = short.str.extract("^x{2,}([0-9]+)$")
        is_variant |= (short == long.str.replace("^[a-z]+0*", "")) & (short.str.len_bytes() >= _MIN_SUFFIX_LENGTH)
        is_variant |= long.str.ends_with(pl.lit(unmasked)).fill_null(False)
    return _build_levels(left == right, is_variant)


def compare_times(left: pl.Series, right: pl.Series) -> Ints:
    """A variant lacks the seconds."""
    return _build_levels(left == right, left.str.starts_with(pl.lit(right)) | right.str.starts_with(pl.lit(left)))


def _build_levels(is_equal: pl.Series, is_variant: pl.Series) -> Ints:
    conditions = [is_equal.is_null(), is_equal.fill_null(False), is_variant.fill_null(False)]
    return np.select(
        [flags.to_numpy() for flags in conditions], [Level.BLANK, Level.EQUAL, Level.VARIANT], Level.DIFFERENT
    )


def compare_texts(left: pl.Series, right: pl.Series) -> Ints:
    levels = compare_exactly(left, right)
    indexes = np.flatnonzero(levels == Level.DIFFERENT)
    text_pairs = list(zip(left.gather(indexes), right.gather(indexes), strict=True))
    pair_levels = {text_pair: _compare_words(*sorted(text_pair)) for text_pair in set(text_pairs)}
    levels[indexes] = [pair_levels[text_pair] for text_pair in text_pairs]
    return levels


def _compare_words(left: str, right: str) -> Level:
    """A variant has all its words in the other text, in any order, perhaps abbreviated or with a typo."""
    short, long = sorted((left.replace(" ", ""), right.replace(" ", "")), key=len)
    if short == long or (len(short) >= _MIN_PREFIX_LENGTH and long.startswith(short) and short[-1].isalpha()):
        return Level.VARIANT
    short_words, long_words = sorted((text.split()[:_MAX_WORD_COUNT] for text in (left, right)), key=len)
    word_count = len(short_words)
    common_words = set(short_words) & set(long_words)
    unmatched_words = [word for word in long_words if word not in common_words]
    matched_words = [word for word in short_words if word in common_words]
    for word in (word for word in short_words if word not in common_words):
        if partner := next((other for other in unmatched_words if _is_word_variant(word, other)), None):
            unmatched_words.remove(partner)
            matched_words.append(min(word, partner, key=len))
    if max(map(len, matched_words), default=0) < 2:
        return Level.DIFFERENT
    if len(matched_words) == word_count:
        return Level.VARIANT
    return Level.OVERLAPPING if 2 * len(matched_words) >= word_count else Level.DIFFERENT


def _is_word_variant(left: str, right: str) -> bool:
    if left[0] != right[0] or not (left.isalpha() and right.isalpha()):
        return False
    short, long = sorted((left, right), key=len)
    # An abbreviation is a prefix, or drops vowels, as `mktp` does. `Jon` is none of `Jordan`.
    is_contraction = LCSseq.similarity(short, long) == len(short) and not set(short[1:]) & set("aeiou")
    return (
        long.startswith(short) or is_contraction or (len(long) >= _MIN_TYPO_LENGTH and OSA.distance(short, long) <= 1)
    )
