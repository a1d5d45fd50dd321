"""The automatic triggers of runs: the file-arrival sensor and the schedules."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import dagster as dg

from linkr_dagster.config.files.dependencies import ConfigReference
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.defs.dead_runs import fail_dead_runs
from linkr_dagster.defs.jobs import Job, select_source_assets
from linkr_dagster.defs.names import SENSOR_NAME, get_asset_key, get_job_name
from linkr_dagster.defs.partitions import assign_matchers, build_range_tags, sync_partitions
from linkr_dagster.defs.run_history import DagsterRunHistory
from linkr_dagster.defs.runs import WORK_TAG, get_latest_metadata_value, has_active_runs
from linkr_dagster.defs.session import open_store, redact_error
from linkr_dagster.defs.sources import QUIET_SECONDS
from linkr_dagster.ingestion.arrivals import list_unclaimed_files
from linkr_dagster.planning.planner import AutomaticPlan, Planner, Task
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.suspensions import describe_suspension, find_suspensions


def build_arrival_sensor(deployed: Workspace, jobs: Sequence[Job], *, partitioned: bool) -> dg.SensorDefinition:
    @dg.sensor(
        name=SENSOR_NAME,
        jobs=jobs,
        minimum_interval_seconds=2,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Stages the files that arrive, and brings all that depends on them up to date.",
    )
    def evaluate_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        fail_dead_runs(context.instance, deployed)
        if has_active_runs(context.instance):
            return dg.SensorResult(skip_reason="A run is under way.")
        with open_store(deployed.root) as store:
            _report_published_versions(context.instance, store, deployed)
            planner = Planner(store, DagsterRunHistory(context.instance, store.workspace))
            plan = planner.plan_automatic(deployed, QUIET_SECONDS)
            requests = [
                request
                for task in plan.tasks
                for request in _build_run_requests(context.instance, store, task, partitioned=partitioned)
            ]
            return dg.SensorResult(requests) if requests else dg.SensorResult(skip_reason=_explain_skip(store, plan))

    return evaluate_sensor


def build_schedules(deployed: Workspace, jobs: Sequence[Job]) -> Iterator[dg.ScheduleDefinition]:
    jobs_by_name = {job.name: job for job in jobs}
    for name, source in deployed.sources.items():
        if source.schedule:
            yield _build_schedule(
                jobs_by_name[get_job_name("read", name)],
                source.schedule,
                deployed.root,
                ConfigReference("source", name),
            )
    for name, matcher in deployed.matchers.items():
        if matcher.schedule:
            yield _build_schedule(
                jobs_by_name[get_job_name("matcher", name)],
                matcher.schedule,
                deployed.root,
                ConfigReference("matcher", name),
            )


def _get_skip_reason(root: Path, reference: ConfigReference) -> str | None:
    with open_store(root) as store:
        if suspension := find_suspensions(store).get(reference):
            return describe_suspension(reference, suspension).redacted
        if reference.kind == "matcher" and not store.workspace.get_matcher(reference.name).active:
            return "The matcher is not active."
    return None


def _build_schedule(job: Job, cron: str, root: Path, reference: ConfigReference) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=f"{job.name}_schedule",
        cron_schedule=cron,
        job=job,
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def evaluate_schedule() -> dg.RunRequest | dg.SkipReason:
        skip_reason = _get_skip_reason(root, reference)
        return dg.SkipReason(skip_reason) if skip_reason else dg.RunRequest()

    return evaluate_schedule


def _build_run_requests(
    instance: dg.DagsterInstance, store: Store, task: Task, *, partitioned: bool
) -> Iterator[dg.RunRequest]:
    # The sensor does its own retries, which those of the instance would multiply.
    job_name, work_tags = get_job_name(task.kind, task.name), {WORK_TAG: task.work_id, "dagster/max_retries": "0"}
    if task.kind != "source":
        yield dg.RunRequest(job_name=job_name, tags=work_tags)
        return
    if partitioned:
        ranges = build_range_tags(sync_partitions(instance, store, task.name), task.batches)
    else:
        ranges = [{}] if task.batches else []
    for tags, matcher_names in assign_matchers(ranges, task.matchers):
        keys = select_source_assets(task.name, matcher_names)
        yield dg.RunRequest(job_name=job_name, asset_selection=keys, tags=tags | work_tags)


def _report_published_versions(instance: dg.DagsterInstance, store: Store, deployed: Workspace) -> None:
    """Record the versions that steward actions, rollbacks and other instances published, for downstream assets."""
    for name in deployed.matchers.keys() & store.workspace.matchers.keys():
        key, head = get_asset_key("matcher", name, "golden_records"), store.get_results(name).read_head()
        if head and get_latest_metadata_value(instance, key, "version") != head.number:
            counts = {"records": head.manifest.record_count, "version": head.number}
            instance.report_runless_asset_event(dg.AssetMaterialization(key, metadata=counts))


def _explain_skip(store: Store, plan: AutomaticPlan) -> str:
    notes = [
        *store.workspace.problems.values(),
        *(note if isinstance(note, str) else redact_error(note) for note in plan.notes),
        *(f"No source claims {path}." for path in list_unclaimed_files(store)[:10]),
    ]
    return "\n".join(dict.fromkeys(notes)) or "Nothing is waiting."
