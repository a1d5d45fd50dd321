"""Profiling a file without a workspace, and the files that `linkr profile` writes."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from linkr_dagster.config.files import documents
from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors.files import read_file
from linkr_dagster.connectors.outputs import check_output_directory, write_output_directory
from linkr_dagster.errors import LinkrError
from linkr_dagster.formatting import format_count
from linkr_dagster.profiling.proposal import propose_suite
from linkr_dagster.profiling.views import FullProfile, compute_full_profile

# The records, their profile, and notes on skipped or rejected rows.
type ProfileResult = tuple[pl.DataFrame, FullProfile, list[str]]


def profile_file(path: Path, options: ReadOptions) -> ProfileResult:
    rows = read_file(path, options)
    notes = list(rows.notes)
    if len(rows.rejected):
        line, reason = rows.rejected["line", "reason"].row(0)
        notes.append(
            f"{format_count(len(rows.rejected), 'row')} could not be read. The first is at line {line}: {reason}"
        )
    return rows.data, compute_full_profile(rows.data), notes


def check_output_paths(input_path: Path, page_path: Path | None, suite_path: Path | None) -> None:
    for path, suffixes in ((page_path, (".html", ".htm")), (suite_path, (".yaml", ".yml"))):
        if path:
            if path.suffix.lower() not in suffixes:
                raise LinkrError(t"cannot write {path}: its name must end in {suffixes[0]}.")
            if path.resolve() == input_path.resolve():
                raise LinkrError(t"cannot write {path}: it is the file to profile.")
            check_output_directory(path.parent, [path.name], [])
    if suite_path and suite_path.exists():
        raise LinkrError(t"{suite_path} exists and may hold your own checks. Delete it, or choose another name.")


def write_profile_page(path: Path, name: str, profile: FullProfile, notes: Sequence[str]) -> None:
    from linkr_dagster.reporting.profile import render_profile

    write_output_directory(path.parent, {path.name: render_profile(name, profile, notes)})


def write_proposed_suite(path: Path, records: pl.DataFrame, profile: FullProfile) -> None:
    comment = "A starting point. Set `blocking: true` on each check that should quarantine a batch."
    write_output_directory(
        path.parent, {path.name: documents.render_yaml(propose_suite(records, profile).model_dump(), comment)}
    )
