"""The editors and the pages depend on the structure of a message, never on its wording."""

import pytest

from linkr_dagster.errors import LinkrError, add_cli_hint
from linkr_dagster.ingestion.holds import release_holds
from linkr_dagster.planning.status import list_run_notes
from linkr_dagster.progress import ProgressReporter
from linkr_dagster.web.runs import Job
from tests.rewording import reword_messages, rewrite_text
from tests.web.test_editors import MATCHER, PEOPLE_EDITOR_URL, ROWS, EditorDriver


@pytest.fixture(params=["original", "reworded"])
def reword(request, monkeypatch):
    """Return the function that has been applied to the static text of every template."""
    if request.param == "original":
        return str
    reword_messages(monkeypatch)
    return rewrite_text


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("sources: [crm]\nactiv: false\n", "activ"),
        # The workspace's loader detects this one, so it passes through `Workspace.problems`.
        ("sources: [crm]\nlink: {reference: towns}\n", "link.reference"),
    ],
)
def test_an_error_is_attached_to_its_setting(client, reword, text, setting):
    form = EditorDriver(client, PEOPLE_EDITOR_URL).submit_action("yaml")
    form.submit_action("form", text=text).submit_action("publish")
    control_id = form.get_control_id(setting)
    assert form.page.get_element_by_id(control_id).get("aria-invalid") == "true"
    assert form.get_text("problem").partition(" : ")[2].startswith(reword("unknown "))


@pytest.mark.parametrize(
    ("plural", "settings", "missing_key"),
    [("standardizations", {}, "source"), ("connections", {"kind": "sqlite"}, "database")],
)
def test_a_missing_setting_is_attached_to_its_field(client, reword, plural, settings, missing_key):
    form = EditorDriver(client, f"/new/{plural}").submit_action("publish", settings, name="new")
    assert "This is needed" in form.get_text(f"{form.get_control_id(missing_key)}-help")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("sources: [crm]\nrules: a: b\n", "Line 2: {not_valid}"), ("sources: [crm]\n\nactiv: 1\n", "Line 3: activ: ")],
)
def test_the_yaml_view_shows_the_line_without_the_path(client, reword, text, expected):
    form = EditorDriver(client, PEOPLE_EDITOR_URL).submit_action("yaml").submit_action("publish", text=text)
    assert form.get_text("problem").startswith(expected.format(not_valid=reword("not valid YAML")))


def test_an_error_page_omits_the_cli_hint(client, workspace, reword):
    workspace.add_inbox_file(ROWS)
    workspace.stage_inbox()
    with pytest.raises(LinkrError, match=reword("`linkr status` lists")):
        release_holds(workspace.store, "1")
    page = client.post("/sources/crm/batches/1/release").text
    assert reword("is held for") in page
    assert reword("linkr status") not in page


def test_a_validator_error_omits_the_cli_hint(client, reword):
    form = EditorDriver(client, "/new/connections").submit_action("yaml")
    form.submit_action("publish", name="shop", text="kind: sqlite\npassword: secret\n")
    assert form.get_text("problem").endswith(reword("Use password_env"))


def test_a_hold_has_a_different_remedy_on_pages(client, workspace, reword):
    workspace.write_source("crm")
    workspace.write_file("assets/matchers/people.yaml", MATCHER)
    workspace.run_pipeline(ROWS)
    workspace.run_pipeline(ROWS.replace("Ann,", "Anna,"))
    assert reword("append or snapshot") in list_run_notes(workspace.store, "people")[0]
    for url in ("/matchers/people", "/sources/crm"):
        page = client.get(url).text
        assert reword("say whether a file adds to the earlier ones") in page
        assert reword("append or snapshot") not in page


def test_a_job_receives_the_page_text_of_its_error(reword):
    job = Job(1, "matcher", "people", [])
    ProgressReporter(job.apply_event).report_error(add_cli_hint(t"no result.", t"Use `linkr run`."))
    assert job.lines == [reword("no result.")]
