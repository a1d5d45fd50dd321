"""The review queue: pending pairs and decided pairs."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints, Pairs
from linkr_dagster.config.schemas import IDENTITY, KEY, ROW, SOURCE
from linkr_dagster.engine.decisions import DecisionConstraints, DecisionKind
from linkr_dagster.engine.review import select_review_pairs
from linkr_dagster.engine.scoring import Matches
from linkr_dagster.stewardship.entities import Member, read_members
from linkr_dagster.stewardship.references import format_reference
from linkr_dagster.stewardship.reused_keys import read_key_holders
from linkr_dagster.store.bulk.row_arrays import get_entity_by_row, get_identity_order
from linkr_dagster.store.ledger import Action
from linkr_dagster.store.results import Results
from linkr_dagster.store.versions import Version


@dataclass(frozen=True)
class Pair:
    left: Member
    right: Member
    score: float


@dataclass(frozen=True)
class Queue:
    total: int
    version: int
    pairs: list[Pair]


@dataclass(frozen=True)
class ReviewStatus:
    pending_count: int
    merged_count: int
    separated_count: int

    @property
    def decided_count(self) -> int:
        return self.merged_count + self.separated_count

    @property
    def indicator_color(self) -> Literal["green", "yellow", "red"]:
        return "green" if not self.pending_count else "yellow" if self.decided_count else "red"


@dataclass(frozen=True)
class DecidedPair:
    references: tuple[str, str]
    # None for a record that has since been deleted.
    records: tuple[Member | None, ...]
    verdict: str
    action: Action


def read_review_queue(results: Results, offset: int, limit: int) -> Queue:
    head = results.require_head()
    pending_pairs = _get_pending_pairs(results, head)
    page_rows = pending_pairs[offset : offset + limit]
    records = head["records"].fetch_rows(np.concatenate([page_rows["left"].to_numpy(), page_rows["right"].to_numpy()]))
    identity = {row: (source, key) for row, source, key in records[[ROW, *IDENTITY]].iter_rows()}
    members_by_identity = read_members(head, identity.values())
    pairs = [
        Pair(members_by_identity[identity[left]], members_by_identity[identity[right]], score)
        for left, right, score in page_rows.iter_rows()
    ]
    return Queue(len(pending_pairs), head.number, pairs)


def read_review_status(results: Results) -> ReviewStatus:
    counts = results.ledger.count_pair_decisions()
    return ReviewStatus(
        len(_get_pending_pairs(results, results.require_head())),
        counts[DecisionKind.JOINED],
        counts[DecisionKind.CANNOT_LINK],
    )


def list_decided_pairs(results: Results, kind: DecisionKind, offset: int, limit: int) -> list[DecidedPair]:
    """Return a page of the pair decisions of this `kind` that are still active, newest first."""
    decisions, entries = results.ledger.list_pair_decisions(kind, offset, limit), []
    actions = {origin: results.ledger.get_action(origin) for origin in {decision.origin for decision in decisions}}
    for decision in decisions:
        identity_by_reference, action = (
            {format_reference(identity): identity for identity in decision.identities},
            actions[decision.origin],
        )
        left, right, verdict = action.details["pairs"][decision.pair_index]
        if left in identity_by_reference and right in identity_by_reference:
            entries.append((identity_by_reference[left], identity_by_reference[right], verdict, action))
    members_by_identity = read_members(
        results.require_head(), {identity for entry in entries for identity in entry[:2]}
    )
    return [
        DecidedPair(
            (format_reference(left), format_reference(right)),
            (members_by_identity.get(left), members_by_identity.get(right)),
            verdict,
            action,
        )
        for left, right, verdict, action in entries
    ]


_pending_pairs_cache: dict[Hashable, tuple[Version, pl.DataFrame]] = {}
_cache_lock = threading.Lock()


def _get_pending_pairs(results: Results, head: Version) -> pl.DataFrame:
    """Return the rows and score of each pending pair. The result is cached for the latest `head` of each matcher."""
    with _cache_lock:
        if results.cache_key not in _pending_pairs_cache or _pending_pairs_cache[results.cache_key][0] != head:
            _pending_pairs_cache[results.cache_key] = head, _compute_pending_pairs(results, head)
        return _pending_pairs_cache[results.cache_key][1]


def _compute_pending_pairs(results: Results, head: Version) -> pl.DataFrame:
    entity, (rows, position) = get_entity_by_row(head), get_identity_order(head)
    stored_matches = head["scored_matches"].scan_cached("left", "right", "score")
    endpoint_entities = entity[stored_matches["left"].to_numpy()], entity[stored_matches["right"].to_numpy()]
    stored_matches = stored_matches.filter(endpoint_entities[0] != endpoint_entities[1])
    pairs = Pairs(position[stored_matches["left"].to_numpy()], position[stored_matches["right"].to_numpy()])
    cross_entity_matches = Matches(pairs, stored_matches["score"].to_numpy(), np.zeros(len(pairs), bool))[
        np.argsort(pairs.pack())
    ]
    pending_pairs = select_review_pairs(
        cross_entity_matches, entity[rows], _CannotLinkConstraints(results, head, entity, position)
    )
    return pl.DataFrame(
        {
            "left": rows[pending_pairs.pairs.left],
            "right": rows[pending_pairs.pairs.right],
            "score": pending_pairs.scores,
        }
    )


class _CannotLinkConstraints(DecisionConstraints):
    """Only the cannot-link constraints, read without the other decisions, of which a bulk action creates very many."""

    def __init__(self, results: Results, head: Version, entity: Ints, position: Ints) -> None:
        schema = {"decision": pl.Int64, SOURCE: pl.String, KEY: pl.String, "is_other": pl.Boolean}
        holders = read_key_holders(head, results.ledger)
        entries = [
            (decision, source, key, is_other)
            for decision, source, key, is_other, origin in results.ledger.list_cannot_link_records()
            if holders.find_absent_holder((source, key), origin) is None
        ]
        constrained_records = pl.DataFrame(entries, schema, orient="row")
        constrained_records = constrained_records.join(
            head.find_records(constrained_records)[[ROW, *IDENTITY]], on=IDENTITY
        )
        rows = constrained_records[ROW].to_numpy()
        sides = constrained_records.with_columns(entity=entity[rows], position=position[rows]).unique(
            ["decision", "is_other", "entity"]
        )
        self._pairs = sides.filter("is_other").join(sides.filter(~pl.col("is_other")), on="decision")

    def get_cannot_link_pairs(self) -> Pairs:
        return Pairs.from_unordered(self._pairs["position"].to_numpy(), self._pairs["position_right"].to_numpy())
