"""The workspace's Dagster instance, and queries of its run history."""

from contextlib import suppress

import dagster as dg

from linkr_dagster.config.workspace import Workspace
from linkr_dagster.defs.names import PREFIX, WRITER_POOL
from linkr_dagster.defs.scaffold import DAGSTER_FILES
from linkr_dagster.errors import LinkrError

# The `work_id` of the task for which the sensor requested the run.
WORK_TAG = f"{PREFIX}/work"
# Marks a run that failed with a `LinkrError`: an error in the input or configuration, which a retry would repeat.
NON_RETRYABLE_TAG = f"{PREFIX}/refused"
MAX_ATTEMPTS = 3

_Status = dg.DagsterRunStatus
ACTIVE_STATUSES = [_Status.STARTING, _Status.STARTED, _Status.CANCELING]


def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    """Missing Dagster files are written first: without them Dagster would send telemetry."""
    for name, text in DAGSTER_FILES.items():
        if not (path := workspace.root / name).exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
    try:
        return dg.DagsterInstance.from_config(str(workspace.dagster_home))
    except Exception as error:
        # Dagster passes on whatever its YAML parser, its checks or a database driver raise.
        raise LinkrError(t"{workspace.dagster_home / 'dagster.yaml'}: {' '.join(str(error).split())}") from None


def reload_location(host: str, port: int) -> None:
    """Reload the code location, so that Dagster's UI shows changed YAML. A failure is ignored."""
    from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

    with suppress(DagsterGraphQLClientError):
        DagsterGraphQLClient(host, port).reload_repository_location(PREFIX)


def has_active_runs(instance: dg.DagsterInstance) -> bool:
    return bool(list_linkr_runs(instance, [_Status.QUEUED, *ACTIVE_STATUSES]))


def should_attempt_work(instance: dg.DagsterInstance, work_id: str) -> bool:
    """Allow a limited number of retries after a crash or a cancellation, and none after a `LinkrError`."""
    previous_runs = instance.get_runs(dg.RunsFilter(tags={WORK_TAG: work_id}), limit=MAX_ATTEMPTS)
    return len(previous_runs) < MAX_ATTEMPTS and not any(NON_RETRYABLE_TAG in run.tags for run in previous_runs)


def get_latest_metadata_value(instance: dg.DagsterInstance, key: dg.AssetKey, name: str) -> object:
    """Return the metadata entry `name` of the latest materialization of asset `key`, if any."""
    event = instance.get_latest_materialization_event(key)
    entry = event.asset_materialization.metadata.get(name) if event and event.asset_materialization else None
    return entry and entry.value


def list_linkr_runs(instance: dg.DagsterInstance, statuses: list[dg.DagsterRunStatus]) -> list[dg.RunRecord]:
    return [
        record
        for record in instance.get_run_records(dg.RunsFilter(statuses=statuses))
        if (pools := record.dagster_run.run_op_concurrency) and WRITER_POOL in (pools.all_pools or ())
    ]
