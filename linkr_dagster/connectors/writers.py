"""Write a typed table in any format that a target or a download may have."""

from collections.abc import Callable
from typing import BinaryIO

import polars as pl

from linkr_dagster.connectors.formats.workbook_writer import write_workbook
from linkr_dagster.connectors.formats.xml_names import (
    ESCAPED_ATTRIBUTE,
    FORBIDDEN_CHARACTERS,
    escape_character,
    make_element_name,
)
from linkr_dagster.connectors.frames import format_column
from linkr_dagster.errors import LinkrError, describe_unknown_name

_XML_BATCH_ROWS = 20_000
# An XML parser would normalize a literal carriage return to a line feed.
_CHARACTER_REFERENCES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_ESCAPES = {"_x": f"{escape_character('_')}x"} | {
    character: escape_character(character) for character in FORBIDDEN_CHARACTERS
}


def write_table(file: BinaryIO, suffix: str, frame: pl.DataFrame) -> None:
    """Write `frame` in the format of `suffix`, such as `.csv`. `file` is left open."""
    if suffix.lower() not in WRITERS:
        raise LinkrError(describe_unknown_name("format", suffix, WRITERS))
    WRITERS[suffix.lower()](file, frame)


def _write_delimited(file: BinaryIO, frame: pl.DataFrame, separator: str) -> None:
    pl.DataFrame([format_column(column).alias(column.name) for column in frame]).write_csv(file, separator=separator)


def _write_xml(file: BinaryIO, frame: pl.DataFrame) -> None:
    fields = [
        _build_element(make_element_name(name), pl.nth(column_index)) for column_index, name in enumerate(frame.columns)
    ]
    record = pl.concat_str(pl.lit("  <record>"), *fields, pl.lit("</record>\n"))
    file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n<records>\n')
    for batch in frame.iter_slices(_XML_BATCH_ROWS):
        text = pl.DataFrame({str(column_index): format_column(column) for column_index, column in enumerate(batch)})
        file.write(text.select(record.str.join("").cast(pl.Binary)).item())
    file.write(b"</records>\n")


def _build_element(name: str, value: pl.Expr) -> pl.Expr:
    text = value.str.replace_many(_CHARACTER_REFERENCES)
    return (
        pl.when(value.is_null())
        .then(pl.lit(f"<{name}/>"))
        .when(value.str.contains_any(FORBIDDEN_CHARACTERS))
        .then(f'<{name} {ESCAPED_ATTRIBUTE}="true">' + text.str.replace_many(_ESCAPES) + f"</{name}>")
        .otherwise(f"<{name}>" + text + f"</{name}>")
    )


WRITERS: dict[str, Callable[[BinaryIO, pl.DataFrame], None]] = {
    ".csv": lambda file, frame: _write_delimited(file, frame, ","),
    ".tsv": lambda file, frame: _write_delimited(file, frame, "\t"),
    ".xlsx": write_workbook,
    ".xml": _write_xml,
    ".parquet": lambda file, frame: frame.write_parquet(file),
    ".jsonl": lambda file, frame: frame.write_ndjson(file),
}
