"""What incremental runs and saved models rely on."""

import io
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.make_people import make_people
from linkr_dagster.arrays import Pairs
from linkr_dagster.config.matchers import MatcherConfig, Thresholds
from linkr_dagster.config.schemas import EVIDENCE, SOURCE
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import map_in_threads, map_sequentially
from linkr_dagster.matching.core.candidates import generate_candidate_pairs
from linkr_dagster.matching.people.extraction.standardization import standardize_people
from linkr_dagster.matching.people.inference.semantic_types import infer_semantic_types
from linkr_dagster.matching.registry import dump_model, load_model, train_model
from linkr_dagster.standardize.fields import infer_fields

DATA = make_people(1500, seed=3, noise=2).sort("entity").drop("id", "entity").with_columns(pl.lit("crm").alias(SOURCE))


def train_people_model(data=DATA, executor=map_in_threads, duplicate_free=(), **config_values):
    config = MatcherConfig(**config_values)
    fields = infer_semantic_types(data, infer_fields(data, config.fields), config.fields)
    standardized = standardize_people(data, fields, executor)
    return fields, standardized, train_model(standardized, fields, config, duplicate_free, executor)


def serialize_model(model):
    values, tables = dump_model(model)
    return json.dumps(values, allow_nan=False), {name: table.rows() for name, table in tables.items()}


@pytest.fixture(scope="module")
def training():
    return train_people_model(DATA.head(1200))


def test_training_and_binding_give_the_same_pairs_and_scores(training):
    _, standardized, trained = training
    scorer = trained.model.bind_records(standardized, map_sequentially)
    pairs = generate_candidate_pairs(scorer, scorer.get_key_factories(), map_sequentially)
    assert np.array_equal(pairs.pack(), trained.pairs.pack())
    assert np.array_equal(scorer.score_pairs(pairs), trained.scorer.score_pairs(pairs))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(starts=st.lists(st.integers(0, len(DATA) - 6), max_size=8))
def test_scores_keys_and_order_depend_only_on_the_records_concerned(training, starts):
    fields, _, trained = training
    selected = np.unique(np.array([start + step for start in starts for step in range(6)], np.int64))
    full_scorer = trained.model.bind_records(standardize_people(DATA, fields, map_sequentially), map_sequentially)
    subset_scorer = trained.model.bind_records(
        standardize_people(DATA[selected], fields, map_sequentially), map_sequentially
    )
    left, right = np.triu_indices(len(selected), 1)
    assert np.array_equal(
        subset_scorer.score_pairs(Pairs(left, right)), full_scorer.score_pairs(Pairs(selected[left], selected[right]))
    )
    assert np.array_equal(
        subset_scorer.sort_by_content(np.arange(len(selected))), full_scorer.sort_by_content(selected)
    )
    for subset_key, full_key in zip(subset_scorer.get_key_factories(), full_scorer.get_key_factories(), strict=True):
        expected = full_key().select_blocks(np.isin(full_key().positions, selected))
        assert np.array_equal(selected[subset_key().positions], expected.positions)
        assert np.array_equal(subset_key().values, expected.values)


def test_model_round_trips_through_json_and_parquet(training):
    _, standardized, trained = training
    values, tables = dump_model(trained.model)
    for name, table in tables.items():
        table.write_parquet(file := io.BytesIO())
        tables[name] = pl.read_parquet(file.getvalue())
    loaded = load_model(json.loads(json.dumps(values)), tables)
    assert (loaded.thresholds, loaded.summary) == (trained.model.thresholds, trained.model.summary)
    assert np.array_equal(
        loaded.bind_records(standardized, map_in_threads).score_pairs(trained.pairs),
        trained.scorer.score_pairs(trained.pairs),
    )


def test_model_is_independent_of_the_executor():
    assert serialize_model(train_people_model(executor=map_in_threads)[2].model) == serialize_model(
        train_people_model(executor=map_sequentially)[2].model
    )


@pytest.mark.parametrize("has_full_names", [False, True])
def test_configuring_the_inferred_settings_gives_the_same_model(has_full_names):
    data = DATA
    if has_full_names:
        data = DATA.with_columns(name=pl.concat_str("first_name", "last_name", separator=" "))
        data = data.drop("first_name", "last_name")
    fields, _, first = train_people_model(data)
    config_values = {"fields": {field.name: field.semantic_type for field in fields}}
    second = train_people_model(data, **config_values, thresholds=Thresholds(**vars(first.model.thresholds)))[2]
    assert serialize_model(second.model) == serialize_model(first.model)


def test_configured_keys_and_thresholds_are_used():
    _, standardized, trained = train_people_model(keys=[["email"]], thresholds={"match": 0.9})
    assert trained.model.summary.blocking_keys == [["email"]]
    assert trained.model.thresholds.match == 0.9
    left, right = (standardized["email"].gather(side) for side in (trained.pairs.left, trained.pairs.right))
    assert len(left) > 0
    assert (left == right).all()


def test_key_on_an_unknown_field_raises_an_error():
    with pytest.raises(LinkrError, match=r"keys: .*'emial'.*'email'"):
        train_people_model(keys=[["emial"]])


def test_evidence_names_each_comparison(training):
    fields, _, trained = training
    rows = {"first_name": ["Robert", "Bob"], "last_name": ["Maas", "Maas"], "dob": ["1961-03-14", "1990-11-02"]}
    scorer = trained.model.bind_records(
        standardize_people(pl.DataFrame(rows), fields, map_sequentially), map_sequentially
    )
    evidence = scorer.compute_evidence(Pairs(np.array([0]), np.array([1])))
    assert evidence.schema == EVIDENCE
    evidence_by_field = {
        field: (comparison, np.sign(match_weight))
        for field, comparison, match_weight in evidence["field", "comparison", "contribution"].rows()
    }
    assert evidence_by_field["first_name"] == ("variant", 1)
    assert evidence_by_field["last_name"] == ("equal", 1)
    assert evidence_by_field["dob"] == ("a generation apart", -1)
    assert evidence_by_field["email"] == ("blank", 0)


def test_all_null_column_contributes_no_evidence():
    trained = train_people_model(DATA.with_columns(phone=pl.lit(None, pl.String)), fields={"phone": "phone"})[2]
    evidence = trained.scorer.compute_evidence(trained.pairs[:50]).filter(field="phone")
    assert evidence["comparison", "contribution"].unique().rows() == [("blank", 0)]


@pytest.mark.parametrize("duplicate_free", [(), ("crm",)])
@pytest.mark.parametrize("rows", [0, 1, 2])
def test_tables_of_up_to_two_rows_train_and_round_trip(rows, duplicate_free):
    trained = train_people_model(DATA.head(rows), duplicate_free=duplicate_free)[2]
    assert len(trained.scorer.score_pairs(trained.pairs)) == len(trained.pairs) <= max(rows - 1, 0)
    assert trained.scorer.compute_evidence(Pairs.create_empty()).is_empty()
    assert serialize_model(load_model(*dump_model(trained.model))) == serialize_model(trained.model)
