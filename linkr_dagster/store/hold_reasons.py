"""Why a batch is on hold. The catalog stores codes; the text is only for display, and may be reworded."""

import json
import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Self

from pydantic.dataclasses import dataclass

from linkr_dagster.config.base import stored_as
from linkr_dagster.errors import Message, add_cli_hint
from linkr_dagster.store.serialization import STORED_MODEL_CONFIG, deserialize_model, serialize_model


class HoldCode(StrEnum):
    """The values are stored in the catalog, and must never change."""

    WITHDRAWN = "withdrawn"
    ROLLED_BACK = "rolled_back"
    QUARANTINED = "quarantined"
    COLUMNS_CHANGED = "columns_changed"
    EXCESS_DELETIONS = "excess_deletions"
    COLUMN_BLANKED = "column_blanked"
    REPEATED_CONTENT = "repeated_content"
    KEYS_REFORMATTED = "keys_reformatted"
    KEYS_REASSIGNED = "keys_reassigned"
    ERASED_PERSON = "erased_person"
    SUPERSEDED = "superseded"
    PENDING_UPLOAD = "pending_upload"
    # Legacy text that matches no known prefix.
    UNSPECIFIED = "unspecified"


HOLD_MESSAGES = {
    HoldCode.WITHDRAWN: "it was withdrawn",
    HoldCode.ROLLED_BACK: "its run was rolled back",
    HoldCode.QUARANTINED: "it is quarantined, having failed: {detail}",
    HoldCode.COLUMNS_CHANGED: "its columns differ from the last file's: it {detail}",
    HoldCode.EXCESS_DELETIONS: "as a snapshot it would delete {detail}",
    HoldCode.COLUMN_BLANKED: "it would blank {detail}",
    HoldCode.REPEATED_CONTENT: "it repeats {detail}",
    HoldCode.KEYS_REFORMATTED: "it would add known records again: {detail}",
    HoldCode.KEYS_REASSIGNED: "{detail} now describe someone or something else",
    HoldCode.ERASED_PERSON: "it matches an erased person in {detail}",
    HoldCode.SUPERSEDED: "batch {detail} replaced it",
    HoldCode.PENDING_UPLOAD: "it was uploaded, and waits to be published or discarded",
    HoldCode.UNSPECIFIED: "{detail}",
}

# The text that earlier releases stored in place of codes. Frozen: never reword it along with HOLD_MESSAGES.
_LEGACY_PREFIXES = {
    "it was withdrawn": HoldCode.WITHDRAWN,
    "its run was rolled back": HoldCode.ROLLED_BACK,
    "it is quarantined, having failed: ": HoldCode.QUARANTINED,
    "its columns differ from the last file's: it ": HoldCode.COLUMNS_CHANGED,
    "as a snapshot it would delete ": HoldCode.EXCESS_DELETIONS,
}
# A detail may contain "; " too. Only these two causes ever followed another.
_LEGACY_SEPARATOR = re.compile(r"; (?=its columns differ from the last file's: it |as a snapshot it would delete )")


@dataclass(frozen=True, config=STORED_MODEL_CONFIG)
class HoldCause:
    code: Annotated[HoldCode, stored_as("code")]
    # Interpolated into the code's message: expectation titles, column names or counts.
    detail: Annotated[str, stored_as("detail")] = ""


class HoldReason(str):
    """The display text of a hold, which also carries its causes. Control flow reads `codes`, never the text."""

    causes: tuple[HoldCause, ...]

    @classmethod
    def from_causes(cls, causes: Iterable[HoldCause]) -> Self:
        causes = tuple(causes)
        reason = cls("; ".join(HOLD_MESSAGES[cause.code].format(detail=cause.detail) for cause in causes))
        reason.causes = causes
        return reason

    @classmethod
    def from_code(cls, code: HoldCode, detail: str = "") -> Self:
        return cls.from_causes([HoldCause(code, detail)])

    @property
    def codes(self) -> tuple[HoldCode, ...]:
        return tuple(cause.code for cause in self.causes)

    @property
    def allows_bulk_release(self) -> bool:
        return HoldCode.SUPERSEDED not in self.codes and HoldCode.PENDING_UPLOAD not in self.codes

    @property
    def needs_decision(self) -> bool:
        """False for a withdrawn or superseded batch, which only the list of batches shows."""
        return HoldCode.WITHDRAWN not in self.codes and HoldCode.SUPERSEDED not in self.codes


def describe_releasable_hold(batch_id: int, reason: HoldReason) -> Message:
    if HoldCode.PENDING_UPLOAD in reason.codes:
        return add_cli_hint(t"{reason}.", t"`linkr release {batch_id}` or `linkr discard {batch_id}` decides that.")
    if HoldCode.ERASED_PERSON in reason.codes:
        return add_cli_hint(
            t"{reason}.",
            t"`linkr status` shows how to keep that person erased; `linkr release {batch_id}` takes them in again.",
        )
    return add_cli_hint(t"{reason}.", t"`linkr release {batch_id}` takes it in.")


def combine_hold_reasons(reasons: Iterable[HoldReason | None]) -> HoldReason | None:
    """Concatenate the causes of `reasons`, or return None if there are none."""
    causes = [cause for reason in reasons if reason is not None for cause in reason.causes]
    return HoldReason.from_causes(causes) if causes else None


def encode_hold_reason(reason: HoldReason) -> str:
    return json.dumps([serialize_model(cause) for cause in reason.causes])


def decode_hold_reason(stored_text: str) -> HoldReason:
    """Decode the `reason` column: a JSON array of causes, or an earlier release's text."""
    if stored_text.startswith("["):
        return HoldReason.from_causes(deserialize_model(HoldCause, cause) for cause in json.loads(stored_text))
    return HoldReason.from_causes(map(_decode_legacy_cause, _LEGACY_SEPARATOR.split(stored_text)))


def _decode_legacy_cause(text: str) -> HoldCause:
    for prefix, code in _LEGACY_PREFIXES.items():
        if text.startswith(prefix):
            return HoldCause(code, text.removeprefix(prefix))
    return HoldCause(HoldCode.UNSPECIFIED, text)
