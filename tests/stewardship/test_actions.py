import polars as pl
import pytest

from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.holds import release_holds, withdraw_batch
from linkr_dagster.stewardship.proposals import ContradictionError
from tests.workspaces import read_text_csv

RUNA = ["Runa", "Osk", "1971-08-27", "F", "4 Tarn Road", "Brae", "00912", "runa.osk@example.org", "555-201-0101"]
JOREN = ["Joren", "Maas", "1950-02-07", "M", "9 Fell Lane", "Quill", "41100", "jm@example.net", "555-733-4567"]


@pytest.fixture
def build_rows(people):
    return lambda **values_by_key: pl.DataFrame(
        [[key, *values] for key, values in values_by_key.items()], people.schema, orient="row"
    )


@pytest.fixture(params=[0, 2000], ids=["alone", "among others"])
def seeded_workspace(request, workspace, people, build_rows):
    """Entities {a, b, c} and {x, y}."""
    workspace.run_pipeline(
        pl.concat([build_rows(a=RUNA, b=RUNA, c=RUNA, x=JOREN, y=JOREN), people.head(request.param)])
    )
    return workspace


def get_seeded_groups(workspace):
    return sorted("".join(sorted(group)) for group in workspace.get_groups() if all(len(key) == 1 for key in group))


def test_actions_show_at_once_and_survive_runs(seeded_workspace, build_rows):
    seeded_workspace.create_steward().move("crm:c", to="crm:x")
    seeded_workspace.create_steward().make_master("crm:b")
    seeded_workspace.create_steward().override("crm:a", "city", "=Quillon")
    for options in ({}, {"full": True}, {"retrain": True}):
        assert get_seeded_groups(seeded_workspace) == ["ab", "cxy"]
        entity = seeded_workspace.create_steward().entity("crm:a")
        assert (entity.members[0].id, entity.golden["city"], entity.status) == ("b", "=Quillon", None)
        seeded_workspace.run_pipeline(build_rows(b=RUNA), **options)


def test_a_merged_id_redirects_and_undo_restores_the_groups(seeded_workspace):
    ids = {seeded_workspace.get_entity_id("a"), seeded_workspace.get_entity_id("x")}
    receipt = seeded_workspace.create_steward().merge("crm:a", "crm:x")
    assert (
        {seeded_workspace.create_steward().entity(entity_id).id for entity_id in ids}
        == {seeded_workspace.get_entity_id("y")}
        < ids
    )
    undo = seeded_workspace.create_steward().undo(receipt.action)
    assert get_seeded_groups(seeded_workspace) == ["abc", "xy"]
    with pytest.raises(LinkrError, match="undone already"):
        seeded_workspace.create_steward().undo(receipt.action)
    seeded_workspace.create_steward().undo(undo.action)
    assert get_seeded_groups(seeded_workspace) == ["abcxy"]
    assert [(action.kind, action.author) for action in seeded_workspace.create_steward().history("crm:y")] == [
        ("undo", "runa")
    ] * 2 + [("merge", "runa")]


def test_a_contradiction_names_both_decisions_and_supersedes_only_on_request(seeded_workspace):
    seeded_workspace.create_steward().merge("crm:a", "crm:x")
    with pytest.raises(
        ContradictionError, match=r"crm:a kept apart from .* contradicts .*belong together.*action 1 by runa"
    ):
        seeded_workspace.create_steward().split("crm:a")
    assert seeded_workspace.head.number == 2
    split = seeded_workspace.create_steward(supersede=True).split("crm:a")
    assert get_seeded_groups(seeded_workspace) == ["a", "bcxy"]
    seeded_workspace.create_steward().undo(split.action)
    assert get_seeded_groups(seeded_workspace) == ["abcxy"]


def test_a_record_that_matches_two_separated_ones_equally_waits_for_review(seeded_workspace, build_rows):
    seeded_workspace.create_steward().split("crm:x", "crm:y")
    assert "x" not in seeded_workspace.get_outcome().review_table["left_id"]
    seeded_workspace.run_pipeline(build_rows(z=JOREN))
    for options in ({}, {"full": True}):
        seeded_workspace.run_pipeline(**options)
        assert get_seeded_groups(seeded_workspace) == ["abc", "x", "y", "z"]
        assert seeded_workspace.get_outcome().review_table.filter(right_id="z")["left_id"].to_list() == ["x", "y"]


def test_an_entity_keeps_its_id_when_an_earlier_key_joins_and_a_new_pair_makes_one_entity(seeded_workspace, build_rows):
    before = seeded_workspace.get_entity_id("a")
    new = ["Jutta", "Quill", "1988-12-30", "F", "77 Mill Court", "Tarn", "55001", "jq@example.com", "555-640-9921"]
    counts = seeded_workspace.run_pipeline(build_rows(Z=RUNA, m=new, n=new))
    assert seeded_workspace.get_entity_id("Z") == before
    assert get_seeded_groups(seeded_workspace) == ["Zabc", "mn", "xy"]
    assert (counts["created"], counts["changed"], counts["merged"]) == (1, 1, 0)


def test_decisions_on_a_deleted_record_apply_again_when_it_is_restored(seeded_workspace, build_rows):
    seeded_workspace.run_pipeline(
        build_rows(h=["Ulla", "Verin", "1933-05-05", "F", None, None, None, "uv@example.com", None])
    )
    seeded_workspace.create_steward().merge("crm:h", "crm:x")
    withdraw_batch(seeded_workspace.store, 2)
    seeded_workspace.run_pipeline()
    assert get_seeded_groups(seeded_workspace) == ["abc", "xy"]
    release_holds(seeded_workspace.store, "2")
    seeded_workspace.run_pipeline()
    assert get_seeded_groups(seeded_workspace) == ["abc", "hxy"]


def test_a_new_member_reopens_a_confirmed_or_ignored_entity(seeded_workspace, build_rows):
    seeded_workspace.create_steward().confirm("crm:a")
    seeded_workspace.create_steward().ignore("crm:x")
    outcome = seeded_workspace.get_outcome()
    assert outcome.clusters_table.filter("ignored")["id"].to_list() == ["x", "y"]
    assert seeded_workspace.get_entity_id("x") not in outcome.golden_table["entity_id"]
    seeded_workspace.run_pipeline(build_rows(d=RUNA, z=JOREN))
    assert [seeded_workspace.create_steward().entity(record).status for record in ("crm:a", "crm:x")] == [
        "recheck",
        "recheck",
    ]
    assert seeded_workspace.get_entity_id("x") in seeded_workspace.get_outcome().golden_table["entity_id"]
    seeded_workspace.create_steward().confirm("crm:a")
    seeded_workspace.create_steward().unconfirm("crm:x")
    assert [seeded_workspace.create_steward().entity(record).status for record in ("crm:a", "crm:x")] == [
        "confirmed",
        None,
    ]


def test_an_override_stays_and_is_flagged_when_its_source_changes(seeded_workspace, build_rows):
    seeded_workspace.create_steward().override("crm:x", "city", "Quillon")
    moved = [*JOREN[:5], "Fellton", *JOREN[6:]]
    seeded_workspace.run_pipeline(build_rows(x=moved, y=moved))
    entity = seeded_workspace.create_steward().entity("crm:x")
    assert (entity.golden["city"], entity.status) == ("Quillon", "recheck")


def test_resolving_gives_unmarked_records_to_their_closest_marked_one(seeded_workspace):
    seeded_workspace.create_steward().merge("crm:a", "crm:x")
    seeded_workspace.create_steward(supersede=True).resolve("crm:c", "crm:y")
    assert get_seeded_groups(seeded_workspace) == ["abc", "xy"]
    entity = seeded_workspace.create_steward().entity("crm:x")
    assert (entity.members[0].id, entity.status) == ("y", "confirmed")


def test_a_pair_is_decided_reversed_and_reset(seeded_workspace):
    seeded_workspace.create_steward().decide(("crm:a", "crm:y", "keep-right"))
    assert seeded_workspace.create_steward().entity("crm:a").members[0].id == "y"
    seeded_workspace.create_steward(supersede=True).decide(("crm:y", "crm:a", "not-duplicates"))
    assert get_seeded_groups(seeded_workspace) == ["abc", "xy"]
    seeded_workspace.create_steward().reset("crm:a", "crm:y")
    assert seeded_workspace.store.get_results("people").ledger.find_decisions(None) == []


def test_the_commands_and_a_filled_in_review_file(any_workspace, build_rows, linkr, tmp_path):
    any_workspace.write_matcher(sources=["crm"], auto_merge=False)
    any_workspace.run_pipeline(build_rows(a=RUNA, b=RUNA, x=JOREN, y=JOREN))

    def run_command(*arguments, **options):
        return linkr(*arguments, "-w", any_workspace.root, **options)

    run_command("export", "people", "--out", "out")
    review = read_text_csv("out/review.csv").with_columns(decision=pl.Series(["Keep right", "not duplicates"]))
    review.write_csv(tmp_path / "out/review.csv", separator=";")
    run_command("steward", "import", "people", "out/review.csv")
    assert get_seeded_groups(any_workspace) == ["ab", "x", "y"]
    assert "review-filled-1.csv" in run_command("export", "people", "--out", "out")
    assert read_text_csv("out/review.csv").is_empty()
    assert "--supersede" in run_command("steward", "merge", "people", "crm:x", "crm:y", fails=True)
    assert "1 merged" in run_command("steward", "merge", "people", "crm:x", "crm:y", "--supersede")
    for cli_arguments in (
        ["master", "crm:y"],
        ["override", "crm:y", "city=A=B"],
        ["confirm", "crm:y"],
        ["unconfirm", "crm:y"],
    ):
        run_command("steward", cli_arguments[0], "people", *cli_arguments[1:])
    assert "A=B" in run_command("steward", "show", "people", "crm:x")
    assert "override city" in run_command("steward", "history", "people")
    assert "merged" in run_command("changes", "people", "--since", "1")
    version = any_workspace.head.number
    for cli_arguments, cause in [
        (["merge", "people", "crm:a", "crm:q"], "no record crm:q"),
        (["merge", "people", "crm:a", "cmr:x"], "'crm'"),
        (["split", "peeple", "crm:a"], "'people'"),
        (["split", "people", "a"], "SOURCE:ID"),
        (["override", "people", "crm:a", "ctiy=x"], "'city'"),
        (["show", "people", "E9-9"], "no entity"),
        (["undo", "people", "99"], "no action 99"),
    ]:
        assert cause in run_command("steward", *cli_arguments, fails=True)
    assert any_workspace.head.number == version
