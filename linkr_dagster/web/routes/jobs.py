"""Starting background jobs, and showing their progress."""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Request, Response

from linkr_dagster.administration.permissions import Author, can_view_run_error
from linkr_dagster.clustering.changes import count_changes
from linkr_dagster.config.files.dependencies import ConfigReference
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.resolution.changes import describe_changes, sample_changes
from linkr_dagster.resolution.run import Run, RunOptions
from linkr_dagster.store.store import StoreBusyError, raise_store_busy
from linkr_dagster.transfers.suspensions import check_not_suspended, find_suspensions
from linkr_dagster.web.access import EditAccess, RequestContext, UserAccess
from linkr_dagster.web.erasure_jobs import count_erasures
from linkr_dagster.web.pages import build_url, create_redirect, render_page
from linkr_dagster.web.runs import Job

router = APIRouter()
COMMANDS_BY_KIND = {
    "matcher": "run",
    "source": "stage",
    "standardization": "standardize",
    "profile": "profile",
    "target": "deliver",
}
_MAX_EXAMPLES = 30


def start_job(request_context: RequestContext, kind: str, name: str, *flags: str) -> Response:
    job = request_context.server.runs.start_job(
        kind, name, COMMANDS_BY_KIND[kind], *flags, erasure_count=count_erasures(request_context.store)
    )
    job.users.add(request_context.account_id)
    return create_redirect(build_url("jobs", job.number))


def submit_run(
    request_context: EditAccess,
    option: Annotated[list[Literal["preview", "retrain", "full"]], Form()] = [],  # noqa: B006
) -> Response:
    kind = request_context.kind.name
    # Raise the configuration's error, if any. The command would skip it and run another kind with the same name.
    request_context.workspace.get_config(kind, request_context.name)
    check_not_suspended(request_context.store, kind, request_context.name)
    return start_job(
        request_context,
        kind,
        request_context.name,
        *(f"--{option_name}" for option_name in option if kind == "matcher"),
    )


for _kind in COMMANDS_BY_KIND:
    router.post(f"/{KINDS[_kind].plural}/{{name}}/run")(submit_run)


@router.get("/jobs/{number}")
def show_job(request_context: UserAccess, request: Request, number: int) -> Response:
    if (job := request_context.server.runs.get_job(number)) is None:
        raise HTTPException(404, "This run is no longer known here. The pages of its results are up to date.")
    is_dataset = job.kind == "dataset"
    if not is_dataset:
        request_context.require_right("edit", job.kind, job.name)
    elif not request_context.user.is_admin and request_context.account_id not in job.users:
        raise HTTPException(404, "This run is shown only to the user who started it.")
    if is_stale := job.succeeded is not None and job.erasure_count != count_erasures(request_context.store):
        job.lines, job.preview = [], None
    can_see_output = not is_stale and (request_context.user.is_admin or request_context.account_id in job.users)
    has_preview = can_see_output and job.succeeded and "--preview" in job.arguments
    if has_preview and job.preview is None:
        check_not_suspended(request_context.store, job.kind, job.name)
        with suppress(StoreBusyError):
            job.preview = _compute_preview(request_context, job)
    return render_page(
        request,
        "job.html",
        job=job,
        config_url=build_url("datasets" if is_dataset else KINDS[job.kind].plural, job.name),
        is_live=job.succeeded is None or (has_preview and job.preview is None),
        preview=has_preview and job.preview,
        failure=_describe_failure(request_context, job) if can_see_output else "Run it again to see why.",
    )


def list_staged_sources(workspace: Workspace, name: str) -> list[ConfigReference]:
    """Return the sources that `linkr stage NAME` takes in: the source and the dataset of that name."""
    return [
        ConfigReference("source", source_name)
        for source_name, source in workspace.sources.items()
        if name in (source_name, source.dataset)
    ]


def _describe_failure(request_context: RequestContext, job: Job) -> str:
    if not job.lines:
        return "It was stopped."
    text = "\n".join(job.lines[-30:])
    if request_context.user.is_admin:
        return text
    if job.has_crashed:
        return "LinkR had an internal error. An administrator can see the details on this page."
    command = job.commands[job.command_index]
    workspace, author = request_context.workspace, Author(request_context.user, request_context.has_right)
    subjects = [ConfigReference(command.kind, command.name)]
    if command.kind == "dataset":
        subjects = list_staged_sources(workspace, command.name)
    suspensions = find_suspensions(request_context.store)
    if subjects and all(can_view_run_error(author, workspace, subject, job.step, suspensions) for subject in subjects):
        return text
    return "The cause may lie in something that is not shared with you. An administrator can see it on this page."


def _compute_preview(request_context: RequestContext, job: Job) -> dict[str, object]:
    """Count and sample the changes of `job`. It left a run checkpoint, so only the comparison is computed here."""
    options = RunOptions(preview=True, retrain="--retrain" in job.arguments, full="--full" in job.arguments)
    with request_context.store.lock_writer(raise_store_busy):
        head, version, changes = Run(request_context.store, job.name, options).preview_changes()
        examples = sample_changes(changes, _MAX_EXAMPLES)
        return {"counts": count_changes(changes), "rows": describe_changes(head, version, examples).rows(named=True)}
