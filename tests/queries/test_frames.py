import datetime as dt

import pandas as pd
import polars as pl
import pytest

import linkr_dagster
from tests.workspaces import group_ids_by_entity, read_text_csv


def test_frames_give_what_the_command_gives(linkr, people, tmp_path):
    people.write_csv(tmp_path / "records.csv")
    linkr("dedupe", "records.csv", "--id", "id", "--out", "out")
    result = linkr_dagster.dedupe(people, "id")
    assert group_ids_by_entity(result.clusters) == group_ids_by_entity(read_text_csv("out/clusters.csv"))
    from_pandas = linkr_dagster.dedupe(people.to_pandas(), "id")
    assert isinstance(from_pandas.golden, pd.DataFrame)
    assert from_pandas.clusters["entity_id"].tolist() == result.clusters["entity_id"].to_list()
    result.write(tmp_path / "written")
    assert (tmp_path / "written/golden.csv").read_bytes() == (tmp_path / "out/golden.csv").read_bytes()


TYPED = {
    "no": [30, 4, 100],
    "name": ["Runa Osk", "Runa Osk", "Joren Maas"],
    "email": ["runa@example.org", "runa@example.org", "jm@example.net"],
    "born": [dt.date(1971, 8, 27), dt.date(1971, 8, 27), None],
    "credit": [1.5, 1.5, 20.0],
}


def test_polars_types_survive():
    frame = pl.DataFrame(TYPED)
    result = linkr_dagster.dedupe(frame, "no")
    assert result.clusters["id"].to_list() == [30, 4, 100]
    assert result.golden.drop("entity_id", "record_count").sort("no").equals(frame[[0, 2]])


def test_pandas_types_survive_and_the_key_may_be_the_index():
    result = linkr_dagster.dedupe(pd.DataFrame(TYPED).set_index("no"), "no")
    assert result.clusters["id"].tolist() == [30, 4, 100]
    assert sorted(result.golden["credit"]) == [1.5, 20.0]
    assert result.summary.entities == 2


def test_several_frames_keep_their_names(people):
    result = linkr_dagster.dedupe({"shop": people.head(50), "crm": people.head(50)}, "id", duplicate_free=True)
    assert result.clusters["source"].to_list() == ["shop"] * 50 + ["crm"] * 50
    assert result.summary.entities == 50


@pytest.mark.parametrize(
    ("frame", "key", "expected_message"),
    [("a.csv", None, "DataFrame"), ([], None, "no frame"), (pl.DataFrame(TYPED), {"crm": "no"}, "'crm'")],
)
def test_invalid_arguments_are_named_in_the_error(frame, key, expected_message):
    with pytest.raises(linkr_dagster.LinkrError, match=expected_message):
        linkr_dagster.dedupe(frame, key)


def test_a_table_without_a_key_is_matched_on_all_its_columns(people):
    fields = linkr_dagster.dedupe(people.drop("id").head(300))._outcome.fitted.resolved_config.fields
    assert [field.name for field in fields] == people.drop("id").columns


@pytest.mark.parametrize(
    ("columns", "key"),
    [
        ({"firm": ["Quillon Ltd", "Brae Mills", "Tarn;Fell Partners"]}, None),
        ({"acct": ["0071", "71"], "zip": ["00912", "912"]}, None),
        ({"id": ["1", "2"], "name": ["", ""]}, "id"),
    ],
)
def test_records_with_little_evidence_stay_singletons(columns, key):
    frame = pl.DataFrame(columns)
    assert len(linkr_dagster.dedupe(frame, key).golden) == len(frame)


def test_the_matcher_written_for_whole_names_can_be_read_back(people, tmp_path):
    frame = people.head(300).select("id", "dob", "email", name=pl.col("first_name") + " " + pl.col("last_name"))
    first = linkr_dagster.dedupe(frame, "id")
    first.write(tmp_path)
    assert linkr_dagster.dedupe(frame, "id", matcher=tmp_path / "matcher.yaml").clusters.equals(first.clusters)


@pytest.mark.parametrize(
    ("tax_id", "entity_count"), [("N/A", 2), ("unknown", 2), ("00-000", 2), ("11111", 1), ("NA1", 1)]
)
def test_a_rule_does_not_join_records_on_a_missing_tax_id(tax_id, entity_count, tmp_path):
    (tmp_path / "matcher.yaml").write_text("rules: [{fields: [{field: tax_id}]}]")
    erp = pl.DataFrame({"id": ["1"], "name": ["Echo Ltd"], "tax_id": [tax_id]})
    bought = pl.DataFrame({"id": ["1"], "name": ["Foxtrot Ltd"], "VAT number": [tax_id]})
    result = linkr_dagster.dedupe({"erp": erp, "bought": bought}, "id", matcher=tmp_path / "matcher.yaml")
    assert list(result.golden["tax_id"]) == [tax_id] * entity_count
