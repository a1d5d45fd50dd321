"""Commands that create, run and read a workspace."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from linkr_dagster.cli import options
from linkr_dagster.cli.display import (
    format_change_counts,
    print_line,
    print_table,
    show_batches,
    show_inferred_settings,
    show_outcome,
    show_progress,
    show_summary,
)
from linkr_dagster.cli.options import (
    CURRENT_DIRECTORY,
    DuplicateFree,
    Ids,
    MatcherName,
    OutputDirectory,
    WorkspaceDirectory,
    open_store,
)
from linkr_dagster.cli.transfers import exclude_suspended
from linkr_dagster.errors import LinkrError

if TYPE_CHECKING:
    from linkr_dagster.resolution.run import RunOptions
    from linkr_dagster.store.results import Counts
    from linkr_dagster.store.store import Store

app = typer.Typer()
_MAX_EXAMPLES = 10


@app.command("init")
def init_workspace(
    directory: Annotated[Path, typer.Argument(metavar="DIR")],
    extra_files: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    files: Annotated[
        list[str] | None, typer.Option("--from", metavar="FILE...", help="FILE, or SOURCE=FILE to name its source.")
    ] = None,
    ids: Ids = None,
    duplicate_free: DuplicateFree = False,
    name: Annotated[str, typer.Option(help="The matcher's name.")] = "entities",
    sheet: options.Sheet = None,
    record: options.Record = None,
    start_row: options.StartRow = None,
    start_column: options.StartColumn = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    quote: options.Quote = None,
    header: options.Header = True,
    limit: options.Limit = 0,
) -> None:
    """Make a workspace: a source for each file, and one matcher."""
    from linkr_dagster.administration.scaffold import create_workspace
    from linkr_dagster.cli.arguments import build_source_configs, parse_file_arguments, parse_read_options
    from linkr_dagster.defs.scaffold import DAGSTER_FILES

    # An option takes one value, so the files after the first of `--from A B` arrive as arguments.
    if extra_files and not files:
        raise LinkrError(t"unexpected argument {extra_files[0]!r}. Name files with --from.")
    paths_by_source = parse_file_arguments([*(files or []), *(extra_files or [])])
    read = parse_read_options(
        sheet=sheet,
        record=record,
        start_row=start_row,
        start_column=start_column,
        encoding=encoding,
        delimiter=delimiter,
        quote=quote,
        header=header,
        limit=limit,
    )
    create_workspace(
        directory,
        paths_by_source,
        build_source_configs(paths_by_source, ids or [], duplicate_free, read),
        name,
        DAGSTER_FILES,
    )
    print_line(f"Made the workspace {directory}.")
    print_line(
        f"Next: linkr run -w {directory}"
        if paths_by_source
        else f"Describe its sources and matchers in {directory / 'assets'}."
    )


@app.command("run")
def run_matchers(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="By default, every active matcher.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Recompute everything under the saved model.")] = False,
    retrain: Annotated[bool, typer.Option("--retrain", help="Train a new model.")] = False,
    preview: Annotated[bool, typer.Option("--preview", help="Show what would change, and publish nothing.")] = False,
    preview_batch: Annotated[
        str | None, typer.Option(metavar="BATCH", help="Preview as if this held batch or upload were released.")
    ] = None,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Take in waiting files and materialize the golden records through Dagster."""
    with show_progress() as progress:
        store = open_store(workspace_directory)
        names = _select_matchers(store, name)
        from linkr_dagster.defs.launch import materialize_matchers
        from linkr_dagster.ingestion.arrivals import list_unclaimed_files
        from linkr_dagster.ingestion.holds import resolve_batch_id
        from linkr_dagster.resolution.run import RunOptions

        for path in list_unclaimed_files(store):
            progress.report_notice(f"No source claims {path}. A source takes the files in inbox/SOURCE/.")
        batch_id = store.batches.get_batch(resolve_batch_id(store, preview_batch)).id if preview_batch else 0
        preview = preview or bool(batch_id)
        run_options = RunOptions(full=full, retrain=retrain, preview=preview, preview_batch=batch_id)
        counts = materialize_matchers(store.workspace, names, run_options, progress)
    for matcher_name in names:
        if preview:
            _show_preview(store, matcher_name, run_options)
        else:
            _show_run(store, matcher_name, counts[matcher_name])
    if name is None and not preview and (tables := store.workspace.standardizations):
        print_line(f"Standardized tables: {', '.join(tables)}. `linkr standardize NAME` shows their figures.")


@app.command("export")
def export_result(
    name: MatcherName, out: OutputDirectory, workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY
) -> None:
    """Write a matcher's published result as the files of `dedupe`."""
    from linkr_dagster.resolution.published_outcome import export_outcome

    outcome, file_names = export_outcome(open_store(workspace_directory), name, out)
    show_outcome(outcome, out, file_names)


@app.command("status")
def show_status(workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY) -> None:
    """List the batches: each file that arrived, and what became of its rows."""
    from linkr_dagster.planning.status import get_target_state, list_batch_states, list_outdated_model_notes
    from linkr_dagster.transfers.suspensions import list_suspension_notes

    store = open_store(workspace_directory)
    show_batches(list_batch_states(store))
    _show_returning_records(store)
    if targets := {name: get_target_state(store, name) for name in store.workspace.targets}:
        print_line()
        print_table(
            [("target", "state", ""), *((name, state.lower(), detail) for name, (state, _, detail) in targets.items())]
        )
    for note in (*list_suspension_notes(store).values(), *list_outdated_model_notes(store)):
        print_line(note)


@app.command("up")
def start_servers(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port of the web app.")] = 8000,
    dagster_port: Annotated[int, typer.Option(min=1, max=65535, help="The port of Dagster's UI.")] = 3000,
    host: Annotated[str, typer.Option(help="The web app's address. Any but loopback needs accounts.")] = "127.0.0.1",
    names: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="HOST", help="A name by which browsers reach it, as through a proxy."),
    ] = None,
    only: Annotated[
        Literal["web", "dagster", "daemon"] | None, typer.Option(help="Run one of the three alone.")
    ] = None,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Start the web app, and Dagster's UI and daemon. Ctrl-C stops all three."""
    from linkr_dagster.cli.up import serve_workspace
    from linkr_dagster.web.server import ServerSettings

    serve_workspace(
        open_store(workspace_directory).workspace, ServerSettings(host, tuple(names or ())), port, dagster_port, only
    )


def _select_matchers(store: Store, name: str | None) -> list[str]:
    from linkr_dagster.defs.config_errors import validate_schedules

    workspace = validate_schedules(store.workspace)
    if name is not None:
        workspace.get_matcher(name)
        return [name]
    workspace.raise_first_error()
    if not (names := [matcher_name for matcher_name, matcher in workspace.matchers.items() if matcher.active]) and not (
        workspace.standardizations or workspace.targets or workspace.profiles
    ):
        raise LinkrError(t"{workspace.root} has no active matcher in assets/matchers.")
    return exclude_suspended(store, "matcher", names)


def _show_returning_records(store: Store) -> None:
    from linkr_dagster.ingestion.guard.erased_people import find_shared_keys, list_returning_records
    from linkr_dagster.stewardship.references import format_reference

    for batch, keys in list_returning_records(store):
        shared_keys = find_shared_keys(store, batch.source, keys)
        if references := [format_reference((batch.source, key)) for key in keys if key not in shared_keys]:
            print_line(f"To erase the records of batch {batch.id} that match an erased person:")
            print_line(f"  linkr forget {shlex.join(references)}")
        for key in sorted(shared_keys):
            print_line(
                f"Batch {batch.id} has an erased person under {format_reference((batch.source, key))}, which is or was "
                f"another person's key. Do not erase that key: remove its line from {batch.file}, and run again."
            )


def _show_run(store: Store, name: str, counts: Counts) -> None:
    from linkr_dagster.planning.status import list_run_notes
    from linkr_dagster.survivorship.summary import summarize_clusters

    print_line(f"{name}, version {counts['version']}: {format_change_counts(counts)}.")
    if created_count := counts.get("references_created"):
        print_line(f"{created_count:,} reference records were created.")
    version = store.get_results(name).require_head()
    show_summary(summarize_clusters(version["clusters"].scan_rows()))
    show_inferred_settings(version.resolved_config)
    for note in list_run_notes(store, name):
        print_line(f"Note: {note}")


def _show_preview(store: Store, name: str, run_options: RunOptions) -> None:
    from linkr_dagster.clustering.changes import count_changes
    from linkr_dagster.resolution.changes import describe_changes
    from linkr_dagster.resolution.run import Run

    with store.lock_writer():
        head, version, changes = Run(store, name, run_options).preview_changes()
        print_line(f"{name}, preview: {format_change_counts(count_changes(changes))}. Nothing is published.")
        show_inferred_settings(version.resolved_config)
        for _, changes_of_kind in changes.filter(changes["change"] != "created").group_by(
            "change", maintain_order=True
        ):
            examples = describe_changes(head, version, changes_of_kind.head(_MAX_EXAMPLES))
            examples = examples[[column.name for column in examples if column.count()]]
            print_line()
            print_table([examples.columns, *examples.rows()])
