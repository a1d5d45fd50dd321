"""What an action changes besides what the steward asked for, as sentences for its notice."""

from collections.abc import Collection

import polars as pl

from linkr_dagster.config.schemas import ENTITY, IDENTITY, ROW, STATUS
from linkr_dagster.engine.decisions import Decision, DecisionKind, Identity
from linkr_dagster.stewardship.editing import Edit, Outcome
from linkr_dagster.stewardship.references import format_references
from linkr_dagster.store.ledger import PENDING_ORIGIN
from linkr_dagster.store.versions import Version


def find_displaced_masters(edit: Edit, outcome: Outcome) -> dict[Identity, Decision]:
    """Map each master that an earlier action chose, and that `outcome` demotes, to its latest decision."""
    demoted = outcome.before.filter(pl.col("is_master") & ~outcome.after["is_master"])[IDENTITY].rows()
    return {
        min(decision.records): decision
        for decision in edit.proposal.find_by_kind(demoted, DecisionKind.MASTER)
        if decision.origin != PENDING_ORIGIN
    }


def describe_side_effects(edit: Edit, outcome: Outcome, target: Identity | None = None) -> list[str]:
    """Report demoted masters, if they were chosen or were the master of `target`, and records no longer ignored."""
    demoted = set(find_displaced_masters(edit, outcome))
    if target:
        target_masters = edit.get_entity_members(target) & set(outcome.before.filter("is_master")[IDENTITY].rows())
        demoted |= {master for master in target_masters if outcome.get_master(master) != master}
    sentences = []
    if demoted:
        masters = {outcome.get_master(record) for record in demoted}
        sentences.append(f"The master changed from {format_references(demoted)} to {format_references(masters)}.")
    ignored = _find_ignored_records(edit.head, outcome.before)
    if ignored and (exported := ignored - _find_ignored_records(outcome.version, outcome.after)):
        sentences.append(f"No longer ignored, and so exported again: {format_references(exported)}.")
    return sentences


def describe_detached_records(edit: Edit, outcome: Outcome, separated: Collection[Identity]) -> list[str]:
    """Report the members that shared an entity with a record of `separated`, and now share one with none."""
    entity_ids = {outcome.entity_ids[record] for record in separated}
    members = {member for record in separated for member in edit.get_entity_members(record)}
    if not (detached := {member for member in members if outcome.entity_ids[member] not in entity_ids}):
        return []
    sentences = [f"That also detached {format_references(detached)}."]
    if pending := detached & _find_records_in_review(edit, outcome, members):
        subject = "It waits" if len(detached) == 1 else "They wait"
        sentences.append(
            f"{subject} for review." if pending == detached else f"Waiting for review: {format_references(pending)}."
        )
    return sentences


def _find_ignored_records(version: Version, clusters: pl.DataFrame) -> set[Identity]:
    golden = version["golden_records"].fetch_rows(clusters["entity"].unique().to_numpy())
    ignored_entities = golden.filter(pl.col(STATUS) == "ignored")[ENTITY]
    return set(clusters.filter(pl.col("entity").is_in(ignored_entities.implode()))[IDENTITY].rows())


def _find_records_in_review(edit: Edit, outcome: Outcome, members: Collection[Identity]) -> set[Identity]:
    """Return the `members` whose entity has a stored pair with that of another of them, and no cannot-link to it."""
    entity_ids = outcome.entity_ids
    entity_by_row = {
        row: entity_ids[source, key]
        for row, source, key in outcome.after[[ROW, *IDENTITY]].iter_rows()
        if (source, key) in members
    }
    matches = edit.head["scored_matches"].fetch_rows(pl.Series(list(entity_by_row)).to_numpy(), "left", "right")
    entity_pairs = {
        frozenset([entity_by_row[left], entity_by_row[right]])
        for left, right in matches[["left", "right"]].iter_rows()
        if left in entity_by_row and right in entity_by_row
    }
    for decision in edit.proposal.find_by_kind(members, DecisionKind.CANNOT_LINK):
        left_ids, right_ids = ({*map(entity_ids.get, side)} for side in (decision.records, decision.others))
        entity_pairs -= {frozenset([left, right]) for left in left_ids for right in right_ids}
    pending_entities = {entity_id for pair in entity_pairs if len(pair) == 2 for entity_id in pair}
    return {member for member in members if entity_ids[member] in pending_entities}
