"""The top-level entries of a store's directory. Each needs an erasure policy in `store.maintenance.erasure`."""

from enum import StrEnum


class StorePath(StrEnum):
    STAGED = "staged"
    MATCHERS = "matchers"
    STANDARDIZED = "standardized"
    PROFILES = "profiles"
    TARGETS = "targets"
    CONFIG_DRAFTS = "drafts"
    # The prefix of a temporary directory.
    UPLOAD_PREFIX = "upload-"
    # SQLite appends -wal and -shm for its companion files.
    CATALOG = "catalog.db"
    STORE_ID = "id"
    # The key of the hashes of erased records. The first erasure creates it.
    ERASURE_SECRET = "erasure.key"
    # Present in a backup's store until that is first opened.
    BACKUP_MARKER = "backup"
    JOURNAL = "unfinished.json"
    CATALOG_LOCK = "catalog.lock"
    WRITER_LOCK = "writer.lock"
    CONFIG_LOCK = "settings.lock"
    INBOX_LOCK = "inbox.lock"
    CLEANUP_LOCK = "cleaning.lock"
