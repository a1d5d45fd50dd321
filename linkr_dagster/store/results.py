"""A matcher's published versions and its run checkpoint."""

import time
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import polars as pl
import pydantic
import sqlalchemy as sa
from filelock import FileLock

from linkr_dagster.arrays import Ints
from linkr_dagster.clustering.changes import count_changes
from linkr_dagster.config.base import Settings, stored_as
from linkr_dagster.config.schemas import ROW
from linkr_dagster.errors import LinkrError, add_cli_hint
from linkr_dagster.store import schema
from linkr_dagster.store.atomic_files import generate_file_id, write_atomically
from linkr_dagster.store.bulk.tables import BulkTable, TableLayout
from linkr_dagster.store.ledger import Ledger, PendingAction
from linkr_dagster.store.versions import Manifest, StoredSegment, Version

if TYPE_CHECKING:
    from linkr_dagster.store.store import Store

type Counts = dict[str, int]
# Maps (earlier head, current head, version, changes) to a version and changes that follow the current head.
type Rebase = Callable[[Version, Version, Version, pl.DataFrame], tuple[Version, pl.DataFrame]]
# Maps (current head, version) to the version to publish and the actions to record with it.
type Finalize = Callable[[Version, Version], tuple[Version, list[PendingAction]]]

_TOUCHED_ROWS_LAYOUT = TableLayout(pl.Schema({ROW: pl.Int64}))


class RunCheckpoint(Settings):
    """The state of an unfinished run. It is valid while `fingerprint` equals that of the run's inputs."""

    model_config = pydantic.ConfigDict(frozen=False)

    fingerprint: Annotated[str, stored_as("fingerprint")]
    manifest: Annotated[Manifest, stored_as("manifest")]
    # Whether everything is recomputed, or only the components of the rows in `touched_segments`.
    is_full_rebuild: Annotated[bool, stored_as("whole")] = False
    touched_segments: Annotated[tuple[StoredSegment, ...], stored_as("touched")] = ()
    # The published version whose entity ids and decisions the clusters step used.
    clustered_from_version: Annotated[int, stored_as("grouped_from")] = 0
    # The counts of each finished step.
    finished_steps: Annotated[dict[str, Counts], stored_as("finished")] = {}  # noqa: RUF012


@dataclass(frozen=True)
class Publication:
    number: int
    kind: str
    published_at: float
    counts: Mapping[str, int]
    changes: str
    is_retained: bool


class Results:
    def __init__(self, name: str, directory: Path, engine: sa.Engine) -> None:
        self.name = name
        self.directory = directory
        self._engine = engine
        self.ledger = Ledger(name, engine)
        self._matcher_filter = schema.versions.c.matcher == name

    @property
    def cache_key(self) -> Hashable:
        """Identifies this matcher of this store in a process-wide cache."""
        return self.directory

    def read_head(self) -> Version | None:
        """Return the latest published version. Its files outlive it by a grace period, for active readers."""
        return self._query_version(schema.versions.select().order_by(schema.versions.c.number.desc()).limit(1))

    def require_head(self) -> Version:
        if (head := self.read_head()) is None:
            raise LinkrError(
                add_cli_hint(t"the matcher {self.name!r} has no result yet.", t"`linkr run {self.name}` makes one.")
            )
        return head

    def read_version(self, number: int) -> Version | None:
        return self._query_version(schema.versions.select().where(schema.versions.c.number == number))

    def read_versions(self, numbers: Collection[int]) -> dict[int, Version]:
        """Return the retained versions among `numbers`, by number."""
        table = schema.versions.c
        query = sa.select(table.number, table.manifest).where(
            self._matcher_filter, table.number.in_(numbers), table.manifest.is_not(None)
        )
        with self._engine.connect() as connection:
            rows = connection.execute(query).all()
        return {number: self._build_version(manifest, number) for number, manifest in rows}

    def open_version(self, manifest: Manifest) -> Version:
        """Return the unpublished version that `manifest` describes."""
        return Version(self.directory, manifest)

    def list_publications(self, after: int = 0) -> list[Publication]:
        table = schema.versions.c
        is_retained = table.manifest.is_not(None)
        query = sa.select(table.number, table.kind, table.published_at, table.counts, table.changes, is_retained)
        query = query.where(table.number > after)
        with self._engine.connect() as connection:
            return [
                Publication(*row)
                for row in connection.execute(query.where(self._matcher_filter).order_by(table.number))
            ]

    def read_changes(self, publication: Publication) -> pl.DataFrame:
        return pl.read_parquet(self.directory / "changes" / f"{publication.changes}.parquet", glob=False)

    def get_head_lock(self) -> FileLock:
        """Return the lock to hold from reading the head until its successor is published."""
        self.directory.mkdir(parents=True, exist_ok=True)
        return FileLock(self.directory.with_name(f"{self.name}.lock"), is_singleton=True)

    @contextmanager
    def lock_exclusively(self, store: Store) -> Iterator[None]:
        """Exclude both runs and stewards. The writer lock always precedes a head lock, which prevents deadlock."""
        with store.lock_writer(), self.get_head_lock():
            yield

    def publish_version(self, head: Version, version: Version, kind: str, changes: pl.DataFrame) -> None:
        """Publish `version` as the successor of `head`. The caller holds the head lock."""
        with self.open_publication(version, head.number + 1, kind, changes):
            pass

    def publish_run(
        self,
        head: Version,
        version: Version,
        changes: pl.DataFrame,
        rebase: Rebase,
        finalize: Finalize,
        *,
        release_settings: bool,
    ) -> tuple[Version, pl.DataFrame]:
        """Publish a run's `version`, delete its checkpoint, and return the version and changes as published.

        A run computes `version` from `head` without the head lock. If stewards have published since, `rebase` applies
        their decisions under the lock. The caller holds the writer lock.
        """
        # Background writes finish first, so that stewards do not wait for them.
        version.wait_for_writes()
        with self.get_head_lock():
            if (current_head := self.read_head() or head).number != head.number:
                version, changes = rebase(head, current_head, version, changes)
            number = current_head.number + 1
            version, actions = finalize(current_head, version)
            with self.open_publication(version, number, "run", changes) as connection:
                for action in actions:
                    self.ledger.append_action(connection, action, number)
                if release_settings:
                    self.release_settings(connection)
        self.delete_checkpoint()
        return replace(version, number=number), changes

    def publish_action(
        self, head: Version, version: Version, changes: pl.DataFrame, action: PendingAction, regrouped: pl.DataFrame
    ) -> int:
        """Publish `version` with a steward's `action`, and return the action's id. The caller holds the head lock.

        `regrouped` has the `clusters` rows in `head` of the entities whose members change.
        """
        with self.open_publication(version, head.number + 1, "action", changes) as connection:
            action_id = self.ledger.append_action(connection, action, head.number + 1)
            self.ledger.insert_earlier_ids(connection, action_id, regrouped)
            return action_id

    @contextmanager
    def open_publication(
        self, version: Version, number: int, kind: str, changes: pl.DataFrame
    ) -> Iterator[sa.Connection]:
        """Open the transaction that makes `version` visible as `number`. The caller may add statements."""
        version.wait_for_writes()
        name = generate_file_id()
        with write_atomically(self.directory / "changes" / f"{name}.parquet") as file:
            changes.write_parquet(file)
        statement = schema.versions.insert().values(
            matcher=self.name,
            number=number,
            kind=kind,
            published_at=time.time(),
            counts=count_changes(changes),
            changes=name,
            manifest=version.manifest.model_dump_json(),
        )
        with self._engine.begin() as connection:
            connection.execute(statement)
            yield connection

    def read_held_settings(self) -> set[str]:
        with self._engine.connect() as connection:
            return set(connection.scalars(sa.select(schema.held_settings.c.digest).filter_by(matcher=self.name)))

    def hold_settings(self, connection: sa.Connection, digest: str) -> None:
        connection.execute(schema.held_settings.delete().filter_by(matcher=self.name, digest=digest))
        connection.execute(schema.held_settings.insert().values(matcher=self.name, digest=digest))

    def release_settings(self, connection: sa.Connection) -> None:
        connection.execute(schema.held_settings.delete().filter_by(matcher=self.name))

    def expire_versions(self, version_numbers: list[int]) -> None:
        statement = schema.versions.update().where(self._matcher_filter, schema.versions.c.number.in_(version_numbers))
        with self._engine.begin() as connection:
            connection.execute(statement.values(manifest=None))

    def read_retained_manifests(self) -> list[str]:
        query = sa.select(schema.versions.c.manifest).where(
            self._matcher_filter, schema.versions.c.manifest.is_not(None)
        )
        with self._engine.connect() as connection:
            return list(connection.scalars(query))

    @property
    def checkpoint_path(self) -> Path:
        return self.directory.with_name(f"{self.name}.draft.json")

    def read_checkpoint(self) -> RunCheckpoint | None:
        return (
            RunCheckpoint.model_validate_json(self.checkpoint_path.read_bytes())
            if self.checkpoint_path.exists()
            else None
        )

    def save_checkpoint(self, checkpoint: RunCheckpoint) -> None:
        with write_atomically(self.checkpoint_path) as file:
            file.write(checkpoint.model_dump_json().encode())

    def delete_checkpoint(self) -> None:
        self.checkpoint_path.unlink(missing_ok=True)

    def read_touched_rows(self, checkpoint: RunCheckpoint) -> Ints | None:
        """Return the rows that an incremental run recomputes, or None for a full rebuild."""
        if checkpoint.is_full_rebuild:
            return None
        return BulkTable(self.directory, _TOUCHED_ROWS_LAYOUT, checkpoint.touched_segments).scan_rows()[ROW].to_numpy()

    def write_touched_rows(self, checkpoint: RunCheckpoint, rows: Ints) -> None:
        """Write `rows` to a segment, and make `checkpoint` refer to it."""
        table = BulkTable(self.directory, _TOUCHED_ROWS_LAYOUT).replace_rows(pl.DataFrame({ROW: rows}))
        checkpoint.touched_segments = table.segments

    def _query_version(self, query: sa.Select[tuple[object, ...]]) -> Version | None:
        with self._engine.connect() as connection:
            row = connection.execute(query.where(self._matcher_filter)).first()
        if row is None or row.manifest is None:
            return None
        return self._build_version(row.manifest, row.number)

    def _build_version(self, manifest: str, number: int) -> Version:
        return Version(self.directory, _parse_manifest(manifest), number)


@lru_cache(maxsize=128)
def _parse_manifest(text: str) -> Manifest:
    """A `Manifest` is immutable. Every request parses that of the head, and a page of history one for each action."""
    return Manifest.model_validate_json(text)
