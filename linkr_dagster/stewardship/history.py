"""Filtering the audit trail, and adding names and values to its entries.

The audit trail stores no record values. They are read from decisions and retained versions, which an erasure covers.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np

from linkr_dagster.clustering.ids import format_id, parse_id
from linkr_dagster.config.schemas import IDENTITY
from linkr_dagster.engine.decisions import DecisionKind, Identity, hash_overridden_value
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.errors import LinkrError
from linkr_dagster.stewardship.descriptions import list_action_records
from linkr_dagster.stewardship.entities import read_entities, read_member_rows, read_members
from linkr_dagster.stewardship.references import format_reference, parse_reference
from linkr_dagster.store.bulk.tables import fetch_rows_from_tables
from linkr_dagster.store.ledger import Action
from linkr_dagster.store.results import Results
from linkr_dagster.store.versions import Version

MAX_LISTED_RECORDS = 4
_MAX_COMPARED_ENTITIES = 4
_MAX_QUERIED_MEMBERS = 50
_ACTIONS_PER_BATCH = 100
_STATUS_KINDS = ("confirm", "unconfirm", "ignore")


@dataclass(frozen=True)
class ValueChange:
    # The entity that had the value `before`.
    entity_id: str
    column: str
    before: str | None
    after: str | None
    # False for a value that no retained version, decision or record has.
    is_before_known: bool = True
    is_after_known: bool = True
    # The entity that has the value `after`, if that is not `entity_id`.
    successor_id: str | None = None

    @property
    def entity_label(self) -> str:
        return f"{self.entity_id} to {self.successor_id}" if self.successor_id else self.entity_id

    def swap_sides(self) -> ValueChange:
        return ValueChange(
            self.entity_id, self.column, self.after, self.before, self.is_after_known, self.is_before_known
        )


@dataclass(frozen=True)
class HistoryEntry:
    action: Action
    # The name of each of the action's first `MAX_LISTED_RECORDS` references. It is empty if the record is gone.
    names: dict[str, str]
    # The changes to golden values, or None if the versions that had them have expired.
    changes: list[ValueChange] | None

    @property
    def has_several_entities(self) -> bool:
        details = self.action.details
        return len({*details.get("before", {}).values(), *details.get("after", {}).values()}) > 1


def find_actions(
    results: Results,
    subject: str | None = None,
    author: str | None = None,
    kind: str | None = None,
    limit: int | None = None,
    before: int | None = None,
) -> list[Action]:
    """Return the matching actions, newest first. `subject` is SOURCE:ID, or a current or retired entity id."""
    ledger = results.ledger
    if not subject:
        return ledger.list_actions(author, kind, None, limit, before=before)
    head = results.require_head()
    if not re.fullmatch(r"\s*[Ee][0-9][^:]*", subject):
        identity = parse_reference(subject, head.resolved_config.sources)
        return ledger.list_actions(author, kind, identity, limit, before=before)
    entity_ids = _follow_redirects(head, parse_id(subject.strip()))
    members = read_member_rows(head, np.array(entity_ids[-1:]))[IDENTITY].rows()
    terms = [*map(format_id, entity_ids), *map(format_reference, members)]
    actions = {action.id: action for action in ledger.find_actions_by_terms(terms, author, kind, limit, before)}
    # The entry of a bulk action lists only its first records, but its decisions list all.
    for identity in members[:_MAX_QUERIED_MEMBERS]:
        actions |= {action.id: action for action in ledger.list_actions(author, kind, identity, limit, before=before)}
    is_known = members or actions or len(head["redirects"].fetch_rows(np.array(entity_ids[:1])))
    if not is_known and not ledger.find_actions_by_terms(terms, limit=1):
        raise LinkrError(t"there is no entity {subject}.")
    return sorted(actions.values(), key=lambda action: -action.id)[:limit]


def build_history_entries(results: Results, actions: Sequence[Action]) -> list[HistoryEntry]:
    if not actions:
        return []
    head = results.require_head()
    listed = {action.id: list_action_records(action)[:MAX_LISTED_RECORDS] for action in actions}
    members = read_members(head, {split_reference(text) for references in listed.values() for text in references})
    name_columns, reader = _select_name_columns(head.resolved_config), _ChangeReader(results, head)
    suspended_at: dict[Identity, int] = {}
    for suspension in sorted(results.ledger.find_suspensions(), key=lambda decision: decision.origin):
        suspended_at |= dict.fromkeys(suspension.records, suspension.origin)

    def get_name(action: Action, identity: Identity) -> str:
        # An action that precedes the reuse of a key was about the key's earlier holder.
        if identity not in members or action.id < suspended_at.get(identity, 0):
            return ""
        return " ".join(filter(None, map(members[identity].values.get, name_columns)))

    return [
        HistoryEntry(action, {text: get_name(action, split_reference(text)) for text in listed[action.id]}, changes)
        for batch in batched(actions, _ACTIONS_PER_BATCH, strict=False)
        for action, changes in zip(batch, reader.read_changes(batch), strict=True)
    ]


def split_reference(reference: str) -> Identity:
    """Split a `reference` from the audit trail, whose source may have left the matcher since."""
    source, _, key = reference.partition(":")
    return source, key


class _ChangeReader:
    def __init__(self, results: Results, head: Version) -> None:
        self._results, self._ledger, self._head = results, results.ledger, head

    def read_changes(self, actions: Sequence[Action]) -> list[list[ValueChange] | None]:
        id_pairs = [_list_compared_ids(action) for action in actions]
        ids_by_version: dict[int, set[int]] = defaultdict(set)
        for action, pairs in zip(actions, id_pairs, strict=True):
            for before_id, after_id in pairs:
                ids_by_version[(action.version or 0) - 1].add(parse_id(before_id))
                ids_by_version[action.version or 0].add(parse_id(after_id))
        versions = self._results.read_versions(list(ids_by_version))
        requests = [(version["golden_records"], ids_by_version[number]) for number, version in versions.items()]
        rows = dict(zip(versions, fetch_rows_from_tables(requests), strict=True))

        def compute_changes(action: Action, pairs: Sequence[tuple[str, str]]) -> list[ValueChange] | None:
            if not pairs or not (number := action.version):
                return []
            if number not in rows or number - 1 not in rows:
                return self._derive_override_changes(action)
            return _compare_golden_rows(rows[number - 1], rows[number], pairs, action, versions[number].resolved_config)

        return list(map(compute_changes, actions, id_pairs, strict=True))

    def _derive_override_changes(self, action: Action) -> list[ValueChange] | None:
        """Return the change that an override or its undo made, from decisions alone. For other actions, None."""
        ledger = self._ledger
        if action.undoes:
            changes = self._derive_override_changes(ledger.get_action(action.undoes))
            return changes and [change.swap_sides() for change in changes]
        if action.kind != "override":
            return None
        reference, column = action.details["records"][0], action.details["column"]
        identity = split_reference(reference)
        overrides = (
            decision for decision in ledger.find_stored_decisions(action.id) if decision.kind == DecisionKind.OVERRIDE
        )
        if (override := next(overrides, None)) is None:
            return None
        change = ValueChange(action.details["before"].get(reference, ""), column, None, override.value)
        for decision in ledger.find_revoked_decisions(action.id):
            if decision.kind == DecisionKind.OVERRIDE and decision.column == column:
                return [replace(change, before=decision.value)]
        # An override stores a digest of the value that it replaced, which identifies it among the members' values.
        for value in (None, *self._list_member_values(identity, column)):
            if hash_overridden_value(value) == override.basis:
                return [replace(change, before=value)]
        return [replace(change, is_before_known=False)]

    def _list_member_values(self, identity: Identity, column: str) -> list[str | None]:
        entity_ids = [parse_id(member.entity_id) for member in read_members(self._head, [identity]).values()]
        entities = read_entities(self._head, np.array(entity_ids), _MAX_QUERIED_MEMBERS) if entity_ids else []
        return [member.values.get(column) for entity in entities for member in entity.members]


def _list_compared_ids(action: Action) -> list[tuple[str, str]]:
    """Return the (before, after) entity ids whose golden values the entry of `action` compares."""
    before_ids, after_ids = (action.details.get(side, {}) for side in ("before", "after"))
    if not action.version or (action.kind in _STATUS_KINDS and before_ids == after_ids):
        return []
    id_pairs = {(before_ids[record], after_ids[record]) for record in before_ids if record in after_ids}
    return sorted(id_pairs)[:_MAX_COMPARED_ENTITIES]


def _compare_golden_rows(
    before_rows: Mapping[int, Mapping[str, Any]],
    after_rows: Mapping[int, Mapping[str, Any]],
    id_pairs: Sequence[tuple[str, str]],
    action: Action,
    config: ResolvedConfig,
) -> list[ValueChange]:
    # An override may set a metadata column. For a regrouping, those always differ.
    is_regrouping = action.details["before"] != action.details["after"]
    columns = config.content_columns if is_regrouping else config.columns
    return [
        ValueChange(
            before_id,
            column,
            before.get(column),
            after.get(column),
            successor_id=None if after_id == before_id else after_id,
        )
        for before_id, after_id in id_pairs
        if (before := before_rows.get(parse_id(before_id))) and (after := after_rows.get(parse_id(after_id)))
        for column in columns
        if before.get(column) != after.get(column)
    ]


def _select_name_columns(config: ResolvedConfig) -> list[str]:
    """Return the columns of a person's name, else of an organisation's, else the first content column."""
    column_by_type = {field.semantic_type: field.name for field in reversed(config.fields)}
    for semantic_types in (("given_name", "family_name"), ("full_name",), ("organisation_name",)):
        if columns := [column_by_type[name] for name in semantic_types if name in column_by_type]:
            return columns
    return config.content_columns[:1]


def _follow_redirects(head: Version, entity_id: int) -> list[int]:
    """Return `entity_id`, and its successors up to the one that is current or was deleted."""
    entity_ids = [entity_id]
    while head["golden_records"].fetch_rows(last_id := np.array(entity_ids[-1:])).is_empty():
        if not (successors := head["redirects"].fetch_rows(last_id)["successor"].drop_nulls().to_list()):
            break
        entity_ids += successors
    return entity_ids
