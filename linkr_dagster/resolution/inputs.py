"""The inputs of a matcher's next run, and how they differ from those of the published version."""

import hashlib
import json
from dataclasses import dataclass

from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.errors import Message, mark_cli_only
from linkr_dagster.matching.registry import SCORING_VERSIONS
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.hold_reasons import HoldCode, describe_releasable_hold
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import Version


@dataclass(frozen=True)
class RunInputs:
    base: Version | None
    # The configuration for the run, with everything that the published version inferred and that is still valid.
    resolved_config: ResolvedConfig
    batches: dict[str, list[Batch]]
    # The reason for each excluded batch.
    hold_reasons: dict[Batch, Message]
    # Whether the YAML was rolled back, so that the run uses the published settings instead.
    settings_are_held: bool
    # Whether releasing the matcher would release a batch. It supplies no source `mode`, and publishes no upload.
    has_releasable_batch: bool

    @property
    def loads(self) -> dict[str, dict[str, int]]:
        return {source: {batch.loaded.name: batch.id for batch in batches} for source, batches in self.batches.items()}

    @property
    def is_reconfigured(self) -> bool:
        """Whether the user changed a setting on which the saved model depends."""
        return self.base is None or _get_training_settings(
            self.base.resolved_config, self.resolved_config
        ) != _get_training_settings(self.resolved_config)

    @property
    def has_outdated_model(self) -> bool:
        return self.base is not None and self.base.has_outdated_model

    @property
    def is_published(self) -> bool:
        if self.base is None or self.has_outdated_model or self.base.manifest.has_outgrown_model:
            return False
        return self.base.manifest.loads == self.loads and self.base.resolved_config == self.resolved_config

    def compute_fingerprint(self, *options: bool) -> str:
        """Hash the inputs and `options`. Stewards' actions leave the hash unchanged."""
        base_state = self.base and [
            self.base.manifest.model,
            [segment.name for segment in self.base["records"].segments],
        ]
        # With the scoring versions, a run never resumes from a checkpoint that an earlier scorer wrote.
        components = [base_state, self.resolved_config.model_dump_json(), self.loads, options, SCORING_VERSIONS]
        return hashlib.sha256(json.dumps(components).encode()).hexdigest()


def gather_inputs(store: Store, name: str, preview_batch_id: int | None = None) -> RunInputs:
    """Gather the inputs of the matcher `name`, treating the batch `preview_batch_id` as released."""
    workspace = store.workspace
    matcher = workspace.get_matcher(name).model_copy(update=_NON_MATCHING_DEFAULTS)
    sources = {
        source: workspace.get_source(source).model_copy(update={"description": ""}) for source in matcher.sources
    }
    results = store.get_results(name)
    base = results.read_head()
    resolved_config = ResolvedConfig(matcher=matcher, sources=sources)
    settings_are_held = compute_settings_digest(resolved_config) in results.read_held_settings()
    if base and settings_are_held:
        resolved_config, sources = base.resolved_config, base.resolved_config.sources
    elif (
        base
        and base.resolved_config.matcher.align == matcher.align
        and base.resolved_config.sources.keys() <= sources.keys()
    ):
        resolved_config = base.resolved_config.model_copy(update={"matcher": matcher, "sources": sources})
    holds = {
        batch_id: reason for batch_id, reason in store.batches.get_holds(name).items() if batch_id != preview_batch_id
    }
    batches: dict[str, list[Batch]] = {}
    hold_reasons = {}
    for batch in store.batches.list_batches(*sources):
        if batch.status != "staged" or (batch.id in holds and HoldCode.SUPERSEDED in holds[batch.id].codes):
            continue
        source = sources[batch.source]
        if batch.id in holds:
            hold_reasons[batch] = describe_releasable_hold(batch.id, holds[batch.id])
        elif batch.source in batches and not source.key and source.mode is None:
            remedy = mark_cli_only(
                t"set its `mode` to append or snapshot", t"say whether a file adds to the earlier ones"
            )
            hold_reasons[batch] = Message.from_template(t"the source has no key, so {remedy}.")
        else:
            batches.setdefault(batch.source, []).append(batch)
    has_releasable_batch = any(batch.id in holds and holds[batch.id].allows_bulk_release for batch in hold_reasons)
    return RunInputs(base, resolved_config, batches, hold_reasons, settings_are_held, has_releasable_batch)


def compute_settings_digest(resolved_config: ResolvedConfig) -> str:
    settings_json = resolved_config.model_dump_json(include={"matcher", "sources"}, exclude_defaults=True)
    return hashlib.sha256(settings_json.encode()).hexdigest()


_NON_MATCHING_DEFAULTS = {
    name: MatcherConfig.model_fields[name].default for name in ("description", "active", "schedule")
}


def _get_training_settings(resolved_config: ResolvedConfig, newer_config: ResolvedConfig | None = None) -> object:
    """Return the settings that affect training, with any sources that `newer_config` adds.

    Adding a source is no reconfiguration: the model is retrained when that source's first batch is applied.
    """
    sources = resolved_config.sources if newer_config is None else newer_config.sources | resolved_config.sources
    source_settings = {
        name: (source.duplicate_free, source.changed_at, source.deleted_flag) for name, source in sources.items()
    }
    return resolved_config.matcher.model_dump(exclude={"sources"}), source_settings
