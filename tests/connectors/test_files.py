import gzip
import io

import openpyxl
import polars as pl
import pytest

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors import limits
from linkr_dagster.connectors.files import read_file
from linkr_dagster.errors import LinkrError


def capture_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def build_workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["a", "b"])
    workbook.active.append([1, 2])
    return capture_bytes(workbook.save)


PARQUET = capture_bytes(pl.DataFrame({"a": [1], "b": [2.0]}).write_parquet)
INVALID_FILES = {
    "empty.csv": (b"", "empty"),
    "blank.csv": (b"\xef\xbb\xbf\r\n,,\r\n", "empty"),
    "binary.csv": (bytes(range(256)) * 4, "not"),
    "zeros.csv": (bytes(500), "not"),
    "packed.csv.gz": (gzip.compress(b"a,b\n1,2\n" * 50, mtime=0), "not"),
    "page.xls": (b"<html><table>", "an HTML page.*save it as .xlsx"),
    "fragment.xls": (b'<meta charset="utf-8">\n<table>\n<tr><td>a,b</td></tr>', "an HTML page"),
    "spreadsheet.xls": (b'<?xml version="1.0"?>\n<Workbook xmlns="urn:x">', "XML Spreadsheet 2003"),
    "records.csv": (b'[{"a": 1, "b": 2}]', "not delimited text.*suffix"),
    "cut.xlsx": (build_workbook()[:900], "damaged"),
    "text.xlsx": (b"a,b\n1,2\n", "not an Excel workbook"),
    "cut.xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "damaged"),
    "cut.parquet": (PARQUET[:-20], "damaged"),
    "wide.csv": (b"a," * limits.MAX_COLUMNS + b"a\n", "5,001 columns"),
    "long.csv": (b"a,b\n1," + b"x" * (limits.MAX_CELL_BYTES + 1), "column 'b' on line 2"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_error_names_file_and_cause(tmp_path, name):
    content, message = INVALID_FILES[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(LinkrError, match=f"{name}: .*{message}"):
        read_file(tmp_path / name, ReadOptions())


def test_missing_file_and_directory_raise(tmp_path):
    with pytest.raises(LinkrError, match=r"gone\.csv: no such file"):
        read_file(tmp_path / "gone.csv", ReadOptions())
    with pytest.raises(LinkrError, match="directory"):
        read_file(tmp_path, ReadOptions())


@pytest.mark.parametrize("name", ["a[1]*.PARQUET", "a.xls", "a.csv", "a.data"])
@pytest.mark.parametrize("content", [PARQUET, build_workbook()], ids=["parquet", "workbook"])
def test_signature_takes_precedence_over_suffix(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_file(tmp_path / name, ReadOptions()).data.to_dicts() == [{"a": "1", "b": "2"}]


def test_header_only_file_is_empty_table(tmp_path):
    (tmp_path / "a.data").write_text("id,name\n")
    data = read_file(tmp_path / "a.data", ReadOptions()).data
    assert (data.height, data.schema) == (0, {"id": pl.String, "name": pl.String})


@pytest.mark.parametrize(
    ("limit_name", "message"), [("MAX_FILE_BYTES", "the file has"), ("MAX_WORKBOOK_BYTES", "unpacked")]
)
def test_oversized_files_are_rejected(tmp_path, monkeypatch, limit_name, message):
    monkeypatch.setattr(limits, limit_name, 1000)
    (tmp_path / "a.xlsx").write_bytes(build_workbook())
    with pytest.raises(LinkrError, match=message):
        read_file(tmp_path / "a.xlsx", ReadOptions())
