"""Browsing a connection's schemas, tables and columns."""

from fastapi import APIRouter, Response

from linkr_dagster.administration.connections import browse_database
from linkr_dagster.errors import LinkrError
from linkr_dagster.web.access import ViewAccess
from linkr_dagster.web.pages import render_page

router = APIRouter()


@router.get("/connections/{name}/tables")
def show_tables(request_context: ViewAccess, namespace: str = "", table: str = "") -> Response:
    listing, message = None, ""
    try:
        listing = browse_database(request_context.workspace, request_context.name, namespace or None, table or None)
    except LinkrError as error:
        message = str(error)
    return render_page(
        request_context.request,
        "editor_tables.html",
        listing=listing,
        message=message,
        namespace=namespace,
        table=table,
    )
