"""Decides what is stale and in which order to refresh it, for commands, for the sensor and after an erasure.

A plan is a sequence of `Task`s, which the caller executes or translates to Dagster runs. The plans that are iterators
are lazy: execute each task before requesting the next, because its result determines what else is stale.
"""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from linkr_dagster.config.files.dependencies import (
    ConfigReference,
    collect_configs,
    compute_depths,
    iter_dependencies,
    list_dependents,
)
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.arrivals import discover_files, list_waiting_batches
from linkr_dagster.ingestion.profiles import get_stale_profile_fingerprint
from linkr_dagster.ingestion.standardized_tables import get_table_inputs, is_table_current
from linkr_dagster.resolution.inputs import gather_inputs
from linkr_dagster.resolution.published_tables import get_content_state
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.standardized import StandardizedTables
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.delivery import get_pending_delivery_state
from linkr_dagster.transfers.source_reads import get_pending_read_stamp
from linkr_dagster.transfers.suspensions import check_not_suspended, describe_suspension, find_suspensions

# "read" extracts the records of a source without files, and "source" stages a source's batches.
TaskKind = Literal["read", "source", "standardization", "matcher", "profile", "target"]

# Nothing signals that an unavailable database has recovered, so tasks that need one are retried at this interval.
DATABASE_RETRY_SECONDS = 300


@dataclass(frozen=True)
class Task:
    kind: TaskKind
    name: str
    # The batches that a "source" task stages. Without any, the task only reports that the source has been scanned.
    batches: Sequence[Batch] = ()
    # The matchers that run as part of a "source" task, once its staging has succeeded.
    matchers: Sequence[str] = ()
    # Whether the plan continues if this task fails.
    is_independent: bool = False
    # In an automatic plan, a digest of the task and its inputs, under which attempts are counted.
    work_id: str = ""

    @property
    def config(self) -> ConfigReference:
        return ConfigReference("source" if self.kind == "read" else self.kind, self.name)


@dataclass
class AutomaticPlan:
    tasks: list[Task] = field(default_factory=list)
    # Why other work is not planned. Errors stay exceptions, so that the caller can redact them.
    notes: list[str | Exception] = field(default_factory=list)


class TableMaterialization(NamedTuple):
    edition: object = None
    run_id: str | None = None


class RunHistory:
    """What the orchestrator has recorded about earlier runs. This base class is the empty history."""

    def get_asset_state(self, source_name: str) -> str | None:
        """Identify the latest materialization of the external asset that the source reads, if any."""
        return None

    def get_table_materialization(self, table_name: str) -> TableMaterialization:
        return TableMaterialization()

    def should_attempt(self, work_id: str) -> bool:
        return True


def list_single_step_tasks(workspace: Workspace) -> list[Task]:
    """List every read, standardized table, profile and target, stale or not."""
    return [
        *(Task("read", name) for name, source in workspace.sources.items() if source.is_pulled),
        *(Task("standardization", name) for name in workspace.standardizations),
        *(Task("profile", name) for name in workspace.profiles),
        *(Task("target", name) for name in workspace.targets),
    ]


def get_input_source(workspace: Workspace, task: Task) -> str | None:
    """Return the source whose pending batches must be staged before the single-step `task`, if any."""
    if task.kind == "standardization":
        return workspace.standardizations[task.name].source
    return workspace.profiles[task.name].source if task.kind == "profile" else None


def list_dependent_matchers(workspace: Workspace, source_name: str) -> list[str]:
    """List the active matchers that use the source."""
    return [name for name, matcher in workspace.matchers.items() if matcher.active and source_name in matcher.sources]


class Planner:
    """Compares the store with the inbox, the configuration and `history`. It keeps no state between plans."""

    def __init__(self, store: Store, history: RunHistory | None = None) -> None:
        self._store = store
        self._workspace = store.workspace
        self._history = history or RunHistory()
        self._suspensions = find_suspensions(store)

    def plan_run(self, matcher_names: Sequence[str], notify: Callable[[str], None], *, preview: bool) -> Iterator[Task]:
        """Plan the matchers, after their inputs and before their active targets.

        A run of all active matchers also refreshes every standardized table, profile and active target. A `preview`
        refreshes only the matchers' inputs. `notify` receives messages for the user.
        """
        workspace = self._workspace
        for name in matcher_names:
            check_not_suspended(self._store, "matcher", name)
        requested = [ConfigReference("matcher", name) for name in matcher_names]
        covers_workspace = all(
            name in matcher_names
            for name, matcher in workspace.matchers.items()
            if matcher.active and ("matcher", name) not in self._suspensions
        )
        outputs = [
            Task("target", name, is_independent=True)
            for name, target in workspace.targets.items()
            if not preview and target.active and (covers_workspace or target.matcher in matcher_names)
        ]
        if covers_workspace and not preview:
            requested += [ConfigReference("standardization", name) for name in workspace.standardizations]
            outputs += [Task("profile", name, is_independent=True) for name in workspace.profiles]
        outputs = [task for task in outputs if not self._report_suspension(task, notify)]
        yield from self._plan_by_depth(
            [*requested, *(ConfigReference(task.kind, task.name) for task in outputs)], notify
        )
        yield from (task for task in outputs if self._needs_database_check(task) or self._get_stale_state(task))

    def plan_staging(self, source_names: Sequence[str], notify: Callable[[str], None]) -> Iterator[Task]:
        return self._plan_by_depth([ConfigReference("source", name) for name in source_names], notify)

    def plan_deliveries(self, target_names: Sequence[str]) -> Iterator[Task]:
        """Plan the targets unconditionally: a delivery to a current target writes nothing."""
        return (Task("target", name, is_independent=True) for name in target_names)

    def plan_erasure(self, changed: Iterable[ConfigReference]) -> Iterator[Task]:
        """Plan a new read of each derived source that has copied from `changed`, and the matchers that use one."""
        rebuilt_sources: set[str] = set()
        for kind, name in list_dependents(self._workspace, *changed):
            if kind == "source" and any(batch.stamp for batch in self._store.batches.list_batches(name)):
                rebuilt_sources.add(name)
                yield Task("read", name)
            elif kind == "matcher" and rebuilt_sources & set(self._workspace.matchers[name].sources):
                yield Task("matcher", name)

    def plan_automatic(self, deployed: Workspace, quiet_seconds: float) -> AutomaticPlan:
        """Plan all stale work that can start now. What depends on its results is left to the next plan.

        `deployed` is the workspace from which the orchestrator built its jobs. Only a configuration that is in both it
        and the current workspace can run. A file modified within `quiet_seconds` counts as incomplete.
        """
        workspace, plan = self._workspace, AutomaticPlan()
        plan.notes += [LinkrError(describe_suspension(*entry)) for entry in self._suspensions.items()]
        awaited_sources: set[str] = set()
        for name in deployed.sources:
            if name in workspace.sources:
                self._add_staging(plan, name, quiet_seconds, awaited_sources)
        matcher_names = [
            name
            for name in deployed.matchers
            if name in workspace.matchers
            and ("matcher", name) not in self._suspensions
            and self._can_run_matcher(plan, name, awaited_sources)
        ]
        staging_sources = {task.name for task in plan.tasks if task.batches}
        plan.tasks, matcher_names = _attach_matchers(
            plan.tasks,
            matcher_names,
            lambda source: {*list_dependent_matchers(workspace, source)} & {*list_dependent_matchers(deployed, source)},
        )
        for name in matcher_names:
            self._add_stale_matcher(plan, name)
        # These tasks wait for the plan after their source is staged, so that their errors block no matcher.
        deployed_tasks = set(list_single_step_tasks(deployed))
        for task in list_single_step_tasks(workspace):
            can_start = task in deployed_tasks and get_input_source(workspace, task) not in staging_sources
            if can_start and task.config not in self._suspensions and (state := self._get_stale_state(task)):
                self._add_attempt(plan, task, f"The {task.kind} {task.name}", state)
        return plan

    def _report_suspension(self, task: Task, notify: Callable[[str], None]) -> bool:
        """Return whether the configuration of `task` is suspended, and if so pass the reason to `notify`."""
        if suspension := self._suspensions.get(task.config):
            notify(describe_suspension(task.config, suspension))
        return suspension is not None

    def _get_stale_state(self, task: Task) -> object:
        """Return the input state that the output of the single-step `task` lacks, or a false value if it is current."""
        if task.kind == "standardization":
            return self._get_stale_table_state(task.name)
        if task.kind == "profile":
            return get_stale_profile_fingerprint(self._store, task.name)
        if task.kind == "target":
            state = self._workspace.get_target(task.name).active and get_pending_delivery_state(self._store, task.name)
        else:
            state = get_pending_read_stamp(self._store, task.name, self._history.get_asset_state(task.name))
        return state and (state, time.time() // DATABASE_RETRY_SECONDS)

    def _get_stale_table_state(self, name: str) -> tuple[str | None, ...] | None:
        """A table also counts as stale if it was computed outside the orchestrator, which has yet to record it."""
        inputs, stored = get_table_inputs(self._store, name), StandardizedTables(self._store).read_metadata(name)
        if not inputs.batches:
            return None
        recorded = self._history.get_table_materialization(name)
        if stored and is_table_current(stored, inputs) and stored.write_id == recorded.edition:
            return None
        return inputs.fingerprint, stored.write_id if stored else None, recorded.run_id

    def _needs_database_check(self, task: Task) -> bool:
        """Only a query shows whether a database table has been changed or dropped."""
        if task.kind == "profile":
            return bool(self._workspace.profiles[task.name].database)
        target = self._workspace.targets[task.name]
        return bool(target.database and get_content_state(self._store, target))

    def _plan_by_depth(self, requested: Sequence[ConfigReference], notify: Callable[[str], None]) -> Iterator[Task]:
        """Plan sources, matchers and standardized tables by depth, so that a derived source follows its inputs."""
        references, depth_by_reference = self._include_inputs(requested), compute_depths(self._workspace)
        for depth in sorted({depth_by_reference[reference] for reference in references}):
            level = [reference for reference in references if depth_by_reference[reference] == depth]
            source_names, matcher_names, table_names = (
                [reference.name for reference in level if reference.kind == kind]
                for kind in ("source", "matcher", "standardization")
            )
            for name in source_names:
                source, read_task = self._workspace.get_source(name), Task("read", name)
                if not self._report_suspension(read_task, notify) and (
                    source.database or (source.is_derived and self._get_stale_state(read_task))
                ):
                    yield read_task
                for path in discover_files(self._store, name):
                    notify(f"{path} is still being written, and is left for the next run.")
            yield from self._plan_matchers(source_names, matcher_names)
            for task in (Task("standardization", name) for name in table_names):
                if not self._report_suspension(task, notify) and self._get_stale_state(task):
                    yield task

    def _plan_matchers(self, source_names: Sequence[str], matcher_names: Sequence[str]) -> list[Task]:
        """Matchers join only the final staging task, so that a failure of any batch prevents every publication."""
        stagings = [Task("source", name, list_waiting_batches(self._store, name, retry=True)) for name in source_names]
        final_source = next((task.name for task in reversed(stagings) if task.batches), None)
        followers = {name for name in matcher_names if final_source in self._workspace.get_matcher(name).sources}
        stagings, remaining = _attach_matchers(stagings, matcher_names, lambda _: followers)
        return [*stagings, *(Task("matcher", name) for name in remaining)]

    def _include_inputs(self, requested: Sequence[ConfigReference]) -> list[ConfigReference]:
        """Add the transitive inputs of `requested`, except matchers, whose published version is used as it is."""
        configs, references = collect_configs(self._workspace), list(requested)
        for reference in references:
            # A suspended configuration must not cause reads of the inputs that were withdrawn from it.
            if reference in self._suspensions:
                continue
            dependencies = (
                dependency for dependency, _ in iter_dependencies(configs[reference]) if dependency.kind != "matcher"
            )
            references += [dependency for dependency in dependencies if dependency not in references]
        return references

    def _add_staging(self, plan: AutomaticPlan, name: str, quiet_seconds: float, awaited_sources: set[str]) -> None:
        """Add the source to `awaited_sources` if its first file is incomplete or its first read is pending."""
        try:
            incomplete_paths = discover_files(self._store, name, quiet_seconds)
            batches = list_waiting_batches(self._store, name)
        except (LinkrError, OSError) as error:
            plan.notes.append(error)
            return
        source = self._workspace.get_source(name)
        plan.notes += [f"{path} is still being written." for path in incomplete_paths]
        if (
            (incomplete_paths or source.is_pulled)
            and not batches
            and not self._store.batches.list_active_batches([name])
        ):
            awaited_sources.add(name)
        task = Task("source", name, batches)
        if not (batches and self._add_attempt(plan, task, f"Staging {name}", source.model_dump_json(), batches)):
            plan.tasks.append(Task("source", name))

    def _can_run_matcher(self, plan: AutomaticPlan, name: str, awaited_sources: set[str]) -> bool:
        matcher = self._workspace.matchers[name]
        missing_sources = [source for source in matcher.sources if source in awaited_sources]
        try:
            if matcher.active and missing_sources and gather_inputs(self._store, name).is_reconfigured:
                plan.notes.append(f"{name} waits for the first records of {', '.join(missing_sources)}.")
                return False
        except LinkrError:
            return False
        return matcher.active

    def _add_stale_matcher(self, plan: AutomaticPlan, name: str) -> None:
        try:
            inputs = gather_inputs(self._store, name)
        except LinkrError as error:
            plan.notes.append(error)
            return
        plan.notes += [
            f"{batch.source}/{batch.file} is held: {reason}" for batch, reason in inputs.hold_reasons.items()
        ]
        if not inputs.is_published and (inputs.batches or inputs.base):
            self._add_attempt(plan, Task("matcher", name), f"Running {name}", inputs.compute_fingerprint())

    def _add_attempt(self, plan: AutomaticPlan, task: Task, title: str, *state: object) -> bool:
        """Add `task` unless it has already failed with this `state`, and return whether it was added."""
        work_id = hashlib.sha256(repr((task.kind, task.name, state)).encode()).hexdigest()[:16]
        if not self._history.should_attempt(work_id):
            plan.notes.append(f"{title} failed, and waits for a new file, a change of settings or `linkr run`.")
            return False
        plan.tasks.append(replace(task, work_id=work_id))
        return True


def _attach_matchers(
    stagings: Sequence[Task], matcher_names: Sequence[str], get_followers: Callable[[str], set[str]]
) -> tuple[list[Task], list[str]]:
    """Attach each matcher to the last staging task that it may follow, so that it runs once, after all its batches.

    `get_followers` maps a source name to the matchers that may follow it. Return the tasks and the unattached matchers.
    """
    tasks, remaining = [], list(matcher_names)
    for task in reversed(stagings):
        followers = get_followers(task.name) if task.batches else set()
        tasks.append(replace(task, matchers=[name for name in remaining if name in followers]))
        remaining = [name for name in remaining if name not in followers]
    return tasks[::-1], remaining
