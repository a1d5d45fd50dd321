"""Merged cells of a worksheet. A workbook stores the value of a merged range only in its top left cell."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from linkr_dagster.connectors.formats.headers import Cells

_MAX_HEADER_ROWS = 3


class MergedRange(NamedTuple):
    """Indices into a grid of cells."""

    rows: range
    columns: range


def read_merged_header(grid: pl.DataFrame, header_index: int, ranges: Sequence[MergedRange]) -> tuple[Cells, int]:
    """Return the labels, and the index of the first row below them.

    The header has several rows if some labels are merged vertically beside a group label that is merged horizontally.
    """
    spans = [merged.rows for merged in ranges if header_index in merged.rows and len(merged.rows) > 1]
    rows = max(spans, key=len, default=range(0))
    header_ranges = [merged for merged in ranges if merged.rows.start in rows]
    has_group_label = any(len(merged.columns) > 1 and merged.rows.stop < rows.stop for merged in header_ranges)
    if not has_group_label or len(rows) > _MAX_HEADER_ROWS:
        return grid.row(header_index), header_index + 1
    header_rows = [list(cells) for cells in grid.slice(rows.start, len(rows)).rows()]
    for merged in header_ranges:
        if merged.rows.stop < rows.stop:
            cells = header_rows[merged.rows.start - rows.start]
            for column_index in merged.columns:
                cells[column_index] = cells[merged.columns.start]
    return [" ".join(filter(None, cells)) or None for cells in zip(*header_rows, strict=True)], rows.stop


def fill_merged_rows(grid: pl.DataFrame, ranges: Sequence[MergedRange], is_nonempty_row: pl.Series) -> pl.DataFrame:
    """Copy each range's value down its first column.

    Empty rows stay empty, since a record whose cells are all merged over two rows is one record.
    """
    is_nonempty = is_nonempty_row.to_list() if ranges else []
    source_rows: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for merged in ranges:
        source_rows[merged.columns.start] |= {
            row_index: merged.rows.start for row_index in merged.rows[1:] if is_nonempty[row_index]
        }
    return grid.with_columns(
        grid.to_series(column_index).scatter(list(rows), grid.to_series(column_index).gather(list(rows.values())))
        for column_index, rows in source_rows.items()
        if rows
    )
