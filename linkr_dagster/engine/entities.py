"""From matches to the clusters table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.clustering.components import find_components
from linkr_dagster.clustering.constraints import Constraints
from linkr_dagster.clustering.grouping import Groups, group_around_masters, group_cohesive, group_connected
from linkr_dagster.clustering.ids import assign_ids
from linkr_dagster.clustering.joins import group_with_joins
from linkr_dagster.clustering.master_grouping import Precedence
from linkr_dagster.config.schemas import CHANGED_AT, CLUSTERS, ROW
from linkr_dagster.config.survivorship import MasterRule
from linkr_dagster.engine.constraints import find_constraints
from linkr_dagster.engine.decisions import Decision, DecisionConstraints
from linkr_dagster.engine.fitting import FittedMatcher
from linkr_dagster.engine.name_checks import require_fields, require_sources, require_times
from linkr_dagster.engine.protection import drop_protected_links, find_protected_records
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.engine.scoring import Matches, compute_linkage, get_pair_scores
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import Executor, run_concurrently
from linkr_dagster.matching.core.scorer import MATCH, Scorer
from linkr_dagster.survivorship.masters import choose_masters, compute_rank_keys, is_identical_to_master
from linkr_dagster.survivorship.ordering import rank_column


@dataclass(frozen=True)
class Region:
    """Complete components, or the full table: records sorted by identity, their scorer and their matches."""

    records: pl.DataFrame
    scorer: Scorer
    matches: Matches
    decisions: Sequence[Decision] = ()


def find_groups(
    fitted: FittedMatcher, region: Region, decision_constraints: DecisionConstraints, executor: Executor
) -> Groups:
    """Cluster `region`. Its records hold the raw values, which the constraints and the master order read."""
    return _cluster_region(fitted, region, decision_constraints, executor)[0]


def find_entities(
    fitted: FittedMatcher,
    region: Region,
    previous_clusters: pl.DataFrame,
    version_number: int,
    executor: Executor,
    id_offset: int = 0,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the clusters table in record order, and redirects for the ids of `previous_clusters` that end."""
    records, resolved_config = region.records, fitted.resolved_config
    rows = records[ROW].to_numpy()
    groups, master_priorities = _cluster_region(
        fitted, region, DecisionConstraints(region.decisions, records), executor
    )
    rules = _validate_master_rules(resolved_config)
    master_indices = choose_masters(
        records,
        groups.entity,
        resolved_config.content_columns,
        _get_change_times(records),
        master_priorities,
        fitted.placeholders,
        rules,
    )
    ids, redirects = assign_ids(rows, groups.entity, previous_clusters, version_number, id_offset)
    is_master = master_indices == np.arange(len(records))
    non_master_indices = np.flatnonzero(~is_master)
    scores = np.ones(len(records))
    scores[non_master_indices], identical = run_concurrently(
        len(records),
        lambda: get_pair_scores(
            region.scorer,
            Pairs.from_unordered(non_master_indices, master_indices[non_master_indices]),
            region.matches,
            executor,
        ),
        lambda: is_identical_to_master(records, master_indices, resolved_config.content_columns),
    )
    columns = [rows, ids, rows[groups.component], is_master, scores, identical]
    return pl.DataFrame(columns, CLUSTERS, orient="col"), redirects


def _cluster_region(
    fitted: FittedMatcher, region: Region, decision_constraints: DecisionConstraints, executor: Executor
) -> tuple[Groups, Ints | None]:
    """Return the groups, and each record's master priority, which takes precedence over the master rules."""
    records, matcher, record_count = region.records, fitted.resolved_config.matcher, len(region.records)
    links = region.matches[region.matches.is_match & matcher.auto_merge]
    protected, master_priorities = (
        find_protected_records(fitted.resolved_config, records),
        decision_constraints.rank_masters(),
    )
    if protected is not None:
        master_priorities = np.where(
            protected, np.iinfo(np.int64).max, 0 if master_priorities is None else master_priorities
        )
    effective_constraints = drop_protected_links(decision_constraints, records, protected)
    constraints = find_constraints(fitted, records, effective_constraints, protected)
    mode = matcher.grouping or ("connected" if matcher.has_rules else "cohesive")
    if matcher.order and mode != "around_master":
        raise LinkrError("`order` applies only to `grouping: around_master`. Use `master` to choose masters.")
    ranks = _rank_records(fitted, records, master_priorities) if mode == "around_master" else None

    def group_records(constraints: Constraints, is_selected: Bools | None) -> Groups:
        selected = links if is_selected is None else links[is_selected[links.pairs.left]]
        pairs, scores = selected.pairs, selected.scores
        if ranks is not None:
            is_fixed = np.zeros(record_count, bool) if protected is None else protected
            precedence = Precedence(ranks, is_fixed, partial(_compute_match_scores, region.scorer))
            return group_around_masters(record_count, pairs, scores, precedence, constraints, executor)
        if mode == "connected":
            return group_connected(record_count, pairs, scores, constraints, executor)
        score = partial(compute_linkage, region.scorer)
        return group_cohesive(record_count, pairs, scores, score, fitted.model.thresholds.cut, constraints, executor)

    groups = group_with_joins(group_records, constraints, effective_constraints.get_join_pairs())
    if ranks is not None:
        master_priorities = record_count - ranks
    if effective_constraints is not decision_constraints:
        # A link suspended by protection may apply again after either record changes, so both share a component.
        groups = Groups(
            find_components(record_count, links.pairs, decision_constraints.get_must_link_pairs()), groups.entity
        )
    return groups, master_priorities


def _rank_records(fitted: FittedMatcher, records: pl.DataFrame, master_priorities: Ints | None) -> Ints:
    """Rank the records by master priority, then the matcher's `order`, then the master rules, then identity."""
    resolved_config, sort_keys = fitted.resolved_config, [] if master_priorities is None else [master_priorities]
    for entry in resolved_config.matcher.order:
        name = entry if entry in resolved_config.columns else entry.removeprefix("-")
        require_fields(resolved_config, [name])
        sort_keys.append(rank_column(records, name, fitted.placeholders, highest=name != entry))
    sort_keys += compute_rank_keys(
        records,
        resolved_config.content_columns,
        _get_change_times(records),
        fitted.placeholders,
        _validate_master_rules(resolved_config),
    )
    ranks = np.arange(len(records))
    if sort_keys:
        ranks[np.lexsort([-sort_key.astype(np.int64) for sort_key in reversed(sort_keys)])] = np.arange(len(records))
    return ranks


def _compute_match_scores(scorer: Scorer, pairs: Pairs) -> Floats:
    scores, match_statuses = scorer.classify_pairs(pairs)
    return np.where(match_statuses == MATCH, scores, 0)


def _get_change_times(records: pl.DataFrame) -> pl.Series | None:
    return records[CHANGED_AT] if records[CHANGED_AT].count() else None


def _validate_master_rules(resolved_config: ResolvedConfig) -> Sequence[MasterRule]:
    for rule in resolved_config.matcher.master:
        require_fields(resolved_config, [rule.field])
        require_sources(resolved_config, rule.sources)
        if rule.rule in ("newest", "oldest") and not rule.field:
            require_times(resolved_config, f"the master rule {rule.rule}", "field")
    return resolved_config.matcher.master
