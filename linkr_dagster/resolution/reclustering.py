"""Reclustering from scratch every connected component that a changed record or a decision affects."""

from collections.abc import Collection
from typing import Protocol

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints, find_indices, is_in_sorted, sort_distinct
from linkr_dagster.clustering.changes import find_changes
from linkr_dagster.clustering.ids import assign_ids
from linkr_dagster.config.schemas import ENTITY, IDENTITY, ROW
from linkr_dagster.engine.decisions import MUST_LINK_KINDS, Decision, Identity, build_identity_frame
from linkr_dagster.engine.entities import Region, find_entities
from linkr_dagster.engine.golden import build_golden
from linkr_dagster.engine.scoring import Matches
from linkr_dagster.executors import select_executor
from linkr_dagster.matching.core.scorer import Scorer
from linkr_dagster.resolution.earlier_ids import EarlierIds
from linkr_dagster.resolution.former_records import find_reclaimable_ids
from linkr_dagster.store.bulk.tables import NO_KEYS, BulkTable
from linkr_dagster.store.ledger import Ledger
from linkr_dagster.store.maintenance.id_offsets import read_id_offset
from linkr_dagster.store.versions import TableName, Version

# From this record count, reading every decision is faster than querying by record.
_MIN_RECORDS_FOR_LEDGER_SCAN = 20_000


class DecisionSource(Protocol):
    """The ledger, or a proposed change to it."""

    @property
    def is_empty(self) -> bool: ...

    def find_decisions(self, identities: Collection[Identity] | None) -> list[Decision]: ...


def find_affected_rows(head: Version, version: Version, touched_rows: Ints, decisions: DecisionSource) -> Ints:
    """Return the rows of every component, old or new, that contains one of `touched_rows`, including deleted rows.

    Only the links of `touched_rows` are new, so the old components of those rows and of their neighbours suffice.
    """
    links = version["scored_matches"].fetch_rows(touched_rows, "left", "right")
    links = links.filter("is_match")
    rows = np.concatenate([touched_rows, links["left"].to_numpy(), links["right"].to_numpy()])
    if not decisions.is_empty:
        related_decisions = find_record_decisions(decisions, version["records"].fetch_rows(touched_rows))
        linked_identities = {
            identity
            for decision in related_decisions
            if decision.kind in MUST_LINK_KINDS
            for identity in decision.records
        }
        rows = np.concatenate([rows, version.find_records(build_identity_frame(linked_identities))[ROW].to_numpy()])
    return expand_to_components(head, rows)


def expand_to_components(head: Version, rows: Ints) -> Ints:
    """Return `rows` and every row that shares a component of `head` with one of them, sorted."""
    components = head["clusters"].fetch_rows(rows)["component"].to_numpy()
    return sort_distinct(np.concatenate([rows, head["clusters"].fetch_rows(components, "component")[ROW].to_numpy()]))


def find_record_decisions(decisions: DecisionSource, records: pl.DataFrame) -> list[Decision]:
    """Return the decisions that refer to `records`. For many records, the result may include others."""
    if decisions.is_empty:
        return []
    return decisions.find_decisions(records[IDENTITY].rows() if len(records) < _MIN_RECORDS_FOR_LEDGER_SCAN else None)


def read_matches_among(version: Version, rows: Ints | None) -> pl.DataFrame:
    """Return the stored matches with both records in the sorted `rows`; all matches if `rows` is None."""
    if rows is None:
        return version["scored_matches"].scan_rows()
    stored = version["scored_matches"].fetch_rows(rows, "left", "right")
    return stored.filter(is_in_sorted(stored["left"].to_numpy(), rows) & is_in_sorted(stored["right"].to_numpy(), rows))


def recompute_entities(
    head: Version,
    version: Version,
    rows: Ints | None,
    decisions: DecisionSource,
    *,
    previous_clusters: pl.DataFrame | None = None,
    stale_rows: Ints | None = None,
    earlier_ids: EarlierIds | None = None,
) -> tuple[Version, pl.DataFrame]:
    """Recompute the clusters and golden records of `rows`, or of all rows. Return the version and its changes.

    The parameters are those of `recluster_rows`. A run calls the two halves itself, with a checkpoint between them.
    """
    version = recluster_rows(head, version, rows, decisions, None, previous_clusters, stale_rows, earlier_ids)
    return rebuild_golden_records(head, version, rows, decisions)


def recluster_rows(
    head: Version,
    version: Version,
    rows: Ints | None,
    decisions: DecisionSource,
    scorer: Scorer | None = None,
    previous_clusters: pl.DataFrame | None = None,
    stale_rows: Ints | None = None,
    earlier_ids: EarlierIds | None = None,
) -> Version:
    """Return `version` with the clusters of `head`, in which `rows` are reclustered (all rows if None).

    A caller that has bound the model to exactly those records passes its `scorer`. Entity ids are inherited from
    `previous_clusters`, by default those of `head` and its former records. `stale_rows` are the rows whose decisions
    changed after the clusters of `version` were computed; only an outdated model needs them. An action that takes
    another back passes the `earlier_ids` to restore.
    """
    head_clusters = _fetch_rows(head["clusters"], rows) if previous_clusters is None else previous_clusters
    if earlier_ids is None:
        reclaimable_ids = find_reclaimable_ids(head, version, rows if previous_clusters is None else NO_KEYS)
        id_source = pl.concat([head_clusters[reclaimable_ids.columns], reclaimable_ids])
    else:
        id_source = earlier_ids.build_claims(head, head_clusters)
        reclaimable_ids = id_source.join(head_clusters, on="entity", how="anti")
    if rows is None and version.has_outdated_model:
        clusters, redirects = _recluster_changed_components(version, stale_rows, decisions, id_source, head.number + 1)
    else:
        clusters, redirects = _cluster_rows(version, rows, decisions, id_source, head.number + 1, scorer)
    table = (
        head["clusters"].replace_rows(clusters)
        if rows is None
        else _update_table(head["clusters"], head_clusters, clusters)
    )
    redirect_table = head["redirects"].apply_delta(redirects, reclaimable_ids["entity"].unique().to_numpy())
    return version.with_changes({"clusters": table, "redirects": redirect_table})


def _recluster_changed_components(
    version: Version,
    stale_rows: Ints | None,
    decisions: DecisionSource,
    previous_clusters: pl.DataFrame,
    version_number: int,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Stored scores only approximate a scorer, so a component without stale or deleted rows retains its entities."""
    stored, records = version["clusters"].scan_rows(), version.read_sorted("records")[[ROW]]
    deleted_rows = _find_removed_keys(stored, records, ROW)
    changed_rows = deleted_rows if stale_rows is None else np.concatenate([deleted_rows, stale_rows])
    affected_rows = find_affected_rows(version, version, sort_distinct(changed_rows), decisions)
    reclustered, _ = _cluster_rows(
        version, affected_rows, decisions, version["clusters"].fetch_rows(affected_rows), version_number
    )
    clusters = pl.concat([stored.filter(~pl.col(ROW).is_in(pl.Series(affected_rows).implode())), reclustered])
    clusters = records.join(clusters, on=ROW, maintain_order="left")
    first_indices = clusters.with_row_index().select(pl.col("index").min().over("entity")).to_series().to_numpy()
    ids, redirects = assign_ids(
        records[ROW].to_numpy(),
        first_indices.astype(np.int32),
        previous_clusters,
        version_number,
        read_id_offset(version.directory),
    )
    return clusters.with_columns(entity=pl.Series(ids, dtype=stored["entity"].dtype)), redirects


def _cluster_rows(
    version: Version,
    rows: Ints | None,
    decisions: DecisionSource,
    previous_clusters: pl.DataFrame,
    version_number: int,
    scorer: Scorer | None = None,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    records = version.read_sorted("records", rows)
    scorer = scorer or version.bind_scorer(version.read_sorted("standardized", rows))
    matches = Matches.from_table(read_matches_among(version, rows), records[ROW].to_numpy())
    region = Region(records, scorer, matches, find_record_decisions(decisions, records))
    return find_entities(
        version.fitted,
        region,
        previous_clusters,
        version_number,
        select_executor(len(records)),
        read_id_offset(version.directory),
    )


def find_redecided_records(ledger: Ledger, version_number: int) -> pl.DataFrame:
    """Return the identities in decisions that were made or revoked after `version_number`."""
    return build_identity_frame(
        {record for decision in ledger.find_decisions_changed_after(version_number) for record in decision.identities}
    )


def rebase_result(
    base_head: Version,
    head: Version,
    version: Version,
    changes: pl.DataFrame,
    ledger: Ledger,
    decisions: DecisionSource,
) -> tuple[Version, pl.DataFrame]:
    """Rebase a run's `version` and `changes` from `base_head` onto `head`.

    Only the components that stewards edited in between are reclustered. Elsewhere the two published versions are equal,
    so the run's entity ids and changes remain valid. `decisions` is `ledger` with the run's suspensions.
    """
    decided_identities = find_redecided_records(ledger, base_head.number)
    rows = sort_distinct(
        np.concatenate([state.find_records(decided_identities)[ROW].to_numpy() for state in (head, version)])
    )
    while len(
        expanded_rows := expand_to_components(
            version, expand_to_components(base_head, find_affected_rows(head, version, rows, decisions))
        )
    ) > len(rows):
        rows = expanded_rows
    head_clusters, stale_entities = head["clusters"].fetch_rows(rows), version["clusters"].fetch_rows(rows)["entity"]
    reclaimable_ids = find_reclaimable_ids(head, version, rows)
    claims = version["clusters"].fetch_rows(reclaimable_ids["entity"].to_numpy(), "entity")
    # The run may have given such an id to a returning record in another component.
    other_claims = claims.filter(~is_in_sorted(claims[ROW].to_numpy(), rows))
    reclaimable_ids = reclaimable_ids.join(other_claims, on="entity", how="anti")
    id_source = pl.concat([head_clusters[reclaimable_ids.columns], reclaimable_ids])
    clusters, redirects = _cluster_rows(version, rows, decisions, id_source, head.number + 1)
    ended_ids = redirects.join(head_clusters, on="entity", how="semi")
    records = version.read_sorted("records", rows)
    golden = build_golden(version.fitted, records, clusters, find_record_decisions(decisions, records))
    old_golden = head["golden_records"].fetch_rows(head_clusters["entity"].to_numpy())
    changed_golden = _find_changed_rows(old_golden, golden) if old_golden.columns == golden.columns else golden
    retained_changes = changes.filter(
        ~pl.col("entity").is_in(pl.concat([stale_entities, base_head["clusters"].fetch_rows(rows)["entity"]]).implode())
    )
    retained_redirects = version["redirects"].fetch_rows(
        retained_changes.filter(pl.col("change").is_in(["merged", "retired"]))["entity"].to_numpy()
    )
    tables: dict[TableName, BulkTable] = {
        "clusters": version["clusters"].apply_delta(clusters),
        "golden_records": version["golden_records"].apply_delta(golden, stale_entities.to_numpy()),
        "redirects": head["redirects"].apply_delta(pl.concat([retained_redirects, redirects])),
    }
    return version.with_changes(tables), pl.concat(
        [retained_changes, find_changes(head_clusters, clusters, ended_ids, changed_golden[ENTITY])]
    )


def rebuild_golden_records(
    head: Version, version: Version, rows: Ints | None, decisions: DecisionSource
) -> tuple[Version, pl.DataFrame]:
    """Return `version` with the golden records of the reclustered `rows` rebuilt, and its changes from `head`."""
    records = version.read_sorted("records", rows)
    clusters = _fetch_rows(version["clusters"], rows)
    clusters = clusters[find_indices(records[ROW].to_numpy(), clusters[ROW].to_numpy())]
    golden = build_golden(version.fitted, records, clusters, find_record_decisions(decisions, records))
    head_clusters = _fetch_rows(head["clusters"], rows)
    old_golden = _fetch_rows(head["golden_records"], None if rows is None else head_clusters["entity"].to_numpy())
    changed_golden = _find_changed_rows(old_golden, golden) if old_golden.columns == golden.columns else golden
    removed_entities = _find_removed_keys(old_golden, golden, ENTITY)
    table = head["golden_records"]
    table = table.replace_rows(golden) if rows is None else table.apply_delta(changed_golden, removed_entities)
    changes = find_changes(
        head_clusters, clusters, version["redirects"].fetch_rows(removed_entities), changed_golden[ENTITY]
    )
    return version.with_changes({"golden_records": table}), changes


def _fetch_rows(table: BulkTable, keys: Ints | None) -> pl.DataFrame:
    return table.scan_rows() if keys is None else table.fetch_rows(keys)


def _find_changed_rows(before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    return after.join(before, on=after.columns, how="anti", nulls_equal=True, maintain_order="left")


def _find_removed_keys(before: pl.DataFrame, after: pl.DataFrame, key: str) -> Ints:
    keys = before[key].to_numpy()
    return keys[~is_in_sorted(keys, np.sort(after[key].to_numpy()))] if len(keys) else keys


def _update_table(table: BulkTable, before: pl.DataFrame, after: pl.DataFrame) -> BulkTable:
    return table.apply_delta(
        _find_changed_rows(before, after), _find_removed_keys(before, after, table.layout.key_column)
    )
