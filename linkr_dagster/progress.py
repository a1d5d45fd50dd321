"""The structured events that a long-running command emits."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from linkr_dagster.errors import get_page_text

STEP_TITLES = {
    "read": "Fetching records",
    "staged": "Reading files",
    "profile": "Profiling",
    "standardized": "Standardizing",
    "model": "Learning the matcher",
    "candidate_pairs": "Finding candidate pairs",
    "scored_matches": "Scoring pairs",
    "clusters": "Grouping entities",
    "golden_records": "Building golden records",
    "delivered": "Delivering",
    "outputs": "Writing files",
}
# If this environment variable is set, a command writes each event to stderr as one JSON line, for its parent process.
EVENTS_VARIABLE = "LINKR_EVENTS"


class EventKind(StrEnum):
    # The value is a key of `STEP_TITLES`.
    STEP = "step"
    # The value is a Dagster run id.
    DAGSTER_RUN = "dagster_run"
    # For the remaining kinds, the value is text for display, which no program interprets.
    NOTICE = "notice"
    LOCK_WAIT = "lock_wait"
    ERROR = "error"


class ProgressEvent(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    kind: EventKind
    value: str


@dataclass(frozen=True)
class ProgressReporter:
    """Sends events to `listener`. Each method also serves as a `Callable[[str], None]` callback for a lower layer."""

    listener: Callable[[ProgressEvent], None] = lambda event: None

    def report_step(self, step: str) -> None:
        self._emit_event(EventKind.STEP, step)

    def report_dagster_run(self, run_id: str) -> None:
        self._emit_event(EventKind.DAGSTER_RUN, run_id)

    def report_notice(self, message: str) -> None:
        self._emit_event(EventKind.NOTICE, message)

    def report_lock_wait(self, message: str) -> None:
        self._emit_event(EventKind.LOCK_WAIT, message)

    def report_error(self, message: str) -> None:
        """Only the web app listens for errors, so the event omits references to the CLI."""
        self._emit_event(EventKind.ERROR, get_page_text(message))

    def _emit_event(self, kind: EventKind, value: str) -> None:
        # An undecodable file name contains lone surrogates, which JSON in UTF-8 cannot represent.
        self.listener(ProgressEvent(kind=kind, value=value.encode(errors="backslashreplace").decode()))
