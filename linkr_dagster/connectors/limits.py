"""Maximum input sizes. They are well above realistic use, and are documented in docs/files.md."""

import polars as pl

from linkr_dagster.connectors.rows import Rows
from linkr_dagster.errors import LinkrError, Message

MAX_FILE_BYTES = 8 * 2**30
MAX_WORKBOOK_BYTES = 2 * 2**30
MAX_SHEET_CELLS = 100_000_000  # calamine's own limit, which it enforces
MAX_COLUMNS = 5_000
MAX_CELL_BYTES = 2**20
MAX_LINE_BYTES = 16 * 2**20
MAX_DEPTH = 256  # libxml2's own limit, which it enforces
MAX_DOCUMENT_CHARACTERS = 2**30
MAX_RECORD_CELLS = 500_000_000


def check_size(subject: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise LinkrError(t"{subject} has {size:,} {unit}; the limit is {limit:,}.")


def check_column_count(column_count: int) -> None:
    check_size("the table", column_count, MAX_COLUMNS, "columns")


def check_cell_sizes(rows: Rows) -> None:
    for name, size in rows.data.select(pl.all().str.len_bytes().max()).row(0, named=True).items():
        if size and size > MAX_CELL_BYTES:
            line = rows.lines.filter(rows.data[name].str.len_bytes() == size)[0]
            subject = Message.from_template(t"the cell of column {name!r} on line {line}")
            check_size(subject, size, MAX_CELL_BYTES, "bytes")
