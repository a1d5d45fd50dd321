"""The files that commands exported into the workspace, which an erasure may delete while they are unedited."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from linkr_dagster.store import schema
from linkr_dagster.store.store import Store


def register_exports(store: Store, paths: Iterable[Path]) -> None:
    """Store the digest of each of `paths` that is within the workspace."""
    root = store.workspace.root.resolve()
    for path in map(Path.resolve, paths):
        if path.is_relative_to(root):
            relative_path, digest = path.relative_to(root).as_posix(), _compute_digest(path)
            with store.engine.begin() as connection:
                connection.execute(schema.exports.delete().filter_by(path=relative_path))
                connection.execute(schema.exports.insert().values(path=relative_path, digest=digest))


def delete_exports(store: Store, is_selected: Callable[[Path], bool]) -> list[Path]:
    """Delete the selected exports that still have their registered digest, and return their paths."""
    with store.engine.connect() as connection:
        rows = connection.execute(schema.exports.select().order_by(schema.exports.c.path)).all()
    deleted_paths = []
    for relative_path, digest in rows:
        path = store.workspace.root / relative_path
        if path.is_file() and _compute_digest(path) == digest:
            if not is_selected(path):
                continue
            path.unlink()
            deleted_paths.append(path)
        with store.engine.begin() as connection:
            connection.execute(schema.exports.delete().filter_by(path=relative_path, digest=digest))
    return deleted_paths


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
