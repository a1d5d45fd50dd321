"""The files in a workspace's inbox."""

import hashlib
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

# Suffixes that editors, browsers and copy tools give to partially written files.
_TEMPORARY_SUFFIXES = {".tmp", ".part", ".partial", ".crdownload", ".filepart", ".swp"}
_SYSTEM_FILES = {"thumbs.db", "desktop.ini"}


def list_files(directory: Path) -> list[Path]:
    """List the files under `directory` recursively, in arrival order (by modification time)."""
    timestamped_paths = []
    for path in directory.rglob("*"):
        is_hidden = any(component.startswith((".", "~$")) for component in path.relative_to(directory).parts)
        if is_hidden or path.suffix.lower() in _TEMPORARY_SUFFIXES or path.name.lower() in _SYSTEM_FILES:
            continue
        with suppress(FileNotFoundError):
            if path.is_file():
                timestamped_paths.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(timestamped_paths)]


def list_unclaimed_files(inbox: Path, sources: Collection[str]) -> list[Path]:
    return [
        path for path in list_files(inbox) if path.parent == inbox or path.relative_to(inbox).parts[0] not in sources
    ]


def get_stat_signature(path: Path) -> str:
    """Return a string that changes whenever the content may have. A copy can preserve mtime, but not ctime."""
    file_stat = path.stat()
    return f"{file_stat.st_size}-{file_stat.st_mtime_ns}-{file_stat.st_ctime_ns}"


def compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def find_incomplete_files(paths: Collection[Path], quiet_seconds: float) -> set[Path]:
    """Return the `paths` that changed within `quiet_seconds`, or that a local process has open for writing."""
    if not paths:
        return set()
    import psutil

    paths_open_for_writing = {
        file.path
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
        if getattr(file, "mode", "r") != "r"
    }
    cutoff_time = time.time() - quiet_seconds
    return {
        path
        for path in paths
        if str(path.resolve()) in paths_open_for_writing or (quiet_seconds and path.stat().st_ctime > cutoff_time)
    }
