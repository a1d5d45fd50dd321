"""One immutable file of a table, and the indexes derived from it."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import ConfigDict

from linkr_dagster.arrays import Hashes, Ints
from linkr_dagster.config.base import stored_as
from linkr_dagster.store.atomic_files import generate_file_id, write_atomically
from linkr_dagster.store.bulk import indexes
from linkr_dagster.store.bulk.indexes import Index, IndexEntries

# For a segment with fewer rows, reading and indexing it in memory is faster than writing index files.
MIN_MAPPED_ROWS = 20_000
_MAX_CACHED_READS, _MAX_ROWS_PER_CACHED_READ = 16, 200
_INDEX_WRITER_POOL = ThreadPoolExecutor(1, "linkr-indexes")


@dataclass(frozen=True)
class Segment:
    """A Parquet file of data rows, followed by tombstone rows that contain only a deleted key.

    It is stored in manifests, under the aliases of its fields.
    """

    __pydantic_config__ = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    name: Annotated[str, stored_as("name")]
    row_count: Annotated[int, stored_as("rows")]
    tombstone_count: Annotated[int, stored_as("tombstones")]

    @property
    def size(self) -> int:
        return self.row_count + self.tombstone_count


class SegmentFile:
    def __init__(self, directory: Path, segment: Segment, key_column: str) -> None:
        self.segment = segment
        self._directory = directory
        self._key_column = key_column
        self._path = directory / f"{segment.name}.parquet"
        self._indexes: dict[str, Hashes] = {}
        self._is_mapped = segment.row_count >= MIN_MAPPED_ROWS
        self._index_future: Future[None] | None = None
        self._recent_reads: dict[bytes, pl.DataFrame] = {}
        self._cache: dict[Hashable, Any] = {}
        self._cache_locks: dict[Hashable, threading.Lock] = {}

    def read_rows(self, columns: list[str] | None = None) -> pl.DataFrame:
        """Read the data rows, excluding tombstones."""
        if self._is_mapped:
            return pl.read_parquet(self._path, columns=columns, glob=False).head(self.segment.row_count)
        return self._in_memory_rows if columns is None else self._in_memory_rows[columns]

    @property
    def schema(self) -> pl.Schema:
        return pl.scan_parquet(self._path, glob=False).collect_schema()

    @cached_property
    def keys(self) -> Ints:
        """The sorted keys that this segment replaces or deletes in older segments."""
        return np.sort(pl.read_parquet(self._path, columns=[self._key_column], glob=False).to_series().to_numpy())

    def has_key(self, key: int) -> bool:
        index = self.keys.searchsorted(key)
        return bool(index < len(self.keys) and self.keys[index] == key)

    def find_rows(self, index: Index, hashes: Hashes) -> pl.DataFrame:
        self.wait_for_indexes()
        row_offsets = indexes.search_index(self.open_index(index), self.segment.row_count, hashes)
        if len(row_offsets) > _MAX_ROWS_PER_CACHED_READ:
            return self._take_rows(row_offsets)
        # An action or a page reads the same few rows several times, and each read has a fixed cost for each column.
        if (rows := self._recent_reads.get(cache_key := row_offsets.tobytes())) is None:
            if len(self._recent_reads) >= _MAX_CACHED_READS:
                self._recent_reads.clear()
            rows = self._recent_reads[cache_key] = self._take_rows(row_offsets)
        return rows.clone()

    def open_index(self, index: Index, entries: IndexEntries | None = None) -> Hashes:
        """Open `index`, building it if it is missing. Pass `entries` to avoid recomputing them."""
        if index.name not in self._indexes:
            # Polars hashes differ between its versions, so the file name includes the version.
            path = self._get_derived_path(f"{index.name}.{pl.__version__}.npy")
            if self._is_mapped and path.exists():
                packed = np.asarray(np.load(path, mmap_mode="r"))
            else:
                packed = indexes.pack_index(
                    index.compute_entries(self.read_rows()) if entries is None else entries, self.segment.row_count
                )
                if self._is_mapped:
                    with write_atomically(path) as file:
                        np.save(file, packed)
                    return self.open_index(index)
            self._indexes[index.name] = packed
        return self._indexes[index.name]

    def get_cached[T](self, name: Hashable, build: Callable[[], T]) -> T:
        """Return the value cached under `name`, calling `build` only once across threads.

        It must depend only on this segment.
        """
        with self._cache_locks.setdefault(name, threading.Lock()):
            if name not in self._cache:
                self._cache[name] = build()
            return self._cache[name]

    def get_mapped_table(self, name: str, build: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
        """Return the table that `build` derives from the rows. A large segment caches it in a memory-mapped file."""

        def load_table() -> pl.DataFrame:
            import pyarrow as pa

            if not self._is_mapped:
                return build(self.read_rows())
            if not (path := self._get_derived_path(f"{name}.arrow")).exists():
                with write_atomically(path) as file:
                    build(self.read_rows()).write_ipc(file, compat_level=pl.CompatLevel.newest())
            table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
            # An erasure may have deleted this segment concurrently, and the derived file must not retain its values.
            if not self._path.exists():
                path.unlink(missing_ok=True)
            return pl.DataFrame(pl.from_arrow(table, rechunk=False))

        return self.get_cached(name, load_table)

    def write_rows(self, rows: pl.DataFrame, tombstones: Ints, index_definitions: tuple[Index, ...]) -> None:
        deleted = pl.DataFrame({self._key_column: tombstones}, {self._key_column: pl.Int64})
        stored_rows = pl.concat([rows, deleted], how="diagonal")
        with write_atomically(self._path) as file:
            stored_rows.write_parquet(file, compression="lz4", statistics=False)
        if self.segment.size < MIN_MAPPED_ROWS:
            # The next read of a delta needs its keys, which would otherwise be read back from the file.
            self.keys = np.sort(stored_rows[self._key_column].to_numpy())
        if self._is_mapped and index_definitions:
            self._index_future = _INDEX_WRITER_POOL.submit(self.write_indexes, rows, index_definitions)

    def write_indexes(self, rows: pl.DataFrame, index_definitions: tuple[Index, ...]) -> None:
        if self._is_mapped and index_definitions:
            self._write_mapped_file(rows)
            for index in index_definitions:
                self.open_index(index, index.compute_entries(rows))

    def wait_for_indexes(self) -> None:
        """Wait for the background thread that writes a new segment's indexes."""
        if index_future := self._index_future:
            try:
                index_future.result()
            finally:
                self._index_future = None

    def _take_rows(self, row_offsets: Ints) -> pl.DataFrame:
        if not self._is_mapped:
            return self._in_memory_rows[row_offsets]
        return pl.DataFrame(self._mapped_batch.take(row_offsets))

    @cached_property
    def _in_memory_rows(self) -> pl.DataFrame:
        return pl.read_parquet(self._path, glob=False).head(self.segment.row_count)

    @cached_property
    def _mapped_batch(self) -> Any:
        import pyarrow as pa

        if not self._get_derived_path("arrow").exists():
            self._write_mapped_file(self.read_rows())
        return pa.ipc.open_file(pa.memory_map(str(self._get_derived_path("arrow")))).get_batch(0)

    def _write_mapped_file(self, rows: pl.DataFrame) -> None:
        # With offset strings, the oldest layout, PyArrow's `take` does not touch the rest of the file.
        with write_atomically(self._get_derived_path("arrow")) as file:
            rows.rechunk().write_ipc(file, compat_level=pl.CompatLevel.oldest(), record_batch_size=len(rows))

    def _get_derived_path(self, suffix: str) -> Path:
        return self._directory / "indexes" / f"{self.segment.name}.{suffix}"


@lru_cache(maxsize=128)
def open_segment(directory: Path, segment: Segment, key_column: str) -> SegmentFile:
    """Segments are immutable, so all versions that contain one share its `SegmentFile`."""
    return SegmentFile(directory, segment, key_column)


def write_segment(
    directory: Path, key_column: str, rows: pl.DataFrame, tombstones: Ints, index_definitions: tuple[Index, ...]
) -> Segment:
    segment = Segment(generate_file_id(), len(rows), len(tombstones))
    open_segment(directory, segment, key_column).write_rows(rows, tombstones, index_definitions)
    return segment
