"""Header detection and column naming for a grid of cells, from delimited text or a worksheet."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from linkr_dagster.config.schemas import PREFIX
from linkr_dagster.connectors.rows import Rows, is_blank
from linkr_dagster.formatting import format_count

type Cells = Sequence[str | None]

# The number of rows sampled for header detection, and the maximum number of title rows among them.
HEAD_ROWS = 200
MAX_TITLE_ROWS = 40

# A number, date, phone number or email address. Years are excluded, since they are often column labels.
_DATA_VALUE = re.compile(r"(?!(19|20)\d\d$)[-+(]?\d[-\d.,:/ ()T]*|\S+@\S+\.\w+")
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_UNIT = re.compile(r"[$€£¥%]|USD|EUR|GBP|kg|lbs?|[ckm]m|°[CF]|years|days|\([^\d()]{1,5}\)|\[[^\d\[\]]{1,5}\]")
# Qualtrics writes a row of these below the row of question texts.
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:.*\}""")
_MIN_RESTATED_LABELS = 3
_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\ufeff\u200b\0"))


def get_nonempty_cells(cells: Cells) -> list[str]:
    return [cell.strip() for cell in cells if cell and not cell.isspace()]


def get_used_width(cells: Cells) -> int:
    """Return the number of `cells` up to and including the last non-empty one."""
    return next((index for index in range(len(cells), 0, -1) if get_nonempty_cells([cells[index - 1]])), 0)


def find_header(head: Sequence[Cells]) -> int:
    """Return the index of the header row in `head`, which must contain a non-empty row.

    That is the first non-empty row, unless a later row of labels and the rows below it are wider than all rows above.
    """
    nonempty_indices = [index for index, cells in enumerate(head) if get_nonempty_cells(cells)]
    rows = [get_nonempty_cells(head[index]) for index in nonempty_indices]
    header_position = 0
    for position in range(1, min(len(rows), MAX_TITLE_ROWS + 1)):
        row, preceding_rows, following_rows = rows[position], rows[:position], rows[position + 1 :]
        max_preceding_width = max(map(len, preceding_rows))
        if len(row) <= max_preceding_width:
            continue
        # A line with no separator cannot be the header of three or more columns, whatever follows it.
        follows_plain_text = len(row) > 2 and all(len(head[index]) == 1 for index in nonempty_indices[:position])
        follows_empty_row = nonempty_indices[position] > nonempty_indices[position - 1] + 1
        follows_titles = follows_empty_row or all(_is_title(title, len(row)) for title in preceding_rows)
        wider_row_count = sum(len(cells) > max_preceding_width for cells in following_rows)
        is_supported = (
            2 * wider_row_count > len(following_rows) and (wider_row_count >= position or len(row) > 2)
            if following_rows
            else follows_empty_row
        )
        if (
            follows_titles
            and (follows_plain_text or not _contains_data_values(row))
            and (is_supported or (follows_empty_row and wider_row_count))
        ):
            header_position = position
    return nonempty_indices[header_position]


def _contains_data_values(cells: Sequence[str]) -> bool:
    return any(_DATA_VALUE.fullmatch(cell) for cell in cells)


def _is_title(cells: Sequence[str], width: int) -> bool:
    return 2 * len(cells) <= width or cells[0].endswith(":") or cells[0].startswith("#")


def _is_total(cells: Cells) -> bool:
    """Detect a total label followed by numbers and empty cells.

    With no empty cell, it may be an organisation's name.
    """
    label, *numbers = get_nonempty_cells(cells) or [""]
    return (
        bool(_TOTAL.fullmatch(label)) and 0 < len(numbers) < len(cells) - 1 and all(map(_DATA_VALUE.fullmatch, numbers))
    )


def _is_units(cells: Cells) -> bool:
    return not get_nonempty_cells(cells[:1]) and all(map(_UNIT.fullmatch, get_nonempty_cells(cells)))


def _count_survey_header_rows(data: pl.DataFrame) -> int:
    """Return the number of leading rows up to and including a row of import ids, or 0 if there is none."""
    for row_count, row in enumerate(data.head(2).rows(), start=1):
        if (cells := get_nonempty_cells(row)) and all(map(_IMPORT_ID.fullmatch, cells)):
            return row_count
    return 0


def _restates_labels(cells: Cells, labels: Cells) -> bool:
    """Detect a row of display labels, such as `Start Date` below `StartDate`."""

    def normalize_label(label: str) -> str:
        return "".join(filter(str.isalnum, label.casefold()))

    restated_count = sum(
        normalize_label(cell) == normalize_label(label) != ""
        for cell, label in zip(cells, labels, strict=True)
        if cell and label
    )
    return restated_count >= _MIN_RESTATED_LABELS and not _contains_data_values(get_nonempty_cells(cells))


def make_column_names(labels: Cells) -> list[str]:
    """Derive valid column names that are unique ignoring case. A valid, unique label is never renamed."""
    sanitized_labels = [_sanitize_label(label or "") for label in labels]
    reserved = {name.casefold() for name in sanitized_labels}
    names: dict[str, str] = {}
    for index, label in enumerate(sanitized_labels, start=1):
        name = stem = label or f"column_{index}"
        suffix_number = 1
        while name.casefold() in names or (name != label and name.casefold() in reserved):
            suffix_number += 1
            name = f"{stem}_{suffix_number}"
        names[name.casefold()] = name
    return list(names.values())


def _sanitize_label(label: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", label).translate(_INVISIBLE_CHARACTERS).split())
    if name.startswith(PREFIX):
        return name.replace(":", "_", 1)
    # Polars would interpret these names as column selectors.
    return f"column {name}" if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def apply_header(rows: Rows, labels: Cells | None, header_line: int, title_row_count: int) -> Rows:
    """Name the columns of `rows` from the `labels` on `header_line`, and reject total, unit and repeated header rows.

    If `labels` is None, the columns are numbered. Empty rows, and columns with neither label nor value, are dropped.
    """
    header = list(labels or [])
    header += [None] * (rows.data.width - len(header))
    labels_by_column = {
        column.name: label
        for column, label in zip(rows.data, header, strict=False)
        if get_nonempty_cells([label]) or not column.to_frame().select(is_blank(pl.first()).all()).item()
    }
    names = make_column_names(list(labels_by_column.values()))
    rows = replace(
        rows,
        data=rows.data.select(
            pl.col(old_name).alias(new_name) for old_name, new_name in zip(labels_by_column, names, strict=True)
        ),
    )
    rows = rows.drop_rows(_match_all_conditions(rows.data, [is_blank(pl.col(name)) for name in names]))
    if rows.data.height > 1 and _is_total(rows.data.row(-1)):
        rows = rows.reject_rows(rows.lines == rows.lines[-1], "a total, not a record")
    if title_row_count:
        rows = rows.with_notes(
            f"Skipped {format_count(title_row_count, 'title row')} above the header on line {header_line}."
        )
    if labels is None:
        return rows
    if header_row_count := _count_survey_header_rows(rows.data):
        rows = rows.drop_rows(rows.lines <= rows.lines[header_row_count - 1]).with_notes(
            f"Skipped {format_count(header_row_count, 'more header row')} below the header on line {header_line}."
        )
    if rows.data.height > 1 and _restates_labels(rows.data.row(0), list(labels_by_column.values())):
        rows = rows.reject_rows(rows.lines == rows.lines[0], "repeats the header")
    if rows.data.height > 1 and _is_units(rows.data.row(0)):
        rows = rows.reject_rows(rows.lines == rows.lines[0], "units, not a record")
    if _contains_data_values(get_nonempty_cells(labels)):
        rows = rows.with_notes(
            f"Line {header_line} was taken as the header but looks like data. If it is, set header to false."
        )
    header_matches = [
        pl.col(name) == label for name, label in zip(names, labels_by_column.values(), strict=True) if label
    ]
    # In a single-column table, a value may legitimately equal the label.
    return (
        rows.reject_rows(_match_all_conditions(rows.data, header_matches), "repeats the header")
        if len(header_matches) > 1
        else rows
    )


def _match_all_conditions(data: pl.DataFrame, conditions: Sequence[pl.Expr]) -> pl.Series:
    """Return a mask of the rows that meet all `conditions`. The others are skipped if no row meets the first."""
    if not conditions:
        return pl.Series(dtype=pl.Boolean)
    first_mask = data.select(conditions[0].fill_null(False)).to_series()
    return data.select(pl.all_horizontal(conditions).fill_null(False)).to_series() if first_mask.any() else first_mask
