"""Withdrawing batches from runs, and releasing holds. Both take effect in the next run."""

import getpass
from collections.abc import Collection

from linkr_dagster.errors import LinkrError, add_cli_hint, describe_unknown_name
from linkr_dagster.ingestion.pending_uploads import is_pending_upload, release_upload
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.hold_reasons import HoldCode
from linkr_dagster.store.holds import commit_release, commit_withdrawal
from linkr_dagster.store.store import Store


def resolve_batch_id(store: Store, reference: str) -> int:
    """Resolve `reference`, a batch id or a file name, to an id. Of batches with the same name, the newest wins."""
    if reference.isdecimal() and len(reference) < 10:
        return int(reference)
    batches = store.batches.list_batches()
    matching_batches = [
        batch
        for batch in batches
        if reference == batch.file or f"/{reference}".endswith(f"/{batch.source}/{batch.file}")
    ]
    if len({batch.source for batch in matching_batches}) > 1:
        raise LinkrError(t"several sources have a file {reference!r}. Write SOURCE/FILE, or the batch's number.")
    if not matching_batches:
        raise LinkrError(describe_unknown_name("batch", reference, [batch.file for batch in batches[-20:]]))
    return matching_batches[-1].id


def withdraw_batch(store: Store, batch_id: int, author: str | None = None) -> Batch:
    """Exclude the batch `batch_id` from runs, as if its file had never arrived."""
    batch = store.batches.get_batch(batch_id)
    if is_pending_upload(store, batch):
        raise LinkrError(
            add_cli_hint(
                t"batch {batch_id} is an upload that is not published.", t"`linkr discard {batch_id}` deletes it."
            )
        )
    if batch.status != "staged":
        raise LinkrError(t"batch {batch_id} is not staged, so there is nothing to withdraw.")
    commit_withdrawal(store, batch, author or getpass.getuser())
    return batch


def list_withdrawn_batches(store: Store, sources: Collection[str]) -> list[Batch]:
    holds = store.batches.get_holds("")
    return [
        batch
        for batch in store.batches.list_batches(*sources)
        if batch.id in holds and holds[batch.id].codes == (HoldCode.WITHDRAWN,)
    ]


def release_holds(store: Store, subject: str | Batch, author: str | None = None) -> list[Batch]:
    """Release `subject`: one batch, all batches of a source, or all batches and settings on hold for a matcher.

    A pending upload is released only by itself, and keeps the guard's causes until it is released again.
    """
    workspace = store.workspace
    matcher = subject if isinstance(subject, str) and subject in workspace.matchers else None
    is_bulk_release = isinstance(subject, str) and (matcher is not None or subject in workspace.sources)
    if isinstance(subject, Batch):
        batches, subject = [subject], subject.file
    elif is_bulk_release:
        batches = store.batches.list_batches(*(workspace.get_matcher(subject).sources if matcher else [subject]))
    else:
        batches = [store.batches.get_batch(resolve_batch_id(store, subject))]
    if not is_bulk_release and is_pending_upload(store, batches[0]):
        release_upload(store, batches[0].id, author or getpass.getuser())
        return batches
    holds = store.batches.get_holds(matcher)
    if is_bulk_release:
        holds = {batch_id: reason for batch_id, reason in holds.items() if reason.allows_bulk_release}
    batches = [batch for batch in batches if batch.id in holds or (batch.load and batch.load.deletion_hold_reason)]
    if not batches and not (matcher and store.get_results(matcher).read_held_settings()):
        raise LinkrError(add_cli_hint(t"nothing is held for {subject!r}.", t"`linkr status` lists the batches."))
    commit_release(store, batches, matcher, author or getpass.getuser())
    return batches
