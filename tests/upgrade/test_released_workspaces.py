"""Workspaces that LinkR 0.1.0 wrote, opened by the current version. No test depends on the people scorer's scores."""

import json
import shutil

import dagster as dg
import polars as pl
import pytest
from fastapi.testclient import TestClient

import linkr_dagster
from linkr_dagster.administration.operations import remove_config, rename_config
from linkr_dagster.administration.rollback import roll_back_run
from linkr_dagster.config.files import documents
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.schemas import SCORED_MATCHES
from linkr_dagster.defs import triggers
from linkr_dagster.defs.runs import open_instance
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import map_sequentially
from linkr_dagster.matching.registry import SCORING_VERSIONS
from linkr_dagster.planning.erasure import forget
from linkr_dagster.resolution.inputs import gather_inputs
from linkr_dagster.store.models import open_model
from linkr_dagster.web.app import create_app
from linkr_dagster.web.server import ServerSettings
from tests.upgrade.make_fixtures import (
    AUTHOR,
    ERASURE_RECORD,
    OTHER_FIXTURES,
    OVERRIDE_VALUE,
    PASSWORD,
    PEOPLE_FIXTURES,
    PLACEHOLDER_PHONE,
)
from tests.workspaces import group_ids_by_entity, read_text_csv

RETRAIN_HINT = "`linkr run` retrains it"

all_fixtures = pytest.mark.parametrize("fixture_name", PEOPLE_FIXTURES + OTHER_FIXTURES)
outdated_fixtures = pytest.mark.parametrize("fixture_name", PEOPLE_FIXTURES)
people_fixture = pytest.mark.parametrize("fixture_name", ["people"])


@pytest.fixture
def expected_clusters(workspace, tmp_path):
    return read_text_csv(tmp_path / "expected/clusters.csv")


def get_ids_by_members(clusters):
    return {frozenset(keys): entity for entity, keys in clusters.group_by("entity_id").agg("id").iter_rows()}


def get_action_records(workspace, kind):
    (action,) = workspace.create_steward().history(kind=kind)
    return action.details["records"]


def assert_decisions_apply(workspace):
    def get_entity(reference):
        return workspace.get_entity_id(reference.partition(":")[2])

    assert len({get_entity(reference) for reference in get_action_records(workspace, "merge")}) == 1
    (split_record,) = workspace.create_steward().history(kind="split")[0].details["records"]
    entities_before = workspace.create_steward().history(kind="split")[0].details["before"]
    former_members = [record for record, entity in entities_before.items() if entity == entities_before[split_record]]
    assert len({get_entity(reference) for reference in former_members}) == 2
    (overridden_record,) = get_action_records(workspace, "override")
    assert OVERRIDE_VALUE in workspace.get_outcome().golden_table.filter(entity_id=get_entity(overridden_record)).row(0)


def find_store_files_containing(workspace, text):
    def read_content(path):
        return pl.read_parquet(path).write_ndjson().encode() if path.suffix == ".parquet" else path.read_bytes()

    paths = (path for path in (workspace.root / ".linkr").rglob("*") if path.is_file())
    return [path for path in paths if text.lower().encode() in read_content(path).lower()]


@all_fixtures
def test_commands_print_what_the_release_printed(workspace, linkr, tmp_path, monkeypatch, fixture_name):
    monkeypatch.setattr(
        "linkr_dagster.matching.people.model.PeopleModel.from_stored", lambda *_: pytest.fail("loaded an old model")
    )
    expected_directory = tmp_path / "expected"
    linkr("export", "people", "--out", "actual", "-w", workspace.root)
    for path in expected_directory.glob("*.csv"):
        assert (tmp_path / "actual" / path.name).read_text() == path.read_text(), path.name
    actual, expected = (
        documents.load_config(tmp_path / name / "matcher.yaml", MatcherConfig) for name in ("actual", "expected")
    )
    assert (actual.fields, actual.thresholds, actual.rules) == (expected.fields, expected.thresholds, expected.rules)
    assert (
        linkr("changes", "people", "--since", 1, "-w", workspace.root)
        == (expected_directory / "changes.txt").read_text()
    )
    assert linkr("user", "list", "-w", workspace.root).split() == (expected_directory / "users.txt").read_text().split()
    assert "override" in linkr("steward", "history", "people", "-w", workspace.root)
    assert RETRAIN_HINT in linkr("status", "-w", workspace.root)
    assert ("stewards decided" in (tmp_path / "actual/report.html").read_text()) == (
        fixture_name == "people_calibrated"
    )
    assert linkr("evaluate", "actual/clusters.csv", "expected/clusters.csv").count("1.000") >= 3


@outdated_fixtures
def test_pages_open_for_a_stored_user(workspace, expected_clusters, tmp_path):
    app = create_app(workspace.root, ServerSettings())
    token = app.state.server.accounts.sign_in(AUTHOR, PASSWORD)
    client = TestClient(app, "http://127.0.0.1", headers={"Authorization": f"Bearer {token}"})
    expected_texts = {
        "": "needs a run",
        "/entities?q=Quarrington": "Ysolde",
        f"/entities/{workspace.get_entity_id('twice1')}": "twice2",
        "/why?left=crm:twice1&right=crm:twice2": "stored score",
        "/review": "stored score" if len(read_text_csv(tmp_path / "expected/review.csv")) else "Review",
        "/history": AUTHOR,
        "/versions": "run",
    }
    for path, text in expected_texts.items():
        response = client.get(f"/matchers/people{path}")
        assert (response.status_code, text in response.text) == (200, True), path
    assert "Out of date" in client.get("/").text
    app.state.server.store.engine.dispose()


@pytest.mark.parametrize("fixture_name", ["people_calibrated"])
def test_explain_returns_stored_scores_only(workspace, tmp_path):
    for pair in read_text_csv(tmp_path / "expected/review.csv").head(5).iter_rows(named=True):
        explanation = linkr_dagster.explain(
            workspace.root, "people", f"crm:{pair['right_id']}", f"crm:{pair['left_id']}"
        )
        assert explanation.scored.score == float(pair["score"])
    assert RETRAIN_HINT in explanation.reasons[-1]
    with pytest.raises(LinkrError, match=f"no stored score.*{RETRAIN_HINT}"):
        linkr_dagster.explain(workspace.root, "people", "crm:twice1", f"crm:{pair['left_id']}")


@people_fixture
def test_lookup_requires_a_run(workspace, linkr):
    arguments = [
        "lookup",
        "people",
        *(f"{name}={value}" for name, value in ERASURE_RECORD.items()),
        "-w",
        workspace.root,
    ]
    assert RETRAIN_HINT in linkr(*arguments, fails=True)
    assert "stored score" in linkr("explain", "people", "crm:twice1", "crm:twice2", "-w", workspace.root)
    linkr("run", "-w", workspace.root)
    assert workspace.get_entity_id("twice1") in linkr(*arguments)
    assert RETRAIN_HINT not in linkr("status", "-w", workspace.root)


@outdated_fixtures
def test_steward_actions_and_undo_use_stored_scores(workspace, expected_clusters):
    steward, expected_groups = workspace.create_steward(), group_ids_by_entity(expected_clusters)
    for act in (lambda: steward.split("crm:twice1"), lambda: steward.resolve("crm:twice1", "crm:twice2")):
        receipt = act()
        assert workspace.get_groups() - expected_groups == {frozenset(["twice1"]), frozenset(["twice2"])}
        steward.undo(receipt.action)
        assert workspace.get_groups() == expected_groups
    (merge,) = steward.history(kind="merge")
    steward.undo(merge.id)
    assert workspace.get_groups() - expected_groups == {frozenset([record[4:]]) for record in merge.details["records"]}


@outdated_fixtures
def test_erasure_removes_values_and_changes_no_other_entity(workspace, expected_clusters):
    assert any(path.name.count(".") == 2 for path in find_store_files_containing(workspace, "Quarrington"))
    forget(workspace.store, ["crm:twice1", "crm:twice2"])
    assert not find_store_files_containing(workspace, "Quarrington")
    remaining = expected_clusters.filter(~pl.col("id").str.starts_with("twice"))
    assert workspace.get_clusters().write_csv() == remaining.write_csv()
    workspace.run_pipeline()
    assert not workspace.head.has_outdated_model
    assert not find_store_files_containing(workspace, "Quarrington")


@people_fixture
def test_erasure_removes_a_placeholder_with_its_last_record(workspace):
    keys = [key for key, phone in workspace.get_values("phone").items() if phone == PLACEHOLDER_PHONE]
    digits = PLACEHOLDER_PHONE.replace("-", "")
    forget(workspace.store, [f"crm:{keys[0]}"])
    assert digits in workspace.head.fitted.model.summary.placeholders["phone"]
    forget(workspace.store, [f"crm:{key}" for key in keys[1:]])
    assert not find_store_files_containing(workspace, digits)


@pytest.mark.parametrize("fixture_name", ["people_linked"])
def test_sources_can_be_renamed_and_removed_before_the_run(workspace, expected_clusters):
    rename_config(workspace.store, "source", "base", "master")
    assert get_ids_by_members(workspace.get_clusters()) == get_ids_by_members(expected_clusters)
    workspace.write_matcher(sources=["crm"])
    remove_config(workspace.store, "source", "master")
    assert set(workspace.get_clusters()["source"]) == {"crm"}
    assert workspace.get_entity_id("twice1") == workspace.get_entity_id("twice2")


@outdated_fixtures
def test_run_retrains_and_retains_decisions_and_ids(workspace, expected_clusters):
    old_model = workspace.head.manifest.model
    workspace.run_pipeline()
    assert workspace.head.manifest.model != old_model
    assert gather_inputs(workspace.store, "people").is_published
    assert_decisions_apply(workspace)
    old_ids, new_ids = get_ids_by_members(expected_clusters), get_ids_by_members(workspace.get_clusters())
    unchanged = old_ids.keys() & new_ids.keys()
    assert frozenset(["twice1", "twice2"]) in unchanged
    assert len(unchanged) > len(old_ids) / 2
    assert {members: new_ids[members] for members in unchanged} == {members: old_ids[members] for members in unchanged}


@outdated_fixtures
def test_rollback_restores_a_version_with_an_outdated_model(workspace, expected_clusters):
    workspace.run_pipeline()
    roll_back_run(workspace.store, "people")
    assert workspace.head.has_outdated_model
    assert workspace.get_clusters().write_csv() == expected_clusters.write_csv()
    roll_back_run(workspace.store, "people")
    assert_decisions_apply(workspace)
    workspace.run_pipeline()
    assert not workspace.head.has_outdated_model


@people_fixture
def test_rollback_applies_decisions_made_after_the_run(workspace, expected_clusters):
    workspace.run_pipeline()
    workspace.create_steward().split("crm:twice1")
    roll_back_run(workspace.store, "people")
    assert workspace.get_groups() - group_ids_by_entity(expected_clusters) == {
        frozenset(["twice1"]),
        frozenset(["twice2"]),
    }


@people_fixture
def test_erasure_regroups_only_the_erased_component(workspace, expected_clusters, monkeypatch):
    """With every stored score read as 0, any other component that was regrouped would change."""
    monkeypatch.setattr(
        "linkr_dagster.resolution.reclustering.read_matches_among", lambda *_: SCORED_MATCHES.to_frame()
    )
    forget(workspace.store, ["crm:twice1"])
    assert workspace.get_groups() - group_ids_by_entity(expected_clusters) == {frozenset(["twice2"])}


@people_fixture
def test_sensor_retrains_once(workspace, monkeypatch):
    monkeypatch.setattr(triggers, "QUIET_SECONDS", 0)
    definitions = linkr_dagster.build_definitions(workspace.root)
    with open_instance(workspace.store.workspace) as instance:

        def request_runs():
            context = dg.build_sensor_context(instance, definitions=definitions)
            return definitions.resolve_sensor_def("linkr_arrivals").evaluate_tick(context).run_requests

        (request,) = request_runs()
        definitions.resolve_job_def(request.job_name).execute_in_process(instance=instance, tags=request.tags)
        assert not workspace.head.has_outdated_model
        assert not request_runs()


@pytest.mark.parametrize("fixture_name", ["people", "people_configured", *OTHER_FIXTURES])
def test_matcher_yaml_of_the_release_still_applies(workspace, tmp_path, expected_clusters):
    shutil.copy(tmp_path / "expected/matcher.yaml", workspace.root / "assets/matchers/people.yaml")
    configured = workspace.store.workspace.get_matcher("people")
    workspace.run_pipeline()
    assert {field.name: field.semantic_type for field in workspace.head.resolved_config.fields} == configured.fields
    if not configured.rules:
        assert workspace.head.fitted.model.thresholds.match == configured.thresholds.match
    assert len(workspace.get_groups() & group_ids_by_entity(expected_clusters)) > 0.8 * len(
        group_ids_by_entity(expected_clusters)
    )


@pytest.mark.parametrize("fixture_name", ["text"])
def test_retrained_model_reproduces_its_stored_result(workspace):
    assert workspace.head.has_outdated_model
    workspace.run_pipeline()
    head, expected_clusters = workspace.head, workspace.get_clusters()
    assert not head.has_outdated_model
    assert gather_inputs(workspace.store, "people").is_published
    assert head.resolved_config.standardize_records(head.read_sorted("records"), map_sequentially).equals(
        head.read_sorted("standardized")
    )
    workspace.run_pipeline(full=True)
    assert workspace.head.manifest.model == head.manifest.model
    assert (
        workspace.head["scored_matches"]
        .scan_rows()
        .sort("pair")
        .equals(head["scored_matches"].scan_rows().sort("pair"))
    )
    assert workspace.get_clusters().write_csv() == expected_clusters.write_csv()


@pytest.mark.parametrize("fixture_name", OTHER_FIXTURES)
def test_any_scorer_can_become_outdated(workspace, fixture_name, expected_clusters, monkeypatch):
    thresholds = workspace.head.fitted.model.thresholds
    workspace.run_pipeline(retrain=True, preview=True)
    monkeypatch.setitem(SCORING_VERSIONS, fixture_name, SCORING_VERSIONS[fixture_name] + 1)
    open_model.cache_clear()
    assert workspace.head.has_outdated_model
    assert workspace.head.fitted.model.thresholds == thresholds
    assert workspace.get_clusters().write_csv() == expected_clusters.write_csv()
    # The preview's checkpoint has the same options, but its model is outdated too.
    workspace.run_pipeline(retrain=True)
    assert not workspace.head.has_outdated_model
    assert_decisions_apply(workspace)


@people_fixture
def test_model_of_a_later_scoring_version_is_rejected(workspace, linkr):
    path = workspace.head.directory / f"{workspace.head.manifest.model}.json"
    document = json.loads(path.read_text())
    document["values"]["scoring_version"] = SCORING_VERSIONS["people"] + 1
    path.write_text(json.dumps(document))
    assert "requires a later version of LinkR" in linkr("run", "-w", workspace.root, fails=True)
