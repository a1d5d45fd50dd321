"""Commands that stage or deliver records without running a matcher."""

from typing import TYPE_CHECKING, Annotated

import typer

from linkr_dagster.cli.display import print_line, show_batches, show_progress
from linkr_dagster.cli.options import CURRENT_DIRECTORY, WorkspaceDirectory, open_store
from linkr_dagster.errors import LinkrError, describe_unknown_name

if TYPE_CHECKING:
    from linkr_dagster.progress import ProgressReporter
    from linkr_dagster.store.store import Store

app = typer.Typer()


@app.command("stage")
def stage_batches(
    name: Annotated[str | None, typer.Argument(metavar="[SOURCE|DATASET]", help="By default, every source.")] = None,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Take in waiting files and read databases, and show what became of the rows."""
    from linkr_dagster.defs.launch import stage_sources
    from linkr_dagster.planning.status import list_batch_states

    store = open_store(workspace_directory)
    sources = store.workspace.sources
    if not (
        source_names := [
            source_name for source_name, source in sources.items() if name in (None, source_name, source.dataset)
        ]
    ):
        store.workspace.raise_first_error()
        known_names = [*sources, *(source.dataset for source in sources.values() if source.dataset)]
        raise LinkrError(
            describe_unknown_name("source or dataset", name, known_names) if name else "the workspace has no source."
        )
    previous_batches = set(store.batches.list_batches())
    with show_progress() as progress:
        stage_sources(store.workspace, source_names, progress)
    known_loads = {(batch.id, batch.settings) for batch in previous_batches if batch.load}
    states = [
        (batch, state)
        for batch, state in list_batch_states(store)
        if batch.load and (batch.id, batch.settings) not in known_loads
    ]
    if states:
        show_batches(states)
    else:
        print_line("Nothing new has arrived.")


@app.command("deliver")
def deliver_content(
    name: Annotated[str | None, typer.Argument(metavar="[TARGET]", help="By default, every active target.")] = None,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Bring targets up to date with what is published."""
    from linkr_dagster.defs.launch import deliver_targets
    from linkr_dagster.transfers.suspensions import check_not_suspended

    store = open_store(workspace_directory)
    workspace = store.workspace
    if name is None:
        workspace.raise_first_error()
    else:
        workspace.get_target(name)
        check_not_suspended(store, "target", name)
    names = [name] if name else [target_name for target_name, target in workspace.targets.items() if target.active]
    if not names:
        raise LinkrError(t"{workspace.root} has no active target in assets/targets.")
    with show_progress() as progress:
        deliver_targets(workspace, exclude_suspended(store, "target", names), progress)


def exclude_suspended(store: Store, kind: str, names: list[str]) -> list[str]:
    """Return the `names` of `kind` that are not suspended, and print the reason for each of the others."""
    from linkr_dagster.transfers.suspensions import describe_suspension, find_suspensions

    suspensions = find_suspensions(store)
    for reference, suspension in suspensions.items():
        if reference.kind == kind and reference.name in names:
            print_line(f"Note: {describe_suspension(reference, suspension)}")
    return [name for name in names if (kind, name) not in suspensions]


def stage_pending_input(store: Store, source_name: str, progress: ProgressReporter) -> None:
    """Stage the source through Dagster, which keeps a partition per batch. Without input, skip its slow import."""
    from linkr_dagster.ingestion.arrivals import discover_files, list_waiting_batches

    has_files = discover_files(store, source_name) or list_waiting_batches(store, source_name, retry=True)
    if has_files or store.workspace.get_source(source_name).is_pulled:
        from linkr_dagster.defs.launch import stage_sources

        stage_sources(store.workspace, [source_name], progress)


def update_targets(store: Store, matcher: str) -> None:
    """Deliver the matcher's targets. The change is already published, so a failed delivery is only a note."""
    if store.workspace.targets:
        from linkr_dagster.config.files.dependencies import ConfigReference
        from linkr_dagster.transfers.delivery import deliver_downstream_targets

        for message in deliver_downstream_targets(store, ConfigReference("matcher", matcher)):
            print_line(f"Note: {message}")
