import io
import threading

import pytest
from lxml import html

from linkr_dagster.config.files.kinds import KINDS
from tests.web.conftest import PASSWORD


def parse_page(response, status=200):
    assert response.status_code == status, response.text
    return html.fromstring(response.text)


def get_error_text(response):
    return parse_page(response, 400).xpath("string(//*[@role='alert'])")


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_every_kind_is_cloned_renamed_and_deleted(workspace, client, kind):
    text = {
        "matcher": "sources: [crm]\n",
        "standardization": "source: crm\ncolumns: [{name: a, constant: b}]\n",
        "profile": "source: crm\n",
        "target": "source: crm\nfile: out/a.csv\n",
        "connection": "kind: sqlite\ndatabase: a.sqlite\n",
    }.get(kind.name, "")
    workspace.write_file(f"{kind.directory}/one.yaml", f"# Mine\n{text}")
    assert parse_page(client.post(f"/{kind.plural}/one/clone", data={"new": "two"})).xpath("//h1/text()") == ["two"]
    assert not workspace.store.workspace.problems
    parse_page(client.post(f"/{kind.plural}/two/rename", data={"new": "three"}))
    assert (workspace.root / kind.directory / "three.yaml").read_text().startswith("# Mine\n")
    (action,) = parse_page(client.get(f"/{kind.plural}/three/remove")).xpath("//main//form/@action")
    parse_page(client.post(action))
    assert {"one", "two", "three"} & set(kind.list_names(workspace.root)) == {"one"}


def test_rejected_form_retains_submitted_values(client):
    response = client.post("/matchers/people/rename", data={"new": "<b>x"})
    assert "may hold only" in get_error_text(response)
    assert parse_page(response, 400).xpath("//input[@aria-invalid]/@value") == ["<b>x"]
    rejected = parse_page(client.post("/sources/crm/remove"), 400)
    assert rejected.xpath("//*[@id='deleting']//li/a/text()") == ["people"]


def test_renaming_does_not_wait_for_a_run(workspace, client):
    responses = []
    with workspace.store.lock_writer():
        thread = threading.Thread(
            target=lambda: responses.append(client.post("/sources/crm/rename", data={"new": "b"}))
        )
        thread.start()
        thread.join()
    assert "run is in progress" in get_error_text(responses[0])


def test_sharing_preferences_and_ownership_transfer(app, create_client):
    accounts, ann, bob = app.state.server.accounts, create_client("ann", "own"), create_client("bob")
    share = "/matchers/people/share"
    assert bob.get("/matchers/people/manage").status_code == 404
    assert "user or @group" in get_error_text(ann.post(share, data={"holder": "@nobody"}))
    assert "is the owner" in get_error_text(ann.post(share, data={"holder": "ann", "right": "none"}))
    ann.post(share, data={"holder": "bob", "right": "view"})
    page = parse_page(bob.post("/matchers/people/choose", data={"pinned": "1", "back": "//elsewhere"}))
    assert page.xpath("//main//button/text()") == ["Unpin", "Hide"]
    assert not accounts.get_preferences(accounts.get_user("ann"))
    ann.post(share, data={"holder": "bob", "right": "own"})
    assert accounts.get_shares("matcher", "people") == {"ann": "edit", "bob": "own"}
    assert ann.post("/matchers/people/rename", data={"new": "x"}).status_code == 403


def test_cloning_does_not_escalate_access_to_data_or_paths(workspace, app, create_client):
    accounts, ann = app.state.server.accounts, create_client("ann", "edit")
    workspace.write_file("assets/targets/out.yaml", "matcher: people\nfile: out/a.csv\n")
    accounts.set_share("target", "out", "ann", "edit")
    assert "only an administrator" in get_error_text(ann.post("/targets/out/clone", data={"new": "mine"}))
    assert "not shared with you" in get_error_text(ann.post("/matchers/people/clone", data={"new": "mine"}))
    accounts.set_share("source", "crm", "ann", "view")
    parse_page(ann.post("/matchers/people/clone", data={"new": "mine"}))
    assert accounts.get_shares("matcher", "mine") == {"ann": "own"}


def test_changing_the_key_shows_decisions_only_to_those_who_may_see_them(workspace, people, app, create_client):
    workspace.run_pipeline(people[:50].with_columns(code=people["id"][50:100]))
    workspace.create_steward().override("crm:k1", "code", "<i>secret")
    ann, accounts = create_client("ann"), app.state.server.accounts
    accounts.set_share("source", "crm", "ann", "own")
    assert "secret" not in parse_page(ann.get("/sources/crm/key?key=code")).text_content()
    assert "may not steward" in get_error_text(ann.post("/sources/crm/key", data={"key": "code"}))
    accounts.set_share("matcher", "people", "ann", "steward")
    assert parse_page(ann.get("/sources/crm/key?key=code")).xpath("//li/bdi/text()") == [
        "code of crm:k1 is '<i>secret'"
    ]
    assert parse_page(ann.post("/sources/crm/key", data={"key": "code"})).xpath("//input[@checked]/@value") == ["code"]
    for tab in ("", "/versions"):
        parse_page(ann.get(f"/matchers/people{tab}"))
    workspace.run_pipeline()
    assert workspace.get_values("id")["k50"] == "k0"


def test_users_in_the_browser(app, client):
    accounts = app.state.server.accounts
    assert "no accounts" in parse_page(client.get("/account")).text_content()
    assert client.post("/users", data={"user": "ann", "password": PASSWORD}).url.path == "/login"
    del client.headers["Authorization"]
    client.post("/login", data={"user": "ann", "password": PASSWORD})
    rejected = client.post("/users", data={"user": "bob", "password": "short", "groups": "a, b"})
    assert parse_page(rejected, 400).xpath("//form[@action='/users']//input/@value")[:2] == ["bob", "a, b"]
    client.post("/users", data={"user": "bob", "password": PASSWORD})
    client.post("/users/change", data={"user": "bob", "groups": "@b, a"})
    assert accounts.get_user("bob").groups == ["a", "b"]
    assert "only administrator" in get_error_text(client.post("/users/change", data={"user": "ann"}))
    assert parse_page(client.post("/users/remove", data={"user": "bob"})).xpath("//tbody/tr/th/bdi/text()") == ["ann"]
    new = {"password": "another long one", "again": "another long one"}
    assert "current password is wrong" in get_error_text(client.post("/account", data={"current": "guess", **new}))
    assert client.post("/account", data={"current": PASSWORD, **new}).url.path == "/login"
    assert client.get("/users").url.path == "/login"
    assert accounts.sign_in("ann", new["password"])


def test_users_in_the_terminal(workspace, app, linkr, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{PASSWORD}\n{PASSWORD}\nanother long one\n"))
    monkeypatch.chdir(workspace.root)
    assert "an administrator" in linkr("user", "add", "ann")
    linkr("user", "add", "bob", "--group", "sales")
    linkr("user", "password", "bob")
    assert app.state.server.accounts.sign_in("bob", "another long one")
    assert "only administrator" in linkr("user", "remove", "ann", fails=True)
    assert "is in sales" in linkr("user", "groups", "bob", "--admin")
    linkr("user", "groups", "bob", "--group", "a", "--group", "b")
    linkr("user", "remove", "ann")
    assert linkr("user", "list").split() == ["bob", "administrator", "a,", "b"]


def test_rename_retains_unpublished_drafts(client):
    client.post("/matchers/people/edit", data={"action": "save", "text": "{sources: [crm], description: my draft}"})
    client.post("/matchers/people/rename", data={"new": "persons"})
    assert "my draft" in client.get("/matchers/persons/edit").text
