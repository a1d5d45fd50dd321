"""Measure a small batch, a read, a lookup and a steward action in a large workspace.

python -m benchmarks.incremental SCRATCH_DIR [--rows 100000 1000000] [--batches 200]

Each batch is timed through the pipeline's functions with no file of the store open, as in a new run.
"""

import argparse
import shutil
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import polars as pl

import linkr_dagster
from benchmarks.measuring import ensure_people_table, run_module, run_splink
from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.ingestion.arrivals import discover_files, list_waiting_batches
from linkr_dagster.ingestion.staging import stage_batch
from linkr_dagster.resolution.run import run_matcher
from linkr_dagster.store.bulk.segments import open_segment
from linkr_dagster.store.models import open_model
from linkr_dagster.store.store import Store

BATCH_SIZE = 1000
# The reported time of a batch is the median over this many consecutive batches.
MEDIAN_WINDOW = 5


def time_call(operation: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    operation(*arguments)
    return time.perf_counter() - start_time


def measure_median_ms(operation: Callable[..., object], inputs: Iterable[object]) -> float:
    return 1000 * statistics.median(time_call(operation, argument) for argument in inputs)


def stage_and_run(root: Path) -> None:
    open_segment.cache_clear()
    open_model.cache_clear()
    store = Store(load_workspace(root))
    discover_files(store, "records")
    for batch in list_waiting_batches(store, "records"):
        stage_batch(store, batch.id)
    run_matcher(store, "entities")


def get_file_sizes(root: Path) -> dict[Path, int]:
    return {path: path.stat().st_size for path in (root / ".linkr").rglob("*") if path.is_file()}


def measure_reads(root: Path, row_count: int) -> dict[str, float]:
    results, rng = Store(load_workspace(root)).get_results("entities"), np.random.default_rng(0)
    row_samples = [rng.integers(row_count, size=30) for _ in range(100)]
    return {
        "fetch 30 records, ms": measure_median_ms(
            lambda row_indexes: results.require_head()["records"].fetch_rows(row_indexes), row_samples
        ),
        "read all golden records, ms": measure_median_ms(
            lambda _: results.require_head()["golden_records"].scan_rows(), range(7)
        ),
    }


def measure_workspace(scratch: Path, row_count: int, batch_count: int) -> dict[str, float]:
    # Later records come from the same population, so that they hold duplicates of stored ones.
    table_directory = ensure_people_table(scratch, row_count + (batch_count + MEDIAN_WINDOW + 1) * BATCH_SIZE, seed=2)
    all_records, root = pl.read_csv(table_directory / "records.csv", infer_schema=False), table_directory / "workspace"
    (table_directory / "first").mkdir(exist_ok=True)
    all_records.head(row_count).write_csv(table_directory / "first" / "records.csv")
    measurements = {"Splink on the whole table, s": run_splink(table_directory / "first").seconds}
    shutil.rmtree(root, ignore_errors=True)
    run_module("linkr_dagster", "init", root, "--from", table_directory / "first" / "records.csv", "--id", "id")
    measurements["first run, s"] = time_call(stage_and_run, root)
    measurements["store after it, MB"] = sum(get_file_sizes(root).values()) / 1e6

    seconds, written_megabytes = [], []
    for batch_index in range(batch_count + MEDIAN_WINDOW):
        all_records.slice(row_count + batch_index * BATCH_SIZE, BATCH_SIZE).write_csv(
            root / "inbox" / "records" / f"{batch_index:04}.csv"
        )
        previous_sizes = get_file_sizes(root)
        seconds.append(time_call(stage_and_run, root))
        written_megabytes.append(
            sum(size - previous_sizes.get(path, 0) for path, size in get_file_sizes(root).items()) / 1e6
        )
        if batch_index == 0:
            measurements |= {f"{name}, after 1 batch": value for name, value in measure_reads(root, row_count).items()}
    measurements |= {
        f"{name}, after {batch_count} batches": value for name, value in measure_reads(root, row_count).items()
    }
    measurements["a batch at first, s"] = statistics.median(seconds[:MEDIAN_WINDOW])
    measurements[f"a batch after {batch_count}, s"] = statistics.median(seconds[-MEDIAN_WINDOW:])
    measurements["the slowest batch, s"] = max(seconds)
    measurements["written for the first batch, MB"] = written_megabytes[0]
    measurements["written for a batch, mean MB"] = statistics.mean(written_megabytes)

    unseen = all_records.tail(300).drop("id").to_dicts()
    measurements["lookup, ms"] = measure_median_ms(
        lambda values: linkr_dagster.lookup(root, "entities", values), unseen
    )
    stored_records = all_records.head(300).drop("id").to_dicts()
    measurements["lookup of a stored record, ms"] = measure_median_ms(
        lambda values: linkr_dagster.lookup(root, "entities", values), stored_records
    )
    steward = linkr_dagster.steward(root, "entities", supersede=True)
    pairs = [(f"records:{left}", f"records:{right}") for left, right in all_records["id"][:100].reshape((50, 2))]
    measurements["merge, ms"] = measure_median_ms(lambda pair: steward.merge(*pair), pairs)
    measurements["split, ms"] = measure_median_ms(lambda pair: steward.split(pair[0]), pairs)
    return measurements


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--batches", type=int, default=200)
    args = parser.parse_args()
    columns = [measure_workspace(args.scratch, row_count, args.batches) for row_count in args.rows]
    print("| |", " | ".join(f"{row_count:,} records" for row_count in args.rows), "|\n|---|" + "---|" * len(columns))
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:.2f}" for column in columns), "|")


if __name__ == "__main__":
    main()
