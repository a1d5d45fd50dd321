import json
from dataclasses import asdict

import polars as pl

from linkr_dagster.config.summary import Summary
from linkr_dagster.survivorship.summary import summarize_clusters

SCHEMA = {"entity": pl.Int64, "is_master": pl.Boolean, "identical": pl.Boolean, "score": pl.Float32}


def summarize_rows(*rows):
    return summarize_clusters(pl.DataFrame(rows, schema=SCHEMA, orient="row"))


def test_every_record_is_counted_once():
    summary = summarize_rows(
        (2**40, False, True, 1.0),
        (7, True, True, 1.0),
        (2**40, True, True, 1.0),
        (2**40, False, False, 0.95),
        (3, True, True, None),
        (3, False, False, 0.0),
        (2**40, False, False, None),
    )
    assert summary == Summary(
        records=7,
        entities=3,
        duplicates=4,
        masters_with_duplicates=2,
        masters_without_duplicates=1,
        identical_duplicates=1,
        non_identical_duplicates=3,
        entities_with_identical=1,
        entities_with_non_identical=2,
        score_histogram=[1, *[0] * 18, 2],
        masters_by_duplicates=[[0, 1], [1, 1], [3, 1]],
    )
    assert Summary(**json.loads(json.dumps(asdict(summary)))) == summary


def test_no_records_and_no_duplicates():
    assert (summarize_rows().records, summarize_rows().masters_by_duplicates, summarize_rows().score_histogram) == (
        0,
        [],
        [0] * 20,
    )
    assert summarize_rows((0, True, True, 1.0)).masters_by_duplicates == [[0, 1]]
