"""One steward action, from reading the published version to publishing the next."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from string.templatelib import Template
from typing import Any

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints
from linkr_dagster.clustering.changes import count_changes
from linkr_dagster.clustering.ids import format_id
from linkr_dagster.config.schemas import IDENTITY, ROW
from linkr_dagster.engine.decisions import Decision, Identity, build_identity_frame
from linkr_dagster.errors import LinkrError
from linkr_dagster.resolution.earlier_ids import EarlierIds, select_regrouped_rows
from linkr_dagster.resolution.reclustering import find_affected_rows, recompute_entities
from linkr_dagster.stewardship.conflicts import check_unchanged
from linkr_dagster.stewardship.entities import read_member_rows, resolve_references
from linkr_dagster.stewardship.proposals import Proposal
from linkr_dagster.stewardship.protection import check_protection
from linkr_dagster.stewardship.references import format_reference
from linkr_dagster.stewardship.reused_keys import read_key_holders
from linkr_dagster.store.ledger import PENDING_ORIGIN, PendingAction
from linkr_dagster.store.results import Results
from linkr_dagster.store.versions import Version

# The maximum number of records in an audit entry. The decisions themselves list all of them.
_MAX_AUDITED_RECORDS = 200


@dataclass(frozen=True)
class Receipt:
    action: int
    version: int
    changes: dict[str, int]
    # The resulting entity of each record that the action referred to.
    entities: dict[str, str]
    # The result, in a sentence or two.
    message: str


class NoChangeError(LinkrError):
    """The action would change nothing, so it is not recorded."""


@dataclass(frozen=True)
class Outcome:
    """The unpublished result of a proposal. The frames cover the affected records, sorted by identity."""

    version: Version
    changes: pl.DataFrame
    records: pl.DataFrame
    # Each record's identity and its `clusters` row, in the head and in `version`.
    before: pl.DataFrame
    after: pl.DataFrame

    @cached_property
    def entity_ids(self) -> dict[Identity, str]:
        return _map_entity_ids(self.after)

    @cached_property
    def _master_by_entity_id(self) -> dict[str, Identity]:
        return {self.entity_ids[master]: master for master in self.after.filter("is_master")[IDENTITY].rows()}

    def get_master(self, record: Identity) -> Identity:
        return self._master_by_entity_id[self.entity_ids[record]]

    def is_united(self, records: Collection[Identity]) -> bool:
        return len({self.entity_ids[record] for record in records if record in self.entity_ids}) <= 1


class Edit:
    """One action in progress. The caller holds the matcher's head lock."""

    def __init__(
        self, results: Results, author: str, references: Sequence[str], supersede: bool, seen_version: int | None = None
    ) -> None:
        self.results = results
        self.author = author
        self.head = results.require_head()
        self.proposal = Proposal(results.ledger, supersede, read_key_holders(self.head, results.ledger))
        identities, self._entity_by_record = resolve_references(self.head, references)
        if seen_version is not None:
            check_unchanged(results, seen_version, np.array(list(self._entity_by_record.values()), np.int64))
        self.identity_by_reference = dict(zip(references, identities, strict=True))
        self.identities = list(self._entity_by_record)
        member_table = read_member_rows(self.head, np.array(list(self._entity_by_record.values()), np.int64))
        self._members_by_entity: dict[int, set[Identity]] = {
            entity: set() for entity in self._entity_by_record.values()
        }
        for source, key, entity in member_table[[*IDENTITY, "entity"]].iter_rows():
            self._members_by_entity[entity].add((source, key))
        # Prefetching avoids one query for each decision of a bulk action.
        self.proposal.find_decisions([identity for entity in self._members_by_entity.values() for identity in entity])

    def get_entity_members(self, record: Identity) -> frozenset[Identity]:
        return frozenset(self._members_by_entity[self._entity_by_record[record]])

    def group_by_entity(
        self, records: Sequence[Identity] | None = None
    ) -> list[tuple[frozenset[Identity], list[Identity]]]:
        """Group `records` by entity, and return each entity's members with its group. The default is the action's
        records.
        """
        records_by_entity: dict[int, list[Identity]] = {}
        for record in self.identities if records is None else records:
            records_by_entity.setdefault(self._entity_by_record[record], []).append(record)
        return [(self.get_entity_members(records[0]), records) for records in records_by_entity.values()]

    def find_rows(self) -> Ints:
        """Return the rows of every component that the proposed decisions affect."""
        identities = build_identity_frame(self._list_decided_records())
        return find_affected_rows(
            self.head, self.head, self.head.find_records(identities)[ROW].to_numpy(), self.proposal
        )

    def compute_outcome(self, earlier_ids: EarlierIds | None = None) -> Outcome:
        """Recluster the affected records exactly as a run would, so that the next run changes nothing."""
        head, rows = self.head, self.find_rows()
        version, changes = recompute_entities(head, head, rows, self.proposal, earlier_ids=earlier_ids)
        records = head["records"].fetch_rows(rows).sort(IDENTITY)
        before, after = (
            records[[ROW, *IDENTITY]].join(state["clusters"].fetch_rows(rows), on=ROW, maintain_order="left")
            for state in (head, version)
        )
        return Outcome(version, changes, records, before, after)

    def require_change(self, reason: Template | str) -> None:
        if not self.proposal.added and not self.proposal.revoked:
            raise NoChangeError(reason)

    def publish_action(
        self, kind: str, message: str, outcome: Outcome | None = None, undoes: int | None = None, **details: Any
    ) -> Receipt:
        """Publish `outcome`, by default that of the proposal. `message` describes the result to the steward."""
        head, added, revoked = self.head, self.proposal.added, self.proposal.revoked
        outcome = outcome or self.compute_outcome()
        if not undoes and outcome.changes.is_empty() and _strip_provenance(added) == _strip_provenance(revoked):
            raise NoChangeError("that is decided already, so nothing would change.")
        # The remainder of a superseded decision is not this steward's input, so protection overrides it with no error.
        check_protection(
            outcome.version,
            outcome.records,
            [decision for decision in added if undoes or decision.origin == PENDING_ORIGIN],
        )
        before, after = _map_entity_ids(outcome.before), outcome.entity_ids
        decided_records = self._list_decided_records()
        audited_records = [record for record in before if record in decided_records or before[record] != after[record]][
            :_MAX_AUDITED_RECORDS
        ]
        details |= {
            "records": [format_reference(record) for record in self.identities[:_MAX_AUDITED_RECORDS]],
            "before": {format_reference(record): before[record] for record in audited_records},
            "after": {format_reference(record): after[record] for record in audited_records},
        }
        action = PendingAction(kind, self.author, details, undoes, added, revoked)
        regrouped = select_regrouped_rows(outcome.before, outcome.after)
        action_id = self.results.publish_action(head, outcome.version, outcome.changes, action, regrouped)
        entities = {format_reference(record): after[record] for record in self.identities if record in after}
        return Receipt(action_id, head.number + 1, count_changes(outcome.changes), entities, message)

    def _list_decided_records(self) -> set[Identity]:
        decisions = (*self.proposal.added, *self.proposal.revoked)
        return {identity for decision in decisions for identity in decision.identities}


def _strip_provenance(decisions: Sequence[Decision]) -> set[Decision]:
    return {replace(decision, id=0, origin=0) for decision in decisions}


def _map_entity_ids(clusters: pl.DataFrame) -> dict[Identity, str]:
    return {(source, key): format_id(entity) for source, key, entity in clusters[[*IDENTITY, "entity"]].iter_rows()}
