"""What publishing a pending upload would change in each matcher of its source."""

from contextlib import suppress
from dataclasses import dataclass, replace

from linkr_dagster.clustering.changes import count_changes
from linkr_dagster.planning.planner import list_dependent_matchers
from linkr_dagster.resolution.changes import describe_changes, sample_changes
from linkr_dagster.resolution.run import Run, RunOptions
from linkr_dagster.store.accounts import Right
from linkr_dagster.store.store import StoreBusyError, raise_store_busy
from linkr_dagster.transfers.suspensions import find_suspensions
from linkr_dagster.web.access import RequestContext
from linkr_dagster.web.runs import Job

_MAX_EXAMPLES = 30


@dataclass(frozen=True)
class MatcherPreview:
    matcher: str
    # The matcher's last job, if that previewed this upload.
    job: Job | None
    is_pending: bool = False
    # None if no run checkpoint matches the current inputs.
    counts: object = None
    rows: object = None


def list_runnable_matchers(request_context: RequestContext, source: str, right: Right) -> list[str]:
    """List the active matchers of `source` that are not suspended, and to which the user has `right`."""
    suspensions = find_suspensions(request_context.store)
    return [
        name
        for name in list_dependent_matchers(request_context.workspace, source)
        if request_context.has_right(right, "matcher", name) and ("matcher", name) not in suspensions
    ]


def format_preview_flag(batch_id: int) -> str:
    return f"--preview-batch={batch_id}"


def read_matcher_preview(request_context: RequestContext, batch_id: int, matcher: str) -> MatcherPreview:
    """Read the changes from the run checkpoint that a preview job left. Matching never runs within a request."""
    store, job = request_context.store, request_context.server.runs.get_latest_job("matcher", matcher)
    preview = MatcherPreview(matcher, job if job and format_preview_flag(batch_id) in job.arguments else None)
    if preview.job and preview.job.succeeded is None:
        return replace(preview, is_pending=True)
    if store.batches.get_batch(batch_id).load is None:
        return preview
    with suppress(StoreBusyError), store.lock_writer(raise_store_busy):
        run = Run(store, matcher, RunOptions(preview=True, preview_batch=batch_id))
        if run.is_needed and "clusters" not in run.checkpoint.finished_steps:
            return preview
        head, version, changes = run.preview_changes()
        examples = describe_changes(head, version, sample_changes(changes, _MAX_EXAMPLES))
        return replace(preview, counts=count_changes(changes), rows=examples.rows(named=True))
    return replace(preview, is_pending=True)
