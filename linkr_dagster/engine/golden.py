"""The golden records table, and the provenance of each of its values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints, find_indices
from linkr_dagster.config.schemas import ENTITY, IDENTITY, RECORD_COUNT, STATUS
from linkr_dagster.engine.decisions import Decision, DecisionConstraints, Identity
from linkr_dagster.engine.fitting import FittedMatcher
from linkr_dagster.engine.name_checks import require_fields, require_sources, require_times
from linkr_dagster.engine.overrides import apply_decisions, find_active_overrides
from linkr_dagster.engine.protection import find_protected_records
from linkr_dagster.survivorship.golden import GoldenRecords, build_golden_records


@dataclass(frozen=True)
class Origin:
    # A strategy's name, `protected` for a protected record's value, or `override`.
    strategy: str
    # Empty for an override, and for a null.
    records: tuple[Identity, ...] = ()
    # The steward's action, for an override.
    action: int | None = None


def build_golden(
    fitted: FittedMatcher, records: pl.DataFrame, clusters: pl.DataFrame, decisions: Sequence[Decision] = ()
) -> pl.DataFrame:
    """Build the golden records of complete entities. `clusters` is in the order of `records`."""
    master_indices = find_master_indices(clusters)
    golden = _apply_survivorship(fitted, records, clusters, master_indices)
    record_counts = np.bincount(master_indices, minlength=len(master_indices))[golden.masters]
    system_columns = pl.DataFrame({ENTITY: clusters["entity"].gather(golden.masters), RECORD_COUNT: record_counts})
    table = system_columns.with_columns(pl.lit(None, pl.String).alias(STATUS), *golden.values.get_columns())
    if not decisions:
        return table
    return apply_decisions(
        table, DecisionConstraints(decisions, records), np.searchsorted(golden.masters, master_indices), golden
    )


def find_golden_origins(
    fitted: FittedMatcher, records: pl.DataFrame, clusters: pl.DataFrame, decisions: Sequence[Decision] = ()
) -> dict[str, Origin]:
    """Return the origin of each golden value of the single entity that `records` form."""
    golden = _apply_survivorship(fitted, records, clusters, find_master_indices(clusters))
    active_overrides = find_active_overrides(
        DecisionConstraints(decisions, records), np.zeros(len(records), np.int64), golden
    )
    origins = {}
    for name in golden.values.columns:
        if override := active_overrides.get((0, name)):
            origins[name] = Origin("override", action=override.origin)
            continue
        strategy = "protected" if golden.is_protected and golden.is_protected[name][0] else golden.strategies[name]
        contributors = records[IDENTITY][golden.origins[name]].rows() if golden.values[name][0] is not None else []
        origins[name] = Origin(strategy, tuple(contributors))
    return origins


def find_master_indices(clusters: pl.DataFrame) -> Ints:
    entity = clusters["entity"].to_numpy()
    masters = np.flatnonzero(clusters["is_master"].to_numpy())
    return masters[find_indices(entity, entity[masters])]


def _apply_survivorship(
    fitted: FittedMatcher, records: pl.DataFrame, clusters: pl.DataFrame, master_indices: Ints
) -> GoldenRecords:
    resolved_config, rules = fitted.resolved_config, fitted.resolved_config.matcher.golden
    for rule in rules:
        require_fields(resolved_config, [*rule.fields, rule.by])
        require_sources(resolved_config, rule.sources)
        if rule.strategy == "newest" and not rule.by:
            require_times(resolved_config, "the strategy newest", "by")
    scores, protected = clusters["score"].to_numpy(), find_protected_records(resolved_config, records)
    return build_golden_records(
        records,
        master_indices,
        resolved_config.columns,
        resolved_config.field_groups,
        fitted.placeholders,
        rules,
        scores,
        protected,
    )
