"""Renaming and deleting configurations."""

from typing import Annotated

import typer

from linkr_dagster.cli.display import print_line
from linkr_dagster.cli.options import CURRENT_DIRECTORY, WorkspaceDirectory, open_store

app = typer.Typer()

ConfigKind = Annotated[str, typer.Argument(metavar="KIND", help="Such as source, matcher, target or connection.")]
_MAX_LISTED_DECISIONS = 10


@app.command("rename")
def rename_config(
    kind: ConfigKind,
    old_name: Annotated[str, typer.Argument(metavar="OLD")],
    new_name: Annotated[str, typer.Argument(metavar="NEW")],
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Rename a configuration everywhere. Entity ids, decisions, history and shares stay."""
    from linkr_dagster.administration import operations

    operations.rename_config(open_store(workspace_directory), kind, old_name, new_name, print_line)
    print_line(
        f"The {kind} {old_name} is now {new_name}."
        + (f" Its files go in inbox/{new_name}/." if kind == "source" else "")
    )


@app.command("remove")
def remove_config(
    kind: ConfigKind,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Delete a configuration and what the store holds of it. Files in the inbox are set aside, not deleted."""
    from linkr_dagster.administration import operations
    from linkr_dagster.administration.deletion import (
        REMOVED_SOURCES_DIRECTORY,
        check_removable,
        compute_deletion_impact,
    )
    from linkr_dagster.formatting import format_count
    from linkr_dagster.stewardship.descriptions import describe_decision

    store = open_store(workspace_directory)
    pending_change = store.read_pending_change()
    if not pending_change or (pending_change.operation, pending_change.kind, pending_change.name) != (
        "remove",
        kind,
        name,
    ):
        operations.check_exists(store, kind, name, allow_orphaned=True)
        check_removable(store, kind, name)
        if kind in ("source", "matcher"):
            impact = compute_deletion_impact(store, kind, name)
            print_line(
                f"This deletes {format_count(impact.record_count, 'record')} "
                f"and {format_count(impact.decision_count, 'decision')}."
            )
            for matcher, decisions in impact.decisions.items():
                for decision in decisions[:_MAX_LISTED_DECISIONS]:
                    print_line(f"  {matcher}: {describe_decision(decision)}")
            if not yes:
                typer.confirm(f"Delete the {kind} {name}?", abort=True)
    had_files = kind == "source" and (store.workspace.inbox / name).exists()
    operations.remove_config(store, kind, name, print_line)
    print_line(
        f"Deleted the {kind} {name}."
        + (f" Its files are now in inbox/{REMOVED_SOURCES_DIRECTORY}/." if had_files else "")
    )
