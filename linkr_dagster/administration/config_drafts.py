"""A user's unpublished edits of configurations."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from linkr_dagster.config.connections import DEFAULT_CONNECTION, mask_secret_settings, mask_secret_text
from linkr_dagster.config.files import documents, editing
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.errors import LinkrError
from linkr_dagster.store.config_drafts import ConfigDraftFiles, StoredConfigDraft
from linkr_dagster.store.store import Store


@dataclass(frozen=True)
class ConfigDraft:
    kind: str
    name: str
    text: str
    # The published text when the edit began. None for a new configuration.
    base: str | None

    def get_path(self, workspace: Workspace) -> Path:
        return workspace.find_config_path(KINDS[self.kind].directory, self.name)

    def read_published_text(self, workspace: Workspace) -> str | None:
        """Return the currently published text, or None for a new configuration."""
        return None if self.base is None else read_config_text(workspace, self.kind, self.name)

    def has_conflict(self, workspace: Workspace) -> bool:
        return self.read_published_text(workspace) != self.base

    def with_settings(self, settings: Mapping[str, Any]) -> ConfigDraft:
        """Return a copy with `settings` applied. A value of None removes the setting."""
        if not editing.is_editable(self.text):
            raise LinkrError("this needs valid YAML without aliases.")
        values = editing.parse_values(self.text) | dict(settings)
        values = {name: value for name, value in values.items() if value is not None or name not in settings}
        return replace(self, text=editing.apply_edits(self.text, values))

    def with_columns(self, incoming_columns: list[str]) -> ConfigDraft:
        """Return a copy whose column mapping also includes the unmapped `incoming_columns`."""
        mapping = editing.parse_values(self.text).get("columns")
        mapping = mapping if isinstance(mapping, list) else []
        mapped_columns = [
            entry.get("column") or entry.get("name") if isinstance(entry, dict) else entry for entry in mapping
        ]
        return self.with_settings(
            {"columns": [*mapping, *(name for name in incoming_columns if name not in mapped_columns)]}
        )

    def merge_published_changes(self, workspace: Workspace) -> ConfigDraft:
        """Return a copy merged three-way with the changes published since `base`."""
        base, current_text = self.base or "", self.read_published_text(workspace) or ""
        if not all(map(editing.is_editable, (base, self.text, current_text))):
            return replace(self, base=current_text)
        values = editing.merge_edits(*map(editing.parse_values, (base, self.text, current_text)))
        return replace(self, text=editing.apply_edits(current_text, values), base=current_text)


class ConfigDraftRepository:
    """A user's drafts: one for each existing configuration, and one for a new configuration of each kind."""

    def __init__(self, store: Store, user: str) -> None:
        self._workspace = store.workspace
        self._files = ConfigDraftFiles(store, user)

    def open_draft(self, kind: str, name: str | None) -> ConfigDraft:
        if stored_draft := self._files.read_draft(kind, name):
            return ConfigDraft(stored_draft.kind, stored_draft.name, stored_draft.text, stored_draft.base_text)
        base = None if name is None else read_config_text(self._workspace, kind, name)
        return ConfigDraft(kind, name or "", base or "", base)

    def save_draft(self, config_draft: ConfigDraft) -> None:
        if config_draft.text == config_draft.base:
            self.discard_draft(config_draft)
        else:
            self._files.write_draft(
                StoredConfigDraft(config_draft.kind, config_draft.name, config_draft.text, config_draft.base)
            )

    def discard_draft(self, config_draft: ConfigDraft) -> None:
        self._files.delete_draft(config_draft.kind, None if config_draft.base is None else config_draft.name)


def read_config_text(workspace: Workspace, kind: str, name: str) -> str:
    path = workspace.find_config_path(KINDS[kind].directory, name)
    if path.exists():
        return mask_secrets(kind, path.read_text("utf-8-sig", "replace"))
    if (kind, name) == ("connection", DEFAULT_CONNECTION):
        return documents.render_yaml(workspace.get_connection(name).model_dump(exclude_defaults=True))
    raise LinkrError(t"the {kind} {name!r} has been deleted or renamed.")


def mask_secrets(kind: str, text: str) -> str:
    """Mask the passwords in the YAML `text` of a connection, so that they reach neither a page nor a draft."""
    if kind != "connection":
        return text
    if editing.is_editable(text):
        return editing.apply_edits(text, mask_secret_settings(editing.parse_values(text)))
    return mask_secret_text(text, "=|%3D|:")


def diff_lines(old_text: str, new_text: str) -> list[str]:
    """Return the lines of a unified diff, without its file headers and first hunk header."""
    return list(difflib.unified_diff(old_text.splitlines(), new_text.splitlines(), n=2, lineterm=""))[3:]
