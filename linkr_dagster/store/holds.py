"""The transactions that place and release holds, each with its entry in the audit trail."""

from collections.abc import Collection

import polars as pl
import sqlalchemy as sa

from linkr_dagster.store.batches import Batch
from linkr_dagster.store.hold_reasons import HoldCode, HoldReason
from linkr_dagster.store.ledger import PendingAction
from linkr_dagster.store.maintenance.garbage_collection import clean_results, clean_staged, get_cleanup_lock
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import Version


def commit_withdrawal(store: Store, batch: Batch, author: str) -> None:
    with store.engine.begin() as connection:
        store.batches.add_hold(connection, batch.id, "", HoldReason.from_code(HoldCode.WITHDRAWN))
        _record_action(store, connection, "withdraw", [batch], author)


def commit_release(store: Store, batches: Collection[Batch], matcher: str | None, author: str) -> None:
    """Release `batches` with their withheld deletions and, if `matcher` is given, that matcher's held settings."""
    with store.engine.begin() as connection:
        for batch in batches:
            store.batches.release_holds(connection, batch.id, matcher)
            if batch.loaded.deletion_hold_reason:
                store.batches.release_deletions(connection, batch)
        if matcher:
            store.get_results(matcher).release_settings(connection)
        _record_action(store, connection, "release", batches, author)


def commit_upload_release(store: Store, batch: Batch, remaining_reason: HoldReason, author: str) -> None:
    """Replace the hold of the pending upload `batch` with `remaining_reason`, which may be empty."""
    with store.engine.begin() as connection:
        if remaining_reason:
            store.batches.add_hold(connection, batch.id, "", remaining_reason)
        else:
            store.batches.release_holds(connection, batch.id)
            _record_action(store, connection, "release", [batch], author)


def commit_discard(store: Store, batch: Batch, author: str) -> None:
    """Delete the rows of `batch`, also from run checkpoints and earlier versions. The caller holds the writer lock."""
    with get_cleanup_lock(store.directory):
        for results in store.list_results():
            if (checkpoint := results.read_checkpoint()) and batch.id in checkpoint.manifest.batch_ids:
                results.delete_checkpoint()
            # A rollback to such a version would restore records that have no staged rows.
            with results.get_head_lock():
                versions = (results.read_version(entry.number) for entry in results.list_publications()[:-1])
                if numbers := [
                    version.number for version in versions if version and batch.id in version.manifest.batch_ids
                ]:
                    results.expire_versions(numbers)
            clean_results(results, store.workspace.store.keep_runs)
        with store.engine.begin() as connection:
            store.batches.mark_removed(connection, batch, "discarded")
            _record_action(store, connection, "discard", [batch], author)
        clean_staged(store.batches)


def commit_rollback(
    store: Store,
    matcher: str,
    version: Version,
    changes: pl.DataFrame,
    action: PendingAction,
    *,
    reverted_batch_ids: Collection[int],
    restored_batches: Collection[Batch],
    reverted_settings_digest: str | None,
) -> None:
    """Publish `version`, hold what the reverted run applied, and lift the withdrawals of `restored_batches`.

    The caller is inside `Results.lock_exclusively`.
    """
    results = store.get_results(matcher)
    number = results.require_head().number + 1
    with results.open_publication(version, number, "rollback", changes) as connection:
        for batch in restored_batches:
            _revoke_withdrawal(store, connection, batch, matcher)
        for batch_id in reverted_batch_ids:
            store.batches.add_hold(connection, batch_id, matcher, HoldReason.from_code(HoldCode.ROLLED_BACK))
        if reverted_settings_digest is not None:
            results.hold_settings(connection, reverted_settings_digest)
        results.ledger.append_action(connection, action, number)


def clear_settings_holds(store: Store, matcher: str) -> None:
    with store.engine.begin() as connection:
        store.get_results(matcher).release_settings(connection)


def add_settings_hold(store: Store, matcher: str, digest: str) -> None:
    with store.engine.begin() as connection:
        store.get_results(matcher).hold_settings(connection, digest)


def _revoke_withdrawal(store: Store, connection: sa.Connection, batch: Batch, matcher: str) -> None:
    """Release `batch` for `matcher`. It stays withdrawn from the other matchers of its source."""
    store.batches.release_holds(connection, batch.id, matcher)
    for name, config in store.workspace.matchers.items():
        if name != matcher and batch.source in config.sources:
            store.batches.add_hold(connection, batch.id, name, HoldReason.from_code(HoldCode.WITHDRAWN))


def _record_action(store: Store, connection: sa.Connection, kind: str, batches: Collection[Batch], author: str) -> None:
    for name, matcher in store.workspace.matchers.items():
        if batch_ids := [batch.id for batch in batches if batch.source in matcher.sources]:
            store.get_results(name).ledger.record_action(connection, kind, author, {"batches": batch_ids})
