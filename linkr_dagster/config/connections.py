"""Database connections, and references to their tables and queries."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from linkr_dagster.config.base import Name, Settings
from linkr_dagster.errors import Message, describe_missing_setting, mark_cli_only

# An embedded SQLite database that every workspace has, unless a file of this name replaces it.
DEFAULT_CONNECTION = "default"

# The settings that each kind accepts, in addition to `password_env`, which all but SQLite accept.
_ALLOWED_SETTINGS = {
    "postgresql": {"host", "port", "database", "user", "options"},
    "sqlserver": {"host", "port", "database", "user", "options", "driver", "windows_authentication"},
    "h2": {"host", "port", "database", "user", "options", "driver"},
    "odbc": {"host", "port", "database", "user", "options", "driver", "dsn"},
    "sqlite": {"database"},
    "url": {"url"},
}
_REQUIRED_SETTING = {
    "sqlserver": "host",
    "url": "url",
    "postgresql": "database",
    "h2": "database",
    "sqlite": "database",
}
_SECRET_NAME_PATTERN = r"(password|passwd|pwd|secret|token)"
_INLINE_SECRET = re.compile(rf"{_SECRET_NAME_PATTERN}\s*(=|%3D)|://[^/:]*:.+@", re.IGNORECASE)
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*")
# Validation rejects the mask wherever it rejects the secret, so a masked setting cannot be published.
_SECRET_MASK = "***"


class ConnectionConfig(Settings):
    model_config = ConfigDict(hide_input_in_errors=True)

    description: str = Field("", description="What it is for, in your own words.")
    kind: Literal["postgresql", "sqlserver", "h2", "odbc", "sqlite", "url"] = Field(description="The kind of database.")
    host: str | None = Field(None, description="The server's name or address.")
    port: int | None = Field(None, ge=1, le=65535, description="By default, the usual one of its kind.")
    database: str | None = Field(None, description="Its name on a server, or the path of a SQLite or H2 file.")
    user: str | None = Field(None, description="The name to log in with.")
    password_env: str | None = Field(None, description="The environment variable that holds the password.")
    windows_authentication: bool = Field(False, description="Log in to SQL Server as the user who runs LinkR.")
    dsn: str | None = Field(None, description="An ODBC data source name.")
    driver: str | None = Field(None, description="The name of an ODBC driver, or the path of H2's jar.")
    url: str | None = Field(None, description="A SQLAlchemy URL without its password, for the kind `url`.")
    options: dict[str, str | bool] = Field({}, description="Further settings for the driver, such as sslmode.")

    @property
    def uses_saved_password(self) -> bool:
        return not (self.password_env or self.kind == "sqlite" or self.windows_authentication)

    @model_validator(mode="before")
    @classmethod
    def _reject_inline_password(cls, raw_settings: Any) -> Any:
        if isinstance(raw_settings, Mapping) and _contains_secret(raw_settings):
            cli_hint = mark_cli_only(t", or `linkr connection add`")
            raise ValueError(Message.from_template(t"a password does not belong in YAML. Use password_env{cli_hint}"))
        return raw_settings

    @model_validator(mode="after")
    def _check_settings_for_kind(self) -> Self:
        configured = {name for name, value in self if value} - {"kind", "description"}
        allowed = _ALLOWED_SETTINGS[self.kind] | (set() if self.kind == "sqlite" else {"password_env"})
        if unsupported := sorted(configured - allowed):
            raise ValueError(f"a connection of kind {self.kind} has no setting {unsupported[0]!r}")
        if self.kind in _REQUIRED_SETTING and _REQUIRED_SETTING[self.kind] not in configured:
            raise ValueError(describe_missing_setting(_REQUIRED_SETTING[self.kind]))
        if self.kind == "odbc" and bool(self.dsn) == bool(self.driver):
            raise ValueError("give exactly one of dsn and driver")
        if self.kind == "sqlserver" and self.windows_authentication == bool(self.user):
            raise ValueError("give exactly one of user and windows_authentication")
        if self.kind == "h2" and ";" in f"{self.host}{self.database}":
            raise ValueError("H2's settings go under options, not after a semicolon")
        if self.password_env and not _VARIABLE_NAME.fullmatch(self.password_env):
            raise ValueError("password_env is the name of an environment variable, not the password")
        if not all(re.fullmatch(r"[\w .-]+", name) for name in self.options):
            raise ValueError("the name of an option may hold only letters, digits, spaces, _, . and -")
        return self


def _contains_secret(settings: Mapping[Any, Any]) -> bool:
    return any(
        re.search(rf"{_SECRET_NAME_PATTERN}$", str(name), re.IGNORECASE)
        or (_contains_secret(value) if isinstance(value, Mapping) else _INLINE_SECRET.search(str(value)))
        for name, value in settings.items()
    )


def mask_secret_settings(value: Any, name: str = "") -> Any:
    """Return the unvalidated `value` of the setting `name`, with every password in it masked."""
    if isinstance(value, Mapping):
        return {key: mask_secret_settings(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [mask_secret_settings(item, name) for item in value]
    is_invalid_variable = name == "password_env" and not _VARIABLE_NAME.fullmatch(str(value))
    if value and (is_invalid_variable or re.search(rf"{_SECRET_NAME_PATTERN}$", name, re.IGNORECASE)):
        return _SECRET_MASK
    return mask_secret_text(value, "=|%3D") if isinstance(value, str) else value


def mask_secret_text(text: str, separator_pattern: str) -> str:
    """Mask the password of a URL, and the rest of each line after a secret's name and `separator_pattern`."""
    text = re.sub(r"(://[^/:\n]*:).+@", rf"\1{_SECRET_MASK}@", text)
    return re.sub(rf"(?i)({_SECRET_NAME_PATTERN}\s*(?:{separator_pattern}) *).+", rf"\1{_SECRET_MASK}", text)


class Selection(Settings):
    """What to read: a table or view, or a query."""

    connection: Name = Field(DEFAULT_CONNECTION, description="The connection to its database.")
    namespace: str | None = Field(None, description="The table's schema. By default, the connection's.")
    table: str | None = Field(None, description="A table or a view.")
    query: str | None = Field(None, description="A SELECT statement, in place of a table.")

    @model_validator(mode="after")
    def _require_table_or_query(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give exactly one of table and query")
        return self


class Destination(Settings):
    """A table to write."""

    connection: Name = Field(DEFAULT_CONNECTION, description="The connection to its database.")
    namespace: str | None = Field(None, description="The table's schema. By default, the connection's.")
    table: str = Field(min_length=1, description="The table to write. It is made if it is missing.")
