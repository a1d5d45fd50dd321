"""The matcher's answers on generated and written-out tables, through to entities."""

import random
from functools import cache

import numpy as np
import polars as pl
import pytest

import linkr_dagster
from benchmarks.make_people import COLUMNS, Population, make_people
from linkr_dagster.clustering.constraints import Constraints
from linkr_dagster.clustering.grouping import group_cohesive
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.executors import map_in_threads
from linkr_dagster.matching.people.extraction.standardization import standardize_people
from linkr_dagster.matching.people.inference.semantic_types import infer_semantic_types
from linkr_dagster.matching.registry import train_model
from linkr_dagster.standardize.fields import infer_fields

generated = cache(make_people)


def resolve_entities(table):
    data = table.drop("entity", strict=False)
    fields = infer_semantic_types(data, infer_fields(data, {}), {})
    trained = train_model(standardize_people(data, fields, map_in_threads), fields, MatcherConfig(), (), map_in_threads)
    scores, thresholds = trained.scorer.score_pairs(trained.pairs), trained.model.thresholds
    is_match = scores >= thresholds.match
    groups = group_cohesive(
        len(data),
        trained.pairs[is_match],
        scores[is_match],
        trained.scorer.compute_linkage,
        thresholds.cut,
        Constraints(),
        map_in_threads,
    )
    return groups.entity, trained.model.summary


def dedupe_rows(table):
    """Each row's entity, under whichever scorer suits the table."""
    return linkr_dagster.dedupe(table.with_row_index("id"), "id").clusters["entity_id"]


def measure_accuracy(table):
    both = pl.DataFrame({"true": table["entity"], "found": resolve_entities(table)[0]})

    def count_pairs(*columns):
        sizes = both.group_by(columns).len()["len"].cast(pl.Int64)
        return (sizes * (sizes - 1) // 2).sum()

    true_positives = count_pairs("true", "found")
    return {
        "precision": true_positives / count_pairs("found"),
        "f1": 2 * true_positives / (count_pairs("true") + count_pairs("found")),
    }


def parse_rows(text, columns=COLUMNS):
    rows = [[cell or None for cell in line.strip().split("|")] for line in text.strip().splitlines()]
    return pl.DataFrame(rows, dict.fromkeys(columns, pl.String), orient="row")


def format_labels(entities):
    """Entities as letters in order of appearance, such as `aab`."""
    letters = {}
    return "".join(letters.setdefault(entity, chr(97 + len(letters))) for entity in entities)


def make_date_formatter(date_format):
    return pl.col("dob").str.to_date(strict=False).dt.to_string(date_format)


LAYOUTS = {
    "as generated": lambda table: table,
    "no headers": lambda table: table.rename({name: f"c{index}" for index, name in enumerate(COLUMNS)}),
    "day first": lambda table: table.with_columns(make_date_formatter("%d.%m.%Y")),
    "named months": lambda table: table.with_columns(make_date_formatter("%b %e, %Y")),
    "whole names and addresses": lambda table: table.select(
        "entity",
        "dob",
        "email",
        "phone",
        who=pl.concat_str("last_name", "first_name", separator=", ", ignore_nulls=True),
        where=pl.concat_str("street", "city", "postcode", separator=", ", ignore_nulls=True),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_households(layout):
    assert measure_accuracy(LAYOUTS[layout](generated(10_000)))["f1"] > 0.97


def test_few_duplicates_do_not_turn_relatives_into_one_person():
    assert measure_accuracy(generated(30_000, duplicates=0.005))["precision"] > 0.95


def test_no_duplicates():
    entities, _ = resolve_entities(generated(20_000, duplicates=0))
    assert len(entities) - len(set(entities)) <= 4


def test_nearly_all_duplicates():
    assert measure_accuracy(generated(3000, duplicates=0.97))["precision"] > 0.97


def generate_repeated_person(count, seed=5):
    population = Population(1000, seed, noise=1.0)
    person = population.generate_household()[0]
    rows = [[value or None for value in population.corrupt_record(person)] for _ in range(count)]
    return pl.DataFrame(rows, dict.fromkeys(COLUMNS, pl.String), orient="row")


def test_twenty_people_typed_a_hundred_times_each():
    people = [generate_repeated_person(100, seed).with_columns(entity=seed) for seed in range(20)]
    assert measure_accuracy(pl.concat(people))["f1"] > 0.99


@pytest.mark.parametrize("others", [0, 10_000])
def test_one_entity_of_thousands(others):
    entities, _ = resolve_entities(
        pl.concat([generate_repeated_person(5000), generated(10_000).select(COLUMNS).head(others)])
    )
    largest = np.bincount(entities[:5000]).argmax()
    assert (entities[:5000] == largest).sum() >= 4990
    assert not (entities[5000:] == largest).any()


def test_switchboards_are_ignored_and_reported():
    table, rng = generated(10_000), random.Random(1)
    office = pl.Series([rng.randrange(15) for _ in range(table["entity"].max() + 1)]).gather(table["entity"])
    at_work = {"street": "{}1 Commerce Road", "city": "Worksop", "postcode": "770{}", "phone": "312-555-01{}"}
    number = office.cast(pl.String).str.zfill(2)
    table = table.with_columns(
        pl.when(office < 5).then(pl.format(text, number) if "{" in text else pl.lit(text)).otherwise(name).alias(name)
        for name, text in at_work.items()
    )
    assert measure_accuracy(table)["f1"] > 0.96
    learned = resolve_entities(table)[1]
    assert "3125550103" in learned.placeholders["phone"]


def test_placeholders_are_reported():
    placeholders = resolve_entities(generated(10_000))[1].placeholders
    assert placeholders["dob"] == {"1900-01-01": (generated(10_000)["dob"] == "1900-01-01").sum()}
    assert "noemail@example.com" in placeholders["email"]


def test_names_alone_are_said_to_be_too_little():
    assert any(
        "too little evidence" in note
        for note in resolve_entities(generated(10_000)["first_name", "last_name"])[1].notes
    )
    assert not any("too little evidence" in note for note in resolve_entities(generated(10_000))[1].notes)


def test_nothing_to_match_on():
    entities, learned = resolve_entities(generated(10_000).select("id", "sex").head(200))
    assert len(set(entities)) == 200
    assert "nothing was matched" in learned.notes[0]


HOME = "48 Alder Road|Marlow|30412"
CASES = {
    "spouses": (f"Joren|Maas|1961-03-14|M|{HOME}||404-555-0171\nJutta|Maas|1963-08-02|F|{HOME}||404-555-0171", "ab"),
    "spouses of one name": (f"Paul|Maas||M|{HOME}||404-555-0171\nPaula|Maas||F|{HOME}||404-555-0171", "ab"),
    "twins": (f"Runa|Maas|1991-03-14|F|{HOME}||404-555-0171\nIlse|Maas|1991-03-14|F|{HOME}||404-555-0171", "ab"),
    "junior": (f"Joren|Maas|1961-03-14|M|{HOME}||404-555-0171\nJoren|Maas|1990-11-23|M|{HOME}||404-555-0171", "ab"),
    "jr and sr": (f"Joren|Maas Jr.||M|{HOME}||404-555-0171\nJoren|Maas, Sr||M|{HOME}||404-555-0171", "ab"),
    "namesakes": (f"John|Smith|1961-03-14|M|{HOME}||\nJohn|Smith|1985-10-02|M|7 Kiln Lane|Dunmore|88120||", "ab"),
    "nickname": (f"Robert|Maas|1961-03-14|M|{HOME}||\nBob|MAAS|14 March 1961||48 Alder Rd.|Marlow|||", "aa"),
    "swapped names": (f"Joren|Maas|1961-03-04|M|{HOME}||\nMaas|Joren|1961-04-03|M|{HOME}||", "aa"),
    "moved": (f"Joren|Maas|1961-03-14|M|{HOME}||\nJoren|Maas|1961-03-14|M|7 Kiln Lane|Dunmore|88120||", "aa"),
    "married": (f"Ilse|Maas|1991-03-14|F|{HOME}|im@a.example|\nIlse|Tarn|1991-03-14|F|{HOME}|im@a.example|", "aa"),
    "names like blanks": ("nan|Null|1961-03-14||||||\nNan|NULL|1961-03-14||||||", "aa"),
    "identical": (f"Joren|Maas|||{HOME}||\n" * 3 + "Ilse|Tarn|||7 Kiln Lane|Dunmore|88120||", "aaab"),
}


@pytest.mark.parametrize("crowd", ["alone", "among singles", "among duplicates"])
@pytest.mark.parametrize("case", CASES)
def test_cases(case, crowd):
    text, expected = CASES[case]
    others = generated(3000, duplicates=0.35 if crowd == "among duplicates" else 0).select(COLUMNS)
    entities, _ = resolve_entities(pl.concat([parse_rows(text), others.head(0 if crowd == "alone" else 3000)]))
    assert format_labels(entities[: len(expected)]) == expected


def test_a_vague_record_does_not_join_two_people():
    text = f"Joren|Maas|1961-03-14|M|{HOME}|m@a.example|\nJutta|Maas|1963-08-02|F|{HOME}|m@a.example|"
    entities, _ = resolve_entities(parse_rows(f"{text}\nJ|Maas|||{HOME}|m@a.example|"))
    assert entities[0] != entities[1]


def test_ten_rows():
    table = parse_rows(
        """
        Margaret Okafor|12/03/1971|m.okafor@mail.example|14 Birch Street, Leeds LS1 4AB
        Okafor, Peggy|1971-03-12||14 Birch St, Leeds, LS1 4AB
        David Okafor|25/07/1969|d.okafor@mail.example|14 Birch Street, Leeds LS1 4AB
        Dr. Li Chen|30/01/1988|lchen@post.example|2 Mill Lane, York YO1 7HH
        Li Chen|30/01/1988|LCHEN@post.example|90 Quay Road, Bristol BS1 5TR
        Sarah Novak|09/09/1990||7 High Street, Oxford OX1 2JD
        Sara Novak|09/09/1990|sn@post.example|7 High Stret, Oxford OX1 2JD
        Thomas Reid|18/11/1955||31 Park Avenue, Cardiff CF1 3NP
        Thomas Reid|02/05/1984||31 Park Avenue, Cardiff CF1 3NP
        Ana Ávila|21/06/1979|ana@mail.example|5 Dock Road, Liverpool L3 4AA
        """,
        ["c1", "c2", "c3", "c4"],
    )
    assert format_labels(resolve_entities(table)[0]) == "aabccddefg"


@pytest.mark.parametrize("column", ["name", "product"])
def test_identical_rows_of_one_column(column):
    table = pl.DataFrame({column: ["Quillon Mills"] * 3 + ["Tarn Fell Partners"]})
    assert format_labels(dedupe_rows(table)) == "aaab"
