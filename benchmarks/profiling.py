"""Profiling against matching, on a generated table: python -m benchmarks.profiling DIRECTORY [--rows N]"""

import argparse
import tempfile
import time
from pathlib import Path

import polars as pl

from benchmarks.measuring import ensure_people_table, run_module
from linkr_dagster.profiling.expectations import validate_table
from linkr_dagster.profiling.proposal import propose_suite
from linkr_dagster.profiling.summary import compute_profile
from linkr_dagster.profiling.views import compute_full_profile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="Where generated tables are kept.")
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    records = ensure_people_table(arguments.directory, arguments.rows, 1) / "records.csv"
    with tempfile.TemporaryDirectory() as output_directory:
        print(
            "linkr profile",
            run_module("linkr_dagster", "profile", records, "--html", Path(output_directory, "profile.html")),
        )
        print("linkr dedupe ", run_module("linkr_dagster", "dedupe", records, "--id", "id", "--out", output_directory))
    data = pl.read_csv(records, infer_schema=False)
    table_profile = compute_full_profile(data)
    print(
        f"statistics and views {table_profile.duration:.2f} s; statistics alone {compute_profile(data).duration:.2f} s"
    )
    suite, start_time = propose_suite(data, table_profile), time.perf_counter()
    passed_count = sum(result.passed for result in validate_table(data, suite))
    print(
        f"proposed suite: {passed_count} of {len(suite.expectations)} pass, in {time.perf_counter() - start_time:.2f} s"
    )


if __name__ == "__main__":
    main()
