"""Stewards' decisions, and the constraints that they impose on one frame of records."""

import hashlib
from bisect import insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import pairwise, product

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints, Pairs, sort_distinct
from linkr_dagster.config.schemas import IDENTITY, KEY, ROW, SOURCE

type Identity = tuple[str, str]


class DecisionKind(StrEnum):
    """The values are stored in the catalog, so they cannot change."""

    MUST_LINK = "together"
    # Unites the entities that its records form without it. See `clustering.joins`.
    JOINED = "joined"
    # A must-link over the entities that a join united. It ends when a join that those entities relied on is withdrawn.
    MEMBERS = "members"
    CONFIRMED = "confirmed"
    CANNOT_LINK = "apart"
    MASTER = "master"
    OVERRIDE = "value"
    IGNORED = "ignored"
    # Made by a run, when a key passes to another holder. See `KeyHolders`.
    SUSPENDED = "suspended"


# The kinds whose records enter clustering as one unit.
_UNIT_KINDS = (DecisionKind.MUST_LINK, DecisionKind.MEMBERS, DecisionKind.CONFIRMED)
MUST_LINK_KINDS = (*_UNIT_KINDS, DecisionKind.JOINED)
# The kinds that hold the verdict on a pair.
VERDICT_KINDS = (DecisionKind.JOINED, DecisionKind.CANNOT_LINK)


@dataclass(frozen=True)
class Decision:
    """A statement about record identities. If a record is deleted, the statement still applies to the others.

    Decisions refer to sets rather than pairs, so that deleting one record of three leaves the other two linked.
    """

    kind: DecisionKind
    records: frozenset[Identity]
    # For `CANNOT_LINK`: none of `records` is the same entity as any of these.
    others: frozenset[Identity] = frozenset()
    # For `OVERRIDE`: the golden value, and a digest of the value that it overrode.
    # For `SUSPENDED`, `basis` is the row number of the key's earlier holder.
    column: str | None = None
    value: str | None = None
    basis: str | None = None
    # The action that first made this decision. Of two overrides in one entity, the later origin wins.
    origin: int = 0
    # 0 until it is stored.
    id: int = 0
    # For a decision that is part of the verdict on a pair, the index of that pair in the `pairs` of its origin.
    pair_index: int | None = None

    @property
    def is_verdict(self) -> bool:
        return self.pair_index is not None and self.kind in VERDICT_KINDS

    @property
    def precedence(self) -> tuple[int, int, bool, int]:
        """A sort key, lowest first. An undo stores a decision under a new `id`, so that only breaks ties."""
        return self.origin, self.pair_index or 0, self.kind == DecisionKind.MEMBERS, self.id

    @property
    def identities(self) -> frozenset[Identity]:
        return self.records | self.others


def build_identity_frame(identities: Iterable[Identity]) -> pl.DataFrame:
    return pl.DataFrame(list(identities), {SOURCE: pl.String, KEY: pl.String}, orient="row")


def hash_overridden_value(value: str | None) -> str:
    return hashlib.sha256((value or "").encode()).hexdigest()[:16]


class KeyHolders:
    """Which holder of a reused key each decision is about.

    A suspension assigns the decisions between it and the key's previous suspension to one row number. They apply only
    while the key has that row, so they resume without further bookkeeping when that holder returns.
    """

    def __init__(self, decisions: Iterable[Decision], records: pl.DataFrame) -> None:
        """`records` has the current row number of each suspended identity that exists."""
        self._suspensions: dict[Identity, list[tuple[int, int]]] = {}
        self._current_rows: dict[Identity, int] = {}
        for decision in decisions:
            if decision.kind == DecisionKind.SUSPENDED and decision.basis:
                insort(self._suspensions.setdefault(min(decision.records), []), (decision.origin, int(decision.basis)))
        if self._suspensions:
            located = records[[ROW, *IDENTITY]].join(build_identity_frame(self._suspensions), on=IDENTITY, how="semi")
            self._current_rows = {(source, key): row for row, source, key in located.iter_rows()}

    def find_absent_holder(self, identity: Identity, origin: int) -> int | None:
        """Return the row number that a decision from `origin` is about, or None if it applies to the current holder."""
        rows = (row for end_origin, row in self._suspensions.get(identity, ()) if origin < end_origin)
        row = next(rows, None)
        return None if row == self._current_rows.get(identity) else row

    def drop_absent_holders(self, decision: Decision) -> Decision:
        """Return `decision` without the identities for which it is suspended.

        A suspension itself retains its identity unless the key's first holder has it again.
        """
        if not self._suspensions or self._suspensions.keys().isdisjoint(decision.identities):
            return decision
        if decision.kind == DecisionKind.SUSPENDED:
            has_first_holder = self.find_absent_holder(min(decision.records), 0) is None
            return replace(decision, records=frozenset()) if has_first_holder else decision
        records, others = (
            frozenset(identity for identity in side if self.find_absent_holder(identity, decision.origin) is None)
            for side in (decision.records, decision.others)
        )
        return replace(decision, records=records, others=others)


class DecisionConstraints:
    """Decisions whose identities are resolved to indices into `records`."""

    def __init__(self, decisions: Sequence[Decision], records: pl.DataFrame) -> None:
        self._record_count = len(records)
        decisions = list(map(KeyHolders(decisions, records).drop_absent_holders, decisions))
        self._decisions = sorted(decisions, key=lambda decision: decision.precedence)
        self._index_by_identity: dict[Identity, int] = {}
        if decisions:
            identities = build_identity_frame({identity for decision in decisions for identity in decision.identities})
            indexed_identities = records[IDENTITY].with_row_index().join(identities, on=IDENTITY, how="semi")
            self._index_by_identity = {(source, key): index for index, source, key in indexed_identities.iter_rows()}

    def select_decisions(self, *kinds: DecisionKind) -> list[tuple[Decision, list[int]]]:
        """Return the decisions of `kinds` that have a record in the frame, earliest first, each with its indices."""
        located_decisions = (
            (decision, self._find_indices(decision.records)) for decision in self._decisions if decision.kind in kinds
        )
        return [(decision, indices) for decision, indices in located_decisions if indices]

    def get_must_link_pairs(self) -> Pairs:
        """Return the pairs that must share an entity: those of `get_unit_pairs` and of `get_join_pairs`."""
        return self._chain_records(*MUST_LINK_KINDS)

    def get_unit_pairs(self) -> Pairs:
        return self._chain_records(*_UNIT_KINDS)

    def get_join_pairs(self) -> Pairs:
        return self._chain_records(DecisionKind.JOINED)

    def get_cannot_link_pairs(self) -> Pairs:
        # Linked records share one representative, so that two halves of a large entity yield a single pair.
        representatives = {index: indices[0] for _, indices in self.select_decisions(*_UNIT_KINDS) for index in indices}
        return _build_pairs(
            pair
            for decision, indices in self.select_decisions(DecisionKind.CANNOT_LINK)
            for pair in product(
                {representatives.get(index, index) for index in indices},
                {representatives.get(index, index) for index in self._find_indices(decision.others)},
            )
        )

    def get_labelled_pairs(self) -> list[tuple[bool, list[int], list[int]]]:
        """Return (is_match, left indices, right indices) for each must-link or cannot-link decision."""
        # A verdict says nothing about the other members of its two entities.
        must_link_labels = [
            (True, indices, indices)
            for decision, indices in self.select_decisions(*MUST_LINK_KINDS)
            if decision.is_verdict or decision.pair_index is None
        ]
        return must_link_labels + [
            (False, indices, self._find_indices(decision.others))
            for decision, indices in self.select_decisions(DecisionKind.CANNOT_LINK)
        ]

    def rank_masters(self) -> Ints | None:
        """Return each record's rank by how recently it was made master, with 0 for never; None if no record was."""
        if not (master_decisions := self.select_decisions(DecisionKind.MASTER)):
            return None
        ranks = np.zeros(self._record_count, np.int64)
        for rank, (_, indices) in enumerate(master_decisions, 1):
            ranks[indices] = rank
        return ranks

    def _chain_records(self, *kinds: DecisionKind) -> Pairs:
        return _build_pairs(pair for _, indices in self.select_decisions(*kinds) for pair in pairwise(indices))

    def _find_indices(self, identities: frozenset[Identity]) -> list[int]:
        return sorted(
            self._index_by_identity[identity] for identity in identities if identity in self._index_by_identity
        )


def _build_pairs(pairs: Iterable[tuple[int, int]]) -> Pairs:
    pair_array = np.array(list(pairs), np.int64).reshape(-1, 2)
    return Pairs.unpack(sort_distinct(Pairs.from_unordered(pair_array[:, 0], pair_array[:, 1]).pack()))
