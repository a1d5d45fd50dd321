"""The batches that the guard holds, and those that it must not."""

import random
from datetime import date, timedelta

import polars as pl
import pytest

from linkr_dagster.ingestion.holds import release_holds, withdraw_batch
from linkr_dagster.planning.status import list_batch_states, list_run_notes
from linkr_dagster.store.hold_reasons import HoldCode
from tests.ingestion.histories import (
    CITIES,
    generate_name,
    generate_people,
    generate_person,
    read_current_values,
    set_value,
    stage_file,
)

PEOPLE = generate_people(6)


def clear_emails(rows, placeholder=None):
    return rows.with_columns(email=pl.lit(placeholder, pl.String))


def strip_zeros(rows):
    return rows.with_columns(pl.col("id").str.strip_chars_start("0"))


def shift_keys(rows):
    return rows.with_columns(pl.col("id").shift(1, fill_value=pl.col("id").last()))


@pytest.mark.parametrize("placeholder", [None, " ", "#N/A", "NULL", "-", "0", "redacted"])
def test_blanked_column_is_held_without_revealing_values(workspace, placeholder):
    stage_file(workspace, PEOPLE)
    hold = stage_file(workspace, clear_emails(PEOPLE, placeholder))
    assert hold == "it would blank email (filled in 6 of 6 compared records, now 0)"


def test_blanked_column_is_held_in_keyless_snapshot(workspace):
    workspace.write_source("crm", mode="snapshot", max_deleted=1)
    stage_file(workspace, PEOPLE.drop("id"))
    assert stage_file(workspace, clear_emails(PEOPLE.drop("id"))).codes == (HoldCode.COLUMN_BLANKED,)


def test_blanks_in_new_records_tombstones_and_single_edits_pass(workspace):
    workspace.write_source("crm", key="id", deleted_flag="gone")
    stage_file(workspace, PEOPLE.with_columns(gone=pl.lit("no")))
    rows = clear_emails(generate_people(12)).with_columns(gone=pl.lit("no"))
    assert not stage_file(workspace, rows.tail(6))
    assert not stage_file(workspace, rows.head(1))
    assert not stage_file(workspace, rows.head(6).with_columns(gone=pl.lit("yes")))


def test_held_batch_is_not_the_baseline_until_it_is_released(workspace):
    stage_file(workspace, PEOPLE)
    assert stage_file(workspace, clear_emails(PEOPLE))
    assert stage_file(workspace, set_value(clear_emails(PEOPLE), 0, "city", "Ness"))
    release_holds(workspace.store, "3")
    assert not stage_file(workspace, set_value(clear_emails(PEOPLE), 1, "city", "Ness"))


def test_release_survives_restaging(workspace, linkr):
    stage_file(workspace, PEOPLE)
    stage_file(workspace, clear_emails(PEOPLE))
    assert "would blank email" in linkr("status", "-w", workspace.root)
    linkr("release", "2", "-w", workspace.root)
    workspace.write_source("crm", key="id", mode="snapshot", read={"encoding": "utf-8"})
    workspace.stage_inbox()
    assert set(read_current_values(workspace, "email").values()) == {None}


@pytest.mark.parametrize(
    "copy",
    [PEOPLE.write_csv(), PEOPLE.reverse().write_csv(line_terminator="\r\n", separator=";")],
    ids=["identical", "resaved"],
)
def test_copy_of_older_file_is_held_if_it_would_undo_changes(workspace, copy):
    stage_file(workspace, PEOPLE)
    assert not stage_file(workspace, copy)
    stage_file(workspace, set_value(PEOPLE, 0, "city", "Ness").head(1))
    for _ in range(2):
        assert stage_file(workspace, copy) == (
            "it repeats batch 2, and would undo later changes to 1 record. Either it is a stray copy, or the values "
            "really changed back. If each file is a full export, set the source's `mode: snapshot`"
        )
    assert read_current_values(workspace, "city")["000001"] == "Ness"


def test_copy_of_withdrawn_file_is_held(workspace):
    stage_file(workspace, PEOPLE)
    withdraw_batch(workspace.store, 1)
    assert stage_file(workspace, PEOPLE.reverse()) == "it repeats the 6 rows of batch 1, which is held"


@pytest.mark.parametrize(("mode", "row_count"), [("append", 1), ("snapshot", 6)])
def test_one_record_may_return_to_its_earlier_state(workspace, mode, row_count):
    workspace.write_source("crm", key="id", mode=mode)
    stage_file(workspace, PEOPLE)
    for city in ("Ness", "Wick", "Ness", "Wick"):
        assert not stage_file(workspace, set_value(PEOPLE, 0, "city", city).head(row_count))
        assert read_current_values(workspace, "city")["000001"] == city


def test_stale_snapshot_is_held(workspace):
    workspace.write_source("crm", key="id", mode="snapshot")
    stage_file(workspace, PEOPLE)
    stage_file(workspace, set_value(set_value(PEOPLE, 0, "city", "Ness"), 1, "city", "Wick"))
    assert stage_file(workspace, PEOPLE).codes == (HoldCode.REPEATED_CONTENT,)


def test_keys_without_leading_zeros_or_in_another_case_are_held(workspace):
    rows = PEOPLE.with_columns(pl.col("id") + "Ab")
    stage_file(workspace, rows)
    assert ": 6 keys equal a known key except for leading zeros" in stage_file(workspace, strip_zeros(rows))
    assert "letter case" in stage_file(workspace, rows.with_columns(pl.col("id").str.to_uppercase()))


def test_composite_key_without_leading_zeros_is_held(workspace):
    workspace.write_source("crm", key=["city", "id"])
    stage_file(workspace, PEOPLE)
    assert stage_file(workspace, strip_zeros(PEOPLE)).codes == (HoldCode.KEYS_REFORMATTED,)


def test_different_records_with_keys_in_another_case_pass(workspace):
    stage_file(workspace, PEOPLE.with_columns(pl.col("id") + "Ab"))
    assert not stage_file(workspace, generate_people(6, seed=1).with_columns(pl.col("id") + "AB"))
    assert len(read_current_values(workspace, "city")) == 12


def test_many_reassigned_keys_are_held_but_one_passes(workspace):
    stage_file(workspace, PEOPLE)
    assert stage_file(workspace, shift_keys(PEOPLE)) == "6 of 6 compared keys now describe someone or something else"
    assert not stage_file(workspace, pl.concat([generate_people(1, seed=1), PEOPLE.tail(5)]))
    (note,) = workspace.store.batches.get_batch(3).loaded.notes
    assert note.startswith("The key on line 2 describes someone")
    assert "flagged `recheck`" in note


def test_defects_are_found_in_a_sample_of_a_large_source(workspace):
    rows = pl.concat([generate_people(1001)] * 120).with_columns(id=pl.int_range(pl.len()).cast(pl.String).str.zfill(7))
    stage_file(workspace, rows)
    delta = rows.gather_every(100)
    assert stage_file(workspace, clear_emails(delta)).codes == (HoldCode.COLUMN_BLANKED,)
    assert stage_file(workspace, strip_zeros(delta)).codes == (HoldCode.KEYS_REFORMATTED,)
    assert stage_file(workspace, shift_keys(delta)).codes == (HoldCode.KEYS_REASSIGNED,)
    workspace.write_source("crm", key="id", mode="snapshot")
    assert stage_file(workspace, rows.head(107_000)) == "as a snapshot it would delete 13,120 of 120,120 records"
    assert not stage_file(workspace, rows.head(119_000))


@pytest.mark.parametrize("mode", ["append", "snapshot"])
@pytest.mark.parametrize("row_count", [6, 1500])
def test_month_of_ordinary_files_is_never_held(workspace, mode, row_count):
    rng = random.Random(row_count)
    workspace.write_source("crm", key="id", mode=mode)
    people, next_number = {}, 1
    for day in range(31):
        today = str(date(2026, 3, 1) + timedelta(day))
        changed_keys = rng.sample(sorted(people), min(len(people), rng.randint(1, 3 + row_count // 10)))
        for key in changed_keys:
            person = people[key]
            person |= {"balance": rng.choice(["0.00", f"{rng.random() * 900:.2f}"]), "last_login": today}
            person |= rng.choice(
                [
                    {},
                    {"city": rng.choice(CITIES), "phone": generate_person(rng, 0)["phone"]},
                    {"last_name": (name := generate_name(rng)), "email": f"{name}@example.com"},
                    {"note": None if person["note"] else "call back"},
                ]
            )
        if mode == "snapshot" and len(people) > 10:
            del people[rng.choice(sorted(people.keys() - set(changed_keys)))]
        for _ in range(rng.randint(0, 1 + row_count // 100) if day else row_count):
            person = generate_person(rng, next_number) | {"balance": "10.00", "last_login": today, "note": None}
            people[person["id"]], next_number = person, next_number + 1
            changed_keys.append(person["id"])
        rows = [people[key] for key in (people if mode == "snapshot" else changed_keys)]
        assert not stage_file(workspace, pl.DataFrame(rows, dict.fromkeys(rows[0], pl.String))), today
    assert read_current_values(workspace, "last_name") == {key: person["last_name"] for key, person in people.items()}


def test_snapshot_that_repairs_a_short_one_passes(workspace):
    workspace.write_source("crm", key="id", mode="snapshot", max_deleted=1)
    for rows in (PEOPLE, PEOPLE.head(3), PEOPLE):
        assert not stage_file(workspace, rows)
    assert len(read_current_values(workspace, "city")) == 6


def test_old_snapshot_that_undoes_flagged_deletions_is_held(workspace):
    workspace.write_source("crm", key="id", mode="snapshot", deleted_flag="gone")
    rows = PEOPLE.with_columns(gone=pl.lit("no"))
    stage_file(workspace, rows)
    stage_file(workspace, set_value(set_value(rows, 0, "gone", "yes"), 1, "gone", "yes"))
    assert stage_file(workspace, rows).codes == (HoldCode.REPEATED_CONTENT,)


def test_one_record_may_change_back_in_an_overwritten_export(workspace):
    stage_file(workspace, PEOPLE)
    stage_file(workspace, set_value(PEOPLE, 0, "city", "Ness"), "export.csv")
    assert not stage_file(workspace, PEOPLE, "export.csv")
    assert read_current_values(workspace, "city")["000001"] == PEOPLE["city"][0]


def test_two_row_delta_with_a_blank_column_is_held(workspace):
    stage_file(workspace, PEOPLE)
    assert stage_file(workspace, clear_emails(PEOPLE.head(2))).codes == (HoldCode.COLUMN_BLANKED,)


@pytest.mark.parametrize("add_defect", [clear_emails, strip_zeros])
@pytest.mark.parametrize(
    ("mode", "name", "row_count", "expected"),
    [
        ("append", "b.csv", 6, "superseded"),
        ("append", "b.csv", 5, "held"),
        ("append", "c.csv", 6, "held"),
        ("snapshot", "c.csv", 6, "superseded"),
    ],
)
def test_corrected_file_supersedes_held_batch(workspace, add_defect, mode, name, row_count, expected):
    workspace.write_source("crm", key="id", mode=mode)
    stage_file(workspace, PEOPLE)
    stage_file(workspace, add_defect(PEOPLE), "b.csv")
    assert not stage_file(workspace, set_value(PEOPLE, 0, "city", "Ness").head(row_count), name)
    assert list_batch_states(workspace.store)[1][1].code == expected
    assert HoldCode.REPEATED_CONTENT in stage_file(workspace, add_defect(PEOPLE).reverse()).codes


def test_runs_omit_superseded_and_withdrawn_batches(workspace):
    stage_file(workspace, PEOPLE)
    stage_file(workspace, clear_emails(PEOPLE), "b.csv")
    stage_file(workspace, set_value(PEOPLE, 0, "city", "Ness"), "b.csv")
    stage_file(workspace, set_value(PEOPLE, 0, "city", "Wick"))
    withdraw_batch(workspace.store, 4)
    workspace.run_pipeline()
    assert not any("held" in note for note in list_run_notes(workspace.store, "people"))
    assert [batch.id for batch in release_holds(workspace.store, "crm")] == [4]
