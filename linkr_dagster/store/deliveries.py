"""Each target's last delivery and the lineage of its rows. Of record values, only keys and digests are stored."""

import itertools
import json
import time
from collections.abc import Callable
from dataclasses import field, replace
from pathlib import Path
from typing import Annotated

import polars as pl
from filelock import FileLock
from pydantic.dataclasses import dataclass

from linkr_dagster.config.base import stored_as
from linkr_dagster.config.connections import Destination
from linkr_dagster.config.mapping import ColumnType
from linkr_dagster.config.schemas import KEY
from linkr_dagster.store.atomic_files import write_atomically
from linkr_dagster.store.layout import StorePath
from linkr_dagster.store.serialization import STORED_MODEL_CONFIG, deserialize_model, serialize_model
from linkr_dagster.store.state_digests import compute_state_digest
from linkr_dagster.store.store import Store

# Which record each delivered row derives from. All but `source` are digests: of the record's key, of the row's
# identity in the content, and of the row's locator columns.
LINEAGE = pl.Schema({"source": pl.String, "record": pl.UInt64, "identity": pl.UInt64, "row": pl.UInt64})
# The `source` in the lineage of a row that came through a derived source from unknown records.
UNTRACED_SOURCE = ""
# Follows the name of a removed target. No configuration's name contains a dot.
_REMOVED_SUFFIX = ".removed"


@dataclass(frozen=True, config=STORED_MODEL_CONFIG)
class TargetOutput:
    """A file or a table that a target has written to, under its current settings or earlier ones."""

    file: Annotated[str | None, stored_as("file")]
    table: Annotated[Destination | None, stored_as("table")]
    owner: Annotated[str, stored_as("owner")]
    matcher: Annotated[str | None, stored_as("matcher")]
    source: Annotated[str | None, stored_as("source")]
    content: Annotated[str, stored_as("content")]
    # The columns by which a row is found again, and whether they are the content's key, unconverted.
    locator_columns: Annotated[tuple[str, ...], stored_as("locator")]
    is_located_by_identity: Annotated[bool, stored_as("by_identity")]
    column_types: Annotated[dict[str, ColumnType], stored_as("types")]
    # Whether it may hold rows from before lineage was recorded.
    has_untracked_rows: Annotated[bool, stored_as("untracked")] = False
    # The output holds nothing that an erasure before this time removed.
    erased_at: Annotated[float, stored_as("erased_at")] = field(default_factory=time.time)
    # The former and the current name of each renamed source, for content that has a `source` column.
    renamed_sources: Annotated[tuple[tuple[str, str], ...], stored_as("renamed_sources")] = ()

    @property
    def location(self) -> tuple[str | None, Destination | None]:
        return self.file, self.table

    @property
    def output_id(self) -> str:
        return compute_state_digest(self.location, self.content, self.locator_columns)

    @property
    def label(self) -> str:
        return f"the table {self.table.table} on {self.table.connection}" if self.table else f"the file {self.file}"


@dataclass(frozen=True, config=STORED_MODEL_CONFIG)
class DeliveryState:
    # The fingerprint of the delivered content and settings.
    fingerprint: Annotated[str, stored_as("state")] = ""
    delivered_at: Annotated[float, stored_as("at")] = 0
    row_count: Annotated[int, stored_as("rows")] = 0
    # Why the last attempt failed, if it did.
    error: Annotated[str, stored_as("error")] = ""
    # The files that the target has created, and therefore may overwrite.
    files: Annotated[tuple[str, ...], stored_as("files")] = ()
    # The stat signature and the content digest of the delivered file.
    file_signature: Annotated[str, stored_as("file_signature")] = ""
    file_digest: Annotated[str, stored_as("file_digest")] = ""
    # How many merged-away entities remain unmarked in a user's table.
    merged_remaining_count: Annotated[int, stored_as("merged_remaining")] = 0
    outputs: Annotated[tuple[TargetOutput, ...], stored_as("outputs")] = ()


class DeliveryRepository:
    """A database commits a delivery's `mark` in the same transaction as its rows. Here it names their snapshot."""

    def __init__(self, store: Store, target: str) -> None:
        self.target = target
        self._directory = store.get_path(StorePath.TARGETS) / target
        # The name that the target has, or had until its removal.
        self.config_name = target.partition(_REMOVED_SUFFIX)[0]
        # The name under which a removed target owns its table, so that a later target does not inherit that.
        self.removed_name = self.config_name + _REMOVED_SUFFIX

    def archive_outputs(self) -> None:
        """Free the target's name, and retain the outputs and the lineage that an erasure needs."""
        if (state := self.read_state()).outputs or state.fingerprint:
            self.delete_other_snapshots("")
            paths = (self._directory.with_name(f"{self.removed_name}-{number}") for number in itertools.count(1))
            self._directory.rename(next(path for path in paths if not path.exists()))

    def lock_target(self) -> FileLock:
        self._directory.mkdir(parents=True, exist_ok=True)
        return FileLock(self._directory / "lock", is_singleton=True)

    def read_state(self) -> DeliveryState:
        path = self._directory / "last.json"
        return deserialize_model(DeliveryState, json.loads(path.read_bytes())) if path.exists() else DeliveryState()

    def write_state(self, delivery: DeliveryState) -> None:
        with write_atomically(self._directory / "last.json") as file:
            file.write(json.dumps(serialize_model(delivery)).encode())

    def add_output(self, output: TargetOutput) -> TargetOutput:
        """Store `output`, and return it with the erasure state of an earlier delivery to it, if any."""
        for stored in self.read_state().outputs:
            if stored.output_id == output.output_id:
                output = replace(
                    output,
                    has_untracked_rows=stored.has_untracked_rows,
                    erased_at=stored.erased_at,
                    renamed_sources=stored.renamed_sources,
                )
        self.save_output(output)
        return output

    def save_output(self, output: TargetOutput, is_exclusive: bool = False) -> None:
        """With `is_exclusive`, drop the other outputs at the same location, whose rows have been replaced."""
        state = self.read_state()
        outputs = {stored.output_id: stored for stored in (*state.outputs, output)}
        replaced_outputs = [
            outputs.pop(output_id)
            for output_id, stored in list(outputs.items())
            if is_exclusive and stored.location == output.location and stored is not output
        ]
        self.write_state(replace(state, outputs=tuple(outputs.values())))
        for replaced_output in replaced_outputs:
            self._get_lineage_path(replaced_output).unlink(missing_ok=True)

    def read_lineage(self, output: TargetOutput) -> pl.DataFrame:
        path = self._get_lineage_path(output)
        return pl.read_parquet(path, glob=False) if path.exists() else LINEAGE.to_frame()

    def write_lineage(self, output: TargetOutput, lineage: pl.DataFrame) -> None:
        with write_atomically(self._get_lineage_path(output)) as file:
            lineage.write_parquet(file, compression="lz4", statistics=False)

    def rename_in_outputs(self, kind: str, old_name: str, new_name: str) -> None:
        """Follow the rename of a source, a matcher or a connection. This is idempotent."""
        with self.lock_target():
            state, outputs = self.read_state(), []
            for output in state.outputs:
                lineage = self.read_lineage(output)
                if kind == "source":
                    lineage = lineage.with_columns(pl.col("source").replace(old_name, new_name))
                    output = replace(output, source=new_name) if output.source == old_name else output
                    if output.content in ("clusters", "links"):
                        former_names = [former for former, current in output.renamed_sources if current == old_name]
                        renames = {pair for pair in output.renamed_sources if pair[1] != old_name}
                        renames |= {(former, new_name) for former in (*former_names, old_name)}
                        output = replace(output, renamed_sources=tuple(sorted(renames)))
                elif kind == "matcher" and output.matcher == old_name:
                    output = replace(output, matcher=new_name)
                elif kind == "connection" and output.table and output.table.connection == old_name:
                    output = replace(output, table=output.table.model_copy(update={"connection": new_name}))
                self.write_lineage(output, lineage)
                outputs.append(output)
            self.write_state(replace(state, outputs=tuple(outputs)))
            for path in set(self._directory.glob("lineage/*.parquet")) - set(map(self._get_lineage_path, outputs)):
                path.unlink()

    def _get_lineage_path(self, output: TargetOutput) -> Path:
        return self._directory / "lineage" / f"{output.output_id}.parquet"

    def filter_snapshot(self, mark: str | None, select_keys: Callable[[pl.Series], pl.Series]) -> None:
        """Retain the rows whose identities `select_keys` selects, if the snapshot has identities."""
        if mark and (rows := self.read_snapshot(mark)) is not None and KEY in rows.columns:
            self.write_snapshot(mark, rows.filter(select_keys(rows[KEY])))

    def read_snapshot(self, mark: str | None) -> pl.DataFrame | None:
        return next((pl.read_parquet(path, glob=False) for path in self._list_snapshots() if path.stem == mark), None)

    def write_snapshot(self, mark: str, rows: pl.DataFrame) -> None:
        with write_atomically(self._directory / f"{mark}.parquet") as file:
            rows.write_parquet(file, compression="lz4", statistics=False)

    def delete_other_snapshots(self, mark: str) -> None:
        for path in self._list_snapshots():
            if path.stem != mark:
                path.unlink()

    def erase_keys(self, identities: list[str]) -> None:
        """Remove `identities` from snapshots that have keys. Delete the others, which forces a full rewrite."""
        with self.lock_target():
            for path in self._list_snapshots():
                rows = pl.read_parquet(path, glob=False)
                if KEY in rows.columns:
                    self.write_snapshot(path.stem, rows.filter(~pl.col(KEY).is_in(identities)))
                else:
                    path.unlink()

    def has_history(self) -> bool:
        """Return whether a delivery was ever attempted."""
        return self._directory.exists()

    def rename_source(self, old_name: str, new_name: str) -> None:
        """Rewrite the SOURCE:ID references among the delivered keys."""
        for path in self._list_snapshots():
            rows = pl.read_parquet(path, glob=False)
            self.write_snapshot(path.stem, rows.with_columns(pl.col(KEY).str.replace(f"^{old_name}:", f"{new_name}:")))

    def _list_snapshots(self) -> list[Path]:
        return list(self._directory.glob("*.parquet"))


def list_delivery_repositories(store: Store) -> list[DeliveryRepository]:
    return [DeliveryRepository(store, path.name) for path in store.get_path(StorePath.TARGETS).glob("*")]
