"""Each built-in comparator is checked against a reference implementation or a worked example."""

import random
from collections import Counter

import jellyfish
import pandas as pd
import polars as pl
import pytest
from recordlinkage.compare import Exact, Numeric, String
from recordlinkage.preprocessing import phonetic

from linkr_dagster.comparators.comparator import make_comparator

_random = random.Random(4)
LEFT, RIGHT = (
    [
        " ".join("".join(_random.choices("abndeÉ", k=_random.randint(1, 5))) for _ in range(_random.randint(1, 2)))
        for _ in range(1500)
    ]
    for _ in range(2)
)


def compute_scores(name, left=LEFT, right=RIGHT, **options):
    return make_comparator(name, options, {})(pl.Series(left), pl.Series(right)).tolist()


def compute_reference_scores(feature, left=LEFT, right=RIGHT):
    pairs = pd.MultiIndex.from_arrays([range(len(left))] * 2)
    return pytest.approx(list(feature.compute(pairs, pd.DataFrame({"v": left}), pd.DataFrame({"v": right}))))


@pytest.mark.parametrize("name", ["jaro", "levenshtein", "damerau_levenshtein", "qgram", "cosine"])
def test_text_agrees_with_recordlinkage(name):
    assert compute_scores(name) == compute_reference_scores(String("v", "v", method=name))


def test_jaro_winkler_agrees_with_recordlinkage():
    # The bonus starts above a Jaro of 0.7, which is exactly that of the last pair.
    left, right = [*LEFT, "Daniel"], [*RIGHT, "Danny"]
    assert compute_scores("jaro_winkler", left, right) == compute_reference_scores(
        String("v", "v", method="jaro_winkler"), left, right
    )


def test_exact_agrees_with_recordlinkage():
    left, right = [*LEFT, "0071", "a", "a"], [*RIGHT, "71", "A", "a"]
    assert compute_scores("exact", left, right) == compute_reference_scores(Exact("v", "v"), left, right)


@pytest.mark.parametrize(("name", "step"), [("hamming", 1), ("reverse_hamming", -1)])
def test_hamming_agrees_with_jellyfish(name, step):
    pairs = zip(LEFT, RIGHT, strict=True)
    expected = [1 - jellyfish.hamming_distance(a[::step], b[::step]) / max(len(a), len(b)) for a, b in pairs]
    assert compute_scores(name) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["soundex", "metaphone"])
def test_phonetic_comparators_agree_with_recordlinkage(name):
    left, right = ([value.replace("É", "o") for value in side] for side in (LEFT, RIGHT))
    expected = phonetic(pd.Series(left), name) == phonetic(pd.Series(right), name)
    assert expected.any()
    assert compute_scores(name, left, right) == expected.tolist()


def compute_lcs_similarity(left, right):
    row = [0] * (len(right) + 1)
    for letter in left:
        previous_row, row = row, [0]
        for index, right_letter in enumerate(right):
            row.append(previous_row[index] + 1 if letter == right_letter else max(row[-1], previous_row[index + 1]))
    return 2 * row[-1] / (len(left) + len(right))


def compute_overlap(left, right):
    return 2 * (Counter(left) & Counter(right)).total() / (len(left) + len(right))


def list_bigrams(value):
    return [value[index : index + 2] for index in range(len(value) - 1)] or [f"{value} "]


@pytest.mark.parametrize(
    ("name", "definition"),
    [
        ("fuzzy", compute_lcs_similarity),
        ("dice", lambda left, right: compute_overlap(set(list_bigrams(left)), set(list_bigrams(right)))),
        ("bigram", lambda left, right: compute_overlap(list_bigrams(left), list_bigrams(right))),
        ("word", lambda left, right: compute_overlap(left.split(), right.split())),
    ],
)
def test_comparator_agrees_with_its_definition(name, definition):
    expected = [definition(a.replace("É", "e"), b.replace("É", "e")) for a, b in zip(LEFT, RIGHT, strict=True)]
    assert compute_scores(name) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "left", "right", "expected"),
    [
        ("jaro", "MARTHA", "MARHTA", 0.944),
        ("jaro_winkler", "DIXON", "DICKSONX", 0.813),
        ("levenshtein", "kitten", "sitting", 1 - 3 / 7),
        ("damerau_levenshtein", "CA", "ABC", 1 - 2 / 3),
        ("hamming", "karolin", "kathrin", 1 - 3 / 7),
        ("dice", "night", "nacht", 0.25),
        ("bigram", "GGGG", "GG", 0.5),
        ("soundex", "Robert", "Rupert", 1),
    ],
)
def test_textbook_examples_give_published_scores(name, left, right, expected, score):
    assert score(name, left, right) == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("method", ["step", "linear", "gauss", "squared"])
def test_numbers_and_dates_agree_with_recordlinkage(method):
    left, right = list(range(-40, 40)), [3] * 80
    options = {"method": method, "offset": 2, "scale": 9.5}
    expected = compute_reference_scores(Numeric("v", "v", **options), left, right)
    assert compute_scores("number", list(map(str, left)), list(map(str, right)), **options) == expected
    days = (
        [str((pd.Timestamp("2024-02-20") + pd.Timedelta(days=day)).date()) for day in side] for side in (left, right)
    )
    assert compute_scores("date", *days, **options) == expected


def test_numbers_are_subtracted_exactly(score):
    assert score("number", "1.1", "1.0", method="step", offset=0.1) == 1
    assert score("number", "0.4", "0.1", method="step", offset=0.3) == 1
    assert score("number", "12345678901234567891", "12345678901234567892", method="step") == 0
    assert score("number", " 1e3 ", "+1000.00") == 1


@pytest.mark.parametrize("name", ["number", "date"])
@pytest.mark.parametrize("value", ["soon", "nan", "inf", "1,5", "2023-02-30", "04/09/1966", "2023-02-011"])
def test_unparsable_value_scores_zero(name, value, score):
    assert score(name, value, value) == 0


def test_the_time_of_day_is_ignored(score):
    assert score("date", "2020-01-01T23:59:00Z", "2020-01-01 08:00") == 1
