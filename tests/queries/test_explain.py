"""Why two records are one entity or not, and the playground."""

import pytest

import linkr_dagster
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.queries.playground import try_pair, try_table

ROWS = """id,name,email,tax
1,Runa Osk,runa@example.org,7
2,Runa Oske,runa@example.org,
3,Runa Oske,other@example.org,
4,Joren Maas,joren@example.org,8
5,Joren Maas,joren@example.org,9
"""
RULES = [
    {"name": "same email", "fields": [{"field": "email"}]},
    {"name": "same name", "fields": [{"field": "name"}]},
]


@pytest.fixture
def explain_pair(workspace):
    workspace.write_matcher(sources=["crm"], rules=RULES, must_match=["tax"], keys=[["email"], ["name"]])
    workspace.run_pipeline(ROWS)
    return lambda left, right: linkr_dagster.explain(workspace.root, "people", f"crm:{left}", f"crm:{right}")


def test_a_match_names_its_rule_and_values(explain_pair):
    explanation = explain_pair(2, 1)
    assert (explanation.scored.verdict, explanation.compared, explanation.reasons) == ("match", True, [])
    assert explanation.scored.evidence[["rule", "field", "contribution"]].rows() == [("same email", "email", 1.0)]


def test_no_match_shows_every_rule_with_the_sides_as_asked(explain_pair):
    explanation = explain_pair(4, 1)
    assert not explanation.compared
    assert "never compared" in explanation.reasons[0]
    assert explanation.scored.evidence[["rule", "left"]].rows() == [
        ("same email", "joren@example.org"),
        ("same name", "Joren Maas"),
    ]


def test_chains_constraints_and_stewards_are_named(explain_pair, workspace):
    assert "through other members" in explain_pair(1, 3).reasons[-1]
    assert "tax" in explain_pair(4, 5).reasons[0]
    workspace.create_steward().split("crm:1")
    assert "A steward decided" in explain_pair(1, 2).reasons[0]


def test_a_learned_score_is_explained(workspace, people, linkr):
    workspace.run_pipeline(people)
    left, right = sorted(max(workspace.get_groups(), key=len))[:2]
    output = linkr("explain", "people", f"crm:{left}", f"crm:{right}", "-w", workspace.root)
    assert "are in one entity" in output
    assert "evidence, bits" in output
    assert "crm:none" in linkr("explain", "people", f"crm:{left}", "crm:none", "-w", workspace.root, fails=True)


def test_the_playground_stores_nothing(explain_pair, workspace):
    loose = MatcherConfig(rules=[{"threshold": 0.8, "fields": [{"field": "name", "compare": "levenshtein"}]}])
    version = workspace.head.number
    assert try_pair(workspace.head, loose, "crm:1", {"name": "Runa Osl"}).score == 0.875
    assert try_pair(workspace.head, loose, {"name": "Runa"}, {"name": "Joren"}).verdict == "no match"
    assert try_table(workspace.head, loose).entities == 2
    assert workspace.head.number == version
