"""The offset that separates the entity ids of a restored backup from those of the original and of other restores."""

import hashlib
from pathlib import Path

from linkr_dagster.store.layout import StorePath

# An empty file beside the matchers' directories. Only its metadata is used.
_STAMP_NAME = ".restored"
# 2025-01-01. Seconds from then fit the nine digits of an id's first number until 2056.
_EPOCH_SECONDS = 1_735_689_600
# Leaves as many row numbers within the nine digits of an id's second number.
_MAX_ROW_OFFSET = 500_000_000


def stamp_if_restored(store_directory: Path) -> None:
    """Create the stamp if the store is a backup. Call before opening the catalog, which deletes the backup marker."""
    if (store_directory / StorePath.BACKUP_MARKER).exists():
        (store_directory / StorePath.MATCHERS).mkdir(exist_ok=True)
        (store_directory / StorePath.MATCHERS / _STAMP_NAME).touch()


def read_id_offset(matcher_directory: Path) -> int:
    """Return the number to add to each new entity id, which is 0 in a store that was never restored.

    It derives from the stamp's inode and change time, which no copy preserves, so a backup that was opened before it
    was copied still yields distinct offsets. The time makes later ids larger than earlier ones, and the hash separates
    two restores whose ranges of first numbers overlap.
    """
    try:
        status = matcher_directory.with_name(_STAMP_NAME).stat()
    except FileNotFoundError:
        return 0
    digest = hashlib.sha256(f"{status.st_ino} {status.st_ctime_ns}".encode()).digest()
    return max(int(status.st_ctime) - _EPOCH_SECONDS, 0) << 32 | int.from_bytes(digest) % _MAX_ROW_OFFSET
