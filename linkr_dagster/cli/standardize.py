"""`linkr standardize`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linkr_dagster.cli.display import print_line, print_table, show_progress
from linkr_dagster.cli.options import CURRENT_DIRECTORY, WorkspaceDirectory, open_store
from linkr_dagster.cli.transfers import stage_pending_input

if TYPE_CHECKING:
    from linkr_dagster.engine.standardization import ColumnStatistics, Example, TableStatistics

app = typer.Typer()


@app.command("standardize")
def standardize_table(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A file of assets/standardizations.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it to a file, such as a .csv.")] = None,
    workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY,
) -> None:
    """Bring a standardized table up to date, and show what changed in each added column."""
    from linkr_dagster.ingestion import standardized_tables
    from linkr_dagster.transfers.suspensions import check_not_suspended

    store = open_store(workspace_directory)
    source = store.workspace.get_standardization(name).source
    if out:
        standardized_tables.check_export_path(store, out)
    with show_progress() as progress, store.lock_writer(progress.report_lock_wait):
        check_not_suspended(store, "standardization", name)
        stage_pending_input(store, source, progress)
        progress.report_step("standardized")
        statistics = standardized_tables.refresh_standardized_table(store, name).statistics
        if out:
            standardized_tables.export_table(store, name, out)
    _show_statistics(name, statistics)
    for note in standardized_tables.describe_excluded_batches(store, name):
        print_line(f"Note: {note}")
    if out:
        print_line(f"Written to {out}")


def _show_statistics(name: str, statistics: TableStatistics) -> None:
    print_line(f"{name}: {statistics.rows:,} rows of {statistics.source}, standardized in {statistics.seconds:.2f} s.")
    print_line()
    heading = ("column", "source", "type", "domains", "affected", "distinct before", "after", "failed")
    print_table([heading, *map(_format_column_row, statistics.columns)])
    for column in statistics.columns:
        if column.preview and column.sources:
            print_line()
            print_line(f"{column.name}, before and after:")
            print_table(
                [
                    ("", example.key, _format_input_values(example), "->", example.after or "(blank)")
                    for example in column.preview
                ]
            )
        if column.failed:
            print_line()
            print_line(
                f"{column.name}: {column.failed:,} not converted to {column.type}, and left blank in this column:"
            )
            print_table(
                [("", example.key, _format_input_values(example) or example.after) for example in column.failures]
            )


def _format_column_row(column: ColumnStatistics) -> tuple[object, ...]:
    source = ", ".join(column.sources) or "(constant)"
    return (
        column.name,
        f"{column.comparator}({source})" if column.comparator else source,
        f"text -> {column.type}" if column.type_changed else column.type,
        ", ".join(column.domains),
        f"{column.affected:,} ({column.affected_share:.1%})",
        column.distinct_before,
        column.distinct_after,
        column.failed,
    )


def _format_input_values(example: Example) -> str:
    return " | ".join(value or "(blank)" for value in example.before)
