"""Shared benchmark helpers: generated tables, timed subprocesses and evaluation against ground truth."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from linkr_dagster.clustering.evaluation import Evaluation, evaluate_clusters
from linkr_dagster.queries.evaluation import evaluate_files


@dataclass(frozen=True)
class ProcessUsage:
    seconds: float
    gigabytes: float


def run_module(*arguments: object) -> ProcessUsage:
    """Run `python -m` with `arguments`, and return the subprocess's wall time and peak memory."""
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return ProcessUsage(
        time.perf_counter() - start_time, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    )


def ensure_people_table(directory: Path, row_count: int, seed: int) -> Path:
    """Return the directory of a generated table of people, which is created on first use and then cached."""
    table_directory = directory / f"people-{row_count}-{seed}"
    if not (table_directory / "truth.csv").exists():
        run_module("benchmarks.make_people", table_directory, "--rows", row_count, "--seed", seed)
    return table_directory


def run_splink(table_directory: Path) -> ProcessUsage:
    return run_module("benchmarks.run_splink", table_directory / "records.csv", table_directory / "splink.csv")


def compute_pairwise_f1(clusters: Path, truth: Path) -> float:
    return evaluate_files(clusters, truth).pairwise.f1


@dataclass(frozen=True)
class LabelledDataset:
    """The tables of a directory with truth.csv and either records.csv or the duplicate-free left.csv and right.csv."""

    tables: dict[str, pl.DataFrame]
    truth: pl.DataFrame

    @classmethod
    def from_directory(cls, directory: Path) -> LabelledDataset:
        paths = [path for name in ("records", "left", "right") if (path := directory / f"{name}.csv").exists()]
        truth = pl.read_csv(directory / "truth.csv", infer_schema=False)
        return cls({path.stem: pl.read_csv(path, infer_schema=False) for path in paths}, truth)

    def evaluate(self, clusters: pl.DataFrame) -> Evaluation:
        labelled_clusters = clusters.join(self.truth, on="id")
        return evaluate_clusters(labelled_clusters["entity_id"], labelled_clusters["entity"])
