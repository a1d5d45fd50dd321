"""Adding, testing and removing a workspace's connections."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from linkr_dagster.config.connections import DEFAULT_CONNECTION, ConnectionConfig
from linkr_dagster.config.files import dependencies, editing
from linkr_dagster.config.sources import fold_name, validate_name
from linkr_dagster.config.workspace import CONNECTIONS, Workspace
from linkr_dagster.connectors.databases import Column, Table, open_database, open_database_from_config
from linkr_dagster.connectors.databases.passwords import (
    SECRETS_DIRECTORY,
    delete_password,
    find_password,
    save_password,
)
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.store.atomic_files import write_atomically


def parse_connection(settings: Mapping[str, Any]) -> ConnectionConfig:
    """Validate `settings` from a form or a command line, where an omitted setting is empty."""
    try:
        return ConnectionConfig.model_validate({name: value for name, value in settings.items() if value})
    except ValidationError as error:
        first_error = error.errors()[0]
    setting = f"{first_error['loc'][0]}: " if first_error["loc"] else ""
    raise LinkrError(t"{setting}{first_error['msg'].removeprefix('Value error, ')}.")


def try_connection(workspace: Workspace, name: str, config: ConnectionConfig, password: str | None = None) -> str:
    """Connect and describe the server, saving nothing. If `password` is None, it is looked up from `config`."""
    validate_name(name)
    if password is None and (config.password_env or _is_same_server(workspace, name, config)):
        password = find_password(workspace.root, name, config)
    with open_database_from_config(workspace.root, name, config, password) as database:
        return database.check_connection()


def add_connection(
    workspace: Workspace,
    name: str,
    config: ConnectionConfig,
    password: str | None = None,
    *,
    replace: bool = False,
    test: bool = True,
    text: str | None = None,
) -> str | None:
    """Save the connection if it works, and return the server's description. `text` is `config` as YAML."""
    validate_name(name)
    path = workspace.find_config_path(CONNECTIONS, name)
    existing_names = [DEFAULT_CONNECTION, *(config_path.stem for config_path in path.parent.glob("*.y*ml"))]
    for existing_name in existing_names:
        if fold_name(existing_name) == fold_name(name) and not (replace and existing_name == name):
            raise LinkrError(t"there is already a connection named {existing_name!r}.")
    if password and not config.uses_saved_password:
        raise LinkrError("these settings would not use a saved password.")
    description = try_connection(workspace, name, config, password) if test else None
    if password:
        save_password(workspace.root, name, password)
    elif password == "" or config.password_env or not _is_same_server(workspace, name, config):
        delete_password(workspace.root, name)
    if text is None:
        old_text = path.read_text("utf-8", "replace") if path.exists() else ""
        text = editing.apply_edits(
            old_text if editing.is_editable(old_text) else "", config.model_dump(exclude_defaults=True)
        )
    with write_atomically(path) as file:
        file.write(text.encode())
    return description


def check_password_retained(workspace: Workspace, name: str, config: ConnectionConfig) -> None:
    """Raise if saving `config` without a new password would delete a saved password that it has a use for."""
    has_password = (workspace.root / SECRETS_DIRECTORY / name).is_file()
    if has_password and config.uses_saved_password and not _is_same_server(workspace, name, config):
        raise LinkrError(
            "the saved password applies only to the earlier server, user and options. "
            "Type the password again, or tick “Use no password”."
        )


def remove_connection(workspace: Workspace, name: str) -> None:
    """Remove its settings and its saved password, never its data."""
    validate_name(name)
    path = workspace.find_config_path(CONNECTIONS, name)
    if not path.exists():
        is_built_in = name == DEFAULT_CONNECTION
        raise LinkrError(
            "the default connection is built in."
            if is_built_in
            else describe_unknown_name("connection", name, workspace.connections)
        )
    for reference, config in dependencies.collect_configs(workspace).items():
        if any(dependency == ("connection", name) for dependency, _ in dependencies.iter_dependencies(config)):
            raise LinkrError(t"the {reference.kind} {reference.name!r} uses the connection {name!r}.")
    path.unlink()
    delete_password(workspace.root, name)


@dataclass(frozen=True)
class DatabaseListing:
    namespaces: list[str]
    tables: list[Table]
    columns: list[Column]


def browse_database(
    workspace: Workspace, name: str, namespace: str | None = None, table: str | None = None
) -> DatabaseListing:
    """Return a database's schemas, the tables and views of `namespace`, and the columns of `table`."""
    with open_database(workspace, name) as database:
        columns = database.list_columns(namespace, table) if table else []
        return DatabaseListing(database.list_namespaces(), database.list_tables(namespace), columns)


def _is_same_server(workspace: Workspace, name: str, config: ConnectionConfig) -> bool:
    """Return whether `config` addresses the saved connection's server. A saved password is sent to no other."""
    saved_config, ignored_fields = workspace.connections.get(name), {"description", "database"}
    return saved_config is not None and saved_config.model_dump(exclude=ignored_fields) == config.model_dump(
        exclude=ignored_fields
    )
