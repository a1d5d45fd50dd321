import subprocess
import sys
import zipfile

import openpyxl

from linkr_dagster.connectors import limits

MEMORY_LIMITED_SCRIPT = """
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors.files import read_file
from linkr_dagster.errors import LinkrError
for name in sys.argv[1:]:
    try:
        print(name, read_file(Path(name), ReadOptions()).data.shape)
    except LinkrError as error:
        print(error)
"""


def test_oversized_files_are_rejected_under_memory_limit(tmp_path, monkeypatch):
    column_indices = range(limits.MAX_COLUMNS + 1)
    nested_entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(12))
    cases = {
        "wide.csv": ("a," * 1_000_000 + "a\n", "columns"),
        "wide.jsonl": ("".join(f'{{"c{index}": 1}}\n' for index in column_indices), "5,001 columns"),
        "wide.xml": (
            "<a><p>" + "".join(f"<c{index}>1</c{index}>" for index in column_indices) + "</p></a>",
            "5,001 columns",
        ),
        "long.csv": ("a,b\n1," + "x" * 20_000_000, "limit"),
        "long.jsonl": ('{"a": "' + "x" * 2_000_000 + '"}', "the cell of column 'a'"),
        "long.xml": ("<a><p><b>" + "x" * 20_000_000 + "</b></p></a>", "longer than the limit"),
        "deep.xml": ("<a>" * 100_000 + "</a>" * 100_000, "deeper than the limit of 256"),
        "deep.json": ('{"a":' * 100_000 + "1" + "}" * 100_000, "deeper than the limit of 256"),
        "laughs.xml": (f'<!DOCTYPE a [<!ENTITY e0 "ha">{nested_entities}]><a><p n="&e12;">&e12;</p></a>', "entities"),
        "huge.csv": ("a,b\n", "the file has"),
        "packed.xlsx": ("", "the unpacked workbook"),
        "sparse.xlsx": ("", "stray cell"),
    }
    for name, (content, _) in cases.items():
        (tmp_path / name).write_text(content)
    with (tmp_path / "huge.csv").open("r+b") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "x")
        archive.infolist()[0].file_size = limits.MAX_WORKBOOK_BYTES + 1
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "x"
    workbook.save(tmp_path / "sparse.xlsx")

    # Each thread's stack counts toward RLIMIT_DATA.
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *(str(tmp_path / name) for name in cases)]
    messages = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    (tmp_path / "huge.csv").unlink()
    assert [message for message, (_, cause) in zip(messages, cases.values(), strict=True) if cause not in message] == []
