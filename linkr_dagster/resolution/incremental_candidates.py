"""Candidate pairs for a subset of the records, found through the blocking key index exactly as in a full run."""

import numpy as np
import polars as pl

from linkr_dagster.arrays import Hashes, Ints, Pairs, find_indices, is_in_sorted, sort_distinct
from linkr_dagster.config.schemas import IDENTITY, ROW
from linkr_dagster.engine.scoring import score_pairs
from linkr_dagster.engine.stages import Candidates
from linkr_dagster.executors import map_in_threads, select_executor
from linkr_dagster.matching.core.candidates import WINDOW, generate_block_pairs, generate_candidate_pairs
from linkr_dagster.matching.core.scorer import BlockingKey
from linkr_dagster.store.versions import Version, iter_key_entries


class Blocks:
    """All members of the blocks whose blocking key hash is in `key_hashes`."""

    def __init__(self, version: Version, standardized: pl.DataFrame, key_hashes: Hashes) -> None:
        self.standardized = standardized.sort(IDENTITY)
        self.rows = self.standardized[ROW].to_numpy()
        self.scorer = version.bind_scorer(self.standardized)
        self.blocking_keys = [
            _filter_blocking_key(key_hashes, blocking_key()) for blocking_key in self.scorer.get_key_factories()
        ]

    @classmethod
    def load_members(cls, version: Version, standardized: pl.DataFrame, key_hashes: Hashes) -> Blocks:
        """Load the stored members of the blocks, with `standardized` replacing any stored record of the same row."""
        stored = version["standardized"].find_rows(version.key_index, key_hashes)
        other_records = stored.filter(~is_in_sorted(stored[ROW].to_numpy(), np.sort(standardized[ROW].to_numpy())))
        return cls(version, pl.concat([other_records, standardized]), key_hashes)

    def generate_pairs(self, key_hashes: Hashes | None = None) -> Pairs:
        blocking_keys = (
            self.blocking_keys
            if key_hashes is None
            else [_filter_blocking_key(key_hashes, blocking_key) for blocking_key in self.blocking_keys]
        )
        return generate_block_pairs(self.scorer, blocking_keys)

    def select_candidates(self, rows: Ints) -> Candidates:
        pairs, is_selected = self.generate_pairs(), is_in_sorted(self.rows, rows)
        return Candidates(self.rows, self.scorer, pairs[is_selected[pairs.left] | is_selected[pairs.right]])

    def pack_untouched_pairs(self, key_hashes: Hashes, touched_rows: Ints) -> Ints:
        """Return the pairs of these blocks with neither record in `touched_rows`, as packed row numbers."""
        pairs, is_selected = self.generate_pairs(key_hashes), ~is_in_sorted(self.rows, touched_rows)
        pairs = pairs[is_selected[pairs.left] & is_selected[pairs.right]]
        return Pairs(self.rows[pairs.left], self.rows[pairs.right]).pack()


def compute_key_hashes(version: Version, standardized: pl.DataFrame) -> Hashes:
    """Return the hash of every record under every blocking key, sorted, with duplicates."""
    entries = iter_key_entries(version.bind_scorer(standardized))
    return np.sort(np.concatenate([np.empty(0, np.uint64), *(key_hashes for key_hashes, _ in entries)]))


def generate_all_pairs(version: Version) -> Pairs:
    """Return all candidate pairs, as indices into the records in identity order."""
    scorer = version.bind_scorer(version.read_sorted("standardized"))
    return generate_candidate_pairs(scorer, scorer.get_key_factories(), map_in_threads)


def find_candidates(version: Version, rows: Ints) -> Candidates:
    """Return the candidate pairs of the sorted row numbers `rows`. Deleted rows have none."""
    records = version.read_sorted("standardized", rows)
    return Blocks.load_members(version, records, compute_key_hashes(version, records)).select_candidates(rows)


def find_candidates_after_change(base: Version, version: Version, touched_rows: Ints) -> tuple[Ints, Candidates]:
    """Return the rows to rescore after `touched_rows` changed, and all their candidate pairs."""
    old_records, new_records = (
        base.read_sorted("standardized", touched_rows),
        version.read_sorted("standardized", touched_rows),
    )
    old_hashes = compute_key_hashes(version, old_records)
    blocks = Blocks.load_members(
        version, new_records, sort_distinct(np.concatenate([old_hashes, compute_key_hashes(version, new_records)]))
    )
    shifted_rows = _find_shifted_matches(version, blocks, old_records, old_hashes, touched_rows)
    if not len(shifted_rows):
        return touched_rows, blocks.select_candidates(touched_rows)
    touched_rows = sort_distinct(np.concatenate([touched_rows, shifted_rows]))
    return touched_rows, find_candidates(version, touched_rows)


def _find_shifted_matches(
    version: Version, blocks: Blocks, old_records: pl.DataFrame, old_hashes: Hashes, touched_rows: Ints
) -> Ints:
    """Return the rows of matches between untouched records that entered or left an oversized block's window."""
    # Every blocking key generates all pairs of a block of up to WINDOW + 1 records.
    key_hashes = np.sort(np.concatenate([old_hashes, *(blocking_key.values for blocking_key in blocks.blocking_keys)]))
    oversized_hashes = sort_distinct(
        key_hashes[WINDOW + 1 :][key_hashes[WINDOW + 1 :] == key_hashes[: max(len(key_hashes) - WINDOW - 1, 0)]]
    )
    if not len(oversized_hashes):
        return np.empty(0, np.int64)
    member_indices = sort_distinct(
        np.concatenate(
            [_filter_blocking_key(oversized_hashes, blocking_key).positions for blocking_key in blocks.blocking_keys]
        )
    )
    untouched_records = blocks.standardized[member_indices[~is_in_sorted(blocks.rows[member_indices], touched_rows)]]
    previous_pairs = Blocks(
        version, pl.concat([untouched_records, old_records]), oversized_hashes
    ).pack_untouched_pairs(oversized_hashes, touched_rows)
    changed_pairs = Pairs.unpack(
        np.setxor1d(previous_pairs, blocks.pack_untouched_pairs(oversized_hashes, touched_rows), assume_unique=True)
    )
    pairs = Pairs(find_indices(changed_pairs.left, blocks.rows), find_indices(changed_pairs.right, blocks.rows))
    matched_pairs = score_pairs(blocks.scorer, pairs, select_executor(len(pairs))).pairs
    return blocks.rows[np.concatenate([matched_pairs.left, matched_pairs.right])]


def _filter_blocking_key(key_hashes: Hashes, blocking_key: BlockingKey) -> BlockingKey:
    return blocking_key.select_blocks(is_in_sorted(blocking_key.values, key_hashes))
