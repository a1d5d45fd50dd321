"""Home, uploads, summaries and runs."""

import time

from lxml import html

MARKUP = "<img src=x onerror=alert(1)>"
RULES = [{"fields": [{"field": "name"}]}]


def get_page_text(response, status=200):
    assert response.status_code == status, response.text
    page = html.fromstring(response.text)
    assert not page.xpath("//main//img")
    return " ".join(page.text_content().split())


def wait_for_job(client, response):
    while "data-live" in response.text:
        time.sleep(0.2)
        response = client.get(response.url)
    return response


def test_an_upload_stays_in_its_source_and_overwrites_nothing_unread(client, workspace):
    pending_file = workspace.add_inbox_file("id,name\n1,Runa\n", name="a.csv")
    wait_for_job(client, client.post("/sources/crm/files", files={"files": ("../../a.csv", b"id,name\n2,Osk\n")}))
    assert pending_file.read_text().endswith("Runa\n")
    assert [batch.file for batch in workspace.store.batches.list_batches("crm")] == ["a.csv", "a (2).csv"]


def test_markup_is_escaped_on_every_summary(client, workspace):
    workspace.write_matcher(sources=["crm"], rules=RULES, description=MARKUP)
    workspace.write_file(
        "assets/standardizations/tidy.yaml", "{source: crm, columns: [{name: up, field: name, domain: lower}]}"
    )
    workspace.add_inbox_file(
        f"id,name,{MARKUP}\n1,A{MARKUP},x\n2,A{MARKUP},y\n3,{MARKUP},z,surplus\n", name=f"{MARKUP}.csv"
    )
    workspace.run_pipeline()
    wait_for_job(client, client.post("/standardizations/tidy/run"))
    paths = [
        "/",
        "/matchers/people",
        "/sources/crm",
        "/sources/crm/batches/1",
        "/sources/crm/profile",
        "/standardizations/tidy",
    ]
    for path in paths:
        assert MARKUP in get_page_text(client.get(path)), path


def test_a_run_is_previewed_rolled_back_and_released(client, workspace):
    workspace.write_matcher(sources=["crm"], rules=RULES)
    workspace.run_pipeline("id,name\n1,Runa\n2,Osk\n")
    workspace.add_inbox_file("id,name\n2,Runa\n")
    assert "Merged into E1-0" in get_page_text(
        wait_for_job(client, client.post("/matchers/people/run", data={"option": "preview"}))
    )
    assert workspace.head.number == 1
    workspace.run_pipeline()
    assert "no longer the last run" in get_page_text(client.post("/matchers/people/versions/1/rollback"), 409)
    assert "Split from E1-0" in get_page_text(client.post("/matchers/people/versions/2/rollback"))
    assert "its run was rolled back" in get_page_text(client.get("/matchers/people/versions"))
    client.post("/matchers/people/release")
    workspace.run_pipeline()
    assert len(workspace.get_groups()) == 1


def test_a_broken_file_is_shown_and_the_rest_works(client, workspace):
    workspace.write_file("assets/targets/out.yaml", "{matcher: peeple, file: a.csv}")
    assert "Did you mean 'people'?" in get_page_text(client.get("/"))
    assert "Did you mean 'people'?" in get_page_text(client.get("/targets/out"))
    assert "No result yet" in get_page_text(client.get("/matchers/people"))
