"""Greedy weighted set cover, which selects blocking keys: a key covers the simulated matches that it finds."""

import heapq
from collections.abc import Callable, Sequence

import numpy as np

from linkr_dagster.arrays import Bools

# A set of elements, in which bit `i` is 1 if element `i` is a member.
type Bitset = int


def pack_bitset(is_member: Bools) -> Bitset:
    return int.from_bytes(np.packbits(is_member, bitorder="little").tobytes(), "little")


def select_cover(
    coverages: Sequence[Bitset],
    costs: Sequence[float],
    uncovered: Bitset,
    *,
    max_count: int,
    should_stop: Callable[[int, float], bool],
    overhead: float = 0,
    refine_cost: Callable[[int], float] | None = None,
    break_ties_by_index: bool = True,
) -> list[int]:
    """Return the indexes of up to `max_count` candidates, in order of selection, until `uncovered` is covered.

    Each step selects the highest `gain / (cost + overhead)`, where the gain is the number of elements that a candidate
    newly covers. Selection ends before a candidate for which `should_stop(gain, cost)` is true, except the first.

    `refine_cost(index)` is an expensive estimate that replaces `costs[index]` if it is higher. It is called only for a
    candidate that would otherwise be selected, and may be called repeatedly.

    A tie goes to the lowest index or, without `break_ties_by_index`, to the candidate that is evaluated first.
    """

    def compute_rank(gain: int, cost: float) -> float:
        return -gain / (cost + overhead)

    def is_best(rank: float, index: int) -> bool:
        return not heap or ((rank, index) < heap[0] if break_ties_by_index else rank <= heap[0][0])

    # A gain only decreases, so a stale rank is a lower bound, and only the top of the heap needs to be recomputed.
    heap = sorted(
        (compute_rank((coverage & uncovered).bit_count(), cost), index)
        for index, (coverage, cost) in enumerate(zip(coverages, costs, strict=True))
    )
    selected_indexes: list[int] = []
    while uncovered and heap and len(selected_indexes) < max_count:
        index = heapq.heappop(heap)[1]
        gain, cost = (coverages[index] & uncovered).bit_count(), costs[index]
        if refine_cost and gain and is_best(compute_rank(gain, cost), index):
            cost = max(cost, refine_cost(index))
        if not is_best(rank := compute_rank(gain, cost), index):
            heapq.heappush(heap, (rank, index))
        elif selected_indexes and should_stop(gain, cost):
            break
        else:
            selected_indexes.append(index)
            uncovered &= ~coverages[index]
    return selected_indexes
