"""Golden records: one row for each entity, with the records that each value came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints
from linkr_dagster.config.survivorship import GoldenRule
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import select_executor
from linkr_dagster.registries import STRATEGIES
from linkr_dagster.survivorship.choice import CombinedValues, StrategyInput
from linkr_dagster.survivorship.values import (
    NO_PLACEHOLDERS,
    NULL,
    Placeholders,
    classify_values,
    select_with_index_names,
)


@dataclass(frozen=True)
class GoldenRecords:
    """A row for each entity, in the order of `masters`, which contains ascending positions."""

    masters: Ints
    values: pl.DataFrame
    # For each column, the positions that its values came from: one per entity, unless the strategy combines values.
    origins: dict[str, Ints]
    strategies: dict[str, str]
    # For each column, a mask of the entities whose protected master retained its value. Empty if no master is
    # protected.
    is_protected: dict[str, Bools]


def build_golden_records(
    records: pl.DataFrame,
    master: Ints,
    columns: Sequence[str],
    column_groups: Sequence[Sequence[str]],
    placeholders: Placeholders = NO_PLACEHOLDERS,
    rules: Sequence[GoldenRule] = (),
    scores: Floats | None = None,
    is_protected_record: Bools | None = None,
) -> GoldenRecords:
    """Build golden records from raw values. Each of the disjoint `column_groups` is taken from a single record.

    A protected master supplies each column, or column group, in which it has any value.
    """
    is_master = master == np.arange(len(records))
    masters, duplicates = np.flatnonzero(is_master), np.flatnonzero(~is_master)
    entity, duplicate_masters = (np.cumsum(is_master) - 1)[master], master[duplicates]
    values, value_grades = (
        select_with_index_names(records, columns).get_columns(),
        classify_values(records, columns, placeholders),
    )
    entity_layout = masters, entity, duplicates, duplicate_masters
    scores = np.ones(len(records)) if scores is None else scores

    golden_columns: dict[str, pl.Series] = {}
    origins: dict[str, Ints] = {}
    strategies: dict[str, str] = {}
    is_protected: dict[str, Bools] = {}

    def resolve_group(group: tuple[GoldenRule, list[int]]) -> None:
        rule, column_indices = group
        names = [columns[column_index] for column_index in column_indices]
        group_values = [values[column_index] for column_index in column_indices]
        strategy_input = StrategyInput(
            names, group_values, value_grades[column_indices], *entity_layout, rule, records, placeholders, scores
        )
        result = STRATEGIES[rule.strategy](strategy_input)
        if is_protected_record is not None:
            retains_master = is_protected_record[masters] & (strategy_input.grades[:, masters] != NULL).any(axis=0)
            is_protected.update(dict.fromkeys(names, retains_master))
            result = _retain_protected_values(strategy_input, result, retains_master)
        if not isinstance(result, CombinedValues):
            result = CombinedValues([column.gather(result) for column in group_values], [result] * len(group_values))
        golden_columns.update(zip(names, result.values, strict=True))
        origins.update(zip(names, result.origins, strict=True))
        strategies.update(dict.fromkeys(names, rule.strategy))

    groups = sorted(_group_columns(columns, column_groups, rules), key=lambda group: -len(group[1]))
    list(select_executor(len(records))(resolve_group, groups))
    return GoldenRecords(
        masters, pl.DataFrame({name: golden_columns[name] for name in columns}), origins, strategies, is_protected
    )


def _retain_protected_values(
    strategy_input: StrategyInput, result: Ints | CombinedValues, retains_master: Bools
) -> Ints | CombinedValues:
    if not isinstance(result, CombinedValues):
        return np.where(retains_master, strategy_input.masters, result)
    return CombinedValues(
        [
            column.gather(strategy_input.masters).zip_with(pl.Series(retains_master), combined)
            for column, combined in zip(strategy_input.values, result.values, strict=True)
        ],
        [
            np.r_[origins[~retains_master[strategy_input.entity[origins]]], strategy_input.masters[retains_master]]
            for origins in result.origins
        ],
    )


def _group_columns(
    columns: Sequence[str], column_groups: Sequence[Sequence[str]], rules: Sequence[GoldenRule]
) -> list[tuple[GoldenRule, list[int]]]:
    """Return (rule, indices in `columns`) for each rule's fields, each group's remaining columns, and each other
    column.
    """
    configured_names = [name for rule in rules for name in rule.fields]
    for name in configured_names:
        if configured_names.count(name) > 1:
            raise LinkrError(t"the `golden` rules name the field {name!r} twice.")
    default_rule, *extra_defaults = [rule for rule in rules if not rule.fields] or [GoldenRule()]
    if extra_defaults:
        raise LinkrError("only one `golden` rule may leave out `fields`.")
    group_keys = {name: group[0] for group in column_groups for name in group}
    groups: dict[str, list[int]] = {}
    for column_index, name in enumerate(columns):
        if name not in configured_names:
            groups.setdefault(group_keys.get(name, name), []).append(column_index)
    configured_groups = [(rule, [columns.index(name) for name in rule.fields]) for rule in rules if rule.fields]
    return configured_groups + [(default_rule, column_indices) for column_indices in groups.values()]
