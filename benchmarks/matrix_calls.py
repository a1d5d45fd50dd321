"""One cell of the matrix through Python or Dagster, in a separate process to isolate its peak memory.

python -m benchmarks.matrix_calls python|dagster FEATURE TABLE_DIR SCRATCH_DIR
"""

import json
import sys
import time
from dataclasses import astuple
from pathlib import Path

import polars as pl

import linkr_dagster
from benchmarks.matrix_workspace import ASSETS, MATCHER, SOURCE, BenchmarkWorkspace, list_input_files, measure_call

_QUIET_RUN_CONFIG = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}


def run_python_cell(feature: str, workspace: BenchmarkWorkspace) -> None:
    """Write the call's timing to call.json. All calls but `dedupe` are warmed up first, as programs repeat them."""
    if feature == "dedupe":
        frame, dedupe = pl.read_csv(list_input_files(workspace.table), infer_schema=False), linkr_dagster.dedupe
        measurement = measure_call(lambda: dedupe(frame, id="id").golden, time.process_time)
    else:
        steward = linkr_dagster.steward(workspace.root, MATCHER, supersede=True)
        operations = {
            "lookup": lambda: linkr_dagster.lookup(workspace.root, MATCHER, workspace.values),
            "explain": lambda: linkr_dagster.explain(workspace.root, MATCHER, *workspace.pair),
            "merge": lambda: steward.merge(*workspace.pair),
            "split": lambda: steward.split(workspace.pair[0]),
        }
        operations["explain" if feature == "explain" else "lookup"]()
        measurement = measure_call(operations[feature], time.process_time)
    (workspace.scratch / "call.json").write_text(json.dumps(astuple(measurement)[:2]))


def run_dagster_cell(feature: str, workspace: BenchmarkWorkspace) -> None:
    """Run the job of `feature` in process. The "start-up" feature materializes one no-op asset."""
    import dagster as dg

    home = workspace.scratch / "dagster_home"
    home.mkdir(exist_ok=True)
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    with dg.DagsterInstance.from_config(str(home)) as instance:
        if feature == "start-up":
            dg.materialize([dg.asset(name="nothing")(lambda: None)], _QUIET_RUN_CONFIG, instance)
            return
        directory, name = ASSETS[feature][:2] if feature in ASSETS else ("matchers", MATCHER)
        job, tags = f"linkr_{directory.removesuffix('s')}_{name}", {}
        definitions, selection = linkr_dagster.build_definitions(workspace.root), None
        if feature == "stage":
            from linkr_dagster.defs.names import list_asset_keys
            from linkr_dagster.defs.partitions import build_range_tags, sync_partitions
            from linkr_dagster.defs.session import open_store
            from linkr_dagster.ingestion.arrivals import discover_files, list_waiting_batches

            with open_store(workspace.root) as store:
                discover_files(store, SOURCE)
                (tags,) = build_range_tags(
                    sync_partitions(instance, store, SOURCE), list_waiting_batches(store, SOURCE)
                )
            job, selection = f"linkr_source_{SOURCE}", list_asset_keys("source", SOURCE)
        definitions.resolve_job_def(job).execute_in_process(
            _QUIET_RUN_CONFIG, instance, tags=tags, asset_selection=selection
        )


if __name__ == "__main__":
    interface, feature, table, scratch = sys.argv[1:]
    {"python": run_python_cell, "dagster": run_dagster_cell}[interface](
        feature, BenchmarkWorkspace(Path(table), Path(scratch))
    )
