"""Linking a source to a reference table."""

import pytest

REFERENCE = "id,name,city\nR1,Runa Osk,Brae\nR2,Joren Maas,Quill\nR3,Ilse Tarn,Fell\n"
ORDERS = """id,name,city,customer
1,Runa Osk,Brae,
2,Joren Maas,Quill,R3
3,Carin Novak,Marlow,
4,Carin Novak,Marlow,
5,Ilse Tarn,Elsewhere,
6,Pia Reid,Vance,R1
"""
RULES = [
    {"threshold": 0.9, "review": 0.6, "fields": [{"field": "name", "weight": 70}, {"field": "city", "weight": 30}]}
]


def read_links(workspace):
    return {key: (reference, action) for _, key, reference, action in workspace.get_outcome().links_table.rows()}


@pytest.fixture
def run_linking(workspace):
    def run_with_settings(**settings):
        workspace.write_source("master", key="id")
        link_settings = {"reference": "master", "column": "customer", **settings}
        workspace.write_matcher(sources=["crm", "master"], rules=RULES, link=link_settings)
        workspace.add_inbox_file(REFERENCE, "master")
        workspace.run_pipeline(ORDERS)
        return read_links(workspace)

    return run_with_settings


def test_matches_are_linked_and_other_records_are_unchanged(run_linking):
    assert run_linking() == {
        "1": ("R1", "linked"),
        "2": ("R2", "linked"),
        "3": (None, "none"),
        "4": (None, "none"),
        "5": (None, "review"),
        "6": ("R1", "kept"),
    }


@pytest.mark.parametrize(
    ("settings", "expected_first", "expected_second"),
    [
        ({"consider": "unlinked"}, ("R1", "linked"), ("R3", "kept")),
        ({"consider": "linked"}, (None, "none"), ("R2", "linked")),
        ({"on_match": "nothing"}, (None, "matched"), ("R3", "matched")),
    ],
)
def test_consider_and_on_match_select_the_link_action(run_linking, settings, expected_first, expected_second):
    actual_links = run_linking(**settings)
    assert (actual_links["1"], actual_links["2"]) == (expected_first, expected_second)


def test_a_group_creates_one_reference_record_once(run_linking, workspace):
    actual_links = run_linking(on_no_match="create")
    created_id = actual_links["3"][0]
    assert actual_links["3"] == actual_links["4"] == (created_id, "linked")
    assert actual_links["5"] == (None, "review")
    assert workspace.get_values("name")[created_id] == "Carin Novak"
    workspace.run_pipeline("id,name,city,customer\n7,Carin Novak,Marlow,\n")
    workspace.run_pipeline(full=True)
    assert read_links(workspace)["7"] == (created_id, "linked")
    assert len(workspace.get_clusters().filter(source="master")) == 4


def test_a_preview_creates_nothing(workspace):
    workspace.write_source("master", key="id")
    workspace.write_matcher(
        sources=["crm", "master"], rules=RULES, link={"reference": "master", "on_no_match": "create"}
    )
    workspace.add_inbox_file(REFERENCE, "master")
    workspace.run_pipeline(ORDERS, preview=True)
    assert len(workspace.store.batches.list_batches("master")) == 1


def test_dedupe_writes_the_links(linkr, tmp_path, run_linking, workspace):
    run_linking()
    for name, text in (("master", REFERENCE), ("crm", ORDERS)):
        (tmp_path / f"{name}.csv").write_text(text)
    matcher = workspace.root / "assets/matchers/people.yaml"
    linkr("dedupe", "crm.csv", "master.csv", "--id", "id", "--matcher", matcher, "--out", "out")
    assert (tmp_path / "out/links.csv").read_text() == workspace.get_outcome().links_table.write_csv()
