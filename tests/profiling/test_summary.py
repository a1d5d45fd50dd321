import polars as pl
import pytest

from linkr_dagster.config.schemas import KEY
from linkr_dagster.profiling.summary import STATISTICS_SCHEMA, compute_profile


def make_table(columns):
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))


def test_statistics_exclude_nulls_and_whitespace():
    table_profile = compute_profile(
        make_table({KEY: list("abcde"), "*": ["Ávila", "Ávila", "NA", " ", None], "fax": [None] * 5})
    )
    assert table_profile.rows == 5
    statistics = table_profile.columns.select("column", "blanks", "distinct", "uniqueness", r"^.*_length$")
    assert statistics.rows() == [("*", 2, 2, 2 / 3, 2, 4.0, 5), ("fax", 5, 0, None, None, None, None)]


def test_semantic_types_and_placeholders_are_detected():
    emails = [f"person{n}@example.org" for n in range(500)] + ["noemail@example.org"] * 200
    column = compute_profile(make_table({"contact": emails})).columns.row(0, named=True)
    assert column["meaning"] == "email"
    assert column["placeholders"] == [{"value": "noemail@example.org", "count": 200}]
    assert column["placeholder_rows"] == 200


@pytest.mark.parametrize("columns", [{}, {"name": []}, {"name": ["Runa"]}])
def test_tiny_tables_have_the_same_schema(columns):
    table_profile = compute_profile(make_table(columns))
    assert table_profile.columns.schema == STATISTICS_SCHEMA
    assert table_profile.columns["column"].to_list() == list(columns)
