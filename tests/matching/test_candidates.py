import math

import numpy as np
import polars as pl
import pytest
from recordlinkage.index import Block, SortedNeighbourhood

from benchmarks.rules import (
    BLOCKING_KEYS,
    find_linkr_pairs,
    find_matches_exhaustively,
    find_recordlinkage_pairs,
    train_matcher,
)
from linkr_dagster.arrays import is_in_sorted
from linkr_dagster.comparators.phonetics import encode_phonetic
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import map_sequentially
from linkr_dagster.matching.core import candidates
from linkr_dagster.matching.core.candidates import WINDOW, generate_candidate_pairs


def make_exact_rule(*names, **options):
    return {"fields": [{"field": name} for name in names], **options}


def make_table_with_ids(**columns):
    return pl.DataFrame(columns).with_columns(id=pl.int_range(pl.len()).cast(pl.String))


def measure_recall(data, **settings):
    training = train_matcher(data, **settings)
    expected = find_matches_exhaustively(training.scorer, len(data))
    assert len(expected) > 20
    return is_in_sorted(expected, training.pairs.pack()).mean()


@pytest.mark.parametrize(
    ("keys", "indexers"),
    [
        (BLOCKING_KEYS, [Block(key) for key in BLOCKING_KEYS]),
        ([{"fields": [{"field": "last_name", "prefix": 2}]}], [Block("start")]),
        ([{"fields": [{"field": "last_name", "phonetic": "soundex"}, "sex"]}], [Block(["sound", "sex"])]),
        ([{"fields": ["last_name"], "window": 5}], [SortedNeighbourhood("last_name", window=5)]),
    ],
)
def test_configured_keys_give_the_pairs_of_recordlinkage(people, keys, indexers):
    data = people.head(1000).select(pl.all().str.strip_chars())
    actual_pairs = find_linkr_pairs(data, keys)
    names = data["last_name"]
    expected_pairs = find_recordlinkage_pairs(
        data.with_columns(start=names.str.head(2), sound=encode_phonetic(names, "soundex")), indexers
    )
    assert len(actual_pairs[1]) > 10
    assert all(map(np.array_equal, actual_pairs, expected_pairs, strict=True))


@pytest.mark.parametrize("settings", [{}, {"template": "person"}])
def test_extra_keys_add_their_whole_blocks(people, settings):
    data = people.head(400)
    extra = [["sex"], {"fields": [{"field": "city", "prefix": 1}]}, {"fields": ["dob"], "window": 3}]
    baseline = train_matcher(data, **settings)
    for key in extra:
        key_only, with_extra_key = (
            train_matcher(data, **settings, keys=[key]),
            train_matcher(data, **settings, extra_keys=[key]),
        )
        assert set(with_extra_key.pairs.pack()) == set(baseline.pairs.pack()) | set(key_only.pairs.pack())
        assert with_extra_key.model.is_local == ("window" not in key)
    women = np.flatnonzero((data["sex"] == "F").fill_null(False))
    pairs = train_matcher(data, **settings, keys=[["sex"]]).pairs
    assert (is_in_sorted(pairs.left, women) & is_in_sorted(pairs.right, women)).sum() == math.comb(len(women), 2)


@pytest.mark.parametrize(
    "rule",
    [
        make_exact_rule("sex"),
        make_exact_rule("first_name", "last_name", "dob", "postcode", threshold=0.5),
        {"mode": "per_field", "fields": [{"field": "last_name"}, {"field": "email", "null_similar": True}]},
    ],
)
def test_automatic_keys_miss_nothing_for_exact_rules(people, rule):
    assert measure_recall(people.head(1000), rules=[rule]) == 1


def test_automatic_keys_find_nearly_all_that_a_template_accepts(people):
    assert measure_recall(people.head(1500), template="person") >= 0.995


def test_automatic_keys_cover_synonyms_and_close_numbers():
    data = make_table_with_ids(
        word=[f"{start}{index}" for index in range(200) for start in ("p", "zq")],
        n=[str(3 * index) for index in range(400)],
    )
    synonyms = {f"p{index}": [f"zq{index}"] for index in range(200)}
    word = {"field": "word", "compare": "word", "options": {"synonyms": synonyms}}
    number = {"field": "n", "compare": "number", "options": {"method": "step", "offset": 7}}
    assert measure_recall(data, rules=[{"fields": [word]}]) == measure_recall(data, rules=[{"fields": [number]}]) == 1


def test_a_skipped_field_finds_no_candidates():
    data = make_table_with_ids(a=["x", "y", "x"], b=["v", "v", "w"])
    pairs = train_matcher(
        data, rules=[{"threshold": 0.5, "fields": [{"field": "a"}, {"field": "b", "skip": True}]}]
    ).pairs
    assert (pairs.left.tolist(), pairs.right.tolist()) == ([0], [2])


def test_keys_chosen_for_a_small_table_serve_a_larger_one(people):
    small, large = train_matcher(people.head(40), template="person"), train_matcher(people, template="person")
    scorer = small.model.bind_records(large.scorer.standardized, map_sequentially)
    pairs = generate_candidate_pairs(scorer, scorer.get_key_factories(), map_sequentially)
    expected = large.pairs[scorer.classify_pairs(large.pairs)[1] == 2].pack()
    assert len(pairs) < math.comb(len(people), 2) / 5
    assert is_in_sorted(expected, pairs.pack()).mean() > 0.99


@pytest.mark.parametrize("settings", [{}, {"template": "person"}])
def test_exceeding_max_pairs_raises_an_error(people, settings):
    data = people.head(300).with_columns(city=pl.Series(["oslo"] * 200 + ["bergen"] * 100))
    with pytest.raises(LinkrError, match=r"city would make 24,850 pairs.*'oslo' \(200 records\), 'bergen' \(100"):
        train_matcher(data, **settings, keys=[["city"]], max_pairs=10_000)


@pytest.mark.parametrize("keys", [[], [["a"]]])
def test_pair_count_of_identical_records_is_linear(workspace, keys):
    data = make_table_with_ids(a=["x"] * 5000 + ["y"])
    assert len(train_matcher(data, rules=[make_exact_rule("a")], keys=keys).pairs) <= WINDOW * len(data)
    workspace.write_matcher(sources=["crm"], rules=[make_exact_rule("a")], keys=keys)
    workspace.run_pipeline(data)
    assert sorted(map(len, workspace.get_groups())) == [1, 5000]


@pytest.mark.parametrize("key", [["a"], {"fields": ["a"], "largest_block": 30}])
def test_a_block_that_crosses_its_limit_is_paired_as_in_a_full_run(workspace, monkeypatch, key):
    monkeypatch.setattr(candidates, "MAX_IDENTICAL_RECORDS", 30)
    data = make_table_with_ids(a=["x"] * 33 + [f"y{index}" for index in range(100)], gone=[""] * 133)
    workspace.write_source("crm", key="id", deleted_flag="gone")
    workspace.write_matcher(sources=["crm"], rules=[make_exact_rule("a")], keys=[key])
    workspace.run_pipeline(data.slice(4))
    for change in (data.head(4), data.slice(10, 5).with_columns(gone=pl.lit("true"))):
        workspace.run_pipeline(change)
        incremental = workspace.head["scored_matches"].scan_rows().sort("pair")
        workspace.run_pipeline(full=True)
        assert incremental.equals(workspace.head["scored_matches"].scan_rows().sort("pair"))
