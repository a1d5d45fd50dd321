from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkr_dagster.config.schemas import CHANGED_AT, KEY, SOURCE
from linkr_dagster.config.survivorship import GoldenRule, MasterRule
from linkr_dagster.errors import LinkrError
from linkr_dagster.survivorship.golden import build_golden_records
from linkr_dagster.survivorship.masters import choose_masters
from linkr_dagster.survivorship.strategies import register_strategy

PLACEHOLDERS = {"a": ["1900-01-01"]}
STRATEGIES_WITHOUT_OPTIONS = [
    "fill_blanks",
    "master",
    "most_frequent",
    "longest",
    "newest",
    "minimum",
    "maximum",
    "sum",
    "all_values",
]


def make_frame(a, b=None):
    """Each record has its own source, and is newer than the previous record."""
    indices = range(len(a))
    return pl.DataFrame(
        {
            SOURCE: [f"s{index}" for index in indices],
            KEY: [f"k{index}" for index in indices],
            CHANGED_AT: [datetime(2000 + index, 1, 1) for index in indices],
            "a": a,
            "b": b or [None] * len(a),
        },
        {SOURCE: pl.String, KEY: pl.String, CHANGED_AT: pl.Datetime, "a": pl.String, "b": pl.String},
    )


def build_golden(records, master=None, protected=None, **rule):
    master = np.zeros(len(records), int) if master is None else master
    return build_golden_records(
        records, master, ["a", "b"], [], PLACEHOLDERS, [GoldenRule(**rule)], is_protected_record=protected
    )


@pytest.mark.parametrize(
    ("strategy", "values", "expected", "origins"),
    [
        ("master", [None, "x"], None, [0]),
        ("most_frequent", ["x", "x", "Y ", "y", "y", None, None, None, None], "y", [3]),
        ("most_frequent", ["y", "x"], "y", [0]),
        ("longest", ["ab     ", "abc", "1900-01-01", "éé"], "abc", [1]),
        ("newest", ["x", "y", " "], "y", [1]),
        ("maximum", ["9", "10", "n/a", "-20"], "10", [1]),
        ("maximum", ["900", "1,200", "12,5"], "1,200", [1]),
        ("maximum", ["9007199254740992", "9007199254740993"], "9007199254740993", [1]),
        ("minimum", ["10", "n/a", "9.5", None], "9.5", [2]),
        ("minimum", ["1900-01-01", "1971-08-27", "1966-09-04"], "1966-09-04", [2]),
        ("minimum", ["2020-01-01 09:30", "2020-01-01T10:00:00+02:00"], "2020-01-01T10:00:00+02:00", [1]),
        ("maximum", ["2020-01-01T09:00:00Z", "2020-01-02"], "2020-01-02", [1]),
        ("minimum", ["B", "a"], "a", [1]),
        ("minimum", [None, "1900-01-01"], "1900-01-01", [1]),
        ("sum", ["0.1", None, "0.20"], "0.30", [0, 2]),
        ("sum", ["1,000", "-1000", " 10 "], "10", [0, 1, 2]),
        ("sum", ["5", "-5"], "0", [0, 1]),
        ("sum", ["1.234,5", "-.75"], "1233.75", [0, 1]),
        ("sum", [None, "007"], "007", [1]),
        ("sum", [None, " "], None, []),
        ("all_values", ["y", "x", "Y", "1900-01-01", None], "y; x", [0, 1, 2]),
    ],
)
def test_strategy_gives_expected_value_and_origins(strategy, values, expected, origins):
    golden = build_golden(make_frame(values), strategy=strategy)
    assert golden.values["a"].to_list() == [expected]
    assert golden.origins["a"].tolist() == origins


def test_column_group_comes_from_one_record():
    records = make_frame(["x", "y", "z"], ["2021-01-01", "2022-01-01", None])
    assert build_golden(records, fields=["a", "b"], strategy="newest").values.row(0) == ("z", None)
    assert build_golden(records, strategy="newest").values.row(0) == ("z", "2022-01-01")
    assert build_golden(records, fields="a", strategy="newest", by="b").values.row(0) == ("y", "2021-01-01")
    assert build_golden(records, strategy="source_priority", sources=["s2", "s1"]).values.row(0) == ("z", "2022-01-01")


@pytest.mark.parametrize("strategy", ["maximum", "sum", "all_values"])
def test_protected_master_retains_its_values_and_has_nulls_filled(strategy):
    golden = build_golden(make_frame(["1", "2"], [None, "3"]), protected=np.array([True, False]), strategy=strategy)
    assert golden.values.row(0) == ("1", "3")
    assert [golden.origins[name].tolist() for name in "ab"] == [[0], [1]]


def test_invalid_values_and_unknown_strategy_raise():
    with pytest.raises(LinkrError, match="'a' cannot be summed: s1:k1 holds 'ten'"):
        build_golden(make_frame(["1", "ten"]), strategy="sum")
    with pytest.raises(LinkrError, match="'04/09/1966'"):
        build_golden(make_frame(["04/09/1966", "01/02/1980"]), strategy="maximum")
    with pytest.raises(LinkrError, match="Did you mean 'longest'"):
        build_golden(make_frame(["x"]), strategy="longst")


def test_user_strategy_receives_the_members_and_is_named_in_its_error():
    received_members = []
    register_strategy("last_member", lambda members: received_members.append(members) or members[-1].value)
    golden = build_golden(make_frame(["x", "y"]), np.ones(2, int), fields="a", strategy="last_member")
    assert received_members == [[("s1", "k1", "y", 1.0, True), ("s0", "k0", "x", 1.0, False)]]
    assert (golden.values["a"].item(), golden.origins["a"].tolist()) == ("x", [0])
    assert build_golden(make_frame(["x", "y"], ["p", "q"]), fields=["a", "b"], strategy="last_member").values.row(
        0
    ) == ("y", "q")
    register_strategy("broken", lambda members: 1 / 0)
    with pytest.raises(LinkrError, match=r"'broken' failed on 'a' of the entity of s0:k0 with ZeroDivision"):
        build_golden(make_frame(["x"]), strategy="broken")


@pytest.mark.parametrize(
    ("rules", "master"),
    [
        ([{"rule": "newest"}], 3),
        ([{"rule": "oldest"}], 0),
        ([{"rule": "highest", "field": "a"}], 1),
        ([{"rule": "highest", "field": "a"}, {"rule": "most_complete"}], 2),
        ([{"rule": "lowest", "field": "a"}], 3),
        ([{"rule": "source_priority", "sources": ["s2"]}], 2),
    ],
)
def test_master_rules_select_expected_record(rules, master):
    records = make_frame([None, "10", "10.0", "9"], [None, None, "x", None])
    rules = [MasterRule(**rule) for rule in rules]
    assert choose_masters(records, np.zeros(4, int), ["a", "b"], records[CHANGED_AT], rules=rules)[0] == master


@pytest.mark.parametrize("strategy", STRATEGIES_WITHOUT_OPTIONS)
@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([None, " ", "1", "1.0", "9", "10", "0.25"])), max_size=10))
def test_entity_values_are_independent_of_other_entities(strategy, rows):
    records, entity = make_frame([value for _, value in rows]), np.array([label % len(rows) for label, _ in rows], int)
    combined = build_golden(records, choose_masters(records, entity, []), strategy=strategy)
    isolated = [
        build_golden(records.filter(entity == entity[index]), strategy=strategy).values.row(0)
        for index in combined.masters
    ]
    assert combined.values.rows() == isolated
