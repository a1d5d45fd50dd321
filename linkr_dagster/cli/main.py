"""The entry point. Each command imports what it needs when it runs, so that the others start quickly."""

import atexit
import gc
import sys
from typing import NoReturn

import typer

from linkr_dagster.cli import (
    configurations,
    connections,
    evaluate,
    one_shot,
    profile,
    results,
    rules,
    standardize,
    steward,
    transfers,
    users,
    workspace,
)
from linkr_dagster.cli.display import get_parent_reporter
from linkr_dagster.cli.process import configure_process
from linkr_dagster.errors import CombinedError, LinkrError

app = typer.Typer(
    help="Find the records that describe the same thing, and keep one golden record for each.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(one_shot.app)
app.add_typer(profile.app)
app.add_typer(evaluate.app)
app.add_typer(workspace.app)
app.add_typer(standardize.app)
app.add_typer(transfers.app)
app.add_typer(results.app)
app.add_typer(rules.app)
app.add_typer(configurations.app)
app.add_typer(users.app, name="user")
app.add_typer(steward.app, name="steward")
app.add_typer(connections.app, name="connection")


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        configure_process()
        # At exit, Python would otherwise run the garbage collector over every module's objects.
        atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="linkr")
    except LinkrError as error:
        _fail_with_error(error)
    except OSError as error:
        location = f"{error.filename}: " if error.filename else ""
        _fail_with_error(LinkrError(t"{location}{error.strerror or error}"))


def _fail_with_error(error: LinkrError) -> NoReturn:
    if reporter := get_parent_reporter():
        messages = [*error.messages, error.summary] if isinstance(error, CombinedError) else [error.message]
        for message in filter(None, messages):
            reporter.report_error(message)
        sys.exit(1)
    sys.exit(f"Error: {error}")
