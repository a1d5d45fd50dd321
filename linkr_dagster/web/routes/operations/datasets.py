"""Listing datasets, and running a dataset's sources and their dependents."""

from dataclasses import dataclass

from fastapi import APIRouter, HTTPException, Response

from linkr_dagster.config.files.dependencies import (
    ConfigReference,
    collect_configs,
    list_dependents,
    sort_topologically,
)
from linkr_dagster.transfers.suspensions import find_suspensions
from linkr_dagster.web.access import RequestContext, UserAccess
from linkr_dagster.web.erasure_jobs import count_erasures
from linkr_dagster.web.pages import build_url, create_redirect, render_page
from linkr_dagster.web.routes.jobs import COMMANDS_BY_KIND, list_staged_sources
from linkr_dagster.web.runs import Command

router = APIRouter(prefix="/datasets")


@dataclass(frozen=True)
class DatasetStep:
    config: ConfigReference
    # False for a dependent of the dataset's sources.
    is_member: bool
    # Why the run leaves `config` out. Empty if it is included.
    skip_reason: str


@router.get("")
def show_datasets(request_context: UserAccess) -> Response:
    return render_page(request_context.request, "operations/datasets.html", datasets=request_context.list_datasets())


@router.get("/{dataset}")
def show_dataset(request_context: UserAccess, dataset: str) -> Response:
    steps = _plan_steps(request_context, dataset)
    return render_page(
        request_context.request,
        "operations/dataset.html",
        dataset=dataset,
        rows=[(step, request_context.get_state(*step.config)) for step in steps],
        can_run=any(not step.skip_reason for step in steps),
    )


@router.post("/{dataset}/run")
def run_dataset(request_context: UserAccess, dataset: str) -> Response:
    configs = [step.config for step in _plan_steps(request_context, dataset) if not step.skip_reason]
    if not configs:
        raise HTTPException(
            403, f"You need the right to edit a source of the dataset {dataset!r} that is not suspended."
        )
    workspace, commands = request_context.workspace, []
    # One process for all sources, if the user may edit all that it takes in.
    if set(sources := list_staged_sources(workspace, dataset)) <= set(configs):
        commands.append(Command("dataset", dataset, ("stage",)))
        configs = [config for config in configs if config not in sources or workspace.sources[config.name].is_derived]
    # A matcher's run delivers its targets.
    commands += [
        Command(kind, name, (COMMANDS_BY_KIND[kind],))
        for kind, name in configs
        if kind != "target" or ("matcher", workspace.targets[name].matcher) not in configs
    ]
    job = request_context.server.runs.start_job(
        "dataset", dataset, erasure_count=count_erasures(request_context.store), commands=commands
    )
    job.users.add(request_context.account_id)
    return create_redirect(build_url("jobs", job.number))


def _plan_steps(request_context: RequestContext, dataset: str) -> list[DatasetStep]:
    """Return the sources of `dataset` and their dependents that the user may view, each after its dependencies."""
    if not (source_names := request_context.list_datasets().get(dataset)):
        raise HTTPException(404, f"There is no dataset {dataset!r}, or none of its sources is shared with you.")
    workspace = request_context.workspace
    configs, suspensions = collect_configs(workspace), find_suspensions(request_context.store)

    def find_skip_reason(config: ConfigReference) -> str:
        if not request_context.has_right("edit", *config):
            return "You may not edit it"
        if config in suspensions:
            return "It is suspended"
        return "" if getattr(configs[config], "active", True) else "It is inactive"

    members = [ConfigReference("source", name) for name in source_names]
    included_members = [member for member in members if not find_skip_reason(member)]
    affected = {*included_members, *list_dependents(workspace, *included_members)}
    listed = {*members, *list_dependents(workspace, *members)}
    return [
        DatasetStep(
            config,
            config in members,
            find_skip_reason(config) or ("" if config in affected else "None of its sources is taken in"),
        )
        for config in sort_topologically(workspace)
        if config in listed and request_context.has_right("view", *config)
    ]
