"""Erasing records. Their keys are sent only in request bodies, because proxies and browsers log URLs."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import polars as pl
from fastapi import APIRouter, Form, HTTPException, Response

from linkr_dagster.administration.erasure import ErasureReport
from linkr_dagster.config.schemas import IDENTITY, KEY, ROW, list_user_columns
from linkr_dagster.engine.decisions import Identity, build_identity_frame
from linkr_dagster.errors import LinkrError
from linkr_dagster.stewardship.entities import read_member_rows
from linkr_dagster.stewardship.references import format_reference, parse_reference
from linkr_dagster.store.store import Store
from linkr_dagster.web.access import RequestContext, UserAccess
from linkr_dagster.web.erasure_jobs import count_erasures
from linkr_dagster.web.pages import build_url, create_redirect, render_page

router = APIRouter(prefix="/erasure")
References = Annotated[list[str], Form(alias="record", default_factory=list)]
# The selected and the offered records together must stay within the form parser's limit of 1,000 fields.
_MAX_RECORDS = 400


@router.get("")
def show_erasure_form(request_context: UserAccess) -> Response:
    return render_page(request_context.request, "operations/erasure.html", text="", error="")


@router.post("/confirm")
def confirm_erasure(request_context: UserAccess, references: References, text: Annotated[str, Form()] = "") -> Response:
    """Show what an erasure of `references`, and of the reference on each line of `text`, would remove."""
    references = [*references, *filter(None, map(str.strip, text.splitlines()))]
    try:
        records = _authorize_records(request_context, references)
        if len(records) > _MAX_RECORDS:
            raise LinkrError(t"erase at most {_MAX_RECORDS} records at a time, not {len(records)}.")
    except LinkrError as error:
        return render_page(
            request_context.request, "operations/erasure.html", 422, text="\n".join(references), error=str(error)
        )
    other_members = _list_other_members(request_context, records)
    offered = [record for record in other_members if request_context.has_right("edit", "source", record[0])]
    values = _read_staged_values(request_context.store, [*records, *offered[:_MAX_RECORDS]])
    return render_page(
        request_context.request,
        "operations/erasure_confirm.html",
        selected={format_reference(record): values.get(record) for record in records},
        offered={format_reference(record): values.get(record) for record in offered[:_MAX_RECORDS]},
        unlisted_count=len(offered[_MAX_RECORDS:]),
        forbidden_count=len(other_members) - len(offered),
    )


@router.post("")
def start_erasure(request_context: UserAccess, references: References) -> Response:
    records = _authorize_records(request_context, references)
    job = request_context.server.runs.erasures.start_job(
        request_context.store, [format_reference(record) for record in records], request_context.user.name
    )
    return create_redirect(build_url("erasure", job.id))


@router.get("/{job_id}")
def show_erasure_report(request_context: UserAccess, job_id: str) -> Response:
    job, user = request_context.server.runs.erasures.get_job(job_id), request_context.user
    if job is None or not (user.is_admin or user.name == job.user_name):
        raise HTTPException(404, "This erasure is no longer known here, or another user started it.")
    is_finished = job.finished.is_set()
    is_stale = is_finished and job.erasure_count != count_erasures(request_context.store)
    if is_stale and job.report:
        job.report = replace(job.report, similar_references=[], member_references=[])
    report = job.report and _filter_report(request_context, job.report)
    root = request_context.workspace.root
    return render_page(
        request_context.request,
        "operations/erasure_report.html",
        job=job,
        is_finished=is_finished,
        is_stale=is_stale,
        report=report,
        has_hidden_items=report != job.report,
        format_path=lambda path: str(Path(path).relative_to(root) if Path(path).is_relative_to(root) else path),
    )


def _authorize_records(request_context: RequestContext, references: Collection[str]) -> list[Identity]:
    """Parse `references`, and require the right to edit each one's source."""
    if not references:
        raise LinkrError("name at least one record, as SOURCE:ID.")
    visible_sources = request_context.list_visible_names("source")
    records = sorted({parse_reference(reference, visible_sources) for reference in references})
    for source in {source for source, _ in records}:
        request_context.require_right("edit", "source", source)
        # Raises the error of an invalid configuration.
        request_context.workspace.get_source(source)
    return records


def _list_other_members(request_context: RequestContext, records: list[Identity]) -> list[Identity]:
    """Return the other records of the entities of `records`, in the matchers that the user may view."""
    members: set[Identity] = set()
    for name in request_context.list_visible_names("matcher"):
        if head := request_context.store.get_results(name).read_head():
            rows = head.find_records(build_identity_frame(records))[ROW].to_numpy()
            entity_ids = head["clusters"].fetch_rows(rows)["entity"].to_numpy()
            members.update(read_member_rows(head, entity_ids)[IDENTITY].iter_rows())
    # A derived source's records are erased when it is refreshed.
    primary_sources = {name for name, source in request_context.workspace.sources.items() if not source.is_derived}
    return sorted(member for member in members - set(records) if member[0] in primary_sources)


def _read_staged_values(store: Store, records: list[Identity]) -> dict[Identity, dict[str, str]]:
    """Return the non-empty values of each of `records` that is staged, from the latest batch that has it."""
    values: dict[Identity, dict[str, str]] = {}
    for source in {source for source, _ in records}:
        keys = pl.Series([key for key_source, key in records if key_source == source])
        batches = sorted(store.batches.list_batches(source), key=lambda batch: batch.id)
        for rows in store.batches.read_keys([batch.load for batch in batches if batch.load], keys):
            for row in rows.iter_rows(named=True):
                values[source, row[KEY]] = {name: row[name] for name in list_user_columns(rows) if row[name]}
    return values


def _filter_report(request_context: RequestContext, report: ErasureReport) -> ErasureReport:
    """Omit the items that may name a file, a target or a source that is not shared with the user."""
    if request_context.user.is_admin:
        return report
    prefixes = tuple(f"{name}:" for name in request_context.list_visible_names("source"))
    return replace(
        report,
        member_references=[reference for reference in report.member_references if reference.startswith(prefixes)],
        external_notes=[],
        other_files=[],
        deleted_files=[],
    )
