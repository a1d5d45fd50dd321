"""Propagates an erasure to everything that was copied from its records: derived sources, profiles and targets."""

from collections.abc import Callable, Sequence

from linkr_dagster.administration.erasure import ErasureReport, erase_records
from linkr_dagster.administration.erasure_targets import list_source_references
from linkr_dagster.administration.suspended_erasure import drop_outdated_rows, list_outdated_records
from linkr_dagster.config.files.dependencies import ConfigReference
from linkr_dagster.engine.decisions import Identity
from linkr_dagster.ingestion.arrivals import list_waiting_batches
from linkr_dagster.ingestion.staging import stage_batch
from linkr_dagster.planning.planner import Planner
from linkr_dagster.resolution.run import run_matcher
from linkr_dagster.store.results import Results
from linkr_dagster.store.standardized import StandardizedTables
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.source_reads import read_source
from linkr_dagster.transfers.suspensions import find_suspensions


def forget(store: Store, references: Sequence[str], author: str | None = None) -> ErasureReport:
    """Erase the records in `references`, refresh everything derived from them, and return where copies may remain."""
    return erase_records(store, references, _refresh_downstream, author)


def _refresh_downstream(
    store: Store, records: Sequence[Identity], rewrite: Callable[[Results, list[Identity]], None]
) -> None:
    """Rebuild the derived sources and their matchers. `rewrite` deletes all but a matcher's published version."""
    suspensions, refreshed_sources = find_suspensions(store), list[ConfigReference]()
    for task in Planner(store).plan_erasure(list_source_references(records)):
        is_suspended = task.config in suspensions
        if task.kind == "read":
            (drop_outdated_rows if is_suspended else _rebuild_derived_source)(store, task.name)
            refreshed_sources.append(task.config)
        else:
            results = store.get_results(task.name)
            if results.read_head() and not is_suspended:
                run_matcher(store, task.name)
            # A run does not detect that a suspended source's loads were rewritten, since their names are unchanged.
            unapplied_sources = [source.name for source in refreshed_sources if is_suspended or source in suspensions]
            head = results.read_head()
            rewrite(results, list_outdated_records(store, head, unapplied_sources) if head else [])


def _rebuild_derived_source(store: Store, name: str) -> None:
    for batch in store.batches.list_batches(name):
        if batch.stamp:
            store.batches.discard_batch(batch)
    read_source(store, name)
    for batch in list_waiting_batches(store, name):
        stage_batch(store, batch.id)
    StandardizedTables(store).delete_source_tables([name])
