from datetime import datetime

import polars as pl
import pytest

from linkr_dagster.standardize.times import AmbiguousDateOrderError, parse_times


@pytest.mark.parametrize(
    ("raw_value", "expected"),
    [
        ("2026-03-04", datetime(2026, 3, 4)),
        ("20260304", datetime(2026, 3, 4)),
        ("2026/03/04 10:20", datetime(2026, 3, 4, 10, 20)),
        ("2026-03-04T10:20:30.5Z", datetime(2026, 3, 4, 10, 20, 30, 500000)),
        ("2026-03-04T10:20:30+02:00", datetime(2026, 3, 4, 8, 20, 30)),
        ("24.03.2026 10:20:30", datetime(2026, 3, 24, 10, 20, 30)),
        ("3/24/2026 1:05 PM", datetime(2026, 3, 24, 13, 5)),
        ("soon", None),
        (None, None),
    ],
)
def test_timestamp_formats_are_parsed(raw_value, expected):
    assert parse_times(pl.Series([raw_value], dtype=pl.String)).to_list() == [expected]


def test_ambiguous_date_order_raises_unless_configured_or_inferable():
    with pytest.raises(AmbiguousDateOrderError, match="03/04/2026"):
        parse_times(pl.Series(["03/04/2026"]))
    assert parse_times(pl.Series(["03/04/2026"]), day_first=False)[0] == datetime(2026, 3, 4)
    assert parse_times(pl.Series(["03/04/2026", "27/04/2026"]))[0] == datetime(2026, 4, 3)
