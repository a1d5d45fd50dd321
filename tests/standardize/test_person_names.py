"""The standard forms of personal names, and their annotations."""

from functools import partial

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkr_dagster.standardize.person_names import (
    standardize_family_name,
    standardize_full_name,
    standardize_given_name,
    standardize_salutation,
)
from tests.standardize.test_any_text import TEXTS, make_hypothesis_settings

standardize_family_first_name = partial(standardize_full_name, family_name_first=True)
NAME_WORDS = ["Mr.", "Mrs", "and", "&", ",", "Ann", "J.", "DUPONT", "van", "Jr", "RN", "Львович", "李丽", "[m]", "-"]
NAME_TEXTS = st.lists(st.sampled_from(NAME_WORDS), max_size=5).map(" ".join)


def apply_to_texts(standardize, *texts):
    return standardize(pl.Series(texts, dtype=pl.String)).to_list()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  JOSÉ  Núñez ", "jose nunez"),
        ("Smith, John", "john smith"),
        ("Smith Jr., John", "john smith jr"),
        ("John Smith, Jr.", "john smith jr"),
        ("Smith J.R.", "j r smith"),
        ("van Dijk J.P.", "j p van dijk"),
        ("DUPONT Marie", "marie dupont"),
        ("Jean-Luc Picard", "jeanluc picard"),
        ("Sarah Saint Aubyn", "sarah st aubyn"),
        ("Sarah St. Aubyn", "sarah st aubyn"),
        ("Orson W. Trimbleby CPA", "orson w trimbleby"),
        ("Tessa Quill, RN, BSN", "tessa quill"),
        ("Neil Ravenscroft, P.E.", "neil ravenscroft"),
        ("Lena Hartigan, Trustee", "lena hartigan"),
        ("Hartigan, Lena, Trustee", "lena hartigan"),
        ("Smith, J.R.", "j r smith"),
        ("van Dijk, J.P.", "j p van dijk"),
        ("Senator Hal Brannigan", "hal brannigan"),
        ("Dr. Ann Maas", "ann maas"),
        ("Mr. Patrick Lindqvist", "patrick lindqvist [m]"),
        ("Mrs. Patrick Lindqvist", "patrick lindqvist [f]"),
        ("MR Patrick Lindqvist", "patrick lindqvist [m]"),
        ("MRS Ann Maas", "ann maas [f]"),
        ("Andre and Amanda Whitlock", "amanda whitlock [&andre]"),
        ("Amanda & Andre Whitlock", "amanda whitlock [&andre]"),
        ("Whitlock, Andre & Amanda", "amanda whitlock [&andre]"),
        ("Andre Whitlock and Amanda Whitlock", "amanda whitlock [&andre]"),
        ("Mr. & Mrs. Harold Tennyson", "harold tennyson [&]"),
        ("Mr and Mrs A. Maas", "a maas [&]"),
        ("Maas & Sons", "maas sons"),
        ("李丽", "li li [李丽]"),
        ("黎莉", "li li [黎莉]"),
        ("zlangford@outlook.com", None),
        ("", None),
        (None, None),
    ],
)
def test_full_name(text, expected):
    assert apply_to_texts(standardize_full_name, text) == [expected]


@pytest.mark.parametrize(
    ("family_first_text", "given_first_text"),
    [
        ("Nagy Anna", "Anna Nagy"),
        ("Nagy, Anna", "Anna Nagy"),
        ("van Dijk Joren", "Joren van Dijk"),
        ("Жаров Игнат Львович", "Игнат Львович Жаров"),
        ("Игнат Львович Жаров", "Игнат Львович Жаров"),
        ("Шубина Дарья Олеговна", "Дарья Олеговна Шубина"),
        ("Лапин Ф.М.", "Ф. М. Лапин"),
        ("Ф.М. Лапин", "Ф. М. Лапин"),
        ("王小明", "王小明"),
    ],
)
def test_family_name_first_gives_the_standard_order(family_first_text, given_first_text):
    expected = apply_to_texts(standardize_full_name, given_first_text)
    assert expected != [None]
    assert apply_to_texts(standardize_family_first_name, family_first_text) == expected


@pytest.mark.parametrize(
    ("standardize", "text", "expected"),
    [
        (standardize_given_name, "Jean-Luc", "jeanluc"),
        (standardize_given_name, "Mrs. Ann", "ann [f]"),
        (standardize_given_name, "Rose & Harold", "harold [&rose]"),
        (standardize_given_name, "Dean", "dean"),
        (standardize_given_name, "丽", "li [丽]"),
        (standardize_given_name, "ann@example.org", None),
        (standardize_family_name, "O'Brien", "obrien"),
        (standardize_family_name, "Smith Junior", "smith jr"),
        (standardize_family_name, "Quill, RN", "quill"),
        (standardize_family_name, "Ravenscroft, P.E.", "ravenscroft"),
        (standardize_family_name, "Hartigan, Trustee", "hartigan"),
        (standardize_family_name, "黎", "li [黎]"),
        (standardize_family_name, "ann@example.org", None),
        (standardize_salutation, "Mr.", "mr [m]"),
        (standardize_salutation, "Frau", "frau [f]"),
        (standardize_salutation, "Dr.", "dr"),
        (standardize_salutation, "Mr/Mrs", "mr mrs"),
    ],
)
def test_name_part(standardize, text, expected):
    assert apply_to_texts(standardize, text) == [expected]


@pytest.mark.parametrize(
    "standardize",
    [
        standardize_given_name,
        standardize_family_name,
        standardize_full_name,
        standardize_family_first_name,
        standardize_salutation,
    ],
)
@make_hypothesis_settings(15)
@given(texts=st.lists(st.none() | TEXTS | NAME_TEXTS, min_size=4, max_size=20))
def test_any_text_is_standardized_independently_of_other_rows(standardize, texts):
    names = apply_to_texts(standardize, *texts)
    assert names == apply_to_texts(standardize, texts[0]) + apply_to_texts(standardize, *texts[1:])
    assert "" not in names
