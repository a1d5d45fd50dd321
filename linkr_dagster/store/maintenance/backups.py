"""A consistent copy of a workspace, made while it is in use. The copy is itself a workspace."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from linkr_dagster.config.workspace import DEFAULT_DATABASE
from linkr_dagster.errors import LinkrError
from linkr_dagster.store.catalog import copy_catalog
from linkr_dagster.store.maintenance.garbage_collection import get_cleanup_lock
from linkr_dagster.store.store import Store

_CONFIG_PATHS = (
    "assets",
    "resources",
    "workspace.yaml",
    "dagster_home/dagster.yaml",
    ".gitignore",
    "database/.gitignore",
)
# Files that are rebuilt on demand or belong to work in progress, and the catalog, which is copied separately.
_find_excluded_names = shutil.ignore_patterns(
    "indexes", "*.lock", "lock", "*.partial", "*.draft.json", "upload-*", "catalog.db*", "__pycache__"
)


def create_backup(store: Store, output_directory: Path) -> int:
    """Copy the workspace to `output_directory`, which appears atomically, and return its size in bytes."""
    root = store.workspace.root
    if output_directory.exists():
        raise LinkrError(t"{output_directory} exists already, and a backup overwrites nothing.")
    store.workspace.check_output_path(output_directory)
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory.parent, prefix=".linkr-") as temporary_directory:
        (backup_root := Path(temporary_directory, "copy")).mkdir(mode=0o700)
        for name in _CONFIG_PATHS:
            _copy_tree(root / name, backup_root / name)
        (backup_root / store.directory.name).mkdir()
        # Copy the catalog first: files are written before it references them, and only cleanup deletes them.
        with get_cleanup_lock(store.directory):
            copy_catalog(store.engine, backup_root / store.directory.name)
            _copy_tree(store.directory, backup_root / store.directory.name)
        if (root / DEFAULT_DATABASE).exists():
            with (
                closing(sqlite3.connect(root / DEFAULT_DATABASE)) as source_database,
                closing(sqlite3.connect(backup_root / DEFAULT_DATABASE)) as backup_database,
            ):
                source_database.backup(backup_database)
        (backup_root / "inbox").mkdir()
        (backup_root / "assets").mkdir(exist_ok=True)
        if hasattr(os, "sync"):
            os.sync()
        backup_root.rename(output_directory)
    return sum(path.stat().st_size for path in output_directory.rglob("*") if path.is_file())


def _copy_tree(source_path: Path, target_path: Path) -> None:
    """Copy recursively. A file that vanishes meanwhile was a run's temporary file, which no version references."""
    try:
        if source_path.is_dir():
            names = [path.name for path in source_path.iterdir()]
            target_path.mkdir(parents=True, exist_ok=True)
            shutil.copymode(source_path, target_path)
            for name in set(names) - _find_excluded_names(source_path, names):
                _copy_tree(source_path / name, target_path / name)
        elif source_path.exists():
            target_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source_path, target_path)
    except FileNotFoundError:
        if source_path.exists():
            raise
