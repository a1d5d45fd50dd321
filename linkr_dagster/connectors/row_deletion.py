"""Deleting rows from a file that `writers.write_table` wrote."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from linkr_dagster.config.mapping import ColumnType
from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors.files import read_file
from linkr_dagster.connectors.formats.xml_names import make_element_name
from linkr_dagster.connectors.keys import find_column
from linkr_dagster.connectors.row_digests import compute_row_digests
from linkr_dagster.errors import LinkrError
from linkr_dagster.standardize.conversion import convert_column


def read_remaining_rows(
    path: Path, locator_columns: Sequence[str], digests: pl.Series, column_types: Mapping[str, ColumnType]
) -> pl.DataFrame | None:
    """Return the rows of `path` whose `locator_columns` have none of `digests`, or None if that is every row."""
    table = read_written_file(path, column_types)
    if table.is_empty():
        return None
    is_deleted = compute_row_digests(select_locators(path, table, locator_columns)).is_in(digests.implode())
    return table.filter(~is_deleted) if is_deleted.any() else None


def select_locators(path: Path, table: pl.DataFrame, locator_columns: Sequence[str]) -> pl.DataFrame:
    names = map(make_element_name, locator_columns) if path.suffix.lower() == ".xml" else locator_columns
    return table[[find_column(name, table, path.name, "column") for name in names]]


def read_written_file(path: Path, column_types: Mapping[str, ColumnType]) -> pl.DataFrame:
    """Read `path` such that writing the result reproduces its values and their types."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            return pl.read_parquet(path, glob=False)
        if suffix == ".jsonl":
            return (
                pl.read_ndjson(path.read_bytes(), infer_schema_length=None) if path.stat().st_size else pl.DataFrame()
            )
        if suffix in (".csv", ".tsv"):
            return pl.read_csv(path, separator="," if suffix == ".csv" else "\t", infer_schema=False, glob=False)
    except pl.exceptions.PolarsError:
        raise LinkrError(t"{path} is no longer in the format that LinkR wrote.") from None
    if suffix == ".xml" and b"<record>" not in path.read_bytes():
        return pl.DataFrame()
    rows = read_file(path, ReadOptions(record="record") if suffix == ".xml" else ReadOptions(start_row=1))
    if len(rows.rejected):
        raise LinkrError(t"{path} is no longer in the format that LinkR wrote.")
    if suffix == ".xml":
        return rows.data
    typed_columns = []
    for column in rows.data:
        typed_column = convert_column(column, column_types.get(column.name, "text"), None, ".", exact=True)
        typed_columns.append(typed_column.alias(column.name) if typed_column.count() == column.count() else column)
    return pl.DataFrame(typed_columns)
