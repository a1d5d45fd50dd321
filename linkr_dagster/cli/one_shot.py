"""Commands that need no workspace."""

from pathlib import Path
from typing import Annotated

import typer

from linkr_dagster.cli import options
from linkr_dagster.cli.display import show_outcome, show_progress
from linkr_dagster.cli.options import DuplicateFree, Ids, OutputDirectory
from linkr_dagster.registries import load_functions

app = typer.Typer()


@app.command("dedupe")
def dedupe_files(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="FILE, or SOURCE=FILE to name its source.")],
    out: OutputDirectory,
    ids: Ids = None,
    duplicate_free: DuplicateFree = False,
    matcher: Annotated[Path | None, typer.Option(metavar="FILE", help="A matcher's YAML.")] = None,
    functions: Annotated[Path | None, typer.Option(metavar="FILE", help="A Python file of your functions.")] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="The memory budget, such as 8GB.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to score pairs on.")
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
    """Deduplicate files in one go."""
    with show_progress() as progress:
        from linkr_dagster.cli.arguments import (
            build_source_configs,
            parse_file_arguments,
            parse_read_options,
            validate_options,
        )
        from linkr_dagster.config.compute import ComputeConfig
        from linkr_dagster.config.files.library import load_matcher
        from linkr_dagster.config.matchers import MatcherConfig
        from linkr_dagster.connectors.dask_cluster import create_executor
        from linkr_dagster.resolution.dedupe import deduplicate_records, load_files

        paths_by_source = parse_file_arguments(files)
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
        sources = build_source_configs(paths_by_source, ids or [], duplicate_free, read)
        if functions:
            load_functions(functions)
        config = load_matcher(matcher) if matcher else MatcherConfig()
        executor = create_executor(validate_options(ComputeConfig, memory=memory, scheduler=scheduler))
        progress.report_step("staged")
        outcome = deduplicate_records(
            load_files(paths_by_source, sources), sources, config, progress.report_step, executor, matcher
        )
        progress.report_step("outputs")
        # Editing the last run's matcher.yaml in place is the natural way to work, so it is preserved, not rejected.
        preserved_files = ["matcher.yaml"] if matcher and matcher.resolve() == (out / "matcher.yaml").resolve() else []
        file_names = outcome.write_files(
            out, [path for paths in paths_by_source.values() for path in paths], preserved_files
        )
    show_outcome(outcome, out, file_names)
