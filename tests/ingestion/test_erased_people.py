"""An erased person who arrives again under another key is held, and nobody else is."""

import shlex

import pytest
import sqlalchemy as sa

from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.holds import release_holds, withdraw_batch
from linkr_dagster.planning.erasure import forget
from linkr_dagster.store import schema
from linkr_dagster.store.hold_reasons import HoldCode
from linkr_dagster.store.maintenance.backups import create_backup
from tests.ingestion.histories import stage_file
from tests.workspaces import WorkspaceDriver

HEADER = "id,first_name,last_name,birth_date,street,email,phone\n"
PERSON = "Zoë Ann,Qorvath,1982-11-03,4 Xanthippe Road,zq@xylo.example,555-201-0147\n"
BYSTANDER = "Runa,Osk,1970-01-15,9 Mill Lane,runa@osk.example,555-388-2291\n"
NEWCOMER = "Joren,Vale,1991-06-21,71 High Street,joren@vale.example,555-774-9012\n"


def get_hold_details(workspace):
    return {
        batch_id: cause.detail
        for batch_id, reason in workspace.store.batches.get_holds().items()
        for cause in reason.causes
        if cause.code == HoldCode.ERASED_PERSON
    }


def erase_person(workspace):
    workspace.run_pipeline(f"{HEADER}1,{PERSON}2,{BYSTANDER}")
    forget(workspace.store, ["crm:1"])


def test_each_identifying_combination_is_held_in_another_source(workspace):
    erase_person(workspace)
    workspace.write_source("shop", key="ref")
    matching_rows = [
        "Someone Else,,,ZQ@Xylo.example,",
        "ZOE ANN QORVATH,03/11/1982,,,",
        '"Qorvath, Zoe",,,,+1 (555) 201 0147',
        'Dr. Zoe A. Qorvath,,"4 Xanthippe Rd., Uzzolo",,',
    ]
    other_rows = [
        "Zoe Qorvath,24/12/1955,18 Elm Street,zoe@other.example,555-640-1188",
        "Zoe Ann Qorvath,,,,",
        "Zoe Qorvath,,6 Xanthippe Road,,",
        "Milo Qorvath,03/11/1982,4 Xanthippe Road,milo@xylo.example,555-201-0147",
        "Zoe Beth Qorvath,,4 Xanthippe Road,,555-201-0147",
        "Qorvath,,4 Xanthippe Road,,555-201-0147",
        ",03/11/1982,4 Xanthippe Road,,555-201-0147",
    ]
    rows = "".join(f"s{index},{row}\n" for index, row in enumerate(matching_rows + other_rows))
    workspace.add_inbox_file(f"ref,full_name,dob,address,e-mail,mobile\n{rows}", "shop")
    workspace.stage_inbox()
    assert get_hold_details(workspace) == {2: "4 records, on lines 2, 3, 4, 5"}


def test_forget_erases_the_rows_that_status_names_and_admits_the_rest(any_workspace, linkr):
    workspace = any_workspace
    erase_person(workspace)
    workspace.run_pipeline(f"{HEADER}3,{NEWCOMER}77,{PERSON}78,{PERSON}")
    assert set(workspace.get_values("email")) == {"2"}
    assert "linkr forget crm:77 crm:78\n" in linkr("status", "-w", workspace.root)
    forget(workspace.store, ["crm:77"])
    assert get_hold_details(workspace) == {2: "1 record"}
    forget(workspace.store, ["crm:78"])
    workspace.run_pipeline()
    assert set(workspace.get_values("email")) == {"2", "3"}


def test_forget_does_not_lift_a_hold_with_another_cause(workspace):
    erase_person(workspace)
    workspace.run_pipeline(f"{HEADER[:-1]},note\n77,{PERSON[:-1]},x\n3,{NEWCOMER[:-1]},y\n")
    workspace.run_pipeline(f"{HEADER}77,{PERSON}")
    withdraw_batch(workspace.store, 3)
    forget(workspace.store, ["crm:77"])
    holds = workspace.store.batches.get_holds()
    assert (holds[2].codes, holds[3].codes) == ((HoldCode.COLUMNS_CHANGED,), (HoldCode.WITHDRAWN,))


def test_remaining_and_released_records_are_not_held_in_later_snapshots(workspace):
    workspace.write_source("crm", key="id", mode="snapshot")
    snapshot = f"{HEADER}1,{PERSON}2,{BYSTANDER}5,{PERSON}"
    workspace.run_pipeline(snapshot)
    forget(workspace.store, ["crm:1"])
    workspace.run_pipeline(f"{snapshot}3,{NEWCOMER}")
    assert get_hold_details(workspace) == {}
    workspace.run_pipeline(f"{snapshot}3,{NEWCOMER}77,{PERSON}")
    assert get_hold_details(workspace) == {3: "1 record, on line 6"}
    release_holds(workspace.store, "3")
    workspace.run_pipeline(f"{snapshot}3,{NEWCOMER}77,{PERSON.replace('4 Xanthippe', '8 Quay')}")
    assert set(workspace.get_values("email")) == {"2", "3", "5", "77"}
    assert get_hold_details(workspace) == {}


def test_an_edited_row_is_held_in_a_source_without_keys(workspace, linkr):
    workspace.write_source("crm", mode="snapshot")
    header = HEADER.removeprefix("id,")
    workspace.run_pipeline(header + PERSON + BYSTANDER)
    forget(workspace.store, [f"crm:{key}" for key, name in workspace.get_values("last_name").items() if name != "Osk"])
    workspace.run_pipeline(header + PERSON.replace("zq@", "zoe@") + BYSTANDER + NEWCOMER)
    assert get_hold_details(workspace) == {2: "1 record, on line 2"}
    (command,) = (line for line in linkr("status", "-w", workspace.root).splitlines() if line.startswith("  linkr "))
    linkr(*shlex.split(command)[1:], "-w", workspace.root)
    workspace.run_pipeline()
    assert set(workspace.get_values("last_name").values()) == {"Osk", "Vale"}


def test_a_birth_date_substitutes_for_a_missing_given_name(workspace):
    row = ",Qorvath,1982-11-03,4 Xanthippe Road,,555-201-0147\n"
    workspace.run_pipeline(f"{HEADER}1,{row}2,{BYSTANDER}")
    forget(workspace.store, ["crm:1"])
    workspace.run_pipeline(f"{HEADER}8,{row.replace('1982', '1950')}9,{row}")
    assert get_hold_details(workspace) == {2: "1 record, on line 3"}


def test_an_email_address_that_many_people_share_identifies_nobody(workspace):
    rows = "".join(f"{name},{name},Lund,,,zq@xylo.example,\n" for name in ("Ada", "Bruno", "Cleo"))
    workspace.run_pipeline(f"{HEADER}1,{PERSON}{rows}")
    forget(workspace.store, ["crm:1"])
    workspace.run_pipeline(f"{HEADER}8,Dara,Holt,1990-02-14,2 Quay Road,zq@xylo.example,555-640-1188\n9,{PERSON}")
    assert get_hold_details(workspace) == {2: "1 record, on line 3"}


def test_hashes_depend_on_the_secret_which_a_backup_includes(workspace, tmp_path):
    def read_hashes(driver):
        with driver.store.engine.connect() as connection:
            return {
                value
                for table in (schema.erasures, schema.erased_fingerprints)
                for row in connection.execute(sa.select(table.c.digest, table.c.bucket))
                for value in row
            }

    other_workspace = WorkspaceDriver(tmp_path / "other")
    for driver in (workspace, other_workspace):
        erase_person(driver)
    assert len(read_hashes(workspace) - read_hashes(other_workspace)) == len(read_hashes(workspace)) > 2

    create_backup(workspace.store, tmp_path / "backup")
    backup = WorkspaceDriver(tmp_path / "backup")
    backup.run_pipeline(f"{HEADER}1,{PERSON}77,{PERSON}")
    assert get_hold_details(backup) == {2: "1 record, on line 3"}

    (workspace.root / ".linkr/erasure.key").unlink()
    with pytest.raises(LinkrError, match=r"erasure\.key is missing"):
        workspace.run_pipeline(f"{HEADER}1,{PERSON}")


def test_without_erasures_no_row_is_examined(workspace, monkeypatch):
    monkeypatch.setattr(
        "linkr_dagster.ingestion.guard.erased_people._infer_types", lambda *_: pytest.fail("examined rows")
    )
    assert workspace.run_pipeline(f"{HEADER}1,{PERSON}")["records"] == 1


def test_rejected_rows_with_an_erased_identifier_are_redacted(workspace):
    header = "id,name,email,ssn\n"
    workspace.run_pipeline(
        f"{header}1,Zoe Qorvath,zq@xylo.example,536-22-8741\n2,Runa Osk,runa@osk.example,412-67-3390\n"
    )
    forget(workspace.store, ["crm:1"])
    rejected_rows = ",Zoe Q,ZQ@Xylo.example,\n,Zoe Q,,536228741\n7,Zoe zq@xylo.example,a,b,c,d\n,Ola Berg,ola@x.org,\n"
    valid_rows = "".join(f"{key},Name {key},name{key}@x.org,\n" for key in range(10, 60))
    workspace.add_inbox_file(header + valid_rows + rejected_rows)
    workspace.stage_inbox()
    batches = workspace.store.batches
    texts = batches.read_table(batches.list_batches("crm")[-1].loaded, "rejected")["text"].to_list()
    assert texts[:3] == [None] * 3 and "Ola Berg" in texts[3]


def test_status_never_recommends_erasing_the_key_of_another_person(workspace, linkr):
    erase_person(workspace)
    workspace.add_inbox_file(f"{HEADER}3,{NEWCOMER}2,{PERSON}77,{PERSON}", "crm")
    workspace.stage_inbox()
    output = " ".join(linkr("status", "-w", workspace.root).split())
    assert "linkr forget crm:77 Batch 2 has an erased person under crm:2," in output
    assert "how to keep that person erased" in output


def test_file_without_the_erased_person_discards_the_held_batch(workspace):
    erase_person(workspace)
    stage_file(workspace, f"{HEADER}3,{NEWCOMER}2,{PERSON}", "b.csv")
    assert not stage_file(workspace, f"{HEADER}3,{NEWCOMER}", "b.csv")
    assert workspace.store.batches.get_batch(2).status == "discarded"


def test_note_names_an_erased_key_as_the_cause_of_a_rejection(workspace):
    erase_person(workspace)
    stage_file(workspace, f"{HEADER}1,{PERSON}3,{NEWCOMER}")
    assert workspace.store.batches.get_batch(2).loaded.notes == ["Rejected 1 row whose key was erased on request."]
