"""What calamine does not report of an XLSX worksheet: number formats, and formulas that have no saved result."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lxml import etree

from linkr_dagster.config.reading import parse_column_letters
from linkr_dagster.connectors.formats.number_formats import is_zero_padded

# Zero-based row and column indices.
type CellIndex = tuple[int, int]

_WORKBOOK_PART = "xl/workbook.xml"
_STYLES_PART = "xl/styles.xml"
_BLOCK_BYTES = 2**22
_BLOCK_OVERLAP_BYTES = 256
_FORMULA_WITHOUT_VALUE = rb"f>\s*(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v></(?:\w+:)?v>)?\s*</(?:\w+:)?c>"
_FORMULA_WITH_ZERO = rb"f><v>0</v>"


@dataclass(frozen=True)
class SheetMarkup:
    may_have_merged_cells: bool = True
    zero_padded_formats: dict[CellIndex, str] = field(default_factory=dict)
    uncached_formulas: list[CellIndex] = field(default_factory=list)


def read_sheet_markup(path: Path, sheet_name: str) -> SheetMarkup:
    """Parse the cells of `sheet_name` only if a search of its bytes, which is much faster, finds a reason to."""
    if not zipfile.is_zipfile(path):
        return SheetMarkup()
    with zipfile.ZipFile(path) as archive:
        if _WORKBOOK_PART not in archive.namelist():
            return SheetMarkup()
        workbook = _parse_part(archive, _WORKBOOK_PART)
        sheet_part = _find_sheet_part(archive, workbook, sheet_name)
        if sheet_part is None:
            return SheetMarkup()
        formats = _read_zero_padded_formats(archive)
        # XlsxWriter saves 0 as the result of every formula, and requests a recalculation.
        needs_recalculation = any(
            element.get("fullCalcOnLoad") in ("1", "true") for element in workbook.iterfind("{*}calcPr")
        )
        patterns = [_FORMULA_WITHOUT_VALUE]
        if needs_recalculation:
            patterns.append(_FORMULA_WITH_ZERO)
        if formats:
            patterns.append(f""" s=["'](?:{"|".join(formats)})["']""".encode())
        has_merged_cells = needs_parsing = False
        for block in _iterate_blocks(archive, sheet_part):
            has_merged_cells = has_merged_cells or b"mergeCell" in block
            needs_parsing = needs_parsing or any(re.search(pattern, block) for pattern in patterns)
        if not needs_parsing:
            return SheetMarkup(has_merged_cells)
        return SheetMarkup(has_merged_cells, *_inspect_cells(archive, sheet_part, formats, needs_recalculation))


def format_cell_reference(cell_index: CellIndex) -> str:
    from xlsxwriter.utility import xl_rowcol_to_cell

    return str(xl_rowcol_to_cell(*cell_index))


def _parse_part(archive: zipfile.ZipFile, part: str) -> etree._Element:
    content = archive.read(part) if part in archive.namelist() else b"<missing/>"
    return etree.fromstring(content, etree.XMLParser(resolve_entities=False))


def _find_sheet_part(archive: zipfile.ZipFile, workbook: etree._Element, sheet_name: str) -> str | None:
    relationship_ids = [
        value
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if sheet.get("name") == sheet_name and key.endswith("}id")
    ]
    parts = {part.casefold(): part for part in archive.namelist()}
    for relationship in _parse_part(archive, "xl/_rels/workbook.xml.rels"):
        if relationship.get("Id") in relationship_ids:
            return parts.get(posixpath.normpath(posixpath.join("/xl", relationship.get("Target", "")))[1:].casefold())
    return None


def _read_zero_padded_formats(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return the zero-padding format codes by style index."""
    styles = _parse_part(archive, _STYLES_PART)
    codes = {
        element.get("numFmtId"): element.get("formatCode", "") for element in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return {
        str(style_index): code
        for style_index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if is_zero_padded(code := codes.get(style.get("numFmtId"), ""))
    }


def _iterate_blocks(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    with archive.open(part) as file:
        overlap = b""
        while block := file.read(_BLOCK_BYTES):
            yield overlap + block
            overlap = block[-_BLOCK_OVERLAP_BYTES:]


def _inspect_cells(
    archive: zipfile.ZipFile, part: str, formats: dict[str, str], needs_recalculation: bool
) -> tuple[dict[CellIndex, str], list[CellIndex]]:
    cell_formats: dict[CellIndex, str] = {}
    uncached_formulas: list[CellIndex] = []
    zero_formulas: list[CellIndex] = []
    has_nonzero_result = False
    row_index = -1
    with archive.open(part) as file:
        for _, row in etree.iterparse(file, tag="{*}row", resolve_entities=False):
            row_index = int(row.get("r", row_index + 2)) - 1
            for cell in row if formats else ():
                if format_code := formats.get(cell.get("s", "0")):
                    cell_formats[row_index, _get_column_index(cell)] = format_code
            for formula in row.iterfind("{*}c/{*}f"):
                cell = formula.getparent()
                result = cell.findtext("{*}v")
                if result == "0":
                    zero_formulas.append((row_index, _get_column_index(cell)))
                # An empty string is a saved result only in a cell of type `str`.
                elif result or (result == "" and cell.get("t") == "str") or cell.get("t") == "inlineStr":
                    has_nonzero_result = True
                else:
                    uncached_formulas.append((row_index, _get_column_index(cell)))
            row.clear()
    if needs_recalculation and not has_nonzero_result:
        uncached_formulas += zero_formulas
    return cell_formats, uncached_formulas


def _get_column_index(cell: etree._Element) -> int:
    """A cell with no reference follows its preceding sibling."""
    offset = 0
    while (reference := cell.get("r")) is None:
        if (cell := cell.getprevious()) is None:
            return offset
        offset += 1
    return parse_column_letters(reference.rstrip("0123456789")) + offset
