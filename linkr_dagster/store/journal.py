"""The write-ahead journal of a rename, deletion or key change. It survives a crash, so that a retry can finish."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict

from linkr_dagster.config.base import stored_as
from linkr_dagster.config.workspace import MATCHERS, SOURCES, Workspace
from linkr_dagster.errors import LinkrError, Message, mark_admin_only, mark_cli_only
from linkr_dagster.store.atomic_files import write_atomically
from linkr_dagster.store.layout import StorePath
from linkr_dagster.store.serialization import STORED_MODEL_CONFIG


class PendingChange(BaseModel):
    model_config = STORED_MODEL_CONFIG | ConfigDict(extra="forbid", frozen=True)

    operation: Annotated[Literal["rename", "remove", "rekey"], stored_as("verb")]
    kind: Annotated[str, stored_as("kind")]
    name: Annotated[str, stored_as("name")]
    new_name: Annotated[str, stored_as("new")] = ""
    key: Annotated[tuple[str, ...], stored_as("key")] = ()
    # The matchers whose settings a rollback has put on hold, by their names after the change.
    held_matchers: Annotated[tuple[str, ...], stored_as("held")] = ()

    def is_same_request(self, other: PendingChange) -> bool:
        """Compare the fields that the user specified, ignoring those that planning added."""
        return (self.operation, self.kind, self.name, self.new_name, self.key) == (
            other.operation,
            other.kind,
            other.name,
            other.new_name,
            other.key,
        )

    @property
    def recovery_message(self) -> Message:
        operation = {"rename": "Renaming", "remove": "Deleting", "rekey": "Changing the key of"}[self.operation]
        retry_hint = "" if self.operation == "rekey" else mark_cli_only(t", or repeat `linkr {self.operation}`")
        subject = mark_admin_only(t"the {self.kind} {self.name!r}", t"a {self.kind}")
        return Message.from_template(
            t"{operation} {subject} was interrupted. Finish that on its Manage tab{retry_hint}."
        )


def read_journal(store_directory: Path) -> PendingChange | None:
    try:
        return PendingChange.model_validate_json((store_directory / StorePath.JOURNAL).read_bytes())
    except FileNotFoundError:
        return None


def write_journal(store_directory: Path, change: PendingChange) -> None:
    with write_atomically(store_directory / StorePath.JOURNAL) as file:
        file.write(change.model_dump_json().encode())


def clear_journal(store_directory: Path) -> None:
    (store_directory / StorePath.JOURNAL).unlink()


def check_no_pending_change(workspace: Workspace, store_directory: Path) -> None:
    """Raise if a change is pending, or if `workspace` was loaded before one.

    A run that looked up a source by its former name would delete all its records.
    """
    if change := read_journal(store_directory):
        raise LinkrError(change.recovery_message)
    for config_directory, names in ((SOURCES, workspace.sources), (MATCHERS, workspace.matchers)):
        for name in names:
            if not workspace.find_config_path(config_directory, name).exists():
                subject = mark_admin_only(t"{name!r}", t"a configuration")
                raise LinkrError(t"{subject} was renamed or deleted after this work began. Start it again.")
