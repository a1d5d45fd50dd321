"""People are found however their table is laid out."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import linkr_dagster
from benchmarks.make_people import make_people
from benchmarks.measuring import LabelledDataset

TABLE = make_people(2000, seed=5)
PEOPLE = TABLE.drop("entity")
ODD = pl.int_range(pl.len()) % 2 == 1
NAME = pl.concat_str("first_name", "last_name", separator=" ", ignore_nulls=True)
ADDRESS = pl.concat_str("street", "city", "postcode", separator=", ", ignore_nulls=True)
SPLIT = ("first_name", "last_name", "street", "city", "postcode")
RANDOM = np.random.default_rng(0)
LAYOUTS = {
    "whole": PEOPLE.with_columns(name=NAME, address=ADDRESS).drop(SPLIT),
    "whole or split": PEOPLE.with_columns(
        pl.when(~ODD).then(pl.col(SPLIT)), name=pl.when(ODD).then(NAME), address=pl.when(ODD).then(ADDRESS)
    ),
    "whole addresses among streets": PEOPLE.with_columns(
        pl.when(~ODD).then(pl.col("city", "postcode")), street=pl.when(ODD).then(ADDRESS).otherwise("street")
    ),
    "random digits": PEOPLE.with_columns(extra=RANDOM.integers(10**6, size=len(PEOPLE)).astype(str)),
    "random words": PEOPLE.with_columns(
        extra=np.array([f"{a}o{b}e{c}" for a in "bdfgklmn" for b in "prstvz" for c in "lmnrt"])[
            RANDOM.integers(240, size=len(PEOPLE))
        ]
    ),
}


def measure_f1(table, matcher=None):
    return (
        LabelledDataset({}, TABLE.select("id", "entity"))
        .evaluate(linkr_dagster.dedupe(table, "id", matcher=matcher).clusters)
        .pairwise.f1
    )


@cache
def measure_baseline_f1():
    return measure_f1(PEOPLE)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_without_headers_or_order_costs_little(layout):
    table = LAYOUTS[layout]
    columns = np.random.default_rng(2).permutation(table.drop("id").columns)
    assert (
        measure_f1(table.select("id", **{f"c{index}": str(name) for index, name in enumerate(columns)}))
        > measure_baseline_f1() - 0.01
    )


def resolve_entities(columns, *rows):
    table = pl.DataFrame([[cell or None for cell in row.split("|")] for row in rows], columns.split(), orient="row")
    clusters = linkr_dagster.dedupe(table.with_row_index("id"), "id").clusters.sort("id")
    entity_ids = clusters["entity_id"].to_list()
    return [list(dict.fromkeys(entity_ids)).index(entity_id) for entity_id in entity_ids]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Joren Maas|1971-08-04", "Maas Joren|1971-08-04"),
        ("Joren Maas|1971-08-04", "Maas, Joren|1971-04-08"),
        ("Joren Maas|1971-08-04", "J. Maas|1971-08-04"),
        ("Margaret Quill|1971-08-04", "Peggie Quill|1971-08-04"),
        ("Geoffrey Quill|1971-08-04", "Jeffrey Quill|1971-08-04"),
        ("Mohamed Haddad|1971-08-04", "Muhammad Haddad|1971-08-04"),
        ("Olga Sedova|1971-08-04", "Ольга Седова|1971-08-04"),
        ("Xiuying Zhang|1971-08-04", "张秀英|1971-08-04"),
        ("Nikos Pappas|1971-08-04", "Νίκος Παππάς|1971-08-04"),
    ],
)
def test_two_ways_to_write_one_person(first, second):
    rows = (f"{first}|7 Tarn Way, Marlow 30412", f"{second}|7 Tarn Way, Marlow 30412")
    assert resolve_entities("name born address", *rows, "Susan Reid|1980-01-30|19 Brae Road, Dover 19901") == [0, 0, 1]


def test_headers_in_another_script():
    rows = ("Седова|Ольга|14.03.1971", "Седова|Ольга|1971-03-14", "Седова|Ирина|02.11.1999")
    assert resolve_entities("Фамилия Имя Дата_рождения", *rows) == [0, 0, 1]


def test_organisations_among_people_match_only_organisations():
    home = "7 Tarn Way|404-231-1871"
    rows = [f"{name}|{home}" for name in ("Susan Reid", "Sue Reid", "Reid Plumbing Ltd", "Reid Plumbing Limited")]
    others = [f"{name}||" for name in ("John Quill", "Mary Brown", "Peter Novak", "Anna Smith")]
    assert resolve_entities("name street phone", *rows, *others) == [0, 0, 1, 1, 2, 3, 4, 5]


def test_nothing_to_match_on_gives_singletons():
    assert resolve_entities("sex age", *["F|31", "M|40"] * 3) == list(range(6))


def test_a_configured_employer_and_website_do_not_merge_colleagues(tmp_path):
    firm = pl.col("city").str.head(4)
    table = PEOPLE.with_columns(firm=firm + " Ltd", web="www." + firm + ".example")
    matcher = tmp_path / "matcher.yaml"
    matcher.write_text("fields: {firm: organisation_name, web: website}")
    assert measure_f1(table, matcher) > measure_baseline_f1() - 0.01
