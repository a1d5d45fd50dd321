import datetime as dt

import openpyxl
import pytest

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors.files import preview_file, read_file
from linkr_dagster.errors import LinkrError

PEOPLE = [["id", "name", "town"], [1, "Runa", "Oslo"], [2, "Osk", "Bergen"]]


@pytest.fixture
def read_sheets(tmp_path):
    def read_sheets(sheets, **options):
        workbook = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / "book.xlsx")
        return read_file(tmp_path / "book.xlsx", ReadOptions(**options))

    return read_sheets


def test_cells_are_formatted_as_excel_displays_them(read_sheets):
    cells = [
        "00458",
        None,
        7310,
        dt.datetime(1971, 8, 27),
        dt.datetime(2020, 1, 2, 3, 4),
        0.1 + 0.2,
        True,
        "#N/A",
        " x",
    ]
    rows = read_sheets({"a": [["id", "value"], *enumerate(cells)]})
    expected = ["00458", None, "7310", "1971-08-27", "2020-01-02 03:04:00", "0.3", "TRUE", "#N/A", " x"]
    assert rows.data["value"].to_list() == expected


def test_offset_table_below_titles_is_detected(read_sheets):
    rows = read_sheets(
        {"a": [[], [None, "Customers"], [], *([None, None, *row] for row in [*PEOPLE[:2], [], PEOPLE[2]])]}
    )
    assert rows.data.to_dict(as_series=False) == {"id": ["1", "2"], "name": ["Runa", "Osk"], "town": ["Oslo", "Bergen"]}
    assert rows.lines.to_list() == [5, 7]
    assert rows.notes == ("Skipped 1 title row above the header on line 4.",)


def test_read_options_are_applied(read_sheets):
    rows = read_sheets({"a": PEOPLE, "b": PEOPLE}, sheet="B", start_row=2, start_column="B", header=False, limit=1)
    assert rows.data.to_dicts() == [{"column_1": "Runa", "column_2": "Oslo"}]
    assert rows.lines.to_list() == [2]


def test_preview_preserves_cell_positions(read_sheets, tmp_path):
    read_sheets({"Cover": [[], [None, "Title", 7]], "People": PEOPLE * 20}, sheet="People")
    workbook_preview = preview_file(tmp_path / "book.xlsx")
    assert (workbook_preview.sheets, workbook_preview.sheet) == (["Sheet", "Cover", "People"], "Cover")
    assert workbook_preview.cells == [["", "", ""], ["", "Title", "7"]]
    cells = preview_file(tmp_path / "book.xlsx", "people").cells
    assert (len(cells), cells[1]) == (30, ["1", "Runa", "Oslo"])
    assert preview_file(tmp_path / "book.xlsx", "Sheet").cells == []


def test_units_row_is_rejected(read_sheets):
    rows = read_sheets({"a": [["id", "fee", "weight"], [None, "$", "(kg)"], [1, 0.1 + 0.2, 1e20], [2, 3, None]]})
    assert rows.data.rows() == [("1", "0.3", "100000000000000000000"), ("2", "3", None)]
    assert rows.rejected.rows() == [(2, "units, not a record", ",$,(kg)")]


def test_cover_sheet_is_skipped_and_noted(read_sheets):
    rows = read_sheets({"Cover": [["Exported by"], ["Sales"]], "People": PEOPLE})
    assert rows.data.height == 2
    assert rows.notes == ("Read sheet 'People', and not 'Cover' (1 row).",)


@pytest.mark.parametrize(
    ("sheets", "options", "message"),
    [
        ({"North": PEOPLE, "South": PEOPLE[:2]}, {}, "'North' and 'South' both hold a table"),
        ({"People": PEOPLE}, {"sheet": "Peple"}, "Did you mean 'People'"),
        ({"People": PEOPLE}, {"sheet": "Sheet"}, "is empty"),
        ({}, {}, "is empty"),
        ({"a": [["id"], *[[]] * 20_000, {"XFD": "stray"}]}, {}, "stray cell"),
    ],
)
def test_ambiguous_or_empty_workbook_error_names_cause(read_sheets, sheets, options, message):
    with pytest.raises(LinkrError, match=message):
        read_sheets(sheets, **options)
