"""Discovering files in the inbox. Each new content becomes a batch; the file is not moved."""

from contextlib import suppress
from pathlib import Path

from linkr_dagster.connectors import inbox
from linkr_dagster.ingestion.staging import needs_staging
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.store import Store


def discover_files(store: Store, source: str, quiet_seconds: float = 0.0) -> list[Path]:
    """Register the new files of `source` in the catalog, and return those skipped as still being written."""
    if store.workspace.get_source(source).is_pulled:
        return []
    directory = store.workspace.inbox / source
    # The sensor and `linkr run` may scan concurrently.
    with store.lock_inbox():
        latest_batches = {batch.file: batch for batch in store.batches.list_batches(source) if batch.status != "gone"}
        files = {path.relative_to(directory).as_posix(): path for path in inbox.list_files(directory)}
        # If a file vanishes during the scan, the next scan registers the others.
        with suppress(FileNotFoundError):
            stamps = {name: inbox.get_stat_signature(path) for name, path in files.items()}
            changed_names = [
                name for name in files if name not in latest_batches or latest_batches[name].stamp != stamps[name]
            ]
            unsettled_paths = inbox.find_incomplete_files([files[name] for name in changed_names], quiet_seconds)
            digests = {
                name: _compute_digest(files[name]) for name in changed_names if files[name] not in unsettled_paths
            }
            # A batch may have moved if its name is gone or, as when files are rotated, has another content now.
            move_candidates = {
                batch.digest: batch
                for name, batch in latest_batches.items()
                if name not in files or (name in changed_names and digests.get(name) != batch.digest)
            }
            for name, digest in digests.items():
                known_batch = latest_batches.get(name)
                # Earlier content that is written over a later file is meant to be loaded again.
                if digest in move_candidates and (
                    known_batch is None
                    or (known_batch.digest != digest and known_batch.id < move_candidates[digest].id)
                ):
                    known_batch = move_candidates.pop(digest)
                if known_batch and known_batch.digest == digest:
                    store.batches.update_batch(known_batch, file=name, stamp=stamps[name])
                else:
                    store.batches.add_batch(source, name, digest, stamps[name])
            for batch in store.batches.list_batches(source):
                if batch.status == "failed" and stamps.get(batch.file) != batch.stamp:
                    store.batches.update_batch(batch, status="gone", message="")
                elif batch.status == "discarded" and batch.file not in files:
                    # A file that arrives again after its removal is a new batch.
                    store.batches.update_batch(batch, status="gone", message="it was discarded.")
            return sorted(unsettled_paths)
    return []


def list_waiting_batches(store: Store, source: str, *, retry: bool = False) -> list[Batch]:
    """Return the batches to stage. A failed one is included once its source's settings change, or with `retry`.

    `retry` omits a failed upload that is still on hold, so that it cannot block runs.
    """
    config, holds = store.workspace.get_source(source), store.batches.get_holds("")
    return [
        batch
        for batch in store.batches.list_batches(source)
        if needs_staging(batch, config) or (retry and batch.status == "failed" and batch.id not in holds)
    ]


def list_unclaimed_files(store: Store) -> list[Path]:
    """Return the inbox files that are in no source's directory."""
    sources = [name for name, source in store.workspace.sources.items() if not source.is_pulled]
    return inbox.list_unclaimed_files(store.workspace.inbox, sources)


def _compute_digest(path: Path) -> str:
    try:
        return inbox.compute_digest(path)
    except PermissionError:
        # The file still becomes a batch, so that only its own staging fails.
        return ""
