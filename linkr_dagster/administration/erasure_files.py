"""Erased values in free text: redaction in drafts and logs, and a search of the workspace's other files."""

import hashlib
import html
import json
import re
import secrets
import sqlite3
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, quote_plus

import polars as pl

from linkr_dagster.config.workspace import DEFAULT_DATABASE, STORE_DIRECTORY_NAME, Workspace

# A shorter value, or a shorter number, occurs in unrelated text by chance.
MIN_DISTINCTIVE_LENGTH = 4
_MIN_NUMBER_LENGTH = 7
_CHUNK_CHARACTERS = 2**22


class ValueRedactor:
    """Finds `values` as whole words, ignoring case, also as YAML, JSON, HTML and URLs escape them."""

    def __init__(self, values: Iterable[str]) -> None:
        spellings = {
            spelling
            for value in map(str.strip, values)
            if len(value) >= (_MIN_NUMBER_LENGTH if value.replace(".", "").isdecimal() else MIN_DISTINCTIVE_LENGTH)
            for spelling in _list_spellings(value)
        }
        self._lowercase_spellings = [spelling.lower() for spelling in spellings]
        alternatives = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
        self._pattern = re.compile(rf"(?<!\w)(?:{alternatives})(?!\w)", re.IGNORECASE)
        self._salt = secrets.token_bytes(16)

    def has_value(self, text: str) -> bool:
        # Polars' Aho-Corasick search is much faster than the pattern, which then checks the word boundaries.
        has_substring = pl.Series([text.encode(errors="replace").decode().lower()]).str.contains_any(
            self._lowercase_spellings
        )
        return bool(has_substring.item() and self._pattern.search(text))

    def search_file(self, path: Path) -> bool:
        return any(map(self.has_value, _iter_text_chunks(path)))

    def redact_text(self, text: str) -> str:
        """Replace each value with a random token. Distinct values stay distinct, as the keys of a YAML mapping must."""
        return self._pattern.sub(
            lambda match: f"erased-{hashlib.blake2b(match[0].encode(), key=self._salt, digest_size=4).hexdigest()}",
            text,
        )

    def mask_bytes(self, content: bytes) -> bytes:
        """Replace each value in the UTF-8 `content` with asterisks, retaining the length in bytes."""
        text = content.decode(errors="surrogateescape")
        if not self.has_value(text):
            return content
        return self._pattern.sub(lambda match: "*" * len(match[0].encode()), text).encode(errors="surrogateescape")


def redact_logs(workspace: Workspace, redactor: ValueRedactor) -> None:
    """Mask the values in the servers' logs, in place, because a running server keeps its log open."""
    for path in _iter_files(workspace.dagster_home / "logs", set()):
        with suppress(FileNotFoundError), path.open("r+b") as file:
            while content := b"".join(file.readlines(_CHUNK_CHARACTERS)):
                if (masked_content := redactor.mask_bytes(content)) != content:
                    file.seek(-len(content), 1)
                    file.write(masked_content)


def vacuum_embedded_database(workspace: Workspace) -> list[str]:
    """Rewrite the embedded database, whose free pages retain deleted rows. Return a message if that fails."""
    path = workspace.root / DEFAULT_DATABASE
    if path.exists():
        try:
            with closing(sqlite3.connect(path, autocommit=True)) as connection:
                connection.execute("vacuum")
                connection.execute("pragma wal_checkpoint(truncate)")
        except sqlite3.DatabaseError as error:
            return [f"The free pages of {path} may hold it: {error}. Repeat the erasure when that is resolved."]
    return []


def find_files_with_values(workspace: Workspace, redactor: ValueRedactor) -> list[Path]:
    """Return the workspace's files that contain a value, except for the store, the logs and the sources' inboxes."""
    excluded_directories = {
        workspace.root / STORE_DIRECTORY_NAME,
        workspace.root / ".git",
        workspace.dagster_home,
        *(workspace.inbox / source for source in workspace.sources),
    }
    paths = []
    for path in _iter_files(workspace.root, excluded_directories):
        # The erasure is complete, and must not fail on a user's unreadable file.
        with suppress(OSError, zipfile.BadZipFile, pl.exceptions.PolarsError):
            if redactor.search_file(path):
                paths.append(path)
    return sorted(paths)


def _list_spellings(value: str) -> list[str]:
    return [
        value,
        value.replace("'", "''"),
        json.dumps(value)[1:-1],
        html.escape(value),
        quote(value),
        quote_plus(value),
    ]


def _iter_files(root: Path, excluded_directories: set[Path]) -> Iterator[Path]:
    """Yield the regular files below `root`, except for those of virtual environments."""
    for directory, directory_names, file_names in root.walk():
        if directory in excluded_directories or (directory != root and "pyvenv.cfg" in file_names):
            directory_names.clear()
        else:
            yield from (path for name in file_names if (path := directory / name).is_file(follow_symlinks=False))


def _iter_text_chunks(path: Path) -> Iterator[str]:
    if path.suffix.lower() == ".parquet":
        for rows in pl.read_parquet(path, glob=False).iter_slices():
            yield rows.write_ndjson()
    elif path.suffix.lower() == ".xlsx":
        with zipfile.ZipFile(path) as workbook:
            yield from (workbook.read(name).decode(errors="replace") for name in workbook.namelist())
    else:
        with path.open(encoding="utf-8", errors="replace") as file:
            while lines := file.readlines(_CHUNK_CHARACTERS):
                yield "".join(lines)
