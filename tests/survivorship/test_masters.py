from datetime import datetime

import numpy as np
import polars as pl
import pytest

from linkr_dagster.survivorship.masters import choose_masters, is_identical_to_master


def make_frame(*rows, columns=("a", "b")):
    return pl.DataFrame(rows, schema=dict.fromkeys(columns, pl.String), orient="row")


def compute_masters(records, **options):
    return choose_masters(records, np.zeros(len(records), int), records.columns, **options).tolist()


def test_the_most_complete_record_wins_and_then_the_first():
    records = make_frame(("x", None), ("x", "y"), (None, None), ("p", "q"), ("p", None))
    assert choose_masters(records, np.array([4, 4, 2, 4, 2]), ["a", "b"]).tolist() == [1, 1, 4, 1, 4]


@pytest.mark.parametrize("empty_value", ["", " ", "\t\n", "\u00a0", "1900-01-01"])
def test_whitespace_and_placeholders_do_not_count_as_values(empty_value):
    assert compute_masters(make_frame(("x", empty_value), ("x", "NA")), placeholders={"b": {"1900-01-01"}}) == [1, 1]


def test_override_outranks_recency_which_outranks_completeness():
    records = make_frame(("x", "y"), ("x", None), (None, None), ("x", "y"))
    changed_at = pl.Series([datetime(1950, 1, 1), datetime(1960, 1, 1), datetime(1960, 1, 1), None])
    assert compute_masters(records, changed_at=changed_at) == [1] * 4
    assert compute_masters(records, changed_at=changed_at, override_priorities=np.array([0, 0, 1, 2])) == [3] * 4


def test_without_any_date_completeness_decides():
    assert compute_masters(make_frame(("x", None), ("x", "y")), changed_at=pl.Series([None, None], dtype=pl.Date)) == [
        1,
        1,
    ]


def test_no_records_and_no_columns():
    assert compute_masters(make_frame()) == []
    assert is_identical_to_master(make_frame(), np.empty(0, int), ["a"]).tolist() == []
    assert choose_masters(make_frame(("x", None), ("x", "y")), np.zeros(2, int), []).tolist() == [0, 0]


def test_identity_compares_raw_values_and_equates_null_with_whitespace():
    records = make_frame(("x", None), ("x", " "), ("X", None), ("x", "y"), ("x ", None), columns=("*", "^b$"))
    is_identical = is_identical_to_master(records, np.zeros(5, int), records.columns)
    assert is_identical.tolist() == [True, True, False, False, False]
