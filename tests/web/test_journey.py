"""From an empty workspace to a database target, in Chromium, against one `linkr up` with its daemon."""

import shutil
import time

import httpx
import openpyxl
import polars as pl
import sqlalchemy as sa
from playwright.sync_api import expect

from linkr_dagster.config.files import documents
from linkr_dagster.connectors.writers import write_table
from tests.servers import run_server

# Of both the source and the matcher.
NAME = "Our_customers"
TIMEOUT_SECONDS = 180


def wait_until(tab, predicate):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline, f"{predicate} was false for {TIMEOUT_SECONDS} seconds"
        tab.wait_for_timeout(200)


def find_duplicates(tab, rows, directory):
    """Run the quick start on `rows`, and return the URL of its job."""
    with (directory / "Our customers.xlsx").open("wb") as file:
        write_table(file, ".xlsx", rows)
    tab.get_by_role("link", name="Find duplicates in a file").click()
    tab.locator("input[type=file]").set_input_files(directory / "Our customers.xlsx")
    tab.get_by_role("button", name="Continue").click()
    tab.get_by_role("button", name="Find duplicates").click()
    expect(tab.get_by_role("progressbar")).to_be_visible()
    job_url = tab.url
    tab.get_by_role("link", name="Download golden records").wait_for()
    return job_url


def check_download(tab, directory):
    entity_count = int(tab.locator("dt:text('Golden records') + dd").inner_text())
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download golden records").click()
    download.value.save_as(directory / "golden.xlsx")
    cells = list(openpyxl.load_workbook(directory / "golden.xlsx").active.iter_rows(min_row=2))
    assert len(cells) == entity_count < 600
    assert {(row[-1].value, row[-1].data_type) for row in cells} == {("=1+1", "s")}


def check_dagster_ui(tab, server, job_url):
    def query_dagster(query):
        return httpx.post(f"{server.dagster}/graphql", json={"query": query}, timeout=60, trust_env=False).text

    tab.goto(job_url)
    run_id = tab.get_by_role("link", name="run ").first.get_attribute("href").rpartition("/")[2]
    assert "SUCCESS" in query_dagster('{runOrError(runId: "' + run_id + '") {... on Run {status}}}')
    wait_until(tab, lambda: NAME in query_dagster("{assetNodes {assetKey {path}}}"))


def upload_and_preview(tab, base_url, rows):
    tab.goto(f"{base_url}/sources/{NAME}")
    file = {"name": "more.csv", "mimeType": "text/csv", "buffer": rows.write_csv().encode()}
    tab.locator("input[type=file]").set_input_files(file)
    tab.get_by_role("button", name="Upload").click()
    tab.get_by_role("button", name="Discard").wait_for()
    expect(tab.get_by_role("heading", name="Examples")).to_be_visible()


def read_delivered_entity_ids(engine):
    """Return the entity id of each record in the target's table, by record key."""
    if not sa.inspect(engine).has_table("members"):
        return {}
    with engine.connect() as connection:
        return dict(connection.exec_driver_sql("select id, entity_id from members").all())


def test_upload_to_database_target(workspace, people, empty_tab, tmp_path, postgres):
    shutil.rmtree(workspace.root / "assets")
    (workspace.root / "assets").mkdir()
    rows, tab = people[:600].with_columns(note=pl.lit("=1+1")), empty_tab
    engine = sa.create_engine(postgres, poolclass=sa.NullPool)
    tab.set_default_timeout(TIMEOUT_SECONDS * 1000)
    tab.on("dialog", lambda dialog: dialog.accept())
    with run_server(workspace) as server:
        base_url = server.link.partition("/login")[0]
        tab.goto(server.link)
        job_url = find_duplicates(tab, rows, tmp_path)
        target = {"matcher": NAME, "content": "clusters", "database": {"connection": "db", "table": "members"}}
        workspace.write_file("resources/connections/db.yaml", documents.render_yaml({"kind": "url", "url": postgres}))
        workspace.write_file("assets/targets/members.yaml", documents.render_yaml(target))
        check_download(tab, tmp_path)
        check_dagster_ui(tab, server, job_url)

        # The sensor publishes a file that arrives after the upload, so it has also had its chance at the upload.
        upload_and_preview(tab, base_url, rows[0].with_columns(id=pl.lit("discarded")))
        workspace.add_inbox_file(rows[1].with_columns(id=pl.lit("dropped")), NAME)
        wait_until(tab, lambda: "dropped" in read_delivered_entity_ids(engine))
        assert "discarded" not in read_delivered_entity_ids(engine)
        tab.get_by_role("button", name="Discard").click()
        expect(tab.get_by_text("Discarded more.csv")).to_be_visible()

        upload_and_preview(tab, base_url, rows[0].with_columns(id=pl.lit("published")))
        tab.get_by_role("button", name="Publish", exact=True).click()
        wait_until(tab, lambda: "published" in read_delivered_entity_ids(engine))
        entity_ids = read_delivered_entity_ids(engine)
        assert entity_ids.keys() == {*rows["id"], "dropped", "published"}
        assert entity_ids["published"] == entity_ids["k0"]

        tab.goto(f"{base_url}/matchers/{NAME}/entities/{entity_ids['published']}")
        tab.locator(f"input[name=record][type=checkbox][value='{NAME}:published']").check()
        tab.get_by_role("button", name="Split off").click()
        wait_until(tab, lambda: (ids := read_delivered_entity_ids(engine))["published"] != ids["k0"])
