"""Arguments and options that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from linkr_dagster.store.store import Store

WorkspaceDirectory = Annotated[
    Path, typer.Option("--workspace", "-w", metavar="DIR", help="The workspace's directory.")
]
MatcherName = Annotated[str, typer.Argument(metavar="NAME", help="The matcher.")]
OutputDirectory = Annotated[Path, typer.Option(metavar="DIR", help="The directory for the result files.")]
Ids = Annotated[
    list[str] | None,
    typer.Option("--id", metavar="COLUMN", help="The key: COLUMN, or SOURCE=COLUMN,COLUMN. May be repeated."),
]
DuplicateFree = Annotated[bool, typer.Option("--duplicate-free", help="No file holds duplicates within itself.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")]
Record = Annotated[str | None, typer.Option(metavar="NAME", help="The XML element, or JSON array, of the records.")]
StartRow = Annotated[int | None, typer.Option(metavar="ROW", help="The header's row. By default, found from the file.")]
StartColumn = Annotated[str | None, typer.Option(metavar="LETTER", help="The table's first column.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="The encoding of text that is not Unicode.")]
Delimiter = Annotated[str | None, typer.Option(metavar="CHAR", help="By default, found from the file.")]
Quote = Annotated[str | None, typer.Option(metavar="CHAR", help="By default, found from the file.")]
Header = Annotated[bool, typer.Option(help="Whether the first row names the columns.")]
Limit = Annotated[int, typer.Option(metavar="ROWS", help="Read this many rows of each file; 0 reads all.")]
CURRENT_DIRECTORY = Path()


def open_store(workspace_directory: Path) -> Store:
    from linkr_dagster.config.files.loading import load_workspace
    from linkr_dagster.store.store import Store

    return Store(load_workspace(workspace_directory))
