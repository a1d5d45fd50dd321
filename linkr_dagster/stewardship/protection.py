"""Rejecting decisions that would modify a protected record."""

from collections.abc import Sequence

import polars as pl

from linkr_dagster.config.schemas import ENTITY, IDENTITY, ROW
from linkr_dagster.engine.decisions import MUST_LINK_KINDS, Decision, DecisionKind
from linkr_dagster.engine.protection import find_protected_records
from linkr_dagster.errors import LinkrError
from linkr_dagster.stewardship.references import format_reference, format_references
from linkr_dagster.store.ledger import PENDING_ORIGIN
from linkr_dagster.store.versions import Version


def check_protection(version: Version, records: pl.DataFrame, decisions: Sequence[Decision]) -> None:
    """Validate `decisions`. `version` is what they would publish, and `records` has all members of their entities."""
    protected = find_protected_records(version.resolved_config, records)
    if protected is None or not protected.any():
        return
    clustered_records = records.join(
        version["clusters"].fetch_rows(records[ROW].to_numpy()).select(ROW, pl.col("entity").alias(ENTITY)),
        on=ROW,
        maintain_order="left",
    )
    identities = clustered_records[IDENTITY].rows()
    entity_by_identity = dict(zip(identities, clustered_records[ENTITY], strict=True))
    protected_index_by_entity = {
        entity_by_identity[identities[index]]: index for index in protected.nonzero()[0].tolist()
    }
    protected_identities = {identities[index] for index in protected_index_by_entity.values()}
    for decision in decisions:
        if decision.kind in MUST_LINK_KINDS and len(conflicting := sorted(decision.records & protected_identities)) > 1:
            raise LinkrError(
                t"the records {format_reference(conflicting[0]):record} and {format_reference(conflicting[1]):record} "
                t"are both protected, so they cannot be in one entity."
            )
    for decision in decisions:
        is_new_join = decision.kind == DecisionKind.JOINED and decision.origin == PENDING_ORIGIN
        if is_new_join and len({entity_by_identity.get(record) for record in decision.records}) > 1:
            raise LinkrError(
                t"merging {format_references(decision.records):record} would put two protected records in one entity."
            )
        record = min(decision.records)
        if (index := protected_index_by_entity.get(entity_by_identity.get(record))) is None:
            continue
        master = identities[index]
        if decision.kind == DecisionKind.MASTER and record != master:
            raise LinkrError(
                t"the record {format_reference(master):record} is protected, so it stays the master "
                t"of {format_reference(record):record}."
            )
        if decision.column in records.columns and (records[decision.column][index] or "").strip():
            raise LinkrError(
                t"the record {format_reference(master):record} is protected, so it keeps its {decision.column}."
            )
