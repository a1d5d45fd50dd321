"""The home page."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.planning.overview import summarize_version
from linkr_dagster.stewardship.queue import read_review_status
from linkr_dagster.web.access import UserAccess
from linkr_dagster.web.pages import render_page
from linkr_dagster.web.quick_start.routes import router as quick_start_router

router = APIRouter()
router.include_router(quick_start_router)


def _collect_descriptions(workspace: Workspace) -> dict[tuple[str, str], str]:
    configs_by_kind: dict[str, Mapping[str, Any]] = {
        "matcher": workspace.matchers,
        "source": workspace.sources,
        "standardization": workspace.standardizations,
        "profile": workspace.profiles,
        "target": workspace.targets,
        "connection": workspace.connections,
        "suite": workspace.suites,
    }
    return {
        (kind, name): config.description
        for kind, configs in configs_by_kind.items()
        for name, config in configs.items()
    }


@router.get("/")
def show_home(request_context: UserAccess, request: Request, hidden: bool = False) -> Response:
    visible_configs = [(kind, name) for kind in KINDS for name in request_context.list_visible_names(kind)]
    preferences = {config_key: request_context.choices.get(config_key, {}) for config_key in visible_configs}
    listed_configs = [
        config_key for config_key in visible_configs if hidden or not preferences[config_key].get("hidden")
    ]
    heads = {
        name: head
        for kind, name in listed_configs
        if kind == "matcher"
        and name in request_context.workspace.matchers
        and (head := request_context.store.get_results(name).read_head())
    }
    pinned = max(heads, key=lambda name: bool(preferences["matcher", name].get("pinned")), default=None)
    return render_page(
        request,
        "home.html" if any(kind != "connection" for kind, _ in visible_configs) else "welcome.html",
        rows=[
            (*config_key, request_context.get_state(*config_key), preferences[config_key])
            for config_key in listed_configs
        ],
        descriptions=_collect_descriptions(request_context.workspace),
        hidden=len(visible_configs) - len(listed_configs),
        pinned=pinned,
        summary=pinned and summarize_version(heads[pinned]),
        review=pinned and read_review_status(request_context.store.get_results(pinned)),
    )
