"""The jobs: one for each file of `assets`, and one more for a source that is read."""

from collections.abc import Sequence

import dagster as dg
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

from linkr_dagster.defs.names import get_job_name, list_asset_keys
from linkr_dagster.planning.planner import TaskKind

Job = UnresolvedAssetJobDefinition


def select_source_assets(source: str, matchers: Sequence[str]) -> list[dg.AssetKey]:
    return [*list_asset_keys("source", source), *list_asset_keys("matcher", *matchers)]


def build_source_job(source: str, matchers: Sequence[str]) -> Job:
    """A job can hold only one source's partitions. Matchers follow in the same run, which spares starting another."""
    return _define_job(
        "source", source, select_source_assets(source, matchers), f"Stage files of {source}, then run matchers on them."
    )


def build_matcher_job(name: str) -> Job:
    return _define_job(
        "matcher", name, list_asset_keys("matcher", name), f"Take in waiting files and bring {name} up to date."
    )


def build_single_step_job(kind: TaskKind, name: str) -> Job:
    return _define_job(kind, name, list_asset_keys(kind, name), f"Bring the {kind} {name} up to date.")


def _define_job(kind: TaskKind, name: str, keys: list[dg.AssetKey], description: str) -> Job:
    return dg.define_asset_job(
        get_job_name(kind, name), keys, description=description, executor_def=dg.in_process_executor
    )
