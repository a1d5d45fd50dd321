"""Identifying the record on which a user's function failed."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from linkr_dagster.config.schemas import KEY, SOURCE, list_user_columns
from linkr_dagster.errors import LinkrError
from linkr_dagster.registries import FunctionError


@contextmanager
def identify_failing_records(*frames: pl.DataFrame) -> Iterator[None]:
    """Convert a `FunctionError` to a `LinkrError` that identifies the first record of `frames` with the value.

    A function receives each distinct value once, without its record, so the record is looked up afterwards.
    """
    try:
        yield
    except FunctionError as error:
        references = [reference for value in error.values if (reference := _find_record_with_value(frames, value))]
        location = f", in the record {' and '.join(dict.fromkeys(references))}" if references else ""
        raise LinkrError(t"{error}{location:record}") from error


def _find_record_with_value(frames: tuple[pl.DataFrame, ...], value: str) -> str | None:
    for frame in frames:
        for name in list_user_columns(frame):
            if len(indices := (frame[name].str.strip_chars() == value.strip()).arg_true()):
                return f"{frame[SOURCE][indices[0]]}:{frame[KEY][indices[0]]}"
    return None
