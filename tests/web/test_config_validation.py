"""Preview, Publish, `linkr check` and a run accept and reject the same configurations."""

import sqlite3
from contextlib import closing

import pytest

from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.defs.config_errors import validate_schedules
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.extraction import extract_source
from linkr_dagster.ingestion.profiles import run_profile
from linkr_dagster.ingestion.standardized_tables import refresh_standardized_table
from linkr_dagster.resolution.published_tables import get_content_state, read_content
from linkr_dagster.transfers.delivery import deliver_target
from tests.web.test_editors import MATCHER, ROWS, EditorDriver

GOLDEN_TARGET = "matcher: people\nfile: out.csv\n"
# The kind, the name, the YAML, and a fragment of the expected error message.
INVALID_CONFIGS = [
    ("source", "crm", "key: [given_name]", "cannot change"),
    ("source", "crm", "key: [id]\ncolumns: [id, emial]", "'emial'"),
    ("source", "crm", "key: [id]\nchanged_at: modified", "'modified'"),
    ("source", "crm", "key: [id]\ndeleted_flag: removed", "'removed'"),
    ("source", "added", "key: [number]\ndatabase: {connection: shop, table: buyers}", "'number'"),
    ("source", "added", "key: [town]\ndatabase: {connection: shop, table: buyers}", "is repeated"),
    ("source", "added", "database: {connection: shop, table: sellers}", "sellers"),
    ("source", "added", "matcher: people\ncolumns: [emial]", "'emial'"),
    ("matcher", "people", MATCHER.replace("email", "emial"), "'emial'"),
    ("matcher", "people", MATCHER + "align: {crm: {emial: mail}}", "'emial'"),
    ("matcher", "people", MATCHER + "schedule: nightly", "cron"),
    ("matcher", "people", "sources: [crm]\ntemplate: address", "needs a street"),
    ("standardization", "added", "source: crm\ncolumns: [{name: clean, field: emial}]", "'emial'"),
    ("standardization", "added", "source: crm\ncolumns: [{name: email, field: email}]", "already has a column"),
    ("target", "added", GOLDEN_TARGET + "columns: [emial]", "'emial'"),
    ("target", "added", GOLDEN_TARGET + "columns: [{name: email, type: integer}]", "must be an integer"),
    ("target", "added", "source: crm\nfile: notes.csv", "did not make it"),
    ("target", "added", "source: crm\ndatabase: {table: t}\nmode: upsert\nkey: [emial]", "'emial'"),
    ("target", "added", "source: crm\ndatabase: {table: t}\nmode: upsert\nkey: [email]", "never repeats"),
    ("profile", "added", "database: {connection: shop, table: sellers}", "sellers"),
    ("connection", "added", "kind: postgresql", "database"),
    ("suite", "added", "expectations: [{type: expect_nothing}]", "expect_nothing"),
    ("domain", "added", "base: adress", "'adress'"),
    ("dictionary", "added", "synonym: {}", "'synonym'"),
]


def run_config(workspace, kind, name):
    """Call the functions that the Dagster assets of the configuration call."""
    store = workspace.store
    validate_schedules(store.workspace).raise_first_error()
    if kind == "source" and (source := store.workspace.get_source(name)).is_pulled:
        state = get_content_state(store, source) if source.is_derived else None
        extract_source(store, name, state, lambda: read_content(store, source).table)
    if kind == "suite":
        workspace.write_source("checked", expectations=[name])
        workspace.add_inbox_file(ROWS, "checked")
    run_functions = {
        "standardization": refresh_standardized_table,
        "target": deliver_target,
        "profile": run_profile,
    }
    if kind in run_functions:
        run_functions[kind](store, name)
    else:
        workspace.run_pipeline()


def submit_yaml(client, kind, name, text, action):
    plural = KINDS[kind].plural
    form = EditorDriver(client, f"/new/{plural}" if name == "added" else f"/{plural}/{name}/edit")
    return form.submit_action(action, view="yaml", text=text, name=name)


@pytest.fixture
def published_workspace(workspace):
    workspace.write_file("assets/matchers/people.yaml", MATCHER)
    workspace.run_pipeline(ROWS)
    return workspace


def test_every_entry_point_rejects_each_invalid_config(client, published_workspace, linkr, subtests):
    workspace = published_workspace
    with closing(sqlite3.connect(workspace.root / "shop.db")) as database:
        database.executescript("create table buyers (no, town); insert into buyers values (1, 'Oslo'), (2, 'Oslo')")
    workspace.write_file("resources/connections/shop.yaml", "kind: sqlite\ndatabase: shop.db\n")
    workspace.write_file("notes.csv", "note\n")
    assert {kind for kind, *_ in INVALID_CONFIGS} == set(KINDS)
    for kind, name, text, expected_message in INVALID_CONFIGS:
        path = workspace.root / KINDS[kind].directory / f"{name}.yaml"
        original_text = path.read_text() if path.exists() else None
        with subtests.test(text):
            has_preview = kind in ("source", "matcher", "standardization", "target")
            for action in ("preview" if has_preview else "save", "publish"):
                form = submit_yaml(client, kind, name, text, action)
                assert form.status == 422, action
                assert expected_message in form.get_text("problem"), action
            assert (path.read_text() if path.exists() else None) == original_text
            workspace.write_file(path, text)
            assert expected_message in linkr("check", "-w", workspace.root, fails=True)
            with pytest.raises(LinkrError, match=expected_message):
                run_config(workspace, kind, name)
        if original_text is None:
            linkr("remove", kind, name, "--yes", "-w", workspace.root) if kind == "source" else path.unlink(True)
        else:
            path.write_text(original_text)
        for file in workspace.root.glob("assets/sources/checked.yaml"):
            file.unlink()


def test_every_entry_point_accepts_the_successor_column(client, published_workspace, linkr):
    text = GOLDEN_TARGET + "columns: [entity_id, successor_id]"
    assert submit_yaml(client, "target", "added", text, "preview").status == 200
    assert submit_yaml(client, "target", "added", text, "publish").status == 303
    assert "No errors" in linkr("check", "-w", published_workspace.root)
    run_config(published_workspace, "target", "added")


def test_a_date_order_that_only_a_late_row_determines_is_accepted(client, workspace, linkr):
    workspace.add_inbox_file("id,born\n" + "".join(f"{index},01/02/2000\n" for index in range(600)) + "x,25/02/2000\n")
    (workspace.root / "assets/matchers/people.yaml").unlink()
    text = "key: [id]\ncolumns: [id, {name: born, type: date}]"
    assert "2000-02-01" in submit_yaml(client, "source", "crm", text, "preview").get_text("panel-2")
    assert submit_yaml(client, "source", "crm", text, "publish").status == 303
    assert "No errors" in linkr("check", "-w", workspace.root)
    workspace.stage_inbox()


def test_dropping_a_column_that_a_dependent_reads_is_rejected(client, published_workspace):
    published_workspace.write_file("assets/targets/mail.yaml", "source: crm\nfile: mail.csv\ncolumns: [given_name]")
    form = submit_yaml(client, "source", "crm", "key: [id]\ncolumns: [id, email]", "publish")
    assert "would break the target 'mail'" in form.get_text("problem")
    assert submit_yaml(client, "source", "crm", "key: [id]\ncolumns: [id, email, given_name]", "publish").status == 303
