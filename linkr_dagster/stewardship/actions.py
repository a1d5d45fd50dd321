"""Steward actions. A record is referenced as SOURCE:ID, and an entity id refers to its master record.

The docstrings of the action methods are also their descriptions in the OpenAPI document.
"""

import getpass
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from linkr_dagster.arrays import Pairs
from linkr_dagster.config.schemas import IDENTITY, ROW
from linkr_dagster.engine.decisions import Decision, DecisionKind, Identity, build_identity_frame, hash_overridden_value
from linkr_dagster.engine.golden import build_golden
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.formatting import format_count
from linkr_dagster.stewardship.editing import Edit, NoChangeError, Receipt
from linkr_dagster.stewardship.entities import Entity, read_entity, resolve_references
from linkr_dagster.stewardship.history import find_actions
from linkr_dagster.stewardship.id_history import compute_outcome_restoring_ids
from linkr_dagster.stewardship.pairs import VERDICTS, Verdict, decide_pairs, reset_pair
from linkr_dagster.stewardship.references import format_reference, format_references
from linkr_dagster.stewardship.side_effects import describe_side_effects
from linkr_dagster.stewardship.undo import FINAL_KINDS, undo_action
from linkr_dagster.store.ledger import Action
from linkr_dagster.store.results import Results

__all__ = ["FINAL_KINDS", "VERDICTS", "Steward", "Verdict"]

_STATUS_KINDS = (DecisionKind.CONFIRMED, DecisionKind.IGNORED)


class Steward:
    """Each method is one atomic action: it is validated, audited and published, or it raises and changes nothing.

    With `supersede`, a decision replaces the parts of earlier decisions that contradict it. `seen_version` is the
    version that the steward viewed: an action on entities that have changed since then raises `StaleVersionError`.
    """

    def __init__(
        self, results: Results, author: str | None = None, *, supersede: bool = False, seen_version: int | None = None
    ) -> None:
        self._results = results
        self._author = author or getpass.getuser()
        self._supersede = supersede
        self._seen_version = seen_version

    def merge(self, *records: str) -> Receipt:
        """Make one entity of the entities of these records."""
        with self._open_edit(records) as edit:
            if len(edit.identities) < 2:
                raise LinkrError("name at least two records to merge.")
            if len(entities := edit.group_by_entity()) < 2:
                raise NoChangeError(
                    t"nothing would change: {format_references(edit.identities):record} are in one entity already. "
                    t"Name another entity to merge it with."
                )
            # The steward saw entire entities, which stay merged if one of `records` is deleted.
            if (members := frozenset(member for entity, _ in entities for member in entity)) != set(edit.identities):
                edit.proposal.add_decision(Decision(DecisionKind.MEMBERS, members))
            edit.proposal.add_decision(Decision(DecisionKind.JOINED, frozenset(edit.identities)))
            outcome = edit.compute_outcome()
            message = " ".join(["Merged into one entity.", *describe_side_effects(edit, outcome)])
            return edit.publish_action("merge", message, outcome)

    def split(self, *records: str, each: bool = False) -> Receipt:
        """Take records out of their entity: as one new entity or, with `each` or if none would stay, one each."""
        with self._open_edit(records) as edit:
            for entity, selected in edit.group_by_entity():
                if len(entity) == 1:
                    raise NoChangeError(
                        t"the record {format_reference(selected[0]):record} is alone in its entity already."
                    )
                partitions = [{record} for record in selected] if each or entity == set(selected) else [set(selected)]
                _add_cannot_links(edit, entity, partitions)
                if len(partitions[0]) > 1:
                    edit.proposal.add_decision(Decision(DecisionKind.MUST_LINK, frozenset(selected)))
            message = f"Split off {format_count(len(edit.identities), 'record')}."
            return edit.publish_action("split", message, compute_outcome_restoring_ids(edit))

    def move(self, *records: str, to: str) -> Receipt:
        """Move records from their entities to that of another."""
        with self._open_edit([to, *records]) as edit:
            target, *moved_records = edit.identities
            if not moved_records or edit.get_entity_members(target) & set(moved_records):
                raise LinkrError(t"a record to move is in the entity of {to:record} already.")
            for entity, selected in edit.group_by_entity(moved_records):
                _add_cannot_links(edit, entity, [set(selected)])
            members = edit.get_entity_members(target) | set(moved_records)
            edit.proposal.add_decision(Decision(DecisionKind.MEMBERS, members))
            edit.proposal.add_decision(Decision(DecisionKind.JOINED, frozenset(edit.identities)))
            outcome = compute_outcome_restoring_ids(edit)
            message = f"Moved {format_count(len(moved_records), 'record')} to {outcome.entity_ids[target]}."
            message = " ".join([message, *describe_side_effects(edit, outcome, target)])
            return edit.publish_action("move", message, outcome)

    def make_master(self, record: str) -> Receipt:
        with self._open_edit([record]) as edit:
            (master,) = edit.identities
            _replace_own_choice(
                edit, Decision(DecisionKind.MASTER, frozenset([master])), edit.get_entity_members(master)
            )
            outcome = edit.compute_outcome()
            state = (
                "is now the master"
                if len(outcome.changes)
                else "was the master already, and now stays so in later runs"
            )
            return edit.publish_action("master", f"{format_reference(master)} {state}.", outcome)

    def confirm(self, *records: str) -> Receipt:
        """Fix the present members of these entities together. A newcomer may join, which asks for another look."""
        with self._open_edit(records) as edit:
            for entity, _ in (entities := edit.group_by_entity()):
                _revoke_status(edit, entity)
                edit.proposal.add_decision(Decision(DecisionKind.CONFIRMED, entity))
            return edit.publish_action("confirm", f"Confirmed {_format_entity_count(len(entities))}.")

    def unconfirm(self, *records: str) -> Receipt:
        """Reopen entities that were confirmed or ignored."""
        with self._open_edit(records) as edit:
            entities = [
                entity for entity, _ in edit.group_by_entity() if edit.proposal.find_by_kind(entity, *_STATUS_KINDS)
            ]
            for entity in entities:
                _revoke_status(edit, entity)
            edit.require_change("there is nothing to reopen: none of these entities is confirmed or ignored.")
            message = f"Reopened {_format_entity_count(len(entities))}."
            return edit.publish_action("unconfirm", message, compute_outcome_restoring_ids(edit))

    def ignore(self, *records: str) -> Receipt:
        """Leave these entities out of the golden records, until a newcomer joins them."""
        with self._open_edit(records) as edit:
            entities = [
                entity
                for entity, _ in edit.group_by_entity()
                if not any(
                    entity <= earlier.records for earlier in edit.proposal.find_by_kind(entity, DecisionKind.IGNORED)
                )
            ]
            for entity in entities:
                edit.proposal.add_decision(Decision(DecisionKind.IGNORED, entity))
            edit.require_change("these entities are ignored already, so nothing would change.")
            message = f"Ignored {_format_entity_count(len(entities))}. Ignored entities have no golden record."
            return edit.publish_action("ignore", message)

    def resolve(self, *marked_records: str) -> Receipt:
        """Make each marked record the master of a confirmed entity. The other members join their closest."""
        with self._open_edit(marked_records) as edit:
            for entity, masters in edit.group_by_entity():
                partitions = _partition_by_master(edit, entity, masters) if len(masters) > 1 else [set(entity)]
                _revoke_status(edit, entity)
                _add_cannot_links(edit, entity, partitions)
                for master, partition in zip(masters, partitions, strict=True):
                    edit.proposal.add_decision(Decision(DecisionKind.CONFIRMED, frozenset(partition)))
                    _replace_own_choice(edit, Decision(DecisionKind.MASTER, frozenset([master])), partition)
            message = f"Resolved as {_format_entity_count(len(edit.identities))}."
            return edit.publish_action("resolve", message, compute_outcome_restoring_ids(edit))

    def override(self, record: str, column: str, value: str | None) -> Receipt:
        """Set a golden value. It follows this record, whichever entity that is in."""
        with self._open_edit([record]) as edit:
            if column not in edit.head.resolved_config.columns:
                raise LinkrError(describe_unknown_name("column", column, edit.head.resolved_config.columns))
            entity = edit.get_entity_members(edit.identities[0])
            records = edit.head.find_records(build_identity_frame(entity)).sort(IDENTITY)
            clusters = records[[ROW]].join(
                edit.head["clusters"].fetch_rows(records[ROW].to_numpy()), ROW, maintain_order="left"
            )
            basis = hash_overridden_value(build_golden(edit.head.fitted, records, clusters)[column].item())
            override = Decision(
                DecisionKind.OVERRIDE, frozenset(edit.identities), column=column, value=value or None, basis=basis
            )
            _replace_own_choice(edit, override, entity)
            golden = edit.head["golden_records"].fetch_rows(clusters["entity"].head(1).to_numpy())
            message = (
                f"The golden value of {column} was that already, and now stays so in later runs."
                if (golden[column].item() or None) == override.value
                else f"Set the golden value of {column}."
            )
            return edit.publish_action("override", message, column=column)

    def decide(self, *pairs: tuple[str, str, str]) -> Receipt:
        """Decide pairs, each given as (left, right, verdict). Keeping a side merges the two entities under it."""
        with self._open_edit([record for pair in pairs for record in pair[:2]]) as edit:
            return decide_pairs(edit, pairs)

    def import_pairs(self, *pairs: tuple[str, str, str]) -> Receipt:
        """Like `decide`, for a sheet. Its author may not have seen a chosen master, so replacing one is a conflict."""
        with self._open_edit([record for pair in pairs for record in pair[:2]]) as edit:
            return decide_pairs(edit, pairs, is_import=True)

    def reverse(self, left: str, right: str, verdict: str) -> Receipt:
        """Replace the verdict on a pair. A conflict with any other decision still needs `supersede`."""
        with self._open_edit([left, right]) as edit:
            return decide_pairs(edit, [(left, right, verdict)], is_reversal=True)

    def reset(self, left: str, right: str) -> Receipt:
        """Take back what was decided about a pair, so that it returns to the queue."""
        with self._open_edit([left, right]) as edit:
            return reset_pair(edit, edit.identity_by_reference[left], edit.identity_by_reference[right])

    def undo(self, action: int) -> Receipt:
        """Revoke what an action decided, and restore what it superseded, ids included. An undo can be undone."""
        with self._open_edit([]) as edit:
            return undo_action(edit, action)

    def entity(self, record: str) -> Entity:
        """Return the published entity of `record`, which is SOURCE:ID or an entity id. Merged ids are redirected."""
        head = self._results.require_head()
        (entity,) = resolve_references(head, [record])[1].values()
        return read_entity(head, entity, self._results.ledger)

    def history(
        self, record: str | None = None, *, author: str | None = None, kind: str | None = None, limit: int | None = None
    ) -> list[Action]:
        """The audit trail, newest first. `record` is SOURCE:ID, or a current or retired entity id."""
        return find_actions(self._results, record, author, kind, limit)

    @contextmanager
    def _open_edit(self, references: Sequence[str]) -> Iterator[Edit]:
        with self._results.get_head_lock():
            yield Edit(self._results, self._author, references, self._supersede, self._seen_version)


def _format_entity_count(entity_count: int) -> str:
    return format_count(entity_count, "entity", "entities")


def _replace_own_choice(edit: Edit, choice: Decision, entity: Collection[Identity]) -> None:
    """Add the master or override `choice`. One that the same author chose earlier in `entity` is no conflict."""
    for earlier in edit.proposal.find_by_kind(entity, choice.kind):
        is_competing = earlier.column == choice.column and earlier.pair_index is None
        if is_competing and edit.results.ledger.get_action(earlier.origin).author == edit.author:
            edit.proposal.revoke_decision(earlier)
    edit.proposal.add_decision(choice, entity)


def _add_cannot_links(edit: Edit, entity: frozenset[Identity], partitions: Sequence[set[Identity]]) -> None:
    """Add cannot-link decisions between each of `partitions`, the other partitions, and the remainder of `entity`."""
    for partition in partitions:
        if entity := entity - partition:
            edit.proposal.add_decision(Decision(DecisionKind.CANNOT_LINK, frozenset(partition), entity))


def _revoke_status(edit: Edit, entity: frozenset[Identity]) -> None:
    for decision in edit.proposal.find_by_kind(entity, *_STATUS_KINDS):
        edit.proposal.revoke_decision(decision)
        # The ignored records may since have split into several entities, of which the others stay ignored.
        if decision.kind == DecisionKind.IGNORED and (remaining_records := decision.records - entity):
            edit.proposal.add_decision(replace(decision, records=remaining_records))


def _partition_by_master(edit: Edit, entity: frozenset[Identity], masters: Sequence[Identity]) -> list[set[Identity]]:
    """Assign each member of `entity` to its highest-scoring record in `masters`. Ties go to the first of them."""
    rows = edit.head.find_records(build_identity_frame(entity))[ROW].to_numpy()
    standardized = edit.head.read_sorted("standardized", rows)
    identities: list[Identity] = standardized[IDENTITY].rows()
    master_indexes = np.array([identities.index(master) for master in masters])
    other_indexes = np.setdiff1d(np.arange(len(identities)), master_indexes)
    pairs = Pairs.from_unordered(
        np.repeat(other_indexes, len(master_indexes)), np.tile(master_indexes, len(other_indexes))
    )
    best_master = (
        edit.head.bind_scorer(standardized)
        .score_pairs(pairs)
        .reshape(len(other_indexes), len(master_indexes))
        .argmax(axis=1)
    )
    return [
        {master, *(identities[index] for index in other_indexes[best_master == master_position])}
        for master_position, master in enumerate(masters)
    ]
