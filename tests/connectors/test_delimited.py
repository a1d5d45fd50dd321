import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors.files import read_file
from linkr_dagster.errors import LinkrError

CLEAN_CSV = "id,name,town\n0071,Zoë Müller,NA\n71,Null,\n72,nan,Åre\n"
EXPECTED_ROWS = [("0071", "Zoë Müller", "NA"), ("71", "Null", None), ("72", "nan", "Åre")]


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "people [1]*.CSV"

    def read_content(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, ReadOptions(**options))

    return read_content


def quote_cells(quote):
    return "".join(",".join(quote + cell + quote for cell in line.split(",")) + "\n" for line in CLEAN_CSV.splitlines())


FORMAT_VARIANTS = {
    "clean": (CLEAN_CSV, 2),
    **{f"separator {variant!r}": (CLEAN_CSV.replace(",", variant), 2) for variant in [";", "\t", "|", "~", "¦", ", "]},
    **{variant: (CLEAN_CSV.encode(variant), 2) for variant in ["utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"]},
    "crlf": (CLEAN_CSV.replace("\n", "\r\n"), 2),
    "cr": (CLEAN_CSV.replace("\n", "\r"), 2),
    "no final newline": (CLEAN_CSV.rstrip(), 2),
    "empty rows": ("\n" + CLEAN_CSV + "\n,,\n  \n\n", 3),
    "sep line": ("sep=;\n" + CLEAN_CSV.replace(",", ";"), 3),
    "byte-order mark and quotes": ("\ufeff" + quote_cells('"'), 2),
    "apostrophes": (quote_cells("'"), 2),
    "title": ("Customers, all of them\n\n" + CLEAN_CSV.replace(",", ";"), 4),
    "padded titles": ("Customers,,\nPrinted:,2024-05-01,\n" + CLEAN_CSV, 4),
    "trailing separators": (CLEAN_CSV.replace("\n", ",\n"), 2),
    "empty first column": ("".join(f",{line}\n" for line in CLEAN_CSV.splitlines()), 2),
    "padding but for quotes": (CLEAN_CSV.replace(",", ", ").replace(" Null", '"Null"'), 2),
    "padded labels": (CLEAN_CSV.replace("name", " name\u00a0"), 2),
    "trailing empty cell omitted": (CLEAN_CSV.replace("Null,", "Null"), 2),
}


@pytest.mark.parametrize(("content", "line"), FORMAT_VARIANTS.values(), ids=FORMAT_VARIANTS)
def test_format_variants_parse_to_identical_rows(read_content, content, line):
    rows = read_content(content)
    assert rows.data.columns == ["id", "name", "town"]
    assert rows.data.rows() == EXPECTED_ROWS
    assert rows.lines.to_list() == [line, line + 1, line + 2]
    assert rows.rejected.is_empty()


@pytest.mark.parametrize(
    "values", [["Quillon Ltd", "Brae Mills", "Tarn;Fell Partners"], ["Smith, Ann", "Lee, Bo", "Roe, Cy"]]
)
def test_single_column_is_not_split(read_content, values):
    assert read_content("\n".join(["firm", *values])).data.to_dict(as_series=False) == {"firm": values}


def test_excess_cell_rejects_row_only_if_nonempty(read_content):
    rows = read_content("id,name\n1,Runa,\n2,Osk,\n3,Ida,Fell\n")
    assert rows.data.rows() == [("1", "Runa"), ("2", "Osk")]
    assert rows.rejected.rows() == [(4, "too many cells: 3 where 2 are expected", "3,Ida,Fell")]


@pytest.mark.parametrize(
    ("body", "accepted_lines", "rejected_lines"),
    [
        ('1,"Runa,x\n2,Osk,y\n3,"Ida",z\n', [3, 4], [2]),
        ('1,"Runa,x\n2,Osk,y\n3,Ida 5",z\n', [3, 4], [2]),
        ('1,Runa,"x\n2,Osk,y\n', [3], [2]),
        ("1,Ru\nna,x\n2,Osk,y\n", [4], [2, 3]),
        ("1,Runa,\n2,y\n", [2], [3]),
        ("1,Runa,x\n2,Os", [2], [3]),
        ("1,Runa,x\nTotal,,1\n", [2], [3]),
        ("1,Runa,x\nEnd of report\n", [2], [3]),
        ("1,Runa,x\nid,name,town\n2,Osk,y\n", [2, 4], [3]),
        ("1,Runa,x\n2,Osk,y,z\n3,Ida,\n4,w\n", [2, 4], [3, 5]),
        ('1,"a\n","\nb"\n2,"c\nd",y,z\n3,"\n",z\n', [2, 7], [5]),
    ],
)
def test_malformed_rows_are_rejected_and_adjacent_rows_accepted(read_content, body, accepted_lines, rejected_lines):
    rows = read_content("id,name,town\n" + body)
    assert (rows.lines.to_list(), rows.rejected["line"].to_list()) == (accepted_lines, rejected_lines)


def test_stray_quotes_and_whitespace_are_preserved(read_content):
    rows = read_content('a,b\n5" nail, x \n"Bob" Roe, \n\'t Hooft,""\n')
    assert rows.data.rows() == [('5" nail', " x "), ('"Bob" Roe', " "), ("'t Hooft", None)]


def test_invalid_labels_become_valid_column_names(read_content):
    rows = read_content("a,A,a_2,,linkr:key,*,^x$\n1,2,3,4,5,6,7\n")
    assert rows.data.columns == ["a", "A_3", "a_2", "column_4", "linkr_key", "column *", "column ^x$"]


def test_skipped_titles_and_inferred_encoding_are_noted(read_content):
    notes = " ".join(read_content(("Customers\n" + CLEAN_CSV).encode("cp1252")).notes)
    assert "1 title row" in notes and "cp1252" in notes
    assert "looks like data" in read_content("1,Runa\n2,Osk\n").notes[0]


def test_read_options_are_applied(read_content):
    assert read_content(CLEAN_CSV, header=False).data.row(0, named=True) == {
        "column_1": "id",
        "column_2": "name",
        "column_3": "town",
    }
    assert read_content("a,b,c\n" + CLEAN_CSV, start_row=2, start_column="c").data.columns == ["town"]
    assert read_content("a b\n%1 2% 3\n", delimiter=" ", quote="%").data.rows() == [("1 2", "3")]
    assert read_content("a\nŻak\n".encode("cp1250"), encoding="cp1250").data.item() == "Żak"
    limited_rows = read_content("a,b\n1,2\n3,4,5\n6,7\n", limit=2)
    assert (limited_rows.data.height, limited_rows.rejected.height) == (1, 1)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('"a,b\n1,2\n', {}, "line 1 has a quote"),
        ('"a', {"header": False}, "no row"),
        ("a\né", {"encoding": "ascii"}, "not ascii"),
        ("a\n1", {"encoding": "klingon"}, "unknown encoding"),
        ("a,b\nZoë,1\n".encode() + b"Jos\xe9,2\n", {}, "line 3"),
        ("a\n1", {"start_row": 9}, "empty from line 9"),
        ("a\n1", {"start_column": "B"}, "start_column"),
    ],
)
def test_unreadable_text_error_names_cause(read_content, content, options, message):
    with pytest.raises(LinkrError, match=message):
        read_content(content, **options)


@settings(derandomize=True, deadline=None, max_examples=120)
@given(
    st.lists(st.lists(st.text('ab ,;"\n\ré', max_size=5), min_size=2, max_size=2), max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_module_output_round_trips(read_content, table, delimiter, quoting):
    table = [[str(index), *row] for index, row in enumerate(table)]
    buffer = io.StringIO(newline="")
    csv.writer(buffer, delimiter=delimiter, quoting=quoting).writerows([["id", "x", "y"], *table])
    rows = read_content(buffer.getvalue())
    assert rows.data.rows() == [tuple(cell or None for cell in row) for row in table]
    reader = csv.reader(io.StringIO(buffer.getvalue(), newline=""), delimiter=delimiter)
    assert rows.lines.to_list() == [reader.line_num + 1 for _ in reader][:-1]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.text('xx,,"\n\n\r ', max_size=30))
def test_arbitrary_text_loses_no_value(read_content, body):
    rows = read_content("a,b,c\n" + body, delimiter=",", start_row=1)
    output_text = "".join(cell or "" for row in rows.data.rows() for cell in row) + "".join(rows.rejected["text"])
    assert output_text.count("x") == body.count("x")


@pytest.mark.parametrize(
    ("ending", "options", "expected"),
    [
        ("3,Cy,Hul", {}, True),
        ('3,"C\ny",Hul', {}, True),
        ("3,Cy,Hull\n", {}, False),
        ("3,Cy,Hull\r ", {}, False),
        ("3,Cy,Hull\n4,D", {}, False),
        ("3,Cy,Hull\nTotal,3,", {}, False),
        ("3,Cy,Hul", {"limit": 2}, False),
    ],
)
def test_unterminated_last_line_is_flagged_only_if_its_row_is_accepted(read_content, ending, options, expected):
    rows = read_content("id,name,town\n1,Ann,Ely\n2,Bo,York\n" + ending, **options)
    assert rows.with_notes("A note.").has_unterminated_last_line is expected


EXPORT_CONVENTIONS = {
    "escaped quotes and nulls": (
        '1,"likes \\"rye\\", not wheat",\\N\n2,\\N,"C:\\\\new\\\\"\n3,"\\\\N","5\\""\n',
        [("1", 'likes "rye", not wheat', None), ("2", None, "C:\\new\\"), ("3", "\\N", '5"')],
    ),
    "escapes in unquoted cells": (
        "1,Roe\\, Jo,\\N\n2,a\\\nb,c\\td\n",
        [("1", "Roe, Jo", None), ("2", "a\nb", "c\td")],
    ),
    "only quotes escaped": ('1,"a \\"b\\"",C:\\Users\\new\n', [("1", 'a "b"', "C:\\Users\\new")]),
    "only nulls marked": ("1,\\N,C:\\Users\\new\n", [("1", None, "C:\\Users\\new")]),
    "Windows paths": (
        '1,"C:\\new\\","\\\\nas\\temp"\n2,C:\\temp\\,D:\\N\n',
        [("1", "C:\\new\\", "\\\\nas\\temp"), ("2", "C:\\temp\\", "D:\\N")],
    ),
    "JSON in a quoted cell": ('1,"{""a"":""\\""b\\""""}",c\n', [("1", '{"a":"\\"b\\""}', "c")]),
    "text formulas": (
        '="001",="Maas, Joren",=""\n"=""002""",=1+1,="a ""b"""\n',
        [("001", "Maas, Joren", None), ("002", "=1+1", 'a "b"')],
    ),
    "quoted text formulas": ('"=""002""",a,b\n', [("002", "a", "b")]),
    "formula within a value": ('="1","x,=""y"",z",size="5"\n', [("1", 'x,="y",z', 'size="5"')]),
    "survey header rows": (
        "Response ID,Your name?,Your town?\n" + ",".join(['"{""ImportId"":""QID1""}"'] * 3) + "\nR_1,Runa,Ely\n",
        [("R_1", "Runa", "Ely")],
    ),
    "first record resembles a header": ("A,Name,Town\n2,Runa,Ely\n", [("A", "Name", "Town"), ("2", "Runa", "Ely")]),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("body", "expected"), EXPORT_CONVENTIONS.values(), ids=EXPORT_CONVENTIONS)
def test_export_conventions_are_decoded_and_similar_values_preserved(read_content, body, expected, line_end):
    rows = read_content(("id,name,town\n" + body).replace("\n", line_end))
    assert rows.data.rows() == [tuple(cell and cell.replace("\n", line_end) for cell in row) for row in expected]
    assert rows.rejected.is_empty()


def test_escaped_quote_is_detected_beyond_the_sampled_lines(read_content):
    rows = read_content("id,name\n" + '1,"a"\n' * 2000 + '2,"a \\"b\\", c"\n')
    assert (rows.data.row(-1), rows.lines[-1]) == (("2", 'a "b", c'), 2002)


def test_row_of_display_labels_is_rejected(read_content):
    rows = read_content("StartDate,Status,ResponseId,Q1\nStart Date,Status,Response ID,Name?\n2024-05-01,ok,R_1,Runa\n")
    assert (rows.lines.to_list(), rows.rejected["line"].to_list()) == ([3], [2])
