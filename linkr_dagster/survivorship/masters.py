"""Selection of each entity's master record."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Ints
from linkr_dagster.config.survivorship import MasterRule
from linkr_dagster.survivorship.ordering import rank_column, rank_sources, rank_times
from linkr_dagster.survivorship.values import (
    NO_PLACEHOLDERS,
    REAL,
    Placeholders,
    classify_values,
    find_best_positions,
    is_non_empty,
    select_with_index_names,
)


def choose_masters(
    records: pl.DataFrame,
    entity: Ints,
    columns: Sequence[str],
    changed_at: pl.Series | None = None,
    override_priorities: Ints | None = None,
    placeholders: Placeholders = NO_PLACEHOLDERS,
    rules: Sequence[MasterRule] = (),
) -> Ints:
    """Return the position of each record's master. `entity` contains labels in `range(len(records))`.

    The highest of `override_priorities` wins (0 is no override), then the highest of each key from `compute_rank_keys`,
    then the smallest position.
    """
    rank_keys = compute_rank_keys(records, columns, changed_at, placeholders, rules)
    return find_best_positions(
        entity, rank_keys if override_priorities is None else [override_priorities, *rank_keys], len(records)
    )[entity]


def compute_rank_keys(
    records: pl.DataFrame,
    columns: Sequence[str],
    changed_at: pl.Series | None,
    placeholders: Placeholders,
    rules: Sequence[MasterRule],
) -> list[Ints]:
    """Return a key per rule, in which higher is better and a record without the value is lowest.

    The default `rules` are the newest `changed_at`, then the most values in `columns` that are not `placeholders`.
    """
    rank_keys: list[Ints] = []
    for rule in rules or (MasterRule(rule="newest"), MasterRule(rule="most_complete")):
        prefer_highest = rule.rule in ("newest", "highest")
        if rule.rule == "most_complete":
            rank_keys.append((classify_values(records, columns, placeholders) == REAL).sum(axis=0, dtype=np.int32))
        elif rule.rule == "source_priority":
            rank_keys.append(rank_sources(records, rule.sources))
        elif rule.field:
            rank_keys.append(rank_column(records, rule.field, placeholders, highest=prefer_highest))
        elif changed_at is not None:
            rank_keys.append(rank_times(changed_at, highest=prefer_highest))
    return rank_keys


def is_identical_to_master(records: pl.DataFrame, master: Ints, columns: Sequence[str]) -> Bools:
    """Return whether each record's raw values equal its master's. Null, empty and whitespace-only values are equal."""
    is_identical = np.ones(len(records), bool)
    remaining = np.flatnonzero(master != np.arange(len(records)))
    record_value, master_value = pl.col("record"), pl.col("master")
    is_equal = record_value.eq_missing(master_value) | ~(is_non_empty(record_value) | is_non_empty(master_value))
    for column in select_with_index_names(records, columns):
        if not len(remaining):
            break
        sides = pl.DataFrame({"record": column.gather(remaining), "master": column.gather(master[remaining])})
        is_identical[remaining] = sides.select(is_equal).to_series().to_numpy()
        remaining = remaining[is_identical[remaining]]
    return is_identical
