"""A matcher's audit trail and decisions. Both are append-only; a decision ends by revocation."""

import json
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl
import sqlalchemy as sa

from linkr_dagster.config.schemas import ROW
from linkr_dagster.engine.decisions import VERDICT_KINDS, Decision, DecisionKind, Identity
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import split_range
from linkr_dagster.store.schema import action_terms, actions, decision_records, decisions, earlier_ids, revocations

# Well within the number of parameters that SQLite and PostgreSQL take in one statement.
_MAX_KEYS_PER_QUERY = 10_000
_MAX_INTEGER = 2**31 - 1
EARLIER_IDS = pl.Schema({"action": pl.Int64, ROW: pl.Int64, "entity": pl.Int64, "is_master": pl.Boolean})


@dataclass(frozen=True)
class Action:
    id: int
    kind: str
    author: str
    made_at: float
    # The version that it published, if any.
    version: int | None
    undoes: int | None
    # Its records and their entities before and after, as references and ids. Never a record's values.
    details: Mapping[str, Any]


@dataclass(frozen=True)
class PendingAction:
    """An audit entry that is not stored yet, with the decisions that it adds and revokes."""

    kind: str
    author: str
    details: Mapping[str, Any]
    undoes: int | None = None
    added: Sequence[Decision] = ()
    revoked: Sequence[Decision] = ()


class Ledger:
    def __init__(self, matcher: str, engine: sa.Engine) -> None:
        self.matcher = matcher
        self._engine = engine

    def find_decisions(self, identities: Collection[Identity] | None) -> list[Decision]:
        """Return the active decisions that refer to one of `identities`, or all active decisions if it is None."""
        if identities is None:
            return self._query_decisions(_IS_ACTIVE)
        identity_set = set(identities)
        keys = sorted({key for _, key in identity_set})
        decisions_by_id: dict[int, Decision] = {}
        for chunk in split_range(len(keys), _MAX_KEYS_PER_QUERY):
            decision_ids = sa.select(decision_records.c.decision).where(decision_records.c.key.in_(keys[chunk]))
            decisions_by_id |= {
                decision.id: decision
                for decision in self._query_decisions(_IS_ACTIVE, decisions.c.id.in_(decision_ids))
            }
        return [decision for decision in decisions_by_id.values() if decision.identities & identity_set]

    @property
    def is_empty(self) -> bool:
        with self._engine.connect() as connection:
            return connection.scalar(sa.select(decisions.c.id).filter_by(matcher=self.matcher).limit(1)) is None

    def find_suspensions(self) -> list[Decision]:
        return self._query_decisions(_IS_ACTIVE, decisions.c.kind == DecisionKind.SUSPENDED)

    def find_added_decisions(self, action_id: int) -> list[Decision]:
        """Return the active decisions that `action_id` added, or that derive from one that it added."""
        return self._query_decisions(_IS_ACTIVE, _is_added_by(action_id))

    def find_stored_decisions(self, action_id: int) -> list[Decision]:
        """Return the decisions that `action_id` added, including those that have been revoked since."""
        return self._query_decisions(decisions.c.action == action_id)

    def find_revoking_action(self, action_id: int) -> Action | None:
        """Return the latest action that revoked a decision which `action_id` added or originated."""
        decision_ids = sa.select(decisions.c.id).where(_is_added_by(action_id))
        action_ids = sa.select(revocations.c.action).where(revocations.c.decision.in_(decision_ids))
        return next(iter(self._query_actions(actions.c.id.in_(action_ids), limit=1)), None)

    def find_revoked_decisions(self, action_id: int) -> list[Decision]:
        return self._query_decisions(decisions.c.id.in_(sa.select(revocations.c.decision).filter_by(action=action_id)))

    def find_decisions_changed_after(self, version: int) -> list[Decision]:
        """Return the decisions that were made or revoked after `version`."""
        later_action_ids = sa.select(actions.c.id).where(actions.c.matcher == self.matcher, actions.c.version > version)
        revoked = sa.select(revocations.c.decision).where(revocations.c.action.in_(later_action_ids))
        return self._query_decisions(decisions.c.action.in_(later_action_ids) | decisions.c.id.in_(revoked))

    def get_action(self, action_id: int) -> Action:
        for action in self._query_actions(actions.c.id == action_id) if 0 < action_id <= _MAX_INTEGER else ():
            return action
        raise LinkrError(t"{self.matcher!r} has no action {action_id}. Its history lists them.")

    def list_actions(
        self,
        author: str | None = None,
        kind: str | None = None,
        record: Identity | None = None,
        limit: int | None = None,
        *,
        before: int | None = None,
        version: int | None = None,
    ) -> list[Action]:
        """Return the matching actions, newest first, starting with the one that precedes `before`."""
        conditions = _build_action_filters(before, author=author, kind=kind, version=version)
        if record:
            decision_ids = sa.select(decision_records.c.decision).filter_by(source=record[0], key=record[1])
            added = sa.select(decisions.c.action).where(decisions.c.id.in_(decision_ids))
            revoked = sa.select(revocations.c.action).where(revocations.c.decision.in_(decision_ids))
            conditions.append(actions.c.id.in_(sa.union(added, revoked)))
        return self._query_actions(*conditions, limit=limit and min(limit, _MAX_INTEGER))

    def find_actions_by_terms(
        self,
        terms: Sequence[str],
        author: str | None = None,
        kind: str | None = None,
        limit: int | None = None,
        before: int | None = None,
    ) -> list[Action]:
        """Like `list_actions`, for the entries that have one of `terms`: record references and entity ids."""
        conditions, limit = _build_action_filters(before, author=author, kind=kind), limit and min(limit, _MAX_INTEGER)
        actions_by_id: dict[int, Action] = {}
        for chunk in split_range(len(terms), _MAX_KEYS_PER_QUERY):
            action_ids = sa.select(action_terms.c.action).where(action_terms.c.term.in_(terms[chunk]))
            matched_actions = self._query_actions(actions.c.id.in_(action_ids), *conditions, limit=limit)
            actions_by_id |= {action.id: action for action in matched_actions}
        return sorted(actions_by_id.values(), key=lambda action: -action.id)[:limit]

    def list_distinct_values(self, column: Literal["author", "kind"]) -> list[str]:
        """Return the distinct authors or kinds in the audit trail."""
        with self._engine.connect() as connection:
            return sorted(connection.scalars(sa.select(actions.c[column]).filter_by(matcher=self.matcher).distinct()))

    def list_cannot_link_records(self) -> list[tuple[int, str, str, bool, int]]:
        """Return each record of each active cannot-link decision, as (decision, source, key, is_other, origin)."""
        query = (
            sa.select(decision_records, decisions.c.origin)
            .join_from(decision_records, decisions)
            .filter_by(matcher=self.matcher, kind=DecisionKind.CANNOT_LINK)
        )
        with self._engine.connect() as connection:
            return [tuple(row) for row in connection.execute(query.where(_IS_ACTIVE))]

    def count_pair_decisions(self) -> dict[DecisionKind, int]:
        """Count the active verdicts on pairs, by kind."""
        query = self._select_pair_decisions(decisions.c.kind, sa.func.count()).group_by(decisions.c.kind)
        with self._engine.connect() as connection:
            return dict.fromkeys(VERDICT_KINDS, 0) | {
                DecisionKind(kind): count for kind, count in connection.execute(query)
            }

    def list_pair_decisions(self, kind: DecisionKind, offset: int, limit: int) -> list[Decision]:
        """Return one page of the active verdicts of `kind`, newest first."""
        query = (
            self._select_pair_decisions(decisions.c.id).where(decisions.c.kind == kind).order_by(decisions.c.id.desc())
        )
        page_ids = query.offset(min(offset, _MAX_INTEGER)).limit(limit).correlate(None)
        return sorted(self._query_decisions(decisions.c.id.in_(page_ids)), key=lambda decision: -decision.id)

    def find_active_undo(self, action_id: int) -> Action | None:
        """Return the undo of `action_id` that has not itself been undone, if any."""
        return self.find_active_undos([action_id]).get(action_id)

    def find_active_undos(self, action_ids: Sequence[int]) -> dict[int | None, Action]:
        """Return `find_active_undo` of each of `action_ids` that has one, with one query for each level of undos."""
        if not action_ids:
            return {}
        undos = self._query_actions(actions.c.undoes.in_(action_ids))
        undone_ids = self.find_active_undos([undo.id for undo in undos])
        return {undo.undoes: undo for undo in reversed(undos) if undo.id not in undone_ids}

    def record_action(
        self,
        connection: sa.Connection,
        kind: str,
        author: str,
        details: Mapping[str, Any],
        *,
        version: int | None = None,
        undoes: int | None = None,
        added: Sequence[Decision] = (),
        revoked: Sequence[Decision] = (),
    ) -> int:
        """Append an action in the caller's transaction, and return its id."""
        entry = {"kind": kind, "author": author, "details": details, "version": version, "undoes": undoes}
        insert = actions.insert().values(matcher=self.matcher, made_at=time.time(), **entry)
        action_id = connection.execute(insert.returning(actions.c.id)).scalar_one()
        _insert_action_terms(connection, action_id, details)
        if revoked:
            connection.execute(
                revocations.insert(), [{"decision": decision.id, "action": action_id} for decision in revoked]
            )
        if added:
            rows = [
                {
                    "matcher": self.matcher,
                    "action": action_id,
                    "kind": decision.kind.value,
                    "column": decision.column,
                    "value": decision.value,
                    "basis": decision.basis,
                    "pair_index": decision.pair_index,
                    "origin": action_id if decision.origin == PENDING_ORIGIN else decision.origin,
                }
                for decision in added
            ]
            ids = connection.scalars(decisions.insert().returning(decisions.c.id, sort_by_parameter_order=True), rows)
            record_rows = [
                {"decision": decision_id, "source": source, "key": key, "is_other": (source, key) in decision.others}
                for decision_id, decision in zip(ids.all(), added, strict=True)
                for source, key in decision.identities
            ]
            connection.execute(decision_records.insert(), record_rows)
        return action_id

    def append_action(self, connection: sa.Connection, action: PendingAction, version: int | None = None) -> int:
        """Store `action` in the caller's transaction, and return its id. `version` is the one that it published."""
        return self.record_action(
            connection,
            action.kind,
            action.author,
            action.details,
            version=version,
            undoes=action.undoes,
            added=action.added,
            revoked=action.revoked,
        )

    def insert_earlier_ids(self, connection: sa.Connection, action_id: int, clusters: pl.DataFrame) -> None:
        if len(clusters):
            rows = [
                {"action": action_id, "matcher": self.matcher, "row": row, "entity": entity, "is_master": is_master}
                for row, entity, is_master in clusters[[ROW, "entity", "is_master"]].iter_rows()
            ]
            connection.execute(earlier_ids.insert(), rows)

    def read_earlier_ids(self, rows: Sequence[int]) -> pl.DataFrame:
        """Return the entity of each of `rows` before each action that regrouped it, as `EARLIER_IDS`."""
        columns = [earlier_ids.c[name] for name in ("action", "row", "entity", "is_master")]
        query = sa.select(*columns).filter_by(matcher=self.matcher)
        with self._engine.connect() as connection:
            entries = [
                tuple(entry)
                for chunk in split_range(len(rows), _MAX_KEYS_PER_QUERY)
                for entry in connection.execute(query.where(earlier_ids.c.row.in_(rows[chunk])))
            ]
        return pl.DataFrame(entries, EARLIER_IDS, orient="row")

    def erase_record(self, connection: sa.Connection, record: Identity, values: Collection[str], author: str) -> None:
        """Remove `record`, and the `values` unique to it, from every entry: the only exception to append-only."""
        source, key = record
        decision_ids = sa.select(decision_records.c.decision).filter_by(source=source, key=key)
        folded_values = {value.strip().casefold() for value in values}
        override_values = connection.scalars(sa.select(decisions.c.value).filter_by(matcher=self.matcher).distinct())
        matching_values = [value for value in override_values if value and value.strip().casefold() in folded_values]
        is_erased_override = sa.and_(
            decisions.c.kind == DecisionKind.OVERRIDE,
            decisions.c.id.in_(decision_ids) | decisions.c.value.in_(matching_values),
        )
        revoked_overrides = self._query_decisions(_IS_ACTIVE, is_erased_override)
        matcher_decision_ids = sa.select(decisions.c.id).filter_by(matcher=self.matcher)
        # An override whose value is erased also loses its records, so that no undo can restore it.
        erased_ids = connection.scalars(matcher_decision_ids.where(is_erased_override)).all()
        connection.execute(decisions.update().where(decisions.c.id.in_(erased_ids)).values(value=None, basis=None))
        connection.execute(decision_records.delete().where(decision_records.c.decision.in_(erased_ids)))
        delete_record = decision_records.delete().filter_by(source=source, key=key)
        connection.execute(delete_record.where(decision_records.c.decision.in_(matcher_decision_ids)))
        reference_json, erased_json = json.dumps(f"{source}:{key}"), json.dumps(f"{source}:(erased)")
        for action in self.list_actions():
            if reference_json in (details := json.dumps(action.details)):
                redacted_details = json.loads(details.replace(reference_json, erased_json))
                update_action_details(connection, action.id, redacted_details)
        self.record_action(
            connection, "forget", author, {"records": [json.loads(erased_json)]}, revoked=revoked_overrides
        )

    def _select_pair_decisions(self, *columns: sa.ColumnElement[Any]) -> sa.Select[Any]:
        is_verdict = decisions.c.kind.in_(VERDICT_KINDS) & decisions.c.pair_index.is_not(None)
        return sa.select(*columns).where(decisions.c.matcher == self.matcher, is_verdict, _IS_ACTIVE)

    def _query_actions(self, *conditions: sa.ColumnElement[bool], limit: int | None = None) -> list[Action]:
        columns = [actions.c[name] for name in ("id", "kind", "author", "made_at", "version", "undoes", "details")]
        query = sa.select(*columns).where(actions.c.matcher == self.matcher, *conditions)
        with self._engine.connect() as connection:
            return [Action(*row) for row in connection.execute(query.order_by(actions.c.id.desc()).limit(limit))]

    def _query_decisions(self, *conditions: sa.ColumnElement[bool]) -> list[Decision]:
        decision_columns = [
            decisions.c[name] for name in ("kind", "column", "value", "basis", "origin", "id", "pair_index")
        ]
        record_columns = [decision_records.c[name] for name in ("source", "key", "is_other")]
        query = sa.select(*decision_columns, *record_columns).join_from(decisions, decision_records)
        sides: dict[tuple[Any, ...], tuple[set[Identity], set[Identity]]] = defaultdict(lambda: (set(), set()))
        with self._engine.connect() as connection:
            for *attributes, source, key, is_other in connection.execute(
                query.where(decisions.c.matcher == self.matcher, *conditions)
            ):
                sides[*attributes][is_other].add((source, key))
        return [
            Decision(DecisionKind(kind), frozenset(records), frozenset(others), *rest)
            for (kind, *rest), (records, others) in sides.items()
            if records
        ]


def _insert_action_terms(connection: sa.Connection, action_id: int, details: Mapping[str, Any]) -> None:
    terms = {term for side in ("before", "after") for entry in details.get(side, {}).items() for term in entry}
    if terms:
        connection.execute(action_terms.insert(), [{"action": action_id, "term": term} for term in terms])


def update_action_details(connection: sa.Connection, action_id: int, details: Mapping[str, Any]) -> None:
    """Replace the `details` of a stored action, and its index entries, for an erasure or a rename."""
    connection.execute(actions.update().filter_by(id=action_id).values(details=details))
    connection.execute(action_terms.delete().filter_by(action=action_id))
    _insert_action_terms(connection, action_id, details)


def _build_action_filters(before: int | None, **values: str | int | None) -> list[sa.ColumnElement[bool]]:
    conditions = [actions.c[name] == value for name, value in values.items() if value]
    return [*conditions, actions.c.id < min(before, _MAX_INTEGER)] if before else conditions


def _is_added_by(action_id: int) -> sa.ColumnElement[bool]:
    return (decisions.c.action == action_id) | (decisions.c.origin == action_id)


# The origin of a decision whose action is not stored yet. It outranks every stored one, as that action's id will.
PENDING_ORIGIN = 2**62
_IS_ACTIVE = ~sa.exists().where(revocations.c.decision == decisions.c.id)
