"""A configuration whose owner lacks the right to its input receives no new records."""

import dagster as dg
import polars as pl
import pytest

from linkr_dagster.config.connections import Selection
from linkr_dagster.config.files.dependencies import ConfigReference
from linkr_dagster.connectors.databases import open_database
from linkr_dagster.defs.build import build_definitions
from linkr_dagster.defs.names import get_job_name
from linkr_dagster.planning.erasure import forget
from linkr_dagster.planning.planner import Planner
from linkr_dagster.resolution.run import run_matcher
from linkr_dagster.store.accounts import User
from linkr_dagster.transfers.delivery import deliver_downstream_targets, deliver_target
from linkr_dagster.transfers.source_reads import read_source
from linkr_dagster.transfers.suspensions import find_suspensions

RULES = [{"fields": [{"field": "name"}]}]
FIRST_ROWS, LATER_ROWS = "id,name\n1,Runa\n2,Oskar\n", "id,name\n3,Ylva\n"
FILES = {
    ("standardization", "tidy"): "{source: crm, columns: [{name: a, constant: b}]}",
    ("profile", "figures"): "source: crm",
    ("target", "out"): "{source: crm, file: out.csv}",
}


@pytest.fixture
def accounts(app):
    return app.state.server.accounts


@pytest.fixture
def owner_client(workspace, create_client, accounts):
    """The client of `bo`, who owns the matcher `people` and may view its source."""
    workspace.write_matcher(sources=["crm"], rules=RULES)
    workspace.run_pipeline(FIRST_ROWS)
    client = create_client("bo", "own")
    accounts.set_share("source", "crm", "bo", "view")
    return client


@pytest.fixture
def add_config(workspace, accounts):
    def write_owned_config(kind, name, text):
        workspace.write_file(f"assets/{kind}s/{name}.yaml", text)
        accounts.assign_owner(kind, name, "bo")

    return write_owned_config


def list_suspended_names(workspace):
    return sorted(name for _, name in find_suspensions(workspace.store))


def test_commands_skip_suspended_configs_until_shared_again(workspace, owner_client, accounts, add_config, linkr):
    for (kind, name), text in FILES.items():
        add_config(kind, name, text)
    workspace.write_matcher("unowned", sources=["crm"], rules=RULES)
    accounts.set_share("source", "crm", "bo", None)
    workspace.add_inbox_file(LATER_ROWS)

    assert linkr("run", "-w", workspace.root).count("is stopped") == 4
    assert workspace.head.manifest.record_count == 2
    assert workspace.store.get_results("unowned").require_head().manifest.record_count == 3
    assert not (workspace.root / "out.csv").exists()
    for command in (("run", "people"), ("standardize", "tidy"), ("profile", "figures"), ("deliver", "out")):
        assert "'bo', lacks the right to view the source 'crm'" in linkr(*command, "-w", workspace.root, fails=True)
    assert linkr("status", "-w", workspace.root).count("share that source with 'bo'") == 4
    store = workspace.store
    assert {task.kind for task in Planner(store).plan_automatic(store.workspace, 0).tasks} == {"source"}

    accounts.set_share("source", "crm", "bo", "view")
    store = workspace.store
    planned_names = {task.name for task in Planner(store).plan_automatic(store.workspace, 0).tasks}
    assert planned_names == {"crm", "people", "tidy", "figures", "out"}


def test_browser_explains_the_suspension_and_reads_no_input(workspace, owner_client, accounts, add_config):
    add_config("target", "out", FILES["target", "out"])
    assert "Runa" in owner_client.post("/targets/out/edit", data={"action": "preview"}).text
    accounts.set_share("source", "crm", "bo", None)
    assert "Stopped" in owner_client.get("/").text
    assert "To resume, share that source" in owner_client.get("/matchers/people").text
    assert owner_client.post("/matchers/people/run").status_code == 400
    for path in ("/targets/out/edit", "/matchers/people/edit"):
        response = owner_client.post(path, data={"action": "preview"})
        assert (response.status_code, "Runa" in response.text) == (422, False)
    assert owner_client.post("/matchers/people/share", data={"holder": "first", "right": "own"}).status_code == 400


def test_leaving_a_group_suspends_unless_the_owner_is_an_administrator(workspace, owner_client, accounts):
    accounts.update_user(User("bo", groups=["sales"]))
    accounts.set_share("source", "crm", "@sales", "view")
    accounts.set_share("source", "crm", "bo", None)
    assert list_suspended_names(workspace) == []
    accounts.update_user(User("bo"))
    assert list_suspended_names(workspace) == ["people"]
    accounts.update_user(User("bo", is_admin=True))
    assert list_suspended_names(workspace) == []


def test_removing_the_owner_suspends_only_what_uses_a_share(
    workspace, owner_client, accounts, add_config, create_client
):
    add_config("source", "leads", "key: id")
    add_config("profile", "figures", "source: leads")
    accounts.remove_user("bo")
    assert list_suspended_names(workspace) == ["people"]
    assert create_client("bo").get("/matchers/people").status_code == 404
    accounts.assign_owner("matcher", "people", "first")
    assert list_suspended_names(workspace) == []
    assert accounts.get_shares("matcher", "people") == {"first": "own"}


def test_connection_needs_view_to_read_and_edit_to_write(workspace, owner_client, accounts, add_config, linkr):
    add_config("source", "orders", "database: {table: orders}")
    add_config("target", "out", "{source: crm, database: {table: out}}")
    assert "is stopped" in linkr("stage", "orders", "-w", workspace.root)
    for right, expected in ((None, ["orders", "out"]), ("view", ["out"]), ("edit", [])):
        accounts.set_share("connection", "default", "bo", right)
        assert list_suspended_names(workspace) == expected


def test_chain_of_derived_sources_reports_the_suspension(workspace, owner_client, accounts, add_config):
    add_config("standardization", "tidy", FILES["standardization", "tidy"])
    add_config("source", "tidied", "standardization: tidy")
    add_config("matcher", "second", "sources: [tidied]")
    accounts.set_share("source", "crm", "bo", None)
    assert list_suspended_names(workspace) == ["people", "tidied", "tidy"]
    assert "receives no new records" in owner_client.get("/matchers/second").text


def test_dagster_refuses_to_materialize_and_skips_the_schedule(workspace, owner_client, accounts, add_config):
    workspace.write_matcher(sources=["crm"], rules=RULES, schedule="0 2 * * *")
    add_config("target", "out", FILES["target", "out"])
    accounts.set_share("source", "crm", "bo", None)
    workspace.add_inbox_file(LATER_ROWS)
    workspace.stage_inbox()
    definitions = build_definitions(workspace.root)
    for kind, name in (("matcher", "people"), ("target", "out")):
        result = definitions.resolve_job_def(get_job_name(kind, name)).execute_in_process(raise_on_error=False)
        (failure,) = result.get_step_failure_events()
        assert "is stopped" in failure.event_specific_data.error.message
    assert workspace.head.manifest.record_count == 2
    assert not (workspace.root / "out.csv").exists()
    (schedule,) = definitions.schedules
    assert "is stopped" in schedule().skip_message
    accounts.set_share("source", "crm", "bo", "view")
    assert isinstance(schedule(), dg.RunRequest)


@pytest.mark.parametrize("is_source_suspended", [True, False])
def test_erasure_reaches_a_suspended_chain_and_adds_nothing(
    workspace, owner_client, accounts, add_config, is_source_suspended
):
    """`people` feeds `second` through `golden`. One of the last two is suspended, while `people` runs on."""
    accounts.assign_owner("matcher", "people", "first")
    add_config("source", "golden", "matcher: people")
    add_config("matcher", "second", f"{{sources: [golden], rules: {RULES}}}")

    def refresh_second():
        read_source(workspace.store, "golden")
        workspace.stage_inbox()
        run_matcher(workspace.store, "second")

    def list_names():
        return sorted(workspace.store.get_results("second").require_head()["records"].scan_rows()["name"])

    refresh_second()
    withdrawn_config = ("matcher", "people") if is_source_suspended else ("source", "golden")
    accounts.assign_owner(*withdrawn_config, "first")
    accounts.set_share(*withdrawn_config, "bo", None)
    workspace.run_pipeline(LATER_ROWS)
    forget(workspace.store, ["crm:1"])
    assert list_names() == ["Oskar"]
    for path in (workspace.root / ".linkr").rglob("*.parquet"):
        assert "Runa" not in str(pl.read_parquet(path).rows()), path

    accounts.set_share(*withdrawn_config, "bo", "view")
    refresh_second()
    assert list_names() == ["Oskar", "Ylva"]


@pytest.mark.parametrize("destination", ["file: out.csv", "database: {table: out}"])
def test_erasure_reaches_a_suspended_target_and_adds_nothing(
    workspace, owner_client, accounts, add_config, destination
):
    accounts.assign_owner("matcher", "people", "first")
    accounts.set_share("connection", "default", "bo", "edit")
    add_config("target", "out", f"{{matcher: people, {destination}}}")

    def list_names():
        if (path := workspace.root / "out.csv").exists():
            return sorted(pl.read_csv(path)["name"])
        with open_database(workspace.store.workspace, "default") as database:
            return sorted(database.read_rows(Selection(table="out")).data["name"])

    deliver_target(workspace.store, "out")
    accounts.set_share("matcher", "people", "bo", None)
    workspace.run_pipeline(LATER_ROWS)
    deliver_downstream_targets(workspace.store, ConfigReference("matcher", "people"))
    assert list_names() == ["Oskar", "Runa"]
    forget(workspace.store, ["crm:1"])
    assert list_names() == ["Oskar"]
    accounts.set_share("matcher", "people", "bo", "view")
    deliver_target(workspace.store, "out")
    assert list_names() == ["Oskar", "Ylva"]
