from pathlib import Path

import dagster as dg

from linkr_dagster import build_definitions
from linkr_dagster.defs.names import get_asset_key, list_asset_keys
from linkr_dagster.defs.scaffold import DAGSTER_FILES


def test_rematerializing_a_partition_is_idempotent(workspace, people, launch, instance):
    workspace.add_inbox_file(people[:200])
    launch()
    previous_clusters = workspace.get_clusters()
    job = build_definitions(workspace.root).resolve_job_def("linkr_source_crm")
    assert job.execute_in_process(instance=instance, partition_key="1-0001_csv").success
    assert workspace.get_clusters().equals(previous_clusters)
    assert len(workspace.store.get_results("people").list_publications()) == 1


def test_assets_run_one_at_a_time_and_only_the_last_publishes(workspace, people, instance):
    workspace.add_inbox_file(people[:200])
    workspace.stage_inbox()
    job = build_definitions(workspace.root).resolve_implicit_global_asset_job_def()
    for step, is_published in ("model", False), ("golden_records", True):
        key = get_asset_key("matcher", "people", step)
        result = job.execute_in_process(instance=instance, asset_selection=[key])
        assert [event.asset_key for event in result.get_asset_materialization_events()] == [key]
        assert (workspace.store.get_results("people").read_head() is not None) == is_published


def test_definitions_merge_with_user_definitions(workspace):
    workspace.write_source("my-people", key="id")
    workspace.write_matcher("my-people", sources=["my-people"], schedule="0 2 * * *")
    golden = get_asset_key("matcher", "my-people", "golden_records")

    @dg.asset(deps=[golden])
    def clusters():
        pass

    user_definitions = dg.Definitions([clusters], resources={"store": 1}, executor=dg.multiprocess_executor)
    merged = dg.Definitions.merge(user_definitions, build_definitions(str(workspace.root)))
    dg.Definitions.validate_loadable(merged)
    assert merged.resolve_asset_graph().get(golden).child_keys == {clusters.key}
    assert merged.resolve_job_def("linkr_matcher_my_people").executor_def.name == "in_process"


def test_an_invalid_file_removes_only_its_own_assets(workspace):
    workspace.write_file("assets/matchers/other.yaml", "sources: [crm]\nactiv: true\n")
    graph = build_definitions(workspace.root).resolve_asset_graph()
    error_key = dg.AssetKey(["linkr", "mistakes", "matchers", "other"])
    assert graph.get_all_asset_keys() == {
        *list_asset_keys("source", "crm"),
        *list_asset_keys("matcher", "people"),
        error_key,
    }
    assert "other.yaml, line 2" in graph.get(error_key).description


def test_the_checkout_has_the_files_that_init_writes():
    assert {name: (Path(__file__).parents[2] / name).read_text() for name in DAGSTER_FILES} == DAGSTER_FILES
