"""The resource that the steps of one Dagster run share: the store, its lock, and the channel to the caller."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import dagster as dg

from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.defs.config_errors import validate_schedules
from linkr_dagster.defs.dead_runs import hold_run_lock
from linkr_dagster.defs.runs import NON_RETRYABLE_TAG
from linkr_dagster.errors import LinkrError
from linkr_dagster.progress import ProgressReporter
from linkr_dagster.store.results import Counts
from linkr_dagster.store.store import Store


@dataclass
class Caller:
    """The in-process initiator of a run. Unlike Dagster's log, it receives unredacted errors."""

    progress: ProgressReporter = field(default_factory=ProgressReporter)
    errors: list[Exception] = field(default_factory=list)
    counts: dict[str, Counts] = field(default_factory=dict)


@dataclass(frozen=True)
class Session:
    store: Store
    caller: Caller
    # Whether the sources' assets have a partition for each batch.
    partitioned: bool

    def call_with_redaction[T](self, context: dg.AssetExecutionContext, operation: Callable[[], T]) -> T:
        """Call `operation`, and convert any exception to a `dg.Failure` that contains no record value."""
        try:
            return operation()
        except Exception as error:
            self.caller.errors.append(error)
            if isinstance(error, LinkrError):
                context.instance.add_run_tags(context.run.run_id, {NON_RETRYABLE_TAG: "true"})
            description = redact_error(error)
        # Raised outside the `except` block, because Dagster also logs an exception's context.
        raise dg.Failure(description, allow_retries=False)


def redact_error(error: Exception) -> str:
    """Describe `error` without user data. A library's message may contain values anywhere, so only its stack stays."""
    if isinstance(error, LinkrError):
        redacted = error.message.redacted
        return redacted if redacted == error.message else f"{redacted} (`linkr run` shows the whole message.)"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or type(error).__name__}: {error.strerror}"
    stack = "".join(traceback.format_tb(error.__traceback__))
    return f"{type(error).__name__}. `linkr run` shows its message.\n{stack}"


@contextmanager
def open_store(root: Path) -> Iterator[Store]:
    """Open the store with the current YAML, which may have changed since the code location was loaded."""
    store = Store(validate_schedules(load_workspace(root)))
    try:
        yield store
    finally:
        store.close()


def build_session_resource(
    root: Path, caller: Caller | None = None, *, partitioned: bool = True
) -> dg.ResourceDefinition:
    @dg.resource(description="The workspace's store, locked for writing while the run lasts.")
    def open_session(context: dg.InitResourceContext) -> Iterator[Session]:
        assert context.log is not None and context.instance is not None and context.run is not None
        with (
            open_store(root) as store,
            hold_run_lock(context.instance, store.workspace, context.run.run_id),
            store.lock_writer(context.log.info),
        ):
            if caller:
                caller.progress.report_dagster_run(context.run.run_id)
            yield Session(store, caller or Caller(), partitioned)

    return open_session
