"""The stages of entity resolution: standardize, train, generate candidates, score and cluster.

`resolve_entities` executes them all in memory, for `dedupe` and the playground. A run calls the same functions one at
a time, with a checkpoint after each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from linkr_dagster.arrays import Ints, Pairs
from linkr_dagster.config.schemas import CLUSTERS, ROW
from linkr_dagster.engine.decisions import Decision
from linkr_dagster.engine.entities import Region, find_entities
from linkr_dagster.engine.error_context import identify_failing_records
from linkr_dagster.engine.fitting import FittedMatcher, fit_matcher
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.engine.scoring import Matches, score_pairs
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.candidates import generate_candidate_pairs
from linkr_dagster.matching.core.scorer import Scorer
from linkr_dagster.memory import release_free_memory


@dataclass(frozen=True)
class Candidates:
    """Candidate pairs, as indices into a frame of standardized records, with that frame's row numbers and scorer."""

    rows: Ints
    scorer: Scorer
    pairs: Pairs

    @property
    def pair_count(self) -> int:
        """Exact for pairs in one partition; otherwise extrapolated from the first partition."""
        return len(self.pairs) * self.pairs.partition_count


@dataclass(frozen=True)
class DeferredTable:
    """A table that may be outside memory until `load_table` is called."""

    read_column: Callable[[str], pl.Series]
    load_table: Callable[[], pl.DataFrame]


@dataclass(frozen=True)
class Resolution:
    """The output of `resolve_entities`. `clusters` is in the order of `records`."""

    fitted: FittedMatcher
    records: pl.DataFrame
    compared_pairs: Pairs
    matches: Matches
    clusters: pl.DataFrame


def standardize_records(resolved_config: ResolvedConfig, records: pl.DataFrame, executor: Executor) -> pl.DataFrame:
    """Standardize `records`. If a user's function fails, the error identifies the record."""
    with identify_failing_records(records):
        return resolved_config.standardize_records(records, executor)


def train_model(
    resolved_config: ResolvedConfig,
    read_raw_column: Callable[[str], pl.Series],
    standardized: pl.DataFrame,
    executor: Executor,
    decisions: Sequence[Decision] = (),
) -> tuple[FittedMatcher, Candidates]:
    """Return the fitted matcher, and the candidates that training generated, so that they are not generated twice."""
    fitted, trained = fit_matcher(resolved_config, read_raw_column, standardized, executor, decisions)
    return fitted, Candidates(standardized[ROW].to_numpy(), trained.scorer, trained.pairs)


def generate_candidates(fitted: FittedMatcher, standardized: pl.DataFrame, executor: Executor) -> Candidates:
    """Generate all candidate pairs of `standardized` with the blocking keys of an existing model."""
    scorer = fitted.model.bind_records(standardized, executor)
    return Candidates(
        standardized[ROW].to_numpy(), scorer, generate_candidate_pairs(scorer, scorer.get_key_factories(), executor)
    )


def score_candidates(resolved_config: ResolvedConfig, candidates: Candidates, executor: Executor) -> Matches:
    return score_pairs(candidates.scorer, candidates.pairs, executor, resolved_config.matcher.batch_size)


def resolve_entities(
    resolved_config: ResolvedConfig,
    records: pl.DataFrame,
    executor: Executor,
    report_progress: Callable[[str], None] = lambda step: None,
    spill_table: Callable[[pl.DataFrame], DeferredTable] | None = None,
) -> Resolution:
    """Infer the fields, train a model and cluster `records`, with no stewards' decisions and no earlier entity ids.

    Each large table is released after its last use. `spill_table` moves `records` out of memory during training and
    scoring, which helps only if the caller retains no reference to them.
    """
    resolved_config = resolved_config.infer_fields(records)
    standardized = standardize_records(resolved_config, records, executor)
    # These tables only identify the record on which a user's function fails, which rarely justifies their memory.
    error_tables = [records, standardized] if resolved_config.matcher.functions or not spill_table else []
    deferred_records = (spill_table or _retain_table)(records)
    del records
    with identify_failing_records(*error_tables):
        report_progress("model")
        fitted, candidates = train_model(resolved_config, deferred_records.read_column, standardized, executor)
        del standardized
        report_progress("scored_matches")
        matches = score_candidates(resolved_config, candidates, executor)
        report_progress("clusters")
        release_free_memory()
        records = deferred_records.load_table()
        region = Region(records, candidates.scorer, matches)
        clusters, _ = find_entities(fitted, region, CLUSTERS.to_frame(), 1, executor)
    return Resolution(fitted, records, candidates.pairs, matches, clusters)


def _retain_table(table: pl.DataFrame) -> DeferredTable:
    return DeferredTable(table.get_column, lambda: table)
