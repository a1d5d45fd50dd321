"""Preview, rollback, withdrawal and erasure."""

import json

import polars as pl
import pytest
import sqlalchemy as sa

from linkr_dagster.administration.rollback import roll_back_run
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.holds import release_holds, withdraw_batch
from linkr_dagster.planning.erasure import forget
from linkr_dagster.resolution.changes import read_changes_since
from linkr_dagster.store import schema
from linkr_dagster.store.bulk import segments
from linkr_dagster.store.maintenance import garbage_collection


def test_a_preview_shows_the_changes_and_publishes_nothing(workspace, people, linkr):
    workspace.run_pipeline(people.head(500))
    singleton_id = min(min(group) for group in workspace.get_groups() if len(group) == 1)
    workspace.add_inbox_file(
        pl.concat([people.filter(id=singleton_id).with_columns(city=pl.lit("Quillon")), people.slice(500, 40)])
    )
    output = linkr("run", "--preview", "-w", workspace.root)
    assert "Quillon" in output
    assert workspace.head.number == 1
    counts = output.split("preview: ")[1].split(".")[0]
    assert counts in linkr("run", "-w", workspace.root)


def test_rollback_restores_result_and_ids_keeps_decisions_and_holds_the_batch(any_workspace, people, linkr):
    workspace = any_workspace
    workspace.run_pipeline(people.head(500))
    before = workspace.get_clusters()
    workspace.run_pipeline(people.slice(500, 600))
    after = workspace.get_groups()
    assert workspace.head.manifest.training_record_count == 1100
    workspace.create_steward().override("crm:k1", "city", "Quillon")
    assert "linkr release 2" in linkr("rollback", "people", "-w", workspace.root)
    assert workspace.get_clusters().equals(before)
    assert workspace.head.manifest.training_record_count == 500
    assert workspace.create_steward().entity("crm:k1").golden["city"] == "Quillon"
    assert "retired" in read_changes_since(workspace.store.get_results("people"))["change"]
    assert workspace.run_pipeline()["records"] == 500
    with pytest.raises(LinkrError, match="first run"):
        roll_back_run(workspace.store, "people")
    linkr("release", "people", "-w", workspace.root)
    workspace.run_pipeline()
    assert workspace.get_groups() == after


def test_rollback_retains_an_id_created_by_a_later_action(workspace, people):
    workspace.run_pipeline(people.head(500))
    workspace.run_pipeline(people.slice(500, 1))
    record = workspace.get_clusters().filter(is_master=False)["id"][0]
    new_entity_id = workspace.create_steward().split(f"crm:{record}").entities[f"crm:{record}"]
    roll_back_run(workspace.store, "people")
    assert workspace.get_entity_id(record) == new_entity_id


@pytest.mark.parametrize("joins_entity", [False, True])
def test_rollback_leaves_an_id_with_the_master_that_a_steward_chose_since(workspace, people, joins_entity):
    workspace.run_pipeline(people.head(500))
    pair = min(sorted(group) for group in workspace.get_groups() if len(group) == 2)
    non_master, master = workspace.get_clusters().filter(pl.col("id").is_in(pair)).sort("is_master")["id"]
    workspace.run_pipeline(
        (people.filter(id=master) if joins_entity else people.slice(500, 1)).with_columns(id=pl.lit("new"))
    )
    workspace.create_steward().make_master(f"crm:{non_master}")
    workspace.create_steward().split(f"crm:{master}")
    before = [workspace.get_entity_id(key) for key in pair]
    roll_back_run(workspace.store, "people")
    assert [workspace.get_entity_id(key) for key in pair] == before


def test_rollback_lifts_a_withdrawal_for_its_matcher(workspace):
    workspace.write_matcher("others", sources=["crm"])
    workspace.run_pipeline("id,name\n1,Runa\n")
    workspace.run_pipeline("id,name\n2,Osk\n")
    withdraw_batch(workspace.store, 2)
    workspace.run_pipeline()
    roll_back_run(workspace.store, "people")
    assert workspace.run_pipeline()["records"] == 2
    assert workspace.store.batches.get_holds("others") == {2: "it was withdrawn"}


def test_undo_of_an_out_of_range_action_id_raises_linkr_error(workspace):
    workspace.run_pipeline("id,name\n1,Runa\n")
    with pytest.raises(LinkrError, match="has no action"):
        workspace.create_steward().undo(10**23)


def test_rollback_holds_the_settings_until_they_are_released(workspace, people):
    workspace.run_pipeline(people.head(300))
    before = workspace.get_groups()
    workspace.write_matcher(sources=["crm"], auto_merge=False)
    workspace.run_pipeline()
    roll_back_run(workspace.store, "people")
    workspace.run_pipeline()
    assert workspace.get_groups() == before
    release_holds(workspace.store, "people")
    workspace.run_pipeline()
    assert len(workspace.get_groups()) == 300


def test_withdrawing_a_batch_restores_older_values(workspace, linkr):
    workspace.run_pipeline("id,name\n1,Runa\n2,Osk\n")
    workspace.run_pipeline("id,name\n1,Wrong\n3,Wrong\n")
    workspace.run_pipeline("id,name\n2,Oskar\n")
    linkr("withdraw", "0002.csv", "-w", workspace.root)
    workspace.run_pipeline()
    assert workspace.get_values("name") == {"1": "Runa", "2": "Oskar"}
    assert "withdrawn" in linkr("status", "-w", workspace.root)
    release_holds(workspace.store, "2")
    workspace.run_pipeline()
    assert workspace.get_values("name") == {"1": "Wrong", "2": "Oskar", "3": "Wrong"}


def test_garbage_collection_retains_only_versions_needed_for_rollback(workspace, people, monkeypatch):
    monkeypatch.setattr(garbage_collection, "READER_SECONDS", 0)
    workspace.write_file("resources/store.yaml", "keep_runs: 2\n")
    workspace.run_pipeline(people.head(500))
    counts = []
    for start in range(500, 600, 10):
        workspace.run_pipeline(people.slice(start, 10))
        counts.append(len(list(workspace.head.directory.glob("*.parquet"))))
    assert max(counts[5:]) <= max(counts[:5]) + 5
    segments.open_segment.cache_clear()
    for records in (590, 580):
        roll_back_run(workspace.store, "people")
        assert len(workspace.get_clusters()) == records
    with pytest.raises(LinkrError, match="no longer kept"):
        roll_back_run(workspace.store, "people")


def dump_store_text(workspace):
    """Return the text of every file and table of the store, with Parquet files decompressed."""
    texts = []
    for path in (path for path in (workspace.root / ".linkr").rglob("*") if path.is_file()):
        texts.append(path.read_bytes().decode("latin-1"))
        if path.suffix == ".parquet":
            texts.append(json.dumps(pl.read_parquet(path).rows(), default=str))
    with workspace.store.engine.connect() as connection:
        texts += [str(connection.execute(sa.select(table)).all()) for table in schema.metadata.sorted_tables]
    return "".join(texts).lower()


def test_forget_leaves_no_trace_and_the_record_is_not_loaded_again(any_workspace, people, linkr, monkeypatch):
    workspace = any_workspace
    monkeypatch.setattr(segments, "MIN_MAPPED_ROWS", 50)
    erased_values = [
        "Zyxwulf",
        "Qorvath",
        "1902-11-13",
        "F",
        "4 Xanthippe Road",
        "Uzzolo",
        "99871",
        "zq@xylo.example",
        "5552010101",
    ]
    rows = pl.DataFrame([["key-xq1", *erased_values], ["key-xq2", *erased_values]], people.schema, orient="row")
    workspace.run_pipeline(pl.concat([rows, people.head(500)]))
    workspace.run_pipeline(
        rows.head(1).with_columns(city=pl.lit("Vrellick")).write_csv() + f"key-xq1,{erased_values[0]}{',x' * 12}\n"
    )
    withdraw_batch(workspace.store, 2)
    workspace.create_steward().merge("crm:key-xq1", "crm:k1", "crm:k2")
    workspace.create_steward().override("crm:key-xq1", "street", "Ythanwells")
    workspace.create_steward().override("crm:k3", "city", "Vrellick")
    workspace.add_inbox_file(people.slice(500, 10))
    workspace.stage_inbox()
    workspace.run_pipeline(preview=True)
    values = [
        "key-xq",
        "vrellick",
        "ythanwells",
        "xanthippe",
        *(cell.lower() for cell in erased_values if len(cell) > 5),
    ]
    assert all(value in dump_store_text(workspace) for value in values)

    output = linkr("forget", "crm:key-xq1", "-w", workspace.root)
    assert "0001.csv" in output
    assert "0002.csv" in output
    assert "0003.csv" not in output
    forget(workspace.store, ["crm:key-xq2", "crm:key-xq1"])
    text = dump_store_text(workspace)
    assert [value for value in values if value in text] == []
    assert workspace.get_entity_id("k1") == workspace.get_entity_id("k2")
    assert len(workspace.get_clusters()) == 500
    assert [action.kind for action in workspace.create_steward().history(limit=2)] == ["forget", "forget"]

    release_holds(workspace.store, "crm")
    assert workspace.run_pipeline(rows)["records"] == 510
    assert workspace.get_outcome().rejected_table["reason"].to_list().count("erased on request") == 6
    text = dump_store_text(workspace)
    assert [value for value in values if value in text] == []
    with pytest.raises(LinkrError, match="no record crm:nobody"):
        forget(workspace.store, ["crm:nobody"])


def test_a_snapshot_still_deletes_after_an_erasure(workspace, people):
    workspace.write_source("crm", key="id", mode="snapshot")
    paths = [workspace.add_inbox_file(people.head(20)), workspace.add_inbox_file(people.head(19))]
    workspace.run_pipeline()
    forget(workspace.store, ["crm:k1"])
    for path in paths:
        path.unlink()
    workspace.write_source("crm", key="id", mode="snapshot", read={"encoding": "utf-8"})
    assert workspace.run_pipeline()["records"] == 18


def test_forget_reaches_rejected_rows_retyped_values_and_unstaged_files(workspace):
    workspace.run_pipeline("id,name,city\n1,Zyxwulf,BRAE\n2,Osk,Brae\n3,Qorvath,Ely,surplus\n4,Joren,Ely,surplus\n")
    workspace.create_steward().override("crm:2", "name", " ZYXWULF")
    workspace.create_steward().override("crm:2", "city", "brae")
    failed_path = workspace.add_inbox_file("id,name,city\n1,Zyxwulf,Ely\n1,Zyxwulf,Ely\n")
    with pytest.raises(LinkrError, match="repeated"):
        workspace.stage_inbox()
    pending_path, unread_path = (
        workspace.add_inbox_file("id,name,city\n1,Zyxwulf,Ely\n"),
        workspace.add_inbox_file("name\nZyxwulf\n"),
    )
    workspace.add_inbox_file("id,name,city\n5,Jutta,Ely\n")
    assert [path.name for path in forget(workspace.store, ["crm:3"]).files] == ["0001.csv"]
    erasure_result = forget(workspace.store, ["crm:1"])
    assert (erasure_result.files[1:], erasure_result.unreadable_files) == ([failed_path, pending_path], [unread_path])
    text = dump_store_text(workspace)
    assert [value for value in ("zyxwulf", "qorvath", "joren") if value in text] == ["joren"]
    assert workspace.create_steward().entity("crm:2").golden["city"] == "brae"


def test_forget_names_the_earlier_versions_of_a_row_with_no_key(workspace, linkr):
    workspace.write_source("crm", mode="snapshot", max_deleted=1)
    ids = []
    for rows in ("Zyxwulf,Ely\nJoren,Brae\n", "Zyxwulf,Brae\n"):
        workspace.run_pipeline(f"name,city\n{rows}Osk,Brae\n")
        ids += [f"crm:{key}" for key, name in workspace.get_values("name").items() if name == "Zyxwulf"]
    assert f"linkr forget {ids[0]}\n" in linkr("forget", ids[1], "-w", workspace.root)
    forget(workspace.store, ids[:1])
    assert "zyxwulf" not in dump_store_text(workspace)
