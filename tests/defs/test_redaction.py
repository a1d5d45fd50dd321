"""Redaction depends on the structure of a message, never on its wording."""

import copy
import pickle

import pytest

from linkr_dagster.config.files.documents import make_config_error
from linkr_dagster.errors import CombinedError, LinkrError, add_cli_hint
from linkr_dagster.store.deliveries import DeliveryRepository
from linkr_dagster.transfers.delivery import deliver_target
from tests.rewording import reword_messages, rewrite_text


@pytest.fixture
def reworded_errors(monkeypatch):
    reword_messages(monkeypatch)


@pytest.mark.parametrize(
    ("rows", "original_text"),
    [("id,name\nQuill,Runa\nQuill,Osk\n", "is repeated"), ("3,Runa Quill,Leeds\n4,Osk Fell,Bath\n", "Choose from")],
)
def test_a_reworded_error_logs_no_record_value(workspace, launch, log, reworded_errors, rows, original_text):
    workspace.add_inbox_file(rows)
    with pytest.raises(LinkrError, match="Quill") as raised:
        launch()
    assert original_text not in str(raised.value)
    assert rewrite_text(original_text) in log()
    assert "Quill" not in log()


def test_a_reworded_delivery_error_stores_no_record_value(workspace, reworded_errors):
    workspace.write_file(
        "assets/targets/out.yaml", "{source: crm, file: out.csv, columns: [{name: spent, type: decimal}]}"
    )
    workspace.add_inbox_file("id,spent\n1,Quill\n")
    workspace.stage_inbox()
    with pytest.raises(LinkrError, match="Quill"):
        deliver_target(workspace.store, "out")
    stored_error = DeliveryRepository(workspace.store, "out").read_state().error
    assert "spent" in stored_error
    assert rewrite_text("such as") in stored_error
    assert "Quill" not in stored_error


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_every_form_of_a_message_survives_copying_and_pickling(clone):
    error = LinkrError(t"column {'name'!r} has {'Quill'!r:record}")
    for message in (clone(error.message), clone(error).message):
        assert message == "column 'name' has 'Quill'"
        assert message.without_record_values == "column 'name' has […]"
        assert message.redacted == "column […] has […]"
    located_error = make_config_error(add_cli_hint(t"no result.", t"Use `linkr run`."), line=2, setting="rules.0")
    for message in (clone(located_error.message), clone(located_error).message):
        assert message.page_text == "line 2: rules.0: no result."
        assert message.config_error == located_error.message.config_error
        assert (message.config_error.line, message.config_error.setting) == (2, "rules.0")
    combined = clone(CombinedError([error.message, "second"], "Summary."))
    assert str(combined) == "column 'name' has 'Quill'\nError: second\nSummary."
    assert combined.message.redacted == "column […] has […]\nError: second\nSummary."


def test_a_reworded_plain_error_redacts_its_quoted_values(reworded_errors):
    message = LinkrError("the driver refused 'Quill' here").message
    assert message == f"{rewrite_text('the driver refused')} 'Quill' {rewrite_text('here')}"
    assert "Quill" not in message.redacted
