"""A bulk table: an immutable base segment, followed by deltas that replace or delete rows by key."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from linkr_dagster.arrays import Hashes, Ints, is_in_sorted, sort_distinct
from linkr_dagster.store.bulk.indexes import Index, hash_integers, make_integer_index
from linkr_dagster.store.bulk.segments import Segment, SegmentFile, open_segment, write_segment

# A delta is merged into the preceding segment once it reaches 1 / MERGE_RATIO of that segment's size. A table of n rows
# therefore has about log(n) / log(12) segments, and a row is rewritten a few times per level.
MERGE_RATIO = 12
NO_KEYS = np.empty(0, np.int64)


@dataclass(frozen=True)
class TableLayout:
    """A table's required columns, of which the first is its key, and the indexes written with each segment."""

    schema: pl.Schema
    indexes: tuple[Index, ...] = ()

    @property
    def key_column(self) -> str:
        return self.schema.names()[0]


@dataclass(frozen=True)
class BulkTable:
    """A modification writes new files and returns a new table. The previous one remains readable."""

    directory: Path
    layout: TableLayout
    segments: tuple[Segment, ...] = ()
    # The rows of a full rewrite, cached so that the next step of the same run need not read them back.
    cached_rows: pl.DataFrame | None = field(default=None, compare=False, repr=False)

    @property
    def files(self) -> list[SegmentFile]:
        return [open_segment(self.directory, segment, self.layout.key_column) for segment in self.segments]

    @property
    def schema(self) -> pl.Schema:
        return self.files[0].schema if self.segments else self.layout.schema

    def scan_rows(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Read all rows. The key column is always included, in addition to `columns`."""
        selected_columns = None if columns is None else list(dict.fromkeys([self.layout.key_column, *columns]))
        if self.cached_rows is not None:
            return self.cached_rows if selected_columns is None else self.cached_rows[selected_columns]
        return self._collect_live_rows(self.files, lambda file: file.read_rows(selected_columns))

    def scan_cached(self, *columns: str) -> pl.DataFrame:
        """Like `scan_rows`, but cache each segment's `columns`.

        Use it for narrow columns that a server reads at every version.
        """
        key, files, chunks = self.layout.key_column, self.files, []
        for file_index, file in enumerate(files):
            rows = file.get_cached(columns, partial(_read_sorted, file, [key, *columns]))
            if len(rows) and (newer_files := files[file_index + 1 :]):
                keys, superseded_keys = (
                    rows[key].to_numpy(),
                    np.concatenate([newer_file.keys for newer_file in newer_files]),
                )
                is_live = np.ones(len(rows), bool)
                is_live[np.searchsorted(keys, superseded_keys[is_in_sorted(superseded_keys, keys)])] = False
                rows = rows.filter(is_live)
            chunks.append(rows)
        return pl.concat(chunks) if chunks else self.layout.schema.to_frame()[[key, *columns]]

    def gather_rows(self, read_file: Callable[[SegmentFile], pl.DataFrame]) -> pl.DataFrame:
        """Return the live rows among those that `read_file` returns for each file, with their key column."""
        return self._collect_live_rows(self.files, read_file)

    def find_rows(self, index: Index, hashes: Hashes) -> pl.DataFrame:
        """Return the rows that have one of `hashes` in `index`, possibly with false positives."""
        return self._collect_live_rows(self.files, lambda file: file.find_rows(index, hashes))

    def fetch_rows(self, numbers: Ints, *columns: str) -> pl.DataFrame:
        """Return the rows in which any of the integer `columns`, by default the key, has one of `numbers`."""
        columns = columns or (self.layout.key_column,)
        candidate_rows = self.find_rows(make_integer_index(*columns), hash_integers(numbers))
        distinct_numbers = sort_distinct(numbers)
        is_match = np.logical_or.reduce(
            [is_in_sorted(candidate_rows[column].to_numpy(), distinct_numbers) for column in columns]
        )
        return candidate_rows if is_match.all() else candidate_rows.filter(is_match)

    def replace_rows(self, rows: pl.DataFrame) -> BulkTable:
        return replace(self, segments=(self._write_segment(rows, NO_KEYS),), cached_rows=rows)

    def apply_delta(self, rows: pl.DataFrame, deleted_keys: Ints = NO_KEYS) -> BulkTable:
        """Upsert `rows` and delete the remaining `deleted_keys`, in one new segment."""
        if not self.segments:
            return self.replace_rows(rows)
        if rows.is_empty() and not len(deleted_keys):
            return self
        new_keys = sort_distinct(np.concatenate([rows[self.layout.key_column].to_numpy(), deleted_keys]))
        retained_count, merged_size = len(self.segments), len(new_keys)
        while retained_count and merged_size * MERGE_RATIO > self.segments[retained_count - 1].size:
            retained_count -= 1
            merged_size += self.segments[retained_count].size
        merged_files = self.files[retained_count:]
        if merged_files:
            older_rows = self._collect_live_rows(merged_files, SegmentFile.read_rows)
            rows = pl.concat(
                [older_rows.filter(~is_in_sorted(older_rows[self.layout.key_column].to_numpy(), new_keys)), rows]
            )
        # A base segment needs no tombstones, since no older segment exists.
        affected_keys = (
            sort_distinct(np.concatenate([new_keys, *(file.keys for file in merged_files)]))
            if retained_count
            else NO_KEYS
        )
        tombstones = affected_keys[~is_in_sorted(affected_keys, np.sort(rows[self.layout.key_column].to_numpy()))]
        return replace(
            self, segments=(*self.segments[:retained_count], self._write_segment(rows, tombstones)), cached_rows=None
        )

    def _write_segment(self, rows: pl.DataFrame, tombstones: Ints) -> Segment:
        for name, dtype in self.layout.schema.items():
            if rows.schema.get(name) != dtype:
                raise TypeError(f"column {name} must be {dtype}, not {rows.schema.get(name)}")
        return write_segment(self.directory, self.layout.key_column, rows, tombstones, self.layout.indexes)

    def _collect_live_rows(
        self, files: list[SegmentFile], read_file: Callable[[SegmentFile], pl.DataFrame]
    ) -> pl.DataFrame:
        """Concatenate `read_file` over `files`, excluding the rows that a newer file replaces or deletes."""
        chunks = []
        for file_index, file in enumerate(files):
            rows = read_file(file)
            if newer_files := files[file_index + 1 :] if len(rows) else None:
                keys = rows[self.layout.key_column].to_numpy()
                is_superseded = np.logical_or.reduce(
                    [is_in_sorted(keys, newer_file.keys) for newer_file in newer_files]
                )
                rows = rows.filter(~is_superseded) if is_superseded.any() else rows
            chunks.append(rows)
        if not chunks:
            return self.layout.schema.to_frame()
        return pl.concat([chunk for chunk in chunks if len(chunk)] or chunks[:1])


def fetch_rows_from_tables(
    requests: Sequence[tuple[BulkTable, Collection[int]]],
) -> list[dict[int, dict[str, Any]]]:
    """For each pair of a table and keys, return the live rows by key. A segment that tables share is read once."""
    keys_by_file: dict[tuple[SegmentFile, str], set[int]] = {}
    files_by_request = [table.files for table, _ in requests]
    locations: list[dict[int, SegmentFile]] = [{} for _ in requests]
    for (table, keys), files, file_by_key in zip(requests, files_by_request, locations, strict=True):
        for key in keys if files else ():
            # The newest delta that replaces or deletes `key` decides; without one, the base segment does.
            file_by_key[key] = next((file for file in reversed(files[1:]) if file.has_key(key)), files[0])
            keys_by_file.setdefault((file_by_key[key], table.layout.key_column), set()).add(key)
    rows = {
        (file, row[column]): row
        for (file, column), keys in keys_by_file.items()
        for row in file.find_rows(make_integer_index(column), hash_integers(np.array(list(keys)))).to_dicts()
    }
    return [
        {key: rows[file, key] for key, file in file_by_key.items() if (file, key) in rows} for file_by_key in locations
    ]


def _read_sorted(file: SegmentFile, columns: list[str]) -> pl.DataFrame:
    return file.read_rows(columns).sort(columns[0]).rechunk()
