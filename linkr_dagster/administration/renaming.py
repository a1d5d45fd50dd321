"""Renaming a configuration. Its YAML file moves last, and every earlier step is idempotent."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from linkr_dagster.administration.config_names import check_name_available
from linkr_dagster.config.connections import DEFAULT_CONNECTION
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.config.files.referrers import (
    find_config_path,
    load_raw_config,
    rewrite_references,
    rewrite_referrers,
)
from linkr_dagster.config.schemas import CHANGES
from linkr_dagster.config.targets import TargetConfig
from linkr_dagster.connectors.databases import open_database
from linkr_dagster.connectors.databases.owners import transfer_ownership
from linkr_dagster.connectors.databases.passwords import SECRETS_DIRECTORY, delete_password
from linkr_dagster.errors import LinkrError
from linkr_dagster.resolution.inputs import compute_settings_digest, gather_inputs
from linkr_dagster.resolution.republishing import recluster_and_publish, rescore_version
from linkr_dagster.store.atomic_files import write_atomically
from linkr_dagster.store.batches import format_created_label
from linkr_dagster.store.config_drafts import copy_config_drafts, delete_config_drafts, rewrite_config_drafts
from linkr_dagster.store.deliveries import DeliveryRepository, list_delivery_repositories
from linkr_dagster.store.holds import add_settings_hold, clear_settings_holds
from linkr_dagster.store.journal import PendingChange
from linkr_dagster.store.maintenance.deletion import delete_config_data, move_config_data
from linkr_dagster.store.maintenance.renaming import (
    build_renamed_versions,
    move_if_absent,
    rename_matcher,
    rename_source,
)
from linkr_dagster.store.standardized import StandardizedTables
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import Version
from linkr_dagster.transfers.delivery_outputs import get_table_owner_id, record_untracked_outputs


def plan_rename(store: Store, kind: str, old_name: str, new_name: str) -> PendingChange:
    """Validate the rename, delete stale data under `new_name`, and return the journal entry."""
    if (kind, old_name) == ("connection", DEFAULT_CONNECTION):
        raise LinkrError("the default connection is used wherever no other is named, so it keeps its name.")
    check_name_available(store, kind, new_name)
    rewrite_referrers(store.workspace, kind, old_name, new_name)
    held_matchers = [name for name in store.workspace.matchers if gather_inputs(store, name).settings_are_held]
    for target_name in store.workspace.targets:
        # An output must be recorded to follow the rename. `forget` reports a target for which this fails.
        with suppress(LinkrError):
            record_untracked_outputs(store, target_name)
    if kind == "target":
        # Done while planning, so that an unreachable database fails the rename before it starts.
        assign_table_owner(store, old_name, new_name)
    delete_name_data(store, kind, new_name)
    renamed_matchers = tuple(new_name if (kind, name) == ("matcher", old_name) else name for name in held_matchers)
    return PendingChange(
        operation="rename", kind=kind, name=old_name, new_name=new_name, held_matchers=renamed_matchers
    )


def apply_rename(store: Store, change: PendingChange) -> None:
    kind, old_name, new_name = change.kind, change.name, change.new_name
    if (path := find_config_path(store.workspace, kind, old_name)).exists():
        if step := {
            "source": _rename_source,
            "matcher": _rename_matcher,
            "suite": _rename_suite,
            "connection": _rename_password_file,
        }.get(kind):
            step(store, old_name, new_name)
        for deliveries in list_delivery_repositories(store):
            deliveries.rename_in_outputs(kind, old_name, new_name)
        move_config_data(store, kind, old_name, new_name)
        for referrer_path, text in rewrite_referrers(store.workspace, kind, old_name, new_name).items():
            write_text(referrer_path, text.encode())
        if kind == "source":
            write_text(path, replace_inbox_path(path.read_bytes(), old_name, new_name))
        store.accounts.copy_config_entries(kind, old_name, new_name)
        copy_config_drafts(store, kind, old_name, new_name)
        rewrite_config_drafts(store, partial(_rewrite_draft_text, change))
        path.rename(path.with_stem(new_name))
    delete_name_data(store, kind, old_name)
    store.workspace = load_workspace(store.workspace.root)
    for name in set(change.held_matchers) & set(store.workspace.matchers):
        # While a hold applies, the inputs carry the published settings instead of those in the YAML file.
        clear_settings_holds(store, name)
        add_settings_hold(store, name, compute_settings_digest(gather_inputs(store, name).resolved_config))


def delete_name_data(store: Store, kind: str, name: str) -> None:
    """Delete everything that a later configuration with this `name` would inherit."""
    if kind == "target":
        DeliveryRepository(store, name).archive_outputs()
    delete_config_data(store, kind, name)
    delete_config_drafts(store, kind, name)
    if kind == "connection":
        delete_password(store.workspace.root, name)
    store.accounts.delete_config_entries(kind, name)


def assign_table_owner(store: Store, name: str, new_owner: str) -> None:
    """Make `new_owner` the owner of the table that the target `name` created. Only its owner may replace a table."""
    if not DeliveryRepository(store, name).has_history():
        return
    target = load_raw_config(store.workspace, "target", name)
    if isinstance(target, TargetConfig) and target.database:
        get_owner = partial(get_table_owner_id, store)
        with open_database(store.workspace, target.database.connection) as database:
            transfer_ownership(database, target.database, get_owner(name), get_owner(new_owner))


def write_text(path: Path, content: bytes) -> None:
    with write_atomically(path) as file:
        file.write(content)


def replace_inbox_path(text: bytes, old_name: str, new_name: str) -> bytes:
    """Update the inbox path in the header comment of a generated source file."""
    return text.replace(f"inbox/{old_name}/".encode(), f"inbox/{new_name}/".encode())


def _rewrite_draft_text(change: PendingChange, draft_kind: str, draft_name: str, text: str) -> str:
    """Edit a draft's `text` as `change` edits the published file, so that the draft does not conflict with it."""
    if (draft_kind, draft_name) != (change.kind, change.new_name):
        return rewrite_references(text, draft_kind, change.kind, change.name, change.new_name)
    return replace_inbox_path(text.encode(), change.name, change.new_name).decode() if draft_kind == "source" else text


def _rename_matcher(store: Store, old_name: str, new_name: str) -> None:
    for batch in store.batches.list_batches():
        if not batch.stamp and batch.file.startswith(format_created_label(old_name)):
            store.batches.update_batch(
                batch, file=format_created_label(new_name) + batch.file.removeprefix(format_created_label(old_name))
            )
    rename_matcher(store, old_name, new_name)


def _rename_password_file(store: Store, old_name: str, new_name: str) -> None:
    move_if_absent(*(store.workspace.root / SECRETS_DIRECTORY / name for name in (old_name, new_name)))


def _rename_suite(store: Store, old_name: str, new_name: str) -> None:
    for batch in store.batches.list_batches():
        if batch.load and old_name in batch.load.checks:
            checks = {new_name if name == old_name else name: results for name, results in batch.load.checks.items()}
            store.batches.update_load(batch, replace(batch.load, checks=checks))


def _rename_source(store: Store, old_name: str, new_name: str) -> None:
    inbox_directory = store.workspace.inbox
    with store.lock_inbox_and_results():
        # Move the files first: under the old name and without their batches, they would be registered as new.
        for path in sorted((inbox_directory / old_name).glob("*")):
            (inbox_directory / new_name).mkdir(exist_ok=True)
            move_if_absent(path, inbox_directory / new_name / path.name)
        with suppress(OSError):
            (inbox_directory / old_name).rmdir()
        versions = {}
        for results in store.list_results():
            results.delete_checkpoint()
            versions[results.name] = _rescore_reordered(
                build_renamed_versions(results, old_name, new_name), old_name, new_name
            )
        rename_source(store, old_name, new_name, versions)
        for results in store.list_results():
            if (head := results.read_head()) and new_name in head.resolved_config.sources:
                # A new version number makes targets deliver the new name.
                if _is_reordered(head, old_name, new_name):
                    recluster_and_publish(results, head, head, "rename")
                else:
                    results.publish_version(head, head, "rename", CHANGES.to_frame())
    StandardizedTables(store).delete_source_tables([old_name])
    _rename_delivered_keys(store, old_name, new_name)


def _is_reordered(version: Version, old_name: str, new_name: str) -> bool:
    """Return whether the rename changes the sort order of sources, which orders pairs and breaks ties."""
    return any(min(old_name, new_name) < source < max(old_name, new_name) for source in version.resolved_config.sources)


def _rescore_reordered(versions: list[Version], old_name: str, new_name: str) -> list[Version]:
    """Rescore the `versions` whose source order changes. Those that share a pair table are rescored once."""
    rescored_tables, reordered_versions = {}, []
    for version in versions:
        if _is_reordered(version, old_name, new_name):
            if (segments := version.manifest.tables["scored_matches"]) not in rescored_tables:
                rescored_tables[segments] = rescore_version(version)["scored_matches"]
            version = replace(
                version.with_changes({"scored_matches": rescored_tables[segments]}), number=version.number
            )
        reordered_versions.append(version)
    return reordered_versions


def _rename_delivered_keys(store: Store, old_name: str, new_name: str) -> None:
    """Update the SOURCE:ID references of appending targets, which would otherwise append every record again."""
    for name in KINDS["target"].list_names(store.workspace.root):
        with suppress(LinkrError):
            target = load_raw_config(store.workspace, "target", name)
            if isinstance(target, TargetConfig) and target.mode == "append" and target.content in ("clusters", "links"):
                DeliveryRepository(store, name).rename_source(old_name, new_name)
