"""Reading single entities from a published version."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints, find_indices
from linkr_dagster.clustering.ids import format_id, parse_id
from linkr_dagster.config.schemas import ENTITY, IDENTITY, KEY, PREFIX, ROW, SOURCE, STATUS, list_user_columns
from linkr_dagster.engine.decisions import DecisionConstraints, Identity, build_identity_frame
from linkr_dagster.engine.golden import Origin, find_golden_origins
from linkr_dagster.engine.overrides import find_unconfirmed_holders
from linkr_dagster.errors import LinkrError
from linkr_dagster.resolution.reclustering import DecisionSource, find_record_decisions
from linkr_dagster.stewardship.descriptions import describe_reused_key
from linkr_dagster.stewardship.references import format_reference, parse_reference
from linkr_dagster.store.versions import Version


@dataclass(frozen=True)
class Member:
    source: str
    id: str
    is_master: bool
    score: float
    values: dict[str, str | None]
    entity_id: str

    @property
    def reference(self) -> str:
        return format_reference((self.source, self.id))


@dataclass(frozen=True)
class Entity:
    id: str
    status: str | None
    golden: dict[str, str | None]
    # The master first.
    members: list[Member]
    # The provenance of each golden value.
    origins: dict[str, Origin]
    # Counts all members, even if `members` is truncated.
    record_count: int
    # The lowest score of a member against the master. None for a singleton.
    score: float | None
    # A sentence for each member whose key had another holder, until a steward confirms the entity.
    notices: tuple[str, ...] = ()


def read_member_rows(version: Version, entities: Ints) -> pl.DataFrame:
    """Return the `clusters` rows of `entities`, joined with each record's identity and sorted by it."""
    clusters = version["clusters"].fetch_rows(entities, "entity")
    return (
        version["records"].fetch_rows(clusters[ROW].to_numpy())[[ROW, *IDENTITY]].join(clusters, on=ROW).sort(IDENTITY)
    )


def resolve_references(version: Version, references: Sequence[str]) -> tuple[list[Identity], dict[Identity, int]]:
    """Return the identity for each of `references`, and each one's entity. An entity id refers to its master."""
    identities = [_resolve_reference(version, text) for text in references]
    located_records = version.find_records(build_identity_frame(identities))[[ROW, *IDENTITY]]
    located_records = located_records.join(version["clusters"].fetch_rows(located_records[ROW].to_numpy()), on=ROW)
    entities = {(source, key): entity for source, key, entity in located_records[[SOURCE, KEY, "entity"]].iter_rows()}
    for identity in identities:
        if identity not in entities:
            raise LinkrError(t"there is no record {format_reference(identity):record}.")
    return identities, {identity: entities[identity] for identity in identities}


def resolve_entity_id(version: Version, text: str) -> int:
    """Return the current entity for the entity id `text`, following the redirects that merges left."""
    entity: int | None = parse_id(text)
    while entity is not None:
        if len(version["golden_records"].fetch_rows(np.array([entity]))):
            return entity
        redirect = version["redirects"].fetch_rows(np.array([entity]))
        if redirect.is_empty():
            raise LinkrError(t"there is no entity {text}.")
        entity = redirect["successor"].item()
    raise LinkrError(t"the entity {text} is retired: its records were deleted.")


def read_entity(version: Version, entity: int, decisions: DecisionSource, member_slice: slice = slice(None)) -> Entity:
    """Read `entity` with the provenance of its golden values, and the members in `member_slice`."""
    golden = version["golden_records"].fetch_rows(np.array([entity]))
    clusters = version["clusters"].fetch_rows(np.array([entity]), "entity")
    records = version.read_sorted("records", clusters[ROW].to_numpy())
    clusters = clusters[find_indices(records[ROW].to_numpy(), clusters[ROW].to_numpy())]
    record_decisions = find_record_decisions(decisions, records)
    origins = find_golden_origins(version.fitted, records, clusters, record_decisions)
    new_holders = find_unconfirmed_holders(DecisionConstraints(record_decisions, records))
    result = _build_entity(
        golden.row(0, named=True),
        clusters,
        _build_members(records, _sort_masters_first(clusters)[member_slice]),
        origins,
    )
    return replace(result, notices=tuple(describe_reused_key(suspension) for _, suspension in new_holders))


def read_entities(version: Version, entities: Ints, max_members: int) -> list[Entity]:
    """Read `entities` in order, each with its first `max_members` members and without provenance."""
    golden = {row[ENTITY]: row for row in version["golden_records"].fetch_rows(entities).iter_rows(named=True)}
    clusters = version["clusters"].fetch_rows(entities, "entity")
    listed_rows = _sort_masters_first(clusters.sort(ROW)).filter(pl.int_range(pl.len()).over("entity") < max_members)
    members_by_entity: dict[int, list[Member]] = {entity: [] for entity in golden}
    for entity, member in zip(
        listed_rows["entity"],
        _build_members(version["records"].fetch_rows(listed_rows[ROW].to_numpy()), listed_rows),
        strict=True,
    ):
        members_by_entity[entity].append(member)
    clusters_by_entity = clusters.partition_by("entity", as_dict=True)
    return [
        _build_entity(golden[entity], clusters_by_entity[entity,], members_by_entity[entity], {})
        for entity in entities.tolist()
    ]


def read_members(version: Version, identities: Collection[Identity]) -> dict[Identity, Member]:
    """Read the records with these `identities`, omitting those that do not exist."""
    records = version.find_records(build_identity_frame(identities))
    existing_members = _build_members(records, version["clusters"].fetch_rows(records[ROW].to_numpy()))
    return {(member.source, member.id): member for member in existing_members}


def _sort_masters_first(clusters: pl.DataFrame) -> pl.DataFrame:
    return clusters.sort("is_master", descending=True, maintain_order=True)


def _build_members(records: pl.DataFrame, clusters: pl.DataFrame) -> list[Member]:
    records = records[find_indices(clusters[ROW].to_numpy(), records[ROW].to_numpy())]
    columns, states = list_user_columns(records), clusters[["is_master", "score", "entity"]].rows()
    return [
        Member(row[SOURCE], row[KEY], is_master, score, {name: row[name] for name in columns}, format_id(entity))
        for row, (is_master, score, entity) in zip(records.iter_rows(named=True), states, strict=True)
    ]


def _build_entity(
    golden: dict[str, Any], clusters: pl.DataFrame, listed_members: list[Member], origins: dict[str, Origin]
) -> Entity:
    values = {name: value for name, value in golden.items() if not name.startswith(PREFIX)}
    scores = clusters["score"].to_numpy()[~clusters["is_master"].to_numpy()]
    min_score = float(scores.min()) if len(scores) else None
    return Entity(format_id(golden[ENTITY]), golden[STATUS], values, listed_members, origins, len(clusters), min_score)


def _resolve_reference(version: Version, text: str) -> Identity:
    if ":" not in text and text[:1] in ("E", "e") and text[1:2].isdigit():
        entity = read_member_rows(version, np.array([resolve_entity_id(version, text)]))
        return entity.filter("is_master")[IDENTITY].row(0)
    return parse_reference(text, version.resolved_config.sources)
