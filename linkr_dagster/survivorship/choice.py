"""The input and output types of survivorship strategies."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from linkr_dagster.arrays import Floats, Ints
from linkr_dagster.config.schemas import KEY, SOURCE
from linkr_dagster.config.survivorship import GoldenRule
from linkr_dagster.survivorship.values import Placeholders


@dataclass(frozen=True)
class StrategyInput:
    """One column, or a group of columns that must come from one record, to resolve for all entities at once."""

    names: list[str]
    values: list[pl.Series]
    # The result of `classify_values` for these columns.
    grades: Ints
    # For each entity, its master's position; for each record, its entity's index in `masters`.
    masters: Ints
    entity: Ints
    # The positions of the records that are not masters, and of their masters.
    duplicates: Ints
    duplicate_masters: Ints
    rule: GoldenRule
    records: pl.DataFrame
    placeholders: Placeholders
    # Each record's score against its master.
    scores: Floats

    def format_reference(self, position: int) -> str:
        return f"{self.records[SOURCE][position]}:{self.records[KEY][position]}"


@dataclass(frozen=True)
class CombinedValues:
    """For each column, a value per entity that may combine several records, and the positions of those records."""

    values: list[pl.Series]
    origins: list[Ints]


# Most strategies return, for each entity, the position of the record that supplies its values.
type Strategy = Callable[[StrategyInput], Ints | CombinedValues]
