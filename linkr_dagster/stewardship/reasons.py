"""The per-field evidence for each member's score against its entity's master."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linkr_dagster.arrays import Pairs
from linkr_dagster.config.schemas import IDENTITY, ROW
from linkr_dagster.engine.decisions import build_identity_frame
from linkr_dagster.stewardship.entities import Member
from linkr_dagster.store.versions import Version


def explain_against_master(
    version: Version, master: Member, others: Sequence[Member]
) -> dict[str, dict[str, dict[str, Any]]]:
    """Return rows of the `EVIDENCE` schema, keyed by field and then by member reference."""
    if not others:
        return {}
    identities = [(member.source, member.id) for member in (master, *others)]
    standardized = version.read_sorted(
        "standardized", version.find_records(build_identity_frame(identities))[ROW].to_numpy()
    )
    index_by_identity = {identity: index for index, identity in enumerate(standardized[IDENTITY].rows())}
    indexes = np.array([index_by_identity[identity] for identity in identities])
    evidence_by_field: dict[str, dict[str, dict[str, Any]]] = {}
    for row in (
        version.bind_scorer(standardized)
        .compute_evidence(Pairs.from_unordered(indexes[1:], np.full(len(others), indexes[0])))
        .to_dicts()
    ):
        evidence_by_field.setdefault(row["field"], {})[others[row["pair"]].reference] = row
    return evidence_by_field
