import random
from collections import Counter

import polars as pl
import pytest

from linkr_dagster.profiling.views import MAX_GROUPS, compute_full_profile


def get_view_rows(profile, name):
    return profile.views.filter(view=name)["label", "count"].rows()


@pytest.mark.parametrize(
    ("value", "regex", "name", "lengths"),
    [
        ("Flat 12", "[A-Z][a-z]+ [0-9]{2}", "letters, space, digits", "letters (4), space, digits (2)"),
        ("a.b@c.org", r"[a-z]+\.[a-z]+@[a-z]+\.[a-z]+", "email", "email (9)"),
        ("2020-01-31", "[0-9]{4}-[0-9]{2}-[0-9]{2}", "date", "date (10)"),
        ("Müller", r"[\p{L}\p{M}]+", "letters", "letters (6)"),
        ("李 NZ\u200b", "[\\p{L}\\p{M}]+ [A-Z]+\u200b", "letters, space, letters, U+200B", None),
    ],
)
def test_each_view_labels_a_value(value, regex, name, lengths):
    profile = compute_full_profile(pl.DataFrame({"x": [value, None, " ", value]}))
    assert get_view_rows(profile, "values") == [(value, 2)]
    assert get_view_rows(profile, "regex") == [(regex, 2)]
    assert get_view_rows(profile, "name") == [(name, 2)]
    assert not lengths or get_view_rows(profile, "lengths") == [(lengths, 2)]
    assert profile.views["examples"].to_list() == [[value]] * 4


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["31/01/2020", "3.4.2020", "2020-01-31"], {"date, day first": 2, "date": 1}),
        (["01/31/2020", "03/04/2020", "99/99/9999"], {"date, month first": 2, "date": 1}),
        (["25/02/2000 10:00", "01/02/2000 9:05:00 PM"], {"date and time, day first": 2}),
        (["25.2.99", "1.2.99"], {"date, day first": 2}),
        (["20-11-45", "40-47-84"], {"digits, hyphen, digits, hyphen, digits": 2}),
        (["03/04/2020", "x"], {"date, day or month first": 1, "letters": 1}),
        (
            ["31/01/2020", "01/31/2020", "03/04/2020"],
            {"date, day first": 1, "date, month first": 1, "date, day or month first": 1},
        ),
    ],
)
def test_pattern_view_distinguishes_date_orders(values, expected):
    profile = compute_full_profile(pl.DataFrame({"x": values}))
    assert dict(get_view_rows(profile, "name")) == expected
    assert sum(count for _, count in get_view_rows(profile, "regex")) == len(values)


@pytest.mark.parametrize("seed", range(20))
def test_views_account_for_every_value_and_examples_match_their_regex(seed):
    rng = random.Random(seed)
    letters = "aZNBu09 -.\\[](){}^$*+?|&~#<>\n\t\x0b'éदि李😀٣"
    pool = ["x" + "".join(rng.choices(letters, k=rng.choice([0, 2, 9, 120]))) for _ in range(MAX_GROUPS)]
    values = rng.choices(pool, k=200)
    profile = compute_full_profile(pl.DataFrame({"count": values}))
    assert dict(get_view_rows(profile, "values")) == Counter(values)
    assert profile.views.group_by("view").agg(pl.col("count").sum())["count"].to_list() == [200] * 4
    for regex, examples in profile.views.filter(view="regex")["label", "examples"].rows():
        assert pl.Series(examples).str.contains(f"^{regex}$").all(), (regex, examples)


def test_only_the_most_frequent_groups_are_retained():
    profile = compute_full_profile(pl.DataFrame({"x": [*map(str, range(100)), "77"], "empty": [" "] * 101}))
    values = profile.views.filter(view="values")
    assert (len(values), values["groups"][0], values["label"][0]) == (MAX_GROUPS, 100, "77")
    assert get_view_rows(profile, "lengths") == [("digits (2)", 91), ("digits (1)", 10)]
