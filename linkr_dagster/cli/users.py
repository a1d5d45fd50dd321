"""`linkr user`: the accounts of the web app."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linkr_dagster.cli.display import print_line, print_table
from linkr_dagster.cli.options import CURRENT_DIRECTORY, WorkspaceDirectory, open_store

if TYPE_CHECKING:
    from linkr_dagster.store.accounts import AccountRepository

app = typer.Typer(help="Add and change the accounts of the web app.", no_args_is_help=True)

UserName = Annotated[str, typer.Argument(metavar="NAME", help="The user.")]
Groups = Annotated[list[str] | None, typer.Option("--group", metavar="GROUP", help="May be repeated.")]


@app.command("add")
def add_user(
    name: UserName,
    admin: Annotated[bool, typer.Option("--admin", help="The first user always is one.")] = False,
    groups: Groups = None,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from linkr_dagster.administration.accounts import add_account
    from linkr_dagster.store.accounts import User

    user = add_account(open_store(workspace_directory), User(name, admin, groups or ()), _read_password())
    print_line(f"Added {name}{', an administrator' if user.is_admin else ''}.")


@app.command("list")
def list_users(workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY) -> None:
    """Show every user."""
    if users := _open_accounts(workspace_directory).list_users():
        print_table(
            [(user.name, "administrator" if user.is_admin else "user", ", ".join(user.groups)) for user in users]
        )
    else:
        print_line("This workspace has no accounts.")


@app.command("password")
def set_password(name: UserName, workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY) -> None:
    """Set a user's password, and sign them out everywhere."""
    accounts = _open_accounts(workspace_directory)
    accounts.update_user(accounts.get_user(name), _read_password())
    print_line(f"Changed the password of {name}.")


@app.command("groups")
def set_groups(
    name: UserName,
    groups: Groups = None,
    clear: Annotated[bool, typer.Option("--clear", help="Take the user out of every group.")] = False,
    admin: Annotated[bool | None, typer.Option("--admin/--no-admin", help="By default, as it is.")] = None,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Show a user's groups, or replace them with those given."""
    accounts = _open_accounts(workspace_directory)
    user = accounts.get_user(name)
    new_groups = groups or (() if clear else user.groups)
    accounts.update_user(replace(user, groups=new_groups, is_admin=user.is_admin if admin is None else admin))
    user = accounts.get_user(name)
    print_line(f"{name}{', an administrator,' if user.is_admin else ''} is in {', '.join(user.groups) or 'no group'}.")


@app.command("remove")
def remove_user(name: UserName, workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY) -> None:
    """Remove a user. What they owned is left to the administrators."""
    from linkr_dagster.administration.accounts import remove_account
    from linkr_dagster.transfers.suspensions import list_suspension_notes

    store = open_store(workspace_directory)
    remove_account(store, name)
    print_line(f"Removed {name}.")
    for note in list_suspension_notes(store).values():
        print_line(f"Note: {note}")


def _open_accounts(workspace_directory: Path) -> AccountRepository:
    from linkr_dagster.store.accounts import AccountRepository

    return AccountRepository(open_store(workspace_directory).engine)


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")
