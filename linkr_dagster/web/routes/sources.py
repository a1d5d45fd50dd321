"""A source's batches: uploads, accepted and rejected rows, withdrawal, release and discarding."""

import math
from typing import Annotated, Literal

from fastapi import APIRouter, File, Form, HTTPException, Request, Response, UploadFile

from linkr_dagster.administration.config_publishing import publish_setting
from linkr_dagster.administration.permissions import Author
from linkr_dagster.administration.uploads import add_files
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.discarding import discard_held_batch
from linkr_dagster.ingestion.holds import release_holds, withdraw_batch
from linkr_dagster.ingestion.pending_uploads import count_superseded_upload_rows, publish_upload, recheck_upload
from linkr_dagster.ingestion.profiles import describe_excluded_batches, get_source_profile
from linkr_dagster.planning.status import BatchState, list_batch_states
from linkr_dagster.reporting.profile import build_column_contexts
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.hold_reasons import HoldCode
from linkr_dagster.web.access import EditAccess, RequestContext, ViewAccess
from linkr_dagster.web.pages import build_url, create_redirect, create_workbook_response, render_page
from linkr_dagster.web.routes.jobs import start_job
from linkr_dagster.web.upload_previews import format_preview_flag, list_runnable_matchers, read_matcher_preview

router = APIRouter(prefix="/sources/{name}")
_MAX_BATCHES, _REJECTED_PAGE_SIZE = 200, 100


@router.get("")
def show_files(request_context: ViewAccess) -> Response:
    return _render_files(request_context)


@router.post("/files")
def upload_files(request_context: EditAccess, files: Annotated[list[UploadFile], File()] = []) -> Response:  # noqa: B006
    try:
        batches = add_files(
            request_context.store, request_context.name, [(file.filename, file.file) for file in files if file.filename]
        )
    except LinkrError as error:
        return _render_files(request_context, str(error))
    if len(batches) == 1:
        return _start_preview(request_context, batches[0])
    return start_job(request_context, "source", request_context.name)


@router.post("/mode")
def choose_mode(
    request_context: EditAccess,
    mode: Annotated[Literal["append", "snapshot"], Form()],
    batch: Annotated[int | None, Form()] = None,
) -> Response:
    publish_setting(
        request_context.store,
        "source",
        request_context.name,
        Author(request_context.user, request_context.has_right),
        mode=mode,
    )
    if batch is not None:
        return _start_preview(request_context, _require_batch(request_context, batch)[0])
    return start_job(request_context, "source", request_context.name)


@router.get("/batches/{number}")
def show_batch(
    request_context: ViewAccess, request: Request, number: int, download: bool = False, page: int = 1
) -> Response:
    batch, state = _require_batch(request_context, number)
    rejected = request_context.store.batches.read_table(batch.load, "rejected") if batch.load else None
    if download and rejected is not None:
        return create_workbook_response(f"rejected {number}", rejected)
    reasons = [] if rejected is None else rejected["reason"].value_counts(sort=True).head(10).rows()
    page_count = 1 if rejected is None else max(1, math.ceil(len(rejected) / _REJECTED_PAGE_SIZE))
    page = min(max(page, 1), page_count)
    rows = [] if rejected is None else rejected.slice((page - 1) * _REJECTED_PAGE_SIZE, _REJECTED_PAGE_SIZE).rows()
    return render_page(
        request,
        "batch.html",
        batch=batch,
        state=state,
        reasons=reasons,
        rejected=rows,
        page=page,
        page_count=page_count,
    )


@router.get("/batches/{number}/preview")
def show_upload_preview(request_context: EditAccess, number: int) -> Response:
    batch, state = _require_batch(request_context, number)
    if state.code != "uploaded":
        return create_redirect(build_url("sources", batch.source, "batches", number))
    return _render_preview(request_context, batch)


@router.post("/batches/{number}/preview")
def start_upload_preview(request_context: EditAccess, number: int) -> Response:
    return _start_preview(request_context, _require_batch(request_context, number)[0])


@router.post("/batches/{number}/publish")
def publish_batch(
    request_context: EditAccess,
    number: int,
    accept: Annotated[list[HoldCode], Form()] = [],  # noqa: B006
) -> Response:
    batch, _ = _require_batch(request_context, number)
    if publish_upload(request_context.store, number, request_context.user.name, accept):
        return _render_preview(request_context, batch, "Nothing was published: a reason below is not accepted.")
    # The sensor runs the matchers that this user may not.
    matchers = list_runnable_matchers(request_context, batch.source, "edit")
    redirects = [start_job(request_context, "matcher", matcher) for matcher in matchers]
    notice = f"The next run takes {batch.arrived_as} in."
    return redirects[0] if redirects else create_redirect(build_url("sources", batch.source), notice)


@router.post("/batches/{number}/discard")
def discard_batch(request_context: EditAccess, number: int) -> Response:
    batch, _ = _require_batch(request_context, number)
    discard_held_batch(request_context.store, number, request_context.user.name)
    return create_redirect(build_url("sources", batch.source), f"Discarded {request_context.get_batch_label(batch)}.")


@router.post("/batches/{number}/{action}")
def update_hold(request_context: EditAccess, number: int, action: Literal["release", "withdraw"]) -> Response:
    batch, state = _require_batch(request_context, number)
    if state.code == "uploaded":
        return create_redirect(build_url("sources", batch.source, "batches", number, "preview"))
    if action == "release":
        release_holds(request_context.store, batch, request_context.user.name)
    else:
        withdraw_batch(request_context.store, number, request_context.user.name)
    return create_redirect(
        build_url("sources", request_context.name),
        f"The next run takes {request_context.get_batch_label(batch)} {'in' if action == 'release' else 'out'}.",
    )


@router.get("/profile")
def show_source_profile(request_context: ViewAccess, request: Request, name: str) -> Response:
    table_profile = (
        get_source_profile(request_context.store, name) if name in request_context.workspace.sources else None
    )
    state = request_context.get_state("source", name)
    return render_page(
        request,
        "profile_page.html",
        tab="profile",
        notes=describe_excluded_batches(request_context.store, name) if table_profile else [],
        state=state,
        profile=table_profile,
        columns=table_profile and build_column_contexts(table_profile),
    )


def _start_preview(request_context: RequestContext, batch: Batch) -> Response:
    """Start a preview job for each matcher that the user may view, or a staging job if there is none."""
    matchers = list_runnable_matchers(request_context, batch.source, "view")
    for matcher in matchers:
        start_job(request_context, "matcher", matcher, format_preview_flag(batch.id))
    if not matchers:
        start_job(request_context, "source", batch.source)
    return create_redirect(build_url("sources", batch.source, "batches", batch.id, "preview"))


def _render_preview(request_context: RequestContext, batch: Batch, error: str = "") -> Response:
    store, source = request_context.store, request_context.workspace.get_source(batch.source)
    # Jobs are read before the batch is read again, so that a finished job's staging is never missed.
    staging_job = request_context.server.runs.get_latest_job("source", batch.source)
    is_staging = staging_job is not None and staging_job.succeeded is None
    matchers = list_runnable_matchers(request_context, batch.source, "view")
    previews = [read_matcher_preview(request_context, batch.id, matcher) for matcher in matchers]
    batch = store.batches.get_batch(batch.id)
    is_live = is_staging or any(preview.is_pending for preview in previews)
    requires_mode = not source.key and source.mode is None and bool(store.batches.list_active_batches([batch.source]))
    return render_page(
        request_context.request,
        "upload.html",
        409 if error else 200,
        batch=batch,
        previews=[] if requires_mode else previews,
        # A live page is fetched again by GET, which the address of a refused POST does not serve.
        is_live=is_live and not error,
        guard_reason=recheck_upload(store, batch) if batch.load and (error or not is_live) else None,
        superseded_count=count_superseded_upload_rows(store, batch) if batch.load and not is_live else 0,
        requires_source_mode=requires_mode,
        error=error,
    )


def _render_files(request_context: RequestContext, error: str = "") -> Response:
    states = [
        entry for entry in list_batch_states(request_context.store, request_context.name) if entry[0].status != "gone"
    ]
    values = {
        "source": request_context.workspace.sources.get(request_context.name),
        "state": request_context.get_state("source", request_context.name),
    }
    newest = states[::-1][:_MAX_BATCHES]
    return render_page(
        request_context.request,
        "source.html",
        400 if error else 200,
        batches=newest,
        total=len(states),
        error=error,
        **values,
    )


def _require_batch(request_context: RequestContext, number: int) -> tuple[Batch, BatchState]:
    for batch, state in list_batch_states(request_context.store, request_context.name):
        if batch.id == number:
            return batch, state
    raise HTTPException(404, f"The source {request_context.name} has no batch {number}.")
