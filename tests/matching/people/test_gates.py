"""Pairs that differ in one decisive way, and configured keys on values that the profile sets aside."""

import polars as pl
import pytest

import linkr_dagster
from benchmarks.make_people import make_people

HOME = {"street": "48 Alder Road", "city": "Marlow", "postcode": "30412"}
JOREN = {"first_name": "Joren", "last_name": "Maas"}
UNRELATED = make_people(300, duplicates=0).drop("entity")


def is_merged(left, right, tmp_path=None, matcher=None, unrelated=UNRELATED):
    pair = pl.DataFrame([{"id": "left", **left}, {"id": "right", **right}])
    matcher_path = None
    if matcher:
        (matcher_path := tmp_path / "matcher.yaml").write_text(matcher)
    clusters = linkr_dagster.dedupe(pl.concat([pair, unrelated], how="diagonal"), "id", matcher=matcher_path).clusters
    return clusters.filter(pl.col("id").is_in(["left", "right"]))["entity_id"].n_unique() == 1


@pytest.mark.parametrize(
    ("common", "left", "right"),
    [
        (
            {"last_name": "Jackson", "dob": "2012-06-21", "email": "mary.jackson@example.com", **HOME},
            {"first_name": "Jack"},
            {"first_name": "Emily"},
        ),
        ({"last_name": "김", "dob": "2012-06-21", **HOME}, {"first_name": "서준"}, {"first_name": "서윤"}),
        ({**JOREN, **HOME, "phone": "404-231-1871"}, {"dob": "1960-02-03"}, {"dob": "1990年3月4日"}),
        (
            {**JOREN, "dob": "1960-02-03"},
            {"ssn": "512-44-7301", **HOME},
            {"ssn": "207-81-9946", "street": "7 Kiln Lane"},
        ),
        ({"last_name": "Maas", **HOME}, {"first_name": "<b>Marta</b>&nbsp;"}, {"first_name": "Bram"}),
        ({**HOME, "first_name": "Joren"}, {"last_name": "Maas Jr."}, {"last_name": "Maas"}),
        ({**HOME, "last_name": "Maas"}, {"first_name": "Ann and Joren"}, {"first_name": "Ann and Peter"}),
    ],
)
def test_two_people_stay_apart(common, left, right):
    assert not is_merged(common | left, common | right)
    assert is_merged(common | left, common | left)


@pytest.mark.parametrize("matcher", [None, "fields: {sex: sex}"])
def test_m_is_female_beside_h(tmp_path, matcher):
    unrelated = UNRELATED.with_columns(pl.col("sex").replace({"M": "H", "F": "M"}))
    person = {"first_name": "Alex", "last_name": "Maas", **HOME}
    assert not is_merged(person | {"sex": "H"}, person | {"sex": "M"}, tmp_path, matcher, unrelated)


@pytest.mark.parametrize(
    ("values", "matcher"),
    [
        ({"branch": "north"}, "{fields: {branch: category}, keys: [[branch, last_name]]}"),
        ({"dob": "1961"}, "keys: [[dob, last_name]]"),
        ({"email": "info@maas.example"}, "keys: [[email]]"),
    ],
)
def test_configured_key_pairs_the_values_of_its_field(tmp_path, values, matcher):
    person = {**JOREN, **HOME, "phone": "404-231-1871", **values}
    unrelated = UNRELATED.with_columns(branch=pl.Series(["north", "south"] * 150))
    assert is_merged(person, person | {"first_name": "Jorren"}, tmp_path, matcher, unrelated)


def test_the_only_name_of_a_source_is_its_subject():
    customers = pl.concat([pl.DataFrame([{"id": "joren", **JOREN, **HOME}]), UNRELATED], how="diagonal")
    names = UNRELATED.select(
        "id", "street", pl.concat_str("first_name", "last_name", separator=" ").alias("Owner Name")
    )
    household = pl.DataFrame(
        {"id": ["owner", "spouse"], "Owner Name": ["Joren Maas", "Jutta Maas"], "street": HOME["street"]}
    )
    registrations = pl.concat([household, names.with_columns(id="r" + pl.col("id"))], how="diagonal")
    clusters = linkr_dagster.dedupe({"customers": customers, "registrations": registrations}, "id").clusters
    entities = dict(clusters["id", "entity_id"].iter_rows())
    assert entities["joren"] == entities["owner"] != entities["spouse"]
