"""Checking one record against a published result, without storing it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints, is_in_sorted, sort_distinct
from linkr_dagster.clustering.ids import format_id
from linkr_dagster.config.schemas import IDENTITY, KEY, RECORDS, ROW, SOURCE, list_user_columns
from linkr_dagster.connectors.frames import format_value
from linkr_dagster.engine.decisions import MUST_LINK_KINDS, DecisionConstraints, build_identity_frame
from linkr_dagster.engine.entities import Region, find_groups
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.engine.scoring import Matches, score_pairs
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.executors import map_sequentially
from linkr_dagster.matching.core.outdated import create_outdated_model_error
from linkr_dagster.resolution.incremental_candidates import Blocks, compute_key_hashes
from linkr_dagster.resolution.reclustering import expand_to_components, find_record_decisions, read_matches_among
from linkr_dagster.store.results import Results
from linkr_dagster.store.versions import Version

# The default key sorts after all others of its source, as a new serial number would.
_NEW_KEY = "\U0010ffff"
_MAX_MATCHES = 20


@dataclass(frozen=True)
class Reason:
    field: str
    given: str | None
    found: str | None
    comparison: str
    contribution: float
    # For rules: the one that gave the pair its score, and this field's own score.
    rule: str | None = None
    score: float | None = None


@dataclass(frozen=True)
class Match:
    source: str
    id: str
    entity_id: str
    score: float
    # Whether a run would put the two in one entity. If not, the pair would wait for review.
    is_duplicate: bool
    values: dict[str, str | None]
    reasons: list[Reason]


@dataclass(frozen=True)
class Answer:
    # The entity that the record would join, or None if it would make a new one.
    entity_id: str | None
    # The best first.
    matches: list[Match]


def lookup_record(
    results: Results, values: Mapping[str, Any], source: str | None = None, key: str | None = None
) -> Answer:
    """Return the matches and entity that a run would give `values`. If `key` exists, they replace that record's."""
    head = results.require_head()
    if head.has_outdated_model:
        raise create_outdated_model_error("lookup")
    record = build_query_record(head, values, source, key)
    row = np.array([record[ROW].item()])
    standardized = head.resolved_config.standardize_records(record, map_sequentially)
    blocks = Blocks.load_members(head, standardized, compute_key_hashes(head, standardized))
    scored_pairs = score_pairs(blocks.scorer, blocks.select_candidates(row).pairs, map_sequentially)
    is_left = blocks.rows[scored_pairs.pairs.left] == row
    partners = blocks.rows[np.where(is_left, scored_pairs.pairs.right, scored_pairs.pairs.left)]
    linked_rows = partners[scored_pairs.is_match]
    cluster_rows = _find_cluster_rows(results, head, record, blocks, scored_pairs.to_table(blocks.rows), linked_rows)
    best_indexes = np.argsort(-scored_pairs.scores, kind="stable")[:_MAX_MATCHES]
    if not len(best_indexes) and not len(cluster_rows):
        return Answer(None, [])
    entities = dict(
        head["clusters"].fetch_rows(np.concatenate([partners[best_indexes], cluster_rows]))[[ROW, "entity"]].iter_rows()
    )
    stored = head["records"].fetch_rows(partners[best_indexes])
    records, columns = stored.rows_by_key(ROW, named=True, unique=True), list_user_columns(stored)
    reasons: list[list[Reason]] = [[] for _ in best_indexes]
    for pair, field, left, right, *evidence_values in blocks.scorer.compute_evidence(
        scored_pairs.pairs[best_indexes]
    ).iter_rows():
        query_value, other = (left, right) if is_left[best_indexes[pair]] else (right, left)
        reasons[pair].append(Reason(field, query_value, other, *evidence_values))
    matches = [
        Match(
            records[other][SOURCE],
            records[other][KEY],
            format_id(entities[other]),
            score,
            other in cluster_rows,
            {name: records[other][name] for name in columns},
            match_reasons,
        )
        for other, score, match_reasons in zip(
            partners[best_indexes].tolist(), scored_pairs.scores[best_indexes].tolist(), reasons, strict=True
        )
    ]
    # Where the record would join several entities, the oldest id survives.
    return Answer(
        format_id(min(entities[cluster_row] for cluster_row in cluster_rows.tolist())) if len(cluster_rows) else None,
        matches,
    )


def build_query_record(head: Version, values: Mapping[str, Any], source: str | None, key: str | None) -> pl.DataFrame:
    resolved_config = head.resolved_config
    if source is None and key is not None and len(resolved_config.sources) > 1:
        raise LinkrError(t"an id needs its source, one of: {', '.join(resolved_config.sources)}.")
    if source is not None and source not in resolved_config.sources:
        raise LinkrError(describe_unknown_name("source", source, resolved_config.sources))
    fields = {
        _resolve_field(resolved_config, name, source): format_value(value) or None for name, value in values.items()
    }
    if not any(fields.values()):
        raise LinkrError(t"give at least one value, of: {', '.join(resolved_config.content_columns)}.")
    # A record without `source` gets a placeholder source, so that it can match a duplicate-free source.
    identity = source or (next(iter(resolved_config.sources)) if key else _NEW_KEY), key or _NEW_KEY
    stored = head.find_records(build_identity_frame([identity]))[ROW].to_list() if key else []
    system_columns = {ROW: stored[0] if stored else head.manifest.next_row, SOURCE: identity[0], KEY: identity[1]}
    return pl.DataFrame([system_columns | fields], {**RECORDS, **dict.fromkeys(resolved_config.columns, pl.String)})


def _resolve_field(resolved_config: ResolvedConfig, name: str, source: str | None) -> str:
    """Return the field for `name`, which is a field name or the name of a column aligned to that field."""
    field_by_name = {
        column: field for columns in resolved_config.alignment.values() for column, field in columns.items()
    }
    field_by_name |= {field: field for field in resolved_config.columns} | resolved_config.alignment.get(
        source or "", {}
    )
    if field := field_by_name.get(name) or {alias.casefold(): field for alias, field in field_by_name.items()}.get(
        name.casefold()
    ):
        return field
    raise LinkrError(describe_unknown_name("field", name, field_by_name))


def _find_cluster_rows(
    results: Results, head: Version, record: pl.DataFrame, blocks: Blocks, new_matches: pl.DataFrame, linked_rows: Ints
) -> Ints:
    """Return the rows that would share the entity of `record`, by reclustering the components of `linked_rows`."""
    row, has_key = record[ROW].item(), record[KEY].item() != _NEW_KEY
    if has_key:
        linked_groups = (
            decision.records
            for decision in find_record_decisions(results.ledger, record)
            if decision.kind in MUST_LINK_KINDS
        )
        partners = head.find_records(build_identity_frame(frozenset().union(*linked_groups)))[ROW].to_numpy()
        linked_rows = np.concatenate([linked_rows, partners])
    if not len(linked_rows):
        return linked_rows
    rows = expand_to_components(head, linked_rows)
    rows = rows[rows != row]
    frame, scorer = blocks.standardized, blocks.scorer
    # `blocks` usually contains those components. Its other records have no matches here, so they stay singletons.
    if len(missing_rows := np.setdiff1d(rows, blocks.rows)):
        frame = pl.concat([frame, head["standardized"].fetch_rows(missing_rows)]).sort(IDENTITY)
        scorer = head.bind_scorer(frame)
    frame_rows, component_rows = frame[ROW].to_numpy(), sort_distinct(np.append(rows, row))
    new_matches = new_matches.filter(
        is_in_sorted(new_matches["left"].to_numpy(), component_rows)
        & is_in_sorted(new_matches["right"].to_numpy(), component_rows)
    )
    stored = head["records"].fetch_rows(frame_rows[frame_rows != row])
    region = Region(
        pl.concat([stored, record]).sort(IDENTITY),
        scorer,
        Matches.from_table(pl.concat([read_matches_among(head, rows), new_matches]), frame_rows),
    )
    constraints = DecisionConstraints(
        find_record_decisions(results.ledger, frame.filter(is_in_sorted(frame_rows, component_rows))), frame
    )
    entity = find_groups(head.fitted, region, constraints, map_sequentially).entity
    return frame_rows[(entity == entity[frame_rows == row]) & (frame_rows != row)]
