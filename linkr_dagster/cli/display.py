"""Terminal output of the commands."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from linkr_dagster.formatting import format_count

if TYPE_CHECKING:
    from linkr_dagster.config.summary import Summary
    from linkr_dagster.engine.resolved_config import ResolvedConfig
    from linkr_dagster.planning.status import BatchState
    from linkr_dagster.progress import ProgressEvent, ProgressReporter
    from linkr_dagster.resolution.outcome import Outcome
    from linkr_dagster.store.batches import Batch


def print_line(text: str = "", *, to_stderr: bool = False) -> None:
    """Print one line. `text` may contain record values, so its control characters are escaped."""
    escaped = "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode() for character in text
    )
    print(escaped, file=sys.stderr if to_stderr else sys.stdout)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows in aligned columns."""
    cells = [["" if cell is None else f"{cell:,}" if type(cell) is int else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print_line("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def get_parent_reporter() -> ProgressReporter | None:
    """Return a reporter that writes JSON lines to stderr, if the parent process has requested events."""
    from linkr_dagster.progress import EVENTS_VARIABLE, ProgressReporter

    if not os.environ.get(EVENTS_VARIABLE):
        return None
    # The leading newline terminates any partial line that a library has written.
    return ProgressReporter(lambda event: print(f"\n{event.model_dump_json()}", file=sys.stderr, flush=True))


@contextmanager
def show_progress() -> Iterator[ProgressReporter]:
    """Yield a reporter that prints messages to stderr, and draws a progress bar if stderr is a terminal."""
    from linkr_dagster.progress import STEP_TITLES, EventKind, ProgressReporter

    def print_message(event: ProgressEvent) -> None:
        if event.kind in (EventKind.NOTICE, EventKind.LOCK_WAIT):
            print_line(event.value, to_stderr=True)

    if (parent_reporter := get_parent_reporter()) or not sys.stderr.isatty():
        yield parent_reporter or ProgressReporter(print_message)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description:<24}", BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=len(STEP_TITLES))

        def show_event(event: ProgressEvent) -> None:
            if event.kind is EventKind.STEP:
                bar.update(task, description=STEP_TITLES[event.value], completed=list(STEP_TITLES).index(event.value))
            print_message(event)

        yield ProgressReporter(show_event)


def format_change_counts(counts: Mapping[str, int]) -> str:
    from linkr_dagster.clustering.changes import CHANGE_KINDS

    return ", ".join(f"{counts[kind]:,} {kind}" for kind in CHANGE_KINDS if counts.get(kind)) or "no entity changed"


def _format_entity_count(count: int) -> str:
    return format_count(count, "entity", "entities")


def show_summary(summary: Summary) -> None:
    print_line(
        f"{format_count(summary.records, 'record makes', 'records make')} {_format_entity_count(summary.entities)}."
    )
    print_line(
        f"  {format_count(summary.duplicates, 'duplicate')} ({summary.identical_duplicates:,} identical) "
        f"in {_format_entity_count(summary.masters_with_duplicates)}; "
        f"{format_count(summary.masters_without_duplicates, 'unique record')}"
    )


def show_inferred_settings(resolved_config: ResolvedConfig) -> None:
    from linkr_dagster.engine.alignment_summary import format_alignment

    if explanation := resolved_config.scorer_explanation:
        print_line(explanation)
    if lines := format_alignment(resolved_config.alignment):
        print_line("Column alignment (the matcher's `align` changes it):")
        for line in lines:
            print_line(f"  {line}")


def show_outcome(outcome: Outcome, output_directory: Path, file_names: Sequence[str]) -> None:
    show_summary(outcome.summary)
    pairs, rows = format_count(len(outcome.review_table), "pair"), format_count(len(outcome.rejected_table), "row")
    print_line(f"  {pairs} to review; {rows} rejected")
    show_inferred_settings(outcome.fitted.resolved_config)
    for note in outcome.notes:
        print_line(f"Note: {note}")
    print_line(f"Written to {output_directory}: {', '.join(file_names)}")


def show_batches(states: Sequence[tuple[Batch, BatchState]]) -> None:
    def format_row_counts(batch: Batch) -> tuple[object, ...]:
        if (load := batch.load) is None:
            return "-", "-", "-"
        read_count = load.staged_count + load.rejected_count
        return read_count, *(
            f"{count:,} ({count / max(read_count, 1):.1%})" for count in (load.staged_count, load.rejected_count)
        )

    rows = [(batch.id, batch.source, batch.file, *format_row_counts(batch), state.text) for batch, state in states]
    print_table([("batch", "source", "file", "read", "staged", "rejected", "state"), *rows])
