import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from benchmarks.rules import trained
from linkr_dagster.arrays import Pairs
from linkr_dagster.comparators.builtin import BUILT_IN
from linkr_dagster.comparators.comparator import make_comparator
from linkr_dagster.config.rules import KeyConfig, Rule
from linkr_dagster.errors import LinkrError
from linkr_dagster.matching.learning import dump_model, load_model
from linkr_dagster.matching.scorer import DROP, MATCH, REVIEW

FIRST = Pairs(np.array([0]), np.array([1]))


def table(**columns):
    frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return frame.with_columns(id=pl.int_range(pl.len()).cast(pl.String))


def judged(data, *rules, **more):
    scores, verdicts = trained(data, rules=rules, **more).scorer.judge(FIRST)
    return scores.item(), verdicts.item()


def exact(*names, **more):
    return {"fields": [{"field": name} for name in names], **more}


def entities(linkr, tmp_path, text, matcher):
    (tmp_path / "in.csv").write_text(text)
    (tmp_path / "m.yaml").write_text(json.dumps(matcher))
    linkr("dedupe", "in.csv", "--matcher", "m.yaml", "--out", "out")
    return pl.read_csv(tmp_path / "out/golden.csv", infer_schema=False)


def test_leading_zeros_tell_accounts_apart(linkr, tmp_path):
    golden = entities(linkr, tmp_path, "acct,zip\n0071,00912\n71,912\n", {"rules": [exact("acct")]})
    assert sorted(golden["acct", "zip"].rows()) == [("0071", "00912"), ("71", "912")]


def test_blank_phones_do_not_match(linkr, tmp_path):
    text = 'name,phone\nRuna,\nOsk,\nTove," "\nIda," "\n'
    assert len(entities(linkr, tmp_path, text, {"rules": [exact("phone")]})) == 4


@pytest.mark.parametrize("compare", BUILT_IN)
def test_a_blank_column_is_shown_as_no_evidence(linkr, tmp_path, compare):
    rules = [{"fields": [{"field": "note", "compare": compare}]}]
    assert len(entities(linkr, tmp_path, "name,note\nRuna,\nOsk,\n", {"rules": rules})) == 2
    assert "note is blank everywhere, so it gave no evidence" in (tmp_path / "out/report.html").read_text()


def test_a_mean_on_the_threshold_is_a_match():
    data = table(a=["abcdefghij", "abcdefgxyz"], b=["x", " x "])
    assert judged(data, {"fields": [{"field": "a", "compare": "levenshtein"}, {"field": "b"}]}) == (0.85, MATCH)


def test_a_blank_keeps_its_weight_unless_blanks_agree():
    data = table(a=["x", "x"], b=[None, None], c=["x", None])
    assert judged(data, exact("a", "b", review=0.4)) == (0.5, REVIEW)
    for name, expected in (("b", (1, MATCH)), ("c", (0.5, REVIEW))):
        assert (
            judged(data, {"review": 0.4, "fields": [{"field": "a"}, {"field": name, "null_similar": True}]}) == expected
        )


def test_the_first_rule_to_accept_gives_the_score_and_the_evidence():
    data = table(a=["x", "x"], b=["y", "z"], c=["v", "v"])
    rules = [exact("a", "b", "c", review=0.6), exact("a", "b", name="half", threshold=0.5), exact("a")]
    scorer = trained(data, rules=rules).scorer
    assert scorer.score(FIRST).tolist() == [0.5]
    assert scorer.evidence(FIRST)["rule", "field", "left", "right", "score", "contribution"].rows() == [
        ("half", "a", "x", "x", 1, 0.5),
        ("half", "b", "y", "z", 0, 0),
    ]
    assert scorer.evidence_of_every_rule(FIRST)["rule"].n_unique() == 3


def test_domains_apply_after_the_matchers_own():
    data = table(a=["Ávila-1", "avila 2"])
    rule = {"fields": [{"field": "a", "domain": "text"}]}
    assert judged(data, rule)[1] == DROP
    assert judged(data, rule, standardize={"a": "plain"}, domains={"plain": {"ignore": "12"}})[1] == MATCH


def test_a_learned_matcher_reads_standardized_values(people):
    cleaned = trained(
        people.head(50), standardize={"last_name": "same"}, domains={"same": {"patterns": {".+": "lund"}}}
    )
    evidence = cleaned.scorer.evidence(Pairs(np.arange(49), np.arange(1, 50))).filter(field="last_name")
    assert set(evidence["left"].drop_nulls()) == {"lund"}


VALUES = st.lists(st.sampled_from([None, "anna", "ana", "hanna lund", "lund", "12", "13"]), min_size=6, max_size=6)
FIELDS = st.fixed_dictionaries(
    {
        "field": st.sampled_from("ab"),
        "compare": st.sampled_from(["exact", "levenshtein", "jaro_winkler", "word", "number"]),
        "weight": st.sampled_from([10, 35, 100]),
        "null_similar": st.booleans(),
    }
)
RULES = st.fixed_dictionaries(
    {
        "mode": st.sampled_from(["weighted", "per_field"]),
        "threshold": st.sampled_from([0.5, 0.75, 1]),
        "review": st.sampled_from([None, 0.3]),
        "fields": st.lists(FIELDS, min_size=1, max_size=3),
    }
)


def by_the_book(rules, one, other):
    outcomes = []
    for rule in rules:
        scores = [
            float(each["null_similar"])
            if one[each["field"]] is other[each["field"]] is None
            else make_comparator(each["compare"], {}, {})(
                *(pl.Series([side[each["field"]]], dtype=pl.String) for side in (one, other))
            ).item()
            for each in rule["fields"]
        ]
        mean = round(np.average(scores, weights=[each["weight"] for each in rule["fields"]]), 6)
        if (mean if rule["mode"] == "weighted" else round(min(scores), 6)) >= rule["threshold"]:
            return MATCH, mean
        outcomes.append((REVIEW if mean >= (rule["review"] or 2) else DROP, mean))
    return max(outcomes)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(VALUES, VALUES, st.lists(RULES, min_size=1, max_size=3))
def test_scores_are_those_that_a_user_would_work_out(a, b, rules):
    data, pairs = table(a=a, b=b), Pairs(*np.triu_indices(6, 1))
    scorer, rows = trained(data, rules=rules, keys=[["a"]]).scorer, data.to_dicts()
    expected = [by_the_book(rules, rows[one], rows[other]) for one, other in zip(pairs.left, pairs.right, strict=True)]
    scores, verdicts = scorer.judge(pairs)
    assert verdicts.tolist() == [verdict for verdict, _ in expected]
    assert scorer.score(pairs) == pytest.approx([score for _, score in expected], abs=1.1e-6)
    assert (scores == scorer.score(pairs))[verdicts != DROP].all()
    sums = scorer.evidence(pairs).group_by("pair", maintain_order=True).agg(pl.sum("contribution"))
    assert sums["contribution"].to_numpy() == pytest.approx(scorer.score(pairs), abs=1e-5)


def test_a_model_survives_json(people):
    model = trained(people.head(200), template="person", extra_keys=[{"fields": ["city"], "window": 3}]).model
    assert load_model(json.loads(json.dumps(dump_model(model)[0])), {}) == model
    assert not model.is_local


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"fields": [{"field": "a", "weight": 0}]}, "weight above 0"),
        ({"fields": [{"field": "a", "threshold": 0.5}]}, "per_field"),
        ({"mode": "per_field", "fields": [{"field": "a", "compare": "jaro"}]}, "needs a threshold"),
        ({"mode": "per_field", "fields": [{"field": "a", "threshold": 0}]}, "every pair would match"),
        (exact("a", threshold=0.5, review=0.6), "review must not"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(rule, message):
    with pytest.raises(ValidationError, match=message):
        Rule(**rule)


def test_other_mistakes_are_named():
    with pytest.raises(ValidationError, match="odd"):
        KeyConfig(fields=["a"], window=4)
    with pytest.raises(LinkrError, match="Did you mean 'name'"):
        trained(table(name=["x"]), rules=[exact("nmae")])
    with pytest.raises(LinkrError, match="skip"):
        trained(table(name=["x"]), rules=[{"fields": [{"field": "name", "skip": True}]}])
