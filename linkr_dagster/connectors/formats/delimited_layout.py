"""Detection of a delimited file's dialect, header and width from its first lines."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import polars as pl

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors import limits
from linkr_dagster.connectors.formats.delimited_grammar import Dialect, Grammar
from linkr_dagster.connectors.formats.headers import HEAD_ROWS, Cells, find_header, get_nonempty_cells, get_used_width
from linkr_dagster.errors import LinkrError

# Ties go to the earlier delimiter, which is less likely to occur within a value.
_DELIMITERS = "\t;|,"
# Accepted only if the first line and nearly every row are consistent with them.
_RARE_DELIMITERS = "\x1f\x01¦§~^:#!"


@dataclass(frozen=True)
class DelimitedLayout:
    dialect: Dialect
    labels: Cells | None
    header_line: int
    title_row_count: int
    first_data_line: int
    width: int  # cells that may hold a value
    required_cell_count: int  # cells that a complete row has
    modal_cell_count: int  # cells that most rows have, trailing separators included
    conforming_row_count: int  # rows of the sample that conform to the layout
    sampled_row_count: int

    @property
    def unexplained_row_count(self) -> int:
        return self.title_row_count + self.sampled_row_count - self.conforming_row_count


def detect_layout(lines: pl.DataFrame, options: ReadOptions) -> DelimitedLayout:
    """Return the layout that leaves the fewest `lines` unexplained, or a single column if no delimiter fits."""
    if options.delimiter and options.delimiter == options.quote:
        raise LinkrError("the delimiter and the quote must be different characters.")
    text = "".join(lines["text"])
    delimiters = options.delimiter or [delimiter for delimiter in _DELIMITERS + _RARE_DELIMITERS if delimiter in text]
    layouts = [
        _select_quoting(lines, text, delimiter, options) for delimiter in delimiters if delimiter != options.quote
    ]
    plausible_layouts = [layout for layout in layouts if layout and (options.delimiter or _is_plausible(layout))]
    if plausible_layouts:
        best_layout = min(
            plausible_layouts,
            key=lambda layout: (
                layout.unexplained_row_count,
                -layout.conforming_row_count,
                -layout.required_cell_count,
            ),
        )
    elif single_column_layout := _select_quoting(lines, text, None, options):
        best_layout = single_column_layout
    else:
        raise LinkrError("the file is empty.")
    limits.check_column_count(best_layout.required_cell_count)
    if best_layout.labels == []:
        raise LinkrError(t"the header on line {best_layout.header_line} has a quote that is never closed.")
    return replace(best_layout, width=min(best_layout.width, limits.MAX_COLUMNS))


def _is_plausible(layout: DelimitedLayout) -> bool:
    if layout.dialect.separator in _RARE_DELIMITERS:
        return (
            layout.required_cell_count > 1
            and not layout.title_row_count
            and layout.conforming_row_count >= max(1, 0.9 * layout.sampled_row_count)
        )
    if layout.labels is None:
        return layout.width > 1 and 2 * layout.conforming_row_count > layout.sampled_row_count
    # `name`, then `Smith, Ann` and `Lee, Bo`, is a single column, not a title above two columns.
    is_single_column_text = (
        layout.title_row_count == 1
        and layout.dialect.is_padded
        and layout.header_line == layout.first_data_line - 1 == 2
    )
    return layout.labels == [] or (layout.width > 1 and not is_single_column_text)


def _select_quoting(
    lines: pl.DataFrame, text: str, delimiter: str | None, options: ReadOptions
) -> DelimitedLayout | None:
    """Select apostrophes as quotes only if they enclose the labels or make more rows conform."""
    layout = _infer_layout(lines, Dialect(delimiter, options.quote or '"'), options)
    if layout is None or options.quote or not re.search(rf"(^|[\r\n{re.escape(delimiter or '')}]) *'", text):
        return layout
    apostrophe_layout = _infer_layout(lines, Dialect(delimiter, "'"), options)
    has_enclosed_labels = layout.labels and all(
        label[0] == label[-1] == "'" for label in get_nonempty_cells(layout.labels)
    )
    return (
        apostrophe_layout
        if apostrophe_layout
        and (has_enclosed_labels or apostrophe_layout.conforming_row_count > layout.conforming_row_count)
        else layout
    )


def _infer_layout(lines: pl.DataFrame, dialect: Dialect, options: ReadOptions) -> DelimitedLayout | None:
    grammar = Grammar(dialect)
    records = grammar.join_records(lines).head(HEAD_ROWS)
    parsed_rows = grammar.split_cells(records["text"]).to_list()
    # Split a record with an unclosed quote naively, so that a malformed header is not classified as a title.
    head = [cells or text.split(dialect.separator) for cells, text in zip(parsed_rows, records["text"], strict=True)]
    nonempty_indices = [row_index for row_index, cells in enumerate(head) if get_nonempty_cells(cells)]
    if not nonempty_indices:
        return None
    header_index = find_header(head) if options.header and not options.start_row else nonempty_indices[0]
    line, text = records.row(header_index)
    body = [
        parsed_rows[row_index] or [] for row_index in nonempty_indices if row_index >= header_index + options.header
    ]
    modal_counts = Counter(len(cells) for cells in body if cells).most_common(1)
    if options.header:
        labels = parsed_rows[header_index] or []
        width, required_cell_count = len(labels), get_used_width(labels)
    else:
        labels = None
        width = required_cell_count = modal_counts[0][0] if modal_counts else 1
    is_padded = required_cell_count > 1 and _is_padded(records["text"][header_index:].to_list(), dialect)
    return DelimitedLayout(
        dialect=replace(dialect, is_padded=is_padded),
        labels=labels,
        header_line=line,
        title_row_count=nonempty_indices.index(header_index),
        first_data_line=line + (len(re.findall(r"\r\n?|\n", text.rstrip("\r\n"))) + 1 if options.header else 0),
        width=width,
        required_cell_count=required_cell_count,
        modal_cell_count=max(modal_counts[0][0], required_cell_count) if modal_counts else width,
        conforming_row_count=sum(
            len(cells) >= required_cell_count and get_used_width(cells) <= width for cells in body
        ),
        sampled_row_count=len(body),
    )


def _is_padded(records: list[str], dialect: Dialect) -> bool:
    """Return whether a space follows every delimiter that precedes an unquoted value in `records`."""
    separator, quote = re.escape(dialect.separator), re.escape(dialect.quote)
    unquoted_text = re.sub(f"{quote}[^{quote}]*{quote}", " ", "".join(records))
    return f"{dialect.separator} " in records[0] and not re.search(rf"{separator}[^ \r\n]", unquoted_text)
