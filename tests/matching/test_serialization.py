"""The JSON keys and table names of stored models. A change to them requires a new scoring version."""

import json
from collections.abc import Iterator
from typing import get_args

import polars as pl
import pytest
from pydantic import BaseModel

from benchmarks.make_people import make_people
from benchmarks.make_suppliers import make_suppliers
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.schemas import SOURCE
from linkr_dagster.executors import map_sequentially
from linkr_dagster.matching.core.calibration import CalibratedModel
from linkr_dagster.matching.core.linked import LinkedModel
from linkr_dagster.matching.people.classes import Mobility
from linkr_dagster.matching.people.parameters import Parameters
from linkr_dagster.matching.registry import dump_model, load_learner, load_model, train_model
from linkr_dagster.standardize.fields import infer_fields

COMMON_KEYS = "kind scoring_version learned.keys learned.weights learned.placeholders learned.notes learned.rules"
THRESHOLD_KEYS = "limits.match limits.review limits.cut"
EXPECTED_KEYS = {
    "people": f"{THRESHOLD_KEYS} parameters totals",
    "organisations": f"""{THRESHOLD_KEYS} traits.kind traits.fields traits.part_fields filled stated_keys weights.copies
        weights.odds records has_own_keys max_pairs switches.has_places switches.has_relocations
        switches.has_omitted_words""",
    "text": """columns.name columns.weight columns.is_telling records weights.of_similarities weights.bias weights.rival
        weights.is_learned settings.limits.match settings.limits.review settings.limits.cut settings.duplicate_free
        settings.keys settings.finds_neighbours settings.max_pairs columns.role columns.proves_match
        columns.refutes_match weights.tolerated_subjects""",
    "rules": f"""{THRESHOLD_KEYS} rules dictionaries automatic_keys.signatures automatic_keys.largest_block stated_keys
        max_pairs""",
}
EXPECTED_TABLES = {
    "people": {"counts", "namesakes"},
    "organisations": {"values_0", "words_0", "context_0"},
    "text": {"grams", "numbers", "words", "common", "codes"},
    "rules": set(),
}
# Mappings keyed by field name, and values that have a schema of their own.
OPAQUE_PATHS = {"learned.weights", "learned.placeholders", "totals", "parameters", "rules", "dictionaries"}


def iter_key_paths(value, path="") -> Iterator[str]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = value[0]
    if isinstance(value, dict) and path not in OPAQUE_PATHS:
        for key, child in value.items():
            yield from iter_key_paths(child, f"{path}.{key}".lstrip("."))
    else:
        yield path


def train_small_model(kind):
    generate_table = make_suppliers if kind == "organisations" else make_people
    data = generate_table(100, seed=1).drop("id", "entity")
    scorer_name = "text" if kind == "rules" else kind
    rules = [{"fields": [{"field": "last_name", "compare": "levenshtein"}]}] if kind == "rules" else []
    config = MatcherConfig(rules=rules) if rules else MatcherConfig(scorer=scorer_name)
    fields = load_learner(scorer_name).refine_fields(data, infer_fields(data, {}), {})
    standardized = (
        load_learner(scorer_name)
        .standardize_records(data, fields, map_sequentially)
        .with_columns(pl.lit("crm").alias(SOURCE))
    )
    return train_model(standardized, fields, config, (), map_sequentially).model


@pytest.mark.parametrize("kind", EXPECTED_KEYS)
def test_stored_names_are_fixed_and_round_trip(kind):
    values, tables = dump_model(train_small_model(kind))
    assert values["kind"] == kind
    assert set(iter_key_paths(values)) == set(f"{COMMON_KEYS} {EXPECTED_KEYS[kind]}".split())
    assert EXPECTED_TABLES[kind] <= set(tables)
    assert dump_model(load_model(json.loads(json.dumps(values)), tables))[0] == values


def iter_model_classes(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        arguments = [field.annotation for field in annotation.model_fields.values()]
    else:
        arguments = get_args(getattr(annotation, "__value__", annotation))
    for argument in arguments:
        yield from iter_model_classes(argument)


def test_every_people_parameter_declares_its_stored_name():
    # The field names of a configuration model are its YAML keys, which are fixed too.
    models = {model for model in iter_model_classes(Parameters) if ".config." not in model.__module__}
    assert Mobility in models
    assert [name for model in models for name, field in model.model_fields.items() if not field.alias] == []


def test_wrapper_names_are_fixed_and_round_trip():
    inner = train_small_model("rules")
    values, tables = dump_model(LinkedModel(CalibratedModel(inner, 0.5, {"last_name": 0.25}, 12)))
    calibration = {"kind": "taught", "shift": 0.5, "weights": {"last_name": 0.25}, "pairs": 12}
    assert values == {"kind": "linked", "inner": calibration | {"inner": dump_model(inner)[0]}}
    assert dump_model(load_model(values, tables))[0] == values


@pytest.mark.parametrize("kind", ["text", "rules"])
def test_outdated_model_retains_its_version_thresholds_and_summary(kind):
    values, tables = dump_model(train_small_model(kind))
    outdated_values, _ = dump_model(load_model(values | {"scoring_version": 0}, tables))
    thresholds = values.get("settings", values)["limits"]
    assert outdated_values == {"kind": kind, "scoring_version": 0, "limits": thresholds, "learned": values["learned"]}
    assert dump_model(load_model(outdated_values, {}))[0] == outdated_values
