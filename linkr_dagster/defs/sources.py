"""A source's assets: `staged` and `profile`, with a partition for each batch."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import dagster as dg
import polars as pl

from linkr_dagster.config.schemas import KEY
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.defs import metadata
from linkr_dagster.defs.checks import build_check_evaluations, build_check_result, build_check_spec
from linkr_dagster.defs.names import (
    PREFIX,
    SESSION_RESOURCE_KEY,
    WRITER_POOL,
    get_asset_key,
    get_job_name,
    get_op_name,
    list_asset_keys,
)
from linkr_dagster.defs.partitions import (
    MAX_REPORTED_BATCHES,
    build_partitions_definition,
    parse_batch_id,
    sync_partitions,
)
from linkr_dagster.defs.session import Session
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.arrivals import discover_files, list_waiting_batches
from linkr_dagster.ingestion.staging import profile_batch, stage_batch
from linkr_dagster.profiling.summary import STATISTICS_SCHEMA
from linkr_dagster.store.batches import Batch

# A file that was written to more recently than this may be incomplete.
QUIET_SECONDS = 2.0

type Reports = Mapping[dg.AssetKey, metadata.Metadata]


def build_source_assets(name: str, source: SourceConfig, *, partitioned: bool) -> dg.AssetsDefinition:
    batch = "read" if source.is_pulled else f"file that arrived in `inbox/{name}/`"
    staged = dg.AssetSpec(
        get_asset_key("source", name, "staged"),
        deps=list_asset_keys("read", name) if source.is_pulled else [],
        description=f"The rows of each {batch}. {source.description}".strip(),
        tags={f"{PREFIX}/dataset": source.dataset[:63]} if source.dataset else {},
        metadata=metadata.describe_column_schema({KEY: pl.String}),
        skippable=True,
    )
    profile = dg.AssetSpec(
        get_asset_key("source", name, "profile"),
        deps=[staged],
        description="For each column of each file: its meaning, blanks, distinct values and lengths.",
        metadata=metadata.describe_column_schema(STATISTICS_SCHEMA),
        skippable=True,
    )

    @dg.multi_asset(
        name=get_op_name("source", name),
        specs=[staged, profile],
        check_specs=[build_check_spec(name, suite) for suite in source.expectations],
        group_name=get_job_name("source", name),
        partitions_def=build_partitions_definition(name) if partitioned else None,
        backfill_policy=dg.BackfillPolicy.single_run() if partitioned else None,
        can_subset=True,
        pool=WRITER_POOL,
        required_resource_keys={SESSION_RESOURCE_KEY},
    )
    def assets(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        session: Session = getattr(context.resources, SESSION_RESOURCE_KEY)
        reported_batches, other_batches = _select_batches(context, session, name)
        reports_by_batch, failures = {}, []
        for batch in sorted({*reported_batches, *other_batches}, key=lambda batch: batch.id):
            try:
                reports_by_batch[batch] = session.call_with_redaction(
                    context, partial(_stage_batch, session, batch, is_profiled=batch in reported_batches)
                )
            except dg.Failure as failure:
                failures.append(str(failure.description))
        # A failed step has no results, but the valid files of its range are staged all the same.
        results = {} if failures else {batch: reports_by_batch[batch] for batch in reported_batches}
        for batch, reports in reports_by_batch.items():
            if batch not in results:
                _log_materializations(context, session, batch, reports)
        if failures:
            raise dg.Failure("\n".join(failures), allow_retries=False)
        for key in (spec.key for spec in (staged, profile) if spec.key in context.selected_asset_keys):
            for batch, reports in results.items():
                context.add_asset_metadata(reports[key], key, batch.partition if partitioned else None)
            yield dg.MaterializeResult(asset_key=key)
        batches = [session.store.batches.get_batch(batch.id) for batch in reports_by_batch]
        for suite in source.expectations:
            if build_check_spec(name, suite).key in context.selected_asset_check_keys:
                yield build_check_result(name, suite, batches)

    return assets


def stage_pending_batches(context: dg.AssetExecutionContext, session: Session, sources: Sequence[str]) -> None:
    """Stage the pending batches, so that a matcher sees all of its `sources` however it was started."""
    for source in sources:
        batches = _discover_pending_batches(context, session, source)
        if batches and session.partitioned:
            sync_partitions(context.instance, session.store, source)
        for batch in batches:
            try:
                stage_batch = partial(
                    _stage_batch, session, batch, is_profiled=batch in batches[-MAX_REPORTED_BATCHES:]
                )
                _log_materializations(context, session, batch, session.call_with_redaction(context, stage_batch))
                for evaluation in build_check_evaluations(session.store.batches.get_batch(batch.id)):
                    context.instance.report_runless_asset_event(evaluation)
            except dg.Failure as failure:
                # A new file can be skipped. One that was staged under other settings would mix two key definitions.
                if batch.load is not None:
                    raise
                context.log.warning(failure.description)


def _select_batches(
    context: dg.AssetExecutionContext, session: Session, source: str
) -> tuple[list[Batch], list[Batch]]:
    """Return the batches that the op reports, and others to stage, since each is validated against earlier ones."""
    if not session.partitioned:
        batches = _discover_pending_batches(context, session, source)
        return batches[-1:] or session.store.batches.list_active_batches([source])[-1:], batches
    if not (context.has_partition_key or context.has_partition_key_range):
        raise dg.Failure(
            f"The run names no partition of {source}. To materialize all assets in one run, "
            "use `build_definitions(workspace, partitioned=False)`.",
            allow_retries=False,
        )
    batch_ids = sorted(map(parse_batch_id, context.partition_keys))
    reported_batches = session.call_with_redaction(
        context, lambda: [session.store.batches.get_batch(batch_id) for batch_id in batch_ids]
    )
    pending = session.call_with_redaction(context, partial(list_waiting_batches, session.store, source))
    return reported_batches, [batch for batch in pending if batch.id < batch_ids[-1]]


def _discover_pending_batches(context: dg.AssetExecutionContext, session: Session, source: str) -> list[Batch]:
    scan_inbox = partial(discover_files, session.store, source, QUIET_SECONDS)
    with suppress(dg.Failure):
        # A file that was added just before the run started is expected to be in it, so wait and scan again.
        if session.call_with_redaction(context, scan_inbox):
            time.sleep(QUIET_SECONDS)
            session.call_with_redaction(context, scan_inbox)
    return session.call_with_redaction(context, partial(list_waiting_batches, session.store, source))


def _stage_batch(session: Session, batch: Batch, *, is_profiled: bool) -> Reports:
    session.caller.progress.report_step("staged")
    batch = stage_batch(session.store, batch.id)
    if batch.status == "discarded":
        raise LinkrError(t"batch {batch.id} was discarded before it could be read.")
    if batch.status == "gone":
        path = session.store.workspace.inbox / batch.source / batch.file
        raise LinkrError(t"{path}: the file changed or was removed before it could be read.")
    reports = {get_asset_key("source", batch.source, "staged"): metadata.describe_batch(batch)}
    if is_profiled:
        session.caller.progress.report_step("profile")
        profile = profile_batch(session.store, batch.id)
        reports[get_asset_key("source", batch.source, "profile")] = metadata.describe_profile(profile)
    return reports


def _log_materializations(context: dg.AssetExecutionContext, session: Session, batch: Batch, reports: Reports) -> None:
    partition = batch.partition if session.partitioned else None
    for key, report in reports.items():
        context.log_event(dg.AssetMaterialization(key, partition=partition, metadata=report))
