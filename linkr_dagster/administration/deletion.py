"""Deleting a configuration, and changing a source's key, which discards its entity ids and decisions."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from linkr_dagster.administration.config_drafts import ConfigDraft, read_config_text
from linkr_dagster.administration.renaming import assign_table_owner, delete_name_data, write_text
from linkr_dagster.config.connections import DEFAULT_CONNECTION
from linkr_dagster.config.files.dependencies import ConfigReference
from linkr_dagster.config.files.referrers import find_config_path, find_referrers
from linkr_dagster.config.schemas import KEY, SOURCE
from linkr_dagster.connectors.keys import add_record_keys
from linkr_dagster.connectors.rows import Rows, make_line_numbers
from linkr_dagster.engine.decisions import Decision
from linkr_dagster.errors import LinkrError, mark_admin_only
from linkr_dagster.ingestion.replay import replay_batches
from linkr_dagster.resolution.former_records import delete_former_records
from linkr_dagster.resolution.republishing import recluster_and_publish, rescore_version
from linkr_dagster.store.deliveries import DeliveryRepository
from linkr_dagster.store.journal import PendingChange
from linkr_dagster.store.maintenance.deletion import drop_matcher, drop_source, remove_source_records
from linkr_dagster.store.results import Results
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import Version
from linkr_dagster.transfers.delivery_outputs import record_untracked_outputs

# A directory in the inbox. Its leading dot hides it from every source.
REMOVED_SOURCES_DIRECTORY = ".removed"


@dataclass(frozen=True)
class DeletionImpact:
    """What deleting a source or matcher, or changing a key, would remove."""

    record_count: int
    # The active decisions, by matcher.
    decisions: dict[str, list[Decision]]

    @property
    def decision_count(self) -> int:
        return sum(map(len, self.decisions.values()))


def compute_deletion_impact(store: Store, kind: str, name: str) -> DeletionImpact:
    record_count, decisions_by_matcher = 0, {}
    for results in store.list_results():
        if (kind, name) == ("matcher", results.name):
            record_count = head.manifest.record_count if (head := results.read_head()) else 0
            decisions_by_matcher[name] = results.ledger.find_decisions(None)
        elif kind == "source":
            decisions_by_matcher[results.name] = [
                decision
                for decision in results.ledger.find_decisions(None)
                if any(source == name for source, _ in decision.identities)
            ]
    if kind == "source" and (loads := [batch.loaded for batch in store.batches.list_active_batches([name])]):
        if source := store.workspace.sources.get(name):
            record_count = len(replay_batches(store.batches, source, loads))
        else:
            record_count = pl.concat([store.batches.read_table(load, columns=[KEY]) for load in loads]).n_unique()
    return DeletionImpact(
        record_count, {matcher: decisions for matcher, decisions in decisions_by_matcher.items() if decisions}
    )


def list_dependents(store: Store, kind: str, name: str) -> list[ConfigReference]:
    return list(find_referrers(store.workspace, kind, name))


def plan_removal(store: Store, kind: str, name: str) -> PendingChange:
    check_removable(store, kind, name)
    if kind == "target":
        # A database that is gone for good must not keep its target from being deleted.
        with suppress(LinkrError):
            record_untracked_outputs(store, name)
        with suppress(LinkrError):
            assign_table_owner(store, name, DeliveryRepository(store, name).removed_name)
    return PendingChange(operation="remove", kind=kind, name=name)


def check_removable(store: Store, kind: str, name: str) -> None:
    if (kind, name) == ("connection", DEFAULT_CONNECTION) and not find_config_path(
        store.workspace, kind, name
    ).exists():
        raise LinkrError("the default connection is built in, and cannot be deleted.")
    if dependents := list_dependents(store, kind, name):
        description = ", ".join(f"the {dependent.kind} {dependent.name!r}" for dependent in dependents)
        raise LinkrError(t"the {kind} {name!r} is needed by {mark_admin_only(t'{description}', t'others')}.")


def apply_removal(store: Store, change: PendingChange) -> None:
    kind, name = change.kind, change.name
    with store.lock_inbox():
        if kind == "source":
            _archive_inbox_directory(store.workspace.inbox, name)
            remove_source_records(store, name, partial(_republish_without_source, change))
            drop_source(store, name)
        elif kind == "matcher":
            drop_matcher(store, name)
        find_config_path(store.workspace, kind, name).unlink(missing_ok=True)
    delete_name_data(store, kind, name)


def list_key_candidates(store: Store, name: str) -> list[str]:
    """The columns that every staged file of a source has."""
    loads = [batch.load for batch in store.batches.list_batches(name) if batch.load]
    return [column for column in loads[-1].columns if all(column in load.columns for load in loads)] if loads else []


def check_new_key(store: Store, name: str, key: Sequence[str]) -> int:
    """Raise if `key` is unusable, and return the number of staged rows in which it is null."""
    if not key or len(set(key)) < len(key):
        raise LinkrError("choose the columns of the new key, each once.")
    if [column.casefold() for column in key] == [column.casefold() for column in store.workspace.get_source(name).key]:
        raise LinkrError("that is the key already.")
    for matcher_name, matcher in store.workspace.matchers.items():
        if len(key) > 1 and (link := matcher.link) and (link.reference, link.on_no_match) == (name, "create"):
            subject = mark_admin_only(t"{matcher_name!r}", t"a matcher")
            raise LinkrError(t"{subject} creates records in this source, which needs a key of one column.")
    _render_with_key(store, name, key)
    null_key_count = 0
    for batch in store.batches.list_batches(name):
        if batch.load:
            data = store.batches.read_table(batch.load, columns=list(batch.load.columns))
            null_key_count += len(
                add_record_keys(Rows(data, make_line_numbers(2, len(data))), key, batch.file).rejected
            )
    return null_key_count


def apply_key_change(store: Store, change: PendingChange) -> None:
    remove_source_records(store, change.name, partial(_republish_without_source, change))
    write_text(
        find_config_path(store.workspace, "source", change.name), _render_with_key(store, change.name, change.key)
    )


def _render_with_key(store: Store, name: str, key: Sequence[str]) -> bytes:
    text = read_config_text(store.workspace, "source", name)
    return ConfigDraft("source", name, text, text).with_settings({"key": list(key)}).text.encode()


def _republish_without_source(change: PendingChange, results: Results, head: Version) -> None:
    records, standardized = (
        head[table].replace_rows(head.read_sorted(table).filter(pl.col(SOURCE) != change.name))
        for table in ("records", "standardized")
    )
    version = head.with_changes(
        {"records": records, "standardized": standardized},
        record_count=records.segments[0].row_count,
        loads={source: loads for source, loads in head.manifest.loads.items() if source != change.name},
        trained_sources=tuple(source for source in head.manifest.trained_sources if source != change.name),
    )
    version = delete_former_records(version, sources=[change.name])
    recluster_and_publish(results, head, rescore_version(version), change.operation)


def _archive_inbox_directory(inbox: Path, name: str) -> None:
    if (inbox / name).exists():
        (inbox / REMOVED_SOURCES_DIRECTORY).mkdir(exist_ok=True)
        candidates = (inbox / REMOVED_SOURCES_DIRECTORY / f"{name}-{number}" for number in itertools.count(1))
        (inbox / name).rename(next(candidate for candidate in candidates if not candidate.exists()))
