import json

import pytest

import linkr_dagster
from linkr_dagster.errors import LinkrError


def test_a_lookup_gives_the_answer_that_a_run_gives(workspace, people):
    workspace.run_pipeline(people.head(2000))
    joined_count = 0
    for index in range(2000, 2025):
        values = people.row(index, named=True)
        # Every fifth is a change to a stored record.
        key = f"k{index - 2000}" if index % 5 == 0 else values["id"]
        answer = linkr_dagster.lookup(workspace.root, "people", values | {"id": key}, source="crm", id=key)
        workspace.run_pipeline(people.slice(index, 1).with_columns(id=people["id"].gather([int(key[1:])])))
        cluster_keys = next(group for group in workspace.get_groups() if key in group) - {key}
        assert (answer.entity_id is not None) == bool(cluster_keys)
        assert all(match.is_duplicate == (match.id in cluster_keys) for match in answer.matches)
        if cluster_keys and key == values["id"]:
            assert answer.entity_id == workspace.get_entity_id(key)
            joined_count += 1
    assert joined_count > 5


def test_the_command_gives_reasons_and_stores_nothing(workspace, people, linkr):
    workspace.run_pipeline(people.head(500))
    record = people.drop_nulls().row(0, named=True)
    values = [f"{name.upper()}={record[name]}" for name in ("first_name", "last_name", "email", "dob")]
    assert f"would join the entity {workspace.get_entity_id(record['id'])}" in linkr(
        "lookup", "people", *values, "-w", workspace.root
    )
    best_match = json.loads(linkr("lookup", "people", *values, "--json", "-w", workspace.root))["matches"][0]
    assert {reason["field"]: reason["contribution"] for reason in best_match["reasons"]}["email"] > 0
    assert "new entity" in linkr("lookup", "people", "last_name=Qorvath", "-w", workspace.root)
    assert "'email'" in linkr("lookup", "people", "emial=x", "-w", workspace.root, fails=True)
    assert workspace.head.number == 1
    with pytest.raises(LinkrError, match="at least one value"):
        linkr_dagster.lookup(workspace.root, "people", {"email": ""})
