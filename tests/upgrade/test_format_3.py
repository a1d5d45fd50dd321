"""The migration of verdicts that pinned both whole entities. `FixtureWriter.decide_pairs` lists them."""

import json

import pytest

from linkr_dagster.engine.decisions import DecisionKind
from linkr_dagster.stewardship.queue import list_decided_pairs, read_review_status
from tests.upgrade.test_format_2 import move_catalog_to_postgresql
from tests.workspaces import read_text_csv


def get_members(workspace, key):
    """Return the keys in the entity of `key`, the master first."""
    return [member.id for member in workspace.create_steward().entity(f"crm:{key}").members]


@pytest.mark.parametrize("fixture_name", ["pairs"])
@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_entities_stay_and_each_verdict_becomes_about_its_pair(workspace, dialect, request, tmp_path):
    if dialect == "postgresql":
        url = request.getfixturevalue("postgres")
        move_catalog_to_postgresql(workspace.root / ".linkr/catalog.db", url)
        workspace.write_file("resources/store.yaml", f"catalog: {url}\n")
    columns = ["id", "entity_id", "is_master"]
    expected = read_text_csv(tmp_path / "expected/clusters.csv")[columns]
    workspace.run_pipeline(full=True)
    assert sorted(workspace.get_clusters()[columns].cast(str).rows()) == sorted(expected.rows())
    results = workspace.store.get_results("people")
    actions = results.ledger.list_actions()
    for term in ("crm:a", "E1-1"):
        expected_actions = [action for action in actions if f'"{term}"' in json.dumps(action.details.get("before"))]
        assert expected_actions and results.ledger.find_actions_by_terms([term]) == expected_actions
    status = read_review_status(results)
    assert (status.merged_count, status.separated_count) == (3, 1)
    assert sorted(pair.references for pair in list_decided_pairs(results, DecisionKind.JOINED, 0, 9)) == [
        ("crm:a", "crm:b"),
        ("crm:c", "crm:a"),
        ("crm:d", "crm:e"),
    ]

    workspace.create_steward().reverse("crm:a", "crm:b", "not-duplicates")
    assert (get_members(workspace, "a"), get_members(workspace, "b")) == (["c", "a", "c2"], ["b"])
    assert workspace.get_entity_id("b") == "E1-1"
    assert "different entities" in workspace.create_steward().reset("crm:d", "crm:e").message
    workspace.create_steward().undo(6)
    assert get_members(workspace, "h") == ["i", "h"]
    assert "different entities" in workspace.create_steward().reset("crm:h", "crm:i").message
