"""Verdicts on pairs: deciding, replacing and resetting them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

from linkr_dagster.config.schemas import ROW
from linkr_dagster.engine.decisions import MUST_LINK_KINDS, Decision, DecisionKind, Identity, build_identity_frame
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.formatting import format_count
from linkr_dagster.stewardship.descriptions import describe_decision
from linkr_dagster.stewardship.editing import Edit, NoChangeError, Outcome, Receipt
from linkr_dagster.stewardship.id_history import IdHistory, compute_outcome_restoring_ids
from linkr_dagster.stewardship.references import format_reference, format_references
from linkr_dagster.stewardship.side_effects import (
    describe_detached_records,
    describe_side_effects,
    find_displaced_masters,
)
from linkr_dagster.store.ledger import PENDING_ORIGIN

Verdict = Literal["keep-left", "keep-right", "not-duplicates"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


@dataclass(frozen=True)
class _PairVerdict:
    # Two references.
    left: str
    right: str
    verdict: str

    @property
    def master(self) -> str | None:
        return {"keep-left": self.left, "keep-right": self.right}.get(self.verdict)

    def describe_statement(self) -> str:
        if self.master is None:
            return f"{self.left} kept apart from {self.right}"
        return f"{self.left}, {self.right} belong together, keeping {self.master}"


type _Verdicts = dict[tuple[Identity, Identity], _PairVerdict]


def decide_pairs(
    edit: Edit, pairs: Sequence[tuple[str, str, str]], *, is_import: bool = False, is_reversal: bool = False
) -> Receipt:
    """Store the verdicts of `pairs` that are not stored yet. See `Steward.import_pairs` and `Steward.reverse`."""
    requested = _parse_verdicts(edit, pairs)
    verdicts, withdrawn_joins = _withdraw_replaced_verdicts(edit, requested, is_reversal)
    if not verdicts:
        subject = "this pair is" if len(requested) == 1 else f"all {len(requested):,} pairs are"
        raise NoChangeError(f"{subject} decided that way already, so nothing would change.")
    for pair_index, (pair, verdict) in enumerate(verdicts.items()):
        _add_verdict(edit, *pair, verdict.verdict, pair_index, is_import)
    # With `supersede`, one verdict may have replaced another that is requested too.
    for pair, verdict in requested.items():
        if not edit.proposal.find_verdicts(frozenset(pair)):
            raise LinkrError(
                t'"{verdict.describe_statement():record}" contradicts other pairs of this action, directly or through '
                t"earlier decisions. Correct them, or decide that pair separately."
            )
    outcome = _compute_merges(edit, withdrawn_joins)
    if is_import:
        for record, earlier in find_displaced_masters(edit, outcome).items():
            statement = f"{format_reference(outcome.get_master(record))} is the master"
            edit.proposal.require_supersede(statement, describe_decision(earlier), earlier)
    if len(pairs) == 1 and not is_import:
        ((pair, verdict),) = verdicts.items()
        message = _describe_verdict(edit, outcome, verdict, pair)
    else:
        message = f"Decided {format_count(len(verdicts), 'pair')}."
        if skipped_count := len(pairs) - len(verdicts):
            message += f" Skipped {format_count(skipped_count, 'row')} with a verdict that was given already."
    separated = {record for pair, verdict in verdicts.items() if verdict.master is None for record in pair}
    remarks = [*describe_detached_records(edit, outcome, separated), *describe_side_effects(edit, outcome)]
    audit_pairs = [[verdict.left, verdict.right, verdict.verdict] for verdict in verdicts.values()]
    return edit.publish_action("decide", " ".join([message, *remarks]), outcome, pairs=audit_pairs)


def reset_pair(edit: Edit, left: Identity, right: Identity) -> Receipt:
    names = f"{format_reference(left)} and {format_reference(right)}"
    verdicts = edit.proposal.find_verdicts(frozenset([left, right]))
    joins = [verdict for verdict in verdicts if verdict.kind == DecisionKind.JOINED]
    for verdict in verdicts:
        edit.proposal.withdraw_verdict(verdict)
    for join in joins:
        edit.proposal.release_members(join)
    edit.require_change(t"there is nothing to reset: the pair {names:record} is not decided.")
    outcome = edit.compute_outcome(IdHistory(edit).select_before_joins(joins) if joins else None)
    state = "They are in different entities."
    if outcome.is_united([left, right]):
        adverb = "still" if right in edit.get_entity_members(left) else "now"
        state = f"They {adverb} share an entity, {_explain_shared_entity(edit, outcome, left, right)}."
    return edit.publish_action("reset", f"Took back the decision on {names}. {state}", outcome)


def _parse_verdicts(edit: Edit, pairs: Sequence[tuple[str, str, str]]) -> _Verdicts:
    """Validate `pairs`, and drop those that repeat an earlier one in either order."""
    verdicts: _Verdicts = {}
    for left_reference, right_reference, text in pairs:
        left, right = edit.identity_by_reference[left_reference], edit.identity_by_reference[right_reference]
        if text not in VERDICTS:
            raise LinkrError(describe_unknown_name("decision", text, VERDICTS))
        if left == right:
            raise LinkrError("a pair is two different records.")
        verdict = _PairVerdict(format_reference(left), format_reference(right), text)
        first = verdicts.get((right, left)) or verdicts.setdefault((left, right), verdict)
        if first.master != verdict.master:
            raise LinkrError(
                t'"{verdict.describe_statement():record}" contradicts "{first.describe_statement():record}", '
                t"in the same action. Give each pair one verdict."
            )
    return verdicts


def _withdraw_replaced_verdicts(
    edit: Edit, requested: _Verdicts, is_reversal: bool
) -> tuple[_Verdicts, list[Decision]]:
    """Return the `requested` verdicts that are not stored, and the joins that they reverse."""
    get_action = cache(edit.results.ledger.get_action)
    new_verdicts, withdrawn_joins = dict(requested), []
    for pair, verdict in requested.items():
        for earlier in edit.proposal.find_verdicts(frozenset(pair)):
            stored = _PairVerdict(*get_action(earlier.origin).details["pairs"][earlier.pair_index])
            if stored.master == verdict.master:
                new_verdicts.pop(pair, None)
                continue
            if not is_reversal:
                edit.proposal.require_supersede(verdict.describe_statement(), stored.describe_statement(), earlier)
            edit.proposal.withdraw_verdict(earlier)
            if verdict.master is None:
                edit.proposal.release_members(earlier)
                withdrawn_joins.append(earlier)
    return new_verdicts, withdrawn_joins


def _add_verdict(edit: Edit, left: Identity, right: Identity, verdict: str, pair_index: int, is_import: bool) -> None:
    if verdict == "not-duplicates":
        edit.proposal.add_decision(
            Decision(DecisionKind.CANNOT_LINK, frozenset([left]), frozenset([right]), pair_index=pair_index)
        )
        return
    members = edit.get_entity_members(left) | edit.get_entity_members(right)
    edit.proposal.add_decision(Decision(DecisionKind.JOINED, frozenset([left, right]), pair_index=pair_index), members)
    master = Decision(
        DecisionKind.MASTER, frozenset([left if verdict == "keep-left" else right]), pair_index=pair_index
    )
    edit.proposal.add_decision(master, members if is_import else ())


def _compute_merges(edit: Edit, withdrawn_joins: Sequence[Decision]) -> Outcome:
    """Compute the outcome, in which each new join unites its two entities unless a cannot-link separates them.

    A join yields to the matcher's constraints, which a steward outranks. In that case the members are linked too.
    """

    def compute_outcome() -> Outcome:
        if withdrawn_joins:
            return edit.compute_outcome(IdHistory(edit).select_before_joins(withdrawn_joins))
        return compute_outcome_restoring_ids(edit)

    outcome, has_new_members = compute_outcome(), False
    for join in edit.proposal.added:
        if join.kind == DecisionKind.JOINED and join.origin == PENDING_ORIGIN:
            members = frozenset(member for record in join.records for member in edit.get_entity_members(record))
            if outcome.is_united(members):
                continue
            if not edit.proposal.find_cannot_links(edit.proposal.find_linked_records(members)):
                edit.proposal.add_decision(Decision(DecisionKind.MEMBERS, members, pair_index=join.pair_index))
                has_new_members = True
    return compute_outcome() if has_new_members else outcome


def _describe_verdict(edit: Edit, outcome: Outcome, verdict: _PairVerdict, pair: tuple[Identity, Identity]) -> str:
    if verdict.master is None:
        return f"{verdict.left} and {verdict.right} are not duplicates."
    members, entity_ids = edit.get_entity_members(pair[0]) | edit.get_entity_members(pair[1]), outcome.entity_ids
    message = f"Merged {verdict.left} and {verdict.right}, keeping {verdict.master}."
    if pair[1] in edit.get_entity_members(pair[0]):
        message = f"{verdict.left} and {verdict.right} shared an entity already"
        message += (
            f", and now stay so in later runs. {verdict.master} is now the master."
            if len(outcome.changes)
            else f" under {verdict.master}. Nothing changed, but that now stays so in later runs."
        )
    if excluded := [member for member in members if entity_ids[member] != entity_ids[pair[0]]]:
        message += f" Because of an earlier decision, the entity leaves out {format_references(excluded)}."
    return message


def _explain_shared_entity(edit: Edit, outcome: Outcome, left: Identity, right: Identity) -> str:
    linked_records = edit.proposal.find_linked_records([left])
    if right not in linked_records:
        rows = edit.head.find_records(build_identity_frame([left, right]))[ROW]
        matches = edit.head["scored_matches"].fetch_rows(rows.to_numpy(), "left", "right").filter("is_match")
        is_direct = (matches["left"].is_in(rows.implode()) & matches["right"].is_in(rows.implode())).any()
        if is_direct and edit.head.resolved_config.matcher.auto_merge:
            return "because they match"
        entity_id = outcome.entity_ids[left]
        linked_records = frozenset(record for record, other in outcome.entity_ids.items() if other == entity_id)
    links = [link for link in edit.proposal.find_by_kind(linked_records, *MUST_LINK_KINDS) if len(link.records) > 1]
    if not links:
        return "because they match its other members"
    link = max(links, key=lambda link: (len(link.records & {left, right}), link.precedence))
    reason = f'"{describe_decision(link)}"{edit.proposal.describe_provenance(link)}'
    return f"because of {reason}" if {left, right} <= link.records else f"through its other members. See {reason}"
