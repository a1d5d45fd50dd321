"""A matcher's assets, one for each step of its run."""

from collections.abc import Iterator
from functools import partial

import dagster as dg

from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.defs import metadata
from linkr_dagster.defs.names import SESSION_RESOURCE_KEY, WRITER_POOL, get_asset_key, get_job_name, get_op_name
from linkr_dagster.defs.session import Session
from linkr_dagster.defs.sources import stage_pending_batches
from linkr_dagster.resolution.run import STEPS, Run, RunOptions, Step
from linkr_dagster.store.versions import LAYOUTS
from linkr_dagster.transfers.suspensions import check_not_suspended

_DESCRIPTIONS: dict[Step, str] = {
    "standardized": "The current records of all sources, with aligned columns and values in a standard form.",
    "model": "What was learned: the meaning and weight of each field, the keys and the thresholds.",
    "candidate_pairs": "The pairs of records that agree on a key, stored as an index of the keys.",
    "scored_matches": "The candidate pairs that score enough to match or to be reviewed.",
    "clusters": "The entity of each record, and whether it is that entity's master.",
    "golden_records": "One record for each entity. Only this step publishes.",
}
_SCHEMAS = {str(name): layout.schema for name, layout in LAYOUTS.items()}


def build_matcher_assets(name: str, matcher: MatcherConfig) -> dg.AssetsDefinition:
    """The steps are one op, so that they share one `Run`, and its in-memory state, under any executor."""

    @dg.multi_asset(
        name=get_op_name("matcher", name),
        description=matcher.description or None,
        specs=list(_iter_asset_specs(name, matcher)),
        group_name=get_job_name("matcher", name),
        config_schema={
            option: dg.Field(field.annotation, default_value=field.default, description=field.description)
            for option, field in RunOptions.model_fields.items()
        },
        can_subset=True,
        pool=WRITER_POOL,
        required_resource_keys={SESSION_RESOURCE_KEY},
    )
    def assets(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        session: Session = getattr(context.resources, SESSION_RESOURCE_KEY)
        session.call_with_redaction(context, partial(check_not_suspended, session.store, "matcher", name))
        stage_pending_batches(
            context,
            session,
            session.call_with_redaction(context, lambda: session.store.workspace.get_matcher(name)).sources,
        )
        options = RunOptions(**context.op_execution_context.op_config)
        run = session.call_with_redaction(context, partial(Run, session.store, name, options))
        for step in STEPS:
            if (key := get_asset_key("matcher", name, step)) in context.selected_asset_keys:
                session.caller.progress.report_step(step)
                counts = session.caller.counts[name] = session.call_with_redaction(
                    context, partial(run.advance_to, step)
                )
                if not (options.preview and step == STEPS[-1]):
                    yield dg.MaterializeResult(asset_key=key, metadata={**counts, **_get_runtime_schema(run, step)})

    return assets


def _iter_asset_specs(name: str, matcher: MatcherConfig) -> Iterator[dg.AssetSpec]:
    deps = [get_asset_key("source", source, "staged") for source in matcher.sources]
    for step in STEPS:
        key = get_asset_key("matcher", name, step)
        schema = metadata.describe_column_schema(_SCHEMAS[step]) if step in _SCHEMAS else None
        yield dg.AssetSpec(key, deps=deps, description=_DESCRIPTIONS[step], metadata=schema, skippable=True)
        deps = [key]


def _get_runtime_schema(run: Run, step: Step) -> metadata.Metadata:
    """The user's columns are known only once there are records."""
    if step == "standardized" or step == "golden_records":
        return metadata.describe_column_schema(run.version[step].schema)
    return {}
