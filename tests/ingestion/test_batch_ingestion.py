"""The records of a source after a sequence of files."""

import os

import polars as pl
import pytest

from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.arrivals import discover_files
from linkr_dagster.ingestion.holds import release_holds
from linkr_dagster.ingestion.staging import stage_batch
from linkr_dagster.planning.status import list_run_notes


def get_run_notes(workspace):
    return " ".join(list_run_notes(workspace.store, "people"))


def test_later_file_upserts_regardless_of_mtime_and_header_case(workspace):
    workspace.run_pipeline("id,name\n1,Runa\n2,Osk\n")
    os.utime(workspace.add_inbox_file("ID;Name\n2;Oskar\n3;Joren\n"), (1e9, 1e9))
    workspace.run_pipeline()
    assert workspace.get_values("name") == {"1": "Runa", "2": "Oskar", "3": "Joren"}
    assert workspace.run_pipeline()["version"] == 2


def test_restaging_old_batch_changes_nothing(workspace, people):
    workspace.run_pipeline(people.head(300))
    workspace.run_pipeline(people.head(1).with_columns(city=pl.lit("Brae")))
    before = workspace.get_clusters()
    stage_batch(workspace.store, 1)
    assert workspace.run_pipeline()["version"] == 2
    assert not any(
        workspace.run_pipeline(full=True)[kind] for kind in ("created", "merged", "split", "changed", "retired")
    )
    assert workspace.get_clusters().equals(before)
    assert workspace.get_values("city")["k0"] == "Brae"


def test_touched_or_renamed_file_is_not_reloaded(workspace):
    old_path = workspace.add_inbox_file("id,name\n1,Runa\n")
    workspace.run_pipeline()
    workspace.run_pipeline("id,name\n1,Rune\n")
    old_path.touch()
    workspace.run_pipeline()
    old_path.rename(old_path.with_name("renamed.csv"))
    workspace.run_pipeline()
    assert len(workspace.store.batches.list_batches()) == 2
    assert workspace.get_values("name") == {"1": "Rune"}


def test_overwritten_file_is_new_batch_even_with_earlier_content(workspace):
    for name in ("Runa", "Rune", "Runa"):
        workspace.add_inbox_file(f"id,name\n1,{name}\n", name="daily.csv")
        workspace.run_pipeline()
        assert workspace.get_values("name") == {"1": name}


def test_file_open_for_writing_is_deferred(workspace):
    path = workspace.add_inbox_file("")
    with path.open("w") as file:
        file.write("id,name\n1,Ru")
        file.flush()
        assert discover_files(workspace.store, "crm") == [path]
        file.write("na\n")
    assert discover_files(workspace.store, "crm", quiet_seconds=60) == [path]
    workspace.run_pipeline()
    assert len(workspace.store.batches.list_batches()) == 1
    assert workspace.get_values("name") == {"1": "Runa"}


def test_changed_at_takes_precedence_over_arrival_order(workspace):
    workspace.write_source("crm", key="id", changed_at="at", deleted_flag="gone")
    workspace.run_pipeline("id,name,at,gone\n1,Runa,2026-02-01,\n2,Osk,2026-02-01,no\n3,Joren,2026-01-01,\n")
    workspace.run_pipeline("id,name,at,gone\n2,Osk,2026-03-01,yes\n")
    workspace.run_pipeline(
        "id,name,at,gone\n1,Old,2026-01-01,\n2,Osk,2026-02-15,\n3,Jutta,2026-01-02,\n4,X,soon,\n5,Y,2026-01-01,?\n"
    )
    assert workspace.get_values("name") == {"1": "Runa", "3": "Jutta"}
    assert workspace.get_outcome().rejected_table["line"].to_list() == [5, 6]
    workspace.run_pipeline(full=True)
    assert workspace.get_values("name") == {"1": "Runa", "3": "Jutta"}


def test_snapshot_deletes_only_if_complete_and_within_max_deleted(workspace, people):
    workspace.write_source("crm", key="id", mode="snapshot")
    workspace.run_pipeline(people.head(100))
    assert workspace.run_pipeline(people.head(95))["records"] == 95
    assert workspace.run_pipeline(people.head(90).write_csv() + "k99" + ",x" * 20 + "\n")["records"] == 95
    assert "deletes nothing" in get_run_notes(workspace)
    assert workspace.run_pipeline(people.head(50))["records"] == 95
    assert "would delete 45 of 95" in get_run_notes(workspace)


def test_second_file_of_keyless_source_is_held_until_mode_is_set(workspace, people):
    rows = people.drop("id")
    workspace.write_source("crm")
    workspace.run_pipeline(rows.head(100))
    assert workspace.run_pipeline(rows.slice(5, 100))["records"] == 100
    assert "append or snapshot" in get_run_notes(workspace)
    workspace.write_source("crm", mode="append")
    assert workspace.run_pipeline()["records"] == 105
    workspace.write_source("crm", mode="snapshot")
    assert workspace.run_pipeline()["records"] == 100


def test_file_with_different_columns_is_held(workspace):
    workspace.run_pipeline("id,name,city\n1,Runa,Brae\n")
    workspace.run_pipeline("id,name,town\n1,Runa,Quill\n")
    assert "lacks city and adds town" in get_run_notes(workspace)
    assert workspace.get_values("city") == {"1": "Brae"}


def test_key_change_applies_to_files_removed_from_inbox(workspace):
    path = workspace.add_inbox_file("id,code,name\n1,a,Runa\n2,b,Osk\n")
    workspace.stage_inbox()
    path.unlink()
    workspace.write_source("crm", key="nothing")
    with pytest.raises(LinkrError, match="'nothing'"):
        workspace.run_pipeline()
    workspace.write_source("crm", key="code")
    workspace.run_pipeline()
    assert workspace.get_values("name") == {"a": "Runa", "b": "Osk"}


def test_key_change_is_rejected_after_publication(workspace):
    workspace.run_pipeline("id,code,name\n1,2,Runa\n2,1,Osk\n")
    workspace.create_steward().override("crm:1", "name", "Rune")
    before = workspace.store.batches.get_batch(1)
    workspace.write_source("crm", key="code")
    with pytest.raises(LinkrError, match=r"2 records and 1 decision .* `key: \[id\]`.* new source name"):
        workspace.run_pipeline()
    assert workspace.store.batches.get_batch(1) == before
    workspace.write_source("crm", key="id")
    assert workspace.run_pipeline()["version"] == 2
    assert workspace.get_values("name") == {"1": "Runa", "2": "Osk"}


def test_rotated_file_is_not_reloaded(workspace):
    path = workspace.add_inbox_file("id,name\n1,Runa\n", name="crm.csv")
    workspace.run_pipeline()
    for key in "23":
        workspace.run_pipeline(f"id,name\n1,Rune\n2,Oskar {key}\n")
        path.replace(path.with_name("crm_old.csv"))
        path.write_text(f"id,name\n{key},Osk\n")
        workspace.run_pipeline()
        assert workspace.get_values("name")["1"] == "Rune"
    assert workspace.get_values("name") == {"1": "Rune", "2": "Oskar 3", "3": "Osk"}
    assert len(workspace.store.batches.list_batches()) == 5


def test_pending_file_restaged_as_snapshot_is_checked_and_released_once(workspace, people):
    workspace.write_source("crm")
    workspace.run_pipeline(people.drop("id").head(10))
    workspace.run_pipeline(people.drop("id").slice(10, 1))
    workspace.write_source("crm", mode="snapshot")
    assert workspace.run_pipeline()["records"] == 10
    assert "would delete 10 of 10" in get_run_notes(workspace)
    release_holds(workspace.store, "2")
    workspace.write_source("crm", mode="snapshot", read={"encoding": "utf-8"})
    assert workspace.run_pipeline()["records"] == 1


def test_published_file_restaged_as_snapshot_retains_rows_and_deletes_on_release(workspace, people, linkr):
    workspace.run_pipeline(people.head(10))
    path = workspace.add_inbox_file(people.slice(9, 2).with_columns(city=pl.lit("Quillon")))
    workspace.run_pipeline()
    path.unlink()
    workspace.write_source("crm", key="id", mode="snapshot")
    assert workspace.run_pipeline()["records"] == 11
    assert workspace.get_values("city")["k9"] == "Quillon"
    assert "would delete 9 of 10" in get_run_notes(workspace)
    assert "deletions are held" in linkr("status", "-w", workspace.root)
    release_holds(workspace.store, "2")
    assert workspace.run_pipeline()["records"] == 2
    assert "held" not in get_run_notes(workspace)


def test_hold_reports_all_reasons(workspace):
    workspace.write_source("crm", key="id", mode="snapshot")
    workspace.run_pipeline("id,name\n1,Runa\n2,Osk\n")
    workspace.run_pipeline("id,name,city\n1,Runa,Brae\n")
    assert "adds city; as a snapshot it would delete 1 of 2" in get_run_notes(workspace)


def test_superseded_undated_row_is_reported(workspace):
    workspace.write_source("crm", key="id", changed_at="at", deleted_flag="gone")
    workspace.run_pipeline("id,name,at,gone\n1,Runa,2026-02-01,\n2,Osk,,\n")
    workspace.add_inbox_file("id,name,at,gone\n2,Oskar,,\n1,,,yes\n")
    workspace.run_pipeline("id,name,at,gone\n3,Joren,,\n")
    assert workspace.get_values("name") == {"1": "Runa", "2": "Oskar", "3": "Joren"}
    assert "1 row without effect, from line 3" in get_run_notes(workspace)


def test_small_workspace_retrains_when_data_doubles_or_source_is_added(workspace, people):
    workspace.run_pipeline(people.head(200))
    workspace.run_pipeline(people.slice(200, 100))
    assert workspace.head.manifest.training_record_count == 200
    workspace.run_pipeline(people.slice(300, 100))
    assert workspace.head.manifest.training_record_count == 400
    workspace.write_source("shop", key="id")
    workspace.write_matcher(sources=["crm", "shop"])
    workspace.run_pipeline(people.slice(400, 50).rename({"last_name": "Surname"}), "shop")
    assert workspace.head.manifest.training_record_count == 450
    assert workspace.head.resolved_config.columns == people.columns
    workspace.write_matcher(sources=["shop"])
    assert workspace.run_pipeline()["records"] == 50
