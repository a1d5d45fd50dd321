"""Entity ids and decisions when records return, keys are reused and backups are restored."""

import shutil

import polars as pl
import pytest

from linkr_dagster.administration import operations
from linkr_dagster.administration.rollback import roll_back_run
from linkr_dagster.clustering.ids import parse_id
from linkr_dagster.ingestion.holds import release_holds, withdraw_batch
from linkr_dagster.planning.erasure import forget
from linkr_dagster.resolution import suspensions
from linkr_dagster.resolution.changes import read_changes_since
from linkr_dagster.store.maintenance.backups import create_backup
from tests.workspaces import WorkspaceDriver

HEADER = "id,first_name,last_name,dob,street,city,email,phone,gone\n"
PEOPLE = {
    "001": "Runa,Oskarsen,1971-08-27,12 Oak Street,Leeds,runa.osk@example.org,555-201-3344,",
    "002": "Runa,Oskarsen,1971-08-27,12 Oak St,Leeds,runa.osk@example.org,,",
    "003": "Tom,Berg,1980-01-15,9 Elm Road,York,tom.berg@example.org,555-777-1212,",
    "004": "Thomas,Berg,1980-01-15,9 Elm Rd,York,tom.berg@example.org,555-777-1212,",
    "005": "Mia,Quill,1992-03-14,4 Ash Lane,Hull,mia.q@example.org,555-303-9090,",
    "006": "Zed,Vantongeren,1966-11-23,77 Birch Way,Bath,zedv@example.org,555-818-2626,",
}
NEWCOMER = "Ingrid,Falkner,1955-02-09,31 Mill Close,Ely,ifalkner@example.net,555-640-1188,"
OTHER_NEWCOMER = "Pavel,Dobrev,1988-06-30,8 Quay Side,Wells,pdobrev@example.net,555-472-9031,"
DELETION = ",,,,,,,yes"


def run_rows(workspace, rows, **options):
    """Apply `rows`, releasing the batch if the guard holds it."""
    workspace.add_inbox_file(HEADER + "".join(f"{key},{values}\n" for key, values in rows.items()))
    workspace.stage_inbox()
    store = workspace.store
    if (batch := store.batches.list_batches("crm")[-1]).id in store.batches.get_holds("people"):
        release_holds(store, batch)
    return workspace.run_pipeline(**options)


def read_ids(workspace):
    return dict(workspace.get_clusters()[["id", "entity_id"]].iter_rows())


def read_entity(workspace, key):
    return workspace.create_steward().entity(f"crm:{key}")


@pytest.fixture
def loaded_workspace(workspace):
    workspace.write_source("crm", key="id", deleted_flag="gone")
    run_rows(workspace, PEOPLE)
    return workspace


@pytest.fixture
def decided_workspace(loaded_workspace):
    steward = loaded_workspace.create_steward()
    steward.make_master("crm:001")
    steward.override("crm:001", "phone", "555-000-1111")
    steward.confirm("crm:001")
    return loaded_workspace


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_new_holder_of_a_key_inherits_nothing(decided_workspace, is_deleted_first):
    workspace, original_ids = decided_workspace, read_ids(decided_workspace)
    if is_deleted_first:
        run_rows(workspace, {"001": DELETION})
    run_rows(workspace, {"001": NEWCOMER}, preview=True)
    assert not workspace.create_steward().history(kind="suspend")
    workspace.run_pipeline()
    newcomer, first_person = read_entity(workspace, "001"), read_entity(workspace, "002")
    assert (newcomer.status, newcomer.record_count, newcomer.golden["phone"]) == ("recheck", 1, "555-640-1188")
    assert newcomer.id not in original_ids.values()
    assert "crm:001 now describes someone else" in newcomer.notices[0]
    assert (first_person.id, first_person.status) == (original_ids["002"], "confirmed")
    assert first_person.golden["first_name"] == "Runa"
    assert [action.author for action in workspace.create_steward().history("crm:001", kind="suspend")] == ["linkr"]

    workspace.create_steward().confirm("crm:001")
    workspace.create_steward().override("crm:001", "phone", "555-000-2222")
    assert [read_entity(workspace, key).status for key in ("001", "002")] == ["confirmed", "confirmed"]
    assert read_entity(workspace, "001").notices == ()


@pytest.mark.parametrize("remedy", ["corrected file", "withdraw", "rollback"])
def test_decisions_apply_again_when_the_first_holder_returns(decided_workspace, remedy):
    workspace, expected = decided_workspace, read_entity(decided_workspace, "001")
    run_rows(workspace, {"001": NEWCOMER})
    workspace.create_steward().override("crm:001", "city", "Brae")
    workspace.create_steward().decide(("crm:001", "crm:002", "not-duplicates"))
    if remedy == "corrected file":
        run_rows(workspace, {"001": PEOPLE["001"]})
    elif remedy == "withdraw":
        withdraw_batch(workspace.store, max(workspace.head.manifest.batch_ids))
        workspace.run_pipeline()
    else:
        roll_back_run(workspace.store, "people")
    assert read_entity(workspace, "001") == expected


def test_undoing_a_suspension_means_the_same_person(decided_workspace):
    run_rows(decided_workspace, {"001": NEWCOMER})
    steward = decided_workspace.create_steward()
    steward.undo(steward.history(kind="suspend")[0].id)
    entity = read_entity(decided_workspace, "001")
    assert (entity.notices, entity.record_count, entity.golden["phone"]) == ((), 2, "555-000-1111")


def test_only_decided_records_are_flagged_among_many_reused_keys(decided_workspace, monkeypatch):
    monkeypatch.setattr(suspensions, "_MAX_FLAGGED_KEYS", 1)
    run_rows(decided_workspace, {"001": NEWCOMER, "005": OTHER_NEWCOMER})
    assert [read_entity(decided_workspace, key).status for key in ("001", "005")] == ["recheck", None]


def test_records_that_a_short_snapshot_dropped_regain_their_ids(workspace):
    workspace.write_source("crm", key="id", mode="snapshot")
    run_rows(workspace, PEOPLE)
    original_ids = read_ids(workspace)
    run_rows(workspace, {key: PEOPLE[key] for key in ("002", "003", "004", "006")})
    assert read_ids(workspace).keys() == {"002", "003", "004", "006"}
    run_rows(workspace, PEOPLE | {"005": PEOPLE["005"].replace("Hull", "Ely")})
    assert read_ids(workspace) == original_ids
    changes = read_changes_since(workspace.store.get_results("people"))
    assert dict(changes[["entity_id", "change"]].rows()) == {
        original_ids["001"]: "changed",
        original_ids["005"]: "created",
    }


def test_returning_id_absorbs_a_younger_one_and_never_passes_to_another_person(loaded_workspace):
    workspace, original_ids = loaded_workspace, read_ids(loaded_workspace)
    run_rows(workspace, {"005": DELETION, "006": DELETION})
    run_rows(workspace, {"007": PEOPLE["005"], "006": NEWCOMER})
    interim_ids = read_ids(workspace)
    assert {interim_ids["006"], interim_ids["007"]}.isdisjoint(original_ids.values())
    run_rows(workspace, {"005": PEOPLE["005"]})
    assert workspace.create_steward().entity(interim_ids["007"]).id == original_ids["005"]
    changes = read_changes_since(workspace.store.get_results("people"))
    assert changes["change"].to_list() == ["created", "merged"]


@pytest.mark.parametrize("remedy", ["withdraw", "rollback"])
def test_released_records_regain_their_ids(loaded_workspace, remedy):
    workspace = loaded_workspace
    run_rows(workspace, {"007": NEWCOMER})
    original_ids = read_ids(workspace)
    if remedy == "withdraw":
        withdraw_batch(workspace.store, max(workspace.head.manifest.batch_ids))
        workspace.run_pipeline()
    else:
        roll_back_run(workspace.store, "people")
    assert "007" not in read_ids(workspace)
    release_holds(workspace.store, workspace.store.batches.list_batches("crm")[-1])
    workspace.run_pipeline()
    assert read_ids(workspace) == original_ids


@pytest.mark.parametrize("is_opened_before_copy", [False, True])
def test_restored_backups_issue_ids_of_their_own(loaded_workspace, tmp_path_factory, is_opened_before_copy):
    directory, original_ids = tmp_path_factory.mktemp("restores"), read_ids(loaded_workspace)
    create_backup(loaded_workspace.store, directory / "backup")
    if is_opened_before_copy:
        WorkspaceDriver(directory / "backup").store.close()
    restores = [WorkspaceDriver(shutil.copytree(directory / "backup", directory / name)) for name in ("a", "b")]
    new_ids = set()
    for workspace in (loaded_workspace, *restores):
        run_rows(workspace, {"007": NEWCOMER})
        run_rows(workspace, {"008": OTHER_NEWCOMER})
        ids = read_ids(workspace)
        assert original_ids.items() <= ids.items()
        assert max(map(parse_id, original_ids.values())) < parse_id(ids["007"]) < parse_id(ids["008"])
        new_ids |= {ids["007"], ids["008"]}
    assert len(new_ids) == 6


def test_outgrown_model_is_retrained_at_any_size(workspace, people):
    copies = range(10_470 // len(people) + 1)
    rows = pl.concat(people.with_columns(pl.format("{}-{}", "id", pl.lit(index))) for index in copies)
    workspace.run_pipeline(rows[:30])
    workspace.run_pipeline(rows[30:10_460])
    manifest = workspace.head.manifest
    assert manifest.training_record_count == 10_460
    workspace.run_pipeline(rows[10_460:10_470])
    assert workspace.head.manifest.model == manifest.model


def test_erasure_reaches_former_records(decided_workspace):
    workspace, original_ids = decided_workspace, read_ids(decided_workspace)
    run_rows(workspace, {"005": NEWCOMER, "006": DELETION, "003": DELETION, "004": DELETION})
    forget(workspace.store, ["crm:005", "crm:006"])
    assert set(workspace.head["former_records"].scan_rows()["linkr:key"]) == {"003", "004"}
    for path in workspace.head.directory.glob("*.parquet"):
        text = str(pl.read_parquet(path).rows()).lower()
        assert "vantongeren" not in text
        assert "quill" not in text
    run_rows(workspace, {"003": PEOPLE["003"]})
    assert read_ids(workspace)["003"] == original_ids["003"]


def test_former_records_follow_a_renamed_source_and_end_with_it(loaded_workspace):
    workspace, original_ids = loaded_workspace, read_ids(loaded_workspace)
    run_rows(workspace, {"005": DELETION, "006": DELETION})
    operations.rename_config(workspace.store, "source", "crm", "till")
    workspace.run_pipeline(f"{HEADER}005,{PEOPLE['005']}\n", "till")
    assert read_ids(workspace)["005"] == original_ids["005"]
    workspace.write_source("shop", key="id")
    workspace.write_matcher(sources=["shop"])
    workspace.run_pipeline(f"{HEADER}001,{NEWCOMER}\n", "shop")
    assert workspace.head["former_records"].scan_rows().is_empty()
