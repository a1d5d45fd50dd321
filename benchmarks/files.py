"""The time of staging a CSV file and a workbook, beside that of Polars and pandas on the same files.

python -m benchmarks.files SCRATCH_DIR [--rows 1000000] [--workbook-rows 200000] [--seed 1]
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas
import polars as pl

from benchmarks.measuring import ensure_people_table
from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.connectors.writers import write_table
from linkr_dagster.ingestion.arrivals import discover_files, list_waiting_batches
from linkr_dagster.ingestion.staging import stage_batch
from linkr_dagster.store.store import Store


def time_call(operation: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    operation()
    return time.perf_counter() - start_time


def time_staging(file: Path, scratch: Path, expected_row_count: int) -> float:
    """Return the seconds that staging `file` takes in a new workspace, including the check of its keys."""
    with tempfile.TemporaryDirectory(dir=scratch) as temp_directory:
        root = Path(temp_directory)
        for subdirectory in ("assets/sources", "inbox/people"):
            (root / subdirectory).mkdir(parents=True)
        (root / "assets/sources/people.yaml").write_text("key: id\n")
        shutil.copy(file, root / "inbox/people")
        store = Store(load_workspace(root))
        discover_files(store, "people")
        (batch,) = list_waiting_batches(store, "people")
        duration = time_call(lambda: stage_batch(store, batch.id))
        if (staged := store.batches.get_batch(batch.id).loaded.staged_count) != expected_row_count:
            raise SystemExit(f"{staged:,} of {expected_row_count:,} rows were staged")
        store.engine.dispose()
        return duration


def measure_medians(repeat_count: int, *measurements: Callable[[], float]) -> list[float]:
    """Return each measurement's median. Measurements are interleaved, so that machine load affects them equally."""
    return [
        statistics.median(times)
        for times in zip(*([measurement() for measurement in measurements] for _ in range(repeat_count)), strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--workbook-rows", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    table_directory = ensure_people_table(args.scratch, args.rows, args.seed)
    csv_path, parquet_path = table_directory / "records.csv", table_directory / "records.parquet"
    records = pl.read_csv(csv_path, infer_schema=False)
    linkr_seconds, baseline_seconds = measure_medians(
        args.repeats,
        lambda: time_staging(csv_path, args.scratch, records.height),
        lambda: time_call(lambda: pl.read_csv(csv_path, infer_schema=False).write_parquet(parquet_path)),
    )
    parquet_path.unlink()
    print("| File | Staging, seconds | Beside | Seconds | Ratio |\n|---|---|---|---|---|")
    print(
        f"| CSV, {records.height:,} rows | {linkr_seconds:.2f} | Polars' `read_csv` and `write_parquet` "
        f"| {baseline_seconds:.2f} | {linkr_seconds / baseline_seconds:.2f}x the time |",
        flush=True,
    )

    records = records.head(args.workbook_rows)
    workbook_path = table_directory / f"records-{records.height}.xlsx"
    if not workbook_path.exists():
        with workbook_path.with_suffix(".part").open("wb") as file:
            write_table(file, ".xlsx", records)
        workbook_path.with_suffix(".part").replace(workbook_path)
    linkr_seconds, baseline_seconds = measure_medians(
        args.repeats,
        lambda: time_staging(workbook_path, args.scratch, records.height),
        lambda: time_call(lambda: pandas.read_excel(workbook_path, engine="openpyxl")),
    )
    print(
        f"| Workbook, {records.height:,} rows | {linkr_seconds:.2f} | `pandas.read_excel` with openpyxl "
        f"| {baseline_seconds:.2f} | {baseline_seconds / linkr_seconds:.1f}x as fast |"
    )


if __name__ == "__main__":
    main()
