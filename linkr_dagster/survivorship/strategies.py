"""Survivorship strategies. Most select, for each entity, the record that supplies a column group."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints
from linkr_dagster.config.schemas import CHANGED_AT
from linkr_dagster.registries import STRATEGIES
from linkr_dagster.survivorship.choice import Strategy, StrategyInput
from linkr_dagster.survivorship.combining import Member, join_distinct_values, sum_values, wrap_user_strategy
from linkr_dagster.survivorship.ordering import rank_column, rank_sources, rank_times, rank_values
from linkr_dagster.survivorship.values import (
    PLACEHOLDER,
    REAL,
    find_best_positions,
    find_max_indices,
    find_min_positions,
)


def register_strategy(name: str, function: Callable[[Sequence[Member]], Any]) -> None:
    """Register `function`, which maps an entity's members, with the master first, to its golden value."""
    STRATEGIES.add_entry(name, wrap_user_strategy(name, function), is_user_defined=True)


def fill_nulls(strategy_input: StrategyInput) -> Ints:
    """Select the master, unless a member agrees with all the master's values and has additional ones.

    Among such members the most complete wins, then the most frequent values, then the smallest position. A placeholder
    ranks below any real value but above null, because it is only a suspected placeholder.
    """
    is_real_by_column = strategy_input.grades == REAL
    weight = len(strategy_input.values) + 1
    completeness = is_real_by_column.sum(axis=0, dtype=np.int32) * weight + (strategy_input.grades == PLACEHOLDER).sum(
        axis=0, dtype=np.int32
    )
    is_more_complete = completeness[strategy_input.duplicates] > completeness[strategy_input.duplicate_masters]
    donors, masters = strategy_input.duplicates[is_more_complete], strategy_input.duplicate_masters[is_more_complete]
    for values, is_real in zip(strategy_input.values, is_real_by_column, strict=True):
        is_consistent = ~is_real[masters]
        if not is_consistent.all():
            compared_indices = np.flatnonzero(~is_consistent)
            is_consistent[compared_indices] = _is_equal_ignoring_case(
                values.gather(donors[compared_indices]), values.gather(masters[compared_indices])
            ).to_numpy()
            donors, masters = donors[is_consistent], masters[is_consistent]
    if not len(donors):
        return strategy_input.masters

    entity_count = len(strategy_input.masters)
    donors = donors[find_max_indices(strategy_input.entity[donors], completeness[donors], entity_count)]
    entity = strategy_input.entity[donors]
    best_indices = find_max_indices(entity, _count_within_entity(strategy_input.values, donors, entity), entity_count)
    origins = strategy_input.masters.copy()
    origins[entity] = find_min_positions(entity[best_indices], donors[best_indices], entity_count)[entity]
    return origins


def _is_equal_ignoring_case(left: pl.Series, right: pl.Series) -> pl.Series:
    sides = pl.DataFrame({"left": left, "right": right}).select(pl.all().str.strip_chars().str.to_lowercase())
    return sides["left"].eq_missing(sides["right"])


def _count_within_entity(values: list[pl.Series], donors: Ints, entity: Ints) -> Ints:
    """Count the donors in each donor's entity that have its values. Two donors always tie, so they are skipped."""
    counts = np.ones(len(donors), np.int64)
    counted_indices = np.flatnonzero(np.bincount(entity)[entity] > 2)
    if len(counted_indices):
        donor_values = pl.DataFrame(
            [
                pl.Series("entity", entity[counted_indices]),
                *(column.gather(donors[counted_indices]) for column in values),
            ]
        )
        counts[counted_indices] = donor_values.select(pl.len().over(donor_values.columns)).to_series().to_numpy()
    return counts


def select_most_frequent(strategy_input: StrategyInput) -> Ints:
    """Count values ignoring case and surrounding whitespace, then select the most frequent raw form."""
    positions = np.arange(len(strategy_input.entity))
    normalized = [values.str.strip_chars().str.to_lowercase() for values in strategy_input.values]
    return _select_best(
        strategy_input,
        *(
            _count_within_entity(values, positions, strategy_input.entity)
            for values in (normalized, strategy_input.values)
        ),
    )


def select_longest(strategy_input: StrategyInput) -> Ints:
    lengths = np.array(
        [values.str.strip_chars().str.len_chars().fill_null(0).to_numpy() for values in strategy_input.values]
    )
    return _select_best(strategy_input, (lengths * (strategy_input.grades == REAL)).sum(axis=0))


def select_newest(strategy_input: StrategyInput) -> Ints:
    if strategy_input.rule.by:
        return _select_best(
            strategy_input,
            rank_column(strategy_input.records, strategy_input.rule.by, strategy_input.placeholders, highest=True),
        )
    return _select_best(strategy_input, rank_times(strategy_input.records[CHANGED_AT], highest=True))


def select_by_source_priority(strategy_input: StrategyInput) -> Ints:
    return _select_best(strategy_input, rank_sources(strategy_input.records, strategy_input.rule.sources))


def _select_extreme(strategy_input: StrategyInput, *, highest: bool) -> Ints:
    """The first column determines the order, and each later column breaks ties."""
    columns = zip(strategy_input.values, strategy_input.grades == REAL, strategy_input.names, strict=True)
    return _select_best(strategy_input, *(rank_values(*column, highest=highest) for column in columns))


def _select_best(strategy_input: StrategyInput, *rank_keys: Ints) -> Ints:
    """Select by `rank_keys` among the records with a value. Ties go to the master, then to the smallest position."""
    is_master = np.zeros(len(strategy_input.entity), np.int8)
    is_master[strategy_input.masters] = 1
    return find_best_positions(
        strategy_input.entity, [strategy_input.grades.max(axis=0), *rank_keys, is_master], len(strategy_input.masters)
    )


_BUILT_IN: dict[str, Strategy] = {
    "fill_blanks": fill_nulls,
    "master": lambda strategy_input: strategy_input.masters,
    "most_frequent": select_most_frequent,
    "longest": select_longest,
    "newest": select_newest,
    "source_priority": select_by_source_priority,
    "minimum": partial(_select_extreme, highest=False),
    "maximum": partial(_select_extreme, highest=True),
    "sum": sum_values,
    "all_values": join_distinct_values,
}
for _name, _strategy in _BUILT_IN.items():
    STRATEGIES.add_entry(_name, _strategy)
