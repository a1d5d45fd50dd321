"""The JSON API: sessions and queries. A route's `name` is its OpenAPI operation id, and its docstring is published."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query, Request

from linkr_dagster.errors import LinkrError
from linkr_dagster.queries import explain as explaining
from linkr_dagster.queries.lookup import Answer, lookup_record
from linkr_dagster.stewardship.browsing import EntityFilter, Page, Show, Status, list_entities_page
from linkr_dagster.stewardship.entities import read_entity, resolve_references
from linkr_dagster.stewardship.golden_page import GoldenPage, read_golden_page
from linkr_dagster.stewardship.history import find_actions
from linkr_dagster.stewardship.queue import Queue, read_review_queue
from linkr_dagster.store.accounts import RIGHTS, SESSION_SECONDS
from linkr_dagster.store.ledger import Action
from linkr_dagster.web import api_models as models
from linkr_dagster.web.access import PublicAccess, UserAccess, ViewAccess
from linkr_dagster.web.api_models import MAX_INTEGER, QueryText, describe_error_responses
from linkr_dagster.web.guard import extract_token
from linkr_dagster.web.routes.login import open_session

router = APIRouter(prefix="/api", generate_unique_id_function=lambda route: route.name)
matcher_router = APIRouter(
    prefix="/matchers/{name}", tags=["Asking"], responses=describe_error_responses(400, 401, 404, 422)
)

Offset = Annotated[int, Query(ge=0, le=MAX_INTEGER, description="How many to skip.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="How many to give, up to 1,000.")]
Score = Annotated[float | None, Query(ge=0, le=1, description="A bound on the entity's lowest score.")]
Record = Annotated[QueryText, Query(description="SOURCE:ID, or an entity's id.")]


@router.post(
    "/login",
    name="login",
    tags=["Sessions"],
    responses=describe_error_responses(400, 401, 422, 429),
    openapi_extra={"security": []},
)
def create_session(server: PublicAccess, request: Request, body: models.Credentials) -> models.Session:
    """Get a token, to send as `Authorization: Bearer TOKEN`."""
    return models.Session(open_session(server, request, body.user, body.password), SESSION_SECONDS)


@router.post("/logout", name="logout", tags=["Sessions"], status_code=204, responses=describe_error_responses(401))
def delete_session(request_context: UserAccess, request: Request) -> None:
    """End the session of this token."""
    request_context.server.accounts.sign_out(extract_token(request.headers, request.cookies))


@router.get("/matchers", name="matchers", tags=["Asking"], responses=describe_error_responses(401))
def list_matchers(request_context: UserAccess) -> list[models.Matcher]:
    """The matchers that the user may view. One that has not run has no version."""
    summaries = []
    for name in request_context.list_visible_names("matcher"):
        if config := request_context.workspace.matchers.get(name):
            head = request_context.store.get_results(name).read_head()
            right = next(right for right in reversed(RIGHTS) if request_context.has_right(right, "matcher", name))
            version, record_count, fields = (
                (head.number, head.manifest.record_count, head.resolved_config.columns) if head else (None, 0, [])
            )
            summaries.append(
                models.Matcher(name, config.description, right, version, record_count, [*config.sources], fields)
            )
    return summaries


@matcher_router.post("/lookup", name="lookup")
def look_up_record(request_context: ViewAccess, body: models.Question) -> Answer:
    """One record's likely duplicates, with reasons, and the entity that a run would put it in. Nothing is stored."""
    return lookup_record(request_context.results, body.values, body.source, body.id)


@matcher_router.get("/explain", name="explain")
def explain_pair(request_context: ViewAccess, left: Record, right: Record) -> models.Explained:
    """Why two records are, or are not, one entity."""
    explanation = explaining.explain_records(request_context.results, left, right)
    scored = explanation.scored
    evidence = [models.Evidence(**row) for row in scored.evidence.drop("pair").iter_rows(named=True)]
    records, entities = list(explanation.records), list(explanation.entities)
    return models.Explained(
        records,
        entities,
        scored.score,
        scored.verdict,
        explanation.compared,
        explanation.keys,
        explanation.reasons,
        evidence,
    )


@matcher_router.get("/entities", name="entities")
def list_entities(
    request_context: ViewAccess,
    search: Annotated[
        QueryText, Query(description="Words that one record must all hold, ignoring accents and punctuation.")
    ] = "",
    show: Show = "all",
    status: Status = "any",
    min_score: Score = None,
    max_score: Score = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> Page:
    """A page of entities, those with duplicates first. Each lists up to ten members, and no origins."""
    return list_entities_page(
        request_context.results, EntityFilter(search, show, status, min_score, max_score), offset, limit
    )


@matcher_router.get("/entities/{entity:path}", name="entity")
def get_entity(
    request_context: ViewAccess,
    entity: Annotated[QueryText, Path(description="An entity's id, or one of its records as SOURCE:ID.")],
    offset: Offset = 0,
    limit: Limit = 1000,
) -> models.Found:
    """One entity with a page of its members. The id of one that was merged away gives its successor."""
    head = request_context.results.require_head()
    try:
        (entity_number,) = resolve_references(head, [entity])[1].values()
    except LinkrError as error:
        raise HTTPException(404, str(error)) from None
    return models.Found(
        head.number, read_entity(head, entity_number, request_context.results.ledger, slice(offset, offset + limit))
    )


@matcher_router.get("/golden", name="golden")
def list_golden_records(request_context: ViewAccess, offset: Offset = 0, limit: Limit = 100) -> GoldenPage:
    """A page of golden records, the oldest id first. Pages fit together while their version is the same."""
    return read_golden_page(request_context.results, offset, limit)


@matcher_router.get("/review", name="review")
def list_review_pairs(request_context: ViewAccess, offset: Offset = 0, limit: Limit = 100) -> Queue:
    """A page of the pairs that wait for a steward."""
    return read_review_queue(request_context.results, offset, limit)


@matcher_router.get("/history", name="history")
def list_actions(
    request_context: ViewAccess,
    record: Annotated[QueryText | None, Query(description="Only actions on this SOURCE:ID or entity id.")] = None,
    author: QueryText | None = None,
    kind: QueryText | None = None,
    before: Annotated[int | None, Query(ge=1, le=MAX_INTEGER, description="Only actions older than this one.")] = None,
    limit: Limit = 100,
) -> list[Action]:
    """The audit trail, newest first."""
    return find_actions(request_context.results, record, author, kind, limit, before)


router.include_router(matcher_router)
