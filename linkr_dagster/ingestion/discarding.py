"""Discarding a batch that no result uses: its rows leave the store, and scans skip its file."""

import getpass

from linkr_dagster.errors import LinkrError, add_cli_hint
from linkr_dagster.ingestion.pending_uploads import has_own_file, is_pending_upload
from linkr_dagster.ingestion.standardized_tables import list_current_batches
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.holds import commit_discard
from linkr_dagster.store.store import Store


def discard_held_batch(store: Store, batch_id: int, author: str | None = None) -> Batch:
    """Discard the held or failed batch `batch_id`. The file of a pending upload is deleted; any other file stays."""
    with store.lock_writer():
        batch = store.batches.get_batch(batch_id)
        _check_discardable(store, batch)
        is_upload = is_pending_upload(store, batch)
        commit_discard(store, batch, author or getpass.getuser())
        if is_upload:
            with store.lock_inbox():
                if has_own_file(store, batch):
                    (store.workspace.inbox / batch.source / batch.file).unlink()
                    store.batches.update_batch(batch, status="gone", message="it was discarded.")
    return batch


def _check_discardable(store: Store, batch: Batch) -> None:
    if batch.is_removed:
        raise LinkrError(t"batch {batch.id} has no rows left, so there is nothing to discard.")
    if batch.status != "failed" and not _is_held(store, batch):
        if batch.status != "staged":
            state = "has not been read yet"
        elif batch.id in store.batches.get_holds(None):
            state = "is not held for every matcher of its source"
        else:
            state = "was already published, or the next run publishes it"
        raise LinkrError(
            add_cli_hint(
                t"batch {batch.id} {state}, so it cannot be discarded. Withdraw it first.",
                t"`linkr withdraw {batch.id}` does that.",
            )
        )
    if any((head := results.read_head()) and batch.id in head.manifest.batch_ids for results in store.list_results()):
        raise LinkrError(
            t"batch {batch.id} is still in a published result. Run its source's matchers, and then discard it."
        )


def _is_held(store: Store, batch: Batch) -> bool:
    if batch.status != "staged":
        return is_pending_upload(store, batch)
    matchers = [name for name, matcher in store.workspace.matchers.items() if batch.source in matcher.sources]
    return batch not in list_current_batches(store, batch.source) or all(
        batch.id in store.batches.get_holds(name) for name in matchers or [""]
    )
