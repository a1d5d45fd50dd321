import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkr_dagster.survivorship.golden import build_golden_records
from linkr_dagster.survivorship.masters import choose_masters

COLUMNS = ["email", "street", "city"]
ADDRESS = [["street", "city", "not exported"]]
PLACEHOLDERS = {"email": ["none@none"], "street": ["unknown"]}


def make_frame(rows, columns=COLUMNS):
    return pl.DataFrame(rows, schema=dict.fromkeys(columns, pl.String), orient="row")


def build_golden(*rows):
    """Build the golden record of one entity, whose master is the first row."""
    return build_golden_records(make_frame(rows), np.zeros(len(rows), int), COLUMNS, ADDRESS, PLACEHOLDERS)


@pytest.mark.parametrize(
    ("emails", "origin"),
    [
        (["a", "b", "b"], 0),
        ([None, "a", "b", "b"], 2),
        ([" ", "b", "a", "a", "b"], 1),
        (["none@none", "none@none", "none@none", "a"], 3),
        (["none@none", None], 0),
        ([None, "none@none"], 1),
        ([None, " "], 0),
        (["NA", "a"], 0),
    ],
)
def test_null_in_the_master_is_filled_with_the_most_frequent_value(emails, origin):
    golden = build_golden(*[(email, None, None) for email in emails])
    assert golden.origins["email"].tolist() == [origin]
    assert golden.values["email"].to_list() == [emails[origin]]
    assert golden.strategies["email"] == "fill_blanks"


@pytest.mark.parametrize(
    ("addresses", "origin"),
    [
        ([("1 Oak St", None), ("9 Elm Rd", "Leeds")], 0),
        ([("1 Oak St", None), (None, "Leeds")], 0),
        ([("1 Oak St", None), ("9 Elm Rd", "Leeds"), ("1 OAK ST ", "York")], 2),
        ([("1 Oak St", "York"), ("1 OAK ST", "YORK")], 0),
        ([(None, None), ("1 Oak St", None), ("9 Elm Rd", "Leeds")], 2),
        ([(None, None), ("1 Oak St", "York"), ("9 Elm Rd", "Leeds"), ("9 Elm Rd", "Leeds")], 2),
        ([("unknown", "York"), ("1 Oak St", "York")], 1),
    ],
)
def test_an_address_comes_from_one_record(addresses, origin):
    golden = build_golden(*[(None, *address) for address in addresses])
    assert golden.values.row(0)[1:] == addresses[origin]
    assert golden.origins["street"].tolist() == golden.origins["city"].tolist() == [origin]


def test_no_records_give_the_columns_and_no_rows():
    assert build_golden().values.schema == make_frame([]).schema
    assert build_golden().values.is_empty()


def test_any_text_can_name_a_column():
    columns = ["*", "^a.*$", "entity", "0", "len"]
    records = make_frame([[None] * 5, ["a"] * 5, ["b"] * 5, ["b"] * 5], columns)
    golden = build_golden_records(records, np.zeros(4, int), columns, [columns[1:3]])
    assert golden.values.to_dicts() == [dict.fromkeys(columns, "b")]


values = st.sampled_from([None, " ", "a", "A", "b", "none@none", "unknown"])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), values, values, values), min_size=3, max_size=14))
def test_entity_result_is_independent_of_other_entities(rows):
    def apply_survivorship(records, entity):
        master = choose_masters(records, entity, COLUMNS, placeholders=PLACEHOLDERS)
        return build_golden_records(records, master, COLUMNS, ADDRESS, PLACEHOLDERS)

    records, entity = make_frame([row[1:] for row in rows]), np.array([row[0] for row in rows])
    combined = apply_survivorship(records, entity)
    assert sorted(entity[combined.masters]) == sorted(set(entity))
    for row, master in enumerate(combined.masters):
        members = np.flatnonzero(entity == entity[master])
        isolated = apply_survivorship(records[members], np.zeros(len(members), int))
        assert members[isolated.masters[0]] == master
        for name in COLUMNS:
            origin = int(members[isolated.origins[name][0]])
            assert combined.origins[name][row] == origin
            assert combined.values[name][row] == records[name][origin]
