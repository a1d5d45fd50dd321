"""Pending uploads, discarding and rejected rows. Jobs are recorded, not started; test_journey.py runs real ones."""

import pytest
from lxml import html

from linkr_dagster.administration.rollback import roll_back_run
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.holds import release_holds
from linkr_dagster.ingestion.profiles import get_source_profile
from linkr_dagster.planning.erasure import forget
from linkr_dagster.store.hold_reasons import HoldCode
from linkr_dagster.web.runs import JobRunner
from tests.web.test_pages import RULES, get_page_text


@pytest.fixture(autouse=True)
def published_workspace(workspace, monkeypatch):
    monkeypatch.setattr(JobRunner, "_run_job", lambda _, job: setattr(job, "succeeded", True))
    workspace.write_matcher(sources=["crm"], rules=RULES)
    workspace.add_inbox_file("id,name\n1,Runa\n2,Osk\n", name="a.csv")
    workspace.run_pipeline()


def upload_file(client, text, name="b.csv"):
    return client.post("/sources/crm/files", files={"files": (name, text.encode())})


def list_inbox_names(workspace):
    return sorted(path.name for path in workspace.root.glob("inbox/crm/*"))


def test_upload_waits_until_published_while_inbox_files_run(client, workspace, linkr):
    preview_url = upload_file(client, "id,name\n3,Runa\n", "a.csv").url
    workspace.run_pipeline("id,name\n4,Liv\n")
    assert "supersede" not in get_page_text(client.get(preview_url))
    for subject in ("crm", "people"):
        with pytest.raises(LinkrError, match="nothing is held"):
            release_holds(workspace.store, subject)
    client.post("/sources/crm/batches/2/release")
    workspace.run_pipeline(preview_batch=2)
    assert set(workspace.get_values("name")) == {"1", "2", "4"}
    assert get_source_profile(workspace.store, "crm").rows == 3
    assert "no current preview" in get_page_text(client.get(preview_url))

    workspace.run_pipeline(preview=True, preview_batch=2)
    assert "Examples" in get_page_text(client.get(preview_url))
    client.post("/sources/crm/batches/2/publish")
    assert "Taken in" not in get_page_text(client.get("/sources/crm/batches/2"))
    assert "Batch 2 was already published" in client.post("/sources/crm/batches/2/discard").text
    assert "Batch 2" in get_page_text(client.get("/sources/crm"))
    assert linkr("status", "-w", workspace.root).count("not published yet") == 1
    workspace.run_pipeline()
    assert frozenset({"1", "3"}) in workspace.get_groups()
    assert "Taken in" in get_page_text(client.get("/sources/crm/batches/2"))
    assert list_inbox_names(workspace) == ["0002.csv", "a.csv"]
    assert len(workspace.store.batches.list_batches()) == 3


def test_preview_counts_rows_that_later_files_supersede(client, workspace):
    preview_url = upload_file(client, "id,name\n1,Rune\n3,Tor\n5,Eli\n").url
    workspace.add_inbox_file("id,name\n1,Runar\n2,Osk\n4,Liv\n", name="c.csv")
    workspace.stage_inbox()
    assert "supersede 1 row of it" in get_page_text(client.get(preview_url))
    workspace.write_source("crm", key="id", mode="snapshot")
    workspace.stage_inbox()
    assert "supersede 3 rows of it" in get_page_text(client.get(preview_url))


def test_publishing_asks_separately_about_guard_causes(client, workspace, linkr):
    preview_url = upload_file(client, "id,name,city\n3,Liv,Oslo\n").url
    upload_file(client, "id,name,land\n4,Tor,Norway\n", "c.csv")
    workspace.stage_inbox()
    assert "columns differ" in get_page_text(client.get(preview_url))
    assert "columns differ" in get_page_text(client.post("/sources/crm/batches/2/publish"), 409)
    assert HoldCode.PENDING_UPLOAD in workspace.store.batches.get_holds()[2].codes
    client.post("/sources/crm/batches/2/publish", data={"accept": "columns_changed"})
    assert "still held: its columns differ" in linkr("release", "3", "-w", workspace.root)
    workspace.run_pipeline()
    assert set(workspace.get_values("name")) == {"1", "2", "3"}


def test_guard_compares_an_upload_with_one_published_after_its_staging(client, workspace):
    workspace.write_source("erp", key="id")
    for name, text in (("a.csv", b"id,name\n1,Runa\n"), ("b.csv", b"id,city\n1,Oslo\n")):
        client.post("/sources/erp/files", files={"files": (name, text)})
    workspace.stage_inbox()
    assert client.post("/sources/erp/batches/2/publish").status_code == 200
    assert "columns differ" in get_page_text(client.post("/sources/erp/batches/3/publish"), 409)


@pytest.mark.parametrize("is_previewed", [False, True])
def test_discarded_upload_leaves_no_trace_and_can_be_uploaded_again(client, workspace, is_previewed):
    upload_file(client, "id,name\n3,Quillfeather\n", "a.csv")
    if is_previewed:
        workspace.run_pipeline(preview=True, preview_batch=2)
    assert "Discarded" in get_page_text(client.post("/sources/crm/batches/2/discard"))
    assert not [path for path in workspace.root.rglob("*") if path.is_file() and b"Quillfeather" in path.read_bytes()]
    workspace.run_pipeline()
    assert (list_inbox_names(workspace), set(workspace.get_values("name"))) == (["a.csv"], {"1", "2"})
    assert "Nothing is published yet" in get_page_text(upload_file(client, "id,name\n3,Quillfeather\n", "a.csv"))


def test_discarded_inbox_file_is_skipped_until_it_changes(workspace, linkr):
    path = workspace.add_inbox_file("id,name,city\n3,Liv,Oslo\n", name="b.csv")
    workspace.stage_inbox()
    assert "Withdraw it first" in linkr("discard", "a.csv", "-w", workspace.root, fails=True)
    linkr("discard", "b.csv", "-w", workspace.root)
    path.touch()
    workspace.stage_inbox()
    path = path.rename(path.with_name("c.csv"))
    workspace.stage_inbox()
    assert [batch.status for batch in workspace.store.batches.list_batches()] == ["staged", "discarded"]
    path.write_text("id,name\n3,Liv\n")
    workspace.run_pipeline()
    assert workspace.get_values("name")["3"] == "Liv"
    linkr("withdraw", "c.csv", "-w", workspace.root)
    assert "still in a published result" in linkr("discard", "c.csv", "-w", workspace.root, fails=True)
    workspace.run_pipeline()
    linkr("discard", "c.csv", "-w", workspace.root)
    assert "no longer kept" in linkr("rollback", "people", "-w", workspace.root, fails=True)


def test_rolled_back_file_is_not_profiled_and_can_be_discarded(client, workspace):
    workspace.run_pipeline("id,name\n3,Liv\n")
    roll_back_run(workspace.store, "people", "runa")
    assert get_source_profile(workspace.store, "crm").rows == 2
    assert "not in this profile" in get_page_text(client.get("/sources/crm/profile"))
    assert "Discarded" in get_page_text(client.post("/sources/crm/batches/2/discard"))
    workspace.run_pipeline()
    assert set(workspace.get_values("name")) == {"1", "2"}
    assert "0002.csv of crm" in get_page_text(client.get("/matchers/people/history"))


@pytest.mark.parametrize("is_previewed", [False, True])
def test_forget_reaches_a_pending_upload(client, workspace, is_previewed):
    upload_file(client, "id,name\n3,Quillfeather\n4,Liv\n")
    if is_previewed:
        workspace.run_pipeline(preview=True, preview_batch=2)
    assert [path.name for path in forget(workspace.store, ["crm:3"]).files] == ["b.csv"]
    workspace.run_pipeline()
    assert set(workspace.get_values("name")) == {"1", "2"}
    client.post("/sources/crm/batches/2/publish")
    workspace.run_pipeline()
    assert set(workspace.get_values("name")) == {"1", "2", "4"}


def test_rejected_rows_are_linked_whole_and_paged(client, workspace):
    rejected_lines = [f"r{index},{'x' * 500},surplus{index}" for index in range(101)]
    valid_lines = [f"v{index},Name{index}" for index in range(400)]
    workspace.run_pipeline("\n".join(["id,name", *valid_lines, *rejected_lines, ""]))
    (url,) = html.fromstring(client.get("/matchers/people").text).xpath("//a[contains(@href, '#rejected')]/@href")
    first_page = html.fromstring(client.get(url).text)
    last_page = html.fromstring(client.get(url.partition("#")[0] + first_page.xpath("//a[@rel='next']/@href")[0]).text)
    assert [*first_page.xpath("//pre/text()"), *last_page.xpath("//pre/text()")] == rejected_lines
    assert not last_page.xpath("//a[@rel='next']")


def test_preview_asks_for_the_mode_of_a_source_without_a_key(client, workspace):
    workspace.write_source("erp")
    workspace.add_inbox_file("name\nRuna\nOsk\n", "erp")
    preview_url = client.post("/sources/erp/files", files={"files": ("b.csv", b"name\nLiv\n")}).url
    workspace.stage_inbox()
    assert "This source has no key" in get_page_text(client.get(preview_url))
    assert client.post("/sources/erp/mode", data={"mode": "snapshot", "batch": 3}).url == preview_url
    workspace.stage_inbox()
    assert "it would delete" in get_page_text(client.post("/sources/erp/batches/3/publish"), 409)
