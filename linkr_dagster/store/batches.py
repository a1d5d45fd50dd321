"""Batches: their catalog rows, their holds and their staged tables."""

import dataclasses
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import polars as pl
import sqlalchemy as sa
from pydantic.dataclasses import dataclass

from linkr_dagster.config.base import stored_as
from linkr_dagster.config.schemas import KEY
from linkr_dagster.errors import LinkrError, add_cli_hint
from linkr_dagster.store import schema
from linkr_dagster.store.atomic_files import generate_file_id, write_atomically
from linkr_dagster.store.hold_reasons import HoldCode, HoldReason, decode_hold_reason, encode_hold_reason
from linkr_dagster.store.serialization import STORED_MODEL_CONFIG, deserialize_model, serialize_model

# A file is `gone` when it changed or vanished before it could be staged. A `discarded` batch has no rows either, but
# scans recognize its file by it.
BatchStatus = Literal["waiting", "staged", "failed", "gone", "discarded"]
# `pulled` holds the rows of a read from a database or an asset, until they are staged.
BatchTableName = Literal["rows", "rejected", "profile", "pulled"]
# Prefixes the stamp of a read that asked only for the rows that changed.
CHANGES_ONLY = "changes:"
# The rows in a Parquet row group, which is the least that a sample of a load has to decode.
ROW_GROUP_SIZE = 16_384


@dataclass(frozen=True, config=STORED_MODEL_CONFIG)
class StoredExpectationResult:
    """The outcome of one expectation on one load. It never holds a record value."""

    title: Annotated[str, stored_as("title")]
    is_blocking: Annotated[bool, stored_as("blocking")]
    has_passed: Annotated[bool, stored_as("passed")]
    unexpected_count: Annotated[int | None, stored_as("unexpected")]
    note: Annotated[str, stored_as("note")]


@dataclass(frozen=True, config=STORED_MODEL_CONFIG)
class Load:
    """The result of staging a file. `name` is the stem of the stored files, and is new each time they are written."""

    name: Annotated[str, stored_as("name")]
    staged_count: Annotated[int, stored_as("staged")]
    rejected_count: Annotated[int, stored_as("rejected")]
    # Whether every row of the file was staged. Only then may a snapshot delete records.
    is_complete: Annotated[bool, stored_as("complete")]
    columns: Annotated[Sequence[str], stored_as("columns")]
    notes: Annotated[Sequence[str], stored_as("notes")]
    # Whether it was checked against `max_deleted`, so that a released batch is not put on hold again.
    is_deletion_checked: Annotated[bool, stored_as("judged")] = False
    # Why its deletions are on hold although its rows are ingested. Until their release it counts as incomplete.
    deletion_hold_reason: Annotated[str, stored_as("withheld")] = ""
    # Under a column mapping, the file column that each column came from.
    origins: Annotated[Mapping[str, str], stored_as("origins")] = field(default_factory=dict)
    # By suite name.
    checks: Annotated[Mapping[str, Sequence[StoredExpectationResult]], stored_as("checks")] = field(
        default_factory=dict
    )
    # How many leading `notes` came from the reader; staging added the rest. None in loads of earlier releases.
    reader_note_count: Annotated[int | None, stored_as("reader_note_count")] = None
    # The conventions under which its typed columns were read, by column name.
    decimal_marks: Annotated[Mapping[str, str], stored_as("decimal_marks")] = field(default_factory=dict)
    date_orders: Annotated[Mapping[str, str], stored_as("date_orders")] = field(default_factory=dict)
    # The row count and each column's size in bytes, which rule out most loads as the original of a copy.
    size_summary: Annotated[Sequence[int], stored_as("size_summary")] = ()
    # Whether the file's last line had no terminator.
    is_unterminated: Annotated[bool, stored_as("unterminated")] = False


@dataclasses.dataclass(frozen=True)
class Batch:
    id: int
    source: str
    file: str
    # The file's name on arrival. Renaming it changes only `file`.
    arrived_as: str
    digest: str
    # The file's size and times, so that an unchanged file need not be hashed again.
    stamp: str
    arrived_at: float
    status: BatchStatus
    # A digest of the source's settings at the last attempt to stage it.
    settings: str
    message: str
    load: Load | None = field(compare=False)

    @property
    def partition(self) -> str:
        """The key of its partition in Dagster, which allows only some characters."""
        return f"{self.id}-" + re.sub(r"[^\w-]+", "_", self.arrived_as)

    @property
    def is_removed(self) -> bool:
        return self.status in ("gone", "discarded")

    @property
    def extraction_name(self) -> str:
        return f"{self.source}-{self.digest}"

    @property
    def loaded(self) -> Load:
        if self.load is None:
            raise LookupError(f"batch {self.id} is not staged")
        return self.load


def format_created_label(matcher: str) -> str:
    """Return the prefix of `Batch.file` in the batches of reference records that `matcher` created.

    This is a frozen stored format: those batches are found by this prefix, also in stores of earlier releases.
    """
    return f"created by {matcher} in version "


class BatchRepository:
    def __init__(self, directory: Path, engine: sa.Engine) -> None:
        self.directory = directory
        self._engine = engine

    def list_batches(self, *sources: str) -> list[Batch]:
        """Return the batches of `sources`, or of every source, in order of arrival."""
        query = schema.batches.select().order_by(schema.batches.c.id)
        return self._select_batches(query.where(schema.batches.c.source.in_(sources)) if sources else query)

    def get_batch(self, batch_id: int) -> Batch:
        for batch in self._select_batches(schema.batches.select().where(schema.batches.c.id == batch_id)):
            return batch
        raise LinkrError(add_cli_hint(t"there is no batch {batch_id}.", t"`linkr status` lists them."))

    def add_batch(self, source: str, file: str, digest: str, stamp: str) -> None:
        values = {"source": source, "file": file, "digest": digest, "stamp": stamp, "arrived_at": time.time()}
        with self._engine.begin() as connection:
            connection.execute(
                schema.batches.insert().values(**values, arrived_as=file, status="waiting", settings="", message="")
            )

    def reserve_upload(self, source: str, file: str, arrived_as: str, digest: str) -> Batch:
        """Register an upload with its hold before `file` exists.

        The batch is `discarded` until the caller has moved the file, so a crash in between leaves nothing to ingest.
        """
        values = {"source": source, "file": file, "arrived_as": arrived_as, "digest": digest, "arrived_at": time.time()}
        insert = schema.batches.insert().values(**values, stamp="", status="discarded", settings="", message="")
        with self._engine.begin() as connection:
            batch_id = connection.execute(insert.returning(schema.batches.c.id)).scalar_one()
            self.add_hold(connection, batch_id, "", HoldReason.from_code(HoldCode.PENDING_UPLOAD))
        return self.get_batch(batch_id)

    def add_extracted_batch(self, source: str, label: str, digest: str, stamp: str, rows: pl.DataFrame) -> None:
        self.write_table(f"{source}-{digest}", "pulled", rows)
        self.add_batch(source, label, digest, stamp)

    def discard_batch(self, batch: Batch, status: BatchStatus = "gone") -> None:
        """Discard `batch` permanently. The next cleanup deletes its files."""
        with self._engine.begin() as connection:
            self.mark_removed(connection, batch, status)

    def mark_removed(self, connection: sa.Connection, batch: Batch, status: BatchStatus) -> None:
        self.release_holds(connection, batch.id)
        connection.execute(schema.batches.update().filter_by(id=batch.id).values(status=status, message="", load=None))

    def add_generated_batch(self, connection: sa.Connection, source: str, file: str, load: Load, settings: str) -> int:
        """Register rows that LinkR generated as a staged batch, and return its id."""
        values = {"source": source, "file": file, "arrived_as": file, "digest": load.name, "stamp": "", "message": ""}
        insert = schema.batches.insert().returning(schema.batches.c.id)
        statement = insert.values(
            **values, arrived_at=time.time(), status="staged", settings=settings, load=serialize_model(load)
        )
        return int(connection.execute(statement).scalar_one())

    def update_batch(self, batch: Batch, **values: Any) -> None:
        with self._engine.begin() as connection:
            connection.execute(schema.batches.update().where(schema.batches.c.id == batch.id).values(**values))

    def update_load(self, batch: Batch, load: Load) -> None:
        self.update_batch(batch, load=serialize_model(load))

    def mark_staged(self, batch: Batch, load: Load, settings: str, hold: HoldReason | None) -> None:
        """Mark `batch` as staged and add its `hold` in one transaction, so that it is never visible without it."""
        values = {"status": "staged", "settings": settings, "message": "", "load": serialize_model(load)}
        with self._engine.begin() as connection:
            connection.execute(schema.batches.update().where(schema.batches.c.id == batch.id).values(**values))
            if hold:
                self.add_hold(connection, batch.id, "", hold)

    def get_holds(self, matcher: str | None = None) -> dict[int, HoldReason]:
        """Return the reason for each hold by batch id: those that apply to `matcher`, or all if it is None."""
        query = sa.select(schema.holds.c.batch, schema.holds.c.reason)
        if matcher is not None:
            query = query.where(schema.holds.c.matcher.in_(["", matcher]))
        with self._engine.connect() as connection:
            return {batch_id: decode_hold_reason(stored_text) for batch_id, stored_text in connection.execute(query)}

    def add_hold(self, connection: sa.Connection, batch_id: int, matcher: str, reason: HoldReason) -> None:
        connection.execute(schema.holds.delete().filter_by(batch=batch_id, matcher=matcher))
        connection.execute(
            schema.holds.insert().values(batch=batch_id, matcher=matcher, reason=encode_hold_reason(reason))
        )

    def replace_hold(self, batch_id: int, reason: HoldReason) -> None:
        """Set the `reason` of the hold that applies to every matcher."""
        with self._engine.begin() as connection:
            self.add_hold(connection, batch_id, "", reason)

    def release_holds(self, connection: sa.Connection, batch_id: int, matcher: str | None = None) -> None:
        """Delete the holds on `batch_id`: those that apply to `matcher`, or all if it is None."""
        deletion = schema.holds.delete().filter_by(batch=batch_id)
        connection.execute(deletion if matcher is None else deletion.where(schema.holds.c.matcher.in_(["", matcher])))

    def release_deletions(self, connection: sa.Connection, batch: Batch) -> None:
        """Allow the withheld deletions. `batch` must be staged again, because runs detect changes by load name."""
        load = replace(batch.loaded, is_complete=True, is_deletion_checked=True, deletion_hold_reason="")
        connection.execute(
            schema.batches.update().filter_by(id=batch.id).values(load=serialize_model(load), settings="")
        )

    def get_erased_digests(self, source: str) -> dict[tuple[str, ...], set[int]]:
        """The digests of a source's erased keys, by the columns that made up the key."""
        query = sa.select(schema.erasures.c.key_columns, schema.erasures.c.digest).filter_by(source=source)
        digests_by_columns: dict[tuple[str, ...], set[int]] = {}
        with self._engine.connect() as connection:
            for columns, digest in connection.execute(query):
                digests_by_columns.setdefault(tuple(columns), set()).add(int(digest))
        return digests_by_columns

    def list_active_batches(self, sources: Sequence[str], matcher: str = "") -> list[Batch]:
        """Return the staged batches of `sources` that are not on hold for `matcher`, in order of arrival."""
        holds = self.get_holds(matcher)
        return [batch for batch in self.list_batches(*sources) if batch.status == "staged" and batch.id not in holds]

    def write_load(self, rows: pl.DataFrame, rejected: pl.DataFrame) -> str:
        name = generate_file_id()
        self.write_table(name, "rows", rows)
        self.write_table(name, "rejected", rejected)
        return name

    def write_table(self, name: str, table_name: BatchTableName, table: pl.DataFrame) -> None:
        with write_atomically(self.get_table_path(name, table_name)) as file:
            table.write_parquet(file, compression="lz4", statistics=False, row_group_size=ROW_GROUP_SIZE)

    def read_table(
        self, load: Load, table_name: BatchTableName = "rows", columns: list[str] | None = None
    ) -> pl.DataFrame:
        return pl.read_parquet(self.get_table_path(load.name, table_name), columns=columns, glob=False)

    def scan_rows(self, load: Load) -> pl.LazyFrame:
        return pl.scan_parquet(self.get_table_path(load.name, "rows"), glob=False)

    def read_extracted_rows(self, batch: Batch) -> pl.DataFrame | None:
        """Return the rows that `add_extracted_batch` stored for `batch`, or None if there are none."""
        path = self.get_table_path(batch.extraction_name, "pulled")
        return pl.read_parquet(path, glob=False) if path.exists() else None

    def read_keys(self, loads: Sequence[Load], keys: pl.Series) -> list[pl.DataFrame]:
        """Return, for each of `loads`, the rows whose key is in `keys`."""
        is_requested = pl.col(KEY).is_in(keys.implode())
        return pl.collect_all(self.scan_rows(load).filter(is_requested) for load in loads)

    def find_key_positions(self, loads: Sequence[Load], predicate: pl.Expr) -> pl.DataFrame:
        """Return `KEY`, `load_index` and `row_index` of the rows of `loads` whose key satisfies `predicate`."""
        paths = [str(self.get_table_path(load.name, "rows")) for load in loads]
        # One scan of all files costs much less than a scan of each.
        keys = pl.scan_parquet(
            paths, glob=False, schema={KEY: pl.String}, extra_columns="ignore", hive_partitioning=False
        )
        matches = keys.with_row_index("row_index").filter(predicate).collect()
        start_offsets = pl.Series([0, *(load.staged_count for load in loads)]).cum_sum()
        load_indexes = start_offsets.search_sorted(matches["row_index"].cast(pl.Int64), side="right") - 1
        return matches.with_columns(
            load_index=load_indexes, row_index=pl.col("row_index") - start_offsets.gather(load_indexes)
        ).filter(pl.col("load_index") < len(loads))

    def delete_table(self, name: str, table_name: BatchTableName) -> None:
        self.get_table_path(name, table_name).unlink(missing_ok=True)

    def get_table_path(self, name: str, table_name: BatchTableName) -> Path:
        return self.directory / f"{name}.{table_name}.parquet"

    def _select_batches(self, query: sa.Select[Any]) -> list[Batch]:
        with self._engine.connect() as connection:
            rows = connection.execute(query).all()
        return [
            Batch(
                row.id,
                row.source,
                row.file,
                row.arrived_as,
                row.digest,
                row.stamp,
                row.arrived_at,
                row.status,
                row.settings,
                row.message,
                row.load and deserialize_model(Load, row.load),
            )
            for row in rows
        ]
