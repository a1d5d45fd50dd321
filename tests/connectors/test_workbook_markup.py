"""Merged cells, number formats and formulas."""

import openpyxl
import pytest
import xlsxwriter

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors.files import read_file
from linkr_dagster.errors import LinkrError


@pytest.fixture
def read_sheet(tmp_path):
    def read_sheet(rows, merged_ranges=(), formats=None, cover_rows=(), **options):
        workbook = openpyxl.Workbook()
        sheet, cover_sheet = workbook.create_sheet("People"), workbook.active
        for row in rows:
            sheet.append(row)
        for row in cover_rows:
            cover_sheet.append(row)
        for merged_range in merged_ranges:
            sheet.merge_cells(merged_range)
        for reference, format_code in (formats or {}).items():
            sheet[reference].number_format = format_code
        workbook.save(tmp_path / "book.xlsx")
        return read_file(tmp_path / "book.xlsx", ReadOptions(**options)).data

    return read_sheet


def test_merged_value_applies_to_every_row_below_a_merged_title(read_sheet):
    rows = [["Staff"], [], ["id", "firm", "name"], [1, "Brae", "Runa"], [2, None, "Osk"], [3, None, "Ida"]]
    data = read_sheet(rows, ["A1:C2", "B4:B5"])
    assert data.to_dict(as_series=False) == {
        "id": ["1", "2", "3"],
        "firm": ["Brae", "Brae", None],
        "name": ["Runa", "Osk", "Ida"],
    }
    assert read_sheet(rows, ["B4:B5"], header=False, start_row=5, start_column="B").row(0) == ("Brae", "Osk")


def test_merges_duplicate_neither_records_nor_columns(read_sheet):
    rows = [["id", "firm", "name"], [1, "Brae", "Runa"], [], [2, "Fell"]]
    data = read_sheet(rows, ["A2:A3", "B2:B3", "C2:C3", "B4:C4"])
    assert data.rows() == [("1", "Brae", "Runa"), ("2", "Fell", None)]


def test_two_row_header_is_joined(read_sheet):
    data = read_sheet([["id", "Name"], [None, "First", "Last"], [1, "Runa", "Osk"]], ["A1:A2", "B1:C1"])
    assert data.to_dicts() == [{"id": "1", "Name First": "Runa", "Name Last": "Osk"}]


@pytest.mark.parametrize(
    ("value", "format_code", "expected"),
    [
        (912, "00000", "00912"),
        (1234567, "00000", "1234567"),
        (12345678, r"000\-00\-0000", "012-34-5678"),
        (7, '"C-"0000;@', "C-0007"),
        (612345678, '0#" "##" "##" "##" "##', "06 12 34 56 78"),
        (9121234, "[<=99999]00000;00000-0000", "00912-1234"),
        (9.5, "00000", "9.5"),
        ("ab", "00000", "ab"),
        (1234, "#,##0.00", "1234"),
        (5, "00%", "5"),
    ],
)
def test_only_zero_padding_formats_are_applied(read_sheet, value, format_code, expected):
    data = read_sheet([[], [None, "id", "zip"], [None, 1, value], [None, 2, 912]], formats={"C3": format_code})
    assert data["zip"].to_list() == [expected, "912"]


def test_uncached_formula_error_names_column(read_sheet):
    with pytest.raises(LinkrError, match=r"cell C2 of sheet 'People', in column 'full', has no saved result"):
        read_sheet([["id", "first", "full"], [1, "Runa", "=B2"]])


def test_uncached_formulas_outside_the_table_are_ignored(read_sheet):
    rows = [["Printed", "=TODAY()"], [], ["id", "first", "town"], [1, "Runa", "Ely"], [2, "Osk", "Hull"]]
    assert read_sheet(rows, cover_rows=[["Count", "=1+1"]]).height == 2


def test_saved_results_are_distinguished_from_placeholder_zeros(tmp_path):
    def read_results(results):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
            sheet = workbook.add_worksheet()
            sheet.write_column(0, 0, ["id", 1, 2])
            sheet.write(0, 1, "fee")
            for row_index, result in enumerate(results, start=1):
                sheet.write_formula(row_index, 1, "=A2-1", None, result)
        return read_file(tmp_path / "book.xlsx", ReadOptions()).data["fee"].to_list()

    assert read_results([0, 1]) == ["0", "1"]
    with pytest.raises(LinkrError, match="column 'fee'"):
        read_results([0, 0])
