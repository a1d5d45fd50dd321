"""The first tab of matchers, standardized tables, profiles and targets."""

from fastapi import APIRouter, Request, Response

from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.ingestion.profiles import load_profile
from linkr_dagster.planning.overview import summarize_version
from linkr_dagster.planning.status import list_batches_with_rejections, list_run_notes
from linkr_dagster.reporting.profile import build_column_contexts
from linkr_dagster.resolution.reports import build_report
from linkr_dagster.stewardship.queue import read_review_status
from linkr_dagster.store.deliveries import DeliveryRepository
from linkr_dagster.store.standardized import StandardizedTables
from linkr_dagster.web.access import ViewAccess
from linkr_dagster.web.pages import build_url, create_redirect, render_page

router = APIRouter()


@router.get("/matchers/{name}")
def show_matcher(request_context: ViewAccess, request: Request, name: str) -> Response:
    state, report, notes = request_context.get_state("matcher", name), None, []
    rejecting_batches = []
    if name in request_context.workspace.matchers and (head := request_context.results.read_head()):
        report = build_report(
            name, head.fitted, summarize_version(head), read_review_status(request_context.results).pending_count
        )
        notes = list_run_notes(request_context.store, name)
        rejecting_batches = [
            batch
            for batch in list_batches_with_rejections(request_context.store, head)
            if request_context.has_right("view", "source", batch.source)
        ]
    return render_page(
        request, "matcher.html", state=state, report=report, notes=notes, rejecting_batches=rejecting_batches
    )


@router.get("/standardizations/{name}")
def show_standardization(request_context: ViewAccess, request: Request, name: str) -> Response:
    label = StandardizedTables(request_context.store).read_metadata(name)
    state = request_context.get_state("standardization", name)
    return render_page(
        request,
        "standardization.html",
        state=state,
        statistics=label and label.statistics,
        as_table="table" in request.query_params,
    )


@router.get("/profiles/{name}")
def show_profile(request_context: ViewAccess, request: Request, name: str) -> Response:
    table_profile, state = (
        load_profile(request_context.store, name),
        request_context.get_state("profile", name),
    )
    return render_page(
        request,
        "profile_page.html",
        tab="",
        state=state,
        profile=table_profile,
        columns=table_profile and build_column_contexts(table_profile),
    )


@router.get("/targets/{name}")
def show_target(request_context: ViewAccess, request: Request, name: str) -> Response:
    state, last_delivery = (
        request_context.get_state("target", name),
        DeliveryRepository(request_context.store, name).read_state(),
    )
    return render_page(
        request,
        "target.html",
        state=state,
        target=request_context.workspace.targets.get(name),
        last_delivery=last_delivery,
    )


def redirect_to_settings(request_context: ViewAccess) -> Response:
    return create_redirect(build_url(request_context.kind.plural, request_context.name, "edit"))


for _kind in ("connection", "suite", "domain", "dictionary"):
    router.get(f"/{KINDS[_kind].plural}/{{name}}")(redirect_to_settings)
