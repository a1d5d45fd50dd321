"""A workspace's store: its paths, its catalog and its locks.

Locks are acquired in this order, and any may be skipped: writer, config files, inbox, cleanup, each matcher's head lock
by name. Code above this package takes at most one in a function, and calls a store operation for more.
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from filelock import FileLock, Timeout

from linkr_dagster.config.workspace import STORE_DIRECTORY_NAME, Workspace
from linkr_dagster.errors import LinkrError
from linkr_dagster.store import journal
from linkr_dagster.store.batches import BatchRepository, Load
from linkr_dagster.store.catalog import open_catalog
from linkr_dagster.store.layout import StorePath
from linkr_dagster.store.ledger import PendingAction
from linkr_dagster.store.maintenance.id_offsets import stamp_if_restored
from linkr_dagster.store.results import Results

if TYPE_CHECKING:
    from linkr_dagster.store.accounts import AccountRepository

_UPLOAD_LOCK_NAME = "upload.lock"
_QUICK_START_PREFIX = f"{StorePath.UPLOAD_PREFIX}start-"


class StoreBusyError(LinkrError):
    """Another thread or process holds the writer lock."""


def raise_store_busy(_wait_message: str) -> NoReturn:
    """Pass as `on_wait` of `Store.lock_writer` to fail instead of waiting for the lock."""
    raise StoreBusyError("a run is in progress in this workspace. Try again when it has finished.")


class Store:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.directory = workspace.root / STORE_DIRECTORY_NAME
        self.directory.mkdir(exist_ok=True)
        stamp_if_restored(self.directory)
        self.engine = open_catalog(self.directory, workspace.store.catalog)
        self.batches = BatchRepository(self.get_path(StorePath.STAGED), self.engine)

    @property
    def accounts(self) -> AccountRepository:
        # Imported here, because most commands need no password hashing library.
        from linkr_dagster.store.accounts import AccountRepository

        return AccountRepository(self.engine)

    @property
    def store_id(self) -> str:
        """A random id that is unique to this store, and survives moving it."""
        return self.get_path(StorePath.STORE_ID).read_text()

    def get_path(self, entry: StorePath) -> Path:
        """Return the path of a top-level entry. Only modules of this package call this."""
        return self.directory / entry

    def get_results(self, matcher: str) -> Results:
        self.workspace.get_matcher(matcher)
        return self._open_results(matcher)

    def list_results(self) -> list[Results]:
        """Return every matcher that has data in the store, whether or not its YAML file still exists."""
        return [
            self._open_results(path.name)
            for path in sorted(self.get_path(StorePath.MATCHERS).glob("*"))
            if path.is_dir()
        ]

    def _open_results(self, matcher: str) -> Results:
        return Results(matcher, self.get_path(StorePath.MATCHERS) / matcher, self.engine)

    @contextmanager
    def lock_writer(
        self, on_wait: Callable[[str], None] = lambda message: None, *, allow_pending_change: bool = False
    ) -> Iterator[None]:
        """Hold the writer lock, which staging and runs need. Readers and stewards do not.

        It is an operating system lock, so a killed process releases it. It is reentrant within a thread. Unless
        `allow_pending_change` is set, a pending change in the journal raises an error.
        """
        lock = FileLock(self.get_path(StorePath.WRITER_LOCK), is_singleton=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            on_wait("Another run is writing to this workspace. Waiting for it to finish.")
            lock.acquire()
        try:
            if lock.lock_counter == 1 and not allow_pending_change:
                journal.check_no_pending_change(self.workspace, self.directory)
            yield
        finally:
            lock.release()

    def lock_config_files(self) -> FileLock:
        """Return the lock that is held from reading a YAML file until it is rewritten. It is not reentrant."""
        return FileLock(self.get_path(StorePath.CONFIG_LOCK))

    def lock_inbox(self) -> FileLock:
        """Return the lock that is held while inbox files are registered or moved. It is not reentrant."""
        return FileLock(self.get_path(StorePath.INBOX_LOCK))

    @contextmanager
    def lock_inbox_and_results(self) -> Iterator[None]:
        """Exclude file discovery, and publication by any matcher."""
        with self.lock_inbox(), ExitStack() as head_locks:
            for results in self.list_results():
                head_locks.enter_context(results.get_head_lock())
            yield

    def add_created_batch(
        self, matcher: str, source: str, label: str, load: Load, settings: str, action: PendingAction
    ) -> None:
        """Register `load` as a staged batch of `source`, and record `action` with its id, in one transaction."""
        with self.engine.begin() as connection:
            batch_id = self.batches.add_generated_batch(connection, source, label, load, settings)
            self.get_results(matcher).ledger.append_action(connection, replace(action, details={"batches": [batch_id]}))

    def close(self) -> None:
        """Close the pooled catalog connections."""
        self.engine.dispose()

    def read_pending_change(self) -> journal.PendingChange | None:
        return journal.read_journal(self.directory)

    def record_pending_change(self, change: journal.PendingChange) -> None:
        """Write `change` to the journal. Runs are refused until `apply_pending_change` completes."""
        journal.write_journal(self.directory, change)

    def apply_pending_change(
        self, apply_change: Callable[[journal.PendingChange], None]
    ) -> journal.PendingChange | None:
        """Call `apply_change` with the journal's entry, if there is one, and clear the journal when it returns."""
        with self.lock_writer(allow_pending_change=True):
            if change := self.read_pending_change():
                # An editor must not publish a file between the change's reading and rewriting it.
                with self.lock_config_files():
                    apply_change(change)
                journal.clear_journal(self.directory)
            return change

    @contextmanager
    def create_upload_directory(self) -> Iterator[Path]:
        """Yield a temporary directory on the inbox's file system, so that a file enters the inbox by a rename."""
        with (
            tempfile.TemporaryDirectory(dir=self.directory, prefix=StorePath.UPLOAD_PREFIX) as directory,
            FileLock(Path(directory, _UPLOAD_LOCK_NAME)),
        ):
            yield Path(directory)

    def get_quick_start_directory(self, token: str) -> Path:
        """Return the directory of files that await confirmation. It holds no upload lock, so an erasure deletes it."""
        return self.directory / f"{_QUICK_START_PREFIX}{token}"

    def lock_quick_start(self, token: str) -> FileLock:
        """Return the lock that serializes the requests of one quick start. It precedes every other lock."""
        return FileLock(self.get_quick_start_directory(token) / "state.lock")

    def delete_idle_quick_starts(self, timeout_seconds: float) -> None:
        for directory in self.directory.glob(f"{_QUICK_START_PREFIX}*"):
            with suppress(FileNotFoundError):
                if time.time() - directory.stat().st_mtime > timeout_seconds:
                    shutil.rmtree(directory, ignore_errors=True)

    def delete_abandoned_uploads(self) -> None:
        """Delete the upload directories that a killed server left. An upload in progress holds its directory's lock."""
        for directory in self.directory.glob(f"{StorePath.UPLOAD_PREFIX}*"):
            with suppress(Timeout):
                FileLock(directory / _UPLOAD_LOCK_NAME).acquire(timeout=0).lock.release()
                shutil.rmtree(directory, ignore_errors=True)
