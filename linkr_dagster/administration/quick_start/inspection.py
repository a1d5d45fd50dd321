"""Reading the files of a quick start, and inferring their fields with the functions that a run uses."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from linkr_dagster.administration.quick_start.state import ColumnId, PendingColumn, PendingFile, QuickStart
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.connectors.files import list_option_names, list_sheets, read_file
from linkr_dagster.connectors.keys import list_unique_columns
from linkr_dagster.connectors.rows import Rows, is_blank, make_line_numbers
from linkr_dagster.engine.history import select_current_rows
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.errors import LinkrError
from linkr_dagster.formatting import truncate_text
from linkr_dagster.ingestion.row_preparation import prepare_rows
from linkr_dagster.matching.columns.id_columns import propose_id_column
from linkr_dagster.standardize.sampling import sample_values

_SAMPLE_COUNT = 3
_SAMPLED_VALUE_COUNT = 200


def get_file_path(directory: Path, file: PendingFile) -> Path:
    return directory / str(file.index) / file.name


def _get_row_cache_path(directory: Path, file: PendingFile) -> Path:
    """Return the path of the parsed rows, which spare each later change from parsing the file again."""
    return directory / f"{file.index}.arrow"


def inspect_file(directory: Path, file: PendingFile) -> PendingFile:
    """Read all of `file` with its options, and propose its key. An error of the reader is stored in the result."""
    path = get_file_path(directory, file)
    file = PendingFile(index=file.index, name=file.name, source=file.source, read=file.read)
    try:
        file.option_names = list_option_names(path)
        file.sheets = list_sheets(path)
        rows = read_file(path, file.read)
        if rows.data.is_empty():
            raise LinkrError(
                t"every row was rejected: {rows.rejected['reason'][0]}." if len(rows.rejected) else t"it has no rows."
            )
    except LinkrError as error:
        file.error = error.message.page_text.removeprefix(f"{path}: ")
        return file
    rows.data.write_ipc(_get_row_cache_path(directory, file), compression="lz4")
    unique_columns = list_unique_columns(rows.data)
    file.key = propose_id_column(rows.data, unique_columns)
    file.notes, file.row_count, file.rejected_count = list(rows.notes), len(rows.data), len(rows.rejected)
    file.columns = [
        PendingColumn(name=values.name, samples=_select_samples(values), is_unique=values.name in unique_columns)
        for values in rows.data
    ]
    return file


def _select_samples(values: pl.Series) -> list[str]:
    """Return a few distinct values. One is non-ASCII if possible, since only such a value shows a wrong encoding."""
    sample = sample_values(values, _SAMPLED_VALUE_COUNT).to_frame("value").filter(~is_blank(pl.col("value")))["value"]
    non_ascii_values = values.filter(values.str.len_bytes() > values.str.len_chars()).head(1)
    samples = pl.concat([non_ascii_values, sample]).unique(maintain_order=True).head(_SAMPLE_COUNT)
    return [truncate_text(value) for value in samples]


def resolve_columns(
    directory: Path, quick_start: QuickStart, expected_fields: Mapping[ColumnId, str] | None = None
) -> None:
    """Set the field and the semantic type of each column. Whole files are used, since samples may align otherwise.

    With `expected_fields`, overrides are added until the columns are grouped as it groups them.
    """
    files = [file for file in quick_start.files if not file.error]
    if not files:
        return
    sources = {file.source: file.build_source_config() for file in files}
    tables = {file.source: _load_table(directory, file) for file in files}
    while True:
        resolved_config = ResolvedConfig(matcher=quick_start.build_matcher_config(), sources=sources).align_sources(
            tables
        )
        for file in files:
            for column in file.columns:
                column.field = resolved_config.alignment[file.source][column.name]
        if not expected_fields or not _override_misaligned_columns(quick_start, expected_fields):
            break
    _check_type_overrides(quick_start)
    # The type overrides are keyed by field, and the alignment may have renamed fields.
    resolved_config = resolved_config.model_copy(update={"matcher": quick_start.build_matcher_config()})
    fields = {
        field.name: field for field in resolved_config.infer_fields(resolved_config.assemble_records(tables)).fields
    }
    for column in quick_start.list_columns():
        if field := fields.get(column.field):
            column.semantic_type = field.semantic_type
            column.ignore_reason = field.reason if field.semantic_type == "ignore" else ""
        else:
            column.semantic_type, column.ignore_reason = "ignore", "it identifies the records"


def _override_misaligned_columns(quick_start: QuickStart, expected_fields: Mapping[ColumnId, str]) -> bool:
    """Override the field of each column that is not grouped as expected, and return whether any override changed.

    One override can move other columns, such as one that an earlier override displaced.
    """
    columns = quick_start.index_columns()
    groups, expected_groups = defaultdict(set), defaultdict(set)
    for column_id, column in columns.items():
        groups[column.field].add(column_id)
        expected_groups[expected_fields[column_id]].add(column_id)
    has_changed = False
    for column_id, column in columns.items():
        field = expected_fields[column_id]
        if groups[column.field] != expected_groups[field] and column.field_override != field:
            column.field_override, has_changed = field, True
    return has_changed


def _load_table(directory: Path, file: PendingFile) -> pl.DataFrame:
    with _get_row_cache_path(directory, file).open("rb") as table_file:
        data = pl.read_ipc(table_file)
    rows = prepare_rows(Rows(data, make_line_numbers(1, len(data))), file.build_source_config(), file.name)
    return select_current_rows([rows.data])


def _check_type_overrides(quick_start: QuickStart) -> None:
    types_by_field: dict[str, SemanticType] = {}
    for column in quick_start.list_columns():
        if (
            column.type_override
            and types_by_field.setdefault(column.field, column.type_override) != column.type_override
        ):
            raise LinkrError(
                t"the columns that are lined up as {column.field!r} have different types. Give them the same type."
            )


def delete_file(directory: Path, file: PendingFile) -> None:
    get_file_path(directory, file).unlink()
    _get_row_cache_path(directory, file).unlink(missing_ok=True)
