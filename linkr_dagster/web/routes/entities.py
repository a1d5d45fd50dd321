"""The entity list, the entity detail page, and the explanation of a pair."""

import numpy as np
from fastapi import APIRouter, BackgroundTasks, HTTPException, Response

from linkr_dagster.clustering.ids import format_id
from linkr_dagster.errors import LinkrError
from linkr_dagster.queries.explain import explain_records
from linkr_dagster.stewardship.browsing import list_entities_page
from linkr_dagster.stewardship.entities import (
    read_entities,
    read_entity,
    read_members,
    resolve_entity_id,
    resolve_references,
)
from linkr_dagster.stewardship.reasons import explain_against_master
from linkr_dagster.stewardship.views import group_into_cells
from linkr_dagster.store.bulk.text_search import prepare_search
from linkr_dagster.web.access import ViewAccess
from linkr_dagster.web.pages import create_redirect
from linkr_dagster.web.stewarding import (
    FilterParameters,
    PageNumber,
    Pagination,
    build_matcher_url,
    get_user_columns,
    render_steward_page,
    require_head,
)

router = APIRouter(prefix="/matchers/{name}")
ENTITIES_PER_PAGE = 20
RECORDS_PER_PAGE = 10


@router.get("/entities")
def show_entities(
    request_context: ViewAccess,
    filter_form: FilterParameters,
    background_tasks: BackgroundTasks,
    page_number: PageNumber = 1,
) -> Response:
    if (head := request_context.results.read_head()) is None:
        return render_steward_page(request_context, "unrun", tab="entities")
    try:
        entity_filter = filter_form.filter
    except LinkrError as error:
        return render_steward_page(
            request_context, "entities", 422, filter_form=filter_form, entity_page=None, error=str(error)
        )
    entity_page = list_entities_page(
        request_context.results, entity_filter, (page_number - 1) * ENTITIES_PER_PAGE, ENTITIES_PER_PAGE
    )
    pagination = Pagination(entity_page.total, ENTITIES_PER_PAGE, page_number)
    if pagination.number != page_number:
        return create_redirect(
            build_matcher_url(request_context, "entities", **filter_form.query, page=pagination.number)
        )
    background_tasks.add_task(prepare_search, head["records"])
    return render_steward_page(
        request_context,
        "entities",
        filter_form=filter_form,
        entity_page=entity_page,
        pagination=pagination,
        cells=group_into_cells(get_user_columns(request_context, head)),
    )


@router.get("/entities/{id}")
def show_entity(request_context: ViewAccess, id: str, page_number: PageNumber = 1) -> Response:
    head = require_head(request_context)
    try:
        entity_number = resolve_entity_id(head, id)
    except LinkrError as error:
        raise HTTPException(404, str(error)) from None
    if format_id(entity_number) != id:
        return create_redirect(build_matcher_url(request_context, "entities", format_id(entity_number)))
    (entity_summary,) = read_entities(head, np.array([entity_number]), 1)
    master, pagination = (
        entity_summary.members[0],
        Pagination(entity_summary.record_count, RECORDS_PER_PAGE, page_number),
    )
    entity_details = read_entity(
        head,
        entity_number,
        request_context.results.ledger,
        slice(pagination.offset, pagination.offset + pagination.size),
    )
    reasons = explain_against_master(
        head, master, [member for member in entity_details.members if not member.is_master]
    )
    columns = get_user_columns(request_context, head)
    return render_steward_page(
        request_context,
        "entity",
        entity=entity_details,
        master=master,
        pagination=pagination,
        reasons=reasons,
        columns=columns,
        seen=head.number,
    )


@router.get("/why")
def show_explanation(request_context: ViewAccess, left: str = "", right: str = "") -> Response:
    head, form_values = require_head(request_context), {"left": left, "right": right, "explanation": None}
    if not left.strip() or not right.strip():
        return render_steward_page(request_context, "why", 200, **form_values)
    try:
        explanation = explain_records(request_context.results, left, right)
        identities, _ = resolve_references(head, explanation.records)
    except LinkrError as error:
        return render_steward_page(request_context, "why", 422, **form_values, error=str(error))
    members_by_identity = read_members(head, identities)
    pair = [members_by_identity[identity] for identity in identities]
    return render_steward_page(
        request_context,
        "why",
        200,
        **form_values | {"explanation": explanation},
        pair=pair,
        columns=get_user_columns(request_context, head),
    )
