"""Column selection, renaming and type conversion, for sources and targets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from linkr_dagster.config.mapping import Mapped
from linkr_dagster.connectors.keys import find_column
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.errors import LinkrError
from linkr_dagster.formatting import format_count
from linkr_dagster.standardize.conversion import convert_column

_TYPE_DESCRIPTIONS = {"integer": "an integer", "decimal": "a decimal", "date": "a date", "boolean": "true or false"}


def map_source_rows(rows: Rows, columns: Sequence[Mapped], origin: str) -> Rows:
    """Apply a source's mapping to `rows`. Typed values are normalized, and a row that fails conversion is rejected."""
    if not columns:
        return rows
    converted_columns = list(_convert_columns(rows.data, columns, origin))
    data = pl.DataFrame([values.cast(pl.String) for values, _ in converted_columns])
    is_retained = pl.repeat(True, len(data), eager=True)
    # Rejected rows keep their raw values, but only in the mapped columns.
    rows = replace(
        rows, data=rows.data[list(dict.fromkeys(find_input_column(column, rows.data, origin) for column in columns))]
    )
    for column, (_, is_invalid) in zip(columns, converted_columns, strict=True):
        if is_invalid.any():
            rows = rows.reject_rows(
                is_invalid.filter(is_retained), f"{column.name} is not {_TYPE_DESCRIPTIONS[str(column.type)]}"
            )
            is_retained &= ~is_invalid
    return replace(rows, data=data.filter(is_retained))


def map_target_table(table: pl.DataFrame, columns: Sequence[Mapped], origin: str) -> pl.DataFrame:
    """Apply a target's mapping to `table`. A failed conversion raises, since writing null would lose the value."""
    output_columns = []
    for column, (values, is_invalid) in zip(columns, _convert_columns(table, columns, origin), strict=True):
        if is_invalid.any():
            example = table[find_input_column(column, table, origin)].filter(is_invalid)[0]
            raise LinkrError(
                t"{origin}: {column.name} must be {_TYPE_DESCRIPTIONS[str(column.type)]}, "
                t"which fails for {format_count(int(is_invalid.sum()), 'value')}, such as {example!r:record}."
            )
        output_columns.append(values)
    return pl.DataFrame(output_columns)


def find_input_column(column: Mapped, table: pl.DataFrame, origin: str) -> str:
    return find_column(column.column or column.name, table, origin, "column")


def find_raw_column(
    name: str, columns: Sequence[Mapped], table: pl.DataFrame, origin: str, role: str = "id column"
) -> str:
    """Return the column of the unmapped `table` that the mapping `columns` turns into `name`."""
    for column in columns:
        if column.name.casefold() == name.casefold():
            return find_input_column(column, table, origin)
    return find_column(name, table, origin, role)


def _convert_columns(
    table: pl.DataFrame, columns: Sequence[Mapped], origin: str
) -> Iterator[tuple[pl.Series, pl.Series]]:
    """Yield each column's converted values, and a mask of the failed conversions."""
    for column in columns:
        raw_values = table[find_input_column(column, table, origin)]
        try:
            day_first = column.date_order == "day_first" if column.date_order else None
            values = (
                convert_column(raw_values.cast(pl.String), column.type, day_first, column.decimal_mark, exact=True)
                if column.type
                else raw_values
            )
        except LinkrError as error:
            raise LinkrError(t"{origin}: the column {column.name}: {error}") from None
        is_nonempty = (raw_values.cast(pl.String).str.strip_chars_start() != "").fill_null(False)
        yield values.alias(column.name), values.is_null() & is_nonempty
