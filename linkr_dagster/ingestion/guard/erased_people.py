"""Recognition of an erased person who arrives again under another key, by keyed hashes of fingerprints."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from linkr_dagster.config.schemas import KEY
from linkr_dagster.formatting import format_count
from linkr_dagster.ingestion.guard.context import BatchContext
from linkr_dagster.standardize.fingerprints import (
    FINGERPRINT_TYPES,
    SemanticTypes,
    extract_people,
    list_anchors,
    list_identifiers,
)
from linkr_dagster.standardize.inference import infer_semantic_types
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.hold_reasons import HoldCause, HoldCode, HoldReason
from linkr_dagster.store.maintenance.erasure_hashes import ErasureRepository, HashSet
from linkr_dagster.store.store import Store

_MAX_LISTED_LINES = 10
# An email address or a number that this many other names have is an office's or a placeholder.
_MIN_SHARING_NAMES = 3


def check_erased_people(context: BatchContext) -> HoldCause | None:
    """Hold a batch in which a new record matches an erased person."""
    indices = find_returning_rows(context.store, context.batch, context.data)
    if not indices:
        return None
    lines = ", ".join(map(str, context.lines.gather(indices[:_MAX_LISTED_LINES])))
    location = f"line{'s' * (len(indices) > 1)} {lines}{', ...' * (len(indices) > _MAX_LISTED_LINES)}"
    return HoldCause(HoldCode.ERASED_PERSON, f"{format_count(len(indices), 'record')}, on {location}")


def recheck_erased_people(store: Store, batch: Batch) -> HoldReason | None:
    """Repeat `check_erased_people` on the staged rows of `batch`, which have no line numbers."""
    indices = find_returning_rows(store, batch, store.batches.read_table(batch.loaded))
    return HoldReason.from_code(HoldCode.ERASED_PERSON, format_count(len(indices), "record")) if indices else None


def list_returning_records(store: Store) -> list[tuple[Batch, list[str]]]:
    """Return each batch that `check_erased_people` holds, with the keys of the matching records.

    A hold's reason omits them, because a key may be personal and reasons reach logs.
    """
    records = []
    for batch_id, reason in sorted(store.batches.get_holds("").items()):
        batch = store.batches.get_batch(batch_id)
        if HoldCode.ERASED_PERSON in reason.codes and batch.source in store.workspace.sources:
            data = store.batches.read_table(batch.loaded)
            if indices := find_returning_rows(store, batch, data):
                records.append((batch, data[KEY].gather(indices).to_list()))
    return records


def find_shared_keys(store: Store, source: str, keys: Sequence[str]) -> set[str]:
    """Return those of `keys` that have a row of someone who was not erased, which `forget` would erase too."""
    erasures = ErasureRepository(store)
    hashes = erasures.read_fingerprints()
    loads = [batch.load for batch in store.batches.list_batches(source) if batch.load]
    shared_keys: set[str] = set()
    for rows in store.batches.read_keys(loads, pl.Series(keys)):
        if len(rows):
            shared_keys |= (
                set(rows[KEY]) - _match_rows(erasures, hashes, rows, _infer_types(store, source, rows)).keys()
            )
    return shared_keys


def collect_fingerprints(
    store: Store, keys: Mapping[str, Sequence[str]], unstaged_rows: Iterable[tuple[str, pl.DataFrame]]
) -> dict[str, str]:
    """Return the fingerprints of every version of the records with `keys`, by source, each with its anchor."""
    fingerprints: dict[str, str] = {}
    for source, rows in unstaged_rows:
        for person in extract_people(rows, _infer_types(store, source, rows)):
            fingerprints |= person.build_fingerprints()
    for batch in store.batches.list_batches(*keys):
        if batch.load and (data := store.batches.read_table(batch.load))[KEY].is_in(keys[batch.source]).any():
            erased_rows = data.filter(pl.col(KEY).is_in(keys[batch.source]))
            for person in extract_people(erased_rows, _infer_types(store, batch.source, data)):
                fingerprints |= person.build_fingerprints()
    identifiers = [fingerprint for fingerprint, anchor in fingerprints.items() if fingerprint == anchor]
    for identifier in _find_shared_identifiers(store, keys, identifiers) if identifiers else ():
        del fingerprints[identifier]
    return fingerprints


def _find_shared_identifiers(store: Store, keys: Mapping[str, Sequence[str]], identifiers: list[str]) -> list[str]:
    names_by_identifier = defaultdict(set)
    for batch in store.batches.list_batches():
        if batch.load:
            data = store.batches.read_table(batch.load).filter(~pl.col(KEY).is_in(keys.get(batch.source, [])))
            semantic_types = _infer_types(store, batch.source, data)
            for values in list_identifiers(data, semantic_types):
                for person in extract_people(data.filter(values.is_in(identifiers)), semantic_types):
                    for identifier in person.identifiers:
                        names_by_identifier[identifier].add(person.short_name)
    return [identifier for identifier in identifiers if len(names_by_identifier[identifier]) >= _MIN_SHARING_NAMES]


def find_returning_rows(store: Store, batch: Batch, data: pl.DataFrame) -> list[int]:
    """Return the indices of the rows that match an erased person, except for records that were accepted before.

    A record is accepted if an earlier batch that is not on hold has a matching row with its key: it was in the store
    at the erasure, or was released since.
    """
    erasures = ErasureRepository(store)
    hashes = erasures.read_fingerprints()
    if not hashes.digests or data.is_empty():
        return []
    semantic_types = _infer_types(store, batch.source, data)
    indices_by_key = _match_rows(erasures, hashes, data, semantic_types)
    for earlier_batch in reversed(store.batches.list_active_batches([batch.source])):
        if indices_by_key and earlier_batch.id < batch.id:
            (earlier_rows,) = store.batches.read_keys([earlier_batch.loaded], pl.Series(list(indices_by_key)))
            for key in _match_rows(erasures, hashes, earlier_rows, semantic_types):
                del indices_by_key[key]
    return list(indices_by_key.values())


def _match_rows(
    erasures: ErasureRepository, hashes: HashSet, data: pl.DataFrame, semantic_types: SemanticTypes
) -> dict[str, int]:
    """Return the index of each row that has a fingerprint in `hashes`, by record key."""
    if data.is_empty():
        return {}
    is_candidate = pl.repeat(False, len(data), eager=True)
    for anchors in list_anchors(data, semantic_types):
        is_candidate |= erasures.match_anchors(anchors, hashes)
    candidates = data.filter(is_candidate)
    people = extract_people(candidates, semantic_types)
    return {
        key: index
        for key, index, person in zip(candidates[KEY], is_candidate.arg_true(), people, strict=True)
        if any(erasures.hash_text(probe) in hashes.digests for probe in person.iter_probes())
    }


def _infer_types(store: Store, source: str, data: pl.DataFrame) -> SemanticTypes:
    """Infer the semantic types of `data`. A matcher's take precedence, since a small batch gives little evidence."""
    matcher_types = [
        (field.name, field.semantic_type)
        for results in store.list_results()
        if (head := results.read_head()) and source in head.resolved_config.sources
        for field in head.resolved_config.fields
    ]
    for matcher in store.workspace.matchers.values():
        if source in matcher.sources:
            matcher_types += matcher.fields.items()
    return infer_semantic_types(data) | {
        name: semantic_type for name, semantic_type in matcher_types if semantic_type in FINGERPRINT_TYPES
    }
