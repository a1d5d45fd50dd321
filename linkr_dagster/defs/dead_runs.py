"""Failing the runs whose process has died, which would otherwise stay active and occupy the pool.

A process id means nothing in another container or on another host. A run therefore holds a file lock in the workspace,
which every process that can run it shares, and which the operating system releases when the holder dies.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from linkr_dagster.config.workspace import Workspace
from linkr_dagster.defs.names import PREFIX
from linkr_dagster.defs.runs import ACTIVE_STATUSES, list_linkr_runs

# A run that has not acquired its lock within this timeout is considered dead.
START_TIMEOUT_SECONDS = 180


class _RunLock:
    def __init__(self, workspace: Workspace, run_id: str) -> None:
        directory = workspace.dagster_home / "run_locks"
        self._lock_path = directory / f"{run_id}.lock"
        # Exists only while the lock should be held, whereas the lock's own file exists before it is acquired.
        self._marker_path = directory / f"{run_id}.started"

    @property
    def was_acquired(self) -> bool:
        return self._marker_path.exists()

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        self._lock_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self._lock_path):
                self._marker_path.touch()
                try:
                    yield
                finally:
                    self._marker_path.unlink(missing_ok=True)
        finally:
            self.delete_files()

    def is_abandoned(self) -> bool:
        try:
            with FileLock(self._lock_path, timeout=0):
                return self.was_acquired
        except Timeout:
            return False

    def delete_files(self) -> None:
        self._marker_path.unlink(missing_ok=True)
        self._lock_path.unlink(missing_ok=True)


@contextmanager
def hold_run_lock(instance: dg.DagsterInstance, workspace: Workspace, run_id: str) -> Iterator[None]:
    """Show that the run is alive. A subprocess that executes one step takes no lock, since the run outlives it."""
    start_events = instance.all_logs(run_id, of_type=dg.DagsterEventType.RUN_START)
    if start_events and start_events[-1].get_dagster_event().pid == os.getpid():
        with _RunLock(workspace, run_id).hold_lock():
            yield
    else:
        yield


def fail_dead_runs(
    instance: dg.DagsterInstance, workspace: Workspace, launch_timeout_seconds: float = START_TIMEOUT_SECONDS
) -> None:
    """Fail each run that abandoned its lock, or whose worker has not started within `launch_timeout_seconds`."""
    # Under another launcher, Dagster's own monitoring can see the workers.
    if not isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        return
    for record in list_linkr_runs(instance, ACTIVE_STATUSES):
        run = record.dagster_run
        run_lock, idle_seconds = _RunLock(workspace, run.run_id), time.time() - record.update_timestamp.timestamp()
        if run_lock.was_acquired:
            is_dead = run_lock.is_abandoned()
        elif record.start_time is None:
            is_dead = idle_seconds >= launch_timeout_seconds
        else:
            is_dead = _must_hold_lock(instance, workspace, run) and _is_silent(instance, run)
        # It may have progressed since it was listed.
        if is_dead and (current_run := instance.get_run_by_id(run.run_id)) and current_run.status == run.status:
            instance.report_run_failed(current_run, "The process of this run ended before the run did.")
            run_lock.delete_files()


def _must_hold_lock(instance: dg.DagsterInstance, workspace: Workspace, run: dg.DagsterRun) -> bool:
    """Another instance may have other workspaces' runs, and a user's job may execute its steps in subprocesses."""
    is_workspace_instance = Path(instance.root_directory).resolve() == workspace.dagster_home.resolve()
    return is_workspace_instance and run.job_name.startswith(PREFIX)


def _is_silent(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """A live run lacks its lock for a moment after its first event, and again before its last."""
    last_events = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return all(time.time() - event.timestamp >= START_TIMEOUT_SECONDS for event in last_events)
