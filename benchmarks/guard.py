"""Measure the time that the guard adds to taking in a batch, which is staging it and running the matcher.

python -m benchmarks.guard SCRATCH_DIR [--rows 1000000] [--batches 200]
"""

import argparse
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import polars as pl

from benchmarks.incremental import BATCH_SIZE, MEDIAN_WINDOW, stage_and_run, time_call
from benchmarks.measuring import ensure_people_table, run_module
from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.ingestion import staging
from linkr_dagster.store.store import Store

GUARD_FUNCTIONS = ("compute_size_summary", "run_checks", "list_guard_notes")


def measure_batch(root: Path, name: str, rows: pl.DataFrame) -> tuple[float, float]:
    """Take in `rows`, and return the seconds spent in the guard and outside it."""
    guard_seconds = []

    def add_timer(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def call_timed(argument: Any) -> Any:
            start_time = time.perf_counter()
            result = function(argument)
            guard_seconds.append(time.perf_counter() - start_time)
            return result

        return call_timed

    rows.write_csv(root / "inbox" / "records" / f"{name}.csv")
    timed_functions: dict[str, Any] = {name: add_timer(getattr(staging, name)) for name in GUARD_FUNCTIONS}
    with patch.multiple(staging, **timed_functions):
        total_seconds = time_call(stage_and_run, root)
    if holds := Store(load_workspace(root)).batches.get_holds():
        raise SystemExit(f"The batch {name} was held, which invalidates the measurement: {holds}")
    return sum(guard_seconds), total_seconds - sum(guard_seconds)


def move_people(rows: pl.DataFrame, seed: int) -> pl.DataFrame:
    return rows.with_columns(pl.col("street", "city", "postcode").shuffle(seed))


def create_workspace(directory: Path, rows: pl.DataFrame, mode: str) -> Path:
    root = directory / f"guard-{mode}"
    shutil.rmtree(root, ignore_errors=True)
    (directory / "first").mkdir(exist_ok=True)
    rows.write_csv(directory / "first" / "records.csv")
    run_module("linkr_dagster", "init", root, "--from", directory / "first" / "records.csv", "--id", "id")
    (root / "assets" / "sources" / "records.yaml").write_text(f"key: id\nmode: {mode}\n")
    stage_and_run(root)
    return root


def print_ratio(label: str, timings: list[tuple[float, float]]) -> None:
    guard_seconds, other_seconds = map(statistics.median, zip(*timings, strict=True))
    print(
        f"| {label} | {guard_seconds:.3f} s | {other_seconds:.3f} s | {guard_seconds / other_seconds:.1%} |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--batches", type=int, default=200)
    args = parser.parse_args()
    # The table of benchmarks.incremental, so that it is generated once.
    directory = ensure_people_table(args.scratch, args.rows + (args.batches + MEDIAN_WINDOW + 1) * BATCH_SIZE, seed=2)
    all_records = pl.read_csv(directory / "records.csv", infer_schema=False)
    snapshot = all_records.head(args.rows)
    print("| Batch | Guard | The rest | Added |\n|---|---|---|---|")

    root, timings = create_workspace(directory, snapshot, "snapshot"), []
    for seed in range(3):
        snapshot = snapshot.update(move_people(snapshot.sample(BATCH_SIZE, seed=seed), seed), on="id")
        timings.append(measure_batch(root, f"{seed:04}", snapshot))
    print_ratio(f"A snapshot of {args.rows:,} rows", timings)

    root, timings = create_workspace(directory, snapshot, "append"), []
    for index in range(args.batches + MEDIAN_WINDOW):
        known_count = args.rows + index * BATCH_SIZE // 2
        updated_rows = move_people(all_records.head(known_count).sample(BATCH_SIZE // 2, seed=index), index)
        delta = pl.concat([updated_rows, all_records.slice(known_count, BATCH_SIZE // 2)])
        timings.append(measure_batch(root, f"{index:04}", delta))
    print_ratio(f"{BATCH_SIZE:,} rows, half of them updates, after {args.batches} batches", timings[-MEDIAN_WINDOW:])


if __name__ == "__main__":
    main()
