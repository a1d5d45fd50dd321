"""Checking a table of text against a suite of Great Expectations."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter
from typing import Any

import polars as pl

from linkr_dagster.config.expectations import Expectation, SuiteConfig
from linkr_dagster.config.schemas import list_user_columns
from linkr_dagster.errors import LinkrError
from linkr_dagster.profiling.suites import ExpectationConfigError, build_expectation
from linkr_dagster.standardize.conversion import to_date, to_decimal
from linkr_dagster.standardize.times import AmbiguousDateOrderError, parse_times

_NUMERIC_EXPECTATIONS = re.compile("_(?:mean|median|stdev|sum|quantile|z_scores)_|outliers")
_ORDERED_EXPECTATIONS = re.compile("column_(?:values|min|max)_to_be_between|creasing|greater_than_b")
# The last three fields of `ExpectationResult`: passed, unexpected and note.
type _Outcome = tuple[bool, int | None, str]


@dataclass(frozen=True)
class ExpectationResult:
    """The result of one expectation. It contains no record value, so it may be written to Dagster's log."""

    title: str
    blocking: bool
    passed: bool
    # The number of failing rows. None for a column-level or table-level expectation, or one that could not run.
    unexpected: int | None
    note: str


def validate_table(data: pl.DataFrame, suite: SuiteConfig) -> list[ExpectationResult]:
    """Return one result for each expectation of `suite`, in order."""
    if not suite.expectations:
        return []
    data = pl.DataFrame([data.get_column(name) for name in list_user_columns(data)])
    with _suppress_library_output():
        batch_definition = _create_batch_definition()
        return [
            ExpectationResult(
                _format_title(expectation),
                expectation.blocking,
                *_evaluate_expectation(expectation, data, batch_definition),
            )
            for expectation in suite.expectations
        ]


@contextmanager
def _suppress_library_output() -> Iterator[None]:
    """Suppress the logs of Great Expectations and the warnings of pandas, which can quote record values."""
    logger = logging.getLogger("great_expectations")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _create_batch_definition() -> Any:
    from great_expectations.data_context.data_context.context_factory import get_context
    from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=base.ProgressBarsConfig(globally=False),
    )
    context = get_context(project_config=config, mode="ephemeral")
    return (
        context.data_sources.add_pandas("linkr")
        .add_dataframe_asset("batch")
        .add_batch_definition_whole_dataframe("all")
    )


def _list_columns(expectation: Expectation) -> list[str]:
    if expectation.type.startswith("expect_table_"):
        return []
    options = expectation.options
    single_columns = [options[name] for name in ("column", "column_A", "column_B") if name in options]
    column_list = options.get("column_list")
    return list(dict.fromkeys(map(str, [*single_columns, *(column_list if isinstance(column_list, list) else [])])))


def _format_title(expectation: Expectation) -> str:
    columns = _list_columns(expectation)
    return f"{expectation.type} ({', '.join(columns)})" if columns else expectation.type


def _evaluate_expectation(expectation: Expectation, data: pl.DataFrame, batch_definition: Any) -> _Outcome:
    try:
        gx_expectation = build_expectation(expectation)
    except ExpectationConfigError as error:
        return False, None, str(error)
    for name in _list_columns(expectation):
        if name not in data.columns:
            return False, None, f"the batch has no column {name!r}."
    try:
        try:
            return _run_expectation(expectation, gx_expectation, data, batch_definition, None)
        except AmbiguousDateOrderError, LinkrError:
            # A small batch often has no date that disambiguates day and month, so pass if either order passes.
            return max(
                (
                    _run_expectation(expectation, gx_expectation, data, batch_definition, day_first)
                    for day_first in (True, False)
                ),
                key=itemgetter(0),
            )
    except Exception as error:
        # The message may quote a value.
        return False, None, f"it could not be evaluated ({type(error).__name__})."


def _run_expectation(
    expectation: Expectation, gx_expectation: Any, data: pl.DataFrame, batch_definition: Any, day_first: bool | None
) -> _Outcome:
    import pandas as pd

    names, unparsed_count, type_name = _list_columns(expectation), 0, ""
    if "row_count" in expectation.type:
        frame = pd.DataFrame(index=pd.RangeIndex(len(data)))
    elif not names or expectation.type == "expect_column_to_exist":
        frame = pd.DataFrame(columns=data.columns)
    else:
        text = pl.DataFrame([_replace_whitespace_with_null(data.get_column(name)) for name in names])
        typed, type_name = _convert_columns(expectation.type, gx_expectation, text, day_first)
        is_unparsed = pl.DataFrame([typed[name].is_null() & text[name].is_not_null() for name in names])
        has_unparsed_value = is_unparsed.max_horizontal()
        unparsed_count, frame = int(has_unparsed_value.sum()), typed.filter(~has_unparsed_value).to_pandas()
    result = batch_definition.get_batch({"dataframe": frame}).validate(gx_expectation, result_format="BASIC")
    passed, statistics = bool(result.success), result.result or {}
    parse_note = f"{unparsed_count:,} of {len(data):,} rows could not be read as {type_name}." if unparsed_count else ""
    if _has_raised(result.exception_info):
        return False, None, parse_note or "it could not be evaluated on this batch."
    if statistics.get("unexpected_count") is None:
        return (
            passed and not unparsed_count,
            None,
            parse_note or ("" if passed else _describe_aggregate_failure(expectation, data)),
        )
    unexpected_count = int(statistics["unexpected_count"]) + unparsed_count
    evaluated_count = len(frame) - int(statistics.get("missing_count") or 0) + unparsed_count
    if unparsed_count:
        passed = (evaluated_count - unexpected_count) / evaluated_count >= gx_expectation.mostly
    return (
        passed,
        unexpected_count,
        f"{unexpected_count:,} of {evaluated_count:,} rows are unexpected. {parse_note}".strip()
        if unexpected_count
        else "",
    )


def _replace_whitespace_with_null(column: pl.Series) -> pl.Series:
    return column.set((column.str.strip_chars_start() == "").fill_null(False), None)


def _convert_columns(
    name: str, gx_expectation: Any, text: pl.DataFrame, day_first: bool | None
) -> tuple[pl.DataFrame, str]:
    """Convert `text` to the type that the expectation compares, and return the frame and the type's name.

    The bounds determine whether that is numbers or dates. Without bounds, it is the type that parses more values.
    """
    if not (_NUMERIC_EXPECTATIONS.search(name) or _ORDERED_EXPECTATIONS.search(name)):
        return text, "text"
    bounds = [
        bound
        for bound in (getattr(gx_expectation, "min_value", None), getattr(gx_expectation, "max_value", None))
        if bound is not None
    ]
    if any(isinstance(bound, datetime) for bound in bounds):
        return pl.DataFrame([_parse_dates(column, day_first) for column in text]), "dates"
    numbers = pl.DataFrame([to_decimal(column, None).alias(column.name) for column in text])
    if bounds or _NUMERIC_EXPECTATIONS.search(name) or _count_non_null(numbers) == _count_non_null(text):
        return numbers, "numbers"
    dates = pl.DataFrame([_parse_dates(column, day_first) for column in text])
    return (dates, "dates") if _count_non_null(dates) > _count_non_null(numbers) else (numbers, "numbers")


def _parse_dates(text: pl.Series, day_first: bool | None) -> pl.Series:
    times = parse_times(text, day_first)
    if times.count() < text.count():
        times = times.fill_null(to_date(text.set(times.is_not_null(), None), day_first).cast(times.dtype))
    return times.alias(text.name)


def _count_non_null(frame: pl.DataFrame) -> int:
    return sum(column.count() for column in frame)


def _has_raised(info: dict[str, Any] | None) -> bool:
    """The library reports one exception by itself, or one for each metric that failed."""
    info = info or {}
    return bool(info.get("raised_exception", info))


def _describe_aggregate_failure(expectation: Expectation, data: pl.DataFrame) -> str:
    """Describe an aggregate's failure. A column's observed value, such as its maximum, may be a record's: omit it."""
    if "row_count" in expectation.type:
        return f"the batch has {len(data):,} rows."
    if not expectation.type.startswith("expect_table_"):
        return "the column as a whole does not meet it."
    expected_columns = expectation.options.get("column_set") or expectation.options.get("column_list") or ()
    if missing := [str(name) for name in expected_columns if str(name) not in data.columns]:
        return f"the batch lacks {', '.join(map(repr, missing))}."
    return f"the batch has {data.width:,} columns, which are not the expected ones."
