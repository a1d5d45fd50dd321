"""Building responses: HTML pages, redirects and workbooks."""

import io
import re
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlencode

import polars as pl
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.connectors.writers import write_table
from linkr_dagster.reporting import charts
from linkr_dagster.reporting.pages import create_template_environment
from linkr_dagster.web.messages import adapt_message

_NOTICE_COOKIE = "linkr_notice"
_XLSX_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def build_url(*segments: object, **query: object) -> str:
    """Build a local URL, as in `build_url("matchers", name, "entities", q=text)`. Empty `query` values are omitted."""
    parameters = {name: value for name, value in query.items() if value not in (None, "")}
    path = "/" + "/".join(quote(str(segment), safe="") for segment in segments)
    return f"{path}?{urlencode(parameters, doseq=True)}" if parameters else path


def sanitize_local_url(target_url: str | None, default: str = "/") -> str:
    """Return the untrusted `target_url` if it is a path on this site, and otherwise `default`."""
    return target_url if target_url and re.fullmatch(r"/(?![/\\])[^\x00-\x20\\]*", target_url) else default


def is_admin_request(request: Request) -> bool:
    request_context = getattr(request.state, "request_context", None)
    return request_context is not None and request_context.user.is_admin


def render_page(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Render `template` with `values`, `request_context` (None if anonymous), `adapt_message` and any `notice`."""
    notice, _, undo = unquote(request.cookies.get(_NOTICE_COOKIE, "")).partition("\n")
    common_values = {
        "request": request,
        "request_context": getattr(request.state, "request_context", None),
        "notice": notice,
        "adapt_message": partial(adapt_message, root=request.app.state.server.root, is_admin=is_admin_request(request)),
        "undo": sanitize_local_url(undo, ""),
    }
    # YAML's escapes can make lone surrogates.
    response = HTMLResponse(
        _TEMPLATES.get_template(template).render(common_values | values).encode(errors="replace"), status
    )
    if notice:
        response.delete_cookie(_NOTICE_COOKIE)
    return response


def create_redirect(target_url: str, notice: str = "", undo: str = "") -> RedirectResponse:
    """Redirect to `target_url`. That page shows `notice`, with a button that posts to `undo`."""
    response = RedirectResponse(target_url, 303)
    if notice:
        text = f"{' '.join(notice.split())[:300]}\n{undo}"
        response.set_cookie(_NOTICE_COOKIE, quote(text), max_age=60, httponly=True, samesite="strict")
    return response


def create_workbook_response(name: str, table: pl.DataFrame) -> Response:
    """Return `table` as a download. Every cell is text, so that a spreadsheet neither converts nor evaluates it."""
    content = io.BytesIO()
    write_table(content, ".xlsx", table.cast(pl.String))
    filename = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
    return Response(
        content.getvalue(),
        media_type=_XLSX_MEDIA_TYPE,
        headers={"Content-Disposition": f'attachment; filename="{filename}.xlsx"'},
    )


def _format_timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


_TEMPLATES = create_template_environment(__package__)
_TEMPLATES.globals.update(build_url=build_url, kinds=KINDS, charts=charts)
_TEMPLATES.filters["timestamp"] = _format_timestamp
