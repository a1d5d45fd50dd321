"""Normalization of a database's text representation of a value to that of `frames.format_value`."""

from typing import Literal

import polars as pl

from linkr_dagster.connectors.frames import format_values, frame_to_rows

ValueKind = Literal["text", "boolean", "float", "decimal", "date", "time", "timestamp", "zoned", "binary"]
DATETIME_KINDS = ("date", "timestamp", "zoned")


def normalize_literals(text: pl.Series, kind: ValueKind) -> pl.Series:
    """Normalize `text` as values of `kind`. An unparsable value, such as the timestamp `infinity`, is unchanged."""
    match kind:
        case "boolean":
            return text.replace(["t", "TRUE", "1", "f", "FALSE", "0"], ["true"] * 3 + ["false"] * 3)
        case "float":
            return _format_typed_column(text.cast(pl.Float64, strict=False))
        case "decimal":
            return text.replace("NaN", None)
        case "time" | "timestamp" | "zoned":
            datetime_format = "%Y-%m-%d %H:%M:%S%.f" + ("%#z" if kind == "zoned" else "")
            if kind == "time":
                parsed = text.str.to_time("%H:%M:%S%.f", strict=False)
            else:
                parsed = text.str.to_datetime(datetime_format, time_unit="us", strict=False, cache=False)
            return _format_typed_column(parsed).fill_null(text)
        case "binary":
            return format_values(text.str.strip_prefix("\\x").str.decode("hex").to_list())
    return text


def _format_typed_column(values: pl.Series) -> pl.Series:
    return frame_to_rows(values.to_frame("value")).data.to_series()


def prepare_for_insert(frame: pl.DataFrame) -> pl.DataFrame:
    """Convert timestamps to naive UTC, the time zone of every session, and NaN, which few databases store, to null."""
    zoned = pl.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return frame.with_columns(zoned, pl.selectors.float().fill_nan(None))
