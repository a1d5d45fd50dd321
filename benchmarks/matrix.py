"""Time every feature through every interface that has it, on tables of several sizes and shapes.

python -m benchmarks.matrix SCRATCH_DIR [--rows 1000 100000 1000000] [--shapes plain wide] [--only 'cli:*' '*:lookup']

Each cell is timed once. CLI and Dagster cells are whole processes. Python cells time the call, and give the peak of its
process. Web cells time the requests. Ratios are to Splink and to `linkr dedupe` on plain people of the same size.
"""

import argparse
import json
import secrets
import tempfile
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from benchmarks.make_shapes import SHAPES
from benchmarks.matrix_web import build_web_cells, measure_inbox_latency
from benchmarks.matrix_workspace import ASSETS, MATCHER, BenchmarkWorkspace, Cells, Measurement, measure_process
from benchmarks.measuring import ensure_people_table, run_module, run_splink
from benchmarks.rules import THREE_RULES
from benchmarks.speed import run_dedupe

# The prerequisite of each feature. The default is the first run.
_PREREQUISITES = {"rollback": "incremental run", "split": "merge", "evaluate": "dedupe"}
_PREREQUISITES |= dict.fromkeys(["help", "start-up", "dedupe", "rules", "suppliers", "products", "stage", "first run"])
_PLAIN_ONLY = {"help", "start-up", "suppliers", "products"}


def ensure_table(table_directory: Path, row_count: int, seed: int, *command: str) -> Path:
    if not (table_directory / "truth.csv").exists():
        run_module(*command, table_directory, "--rows", row_count, "--seed", seed)
    return table_directory


def build_cli_cells(workspace: BenchmarkWorkspace, tables_directory: Path, row_count: int, seed: int) -> Cells:
    output_directory, run_linkr = workspace.scratch / "out", partial(measure_process, run_module, "linkr_dagster")
    suppliers_directory, products_directory = (
        tables_directory / f"suppliers-{row_count}-{seed}",
        tables_directory / f"products-{row_count}-{seed}",
    )

    def measure_dedupe(name: str, *arguments: object) -> Measurement:
        return run_linkr("dedupe", *arguments, "--id", "id", "--out", workspace.scratch / name)

    def measure_generated_table(table_directory: Path, *command: str) -> Measurement:
        return measure_dedupe(
            table_directory.name, ensure_table(table_directory, row_count, seed, *command) / "records.csv"
        )

    commands = {
        "stage": ["stage"],
        "first run": ["run"],
        "incremental run": ["run"],
        "rollback": ["rollback", MATCHER],
        **{feature: [feature, name] for feature, (_, name, _) in ASSETS.items()},
        "export": ["export", MATCHER, "--out", workspace.scratch / "exported"],
        "lookup": ["lookup", MATCHER, *map("=".join, workspace.values.items())],
        "explain": ["explain", MATCHER, *workspace.pair],
        "merge": ["steward", "merge", MATCHER, *workspace.pair, "--supersede"],
        "split": ["steward", "split", MATCHER, workspace.pair[0], "--supersede"],
        "backup": ["backup", workspace.scratch / "backup"],
        "forget": ["forget", workspace.pair[0]],
    }
    return {
        "help": partial(run_linkr, "--help"),
        "dedupe": partial(measure_dedupe, output_directory.name, *workspace.files),
        "evaluate": partial(run_linkr, "evaluate", output_directory / "clusters.csv", workspace.table / "truth.csv"),
        "rules": partial(measure_dedupe, "rules", *workspace.files, "--matcher", THREE_RULES),
        "suppliers": partial(measure_generated_table, suppliers_directory, "benchmarks.make_suppliers"),
        "products": partial(measure_generated_table, products_directory, "benchmarks.make_shapes", "products"),
        **{feature: partial(workspace.run_command, *command) for feature, command in commands.items()},
    }


def _measure_in_subprocess(interface: str, feature: str, workspace: BenchmarkWorkspace) -> Measurement:
    return measure_process(
        run_module, "benchmarks.matrix_calls", interface, feature, workspace.table, workspace.scratch
    )


def build_python_cells(workspace: BenchmarkWorkspace) -> Cells:
    def measure_cell(feature: str) -> Measurement:
        peak = _measure_in_subprocess("python", feature, workspace).gigabytes
        return Measurement(*json.loads((workspace.scratch / "call.json").read_text()), peak)

    return {feature: partial(measure_cell, feature) for feature in ("dedupe", "lookup", "explain", "merge", "split")}


def build_dagster_cells(workspace: BenchmarkWorkspace) -> Cells:
    def measure_cell(feature: str) -> Measurement:
        # An instance makes its tables on first use, which a user pays for only once.
        if not (workspace.scratch / "dagster_home").exists():
            _measure_in_subprocess("dagster", "start-up", workspace)
        return _measure_in_subprocess("dagster", feature, workspace)

    features = ("start-up", "stage", "first run", "incremental run", *ASSETS)
    return {feature: partial(measure_cell, feature) for feature in features} | {
        "inbox": partial(measure_inbox_latency, workspace)
    }


def measure_cells(
    workspace: BenchmarkWorkspace, cells: Cells, selected_features: list[str]
) -> Iterator[tuple[str, Measurement]]:
    measurements: dict[str, Measurement] = {}

    def measure_feature(feature: str) -> Measurement:
        if feature not in measurements:
            if prerequisite := _PREREQUISITES.get(feature, "first run"):
                measure_feature(prerequisite)
            measurements[feature] = workspace.run_cell(
                feature, cells.get(feature) or partial(workspace.run_command, "run")
            )
        return measurements[feature]

    return ((feature, measure_feature(feature)) for feature in selected_features)


def measure_interfaces(args: argparse.Namespace, row_count: int, shape: str) -> Iterator[tuple[str, str, Measurement]]:
    table_directory = ensure_people_table(args.scratch, row_count, args.seed)
    if shape != "plain":
        table_directory = args.scratch / f"{shape}-{row_count}-{args.seed}"
        ensure_table(table_directory, row_count, args.seed, "benchmarks.make_shapes", shape)
    interfaces: dict[str, Callable[[BenchmarkWorkspace], Cells]] = {
        "cli": partial(build_cli_cells, tables_directory=args.scratch, row_count=row_count, seed=args.seed),
        "python": build_python_cells,
        "dagster": build_dagster_cells,
        "web": build_web_cells,
    }
    for interface, build_cells in interfaces.items():
        with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
            cells = build_cells(workspace := BenchmarkWorkspace(table_directory, Path(scratch)))
            selected_features = [feature for feature in cells if _is_selected(args, f"{interface}:{feature}")]
            selected_features = [
                feature for feature in selected_features if shape == "plain" or feature not in _PLAIN_ONLY
            ]
            for feature, measurement in measure_cells(workspace, cells, selected_features):
                yield feature, interface, measurement


def _is_selected(args: argparse.Namespace, cell: str) -> bool:
    return any(fnmatch(cell, pattern) for pattern in args.only)


def _print_row(labels: tuple[str, ...], measurement: Measurement, *references: Measurement | None) -> None:
    peak = f"{measurement.gigabytes:.2f}" if measurement.gigabytes else ""
    ratios = [f"{measurement.seconds / reference.seconds:.2f}" if reference else "" for reference in references]
    times = [f"{measurement.seconds:.2f}", f"{measurement.cpu_seconds:.2f}"]
    print("|", " | ".join([*labels, *times, peak, *ratios]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scratch", type=Path, help="keeps the generated tables")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--shapes", nargs="+", choices=["plain", *SHAPES], default=["plain"])
    parser.add_argument("--only", nargs="+", default=["*"], metavar="INTERFACE:FEATURE", help="such as splink:dedupe")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="by default, a fresh one")
    args = parser.parse_args()
    args.scratch = args.scratch.resolve()

    print(f"Seed {args.seed}.\n")
    print("| Rows | Shape | Feature | Interface | Seconds | CPU seconds | Peak GB | Over Splink | Over `dedupe` |")
    print("|---" * 9 + "|")
    for row_count in args.rows:
        table_directory = ensure_people_table(args.scratch, row_count, args.seed)
        # The first process after a pause also pays for reading the libraries from disk.
        plain = min(
            (measure_process(run_dedupe, table_directory) for _ in range(2)), key=lambda candidate: candidate.seconds
        )
        baseline = measure_process(run_splink, table_directory) if _is_selected(args, "splink:dedupe") else None
        if baseline:
            _print_row((f"{row_count:,}", "plain", "dedupe", "splink"), baseline, baseline, plain)
        for shape in args.shapes:
            for feature, interface, measurement in measure_interfaces(args, row_count, shape):
                _print_row((f"{row_count:,}", shape, feature, interface), measurement, baseline, plain)


if __name__ == "__main__":
    main()
