"""Upload files, check their columns, and run a new matcher on them."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from hashlib import sha256
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, File, HTTPException, Path, Request, Response, UploadFile

from linkr_dagster.administration.quick_start import lifecycle
from linkr_dagster.administration.quick_start.state import QuickStart
from linkr_dagster.errors import LinkrError
from linkr_dagster.web.access import RequestContext, UserAccess
from linkr_dagster.web.guard import MAX_FORM_BYTES, extract_token
from linkr_dagster.web.pages import build_url, create_redirect, render_page
from linkr_dagster.web.quick_start import labels
from linkr_dagster.web.quick_start.form import list_control_values, list_field_choices, parse_settings
from linkr_dagster.web.routes.jobs import start_job

_CLEANUP_INTERVAL_SECONDS = 60


@asynccontextmanager
async def _run_cleanup_task(app: FastAPI) -> AsyncIterator[None]:
    """Delete abandoned files while the app runs, even if it gets no further request."""
    store = app.state.server.store

    async def delete_periodically() -> None:
        while True:
            await asyncio.to_thread(store.delete_idle_quick_starts, lifecycle.IDLE_TIMEOUT_SECONDS)
            await asyncio.sleep(_CLEANUP_INTERVAL_SECONDS)

    task = asyncio.create_task(delete_periodically())
    yield
    task.cancel()


async def _read_form(request: Request) -> dict[str, str]:
    # Each column has two controls, so a wide file exceeds the default `max_fields`.
    async with request.form(max_files=0, max_fields=MAX_FORM_BYTES // 16) as form:
        return {name: value for name, value in form.items() if isinstance(value, str)}


router = APIRouter(lifespan=_run_cleanup_task)
Token = Annotated[str, Path(pattern="^[0-9a-f]{1,32}$")]


@router.get("/start")
def show_upload_form(_: UserAccess, request: Request) -> Response:
    return render_page(request, "start.html", error="")


@router.post("/start")
def submit_files(
    request_context: UserAccess,
    request: Request,
    files: Annotated[list[UploadFile], File()] = [],  # noqa: B006
) -> Response:
    uploads = [(upload.filename, upload.file) for upload in files if upload.filename]
    try:
        quick_start = lifecycle.create_quick_start(request_context.store, _compute_owner(request), uploads)
    except LinkrError as error:
        return render_page(request, "start.html", 400, error=str(error))
    return create_redirect(build_url("start", quick_start.token))


@router.get("/start/{token}")
def show_columns(request_context: UserAccess, token: Token) -> Response:
    with _open_quick_start(request_context, token) as quick_start:
        return _render_columns(request_context.request, quick_start, list_control_values(quick_start))


@router.post("/start/{token}")
def submit_columns(
    request_context: UserAccess, token: Token, form: Annotated[dict[str, str], Depends(_read_form)]
) -> Response:
    """Apply the form. Its `action` is `confirm`, `update` or `cancel`, and `remove` is the index of a file."""
    store, request = request_context.store, request_context.request
    with _open_quick_start(request_context, token) as quick_start:
        if form.get("action") == "cancel" or [form.get("remove")] == [str(file.index) for file in quick_start.files]:
            lifecycle.delete_quick_start(store, quick_start)
            return create_redirect("/start", "The files were deleted. Nothing was created.")
        values = list_control_values(quick_start)
        if form.get("revision") != str(quick_start.revision):
            error = "These files were changed in another tab. Check the settings below, and try again."
            return _render_columns(request, quick_start, values, error, 409)
        values |= form
        try:
            settings = parse_settings(quick_start, values)
            # Other read options give other columns, which the user has not seen yet.
            reread_indexes = [file.index for file in quick_start.files if settings[file.index].read != file.read]
            settings = {index: item for index, item in settings.items() if str(index) != form.get("remove")}
            quick_start = lifecycle.update_quick_start(store, quick_start, values["name"].strip(), settings)
            if reread_indexes or form.get("action") != "confirm":
                notice = "Updated. Check the columns, then press Find duplicates."
                fragment = f"#file-{reread_indexes[0]}" if reread_indexes else ""
                return create_redirect(build_url("start", token) + fragment, notice)
            values = list_control_values(quick_start)
            matcher, sources = lifecycle.confirm_quick_start(store, quick_start)
        except LinkrError as error:
            return _render_columns(request, quick_start, values, str(error), 400)
    for kind, config_name in (("matcher", matcher), *(("source", source) for source in sources)):
        request_context.server.accounts.claim_ownership(kind, config_name, request_context.user)
    return start_job(request_context, "matcher", matcher)


def _compute_owner(request: Request) -> str:
    """Identify the session rather than the user's name, which a later account may reuse."""
    return sha256(extract_token(request.headers, request.cookies).encode()).hexdigest()


@contextmanager
def _open_quick_start(request_context: RequestContext, token: str) -> Iterator[QuickStart]:
    owner = _compute_owner(request_context.request)
    try:
        with lifecycle.open_quick_start(request_context.store, owner, token) as quick_start:
            yield quick_start
    except lifecycle.QuickStartNotFoundError as error:
        raise HTTPException(404, str(error)) from None


def _render_columns(
    request: Request, quick_start: QuickStart, values: Mapping[str, str], error: str = "", status: int = 200
) -> Response:
    return render_page(
        request,
        "start_columns.html",
        status,
        quick_start=quick_start,
        controls=values,
        stored_controls=list_control_values(quick_start),
        field_choices={file.index: list_field_choices(quick_start, file) for file in quick_start.files},
        labels=labels,
        error=error,
    )
