"""Holds depend on stored codes, not on the wording of their messages."""

from dataclasses import replace

import pytest
import sqlalchemy as sa

from linkr_dagster.ingestion.guard.context import BatchContext
from linkr_dagster.ingestion.guard.supersession import supersede_held_batches
from linkr_dagster.ingestion.holds import list_withdrawn_batches, release_holds, withdraw_batch
from linkr_dagster.store import schema
from linkr_dagster.store.hold_reasons import (
    HOLD_MESSAGES,
    HoldCode,
    HoldReason,
    combine_hold_reasons,
    decode_hold_reason,
    encode_hold_reason,
)


@pytest.fixture
def reworded_messages(monkeypatch):
    for index, code in enumerate(HoldCode):
        monkeypatch.setitem(HOLD_MESSAGES, code, f"message {index} {{detail}}")


@pytest.fixture
def two_batch_store(workspace):
    workspace.add_inbox_file("id,name\n1,Runa\n")
    workspace.add_inbox_file("id,name\n2,Osk\n")
    workspace.stage_inbox()
    return workspace.store


def test_stored_codes_are_stable():
    assert set(HOLD_MESSAGES) == set(HoldCode)
    assert set(HoldCode) >= {"withdrawn", "rolled_back", "quarantined", "columns_changed", "excess_deletions"}
    reason = combine_hold_reasons([None, HoldReason.from_code(HoldCode.QUARANTINED, "a; {b}")])
    assert encode_hold_reason(reason) == '[{"code": "quarantined", "detail": "a; {b}"}]'
    assert decode_hold_reason(encode_hold_reason(reason)).causes == reason.causes
    assert combine_hold_reasons([None]) is None


@pytest.mark.parametrize(
    ("legacy_text", "expected_codes"),
    [
        ("it was withdrawn", ("withdrawn",)),
        ("its run was rolled back", ("rolled_back",)),
        ("as a snapshot it would delete 9 of 10 records", ("excess_deletions",)),
        (
            "it is quarantined, having failed: a; b; its columns differ from the last file's: it lacks c; "
            "as a snapshot it would delete 9 of 10 records",
            ("quarantined", "columns_changed", "excess_deletions"),
        ),
        ("any other text", ("unspecified",)),
    ],
)
def test_legacy_text_decodes_to_codes_under_any_wording(legacy_text, expected_codes, request):
    assert decode_hold_reason(legacy_text) == legacy_text
    request.getfixturevalue("reworded_messages")
    assert decode_hold_reason(legacy_text).codes == expected_codes


@pytest.mark.usefixtures("reworded_messages")
@pytest.mark.parametrize("legacy_text", [None, "it was withdrawn"])
def test_withdrawal_and_release_work_after_rewording(two_batch_store, legacy_text):
    store = two_batch_store
    batch = withdraw_batch(store, 2)
    if legacy_text:
        with store.engine.begin() as connection:
            connection.execute(sa.update(schema.holds).values(reason=legacy_text))
    assert store.batches.get_holds()[2].startswith("message ")
    assert list_withdrawn_batches(store, ["crm"]) == [batch]
    assert batch not in store.batches.list_active_batches(["crm"])
    assert release_holds(store, "2") == [batch]
    assert batch in store.batches.list_active_batches(["crm"])
    assert not list_withdrawn_batches(store, ["crm"])


@pytest.mark.usefixtures("reworded_messages")
@pytest.mark.parametrize("code", HoldCode)
def test_supersession_depends_on_the_code_after_rewording(two_batch_store, code):
    store = two_batch_store
    first_batch, second_batch = store.batches.list_batches("crm")
    with store.engine.begin() as connection:
        store.batches.add_hold(connection, first_batch.id, "", HoldReason.from_code(code))
    assert bool(list_withdrawn_batches(store, ["crm"])) == (code is HoldCode.WITHDRAWN)
    source = store.workspace.get_source("crm").model_copy(update={"mode": "snapshot"})
    batch, load = replace(second_batch, file=first_batch.file), second_batch.loaded
    data = store.batches.read_table(load)
    supersede_held_batches(BatchContext(store, source, batch, load, data, data.with_row_index()["index"], []))
    is_discarded = code in (HoldCode.QUARANTINED, HoldCode.ERASED_PERSON)
    assert store.batches.get_batch(first_batch.id).is_removed == is_discarded
    if not is_discarded:
        is_superseded = HoldCode.SUPERSEDED in store.batches.get_holds()[first_batch.id].codes
        assert is_superseded == (code not in (HoldCode.WITHDRAWN, HoldCode.ROLLED_BACK))
