"""Renaming, deleting and cloning configurations. A change that a crash interrupted is finished before the next."""

import copy
from collections.abc import Callable, Sequence
from pathlib import PurePath

from linkr_dagster.administration.config_drafts import ConfigDraft, read_config_text
from linkr_dagster.administration.config_names import check_name_available
from linkr_dagster.administration.config_publishing import publish_draft
from linkr_dagster.administration.deletion import apply_key_change, apply_removal, check_new_key, plan_removal
from linkr_dagster.administration.permissions import Author
from linkr_dagster.administration.renaming import (
    apply_rename,
    delete_name_data,
    plan_rename,
    replace_inbox_path,
)
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.config.sources import sanitize_name
from linkr_dagster.config.targets import TargetConfig
from linkr_dagster.errors import LinkrError, describe_unknown_config, describe_unknown_name
from linkr_dagster.ingestion.arrivals import list_waiting_batches
from linkr_dagster.ingestion.staging import stage_batch
from linkr_dagster.store.journal import PendingChange
from linkr_dagster.store.maintenance.deletion import has_entries
from linkr_dagster.store.store import Store

type WaitCallback = Callable[[str], None]
_CHANGE_HANDLERS = {"rename": apply_rename, "remove": apply_removal, "rekey": apply_key_change}


def rename_config(
    store: Store, kind: str, old_name: str, new_name: str, on_wait: WaitCallback = lambda message: None
) -> None:
    """Rename a configuration in the files that reference it and in the store, retaining ids, decisions and history."""

    def plan_change(store: Store) -> PendingChange:
        check_exists(store, kind, old_name)
        return plan_rename(store, kind, old_name, new_name)

    _execute_change(
        store, PendingChange(operation="rename", kind=kind, name=old_name, new_name=new_name), plan_change, on_wait
    )


def remove_config(store: Store, kind: str, name: str, on_wait: WaitCallback = lambda message: None) -> None:
    """Delete a configuration and its data in the store, even if its YAML file was deleted by hand."""

    def plan_change(store: Store) -> PendingChange:
        check_exists(store, kind, name, allow_orphaned=True)
        return plan_removal(store, kind, name)

    _execute_change(store, PendingChange(operation="remove", kind=kind, name=name), plan_change, on_wait)


def change_key(store: Store, name: str, key: Sequence[str], on_wait: WaitCallback = lambda message: None) -> None:
    """Discard a source's entity ids and decisions, and stage its files again under `key`."""
    requested_change = PendingChange(operation="rekey", kind="source", name=name, key=tuple(key))

    def plan_change(store: Store) -> PendingChange:
        check_new_key(store, name, key)
        return requested_change

    _execute_change(store, requested_change, plan_change, on_wait)


def finish_pending_change(store: Store, on_wait: WaitCallback = lambda message: None) -> PendingChange | None:
    """Apply and return the journal's pending change, if there is one."""
    with store.lock_writer(on_wait, allow_pending_change=True):
        change = store.apply_pending_change(
            lambda pending: _CHANGE_HANDLERS[pending.operation](_reload_workspace(store), pending)
        )
        if change and change.operation == "rekey":
            reloaded_store = _reload_workspace(store)
            for batch in list_waiting_batches(reloaded_store, change.name):
                stage_batch(reloaded_store, batch.id)
        return change


def clone_config(store: Store, kind: str, name: str, new_name: str, author: Author) -> None:
    """Copy the settings, without records, results or passwords. `author` must be permitted to use each setting."""
    check_name_available(store, kind, new_name)
    text = replace_inbox_path(read_config_text(store.workspace, kind, name).encode(), name, new_name).decode()
    config_draft = ConfigDraft(kind, new_name, text, None)
    if kind == "target":
        config_draft = config_draft.with_settings(_derive_clone_settings(store.workspace.get_target(name), new_name))
    delete_name_data(store, kind, new_name)
    publish_draft(store, config_draft, author)


def check_exists(store: Store, kind: str, name: str, *, allow_orphaned: bool = False) -> None:
    if kind not in KINDS:
        raise LinkrError(describe_unknown_name("kind", kind, KINDS))
    known_names = KINDS[kind].list_names(store.workspace.root)
    if name not in known_names and not (
        allow_orphaned and name == sanitize_name(name) and has_entries(store, kind, name)
    ):
        raise LinkrError(describe_unknown_config(kind, name, known_names))


def _execute_change(
    store: Store, requested_change: PendingChange, plan_change: Callable[[Store], PendingChange], on_wait: WaitCallback
) -> None:
    with store.lock_writer(on_wait, allow_pending_change=True):
        resumed_change = finish_pending_change(store)
        if resumed_change is None or not resumed_change.is_same_request(requested_change):
            store.record_pending_change(plan_change(_reload_workspace(store)))
            finish_pending_change(store)


def _reload_workspace(store: Store) -> Store:
    store = copy.copy(store)
    store.workspace = load_workspace(store.workspace.root)
    return store


def _derive_clone_settings(target: TargetConfig, name: str) -> dict[str, object]:
    """Return the settings that make a cloned target inactive and give it its own destination, as each must have."""
    if target.database:
        table = f"{target.database.table}_{name.replace('-', '_')}"
        return {"active": False, "database": target.database.model_dump(exclude_unset=True) | {"table": table}}
    file = PurePath(str(target.file))
    return {"active": False, "file": file.with_stem(f"{file.stem}-{name}").as_posix()}
