"""A user's table settings, and the downloads of entities."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response
from pydantic import BaseModel

from linkr_dagster.errors import LinkrError
from linkr_dagster.queries.workspace_api import get_outcome_table
from linkr_dagster.resolution.published_outcome import read_published_outcome
from linkr_dagster.stewardship.views import ColumnSettings, build_view_table, check_columns
from linkr_dagster.store.serialization import serialize_model
from linkr_dagster.web.access import ViewAccess
from linkr_dagster.web.large_workbooks import create_large_workbook_response
from linkr_dagster.web.pages import create_redirect, sanitize_local_url
from linkr_dagster.web.stewarding import (
    FilterParameters,
    build_matcher_url,
    get_user_columns,
    render_steward_page,
    require_head,
)

router = APIRouter(prefix="/matchers/{name}")


class TableSettingsForm(BaseModel):
    """`column` and `title` have an item for every column. The other lists contain the indexes of checked columns."""

    column: list[str] = []
    title: list[str] = []
    shown: list[int] = []
    bold: list[int] = []
    labelled: list[int] = []
    new_line: list[int] = []
    reset: bool = False
    back: str = ""


@router.get("/table")
def show_table_settings(request_context: ViewAccess, back: str = "") -> Response:
    return render_steward_page(
        request_context,
        "table",
        columns=get_user_columns(request_context, require_head(request_context)),
        back=sanitize_local_url(back, build_matcher_url(request_context, "entities")),
    )


@router.post("/table")
def save_table_settings(request_context: ViewAccess, form: Annotated[TableSettingsForm, Form()]) -> Response:
    back, checkbox_groups = (
        sanitize_local_url(form.back, build_matcher_url(request_context, "entities")),
        (form.shown, form.bold, form.labelled, form.new_line),
    )
    columns = [
        ColumnSettings(name, title.strip() or name, *(index in checked_indexes for checked_indexes in checkbox_groups))
        for index, (name, title) in enumerate(zip(form.column, form.title, strict=False))
    ]
    try:
        if not form.reset:
            check_columns(columns)
    except LinkrError as error:
        return render_steward_page(request_context, "table", 422, columns=columns, back=back, error=str(error))
    settings = None if form.reset else [serialize_model(column) for column in columns]
    request_context.server.accounts.update_preferences(
        request_context.user, "matcher", request_context.name, table=settings
    )
    return create_redirect(back, "Your table settings are reset." if form.reset else "Your table settings are saved.")


@router.get("/export")
def export_view(request_context: ViewAccess, filter_form: FilterParameters) -> Response:
    head = require_head(request_context)
    return create_large_workbook_response(
        f"{request_context.name}-view",
        build_view_table(
            head, request_context.results.ledger, filter_form.filter, get_user_columns(request_context, head)
        ),
    )


@router.get("/download")
def download_table(request_context: ViewAccess, table: Literal["golden", "clusters", "review"] = "golden") -> Response:
    require_head(request_context)
    return create_large_workbook_response(
        f"{request_context.name}-{table}",
        get_outcome_table(read_published_outcome(request_context.store, request_context.name), table),
    )
