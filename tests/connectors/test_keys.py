import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkr_dagster.config.schemas import KEY
from linkr_dagster.connectors.frames import frame_to_rows
from linkr_dagster.connectors.keys import add_record_keys
from linkr_dagster.errors import LinkrError


def build_keyed_rows(columns, *key):
    frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    return add_record_keys(frame_to_rows(frame), key, "people.csv")


def test_key_is_raw_value_and_empty_key_rejects_row():
    rows = build_keyed_rows({"Id": ["0071", " ", "71", None], "name": ["a", 'b,"c"', "d", "e"]}, " ID ")
    assert rows.data.rows() == [("0071", "a", "0071"), ("71", "d", "71")]
    assert rows.rejected.rows() == [(2, "the key (Id) is blank", ' ,"b,""c"""'), (4, "the key (Id) is blank", ",e")]


def test_composite_keys_are_unambiguous():
    rows = build_keyed_rows({"a": ["EU", "x|y", "x", "x\\"], "b": ["7", "z", "y|z", None]}, "a", "b")
    assert rows.data[KEY].to_list() == ["EU|7", r"x\|y|z", r"x|y\|z", r"x\\|"]


@pytest.mark.parametrize(("key", "message"), [("idd", "Did you mean 'id'"), ("id", "'7'.* lines 1 and 3")])
def test_unknown_column_or_duplicate_key_raises(key, message):
    with pytest.raises(LinkrError, match=f"people.csv: .*{message}"):
        build_keyed_rows({"id": ["7", "8", "7"]}, key)


def test_duplicate_key_is_marked_as_record_value():
    with pytest.raises(LinkrError, match="Private") as raised:
        build_keyed_rows({"id": ["Private", "Private"]}, "id")
    assert "Private" not in raised.value.message.without_record_values


def test_content_keys_are_stable():
    assert build_keyed_rows({"name": ["Zoë", "Zoë"], "town": [None, None]}).data[KEY].to_list() == [
        "r3emwddc85zg9-1",
        "r3emwddc85zg9-2",
    ]


def test_similar_rows_get_distinct_digests():
    keys = build_keyed_rows({"n": [f"{number:016}" for number in range(20_000)]}).data[KEY]
    assert keys.str.ends_with("-1").all()


CELLS = st.none() | st.text("ab\0é", min_size=1, max_size=12)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS), max_size=8))
def test_content_keys_are_independent_of_row_and_column_order(table):
    a_values, b_values = [row[0] for row in table], [row[1] for row in table]
    original, reordered = (
        build_keyed_rows({"a": a_values, "b": b_values}).data,
        build_keyed_rows({"b": b_values[::-1], "a": a_values[::-1]}).data,
    )
    assert original.sort(KEY).equals(reordered.select(original.columns).sort(KEY))
    assert original[KEY].n_unique() == len(table)
    assert len({key.split("-")[0] for key in original[KEY]}) == len(set(table))
    assert all(re.fullmatch(r"r\w{12}-\d", key) for key in original[KEY])
