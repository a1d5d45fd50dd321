"""The OpenAPI document, as JSON and as an HTML reference."""

from typing import Any

from fastapi import APIRouter, FastAPI, Response

from linkr_dagster.web.access import UserAccess
from linkr_dagster.web.pages import render_page

router = APIRouter()
_BEARER = {"type": "http", "scheme": "bearer", "description": "From POST /api/login, or the link of `linkr up`."}


@router.get("/api/openapi.json")
def get_openapi_document(request_context: UserAccess) -> dict[str, Any]:
    return _build_openapi_document(request_context.request.app)


@router.get("/reference")
def show_reference(request_context: UserAccess) -> Response:
    document = _build_openapi_document(request_context.request.app)
    groups: dict[str, list[dict[str, Any]]] = {}
    errors: dict[str, str] = {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            groups.setdefault(operation["tags"][0], []).append(operation | {"method": method.upper(), "path": path})
            errors |= {
                code: response["description"] for code, response in operation["responses"].items() if code >= "400"
            }
    schemas = document["components"]["schemas"]
    return render_page(
        request_context.request, "reference.html", groups=groups, schemas=schemas, errors=sorted(errors.items())
    )


def _build_openapi_document(app: FastAPI) -> dict[str, Any]:
    document = app.openapi()
    components = document["components"] | {"securitySchemes": {"bearer": _BEARER}}
    return document | {"components": components, "security": [{"bearer": []}]}
