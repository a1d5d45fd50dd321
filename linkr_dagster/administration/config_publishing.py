"""Validating a config draft with the workspace's loader, and publishing it as the YAML file."""

import copy
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from linkr_dagster.administration.config_drafts import ConfigDraft, ConfigDraftRepository, read_config_text
from linkr_dagster.administration.config_names import check_name_available
from linkr_dagster.administration.config_validation import check_config
from linkr_dagster.administration.connections import add_connection, check_password_retained
from linkr_dagster.administration.permissions import Author, find_forbidden_settings
from linkr_dagster.config.files import documents, editing
from linkr_dagster.config.files.dependencies import ConfigReference, list_dependents
from linkr_dagster.config.files.json_schemas import SCHEMA_DIRECTORY, format_modeline
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.config.files.referrers import find_config_path
from linkr_dagster.config.workspace import FUNCTIONS, Workspace
from linkr_dagster.errors import ConfigErrorDetails, LinkrError, Message
from linkr_dagster.store.atomic_files import write_atomically
from linkr_dagster.store.config_drafts import delete_config_drafts
from linkr_dagster.store.store import Store


class ConfigDraftError(LinkrError):
    """An error in a config draft. Its text omits the draft's path and `details.line`, which the editor shows."""

    def __init__(self, details: ConfigErrorDetails) -> None:
        super().__init__(t"{details.setting}: {details.reason}" if details.setting else details.reason)
        self.details = details


class InvalidNameError(LinkrError):
    pass


class ForbiddenSettingError(ConfigDraftError):
    pass


class EditConflictError(LinkrError):
    pass


def preview_draft(store: Store, config_draft: ConfigDraft, author: Author, *, check_data: bool) -> Store:
    """Return the store as it would be with `config_draft` published. Raise if that is invalid or not permitted."""
    if config_draft.kind == "connection" and not author.user.is_admin:
        raise ForbiddenSettingError(
            ConfigErrorDetails(Message.from_template(t"only an administrator may change a connection"))
        )
    if config_draft.base is None:
        _check_name(store, config_draft)
    root = store.workspace.root
    with tempfile.TemporaryDirectory() as temporary_directory:
        trial_root = Path(temporary_directory).resolve()
        _copy_config_files(root, trial_root)
        existing_errors = load_workspace(trial_root).problems
        path = trial_root / config_draft.get_path(store.workspace).relative_to(root)
        path.write_text(config_draft.text, "utf-8")
        try:
            editing.parse_values(config_draft.text)
            config = documents.load_config(path, KINDS[config_draft.kind].model)
            for location, message in find_forbidden_settings(
                author, config, config_draft.read_published_text(store.workspace), store.workspace
            ):
                located_error = documents.make_located_error(path, location, message)
                raise ForbiddenSettingError(_get_draft_error_details(located_error, path, trial_root, root))
            workspace = load_workspace(trial_root)
            _check_new_errors(workspace, path, existing_errors, author)
            preview_store = copy.copy(store)
            problems = {
                root / config_path.relative_to(trial_root): _replace_root(text, trial_root, root)
                for config_path, text in workspace.problems.items()
            }
            preview_store.workspace = replace(workspace, root=root, problems=problems)
            reference = ConfigReference(config_draft.kind, config_draft.name)
            check_config(preview_store, reference, path, check_data=check_data)
            if check_data and config_draft.base is not None:
                _check_dependents(store, preview_store, reference, author)
        except ForbiddenSettingError:
            raise
        except LinkrError as error:
            raise ConfigDraftError(_get_draft_error_details(error, path, trial_root, root)) from None
    return preview_store


def publish_draft(
    store: Store, config_draft: ConfigDraft, author: Author, password: str | None = None, *, check_data: bool = True
) -> None:
    """Validate `config_draft` and write its file. `password` is a connection's new password."""
    workspace = store.workspace
    with store.lock_config_files():
        if config_draft.has_conflict(workspace):
            raise EditConflictError("someone else has changed these settings since you began. Nothing was published.")
        updated_workspace = preview_draft(store, config_draft, author, check_data=check_data).workspace
        text = config_draft.text
        if config_draft.base is None and "$schema" not in text and (workspace.root / SCHEMA_DIRECTORY).is_dir():
            text = f"# {format_modeline(config_draft.kind)}\n{text}"
        if config_draft.kind == "connection":
            config = updated_workspace.get_connection(config_draft.name)
            if password is None:
                check_password_retained(workspace, config_draft.name, config)
            add_connection(workspace, config_draft.name, config, password, replace=True, test=False, text=text)
        else:
            with write_atomically(config_draft.get_path(workspace)) as file:
                file.write(text.encode())
        if config_draft.base is None:
            store.accounts.claim_ownership(config_draft.kind, config_draft.name, author.user)
            delete_config_drafts(store, config_draft.kind, config_draft.name)
        if config_draft.kind == "source" and not updated_workspace.get_source(config_draft.name).is_pulled:
            (workspace.inbox / config_draft.name).mkdir(parents=True, exist_ok=True)
        ConfigDraftRepository(store, author.user.name).discard_draft(config_draft)


def publish_setting(store: Store, kind: str, name: str, author: Author, **settings: object) -> None:
    """Publish only `settings`, which must name no column. An existing draft of `author` is retained."""
    config_drafts, text = ConfigDraftRepository(store, author.user.name), read_config_text(store.workspace, kind, name)
    existing_draft = config_drafts.open_draft(kind, name)
    publish_draft(store, ConfigDraft(kind, name, text, text).with_settings(settings), author, check_data=False)
    config_drafts.save_draft(existing_draft)


def _get_draft_error_details(error: LinkrError, draft_path: Path, *roots: Path) -> ConfigErrorDetails:
    """Return the details of `error`, with paths relative to `roots`. An error in another file has only a reason."""
    details = error.message.config_error
    if details is None or details.path not in (draft_path, None):
        details = ConfigErrorDetails(error.message)
    reason = details.reason
    for root in roots:
        reason = _replace_root(reason, root, None)
    return replace(details, reason=reason, path=None)


def _check_name(store: Store, config_draft: ConfigDraft) -> None:
    try:
        check_name_available(store, config_draft.kind, config_draft.name)
    except LinkrError as error:
        raise InvalidNameError(str(error)) from None


def _copy_config_files(root: Path, trial_root: Path) -> None:
    for kind in KINDS.values():
        (trial_root / kind.directory).mkdir(parents=True)
    config_paths = [path for kind in KINDS.values() for path in (root / kind.directory).glob("[!.]*.y*ml")]
    for path in (*config_paths, root / FUNCTIONS, *root.glob("resources/*.yaml")):
        if path.is_file():
            shutil.copyfile(path, trial_root / path.relative_to(root))


def _check_new_errors(
    workspace: Workspace, draft_path: Path, existing_errors: Mapping[Path, str], author: Author
) -> None:
    if draft_path in workspace.problems:
        raise LinkrError(workspace.problems[draft_path])
    for kind in KINDS.values():
        for path, message in workspace.problems.items():
            if path not in existing_errors and path.parent == workspace.root / kind.directory:
                _raise_broken_dependent(ConfigReference(kind.name, path.stem), message, author)


def _check_dependents(store: Store, preview_store: Store, reference: ConfigReference, author: Author) -> None:
    """Raise if a configuration that reads the columns of `reference` passes its checks only without the draft."""
    if reference.kind not in ("source", "standardization"):
        return
    for dependent in list_dependents(preview_store.workspace, reference):
        if (error := _find_error(preview_store, dependent)) and not _find_error(store, dependent):
            _raise_broken_dependent(dependent, error.message, author)


def _find_error(store: Store, reference: ConfigReference) -> LinkrError | None:
    try:
        check_config(store, reference, find_config_path(store.workspace, *reference))
    except LinkrError as error:
        return error
    return None


def _raise_broken_dependent(dependent: ConfigReference, message: str, author: Author) -> NoReturn:
    if author.can("view", *dependent):
        raise LinkrError(t"this would break the {dependent.kind} {dependent.name!r}: {message}")
    raise LinkrError(t"this would break a {dependent.kind} that is not shared with you")


def _replace_root(message: str, old_root: Path, new_root: Path | None) -> Message:
    return Message.from_template(message).replace_text(f"{old_root}{os.sep}", f"{new_root}{os.sep}" if new_root else "")
