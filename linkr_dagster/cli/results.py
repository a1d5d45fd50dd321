"""Commands that query a published result, revert runs and batches, back up, and erase."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from linkr_dagster.cli.display import format_change_counts, print_line, print_table
from linkr_dagster.cli.options import CURRENT_DIRECTORY, MatcherName, WorkspaceDirectory, open_store
from linkr_dagster.cli.transfers import update_targets
from linkr_dagster.errors import LinkrError

app = typer.Typer()

BatchReference = Annotated[
    str, typer.Argument(metavar="BATCH", help="Its number in `linkr status`, or its file's name.")
]


@app.command("lookup")
def look_up_record(
    name: MatcherName,
    values: Annotated[list[str], typer.Argument(metavar="FIELD=VALUE...")],
    source: Annotated[str | None, typer.Option(help="The source that the record would belong to.")] = None,
    key: Annotated[str | None, typer.Option("--id", help="Its id, if it changes a stored record.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")] = False,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Find one record's likely duplicates, and the entity that a run would put it in."""
    import json
    from dataclasses import asdict

    from linkr_dagster.queries.lookup import lookup_record

    for text in values:
        if "=" not in text:
            raise LinkrError(t"{text!r} is not written as FIELD=VALUE.")
    result = lookup_record(
        open_store(workspace_directory).get_results(name), dict(text.split("=", 1) for text in values), source, key
    )
    if as_json:
        print(json.dumps(asdict(result), indent=2))
        return
    print_line(f"It would join the entity {result.entity_id}." if result.entity_id else "It would be a new entity.")
    for match in result.matches:
        print_line()
        match_status = "duplicate" if match.is_duplicate else "for review"
        print_line(f"{match.source}:{match.id} in {match.entity_id}: score {match.score:.3f}, {match_status}")
        print_table(
            [
                ("", reason.field, reason.given, reason.found, reason.comparison, f"{reason.contribution:+.1f}")
                for reason in match.reasons
            ]
        )


@app.command("changes")
def print_changes(
    name: MatcherName,
    since: Annotated[int | None, typer.Option(metavar="VERSION", help="By default, the one before the newest.")] = None,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Print, as CSV, the entities that were created, merged, split, changed or retired."""
    from linkr_dagster.resolution.changes import read_changes_since

    print(read_changes_since(open_store(workspace_directory).get_results(name), since).write_csv(), end="")


@app.command("rollback")
def roll_back_run(name: MatcherName, workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY) -> None:
    """Take back the last run. Its batches and settings are held until they are released."""
    from linkr_dagster.administration.rollback import roll_back_run
    from linkr_dagster.planning.status import list_run_notes

    store = open_store(workspace_directory)
    counts = roll_back_run(store, name)
    print_line(
        f"{name}, version {counts['version']}, restores version {counts['restored']}: {format_change_counts(counts)}."
    )
    for note in list_run_notes(store, name):
        print_line(f"Note: {note}")
    update_targets(store, name)


@app.command("withdraw")
def withdraw_batch(
    batch: BatchReference,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Leave a batch out of all later runs, as if it had never arrived."""
    from linkr_dagster.ingestion.holds import resolve_batch_id, withdraw_batch

    store = open_store(workspace_directory)
    withdrawn = withdraw_batch(store, resolve_batch_id(store, batch))
    print_line(f"Withdrew {withdrawn.source}/{withdrawn.file}. The next run takes its records out.")


@app.command("release")
def release_holds(
    batch_or_name: Annotated[
        str, typer.Argument(metavar="BATCH|NAME", help="A batch, or a matcher or source for all of its.")
    ],
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Release what is held, for the next run to take in."""
    from linkr_dagster.ingestion.holds import release_holds
    from linkr_dagster.store.hold_reasons import describe_releasable_hold

    store = open_store(workspace_directory)
    batches = release_holds(store, batch_or_name)
    holds = store.batches.get_holds("")
    if len(batches) == 1 and (reason := holds.get(batches[0].id)):
        print_line(
            f"{batches[0].source}/{batches[0].file} is still held: {describe_releasable_hold(batches[0].id, reason)}"
        )
        return
    files = [f"{batch.source}/{batch.file}" for batch in batches]
    print_line(f"Released {', '.join(files) or 'the settings'}, for the next run to take in.")


@app.command("discard")
def discard_batch(
    batch: BatchReference,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Delete the rows of a held or failed batch for good. Scans skip its file until that changes."""
    from linkr_dagster.ingestion.discarding import discard_held_batch
    from linkr_dagster.ingestion.holds import resolve_batch_id

    store = open_store(workspace_directory)
    discarded = discard_held_batch(store, resolve_batch_id(store, batch))
    print_line(f"Discarded {discarded.source}/{discarded.file}.")


@app.command("backup")
def create_backup(
    backup_directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new directory.")],
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Copy the settings and the store, even during a run. The copy is a workspace, ready to use."""
    from linkr_dagster.store.maintenance.backups import create_backup

    size_bytes = create_backup(open_store(workspace_directory), backup_directory)
    print_line(
        f"Backed up {size_bytes / 1e6:,.1f} MB to {backup_directory}. The files in the inbox are not part of it."
    )


@app.command("forget")
def erase_records(
    records: Annotated[list[str], typer.Argument(metavar="SOURCE:ID...")],
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Erase records from the whole store, for good, and never load them again."""
    from linkr_dagster.planning.erasure import forget

    store = open_store(workspace_directory)
    # Other commands name a matcher first, so that is accepted, though an erasure reaches every matcher.
    if len(records) > 1 and records[0] in store.workspace.matchers:
        records = records[1:]
    remains = forget(store, records)
    print_line(f"Erased {', '.join(records)}. Earlier versions are gone too, so no run before now can be rolled back.")
    for path in remains.deleted_files:
        print_line(f"Deleted an export that held it: {path}")
    for path in remains.files:
        print_line(f"Your own file still holds it: {path}")
    for path in remains.other_files:
        print_line(f"This file holds one of its values, and was not changed: {path}")
    for path in remains.unreadable_files:
        print_line(f"This file could not be searched, and may hold it: {path}")
    if remains.similar_references:
        print_line(
            "The source has no key, so earlier versions of a row have other ids. These rows share a value with it:"
        )
        print_line(f"  linkr forget {shlex.join(remains.similar_references)}")
    if remains.member_references:
        print_line("Other records of the same entity remain, with their values. To erase those too:")
        print_line(f"  linkr forget {shlex.join(remains.member_references)}")
    for note in remains.external_notes:
        print_line(note)
    print_line("Files that you exported or backed up outside the workspace may hold it too.")
