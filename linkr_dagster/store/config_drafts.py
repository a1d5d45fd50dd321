"""The files of users' unpublished configuration edits."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic.dataclasses import dataclass

from linkr_dagster.config.base import stored_as
from linkr_dagster.store.atomic_files import write_atomically
from linkr_dagster.store.layout import StorePath
from linkr_dagster.store.serialization import STORED_MODEL_CONFIG, deserialize_model, serialize_model
from linkr_dagster.store.store import Store


@dataclass(frozen=True, config=STORED_MODEL_CONFIG)
class StoredConfigDraft:
    kind: Annotated[str, stored_as("kind")]
    name: Annotated[str, stored_as("name")]
    text: Annotated[str, stored_as("text")]
    # The published text when the edit began. None for a new configuration.
    base_text: Annotated[str | None, stored_as("base")]


class ConfigDraftFiles:
    """One user's drafts. A `name` of None addresses the draft of a new configuration of `kind`."""

    def __init__(self, store: Store, user_name: str) -> None:
        user_digest = hashlib.sha256(user_name.encode()).hexdigest()[:16]
        self._directory = store.get_path(StorePath.CONFIG_DRAFTS) / user_digest

    def read_draft(self, kind: str, name: str | None) -> StoredConfigDraft | None:
        path = self._get_path(kind, name)
        return _read_draft_file(path) if path.exists() else None

    def write_draft(self, config_draft: StoredConfigDraft) -> None:
        name = None if config_draft.base_text is None else config_draft.name
        _write_draft_file(self._get_path(config_draft.kind, name), config_draft)

    def delete_draft(self, kind: str, name: str | None) -> None:
        self._get_path(kind, name).unlink(missing_ok=True)

    def delete_all_drafts(self) -> None:
        for path in list(self._directory.rglob("*.json")):
            path.unlink(missing_ok=True)

    def _get_path(self, kind: str, name: str | None) -> Path:
        return self._directory / (f"{kind}.json" if name is None else f"{kind}/{name}.json")


def copy_config_drafts(store: Store, kind: str, name: str, new_name: str) -> None:
    """Copy every user's draft of a configuration to `new_name`."""
    for path in store.get_path(StorePath.CONFIG_DRAFTS).glob(f"*/{kind}/{name}.json"):
        _write_draft_file(path.with_stem(new_name), replace(_read_draft_file(path), name=new_name))


def delete_config_drafts(store: Store, kind: str, name: str) -> None:
    """Delete every user's draft of a configuration, so that a later one with this `name` inherits none."""
    for path in store.get_path(StorePath.CONFIG_DRAFTS).glob(f"*/{kind}/{name}.json"):
        path.unlink(missing_ok=True)


def redact_config_drafts(store: Store, redact_text: Callable[[str], str]) -> None:
    """Apply `redact_text` to every user's drafts, and to the published text that each is based on."""
    rewrite_config_drafts(store, lambda _kind, _name, text: redact_text(text))


def rewrite_config_drafts(store: Store, rewrite_text: Callable[[str, str, str], str]) -> None:
    """Replace the text and the base text of every user's drafts with `rewrite_text(kind, name, text)`."""
    for path in store.get_path(StorePath.CONFIG_DRAFTS).rglob("*.json"):
        # Its user may publish or discard a draft meanwhile.
        with suppress(FileNotFoundError):
            config_draft = _read_draft_file(path)
            rewrite = partial(rewrite_text, config_draft.kind, config_draft.name)
            base_text = config_draft.base_text and rewrite(config_draft.base_text)
            rewritten_draft = replace(config_draft, text=rewrite(config_draft.text), base_text=base_text)
            if rewritten_draft != config_draft:
                _write_draft_file(path, rewritten_draft)


def _read_draft_file(path: Path) -> StoredConfigDraft:
    return deserialize_model(StoredConfigDraft, json.loads(path.read_bytes()))


def _write_draft_file(path: Path, config_draft: StoredConfigDraft) -> None:
    with write_atomically(path) as file:
        file.write(json.dumps(serialize_model(config_draft)).encode())
