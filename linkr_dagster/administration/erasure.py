"""Erasing records: finding their values, and rebuilding results without them. The store orders the steps."""

import getpass
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from linkr_dagster.administration.erasure_files import (
    MIN_DISTINCTIVE_LENGTH,
    ValueRedactor,
    find_files_with_values,
    redact_logs,
    vacuum_embedded_database,
)
from linkr_dagster.administration.erasure_targets import deliver_after_erasure, drop_unstaged_reads
from linkr_dagster.administration.erasure_traces import find_earlier_versions, find_rows_in_file, list_unstaged_files
from linkr_dagster.config.schemas import KEY, REJECTED, ROW, SOURCE, list_user_columns
from linkr_dagster.connectors import inbox
from linkr_dagster.engine.decisions import Identity, build_identity_frame
from linkr_dagster.engine.fitting import FittedMatcher
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.erased_records import ERASED_REASON, find_keys_in_rejected, redact_rejected_rows
from linkr_dagster.ingestion.guard.erased_people import collect_fingerprints, recheck_erased_people
from linkr_dagster.ingestion.staging import check_key_unchanged
from linkr_dagster.resolution.former_records import delete_former_records
from linkr_dagster.resolution.reclustering import recompute_entities
from linkr_dagster.resolution.republishing import rescore_version
from linkr_dagster.stewardship.references import format_reference, parse_reference
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.bulk.tables import BulkTable
from linkr_dagster.store.maintenance.erasure import ErasurePlan, apply_erasure, lock_for_erasure, replace_all_versions
from linkr_dagster.store.maintenance.erasure_hashes import ErasureRepository
from linkr_dagster.store.maintenance.exports import delete_exports
from linkr_dagster.store.results import Results
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import TableName, Version


@dataclass(frozen=True)
class ErasureReport:
    """What an erasure could not remove, for the user to handle."""

    # Files in the inbox that hold an erased record, and those that could not be searched.
    files: list[Path]
    unreadable_files: list[Path]
    # References to superseded rows that may be earlier versions of an erased one.
    similar_references: list[str]
    # Messages about what remains to be done in databases and targets.
    external_notes: Sequence[str] = ()
    # References to the other records of their entities, which describe the same thing.
    member_references: Sequence[str] = ()
    # Other files in the workspace, such as published YAML, that contain a value which only the records had.
    other_files: Sequence[Path] = ()
    # Exports within the workspace that contained such a value.
    deleted_files: Sequence[Path] = ()


# Rebuilds the sources that were derived from the erased records, and applies a function to each matcher that they feed.
type DownstreamRefresher = Callable[[Store, Sequence[Identity], Callable[[Results, list[Identity]], None]], None]


def erase_records(
    store: Store, references: Sequence[str], refresh_downstream: DownstreamRefresher, author: str | None = None
) -> ErasureReport:
    """Erase the records named by `references`, and report where their values may remain.

    Earlier versions are deleted too, so no rollback reaches past an erasure. After an interruption, a retry finishes.
    """
    records = sorted({parse_reference(text, store.workspace.sources) for text in references})
    keys = {source: [key for key_source, key in records if key_source == source] for source, _ in records}
    with lock_for_erasure(store):
        for source in keys:
            check_key_unchanged(store, source)
        drop_unstaged_reads(store, keys)
        staged_rows = {
            batch: store.batches.read_keys([batch.load], pl.Series(keys[batch.source]))[0]
            for batch in store.batches.list_batches(*keys)
            if batch.load
        }
        unstaged_rows, located_records, report = _search_records(store, keys, staged_rows)
        new_records = _list_new_records(store, records, located_records)
        versions = [*staged_rows.values(), *(rows for _, rows in unstaged_rows)]
        values, members = _find_exclusive_values(store, keys, versions), _list_other_members(store, records)

        redactor = ValueRedactor([*values, *(format_reference(record) for record in records)])
        # Before the staged rows are redacted, because a repeat after an interruption needs their values.
        redact_logs(store.workspace, redactor)
        report = replace(report, deleted_files=delete_exports(store, redactor.search_file))

        def redact_batch(batch: Batch) -> None:
            staged_keys = list(staged_rows[batch][KEY]) if batch in staged_rows else []
            _redact_batch(store, batch, staged_keys, values, keys.get(batch.source, []))

        def drop_earlier_versions(results: Results, outdated_records: list[Identity]) -> None:
            replace_all_versions(results, partial(_rebuild_version, outdated_records))

        plan = ErasurePlan(
            records=records,
            new_records=new_records,
            fingerprints=collect_fingerprints(store, keys, unstaged_rows),
            exclusive_values=values,
            author=author or getpass.getuser(),
            rebuild_version=partial(_rebuild_version, records),
            redact_batch=redact_batch,
            redact_text=redactor.redact_text,
            recheck_batch=partial(recheck_erased_people, store),
            refresh_derived_sources=lambda: refresh_downstream(store, records, drop_earlier_versions),
        )
        apply_erasure(store, plan)
        notes = [*deliver_after_erasure(store, records, values), *vacuum_embedded_database(store.workspace)]
        report = replace(report, external_notes=notes, member_references=members)
    return replace(report, other_files=find_files_with_values(store.workspace, redactor))


def _list_other_members(store: Store, records: list[Identity]) -> list[str]:
    identities: set[Identity] = set()
    for head in filter(None, (results.read_head() for results in store.list_results())):
        clusters, rows = head["clusters"].scan_rows(), head.find_records(build_identity_frame(records))[ROW]
        entities = clusters.filter(pl.col(ROW).is_in(rows.implode()))["entity"]
        member_rows = clusters.filter(pl.col("entity").is_in(entities.implode()))[ROW].to_numpy()
        identities.update(head["records"].fetch_rows(member_rows)[[SOURCE, KEY]].iter_rows())
    # A derived source's records are erased when it is refreshed.
    primary_sources = [name for name, source in store.workspace.sources.items() if not source.is_derived]
    return [
        format_reference(identity) for identity in sorted(identities - set(records)) if identity[0] in primary_sources
    ]


def _search_records(
    store: Store, keys: dict[str, list[str]], staged_rows: dict[Batch, pl.DataFrame]
) -> tuple[list[tuple[str, pl.DataFrame]], set[Identity], ErasureReport]:
    """Return the records' unstaged rows with their source, the located records, and a report of what will remain."""
    located_records: set[Identity] = set()
    unstaged_rows, files, unreadable_files = [], set(), []

    def collect_rows(source: str, path: Path | None, rows: pl.DataFrame, rejected: pl.DataFrame) -> None:
        located_keys = {*rows[KEY], *find_keys_in_rejected(rejected, keys[source])["key"]}
        located_records.update((source, key) for key in located_keys)
        if located_keys and path:
            files.add(path)

    for batch, data in staged_rows.items():
        path = store.workspace.inbox / batch.source / batch.file
        is_unchanged = path.is_file() and inbox.get_stat_signature(path) == batch.stamp
        collect_rows(
            batch.source, path if is_unchanged else None, data, store.batches.read_table(batch.loaded, "rejected")
        )
    for source in keys:
        for path in list_unstaged_files(store, source):
            if rows := find_rows_in_file(store, source, path, keys[source]):
                collect_rows(source, path, rows.data, rows.rejected)
                unstaged_rows.append((source, rows.data))
            else:
                unreadable_files.append(path)
    similar_references = [
        format_reference((source, key)) for source in keys for key in find_earlier_versions(store, source, keys[source])
    ]
    return unstaged_rows, located_records, ErasureReport(sorted(files), sorted(unreadable_files), similar_references)


def _list_new_records(store: Store, records: list[Identity], located_records: set[Identity]) -> list[Identity]:
    """Return the `records` that are not erased yet. Each must be among `located_records`."""
    erasures, new_records = ErasureRepository(store), []
    for source, key in records:
        erased_keys = erasures.read_erased_keys(source).values()
        if not any(erasures.match_keys(pl.Series([key]), hashes).item() for hashes in erased_keys):
            if (source, key) not in located_records:
                raise LinkrError(t"there is no record {format_reference((source, key)):record}.")
            new_records.append((source, key))
    return new_records


def _find_exclusive_values(store: Store, keys: dict[str, list[str]], versions: list[pl.DataFrame]) -> list[str]:
    """Return the values that these records ever had and that no other record has had, ignoring case."""
    values = {value for rows in versions for row in rows[list_user_columns(rows)].rows() for value in row if value}
    # A derived source's rows are copies, also of the erased records.
    derived_sources = {name for name, source in store.workspace.sources.items() if source.is_derived}
    for batch in store.batches.list_batches():
        if values and batch.load and batch.source not in derived_sources:
            other_rows = store.batches.read_table(batch.load)
            other_rows = (
                other_rows.filter(~pl.col(KEY).is_in(keys[batch.source])) if batch.source in keys else other_rows
            )
            for column in list_user_columns(other_rows):
                other_values = other_rows[column].str.strip_chars().str.to_lowercase()
                shared_values = set(
                    other_values.filter(other_values.is_in([value.strip().lower() for value in values])).unique()
                )
                values = {value for value in values if value.strip().lower() not in shared_values}
    return sorted(values)


def _rebuild_version(erased_records: list[Identity], results: Results, head: Version) -> tuple[Version, pl.DataFrame]:
    """Rewrite every table without `erased_records`, which a delta would only hide. Ingests no pending input."""
    erased_rows = head.find_records(build_identity_frame(erased_records))[ROW].implode()
    records, standardized = (
        head.read_sorted(name).filter(~pl.col(ROW).is_in(erased_rows)) for name in ("records", "standardized")
    )
    fitted = head.fitted
    placeholders = {
        column: sorted(set(records[column].filter(records[column].is_in(list(values)))))
        for column, values in fitted.placeholders.items()
    }
    model = fitted.model.retain_values(standardized)
    version = head.with_model(FittedMatcher(fitted.resolved_config, model, placeholders))
    tables: dict[TableName, BulkTable] = {
        "records": head["records"].replace_rows(records),
        "standardized": head["standardized"].replace_rows(standardized),
    }
    # A derived source's former records may be copies of the erased ones, under other keys.
    derived_sources = [name for name, source in head.resolved_config.sources.items() if source.is_derived]
    version = delete_former_records(version, identities=erased_records, sources=derived_sources)
    version = rescore_version(version.with_changes(tables, record_count=len(records)))
    return recompute_entities(head, version, None, results.ledger)


def _redact_batch(
    store: Store, batch: Batch, staged_keys: list[str], values: list[str], erased_keys: list[str]
) -> None:
    """Rewrite `batch` without the erased records. `staged_keys` are the `erased_keys` that it contains."""
    distinctive_values = [value for value in values if len(value) >= MIN_DISTINCTIVE_LENGTH]
    if any(text in batch.message for text in (*map(repr, values + erased_keys), *distinctive_values)):
        store.batches.update_batch(batch, message="it could not be read. `linkr run` says why.")
    if (load := batch.load) is None:
        return
    rejected = store.batches.read_table(load, "rejected")
    is_mentioned = (
        pl.col("text").str.contains_any(distinctive_values, ascii_case_insensitive=True).fill_null(False)
        if distinctive_values
        else pl.lit(False)
    )
    is_mentioned |= (
        pl.col("line").is_in(find_keys_in_rejected(rejected, erased_keys)["line"].implode()).fill_null(False)
    )
    if not staged_keys and not len(rejected.filter(is_mentioned)):
        return
    data, rejected = store.batches.read_table(load), redact_rejected_rows(rejected, is_mentioned)
    if staged_keys:
        data = data.filter(~pl.col(KEY).is_in(staged_keys))
        earlier_rejected = rejected.head(load.staged_count + load.rejected_count - len(data) - len(staged_keys))
        rejected = pl.concat([earlier_rejected, pl.DataFrame([{"reason": ERASED_REASON}] * len(staged_keys), REJECTED)])
    # The load keeps its name, by which published versions know that they have ingested it. Its rows are written
    # last, because a retry after an interruption finds the batch by them.
    store.batches.write_table(load.name, "rejected", rejected)
    store.batches.delete_table(load.name, "profile")
    store.batches.update_load(batch, replace(load, staged_count=len(data), rejected_count=len(rejected)))
    store.batches.write_table(load.name, "rows", data)
