"""The table and the workspace that the matrix's cells operate on, and the timing of a cell."""

import csv
import itertools
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import ProcessUsage, run_module
from benchmarks.standardize import SIX_COLUMNS

MATCHER, SOURCE = "entities", "records"
# For each feature: its directory under `assets`, its configuration's name and its YAML.
ASSETS = {
    "profile": ("profiles", "all", f"source: {SOURCE}\n"),
    "standardize": ("standardizations", "six", SIX_COLUMNS),
    "deliver": ("targets", "golden", f"matcher: {MATCHER}\nfile: golden.csv\n"),
}


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    gigabytes: float | None = None


Cells = dict[str, Callable[[], Measurement]]


def measure_process(run_process: Callable[..., ProcessUsage], *arguments: object) -> Measurement:
    before = os.times()
    usage = run_process(*arguments)
    after = os.times()
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return Measurement(usage.seconds, cpu_seconds, usage.gigabytes)


def measure_call(operation: Callable[[], object], cpu_clock: Callable[[], float]) -> Measurement:
    start_cpu_time, start_time = cpu_clock(), time.perf_counter()
    operation()
    return Measurement(time.perf_counter() - start_time, cpu_clock() - start_cpu_time)


def list_input_files(table: Path) -> list[Path]:
    return sorted(table.glob("records*.csv"))


class BenchmarkWorkspace:
    def __init__(self, table: Path, scratch: Path) -> None:
        self.table, self.scratch, self.root = table, scratch, scratch / "workspace"
        self.files = [f"{SOURCE}={path}" for path in list_input_files(table)]
        with list_input_files(table)[0].open(encoding="utf-8", newline="") as file:
            self._sample = list(itertools.islice(csv.DictReader(file), 100))
        self.pair = [f"{SOURCE}:{row['id']}" for row in self._sample[:2]]
        self.values = {name: value for name, value in self._sample[2].items() if value and name != "id"}

    def create_workspace(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
        run_module("linkr_dagster", "init", self.root, "--from", *self.files, "--id", "id")

    def run_command(self, *arguments: object) -> Measurement:
        return measure_process(run_module, "linkr_dagster", *arguments, "-w", self.root)

    def add_inbox_file(self, name: str) -> str:
        """Write up to 100 duplicates of stored records to the inbox, and return a reference to one of them."""
        with (self.root / "inbox" / SOURCE / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(self._sample[0]))
            writer.writeheader()
            writer.writerows(row | {"id": name + row["id"]} for row in self._sample)
        return f"{SOURCE}:{name}{self._sample[0]['id']}"

    def run_cell(self, feature: str, cell: Callable[[], Measurement]) -> Measurement:
        """Set up the input of `feature` and run `cell`. Its asset is then deleted, or later runs would refresh it."""
        if feature in ("stage", "first run"):
            self.create_workspace()
        elif feature == "incremental run":
            self.add_inbox_file("later")
        if feature not in ASSETS:
            return cell()
        directory, name, settings = ASSETS[feature]
        path = self.root / "assets" / directory / f"{name}.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(settings)
        measurement = cell()
        path.unlink()
        return measurement
