"""`linkr steward`: a steward's actions from the command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linkr_dagster.cli.display import format_change_counts, print_line, print_table
from linkr_dagster.cli.options import CURRENT_DIRECTORY, MatcherName, WorkspaceDirectory, open_store
from linkr_dagster.cli.transfers import update_targets

if TYPE_CHECKING:
    from linkr_dagster.stewardship.actions import Steward
    from linkr_dagster.stewardship.editing import Receipt
    from linkr_dagster.store.store import Store

app = typer.Typer(help="Correct entities. No later run overrides a decision.", no_args_is_help=True)

_RECORD_HELP = "A record, or an entity's id for its master."
Record = Annotated[str, typer.Argument(metavar="SOURCE:ID", help=_RECORD_HELP)]
Records = Annotated[list[str], typer.Argument(metavar="SOURCE:ID...", help=_RECORD_HELP)]
Supersede = Annotated[bool, typer.Option("--supersede", help="Replace earlier decisions that contradict this one.")]


@app.command("merge")
def merge_entities(
    name: MatcherName,
    records: Records,
    supersede: Supersede = False,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Make one entity of these records' entities."""
    with _open_steward(workspace_directory, name, supersede) as steward:
        _show_receipt(steward.merge(*records))


@app.command("split")
def split_records(
    name: MatcherName,
    records: Records,
    separately: Annotated[bool, typer.Option("--each", help="Give each record an entity of its own.")] = False,
    supersede: Supersede = False,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Take these records out of their entity."""
    with _open_steward(workspace_directory, name, supersede) as steward:
        _show_receipt(steward.split(*records, each=separately))


@app.command("move")
def move_records(
    name: MatcherName,
    records: Records,
    to: Annotated[str, typer.Option(metavar="SOURCE:ID", help=_RECORD_HELP)],
    supersede: Supersede = False,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Move these records to another entity."""
    with _open_steward(workspace_directory, name, supersede) as steward:
        _show_receipt(steward.move(*records, to=to))


@app.command("master")
def set_master(
    name: MatcherName,
    record: Record,
    supersede: Supersede = False,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Make this record the master of its entity."""
    with _open_steward(workspace_directory, name, supersede) as steward:
        _show_receipt(steward.make_master(record))


@app.command("confirm")
def confirm_entities(
    name: MatcherName, records: Records, workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY
) -> None:
    """Fix the present members of these entities together."""
    with _open_steward(workspace_directory, name) as steward:
        _show_receipt(steward.confirm(*records))


@app.command("unconfirm")
def reopen_entities(
    name: MatcherName, records: Records, workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY
) -> None:
    """Reopen entities that were confirmed or ignored."""
    with _open_steward(workspace_directory, name) as steward:
        _show_receipt(steward.unconfirm(*records))


@app.command("ignore")
def ignore_entities(
    name: MatcherName, records: Records, workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY
) -> None:
    """Leave these entities out of the golden records."""
    with _open_steward(workspace_directory, name) as steward:
        _show_receipt(steward.ignore(*records))


@app.command("resolve")
def resolve_entities(
    name: MatcherName,
    records: Records,
    supersede: Supersede = False,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Make each of these records the master of a confirmed entity; the other members join their closest."""
    with _open_steward(workspace_directory, name, supersede) as steward:
        _show_receipt(steward.resolve(*records))


@app.command("override")
def override_value(
    name: MatcherName,
    record: Record,
    value: Annotated[str, typer.Argument(metavar="COLUMN=VALUE")],
    supersede: Supersede = False,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Set a value of this record's golden record."""
    column, equals, text = value.partition("=")
    if not equals:
        raise typer.BadParameter("write COLUMN=VALUE, or COLUMN= for a blank")
    with _open_steward(workspace_directory, name, supersede) as steward:
        _show_receipt(steward.override(record, column, text))


@app.command("decide")
def decide_pair(
    name: MatcherName,
    left: Record,
    right: Record,
    decision: Annotated[str, typer.Argument(metavar="keep-left|keep-right|not-duplicates")],
    supersede: Supersede = False,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Decide a pair."""
    with _open_steward(workspace_directory, name, supersede) as steward:
        _show_receipt(steward.decide((left, right, decision)))


@app.command("import")
def import_decisions(
    name: MatcherName,
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    supersede: Supersede = False,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Decide the pairs of a filled-in review.csv: all of them, or none."""
    from linkr_dagster.stewardship.review_file import read_decisions

    with _open_steward(workspace_directory, name, supersede) as steward:
        _show_receipt(steward.import_pairs(*read_decisions(file)))


@app.command("reset")
def reset_pair(
    name: MatcherName, left: Record, right: Record, workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY
) -> None:
    """Take back what was decided about a pair."""
    with _open_steward(workspace_directory, name) as steward:
        _show_receipt(steward.reset(left, right))


@app.command("undo")
def undo_action(
    name: MatcherName,
    action: Annotated[int, typer.Argument(metavar="ACTION", help="Its number in `linkr steward history`.")],
    supersede: Supersede = False,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Take back an action."""
    with _open_steward(workspace_directory, name, supersede) as steward:
        _show_receipt(steward.undo(action))


@app.command("show")
def show_entity(name: MatcherName, record: Record, workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY) -> None:
    """Print an entity: its golden record, members and origins. An id that was merged away leads to its successor."""
    entity = _create_steward(open_store(workspace_directory), name).entity(record)
    print_line(f"{entity.id}{f' ({entity.status})' if entity.status else ''}")
    rows = [
        (
            f"{member.source}:{member.id}",
            "master" if member.is_master else f"{member.score:.3f}",
            *member.values.values(),
        )
        for member in entity.members
    ]
    print_table([("", "", *entity.golden), ("golden", "", *entity.golden.values()), *rows])
    origins = [
        (
            column,
            origin.strategy,
            f"action {origin.action}" if origin.action else ", ".join(map(":".join, origin.records)),
        )
        for column, origin in entity.origins.items()
    ]
    print_line("")
    print_table([("column", "strategy", "from"), *origins])


@app.command("history")
def show_history(
    name: MatcherName,
    record: Annotated[
        str | None,
        typer.Argument(
            metavar="[RECORD]", help="Only actions on this SOURCE:ID, or on this entity id, even a retired one."
        ),
    ] = None,
    author: Annotated[str | None, typer.Option(help="Only this person's actions.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only this kind of action, such as merge.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most actions to list.")] = 50,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """List the audit trail, newest first."""
    from linkr_dagster.stewardship.descriptions import describe_history_entry
    from linkr_dagster.stewardship.history import build_history_entries, find_actions

    results = open_store(workspace_directory).get_results(name)
    entries = build_history_entries(results, find_actions(results, record, author, kind, limit))
    header = ("action", "when (UTC)", "who", "what", "records", "entities", "names", "golden values")
    print_table([header, *map(describe_history_entry, entries)])


def _create_steward(store: Store, name: str, supersede: bool = False) -> Steward:
    from linkr_dagster.stewardship.actions import Steward

    return Steward(store.get_results(name), supersede=supersede)


@contextmanager
def _open_steward(workspace_directory: Path, name: str, supersede: bool = False) -> Iterator[Steward]:
    store = open_store(workspace_directory)
    yield _create_steward(store, name, supersede)
    update_targets(store, name)


def _show_receipt(receipt: Receipt) -> None:
    print_line(receipt.message)
    print_line(f"Action {receipt.action}, version {receipt.version}: {format_change_counts(receipt.changes)}.")
    print_table([("", record, entity) for record, entity in list(receipt.entities.items())[:20]])
