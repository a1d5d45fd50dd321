"""Protected records: they remain master, retain their values and never share an entity."""

from dataclasses import replace

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools
from linkr_dagster.clustering.components import find_components
from linkr_dagster.config.schemas import IDENTITY, SOURCE
from linkr_dagster.engine.decisions import MUST_LINK_KINDS, DecisionConstraints, DecisionKind
from linkr_dagster.engine.name_checks import require_fields, require_sources
from linkr_dagster.engine.resolved_config import ResolvedConfig


def find_protected_records(resolved_config: ResolvedConfig, records: pl.DataFrame) -> Bools | None:
    """Return a mask of the protected records, or None if the matcher protects none."""
    protection, link = resolved_config.matcher.protected, resolved_config.matcher.link
    if protection is None and link is None:
        return None
    sources = [*(protection.sources if protection else ()), *([link.reference] if link else ())]
    require_sources(resolved_config, sources)
    is_protected = records[SOURCE].is_in(sources)
    for field, values in protection.where.items() if protection else ():
        require_fields(resolved_config, [field])
        protected_values = [value.strip().lower() for value in values]
        is_protected |= records[field].str.strip_chars().str.to_lowercase().is_in(protected_values).fill_null(False)
    return is_protected.to_numpy()


def drop_protected_links(
    constraints: DecisionConstraints, records: pl.DataFrame, protected: Bools | None
) -> DecisionConstraints:
    """Return `constraints` without the links that would join two protected records.

    Such links arise when data or settings change. Later decisions take precedence. Within one decision, the first
    protected record stays linked to the unprotected ones.
    """
    if protected is None or not len(links := constraints.get_must_link_pairs()):
        return constraints
    if np.bincount(find_components(len(records), links)[protected]).max(initial=0) < 2:
        return constraints
    groups: dict[int, set[int]] = {}
    decisions = []
    for decision, indices in reversed(constraints.select_decisions(*DecisionKind)):
        if decision.kind not in MUST_LINK_KINDS:
            decisions.append(decision)
            continue
        joined_indices: set[int] = set()
        has_protected_record = False
        for index in indices:
            if index not in joined_indices:
                group = groups.get(index, {index})
                group_is_protected = bool(protected[list(group)].any())
                if not (group_is_protected and has_protected_record):
                    joined_indices |= group
                    has_protected_record |= group_is_protected
        groups |= dict.fromkeys(joined_indices, joined_indices)
        retained_records = records[IDENTITY][[index for index in indices if index in joined_indices]]
        decisions.append(replace(decision, records=frozenset(retained_records.rows())))
    return DecisionConstraints(decisions[::-1], records)
