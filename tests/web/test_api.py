import json

import pytest
from lxml import html

from tests.web.conftest import PASSWORD

API = "/api/matchers/people"


@pytest.fixture
def published_workspace(workspace, people):
    workspace.run_pipeline(people[:300])
    return workspace


def parse_json(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def test_a_token_gives_its_users_rights_until_logout(published_workspace, create_client):
    ann, bob = create_client("ann", "view"), create_client("bob")
    parse_json(ann.post("/api/login", json={"user": "ann", "password": "wrong"}), 401)
    session = parse_json(ann.post("/api/login", json={"user": "ann", "password": PASSWORD}))
    ann.headers["Authorization"] = f"Bearer {session['token']}"
    (matcher,) = parse_json(ann.get("/api/matchers"))
    assert (matcher["name"], matcher["right"], matcher["records"]) == ("people", "view", 300)
    parse_json(ann.post(f"{API}/merge", json={"records": ["crm:k1", "crm:k2"]}), 403)
    assert parse_json(bob.get("/api/matchers")) == []
    parse_json(bob.get(f"{API}/golden"), 404)
    assert ann.post("/api/logout").status_code == 204
    parse_json(ann.get("/api/matchers"), 401)


def test_query_endpoints_agree_with_published_tables(published_workspace, client, people):
    lookup_result = parse_json(client.post(f"{API}/lookup", json={"values": people.drop("id").row(5, named=True)}))
    assert lookup_result["entity_id"] == published_workspace.get_entity_id("k5")
    assert lookup_result["matches"][0]["reasons"]
    explained = parse_json(client.get(f"{API}/explain", params={"left": "crm:k1", "right": "crm:k2"}))
    assert explained["verdict"] == "no match"
    assert explained["evidence"]
    published_workspace.create_steward().ignore("crm:k9")
    pages = [
        parse_json(client.get(f"{API}/golden", params={"offset": offset, "limit": 200})) for offset in (0, 200, 400)
    ]
    golden = [
        (item["entity_id"], item["record_count"], *item["values"].values())
        for page in pages
        for item in page["records"]
    ]
    assert len(golden) == pages[0]["total"]
    assert set(golden) == set(published_workspace.get_outcome().golden_table.rows())
    ignored = parse_json(client.get(f"{API}/entities", params={"status": "ignored"}))
    assert [item["id"] for item in ignored["entities"]] == [published_workspace.get_entity_id("k9")]
    assert parse_json(client.get(f"{API}/review"))["total"] == len(published_workspace.get_outcome().review_table)


def test_actions_apply_and_conflicts_return_409(published_workspace, client):
    def post_action(verb, status=200, **body):
        return parse_json(client.post(f"{API}/{verb}", json=body), status)

    def get_entity(reference):
        return parse_json(client.get(f"{API}/entities/{reference}"))["entity"]

    a, b, c = (f"crm:k{number}" for number in (1, 2, 3))
    original_ids = {get_entity(a)["id"], get_entity(b)["id"]}
    merged = post_action("merge", records=[a, b], seen=1)
    assert {get_entity(item)["id"] for item in original_ids} == {merged["entities"][a]}
    post_action("master", 409, record=b, seen=1)
    post_action("split", 409, records=[a])
    post_action("master", record=b, seen=merged["version"])
    overridden = post_action("override", record=a, column="id", value="<b>")
    assert get_entity(b)["origins"]["id"]["action"] == overridden["action"]
    post_action("undo", action=overridden["action"])
    post_action("move", records=[c], to=a)
    post_action("split", records=[c], supersede=True)
    post_action("decide", pairs=[{"left": a, "right": "crm:k4", "verdict": "not-duplicates"}])
    post_action("reset", left=a, right="crm:k4")
    for verb, status in (
        ("confirm", "confirmed"),
        ("unconfirm", None),
        ("ignore", "ignored"),
        ("resolve", "confirmed"),
    ):
        post_action(verb, records=[c])
        assert get_entity(c)["status"] == status
    assert [item["kind"] for item in parse_json(client.get(f"{API}/history?before=12&limit=2"))] == [
        "ignore",
        "unconfirm",
    ]
    parse_json(client.get(f"{API}/entities/E9-9"), 404)


def test_invalid_input_is_rejected(published_workspace, client):
    bodies = [
        ("lookup", {"values": {}}),
        ("lookup", {"values": {"id": "\ud800"}}),
        ("lookup", {"values": {"\ud800": "a"}}),
        ("lookup", {"values": {"id": float("inf")}}),
        ("lookup", {"values": {"id": 10**400}}),
        ("merge", {"records": []}),
        ("merge", {"records": ["crm:\0", "crm:k1"]}),
        ("merge", {"records": ["crm:k1", "crm:k2"], "seen": 10**30}),
        ("merge", {"records": ["crm:k1", "crm:k2"], "\ud800": 1}),
        ("override", {"record": "crm:k1", "column": "id", "value": "\udfff"}),
        ("undo", {"action": 2**63}),
        ("decide", {"pairs": []}),
    ]
    for verb, body in bodies:
        response = client.post(f"{API}/{verb}", content=json.dumps(body), headers={"Content-Type": "application/json"})
        assert parse_json(response, 422)["detail"]
    for query in ("entities?search=%00", "entities?min_score=nan", f"golden?offset={10**30}", "history?author=%00"):
        parse_json(client.get(f"{API}/{query}"), 422)
    parse_json(client.get(f"{API}/entities", params={"search": "a" * 2001}), 422)
    for verb, body in (
        ("lookup", {"values": {"email": ""}}),
        ("merge", {"records": ["crm:k1", "crm:k1"]}),
        ("merge", {"records": ["", "E999999999-999999999"]}),
        ("move", {"records": ["crm:k1"], "to": "crm:k1"}),
        ("reset", {"left": "crm:k1", "right": "crm:k1"}),
        ("override", {"record": "crm:k1", "column": "linkr:key", "value": None}),
        ("undo", {"action": 2**31 - 1}),
    ):
        parse_json(client.post(f"{API}/{verb}", json=body), 400)
    assert published_workspace.head.number == 1


def test_reference_page_lists_every_openapi_path(client):
    description = parse_json(client.get("/api/openapi.json"))
    assert description["components"]["securitySchemes"]["bearer"]["scheme"] == "bearer"
    assert description["paths"]["/api/login"]["post"]["security"] == []
    page = html.fromstring(client.get("/reference").text)
    assert set(page.xpath("//h3/code/text()")) == set(description["paths"])
    assert {link[1:] for link in page.xpath("//a[starts-with(@href, '#')]/@href")} <= set(page.xpath("//@id"))
