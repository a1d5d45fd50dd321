"""Rolling back a published run."""

import getpass

import polars as pl

from linkr_dagster.clustering.changes import count_changes
from linkr_dagster.config.schemas import ROW
from linkr_dagster.errors import LinkrError, add_cli_hint
from linkr_dagster.ingestion.holds import list_withdrawn_batches
from linkr_dagster.resolution.former_records import update_former_records
from linkr_dagster.resolution.inputs import compute_settings_digest
from linkr_dagster.resolution.reclustering import find_redecided_records, recompute_entities
from linkr_dagster.resolution.suspensions import SuspendingLedger
from linkr_dagster.store.holds import commit_rollback
from linkr_dagster.store.ledger import PendingAction
from linkr_dagster.store.results import Counts, Publication, Results
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import Version


def roll_back_run(store: Store, name: str, author: str | None = None) -> Counts:
    """Republish the records and model that preceded the last run, under the current decisions; count the changes.

    The batches and settings that the run applied are put on hold, and the withdrawals that it applied are lifted.
    Otherwise the next run would repeat it.
    """
    results = store.get_results(name)
    with results.lock_exclusively(store):
        head = results.require_head()
        run_publication, restored_version = find_last_run(results)
        # Row numbers are never reused, even those of a run that is rolled back.
        version = restored_version.with_changes(next_row=head.manifest.next_row)
        previous_clusters = _select_previous_clusters(head, restored_version, results.read_changes(run_publication))
        stale_rows = restored_version.find_records(find_redecided_records(results.ledger, restored_version.number))[
            ROW
        ].to_numpy()
        decisions = SuspendingLedger.from_versions(results.ledger, head, version, None)
        version, changes = recompute_entities(
            head, version, None, decisions, previous_clusters=previous_clusters, stale_rows=stale_rows
        )
        version = update_former_records(head, version, None)
        reverted_ids = sorted(head.manifest.batch_ids - restored_version.manifest.batch_ids)
        restored_ids = restored_version.manifest.batch_ids - head.manifest.batch_ids
        restored_batches = [
            batch for batch in list_withdrawn_batches(store, head.resolved_config.sources) if batch.id in restored_ids
        ]
        digest = compute_settings_digest(head.resolved_config)
        reverted_digest = None if digest == compute_settings_digest(restored_version.resolved_config) else digest
        details = {"restored": restored_version.number, "held": reverted_ids}
        action = PendingAction("rollback", author or getpass.getuser(), details, added=decisions.suspensions)
        commit_rollback(
            store,
            name,
            version,
            changes,
            action,
            reverted_batch_ids=reverted_ids,
            restored_batches=restored_batches,
            reverted_settings_digest=reverted_digest,
        )
    return {"version": head.number + 1, "restored": restored_version.number, **count_changes(changes)}


def _select_previous_clusters(head: Version, restored_version: Version, changes: pl.DataFrame) -> pl.DataFrame:
    """Return the clusters from which ids are inherited: restored ones where the run changed them, else the head's."""
    restored_clusters, head_clusters = restored_version["clusters"].scan_rows(), head["clusters"].scan_rows()
    changed_entities = pl.concat([changes["entity"], changes["other"]]).drop_nulls()
    # An id stays with its current master if that record also had it in `restored_version`, whatever stewards did since.
    unchanged_masters = head_clusters.filter("is_master").join(restored_clusters, on=[ROW, "entity"], how="semi")
    restored_clusters = restored_clusters.filter(pl.col("entity").is_in(changed_entities.implode())).join(
        unchanged_masters, on="entity", how="anti"
    )
    return pl.concat([restored_clusters, head_clusters.join(restored_clusters, on="entity", how="anti")])


def find_last_run(results: Results) -> tuple[Publication, Version]:
    """Return the last run that was not rolled back, and the version that it replaced."""
    active_runs: list[Publication] = []
    for publication in results.list_publications():
        if publication.kind == "run":
            active_runs.append(publication)
        elif publication.kind == "rollback":
            active_runs.pop()
    if len(active_runs) < 2:
        raise LinkrError(t"{results.name!r} has only its first run, so there is nothing to go back to.")
    if (restored_version := results.read_version(active_runs[-1].number - 1)) is None:
        raise LinkrError(
            add_cli_hint(
                t"version {active_runs[-1].number - 1} of {results.name!r} is no longer kept: it is older than "
                t"`keep_runs` or than an erasure, or it included a discarded batch.",
                t"`linkr withdraw` takes out a batch of any age.",
            )
        )
    return active_runs[-1], restored_version
