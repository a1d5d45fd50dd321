"""Time reading and writing PostgreSQL against psql's \\copy, on a server started for the purpose."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import polars as pl

from benchmarks.measuring import ensure_people_table
from linkr_dagster.config.connections import ConnectionConfig, Destination, Selection
from linkr_dagster.connectors.databases import open_database_from_config
from tests.postgres import PostgresServer, find_bin_directory


def time_best_of_three(operation: Callable[[], object], prepare: Callable[[], object] = lambda: None) -> float:
    """Return the shortest of three timings of `operation`, in seconds. `prepare` runs untimed before each."""
    durations = []
    for _ in range(3):
        prepare()
        start_time = time.perf_counter()
        operation()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def compare_with_psql(label: str, frame: pl.DataFrame, url: str, directory: Path) -> None:
    def run_psql(*commands: str) -> None:
        arguments = [f"--command={command}" for command in commands]
        subprocess.run([find_bin_directory() / "psql", "-Xq1", "-vON_ERROR_STOP=1", url, *arguments], check=True)

    def write_table() -> None:
        database.replace_table(Destination(table="linkr_table"), frame, "benchmark", "1")

    frame.write_csv(directory / "in.csv", include_header=False)
    with open_database_from_config(directory, "benchmark", ConnectionConfig(kind="url", url=url), None) as database:
        write_table()
        run_psql("CREATE TABLE psql_table (LIKE linkr_table)")
        reset_commands = "TRUNCATE psql_table", "CHECKPOINT"
        copy_in_seconds = time_best_of_three(
            lambda: run_psql(f"\\copy psql_table FROM '{directory}/in.csv' csv"), lambda: run_psql(*reset_commands)
        )
        rewrite_seconds = time_best_of_three(write_table, lambda: run_psql("CHECKPOINT"))
        write_seconds = time_best_of_three(write_table, lambda: run_psql("DROP TABLE linkr_table", "CHECKPOINT"))
        copy_out_seconds = time_best_of_three(lambda: run_psql(f"\\copy psql_table TO '{directory}/out.csv' csv"))
        read_seconds = time_best_of_three(lambda: database.read_rows(Selection(table="psql_table")))
    for step, linkr_seconds, psql_seconds in (
        ("write", write_seconds, copy_in_seconds),
        ("rewrite", rewrite_seconds, copy_in_seconds),
        ("read", read_seconds, copy_out_seconds),
    ):
        ratio = linkr_seconds / psql_seconds
        print(f"{label:6} {step:8} LinkR {linkr_seconds:5.2f} s   psql {psql_seconds:5.2f} s   ratio {ratio:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where generated tables are kept")
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    text = pl.read_csv(ensure_people_table(arguments.directory, arguments.rows, 1) / "records.csv", infer_schema=False)
    row_index = pl.int_range(pl.len())
    typed = text.with_columns(
        number=row_index, score=row_index / 7, flag=row_index % 2 == 0, changed=pl.from_epoch(row_index * 997, "s")
    )
    with PostgresServer() as server, tempfile.TemporaryDirectory() as directory:
        for label, frame in (("text", text), ("typed", typed)):
            compare_with_psql(label, frame, server.create_database(), Path(directory))


if __name__ == "__main__":
    main()
