"""`linkr profile`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linkr_dagster.cli import options
from linkr_dagster.cli.display import print_line, print_table, show_progress
from linkr_dagster.cli.transfers import stage_pending_input

if TYPE_CHECKING:
    from linkr_dagster.profiling.views import FullProfile

app = typer.Typer()


@app.command("profile")
def profile_columns(
    subject: Annotated[str, typer.Argument(metavar="FILE|NAME", help="A file, or with -w a profile or a source.")],
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page with every view.")] = None,
    propose: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a suite of expectations.")] = None,
    workspace_directory: Annotated[
        Path | None, typer.Option("--workspace", "-w", metavar="DIR", help="The workspace that has NAME.")
    ] = None,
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
    """Describe each column of a file, a source or a database table."""
    with show_progress() as progress:
        from linkr_dagster.cli.arguments import parse_read_options
        from linkr_dagster.errors import LinkrError
        from linkr_dagster.ingestion import profile_files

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
        profile_files.check_output_paths(Path(subject), html, propose)
        store = None
        is_name = subject.replace("-", "_").isidentifier() and not Path(subject).is_file()
        if workspace_directory or (is_name and (options.CURRENT_DIRECTORY / "assets").is_dir()):
            if read != parse_read_options():
                raise LinkrError("reading options apply to a file. A source has its own, under `read`.")
            from linkr_dagster.ingestion.profiles import compute_named_profile, get_profile_config
            from linkr_dagster.transfers.suspensions import check_not_suspended

            store = options.open_store(workspace_directory or options.CURRENT_DIRECTORY)
            source = get_profile_config(store, subject).source
            with store.lock_writer(progress.report_lock_wait):
                check_not_suspended(store, "profile", subject)
                if source:
                    stage_pending_input(store, source, progress)
                progress.report_step("profile")
                records, profile, notes = compute_named_profile(store, subject)
            name = subject
        else:
            progress.report_step("profile")
            records, profile, notes = profile_files.profile_file(Path(subject), read)
            name = Path(subject).name
        if html:
            profile_files.write_profile_page(html, name, profile, notes)
            if store:
                from linkr_dagster.store.maintenance.exports import register_exports

                register_exports(store, [html])
        if propose:
            profile_files.write_proposed_suite(propose, records, profile)
    _show_profile(name, profile)
    for note in notes:
        print_line(f"Note: {note}")
    for path in filter(None, (html, propose)):
        print_line(f"Written to {path}")


def _show_profile(name: str, profile: FullProfile) -> None:
    from linkr_dagster.formatting import format_count, format_percentage, truncate_text

    dimensions = f"{format_count(profile.rows, 'row')}, {format_count(len(profile.columns), 'column')}"
    print_line(f"{name}: {dimensions}, in {profile.duration:.2f} s.")
    print_line()
    named_patterns = profile.views.filter(view="name").unique("column", keep="first")
    top_patterns = {
        column: (label, count) for column, label, count in named_patterns["column", "label", "count"].iter_rows()
    }
    rows: list[tuple[object, ...]] = [
        ("column", "meaning", "blank", "distinct", "unique", "length", "commonest pattern")
    ]
    placeholder_rows = []
    for row in profile.columns.iter_rows(named=True):
        column, non_null_count = truncate_text(row["column"], 30), profile.rows - row["blanks"]
        statistics = ["", "", ""]
        if non_null_count:
            label, count = top_patterns[row["column"]]
            lengths = "-".join(map(str, sorted({row["min_length"], row["max_length"]})))
            statistics = [
                format_percentage(row["distinct"], non_null_count),
                lengths,
                f"{truncate_text(label, 45)} ({format_percentage(count, non_null_count)})",
            ]
        semantic_type = row["meaning"].replace("_", " ")
        rows.append(
            (column, semantic_type, format_percentage(row["blanks"], profile.rows), row["distinct"], *statistics)
        )
        if row["placeholders"]:
            examples = ", ".join(
                f"{truncate_text(placeholder['value'], 30)!r} ({placeholder['count']:,})"
                for placeholder in row["placeholders"][:3]
            )
            placeholder_rows.append(("", column, format_count(row["placeholder_rows"], "row"), examples))
    print_table(rows)
    if placeholder_rows:
        print_line()
        print_line("Suspected placeholders:")
        print_table(placeholder_rows)
