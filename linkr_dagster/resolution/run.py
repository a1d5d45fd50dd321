"""A run of one matcher: six steps, each of which adds a table to a checkpoint that the last step publishes."""

from collections.abc import Callable
from typing import Literal, get_args

import polars as pl

from linkr_dagster.arrays import Ints
from linkr_dagster.clustering.changes import count_changes
from linkr_dagster.config.base import Settings
from linkr_dagster.config.files.name_checks import check_names_exist
from linkr_dagster.config.schemas import CHANGES
from linkr_dagster.config.workspace import MATCHERS
from linkr_dagster.connectors.dask_cluster import create_executor
from linkr_dagster.engine.error_context import identify_failing_records
from linkr_dagster.engine.stages import (
    Candidates,
    generate_candidates,
    score_candidates,
    standardize_records,
    train_model,
)
from linkr_dagster.errors import LinkrError, Message
from linkr_dagster.executors import Executor, get_memory_budget
from linkr_dagster.memory import check_memory_budget
from linkr_dagster.registries import FunctionError
from linkr_dagster.resolution.former_records import update_former_records
from linkr_dagster.resolution.incremental_candidates import find_candidates, find_candidates_after_change
from linkr_dagster.resolution.inputs import RunInputs, gather_inputs
from linkr_dagster.resolution.intake import update_records
from linkr_dagster.resolution.reclustering import (
    find_affected_rows,
    rebase_result,
    rebuild_golden_records,
    recluster_rows,
)
from linkr_dagster.resolution.reference_creation import create_references
from linkr_dagster.resolution.suspensions import SuspendingLedger
from linkr_dagster.store.ledger import PendingAction
from linkr_dagster.store.maintenance.garbage_collection import collect_garbage
from linkr_dagster.store.results import Counts, RunCheckpoint
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import Manifest, Version, iter_key_entries

Step = Literal["standardized", "model", "candidate_pairs", "scored_matches", "clusters", "golden_records"]
STEPS: tuple[Step, ...] = get_args(Step)

# Above this fraction of changed records, an incremental update costs more than a full rebuild.
FULL_REBUILD_FRACTION = 0.2


class RunOptions(Settings):
    full: bool = False
    retrain: bool = False
    preview: bool = False
    # The id of a held batch that a preview includes, or 0. A run that publishes ignores it.
    preview_batch: int = 0


def run_matcher(
    store: Store, name: str, options: RunOptions | None = None, progress: Callable[[str], None] = lambda step: None
) -> Counts:
    """Update the published result of the matcher `name` from its staged batches, and return the change counts."""
    with store.lock_writer(progress):
        run = Run(store, name, options)
        for step in STEPS:
            progress(step)
            counts = run.advance_to(step)
        return counts


class Run:
    """One run. The caller holds the store's writer lock for the lifetime of this object.

    Each finished step is checkpointed, so that a later run with the same inputs resumes after it. The encoded records
    and their candidate pairs are expensive to recompute, so they are also cached in memory between steps.
    """

    def __init__(
        self, store: Store, name: str, options: RunOptions | None = None, executor: Executor | None = None
    ) -> None:
        self.store = store
        self.results = store.get_results(name)
        self.options = options or RunOptions()
        self.inputs = gather_inputs(store, name, self.options.preview_batch if self.options.preview else None)
        if self.inputs.base is None and not self.inputs.batches:
            raise LinkrError(t"the matcher {name!r} has no records. {_explain_missing_records(store, self.inputs)}")
        self._executor = executor or create_executor(store.workspace.compute)
        self._base = self.inputs.base or self.results.open_version(
            Manifest(resolved_config=self.inputs.resolved_config)
        )
        fingerprint = self.inputs.compute_fingerprint(self.options.full, self.options.retrain)
        checkpoint = self.results.read_checkpoint()
        if checkpoint is None or checkpoint.fingerprint != fingerprint:
            checkpoint = RunCheckpoint(fingerprint=fingerprint, manifest=self._base.manifest)
        self.checkpoint = checkpoint
        self.version = self.results.open_version(checkpoint.manifest)
        self._candidates: Candidates | None = None

    @property
    def is_needed(self) -> bool:
        return self.options.full or self.options.retrain or not self.inputs.is_published

    def advance_to(self, last_step: Step) -> Counts:
        """Execute every unfinished step up to and including `last_step`, and return the counts of `last_step`."""
        if not self.is_needed:
            counts = {"records": self._base.manifest.record_count, "version": self._base.number}
            # A run that was killed just after publishing has not created its reference records yet.
            return self._add_references(counts) if last_step == STEPS[-1] and not self.options.preview else counts
        if self.options.preview and last_step == STEPS[-1]:
            last_step = STEPS[-2]
        for step in STEPS[: STEPS.index(last_step) + 1]:
            if step not in self.checkpoint.finished_steps:
                try:
                    self.checkpoint.finished_steps[step] = self._execute_step(step)
                except FunctionError:
                    with identify_failing_records(
                        self.version["records"].scan_rows(), self.version["standardized"].scan_rows()
                    ):
                        raise
                self.checkpoint.manifest = self.version.manifest
                if step != STEPS[-1]:
                    self.results.save_checkpoint(self.checkpoint)
        return self.checkpoint.finished_steps[last_step]

    def preview_changes(self) -> tuple[Version, Version, pl.DataFrame]:
        """Return the head, the version that would follow it, and the changes. A later run resumes from here."""
        head = self._read_head()
        if not self.is_needed:
            return head, head, CHANGES.to_frame()
        self.advance_to("clusters")
        return head, *self._compute_result(head)

    def _execute_step(self, step: Step) -> Counts:
        match step:
            case "standardized":
                return self._standardize_records()
            case "model":
                return self._train_model()
            case "candidate_pairs":
                return self._generate_candidates()
            case "scored_matches":
                return self._score_candidates()
            case "clusters":
                return self._cluster_records(self._read_head())
            case "golden_records":
                return self._publish_result()

    def _standardize_records(self) -> Counts:
        self._check_memory()
        retrain = self.options.retrain or self.inputs.is_reconfigured or self.inputs.has_outdated_model
        intake = update_records(self.store.batches, self.inputs, self._base, full_rebuild=retrain or self.options.full)
        version, touched_rows = intake.version, intake.touched_rows
        record_count = version.manifest.record_count
        retrain |= version.manifest.has_outgrown_model
        if (
            retrain
            or touched_rows is None
            or len(touched_rows) > FULL_REBUILD_FRACTION * record_count
            or not version.fitted.model.is_local
        ):
            records = version.read_sorted("records")
            if retrain:
                if not self.inputs.settings_are_held:
                    path = self.store.workspace.find_config_path(MATCHERS, self.results.name)
                    check_names_exist(path, version.resolved_config.matcher, "field", version.resolved_config.columns)
                version = version.with_changes(resolved_config=version.resolved_config.infer_fields(records), model="")
            table = version["standardized"].replace_rows(
                standardize_records(version.resolved_config, records, self._executor)
            )
            self.checkpoint.is_full_rebuild = True
        else:
            records = version.read_sorted("records", touched_rows)
            standardized = standardize_records(version.resolved_config, records, self._executor)
            table = version["standardized"].apply_delta(standardized, touched_rows)
            self.results.write_touched_rows(self.checkpoint, touched_rows)
        self.version = version.with_changes({"standardized": table})
        return {
            "records": record_count,
            "added": intake.added_count,
            "deleted": intake.deleted_count,
            "standardized": len(records),
        }

    def _check_memory(self) -> None:
        """Estimate before loading anything. Later loads mostly repeat earlier keys, so a source's largest counts."""
        loads_by_source = [[batch.loaded for batch in batches] for batches in self.inputs.batches.values()]
        staged_count = sum(max(load.staged_count for load in loads) for loads in loads_by_source)
        column_count = max((len(load.columns) for loads in loads_by_source for load in loads), default=0)
        check_memory_budget(
            max(staged_count, self._base.manifest.record_count), column_count, get_memory_budget(self._executor)
        )

    def _train_model(self) -> Counts:
        manifest = self.version.manifest
        if not manifest.model:
            standardized = self.version.read_sorted("standardized")
            records = self.version.read_sorted("records")
            decisions = self._build_decisions(self._read_head(), self.version).find_decisions(None)
            fitted, self._candidates = train_model(
                manifest.resolved_config, records.get_column, standardized, self._executor, decisions
            )
            self.version = self.version.with_model(fitted).with_changes(
                training_record_count=manifest.record_count, trained_sources=tuple(manifest.loads)
            )
        model_summary = self.version.fitted.model.summary
        return {
            "trained": int(not manifest.model),
            "trained_on": self.version.manifest.training_record_count,
            "fields": len(model_summary.weights),
            "keys": len(model_summary.blocking_keys),
        }

    def _generate_candidates(self) -> Counts:
        if (touched_rows := self.results.read_touched_rows(self.checkpoint)) is None:
            (segment_file,) = self.version["standardized"].files
            segment_file.open_index(
                self.version.key_index, iter_key_entries(self._get_candidates().scorer, self._executor)
            )
        else:
            touched_rows, self._candidates = find_candidates_after_change(self._base, self.version, touched_rows)
            self.results.write_touched_rows(self.checkpoint, touched_rows)
        candidates = self._get_candidates()
        return {"pairs": candidates.pair_count, "records": len(candidates.rows)}

    def _score_candidates(self) -> Counts:
        candidates = self._get_candidates()
        matches = score_candidates(self.version.resolved_config, candidates, self._executor)
        table, match_rows = self.version["scored_matches"], matches.to_table(candidates.rows)
        if (touched_rows := self.results.read_touched_rows(self.checkpoint)) is None:
            table = table.replace_rows(match_rows)
        else:
            table = table.apply_delta(match_rows, table.fetch_rows(touched_rows, "left", "right")["pair"].to_numpy())
        self.version = self.version.with_changes({"scored_matches": table})
        match_count = int(matches.is_match.sum())
        return {"scored": candidates.pair_count, "matches": match_count, "doubtful": len(match_rows) - match_count}

    def _cluster_records(self, head: Version) -> Counts:
        rows = self._find_affected_rows(head)
        scorer = self._candidates.scorer if rows is None and self._candidates else None
        self.version = recluster_rows(head, self.version, rows, self._build_decisions(head, self.version), scorer)
        self.checkpoint.clustered_from_version = head.number
        clusters = self.version["clusters"].scan_rows() if rows is None else self.version["clusters"].fetch_rows(rows)
        return {"records": len(clusters), "entities": int(clusters["is_master"].sum())}

    def _publish_result(self) -> Counts:
        head = self._read_head()
        version, changes = self._compute_result(head)
        version, changes = self.results.publish_run(
            head,
            version,
            changes,
            self._rebase_result,
            self._finalize_version,
            release_settings=not self.inputs.settings_are_held,
        )
        collect_garbage(self.store, self.results)
        counts = {"records": version.manifest.record_count, "version": version.number, **count_changes(changes)}
        return self._add_references(counts)

    def _rebase_result(
        self, base_head: Version, head: Version, version: Version, changes: pl.DataFrame
    ) -> tuple[Version, pl.DataFrame]:
        decisions = self._build_decisions(head, version)
        return rebase_result(base_head, head, version, changes, self.results.ledger, decisions)

    def _finalize_version(self, head: Version, version: Version) -> tuple[Version, list[PendingAction]]:
        version = update_former_records(head, version, self.results.read_touched_rows(self.checkpoint))
        return version, self._build_decisions(head, version).build_actions()

    def _build_decisions(self, head: Version, version: Version) -> SuspendingLedger:
        touched_rows = self.results.read_touched_rows(self.checkpoint)
        return SuspendingLedger.from_versions(self.results.ledger, head, version, touched_rows)

    def _add_references(self, counts: Counts) -> Counts:
        """Create the reference records that the result requires, run again to load them, and update `counts`."""
        if not (created_count := create_references(self.store, self.results.name)):
            return counts
        rerun_counts = Run(self.store, self.results.name, executor=self._executor).advance_to(STEPS[-1])
        return counts | {
            "records": rerun_counts["records"],
            "version": rerun_counts["version"],
            "references_created": created_count,
        }

    def _compute_result(self, head: Version) -> tuple[Version, pl.DataFrame]:
        if self.checkpoint.clustered_from_version != head.number:
            self._cluster_records(head)
        return rebuild_golden_records(
            head, self.version, self._find_affected_rows(head), self._build_decisions(head, self.version)
        )

    def _get_candidates(self) -> Candidates:
        if self._candidates is None:
            if (touched_rows := self.results.read_touched_rows(self.checkpoint)) is None:
                standardized = self.version.read_sorted("standardized")
                self._candidates = generate_candidates(self.version.fitted, standardized, self._executor)
            else:
                self._candidates = find_candidates(self.version, touched_rows)
        return self._candidates

    def _read_head(self) -> Version:
        return self.results.read_head() or self._base

    def _find_affected_rows(self, head: Version) -> Ints | None:
        """Return the rows to recluster, or None for all."""
        touched_rows = self.results.read_touched_rows(self.checkpoint)
        return (
            None if touched_rows is None else find_affected_rows(head, self.version, touched_rows, self.results.ledger)
        )


def _explain_missing_records(store: Store, inputs: RunInputs) -> str:
    if inputs.hold_reasons:
        first, *others = (
            t"{batch.source}/{batch.file} is held: {reason}" for batch, reason in inputs.hold_reasons.items()
        )
        return Message.from_template(sum((t" " + other for other in others), first))
    sources = inputs.resolved_config.sources
    if directories := [str(store.workspace.inbox / name) for name, source in sources.items() if not source.is_pulled]:
        return f"Put a file in {', '.join(directories)}."
    hint = " Only your own code location reads an asset." if any(source.asset for source in sources.values()) else ""
    return f"Nothing has been read for {', '.join(sources)} yet.{hint}"
