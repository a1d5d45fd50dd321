"""Atomic, durable file writes: a file is either complete or absent, even after a power failure."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl


def generate_file_id() -> str:
    """Return a random file name. Stored files are immutable, so no name is reused."""
    return secrets.token_hex(8)


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{path.name}.{generate_file_id()}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except pl.exceptions.PolarsError as error:
        # Polars reports a full disk as an error of its own.
        raise OSError(f"cannot write {path}: {error}") from error
    finally:
        temporary_path.unlink(missing_ok=True)
    if os.name == "posix":
        directory_descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory_descriptor)
        finally:
            os.close(directory_descriptor)
