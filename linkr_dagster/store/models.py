"""Saved models: JSON and Parquet, never pickles."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from pydantic import SkipValidation
from pydantic.dataclasses import dataclass

from linkr_dagster.config.base import stored_as
from linkr_dagster.engine.fitting import FittedMatcher
from linkr_dagster.matching.core.scorer import Model
from linkr_dagster.matching.registry import dump_model, is_outdated, load_model
from linkr_dagster.store.atomic_files import generate_file_id, write_atomically
from linkr_dagster.store.serialization import STORED_MODEL_CONFIG, deserialize_model, serialize_model


@dataclass(frozen=True, config=STORED_MODEL_CONFIG)
class ModelDocument:
    """A model's JSON file. Each of `table_names` has a Parquet file, which is named by its index."""

    # The scorer validates these when it loads the model.
    values: Annotated[SkipValidation[dict[str, Any]], stored_as("values")]
    table_names: Annotated[Sequence[str], stored_as("tables")]
    placeholders: Annotated[Mapping[str, Sequence[str]], stored_as("blanks")]


def save_model(directory: Path, fitted: FittedMatcher) -> str:
    name = generate_file_id()
    values, tables = dump_model(fitted.model)
    for table_index, table in enumerate(tables.values()):
        with write_atomically(directory / f"{name}.{table_index}.parquet") as file:
            table.write_parquet(file, compression="lz4", statistics=False)
    with write_atomically(directory / f"{name}.json") as file:
        file.write(json.dumps(serialize_model(ModelDocument(values, list(tables), fitted.placeholders))).encode())
    return name


@lru_cache(maxsize=8)
def open_model(directory: Path, name: str) -> tuple[Model, Mapping[str, Sequence[str]]]:
    """Return the model, and the raw placeholder values of each column."""
    document = _read_document(directory, name)
    tables = {
        table: pl.read_parquet(directory / f"{name}.{table_index}.parquet", glob=False)
        for table_index, table in enumerate(document.table_names)
    }
    return load_model(document.values, tables), document.placeholders


def is_model_outdated(directory: Path, name: str) -> bool:
    """Reads no tables and imports no scorer, because the sensor and the home page ask for every matcher."""
    return is_outdated(_read_document(directory, name).values)


@lru_cache(maxsize=8)
def _read_document(directory: Path, name: str) -> ModelDocument:
    return deserialize_model(ModelDocument, json.loads((directory / f"{name}.json").read_bytes()))
