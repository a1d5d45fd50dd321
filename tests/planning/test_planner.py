"""The plans, without Dagster."""

import pytest

from linkr_dagster.config.files.dependencies import ConfigReference
from linkr_dagster.planning.planner import Planner, RunHistory
from linkr_dagster.transfers.source_reads import read_source

ROWS = "id,name\n1,Runa\n2,Osk\n"
RULES = [{"fields": [{"field": "name"}]}]


def summarize_tasks(tasks):
    return [(task.kind, task.name, len(task.batches), list(task.matchers)) for task in tasks]


def plan_automatic(workspace, history=None):
    store = workspace.store
    return Planner(store, history).plan_automatic(store.workspace, quiet_seconds=0)


@pytest.fixture
def two_sources(workspace):
    workspace.write_source("web", key="id")
    workspace.write_matcher("both", sources=["crm", "web"], rules=RULES)
    workspace.add_inbox_file(ROWS)
    workspace.add_inbox_file(ROWS, "web")


def test_a_requested_run_stages_every_batch_before_any_matcher(workspace, two_sources):
    tasks = Planner(workspace.store).plan_run(["people", "both"], print, preview=False)
    assert summarize_tasks(tasks) == [
        ("source", "crm", 1, []),
        ("source", "web", 1, ["both"]),
        ("matcher", "people", 0, []),
    ]


def test_an_automatic_plan_runs_each_matcher_once_after_its_last_batch(workspace, two_sources):
    tasks = plan_automatic(workspace).tasks
    assert summarize_tasks(tasks) == [("source", "crm", 1, ["people"]), ("source", "web", 1, ["both"])]


def test_only_stale_targets_are_planned_and_none_in_a_preview(workspace):
    workspace.write_matcher(sources=["crm"], rules=RULES)
    workspace.write_file("assets/targets/out.yaml", "{matcher: people, file: out.csv}")

    def list_targets(preview):
        tasks = Planner(workspace.store).plan_run(["people"], print, preview=preview)
        return [(task.name, task.is_independent) for task in tasks if task.kind == "target"]

    assert list_targets(preview=False) == []
    workspace.run_pipeline(ROWS)
    assert list_targets(preview=False) == [("out", True)]
    assert list_targets(preview=True) == []


def test_failed_work_is_planned_again_only_when_its_inputs_change(workspace):
    workspace.add_inbox_file(ROWS)
    (failed_task,) = plan_automatic(workspace).tasks

    class FailedHistory(RunHistory):
        def should_attempt(self, work_id):
            return work_id != failed_task.work_id

    plan = plan_automatic(workspace, FailedHistory())
    assert summarize_tasks(plan.tasks) == [("source", "crm", 0, [])]
    assert "Staging crm failed" in plan.notes[0]
    workspace.add_inbox_file("id,name\n3,Ilse\n")
    assert summarize_tasks(plan_automatic(workspace, FailedHistory()).tasks) == [("source", "crm", 2, ["people"])]


def test_an_erasure_rebuilds_only_derived_sources_that_have_been_read(workspace):
    workspace.write_matcher(sources=["crm"], rules=RULES)
    workspace.write_source("derived", matcher="people")
    workspace.write_matcher("again", sources=["derived"], rules=RULES)
    workspace.run_pipeline(ROWS)
    assert not list(Planner(workspace.store).plan_erasure([ConfigReference("source", "crm")]))
    read_source(workspace.store, "derived")
    tasks = Planner(workspace.store).plan_erasure([ConfigReference("source", "crm")])
    assert [(task.kind, task.name) for task in tasks] == [("read", "derived"), ("matcher", "again")]
