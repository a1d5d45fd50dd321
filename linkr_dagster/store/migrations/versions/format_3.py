"""Decisions that belong to one pair, and the entity ids that preceded each action.

Earlier formats stored *keep left* as a must-link over both whole entities. Such a row becomes the pair's `members`
decision, which clusters in the same way, and a `joined` decision about the pair alone is added with the same lifetime.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


@dataclass
class _StoredDecision:
    id: int
    matcher: str
    action: int
    origin: int
    kind: str
    revoked_by: int | None
    identities: dict[str, tuple[str, str]] = field(default_factory=dict)
    pair_index: int | None = None


def upgrade() -> None:
    op.add_column("linkr_decisions", sa.Column("pair_index", sa.Integer(), nullable=True))
    op.create_table(
        "linkr_earlier_ids",
        sa.Column("action", sa.Integer(), sa.ForeignKey("linkr_actions.id"), nullable=False),
        sa.Column("row", sa.BigInteger(), nullable=False),
        sa.Column("matcher", sa.Text(), nullable=False),
        sa.Column("entity", sa.BigInteger(), nullable=False),
        sa.Column("is_master", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("action", "row"),
    )
    op.create_index("ix_linkr_earlier_ids_row", "linkr_earlier_ids", ["row"])
    _PairMigration(op.get_bind()).migrate_decisions()


class _PairMigration:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        metadata = sa.MetaData()
        self._actions, self._decisions, self._records, self._revocations = (
            sa.Table(f"linkr_{name}", metadata, autoload_with=connection)
            for name in ("actions", "decisions", "decision_records", "revocations")
        )
        # For each matcher and pair, the active decisions of its latest verdict.
        self._active_verdicts: dict[tuple[str, frozenset[str]], list[_StoredDecision]] = {}
        suspended_keys = sa.select(self._records.c.source, self._records.c.key).join(self._decisions)
        self._reused_keys = {
            f"{source}:{key}" for source, key in connection.execute(suspended_keys.filter_by(kind="suspended"))
        }

    def migrate_decisions(self) -> None:
        query = sa.select(self._actions.c.id, self._actions.c.details).filter_by(kind="decide").order_by("id")
        for origin, details in self._connection.execute(query).all():
            for decisions in self._read_decisions(origin):
                self._assign_pairs(decisions, details.get("pairs", ()))
                for decision in decisions:
                    kind = "members" if decision.kind == "together" else decision.kind
                    update = self._decisions.update().filter_by(id=decision.id)
                    self._connection.execute(update.values(kind=kind, pair_index=decision.pair_index))

    def _read_decisions(self, origin: int) -> list[list[_StoredDecision]]:
        """Return the decisions of `origin`, grouped by the action that stored them. An undo stores them again."""
        decisions, records, revocations = self._decisions, self._records, self._revocations
        columns = [decisions.c[name] for name in ("id", "matcher", "action", "origin", "kind")]
        query = sa.select(*columns, revocations.c.action, records.c.source, records.c.key).select_from(
            decisions.join(records).outerjoin(revocations, revocations.c.decision == decisions.c.id)
        )
        groups: dict[int, dict[int, _StoredDecision]] = defaultdict(dict)
        for *values, source, key in self._connection.execute(
            query.where(decisions.c.origin == origin).order_by(decisions.c.id)
        ):
            decision = _StoredDecision(*values)
            groups[decision.action].setdefault(decision.id, decision).identities[f"{source}:{key}"] = source, key
        return [list(group.values()) for group in groups.values()]

    def _assign_pairs(self, decisions: list[_StoredDecision], pairs: Any) -> None:
        decisions_by_reference = defaultdict(list)
        for decision in decisions:
            for reference in decision.identities:
                decisions_by_reference[reference].append(decision)
        last_indexes = {frozenset(pair[:2]): index for index, pair in enumerate(pairs)}
        for pair, index in sorted(last_indexes.items(), key=lambda item: item[1]):
            left, right, verdict = pairs[index]
            kind = "apart" if verdict == "not-duplicates" else "together"
            candidates = [
                decision
                for decision in decisions_by_reference[left]
                if decision.kind == kind and right in decision.identities
            ]
            if kind == "together":
                for master in decisions_by_reference[left if verdict == "keep-left" else right]:
                    if master.kind == "master":
                        master.pair_index = index
            if not candidates or len(pair) < 2:
                continue
            decision = min(candidates, key=lambda row: (row.revoked_by is not None, row.pair_index is not None))
            if decision.pair_index is None:
                decision.pair_index = index
            verdict_decisions = [decision] if kind == "apart" else [self._insert_join(decision, pair, index), decision]
            if decision.revoked_by is None and pair.isdisjoint(self._reused_keys):
                self._revoke_repeated_verdict(pair, verdict_decisions)

    def _insert_join(self, members: _StoredDecision, pair: frozenset[str], pair_index: int) -> _StoredDecision:
        values = {"matcher": members.matcher, "action": members.action, "origin": members.origin, "kind": "joined"}
        insert = self._decisions.insert().values(pair_index=pair_index, **values).returning(self._decisions.c.id)
        join = _StoredDecision(
            self._connection.execute(insert).scalar_one(),
            members.matcher,
            members.action,
            members.origin,
            "joined",
            None,
            {reference: members.identities[reference] for reference in pair},
        )
        self._connection.execute(
            self._records.insert(),
            [
                {"decision": join.id, "source": source, "key": key, "is_other": False}
                for source, key in join.identities.values()
            ],
        )
        if members.revoked_by is not None:
            self._revoke_decision(join, members.revoked_by)
        return join

    def _revoke_repeated_verdict(self, pair: frozenset[str], decisions: list[_StoredDecision]) -> None:
        """Revoke what an earlier import of the same pair stored, where `decisions` imply it."""
        latest = decisions[-1]
        for earlier in self._active_verdicts.get((latest.matcher, pair), ()):
            is_implied = earlier.identities.keys() <= latest.identities.keys()
            if is_implied and earlier.revoked_by is None and earlier.origin != latest.origin:
                self._revoke_decision(earlier, latest.action)
        self._active_verdicts[latest.matcher, pair] = decisions

    def _revoke_decision(self, decision: _StoredDecision, action: int) -> None:
        decision.revoked_by = action
        self._connection.execute(self._revocations.insert().values(decision=decision.id, action=action))
