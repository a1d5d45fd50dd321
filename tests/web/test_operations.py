"""The erasure and dataset pages."""

import threading

import pytest

from linkr_dagster.web.runs import JobRunner

HEADER = "id,first_name,last_name,email\n"


@pytest.fixture
def two_sources(workspace):
    workspace.write_source("crm", key="id", dataset="sales")
    workspace.write_source("shop", key="id", dataset="sales")
    workspace.write_matcher(sources=["crm", "shop"])
    return workspace


def create_source_editor(app, create_client, name, rights_by_source, matcher_right):
    client = create_client(name, matcher_right)
    for source, right in rights_by_source.items():
        app.state.server.accounts.set_share("source", source, name, right)
    return client


def erase_and_wait(app, client, references):
    url = client.post("/erasure", data={"record": references}).url
    assert app.state.server.runs.erasures.get_job(url.path.rpartition("/")[2]).finished.wait(60)
    return client.get(url)


def test_erasure_confirms_enforces_rights_and_reports(two_sources, app, create_client, capfd):
    two_sources.add_inbox_file(HEADER + "key-9,Runa,Osk,runa@example.com\n", "shop")
    two_sources.run_pipeline(
        HEADER
        + "key-1,Runa,Quixwold,runa@example.com\nkey-2,Runa,Osk,runa@example.com\nkey-3,Tom,Weller,t@example.org\n"
    )
    two_sources.create_steward().merge("crm:key-1", "crm:key-2", "shop:key-9", "crm:key-3")
    editor = create_source_editor(app, create_client, "editor", {"crm": "edit", "shop": "view"}, "view")
    steward = create_client("steward", "own")

    entity_url = f"/matchers/people/entities/{two_sources.get_entity_id('key-1')}"
    assert (editor.get(entity_url).text.count("Erase…"), steward.get(entity_url).text.count("Erase…")) == (3, 0)
    for path in ("/erasure/confirm", "/erasure"):
        assert editor.post(path, data={"record": ["crm:key-1", "shop:key-9"]}).status_code == 403
        refusal = steward.post(path, data={"record": "crm:key-1"})
        assert refusal.is_client_error and "Quixwold" not in refusal.text
    selected, _, offered = editor.post("/erasure/confirm", data={"text": " crm:key-1\n"}).text.partition('id="offered"')
    assert "Quixwold" in selected and "crm:key-2" not in selected
    assert "crm:key-2" in offered and "1 record in a source that you may not edit" in offered
    assert "no record crm:typo" in erase_and_wait(app, editor, ["crm:key-1", "crm:typo"]).text
    assert len(two_sources.get_clusters()) == 4

    report = erase_and_wait(app, editor, ["crm:key-1"])
    assert set(two_sources.get_clusters()["id"]) == {"key-2", "key-3", "key-9"}
    assert all(text in report.text for text in ("inbox/crm/0002.csv", "crm:key-2", "shop:key-9"))
    assert "key-1" not in f"{report.url} {report.text} {capfd.readouterr()}"
    assert steward.get(report.url).status_code == 404
    history = editor.get("/matchers/people/history").text
    assert "Runa Osk" in history and "Quixwold" not in history and "key-1" not in history
    assert two_sources.create_steward().history(kind="forget")[0].author == "editor"
    erase_and_wait(app, editor, ["crm:key-2"])
    assert "key-2" not in editor.get(report.url).text


def test_dataset_run_includes_only_what_the_user_may_edit(two_sources, app, create_client, monkeypatch):
    two_sources.write_file("assets/targets/out.yaml", "{matcher: people, database: {table: t}}")
    executed, is_finished, run_job = [], threading.Event(), JobRunner._run_job

    def record_command(_runner, _job, command):
        executed.append((*command.arguments, command.name))
        return True

    def run_job_and_signal(runner, job):
        run_job(runner, job)
        is_finished.set()

    def run_dataset(client):
        executed.clear()
        is_finished.clear()
        response = client.post("/datasets/sales/run")
        assert is_finished.wait(10) and "Finished" in client.get(response.url).text
        return response

    monkeypatch.setattr(JobRunner, "_run_command", record_command)
    monkeypatch.setattr(JobRunner, "_run_job", run_job_and_signal)
    editor = create_source_editor(app, create_client, "editor", {"crm": "edit"}, "view")
    viewer = create_source_editor(app, create_client, "viewer", {"crm": "view", "shop": "view"}, "edit")
    job_url = run_dataset(create_client("admin", is_admin=True)).url
    assert executed == [("stage", "sales"), ("run", "people")]
    run_dataset(editor)
    assert executed == [("stage", "crm")]
    assert editor.get(job_url).status_code == 404
    page = editor.get("/datasets/sales").text
    assert "/sources/crm" in page and "shop" not in page and "You may not edit it" in page
    assert viewer.post("/datasets/sales/run").status_code == 403
    outsider = create_client("outsider")
    assert outsider.get("/datasets/sales").status_code == 404 and "sales" not in outsider.get("/datasets").text
