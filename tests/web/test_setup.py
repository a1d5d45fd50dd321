"""Groups, removed users, connection passwords, the playground's id boxes, and drafts across a rename."""

import io

import pytest

from linkr_dagster.config.files.editing import parse_values
from linkr_dagster.config.files.referrers import rewrite_references
from tests.web.conftest import PASSWORD
from tests.web.test_editors import MATCHER, PEOPLE_EDITOR_URL, ROWS, EditorDriver

CONNECTION = {"kind": "postgresql", "database": "shop", "user": "reader"}


def test_a_group_name_with_spaces_is_one_group(create_client, workspace, linkr):
    admin, seller, buyer = create_client("admin", is_admin=True), create_client("seller"), create_client("buyer")
    admin.post("/users/change", data={"user": "seller", "groups": "Sales  North, @Staff,"})
    linkr("user", "groups", "buyer", "--group", "Purchasing North", "-w", workspace.root)
    assert "Sales North, Staff" in linkr("user", "list", "-w", workspace.root)
    assert admin.post("/matchers/people/share", data={"holder": "@North"}).status_code == 400
    admin.post("/matchers/people/share", data={"holder": "@Sales  North"})
    assert [user.get("/matchers/people/manage").status_code for user in (seller, buyer)] == [200, 404]
    assert "group name" in linkr("user", "groups", "buyer", "--group", "a,b", "-w", workspace.root, fails=True)


@pytest.mark.parametrize("interface", ["web", "cli", "earlier release"])
def test_a_new_user_inherits_nothing_from_a_removed_namesake(
    app, create_client, workspace, linkr, monkeypatch, interface
):
    accounts = app.state.server.accounts
    admin, removed_user = create_client("admin", is_admin=True), create_client("bo", "edit")
    EditorDriver(removed_user, "/new/sources").submit_action("save", {"description": "confidential"}, name="plan")
    removed_user.post("/matchers/people/choose", data={"pinned": "1"})
    if interface == "earlier release":
        accounts.remove_user("bo")
    else:
        if interface == "web":
            admin.post("/users/remove", data={"user": "bo"})
        else:
            linkr("user", "remove", "bo", "-w", workspace.root)
        assert not list(workspace.root.glob(".linkr/drafts/**/*.json"))
    if interface == "web":
        admin.post("/users", data={"user": "bo", "password": PASSWORD})
    else:
        monkeypatch.setattr("sys.stdin", io.StringIO(PASSWORD))
        linkr("user", "add", "bo", "-w", workspace.root)
    assert removed_user.get("/api/matchers").status_code == 401
    page = admin.get("/new/sources", headers={"Authorization": f"Bearer {accounts.sign_in('bo', PASSWORD)}"})
    assert page.status_code == 200 and "confidential" not in page.text
    new_user = accounts.get_user("bo")
    assert (accounts.get_rights(new_user), accounts.get_preferences(new_user)) == ({}, {})


def test_a_rejected_publish_never_leads_to_an_empty_password(client, workspace):
    secret_path = workspace.root / "resources/secrets/shop"
    form = EditorDriver(client, "/new/connections").submit_action("publish", CONNECTION, name="a b", password="hunter2")
    assert form.status == 422 and "hunter2" not in form.response.text
    assert "Type it again" in form.submit_action("publish", name="shop").get_text("problem")
    assert form.submit_action("publish", password="hunter2").status == 303
    form = EditorDriver(client, "/connections/shop/edit").submit_action("publish", {"user": "writer"})
    assert "Type the password again" in form.get_text("problem")
    assert secret_path.read_text() == "hunter2\n"
    assert form.submit_action("publish", forget="true").status == 303
    assert not secret_path.exists()


@pytest.mark.parametrize(
    "text",
    [
        "kind: url\nurl: postgresql://reader:hunter2@/shop",
        "kind: odbc\ndsn: shop;PWD=hunter2",
        "kind: postgresql\ndatabase: shop\noptions: {password: hunter2}",
        "kind: postgresql\ndatabase: shop\npassword_env: hunter2!",
        "kind: [\npassword: hunter2",
    ],
)
def test_a_password_in_another_setting_is_rejected_and_masked(client, workspace, text):
    form = EditorDriver(client, "/new/connections").submit_action("save", view="yaml", text=text, name="shop")
    assert form.status == 422 and "hunter2" not in form.response.text
    assert form.submit_action("publish").status == 422
    workspace.write_file("resources/connections/shop.yaml", text)
    form = EditorDriver(client, "/connections/shop/edit")
    assert "hunter2" not in form.response.text
    assert form.submit_action("save", view="yaml", text="kind: sqlite\ndatabase: shop.db").status == 200
    (draft_path,) = workspace.root.glob(".linkr/drafts/**/*.json")
    assert "hunter2" not in draft_path.read_text()


def test_the_browser_retains_the_password_after_a_rejected_publish(tab, workspace):
    tab.open("/new/connections")
    tab.get_by_label("Name", exact=True).fill("shop")
    tab.get_by_label("Kind", exact=True).select_option("postgresql")
    tab.get_by_label("Password", exact=True).fill("hunter2")
    tab.get_by_role("button", name="Publish").click()
    tab.locator("#problem").wait_for()
    tab.get_by_label("Database", exact=True).fill("shop")
    tab.get_by_role("button", name="Publish").click()
    tab.get_by_text("The connection shop is published.").wait_for()
    assert tab.url.endswith("/connections/shop/edit")
    assert (workspace.root / "resources/secrets/shop").read_text() == "hunter2\n"


def test_the_playground_scores_the_records_in_its_id_boxes(client, workspace):
    workspace.write_file("assets/matchers/people.yaml", MATCHER)
    workspace.run_pipeline(ROWS)
    form = EditorDriver(client, "/matchers/people/playground")
    assert form.submit_action("score", left_id="crm:1", right_id="crm:2").get_text("verdict") == "Match"
    assert form.submit_action("score", right_id="crm:3").get_text("verdict") == "No match"
    edited_values = form.page.xpath("//input[@name='left']/@value")
    assert form.submit_action("score", right=edited_values).get_text("verdict") == "Match"
    assert form.page.xpath("//input[@id='left-id' or @id='right-id']/@value") == ["crm:1", ""]
    assert "crm:9" in form.submit_action("score", right_id="crm:9").get_text("problem")
    assert form.submit_action("pick").page.xpath("//input[@id='left-id' or @id='right-id']/@value") == ["", ""]


def test_every_users_drafts_follow_a_rename(create_client, workspace):
    workspace.write_file("assets/sources/crm.yaml", "# Put files in inbox/crm/.\nkey: [id]\n")
    owner, editor = create_client("owner", is_admin=True), create_client("editor", is_admin=True)
    for path in (PEOPLE_EDITOR_URL, "/sources/crm/edit"):
        EditorDriver(editor, path).submit_action("save", {"description": "crm"})
    EditorDriver(editor, "/new/profiles").submit_action("save", {"source": "crm"}, name="overview")
    owner.post("/sources/crm/rename", data={"new": "customers"})
    for path in (PEOPLE_EDITOR_URL, "/sources/customers/edit", "/new/profiles"):
        assert EditorDriver(editor, path).submit_action("publish").status == 303, path
    configs = workspace.store.workspace
    assert (configs.matchers["people"].sources, configs.matchers["people"].description) == (("customers",), "crm")
    assert (configs.sources["customers"].description, configs.profiles["overview"].source) == ("crm", "customers")


@pytest.mark.parametrize(
    ("referrer_kind", "kind", "template"),
    [
        ("matcher", "source", "sources: [NAME]\nalign: {NAME: {source: old}}\nlink: {reference: NAME}"),
        ("matcher", "domain", "standardize: {old: NAME}\nrules: [{fields: [{field: old, domain: [NAME]}]}]"),
        ("domain", "dictionary", "dictionaries: [NAME]"),
        ("source", "suite", "expectations: NAME"),
        ("target", "connection", "database: {connection: NAME, table: old}"),
        ("target", "matcher", "matcher: NAME\nsource: old"),
    ],
)
def test_references_in_an_invalid_draft_follow_a_rename(referrer_kind, kind, template):
    template += "\nunknown_setting: old"
    rewritten_text = rewrite_references(template.replace("NAME", "old"), referrer_kind, kind, "old", "new")
    assert parse_values(rewritten_text) == parse_values(template.replace("NAME", "new"))


def test_a_new_user_cannot_read_the_job_output_of_a_removed_namesake(app, create_client, monkeypatch):
    monkeypatch.setattr(type(app.state.server.runs), "_run_job", lambda _self, _job: None)
    removed_user = create_client("bo", "edit")
    app.state.server.accounts.set_share("source", "crm", "bo", "view")
    job_url = removed_user.post("/matchers/people/run").url
    job = app.state.server.runs.get_latest_job("matcher", "people")
    job.lines, job.succeeded = ["confidential"], False
    assert "onfidential" in removed_user.get(job_url).text
    app.state.server.accounts.remove_user("bo")
    new_user = create_client("bo", "edit")
    app.state.server.accounts.set_share("source", "crm", "bo", "view")
    assert "onfidential" not in new_user.get(job_url).text
