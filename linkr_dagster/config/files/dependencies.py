"""The dependency graph of a workspace's configurations."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from string.templatelib import Template
from typing import Any, NamedTuple

from linkr_dagster.config.connections import Destination, Selection
from linkr_dagster.config.files import documents
from linkr_dagster.config.files.documents import Location
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.errors import LinkrError, mark_admin_only

CONFIG_DIRECTORIES = {
    name: KINDS[name].directory
    for name in ("connection", "suite", "source", "standardization", "matcher", "profile", "target")
}
# The kind of configuration that each setting refers to.
_KIND_BY_SETTING = {"sources": "source", "expectations": "suite"} | {kind: kind for kind in CONFIG_DIRECTORIES}


class ConfigReference(NamedTuple):
    kind: str
    name: str


def collect_configs(workspace: Workspace) -> dict[ConfigReference, Any]:
    configs_by_kind = workspace.get_configs_by_kind()
    return {
        ConfigReference(kind, name): config
        for kind in CONFIG_DIRECTORIES
        for name, config in configs_by_kind[kind].items()
    }


def iter_dependencies(config: Any) -> Iterator[tuple[ConfigReference, Location]]:
    """Yield each configuration that `config` refers to, with the location of the setting that does so."""
    for setting, value in config:
        if isinstance(value, Selection | Destination):
            yield ConfigReference("connection", value.connection), (setting, "connection")
        elif setting in _KIND_BY_SETTING:
            for name in value if isinstance(value, tuple) else [value]:
                if isinstance(name, str):
                    yield ConfigReference(_KIND_BY_SETTING[setting], name), (setting,)


def sort_topologically(workspace: Workspace) -> list[ConfigReference]:
    """Return all configurations, each after its dependencies."""
    graph = {
        reference: [dependency for dependency, _ in iter_dependencies(config)]
        for reference, config in collect_configs(workspace).items()
    }
    return list(TopologicalSorter(graph).static_order())


def compute_depths(workspace: Workspace) -> dict[ConfigReference, int]:
    """Return, for each configuration, the largest number of derived sources on a path that leads to it."""
    configs, depth_by_reference = collect_configs(workspace), dict[ConfigReference, int]()
    for reference in sort_topologically(workspace):
        is_derived = reference.kind == "source" and configs[reference].is_derived
        depth_by_reference[reference] = (
            max((depth_by_reference[dependency] for dependency, _ in iter_dependencies(configs[reference])), default=0)
            + is_derived
        )
    return depth_by_reference


def list_dependents(workspace: Workspace, *changed: ConfigReference) -> list[ConfigReference]:
    """Return the transitive dependents of `changed`, in topological order."""
    configs, affected = collect_configs(workspace), list(changed)
    for reference in sort_topologically(workspace):
        if reference not in affected and any(
            dependency in affected for dependency, _ in iter_dependencies(configs[reference])
        ):
            affected.append(reference)
    return affected[len(changed) :]


def invalidate_broken_references(workspace: Workspace) -> Workspace:
    """Invalidate each configuration that depends on a missing or invalid one, or that is in a cycle."""
    while reference_error := next(_iter_reference_errors(workspace), None):
        workspace = invalidate_config(workspace, *reference_error)
    return workspace


def invalidate_config(workspace: Workspace, reference: ConfigReference, message: str) -> Workspace:
    """Return a copy of `workspace` in which `reference` is removed and its file has the error `message`."""
    problems = {
        **workspace.problems,
        workspace.find_config_path(CONFIG_DIRECTORIES[reference.kind], reference.name): message,
    }
    return replace(workspace.drop_config(reference.kind, reference.name), problems=problems)


def locate_config_error(
    workspace: Workspace, reference: ConfigReference, location: Location, message: Template | str
) -> tuple[ConfigReference, str]:
    return reference, documents.make_located_error(
        workspace.find_config_path(CONFIG_DIRECTORIES[reference.kind], reference.name), location, message
    ).message


def _iter_reference_errors(workspace: Workspace) -> Iterator[tuple[ConfigReference, str]]:
    locate_error = partial(locate_config_error, workspace)
    for reference, config in collect_configs(workspace).items():
        for dependency, location in iter_dependencies(config):
            try:
                workspace.get_config(dependency.kind, dependency.name)
            except LinkrError as error:
                if error.message in workspace.problems.values():
                    yield reference, documents.inherit_config_error(error.message)
                else:
                    yield locate_error(reference, location, error.message)
    for name, target in workspace.targets.items():
        if target.content in ("links", "created") and not workspace.get_matcher(target.matcher or "").link:
            description = mark_admin_only(t"{target.matcher!r}", t"its matcher")
            yield locate_error(ConfigReference("target", name), ["content"], t"{description} links to no reference")
        for other_name, other_target in workspace.targets.items():
            has_same_destination = (target.file, target.database) == (other_target.file, other_target.database)
            if other_name < name and has_same_destination and "replace" in (target.mode, other_target.mode):
                description = mark_admin_only(t"the target {other_name!r}", t"another target")
                yield locate_error(ConfigReference("target", name), [], t"{description} writes to the same destination")
    try:
        sort_topologically(workspace)
    except CycleError as error:
        cycle = error.args[1]
        cycle_path = mark_admin_only(t": {' -> '.join(f'{kind} {name}' for kind, name in cycle)}")
        yield locate_error(cycle[0], [], t"it feeds itself{cycle_path}")
