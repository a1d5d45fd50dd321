"""Find duplicates: the upload, the column check and the confirmation."""

import io
import os
import time
from typing import get_args

import openpyxl
import pytest
import yaml
from lxml import html

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.planning.erasure import forget
from linkr_dagster.web.quick_start.labels import TYPE_LABELS

CRM = b"id,name,email,note\n1,Runa Osk,r@example.org,<img src=x>\n2,Ola Berg,o@example.org,<img src=x>\n"
SHOP = b"Email,Customer No,segment\nr@example.org,77,late\np@example.org,78,late\n"
CYRILLIC = "id,name\n1,Иван Петров\n2,Мария Смирнова\n3,Ольга Кузнецова\n".encode("cp1251")


@pytest.fixture(autouse=True)
def disable_jobs(app, monkeypatch):
    monkeypatch.setattr(app.state.server.runs, "_run_job", lambda job: None)


def upload_files(client, **contents):
    files = [("files", (name.replace("_", "."), content)) for name, content in contents.items()]
    return client.post("/start", files=files)


def get_form(response):
    return html.fromstring(response.text).xpath("//form[@data-quick-start]")[0]


def submit_form(client, response, action="confirm", **labels):
    """Submit the form as a browser does, after selecting the option that starts with each of `labels`."""
    form = get_form(response)
    for name, label in labels.items():
        select = form.inputs[name.replace("_", ".")]
        select.value = next(option.get("value") for option in select.iter("option") if option.text.startswith(label))
    return client.post(form.action, data=dict(form.form_values()) | {"action": action})


def read_config(workspace, plural, name):
    return yaml.safe_load((workspace.root / "assets" / plural / f"{name}.yaml").read_text()) or {}


def list_upload_directories(workspace):
    return list(workspace.root.glob(".linkr/upload-*"))


def test_accepting_the_proposals_writes_only_the_ids(client, workspace):
    response = upload_files(client, a_csv=CRM, b_csv=SHOP)
    assert "Runa Osk" in get_form(response).text_content() and not get_form(response).xpath(".//img")
    assert not list(workspace.root.glob("inbox/*/*")) and list(workspace.store.workspace.sources) == ["crm"]
    assert submit_form(client, response).url.path.startswith("/jobs/")
    assert read_config(workspace, "sources", "a") == {"key": ["id"]}
    assert read_config(workspace, "sources", "b") == {"key": ["Customer No"]}
    assert read_config(workspace, "matchers", "a") == {"sources": ["a", "b"]}
    assert (workspace.root / "inbox/b/b.csv").read_bytes() == SHOP
    assert not list_upload_directories(workspace)
    assert submit_form(client, response).status_code == 404


def test_corrections_are_written_and_a_reverted_one_is_not(client, workspace):
    response = upload_files(client, a_csv=CRM, b_csv=SHOP)
    response = submit_form(client, response, "update", type_0_1="Nickname", field_1_0="No other", field_1_2="note")
    response = submit_form(client, response, "update", type_0_1="Person's full name", type_1_2="Category")
    assert get_form(response).fields["type.0.3"] == "category"
    submit_form(client, response, key_1="None")
    assert read_config(workspace, "sources", "b") == {}
    assert read_config(workspace, "matchers", "a") == {
        "sources": ["a", "b"],
        "align": {"b": {"Email": "Email (b)", "segment": "note"}},
        "fields": {"note": "category"},
    }


def test_type_that_is_no_longer_the_proposal_is_written(client, workspace):
    response = upload_files(client, a_csv=b"Customer No,name\nAB 77,Runa Osk\nCD 912,Ola Berg\n")
    response = submit_form(client, response, "update", key_0="None", type_0_1="Nickname")
    proposed_type = get_form(response).fields["type.0.0"]
    assert proposed_type != "ignore"
    response = submit_form(client, response, "update", type_0_0="Website")
    values = dict(get_form(response).form_values()) | {"key.0": "0", "type.0.0": proposed_type, "action": "confirm"}
    client.post(response.url, data=values)
    assert read_config(workspace, "matchers", "a")["fields"] == {"Customer No": proposed_type, "name": "nickname"}


def test_column_is_lined_up_with_one_that_was_displaced(client):
    response = upload_files(client, a_csv=CRM, b_csv=SHOP)
    response = submit_form(client, response, "update", field_0_3="Email")
    fields = get_form(submit_form(client, response, "update", field_1_2="email")).fields
    assert fields["field.0.3"] == fields["field.1.0"] != fields["field.0.2"] == fields["field.1.2"]


def test_conflicting_corrections_are_refused_and_stay_in_the_form(client, workspace):
    response = upload_files(client, a_csv=CRM, b_csv=SHOP)
    for labels, message in [
        ({"type_0_2": "Website", "type_1_0": "Category"}, "different types"),
        ({"field_1_1": "note", "field_1_2": "note"}, "both feed"),
    ]:
        refusal = submit_form(client, response, **labels)
        assert refusal.status_code == 400 and message in refusal.text
        for name, label in labels.items():
            assert get_form(refusal).inputs[name.replace("_", ".")].xpath("string(.//*[@selected])").startswith(label)
    assert list(workspace.store.workspace.sources) == ["crm"]
    submit_form(client, response, "update")
    assert submit_form(client, response).status_code == 409


def test_unreadable_files_are_corrected_without_another_upload(client, workspace):
    workbook = openpyxl.Workbook()
    for title in ("North", "South"):
        sheet = workbook.create_sheet(title)
        for row in (["id", "name", "city"], ["1", f"Runa {title}", "Oslo"], ["2", "Ola Berg", "Bergen"]):
            sheet.append(row)
    workbook.save(content := io.BytesIO())
    response = upload_files(client, a_csv=CYRILLIC, b_xlsx=content.getvalue(), c_csv=b"")
    alerts = [alert.text for alert in get_form(response).xpath(".//*[@role='alert']")]
    assert "ambiguous" in alerts[0] and "which sheet" in alerts[1] and alerts[2] == "The file is empty."
    response = submit_form(client, response)
    assert response.status_code == 400
    response = submit_form(client, response, encoding_0="Cyrillic (cp1251)", sheet_1="South")
    assert "Иван Петров" in response.text and "Runa South" in response.text
    response = client.post(response.url, data=dict(get_form(response).form_values()) | {"remove": "2"})
    submit_form(client, response)
    assert read_config(workspace, "sources", "a") == {"key": ["id"], "read": {"encoding": "cp1251"}}
    assert read_config(workspace, "sources", "b") == {"key": ["id"], "read": {"sheet": "South"}}
    assert read_config(workspace, "matchers", "a") == {"sources": ["a", "b"]}


def test_unsupported_suffix_is_refused_and_leaves_no_file(client, workspace):
    response = upload_files(client, a_csv=CRM, b_exe=b"MZ")
    assert response.status_code == 400 and "reads files that end in" in response.text
    assert not list_upload_directories(workspace)


def test_only_the_uploader_can_open_or_cancel(create_client, workspace):
    uploader, admin = create_client("runa"), create_client("boss", is_admin=True)
    response = upload_files(uploader, a_csv=CRM)
    assert admin.get(response.url).status_code == submit_form(admin, response, "cancel").status_code == 404
    assert list_upload_directories(workspace)
    submit_form(uploader, response, "cancel")
    assert not list_upload_directories(workspace)


def test_erasure_deletes_waiting_files(client, workspace):
    workspace.run_pipeline("id,name\n1,Runa Osk\n2,Ola Berg\n")
    response = upload_files(client, a_csv=CRM)
    forget(workspace.store, ["crm:1"])
    assert not list_upload_directories(workspace)
    assert client.get(response.url).status_code == 404


def test_idle_files_are_deleted_without_a_request(client, workspace):
    upload_files(client, a_csv=CRM)
    (idle_directory,) = list_upload_directories(workspace)
    os.utime(idle_directory, (0, 0))
    recent_response = upload_files(client, b_csv=SHOP)
    with client:
        deadline = time.monotonic() + 10
        while idle_directory.exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
    assert client.get(recent_response.url).status_code == 200


def test_every_semantic_type_has_a_label():
    assert sorted(name for labels in TYPE_LABELS.values() for name in labels) == sorted(get_args(SemanticType))
