"""Spilling a large table to disk while other work needs its memory."""

import tempfile

import polars as pl

from linkr_dagster.executors import map_in_threads

# A table with fewer cells takes under a gigabyte, and is faster to keep in memory.
MIN_SPILLED_CELLS = 30_000_000


class SpilledTable:
    """A table in anonymous temporary files, so that no record value outlives the process."""

    def __init__(self, table: pl.DataFrame) -> None:
        self._column_names = table.columns
        self._table = table if table.height * table.width < MIN_SPILLED_CELLS else None
        self._files = {name: tempfile.TemporaryFile() for name in (self._column_names if self._table is None else ())}  # noqa: SIM115
        list(
            map_in_threads(
                lambda name: table[name].to_frame().write_ipc(self._files[name], compression="lz4"), self._files
            )
        )

    def read_column(self, name: str) -> pl.Series:
        if self._table is not None:
            return self._table[name]
        self._files[name].seek(0)
        return pl.read_ipc(self._files[name].read()).to_series().rechunk()

    def restore_table(self) -> pl.DataFrame:
        table = (
            pl.DataFrame(list(map_in_threads(self.read_column, self._column_names)))
            if self._table is None
            else self._table
        )
        for file in self._files.values():
            file.close()
        return table
