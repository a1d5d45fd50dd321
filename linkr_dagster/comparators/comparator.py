"""Comparator look-up and registration. Every comparator is symmetric, scores from 0 to 1, and scores null as 0."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from linkr_dagster.arrays import Floats
from linkr_dagster.config.base import Settings
from linkr_dagster.config.domains import Dictionary
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.registries import COMPARATORS, wrap_user_function

type Comparator = Callable[[pl.Series, pl.Series], Floats]


@dataclass(frozen=True)
class ComparatorEntry:
    """`build` takes the options and the dictionaries.

    Its result receives at least one pair, and no null or empty value.

    If `model` is None, the options are passed as an unvalidated mapping.
    """

    model: type[Settings] | None
    build: Callable[[Any, Mapping[str, Dictionary]], Comparator]


def make_comparator(name: str, options: Mapping[str, Any], dictionaries: Mapping[str, Dictionary]) -> Comparator:
    """Return a thread-safe function that scores two text series of equal length, row by row."""
    entry: ComparatorEntry = COMPARATORS[name]
    validated_options = _validate_options(name, entry.model, options) if entry.model else dict(options)
    return partial(_compare_non_empty, entry.build(validated_options, dictionaries))


def register_comparator(name: str, function: Callable[..., float]) -> None:
    """Register `function(left, right, **options)` as a comparator.

    It is called once per distinct pair in a batch, never with a null or empty value, and with the smaller value first,
    which makes its score symmetric.
    """

    def call_and_validate(left: str, right: str, /, **options: Any) -> float:
        result: Any = function(left, right, **options)
        if not hasattr(result, "__float__") or not 0 <= result <= 1:
            raise ValueError(f"it must return a number from 0 to 1, not {result!r}")
        return float(result)

    guarded_function = wrap_user_function("comparator", name, call_and_validate)

    def compare_pairs(options: Mapping[str, Any], left: pl.Series, right: pl.Series) -> Floats:
        should_swap = left > right
        pairs = list(zip(right.zip_with(should_swap, left), left.zip_with(should_swap, right), strict=True))
        scores = {pair: guarded_function(*pair, **options) for pair in dict.fromkeys(pairs)}
        return np.array([scores[pair] for pair in pairs])

    COMPARATORS.add_entry(
        name, ComparatorEntry(None, lambda options, _: partial(compare_pairs, options)), is_user_defined=True
    )


def _validate_options(name: str, model: type[Settings], options: Mapping[str, Any]) -> Settings:
    try:
        return model.model_validate(dict(options))
    except ValidationError as error:
        first_error = error.errors()[0]
        option = ".".join(map(str, first_error["loc"]))
        if first_error["type"] == "extra_forbidden":
            raise LinkrError(
                t"the comparator {name!r}: {describe_unknown_name('option', option, model.model_fields)}"
            ) from None
        raise LinkrError(t"the comparator {name!r}: {option}: {first_error['msg']}") from None


def _compare_non_empty(compare: Comparator, left: pl.Series, right: pl.Series) -> Floats:
    is_non_empty = ((left.str.strip_chars_start() != "") & (right.str.strip_chars_start() != "")).fill_null(False)
    scores = np.zeros(len(left))
    if is_non_empty.any():
        scores[is_non_empty.to_numpy()] = compare(left.filter(is_non_empty), right.filter(is_non_empty))
    return scores
