"""Conversion of typed tables (Polars, pandas, Parquet) to string columns in conventional notation."""

import datetime as dt
import json
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors import limits
from linkr_dagster.connectors.formats.headers import make_column_names
from linkr_dagster.connectors.rows import Rows, make_line_numbers
from linkr_dagster.errors import LinkrError

if TYPE_CHECKING:
    import pandas


def frame_to_rows(frame: pl.DataFrame | pandas.DataFrame) -> Rows:
    """Convert `frame` to `Rows` with 1-based line numbers. A named pandas index becomes a column."""
    if isinstance(frame, pl.DataFrame):
        labels, columns = frame.columns, [format_column(column) for column in frame]
    else:
        labels, columns = _convert_pandas_frame(frame)
    if not columns:
        raise LinkrError("the table has no columns.")
    limits.check_column_count(len(columns))
    data = pl.DataFrame(dict(zip(make_column_names(labels), columns, strict=True)))
    return Rows(data.select(pl.when(pl.all() != "").then(pl.all())), make_line_numbers(1, data.height))


def read_parquet(path: Path, options: ReadOptions) -> Rows:
    try:
        # Read one extra row to detect that `options.limit` was reached.
        frame = pl.read_parquet(
            path, glob=False, hive_partitioning=False, n_rows=options.limit + 1 if options.limit else None
        )
    except pl.exceptions.PolarsError, pl.exceptions.PanicException:
        raise LinkrError("the file is not Parquet, or is damaged or incomplete.") from None
    # pandas stores an unnamed index in columns that match this pattern.
    return frame_to_rows(frame.drop(r"^__index_level_\d+__$"))


def _convert_pandas_frame(frame: Any) -> tuple[list[str], list[pl.Series]]:
    import pandas

    if not isinstance(frame, pandas.DataFrame):
        raise LinkrError(t"expected a pandas or Polars DataFrame, not {type(frame).__name__}.")
    levels = [(name, level_index) for level_index, name in enumerate(frame.index.names) if name is not None]
    index_columns = [
        (name, frame.index.get_level_values(level_index).to_series())
        for name, level_index in levels
        if name not in frame
    ]
    labels, columns = [], []
    for label, column in [*index_columns, *frame.items()]:
        labels.append(
            " ".join(
                format_value(label_level) or "" for label_level in (label if isinstance(label, tuple) else [label])
            )
        )
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufM":
            columns.append(format_column(pl.Series(values=column.rename(""))))
        else:
            values = column.to_numpy(dtype=object, copy=True)
            values[column.isna().to_numpy()] = None
            columns.append(format_values(values.tolist()))
    return labels, columns


def format_column(column: pl.Series) -> pl.Series:
    """Format `column` as strings. The result must equal that of `format_value` on each value."""
    column, dtype = column.alias("text"), column.dtype
    if dtype.is_float():
        text = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        exponents = text.str.contains("e", literal=True).arg_true()
        return text.scatter(exponents, [f"{Decimal(number):f}" for number in text.gather(exponents)] or None)
    if isinstance(dtype, pl.Datetime):
        text = column.dt.to_string("%Y-%m-%d %H:%M:%S%.f%:z" if dtype.time_zone else "%Y-%m-%d %H:%M:%S%.f")
        return text.str.replace(r" 00:00:00([+-]\d\d:\d\d)?$", "")
    if dtype == pl.Time:
        return column.dt.to_string("%H:%M:%S%.f")
    if dtype.is_nested() or dtype in (pl.Object, pl.Duration, pl.Binary):
        return format_values(column.to_list())
    return column.cast(pl.String)


def format_values(values: Sequence[Any]) -> pl.Series:
    """Format Python `values` of mixed types as a string column."""
    if not set(map(type, values)) <= {str, type(None)}:
        values = [format_value(value) for value in values]
    return pl.Series(values=values, dtype=pl.String)


def format_value(value: Any) -> str | None:
    """Format `value` without a trailing `.0`, an exponent or a time component of midnight."""
    match value:
        case str() | None:
            return value
        case bool() | np.bool_():
            return "true" if value else "false"
        case float() | np.floating() | Decimal():
            if value != value:
                return None
            text = str(value)
            text = f"{Decimal(text):f}" if "e" in text.lower() else text
            return text if isinstance(value, Decimal) else text.removesuffix(".0")
        case np.datetime64():
            return format_value(value.astype("datetime64[us]").item())
        case dt.datetime() if value.time() == dt.time():
            return value.date().isoformat()
        case dt.datetime() | dt.time():
            precision = "milliseconds" if value.microsecond and not value.microsecond % 1000 else "auto"
            return value.isoformat(timespec=precision).replace("T", " ")
        case dt.timedelta():
            hours, remainder = divmod(abs(value), dt.timedelta(hours=1))
            time_text = format_value((dt.datetime.min + remainder).time()) or ""
            return f"{'-' if value < dt.timedelta() else ''}{hours:02}{time_text[2:]}"
        case bytes():
            return value.decode(errors="backslashreplace")
        case np.ndarray():
            return format_value(value.tolist())
        case list() | tuple() | dict():
            return json.dumps(value, ensure_ascii=False, default=format_value) if value else None
    return str(value)
