import sqlite3
import subprocess
import sys
from contextlib import closing
from unittest.mock import Mock

import dagster as dg
import pandas as pd
import psutil
import pytest
from dagster._core.storage.dagster_run import RunOpConcurrency

import linkr_dagster
from linkr_dagster import build_definitions
from linkr_dagster.defs import dead_runs, sources, triggers
from linkr_dagster.defs.dead_runs import fail_dead_runs
from linkr_dagster.defs.names import WRITER_POOL
from linkr_dagster.defs.runs import MAX_ATTEMPTS, get_latest_metadata_value, has_active_runs
from linkr_dagster.ingestion.arrivals import discover_files
from linkr_dagster.planning.erasure import forget
from linkr_dagster.planning.status import list_run_notes
from linkr_dagster.resolution.run import Run
from tests.workspaces import read_text_csv


@pytest.fixture
def tick(workspace, instance, monkeypatch):
    """Evaluate the sensor, execute its run requests, and return whether each run succeeded."""
    monkeypatch.setattr(triggers, "QUIET_SECONDS", 0)

    def evaluate_sensor():
        defs = build_definitions(workspace.root)
        context = dg.build_sensor_context(instance, definitions=defs)
        return [
            defs.resolve_job_def(request.job_name)
            .execute_in_process(
                instance=instance, tags=request.tags, asset_selection=request.asset_selection, raise_on_error=False
            )
            .success
            for request in defs.resolve_sensor_def("linkr_arrivals").evaluate_tick(context).run_requests
        ]

    return evaluate_sensor


def test_an_invalid_file_blocks_no_other_file_and_is_not_retried(workspace, people, tick):
    workspace.add_inbox_file("")
    workspace.add_inbox_file(people[:100])
    assert [tick(), tick(), tick()] == [[False], [True], []]
    assert workspace.head.manifest.record_count == 100


def test_training_waits_for_a_source_whose_first_file_is_being_written(workspace, people, tick):
    workspace.write_source("web", key="id")
    workspace.write_matcher(sources=["crm", "web"])
    workspace.add_inbox_file(people[:100])
    with workspace.add_inbox_file(people[100:150], "web").open("a"):
        assert [tick(), tick()] == [[True], []]
    assert tick() == [True]
    assert (workspace.head.number, workspace.head.manifest.training_record_count) == (1, 150)


def test_only_active_matchers_run_and_a_config_change_triggers_a_run(workspace, people, tick):
    workspace.write_matcher(sources=["crm"], active=False, schedule="0 2 * * *")
    schedule = build_definitions(workspace.root).resolve_schedule_def("linkr_matcher_people_schedule")
    workspace.add_inbox_file(people[:100])
    assert [tick(), tick()] == [[True], []]
    assert workspace.store.get_results("people").read_head() is None
    assert isinstance(schedule(), dg.SkipReason)
    workspace.write_matcher(sources=["crm"])
    assert isinstance(schedule(), dg.RunRequest)
    assert [tick(), tick()] == [[True], []]
    workspace.write_matcher(sources=["crm"], auto_merge=False)
    assert [tick(), tick(), workspace.head.number] == [[True], [], 2]


def test_a_crash_is_retried_up_to_the_attempt_limit(workspace, people, tick, log, monkeypatch):
    workspace.add_inbox_file(people[:100])
    workspace.stage_inbox()
    value = people["email"].drop_nulls()[0]
    monkeypatch.setattr(Run, "advance_to", lambda *_: int(value))
    assert [tick() for _ in range(MAX_ATTEMPTS + 1)] == [[False]] * MAX_ATTEMPTS + [[]]
    assert "ValueError" in log()
    assert value not in log()


def test_a_killed_run_is_failed_and_retried_but_a_live_run_is_not(workspace, people, tick, instance, monkeypatch):
    workspace.add_inbox_file(people[:100])
    program = """
from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.defs.launch import materialize_matchers
from linkr_dagster.resolution.run import RunOptions
from linkr_dagster.progress import ProgressReporter
progress = ProgressReporter(lambda event: event.value == 'model' and input('paused\\n'))
materialize_matchers(load_workspace('.'), ['people'], RunOptions(), progress)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=workspace.root, text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "paused\n"
            # From another container or host, the run's process id is invisible or belongs to another process.
            with monkeypatch.context() as patch:
                patch.setattr(psutil, "Process", Mock(side_effect=psutil.NoSuchProcess(process.pid)))
                patch.setattr(dead_runs, "START_TIMEOUT_SECONDS", 0)
                fail_dead_runs(instance, workspace.store.workspace, launch_timeout_seconds=0)
            assert has_active_runs(instance)
        finally:
            process.kill()
    assert tick() == [True]
    assert workspace.head.manifest.record_count == 100


@pytest.mark.parametrize(("job_name", "is_failed"), [("linkr_matcher_people", True), ("everything", False)])
def test_a_started_run_without_a_lock_times_out_only_if_it_is_linkrs(
    workspace, instance, monkeypatch, job_name, is_failed
):
    concurrency = RunOpConcurrency(root_key_counts={}, has_unconstrained_root_nodes=True, all_pools={WRITER_POOL})
    run = instance.add_run(dg.DagsterRun(job_name, run_op_concurrency=concurrency))
    instance.report_dagster_event(dg.DagsterEvent(dg.DagsterEventType.RUN_START.value, job_name), run.run_id)
    fail_dead_runs(instance, workspace.store.workspace, launch_timeout_seconds=0)
    assert has_active_runs(instance)
    monkeypatch.setattr(dead_runs, "START_TIMEOUT_SECONDS", 0)
    fail_dead_runs(instance, workspace.store.workspace)
    assert has_active_runs(instance) != is_failed


def test_the_sensor_reads_a_database_and_delivers_a_stewards_action(workspace, tick):
    with closing(sqlite3.connect(workspace.root / "db.sqlite")) as database:
        database.executescript("create table t as select '1' id, 'Runa' name union select '2', 'Osk'")
    workspace.write_file("resources/connections/db.yaml", "{kind: sqlite, database: db.sqlite}")
    workspace.write_source("crm", key="id", schedule="0 2 * * *", database={"connection": "db", "table": "t"})
    workspace.write_file("assets/targets/out.yaml", "{matcher: people, file: out.csv}")
    workspace.write_file("assets/profiles/all.yaml", "{source: crm}")
    assert [tick() for _ in range(4)] == [[True], [True], [True, True], []]
    workspace.create_steward().merge("crm:1", "crm:2")
    assert [tick(), tick()] == [[True], []]
    assert len(read_text_csv(workspace.root / "out.csv")) == 1
    assert (
        build_definitions(workspace.root).resolve_schedule_def("linkr_read_crm_schedule").cron_schedule == "0 2 * * *"
    )


def test_a_suite_is_an_asset_check(workspace, tick, instance, log):
    suite = "expectations: [{type: expect_column_values_to_match_regex, options: {column: name, regex: '^R'}}]"
    workspace.write_file("resources/expectations/names.yaml", suite)
    workspace.write_source("crm", key="id", expectations="names")
    workspace.add_inbox_file("id,name\n1,Runa\n")
    workspace.add_inbox_file("id,name\n2,Xanthos\n")
    assert tick() == [True]
    key = dg.AssetCheckKey(dg.AssetKey(["linkr", "sources", "crm", "staged"]), "names")
    evaluation = instance.get_latest_asset_check_evaluation_record(key).evaluation
    assert (evaluation.passed, evaluation.metadata["quarantined"].value) == (False, 1)
    assert workspace.get_values("name") == {"1": "Runa"}
    assert "Xanthos" not in log()
    workspace.add_inbox_file("id,name\n3,Rune\n")
    discover_files(workspace.store, "crm")
    build_definitions(workspace.root).resolve_job_def("linkr_matcher_people").execute_in_process(instance=instance)
    assert instance.get_latest_asset_check_evaluation_record(key).evaluation.passed


def test_a_user_project_supplies_an_asset_and_reads_the_result(workspace, instance, monkeypatch):
    """Match suppliers by rules, and check the warnings about unmapped fields and placeholders."""
    monkeypatch.setattr(triggers, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sources, "QUIET_SECONDS", 0)
    golden = dg.AssetKey(["linkr", "matchers", "people", "golden_records"])

    @dg.asset(io_manager_key="mine")
    def vendors():
        return pd.DataFrame({"id": [1, 2], "name": ["Brae", "Tarn"], "tax_id": ["99999", "99999"]})

    @dg.asset(deps=[golden])
    def mailing():
        return linkr_dagster.read(workspace.root, "people")

    workspace.write_source("erp", key="id", asset="vendors")
    rules = [{"fields": [{"field": "name"}]}, {"mode": "per_field", "fields": [{"field": "tax_id"}, {"field": "id"}]}]
    workspace.write_matcher(sources=["erp", "crm"], rules=rules, must_match=["tax_id"])
    workspace.add_inbox_file("id,name\n7,Brae\n")
    resources = {"mine": dg.FilesystemIOManager(base_dir=str(workspace.root / "io"))}
    user_definitions = dg.Definitions([vendors, mailing], jobs=[dg.define_asset_job("everything")], resources=resources)
    defs = dg.Definitions.merge(user_definitions, build_definitions(workspace.root, partitioned=False))

    def get_run_requests():
        context = dg.build_sensor_context(instance, definitions=defs)
        return defs.resolve_sensor_def("linkr_arrivals").evaluate_tick(context).run_requests

    (early_request,) = get_run_requests()
    assert golden not in early_request.asset_selection
    result = defs.resolve_job_def("everything").execute_in_process(instance=instance)
    assert dict(result.output_for_node("mailing")[["name", "record_count"]].rows()) == {"Brae": 2, "Tarn": 1}
    unmapped_note, placeholder_note = list_run_notes(workspace.store, "people")
    assert "No column of crm feeds tax_id" in unmapped_note
    assert "tax_id holds placeholders" in placeholder_note

    assert forget(workspace.store, ["crm:7"]).member_references == ["erp:1"]
    assert linkr_dagster.read(workspace.root, "people", "clusters")["id"].to_list() == ["1", "2"]
    assert not get_run_requests()
    assert get_latest_metadata_value(instance, golden, "version") == 2
    dg.materialize([vendors], instance=instance, resources=resources)
    assert [request.job_name for request in get_run_requests()] == ["linkr_read_erp"]
