"""The effect of decisions on golden records: value overrides, and each entity's status."""

from collections import Counter
from typing import Literal

import polars as pl

from linkr_dagster.arrays import Ints
from linkr_dagster.config.schemas import RECORD_COUNT, STATUS
from linkr_dagster.engine.decisions import Decision, DecisionConstraints, DecisionKind, hash_overridden_value
from linkr_dagster.survivorship.golden import GoldenRecords

# `recheck` marks an entity that changed after a decision: it gained a record, or an overridden value's source changed.
# It also marks the entity of a reused key's new holder.
Status = Literal["confirmed", "ignored", "recheck"]


def find_active_overrides(
    constraints: DecisionConstraints, entity_indices: Ints, survivors: GoldenRecords
) -> dict[tuple[int, str], Decision]:
    """Return the active override for each (entity index, column). A protected record's value suspends an override."""
    overrides_by_cell = {
        (int(entity_indices[indices[0]]), override.column or ""): override
        for override, indices in constraints.select_decisions(DecisionKind.OVERRIDE)
    }
    return {
        (entity_index, column): override
        for (entity_index, column), override in overrides_by_cell.items()
        if not (
            column in survivors.is_protected
            and survivors.is_protected[column][entity_index]
            and survivors.values[column][entity_index]
        )
    }


def find_unconfirmed_holders(constraints: DecisionConstraints) -> list[tuple[int, Decision]]:
    """Return the index and the latest suspension of each new holder of a key that is not confirmed or ignored."""
    suspensions = {indices[0]: decision for decision, indices in constraints.select_decisions(DecisionKind.SUSPENDED)}
    if suspensions:
        for _, indices in constraints.select_decisions(DecisionKind.CONFIRMED, DecisionKind.IGNORED):
            for index in indices:
                suspensions.pop(index, None)
    return list(suspensions.items())


def apply_decisions(
    golden: pl.DataFrame, constraints: DecisionConstraints, entity_indices: Ints, survivors: GoldenRecords
) -> pl.DataFrame:
    """Apply overrides and statuses to `golden`. `entity_indices` maps each record to its row in `golden`."""
    statuses: dict[int, Status] = {}
    status_by_kind: dict[DecisionKind, Status] = {DecisionKind.CONFIRMED: "confirmed", DecisionKind.IGNORED: "ignored"}
    for kind, status in status_by_kind.items():
        covered_counts: dict[int, int] = {}
        for _, indices in constraints.select_decisions(kind):
            counts = Counter(entity_indices[indices].tolist())
            # Only protection splits a confirmed entity, and each resulting entity then needs a recheck.
            is_broken = kind == DecisionKind.CONFIRMED and len(counts) > 1
            for entity_index, count in counts.items():
                covered_counts[entity_index] = max(covered_counts.get(entity_index, 0), 0 if is_broken else count)
        for entity_index, count in covered_counts.items():
            statuses[entity_index] = (
                status if count == golden[RECORD_COUNT][entity_index] else statuses.get(entity_index, "recheck")
            )
    values: dict[str, dict[int, str | None]] = {}
    for (entity_index, column), override in find_active_overrides(constraints, entity_indices, survivors).items():
        if column in golden.columns:
            values.setdefault(column, {})[entity_index] = override.value
            computed = golden[column][entity_index]
            if (
                computed != override.value
                and hash_overridden_value(computed) != override.basis
                and statuses.get(entity_index) != "ignored"
            ):
                statuses[entity_index] = "recheck"
    for index, _ in find_unconfirmed_holders(constraints):
        statuses[int(entity_indices[index])] = "recheck"
    values[STATUS] = dict(statuses)
    return golden.with_columns(
        golden[column]
        .clone()
        .scatter(
            sorted(new_values),
            pl.Series([new_values[entity_index] for entity_index in sorted(new_values)], dtype=pl.String),
        )
        for column, new_values in values.items()
        if new_values
    )
