"""The reader of delimited text. Polars parses plain records; irregular ones are split by `Grammar` or rejected."""

import io
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.config.schemas import REJECTED
from linkr_dagster.connectors import limits
from linkr_dagster.connectors.formats.decoding import LINE_END, decode_to_utf8
from linkr_dagster.connectors.formats.delimited_escapes import (
    detect_escaping,
    requote_escaped_cells,
    unescape_cells,
    unwrap_text_formulas,
)
from linkr_dagster.connectors.formats.delimited_grammar import Grammar, split_lines
from linkr_dagster.connectors.formats.delimited_layout import DelimitedLayout, detect_layout
from linkr_dagster.connectors.formats.headers import HEAD_ROWS, apply_header
from linkr_dagster.connectors.rows import Rows, is_blank, make_line_numbers
from linkr_dagster.errors import LinkrError
from linkr_dagster.formatting import format_count

_CONTENT_BYTE = re.compile(rb'[^\s,;|"]')
_CONTROL_BYTE = re.compile(rb"[\x00\x02-\x08\x0e-\x1a]")
_OTHER_FORMAT = re.compile(rb'\s*(%PDF-|<\?xml|<!doctype|\{\\rtf|(\[\s*)?\{\s*"[^"]*"\s*:)', re.IGNORECASE)
_HTML = re.compile(
    rb"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?(<!doctype html|<(html|head|meta|style|body|div|table)[\s>]|MIME-Version:)",
    re.IGNORECASE | re.DOTALL,
)
_SPREADSHEET_XML = re.compile(rb"\s*<\?xml.*<(\w+:)?Workbook\s", re.DOTALL)
_SEP_LINE = re.compile(rb'"?sep=([^\r\n])"?[,;\t]*(\r\n?|\n)', re.IGNORECASE)
_SNIFFED_BYTES = 4096
_HEAD_BYTES = 2**18
_COUNTING_BLOCK_BYTES = 2**18
# The regular expression for a plain record grows with the column count.
_MAX_PLAIN_COLUMNS = 500


def read_delimited(path: Path, options: ReadOptions) -> Rows:
    raw_bytes, notes = decode_to_utf8(path.read_bytes(), options.encoding)
    _check_is_delimited(raw_bytes[:_SNIFFED_BYTES])
    first_line = options.start_row or 1
    if separator_directive := _SEP_LINE.match(raw_bytes):
        options = options.model_copy(update={"delimiter": options.delimiter or separator_directive[1].decode()})
        first_line = max(first_line, 2)
    layout = detect_layout(_read_head_lines(raw_bytes, first_line), options)
    escaping = detect_escaping(raw_bytes, layout.dialect)
    standard_bytes = unwrap_text_formulas(requote_escaped_cells(raw_bytes, layout.dialect, escaping), layout.dialect)
    if standard_bytes is not raw_bytes:
        raw_bytes = standard_bytes
        layout = detect_layout(_read_head_lines(raw_bytes, first_line), options)
    start = _find_line_offset(raw_bytes, layout.first_data_line)
    has_bare_cr = b"\r" in raw_bytes and re.search(rb"\r(?!\n)", raw_bytes) is not None
    rows = None if has_bare_cr else _read_unquoted(raw_bytes, start, layout)
    rows = rows or _read_records(split_lines(raw_bytes[start:], layout.first_data_line, has_bare_cr), layout)
    skipped_column_count = options.skipped_column_count
    if skipped_column_count >= layout.width:
        raise LinkrError(t"the table ends before start_column {options.start_column}.")
    rows = replace(
        rows,
        data=unescape_cells(rows.data[:, skipped_column_count:], layout.dialect, escaping),
        notes=notes + rows.notes,
        has_unterminated_last_line=_has_unterminated_last_row(raw_bytes, rows),
    )
    return apply_header(
        rows, layout.labels and layout.labels[skipped_column_count:], layout.header_line, layout.title_row_count
    )


def _check_is_delimited(leading_bytes: bytes) -> None:
    for pattern, format_name in ((_SPREADSHEET_XML, "an XML Spreadsheet 2003"), (_HTML, "an HTML page")):
        if pattern.match(leading_bytes):
            raise LinkrError(
                t"the file is {format_name}, not delimited text or a workbook. Open it in Excel and save it as .xlsx."
            )
    if len(_CONTROL_BYTE.findall(leading_bytes)) > 2 + len(leading_bytes) // 50 or _OTHER_FORMAT.match(leading_bytes):
        raise LinkrError("the file is not delimited text. If it is XML or JSON, give it the suffix .xml or .json.")


def _has_unterminated_last_row(raw_bytes: bytes, rows: Rows) -> bool:
    """Return whether the last accepted row extends to the end of `raw_bytes`, with no line terminator."""
    if raw_bytes.endswith((b"\n", b"\r")) or rows.data.is_empty():
        return False
    last_line = raw_bytes[max(raw_bytes.rfind(b"\n"), raw_bytes.rfind(b"\r")) + 1 :]
    return bool(last_line.strip(b" \t,;|")) and not (rows.rejected["line"] > rows.lines[-1]).any()


def _find_line_offset(raw_bytes: bytes, line: int) -> int:
    """Return the byte offset at which the 1-based `line` starts."""
    if line == 1:
        return 0
    line_end = next(islice(LINE_END.finditer(raw_bytes), line - 2, None), None)
    return line_end.end() if line_end else len(raw_bytes)


def _read_head_lines(raw_bytes: bytes, first_line: int) -> pl.DataFrame:
    """Return a sample of complete lines, starting at the first non-empty one from `first_line` on."""
    start = _find_line_offset(raw_bytes, first_line)
    content = _CONTENT_BYTE.search(raw_bytes, start)
    if content is None:
        raise LinkrError("the file is empty." if first_line == 1 else f"the file is empty from line {first_line} on.")
    empty_line_count = len(LINE_END.findall(raw_bytes, start, content.start()))
    start = _find_line_offset(raw_bytes, first_line + empty_line_count)
    line_end = LINE_END.search(raw_bytes, start + _HEAD_BYTES, start + _HEAD_BYTES + limits.MAX_LINE_BYTES)
    end = line_end.end() if line_end else len(raw_bytes)
    if end - start > _HEAD_BYTES + limits.MAX_LINE_BYTES + 2:
        raise LinkrError(t"a line is longer than the limit of {limits.MAX_LINE_BYTES:,} bytes.")
    return split_lines(raw_bytes[start:end], first_line + empty_line_count, has_bare_cr=True).head(5 * HEAD_ROWS)


def _can_use_polars_reader(layout: DelimitedLayout) -> bool:
    dialect = layout.dialect
    is_single_byte = dialect.delimiter is not None and (dialect.delimiter + dialect.quote).isascii()
    return is_single_byte and layout.modal_cell_count <= _MAX_PLAIN_COLUMNS


def _parse_csv(raw_bytes: bytes, skip_lines: int, layout: DelimitedLayout, quote: str | None) -> pl.DataFrame:
    """Parse plain records into `layout.usual` columns, named by their indices."""
    data = pl.read_csv(
        raw_bytes,
        has_header=False,
        skip_lines=skip_lines,
        separator=layout.dialect.separator,
        quote_char=quote,
        schema={str(column_index): pl.String for column_index in range(layout.modal_cell_count)},
    )
    if layout.dialect.is_padded:
        data = data.with_columns(pl.all().str.strip_prefix(" "))
    return data.with_columns(_replace_empty_with_null(pl.all())) if quote or layout.dialect.is_padded else data


def _replace_empty_with_null(cells: pl.Expr) -> pl.Expr:
    return pl.when(cells != "").then(cells)


def _pad_to_width(data: pl.DataFrame, layout: DelimitedLayout) -> pl.DataFrame:
    missing = (pl.lit(None, pl.String).alias(str(column_index)) for column_index in range(data.width, layout.width))
    return data.with_columns(missing)[:, : layout.width]


def _has_excess_cells(data: pl.DataFrame, layout: DelimitedLayout) -> pl.Series:
    excess_checks = [~is_blank(pl.col(name)) for name in data.columns[layout.width :]]
    return data.select(pl.any_horizontal(excess_checks) if excess_checks else pl.repeat(False, pl.len())).to_series()


def _read_unquoted(raw_bytes: bytes, start: int, layout: DelimitedLayout) -> Rows | None:
    """Fast path for a file with no quotes and one complete row per line. Return None for any other file."""
    if not _can_use_polars_reader(layout) or raw_bytes.find(layout.dialect.quote.encode(), start) >= 0:
        return None
    try:
        data = _parse_csv(raw_bytes, layout.first_data_line - 1, layout, quote=None)
    except pl.exceptions.PolarsError, OSError:
        return None
    tail = raw_bytes[-_SNIFFED_BYTES:]
    data = data.head(max(0, data.height - max(0, tail[len(tail.rstrip(b"\r\n")) :].count(b"\n") - 1)))
    # Polars raises on a long row but pads a short one. With no long rows, the separator count reveals short ones.
    body, separator = np.frombuffer(raw_bytes, np.uint8)[start:], ord(layout.dialect.separator)
    blocks = (body[offset : offset + _COUNTING_BLOCK_BYTES] for offset in range(0, len(body), _COUNTING_BLOCK_BYTES))
    separator_count = sum(np.count_nonzero(block == separator) for block in blocks)
    if separator_count != data.height * (layout.modal_cell_count - 1) or _has_excess_cells(data, layout).any():
        return None
    return Rows(_pad_to_width(data, layout), make_line_numbers(layout.first_data_line, data.height))


def _read_records(lines: pl.DataFrame, layout: DelimitedLayout) -> Rows:
    grammar = Grammar(layout.dialect)

    def is_plain_record(text: pl.Series) -> pl.Series:
        return grammar.is_plain(text, layout.modal_cell_count) if _can_use_polars_reader(layout) else text.is_null()

    is_plain = is_plain_record(lines["text"])
    records = grammar.join_records(lines, candidate_mask=~is_plain)
    if records.height < lines.height:
        is_plain = is_plain_record(records["text"])
    data = _parse_plain(records["text"].filter(is_plain), layout)
    if (has_excess := _has_excess_cells(data, layout)).any():
        is_plain.scatter(is_plain.arg_true().filter(has_excess), False)
        data = data.filter(~has_excess)
    rows = Rows(_pad_to_width(data, layout), records["line"].filter(is_plain))
    if is_plain.all():
        return rows
    irregular_records = records.filter(~is_plain)
    writes_trailing_empty_cells = data.height > 0 and data[:, layout.required_cell_count - 1].has_nulls()
    irregular_rows = _read_irregular_records(
        irregular_records.with_columns(grammar.split_cells(irregular_records["text"])),
        layout,
        writes_trailing_empty_cells,
    )
    if irregular_rows.data.is_empty():
        return replace(irregular_rows, data=rows.data, lines=rows.lines)
    merged = rows.data.with_columns(rows.lines).merge_sorted(
        irregular_rows.data.with_columns(irregular_rows.lines), "line"
    )
    return replace(irregular_rows, data=merged.drop("line"), lines=merged["line"])


def _parse_plain(text: pl.Series, layout: DelimitedLayout) -> pl.DataFrame:
    if text.is_empty():
        return pl.DataFrame(schema={str(column_index): pl.String for column_index in range(layout.width)})
    # The header line stops Polars from interpreting the first value as a file signature or byte-order mark.
    buffer = io.BytesIO()
    text.str.strip_chars_end("\r\n").to_frame().write_csv(buffer, quote_style="never")
    return _parse_csv(buffer.getvalue(), 1, layout, layout.dialect.quote)


def _read_irregular_records(records: pl.DataFrame, layout: DelimitedLayout, writes_trailing_empty_cells: bool) -> Rows:
    """Accept or reject the records that are too short, too long or irregularly quoted."""
    cells, cell_count, line = pl.col("cells"), pl.col("count"), pl.col("line")
    records = records.with_columns(count=cells.list.len().cast(pl.Int64)).filter(cells.is_null() | _has_content(cells))
    is_last_cell_empty = (cell_count >= layout.required_cell_count) & (
        cells.list.get(layout.required_cell_count - 1, null_on_oob=True) == ""
    )
    writes_trailing_empty_cells = writes_trailing_empty_cells or records.select(is_last_cell_empty.any()).item()
    records = records.with_columns(reason=_build_rejection_reason(layout, writes_trailing_empty_cells))
    rejected = records.filter(pl.col("reason").is_not_null())
    accepted = records.filter(pl.col("reason").is_null())
    columns = (
        cells.list.get(column_index, null_on_oob=True).alias(str(column_index)) for column_index in range(layout.width)
    )
    warning_conditions = {
        "fewer cells than the header; the last columns were left blank": cell_count < layout.required_cell_count,
        "more separators than the others, and nothing after them": cell_count
        > max(layout.modal_cell_count, layout.width),
    }
    return Rows(
        accepted.select(columns).select(_replace_empty_with_null(pl.all())),
        accepted["line"],
        rejected.select(line, "reason", pl.col("text").str.strip_chars_end("\r\n")).cast(REJECTED),
        tuple(
            f"Kept {format_count(len(lines), 'row')} (first on line {lines[0]}) with {warning}."
            for warning, condition in warning_conditions.items()
            if len(lines := accepted.filter(condition)["line"])
        ),
    )


def _has_content(cells: pl.Expr) -> pl.Expr:
    return ~is_blank(cells.list.join(""))


def _build_rejection_reason(layout: DelimitedLayout, writes_trailing_empty_cells: bool) -> pl.Expr:
    """Build an expression for each record's rejection reason, which is null if the record is accepted.

    A short row is accepted only if its missing cells can be interpreted as trailing empty cells. They cannot if
    `writes_trailing_empty_cells`, or if the row is a one-cell comment, the truncated end of the file, or half of a row
    that a line break has split.
    """
    cells, cell_count, line = pl.col("cells"), pl.col("count"), pl.col("line")
    is_short = cell_count < layout.required_cell_count

    def is_split_row(line_offset: int) -> pl.Expr:
        return (
            (line.shift(line_offset) == line - line_offset)
            & is_short.shift(line_offset)
            & (cell_count + cell_count.shift(line_offset) == layout.modal_cell_count + 1)
        )

    is_comment = (cell_count == 1) & (layout.required_cell_count > 2)
    is_truncated = ~pl.col("text").str.contains(r"[\r\n]$")
    # In a row longer than the others, a value under the header's trailing separator has been shifted there.
    is_shifted = (cell_count > max(layout.modal_cell_count, layout.width)) & _has_content(
        cells.list.slice(layout.required_cell_count)
    )
    count_description = pl.format(
        "{} where {} are expected", cell_count.cast(pl.String), pl.lit(layout.required_cell_count)
    )
    return (
        pl.when(cells.is_null())
        .then(pl.lit("a quote is not closed"))
        .when(is_shifted | _has_content(cells.list.slice(layout.width)))
        .then("too many cells: " + count_description)
        .when(is_short & (is_comment | is_truncated | is_split_row(1) | is_split_row(-1) | writes_trailing_empty_cells))
        .then("too few cells: " + count_description)
    )
