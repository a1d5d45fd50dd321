"""A workspace as Dagster definitions."""

from pathlib import Path

import dagster as dg

from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.defs.config_errors import build_error_asset_specs, validate_schedules
from linkr_dagster.defs.jobs import build_matcher_job, build_single_step_job, build_source_job
from linkr_dagster.defs.matchers import build_matcher_assets
from linkr_dagster.defs.names import SESSION_RESOURCE_KEY
from linkr_dagster.defs.session import build_session_resource
from linkr_dagster.defs.single_step_assets import build_single_step_asset
from linkr_dagster.defs.sources import build_source_assets
from linkr_dagster.defs.triggers import build_arrival_sensor, build_schedules
from linkr_dagster.planning.planner import list_dependent_matchers, list_single_step_tasks


def build_definitions(workspace: Path | str | Workspace, *, partitioned: bool = True) -> dg.Definitions:
    """The assets, jobs, sensor and schedules of a workspace. `Definitions.merge` joins them to your own.

    Dagster puts only one source's partitions in a job. If `partitioned` is false, any job can hold any of the assets.
    """
    workspace = validate_schedules(workspace if isinstance(workspace, Workspace) else load_workspace(workspace))
    jobs = [build_source_job(name, list_dependent_matchers(workspace, name)) for name in workspace.sources]
    jobs += map(build_matcher_job, workspace.matchers)
    jobs += [build_single_step_job(task.kind, task.name) for task in list_single_step_tasks(workspace)]
    return dg.Definitions(
        assets=[*build_workspace_assets(workspace, partitioned=partitioned), *build_error_asset_specs(workspace)],
        jobs=jobs,
        sensors=[build_arrival_sensor(workspace, jobs, partitioned=partitioned)] if jobs else [],
        schedules=list(build_schedules(workspace, jobs)),
        resources={SESSION_RESOURCE_KEY: build_session_resource(workspace.root, partitioned=partitioned)},
    )


def build_workspace_assets(workspace: Workspace, *, partitioned: bool = True) -> list[dg.AssetsDefinition]:
    return [
        *(build_source_assets(name, source, partitioned=partitioned) for name, source in workspace.sources.items()),
        *(build_single_step_asset(workspace, task) for task in list_single_step_tasks(workspace)),
        *(build_matcher_assets(name, matcher) for name, matcher in workspace.matchers.items()),
    ]
