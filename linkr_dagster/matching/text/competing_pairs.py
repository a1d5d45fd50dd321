"""Between duplicate-free sources, a record has at most one match in each, so its candidate pairs compete."""

import numpy as np

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.matching.core.encoding import HASH_MULTIPLIER

# The fraction of each side's strongest competitor that is subtracted from a pair's strength.
COMPETITION_PENALTY = 0.25


def compute_assignment_slots(pairs: Pairs, source_codes: Ints) -> Pairs:
    """Return the two assignment slots that each pair needs. A record has one slot for each source."""
    source_count = int(source_codes.max(initial=0)) + 1
    left, right = pairs.left.astype(np.int64), pairs.right.astype(np.int64)
    return Pairs(left * source_count + source_codes[right], right * source_count + source_codes[left])


def sum_best_competitors(slots: Pairs, strength: Floats, default_strength: float) -> Floats:
    return np.asarray(find_best_competitors(slots, strength, default_strength).sum(axis=0))


def find_best_competitors(slots: Pairs, strength: Floats, default_strength: float) -> Floats:
    """Return the strongest other pair in each left and right slot, or `default_strength` where there is none."""
    slot_ids, values = np.r_[slots.left, slots.right], np.r_[strength, strength].astype(np.float64)
    best, second = np.full((2, slot_ids.max(initial=0) + 1), -np.inf)
    np.maximum.at(best, slot_ids, values)
    is_best = values == best[slot_ids]
    is_sole_best = is_best & (np.bincount(slot_ids[is_best], minlength=len(best))[slot_ids] == 1)
    np.maximum.at(second, slot_ids[~is_sole_best], values[~is_sole_best])
    competitor = np.nan_to_num(np.where(is_sole_best, second[slot_ids], best[slot_ids]), neginf=default_strength)
    return np.asarray(competitor).reshape(2, len(slots))


def assign_greedily(slots: Pairs, strength: Floats) -> Bools:
    """Return which pairs obtain both their slots when pairs are assigned in descending order of `strength`."""
    pending, is_assigned = np.lexsort((compute_tie_breakers(slots), -strength)), np.zeros(len(slots), bool)
    slot_count = int(max(slots.left.max(initial=0), slots.right.max(initial=0))) + 1
    while len(pending):
        left, right, priority = slots.left[pending], slots.right[pending], np.arange(len(pending))
        best_priority, is_taken = np.full(slot_count, len(pending)), np.zeros(slot_count, bool)
        np.minimum.at(best_priority, left, priority)
        np.minimum.at(best_priority, right, priority)
        wins = (best_priority[left] == priority) & (best_priority[right] == priority)
        is_assigned[pending[wins]] = is_taken[left[wins]] = is_taken[right[wins]] = True
        pending = pending[~is_taken[left] & ~is_taken[right]]
    return is_assigned


def compute_tie_breakers(pairs: Pairs) -> Floats:
    """Return pseudo-random values from 0 to 1. Breaking ties by position would assign only one pair per round."""
    mixed = pairs.pack().astype(np.uint64) * HASH_MULTIPLIER
    return (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93) / 2.0**64
