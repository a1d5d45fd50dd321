"""The web app's background jobs. Each is a `linkr` subprocess, and so runs through Dagster."""

import itertools
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from pydantic import ValidationError

from linkr_dagster.progress import EVENTS_VARIABLE, STEP_TITLES, EventKind, ProgressEvent
from linkr_dagster.web.erasure_jobs import ErasureRunner

_MAX_RETAINED_JOBS = 200
_MAX_DIAGNOSTIC_LINES = 200


@dataclass(frozen=True)
class Command:
    """The command `linkr ARGUMENTS NAME`, on the configuration or dataset `name`."""

    kind: str
    name: str
    arguments: Sequence[str]


@dataclass
class Job:
    number: int
    kind: str
    name: str
    arguments: Sequence[str]
    # They run in order, until one fails. Only a dataset's job has more than one.
    commands: Sequence[Command] = ()
    command_index: int = 0
    started_at: float = field(default_factory=time.time)
    step: str | None = None
    dagster_runs: list[str] = field(default_factory=list)
    # The account ids of those who started the job. To another user, `name` may refer to a different configuration.
    users: set[str] = field(default_factory=set)
    # The number of erased records when the job started. Its output may quote records that were erased later.
    erasure_count: int = 0
    is_waiting: bool = False
    # The error message. The command's other output is discarded: pages show the same to authorized users.
    lines: list[str] = field(default_factory=list)
    # Whether `lines` is unstructured output, such as a traceback, which may contain any data.
    has_crashed: bool = False
    # None while the job is running.
    succeeded: bool | None = None
    # For a preview: the counts of the changes, and example rows.
    preview: dict[str, object] | None = None

    @property
    def status_text(self) -> str:
        return "Waiting for another run to finish" if self.is_waiting else STEP_TITLES.get(self.step or "", "Starting")

    @property
    def progress_fraction(self) -> float:
        step_fraction = (list(STEP_TITLES).index(self.step) + 1 if self.step else 0.3) / (len(STEP_TITLES) + 1)
        return (self.command_index + step_fraction) / max(len(self.commands), 1)

    def apply_event(self, event: ProgressEvent) -> None:
        self.is_waiting = event.kind is EventKind.LOCK_WAIT
        match event.kind:
            case EventKind.STEP:
                self.step = event.value
            case EventKind.DAGSTER_RUN:
                self.dagster_runs.append(event.value)
            case EventKind.ERROR:
                self.lines += event.value.splitlines()


def set_low_priority(pid: int) -> None:
    """Lower the CPU priority of process `pid`, which its children inherit, to keep the web app responsive."""
    with suppress(psutil.Error):
        psutil.Process(pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 12))


class JobRunner:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._jobs: dict[int, Job] = {}
        self._job_numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._processes: set[subprocess.Popen[str]] = set()
        self.erasures = ErasureRunner()

    def start_job(
        self, kind: str, name: str, *arguments: str, erasure_count: int, commands: Sequence[Command] = ()
    ) -> Job:
        """Start a job, or return the running job that has the same `kind`, `name` and commands.

        Without `commands`, the job runs `linkr ARGUMENTS NAME`.
        """
        commands = tuple(commands) or (Command(kind, name, arguments),)
        with self._lock:
            if (job := self.get_latest_job(kind, name)) and job.succeeded is None and job.commands == commands:
                return job
            job = Job(next(self._job_numbers), kind, name, arguments, commands, erasure_count=erasure_count)
            self._jobs[job.number] = job
            self._jobs.pop(job.number - _MAX_RETAINED_JOBS, None)
        threading.Thread(target=self._run_job, args=[job], daemon=True).start()
        return job

    def stop_jobs(self) -> None:
        """Killing a run is safe: it publishes in one transaction, and resumes from its checkpoint."""
        for process in list(self._processes):
            process.kill()
            process.wait()

    def get_job(self, number: int) -> Job | None:
        return self._jobs.get(number)

    def get_latest_job(self, kind: str, name: str) -> Job | None:
        return next((job for job in reversed([*self._jobs.values()]) if (job.kind, job.name) == (kind, name)), None)

    def _run_job(self, job: Job) -> None:
        for index, command in enumerate(job.commands):
            job.command_index, job.step = index, None
            if not self._run_command(job, command):
                job.succeeded = False
                return
        job.succeeded = True

    def _run_command(self, job: Job, command: Command) -> bool:
        """Run `command`, apply its events to `job`, and return whether it succeeded."""
        process_arguments = [
            sys.executable,
            "-u",
            "-m",
            "linkr_dagster",
            *command.arguments,
            "--workspace",
            str(self._root),
            "--",
            command.name,
        ]
        environment = os.environ | {EVENTS_VARIABLE: "1", "PYTHONIOENCODING": "utf-8"}
        diagnostic_lines: deque[str] = deque(maxlen=_MAX_DIAGNOSTIC_LINES)
        try:
            with subprocess.Popen(
                process_arguments,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
            ) as process:
                self._processes.add(process)
                set_low_priority(process.pid)
                for line in filter(None, map(str.rstrip, process.stderr or ())):
                    try:
                        job.apply_event(ProgressEvent.model_validate_json(line))
                    except ValidationError:
                        diagnostic_lines.append(line)
            self._processes.discard(process)
            # Only a crash fails without an error event. A negative status means that a signal stopped the process.
            if process.returncode > 0 and not job.lines:
                job.has_crashed, job.lines = True, list(diagnostic_lines)
        except OSError as error:
            job.lines.append(str(error))
            return False
        return process.returncode == 0
