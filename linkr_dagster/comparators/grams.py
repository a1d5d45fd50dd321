"""Comparators based on the character bigrams that two values share."""

import numpy as np
import polars as pl

from linkr_dagster.arrays import Floats, Ints, sort_distinct
from linkr_dagster.comparators.bags import Bags, compute_ratio, find_common_keys, pack_keys
from linkr_dagster.comparators.folding import encode_sides, fold_text


def compare_dice(left: pl.Series, right: pl.Series) -> Floats:
    bags, left_bags, right_bags = _build_bigram_bags(left, right, by_word=False)
    sets = Bags(bags.starts, bags.items, np.ones_like(bags.counts))
    return _compute_dice_coefficient(sets, left_bags, right_bags)


def compare_bigram(left: pl.Series, right: pl.Series) -> Floats:
    return _compute_dice_coefficient(*_build_bigram_bags(left, right, by_word=False))


def compare_qgram(left: pl.Series, right: pl.Series) -> Floats:
    bags, left_bags, right_bags = _build_bigram_bags(left, right, by_word=True)
    sizes = bags.sum_per_bag(bags.counts)
    return compute_ratio(
        _sum_common_items(bags, left_bags, right_bags, np.minimum), np.maximum(sizes[left_bags], sizes[right_bags])
    )


def compare_cosine(left: pl.Series, right: pl.Series) -> Floats:
    bags, left_bags, right_bags = _build_bigram_bags(left, right, by_word=True)
    squared_norms = bags.sum_per_bag(bags.counts**2).astype(np.float64)
    return compute_ratio(
        _sum_common_items(bags, left_bags, right_bags, np.multiply),
        np.sqrt(squared_norms[left_bags] * squared_norms[right_bags]),
    )


def _compute_dice_coefficient(bags: Bags, left_bags: Ints, right_bags: Ints) -> Floats:
    sizes = bags.sum_per_bag(bags.counts)
    return compute_ratio(
        2 * _sum_common_items(bags, left_bags, right_bags, np.minimum), sizes[left_bags] + sizes[right_bags]
    )


def _sum_common_items(bags: Bags, left_bags: Ints, right_bags: Ints, combine: np.ufunc) -> Floats:
    """For each pair of bags, apply `combine` to the two counts of each common item, and sum the results."""
    totals = np.zeros(len(left_bags))
    for chunk in bags.iter_chunks(left_bags, right_bags):
        left_keys, left_counts = bags.expand_items(left_bags[chunk])
        right_keys, right_counts = bags.expand_items(right_bags[chunk])
        left_indices, right_indices = find_common_keys(left_keys, right_keys)
        totals[chunk] = np.bincount(
            left_keys[left_indices] >> 32,
            combine(left_counts[left_indices], right_counts[right_indices]),
            len(left_bags[chunk]),
        )
    return totals


def _build_bigram_bags(left: pl.Series, right: pl.Series, *, by_word: bool) -> tuple[Bags, Ints, Ints]:
    """Return a bag per distinct value, and each side's bag indices. `by_word` adds the bigrams at word boundaries."""
    values, left_bags, right_bags = encode_sides(left, right)
    text = fold_text(values).str.strip_chars().str.replace_all(r"\s{2,}|[^\S ]", " ")
    # Padding gives a single-character value one bigram.
    text = " " + text + " " if by_word else text.str.pad_end(2)
    text = text.set(text == "  ", "")
    code_points = np.frombuffer(text.str.join("").item().encode("utf-32-le"), np.uint32)
    bag_indices = np.repeat(np.arange(len(text)), text.str.len_chars().to_numpy())
    is_within_value = bag_indices[1:] == bag_indices[:-1]
    grams: Ints
    if len(code_points) and code_points.max() > 0xFFFF:
        wide_grams = pack_keys(code_points[:-1], code_points[1:])[is_within_value]
        grams = np.searchsorted(sort_distinct(wide_grams), wide_grams)
    else:
        grams = (code_points[:-1] << 16 | code_points[1:])[is_within_value]
    return Bags.from_occurrences(bag_indices[1:][is_within_value], grams, len(text)), left_bags, right_bags
