"""The pairs that await review."""

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints, Pairs
from linkr_dagster.engine.decisions import DecisionConstraints
from linkr_dagster.engine.scoring import Matches


def select_review_pairs(matches: Matches, entity: Ints, constraints: DecisionConstraints) -> Matches:
    """Return the best stored pair between each two entities with no cannot-link decision, by descending priority.

    Every stored pair reached the review threshold, so a pair between entities is either uncertain, or a match that the
    cut or a constraint rejected. Its priority is proportional to the number of record pairs that a merge would create,
    and to the square of their mean score: one outlier record should not propose merging two large entities.
    """

    def get_entity_pairs(pairs: Pairs) -> pl.DataFrame:
        entity_pairs = Pairs.from_unordered(entity[pairs.left], entity[pairs.right])
        return pl.DataFrame({"low": entity_pairs.left, "high": entity_pairs.right})

    best_pairs = (
        get_entity_pairs(matches.pairs)
        .with_columns(score=matches.scores)
        .with_row_index()
        .filter(pl.col("low") != pl.col("high"))
        .join(get_entity_pairs(constraints.get_cannot_link_pairs()), on=["low", "high"], how="anti")
        .sort("score", "index", descending=[True, False])
        .group_by("low", "high", maintain_order=True)
        .agg(pl.first("index"), total=pl.sum("score"))
    )
    sorted_entities = np.sort(entity)
    low_sizes, high_sizes = (
        np.searchsorted(sorted_entities, best_pairs[side].to_numpy(), side="right")
        - np.searchsorted(sorted_entities, best_pairs[side].to_numpy())
        for side in ("low", "high")
    )
    priorities = (best_pairs["total"].to_numpy() ** 2 / (low_sizes * high_sizes)).round(9)
    return matches[best_pairs["index"].to_numpy()[np.argsort(-priorities, kind="stable")]]
