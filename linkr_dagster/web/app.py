"""The application factory and the exception handler."""

import importlib
import pkgutil
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from linkr_dagster.errors import LinkrError, get_page_text
from linkr_dagster.web import routes
from linkr_dagster.web.access import get_server
from linkr_dagster.web.guard import SecurityMiddleware
from linkr_dagster.web.messages import adapt_message
from linkr_dagster.web.pages import build_url, create_redirect, is_admin_request, render_page
from linkr_dagster.web.server import Server, ServerSettings

_DEFAULT_DETAIL_OVERRIDES = {
    "Not Found": "There is no such page.",
    "Method Not Allowed": "This address cannot be opened that way.",
}


def create_app(root: Path, serving: ServerSettings) -> FastAPI:
    # FastAPI's own documentation pages load scripts from another host.
    app = FastAPI(title="LinkR", version=version("linkr-dagster"), docs_url=None, redoc_url=None, openapi_url=None)
    app.state.server = server = Server(root, serving)
    app.add_middleware(SecurityMiddleware, server=server)
    for router in discover_routers():
        app.include_router(router, include_in_schema=router.prefix.startswith("/api"))
    for error_type in (HTTPException, LinkrError, OSError, RequestValidationError):
        app.add_exception_handler(error_type, _handle_error)
    return app


def discover_routers() -> list[APIRouter]:
    modules = pkgutil.iter_modules(routes.__path__)
    return [importlib.import_module(f"{routes.__name__}.{module.name}").router for module in modules]


def _handle_error(request: Request, error: Exception) -> Response:
    status, message, headers = 400, str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = (
            error.status_code,
            _DEFAULT_DETAIL_OVERRIDES.get(error.detail, error.detail),
            error.headers,
        )
    elif isinstance(error, RequestValidationError):
        status, message = 422, "; ".join(f"{detail['loc'][-1]}: {detail['msg']}" for detail in error.errors())
    elif isinstance(error, OSError):
        status, message = 503, error.strerror or str(error)
    message = get_page_text(message, is_admin=is_admin_request(request)).encode(errors="replace").decode()
    if request.url.path.startswith("/api/"):
        return JSONResponse({"detail": adapt_message(message, get_server(request).root)}, status, headers)
    if status == 401:
        next_url = f"{request.url.path}?{request.url.query}".rstrip("?") if request.method == "GET" else None
        return create_redirect(build_url("login", next=None if next_url == "/" else next_url))
    return render_page(request, "refused.html", status, message=message, code=status)
