from datetime import date

import polars as pl
import pytest

from linkr_dagster.config.schemas import KEY
from linkr_dagster.config.standardizations import StandardizationConfig
from linkr_dagster.engine.standardization import Example, add_columns
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import map_sequentially


def add_column(values, other_values=None, **column):
    input_columns = {KEY: [f"k{index}" for index in range(len(values))], "a": values, "b": other_values or values}
    records = pl.DataFrame(input_columns, dict.fromkeys(input_columns, pl.String))
    if not column.keys() & {"constant", "fields"}:
        column["field"] = "a"
    config = StandardizationConfig(source="crm", columns=[{"name": "new", **column}])
    table, (statistics,) = add_columns(records, config, map_sequentially)
    assert table.drop("new").equals(records)
    return table["new"].to_list(), statistics


@pytest.mark.parametrize("column", [{"type": "date"}, {"domain": "date"}, {"domain": "birth_date", "type": "date"}])
def test_one_unambiguous_date_determines_the_column_order(column):
    values, _ = add_column(["27/08/1971", "04/09/1966", "1980-02-07"], **column)
    assert list(map(str, values)) == ["1971-08-27", "1966-09-04", "1980-02-07"]


@pytest.mark.parametrize("dates", [["04/09/1966", "1980-02-27"], ["04/09/1966", "27/08/1971", "08/27/1971"]])
def test_an_ambiguous_date_order_requires_configuration(dates):
    with pytest.raises(LinkrError, match=r"new: .*'04/09/1966'.* Set date_order"):
        add_column(dates, type="date")
    assert add_column(dates, domain="date")[0][0] == "04/09/1966"
    assert add_column(dates, type="date", date_order="month_first")[0][0] == date(1966, 4, 9)


@pytest.mark.parametrize(
    ("column_type", "raw_values", "expected"),
    [
        ("integer", ["0071", " -3 ", "+4", "1,234", "12.0", "12.5", "1,23"], [71, -3, 4, 1234, 12, None, None]),
        ("integer", ["9007199254740993", "9" * 20, "1e3"], [9007199254740993, None, None]),
        ("decimal", ["1,234.5", ".5", "1E3", "nan", "inf", "1e999"], [1234.5, 0.5, 1000, None, None, None]),
        ("decimal", ["1,5", "1.234", "2,125", "1 000,25"], [1.5, 1234, 2.125, 1000.25]),
        ("boolean", ["Yes", "0", "maybe"], [True, False, None]),
        ("date", ["1971-02-30", "soon", "3 May 1980", "45/45/1980"], [None, None, date(1980, 5, 3), None]),
    ],
)
def test_conversion_failures_are_counted_and_listed(column_type, raw_values, expected):
    values, statistics = add_column([*raw_values, None, " "], type=column_type)
    assert values == [*expected, None, None]
    failed_values = [value for value, result in zip(raw_values, expected, strict=True) if result is None]
    assert (statistics.failed, [example.before[0] for example in statistics.failures]) == (
        len(failed_values),
        failed_values,
    )
    assert statistics.type_changed


def test_statistics_count_affected_and_distinct_values():
    _, statistics = add_column(["Ilse", "ILSE", "ILSE", "osk", None], domain="lower")
    assert (statistics.affected, statistics.affected_share, statistics.distinct_before, statistics.distinct_after) == (
        3,
        0.6,
        3,
        2,
    )
    assert statistics.preview == (Example("k0", ("Ilse",), "ilse"), Example("k1", ("ILSE",), "ilse"))
    assert not statistics.type_changed


def test_a_constant_is_converted_to_the_column_type():
    assert add_column(["x", None], constant=True, type="boolean")[0] == [True, True]
    assert add_column(["x"], constant=date(2024, 1, 31), type="date")[0] == [date(2024, 1, 31)]


def test_two_columns_are_scored_within_each_record():
    left, right = ["MARTHA", "Osk", None], ["marhta", "osk", "osk"]
    assert add_column(left, right, fields=["a", "b"], domain="text", compare="jaro_winkler")[0] == [0.9611, 1, None]


@pytest.mark.parametrize("values", [[], [None]])
@pytest.mark.parametrize(
    "column",
    [
        {"fields": ["a", "b"]},
        *({"type": column_type} for column_type in ("text", "integer", "decimal", "date", "boolean")),
    ],
)
def test_empty_or_null_input_is_returned_unchanged(values, column):
    result, statistics = add_column(values, **column)
    assert (result, statistics.affected, statistics.distinct_after, statistics.preview) == (values, 0, 0, ())


@pytest.mark.parametrize(
    "column", [{"field": "a", "constant": "x"}, {"fields": ["a"]}, {"compare": "jaro"}, {"name": "linkr:key"}]
)
def test_a_contradictory_column_is_rejected(column):
    with pytest.raises(ValueError, match=r"columns\.0"):
        add_column([], **column)


def test_an_ambiguous_decimal_mark_requires_configuration():
    with pytest.raises(LinkrError, match=r"new: .*'1\.250'.* Set decimal_mark"):
        add_column(["1.250", "7"], type="decimal")
    assert add_column(["1.250", "7"], type="decimal", decimal_mark=",")[0] == [1250, 7]
    assert add_column(["1.250", "7,5"], type="decimal")[0] == [1250, 7.5]
