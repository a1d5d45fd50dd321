"""The lazy greedy set cover, against a naive one that recomputes every gain at every step."""

import numpy as np
import pytest

from linkr_dagster.matching.core.set_cover import pack_bitset, select_cover


def select_cover_naively(memberships, costs, is_uncovered, max_count, min_gain, overhead):
    selected_indexes, remaining_indexes = [], list(range(len(costs)))
    while is_uncovered.any() and remaining_indexes and len(selected_indexes) < max_count:
        gains = (memberships & is_uncovered).sum(axis=1)
        best_index = max(remaining_indexes, key=(gains / (costs + overhead)).__getitem__)
        if selected_indexes and gains[best_index] < min_gain * costs[best_index]:
            break
        selected_indexes.append(best_index)
        remaining_indexes.remove(best_index)
        is_uncovered = is_uncovered & ~memberships[best_index]
    return selected_indexes


@pytest.mark.parametrize("has_refinement", [False, True])
@pytest.mark.parametrize("break_ties_by_index", [False, True])
def test_selection_equals_naive_greedy(has_refinement, break_ties_by_index):
    for seed in range(200):
        rng = np.random.default_rng(seed)
        candidate_count, element_count, max_count = rng.integers([20, 90, 15])
        memberships = rng.random((candidate_count, element_count)) < rng.uniform(0.05, 0.5)
        is_uncovered = rng.random(element_count) < 0.8
        # Integer costs make ties frequent. Real costs tie only at a gain of 0, which a positive min_gain excludes.
        shape, overhead = (2, candidate_count), int(rng.integers(1, 4))
        costs, refined_costs = rng.integers(1, 4, shape) if break_ties_by_index else rng.uniform(1, 4, shape)
        min_gain = rng.choice([0, 1, 2] if break_ties_by_index else [0.1, 1])
        if not break_ties_by_index and not (memberships & is_uncovered).any():
            continue
        selected_indexes = select_cover(
            [pack_bitset(is_member) for is_member in memberships],
            costs.tolist(),
            pack_bitset(is_uncovered),
            max_count=max_count,
            should_stop=lambda gain, cost, min_gain=min_gain: gain < min_gain * cost,
            overhead=overhead,
            refine_cost=refined_costs.item if has_refinement else None,
            break_ties_by_index=break_ties_by_index,
        )
        final_costs = np.maximum(costs, refined_costs) if has_refinement else costs
        expected = select_cover_naively(memberships, final_costs, is_uncovered, max_count, min_gain, overhead)
        assert selected_indexes == expected, f"seed {seed}"


@pytest.mark.parametrize(("break_ties_by_index", "expected"), [(True, [0, 1]), (False, [0, 2])])
def test_tie_goes_to_lowest_index_or_first_evaluated(break_ties_by_index, expected):
    selected_indexes = select_cover(
        [0b0111, 0b1000, 0b1100],
        [1, 1, 1],
        0b1111,
        max_count=3,
        should_stop=lambda *_: False,
        break_ties_by_index=break_ties_by_index,
    )
    assert selected_indexes == expected


def test_cost_is_refined_only_for_best_candidates():
    refined_indexes = []

    def refine_cost(index):
        refined_indexes.append(index)
        return 100 if index == 0 else 0

    assert select_cover(
        [1, 1, 1], [1, 2, 3], 1, max_count=3, should_stop=lambda *_: False, refine_cost=refine_cost
    ) == [1]
    assert refined_indexes == [0, 1]
