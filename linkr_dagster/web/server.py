"""The state that all requests to one running app share."""

import copy
import getpass
import secrets
import threading
from dataclasses import dataclass, field
from pathlib import Path

from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.store.accounts import User
from linkr_dagster.store.store import Store
from linkr_dagster.web.runs import JobRunner
from linkr_dagster.web.throttle import Throttle

LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class ServerSettings:
    host: str = LOOPBACK[0]
    # Additional hostnames to accept, besides the machine's hostname and IP addresses.
    names: tuple[str, ...] = ()
    dagster_url: str | None = None
    # Authenticates the single user of a workspace that has no accounts.
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24))

    @property
    def is_private(self) -> bool:
        return self.host in LOOPBACK and not self.names


class Server:
    def __init__(self, root: Path, serving: ServerSettings) -> None:
        self.serving = serving
        self._store = Store(load_workspace(root))
        self.root = self._store.workspace.root
        self._file_signatures: object = None
        self._reload_lock = threading.Lock()
        self.accounts = self._store.accounts
        self.runs = JobRunner(self.root)
        self.throttle = Throttle()

    @property
    def store(self) -> Store:
        """Return the store, with the workspace reloaded if its YAML changed. Earlier requests keep their instance."""
        root = self.root
        with self._reload_lock:
            file_signatures = [
                (path, stat_result.st_mtime_ns, stat_result.st_size)
                for pattern in ("assets/*/*.y*ml", "resources/*/*.y*ml", "resources/*.*")
                for path in root.glob(pattern)
                if path.exists() and (stat_result := path.stat())
            ]
            if file_signatures != self._file_signatures:
                self._store = copy.copy(self._store)
                self._store.workspace, self._file_signatures = load_workspace(root), file_signatures
            return self._store

    def authenticate_token(self, token: str) -> User | None:
        if user := self.accounts.get_session_user(token):
            return user
        is_valid_token = secrets.compare_digest(token.encode(errors="replace"), self.serving.token.encode())
        return (
            User(getpass.getuser(), True)
            if is_valid_token and self.serving.is_private and not self.accounts.has_users
            else None
        )
