import datetime as dt
import io
import random
from decimal import Decimal

import openpyxl
import polars as pl
import pytest

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors.files import read_file
from linkr_dagster.connectors.formats import workbook_writer
from linkr_dagster.connectors.writers import WRITERS, write_table
from linkr_dagster.errors import LinkrError

TEXT_FRAGMENTS = [
    *"aZ09 ,;|\t\n\r\"'\\<>&=+_\x01\x1f\x85é李ع😀\u2028\uffff",
    "\r\n",
    "]]>",
    "_x0041_ ",
    "<r>",
    "</r>",
    "NA",
]


@pytest.fixture
def round_trip(tmp_path):
    def round_trip(suffix, frame, **options):
        with (tmp_path / f"table{suffix}").open("wb") as file:
            write_table(file, suffix, frame)
        return read_file(tmp_path / f"table{suffix}", ReadOptions(**options))

    return round_trip


def write_and_load_sheet(frame):
    file = io.BytesIO()
    write_table(file, ".xlsx", frame)
    return openpyxl.load_workbook(file).active


@pytest.mark.parametrize("suffix", WRITERS)
def test_typed_values_round_trip(round_trip, suffix):
    frame = pl.DataFrame(
        {
            "zip": ["00458", "Null", None],
            "number": [2**63 - 1, -7, None],
            "ratio": [0.1 + 0.2, 1.5, None],
            "amount": [Decimal("12345678901234567.89"), Decimal("-0.05"), None],
            "born": [dt.date(1850, 1, 2), dt.date(1971, 8, 27), None],
            "alive": [True, None, False],
        }
    )
    data = round_trip(suffix, frame).data
    assert data.with_columns(pl.col("alive").str.to_lowercase()).equals(frame.cast(pl.String))


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("seed", range(5))
def test_arbitrary_text_and_column_names_round_trip(round_trip, suffix, seed):
    rng = random.Random(seed)
    names = [
        "first name",
        'a "b"',
        "2nd",
        "a:b",
        "record",
        "records",
        "名前",
        "a_x0020_b",
        "=sum",
        "a;b",
        "<&>",
        "😀",
        "field",
    ]
    row_count = rng.choice([1, 2, 40])
    columns = {"id": [f"{row:03}" for row in range(row_count)]}
    for name in rng.sample(names, rng.randint(1, len(names))):
        columns[name] = ["".join(rng.choices(TEXT_FRAGMENTS, k=rng.randint(0, 6))) or None for _ in range(row_count)]
    rows = round_trip(suffix, pl.DataFrame(columns, dict.fromkeys(columns, pl.String)))
    assert list(rows.data.to_dict(as_series=False).items()) == list(columns.items())


def test_text_is_never_a_formula_or_markup():
    values = ["=see file 9", "+00 555 0101", "{=A1}", "<r><t>x</t></r>", "https://example.org", "007", "bell\x07"]
    cells = [cell for (cell,) in write_and_load_sheet(pl.DataFrame({"=name": values})).rows]
    assert {cell.data_type for cell in cells} == {"s"}
    assert [cell.value for cell in cells[:-1]] == ["=name", *values[:-1]]


def test_numbers_and_dates_become_text_only_if_inexact_in_excel():
    frame = pl.DataFrame({"n": [10**15 - 1, 10**15 + 1], "day": [dt.date(1900, 3, 1), dt.date(1900, 2, 28)]})
    assert list(write_and_load_sheet(frame).values)[1:] == [
        (10**15 - 1, dt.datetime(1900, 3, 1)),
        ("1000000000000001", "1900-02-28"),
    ]


@pytest.mark.parametrize("options", [{}, {"sheet": "Data"}])
def test_long_table_round_trips_through_continuation_sheets(round_trip, monkeypatch, tmp_path, options):
    monkeypatch.setattr(workbook_writer, "SHEET_ROWS", 4)
    frame = pl.DataFrame({"id": list("abcdefg"), "name": [None, None, None, *"wxyz"]})
    rows = round_trip(".xlsx", frame, **options)
    assert rows.data.equals(frame)
    assert rows.lines.to_list() == list(range(2, 9))
    assert [sheet.max_row for sheet in openpyxl.load_workbook(tmp_path / "table.xlsx")] == [4, 4, 2]


def test_value_exceeding_excel_cell_limit_is_rejected(round_trip):
    assert round_trip(".xlsx", pl.DataFrame({"a": ["é" * 32_767]})).data.item() == "é" * 32_767
    with pytest.raises(LinkrError, match="'a' in row 2 has 32,768 characters"):
        write_and_load_sheet(pl.DataFrame({"a": ["x", "😀" * 16_384]}))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_empty_table_retains_columns(round_trip, suffix):
    data = round_trip(suffix, pl.DataFrame(schema={"id": pl.Int64, "born": pl.Date})).data
    assert (data.columns, data.height) == (["id", "born"], 0)
