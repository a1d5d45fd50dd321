"""Shared by the stewardship pages: filter parameters, pagination, rendering and redirects."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Query, Response

from linkr_dagster.errors import LinkrError
from linkr_dagster.stewardship.browsing import EntityFilter, Show, Status
from linkr_dagster.stewardship.editing import Receipt
from linkr_dagster.stewardship.views import ColumnSettings, resolve_columns
from linkr_dagster.store.versions import Version
from linkr_dagster.web.access import RequestContext
from linkr_dagster.web.messages import adapt_message
from linkr_dagster.web.pages import build_url, create_redirect, render_page

PageNumber = Annotated[int, Query(alias="page", ge=1, le=10**8)]


@dataclass(frozen=True)
class FilterForm:
    """The raw query parameters of the filter form."""

    q: Annotated[str, Query(max_length=200)] = ""
    show: Show = "all"
    status: Status = "any"
    min: str = ""
    max: str = ""

    @property
    def filter(self) -> EntityFilter:
        return EntityFilter(self.q, self.show, self.status, _parse_score(self.min), _parse_score(self.max))

    @property
    def query(self) -> dict[str, str]:
        defaults = vars(FilterForm())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}


FilterParameters = Annotated[FilterForm, Depends()]


@dataclass(frozen=True)
class Pagination:
    total: int
    size: int
    requested_page: int

    @property
    def last_page(self) -> int:
        return max(-(-self.total // self.size), 1)

    @property
    def number(self) -> int:
        """Clamp `requested_page`, since an action may have emptied the page that it redirects to."""
        return min(self.requested_page, self.last_page)

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size


def build_matcher_url(request_context: RequestContext, *segments: object, **query: object) -> str:
    return build_url("matchers", request_context.name, *segments, **query)


def require_head(request_context: RequestContext) -> Version:
    if (head := request_context.results.read_head()) is None:
        raise HTTPException(404, f"The matcher {request_context.name!r} has no result yet. Run it first.")
    return head


def get_user_columns(request_context: RequestContext, head: Version) -> list[ColumnSettings]:
    return resolve_columns(head, request_context.choices.get(("matcher", request_context.name), {}).get("table"))


def render_steward_page(request_context: RequestContext, template: str, status: int = 200, **values: Any) -> Response:
    current_url = f"{request_context.request.url.path}?{request_context.request.url.query}".rstrip("?")
    common_values = {
        "matcher_url": partial(build_matcher_url, request_context),
        "current_url": current_url,
        "can_steward": request_context.has_right("steward"),
    }
    values["error"] = adapt_message(values.get("error", ""), request_context.workspace.root)
    return render_page(request_context.request, f"steward/{template}.html", status, **common_values | values)


def redirect_with_undo(request_context: RequestContext, receipt: Receipt, return_url: str) -> Response:
    return create_redirect(
        return_url, receipt.message, build_matcher_url(request_context, "actions", receipt.action, "undo")
    )


def _parse_score(text: str) -> float | None:
    try:
        if (score := float(text) if text.strip() else None) is None or 0 <= score <= 1:
            return score
    except ValueError:
        pass
    raise LinkrError(t"a score is a number from 0 to 1, such as 0.9, and {text!r} is not.")
