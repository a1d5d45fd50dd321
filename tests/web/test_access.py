"""Authorization of every route for every role, and the middleware checks."""

import re

import pytest
from fastapi.routing import APIRoute
from fastapi.testclient import TestClient

from linkr_dagster.config.files.kinds import KINDS_BY_PLURAL
from linkr_dagster.store.accounts import RIGHTS, User
from linkr_dagster.web.app import discover_routers

PASSWORD = "long enough to pass"
PUBLIC = {"/login", "/api/login", "/static/linkr.{suffix}"}
SETTINGS = {
    "standardizations": "{source: crm, columns: [{name: a, constant: b}]}",
    "profiles": "{source: crm}",
    "targets": "{matcher: people, database: {table: t}}",
    "connections": "{kind: sqlite, database: db.sqlite}",
    "suites": "{}",
    "domains": "{}",
    "dictionaries": "{}",
}
NAMES = {"matchers": "people", "sources": "crm"}
# The POST routes that `view` allows: personal preferences and read-only queries.
VIEWER_POST_SUFFIXES = ("choose", "lookup", "table", "columns")


def iter_routes(router, prefix=""):
    for route in router.routes:
        if not isinstance(route, APIRoute):
            yield from iter_routes(route.original_router, prefix + router.prefix)
            continue
        (access,) = (
            getattr(item.call, "right", None) or item.call.__name__
            for item in route.dependant.dependencies
            if item.call.__module__.endswith("access")
        )
        pattern = prefix + route.path
        name = NAMES.get(pattern.removeprefix("/api").split("/")[1], "thing")
        path = re.sub(r"{\w+(:path)?}", "1", pattern.replace("{name}", name).replace("{plural}", "sources"))
        yield from ((method, pattern, path, access) for method in route.methods)


def test_every_route_enforces_its_right_for_each_role(app, workspace, create_client, monkeypatch):
    for plural, text in SETTINGS.items():
        workspace.write_file(KINDS_BY_PLURAL[plural].directory / "thing.yaml", text)
    workspace.run_pipeline("id,name\n1,Runa Osk\n2,Runa Osk\n")
    server = app.state.server
    monkeypatch.setattr(server.runs, "_run_job", lambda job: None)
    clients = {role: create_client(role) for role in ("unprivileged", *RIGHTS)} | {
        "admin": create_client("admin", is_admin=True)
    }
    clients["anonymous"] = TestClient(app, "http://127.0.0.1")
    for right in RIGHTS:
        for plural, kind in KINDS_BY_PLURAL.items():
            server.accounts.set_share(kind.name, NAMES.get(plural, "thing"), right, right)
    ranks = ["anonymous", "unprivileged", *RIGHTS, "admin"]
    min_role = {"get_server": "anonymous", "authenticate_request": "unprivileged", "_authorize_admin": "admin"}
    routes = [item for router in discover_routers() for item in iter_routes(router)]
    assert {pattern for _, pattern, _, _ in routes} >= {
        item.replace("entity}", "entity:path}") for item in app.openapi()["paths"]
    }
    for method, pattern, path, access in routes:
        assert (access == "get_server") == (pattern in PUBLIC), pattern
        if "{name}" in pattern and pattern.removeprefix("/api").split("/")[1] in KINDS_BY_PLURAL:
            assert access in (*RIGHTS, "_authorize_admin"), pattern
            assert method == "GET" or access != "view" or pattern.endswith(VIEWER_POST_SUFFIXES), pattern
        for role, client in clients.items():
            is_allowed = ranks.index(role) >= ranks.index(min_role.get(access, access))
            if is_allowed and method != "GET":
                continue
            response = client.request(method, path, follow_redirects=False)
            is_sent_to_login = response.headers.get("location", "").startswith("/login")
            if is_allowed:
                assert response.status_code < 500 and response.status_code != 401 and not is_sent_to_login, (role, path)
            else:
                assert response.status_code in (401, 403, 404) or is_sent_to_login, (role, method, path)
            assert (is_allowed and role != "unprivileged") or "Runa" not in response.text, (role, path)


def test_token_link_authenticates_only_without_accounts(app):
    client, server = TestClient(app, "http://127.0.0.1"), app.state.server
    assert client.get("/").url.path == client.get("/login?token=wrong").url.path == "/login"
    assert client.get(f"/login?token={server.serving.token}&next=//elsewhere.example").url == "http://127.0.0.1/"
    server.accounts.add_user(User("runa"), PASSWORD)
    assert client.get("/").url.path == "/login"
    assert client.post("/login", data={"user": "runa", "password": PASSWORD, "next": "/start"}).url.path == "/start"
    cookies = dict(client.cookies)
    client.post("/logout")
    assert TestClient(app, "http://127.0.0.1", cookies=cookies).get("/").url.path == "/login"


def test_failed_logins_are_throttled(app):
    client = TestClient(app, "http://127.0.0.1")
    app.state.server.accounts.add_user(User("runa"), PASSWORD)
    responses = [client.post("/login", data={"user": "runa", "password": item}) for item in ("a", "b", "c", PASSWORD)]
    assert [item.status_code for item in responses] == [401, 401, 401, 429]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.example"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_cross_site_requests_and_unknown_hosts_are_rejected(client, headers):
    assert client.post("/start").status_code == 400
    assert client.post("/start", headers=headers).status_code == 403


def test_large_anonymous_body_is_rejected(app):
    response = TestClient(app, "http://127.0.0.1").post("/start", files={"files": ("a.csv", b"x" * 5 * 2**20)})
    assert response.status_code == 413
