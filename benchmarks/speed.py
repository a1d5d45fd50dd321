"""Whole-process time, peak memory and F1 of LinkR and of hand-tuned Splink on the same generated tables.

python -m benchmarks.speed SCRATCH_DIR [--rows 1000 100000 1000000] [--seed 1]
"""

import argparse
import shutil
import statistics
from collections.abc import Callable
from pathlib import Path

from benchmarks.measuring import ProcessUsage, compute_pairwise_f1, ensure_people_table, run_module, run_splink


def run_dedupe(table_directory: Path) -> ProcessUsage:
    return run_module(
        "linkr_dagster", "dedupe", table_directory / "records.csv", "--id", "id", "--out", table_directory / "out"
    )


def run_new_workspace(table_directory: Path) -> ProcessUsage:
    shutil.rmtree(table_directory / "workspace", ignore_errors=True)
    run_module(
        "linkr_dagster", "init", table_directory / "workspace", "--from", table_directory / "records.csv", "--id", "id"
    )
    return run_module("linkr_dagster", "run", "-w", table_directory / "workspace")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    programs: dict[str, tuple[Callable[[Path], ProcessUsage], str | None]] = {
        "Splink": (run_splink, "splink.csv"),
        "`linkr dedupe`": (run_dedupe, "out/clusters.csv"),
        "`linkr run`": (run_new_workspace, None),
    }
    print("| Rows | Program | Seconds | Splink's time over this | Peak GB | F1 |\n|---|---|---|---|---|---|")
    for row_count in args.rows:
        table_directory = ensure_people_table(args.scratch, row_count, args.seed)
        # Interleaving the programs spreads any drift in the machine's speed over all of them.
        repetitions = [
            {name: program(table_directory) for name, (program, _) in programs.items()} for _ in range(args.repeats)
        ]
        seconds = {name: statistics.median(repetition[name].seconds for repetition in repetitions) for name in programs}
        for name, (_, clusters) in programs.items():
            f1 = (
                f"{compute_pairwise_f1(table_directory / clusters, table_directory / 'truth.csv'):.3f}"
                if clusters
                else ""
            )
            peak = max(repetition[name].gigabytes for repetition in repetitions)
            ratio = seconds["Splink"] / seconds[name]
            print(f"| {row_count:,} | {name} | {seconds[name]:.2f} | {ratio:.2f} | {peak:.2f} | {f1} |", flush=True)


if __name__ == "__main__":
    main()
