"""The frozen text model, and a workspace that uses it."""

import json

import numpy as np
import polars as pl
import pytest

from benchmarks.make_products import make_products
from benchmarks.measuring import LabelledDataset
from benchmarks.train_text_weights import sample_pairs, train_weights
from linkr_dagster.arrays import Pairs
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.schemas import SOURCE
from linkr_dagster.executors import map_sequentially
from linkr_dagster.matching.registry import dump_model, load_model
from linkr_dagster.matching.text.columns import standardize_text
from linkr_dagster.matching.text.competing_pairs import assign_greedily, sum_best_competitors
from linkr_dagster.matching.text.pretrained import load_pretrained_weights
from linkr_dagster.matching.text.training import train_text
from linkr_dagster.queries.explain import explain_records
from linkr_dagster.queries.lookup import lookup_record
from linkr_dagster.standardize.fields import Field

OFFERS = make_products(200, shops=2, stocked=0.9).sort("shop", "id")
FIELDS = tuple(Field(name, "text", "") for name in ("title", "brand", "price"))


@pytest.fixture(scope="module", params=[(), ("shop0", "shop1")])
def trained(request):
    frame = standardize_text(OFFERS, FIELDS, map_sequentially).with_columns(OFFERS["shop"].alias(SOURCE))
    return frame, *train_text(frame, FIELDS, MatcherConfig(), request.param, map_sequentially)


def test_loaded_model_scores_a_pair_equally_in_any_frame(trained):
    frame, model, scorer, pairs = trained
    values, tables = dump_model(model)
    loaded, scores = load_model(json.loads(json.dumps(values)), tables), scorer.score_pairs(pairs)
    for index in np.argsort(abs(scores - 0.5))[:10]:
        pair_frame = frame[[int(pairs.left[index]), int(pairs.right[index])]]
        for candidate_model in (loaded, loaded.retain_values(pair_frame)):
            assert (
                candidate_model.bind_records(pair_frame, map_sequentially).score_pairs(
                    Pairs(np.array([0]), np.array([1]))
                )
                == scores[index]
            )


def test_retaining_drops_the_tokens_of_erased_records(trained):
    frame, model, _, _ = trained
    brand = frame["brand"].mode().sort()[0]

    def contains_brand(candidate_model):
        return any(brand in table.to_series().to_list() for table in candidate_model.to_stored()[1].values())

    assert contains_brand(model)
    assert not contains_brand(model.retain_values(frame.filter(pl.col("brand") != brand)))


def test_evidence_names_a_conflict_and_erasure_drops_a_common_code():
    titles = [f"kestrel zq900x portable backup drive with cable {capacity}gb" for capacity in range(10, 20)]
    frame = pl.DataFrame({"title": [*titles, *OFFERS["title"].str.to_lowercase()], SOURCE: "shop"})
    model, scorer, _ = train_text(frame, FIELDS[:1], MatcherConfig(), (), map_sequentially)
    pair = Pairs(np.array([0]), np.array([1]))
    (evidence,) = scorer.compute_evidence(pair).to_dicts()
    assert evidence["comparison"].endswith("with another capacity")
    assert 1 / (1 + 2 ** -evidence["contribution"]) == pytest.approx(scorer.score_pairs(pair)[0], abs=0.001)
    assert model.tables["codes"]["token"].to_list() == ["zq900x"]
    assert model.retain_values(frame.tail(1)).tables["codes"].is_empty()


def test_contributions_add_up_to_the_odds(trained):
    _, _, scorer, pairs = trained
    pairs = pairs[scorer.source_codes[pairs.left] != scorer.source_codes[pairs.right]]
    pairs = pairs[np.argsort(abs(scorer.score_pairs(pairs) - 0.5))[:20]]
    bits = scorer.compute_evidence(pairs).group_by("pair", maintain_order=True).agg(pl.col("contribution").sum())
    assert 1 / (1 + 2 ** -bits["contribution"].to_numpy()) == pytest.approx(scorer.score_pairs(pairs), abs=0.01)


def test_shipped_and_newly_trained_weights_rank_matches_first():
    sample = sample_pairs(LabelledDataset({"records": OFFERS.drop("entity", "shop")}, OFFERS["id", "entity"]))
    for weights in (load_pretrained_weights(), train_weights([sample])):
        assert list(weights) == sample.features.columns
        scores = sample.features.to_numpy() @ list(weights.values())
        assert sample.is_match[np.argsort(-scores)[: sample.is_match.sum()]].mean() > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_competitors_and_greedy_assignment_match_reference_loops(seed):
    random = np.random.default_rng(seed)
    claims = Pairs.unpack(np.unique(Pairs(random.integers(30, size=90), random.integers(30, 60, size=90)).pack()))
    strength, slot_pairs = random.random(len(claims)), list(zip(claims.left, claims.right, strict=True))
    taken, is_assigned = set(), np.zeros(len(claims), bool)
    for index in np.argsort(-strength):
        if not taken & set(slot_pairs[index]):
            is_assigned[index], taken = True, taken | set(slot_pairs[index])
    assert (assign_greedily(claims, strength) == is_assigned).all()
    tied = strength.round(1)
    rivals = [
        sum(
            max((tied[k] for k, other in enumerate(slot_pairs) if k != index and slot in other), default=-1)
            for slot in pair
        )
        for index, pair in enumerate(slot_pairs)
    ]
    assert sum_best_competitors(claims, tied, -1) == pytest.approx(rivals)


@pytest.mark.parametrize("is_duplicate_free", [(True, True), (True, False)])
def test_a_workspace_looks_up_explains_and_keeps_decisions(workspace, is_duplicate_free):
    for shop, source, is_free in zip(("shop0", "shop1"), ("crm", "shop"), is_duplicate_free, strict=True):
        workspace.write_source(source, key="id", duplicate_free=is_free)
        workspace.add_inbox_file(OFFERS.filter(shop=shop).drop("entity", "shop"), source)
    workspace.write_matcher(sources=["crm", "shop"], scorer="text")
    workspace.run_pipeline()
    truth = {frozenset(ids) for ids in OFFERS.group_by("entity").agg("id")["id"].to_list()}
    assert len(workspace.get_groups() & truth) > 0.98 * len(truth)

    left_record, right_record = (
        OFFERS.filter(pl.col("entity").is_duplicated()).sort("entity", "shop").head(2).to_dicts()
    )
    results, names = workspace.store.get_results("people"), (f"crm:{left_record['id']}", f"shop:{right_record['id']}")
    answer = lookup_record(results, {"title": left_record["title"][1:], "brand": left_record["brand"]})
    assert answer.matches[0].id in (left_record["id"], right_record["id"])
    assert answer.entity_id == workspace.get_entity_id(left_record["id"])
    assert lookup_record(results, {"title": "an unheard-of contraption"}).entity_id is None
    explanation = explain_records(results, *names)
    assert (explanation.compared, explanation.scored.verdict) == (True, "match")
    assert (
        explanation.scored.score
        == workspace.get_clusters().filter(pl.col("id").is_in([left_record["id"], right_record["id"]]))["score"].min()
    )

    workspace.create_steward().split(names[1])
    decided = workspace.get_groups()
    workspace.run_pipeline(full=True)
    assert workspace.get_groups() == decided
    assert frozenset([right_record["id"]]) in decided
