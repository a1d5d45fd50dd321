"""Members of one household stay apart, and their own duplicates merge, in a table of any size."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from benchmarks.make_people import COLUMNS, make_people
from linkr_dagster.arrays import Pairs
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.executors import map_in_threads
from linkr_dagster.matching.people.extraction.standardization import standardize_people
from linkr_dagster.matching.people.inference.semantic_types import infer_semantic_types
from linkr_dagster.matching.registry import train_model
from linkr_dagster.standardize.fields import infer_fields

# Each line is a household of two records: given name, birth date, sex and the mailbox at the family's domain.
NON_MATCHES = """
    Tom,1990-05-05,,tom Tim,1990-05-05,,tim
    Dan,1984-02-17,M,rover88 Don,1984-02-17,M,keeper
    Jack,2001-07-23,,jack Anna,2001-07-23,,anna
    Mark,1977-10-30,, Mary,1977-10-30,,
    Daniel,1995-01-19,,daniel Danielle,1995-01-19,,danielle
    Laura,1999-12-14,F,laura Maura,1999-12-14,F,maura
    Runa,2012-06-21,F,home Ilse,2012-06-21,F,home
    Carl,1950-03-03,,carl Carl,1979-11-21,,carljr
    Henry,1948-09-13,M,henry1 Henry,1975-04-26,M,henry2
    Walter,1941-08-15,M,home Walter,1969-02-20,M,home
    Joren,1971-08-27,M,home Jutta,1973-01-15,F,home
    Peter,,,home Susan,,,home
    Paul,,M,home Paula,,F,home
    Oskar,,,omail Greta,,,gmail
"""
MATCHES = """
    Sara,1982-03-25,F, Sarah,1982-03-25,F,sarah
    Stephen,1964-11-18,M,steve Steven,1964-11-18,M,
    Marc,1973-06-16,, Mark,1973-06-16,,
    Robert,1958-04-22,M,robert Bob,1958-04-22,M,bob
    Michael,1987-09-29,M,michael Micheal,1987-09-29,M,michel
    Zebulon,1966-09-14,,zeb Zebulon,1966-09-14,,zebx
    Jean,1993-05-28,F,jean Joan,1993-05-28,F,jean
    Helen,1955-07-17,F,helen Helen,1955-07-19,F,helen
"""
HOUSEHOLDS = {line.strip(): text is MATCHES for text in (NON_MATCHES, MATCHES) for line in text.strip().splitlines()}
FAMILIES = """Brae Quill Maas Osk Tarn Xanthos Okafor Novak Reid Lindqvist Ferrante Dubois Haddad Kowal Ibarra Yilmaz
    Petrov Nakamura Whitlock Achebe Sorrel Vance""".split()  # noqa: SIM905


def iter_household_rows(household):
    index = list(HOUSEHOLDS).index(household)
    family, street = FAMILIES[index], FAMILIES[index - 3]
    home = [f"{index * 7 + 3} {street} Lane", "Marlow", f"{30412 + index * 1237}"]
    for member in household.split():
        given_name, birth_date, sex, mailbox = (value or None for value in member.split(","))
        email = mailbox and f"{mailbox}@{family.lower()}.example"
        yield [given_name, family, birth_date, sex, *home, email, f"404-{231 + index * 29}-{1871 + index * 317}"]


def train_on_table(table):
    fields = infer_semantic_types(table, infer_fields(table, {}), {})
    return train_model(standardize_people(table, fields, map_in_threads), fields, MatcherConfig(), (), map_in_threads)


@cache
def score_households(households, others=0, duplicates=0.35):
    table = pl.DataFrame(
        [row for entry in households for row in iter_household_rows(entry)],
        dict.fromkeys(COLUMNS, pl.String),
        orient="row",
    )
    if others:
        table = pl.concat([table, make_people(others, duplicates=duplicates).select(COLUMNS)])
    trained = train_on_table(table)
    first = np.arange(len(households)) * 2
    pair_scores = trained.scorer.score_pairs(Pairs.from_unordered(first, first + 1))
    return dict(zip(households, pair_scores, strict=True)), trained.model.thresholds


SETTINGS = {
    "alone": lambda household: score_households((household,)),
    "in ten rows": lambda household: score_households(tuple(dict.fromkeys([household, *list(HOUSEHOLDS)[::7]]))),
    "with the others": lambda _: score_households(tuple(HOUSEHOLDS)),
    "among singles": lambda _: score_households(tuple(HOUSEHOLDS), 3000, 0),
    "among duplicates": lambda _: score_households(tuple(HOUSEHOLDS), 3000),
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("household", HOUSEHOLDS)
def test_only_one_person_matches(household, setting):
    pair_scores, thresholds = SETTINGS[setting](household)
    assert (pair_scores[household] >= thresholds.match) == HOUSEHOLDS[household], pair_scores[household]


@pytest.mark.parametrize("setting", SETTINGS)
def test_two_real_names_with_nothing_else_between_them_wait_for_review(setting):
    household = "Mark,1977-10-30,, Mary,1977-10-30,,"
    pair_scores, thresholds = SETTINGS[setting](household)
    assert thresholds.review <= pair_scores[household] < thresholds.match


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Carl,Amos,1950-03-03,", "Carl,Amos,1979-11-21,", False),
        ("Runa,Mae,1990-05-15,", "Ilse,Mae,1990-05-15,", False),
        ("Runa,,1990-05-15,512-44-7301", "Ilse,,1990-05-15,512-44-7302", False),
        ("Tom,,1990-05-15,512-44-7301", "Tim,,1990-05-15,512-44-7302", False),
        ("Tom,,1990-05-15,512-44-7301", "Tim,,1990-05-15,512-44-7301", True),
    ],
)
def test_only_an_equal_identity_number_overrides_a_conflict(first, second, expected):
    cells = [[cell or None for cell in f"{entry},Quill,7 Tarn Way".split(",")] for entry in (first, second)]
    columns = ["first_name", "middle_name", "dob", "ssn", "last_name", "street"]
    trained = train_on_table(pl.DataFrame(cells, dict.fromkeys(columns, pl.String), orient="row"))
    assert (trained.scorer.score_pairs(trained.pairs).item() >= trained.model.thresholds.match) == expected
