from datetime import date

import dagster as dg
import polars as pl
import pytest

from linkr_dagster import build_definitions
from linkr_dagster.defs import triggers
from linkr_dagster.defs.runs import open_instance
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.holds import withdraw_batch
from linkr_dagster.ingestion.standardized_tables import refresh_standardized_table
from linkr_dagster.planning.erasure import forget
from linkr_dagster.standardize.domains import register_domain
from linkr_dagster.store.standardized import StandardizedTables

YAML = """source: crm
columns:
  - {name: clean, field: name, domain: person_name}
  - {name: day, field: born, type: date}
"""
ROWS = 'id,name,born\n0071,"Quillon, Runa",27/08/1971\n2,Osk Tarnfell,04/09/1966\n3,ilse maas,someday\n'
ASSET = dg.AssetKey(["linkr", "standardizations", "tidy", "standardized"])


@pytest.fixture
def workspace(workspace):
    workspace.write_file("assets/standardizations/tidy.yaml", YAML)
    workspace.add_inbox_file(ROWS)
    return workspace


def stage_and_refresh(workspace):
    workspace.stage_inbox()
    return refresh_standardized_table(workspace.store, "tidy")


def read_clean_names(workspace):
    return StandardizedTables(workspace.store).read_table("tidy")["clean"].to_list()


def test_command_prints_statistics_and_writes_files(workspace, linkr, tmp_path):
    output = linkr("standardize", "tidy", "-w", workspace.root, "--out", tmp_path / "tidy.csv")
    for expected_text in ("3 rows", "text -> date", "2 (66.7%)", "Quillon, Runa", "1 not converted to date", "someday"):
        assert expected_text in output
    assert (tmp_path / "tidy.csv").read_text().splitlines()[:2] == [
        "id,name,born,clean,day",
        '0071,"Quillon, Runa",27/08/1971,runa quillon,1971-08-27',
    ]
    linkr("standardize", "tidy", "-w", workspace.root, "--out", tmp_path / "tidy.parquet")
    assert pl.read_parquet(tmp_path / "tidy.parquet")["day"].to_list() == [date(1971, 8, 27), date(1966, 9, 4), None]
    inbox_path = workspace.root / "inbox/crm/0001.csv"
    assert "workspace's own" in linkr("standardize", "tidy", "-w", workspace.root, "--out", inbox_path, fails=True)
    assert "must end in one of .csv" in linkr(
        "standardize", "tidy", "-w", workspace.root, "--out", "tidy.txt", fails=True
    )


def test_table_is_recomputed_only_when_files_or_settings_change(workspace):
    initial_metadata = stage_and_refresh(workspace)
    workspace.write_file("assets/standardizations/tidy.yaml", YAML + "description: Tidy names\n")
    assert stage_and_refresh(workspace) == initial_metadata
    workspace.add_inbox_file("id,name,born\n2,Osk Brae,\n")
    stage_and_refresh(workspace)
    assert read_clean_names(workspace) == ["runa quillon", "osk brae", "ilse maas"]
    withdraw_batch(workspace.store, 2)
    workspace.write_file("assets/standardizations/tidy.yaml", YAML.replace("person_name", "upper"))
    stage_and_refresh(workspace)
    assert read_clean_names(workspace) == ["QUILLON, RUNA", "OSK TARNFELL", "ILSE MAAS"]


def test_stale_files_are_deleted_and_corrupt_table_is_rebuilt(workspace):
    stage_and_refresh(workspace)
    for name in ("tidy.parquet", "removed.parquet", "tidy.parquet.0.partial"):
        path = workspace.write_file(f".linkr/standardized/{name}", "damaged")
    assert stage_and_refresh(workspace).statistics.rows == 3
    assert [entry.name for entry in path.parent.iterdir()] == ["tidy.parquet"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("field: born", "field: bron", r"tidy.yaml.* 4.*Did you mean 'born'"),
        ("name: day", "name: born", r"tidy.yaml.* 4.*already has a column"),
        ("person_name", "failing", r"'failing'.*crm:2"),
    ],
)
def test_error_is_reported_and_preserves_previous_table(workspace, old, new, message):
    register_domain("failing", lambda value: value if "Osk" not in value else value[99])
    stage_and_refresh(workspace)
    workspace.write_file("assets/standardizations/tidy.yaml", YAML.replace(old, new))
    with pytest.raises(LinkrError, match=message):
        stage_and_refresh(workspace)
    assert len(read_clean_names(workspace)) == 3


def test_changed_function_is_applied(workspace):
    workspace.write_file("assets/standardizations/tidy.yaml", YAML.replace("person_name", "cut"))
    for width in (1, 2):
        code = f"from linkr_dagster.standardize.domains import *\nregister_domain('cut', lambda v: v[:{width}])\n"
        workspace.write_file("resources/functions.py", code)
        stage_and_refresh(workspace)
        assert read_clean_names(workspace)[0] == "Qu"[:width]


def test_erasure_removes_record_from_table_and_preview(workspace):
    assert "Tarnfell" in repr(stage_and_refresh(workspace))
    forget(workspace.store, ["crm:2"])
    assert not list(workspace.root.glob(".linkr/standardized/*"))
    assert "Tarnfell" not in repr(stage_and_refresh(workspace))
    assert read_clean_names(workspace) == ["runa quillon", "ilse maas"]


def test_run_refreshes_table_and_logs_only_counts(workspace, linkr):
    linkr("run", "--preview", "-w", workspace.root)
    assert StandardizedTables(workspace.store).read_metadata("tidy") is None
    linkr("run", "-w", workspace.root)
    with open_instance(workspace.store.workspace) as instance:
        metadata = instance.get_latest_materialization_event(ASSET).asset_materialization.metadata
        log = "".join(
            dg.serialize_value(entry) for run in instance.get_runs() for entry in instance.all_logs(run.run_id)
        )
    assert (metadata["dagster/row_count"].value, metadata["failed_conversions"].value) == (3, 1)
    assert not any(value in log.lower() for value in ("quillon", "someday"))


def test_sensor_refreshes_table(workspace, monkeypatch):
    monkeypatch.setattr(triggers, "QUIET_SECONDS", 0)
    (workspace.root / "assets/matchers/people.yaml").unlink()
    defs = build_definitions(workspace.root)

    def run_sensor_tick():
        with open_instance(workspace.store.workspace) as instance:
            context = dg.build_sensor_context(instance, definitions=defs)
            requests = defs.resolve_sensor_def("linkr_arrivals").evaluate_tick(context).run_requests
            for request in requests:
                defs.resolve_job_def(request.job_name).execute_in_process(instance=instance, tags=request.tags)
        return [request.job_name for request in requests]

    assert [run_sensor_tick(), run_sensor_tick(), run_sensor_tick()] == [
        ["linkr_source_crm"],
        ["linkr_standardization_tidy"],
        [],
    ]
    forget(workspace.store, ["crm:2"])
    assert [run_sensor_tick(), run_sensor_tick()] == [["linkr_standardization_tidy"], []]
    assert read_clean_names(workspace) == ["runa quillon", "ilse maas"]
