"""Uploads that wait for a user to publish them. Each is an inbox file whose batch has a `PENDING_UPLOAD` hold."""

import itertools
import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from linkr_dagster.connectors import inbox
from linkr_dagster.connectors.rows import make_line_numbers
from linkr_dagster.errors import LinkrError, add_cli_hint
from linkr_dagster.ingestion.arrivals import discover_files
from linkr_dagster.ingestion.guard import run_checks
from linkr_dagster.ingestion.guard.context import BatchContext
from linkr_dagster.ingestion.guard.supersession import supersede_held_batches
from linkr_dagster.ingestion.replay import count_superseded_rows
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.hold_reasons import HoldCode, HoldReason
from linkr_dagster.store.holds import commit_upload_release
from linkr_dagster.store.store import Store


def add_pending_upload(store: Store, source: str, path: Path) -> Batch:
    """Move `path` to the inbox of `source` under an unused name, as a batch that is on hold from the start."""
    directory, digest = store.workspace.inbox / source, inbox.compute_digest(path)
    directory.mkdir(parents=True, exist_ok=True)
    # Files that arrived before the upload rank before it.
    discover_files(store, source)
    names = itertools.chain([path.name], (f"{path.stem} ({number}){path.suffix}" for number in itertools.count(2)))
    with store.lock_inbox():
        name = next(name for name in names if not (directory / name).exists())
        batch = store.batches.reserve_upload(source, name, path.name, digest)
        shutil.move(path, directory / name)
        store.batches.update_batch(batch, status="waiting", stamp=inbox.get_stat_signature(directory / name))
    return store.batches.get_batch(batch.id)


def is_pending_upload(store: Store, batch: Batch) -> bool:
    reason = store.batches.get_holds("").get(batch.id)
    return reason is not None and HoldCode.PENDING_UPLOAD in reason.codes and not batch.is_removed


def recheck_upload(store: Store, batch: Batch) -> HoldReason:
    """Return the causes, other than `PENDING_UPLOAD`, that hold the staged upload `batch`.

    The checks are repeated, because an earlier batch may have been published or withdrawn since it was staged.
    """
    stored_reason = store.batches.get_holds("")[batch.id]
    causes = [cause for cause in stored_reason.causes if cause.code != HoldCode.PENDING_UPLOAD]
    causes += [cause for cause in run_checks(_build_context(store, batch)) if cause.code not in stored_reason.codes]
    return HoldReason.from_causes(causes)


def count_superseded_upload_rows(store: Store, batch: Batch) -> int:
    """Count the rows of the staged upload `batch` that would have no effect, because later files supersede them."""
    later_loads = [later.loaded for later in store.batches.list_active_batches([batch.source]) if later.id > batch.id]
    return count_superseded_rows(store.batches, store.workspace.get_source(batch.source), batch.loaded, later_loads)


def publish_upload(store: Store, batch_id: int, author: str, accepted_codes: Collection[HoldCode] = ()) -> HoldReason:
    """Release the upload `batch_id` for the next run, and return the causes that `accepted_codes` does not cover.

    If there are any, nothing is changed.
    """
    with store.lock_writer():
        batch = _require_staged_upload(store, batch_id)
        causes = recheck_upload(store, batch).causes
        remaining_reason = HoldReason.from_causes(cause for cause in causes if cause.code not in accepted_codes)
        if not remaining_reason:
            _lift_hold(store, batch, author, remaining_reason)
        return remaining_reason


def release_upload(store: Store, batch_id: int, author: str) -> None:
    """Lift only the `PENDING_UPLOAD` hold of `batch_id`. The guard's causes need a release of their own."""
    with store.lock_writer():
        batch = _require_staged_upload(store, batch_id)
        _lift_hold(store, batch, author, recheck_upload(store, batch))


def has_own_file(store: Store, batch: Batch) -> bool:
    """Whether the inbox file named `batch.file` still has the content of `batch`, and belongs to no later batch."""
    path = store.workspace.inbox / batch.source / batch.file
    is_replaced = any(
        other_batch.id > batch.id and other_batch.file == batch.file and other_batch.status != "gone"
        for other_batch in store.batches.list_batches(batch.source)
    )
    return not is_replaced and path.is_file() and inbox.compute_digest(path) == batch.digest


def _require_staged_upload(store: Store, batch_id: int) -> Batch:
    batch = store.batches.get_batch(batch_id)
    if not is_pending_upload(store, batch):
        state = "was already discarded or removed" if batch.is_removed else "was already published, or is no upload"
        raise LinkrError(t"batch {batch_id} {state}, so there is nothing to publish.")
    if batch.load is None:
        raise LinkrError(add_cli_hint(t"batch {batch_id} has not been read yet.", t"`linkr stage` reads it."))
    return batch


def _lift_hold(store: Store, batch: Batch, author: str, remaining_reason: HoldReason) -> None:
    _restore_file_name(store, batch)
    commit_upload_release(store, batch, remaining_reason, author)
    if not remaining_reason:
        supersede_held_batches(_build_context(store, store.batches.get_batch(batch.id)))


def _restore_file_name(store: Store, batch: Batch) -> None:
    """Rename the upload to `batch.arrived_as`, overwriting a file of that name only if an earlier batch has read it."""
    if batch.file == batch.arrived_as:
        return
    directory = store.workspace.inbox / batch.source
    path = directory / batch.arrived_as
    with store.lock_inbox():
        namesakes = [other for other in store.batches.list_batches(batch.source) if other.file == batch.arrived_as]
        if not namesakes or not has_own_file(store, batch):
            return
        previous_batch = namesakes[-1]
        is_read = previous_batch.status != "waiting" and not is_pending_upload(store, previous_batch)
        if previous_batch.id < batch.id and is_read and (not path.exists() or has_own_file(store, previous_batch)):
            (directory / batch.file).replace(path)
            store.batches.update_batch(batch, file=batch.arrived_as, stamp=inbox.get_stat_signature(path))


def _build_context(store: Store, batch: Batch) -> BatchContext:
    """Return the guard's input for `batch` as if it were arriving under the name with which it was uploaded."""
    load, source = batch.loaded, store.workspace.get_source(batch.source)
    data = store.batches.read_table(load)
    earlier_batches = [other for other in store.batches.list_active_batches([batch.source]) if other.id < batch.id]
    arriving_batch = replace(batch, load=None, file=batch.arrived_as)
    return BatchContext(store, source, arriving_batch, load, data, make_line_numbers(2, len(data)), earlier_batches)
