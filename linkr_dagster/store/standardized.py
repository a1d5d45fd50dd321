"""Standardized tables. Each is one Parquet file with its statistics in the footer, so one rename replaces both."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import polars as pl
from pydantic.dataclasses import dataclass

from linkr_dagster.config.base import stored_as
from linkr_dagster.engine.standardization import TableStatistics
from linkr_dagster.store.atomic_files import generate_file_id, write_atomically
from linkr_dagster.store.layout import StorePath
from linkr_dagster.store.serialization import STORED_MODEL_CONFIG, get_adapter
from linkr_dagster.store.store import Store

_METADATA_KEY = "linkr"


@dataclass(frozen=True, config=STORED_MODEL_CONFIG)
class TableMetadata:
    # The fingerprint of the settings and loads that the table was computed from.
    fingerprint: Annotated[str, stored_as("fingerprint")]
    # A random id, which is new each time the table is written.
    write_id: Annotated[str, stored_as("edition")]
    statistics: Annotated[TableStatistics, stored_as("figures")]


class StandardizedTables:
    """Callers that write or delete hold the store's writer lock."""

    def __init__(self, store: Store) -> None:
        self._directory = store.get_path(StorePath.STANDARDIZED)

    def read_metadata(self, name: str) -> TableMetadata | None:
        return _read_footer(self._get_path(name))

    def read_table(self, name: str) -> pl.DataFrame:
        # Opened once, so that a replacement cannot come between reading the footer and the rows.
        with self._get_path(name).open("rb") as file:
            return pl.read_parquet(file)

    def read_schema(self, name: str) -> pl.Schema:
        with self._get_path(name).open("rb") as file:
            return pl.Schema(pl.read_parquet_schema(file))

    def write_table(
        self, name: str, table: pl.DataFrame, fingerprint: str, statistics: TableStatistics
    ) -> TableMetadata:
        table_metadata = TableMetadata(fingerprint, generate_file_id(), statistics)
        with write_atomically(self._get_path(name)) as file:
            footer = {_METADATA_KEY: get_adapter(TableMetadata).dump_json(table_metadata, by_alias=True).decode()}
            table.write_parquet(file, compression="lz4", statistics=False, metadata=footer)
        return table_metadata

    def delete_other_tables(self, names: Collection[str]) -> None:
        """Delete the tables that are not in `names`, and the temporary files of interrupted writes."""
        for path in set(self._directory.glob("*")) - set(map(self._get_path, names)):
            path.unlink()

    def delete_source_tables(self, sources: Collection[str]) -> None:
        """Delete every table that may hold records of `sources`, whether or not its YAML file still exists."""
        metadata_by_name = {path.stem: _read_footer(path) for path in self._directory.glob("*.parquet")}
        self.delete_other_tables(
            [
                name
                for name, metadata in metadata_by_name.items()
                if metadata and metadata.statistics.source not in sources
            ]
        )

    def _get_path(self, name: str) -> Path:
        return self._directory / f"{name}.parquet"


def _read_footer(path: Path) -> TableMetadata | None:
    """Return None for an unreadable file too, because a table can be recomputed."""
    try:
        with path.open("rb") as file:
            return get_adapter(TableMetadata).validate_json(pl.read_parquet_metadata(file)[_METADATA_KEY])
    except FileNotFoundError, KeyError, ValueError, pl.exceptions.PolarsError:
        return None
