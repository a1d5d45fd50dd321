"""The life cycle of a quick start. Nothing outside its directory changes until it is confirmed."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from linkr_dagster.administration.config_names import find_available_name
from linkr_dagster.administration.quick_start.changes import FileSettings, apply_settings
from linkr_dagster.administration.quick_start.inspection import (
    delete_file,
    get_file_path,
    inspect_file,
    resolve_columns,
)
from linkr_dagster.administration.quick_start.state import PendingFile, QuickStart
from linkr_dagster.administration.scaffold import render_initial_config
from linkr_dagster.administration.uploads import Upload, sanitize_file_name
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.sources import SourceConfig, sanitize_name
from linkr_dagster.errors import LinkrError
from linkr_dagster.store.atomic_files import write_atomically
from linkr_dagster.store.store import Store

IDLE_TIMEOUT_SECONDS = 3600
_STATE_FILE_NAME = "state.json"


class QuickStartNotFoundError(LinkrError):
    """The token names no quick start, or one of another owner."""


def create_quick_start(store: Store, owner: str, uploads: Sequence[Upload]) -> QuickStart:
    if not uploads:
        raise LinkrError("choose a file first.")
    names = [sanitize_file_name(name) for name, _ in uploads]
    files = [PendingFile(index=index, name=name, source="") for index, name in enumerate(names)]
    quick_start = QuickStart(token=secrets.token_hex(16), owner=owner, files=files)
    _assign_source_names(store, quick_start)
    directory = store.get_quick_start_directory(quick_start.token)
    directory.mkdir(mode=0o700)
    try:
        for file, (_, content) in zip(quick_start.files, uploads, strict=True):
            (path := get_file_path(directory, file)).parent.mkdir()
            with path.open("wb") as output:
                shutil.copyfileobj(content, output)
        quick_start.files = [inspect_file(directory, file) for file in quick_start.files]
        resolve_columns(directory, quick_start)
        _save_state(directory, quick_start)
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise
    return quick_start


@contextmanager
def open_quick_start(store: Store, owner: str, token: str) -> Iterator[QuickStart]:
    """Yield the quick start of `token`, with its lock held, and restart its idle timeout."""
    directory = store.get_quick_start_directory(token)
    _load_state(directory, owner)
    with store.lock_quick_start(token):
        # Loaded again, since the previous holder of the lock may have changed or deleted it.
        quick_start = _load_state(directory, owner)
        os.utime(directory)
        yield quick_start


def update_quick_start(
    store: Store, quick_start: QuickStart, name: str, settings: Mapping[int, FileSettings]
) -> QuickStart:
    """Apply `settings`, and delete each file that has no entry in it."""
    directory = store.get_quick_start_directory(quick_start.token)
    updated = apply_settings(directory, quick_start, settings)
    updated.name, updated.revision = name, quick_start.revision + 1
    _save_state(directory, updated)
    for file in quick_start.files:
        if file.index not in settings:
            delete_file(directory, file)
    return updated


def confirm_quick_start(store: Store, quick_start: QuickStart) -> tuple[str, list[str]]:
    """Make a source of each file and one matcher over them all, and return their names."""
    if unreadable_file := next((file for file in quick_start.files if file.error), None):
        raise LinkrError(t"{unreadable_file.name} cannot be read yet. Correct its options, or remove it.")
    directory = store.get_quick_start_directory(quick_start.token)
    with store.lock_config_files():
        # The names may have been taken since the upload.
        _assign_source_names(store, quick_start)
        sources = [file.source for file in quick_start.files]
        matcher_stem = sanitize_name(quick_start.name) if quick_start.name else sources[0]
        matcher = find_available_name(store, "matcher", matcher_stem, [])
        for file in quick_start.files:
            _write_config(store, "source", file.source, file.build_source_config())
            (inbox_directory := store.workspace.inbox / file.source).mkdir(parents=True, exist_ok=True)
            shutil.move(get_file_path(directory, file), inbox_directory / file.name)
        _write_config(store, "matcher", matcher, quick_start.build_matcher_config())
    delete_quick_start(store, quick_start)
    return matcher, sources


def delete_quick_start(store: Store, quick_start: QuickStart) -> None:
    shutil.rmtree(store.get_quick_start_directory(quick_start.token))


def _assign_source_names(store: Store, quick_start: QuickStart) -> None:
    names: list[str] = []
    for file in quick_start.files:
        file.source = find_available_name(store, "source", sanitize_name(Path(file.name).stem), names)
        names.append(file.source)


def _load_state(directory: Path, owner: str) -> QuickStart:
    try:
        quick_start = QuickStart.model_validate_json((directory / _STATE_FILE_NAME).read_bytes())
    except FileNotFoundError:
        quick_start = None
    if quick_start is None or not secrets.compare_digest(quick_start.owner, owner):
        raise QuickStartNotFoundError(
            "these files are no longer waiting: they were confirmed, cancelled or deleted. Upload them again if needed."
        )
    return quick_start


def _save_state(directory: Path, quick_start: QuickStart) -> None:
    # Unlike `write_atomically`, this cannot recreate a directory that an erasure has just deleted.
    temporary_path = directory / f"{_STATE_FILE_NAME}.tmp"
    temporary_path.write_text(quick_start.model_dump_json(), encoding="utf-8")
    temporary_path.replace(directory / _STATE_FILE_NAME)


def _write_config(store: Store, kind: str, name: str, config: SourceConfig | MatcherConfig) -> None:
    with write_atomically(store.workspace.find_config_path(KINDS[kind].directory, name)) as file:
        file.write(render_initial_config(name, config).encode())
