"""The link action for each record, when a source is linked to a reference table."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from linkr_dagster.clustering.ids import format_id_column
from linkr_dagster.config.linking import LinkConfig
from linkr_dagster.config.schemas import KEY, SOURCE
from linkr_dagster.engine.decisions import Decision, DecisionConstraints, DecisionKind
from linkr_dagster.engine.review import select_review_pairs
from linkr_dagster.engine.scoring import Matches
from linkr_dagster.matching.core.linked import is_considered, select_existing_links


def find_links(
    link: LinkConfig, records: pl.DataFrame, clusters: pl.DataFrame, matches: Matches, decisions: Sequence[Decision]
) -> pl.DataFrame:
    """Return `source`, `id`, `entity`, `reference_id` and `action` for each record outside the reference source.

    An entity creates a reference record, under its own id, only if it cannot get one otherwise: none of its records is
    already linked or awaiting review, it is not ignored, and it has never been assigned one.
    """
    entity, constraints = clusters["entity"].to_numpy(), DecisionConstraints(decisions, records)
    pending_pairs = select_review_pairs(matches, entity, constraints).pairs
    excluded_indices = [
        indices[0]
        for decision, indices in constraints.select_decisions(
            DecisionKind.MUST_LINK, DecisionKind.JOINED, DecisionKind.MEMBERS, DecisionKind.IGNORED
        )
        if decision.kind == DecisionKind.IGNORED or any(source == link.reference for source, _ in decision.records)
    ]
    is_reference, existing_reference, matched_reference = (
        pl.col(SOURCE) == link.reference,
        pl.col("existing"),
        pl.col("found"),
    )
    table = records.select(
        SOURCE, KEY, existing=select_existing_links(link), considered=is_considered(link)
    ).with_columns(
        entity=entity,
        waits=np.isin(entity, entity[np.concatenate([pending_pairs.left, pending_pairs.right])]),
        provided=np.isin(entity, entity[np.array(excluded_indices, np.int64)]),
    )
    references = table.filter(is_reference).select("entity", found=KEY)
    table = table.filter(~is_reference).join(references, on="entity", how="left", maintain_order="left")
    should_create = (
        pl.lit(link.on_no_match == "create") & existing_reference.is_null().all().over("entity") & ~pl.col("provided")
    )
    unchanged = pl.when(existing_reference.is_null()).then(pl.lit("none")).otherwise(pl.lit("kept"))
    action = (
        pl.when(~pl.col("considered") | (matched_reference == existing_reference))
        .then(unchanged)
        .when(matched_reference.is_not_null())
        .then(pl.lit("linked" if link.on_match == "link" else "matched"))
        .when("waits")
        .then(pl.lit("review"))
        .when(should_create)
        .then(pl.lit("created"))
        .otherwise(unchanged)
    )
    reference = (
        pl.when(action == "linked").then(matched_reference).when(action == "created").then(format_id_column("entity"))
    )
    return table.select(
        source=SOURCE, id=KEY, entity="entity", reference_id=reference.otherwise(existing_reference), action=action
    )
