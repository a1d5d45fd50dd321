"""The assets that are one step and one job each: reads, standardized tables, profiles and targets."""

from collections.abc import Callable

import dagster as dg

from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.config.targets import TargetConfig
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.defs import metadata
from linkr_dagster.defs.names import (
    ASSET_NAMES,
    SESSION_RESOURCE_KEY,
    WRITER_POOL,
    get_asset_key,
    get_job_name,
    get_op_name,
    list_asset_keys,
)
from linkr_dagster.defs.run_history import EDITION_KEY, DagsterRunHistory
from linkr_dagster.defs.session import Session
from linkr_dagster.defs.sources import stage_pending_batches
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.profiles import run_profile
from linkr_dagster.ingestion.standardized_tables import refresh_standardized_table
from linkr_dagster.planning.planner import Task, TaskKind, get_input_source
from linkr_dagster.store.standardized import StandardizedTables
from linkr_dagster.transfers.delivery import deliver_target, describe_delivery
from linkr_dagster.transfers.source_reads import read_source
from linkr_dagster.transfers.suspensions import check_not_suspended


def build_single_step_asset(workspace: Workspace, task: Task) -> dg.AssetsDefinition:
    kind, name, source_name = task.kind, task.name, get_input_source(workspace, task)

    @dg.multi_asset(
        name=get_op_name(kind, name),
        specs=[_build_asset_spec(workspace, task)],
        group_name=get_job_name("source" if kind == "read" else kind, name),
        pool=WRITER_POOL,
        required_resource_keys={SESSION_RESOURCE_KEY},
    )
    def asset(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        session: Session = getattr(context.resources, SESSION_RESOURCE_KEY)
        session.call_with_redaction(context, lambda: check_not_suspended(session.store, *task.config))
        stage_pending_batches(context, session, [source_name] if source_name else [])
        session.caller.progress.report_step(ASSET_NAMES[kind][0])
        return dg.MaterializeResult(
            metadata=session.call_with_redaction(context, lambda: _MATERIALIZERS[kind](context, session, name))
        )

    return asset


def _build_asset_spec(workspace: Workspace, task: Task) -> dg.AssetSpec:
    (key,) = list_asset_keys(task.kind, task.name)
    if task.kind == "read":
        source = workspace.sources[task.name]
        deps = [dg.AssetKey(list(source.asset))] if source.asset else _list_upstream_keys(source)
        description = "Fetches the records. A read that brings news becomes a partition."
    elif task.kind == "standardization":
        table = workspace.standardizations[task.name]
        deps = _list_staged_keys(table.source)
        description = table.description or f"The current records of {table.source}, with added columns."
    elif task.kind == "profile":
        profile = workspace.profiles[task.name]
        deps = _list_staged_keys(profile.source)
        description = profile.description or "Figures, values and patterns of each column."
    else:
        target = workspace.targets[task.name]
        deps = _list_upstream_keys(target)
        destination = target.database.table if target.database else target.file
        description = target.description or f"Delivers to `{destination}`."
    return dg.AssetSpec(key, deps=deps, description=description)


def _list_staged_keys(source: str | None) -> list[dg.AssetKey]:
    return [get_asset_key("source", source, "staged")] if source else []


def _list_upstream_keys(config: SourceConfig | TargetConfig) -> list[dg.AssetKey]:
    if config.matcher:
        return [get_asset_key("matcher", config.matcher, "golden_records")]
    if config.standardization:
        return list_asset_keys("standardization", config.standardization)
    return _list_staged_keys(config.source if isinstance(config, TargetConfig) else None)


def _materialize_read(context: dg.AssetExecutionContext, session: Session, name: str) -> metadata.Metadata:
    workspace = session.store.workspace
    asset_state = DagsterRunHistory(context.instance, workspace).get_asset_state(name)
    asset_value = (
        _load_asset_value(context, dg.AssetKey(list(workspace.get_source(name).asset))) if asset_state else None
    )
    return dict(read_source(session.store, name, asset_value, asset_state))


def _load_asset_value(context: dg.AssetExecutionContext, key: dg.AssetKey) -> object:
    event = context.instance.get_latest_materialization_event(key)
    if event and event.asset_materialization and event.asset_materialization.partition:
        raise LinkrError(t"the asset {key.to_user_string()} has partitions. Name one that holds the whole table.")
    return context.load_asset_value(key)


def _materialize_table(_: dg.AssetExecutionContext, session: Session, name: str) -> metadata.Metadata:
    stored = refresh_standardized_table(session.store, name)
    schema = metadata.describe_column_schema(StandardizedTables(session.store).read_schema(name))
    return {**metadata.describe_standardized_table(stored.statistics), **schema, EDITION_KEY: stored.write_id}


def _materialize_target(_: dg.AssetExecutionContext, session: Session, name: str) -> metadata.Metadata:
    counts = deliver_target(session.store, name)
    session.caller.progress.report_notice(describe_delivery(name, counts))
    return dict(counts)


_MATERIALIZERS: dict[TaskKind, Callable[[dg.AssetExecutionContext, Session, str], metadata.Metadata]] = {
    "read": _materialize_read,
    "standardization": _materialize_table,
    "profile": lambda _, session, name: metadata.describe_profile(run_profile(session.store, name)),
    "target": _materialize_target,
}
