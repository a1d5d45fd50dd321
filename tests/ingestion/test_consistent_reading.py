"""Conventions that a source remembers, times in the future, totals and truncated files."""

import io
from datetime import UTC, datetime, timedelta

import pytest

from linkr_dagster.administration.uploads import add_files
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.pending_uploads import publish_upload
from linkr_dagster.queries.samples import read_sample
from tests.ingestion.histories import generate_people, read_current_values, set_value, stage_file

PEOPLE = set_value(generate_people(20), 9, "city", "Brae Hill")


def write_typed_source(workspace, column_type, **settings):
    workspace.write_source("crm", key="id", columns=["id", {"name": "value", "type": column_type}], **settings)


@pytest.mark.parametrize(
    ("column_type", "raw_values", "expected"),
    [
        ("decimal", ["1.250,00", "1.250", "2.5"], ["1250.00", "1250", "2.5"]),
        ("integer", ["1.250", "2.000"], ["1250", "2000"]),
        ("date", ["27/04/2020", "03/04/2020", "04/27/2020"], ["2020-04-27", "2020-04-03", "2020-04-27"]),
    ],
)
def test_convention_carries_over_unless_the_file_settles_it(workspace, column_type, raw_values, expected):
    write_typed_source(workspace, column_type)
    for index, raw_value in enumerate(raw_values):
        stage_file(workspace, f'id,value\n{index},"{raw_value}"\n')
    assert list(read_current_values(workspace, "value").values()) == expected
    for path in workspace.root.glob("inbox/crm/*"):
        path.unlink()
    write_typed_source(workspace, column_type, read={"encoding": "utf-8"})
    workspace.stage_inbox()
    assert list(read_current_values(workspace, "value").values()) == expected


@pytest.mark.parametrize(
    ("column_type", "raw_value", "setting"),
    [("decimal", "1.250", "decimal_mark"), ("date", "03/04/2020", "date_order")],
)
def test_ambiguous_first_file_is_refused(workspace, column_type, raw_value, setting):
    write_typed_source(workspace, column_type)
    with pytest.raises(LinkrError, match=f"Set {setting}"):
        stage_file(workspace, f"id,value\n1,{raw_value}\n")


def test_date_order_of_changed_at_carries_over_to_uploads_and_samples(workspace):
    workspace.write_source("crm", key="id", changed_at="at")
    stage_file(workspace, "id,name,at\n1,Runa,27/03/2020 10:00\n")
    (batch,) = add_files(workspace.store, "crm", [("new.csv", io.BytesIO(b"id,name,at\n1,Rune,03/04/2020 10:00\n"))])
    workspace.stage_inbox()
    assert not publish_upload(workspace.store, batch.id, "runa")
    workspace.stage_inbox()
    assert read_current_values(workspace, "name") == {"1": "Rune"}
    assert read_sample(workspace.store, "crm").data["name"].to_list() == ["Rune"]


@pytest.mark.parametrize("lead", [timedelta(hours=2), timedelta(days=9000)])
def test_future_changed_at_does_not_freeze_its_record(workspace, lead):
    workspace.write_source("crm", key="id", changed_at="at")
    now = datetime.now(UTC)
    for name, time, expected in [
        ("Runa", now - timedelta(days=5), "Runa"),
        ("Rune", now + lead, "Rune"),
        ("Late", now - timedelta(days=9), "Rune"),
        ("Runi", now, "Runi"),
    ]:
        workspace.run_pipeline(f"id,name,at\n1,{name},{time.isoformat()}\n")
        assert workspace.get_values("name") == read_current_values(workspace, "name") == {"1": expected}


@pytest.mark.parametrize("last_line", ["Total,,,,,19", ",Total,,,,", "Grand total,19", "TOTAL: 19 rows,,,,,"])
def test_snapshot_with_total_row_deletes(workspace, last_line):
    workspace.write_source("crm", key="id", mode="snapshot")
    stage_file(workspace, PEOPLE)
    stage_file(workspace, f"{PEOPLE.tail(19).write_csv()}{last_line}\n")
    assert list(read_current_values(workspace, "city")) == PEOPLE["id"].tail(19).to_list()
    assert workspace.store.batches.get_batch(2).loaded.rejected_count == 1
    assert "Line 21 is rejected: it is a total, not a record." in workspace.store.batches.get_batch(2).loaded.notes


@pytest.mark.parametrize("last_line", ["2,Total,", "TOTAL,TotalEnergies,5"])
def test_company_named_total_is_a_record(workspace, last_line):
    stage_file(workspace, f"id,name,staff\n0,Quillon,3\n1,Brae,4\n{last_line}\n")
    assert len(read_current_values(workspace, "name")) == 3


@pytest.mark.parametrize("cut_length", [1, 4, 10])
def test_truncated_snapshot_neither_overwrites_nor_deletes(workspace, cut_length):
    workspace.write_source("crm", key="id", mode="snapshot")
    stage_file(workspace, PEOPLE.head(11))
    stage_file(workspace, set_value(PEOPLE, 0, "city", "Ness").head(10).write_csv()[:-cut_length])
    assert list(read_current_values(workspace, "city").values()) == ["Ness", *PEOPLE["city"][1:11]]


def test_truncated_number_does_not_overwrite(workspace):
    write_typed_source(workspace, "decimal")
    stage_file(workspace, "id,value\n1,1250.50\n")
    stage_file(workspace, "id,value\n2,3.25\n1,12")
    assert read_current_values(workspace, "value") == {"1": "1250.50", "2": "3.25"}


def test_complete_file_without_final_newline_is_taken_in(workspace):
    workspace.write_source("crm", key="id", mode="snapshot")
    stage_file(workspace, PEOPLE)
    rows = set_value(PEOPLE, 19, "city", "Ness upon the Water").tail(19)
    stage_file(workspace, rows.write_csv().rstrip())
    assert list(read_current_values(workspace, "city").values()) == rows["city"].to_list()


def test_shortened_last_cell_is_accepted_when_the_next_file_repeats_it(workspace):
    stage_file(workspace, "id,city\n1,Brae Hill")
    for key, expected in (("2", "Brae Hill"), ("3", "Brae")):
        stage_file(workspace, f"id,city\n{key},Ness\n1,Brae")
        assert read_current_values(workspace, "city")["1"] == expected


def test_last_line_cut_inside_a_changed_value_does_not_overwrite(workspace):
    stage_file(workspace, "id,phone\n1,555-818-2626\n")
    for _ in range(2):
        stage_file(workspace, "id,phone\n2,555-201-3344\n1,555-9")
        assert read_current_values(workspace, "phone")["1"] == "555-818-2626"
    notes = workspace.store.batches.get_batch(2).loaded.notes
    assert notes == ["Line 3 is rejected: the file ends inside this row's last cell."]


@pytest.mark.parametrize(
    ("column_type", "raw_values", "setting"),
    [
        ("decimal", ["1.250,00", "2.5", "1.250"], "decimal_mark"),
        ("date", ["27/04/2020", "04/27/2020", "03/04/2020"], "date_order"),
    ],
)
def test_ambiguous_file_is_refused_while_earlier_files_disagree(workspace, column_type, raw_values, setting):
    write_typed_source(workspace, column_type)
    texts = [f'id,value\n{index},"{raw_value}"\n' for index, raw_value in enumerate(raw_values)]
    stage_file(workspace, texts[0])
    stage_file(workspace, texts[1])
    assert "but earlier files have" in workspace.store.batches.get_batch(2).loaded.notes[0]
    with pytest.raises(LinkrError, match=f"Set {setting}"):
        stage_file(workspace, texts[2])
