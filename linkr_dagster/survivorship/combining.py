"""Strategies that combine the values of several records."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints
from linkr_dagster.config.schemas import KEY, SOURCE
from linkr_dagster.errors import LinkrError
from linkr_dagster.registries import FunctionError, wrap_user_function
from linkr_dagster.survivorship.choice import CombinedValues, Strategy, StrategyInput
from linkr_dagster.survivorship.ordering import normalize_number
from linkr_dagster.survivorship.values import NULL, find_max_indices

_DECIMAL_PLACES = 18
# Decimals have 38 digits, so the sum of many such values cannot overflow.
_SUMMABLE = rf"^-?[0-9]{{0,16}}(\.[0-9]{{1,{_DECIMAL_PLACES}}})?$"


class Member(NamedTuple):
    """A record as passed to a user-defined strategy. For a column group, `value` is a tuple."""

    source: str
    id: str
    value: Any
    score: float
    is_master: bool


def sum_values(strategy_input: StrategyInput) -> CombinedValues:
    """Return the exact sum, with the decimal places of its longest term. A single value is returned unchanged.

    Placeholders are included, because an amount that many records share is still a valid amount.
    """
    combined = CombinedValues([], [])
    for name, values, grades in zip(strategy_input.names, strategy_input.values, strategy_input.grades, strict=True):
        origins = np.flatnonzero(grades != NULL)
        entity = strategy_input.entity[origins]
        terms = pl.DataFrame({"entity": entity, "position": origins, "text": values.gather(origins)})
        is_shared = np.bincount(entity)[entity] > 1
        addends = terms.filter(is_shared).with_columns(number=normalize_number(pl.col("text")))
        if len(invalid := addends.filter(~pl.col("number").str.contains(_SUMMABLE).fill_null(False))):
            reference = strategy_input.format_reference(invalid["position"][0])
            raise LinkrError(
                t"the column {name!r} cannot be summed: {reference:record} holds {invalid['text'][0]!r:record}."
            )
        sums = addends.group_by("entity").agg(
            text=pl.col("number").cast(pl.Decimal(38, _DECIMAL_PLACES)).sum().cast(pl.String),
            decimal_places=pl.col("number").str.extract(r"\.(.*)").str.len_bytes().fill_null(0).max(),
        )
        length = pl.col("text").str.len_bytes() - _DECIMAL_PLACES + pl.col("decimal_places")
        sums = sums.select("entity", pl.col("text").str.head(length).str.strip_suffix("."))
        combined.values.append(
            _align_to_entities(strategy_input, pl.concat([sums, terms.filter(~is_shared).drop("position")]))
        )
        combined.origins.append(origins)
    return combined


def join_distinct_values(strategy_input: StrategyInput) -> CombinedValues:
    """Join the distinct values, ignoring case and surrounding whitespace, with the master's first."""
    combined = CombinedValues([], [])
    for values, grades in zip(strategy_input.values, strategy_input.grades, strict=True):
        origins = find_max_indices(strategy_input.entity, grades, len(strategy_input.masters))
        origins = origins[grades[origins] != NULL]
        origins = origins[np.argsort(origins != strategy_input.masters[strategy_input.entity[origins]], kind="stable")]
        entries = pl.DataFrame({"entity": strategy_input.entity[origins], "text": values.gather(origins)})
        entries = entries.filter(
            pl.struct("entity", pl.col("text").str.strip_chars().str.to_lowercase()).is_first_distinct()
        )
        joined = entries.group_by("entity").agg(pl.col("text").str.join(strategy_input.rule.separator))
        combined.values.append(_align_to_entities(strategy_input, joined))
        combined.origins.append(np.sort(origins))
    return combined


def wrap_user_strategy(name: str, function: Callable[[Sequence[Member]], Any]) -> Strategy:
    """Return a strategy that calls `function` once per entity, with the master as the first member."""

    def apply_strategy(strategy_input: StrategyInput) -> CombinedValues:
        column_count = len(strategy_input.values)

        def call_and_validate(members: Sequence[Member]) -> tuple[str | None, ...]:
            result = function(members)
            row = (result,) * column_count if column_count == 1 or result is None else result
            if not isinstance(row, tuple | list) or len(row) != column_count:
                raise TypeError(f"{column_count} columns form one group, so return {column_count} values")
            if any(isinstance(value, tuple | list | dict | set) for value in row):
                raise TypeError("return a value, not a member or a collection")
            return tuple(None if value is None else str(value) or None for value in row)

        guarded_function = wrap_user_function("strategy", name, call_and_validate)
        rows = list(zip(*(values.to_list() for values in strategy_input.values), strict=True))
        sources = strategy_input.records[SOURCE].to_list()
        keys = strategy_input.records[KEY].to_list()
        scores = strategy_input.scores.tolist()
        entities = [[master] for master in strategy_input.masters.tolist()]
        for position, entity in zip(
            strategy_input.duplicates.tolist(), strategy_input.entity[strategy_input.duplicates].tolist(), strict=True
        ):
            entities[entity].append(position)
        results, origins = [], []
        for positions in entities:
            members = [
                Member(
                    sources[member_position],
                    keys[member_position],
                    rows[member_position] if column_count > 1 else rows[member_position][0],
                    scores[member_position],
                    member_position == positions[0],
                )
                for member_position in positions
            ]
            try:
                results.append(result := guarded_function(members))
            except FunctionError as error:
                raise LinkrError(
                    t"the strategy {name!r} failed on {', '.join(map(repr, strategy_input.names))} of the entity of "
                    t"{strategy_input.format_reference(positions[0]):record} with {error.__cause__!r:record}"
                ) from error.__cause__
            origins += [member_position for member_position in positions if rows[member_position] == result][:1] or [
                member_position for member_position in positions if any(rows[member_position])
            ]
        columns = [
            pl.Series([row[column_index] for row in results], dtype=pl.String) for column_index in range(column_count)
        ]
        return CombinedValues(columns, [np.sort(np.array(origins, np.int64))] * column_count)

    return apply_strategy


def _align_to_entities(strategy_input: StrategyInput, entity_values: pl.DataFrame) -> pl.Series:
    entities: Ints = np.arange(len(strategy_input.masters), dtype=strategy_input.entity.dtype)
    return pl.DataFrame({"entity": entities}).join(entity_values, on="entity", how="left", maintain_order="left")[
        "text"
    ]
