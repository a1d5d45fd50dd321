"""The stored names of format 1 survive a round trip through each model."""

import json

import pytest

from linkr_dagster.store.accounts import Preferences
from linkr_dagster.store.batches import Load
from linkr_dagster.store.config_drafts import StoredConfigDraft
from linkr_dagster.store.deliveries import DeliveryState
from linkr_dagster.store.journal import PendingChange
from linkr_dagster.store.serialization import deserialize_model, serialize_model

LOAD_DOCUMENT = {
    "name": "0123456789abcdef",
    "staged": 3,
    "rejected": 1,
    "complete": True,
    "columns": ["id"],
    "notes": ["a note"],
    "judged": True,
    "withheld": "a reason",
    "origins": {"id": "ID"},
    "checks": {"suite": [{"title": "t", "blocking": True, "passed": False, "unexpected": 2, "note": ""}]},
    "reader_note_count": 1,
}


@pytest.mark.parametrize(
    ("model_type", "document"),
    [
        (Load, LOAD_DOCUMENT),
        (DeliveryState, {"state": "s", "at": 1.5, "rows": 2, "error": "bad file name \udcff", "files": ["a.csv"]}),
        (
            PendingChange,
            {"verb": "rename", "kind": "source", "name": "a", "new": "b", "key": ["id"], "held": ["people"]},
        ),
        (StoredConfigDraft, {"kind": "source", "name": "a", "text": "key: id", "base": ""}),
        (Preferences, {"pinned": True, "hidden": False, "table": [{"name": "city"}]}),
    ],
)
def test_document_round_trips_unchanged(model_type, document):
    serialized = serialize_model(deserialize_model(model_type, document))
    # Later formats add keys.
    assert json.dumps({key: serialized[key] for key in document}) == json.dumps(document)
