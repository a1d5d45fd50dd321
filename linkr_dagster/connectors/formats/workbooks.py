"""Read a table from an Excel workbook."""

import datetime as dt
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from lxml import etree
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors import limits
from linkr_dagster.connectors.formats.headers import HEAD_ROWS, apply_header, find_header, get_nonempty_cells
from linkr_dagster.connectors.formats.merged_cells import MergedRange, fill_merged_rows, read_merged_header
from linkr_dagster.connectors.formats.number_formats import format_zero_padded
from linkr_dagster.connectors.formats.workbook_writer import format_continuation_name
from linkr_dagster.connectors.formats.xlsx_markup import (
    CellIndex,
    SheetMarkup,
    format_cell_reference,
    read_sheet_markup,
)
from linkr_dagster.connectors.frames import format_column, format_value, format_values
from linkr_dagster.connectors.rows import Rows, is_blank, make_line_numbers
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.formatting import format_count

_PREVIEW_ROWS = 30
_PREVIEW_COLUMNS = 52


@dataclass(frozen=True)
class WorkbookPreview:
    """`cells[0][0]` is A1 of `sheet`, and an empty cell is an empty string."""

    sheets: list[str]
    sheet: str
    cells: list[list[str]]


@dataclass(frozen=True)
class _Table:
    rows: Rows
    # Raised only if this table is selected, so that formulas on other sheets do not prevent reading.
    error: LinkrError | None = None

    def get_rows(self) -> Rows:
        if self.error:
            raise self.error
        return self.rows


def read_workbook(path: Path, options: ReadOptions) -> Rows:
    with _open_workbook(path) as workbook:
        return (
            _read_named_sheet(path, workbook, options.sheet, options)
            if options.sheet
            else _read_main_sheet(path, workbook, options)
        )


def list_workbook_sheets(path: Path) -> list[str]:
    with _open_workbook(path) as workbook:
        return _list_worksheet_names(workbook)


def _list_worksheet_names(workbook: CalamineWorkbook) -> list[str]:
    return [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]


def preview_workbook(path: Path, sheet_name: str | None) -> WorkbookPreview:
    with _open_workbook(path) as workbook:
        sheets = _list_worksheet_names(workbook)
        if not sheets:
            raise LinkrError("the workbook is empty.")
        for name in [_find_sheet(workbook, sheet_name)] if sheet_name else sheets:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            if sheet.start is not None:
                rows = sheet.to_python(skip_empty_area=False, nrows=_PREVIEW_ROWS, preserve_errors=True)
                return WorkbookPreview(
                    sheets, name, [[_format_cell(cell) or "" for cell in row[:_PREVIEW_COLUMNS]] for row in rows]
                )
        return WorkbookPreview(sheets, name if sheet_name else sheets[0], [])


@contextmanager
def _open_workbook(path: Path) -> Iterator[CalamineWorkbook]:
    try:
        _check_size(path)
        # Given a file object, calamine detects the format from the content instead of the suffix.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            yield workbook
    except PasswordError:
        raise LinkrError("the workbook is protected by a password. Save a copy without one.") from None
    except (CalamineError, zipfile.BadZipFile, zlib.error, etree.XMLSyntaxError) as error:
        if "limit exceeded" in str(error):
            raise LinkrError(
                t"a sheet spans more than the limit of {limits.MAX_SHEET_CELLS:,} cells. Look for a stray cell far out."
            ) from None
        raise LinkrError("the file is not an Excel workbook, or is damaged or incomplete.") from None


def _check_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            limits.check_size("the unpacked workbook", size, limits.MAX_WORKBOOK_BYTES, "bytes")


def _find_sheet(workbook: CalamineWorkbook, sheet_name: str) -> str:
    names = [name for name in workbook.sheet_names if name.strip().casefold() == sheet_name.strip().casefold()]
    if not names:
        raise LinkrError(describe_unknown_name("sheet", sheet_name, workbook.sheet_names))
    return sheet_name if sheet_name in names else names[0]


def _read_named_sheet(path: Path, workbook: CalamineWorkbook, sheet_name: str, options: ReadOptions) -> Rows:
    table = _read_table(path, workbook, _find_sheet(workbook, sheet_name), options)
    if table is None:
        raise LinkrError(t"sheet {sheet_name!r} is empty.")
    return table.get_rows()


def _read_main_sheet(path: Path, workbook: CalamineWorkbook, options: ReadOptions) -> Rows:
    """Read the largest visible sheet. Raise if another sheet is an equally plausible choice."""
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    continuation_names = {name for sheet in sheets for name in _list_continuations(workbook, sheet.name)}
    sheets = [sheet for sheet in sheets if sheet.name not in continuation_names]
    tables = {sheet.name: table for sheet in sheets if (table := _read_table(path, workbook, sheet.name, options))}
    if not tables:
        raise LinkrError("the workbook is empty.")
    visible = [sheet.name for sheet in sheets if sheet.name in tables and sheet.visible == SheetVisibleEnum.Visible]
    names = visible or list(tables)
    main_name = max(names, key=lambda name: tables[name].rows.data.height * tables[name].rows.data.width)
    columns = {column.casefold() for column in tables[main_name].rows.data.columns}
    for name in names:
        data = tables[name].rows.data
        has_similar_columns = 2 * len(columns & {column.casefold() for column in data.columns}) > len(columns)
        # Cover sheets also precede the main sheet, but have at most two columns.
        is_earlier_table = names.index(name) < names.index(main_name) and data.width > 2
        if name != main_name and data.height and (has_similar_columns or is_earlier_table):
            raise LinkrError(t"sheets {main_name!r} and {name!r} both hold a table. Say which sheet to read.")
    skipped_sheets = [
        f"{name!r} ({format_count(table.rows.data.height, 'row')})"
        for name, table in tables.items()
        if name != main_name
    ]
    rows = tables[main_name].get_rows()
    return (
        rows.with_notes(f"Read sheet {main_name!r}, and not {', '.join(skipped_sheets)}.") if skipped_sheets else rows
    )


def _list_continuations(workbook: CalamineWorkbook, name: str) -> list[str]:
    names = (format_continuation_name(name, number) for number in range(2, len(workbook.sheet_names) + 1))
    return [name for name in names if name in workbook.sheet_names]


def _read_table(path: Path, workbook: CalamineWorkbook, name: str, options: ReadOptions) -> _Table | None:
    """Read sheet `name` and its continuation sheets, with consecutive line numbers."""
    table = _read_sheet(path, workbook, name, options)
    if table is None:
        return None
    rows, error = table.rows, table.error
    for continuation_name in _list_continuations(workbook, name):
        if (continuation := _read_sheet(path, workbook, continuation_name, options)) is None:
            continue
        continued_rows, error = continuation.rows, error or continuation.error
        if continued_rows.data.columns != rows.data.columns:
            raise LinkrError(t"sheet {continuation_name!r} continues {name!r}, but has other columns.")
        line_offset = max([1, *rows.lines.tail(1), *rows.rejected["line"].tail(1)]) - options.header
        rows = Rows(
            pl.concat([rows.data, continued_rows.data]),
            pl.concat([rows.lines, continued_rows.lines + line_offset]),
            pl.concat([rows.rejected, continued_rows.rejected.with_columns(pl.col("line") + line_offset)]),
            (*rows.notes, *continued_rows.notes, f"The table continues on sheet {continuation_name!r}."),
        )
    return _Table(rows, error)


def _read_sheet(path: Path, workbook: CalamineWorkbook, name: str, options: ReadOptions) -> _Table | None:
    """Read the table on sheet `name`, or return None if all its cells are empty."""
    markup = read_sheet_markup(path, name)
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=markup.may_have_merged_cells)
    if sheet.start is None:
        return None
    limits.check_column_count(sheet.width)
    first_row, first_column = origin = sheet.start[0], max(sheet.start[1], options.skipped_column_count)
    grid = _read_grid(sheet, sheet.start, markup)[:, first_column - sheet.start[1] :]
    if not grid.width:
        return None
    is_nonempty_row = grid.select(~pl.all_horizontal(is_blank(pl.all()))).to_series()
    nonempty_indices = is_nonempty_row.arg_true().cast(pl.Int64)
    nonempty_indices = nonempty_indices.filter(nonempty_indices >= (options.start_row or 1) - 1 - first_row)
    if nonempty_indices.is_empty():
        return None
    head = grid.slice(nonempty_indices[0], HEAD_ROWS).rows()
    header_offset = find_header(head) if options.header and not options.start_row else 0
    header_index = nonempty_indices[0] + header_offset
    ranges = _list_merged_ranges(sheet, origin, grid) if markup.may_have_merged_cells else []
    labels, data_index = read_merged_header(grid, header_index, ranges) if options.header else (None, header_index)
    data_ranges = [merged for merged in ranges if labels is None or merged.rows.start >= data_index]
    data = fill_merged_rows(grid, data_ranges, is_nonempty_row).slice(data_index)
    rows = Rows(data, make_line_numbers(first_row + data_index + 1, data.height))
    title_row_count = sum(bool(get_nonempty_cells(row)) for row in head[:header_offset])
    rows = apply_header(rows, labels, first_row + header_index + 1, title_row_count)
    rejected_lines = set(rows.rejected["line"])
    for row, column in markup.uncached_formulas:
        if row >= first_row + header_index and column >= options.skipped_column_count and row + 1 not in rejected_lines:
            label = dict(enumerate(labels or [], start=first_column)).get(column)
            return _Table(rows, _make_uncached_formula_error(name, format_cell_reference((row, column)), label))
    return _Table(rows)


def _make_uncached_formula_error(sheet_name: str, cell_reference: str, label: str | None) -> LinkrError:
    column_clause = t", in column {label!r}," if label else t""
    return LinkrError(
        t"the formula in cell {cell_reference} of sheet {sheet_name!r}"
        + column_clause
        + t" has no saved result. Open the workbook in Excel or LibreOffice, recalculate it and save it."
    )


def _read_grid(sheet: CalamineSheet, origin: CellIndex, markup: SheetMarkup) -> pl.DataFrame:
    """Return the cells of `sheet` as text. `origin` is the index of its first cell."""
    cells = sheet.to_python(preserve_errors=True, empty_as_none=True)
    for (row, column), format_code in markup.zero_padded_formats.items():
        row_index, column_index = row - origin[0], column - origin[1]
        if 0 <= row_index < len(cells) and 0 <= column_index < len(cells[row_index]):
            value = cells[row_index][column_index]
            if isinstance(value, int | float) and not isinstance(value, bool) and value >= 0 and value.is_integer():
                cells[row_index][column_index] = format_zero_padded(int(value), format_code)
    grid = pl.DataFrame({str(index): _format_cells(column) for index, column in enumerate(zip(*cells, strict=True))})
    return grid.select(pl.when(pl.all() != "").then(pl.all()))


def _list_merged_ranges(sheet: CalamineSheet, origin: CellIndex, grid: pl.DataFrame) -> list[MergedRange]:
    """Return the merged ranges that start within `grid`, clipped to it."""
    try:
        corners = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        return []
    first_row, first_column = origin
    ranges = (
        MergedRange(
            range(top - first_row, min(bottom - first_row + 1, grid.height)),
            range(left - first_column, min(right - first_column + 1, grid.width)),
        )
        for (top, left), (bottom, right) in corners
        if top >= first_row and left >= first_column
    )
    return [merged for merged in ranges if merged.rows and merged.columns]


def _format_cells(cells: tuple[Any, ...]) -> pl.Series:
    cell_types = set(map(type, cells)) - {type(None)}
    if cell_types <= {str}:
        return pl.Series(values=cells, dtype=pl.String)
    if cell_types == {dt.date}:
        return format_column(pl.Series(values=cells, dtype=pl.Date))
    if cell_types == {float}:
        text = format_column(pl.Series(values=cells, dtype=pl.Float64))
        long_value_indices = (text.str.len_bytes() > 16).arg_true()
        return text.scatter(long_value_indices, [_format_cell(cells[index]) for index in long_value_indices] or None)
    return format_values([cell if cell is None or type(cell) is str else _format_cell(cell) for cell in cells])


def _format_cell(cell: Any) -> str | None:
    """Format `cell` as Excel's General format does, which rounds to 15 significant digits."""
    if isinstance(cell, float):
        return format_value(cell if cell.is_integer() else float(f"{cell:.15g}"))
    if isinstance(cell, bool):
        return str(cell).upper()
    return cell.value if isinstance(cell, CellError) else format_value(cell)
