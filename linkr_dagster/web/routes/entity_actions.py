"""Form handlers for steward actions. A rejected action is rendered with its cause and the submitted values."""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response
from pydantic import BaseModel

from linkr_dagster.errors import LinkrError
from linkr_dagster.stewardship.actions import Steward, Verdict
from linkr_dagster.stewardship.browsing import list_master_references
from linkr_dagster.stewardship.conflicts import StaleVersionError
from linkr_dagster.stewardship.editing import NoChangeError, Receipt
from linkr_dagster.stewardship.proposals import ContradictionError
from linkr_dagster.web.access import RequestContext, StewardAccess
from linkr_dagster.web.pages import sanitize_local_url
from linkr_dagster.web.stewarding import (
    FilterParameters,
    build_matcher_url,
    redirect_with_undo,
    render_steward_page,
    require_head,
)

router = APIRouter(prefix="/matchers/{name}/actions")


class BaseActionForm(BaseModel):
    back: str = ""
    seen: int | None = None
    supersede: bool = False


class ActionForm(BaseActionForm):
    action: (
        Literal["merge", "split", "separate", "move", "master", "confirm", "unconfirm", "ignore", "resolve"]
        | Literal["override", "reset"]
        | Verdict
    )
    record: list[str] = []
    to: str = ""
    column: str = ""
    value: str = ""
    reverse: bool = False


class BulkActionForm(BaseActionForm):
    action: Literal["resolve", "ignore"]


@router.post("")
def submit_action(request_context: StewardAccess, form: Annotated[ActionForm, Form()]) -> Response:
    return _execute_action(request_context, form, lambda steward: _dispatch_action(steward, form))


@router.post("/all")
def submit_bulk_action(
    request_context: StewardAccess, filter_form: FilterParameters, form: Annotated[BulkActionForm, Form()]
) -> Response:
    def apply_action(steward: Steward) -> Receipt:
        if not (records := list_master_references(request_context.results, filter_form.filter)):
            raise LinkrError("no entity under this filter has duplicates.")
        return _dispatch_action(steward, ActionForm(action=form.action, record=records))

    return _execute_action(request_context, form, apply_action)


@router.post("/{number}/undo")
def undo_action(request_context: StewardAccess, number: int, form: Annotated[BaseActionForm, Form()]) -> Response:
    return _execute_action(request_context, form, lambda steward: steward.undo(number))


def _execute_action(
    request_context: RequestContext, form: BaseActionForm, apply_action: Callable[[Steward], Receipt]
) -> Response:
    require_head(request_context)
    return_url = sanitize_local_url(form.back, build_matcher_url(request_context, "entities"))
    try:
        receipt = apply_action(
            Steward(
                request_context.results, request_context.user.name, supersede=form.supersede, seen_version=form.seen
            )
        )
    except LinkrError as error:
        cause = (
            "contradiction"
            if isinstance(error, ContradictionError)
            else "changed"
            if isinstance(error, StaleVersionError)
            else ""
        )
        message = error.reason if isinstance(error, ContradictionError) else str(error)
        submitted = form.model_dump(exclude_defaults=True)
        return render_steward_page(
            request_context,
            "refused",
            409 if cause else 422,
            error=message,
            cause=cause,
            is_unchanged=isinstance(error, NoChangeError),
            submitted=submitted,
            back=return_url,
        )
    return redirect_with_undo(request_context, receipt, return_url)


def _dispatch_action(steward: Steward, form: ActionForm) -> Receipt:
    if not (records := form.record):
        raise LinkrError("nothing is selected. Tick at least one box first.")
    match form.action, records:
        case "merge", [_] if not form.to.strip():
            raise LinkrError("name the entity to merge it with.")
        case "merge", _:
            return steward.merge(*records, *filter(None, [form.to.strip()]))
        case "split" | "separate", _:
            return steward.split(*records, each=form.action == "separate")
        case "move", _:
            if not form.to.strip():
                raise LinkrError("name the entity or record to move them to.")
            return steward.move(*records, to=form.to.strip())
        case "confirm", _:
            return steward.confirm(*records)
        case "unconfirm", _:
            return steward.unconfirm(*records)
        case "ignore", _:
            return steward.ignore(*records)
        case "resolve", _:
            return steward.resolve(*records)
        case "master", [record]:
            return steward.make_master(record)
        case "override", [record]:
            return steward.override(record, form.column, form.value)
        case "reset", [left, right]:
            return steward.reset(left, right)
        case "keep-left" | "keep-right" | "not-duplicates", [left, right]:
            return (
                steward.reverse(left, right, form.action)
                if form.reverse
                else steward.decide((left, right, form.action))
            )
    raise LinkrError(t"select exactly {'one record' if form.action in ('master', 'override') else 'two records'}.")
