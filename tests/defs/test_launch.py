import dagster as dg
import polars as pl
import pytest

from linkr_dagster.defs import partitions
from linkr_dagster.defs.names import list_asset_keys
from linkr_dagster.errors import LinkrError
from linkr_dagster.progress import EventKind
from linkr_dagster.resolution.run import STEPS


def test_all_files_are_staged_before_one_training(workspace, people, launch, instance, log, capfd):
    workspace.write_source("people", key="id")
    workspace.write_matcher(sources=["crm", "people"])
    workspace.add_inbox_file(people[:100])
    workspace.add_inbox_file(people[100:200])
    workspace.add_inbox_file(people[200:300].with_columns(email=pl.lit("noemail@example.com")), "people")
    events = []
    counts = launch(events.append)
    assert (counts["records"], counts["version"], workspace.head.manifest.training_record_count) == (300, 1, 300)
    steps = [event.value for event in events if event.kind is EventKind.STEP]
    assert steps == ["staged", "profile"] * 3 + list(STEPS)
    assert [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.SUCCESS] * 2
    staged = list_asset_keys("source", "crm")[0]
    materializations = [record.asset_materialization for record in instance.fetch_materializations(staged, 9).records]
    assert {
        materialization.partition: materialization.metadata["read"].value for materialization in materializations
    } == {"1-0001_csv": 100, "2-0002_csv": 100}
    assert all(instance.get_latest_materialization_event(key) for key in list_asset_keys("matcher", "people"))
    assert "last_name" in log()
    assert not any(email in log() for email in ["noemail@example.com", *people["email"].drop_nulls()[:5]])
    assert capfd.readouterr() == ("", "")


def test_a_backlog_is_staged_in_order_and_only_its_newest_files_are_profiled(workspace, launch, instance, monkeypatch):
    monkeypatch.setattr(partitions, "MAX_REPORTED_BATCHES", 1)
    for text in ("id,name\n1,Runa\n", "id,name\n1,Osk\n", "id,label\n1,Ilse\n"):
        workspace.add_inbox_file(text)
    launch()
    assert workspace.get_values("name") == {"1": "Osk"}
    staged, profiled = map(instance.get_materialized_partitions, list_asset_keys("source", "crm"))
    assert (len(staged), profiled) == (3, {"3-0003_csv"})


def test_options_reach_the_run(workspace, people, launch):
    workspace.add_inbox_file(people[:100])
    assert [launch()["version"], launch()["version"], launch(full=True)["version"]] == [1, 1, 2]


def test_an_invalid_file_publishes_nothing_and_its_values_are_not_logged(workspace, people, launch, log, capfd):
    workspace.add_inbox_file(people[:100])
    workspace.add_inbox_file(people[:2].with_columns(id=pl.lit("secret-id")))
    with pytest.raises(LinkrError, match=r"'secret-id'.*is repeated"):
        launch()
    assert workspace.store.get_results("people").read_head() is None
    assert "is repeated" in log()
    assert "secret-id" not in log()
    assert capfd.readouterr() == ("", "")


def test_the_first_row_of_a_headerless_file_is_not_logged(workspace, launch, log):
    workspace.add_inbox_file("3,Runa Quill,Leeds\n4,Osk Fell,Bath\n")
    with pytest.raises(LinkrError, match="Choose from: 3, Runa Quill"):
        launch()
    assert "unknown id column" in log()
    assert "Quill" not in log()


def test_an_incomplete_file_is_skipped_with_a_notice(workspace, people, launch):
    workspace.add_inbox_file(people[:100])
    events = []
    with workspace.add_inbox_file(people[100:200]).open("a"):
        assert launch(events.append)["records"] == 100
    assert "0002.csv is still being written" in events[0].value


def test_an_invalid_cron_expression_names_its_file_and_line(workspace, launch):
    workspace.write_matcher(sources=["crm"], schedule="nightly")
    with pytest.raises(LinkrError, match=r"people\.yaml, line 2: schedule: 'nightly'"):
        launch()
