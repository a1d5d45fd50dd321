"""The last line of a file, which may be a total rather than a record, or be truncated."""

import re

import polars as pl

from linkr_dagster.config.schemas import KEY, list_user_columns
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.engine.history import drop_deleted_rows, select_latest_rows
from linkr_dagster.ingestion.column_mapping import find_input_column, find_raw_column
from linkr_dagster.ingestion.replay import find_last_snapshot
from linkr_dagster.store.batches import Batch, BatchRepository

_TOTAL_REASON = "it is a total, not a record"
_TRUNCATED_REASON = "the file ends inside this row's last cell"
_TOTAL_LABEL = re.compile(
    r"\W*(?:(?:grand )?totals?|totaal|total[et]|total général|sum|summe|summa|gesamt(?:summe|ergebnis)?)"
    r"(?: (?:rows|records|count))?(?:\W+\d[\d.,]*(?: \w+)?)?\W*",
    re.IGNORECASE,
)
# A number with an optional unit, as in `$1,250.00` and `6 records`.
_AGGREGATE = re.compile(r"\W*(?:\d[\d.,'\s]*\w*\W*)?")


def reject_total_row(rows: Rows, source: SourceConfig, origin: str) -> tuple[Rows, int]:
    """Reject a last row that is a total. Also return how many rejected rows are totals, which is 0 or 1."""
    if len(rows.rejected) and (rows.data.is_empty() or rows.rejected["line"][-1] > rows.lines[-1]):
        # The reader has rejected the last row, as it does one with too few cells.
        cells = [cell for cell in re.split(r'[,;\t|"]', rows.rejected["text"][-1] or "") if cell.strip()]
        if _has_only_totals(cells):
            return _add_rejection_note(rows, rows.rejected["line"][-1], _TOTAL_REASON), 1
        return rows, 0
    if len(rows.data) < 2:
        return rows, 0
    last_row = {name: (cell or "").strip() for name, cell in rows.data.row(-1, named=True).items()}
    cells = [cell for cell in last_row.values() if cell]
    if not any(map(_TOTAL_LABEL.fullmatch, cells)):
        return rows, 0
    key_cells = [last_row[find_raw_column(name, source.columns, rows.data, origin)] for name in source.key]
    if source.key:
        # A company named Total has a key of its own.
        could_be_record = not all(not cell or _TOTAL_LABEL.fullmatch(cell) for cell in key_cells)
    else:
        could_be_record = len(last_row) == 1 or (source.mode != "snapshot" and len(cells) == len(last_row))
    if could_be_record or not _has_only_totals(cells):
        return rows, 0
    return _reject_last_row(rows, _TOTAL_REASON), 1


def detect_truncation(
    batches: BatchRepository,
    source: SourceConfig,
    batch: Batch,
    earlier_batches: list[Batch],
    raw_rows: Rows,
    rows: Rows,
    origin: str,
) -> tuple[Rows, bool]:
    """Return `rows` (prepared from `raw_rows`) without a truncated last row, and whether the file is truncated.

    A complete file may lack its last line terminator too, so truncation needs evidence from `earlier_batches`.
    """
    if not rows.has_unterminated_last_line or not earlier_batches:
        return rows, False
    raw_column, row_count = raw_rows.data.columns[-1], len(rows.data)
    names = [column.name for column in source.columns if find_input_column(column, raw_rows.data, origin) == raw_column]
    for name in (names if source.columns else list_user_columns(rows.data))[-1:]:
        rows = _reject_truncated_row(
            batches, source, earlier_batches, rows, name, raw_rows.data[raw_column][-1] or "", batch.digest
        )
    is_truncated = len(rows.data) < row_count or (
        source.mode == "snapshot" and _lacks_previous_ending(batches, earlier_batches[-1], rows.data[KEY])
    )
    return rows, is_truncated


def _reject_truncated_row(
    batches: BatchRepository,
    source: SourceConfig,
    earlier_batches: list[Batch],
    rows: Rows,
    column: str,
    raw_cell: str,
    digest: str,
) -> Rows:
    """Reject the last row if its last cell, `raw_cell` in `column`, is a proper prefix of the record's value.

    If the previous file ended with a line terminator, any shorter cell counts as truncated.
    """
    # A copy of this file is no evidence of how the source's files end.
    other_loads = [batch.loaded for batch in earlier_batches if batch.digest != digest]
    expects_terminator = bool(other_loads) and not other_loads[-1].is_unterminated
    loads = [batch.loaded for batch in earlier_batches]
    tables = batches.read_keys(loads[find_last_snapshot(source, loads) :], rows.data[KEY].tail(1))
    current_rows = drop_deleted_rows(select_latest_rows(tables))
    if current_rows.is_empty() or column not in current_rows.columns:
        return rows
    old_value, new_value = current_rows[column][0] or "", rows.data[column][-1] or ""
    if new_value and any(mapped.name == column and mapped.type in ("integer", "decimal") for mapped in source.columns):
        # Conversion changes a number's separators and scale, so the digits are compared.
        old_digits, new_digits = (re.sub(r"\D", "", value) for value in (old_value, raw_cell))
        is_shorter = expects_terminator and len(new_digits) < len(old_digits)
        is_truncated = (is_shorter or old_digits.startswith(new_digits)) and float(old_value or 0) != float(new_value)
    else:
        is_truncated = len(new_value) < len(old_value) and (expects_terminator or old_value.startswith(new_value))
    if not is_truncated:
        return rows
    remaining_rows = _reject_last_row(rows, _TRUNCATED_REASON)
    # Two exports are not truncated at the same character of the same row, so a repetition confirms the shorter value.
    previous_texts = batches.read_table(loads[-1], "rejected")["text"].tail(1)
    is_repeated = previous_texts.to_list() == [remaining_rows.rejected["text"][-1]]
    return rows if is_repeated and earlier_batches[-1].digest != digest else remaining_rows


def _lacks_previous_ending(batches: BatchRepository, previous_batch: Batch, keys: pl.Series) -> bool:
    """Whether `keys` lacks the last key of `previous_batch`, a file that did end with a line terminator."""
    if previous_batch.loaded.is_unterminated:
        return False
    last_keys = batches.scan_rows(previous_batch.loaded).select(KEY).tail(1).collect()[KEY]
    return any(not (keys == key).any() for key in last_keys)


def _has_only_totals(cells: list[str]) -> bool:
    other_cells = [cell for cell in cells if not _TOTAL_LABEL.fullmatch(cell)]
    return len(other_cells) < len(cells) and all(map(_AGGREGATE.fullmatch, other_cells))


def _reject_last_row(rows: Rows, reason: str) -> Rows:
    is_last_row = pl.int_range(len(rows.data), eager=True) == len(rows.data) - 1
    return _add_rejection_note(rows.reject_rows(is_last_row, reason), rows.lines[-1], reason)


def _add_rejection_note(rows: Rows, line: int, reason: str) -> Rows:
    return rows.with_notes(f"Line {line} is rejected: {reason}.")
