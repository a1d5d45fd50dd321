"""Reading which decisions are suspended because a key passed to another holder."""

from linkr_dagster.engine.decisions import KeyHolders, build_identity_frame
from linkr_dagster.store.ledger import Ledger
from linkr_dagster.store.versions import Version


def read_key_holders(version: Version, ledger: Ledger) -> KeyHolders:
    suspensions = ledger.find_suspensions()
    identities = build_identity_frame({identity for suspension in suspensions for identity in suspension.records})
    return KeyHolders(suspensions, version.find_records(identities) if suspensions else identities)
