"""The review queue, decided pairs, and the import of decisions from a file."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response, UploadFile

from linkr_dagster.engine.decisions import DecisionKind
from linkr_dagster.errors import LinkrError
from linkr_dagster.queries.explain import explain_records
from linkr_dagster.stewardship.actions import Steward, Verdict
from linkr_dagster.stewardship.proposals import ContradictionError
from linkr_dagster.stewardship.queue import list_decided_pairs, read_review_queue, read_review_status
from linkr_dagster.stewardship.review_file import read_decisions
from linkr_dagster.stewardship.views import group_into_cells
from linkr_dagster.web.access import RequestContext, StewardAccess, ViewAccess
from linkr_dagster.web.stewarding import (
    PageNumber,
    Pagination,
    build_matcher_url,
    get_user_columns,
    redirect_with_undo,
    render_steward_page,
    require_head,
)

router = APIRouter(prefix="/matchers/{name}/review")
PAIRS_PER_PAGE = 20


@router.get("")
def show_review_queue(request_context: ViewAccess, page_number: PageNumber = 1) -> Response:
    if (head := request_context.results.read_head()) is None:
        return render_steward_page(request_context, "unrun", tab="review")
    queue = read_review_queue(request_context.results, page_number - 1, 1)
    if queue.total and not queue.pairs:
        page_number, queue = 1, read_review_queue(request_context.results, 0, 1)
    pair = [side for pending_pair in queue.pairs for side in (pending_pair.left, pending_pair.right)]
    explanation = explain_records(request_context.results, pair[0].reference, pair[1].reference) if pair else None
    values = {"pair": pair, "explanation": explanation, "columns": get_user_columns(request_context, head)}
    return render_steward_page(
        request_context,
        "review",
        200,
        state=read_review_status(request_context.results),
        queue=queue,
        number=page_number,
        **values,
    )


@router.get("/decided")
def show_decided_pairs(
    request_context: ViewAccess, verdict: Literal["merged", "parted"] = "merged", page_number: PageNumber = 1
) -> Response:
    head, state = require_head(request_context), read_review_status(request_context.results)
    pagination = Pagination(
        state.merged_count if verdict == "merged" else state.separated_count, PAIRS_PER_PAGE, page_number
    )
    pairs = list_decided_pairs(
        request_context.results,
        DecisionKind.JOINED if verdict == "merged" else DecisionKind.CANNOT_LINK,
        pagination.offset,
        pagination.size,
    )
    values = {"pairs": pairs, "cells": group_into_cells(get_user_columns(request_context, head)), "seen": head.number}
    return render_steward_page(
        request_context, "decided", 200, state=state, verdict=verdict, pagination=pagination, **values
    )


@router.get("/file")
def show_review_file(request_context: ViewAccess) -> Response:
    require_head(request_context)
    return _render_review_file(request_context, 200)


@router.post("/file")
def import_review_file(
    request_context: StewardAccess, file: UploadFile, supersede: Annotated[bool, Form()] = False
) -> Response:
    require_head(request_context)
    try:
        pairs = _read_uploaded_decisions(file)
        receipt = Steward(request_context.results, request_context.user.name, supersede=supersede).import_pairs(*pairs)
    except ContradictionError as error:
        return _render_review_file(
            request_context, 409, f"{error.reason} Tick the box below to replace the earlier decision."
        )
    except LinkrError as error:
        return _render_review_file(request_context, 422, str(error), supersede)
    return redirect_with_undo(
        request_context,
        receipt,
        build_matcher_url(request_context, "review"),
    )


def _render_review_file(
    request_context: RequestContext, status: int, error: str = "", supersede: bool = False
) -> Response:
    return render_steward_page(
        request_context,
        "review_file",
        status,
        state=read_review_status(request_context.results),
        error=error,
        supersede=supersede,
    )


def _read_uploaded_decisions(file: UploadFile) -> list[tuple[str, str, Verdict]]:
    name = file.filename or ""
    if (suffix := Path(name).suffix.lower()) not in (".xlsx", ".csv"):
        raise LinkrError("choose the filled-in review file, as .xlsx or .csv.")
    with tempfile.TemporaryDirectory() as directory:
        with (path := Path(directory, f"review{suffix}")).open("wb") as temporary_file:
            shutil.copyfileobj(file.file, temporary_file)
        try:
            return read_decisions(path)
        except LinkrError as error:
            raise LinkrError(error.message.replace_text(str(path), name)) from None
