"""The result type of every reader. Each row read is either in `data` or in `rejected`."""

from dataclasses import dataclass, field, replace

import polars as pl

from linkr_dagster.config.schemas import REJECTED
from linkr_dagster.formatting import format_count


@dataclass(frozen=True)
class Rows:
    """`data` has string columns, with null for an empty cell. `lines` has each row's first line number in the file."""

    data: pl.DataFrame
    lines: pl.Series
    rejected: pl.DataFrame = field(default_factory=REJECTED.to_frame)
    notes: tuple[str, ...] = ()
    # The last row of `data` ends a delimited file with no line terminator, so its last cell may be truncated.
    has_unterminated_last_line: bool = False

    def drop_rows(self, mask: pl.Series) -> Rows:
        if not mask.any():
            return self
        return replace(
            self,
            data=self.data.filter(~mask),
            lines=self.lines.filter(~mask),
            has_unterminated_last_line=self.has_unterminated_last_line and not mask[-1],
        )

    def reject_rows(self, mask: pl.Series, reason: str) -> Rows:
        """Move the rows selected by `mask` to `rejected`, with their cells serialized as one CSV line."""
        if not mask.any():
            return self
        cells = pl.all().fill_null("")
        quoted = '"' + cells.str.replace_all('"', '""', literal=True) + '"'
        csv_cells = self.data.filter(mask).select(
            pl.when(cells.str.contains('[",\r\n]')).then(quoted.name.keep()).otherwise(cells)
        )
        text = csv_cells.select(pl.concat_str(pl.all(), separator=",")).to_series()
        newly_rejected = pl.DataFrame({"line": self.lines.filter(mask), "reason": reason, "text": text}).cast(REJECTED)
        return replace(self.drop_rows(mask), rejected=pl.concat([self.rejected, newly_rejected]).sort("line"))

    def with_notes(self, *notes: str) -> Rows:
        return replace(self, notes=self.notes + notes)

    def apply_limit(self, limit: int) -> Rows:
        """Keep the first `limit` rows, counting both accepted and rejected ones. A `limit` of 0 keeps all."""
        if not 0 < limit < self.data.height + self.rejected.height:
            return self
        # Truncate by row count rather than line number, since several XML records may share a line.
        last_line = pl.concat([self.lines.head(limit), self.rejected["line"].head(limit)]).sort()[limit - 1]
        rejected = self.rejected.filter(pl.col("line") <= last_line)
        row_count = limit - rejected.height
        limited_rows = replace(
            self,
            data=self.data.head(row_count),
            lines=self.lines.head(row_count),
            rejected=rejected,
            has_unterminated_last_line=self.has_unterminated_last_line and row_count == self.data.height,
        )
        return limited_rows.with_notes(f"Stopped at the limit of {format_count(limit, 'row')}.")


def make_line_numbers(first_line: int, row_count: int) -> pl.Series:
    """Return `row_count` consecutive line numbers, starting at `first_line`."""
    return pl.int_range(first_line, first_line + row_count, dtype=pl.Int64, eager=True).alias("line")


def is_blank(cells: pl.Expr) -> pl.Expr:
    return cells.is_null() | (cells.str.strip_chars_start() == "")
