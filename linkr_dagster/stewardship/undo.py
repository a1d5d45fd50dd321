"""Undoing an action, unless a later decision would cancel the undo."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

from linkr_dagster.engine.decisions import MUST_LINK_KINDS, Decision, DecisionKind, Identity
from linkr_dagster.errors import LinkrError
from linkr_dagster.stewardship.descriptions import describe_decision, format_action_time, summarize_action
from linkr_dagster.stewardship.editing import Edit, Outcome, Receipt
from linkr_dagster.stewardship.id_history import IdHistory, compute_outcome_restoring_ids
from linkr_dagster.store.ledger import Action, Ledger

# Actions that `undo` does not apply to.
FINAL_KINDS = ("rollback", "forget", "withdraw", "discard", "release")


class BlockedUndoError(LinkrError):
    """A later action has replaced the one to undo, or would keep its effect in place."""


def undo_action(edit: Edit, action_id: int) -> Receipt:
    ledger, proposal = edit.results.ledger, edit.proposal
    target = ledger.get_action(action_id)
    if target.kind in FINAL_KINDS:
        raise LinkrError(t"action {action_id} is a {target.kind}, which `undo` does not apply to.")
    if undo := ledger.find_active_undo(action_id):
        raise LinkrError(t"action {action_id} was undone already, by action {undo.id}.")
    stored, restored = ledger.find_stored_decisions(action_id), _find_restorable_decisions(ledger, target)
    identities = {identity for decision in (*stored, *restored) for identity in decision.identities}
    # Undoing a later action stores a decision again, under another id.
    contents = {replace(decision, id=0) for decision in stored}
    revoked = [
        decision
        for decision in proposal.find_decisions(identities)
        if decision.origin == action_id or replace(decision, id=0) in contents
    ]
    if stored and not revoked and (later := ledger.find_revoking_action(action_id)):
        raise BlockedUndoError(
            t"action {action_id} cannot be undone, because action {later.id} replaced it: {later.author} "
            t"{summarize_action(later)} on {format_action_time(later)}. Undo action {later.id} first."
        )
    for decision in revoked:
        proposal.revoke_decision(decision)
    for decision in revoked:
        if decision.kind == DecisionKind.JOINED and decision.origin == action_id:
            proposal.release_members(decision)
    for decision in restored:
        proposal.add_decision(decision)
    edit.require_change(t"there is nothing to undo: no decision would change.")
    history = IdHistory(edit)
    entities_before = history.get_entities_before(action_id)
    # An action that regrouped nothing, such as a confirmation, may be the last link between records.
    outcome = (
        edit.compute_outcome(history.select_before_actions([action_id]))
        if entities_before
        else compute_outcome_restoring_ids(edit)
    )
    is_complete = _check_undo_takes_effect(edit, action_id, revoked, entities_before, outcome)
    remark = (
        "" if is_complete else " Its records are not grouped as before it, because other data or decisions changed."
    )
    return edit.publish_action("undo", f"Undid action {action_id}.{remark}", outcome, undoes=action_id)


def _find_restorable_decisions(ledger: Ledger, target: Action) -> list[Decision]:
    """Return the decisions that `target` revoked, except those whose origin another undo has withdrawn since."""
    undo_chain, action = set(), target
    while action.undoes:
        undo_chain.add(action.undoes)
        action = ledger.get_action(action.undoes)
    find_active_undo = cache(ledger.find_active_undo)
    return [
        decision
        for decision in sorted(ledger.find_revoked_decisions(target.id), key=lambda decision: decision.precedence)
        if decision.origin in undo_chain or not find_active_undo(decision.origin)
    ]


def _check_undo_takes_effect(
    edit: Edit, action_id: int, revoked: Sequence[Decision], entities_before: Mapping[Identity, int], outcome: Outcome
) -> bool:
    """Return whether `outcome` separates what the action united and unites what it separated.

    Raise `BlockedUndoError` if another decision prevents that, ignores the same records, or outranks the master
    or override that is all the action chose.
    """
    proposal, is_complete = edit.proposal, True
    restored = set(proposal.added)
    members_by_entity: dict[str, set[Identity]] = defaultdict(set)
    for record, entity_id in outcome.entity_ids.items():
        members_by_entity[entity_id].add(record)

    def get_earlier_entities(records: Collection[Identity]) -> set[int]:
        return {entities_before[record] for record in records if record in entities_before}

    def get_resulting_entities(records: Collection[Identity]) -> set[str]:
        return {outcome.entity_ids[record] for record in records if record in outcome.entity_ids}

    def reject_blocking(candidates: Iterable[Decision], records: frozenset[Identity]) -> None:
        if blocking := [decision for decision in candidates if decision not in restored]:
            closest = max(blocking, key=lambda decision: (len(decision.identities & records), decision.precedence))
            raise BlockedUndoError(
                t'undoing action {action_id} would be cancelled by "{describe_decision(closest):record}"'
                t"{proposal.describe_provenance(closest)}. Undo action {closest.origin} first."
            )

    if all(decision.kind in (DecisionKind.MASTER, DecisionKind.OVERRIDE) for decision in (*revoked, *restored)):
        for choice in (*revoked, *proposal.added):
            for entity_id in get_resulting_entities(choice.records):
                choices = proposal.find_by_kind(members_by_entity[entity_id], choice.kind)
                reject_blocking(
                    (later for later in choices if later.origin > action_id and later.column == choice.column),
                    frozenset(),
                )
    for decision in revoked:
        records = decision.identities
        if decision.kind in MUST_LINK_KINDS:
            for members in map(members_by_entity.__getitem__, sorted(get_resulting_entities(records))):
                if len(get_earlier_entities(members & records)) > 1:
                    is_complete = False
                    links = [
                        link
                        for link in proposal.find_by_kind(members, *MUST_LINK_KINDS)
                        if link.origin > action_id or len(get_earlier_entities(link.records)) > 1
                    ]
                    reject_blocking(links, records)
        elif decision.kind == DecisionKind.CANNOT_LINK:
            was_united = get_earlier_entities(decision.records) & get_earlier_entities(decision.others)
            if was_united and get_resulting_entities(decision.records).isdisjoint(
                get_resulting_entities(decision.others)
            ):
                is_complete = False
                reject_blocking(proposal.find_cannot_links(proposal.find_linked_records(records)), records)
        elif decision.kind == DecisionKind.IGNORED:
            ignored = proposal.find_by_kind(records, DecisionKind.IGNORED)
            reject_blocking((other for other in ignored if records <= other.records), records)
    return is_complete
