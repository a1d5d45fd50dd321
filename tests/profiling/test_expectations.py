import json
import os
import subprocess
import sys
from dataclasses import asdict
from datetime import date

import polars as pl
import pytest

from linkr_dagster.config.expectations import Expectation, SuiteConfig
from linkr_dagster.config.files import documents
from linkr_dagster.errors import LinkrError
from linkr_dagster.profiling.expectations import validate_table
from linkr_dagster.profiling.proposal import propose_suite
from linkr_dagster.profiling.suites import check_suite

DATA = pl.DataFrame(
    {
        "age": ["9", "10", "98765", None],
        "odd": ["1", "2", "Secretive", " "],
        "born": ["1990-01-31", "25/12/1985", "3 March 2001", None],
        "unclear": ["01/02/1977", None, None, None],
        "from": ["2020-01-01", "2020-01-02", "2020-01-03", "2020-01-04T10:00:00Z"],
        "empty": pl.Series([None] * 4, dtype=pl.String),
    }
)
BETWEEN = "column_values_to_be_between"


def make_suite(kind, **options):
    return SuiteConfig(expectations=[Expectation(type=f"expect_{kind}", options=options)])


@pytest.mark.parametrize(
    ("kind", "options", "passed", "unexpected", "note"),
    [
        (BETWEEN, {"column": "age", "min_value": 9, "max_value": 120}, False, 1, "1 of 3 rows"),
        (BETWEEN, {"column": "odd", "min_value": 0}, False, 1, "could not be read as numbers"),
        (BETWEEN, {"column": "odd", "min_value": 0, "mostly": 0.6}, True, 1, "1 of 3 rows"),
        (BETWEEN, {"column": "born", "min_value": date(1986, 1, 1), "max_value": "2010-01-01"}, False, 1, ""),
        (BETWEEN, {"column": "unclear", "max_value": "1977-01-15"}, True, 0, ""),
        (BETWEEN, {"column": "unclear", "min_value": "1977-03-01"}, False, 1, ""),
        (BETWEEN, {"column": "empty", "min_value": 0}, True, 0, ""),
        (BETWEEN, {"column": "gone", "min_value": 0}, False, None, "no column 'gone'"),
        ("column_max_to_be_between", {"column": "age", "max_value": 120}, False, None, "as a whole"),
        ("column_min_to_be_between", {"column": "born", "min_value": "1900-01-01"}, True, None, ""),
        ("column_mean_to_be_between", {"column": "odd", "max_value": 120}, False, None, "as numbers"),
        ("column_values_to_be_increasing", {"column": "age"}, True, 0, ""),
        ("column_values_to_be_increasing", {"column": "from"}, True, 0, ""),
        ("column_pair_values_a_to_be_greater_than_b", {"column_A": "born", "column_B": "from"}, False, 4, ""),
        ("column_values_to_be_in_set", {"column": "odd", "value_set": [1, "2"]}, False, 1, ""),
        ("column_values_to_not_be_null", {"column": "odd"}, False, 1, "1 of 4 rows"),
        ("column_values_to_match_regex", {"column": "empty", "regex": "x"}, True, 0, ""),
        ("column_values_to_match_json_schema", {"column": "odd", "json_schema": {}}, False, None, "evaluated"),
        ("compound_columns_to_be_unique", {"column_list": ["age", "odd"]}, True, 0, ""),
        ("column_to_exist", {"column": "odd", "column_index": 1}, True, None, ""),
        ("table_row_count_to_equal", {"value": 4}, True, None, ""),
        ("table_columns_to_match_set", {"column_set": ["age", "gone"]}, False, None, "lacks 'gone'"),
        ("column_values_to_be_unique", {"column": "age", "row_condition": "age > 1"}, False, None, "as code"),
    ],
)
def test_text_columns_are_validated_without_quoting_values(kind, options, passed, unexpected, note, capfd, caplog):
    (result,) = validate_table(DATA, make_suite(kind, **options))
    assert (result.passed, result.unexpected) == (passed, unexpected), result
    assert note in result.note
    assert not any(value in json.dumps(asdict(result)) + caplog.text for value in ("98765", "Secretive", "1977"))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("kind", "option", "message"),
    [
        ("column_values_to_be_uniqe", "mostly: 1", "line 2: .*Did you mean 'expect_column_values_to_be_unique'"),
        ("column_values_to_be_unique", "mostli: 1", "line 5: .*Did you mean 'mostly'"),
        ("column_values_to_be_unique", "mostly: 7", "line 5: .*less than or equal to 1"),
        ("column_values_to_be_unique", "row_condition: a > 1", "line 5: .*as code"),
        ("query_results_to_match_comparison", "base_query: select 1", "line 2: .*runs a query"),
        ("column_values_to_match_regex", "regex: '('", "line 5: .*unterminated"),
        ("column_values_to_be_in_set", "value_set: [0, 007]", "line 5: .*in quotes"),
        ("column_value_lengths_to_equal", "mostly: 1", "line 3: .*'value' is missing"),
        (BETWEEN, "min_value: soon", "line 5: .*a number, or a date"),
        (BETWEEN, "mostly: 1", "line 3: .*min_value"),
    ],
)
def test_suite_error_reports_its_line_number(tmp_path, kind, option, message):
    path = tmp_path / "suite.yaml"
    path.write_text(f"expectations:\n  - type: expect_{kind}\n    options:\n      column: a\n      {option}\n")
    with pytest.raises(LinkrError, match=message):
        check_suite(path, documents.load_config(path, SuiteConfig))


def test_proposed_suite_passes_later_batches_and_fails_corrupted_ones(people):
    proposed = propose_suite(people.head(2000))
    for batch in (people.head(2000), people.slice(2000, 300), people.tail(1)):
        assert [result for result in validate_table(batch, proposed) if not result.passed] == []
    corrupted_batch = people.tail(50).with_columns(dob=pl.col("city")).drop("sex")
    failed = {
        result.title: result.blocking for result in validate_table(corrupted_batch, proposed) if not result.passed
    }
    assert failed["expect_table_columns_to_match_set"]
    assert not failed["expect_column_values_to_match_regex (dob)"]
    serialized = proposed.model_dump_json()
    assert not [value for column in people for value in column.drop_nulls() if f'"{value}"' in serialized]


def test_validation_opens_no_socket_and_writes_no_file(tmp_path):
    script = """
import sys
def block_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print(event)
        raise OSError(event)
sys.addaudithook(block_network)
import polars as pl
from linkr_dagster.profiling.expectations import validate_table
from linkr_dagster.profiling.proposal import propose_suite
data = pl.DataFrame({"a": ["1"]})
print(validate_table(data, propose_suite(data))[0].passed)
"""
    environment = os.environ | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert (process.stdout, process.stderr) == ("True\n", "")
    assert list(tmp_path.iterdir()) == []
