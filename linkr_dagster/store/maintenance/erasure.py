"""Erasing records from the store, by walking the policy of each catalog table and top-level path."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from linkr_dagster.engine.decisions import Identity
from linkr_dagster.store import schema
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.bulk.segments import open_segment
from linkr_dagster.store.catalog import purge_free_pages
from linkr_dagster.store.config_drafts import redact_config_drafts
from linkr_dagster.store.deliveries import list_delivery_repositories
from linkr_dagster.store.hold_reasons import HoldCode, HoldReason, combine_hold_reasons
from linkr_dagster.store.layout import StorePath
from linkr_dagster.store.maintenance.erasure_hashes import ErasureRepository
from linkr_dagster.store.maintenance.garbage_collection import clean_results, clean_staged, get_cleanup_lock
from linkr_dagster.store.profiles import delete_all_profiles
from linkr_dagster.store.results import Results
from linkr_dagster.store.standardized import StandardizedTables
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import Version

# Given a matcher and its published version, returns the replacement version and its entity changes.
type VersionRebuilder = Callable[[Results, Version], tuple[Version, pl.DataFrame]]
type ErasureStep = Callable[[Store, ErasurePlan], None]


@dataclass(frozen=True)
class ErasurePlan:
    """What to erase, with callbacks for the work that belongs to the layers above the store."""

    records: Sequence[Identity]
    # The `records` that no earlier erasure has registered.
    new_records: Sequence[Identity]
    # The combinations of values that identify the `records`, each with its anchor.
    fingerprints: Mapping[str, str]
    # The values that only `records` have had.
    exclusive_values: Sequence[str]
    author: str
    rebuild_version: VersionRebuilder
    redact_batch: Callable[[Batch], None]
    redact_text: Callable[[str], str]
    # Returns the current reason for a batch's `ERASED_PERSON` hold, or None if no record warrants it any more.
    recheck_batch: Callable[[Batch], HoldReason | None]
    refresh_derived_sources: Callable[[], None]


@dataclass(frozen=True)
class Erased:
    """The policy of a location that holds record values. Its steps run before and after derived sources refresh."""

    before_refresh: ErasureStep | None = None
    after_refresh: ErasureStep | None = None


@dataclass(frozen=True)
class Exempt:
    """The policy of a location that an erasure does not change."""

    reason: str


@contextmanager
def lock_for_erasure(store: Store) -> Iterator[None]:
    """Exclude other writers, and backups, which would copy files that are about to be deleted."""
    with store.lock_writer(), get_cleanup_lock(store.directory):
        yield


def apply_erasure(store: Store, plan: ErasurePlan) -> None:
    """Run every policy's steps, each once and in order of declaration. The caller holds `lock_for_erasure`."""
    if locations := list_undeclared_locations():
        raise LookupError(f"ERASURE_POLICIES has no entry for {', '.join(locations)}")
    policies = [policy for policy in ERASURE_POLICIES.values() if isinstance(policy, Erased)]
    for step in dict.fromkeys(policy.before_refresh for policy in policies if policy.before_refresh):
        step(store, plan)
    plan.refresh_derived_sources()
    for step in dict.fromkeys(policy.after_refresh for policy in policies if policy.after_refresh):
        step(store, plan)


def list_undeclared_locations() -> list[str]:
    return [location for location in (*schema.metadata.tables, *StorePath) if location not in ERASURE_POLICIES]


def replace_all_versions(results: Results, rebuild_version: VersionRebuilder) -> None:
    """Publish a rebuilt version, and delete the run checkpoint and every earlier version."""
    results.delete_checkpoint()
    with results.get_head_lock():
        if head := results.read_head():
            version, changes = rebuild_version(results, head)
            # No index file may retain the bytes of an erased record.
            version.rebuild_indexes()
            results.publish_version(head, version, "forget", changes)
        clean_results(results, keep_runs=0, reader_seconds=0)


def _erase_from_ledgers(store: Store, plan: ErasurePlan) -> None:
    erasures = ErasureRepository(store)
    for source, key in plan.new_records:
        with store.engine.begin() as connection:
            for results in store.list_results():
                results.ledger.erase_record(connection, (source, key), plan.exclusive_values, plan.author)
            erasures.add_key(connection, source, store.workspace.get_source(source).key, key)


def _add_fingerprints(store: Store, plan: ErasurePlan) -> None:
    ErasureRepository(store).add_fingerprints(plan.fingerprints)


def _redact_config_drafts(store: Store, plan: ErasurePlan) -> None:
    redact_config_drafts(store, plan.redact_text)


def _update_holds(store: Store, plan: ErasurePlan) -> None:
    """Lift the holds whose matching records are now all erased. A hold's other causes remain."""
    for batch_id, reason in sorted(store.batches.get_holds("").items()):
        batch = store.batches.get_batch(batch_id)
        if HoldCode.ERASED_PERSON in reason.codes and any(source == batch.source for source, _ in plan.records):
            other_causes = [cause for cause in reason.causes if cause.code != HoldCode.ERASED_PERSON]
            new_reason = combine_hold_reasons([HoldReason.from_causes(other_causes), plan.recheck_batch(batch)])
            with store.engine.begin() as connection:
                if new_reason:
                    store.batches.add_hold(connection, batch_id, "", new_reason)
                else:
                    store.batches.release_holds(connection, batch_id, "")


def _delete_standardized_tables(store: Store, plan: ErasurePlan) -> None:
    StandardizedTables(store).delete_source_tables({source for source, _ in plan.records})


def _rebuild_matchers(store: Store, plan: ErasurePlan) -> None:
    for results in store.list_results():
        replace_all_versions(results, plan.rebuild_version)


def _redact_batches(store: Store, plan: ErasurePlan) -> None:
    for batch in store.batches.list_batches():
        plan.redact_batch(batch)


def _delete_unreferenced_loads(store: Store, _plan: ErasurePlan) -> None:
    clean_staged(store.batches)


def _unmap_deleted_segments(_store: Store, _plan: ErasurePlan) -> None:
    open_segment.cache_clear()


def _delete_profiles(store: Store, _plan: ErasurePlan) -> None:
    delete_all_profiles(store)


def _delete_abandoned_uploads(store: Store, _plan: ErasurePlan) -> None:
    store.delete_abandoned_uploads()


def _vacuum_catalog(store: Store, _plan: ErasurePlan) -> None:
    purge_free_pages(store.engine)


def _erase_from_deliveries(store: Store, plan: ErasurePlan) -> None:
    for deliveries in list_delivery_repositories(store):
        deliveries.erase_keys([name for source, key in plan.records for name in (key, f"{source}:{key}")])


_ACCOUNT_DATA = Exempt("It describes users and configurations, not records.")
_LOCK_FILE = Exempt("It is an empty lock file.")

# By table name or path. The order matters: the ledgers precede the matchers, which are rebuilt under their decisions.
# Staged rows follow every step that needs their values, because a repeat after an interruption finds them there.
ERASURE_POLICIES: dict[str, Erased | Exempt] = {
    schema.erased_fingerprints.name: Erased(_add_fingerprints),
    schema.actions.name: Erased(_erase_from_ledgers),
    schema.action_terms.name: Erased(_erase_from_ledgers),
    schema.decisions.name: Erased(_erase_from_ledgers),
    schema.decision_records.name: Erased(_erase_from_ledgers),
    StorePath.CONFIG_DRAFTS: Erased(_redact_config_drafts),
    StorePath.STANDARDIZED: Erased(_delete_standardized_tables),
    schema.versions.name: Erased(_rebuild_matchers),
    StorePath.MATCHERS: Erased(_rebuild_matchers, _unmap_deleted_segments),
    schema.batches.name: Erased(_redact_batches),
    StorePath.STAGED: Erased(_redact_batches, _delete_unreferenced_loads),
    schema.holds.name: Erased(_update_holds),
    StorePath.PROFILES: Erased(after_refresh=_delete_profiles),
    StorePath.CATALOG: Erased(after_refresh=_vacuum_catalog),
    StorePath.TARGETS: Erased(after_refresh=_erase_from_deliveries),
    schema.erasures.name: Exempt("It holds hashes of erased keys, which keep those records from being staged again."),
    schema.exports.name: Exempt("It holds paths and digests. `erase_records` deletes the files."),
    schema.earlier_ids.name: Exempt("It holds row numbers and entity ids."),
    schema.revocations.name: Exempt("It holds ids of decisions and actions."),
    schema.held_settings.name: Exempt("It holds digests of settings."),
    schema.identity.name: Exempt("It holds the store's random id."),
    schema.users.name: _ACCOUNT_DATA,
    schema.sessions.name: _ACCOUNT_DATA,
    schema.shares.name: _ACCOUNT_DATA,
    schema.preferences.name: _ACCOUNT_DATA,
    StorePath.UPLOAD_PREFIX: Erased(after_refresh=_delete_abandoned_uploads),
    StorePath.STORE_ID: Exempt("It holds the store's random id."),
    StorePath.ERASURE_SECRET: Exempt("It holds a random secret."),
    StorePath.BACKUP_MARKER: Exempt("It is an empty marker file."),
    StorePath.JOURNAL: Exempt("It holds names of configurations and key columns."),
    StorePath.CATALOG_LOCK: _LOCK_FILE,
    StorePath.WRITER_LOCK: _LOCK_FILE,
    StorePath.CONFIG_LOCK: _LOCK_FILE,
    StorePath.INBOX_LOCK: _LOCK_FILE,
    StorePath.CLEANUP_LOCK: _LOCK_FILE,
}
