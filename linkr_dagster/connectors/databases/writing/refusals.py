"""Locating the value that made a write fail. Drivers name neither its row nor its column in a common form."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import polars as pl

from linkr_dagster.config.connections import Destination
from linkr_dagster.connectors.databases.driver import Driver
from linkr_dagster.connectors.databases.writing.staging import drop_temporary_tables
from linkr_dagster.connectors.databases.writing.tables import TableWriter
from linkr_dagster.connectors.databases.writing.values import describe_row
from linkr_dagster.errors import Message


def locate_refused_value(
    driver: Driver, destination: Destination, frame: pl.DataFrame, key_columns: Sequence[str], is_upsert: bool
) -> Message | None:
    """Bisect `frame` with writes that are rolled back, and name the refused row and, if one is at fault, its column."""

    def find_error(write: Callable[[TableWriter], object]) -> Exception | None:
        temporary_tables: list[str] = []
        try:
            driver.start_write_transaction()
            write(TableWriter(driver, destination, "", temporary_tables))
        except Exception as error:
            return error if driver.is_value_error(error) else None
        finally:
            with suppress(Exception):
                driver.connection.rollback()
            drop_temporary_tables(driver, temporary_tables)
        return None

    def find_write_error(rows: pl.DataFrame) -> Exception | None:
        return find_error(lambda writer: writer.probe_write(rows, key_columns if is_upsert else ()))

    def is_refused_by_type(column: pl.Series) -> bool:
        return find_error(lambda writer: writer.probe_types(column.to_frame())) is not None

    start, stop = 0, frame.height
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if find_write_error(frame[start:middle]) else (middle, stop)
    row = frame[start:stop]
    if row.is_empty() or (error := find_write_error(row)) is None:
        return None
    description = t"{describe_row(frame, start, key_columns)}"
    columns = [column.name for column in row if is_refused_by_type(column)] or driver.list_error_columns(error)
    return Message.from_template(description + t", column {', '.join(columns)!r}" if columns else description)
