"""Print the pairwise F1 and precision of `linkr dedupe`, with its defaults, on labelled tables.

    python -m benchmarks.accuracy [DIRECTORY...] [--duplicate-free] [--rows 100000 1000000]

Each directory holds truth.csv (id, entity) and the input CSV files. `--rows` measures generated tables too.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measuring import ensure_people_table, run_module
from linkr_dagster.queries.evaluation import evaluate_files

_LABEL_FILES = ("truth", "families")


def measure_accuracy(directory: Path, options: list[str]) -> str:
    """Return the cells of the directory's row in the printed table."""
    inputs = [path for path in sorted(directory.glob("*.csv")) if path.stem not in _LABEL_FILES]
    with tempfile.TemporaryDirectory() as temp_directory:
        output_directory = Path(temp_directory) / "out"
        run_module("linkr_dagster", "dedupe", *inputs, "--id", "id", *options, "--out", output_directory)
        pairwise = evaluate_files(output_directory / "clusters.csv", directory / "truth.csv").pairwise
    return f"{directory.name} | {pairwise.f1:.3f} | {pairwise.precision:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directories", type=Path, nargs="*", metavar="DIRECTORY")
    parser.add_argument("--duplicate-free", action="store_true", help="no input file holds duplicates of its own")
    parser.add_argument("--rows", type=int, nargs="*", default=[], help="the sizes of generated tables")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--work", type=Path, default=Path("out/benchmarks"), help="where generated tables are kept")
    arguments = parser.parse_args()

    print("| Table | F1 | Precision |\n|---|---|---|")
    for directory in arguments.directories:
        print(f"| {measure_accuracy(directory, ['--duplicate-free'] * arguments.duplicate_free)} |", flush=True)
    for row_count in arguments.rows:
        print(f"| {measure_accuracy(ensure_people_table(arguments.work, row_count, arguments.seed), [])} |", flush=True)


if __name__ == "__main__":
    main()
