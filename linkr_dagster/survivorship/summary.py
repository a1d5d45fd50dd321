"""Summary statistics of masters and duplicates."""

import numpy as np
import polars as pl

from linkr_dagster.arrays import sort_distinct
from linkr_dagster.config.summary import SCORE_BINS, Summary


def summarize_clusters(clusters: pl.DataFrame) -> Summary:
    """Summarize a row per record with `entity`, `is_master`, `identical` and `score`. Null scores are not binned."""
    duplicates = clusters.select("entity", "is_master", "identical", "score").filter(~pl.col("is_master"))
    entity, is_identical = duplicates["entity"].to_numpy(), duplicates["identical"].to_numpy().astype(bool)
    sorted_entities = np.sort(entity)
    duplicate_counts = np.diff(np.searchsorted(sorted_entities, sort_distinct(sorted_entities), "right"), prepend=0)
    entity_count = len(clusters) - len(duplicates)
    master_counts = np.bincount(duplicate_counts, minlength=1)
    master_counts[0] = entity_count - len(duplicate_counts)
    # Rounding puts a score such as 0.95, which is 0.94999... in single precision, in the correct bin.
    scaled_scores = (duplicates["score"].cast(pl.Float64).fill_nan(None).drop_nulls().to_numpy() * SCORE_BINS).round(5)
    return Summary(
        records=len(clusters),
        entities=entity_count,
        duplicates=len(duplicates),
        masters_with_duplicates=len(duplicate_counts),
        masters_without_duplicates=int(master_counts[0]),
        identical_duplicates=int(is_identical.sum()),
        non_identical_duplicates=int((~is_identical).sum()),
        entities_with_identical=len(sort_distinct(entity[is_identical])),
        entities_with_non_identical=len(sort_distinct(entity[~is_identical])),
        score_histogram=np.bincount(scaled_scores.astype(int).clip(0, SCORE_BINS - 1), minlength=SCORE_BINS).tolist(),
        masters_by_duplicates=[[int(count), int(master_counts[count])] for count in np.flatnonzero(master_counts)],
    )
