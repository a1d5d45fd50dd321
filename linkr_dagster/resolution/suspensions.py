"""Suspending the decisions about a key when it passes to another holder."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from linkr_dagster.arrays import Ints
from linkr_dagster.config.schemas import IDENTITY, ROW
from linkr_dagster.engine.decisions import Decision, DecisionKind, Identity
from linkr_dagster.resolution.former_records import find_former_records
from linkr_dagster.resolution.reclustering import find_record_decisions
from linkr_dagster.store.ledger import PENDING_ORIGIN, Ledger, PendingAction
from linkr_dagster.store.versions import Version

SYSTEM_AUTHOR = "linkr"
# More reused keys than this come from a batch that a user released. Only those with decisions are then flagged.
_MAX_FLAGGED_KEYS = 100


@dataclass(frozen=True)
class SuspendingLedger:
    """The ledger as it will be once `suspensions` are stored."""

    ledger: Ledger
    suspensions: Sequence[Decision]

    @classmethod
    def from_versions(
        cls, ledger: Ledger, head: Version, version: Version, touched_rows: Ints | None
    ) -> SuspendingLedger:
        """Add a suspension for each key whose holder in `version` is not its latest holder in `head`."""
        earlier_holders = _find_earlier_holders(head, version, touched_rows)
        holder_rows = {(source, key): row for row, source, key in earlier_holders.iter_rows()}
        if len(holder_rows) > _MAX_FLAGGED_KEYS:
            decisions = find_record_decisions(ledger, earlier_holders)
            decided_identities = {identity for decision in decisions for identity in decision.identities}
            holder_rows = {identity: row for identity, row in holder_rows.items() if identity in decided_identities}
        suspensions = [
            Decision(DecisionKind.SUSPENDED, frozenset([identity]), basis=str(row), origin=PENDING_ORIGIN)
            for identity, row in sorted(holder_rows.items())
        ]
        return cls(ledger, suspensions)

    @property
    def is_empty(self) -> bool:
        return not self.suspensions and self.ledger.is_empty

    def find_decisions(self, identities: Collection[Identity] | None) -> list[Decision]:
        identity_set = None if identities is None else set(identities)
        return self.ledger.find_decisions(identities) + [
            suspension for suspension in self.suspensions if identity_set is None or suspension.records & identity_set
        ]

    def build_actions(self) -> list[PendingAction]:
        """Return one action for each suspension, so that a steward can undo each separately."""
        return [
            PendingAction("suspend", SYSTEM_AUTHOR, {"records": [f"{source}:{key}"]}, added=[suspension])
            for suspension in self.suspensions
            for source, key in suspension.records
        ]


def _find_earlier_holders(head: Version, version: Version, touched_rows: Ints | None) -> pl.DataFrame:
    """Return the row and identity of each latest holder in `head` whose key has another row in `version`."""
    columns = [ROW, *IDENTITY]
    if not head["records"].segments:
        return head["records"].scan_rows(IDENTITY)[columns]
    before, after = (
        state["records"].scan_rows(IDENTITY)
        if touched_rows is None
        else state["records"].fetch_rows(touched_rows)[columns]
        for state in (head, version)
    )
    added, removed = after.join(before, on=ROW, how="anti"), before.join(after, on=ROW, how="anti")
    holders = pl.concat([find_former_records(head, added)[columns], removed[columns]]).unique(IDENTITY, keep="last")
    return holders.join(added, on=IDENTITY, how="semi").join(added, on=ROW, how="anti")
