"""A matcher's versions: the changes of each run, and rollback of the last one."""

from fastapi import APIRouter, HTTPException, Request, Response

from linkr_dagster.administration.rollback import find_last_run, roll_back_run
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.holds import release_holds
from linkr_dagster.resolution.changes import describe_publication
from linkr_dagster.resolution.inputs import gather_inputs
from linkr_dagster.web.access import EditAccess, ViewAccess
from linkr_dagster.web.pages import build_url, create_redirect, render_page

router = APIRouter(prefix="/matchers/{name}")
_MAX_VERSIONS = 100


@router.get("/versions")
def show_versions(request_context: ViewAccess, request: Request, name: str) -> Response:
    try:
        undoable = find_last_run(request_context.results)[0].number
    except LinkrError:
        undoable = None
    entries = [entry for entry in request_context.results.list_publications() if entry.kind != "action"][::-1][
        :_MAX_VERSIONS
    ]
    inputs = gather_inputs(request_context.store, name) if name in request_context.workspace.matchers else None
    job = request_context.server.runs.get_latest_job("matcher", name)
    return render_page(request, "versions.html", entries=entries, undoable=undoable, inputs=inputs, job=job)


@router.get("/versions/{number}")
def show_version(request_context: ViewAccess, request: Request, number: int) -> Response:
    for entry in request_context.results.list_publications():
        if entry.number == number:
            return render_page(
                request,
                "version.html",
                entry=entry,
                rows=describe_publication(request_context.results, entry).rows(named=True),
            )
    raise HTTPException(404, f"There is no version {number}.")


@router.post("/versions/{number}/rollback")
def post_rollback(request_context: EditAccess, name: str, number: int) -> Response:
    with request_context.store.lock_writer():
        if find_last_run(request_context.results)[0].number != number:
            raise HTTPException(409, f"Version {number} is no longer the last run. Nothing was rolled back.")
        counts = roll_back_run(request_context.store, name, request_context.user.name)
    return create_redirect(
        build_url("matchers", name, "versions", counts["version"]),
        "The run was rolled back, and what it took in is held.",
    )


@router.post("/release")
def post_release(request_context: EditAccess, name: str) -> Response:
    # Releasing a hold that applies to all matchers (quarantine, withheld deletions) needs `edit` on the source.
    holds = request_context.store.batches.get_holds("")
    for batch in request_context.store.batches.list_batches(*request_context.workspace.get_matcher(name).sources):
        if (batch.id in holds and holds[batch.id].allows_bulk_release) or (
            batch.load and batch.load.deletion_hold_reason
        ):
            request_context.require_right("edit", "source", batch.source)
    release_holds(request_context.store, name, request_context.user.name)
    return create_redirect(build_url("matchers", name, "versions"), "Released, for the next run to take in.")
