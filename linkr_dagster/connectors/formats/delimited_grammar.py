"""The grammar of delimited text: lines join into records, and records split into cells.

Polars' reader desynchronizes after one stray quote, and does not report the line on which a row starts. Vectorized
regular expressions therefore classify each line, and Polars parses only the plain records.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from linkr_dagster.connectors.rows import make_line_numbers

_BLOCK_BYTES = 2**22
_RECORD_END = r"\r?\n?$"
# From this count on, separators that align with those of complete rows are assumed not to be coincidental.
_MIN_SEPARATORS_FOR_ROW_ALIGNMENT = 4


@dataclass(frozen=True)
class Dialect:
    """`delimiter` is None for a single-column file. If `is_padded`, a space follows each delimiter."""

    delimiter: str | None
    quote: str = '"'
    is_padded: bool = False

    @property
    def separator(self) -> str:
        # A record has no line break outside quotes, so that is the placeholder for a delimiter that never occurs.
        return self.delimiter or "\n"


class Grammar:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        separator, quote = self._separator, self._quote = (
            _escape_for_regex(dialect.separator),
            _escape_for_regex(dialect.quote),
        )
        padding = self._padding = "" if dialect.delimiter == " " else " *"
        self._quoted_content = f"(?:[^{quote}]|{quote}{quote})*"
        self._quoted_cell = f"{padding}{quote}{self._quoted_content}{quote}{padding}"
        unquoted_tail = rf"[^{separator}\r\n]*"
        # Quotes are ordinary characters in `5" nail` and in `"Bob" Smith`.
        unquoted = rf"{padding}(?:[^{quote}{separator} \r\n]{unquoted_tail})?"
        quoted_prefix = (
            rf"{padding}{quote}[^{quote}{separator}\r\n]*{quote}{padding}[^{quote}{separator} \r\n]{unquoted_tail}"
        )
        self._cell = f"(?:{self._quoted_cell}|{unquoted}|{quoted_prefix})"
        self._record = f"^{self._cell}(?:{separator}{self._cell})*{_RECORD_END}"

    def join_records(self, lines: pl.DataFrame, candidate_mask: pl.Series | None = None) -> pl.DataFrame:
        """Join the `lines` that a quoted cell spans. A line with an unclosed quote remains a record by itself.

        Only the lines in `candidate_mask` are tested for opening such a cell.
        """
        text, opening_pattern = (
            lines["text"],
            f"(?:{self._cell}{self._separator})*{self._padding}{self._quote}{self._quoted_content}",
        )
        line_indices = np.arange(len(text)) if candidate_mask is None else candidate_mask.arg_true().to_numpy()
        start_indices = line_indices[text.gather(line_indices).str.contains(f"^{opening_pattern}$").to_numpy()].astype(
            np.int64
        )
        if not len(start_indices):
            return lines
        line_indices = text.str.contains(self.dialect.quote, literal=True).arg_true().to_numpy()
        continuation_pattern = (
            f"^{self._quoted_content}(?:{self._quote}{self._padding}{self._separator}{opening_pattern})?$"
        )
        end_indices = line_indices[~text.gather(line_indices).str.contains(continuation_pattern).to_numpy()].astype(
            np.int64
        )
        next_end_positions = np.searchsorted(end_indices, start_indices, side="right")
        candidate_spans = pl.DataFrame(
            {"first": start_indices, "last": np.append(end_indices, -1)[next_end_positions]}
        ).filter(pl.col("last") >= 0)
        # A line that closes one cell can appear to open another, so the true start is one of the first two candidates
        # before each end. Testing only those keeps the time linear.
        candidate_spans = candidate_spans.filter(pl.col("last") != pl.col("last").shift(2, fill_value=-1))
        spans = _drop_overlapping_spans(self._select_valid_spans(text, candidate_spans))
        depth_changes = np.zeros(len(text) + 1, dtype=np.int8)
        depth_changes[spans["first"].to_numpy() + 1] = 1
        depth_changes[spans["last"].to_numpy() + 1] = -1
        joined = lines.with_columns(text.clone().scatter(spans["first"], spans["text"]))
        return joined.filter(depth_changes.cumsum()[:-1] == 0)

    def _select_valid_spans(self, text: pl.Series, spans: pl.DataFrame) -> pl.DataFrame:
        """Return the `spans` whose lines form one valid record, with that record's text."""
        last_lines = text.gather(spans["last"])
        spans = spans.filter(
            last_lines.str.contains(
                f"^{self._quoted_content}{self._quote}{self._padding}(?:{self._separator}|{_RECORD_END})"
            )
        )
        span_lines = spans.with_columns(line_index=pl.int_ranges("first", pl.col("last") + 1)).explode("line_index")
        span_lines = span_lines.with_columns(text.gather(span_lines["line_index"]))
        separators = pl.col("separators")
        spans = (
            span_lines.with_columns(
                separators=pl.col("text").str.count_matches(self.dialect.delimiter or "\0", literal=True)
            )
            .group_by("first", "last", maintain_order=True)
            .agg("text", min_separators=separators.min(), max_separators=separators.max())
            .with_columns(pl.col("text").list.join(""))
            .filter(pl.col("text").str.contains(self._record))
        )
        # An unclosed quote and a later stray quote would turn the rows between them into one valid record.
        uniform_spans = spans.filter(
            pl.col("min_separators") == pl.col("max_separators"),
            pl.col("max_separators") * (pl.col("last") - pl.col("first")) >= _MIN_SEPARATORS_FOR_ROW_ALIGNMENT,
        )
        spurious_spans = uniform_spans.filter(
            self.split_cells(uniform_spans["text"]).list.len() == uniform_spans["max_separators"] + 1
        )
        return spans.join(spurious_spans, on="first", how="anti", maintain_order="left")

    def is_plain(self, text: pl.Series, width: int) -> pl.Series:
        """Return a mask of the records that have exactly `width` cells and RFC 4180 quoting."""
        cell = rf"[^{self._quote}{self._separator}\r\n]*"
        if not self.dialect.is_padded:
            cell = f"(?:{self._quote}{self._quoted_content}{self._quote}|{cell})"
        pattern = f"^{cell}(?:{self._separator}{cell}){{{width - 1}}}{_RECORD_END}"
        return text.to_frame().select(pl.first().str.contains(pattern)).to_series()

    def split_cells(self, text: pl.Series) -> pl.Series:
        """Split each record into a list of cells, or null if it has an unclosed quote."""
        separator, quote = self.dialect.separator, self.dialect.quote
        cell = pl.element().str.strip_suffix(separator)
        quoted_content = cell.str.strip_chars(" ").str.strip_prefix(quote).str.strip_suffix(quote)
        unquoted = cell.str.strip_prefix(" ") if self.dialect.is_padded else cell
        value = (
            pl.when(cell.str.contains(f"^{self._quoted_cell}$"))
            .then(quoted_content.str.replace_all(quote * 2, quote, literal=True))
            .otherwise(unquoted)
        )
        terminated_record = pl.when(pl.first().str.contains(self._record)).then(
            pl.first().str.strip_chars_end("\r\n") + separator
        )
        raw_cells = text.to_frame().select(terminated_record.str.extract_all(self._cell + self._separator))
        return raw_cells.select(pl.first().list.eval(value).alias("cells")).to_series()


def _drop_overlapping_spans(spans: pl.DataFrame) -> pl.DataFrame:
    """Drop each span that starts within a retained span."""
    if (spans["first"] > spans["last"].shift(fill_value=-1)).all():
        return spans
    retained_indices, last_covered_line = [], -1
    for span_index, (first, last) in enumerate(spans.select("first", "last").iter_rows()):
        if first > last_covered_line:
            retained_indices.append(span_index)
            last_covered_line = last
    return spans[retained_indices]


def split_lines(raw_bytes: bytes, first_line: int, has_bare_cr: bool) -> pl.DataFrame:
    """Split UTF-8 text into numbered lines that retain their terminators, so that joining them is lossless."""
    blocks, start = [], 0
    while start < len(raw_bytes):
        end = raw_bytes.find(b"\n", start + _BLOCK_BYTES) + 1 or len(raw_bytes)
        block = pl.Series("text", [raw_bytes[start:end]]).cast(pl.String).str
        lines = (
            block.extract_all(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+") if has_bare_cr else block.split("\n", inclusive=True)
        )
        blocks.append(lines.explode())
        start = end
    text = pl.concat(blocks) if blocks else pl.Series("text", dtype=pl.String)
    return pl.DataFrame([make_line_numbers(first_line, len(text)), text])


def _escape_for_regex(character: str) -> str:
    return rf"\x{{{ord(character):x}}}"
