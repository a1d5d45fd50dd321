"""The contract of all comparators, built-in and user-defined."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkr_dagster.comparators import bags
from linkr_dagster.comparators.builtin import BUILT_IN
from linkr_dagster.comparators.comparator import make_comparator, register_comparator
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import map_in_threads
from linkr_dagster.registries import COMPARATORS, FunctionError

DOCS_PAGE = Path(__file__).parents[2] / "docs" / "comparators.md"
WORD_OPTIONS = {"stop_words": ["b"], "synonyms": {"a": ["c c", "ab"]}, "synonym_weight": 0.5, "phonetic": "soundex"}
for_each_comparator = pytest.mark.parametrize(
    ("name", "options"), [*((name, {}) for name in BUILT_IN), ("word", WORD_OPTIONS)]
)
values = st.one_of(
    st.none(),
    st.text(max_size=8),
    st.text("abcÁ 王ж-'\u0301\0😀", max_size=12),
    st.floats().map(str),
    st.integers().map(str),
    st.dates().map(str),
)
SCRIPTS = ["Ávila", "Иванов", "Σοφία", "王伟", "さくら", "김민준", "محمد", "שרה", "सीता", "สมชาย", "𠮷田", "x"]
VALID_VALUES = {"number": ["0", "-12.5", "1e30"], "date": ["1971-08-27", "0001-01-01", "9999-12-31"]}


def make_series(items):
    return pl.Series(list(items), dtype=pl.String)


@for_each_comparator
def test_null_or_empty_value_scores_zero(name, options):
    compare, valid = make_comparator(name, options, {}), VALID_VALUES.get(name, SCRIPTS)[0]
    empty_values = make_series([None, "", " ", "\t\u00a0"])
    for other_values in (empty_values, empty_values.reverse(), make_series([valid] * 4)):
        assert compare(empty_values, other_values).tolist() == compare(other_values, empty_values).tolist() == [0] * 4
    assert compare(make_series([]), make_series([])).shape == (0,)


@for_each_comparator
def test_equal_values_score_highest_in_any_script(name, options):
    compare, valid = make_comparator(name, options, {}), VALID_VALUES.get(name, SCRIPTS)
    assert compare(make_series(valid), make_series(valid)).tolist() == [1] * len(valid)
    assert (compare(make_series(valid[1:]), make_series(valid[:-1])) < 0.5).all()
    assert compare(make_series(["Иванов", "王伟", "محمد"]), make_series(["Петров", "李娜", "خالد"])).max() < 0.7


@for_each_comparator
@settings(derandomize=True, deadline=None, max_examples=25)
@given(pairs=st.lists(st.tuples(values, values), min_size=1, max_size=8))
def test_scores_are_in_range_symmetric_and_independent_of_the_batch(name, options, pairs):
    compare = make_comparator(name, options, {})
    left, right = map(make_series, zip(*pairs, strict=True))
    scores = compare(left, right)
    assert scores.dtype == np.float64
    assert ((scores >= 0) & (scores <= 1)).all()
    assert compare(right, left).tolist() == scores.tolist()
    assert [
        compare(make_series([left_value]), make_series([right_value])).item() for left_value, right_value in pairs
    ] == scores.tolist()


@for_each_comparator
def test_scores_are_independent_of_threads_and_chunk_size(name, options, monkeypatch):
    random = np.random.default_rng(1)
    left, right = (make_series("".join(random.choice(list("abc 1"), 7)) for _ in range(400)) for _ in range(2))
    compare = make_comparator(name, options, {})
    expected = compare(left, right).tolist()
    monkeypatch.setattr(bags, "_MAX_CHUNK_ITEMS", 100)
    assert [scores.tolist() for scores in map_in_threads(lambda _: compare(right, left), range(4))] == [expected] * 4


@pytest.mark.parametrize(
    "name", ["fuzzy", "jaro", "jaro_winkler", "levenshtein", "damerau_levenshtein", "qgram", "word"]
)
def test_long_values_are_compared_in_full(name, score):
    long_text = " ".join(f"w{number}" for number in range(20_000))
    assert 0.95 < score(name, long_text, long_text[:-1] + "!") < 1
    assert score(name, long_text, long_text) == 1
    assert score(name, long_text, "w") < 0.01


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("jaro_winkle", {}, "Did you mean 'jaro_winkler'"),
        ("number", {"scael": 2}, "Did you mean 'scale'"),
        ("exact", {"scale": 2}, "unknown option 'scale'"),
        ("date", {"scale": 0}, "scale: .*greater than 0"),
        ("word", {"sound_alike_weight": 1}, "less than 1"),
        ("word", {"phonetic": "sondex"}, "Did you mean 'soundex'"),
        ("word", {"dictionaries": "firms"}, "unknown dictionary 'firms'"),
    ],
)
def test_configuration_errors_name_the_cause(name, options, message):
    with pytest.raises(LinkrError, match=message):
        make_comparator(name, options, {})


def test_user_comparator_is_called_once_per_distinct_ordered_non_empty_pair(isolated_registries):
    received_pairs = []

    def has_same_prefix(left, right, length):
        received_pairs.append((left, right))
        return left[:length] == right[:length]

    register_comparator("same_start", has_same_prefix)
    compare = make_comparator("same_start", {"length": 2}, {})
    assert compare(make_series(["abd", "abc", " ", "x"]), make_series(["abc", "abd", "a", "ab"])).tolist() == [
        1,
        1,
        0,
        0,
    ]
    assert received_pairs == [("abc", "abd"), ("ab", "x")]
    assert COMPARATORS["same_start"].model is None


@pytest.mark.parametrize("result", [lambda: 1.5, lambda: -1, lambda: float("nan"), lambda: None, str, lambda: 1 / 0])
def test_invalid_user_result_names_the_function_and_values(result, score, isolated_registries):
    register_comparator("mine", lambda left, right: result())
    with pytest.raises(FunctionError, match="comparator 'mine' failed on 'a', 'b'"):
        score("mine", "a", "b")


def test_registering_a_built_in_name_raises(isolated_registries):
    with pytest.raises(LinkrError, match="built in"):
        register_comparator("exact", lambda left, right: 1)


def test_documented_examples_give_documented_scores(score):
    examples = re.findall(
        r"^\| `(\w+)` \|.*\| ([^|,]+), ([^|]+): ([0-9.]+) \|$", DOCS_PAGE.read_text("utf-8"), re.MULTILINE
    )
    assert len(examples) == len(BUILT_IN) - len(VALID_VALUES)
    assert [round(score(*example[:3]), 2) for example in examples] == [float(example[3]) for example in examples]


def test_every_comparator_and_option_is_documented():
    page = DOCS_PAGE.read_text("utf-8")
    names = [*BUILT_IN, *(option for name in BUILT_IN for option in COMPARATORS[name].model.model_fields)]
    assert [name for name in names if f"`{name}`" not in page] == []
