"""Assembly of rows from records with named fields, such as those of XML, JSON and LDIF."""

from collections.abc import Iterable

import polars as pl

from linkr_dagster.config.schemas import REJECTED
from linkr_dagster.connectors import limits
from linkr_dagster.connectors.formats.headers import make_column_names
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.errors import LinkrError

type Field = tuple[str, str | None]

_BATCH_ROWS = 20_000


class RowsBuilder:
    """Columns are ordered by first appearance. A field repeated within a record gets the column `name_2`."""

    def __init__(self) -> None:
        self._column_indices: dict[tuple[str, int], int] = {}
        self._last_field_names: tuple[str, ...] = ()
        self._last_field_indices: list[int] = []
        self._pending_rows: list[list[str | None]] = []
        self._batches: list[pl.DataFrame] = []
        self._lines: list[int] = []
        self._rejected: list[tuple[int, str, str]] = []

    def __len__(self) -> int:
        return len(self._lines) + len(self._rejected)

    def add_record(self, line: int, fields: list[Field]) -> None:
        if not fields:
            return
        names, values = zip(*fields, strict=True)
        if names != self._last_field_names:
            self._last_field_names, self._last_field_indices = names, self._assign_columns(names)
        row: list[str | None] = [None] * len(self._column_indices)
        for column_index, value in zip(self._last_field_indices, values, strict=True):
            row[column_index] = value or None
        self._pending_rows.append(row)
        self._lines.append(line)
        if len(self._pending_rows) == _BATCH_ROWS:
            self._flush_pending_rows()

    def reject_record(self, line: int, reason: str, text: str) -> None:
        self._rejected.append((line, reason, text))

    def build_rows(self) -> Rows:
        if not self._lines:
            if not self._rejected:
                raise LinkrError("the file holds no records.")
            line, reason, _ = self._rejected[0]
            raise LinkrError(t"no record of the file can be read. Line {line}: {reason}.")
        self._flush_pending_rows()
        data = pl.concat(self._batches, how="diagonal")
        data.columns = make_column_names([name for name, _ in self._column_indices])
        return Rows(data, pl.Series("line", self._lines), pl.DataFrame(self._rejected, REJECTED, orient="row"))

    def _assign_columns(self, names: Iterable[str]) -> list[int]:
        occurrence_counts: dict[str, int] = {}
        column_indices = []
        for name in names:
            occurrence_counts[name] = occurrence_counts.get(name, 0) + 1
            column_indices.append(
                self._column_indices.setdefault((name, occurrence_counts[name]), len(self._column_indices))
            )
        limits.check_column_count(len(self._column_indices))
        limits.check_size("the table", len(self._column_indices) * len(self._lines), limits.MAX_RECORD_CELLS, "cells")
        return column_indices

    def _flush_pending_rows(self) -> None:
        width = len(self._column_indices)
        columns = zip(*(row + [None] * (width - len(row)) for row in self._pending_rows), strict=True)
        if self._pending_rows:
            self._batches.append(
                pl.DataFrame(
                    [pl.Series(str(column_index), column, pl.String) for column_index, column in enumerate(columns)]
                )
            )
        self._pending_rows = []
