"""Pending changes to the active decisions, validated so that no two decisions contradict each other."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from string.templatelib import Template

from linkr_dagster.engine.decisions import MUST_LINK_KINDS, VERDICT_KINDS, Decision, DecisionKind, Identity, KeyHolders
from linkr_dagster.errors import LinkrError, Message
from linkr_dagster.stewardship.descriptions import describe_decision, format_action_time
from linkr_dagster.store.ledger import PENDING_ORIGIN, Ledger


class ContradictionError(LinkrError):
    """A decision that conflicts with an earlier one. Repeating the action with `supersede` replaces the earlier one."""

    def __init__(self, reason: Template) -> None:
        self.reason = Message.from_template(reason)
        super().__init__(t"{self.reason} Add --supersede to replace the earlier decision.")


class Proposal:
    """The ledger as it would be after one action.

    Validation includes deleted records, since their decisions apply again if the records are restored. An earlier
    holder of a reused key counts as such a record, under an alias that is never stored.
    """

    is_empty = False

    def __init__(self, ledger: Ledger, supersede: bool, holders: KeyHolders) -> None:
        self._holders = holders
        self._identity_by_alias: dict[Identity, Identity] = {}
        self._ledger = ledger
        self._supersede = supersede
        self._added: dict[Decision, None] = {}
        self._revoked: dict[Decision, None] = {}
        self._decisions_by_identity: dict[Identity, set[Decision]] = defaultdict(set)
        self._loaded: set[Identity] = set()

    @property
    def added(self) -> list[Decision]:
        return list(self._added)

    @property
    def revoked(self) -> list[Decision]:
        return list(self._revoked)

    def find_decisions(self, identities: Collection[Identity] | None) -> list[Decision]:
        if identities is None:
            return [
                *(candidate for candidate in self._ledger.find_decisions(None) if candidate not in self._revoked),
                *self._added,
            ]
        if missing := set(identities) - self._loaded:
            self._loaded |= missing
            for decision in self._ledger.find_decisions(missing):
                self._index_decision(decision)
        candidates = {decision for identity in identities for decision in self._decisions_by_identity.get(identity, ())}
        return sorted(
            filter(self._is_active, candidates),
            key=lambda candidate: (candidate.precedence, candidate.kind, min(candidate.records)),
        )

    def find_by_kind(self, identities: Collection[Identity], *kinds: DecisionKind) -> list[Decision]:
        """Return the decisions of `kinds` about `identities`, with aliases in place of earlier holders."""
        decisions = self.find_decisions([self._identity_by_alias.get(identity, identity) for identity in identities])
        aliased_decisions = (self._add_aliases(decision) for decision in decisions if decision.kind in kinds)
        identity_set = set(identities)
        return [decision for decision in aliased_decisions if not identity_set.isdisjoint(decision.identities)]

    def revoke_decision(self, decision: Decision) -> None:
        decision = self._remove_aliases(decision)
        if decision.id:
            self._revoked[decision] = None
        else:
            self._added.pop(decision, None)

    def find_verdicts(self, pair: frozenset[Identity]) -> list[Decision]:
        return [
            decision
            for decision in self.find_by_kind(pair, *VERDICT_KINDS)
            if decision.is_verdict and decision.identities == pair
        ]

    def withdraw_verdict(self, verdict: Decision) -> None:
        """Revoke `verdict` and the other decisions that belong to its pair."""
        for decision in self.find_by_kind(verdict.identities, *DecisionKind):
            if (decision.origin, decision.pair_index) == (verdict.origin, verdict.pair_index):
                self.revoke_decision(decision)

    def release_members(self, join: Decision) -> None:
        """Revoke the later `MEMBERS` decisions that link the records of `join`, which they only took over from it."""
        for decision in self.find_by_kind(join.records, DecisionKind.MEMBERS):
            if decision.origin >= join.origin and len(decision.records & join.records) > 1:
                self.revoke_decision(decision)

    def add_decision(self, decision: Decision, entity: Collection[Identity] = ()) -> None:
        """Add `decision`, or raise `ContradictionError`.

        A master or an override conflicts with others of its kind in `entity`, unless a pair's verdict chose them.
        A must-link that supersedes a split does so for all of `entity`.
        """
        decision = self._add_aliases(replace(decision, id=0, origin=decision.origin or PENDING_ORIGIN))
        if decision.is_verdict:
            for earlier in self.find_verdicts(decision.identities):
                self._supersede_decision(earlier, decision, ())
        if decision.kind in MUST_LINK_KINDS:
            self._resolve_must_link_conflicts(decision, frozenset(entity))
        elif decision.kind == DecisionKind.CANNOT_LINK:
            self._resolve_cannot_link_conflicts(decision)
        elif decision.kind in (DecisionKind.MASTER, DecisionKind.OVERRIDE):
            for earlier in self.find_by_kind({*entity, *decision.records}, decision.kind):
                is_repeat = earlier.value == decision.value if earlier.column else earlier.records == decision.records
                # Pairs' masters outrank and are outranked without revocation, so a reset leaves the others in place.
                is_retained = earlier.pair_index is not None or (is_repeat and decision.pair_index is not None)
                if earlier.column == decision.column and not is_retained:
                    self._supersede_decision(earlier, None if is_repeat else decision, ())
        self._append_decision(decision)

    def find_linked_records(
        self, records: Collection[Identity], excluded: frozenset[Identity] = frozenset()
    ) -> frozenset[Identity]:
        """Return `records` and all that must-links connect to them without passing through `excluded`."""
        component, frontier = set(records), set(records)
        while frontier:
            links = self.find_by_kind(frontier, *MUST_LINK_KINDS)
            frontier = {identity for decision in links for identity in decision.records} - component - excluded
            component |= frontier
        return frozenset(component)

    def find_cannot_links(self, records: frozenset[Identity]) -> list[Decision]:
        """Return the cannot-links that have one of `records` on each side."""
        return [
            decision
            for decision in self.find_by_kind(records, DecisionKind.CANNOT_LINK)
            if decision.records & records and decision.others & records
        ]

    def require_supersede(self, description: str, earlier_description: str, earlier: Decision) -> None:
        if not self._supersede:
            raise ContradictionError(
                t'"{description:record}" contradicts "{earlier_description:record}"{self.describe_provenance(earlier)}.'
            )

    def describe_provenance(self, decision: Decision) -> str:
        if decision.origin == PENDING_ORIGIN:
            return ", in the same action"
        action = self._ledger.get_action(decision.origin)
        return f", action {action.id} by {action.author} on {format_action_time(action)}"

    def _resolve_must_link_conflicts(self, decision: Decision, entity: frozenset[Identity]) -> None:
        component = self.find_linked_records(decision.records)
        for earlier in self.find_cannot_links(component):
            united = component | entity
            outside = replace(earlier, records=earlier.records - united)
            inside = replace(earlier, records=earlier.records & united, others=earlier.others - united)
            self._supersede_decision(
                earlier,
                decision,
                (remainder for remainder in (outside, inside) if remainder.records and remainder.others),
            )

    def _resolve_cannot_link_conflicts(self, decision: Decision) -> None:
        """Cut the links that lead from the records of `decision` to its others. Their remaining links stay."""
        if not self.find_linked_records(decision.records) & decision.others:
            return
        # Nobody decided a pair's members, so they yield first, and without `supersede`.
        for earlier in self.find_by_kind(decision.records, DecisionKind.MEMBERS):
            if earlier.pair_index is not None and earlier.records & decision.others:
                self._supersede_decision(
                    earlier, None, () if decision.is_verdict else _divide_link(earlier, decision.records)
                )
        other_side = self.find_linked_records(decision.others, excluded=decision.records)
        for earlier in self.find_by_kind(decision.records, *MUST_LINK_KINDS):
            if earlier.records & other_side:
                is_implicit = earlier.kind == DecisionKind.MEMBERS and earlier.pair_index is not None
                self._supersede_decision(
                    earlier, None if is_implicit else decision, _divide_link(earlier, decision.records)
                )

    def _supersede_decision(
        self, earlier: Decision, conflicting: Decision | None, remainders: Iterable[Decision]
    ) -> None:
        """Replace `earlier` by `remainders`. If `conflicting` is given, this needs `supersede`, or it raises."""
        if conflicting:
            self.require_supersede(describe_decision(conflicting), describe_decision(earlier), earlier)
        if earlier.is_verdict:
            self.withdraw_verdict(earlier)
        elif self._is_active(self._remove_aliases(earlier)):
            self.revoke_decision(earlier)
            for remainder in remainders:
                self._append_decision(replace(remainder, id=0))

    def _is_active(self, decision: Decision) -> bool:
        return decision not in self._revoked if decision.id else decision in self._added

    def _append_decision(self, decision: Decision) -> None:
        decision = self._remove_aliases(decision)
        self._added[decision] = None
        self._index_decision(decision)

    def _add_aliases(self, decision: Decision) -> Decision:
        def get_alias(identity: Identity) -> Identity:
            if (row := self._holders.find_absent_holder(identity, decision.origin)) is None:
                return identity
            alias = identity[0], f"{identity[1]} (earlier holder, row {row})"
            self._identity_by_alias[alias] = identity
            return alias

        return _map_identities(decision, get_alias)

    def _remove_aliases(self, decision: Decision) -> Decision:
        return _map_identities(decision, lambda identity: self._identity_by_alias.get(identity, identity))

    def _index_decision(self, decision: Decision) -> None:
        for identity in decision.identities:
            self._decisions_by_identity[identity].add(decision)


def _divide_link(link: Decision, records: frozenset[Identity]) -> list[Decision]:
    """Return what remains of `link` within `records`, and outside them."""
    min_size = 1 if link.kind == DecisionKind.CONFIRMED else 2
    partitions = link.records & records, link.records - records
    return [replace(link, records=partition) for partition in partitions if len(partition) >= min_size]


def _map_identities(decision: Decision, map_identity: Callable[[Identity], Identity]) -> Decision:
    records, others = (frozenset(map(map_identity, side)) for side in (decision.records, decision.others))
    return replace(decision, records=records, others=others)
