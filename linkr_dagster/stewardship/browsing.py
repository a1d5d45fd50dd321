"""Filtering and paginating entities."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints, is_in_sorted, sort_distinct
from linkr_dagster.config.schemas import ENTITY, IDENTITY, RECORD_COUNT, ROW, STATUS, list_user_columns
from linkr_dagster.engine.decisions import DecisionKind, build_identity_frame
from linkr_dagster.errors import LinkrError
from linkr_dagster.stewardship.entities import Entity, read_entities, read_member_rows, resolve_entity_id
from linkr_dagster.stewardship.history import split_reference
from linkr_dagster.store.bulk.row_arrays import get_entity_by_row
from linkr_dagster.store.bulk.text_search import build_search_table, filter_search_table, search_records
from linkr_dagster.store.ledger import Ledger
from linkr_dagster.store.results import Results
from linkr_dagster.store.versions import Version

Show = Literal["all", "duplicates", "unique"]
Status = Literal["any", "confirmed", "unconfirmed", "ignored", "flagged"]

MAX_LISTED_MEMBERS = 10
_IS_GROUP = pl.col(RECORD_COUNT) > 1
_SHOW_PREDICATES = {"duplicates": _IS_GROUP, "unique": ~_IS_GROUP}
_STATUS_PREDICATES = {
    "confirmed": pl.col(STATUS) == "confirmed",
    "unconfirmed": pl.col(STATUS).is_null() | (pl.col(STATUS) == "recheck"),
    "ignored": pl.col(STATUS) == "ignored",
    "flagged": pl.col(STATUS) == "recheck",
}


@dataclass(frozen=True)
class EntityFilter:
    # An entity id, or words that one record, or a golden record with an override, must all contain.
    # With show="duplicates", masters are not searched.
    search: str = ""
    show: Show = "all"
    status: Status = "any"
    # Bounds on an entity's lowest score against its master. A singleton has no score.
    min_score: float | None = None
    max_score: float | None = None


@dataclass(frozen=True)
class Page:
    total: int
    version: int
    # Each with its first `MAX_LISTED_MEMBERS` members, and no origins.
    entities: list[Entity]


def list_entities_page(results: Results, filter: EntityFilter, offset: int, limit: int) -> Page:
    """Return a page of the entities that match `filter`: those with duplicates first, then by ascending id."""
    head = results.require_head()
    selected_ids = select_entity_ids(head, results.ledger, filter)
    return Page(
        len(selected_ids), head.number, read_entities(head, selected_ids[offset : offset + limit], MAX_LISTED_MEMBERS)
    )


def select_entity_ids(version: Version, ledger: Ledger, filter: EntityFilter) -> Ints:
    """Return the ids of all entities that match `filter`, in page order."""
    golden = version["golden_records"].scan_cached(RECORD_COUNT, STATUS)
    for predicate in (_SHOW_PREDICATES.get(filter.show), _STATUS_PREDICATES.get(filter.status)):
        golden = golden if predicate is None else golden.filter(predicate)
    ids, is_group = golden[ENTITY].to_numpy(), golden[RECORD_COUNT].to_numpy() > 1
    partitions = [np.sort(ids[is_group], kind="stable"), np.sort(ids[~is_group], kind="stable")]
    if filter.search.strip():
        matched_ids = _search_entities(version, ledger, filter)
        partitions = [matched_ids[is_in_sorted(matched_ids, partition)] for partition in partitions]
    if filter.min_score is not None or filter.max_score is not None:
        partitions = [_filter_by_score(version, partitions[0], filter)]
    return np.concatenate(partitions)


def list_master_references(results: Results, filter: EntityFilter) -> list[str]:
    """Return, as SOURCE:ID, the master of every entity that matches `filter` and has duplicates."""
    head = results.require_head()
    group_ids = select_entity_ids(head, results.ledger, EntityFilter(show="duplicates"))
    selected_ids = select_entity_ids(head, results.ledger, filter)
    master_rows = read_member_rows(head, selected_ids[is_in_sorted(selected_ids, group_ids)]).filter("is_master")
    return master_rows.select(pl.concat_str(IDENTITY, separator=":")).to_series().to_list()


def _search_entities(version: Version, ledger: Ledger, filter: EntityFilter) -> Ints:
    with suppress(LinkrError):
        return np.array([resolve_entity_id(version, filter.search)])
    rows = search_records(version["records"], filter.search)
    if filter.show == "duplicates":
        is_master = np.zeros(version.manifest.next_row, bool)
        is_master[version["clusters"].scan_cached("is_master").filter("is_master")[ROW].to_numpy()] = True
        rows = rows[~is_master[rows]]
    return sort_distinct(
        np.concatenate([get_entity_by_row(version)[rows], _search_overrides(version, ledger, filter.search)])
    )


def _search_overrides(version: Version, ledger: Ledger, query: str) -> Ints:
    """Return the entities that have an override, and whose golden record matches `query`."""
    newest_file = version["golden_records"].files[-1]
    # The cache key has the version's number, because the table also depends on that version's decisions.
    table = newest_file.get_cached(
        ("override_search", version.number), lambda: _build_override_search_table(version, ledger)
    )
    return np.empty(0, np.int64) if table is None else filter_search_table(table, query)[ROW].to_numpy()


def _build_override_search_table(version: Version, ledger: Ledger) -> pl.DataFrame | None:
    references = {text for action in ledger.list_actions(kind="override") for text in action.details["records"]}
    decisions = ledger.find_decisions([split_reference(text) for text in references])
    identities = {
        identity for decision in decisions if decision.kind == DecisionKind.OVERRIDE for identity in decision.records
    }
    if not identities or not len(rows := version.find_records(build_identity_frame(identities))[ROW].to_numpy()):
        return None
    golden = version["golden_records"].fetch_rows(version["clusters"].fetch_rows(rows)["entity"].to_numpy())
    cells = [golden.get_column(name) for name in list_user_columns(golden)]
    return build_search_table(golden[ENTITY], cells, pl.repeat("", len(golden), eager=True))


def _filter_by_score(version: Version, group_ids: Ints, filter: EntityFilter) -> Ints:
    duplicates = version["clusters"].scan_cached("entity", "is_master", "score").filter(~pl.col("is_master"))
    entities, scores = duplicates["entity"].to_numpy(), duplicates["score"].to_numpy()
    if filter.min_score is not None:
        group_ids = group_ids[~is_in_sorted(group_ids, np.sort(entities[scores < filter.min_score]))]
    if filter.max_score is not None:
        group_ids = group_ids[is_in_sorted(group_ids, np.sort(entities[scores <= filter.max_score]))]
    return group_ids
