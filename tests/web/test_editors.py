"""The configuration editors."""

import sqlite3
import time
from contextlib import closing
from urllib.parse import urlencode

import lxml.html
import openpyxl
import pytest

from linkr_dagster.config.files.editing import parse_values
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.web.forms import build_form

ROWS = """id,given_name,family_name,email
1,Ann,Lee,ann@example.org
2,Anne,Lee,ann@example.org
3,Bob,Ray,bob@example.org
4,Rob,Ray,rob@example.org
5,<b>Cy</b>,Fox,cy@example.org
"""
MATCHER = """\
# Ours.
sources: [crm]
rules:
  # The surest.
  - name: mail
    fields:
      - field: email  # cleaned upstream
"""
PEOPLE_EDITOR_URL = "/matchers/people/edit"


class EditorDriver:
    """Posts what a browser would. A control is named by its setting's path, with `.key` for an entry's name."""

    def __init__(self, client, path):
        self.client, self.path = client, path
        self.kind = next(kind.name for kind in KINDS.values() if kind.plural in path.partition("?")[0].split("/"))
        self._load_response(client.get(path))

    def get_control_id(self, path):
        nodes = build_form(self.kind, parse_values(self.page.forms[-1].fields["text"])).iter_nodes()
        ids = {node.path: node.id for node in nodes}
        return ids.get(path) or f"{ids[path.removesuffix('.key')]}-key"

    def submit_action(self, action, settings=None, **fields):
        fields |= {self.get_control_id(path): value for path, value in (settings or {}).items()}
        verb, _, target = action.partition(":")
        fields["action"] = f"{verb}:{self.get_control_id(target)}" if target else verb
        form = self.page.get_element_by_id("editor")
        pairs = [(name, value) for name, value in form.form_values() if name not in fields] + list(fields.items())
        body = urlencode(pairs, doseq=True).replace("%0A", "%0D%0A")
        return self._load_response(self.client.post(self.path, content=body, follow_redirects=False))

    def get_text(self, element):
        return " ".join(" ".join(self.page.get_element_by_id(element).itertext()).split())

    def _load_response(self, response):
        self.status, self.response = response.status_code, response
        if self.status != 303:
            self.page = lxml.html.fromstring(response.text)
            # Browsers drop a text area's first line break.
            for area in self.page.iter("textarea"):
                area.text = area.text.removeprefix("\n")
        return self


@pytest.fixture
def matcher_path(workspace):
    return workspace.write_file("assets/matchers/people.yaml", MATCHER)


@pytest.fixture
def published_run(workspace, matcher_path):
    workspace.run_pipeline(ROWS)


@pytest.fixture
def shop_connection(workspace):
    with closing(sqlite3.connect(workspace.root / "shop.db")) as database:
        database.executescript("create table buyers (no integer, town text); insert into buyers values (1, 'Oslo')")
    workspace.write_file("resources/connections/shop.yaml", "# The shop.\nkind: sqlite\ndatabase: shop.db\n")


@pytest.mark.parametrize(
    ("plural", "settings", "expected"),
    [
        ("matchers", {"sources": "crm", "thresholds.match": "0.9"}, {"sources": ["crm"], "thresholds": {"match": 0.9}}),
        ("sources", {"key": ["a", "b"], "day_first": "false"}, {"key": ["a", "b"], "day_first": False}),
        ("profiles", {"source": "crm"}, {"source": "crm"}),
        (
            "targets",
            {"source": "crm", "file": "a.csv", "active": []},
            {"source": "crm", "file": "a.csv", "active": False},
        ),
        ("connections", {"kind": "sqlite", "database": "x.db"}, {"kind": "sqlite", "database": "x.db"}),
        ("suites", {"description": "007"}, {"description": "007"}),
        ("domains", {"replace..key": "&", "replace.": ""}, {"replace": {"&": ""}}),
        ("dictionaries", {"synonyms..key": "no", "synonyms.": ["nr", "#"]}, {"synonyms": {"no": ["nr", "#"]}}),
    ],
)
def test_each_kind_is_created_from_its_form(client, workspace, plural, settings, expected):
    form = EditorDriver(client, f"/new/{plural}").submit_action("publish", settings, name="made")
    assert form.status == 303, form.get_text("problem")
    assert parse_values((workspace.root / KINDS[form.kind].directory / "made.yaml").read_text()) == expected
    assert not workspace.store.workspace.problems
    assert EditorDriver(client, f"/{plural}/made/edit").get_text("state") == "Published"


def test_a_form_posted_as_it_is_changes_nothing(client, matcher_path):
    text = MATCHER + (
        "        compare: word\n        options: {synonyms: {bob: [rob]}, synonym_weight: 0.50}\n"
        "        must_match: {phonetic: soundex}\n      - {field: a, must_match: true, domain: text}\n"
        "active: true\nkeys: [[a, b], {fields: [a, {field: b, prefix: 2}], window: 5}]\nmust_match: [a, {field: b}]\n"
        "align: {crm: {2020: year}}\nfields: {a: email}\ndomains: {own: {replace: {' ': ''}}, bare: {}}\n"
        "golden: [{strategy: all_values, separator: ''}]\ndescription: |\n  Two\n  lines\n"
    )
    matcher_path.write_text(text)
    form = EditorDriver(client, PEOPLE_EDITOR_URL).submit_action("save")
    assert (form.status, form.get_text("state")) == (200, "Published")
    form.submit_action("publish", {"keys.0.window": "3", "rules.0.fields.1.must_match": [], "align.crm.2020": "born"})
    values = parse_values(text)
    values["keys"][0], values["align"] = {"fields": ["a", "b"], "window": 3}, {"crm": {2020: "born"}}
    del values["rules"][0]["fields"][1]["must_match"]
    assert parse_values(matcher_path.read_text()) == values


def test_draft_is_private_until_published(create_client, matcher_path):
    ada, bo = create_client("ada", "edit"), create_client("bo", "edit")
    EditorDriver(ada, PEOPLE_EDITOR_URL).submit_action("add:rules").submit_action(
        "up:rules.1", {"rules.1.fields.0.field": "phone"}
    )
    assert (matcher_path.read_text(), EditorDriver(bo, PEOPLE_EDITOR_URL).get_text("state")) == (MATCHER, "Published")
    EditorDriver(ada, PEOPLE_EDITOR_URL).submit_action("publish")
    assert [rule["fields"][0]["field"] for rule in parse_values(matcher_path.read_text())["rules"]] == [
        "phone",
        "email",
    ]
    assert "# Ours." in matcher_path.read_text() and "email  # cleaned upstream" in matcher_path.read_text()
    assert EditorDriver(ada, PEOPLE_EDITOR_URL).submit_action("remove:rules.0").submit_action("discard").status == 303
    assert EditorDriver(ada, PEOPLE_EDITOR_URL).get_text("state") == "Published"


@pytest.mark.parametrize(
    ("setting", "submitted", "expected_message"),
    [
        ("rules.0.threshold", "<b>high", "valid number"),
        ("rules.0.fields.0.field", "emial", "Did you mean 'email'"),
        ("schedule", "99 2 * * *", "not a cron"),
    ],
)
def test_error_is_attached_to_its_field_with_the_submitted_value(
    client, matcher_path, published_run, setting, submitted, expected_message
):
    form = EditorDriver(client, PEOPLE_EDITOR_URL).submit_action("publish", {setting: submitted})
    control = form.page.get_element_by_id(form.get_control_id(setting))
    assert (form.status, control.value, control.get("aria-invalid")) == (422, submitted, "true")
    assert expected_message in form.get_text(control.get("aria-describedby"))
    assert matcher_path.read_text() == MATCHER


@pytest.mark.parametrize("name", ["", "../up", "CRM"])
def test_a_bad_name_is_refused(client, workspace, name):
    form = EditorDriver(client, "/new/sources").submit_action("publish", name=name)
    assert (form.status, form.page.get_element_by_id("name").get("aria-invalid")) == (422, "true")
    assert [path.name for path in workspace.root.glob("assets/**/*.yaml")].count("crm.yaml") == 1
    assert len(list(workspace.root.glob("assets/**/*.yaml"))) == 2


def test_invalid_yaml_can_be_opened_and_corrected(client, matcher_path):
    matcher_path.write_text("sources: [crm\n")
    form = EditorDriver(client, PEOPLE_EDITOR_URL)
    assert "not valid YAML" in form.get_text("problem")
    form.submit_action("form", text="sources: [crm]\nactiv: false\n").submit_action("save")
    assert "Did you mean 'active'" in form.get_text(f"{form.get_control_id('activ')}-help")
    form.submit_action("publish", {"activ": ""})
    assert matcher_path.read_text() == "sources: [crm]\n"


def test_breaking_another_file_is_refused(client, workspace):
    workspace.write_source("towns", key="id")
    workspace.write_matcher(sources=["crm", "towns"], link={"reference": "towns", "on_no_match": "create"})
    form = EditorDriver(client, "/sources/towns/edit").submit_action("publish", {"key": []})
    assert "would break the matcher 'people'" in form.get_text("problem")
    assert not workspace.store.workspace.problems


def test_the_second_editor_is_shown_what_changed(create_client, matcher_path):
    first, second = (EditorDriver(create_client(name, "edit"), PEOPLE_EDITOR_URL) for name in ("ada", "bo"))
    first.submit_action("publish", {"description": "By Ada"})
    second.submit_action("publish", {"rules.0.name": "by bo"})
    assert second.status == 409 and "+description: By Ada" in second.get_text("overtaken")
    assert "by bo" not in matcher_path.read_text()
    second.submit_action("rebase").submit_action("publish")
    assert "By Ada" in matcher_path.read_text() and "by bo" in matcher_path.read_text()


@pytest.mark.parametrize(
    ("plural", "text"),
    [
        ("targets", "matcher: people\nfile: out.csv"),
        ("targets", "matcher: people\ndatabase: {connection: shop, table: t}"),
        ("sources", "database: {connection: shop, query: select 1}"),
        ("sources", "<<: {database: {connection: shop, query: select 1}}"),
        ("sources", "database: {table: t}"),
        ("sources", "asset: theirs"),
        ("standardizations", "source: crm\ncolumns: [{name: a, field: email}]"),
        ("domains", "base: editors_own"),
    ],
)
def test_restricted_settings_are_forbidden_to_non_administrators(
    app, create_client, workspace, shop_connection, plural, text
):
    workspace.write_file(
        "resources/functions.py",
        "from linkr_dagster import functions\n@functions.domain\ndef editors_own(value):\n    return value\n",
    )
    client = create_client("ada", "view")
    app.state.server.accounts.set_share("connection", "shop", "ada", "view")
    form = EditorDriver(client, f"/new/{plural}").submit_action("yaml")
    for action in ("publish", "save" if plural == "domains" else "preview"):
        assert form.submit_action(action, name="made", text=text).status == 403
    assert not list(workspace.root.rglob("made.yaml"))


def test_an_analyst_owns_what_they_make_and_keeps_what_an_administrator_set(
    app, create_client, workspace, shop_connection
):
    ada, accounts = create_client("ada", "view"), app.state.server.accounts
    assert EditorDriver(ada, "/new/sources").submit_action("publish", name="mine").status == 303
    assert EditorDriver(ada, "/sources/mine/edit").status == 200
    assert create_client("bo").get("/sources/mine/edit").status_code == 404
    workspace.write_source("mine", database={"connection": "shop", "query": "select * from buyers"})
    assert EditorDriver(ada, "/sources/mine/edit").submit_action("publish", {"key": "no"}).status == 303
    assert (
        EditorDriver(ada, "/sources/mine/edit").submit_action("preview", {"database.query": "select 2"}).status == 403
    )
    accounts.set_share("connection", "shop", "ada", "edit")
    assert not EditorDriver(ada, "/connections/shop/edit").page.xpath("//main//form")
    for path in ("/connections/shop/edit", "/new/connections", PEOPLE_EDITOR_URL):
        assert ada.post(path, data={"action": "publish", "text": "kind: sqlite\ndatabase: b"}).status_code == 403


def test_a_source_shows_its_workbook_and_takes_all_columns(client, workspace):
    workbook = openpyxl.Workbook()
    workbook.active.append(["id", "town"])
    workbook.active.append(["1", "<i>Oslo"])
    workbook.create_sheet("Notes")
    (workspace.root / "inbox/crm").mkdir(parents=True)
    workbook.save(workspace.root / "inbox/crm/a.xlsx")
    form = (
        EditorDriver(client, "/sources/crm/edit")
        .submit_action("columns")
        .submit_action("preview", {"columns.1.type": "integer"})
    )
    assert "Sheet, Notes" in form.get_text("panel-1") and "town <i>Oslo" in form.get_text("panel-2")
    assert "0 of the first 1 row" in form.get_text("panel-3")
    form.submit_action("publish")
    assert [column.type for column in workspace.store.workspace.get_source("crm").columns] == [None, "integer"]


def test_a_table_is_browsed_and_becomes_a_source(client, shop_connection):
    page = lxml.html.fromstring(client.get("/connections/shop/tables?table=buyers").text)
    assert page.xpath("//*[@id='columns']//tbody//bdi/text()") == ["no", "town"]
    form = EditorDriver(client, page.xpath("//*[@id='columns']//a/@href")[0])
    assert "Oslo" in form.submit_action("preview", name="buyers").get_text("panel-1")


def test_a_connection_is_tested_and_its_password_is_never_shown(client, workspace, shop_connection):
    form = EditorDriver(client, "/connections/shop/edit")
    assert "SQLite" in form.submit_action("test").get_text("panel-1")
    assert form.submit_action("test", {"database": "none.db"}).status == 422
    form.submit_action("save", {"kind": "postgresql", "options..key": "password", "options.": "hunter2"})
    assert form.status == 422
    assert not [path for path in workspace.root.glob(".linkr/drafts/**/*.json") if "hunter2" in path.read_text()]
    form.submit_action("remove:options.password", password="hunter2")
    assert "hunter2" not in form.response.text
    form.submit_action("publish", password="hunter2")
    assert (workspace.root / "resources/secrets/shop").read_text() == "hunter2\n"
    assert (workspace.root / "resources/connections/shop.yaml").read_text().startswith("# The shop.\nkind: postgresql")


def test_replacing_a_connection_by_command_keeps_comments(linkr, workspace, shop_connection):
    linkr(
        "connection",
        "add",
        "shop",
        "-w",
        workspace.root,
        "--kind",
        "sqlite",
        "--database",
        "shop.db",
        "--description",
        "S",
        "--replace",
    )
    assert (workspace.root / "resources/connections/shop.yaml").read_text().startswith("# The shop.\n")


def test_a_standardization_and_a_target_are_previewed(client, published_run):
    form = EditorDriver(client, "/new/standardizations").submit_action("add:columns", {"source": "crm"}, name="clean")
    form.submit_action(
        "preview", {"columns.0.name": "given", "columns.0.field": "given_name", "columns.0.domain": "text"}
    )
    assert "ann ann" in form.get_text("panel-1").lower() and "Ann Ann" not in form.get_text("panel-1")
    form = EditorDriver(client, "/new/targets").submit_action(
        "preview", {"matcher": "people", "file": "out.csv"}, name="out"
    )
    assert "4 rows would be delivered" in form.get_text("panel-1")


def test_a_suite_is_proposed(client, published_run):
    form = EditorDriver(client, "/new/suites").submit_action("propose", source="crm")
    assert "expect_table_columns_to_match_set" in form.get_text("changes")


def test_the_playground_expands_scores_and_charts(client, workspace, matcher_path, published_run):
    form = EditorDriver(client, "/matchers/people/playground").submit_action("pick")
    assert form.get_text("verdict") == "Match"
    assert form.submit_action("load", left_id="crm:3", right_id="crm:4").get_text("verdict") == "No match"
    form.submit_action("score", {"rules.0.fields.0.field": "family_name"})
    assert form.get_text("verdict") == "Match" and "family_name" in form.get_text("panel-1")
    assert "Entities 3" in form.submit_action("sizes").get_text("panel-1")
    assert "Entities 4" in form.submit_action("template", template="person").submit_action("sizes").get_text("panel-1")
    assert "needs a street" in form.submit_action("template", template="address").get_text("problem")
    assert matcher_path.read_text() == MATCHER
    EditorDriver(client, PEOPLE_EDITOR_URL).submit_action("publish")
    assert workspace.store.workspace.get_matcher("people").rules[0].name == "name and email"


def test_publish_and_run_goes_to_the_job(app, client, matcher_path, published_run):
    form = EditorDriver(client, PEOPLE_EDITOR_URL).submit_action("run", {"rules.0.fields.0.field": "family_name"})
    job = app.state.server.runs.get_latest_job("matcher", "people")
    assert form.response.headers["location"] == f"/jobs/{job.number}"
    while job.succeeded is None:
        time.sleep(0.05)
    assert job.succeeded, job.lines
    assert app.state.server.store.get_results("people").require_head().number == 2


def test_a_rule_is_edited_previewed_and_published(tab, workspace, matcher_path, published_run):
    tab.open(PEOPLE_EDITOR_URL)
    tab.get_by_role("button", name="Add rule").click()
    rule = tab.get_by_role("group", name="Rule 2", exact=True)
    rule.get_by_label("Name", exact=True).fill("family")
    rule.get_by_label("Field", exact=True).fill("family_name")
    rule.get_by_label("Comparator").select_option("jaro_winkler")
    tab.get_by_role("button", name="Preview").click()
    assert "Merged 1" in " ".join(tab.locator("#panel-1").inner_text().split())
    assert "merged" in tab.locator("#panel-2").inner_text()
    assert (matcher_path.read_text(), workspace.head.number) == (MATCHER, 1)
    tab.get_by_role("button", name="Publish", exact=True).click()
    tab.get_by_text("The matcher people is published.").wait_for()
    assert (
        matcher_path.read_text()
        == MATCHER + "  - name: family\n    fields:\n      - field: family_name\n        compare: jaro_winkler\n"
    )
    workspace.run_pipeline()
    assert frozenset("34") in workspace.get_groups()
