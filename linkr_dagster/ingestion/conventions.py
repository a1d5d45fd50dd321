"""The decimal marks and date orders of a source, which carry over to a file whose own values do not determine them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

import polars as pl

from linkr_dagster.config.mapping import Mapped
from linkr_dagster.config.schemas import CHANGED_AT
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.column_mapping import find_input_column, find_raw_column
from linkr_dagster.standardize.conversion import check_numbers_unambiguous, infer_day_first, infer_decimal_separator
from linkr_dagster.standardize.times import infer_time_day_first
from linkr_dagster.store.batches import Batch, Load

# These formats have a number type, which readers spell with a point.
_TYPED_SUFFIXES = frozenset({".xlsx", ".xlsm", ".parquet", ".pq", ".json", ".jsonl", ".ndjson"})
_DATE_ORDERS = {True: "day_first", False: "month_first", None: None}


@dataclass(frozen=True)
class Conventions:
    """By column name. The date order of `changed_at` is under `CHANGED_AT`."""

    decimal_marks: Mapping[str, str] = field(default_factory=dict)
    date_orders: Mapping[str, str] = field(default_factory=dict)

    def apply_to_source(self, source: SourceConfig) -> SourceConfig:
        """Return `source` with these conventions in the settings that it leaves open."""
        columns = tuple(
            column.model_copy(
                update={
                    "decimal_mark": column.decimal_mark or self.decimal_marks.get(column.name),
                    "date_order": column.date_order or self.date_orders.get(column.name),
                }
            )
            for column in source.columns
        )
        day_first = source.day_first
        if day_first is None and CHANGED_AT in self.date_orders:
            day_first = self.date_orders[CHANGED_AT] == _DATE_ORDERS[True]
        return source.model_copy(update={"columns": columns, "day_first": day_first})


def recall_conventions(
    source: SourceConfig, batches: list[Batch], file_name: str, previous_load: Load | None = None
) -> Conventions:
    """Return the conventions on which the staged `batches` agree, for the file `file_name`.

    A file that is staged again keeps those of its `previous_load`.
    """
    is_typed = _has_number_type(source, file_name)
    decimal_marks = {column.name: "." for column in source.columns if is_typed and _is_numeric(column)}
    decimal_marks |= _select_unanimous_values(
        batch.loaded.decimal_marks for batch in batches if _has_number_type(source, batch.file) == is_typed
    )
    date_orders = _select_unanimous_values(batch.loaded.date_orders for batch in batches)
    if previous_load:
        decimal_marks |= previous_load.decimal_marks
        date_orders |= previous_load.date_orders
    return Conventions(decimal_marks, date_orders)


def list_contradiction_notes(
    source: SourceConfig, batches: list[Batch], file_name: str, conventions: Conventions
) -> list[str]:
    """Note each of a file's `conventions` that contradicts the earlier `batches`."""
    recalled = recall_conventions(source, batches, file_name) if batches else Conventions()
    return [
        f"{source.changed_at if name == CHANGED_AT else name} is read with the {label} {value!r}, as this file's "
        f"values show, but earlier files have {earlier_values[name]!r}."
        for label, values, earlier_values in (
            ("decimal mark", conventions.decimal_marks, recalled.decimal_marks),
            ("date order", conventions.date_orders, recalled.date_orders),
        )
        for name, value in values.items()
        if earlier_values.get(name, value) != value
    ]


def _select_unanimous_values(mappings: Iterable[Mapping[str, str]]) -> dict[str, str]:
    items = {item for mapping in mappings for item in mapping.items()}
    value_counts = Counter(name for name, _ in items)
    return {name: value for name, value in items if value_counts[name] == 1}


def resolve_conventions(source: SourceConfig, data: pl.DataFrame, recalled: Conventions, origin: str) -> Conventions:
    """Return each column's convention: the configured one, else the one that `data` shows, else the `recalled` one.

    An ambiguous number raises here, and an ambiguous date when it is converted.
    """
    decimal_marks = {}
    for column in filter(_is_numeric, source.columns):
        values = data[find_input_column(column, data, origin)]
        if mark := (
            column.decimal_mark
            or infer_decimal_separator(values, is_integer=column.type == "integer")
            or recalled.decimal_marks.get(column.name)
        ):
            decimal_marks[column.name] = mark
        else:
            try:
                check_numbers_unambiguous(values)
            except LinkrError as error:
                raise LinkrError(t"{origin}: the column {column.name}: {error}") from None
    return Conventions(decimal_marks, _resolve_date_orders(source, data, recalled, origin))


def _resolve_date_orders(
    source: SourceConfig, data: pl.DataFrame, recalled: Conventions, origin: str
) -> dict[str, str]:
    orders = {
        column.name: column.date_order or _DATE_ORDERS[infer_day_first(data[find_input_column(column, data, origin)])]
        for column in source.columns
        if column.type == "date"
    }
    if source.changed_at:
        times = data[find_raw_column(source.changed_at, source.columns, data, origin, "changed_at column")]
        orders[CHANGED_AT] = _DATE_ORDERS[infer_time_day_first(times) if source.day_first is None else source.day_first]
    return {name: resolved for name, order in orders.items() if (resolved := order or recalled.date_orders.get(name))}


def apply_conventions(source: SourceConfig, batches: list[Batch], data: pl.DataFrame, file_name: str) -> SourceConfig:
    """Return `source` with the conventions under which staging would read `data` after `batches`."""
    recalled = recall_conventions(source, batches, file_name)
    return resolve_conventions(source, data, recalled, file_name).apply_to_source(source)


def _is_numeric(column: Mapped) -> bool:
    return column.type in ("integer", "decimal")


def _has_number_type(source: SourceConfig, file_name: str) -> bool:
    return source.is_pulled or PurePath(file_name).suffix.lower() in _TYPED_SUFFIXES
