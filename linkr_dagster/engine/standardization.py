"""A standardized table: a source's records, the columns added to them, and each column's statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from linkr_dagster.config.mapping import ColumnType
from linkr_dagster.config.schemas import KEY
from linkr_dagster.config.standardizations import AddedColumn, StandardizationConfig
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import Executor
from linkr_dagster.standardize import conversion
from linkr_dagster.standardize.domains import apply_domains

_MAX_EXAMPLES = 5
_DATE_DOMAINS = ("date", "birth_date")


@dataclass(frozen=True)
class Example:
    """One record's values in the source columns, and the resulting value."""

    key: str
    before: tuple[str | None, ...]
    after: str | None


@dataclass(frozen=True)
class ColumnStatistics:
    name: str
    # Empty for a constant; two for a score.
    sources: tuple[str, ...]
    type: ColumnType
    type_changed: bool
    domains: tuple[str, ...]
    comparator: str | None
    # The rows whose new value differs from the source's; for a constant or a score, those that have a value.
    affected: int
    affected_share: float
    distinct_before: int | None
    distinct_after: int
    # The count of values that could not be converted to `type`. They are null here, and remain in the source column.
    failed: int
    preview: tuple[Example, ...]
    failures: tuple[Example, ...]


@dataclass(frozen=True)
class TableStatistics:
    source: str
    rows: int
    seconds: float
    columns: tuple[ColumnStatistics, ...]


def add_columns(
    records: pl.DataFrame, config: StandardizationConfig, executor: Executor
) -> tuple[pl.DataFrame, tuple[ColumnStatistics, ...]]:
    added_columns = list(executor(partial(_add_column, records, config), config.columns))
    return records.hstack([values for values, _ in added_columns]), tuple(statistics for _, statistics in added_columns)


def _add_column(
    records: pl.DataFrame, config: StandardizationConfig, column: AddedColumn
) -> tuple[pl.Series, ColumnStatistics]:
    raw_columns = [records[name] for name in column.sources]
    if column.fields:
        values = text = _compare_columns(raw_columns, config, column)
    else:
        raw_values = (
            raw_columns[0] if raw_columns else pl.repeat(column.constant, len(records), dtype=pl.String, eager=True)
        )
        text, day_first = _apply_column_domains(raw_values, config, column)
        values = _convert_type(text, raw_values, day_first, column)
    failed = values.is_null() & text.is_not_null()
    changed = values.is_not_null() if column.field is None else values.cast(pl.String).ne_missing(raw_columns[0])
    changed &= ~failed
    statistics = ColumnStatistics(
        name=column.name,
        sources=column.sources,
        type=column.target_type,
        type_changed=column.field is not None and column.target_type != "text",
        domains=column.domain,
        comparator=column.compare if column.fields else None,
        affected=int(changed.sum()),
        affected_share=int(changed.sum()) / max(len(records), 1),
        distinct_before=None if column.field is None else _count_distinct(raw_columns[0]),
        distinct_after=_count_distinct(values),
        failed=int(failed.sum()),
        preview=_select_examples(records[KEY], raw_columns, values, changed if changed.any() else values.is_not_null()),
        failures=_select_examples(records[KEY], raw_columns, text, failed),
    )
    return values.rename(column.name), statistics


def _compare_columns(raw_columns: Sequence[pl.Series], config: StandardizationConfig, column: AddedColumn) -> pl.Series:
    """Score the two `raw_columns` row by row. The score is null where either is null, since a null is no evidence."""
    from linkr_dagster.comparators.comparator import make_comparator

    left, right = (_apply_column_domains(side, config, column)[0] for side in raw_columns)
    indices = (left.is_not_null() & right.is_not_null()).arg_true()
    compare = make_comparator(column.compare, column.options, config.dictionaries)
    scores = pl.Series(compare(left.gather(indices), right.gather(indices)), dtype=pl.Float64)
    null_scores = pl.repeat(None, len(left), dtype=pl.Float64, eager=True)
    return null_scores.scatter(indices, scores.fill_nan(None).round(4))


def _apply_column_domains(
    text: pl.Series, config: StandardizationConfig, column: AddedColumn
) -> tuple[pl.Series, bool | None]:
    """Return the cleaned values, and `day_first` if known.

    A date domain receives one value at a time, so the column's date order is passed in the domain's name.
    """
    apply_named_domains = partial(apply_domains, domains=config.domains, dictionaries=config.dictionaries)
    domain_names = column.domain
    day_first = None if column.date_order is None else column.date_order == "day_first"
    for index, name in enumerate(domain_names):
        if name in _DATE_DOMAINS and name not in config.domains:
            text = apply_named_domains(text, domain_names[:index])
            day_first = conversion.infer_day_first(text) if day_first is None else day_first
            order = {None: "", True: "_day_first", False: "_month_first"}[day_first]
            return apply_named_domains(text, [name + order, *domain_names[index + 1 :]]), day_first
    return apply_named_domains(text, domain_names), day_first


def _convert_type(text: pl.Series, raw_values: pl.Series, day_first: bool | None, column: AddedColumn) -> pl.Series:
    # A user's domain may have rewritten exactly the dates that determine the order.
    for evidence in (text, raw_values) if column.target_type == "date" else ():
        day_first = conversion.infer_day_first(evidence) if day_first is None else day_first
    decimal_mark: str | None = column.decimal_mark
    try:
        if column.target_type in ("integer", "decimal") and not decimal_mark:
            decimal_mark = conversion.infer_decimal_separator(text, is_integer=column.target_type == "integer")
            if decimal_mark is None:
                conversion.check_numbers_unambiguous(text)
        return conversion.convert_column(text, column.target_type, day_first, decimal_mark)
    except LinkrError as error:
        raise LinkrError(t"the column {column.name}: {error}") from None


def _count_distinct(values: pl.Series) -> int:
    return values.n_unique() - values.has_nulls()


def _select_examples(
    keys: pl.Series, raw_columns: Sequence[pl.Series], after: pl.Series, is_selected: pl.Series
) -> tuple[Example, ...]:
    """Return the first rows for which `is_selected` holds, skipping rows with the same raw values as an earlier one."""
    indices = is_selected.arg_true().head(20 * _MAX_EXAMPLES)
    examples: dict[tuple[str | None, ...], Example] = {}
    for index, new_value in zip(indices, after.gather(indices).cast(pl.String), strict=True):
        before = tuple(side[index] for side in raw_columns)
        examples.setdefault(before, Example(keys[index], before, new_value))
    return tuple(examples.values())[:_MAX_EXAMPLES]
