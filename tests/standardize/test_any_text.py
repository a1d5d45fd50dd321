"""For any cell or argument, the parsers return a result or raise a LinkrError."""

from contextlib import suppress

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import linkr_dagster
from linkr_dagster.clustering.ids import format_id, parse_id
from linkr_dagster.errors import LinkrError
from linkr_dagster.profiling.views import compute_full_profile
from linkr_dagster.registries import DOMAINS
from linkr_dagster.standardize.conversion import convert_column
from linkr_dagster.standardize.domains import apply_domains
from linkr_dagster.standardize.times import AmbiguousDateOrderError, parse_times
from linkr_dagster.stewardship.references import format_reference, parse_reference

FRAGMENTS = [
    *" ,.-/:\n\0@&<\\٣²ßİ李\u0301😀",
    *("Jr", "Dr.", "GmbH", "the", "Str.", "Apt", "John", "12 High St", "a@b.co", "$1", "E1-", "x" * 130, "9" * 40),
    *("0", "31", "1e999", "Feb", "2020-02-30", "04/09/1966", "T23:59:60", "+25:00"),
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=4).map("".join) | st.text(max_size=6)
COLUMNS = st.lists(st.none() | TEXTS, min_size=6, max_size=30).map(lambda cells: pl.Series("x", cells, pl.String))


def make_hypothesis_settings(example_count):
    return settings(max_examples=example_count, derandomize=True, deadline=None, database=None)


@make_hypothesis_settings(6)
@given(COLUMNS)
def test_domain_result_is_independent_of_other_values(column):
    # Other tests register domains that fail on purpose.
    for name in (name for name in DOMAINS.list_names() if not DOMAINS.is_user_defined(name)):
        assert apply_domains(column, [name], {}, {}).tail(2).equals(apply_domains(column.tail(2), [name], {}, {}))


@make_hypothesis_settings(12)
@given(COLUMNS)
def test_any_column_converts_and_is_profiled(column):
    for column_type in ("boolean", "integer", "decimal", "date"):
        with suppress(LinkrError):
            assert len(convert_column(column, column_type, None, None, exact=True)) == len(column)
    with suppress(AmbiguousDateOrderError):
        assert len(parse_times(column)) == len(column)
    compute_full_profile(column.to_frame())


@make_hypothesis_settings(100)
@given(TEXTS)
@example("\udcff")
def test_reference_and_id_round_trip_or_raise(text):
    with suppress(LinkrError):
        assert format_reference(parse_reference(f"crm:{text}", ["crm"])).encode() == f"crm:{text}".encode()
    with suppress(LinkrError):
        entity = parse_id(f"E1-{text}")
        assert parse_id(format_id(entity)) == entity


@pytest.mark.parametrize("scorer", ["people", "organisations", "text"])
@make_hypothesis_settings(5)
@given(st.dictionaries(st.sampled_from(["company", "street", "dob", "vat", "^a.*$", "value"]), COLUMNS, max_size=3))
def test_any_small_frame_is_deduplicated(tmp_path_factory, scorer, columns):
    matcher = tmp_path_factory.mktemp("matcher") / "matcher.yaml"
    matcher.write_text(f"scorer: {scorer}")
    frame = pl.DataFrame(
        {"name": ["Runa Osk", "Brae Ltd"] * 3} | {name: column[:6] for name, column in columns.items()}
    )
    result = linkr_dagster.dedupe(frame.with_row_index("id"), "id", matcher=matcher)
    assert result.clusters["id"].to_list() == list(range(6))
    assert result.golden["record_count"].sum() == 6
