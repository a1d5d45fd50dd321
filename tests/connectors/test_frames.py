import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkr_dagster.connectors.frames import format_value, frame_to_rows
from linkr_dagster.errors import LinkrError


@pytest.mark.parametrize("library", [pl, pd])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7310.0, float("nan"), 1e21, 1e-7], ["7310", None, "1000000000000000000000", "0.0000001"]),
        ([2**62 + 1], ["4611686018427387905"]),
        ([dt.datetime(1971, 8, 27), None, dt.datetime(2020, 1, 2, 3, 4)], ["1971-08-27", None, "2020-01-02 03:04:00"]),
        ([dt.datetime(2020, 1, 2, 3, tzinfo=dt.UTC)], ["2020-01-02 03:00:00+00:00"]),
        ([dt.timedelta(hours=26, seconds=5)], ["26:00:05"]),
        ([Decimal("1.50")], ["1.50"]),
        ([True, None], ["true", None]),
        (["nan", "", " ", "007"], ["nan", None, " ", "007"]),
        ([["a", "é"], None], ['["a", "é"]', None]),
        ([None], [None]),
        ([], []),
    ],
)
def test_values_are_formatted_in_conventional_notation(library, values, expected):
    column = frame_to_rows(library.DataFrame({"x": values})).data["x"]
    assert (column.dtype, column.to_list()) == (pl.String, expected)


def test_pandas_index_duplicate_labels_and_extension_types_convert():
    frame = pd.DataFrame([["007", 1, "a"], [7310.0, None, None], [pd.NaT, 3, "a"]], columns=[0, "x", "x"])
    frame.isetitem(1, frame.iloc[:, 1].astype("Int64"))
    frame.isetitem(2, frame.iloc[:, 2].astype("category"))
    rows = frame_to_rows(frame.rename_axis("id"))
    assert rows.data.columns == ["id", "0", "x", "x_2"]
    assert rows.data.rows() == [("0", "007", "1", "a"), ("1", "7310", None, None), ("2", None, "3", "a")]
    assert rows.lines.to_list() == [1, 2, 3]


def test_polars_selector_labels_are_renamed():
    assert frame_to_rows(pl.DataFrame({"*": [1], "^a$": [2]})).data.to_dicts() == [{"column *": "1", "column ^a$": "2"}]


@pytest.mark.parametrize("frame", [[{"a": 1}], pl.DataFrame()])
def test_invalid_frame_is_rejected(frame):
    with pytest.raises(LinkrError):
        frame_to_rows(frame)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(), min_size=1) | st.lists(st.datetimes(), min_size=1) | st.lists(st.times(), min_size=1))
def test_format_column_agrees_with_format_value(values):
    assert frame_to_rows(pl.DataFrame({"x": values})).data["x"].to_list() == [format_value(value) for value in values]
