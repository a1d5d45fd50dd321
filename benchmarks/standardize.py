"""Whole-process time of standardizing six columns, beside that of `linkr dedupe` on the same generated table.

python -m benchmarks.standardize SCRATCH_DIR [--rows 1000000] [--seed 1]
"""

import argparse
import shutil
import statistics
from pathlib import Path

from benchmarks.measuring import ProcessUsage, ensure_people_table, run_module
from benchmarks.speed import run_dedupe

SIX_COLUMNS = """source: records
columns:
  - {name: given, field: first_name, domain: person_name}
  - {name: family, field: last_name, domain: person_name}
  - {name: born, field: dob, domain: birth_date, type: date, date_order: month_first}
  - {name: address, field: street, domain: address}
  - {name: mail, field: email, domain: email}
  - {name: telephone, field: phone, domain: phone}
"""


def measure_commands(table_directory: Path) -> dict[str, ProcessUsage]:
    workspace = table_directory / "standardizing"
    shutil.rmtree(workspace, ignore_errors=True)
    run_module("linkr_dagster", "init", workspace, "--from", table_directory / "records.csv", "--id", "id")
    (workspace / "assets/standardizations").mkdir(exist_ok=True)
    (workspace / "assets/standardizations/six.yaml").write_text(SIX_COLUMNS)
    command = ("linkr_dagster", "standardize", "six", "-w", workspace)
    first_run_usage = run_module(*command)
    shutil.rmtree(workspace / ".linkr/standardized")
    return {
        "`linkr standardize`, staging and profiling the file first": first_run_usage,
        "`linkr standardize`, on the staged file": run_module(*command),
        "`linkr dedupe`": run_dedupe(table_directory),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    repetitions = [
        measure_commands(ensure_people_table(args.scratch, args.rows, args.seed)) for _ in range(args.repeats)
    ]
    print("| Program | Seconds | Peak GB |\n|---|---|---|")
    for name in repetitions[0]:
        seconds = statistics.median(repetition[name].seconds for repetition in repetitions)
        print(f"| {name} | {seconds:.2f} | {max(repetition[name].gigabytes for repetition in repetitions):.2f} |")


if __name__ == "__main__":
    main()
