"""Executes the planner's tasks as Dagster runs in this process, for the CLI."""

from collections.abc import Callable, Iterable, Sequence

import dagster as dg

from linkr_dagster.config.workspace import Workspace
from linkr_dagster.defs.build import build_workspace_assets
from linkr_dagster.defs.config_errors import validate_schedules
from linkr_dagster.defs.jobs import Job, build_matcher_job, build_single_step_job, build_source_job
from linkr_dagster.defs.names import SESSION_RESOURCE_KEY, get_op_name
from linkr_dagster.defs.partitions import assign_matchers, build_range_tags, sync_partitions
from linkr_dagster.defs.run_history import DagsterRunHistory
from linkr_dagster.defs.runs import open_instance
from linkr_dagster.defs.session import Caller, build_session_resource, open_store
from linkr_dagster.errors import CombinedError, LinkrError
from linkr_dagster.planning.planner import Planner, Task
from linkr_dagster.progress import ProgressReporter
from linkr_dagster.resolution.run import RunOptions
from linkr_dagster.store.results import Counts
from linkr_dagster.store.store import Store

# This silences the console only. The events still reach the instance, and so the UI.
_SILENT_LOGGERS = {"console": {"config": {"log_level": "CRITICAL"}}}


def materialize_matchers(
    workspace: Workspace, names: Sequence[str], options: RunOptions, progress: ProgressReporter
) -> dict[str, Counts]:
    """Execute `Planner.plan_run` for the matchers in `names`, and return the counts of each."""
    workspace = validate_schedules(workspace)
    # An unknown or invalid configuration raises here, before the wait for the writer lock.
    for name in names:
        workspace.get_matcher(name)
    counts = _execute_plan(
        workspace,
        lambda planner: planner.plan_run(names, progress.report_notice, preview=options.preview),
        options,
        progress,
    )
    return {name: counts[name] for name in names}


def stage_sources(workspace: Workspace, names: Sequence[str], progress: ProgressReporter) -> None:
    workspace = validate_schedules(workspace)
    for name in names:
        workspace.get_source(name)
    _execute_plan(
        workspace, lambda planner: planner.plan_staging(names, progress.report_notice), RunOptions(), progress
    )


def deliver_targets(workspace: Workspace, names: Sequence[str], progress: ProgressReporter) -> None:
    _execute_plan(validate_schedules(workspace), lambda planner: planner.plan_deliveries(names), RunOptions(), progress)


def _execute_plan(
    workspace: Workspace,
    build_plan: Callable[[Planner], Iterable[Task]],
    options: RunOptions,
    progress: ProgressReporter,
) -> dict[str, Counts]:
    """Execute the tasks under the writer lock, and return the counts of each matcher that ran."""
    with (
        open_store(workspace.root) as store,
        store.lock_writer(progress.report_lock_wait),
        open_instance(workspace) as instance,
    ):
        caller, failures = Caller(progress), []
        launcher = _TaskLauncher(workspace, store, instance, caller, options)
        for task in build_plan(Planner(store, DagsterRunHistory(instance, store.workspace))):
            try:
                launcher.execute_task(task)
            except LinkrError as error:
                if not task.is_independent:
                    raise
                failures.append(error.message)
    if failures:
        raise CombinedError(failures, "All else is done, and the next run catches up.")
    return caller.counts


class _TaskLauncher:
    def __init__(
        self, workspace: Workspace, store: Store, instance: dg.DagsterInstance, caller: Caller, options: RunOptions
    ) -> None:
        self._store = store
        self._instance = instance
        self._caller = caller
        self._options = options
        self._assets = build_workspace_assets(workspace)
        self._resources = {SESSION_RESOURCE_KEY: build_session_resource(workspace.root, caller)}

    def execute_task(self, task: Task) -> None:
        if task.kind == "source":
            ranges = build_range_tags(sync_partitions(self._instance, self._store, task.name), task.batches)
            for tags, matcher_names in assign_matchers(ranges, task.matchers):
                self._execute_job(build_source_job(task.name, matcher_names), matcher_names, tags)
        elif task.kind == "matcher":
            self._execute_job(build_matcher_job(task.name), [task.name], {})
        else:
            self._execute_job(build_single_step_job(task.kind, task.name), [], {})

    def _execute_job(self, job: Job, matcher_names: Sequence[str], tags: dict[str, str]) -> None:
        self._caller.errors.clear()
        resolved_job = dg.Definitions(self._assets, jobs=[job], resources=self._resources).resolve_job_def(job.name)
        op_configs = {get_op_name("matcher", name): {"config": self._options.model_dump()} for name in matcher_names}
        run_config = {"ops": op_configs, "loggers": _SILENT_LOGGERS}
        result = resolved_job.execute_in_process(run_config, self._instance, raise_on_error=False, tags=tags)
        if not result.success:
            raise self._caller.errors[0] if self._caller.errors else _build_run_error(result)


def _build_run_error(result: dg.ExecuteInProcessResult) -> BaseException:
    """Build the exception for a run that failed outside `Session.call_with_redaction`."""
    errors = [error for event in result.all_events if (error := getattr(event.event_specific_data, "error", None))]
    if any(error.cls_name in ("DagsterExecutionInterruptedError", "KeyboardInterrupt") for error in errors):
        return KeyboardInterrupt()
    cause = (errors[0].cause or errors[0]).message.strip() if errors else "it was cancelled"
    return LinkrError(t"Dagster's run {result.run_id} did not finish: {cause}")
