"""Configured blocking keys: exact, prefix, phonetic and sorted neighbourhood."""

import zlib
from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.rules import KeyConfig, KeyPart
from linkr_dagster.config.schemas import list_user_columns
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.matching.core.scorer import BlockingKey


def list_configured_keys(config: MatcherConfig) -> list[KeyConfig]:
    """Return `config.keys`, which replace the automatic keys, and then `config.extra_keys`, which add to them."""
    return [KeyConfig.from_setting(key) for key in (*config.keys, *config.extra_keys)]


def compute_configured_key(
    key: KeyConfig, standardized: pl.DataFrame, columns: Mapping[str, str], max_pairs: int | None
) -> BlockingKey:
    """Compute `key`. A record has no value for it if any part is null.

    `columns` maps a field to its column in `standardized`, where their names differ.
    """
    part_values = pl.DataFrame(
        {
            str(index): _compute_part_values(key_part, standardized, columns)
            for index, key_part in enumerate(key.components)
        }
    )
    is_complete = part_values.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    complete_rows = part_values.filter(is_complete)
    values = complete_rows.hash_rows(seed=_compute_seed(key)).to_numpy()
    ranks = None
    if key.window:
        order = complete_rows.select(pl.arg_sort_by(complete_rows.columns)).to_series().to_numpy()
        ranks = np.zeros(len(values), np.int64)
        is_new_value: Bools = values[order[1:]] != values[order[:-1]]
        ranks[order[1:]] = is_new_value.cumsum()
    positions, max_rank_distance = np.flatnonzero(is_complete.to_numpy()), (key.window or 0) // 2
    return BlockingKey(
        " + ".join(describe_configured_key(key)),
        positions,
        values,
        key.largest_block,
        max_pairs,
        lambda index: format_key_values(part_values.row(index)),
        ranks,
        max_rank_distance,
    )


def _compute_seed(key: KeyConfig) -> int:
    """Return the seed of `key`'s hashes in the stored key index.

    These strings are frozen: after a change, new records would not match stored ones.
    """
    seed_text = " + ".join(
        (f"first {key_part.prefix} of " if key_part.prefix else "")
        + (f"{key_part.phonetic} of " if key_part.phonetic else "")
        + key_part.field
        for key_part in key.components
    )
    if key.window:
        seed_text += f" (sorted, window {key.window})"
    return zlib.crc32(seed_text.encode())


def describe_configured_key(key: KeyConfig) -> list[str]:
    """Return a label for each part of `key`. Labels are only for display, and may be reworded."""
    labels = []
    for key_part in key.components:
        label = f"{key_part.phonetic} of {key_part.field}" if key_part.phonetic else key_part.field
        labels.append(f"first {key_part.prefix} of {label}" if key_part.prefix else label)
    if key.window:
        labels[-1] += f" (sorted, window {key.window})"
    return labels


def format_key_values(values: Iterable[str | None]) -> str:
    return " + ".join("blank" if value is None else repr(value) for value in values)


def _compute_part_values(key_part: KeyPart, standardized: pl.DataFrame, columns: Mapping[str, str]) -> pl.Series:
    column = columns.get(key_part.field, key_part.field)
    if column not in standardized.columns:
        raise LinkrError(
            t"keys: {describe_unknown_name('matching field', key_part.field, list_user_columns(standardized))}"
        )
    values = standardized[column]
    if key_part.phonetic:
        from linkr_dagster.comparators.phonetics import encode_phonetic

        values = encode_phonetic(values, key_part.phonetic).replace("", None)
    return values.str.head(key_part.prefix) if key_part.prefix else values
