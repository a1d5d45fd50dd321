"""The metadata of materializations: counts and schemas, never a record's values."""

from collections.abc import Iterable, Mapping
from typing import Any

import dagster as dg
import polars as pl

from linkr_dagster.config.schemas import KEY
from linkr_dagster.engine.standardization import TableStatistics
from linkr_dagster.profiling.summary import STATISTICS_SCHEMA, Profile
from linkr_dagster.store.batches import Batch

type Metadata = dict[str, Any]

# An allowlist, so that a statistic added to the profile is not exposed by default.
_PROFILE_STATISTICS = (
    "column",
    "meaning",
    "blanks",
    "distinct",
    "uniqueness",
    "min_length",
    "max_length",
    "placeholder_rows",
)
_STANDARDIZATION_STATISTICS = ("name", "type", "affected", "distinct_before", "distinct_after", "failed")


def describe_column_schema(system_columns: Mapping[str, object], user_columns: Iterable[str] = ()) -> Metadata:
    dtypes = {**system_columns, **dict.fromkeys(user_columns, pl.String)}
    return {
        "dagster/column_schema": dg.TableSchema([dg.TableColumn(name, str(dtype)) for name, dtype in dtypes.items()])
    }


def describe_batch(batch: Batch) -> Metadata:
    load = batch.loaded
    counts = {
        "dagster/row_count": load.staged_count,
        "read": load.staged_count + load.rejected_count,
        "rejected": load.rejected_count,
    }
    return {"file": batch.file, **counts, **describe_column_schema({KEY: pl.String}, load.columns)}


def describe_standardized_table(statistics: TableStatistics) -> Metadata:
    rows = [
        dg.TableRecord({name: getattr(column, name) for name in _STANDARDIZATION_STATISTICS})
        for column in statistics.columns
    ]
    return {
        "dagster/row_count": statistics.rows,
        "seconds": round(statistics.seconds, 3),
        "failed_conversions": sum(column.failed for column in statistics.columns),
        "figures": dg.MetadataValue.table(
            rows, dg.TableSchema([dg.TableColumn(name) for name in _STANDARDIZATION_STATISTICS])
        ),
    }


def describe_profile(profile: Profile) -> Metadata:
    rows = [dg.TableRecord(row) for row in profile.columns.select(_PROFILE_STATISTICS).iter_rows(named=True)]
    schema = dg.TableSchema([dg.TableColumn(name, str(STATISTICS_SCHEMA[name])) for name in _PROFILE_STATISTICS])
    return {"rows": profile.rows, "columns": len(rows), "figures": dg.MetadataValue.table(rows, schema)}
