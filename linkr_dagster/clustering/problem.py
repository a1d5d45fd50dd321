"""The input shared by the dense and the sparse refinement of components."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.clustering.components import MemberIndex
from linkr_dagster.clustering.constraints import Constraints

# Scores are summed as integer millionths, so that no sum depends on the order of its terms.
SCORE_SCALE = 1_000_000
BATCH_PAIR_COUNT = 200_000


def scale_scores(scores: Floats) -> Ints:
    return np.rint(scores.astype(np.float64) * SCORE_SCALE).astype(np.int64)


@dataclass(frozen=True)
class ClusteringProblem:
    matches: Pairs
    scaled_scores: Ints
    # None for single linkage, where the similarity of two groups is their best match and no other pair is scored.
    score_pairs: Callable[[Pairs], Floats] | None
    scaled_threshold: int
    constraints: Constraints
    # For each record: its component, its index in that component, and the first record of its must-link unit.
    component: Ints
    rank: Ints
    unit: Ints
    members: MemberIndex
    # For each label, whether it is a component that may need splitting.
    needs_refinement: Bools

    def get_internal_cannot_links(self) -> Pairs:
        """Return the cannot-links within a component. The others are already satisfied."""
        pairs = self.constraints.cannot_link
        return pairs[self.component[pairs.left] == self.component[pairs.right]]
