"""Candidate generation: the pairs of records that share a blocking key's value."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string.templatelib import Template

import numpy as np

from linkr_dagster.arrays import Ints, Pairs, PartitionedPairs, drop_adjacent_duplicates
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import Executor, get_memory_budget
from linkr_dagster.matching.core.encoding import sort_hash_prefixes
from linkr_dagster.matching.core.scorer import Blocker, BlockingKey
from linkr_dagster.memory import compute_max_pair_count

# Each record is paired with this many successors in its block. Small blocks are thereby paired completely, and the cost
# of a large block is linear in its size rather than quadratic.
WINDOW = 20
# Where blocks are paired completely, a larger group of identical records is paired by the window, and only its first
# record is paired with the rest of the block.
MAX_IDENTICAL_RECORDS = 1000
_MAX_REPORTED_VALUES = 3


@dataclass(frozen=True)
class _PairRanges:
    """Pairs in compact form: each entry of `positions` with the next `follower_counts` entries."""

    positions: Ints
    follower_counts: Ints

    def pack_pairs(self, partition: int, partition_count: int) -> list[Ints]:
        packed_pairs, starts = [], np.arange(len(self.positions), dtype=np.int32)
        for offset in range(1, int(self.follower_counts.max(initial=0)) + 1):
            starts = starts[self.follower_counts[starts] >= offset]
            pairs = Pairs.from_unordered(self.positions[starts], self.positions[starts + offset])
            packed_pairs.append(
                (
                    pairs if partition_count == 1 else pairs[(pairs.left + pairs.right) % partition_count == partition]
                ).pack()
            )
        return packed_pairs


def generate_candidate_pairs(scorer: Blocker, keys: Sequence[Callable[[], BlockingKey]], executor: Executor) -> Pairs:
    """Return the distinct, sorted pairs that `keys` or the scorer's neighbour search propose.

    If they would exceed the memory budget, only the first partition is generated now.
    """

    def plan_key(key_factory: Callable[[], BlockingKey]) -> list[_PairRanges]:
        return [] if (key := key_factory()).is_for_lookup else _plan_pairs(scorer, key)

    pair_ranges, neighbour_pairs = (
        [ranges for key_ranges in executor(plan_key, keys) for ranges in key_ranges],
        scorer.find_neighbours(executor),
    )
    partition_count = max(math.ceil(_count_pairs(pair_ranges) / compute_max_pair_count(get_memory_budget(executor))), 1)
    if partition_count > 1 and len(neighbour_pairs):
        raise LinkrError(
            t"the keys would make {_count_pairs(pair_ranges):,} pairs, more than fit in memory. State narrower keys."
        )

    def generate_partition(partition: int) -> Pairs:
        return _merge_packed_pairs(
            [
                neighbour_pairs.pack(),
                *(
                    chunk
                    for chunks in executor(lambda ranges: ranges.pack_pairs(partition, partition_count), pair_ranges)
                    for chunk in chunks
                ),
            ]
        )

    first_partition = generate_partition(0)
    return (
        first_partition
        if partition_count == 1
        else PartitionedPairs(first_partition.left, first_partition.right, partition_count, generate_partition)
    )


def generate_block_pairs(scorer: Blocker, keys: Sequence[BlockingKey]) -> Pairs:
    """Return the distinct, sorted pairs within the blocks of `keys`, without a neighbour search."""
    return _merge_packed_pairs(
        [chunk for key in keys for ranges in _plan_pairs(scorer, key) for chunk in ranges.pack_pairs(0, 1)]
    )


def _count_pairs(pair_ranges: Sequence[_PairRanges]) -> int:
    return sum(int(ranges.follower_counts.sum(dtype=np.int64)) for ranges in pair_ranges)


def _merge_packed_pairs(packed: list[Ints]) -> Pairs:
    """Merge the arrays. This empties `packed` and sorts in place, because these are a run's largest arrays."""
    merged = np.concatenate([np.empty(0, np.int64), *packed])
    packed.clear()
    merged.sort()
    return Pairs.unpack(drop_adjacent_duplicates(merged))


def _plan_pairs(scorer: Blocker, key: BlockingKey) -> list[_PairRanges]:
    if key.ranks is None:
        blocks, positions = _find_blocks(key)
    else:
        order = np.argsort(key.ranks, kind="stable")
        blocks, positions = key.ranks[order], key.positions[order]
    max_block_size = MAX_IDENTICAL_RECORDS if key.max_block_size is None else max(key.max_block_size, WINDOW + 1)
    oversized = np.flatnonzero(np.bincount(blocks)[blocks] > max_block_size)
    if len(oversized):
        by_content = oversized[scorer.sort_by_content(positions[oversized])]
        positions[oversized] = positions[by_content[np.argsort(blocks[by_content], kind="stable")]]
    pair_ranges: list[_PairRanges] = []
    if key.max_block_size is None and len(oversized):
        is_same = scorer.has_same_content(Pairs.from_unordered(positions[oversized[:-1]], positions[oversized[1:]]))
        starts_group = np.r_[True, ~is_same | (np.diff(blocks[oversized]) != 0)]
        groups = np.cumsum(starts_group)
        is_huge_group = np.bincount(groups)[groups] > MAX_IDENTICAL_RECORDS
        pair_ranges.append(
            _PairRanges(
                positions[oversized[is_huge_group]], np.minimum(_count_followers(groups[is_huge_group], 0), WINDOW)
            )
        )
        blocks, positions = (
            np.delete(array, oversized[is_huge_group & ~starts_group]) for array in (blocks, positions)
        )
    follower_counts = _count_followers(blocks, key.max_rank_distance)
    if key.max_block_size is not None:
        follower_counts[oversized] = np.minimum(follower_counts[oversized], WINDOW)
    pair_ranges.append(_PairRanges(positions.astype(np.int32), follower_counts.astype(np.int32)))
    if key.max_pairs is not None and (pair_count := _count_pairs(pair_ranges)) > key.max_pairs:
        raise LinkrError(_describe_pair_overflow(key, pair_count))
    return pair_ranges


def _count_followers(blocks: Ints, max_rank_distance: int) -> Ints:
    """Count the records that follow each record, in its block and in the next `max_rank_distance` blocks."""
    ends = np.cumsum(np.bincount(blocks))
    return ends[np.minimum(blocks + max_rank_distance, len(ends) - 1)] - np.arange(1, len(blocks) + 1)


def _describe_pair_overflow(key: BlockingKey, pair_count: int) -> Template:
    _, first_indexes, sizes = np.unique(key.values, return_index=True, return_counts=True)
    largest_blocks = np.lexsort((first_indexes, -sizes))[:_MAX_REPORTED_VALUES]
    largest_values = ", ".join(
        f"{key.format_value(int(key.positions[first_indexes[block]]))} ({sizes[block]:,} records)"
        for block in largest_blocks
    )
    return (
        t"the key {key.name} would make {pair_count:,} pairs, and max_pairs is {key.max_pairs:,}. "
        t"Its commonest values are {largest_values:record}. "
        t"State a narrower key, blank these values with a domain, or raise max_pairs."
    )


def _find_blocks(key: BlockingKey) -> tuple[Ints, Ints]:
    """Return the block number and position of each record whose value is not unique, ordered by block."""
    packed, index_bits = sort_hash_prefixes(key.values)
    prefixes = prefixes = packed >> index_bits
    is_shared = np.zeros(len(packed), bool)
    is_shared[1:] = prefixes[1:] == prefixes[:-1]
    is_shared[:-1] |= is_shared[1:]
    indexes = (packed[is_shared] & (np.uint64(1) << index_bits) - np.uint64(1)).astype(np.int64)
    # Two values may share a prefix, at a rate that depends on the frame. The full value resolves the collision.
    values = key.values[indexes]
    if (values[1:] < values[:-1]).any():
        order = np.argsort(values, kind="stable")
        indexes, values = indexes[order], values[order]
    blocks = np.zeros(len(indexes), np.int64)
    np.cumsum(values[1:] != values[:-1], out=blocks[1:])
    return blocks, key.positions[indexes]
