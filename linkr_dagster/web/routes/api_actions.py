"""The JSON API: steward actions. A route's `name` is its OpenAPI operation id."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import APIRouter, HTTPException

from linkr_dagster.stewardship.actions import Steward
from linkr_dagster.stewardship.conflicts import StaleVersionError
from linkr_dagster.stewardship.editing import Receipt
from linkr_dagster.stewardship.proposals import ContradictionError
from linkr_dagster.web import api_models as models
from linkr_dagster.web.access import RequestContext, StewardAccess

router = APIRouter(
    prefix="/api/matchers/{name}",
    tags=["Steward actions"],
    responses=models.describe_error_responses(400, 401, 403, 404, 409, 422),
    generate_unique_id_function=lambda route: route.name,
)


@contextmanager
def _open_steward(request_context: RequestContext, body: models.ActionBody) -> Iterator[Steward]:
    try:
        yield Steward(
            request_context.results, request_context.user.name, supersede=body.supersede, seen_version=body.seen
        )
    except (StaleVersionError, ContradictionError) as error:
        raise HTTPException(409, str(error)) from None


@router.post("/merge", name="merge", description=Steward.merge.__doc__)
def merge_entities(request_context: StewardAccess, body: models.OnRecords) -> Receipt:
    with _open_steward(request_context, body) as steward:
        return steward.merge(*body.records)


@router.post("/split", name="split", description=Steward.split.__doc__)
def split_records(request_context: StewardAccess, body: models.Split) -> Receipt:
    with _open_steward(request_context, body) as steward:
        return steward.split(*body.records, each=body.each)


@router.post("/move", name="move", description=Steward.move.__doc__)
def move_records(request_context: StewardAccess, body: models.Move) -> Receipt:
    with _open_steward(request_context, body) as steward:
        return steward.move(*body.records, to=body.to)


@router.post("/master", name="master", description="Make a record the master of its entity.")
def set_master(request_context: StewardAccess, body: models.OnRecord) -> Receipt:
    with _open_steward(request_context, body) as steward:
        return steward.make_master(body.record)


@router.post("/confirm", name="confirm", description=Steward.confirm.__doc__)
def confirm_entities(request_context: StewardAccess, body: models.OnRecords) -> Receipt:
    with _open_steward(request_context, body) as steward:
        return steward.confirm(*body.records)


@router.post("/unconfirm", name="unconfirm", description=Steward.unconfirm.__doc__)
def unconfirm_entities(request_context: StewardAccess, body: models.OnRecords) -> Receipt:
    with _open_steward(request_context, body) as steward:
        return steward.unconfirm(*body.records)


@router.post("/ignore", name="ignore", description=Steward.ignore.__doc__)
def ignore_entities(request_context: StewardAccess, body: models.OnRecords) -> Receipt:
    with _open_steward(request_context, body) as steward:
        return steward.ignore(*body.records)


@router.post("/resolve", name="resolve", description=Steward.resolve.__doc__)
def resolve_entities(request_context: StewardAccess, body: models.OnRecords) -> Receipt:
    with _open_steward(request_context, body) as steward:
        return steward.resolve(*body.records)


@router.post("/override", name="override", description=Steward.override.__doc__)
def override_value(request_context: StewardAccess, body: models.Override) -> Receipt:
    with _open_steward(request_context, body) as steward:
        return steward.override(body.record, body.column, body.value)


@router.post("/decide", name="decide", description="Decide pairs. Keeping a side merges the two entities under it.")
def decide_pairs(request_context: StewardAccess, body: models.Decide) -> Receipt:
    with _open_steward(request_context, body) as steward:
        return steward.decide(*((pair.left, pair.right, pair.verdict) for pair in body.pairs))


@router.post("/reset", name="reset", description=Steward.reset.__doc__)
def reset_pair(request_context: StewardAccess, body: models.OnPair) -> Receipt:
    with _open_steward(request_context, body) as steward:
        return steward.reset(body.left, body.right)


@router.post("/undo", name="undo", description=Steward.undo.__doc__)
def undo_action(request_context: StewardAccess, body: models.Undo) -> Receipt:
    with _open_steward(request_context, body) as steward:
        return steward.undo(body.action)
