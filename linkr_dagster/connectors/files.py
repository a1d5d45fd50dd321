"""Read a file of any supported format as rows of text."""

import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors import limits
from linkr_dagster.connectors.formats.delimited import read_delimited
from linkr_dagster.connectors.formats.json_files import read_json
from linkr_dagster.connectors.formats.ldif_files import read_ldif
from linkr_dagster.connectors.formats.workbooks import (
    WorkbookPreview,
    list_workbook_sheets,
    preview_workbook,
    read_workbook,
)
from linkr_dagster.connectors.formats.xml_files import read_xml
from linkr_dagster.connectors.frames import read_parquet
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.errors import LinkrError

__all__ = [
    "READERS",
    "SUFFIXES",
    "Rows",
    "WorkbookPreview",
    "list_option_names",
    "list_sheets",
    "preview_file",
    "read_file",
]

type Reader = Callable[[Path, ReadOptions], Rows]

READERS: dict[str, Reader] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".tab": read_delimited,
    ".psv": read_delimited,
    ".txt": read_delimited,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    # Many systems export delimited text with this suffix. A real workbook is detected by its signature.
    ".xls": read_delimited,
    ".parquet": read_parquet,
    ".pq": read_parquet,
    ".xml": read_xml,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".json": read_json,
    ".ldif": read_ldif,
    ".ldf": read_ldif,
}
SUFFIXES = frozenset(READERS)

# A file's signature takes precedence over its suffix.
_SIGNATURES: dict[bytes, Reader] = {
    b"PK\x03\x04": read_workbook,
    b"\xd0\xcf\x11\xe0": read_workbook,
    b"PAR1\x15": read_parquet,
}

# The `ReadOptions` that can change how each reader finds the table.
_OPTION_NAMES: dict[Reader, list[str]] = {
    read_delimited: ["encoding", "delimiter", "quote", "header", "start_row"],
    read_workbook: ["sheet", "header", "start_row"],
    read_xml: ["encoding", "record"],
    read_json: ["encoding", "record"],
    read_ldif: ["encoding"],
}


def list_option_names(path: Path) -> list[str]:
    with _add_path_to_errors(path):
        return list(_OPTION_NAMES.get(_select_reader(path), ()))


def list_sheets(path: Path) -> list[str]:
    """Return the names of a workbook's sheets without loading any. Another format has none."""
    with _add_path_to_errors(path):
        return list_workbook_sheets(path) if _select_reader(path) is read_workbook else []


def read_file(path: Path, options: ReadOptions) -> Rows:
    """Read `path`, as delimited text if its suffix is unknown. A header with no rows yields an empty table."""
    with _add_path_to_errors(path):
        rows = _select_reader(path)(path, options).apply_limit(options.limit)
        if not rows.data.width:
            raise LinkrError("no row of the file can be read.")
        limits.check_cell_sizes(rows)
    return rows


def preview_file(path: Path, sheet: str | None = None) -> WorkbookPreview:
    """Return a workbook's sheet names and the first cells of `sheet`, by default the first non-empty sheet."""
    with _add_path_to_errors(path):
        if _select_reader(path) is not read_workbook:
            raise LinkrError("the file is not an Excel workbook.")
        return preview_workbook(path, sheet)


@contextmanager
def _add_path_to_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise LinkrError(t"{path}: no such file.") from None
    except OSError as error:
        raise LinkrError(t"{path}: cannot be read ({error.strerror or error}).") from None
    except LinkrError as error:
        raise LinkrError(t"{path}: {error}") from None


def _select_reader(path: Path) -> Reader:
    file_stat = path.stat()
    if not stat.S_ISREG(file_stat.st_mode):
        raise LinkrError("this is a directory, not a file." if path.is_dir() else "this is not a regular file.")
    limits.check_size("the file", file_stat.st_size, limits.MAX_FILE_BYTES, "bytes")
    with path.open("rb") as file:
        leading_bytes = file.read(8)
    if not leading_bytes:
        raise LinkrError("the file is empty.")
    matching_readers = (reader for signature, reader in _SIGNATURES.items() if leading_bytes.startswith(signature))
    return next(matching_readers, READERS.get(path.suffix.lower(), read_delimited))
