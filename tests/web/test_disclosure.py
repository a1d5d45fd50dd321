"""Pages must not disclose erased or unshared values, CLI commands, file paths or tracebacks."""

import pytest
from dagster._utils.schedules import is_valid_cron_string
from lxml import html

from linkr_dagster.administration.config_validation import is_cron
from linkr_dagster.planning.erasure import forget
from linkr_dagster.store.journal import PendingChange
from linkr_dagster.web.app import discover_routers
from linkr_dagster.web.messages import adapt_message
from tests.web.test_access import iter_routes

RULES = [{"fields": [{"field": "name"}]}]


def get_page_text(response):
    return " ".join(html.fromstring(response.text).text_content().split())


@pytest.fixture
def published_run(workspace):
    workspace.write_matcher(sources=["crm"], rules=RULES)
    workspace.run_pipeline("id,name,town\n1,Runa,Bergen\n2,Osk,Hamar\n")


@pytest.fixture
def start_fake_job(app, monkeypatch):
    """Return a function that posts a run and sets `job_attributes` on its job, without starting a process."""
    runs = app.state.server.runs
    monkeypatch.setattr(runs, "_run_job", lambda job: None)

    def post_run(client, data=None, **job_attributes):
        job_url = client.post("/matchers/people/run", data=data).url
        vars(runs.get_latest_job("matcher", "people")).update(job_attributes)
        return job_url

    return post_run


def test_erased_values_are_removed_from_previews_and_errors(client, workspace, published_run, start_fake_job):
    workspace.add_inbox_file("id,name,town\n1,Runa,Tromso\n2,Osk,Hamar\n")
    workspace.stage_inbox()
    jobs = [
        start_fake_job(client, {"option": "preview"}, succeeded=True),
        start_fake_job(client, succeeded=False, lines=["'Tromso'"]),
    ]

    def fetch_pages():
        return [*map(client.get, jobs), client.post("/sources/crm/edit", data={"action": "preview"})]

    assert all("Tromso" in response.text for response in fetch_pages())
    forget(workspace.store, ["crm:1"])
    assert [(response.status_code, "Tromso" in response.text) for response in fetch_pages()] == [(200, False)] * 3


def test_job_error_is_shown_only_to_authorized_users(app, create_client, workspace, start_fake_job):
    workspace.write_source("payroll")
    workspace.write_file("assets/profiles/pay.yaml", "source: payroll")
    ada, bo, admin = create_client("ada", "edit"), create_client("bo", "edit"), create_client("al", is_admin=True)
    app.state.server.accounts.set_share("source", "crm", "ada", "view")
    for step, is_visible in (("profile", False), ("model", True)):
        job = start_fake_job(ada, succeeded=False, step=step, lines=["Error: such as 'Tromso'"])
        assert ["Tromso" in user_client.get(job).text for user_client in (ada, bo, admin)] == [is_visible, False, True]


def test_view_right_does_not_allow_changing_source_records(app, create_client, workspace):
    workspace.write_source("crm", key="id", mode="snapshot")
    workspace.write_source("leads")
    for rows in ("id,name\n1,Runa\n2,Osk\n", "id,name\n1,Runa\n"):
        workspace.add_inbox_file(rows)
    workspace.stage_inbox()
    ada, accounts = create_client("ada", "edit"), app.state.server.accounts
    draft = {"action": "publish", "text": "sources: [crm, leads]\nlink: {reference: crm, on_no_match: create}"}
    for right, status in (("view", 403), ("edit", 200)):
        for source in ("crm", "leads"):
            accounts.set_share("source", source, "ada", right)
        assert ada.post("/matchers/people/release").status_code == status
        assert ada.post("/matchers/people/edit", data=draft).status_code == status


def test_choosing_a_mode_releases_a_second_keyless_batch(client, workspace, start_fake_job):
    workspace.write_source("crm")
    for name in ("Runa", "Osk"):
        workspace.add_inbox_file(f"name\n{name}\n")
    workspace.stage_inbox()
    client.post("/sources/crm/edit", data={"action": "save", "text": "description: my draft"})
    assert "Add to earlier files" in get_page_text(client.get("/sources/crm"))
    client.post("/sources/crm/mode", data={"mode": "append"})
    assert "Held" not in get_page_text(client.get("/sources/crm"))
    assert "my draft" in client.get("/sources/crm/edit").text


def test_pinning_a_matcher_unpins_the_other(app, create_client, workspace):
    workspace.write_matcher("zed", sources=["crm"])
    admin, accounts = create_client("al", is_admin=True), app.state.server.accounts
    for name in ("people", "zed"):
        admin.post(f"/matchers/{name}/choose", data={"pinned": "1"})
    assert [
        name
        for (_, name), preferences in accounts.get_preferences(accounts.get_user("al")).items()
        if preferences["pinned"]
    ] == ["zed"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("{}/assets/matchers/a.yaml, line 1: no.", "the matcher a, line 1: no."),
        ("{}/inbox/crm/a.csv: 1 rejected. `linkr export` lists them in rejected.csv.", "a.csv: 1 rejected."),
        ("Finish that on its Manage tab, or repeat `linkr rename`.", "Finish that on its Manage tab."),
    ],
)
def test_messages_name_no_command_or_path(tmp_path, message, expected):
    assert adapt_message(message.format(tmp_path), tmp_path) == expected


@pytest.mark.parametrize("text", ["0 2 * * wed", "@daily", "0 0 30 2 *", "0 0 15W * *", "* * * * * *", "every day"])
def test_cron_validation_agrees_with_dagster(text):
    assert is_cron(text) == is_valid_cron_string(text)


SECRET = "zebra"
# Configurations that are shared with nobody. Each uses, or is used by, one that `ada` owns.
UNSHARED_FILES = {
    "assets/sources/zebra.yaml": "key: id",
    "assets/sources/zebra_copy.yaml": "matcher: people",
    "assets/matchers/zebra.yaml": "sources: [crm]",
    "assets/matchers/zebra_invalid.yaml": "sources: [crm]\nno_such_setting: people",
    "assets/standardizations/zebra.yaml": "{source: crm, columns: [{name: a, constant: b}]}",
    "assets/profiles/zebra.yaml": "source: crm",
    "assets/targets/a_zebra.yaml": "{matcher: people, database: {table: taken}}",
    "resources/connections/zebra.yaml": "{kind: sqlite, database: db.sqlite}",
    "resources/expectations/zebra.yaml": "{}",
    "resources/domains/zebra.yaml": "{}",
    "resources/dictionaries/zebra.yaml": "{}",
}


@pytest.fixture
def restricted_client(app, workspace, create_client, published_run):
    """A user who owns `crm` and `people`, in a workspace that also has `UNSHARED_FILES`."""
    for path, text in UNSHARED_FILES.items():
        workspace.write_file(path, text)
    client = create_client("ada", "own")
    app.state.server.accounts.set_share("source", "crm", "ada", "own")
    app.state.server.accounts.set_share("connection", "default", "ada", "edit")
    return client


def test_no_route_names_an_unshared_config(app, restricted_client, monkeypatch):
    monkeypatch.setattr(app.state.server.runs, "_run_job", lambda job: None)
    routes = [route for router in discover_routers() for route in iter_routes(router)]
    # Sorted so that every GET precedes the POST requests, which change the workspace.
    for method, pattern, path, _ in sorted(routes):
        if not pattern.endswith("logout"):
            response = restricted_client.request(method, path, data={"new": "renamed", "key": "name"})
            assert response.status_code < 500 and SECRET not in response.text, (method, path)
    assert restricted_client.get("/matchers/people").status_code == 200


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("/matchers/people/edit", "sources: [zebr]", "not shared with you"),
        ("/matchers/people/edit", "{sources: [crm], standardize: {name: zebr}}", "nknown domain"),
        ("/matchers/people/edit", "{sources: [crm], domains: {a: {dictionaries: [zebr]}}}", "nknown dictionary"),
        ("/sources/crm/edit", "matcher: people", "feeds itself"),
        ("/sources/crm/edit", "expectations: [zebr]", "not shared with you"),
        ("/new/targets", "{matcher: people, database: {table: taken}}", "nother target writes"),
    ],
)
def test_draft_errors_name_no_unshared_config(restricted_client, path, text, expected):
    response = restricted_client.post(path, data={"action": "publish", "name": "out", "text": text})
    assert expected in get_page_text(response)
    assert SECRET not in response.text


def test_draft_cannot_use_an_unshared_domain(app, restricted_client):
    draft = {"action": "publish", "text": "{sources: [crm], standardize: {name: zebra}}"}
    assert restricted_client.post("/matchers/people/edit", data=draft).status_code == 403
    app.state.server.accounts.set_share("domain", "zebra", "ada", "view")
    assert restricted_client.post("/matchers/people/edit", data=draft).status_code == 200


@pytest.mark.parametrize(
    ("plural", "text"),
    [
        ("targets", "{matcher: zebr, file: out.csv}"),
        ("targets", "{matcher: zebra_invalid, file: out.csv}"),
        ("targets", "{matcher: zebra, database: {connection: zebra, table: out}}"),
        ("matchers", "sources: [zebr]"),
        ("matchers", "{sources: [crm], standardize: {name: zebr}}"),
        ("profiles", "database: {connection: zebr, table: a}"),
    ],
)
def test_only_administrators_see_unshared_names_in_a_config_page(
    app, workspace, restricted_client, create_client, plural, text
):
    workspace.write_file(f"assets/{plural}/out.yaml", text)
    app.state.server.accounts.set_share(plural.removesuffix("s"), "out", "ada", "view")
    assert SECRET not in restricted_client.get("/").text
    clients = (restricted_client, create_client("al", is_admin=True))
    assert [SECRET in client.get(f"/{plural}/out").text for client in clients] == [False, True]


def test_interrupted_change_names_no_unshared_config(workspace, restricted_client):
    workspace.store.record_pending_change(PendingChange(operation="remove", kind="profile", name=SECRET))
    response = restricted_client.post("/matchers/people/edit", data={"action": "preview"})
    assert "Deleting a profile was interrupted" in get_page_text(response)
    assert SECRET not in response.text


def test_job_error_names_no_connection_of_an_input(app, workspace, restricted_client, start_fake_job):
    workspace.write_source("crm", database={"connection": SECRET, "table": "crm"})
    app.state.server.accounts.assign_owner("source", "crm", "first")
    app.state.server.accounts.set_share("target", "a_zebra", "ada", "view")
    job = start_fake_job(restricted_client, succeeded=False, step="read", lines=[f"cannot connect to {SECRET}"])
    assert SECRET not in restricted_client.get(job).text
    app.state.server.accounts.set_share("connection", SECRET, "ada", "view")
    assert SECRET in restricted_client.get(job).text
