"""Joins: links that unite the entities that form without them, and so leave those entities' other members free."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from linkr_dagster.arrays import Bools, Ints, Pairs
from linkr_dagster.clustering.components import find_components
from linkr_dagster.clustering.constraints import Constraints
from linkr_dagster.clustering.grouping import Groups


def group_with_joins(
    group_records: Callable[[Constraints, Bools | None], Groups], constraints: Constraints, joins: Pairs
) -> Groups:
    """Group the records, then unite the two entities of each pair in `joins`.

    Where a union would violate `constraints`, its joins become must-links and its component is grouped again, so the
    two records of a join always share an entity. `group_records` may skip the records outside its mask argument.
    """
    groups = group_records(constraints, None)
    if not len(joins):
        return groups
    record_count, entity = len(groups.entity), groups.entity
    component = find_components(record_count, _relabel_pairs(joins, groups.component))[groups.component]
    while True:
        entity_joins = _relabel_pairs(joins, entity)
        united = find_components(record_count, entity_joins)[entity]
        is_blocked = (entity_joins.left != entity_joins.right) & constraints.find_violations(united)[united[joins.left]]
        if not is_blocked.any():
            return Groups(component, united)
        blocked, must_link = joins[is_blocked], constraints.must_link
        constraints = replace(
            constraints,
            must_link=Pairs(np.r_[must_link.left, blocked.left], np.r_[must_link.right, blocked.right]),
        )
        is_regrouped = np.isin(component, component[blocked.left])
        entity = np.where(is_regrouped, group_records(constraints, is_regrouped).entity, entity)


def _relabel_pairs(pairs: Pairs, labels: Ints) -> Pairs:
    return Pairs.from_unordered(labels[pairs.left], labels[pairs.right])
