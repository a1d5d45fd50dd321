import json
from dataclasses import asdict

import polars as pl
import pytest

from benchmarks.make_people import COLUMNS, make_people
from linkr_dagster.config.schemas import SOURCE
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import map_sequentially
from linkr_dagster.matching.registry import load_learner
from linkr_dagster.standardize.fields import IGNORE_MESSAGES, Field, IgnoreReason, infer_fields, standardize_fields
from linkr_dagster.standardize.inference import infer_semantic_types

PEOPLE = make_people(1000).drop("entity")
SEMANTIC_TYPES = ["given_name", "family_name", "birth_date", "sex", "street", "city", "postcode", "email", "phone"]


@pytest.mark.parametrize("step", [1, -1])
def test_semantic_types_are_inferred_without_headers(step):
    unnamed = PEOPLE.select(pl.col(name).alias(f"c{index}") for index, name in enumerate(COLUMNS[::step]))
    assert list(infer_semantic_types(unnamed).values()) == SEMANTIC_TYPES[::step]


def test_values_override_the_header():
    mislabelled = PEOPLE.select(phone="email", last_name="first_name", first_name="last_name")
    assert list(infer_semantic_types(mislabelled).values()) == ["email", "given_name", "family_name"]


def test_header_determines_the_type_of_inconclusive_values():
    table = pl.DataFrame({"Nachname": ["Quill"], "Vorname": ["Osk"], "signupDate": ["1999-01-02"], "PLZ": [None]})
    assert list(infer_semantic_types(table).values()) == ["family_name", "given_name", "date", "postcode"]


def test_misleading_columns_are_ignored():
    row = pl.int_range(pl.len())
    table = PEOPLE.with_columns(
        pl.format("s{}", row % 2).alias(SOURCE),
        system=pl.format("system {}", row % 2),
        seen=pl.format("2024-01-02 10:{}:00", row % 40 + 10),
        country=pl.lit("US"),
        name=pl.concat_str("first_name", "last_name", separator=" "),
        contact=pl.col("email").str.to_uppercase(),
        age=(2024 - pl.col("dob").str.head(4).cast(pl.Int32)).cast(pl.String),
        fax=pl.lit(None, pl.String),
    )
    assert {field.name: field.reason for field in infer_fields(table, {}) if field.semantic_type == "ignore"} == {
        "id": "it numbers the records",
        "system": "it says which source the record came from",
        "seen": "it says when the record was written",
        "country": "nearly every record has the same value",
        "name": "it repeats first_name and last_name",
        "contact": "it repeats email",
        "age": "it follows from dob",
        "fax": "it is blank everywhere",
    }


@pytest.mark.parametrize("scorer_name", ["people", "text"])
def test_rewording_ignore_messages_changes_no_semantic_type(scorer_name, monkeypatch):
    table = PEOPLE.with_columns(age=pl.lit(None, pl.String))

    def infer_types():
        fields = load_learner(scorer_name).refine_fields(table, infer_fields(table, {}), {})
        return {field.name: field.semantic_type for field in fields}

    expected_types = infer_types()
    assert expected_types["id"] == expected_types["age"] == "ignore"
    for reason in IgnoreReason:
        monkeypatch.setitem(IGNORE_MESSAGES, reason, "reworded")
    assert infer_types() == expected_types


def test_configured_types_override_inference():
    fields = infer_fields(PEOPLE, {"id": "identity_number", "sex": "ignore"})
    assert standardize_fields(PEOPLE, fields, map_sequentially).columns == [
        name for name in PEOPLE.columns if name != "sex"
    ]
    with pytest.raises(LinkrError, match="Did you mean 'email'"):
        infer_fields(PEOPLE, {"emial": "email"})


def standardize_dates(table):
    fields = tuple(Field(**json.loads(json.dumps(asdict(field)))) for field in infer_fields(table, {}))
    return standardize_fields(table, fields, map_sequentially)["dob"].to_list()


def test_one_unambiguous_date_determines_the_column_order():
    table = pl.DataFrame({"dob": ["27/08/1971", "04/09/1966", "1980-02-07"]})
    assert standardize_dates(table) == ["1971-08-27", "1966-09-04", "1980-02-07"]
    assert standardize_dates(table[1:]) == ["04/09/1966", "1980-02-07"]


def test_date_order_is_inferred_per_source():
    dates = ["27/08/1971", "04/09/1966", "08/27/1971", "09/04/1966"]
    assert (
        standardize_dates(pl.DataFrame({SOURCE: ["uk", "uk", "us", "us"], "dob": dates}))
        == ["1971-08-27", "1966-09-04"] * 2
    )
