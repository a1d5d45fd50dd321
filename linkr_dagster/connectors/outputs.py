"""All-or-nothing writing of a directory of result files."""

import shutil
import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import polars as pl

from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import map_in_threads

Content = pl.DataFrame | str | Callable[[], pl.DataFrame | str]


def check_output_directory(directory: Path, file_names: Collection[str], input_paths: Collection[Path]) -> None:
    """Fail early if `directory` cannot be created, or if one of `file_names` would overwrite one of `input_paths`."""
    if conflicting_file := next((path for path in (directory, *directory.parents) if path.is_file()), None):
        raise LinkrError(t"cannot write to {directory}: {conflicting_file} is a file, not a directory.")
    for target in (directory / name for name in file_names):
        if target.is_dir():
            raise LinkrError(t"cannot write {target}: it is a directory.")
        if target.exists() and any(path.exists() and target.samefile(path) for path in input_paths):
            raise LinkrError(t"{target} is an input and would be overwritten. Choose another directory with --out.")


def write_output_directory(directory: Path, contents: Mapping[str, Content]) -> None:
    """Write each table in the format of its suffix, and text as UTF-8.

    Files are renamed into `directory` only after all are complete.
    """
    is_new = not directory.exists()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory, prefix=".linkr-") as temporary_directory:
            list(map_in_threads(lambda name: _write_file(Path(temporary_directory, name), contents[name]), contents))
            for name in contents:
                Path(temporary_directory, name).replace(directory / name)
    except BaseException as error:
        if is_new:
            shutil.rmtree(directory, ignore_errors=True)
        if isinstance(error, OSError):
            raise LinkrError(t"cannot write to {directory}: {error.strerror or error}.") from None
        raise


def _write_file(path: Path, content: Content) -> None:
    content = content() if callable(content) else content
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    elif path.suffix == ".parquet":
        content.write_parquet(path, compression="lz4", statistics=False)
    else:
        content.write_csv(path)
