import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from linkr_dagster.store.bulk import segments
from linkr_dagster.store.bulk.indexes import make_integer_index
from linkr_dagster.store.bulk.tables import BulkTable, TableLayout, fetch_rows_from_tables

SCHEMA = pl.Schema({"key": pl.Int64, "group": pl.Int64, "text": pl.String})
LAYOUT = TableLayout(SCHEMA, (make_integer_index("key"), make_integer_index("group")))


def build_frame(rows):
    return pl.DataFrame([(key, *other_values) for key, other_values in rows.items()], SCHEMA, orient="row")


def as_dict(table):
    assert table["key"].is_unique().all()
    return {key: tuple(other_values) for key, *other_values in table.iter_rows()}


def generate_rows(row_count, start=0):
    return {key: (key % 7, f"value {key}") for key in range(start, start + row_count)}


keys = st.integers(0, 420)
values = st.tuples(st.integers(0, 9), st.none() | st.text(max_size=20))
deltas = st.lists(st.tuples(st.dictionaries(keys, values, max_size=12), st.lists(keys, max_size=5)), max_size=12)


@pytest.mark.parametrize("min_mapped_rows", [3, 10_000])
@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(deltas)
def test_every_table_version_matches_dictionary_model(tmp_path, monkeypatch, min_mapped_rows, deltas):
    monkeypatch.setattr(segments, "MIN_MAPPED_ROWS", min_mapped_rows)
    rows = generate_rows(400)
    states = [(BulkTable(tmp_path, LAYOUT).replace_rows(build_frame(rows)), rows)]
    for upserted_rows, deleted_keys in deltas:
        table, rows = states[-1]
        rows = {key: value for key, value in rows.items() if key not in deleted_keys} | upserted_rows
        states.append((table.apply_delta(build_frame(upserted_rows), np.array(deleted_keys, np.int64)), rows))
    requests = [(table, range(index % 2, 430, 2)) for index, (table, _) in enumerate(states)]
    for fetched_rows, (_, keys), (_, rows) in zip(fetch_rows_from_tables(requests), requests, states, strict=True):
        assert {key: (row["group"], row["text"]) for key, row in fetched_rows.items()} == {
            key: rows[key] for key in keys if key in rows
        }
    for written_table, rows in states:
        table = BulkTable(tmp_path, LAYOUT, written_table.segments)
        assert as_dict(table.scan_rows()) == rows
        assert as_dict(table.fetch_rows(np.arange(0, 430, 3))) == {key: rows[key] for key in rows if key % 3 == 0}
        assert as_dict(table.fetch_rows(np.array([2, 8]), "group")) == {k: v for k, v in rows.items() if v[0] in (2, 8)}


def test_small_deltas_preserve_base_and_bound_segment_count(tmp_path):
    table = BulkTable(tmp_path, LAYOUT).replace_rows(build_frame(generate_rows(20_000)))
    base, max_segment_count = table.segments[0], 0
    for batch in range(100):
        table = table.apply_delta(build_frame(generate_rows(10, 20_000 + 10 * batch)))
        max_segment_count = max(max_segment_count, len(table.segments))
    assert table.segments[0] == base
    assert max_segment_count <= 4
    assert as_dict(table.scan_rows()) == generate_rows(21_000)


def test_deleted_indexes_are_rebuilt(tmp_path):
    written_table = BulkTable(tmp_path, LAYOUT).replace_rows(build_frame(generate_rows(30_000)))
    # A fetch waits until the indexes are written.
    written_table.fetch_rows(np.array([0]))
    shutil.rmtree(tmp_path / "indexes")
    segments.open_segment.cache_clear()
    assert BulkTable(tmp_path, LAYOUT, written_table.segments).fetch_rows(np.array([29_999]))["text"].to_list() == [
        "value 29999"
    ]


def test_rows_with_different_schema_are_rejected(tmp_path):
    with pytest.raises(TypeError, match="group"):
        BulkTable(tmp_path, LAYOUT).replace_rows(build_frame(generate_rows(3)).cast({"group": pl.Int32}))
