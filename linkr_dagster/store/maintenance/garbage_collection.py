"""Deleting the files that no retained version or batch references."""

import re
import time
from collections.abc import Collection
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from filelock import FileLock, Timeout

from linkr_dagster.store.batches import BatchRepository
from linkr_dagster.store.layout import StorePath
from linkr_dagster.store.results import Results
from linkr_dagster.store.store import Store

# A version's files are retained this long after the next is published, for readers that still use it.
READER_SECONDS = 600.0
_STORED_NAME = re.compile(r'"([0-9a-f]{16})"')


def get_cleanup_lock(store_directory: Path) -> FileLock:
    """Return the lock that is held while files are deleted. A backup holds it to prevent deletions."""
    return FileLock(store_directory / StorePath.CLEANUP_LOCK, is_singleton=True)


def collect_garbage(store: Store, results: Results) -> None:
    """Collect garbage after a run. During a backup this is skipped, and left to the next run."""
    with suppress(Timeout), get_cleanup_lock(store.directory).acquire(timeout=0):
        clean_results(results, store.workspace.store.keep_runs)
        clean_staged(store.batches)


def clean_results(results: Results, keep_runs: int, reader_seconds: float | None = None) -> None:
    """Retain the published version, those replaced by the last `keep_runs` runs, and the run checkpoint.

    The caller holds the writer lock.
    """
    with results.get_head_lock():
        history = results.list_publications()
        rollback_targets = [publication.number - 1 for publication in history if publication.kind == "run"][::-1][
            :keep_runs
        ]
        cutoff_time = time.time() - (READER_SECONDS if reader_seconds is None else reader_seconds)
        expired_numbers = [
            publication.number
            for publication, successor in pairwise(history)
            if publication.is_retained
            and publication.number not in rollback_targets
            and successor.published_at <= cutoff_time
        ]
        if expired_numbers:
            results.expire_versions(expired_numbers)
        manifests = results.read_retained_manifests()
        if run_checkpoint := results.read_checkpoint():
            manifests.append(run_checkpoint.model_dump_json())
        # Finding the names in the text is much quicker than parsing hundreds of manifests, and misses none.
        referenced_names = set(_STORED_NAME.findall("".join(manifests)))
        _delete_unreferenced_files(results.directory, referenced_names)
        _delete_unreferenced_files(results.directory / "indexes", referenced_names)
        _delete_unreferenced_files(results.directory / "changes", {publication.changes for publication in history})


def clean_staged(batches: BatchRepository) -> None:
    referenced_names = {
        batch.load.name if batch.load else batch.extraction_name
        for batch in batches.list_batches()
        if not batch.is_removed
    }
    _delete_unreferenced_files(batches.directory, referenced_names)


def _delete_unreferenced_files(directory: Path, referenced_names: Collection[str]) -> None:
    for path in directory.iterdir() if directory.exists() else ():
        if path.name.partition(".")[0] not in referenced_names and path.is_file():
            path.unlink(missing_ok=True)
