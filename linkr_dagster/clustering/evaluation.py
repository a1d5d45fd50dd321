"""Pairwise and B-cubed accuracy of predicted entities against ground truth."""

from dataclasses import dataclass

import polars as pl

from linkr_dagster.arrays import Pairs


@dataclass(frozen=True)
class Quality:
    precision: float
    recall: float

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


@dataclass(frozen=True)
class Evaluation:
    record_count: int
    pairwise: Quality
    b_cubed: Quality
    false_positive_count: int
    false_negative_count: int
    # The false negatives that were not candidate pairs. None if the candidates are unknown.
    blocking_miss_count: int | None


def evaluate_clusters(predicted: pl.Series, actual: pl.Series, candidates: Pairs | None = None) -> Evaluation:
    """Compare each record's `predicted` and `actual` entity. Records whose `actual` entity is null are excluded."""
    labels = pl.DataFrame({"predicted": predicted, "actual": actual})
    contingency = labels.drop_nulls("actual").group_by("predicted", "actual").agg(overlap=pl.len().cast(pl.Int64))
    overlap, record_count = pl.col("overlap"), actual.count()
    sizes = {side: overlap.sum().over(side) for side in ("predicted", "actual")}
    true_positive_count, predicted_pair_count, actual_pair_count = (
        (contingency.select((overlap * (size - 1)).sum()).item() // 2) for size in (overlap, *sizes.values())
    )
    b_cubed = (
        contingency.select((overlap * overlap / size).sum()).item() / max(record_count, 1) for size in sizes.values()
    )
    blocking_miss_count = None
    if candidates is not None:
        left, right = labels[candidates.left], labels[candidates.right]
        blocking_miss_count = (
            actual_pair_count
            - true_positive_count
            - int(((left["actual"] == right["actual"]) & (left["predicted"] != right["predicted"])).sum())
        )
    pairwise = Quality(
        true_positive_count / predicted_pair_count if predicted_pair_count else 1.0,
        true_positive_count / actual_pair_count if actual_pair_count else 1.0,
    )
    return Evaluation(
        record_count,
        pairwise,
        Quality(*b_cubed),
        predicted_pair_count - true_positive_count,
        actual_pair_count - true_positive_count,
        blocking_miss_count,
    )
