"""`linkr connection`: the databases that a workspace reads and writes."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linkr_dagster.cli.display import print_line, print_table
from linkr_dagster.cli.options import CURRENT_DIRECTORY, WorkspaceDirectory
from linkr_dagster.errors import LinkrError

if TYPE_CHECKING:
    from linkr_dagster.config.workspace import Workspace

app = typer.Typer(help="Add, test and browse connections to databases.", no_args_is_help=True)

ConnectionName = Annotated[str, typer.Argument(metavar="NAME", help="The connection.")]


@app.command("add")
def save_connection(
    name: ConnectionName,
    kind: Annotated[str, typer.Option(help="postgresql, sqlserver, h2, odbc, sqlite or url.")],
    host: Annotated[str | None, typer.Option(help="The server.")] = None,
    port: Annotated[int | None, typer.Option(help="By default, the usual one.")] = None,
    database: Annotated[str | None, typer.Option(help="Its name, or a file's path from the workspace.")] = None,
    user: Annotated[str | None, typer.Option(help="The login.")] = None,
    ask_password: Annotated[
        bool, typer.Option("--ask-password", help="Read a password from the terminal or standard input, and save it.")
    ] = False,
    password_env: Annotated[str | None, typer.Option(metavar="VARIABLE", help="Where the password will be.")] = None,
    windows_authentication: Annotated[bool, typer.Option("--windows-authentication", help="For SQL Server.")] = False,
    dsn: Annotated[str | None, typer.Option(help="An ODBC data source name.")] = None,
    driver: Annotated[str | None, typer.Option(help="An ODBC driver's name, or the path of H2's jar.")] = None,
    url: Annotated[str | None, typer.Option(help="A SQLAlchemy URL without its password.")] = None,
    option: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="For the driver. Repeatable.")] = None,
    description: Annotated[str, typer.Option(help="A note of your own.")] = "",
    replace: Annotated[bool, typer.Option("--replace", help="Replace the connection of this name.")] = False,
    test: Annotated[bool, typer.Option(help="Save it only if it works.")] = True,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Test a connection and save it."""
    from linkr_dagster.administration.connections import add_connection, parse_connection

    if not all("=" in assignment for assignment in option or ()):
        raise LinkrError("write each --option as NAME=VALUE.")
    settings = {
        "description": description,
        "kind": kind,
        "host": host,
        "port": port,
        "database": database,
        "user": user,
        "password_env": password_env,
        "windows_authentication": windows_authentication,
        "dsn": dsn,
        "driver": driver,
        "url": url,
        "options": dict(assignment.split("=", 1) for assignment in option or ()),
    }
    workspace, config = _load_workspace(workspace_directory), parse_connection(settings)
    password = _read_password() if ask_password else None
    server = add_connection(workspace, name, config, password, replace=replace, test=test)
    print_line(f"Saved {name}: {server or 'not tested'}.")


@app.command("list")
def list_connections(workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY) -> None:
    """Show every connection."""
    from linkr_dagster.config.workspace import CONNECTIONS

    workspace = _load_workspace(workspace_directory)
    rows = [
        (name, config.kind, config.url or config.dsn or config.host, config.database, config.user, config.description)
        for name, config in sorted(workspace.connections.items())
    ]
    print_table([("name", "kind", "server", "database", "user", "description"), *rows])
    for path, problem in workspace.problems.items():
        if path.parent == workspace.root / CONNECTIONS:
            print_line(f"Not loaded: {problem}", to_stderr=True)


@app.command("test")
def check_connection(name: ConnectionName, workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY) -> None:
    """Connect, and describe the server."""
    from linkr_dagster.connectors.databases import open_database

    with open_database(_load_workspace(workspace_directory), name) as database:
        print_line(f"{name} works: {database.check_connection()}.")


@app.command("browse")
def browse_connection(
    name: ConnectionName,
    table_name: Annotated[str | None, typer.Argument(metavar="[TABLE]", help="A table or a view.")] = None,
    schema: Annotated[str | None, typer.Option(help="By default, the connection's.")] = None,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Show the schemas and one schema's tables and views, or a table's columns."""
    from linkr_dagster.connectors.databases import open_database

    with open_database(_load_workspace(workspace_directory), name) as database:
        if table_name is not None:
            print_table([("column", "type"), *database.list_columns(schema, table_name)])
            return
        if schema is None and (schemas := database.list_namespaces()):
            print_line(f"Schemas: {', '.join(schemas)}")
        print_table([("name", "kind"), *database.list_tables(schema)])


@app.command("remove")
def delete_connection(name: ConnectionName, workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY) -> None:
    """Forget a connection and its saved password. The database is not touched."""
    from linkr_dagster.administration.connections import remove_connection

    remove_connection(_load_workspace(workspace_directory), name)
    print_line(f"Removed {name}.")


def _load_workspace(workspace_directory: Path) -> Workspace:
    from linkr_dagster.config.files.loading import load_workspace

    return load_workspace(workspace_directory)


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")
