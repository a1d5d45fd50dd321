import pytest

from linkr_dagster.errors import LinkrError
from linkr_dagster.stewardship.actions import Steward
from linkr_dagster.stewardship.editing import NoChangeError
from linkr_dagster.stewardship.proposals import ContradictionError
from linkr_dagster.stewardship.undo import BlockedUndoError

RULES = [{"fields": [{"field": "code", "compare": "exact"}]}]


@pytest.fixture
def steward(workspace):
    """Entities {a}, {b}, {c}, {d} and {x, y, z}."""
    workspace.write_matcher(sources=["crm"], rules=RULES)
    workspace.run_pipeline("id,code\na,1\nb,2\nc,3\nd,4\nx,9\ny,9\nz,9\n")
    return workspace.create_steward()


def get_members(steward, key):
    """Return the keys in the entity of `key`, the master first."""
    return "".join(member.id for member in steward.entity(f"crm:{key}").members)


def get_ids(steward, keys="abcdxyz"):
    return [steward.entity(f"crm:{key}").id for key in keys]


def test_reversing_or_resetting_a_pair_leaves_the_other_pairs_and_restores_ids(steward):
    a_id, b_id, _, d_id = get_ids(steward, "abcd")
    steward.decide(("crm:a", "crm:b", "keep-right"))
    steward.decide(("crm:c", "crm:a", "keep-left"))
    steward.merge("crm:d", "crm:b")
    reversal = steward.reverse("crm:a", "crm:b", "not-duplicates")
    assert (get_members(steward, "a"), get_members(steward, "b")) == ("ca", "bd")
    steward.undo(reversal.action)
    assert steward.reset("crm:a", "crm:b").message.endswith("They are in different entities.")
    assert get_ids(steward, "abcd") == [a_id, b_id, a_id, b_id]
    assert steward.entity(d_id).id == b_id


def test_a_reset_says_why_the_pair_still_shares_an_entity(steward):
    steward.decide(("crm:x", "crm:y", "keep-right"), ("crm:a", "crm:b", "keep-left"))
    confirmation = steward.confirm("crm:a")
    assert steward.reset("crm:x", "crm:y").message.endswith("They still share an entity, because they match.")
    assert f'as one entity", action {confirmation.action} by runa' in steward.reset("crm:a", "crm:b").message


def test_an_undo_restores_ids_after_later_actions_and_runs_unless_a_decision_cancels_it(steward, workspace):
    ids = get_ids(steward)
    move, merge = steward.move("crm:x", "crm:y", to="crm:d"), steward.merge("crm:a", "crm:b")
    confirmation = steward.confirm("crm:a")
    workspace.run_pipeline("id,code\nn,2\n")
    with pytest.raises(BlockedUndoError, match=f"confirmed as one entity.*Undo action {confirmation.action} first"):
        steward.undo(merge.action)
    for receipt in (move, confirmation, merge):
        steward.undo(receipt.action)
    assert get_ids(steward) == ids
    assert [steward.entity(entity_id).id for entity_id in ids] == ids


def test_an_undo_restores_more_ids_than_the_audit_entry_lists(workspace):
    workspace.write_matcher(sources=["crm"], rules=RULES)
    workspace.run_pipeline("id,code\n" + "".join(f"k{index},{index}\n" for index in range(300)))
    expected, steward = workspace.get_clusters(), workspace.create_steward()
    sheet = [(f"crm:k{index}", f"crm:k{index + 150}", "keep-right") for index in range(150)]
    steward.undo(steward.import_pairs(*sheet).action)
    assert workspace.get_clusters().equals(expected)


def test_a_sheet_changes_a_verdict_or_a_chosen_master_only_on_request(steward, workspace):
    sheet = [("crm:a", "crm:b", "keep-left"), ("crm:c", "crm:d", "not-duplicates")]
    steward.import_pairs(*sheet)
    steward.make_master("crm:z")
    with pytest.raises(NoChangeError, match="all 2 pairs are decided that way already"):
        steward.import_pairs(*sheet)
    contradicting_rows = [("crm:a", "crm:b", "keep-right"), ("crm:c", "crm:x", "keep-left")]
    for row, cause in zip(contradicting_rows, ["keeping crm:a", "crm:z is the master"], strict=True):
        with pytest.raises(ContradictionError, match=f"contradicts .*{cause}"):
            steward.import_pairs(row)
    with pytest.raises(LinkrError, match="contradicts other pairs of this action"):
        workspace.create_steward(supersede=True).import_pairs(
            sheet[1], ("crm:c", "crm:y", "keep-left"), ("crm:d", "crm:y", "keep-left")
        )
    receipt = workspace.create_steward(supersede=True).import_pairs(*contradicting_rows, sheet[1])
    assert receipt.message.startswith("Decided 2 pairs. Skipped 1 row")
    assert (get_members(steward, "a"), get_members(steward, "x")) == ("ba", "cxyz")


def test_repeats_are_refused_and_only_another_stewards_override_conflicts(steward, workspace):
    with pytest.raises(NoChangeError, match="in one entity already"):
        steward.merge("crm:x", "crm:y")
    for method in (steward.confirm, steward.ignore, steward.unconfirm, steward.make_master):
        method("crm:y")
        with pytest.raises(NoChangeError):
            method("crm:y")
    first = steward.override("crm:a", "code", "7")
    second = steward.override("crm:a", "code", "8")
    with pytest.raises(BlockedUndoError, match=f"action {second.action} replaced it"):
        steward.undo(first.action)
    with pytest.raises(ContradictionError):
        Steward(workspace.store.get_results("people"), "stig").override("crm:a", "code", "6")


def test_the_id_stays_with_the_larger_part_and_then_with_the_master(steward):
    entity_id = steward.entity("crm:x").id
    steward.split("crm:x")
    assert [other_id == entity_id for other_id in get_ids(steward, "xyz")] == [False, True, True]
    steward.make_master("crm:z")
    steward.split("crm:z")
    assert steward.entity("crm:z").id == entity_id


def test_separating_merged_records_restores_their_ids(steward, workspace):
    ids, superseding = get_ids(steward), workspace.create_steward(supersede=True)
    steward.decide(("crm:a", "crm:b", "keep-right"))
    superseding.split("crm:a")
    steward.merge("crm:a", "crm:x")
    superseding.split("crm:a")
    assert get_ids(steward) == ids
    for take_back in (lambda _: steward.unconfirm("crm:c"), steward.undo):
        steward.decide(("crm:c", "crm:d", "keep-right"))
        confirmation = steward.confirm("crm:c")
        steward.reset("crm:c", "crm:d")
        take_back(confirmation.action)
        assert get_ids(steward) == ids
    steward.merge("crm:b", "crm:x")
    superseding.move("crm:b", to="crm:d")
    assert get_ids(steward, "bx") == [ids[1], ids[4]]


def test_a_chosen_master_or_override_is_never_outranked_silently(steward):
    steward.decide(("crm:a", "crm:b", "keep-left"))
    with pytest.raises(ContradictionError, match='"crm:b is the master" contradicts "crm:a is the master", action 1'):
        steward.import_pairs(("crm:b", "crm:c", "keep-left"))
    assert steward.decide(("crm:b", "crm:c", "keep-left")).message.endswith("master changed from crm:a to crm:b.")
    assert steward.import_pairs(("crm:b", "crm:d", "keep-left")).message == "Decided 1 pair."
    steward.make_master("crm:x")
    master, verdict = steward.make_master("crm:y"), steward.decide(("crm:z", "crm:x", "keep-left"))
    overrides = [steward.override(f"crm:{key}", "code", key) for key in "ax"]
    steward.merge("crm:a", "crm:x")
    for earlier, later in ((master, verdict), overrides):
        with pytest.raises(BlockedUndoError, match=f"Undo action {later.action} first"):
            steward.undo(earlier.action)


def test_notices_report_side_effects_and_unchanged_entities(steward):
    verdict = steward.decide(("crm:x", "crm:y", "keep-left"))
    assert "already under crm:x. Nothing changed" in verdict.message
    steward.undo(verdict.action)
    assert steward.decide(("crm:x", "crm:y", "not-duplicates")).message.endswith("detached crm:z. It waits for review.")
    assert "was that already" in steward.override("crm:a", "code", "1").message
    assert steward.move("crm:a", to="crm:b").message.endswith("The master changed from crm:b to crm:a.")
    steward.ignore("crm:c")
    assert steward.merge("crm:c", "crm:d").message.endswith("exported again: crm:c.")
