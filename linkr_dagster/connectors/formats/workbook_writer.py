"""A lossless writer of Excel workbooks."""

import datetime as dt
import tempfile
from typing import Any, BinaryIO

import polars as pl

from linkr_dagster.connectors import limits
from linkr_dagster.connectors.frames import format_column
from linkr_dagster.errors import LinkrError

SHEET_ROWS = 1_048_576
_MAX_SHEET_COLUMNS = 16_384
_MAX_CELL_CHARACTERS = 32_767
_MAX_EXACT_DIGITS = 15
_SHEET_NAME = "Data"
_BATCH_ROWS = 10_000
# Excel treats 1900 as a leap year, so dates before March 1900 are wrong or unrepresentable.
_EXCEL_EPOCH, _MIN_EXACT_DATE = dt.date(1899, 12, 30), dt.date(1900, 3, 1)


def format_continuation_name(sheet_name: str, sheet_number: int) -> str:
    """Return the name of a table's second or later sheet."""
    return f"{sheet_name} continued {sheet_number}"


def write_workbook(file: BinaryIO, frame: pl.DataFrame) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    limits.check_size("a table for Excel", frame.width, _MAX_SHEET_COLUMNS, "columns")
    for column in frame:
        _check_length(column)
    # xlsxwriter buffers rows in temporary files, which must be deleted after a failure too.
    with tempfile.TemporaryDirectory() as temporary_directory:
        workbook = Workbook(file, {"constant_memory": True, "tmpdir": temporary_directory, "use_zip64": True})
        styles = [workbook.add_format({"num_format": _get_number_format(dtype)}) for dtype in frame.dtypes]
        bold = workbook.add_format({"bold": True})
        for sheet_number, start in enumerate(range(0, max(frame.height, 1), SHEET_ROWS - 1), start=1):
            sheet = workbook.add_worksheet(
                format_continuation_name(_SHEET_NAME, sheet_number) if sheet_number > 1 else _SHEET_NAME
            )
            sheet.freeze_panes(1, 0)
            for column_index, name in enumerate(frame.columns):
                sheet.set_column(column_index, column_index, min(max(len(name) + 2, 14), 40))
                sheet.write_string(0, column_index, name, bold)
            _write_rows(sheet, frame.slice(start, SHEET_ROWS - 1), styles)
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _check_length(column: pl.Series) -> None:
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return
    text = format_column(column)
    for row in (text.str.len_bytes() > _MAX_CELL_CHARACTERS).arg_true():
        if (size := len(text[row].encode("utf-16-le")) // 2) > _MAX_CELL_CHARACTERS:
            raise LinkrError(
                t"the value of {column.name!r} in row {row + 1:,} has {size:,} characters, and an Excel cell holds "
                t"{_MAX_CELL_CHARACTERS:,}. Choose another format, such as CSV."
            )


def _get_number_format(dtype: pl.DataType) -> str:
    if dtype == pl.Date:
        return "yyyy-mm-dd"
    if isinstance(dtype, pl.Decimal) and dtype.scale:
        return "0." + "0" * min(dtype.scale, 30)
    return "General" if dtype.is_float() else "0"


def _write_rows(sheet: Any, frame: pl.DataFrame, styles: list[Any]) -> None:
    row = 0
    for batch in frame.iter_slices(_BATCH_ROWS):
        for cells in zip(*map(_convert_cells, batch), strict=True):
            row += 1
            for column_index, cell in enumerate(cells):
                if type(cell) is str:
                    sheet.write_string(row, column_index, cell)
                elif type(cell) is bool:
                    sheet.write_boolean(row, column_index, cell)
                elif cell is not None:
                    sheet.write_number(row, column_index, cell, styles[column_index])


def _convert_cells(column: pl.Series) -> list[Any]:
    """Convert numbers and dates to Excel numbers where that is exact, and otherwise to text."""
    if column.dtype == pl.Boolean:
        return column.to_list()
    text = format_column(column)
    if column.dtype == pl.Date:
        numbers, exact_mask = (column - _EXCEL_EPOCH).dt.total_days(), column.is_between(_MIN_EXACT_DATE, dt.date.max)
    elif column.dtype.is_numeric():
        digit_counts = text.str.replace(r"(\.\d*?)0+$", "$1").str.replace_all(r"^[-0.]+|\.", "").str.len_bytes()
        numbers = text.cast(pl.Float64)
        exact_mask = (digit_counts <= _MAX_EXACT_DIGITS) & numbers.is_finite() & (text.str.len_bytes() < 300)
    else:
        return text.to_list()
    return [
        number if is_exact else formatted_value
        for number, is_exact, formatted_value in zip(numbers, exact_mask, text, strict=True)
    ]
