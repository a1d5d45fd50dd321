"""Matches form connected components, and one of three grouping modes splits each component into entities.

The entities of a component depend only on its own records, matches, constraints and relative order. Incremental runs
rely on this when they recluster some components and retain the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from linkr_dagster.arrays import Floats, Ints, Pairs
from linkr_dagster.clustering import dense, master_grouping, sparse
from linkr_dagster.clustering.components import MemberIndex, find_components
from linkr_dagster.clustering.constraints import Constraints
from linkr_dagster.clustering.missing_values import resolve_must_match_codes
from linkr_dagster.clustering.problem import SCORE_SCALE, ClusteringProblem, scale_scores
from linkr_dagster.executors import Executor


@dataclass(frozen=True)
class Groups:
    """For each record, its component and its entity, each labelled by the smallest position among its members."""

    component: Ints
    entity: Ints


def group_cohesive(
    record_count: int,
    matches: Pairs,
    scores: Floats,
    score_pairs: Callable[[Pairs], Floats],
    threshold: float,
    constraints: Constraints,
    executor: Executor,
) -> Groups:
    """Merge groups by descending mean score, while the mean meets `threshold` and no constraint is violated.

    `matches` are distinct pairs in any order, with their `scores`; `score_pairs` is called for the other pairs in a
    component. Ties go to the smaller position, except that a group tied between two groups with a cannot-link merges
    with neither.
    """
    return _refine_components(
        _build_problem(record_count, matches, scores, constraints, score_pairs, round(threshold * SCORE_SCALE)),
        executor,
    )


def group_connected(
    record_count: int, matches: Pairs, scores: Floats, constraints: Constraints, executor: Executor
) -> Groups:
    """Merge along every match.

    If that violates a constraint, merge the best matches first, with ties as in `group_cohesive`.
    """
    problem = _build_problem(record_count, matches, scores, constraints)
    return _refine_components(
        replace(problem, needs_refinement=problem.constraints.find_violations(problem.component)), executor
    )


def group_around_masters(
    record_count: int,
    matches: Pairs,
    scores: Floats,
    precedence: master_grouping.Precedence,
    constraints: Constraints,
    executor: Executor,
) -> Groups:
    """Each record matches its entity's top-priority record directly, or has a must-link to a record that does."""
    problem = _build_problem(record_count, matches, scores, constraints)
    return Groups(problem.component, master_grouping.assign_to_masters(problem, precedence, executor))


def _build_problem(
    record_count: int,
    matches: Pairs,
    scores: Floats,
    constraints: Constraints,
    score_pairs: Callable[[Pairs], Floats] | None = None,
    scaled_threshold: int = 1,
) -> ClusteringProblem:
    component = find_components(record_count, matches, constraints.must_link)
    unit = find_components(record_count, constraints.must_link)
    # Match scores are at least 1, because 0 represents a non-match.
    members, scaled_scores = MemberIndex.from_labels(component), np.maximum(scale_scores(scores), 1)
    return ClusteringProblem(
        matches=matches,
        scaled_scores=scaled_scores,
        score_pairs=score_pairs,
        scaled_threshold=scaled_threshold,
        constraints=resolve_must_match_codes(constraints, component, unit, matches, scaled_scores),
        component=component,
        rank=members.compute_ranks(),
        unit=unit,
        members=members,
        needs_refinement=members.count > 1,
    )


def _refine_components(problem: ClusteringProblem, executor: Executor) -> Groups:
    entity = problem.component.copy()
    for positions, labels in dense.refine_components(problem, executor):
        entity[positions] = labels
    large_positions = np.flatnonzero(
        (problem.needs_refinement & (problem.members.count > dense.MAX_COMPONENT_SIZE))[problem.component]
    )
    if len(large_positions):
        entity[large_positions] = sparse.refine_components(problem, large_positions, executor)
    return Groups(problem.component, entity)
