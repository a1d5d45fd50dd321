from typing import get_args

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.profiling.summary import count_values
from linkr_dagster.standardize.placeholders import find_placeholders
from linkr_dagster.standardize.values import STANDARDIZERS, standardize_values


def standardize_as(semantic_type, values):
    return standardize_values(pl.Series(values, dtype=pl.String), STANDARDIZERS[semantic_type]).to_list()


@pytest.mark.parametrize(
    ("semantic_type", "raw_value", "expected"),
    [
        ("family_name", " Ávila-Moreno ", "avila moreno"),
        ("family_name", "O'Neil", "oneil"),
        ("family_name", "Null", "null"),
        ("family_name", "Иванов", "ivanov"),
        ("given_name", "Dr. Ilse", "ilse"),
        ("given_name", "-", None),
        ("full_name", "Maas Jr., Joren", "joren maas jr"),
        ("full_name", "Joren Maas, Junior", "joren maas jr"),
        ("full_name", "Maas, Joren, PhD", "joren maas"),
        ("sex", "Female", "f"),
        ("email", "Ilse <IM@Mail.example>", "im@mail.example"),
        ("phone", "+1 (404) 555-0171 x12", "4045550171"),
        ("phone", "020 7946 0018", "2079460018"),
        ("phone", "+44 20 7946 0018", "2079460018"),
        ("street", "48 North Alder Road.", "48 n alder rd"),
        ("street", "48 Alder Road,\nMarlow", "48 alder rd, marlow"),
        ("unit", "Apartment #4B", "4b"),
        ("postcode", "30412-0071", "30412"),
        ("postcode", "LS1 4AB", "ls14ab"),
        ("country", "NA", "na"),
        ("birth_date", "19610314", "1961-03-14"),
        ("birth_date", "14031961", "1961-03-14"),
        ("birth_date", "19051980", "1980-05-19"),
        ("birth_date", "March 4th, 1961", "1961-03-04"),
        ("birth_date", "04-MAR-61", "1961-03-04"),
        ("birth_date", "3/14/61", "1961-03-14"),
        ("birth_date", "1961-03-14T00:00:00", "1961-03-14"),
        ("birth_date", "14/o3/1961", "1961-03-14"),
        ("birth_date", "4.9.1966", "04/09/1966"),
    ],
)
def test_standardizer_gives_expected_form(semantic_type, raw_value, expected):
    assert standardize_as(semantic_type, [raw_value]) == [expected]


@pytest.mark.parametrize("semantic_type", get_args(SemanticType))
@settings(derandomize=True, deadline=None, max_examples=15)
@given(values=st.lists(st.none() | st.text(max_size=12) | st.text("019/-, .jré", max_size=12), max_size=5))
def test_result_is_independent_of_other_values_and_never_empty(semantic_type, values):
    batch_results = standardize_as(semantic_type, values)
    assert batch_results == [standardize_as(semantic_type, [value])[0] for value in values]
    assert all(value is None or (value and value.isascii()) for value in batch_results)


def test_placeholders_are_detected_by_pattern_and_frequency():
    phones = [f"404-555-{number:04}" for number in range(300)] + ["(999) 555-1234"] * 60 + ["000-000-0000"]
    assert count_placeholders((phones), "phone") == {"(999) 555-1234": 60, "000-000-0000": 1}


def test_frequent_cities_and_null_like_names_are_not_placeholders():
    assert not count_placeholders(([f"town {number}" for number in range(300)] + ["London"] * 900), "city")
    assert not count_placeholders((["Null", "Nan", "Na"]), "family_name")


def test_given_name_placeholders_are_detected():
    actual = count_placeholders((["Baby Boy", "Son", "Son of", "Boyd"]), "given_name")
    assert actual == {"Baby Boy": 1, "Son of": 1}


def count_placeholders(values, semantic_type):
    return find_placeholders(count_values(pl.Series(values)), semantic_type)
