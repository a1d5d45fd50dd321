"""Password storage: an environment variable, or a file that only its owner can read."""

import os
import tempfile
from pathlib import Path

from linkr_dagster.config.connections import ConnectionConfig
from linkr_dagster.errors import LinkrError

SECRETS_DIRECTORY = Path("resources", "secrets")


def find_password(root: Path, name: str, config: ConnectionConfig) -> str | None:
    if config.password_env:
        if config.password_env not in os.environ:
            raise LinkrError(t"connection {name!r}: the environment variable that password_env names is not set.")
        return os.environ[config.password_env]
    path = root / SECRETS_DIRECTORY / name
    if not path.is_file():
        return None
    try:
        if os.name == "posix" and path.stat().st_mode & 0o077:
            raise LinkrError(t"{path} holds a password and is open to other users. Restrict it with chmod 600.")
        return path.read_text(encoding="utf-8").removesuffix("\n")
    except OSError, UnicodeError:
        pass
    raise LinkrError(t"{path} cannot be read as UTF-8 text by this user.")


def save_password(root: Path, name: str, password: str) -> None:
    directory = create_gitignored_directory(root / SECRETS_DIRECTORY, 0o700)
    file_descriptor, temporary_path = tempfile.mkstemp(dir=directory, prefix=".")
    with os.fdopen(file_descriptor, "w", encoding="utf-8") as file:
        file.write(f"{password}\n")
    Path(temporary_path).replace(directory / name)


def delete_password(root: Path, name: str) -> None:
    (root / SECRETS_DIRECTORY / name).unlink(missing_ok=True)


def create_gitignored_directory(directory: Path, mode: int = 0o777) -> Path:
    directory.mkdir(mode, parents=True, exist_ok=True)
    if not (directory / ".gitignore").exists():
        (directory / ".gitignore").write_text("*\n")
    return directory
