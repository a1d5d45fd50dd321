"""The data of each bar chart. Templates render the bars as tables, so that every count is also available as text."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from linkr_dagster.config.summary import SCORE_BINS, Summary

_DUPLICATE_BIN_EDGES = (1, 2, 3, 4, 5, 10, 100)
_SCORE_BIN_EDGES = (0, 0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 1)


@dataclass(frozen=True)
class Bar:
    label: str
    count: int


def masters_by_duplicates(summary: Summary) -> list[Bar]:
    """Count masters by their number of duplicates. Bins widen, so that one very large entity adds few bars."""
    max_duplicates = max((duplicates for duplicates, _ in summary.masters_by_duplicates), default=0)
    starts = [start for start in _DUPLICATE_BIN_EDGES if start <= max_duplicates]
    return [
        Bar(
            f"{start}" if stop - start == 1 else f"{start} to {stop - 1:,}",
            sum(masters for duplicates, masters in summary.masters_by_duplicates if start <= duplicates < stop),
        )
        for start, stop in pairwise([*starts, max_duplicates + 1])
    ]


def scores(summary: Summary) -> list[Bar]:
    """Count duplicates by score, from the highest bin to the lowest."""
    return [
        Bar(
            f"{low:.2f} to {high:.2f}", sum(summary.score_histogram[round(low * SCORE_BINS) : round(high * SCORE_BINS)])
        )
        for low, high in reversed(list(pairwise(_SCORE_BIN_EDGES)))
    ]


def changes(counts: Mapping[str, int]) -> list[Bar]:
    return [
        Bar(kind.capitalize(), counts.get(kind, 0)) for kind in ("created", "merged", "split", "changed", "retired")
    ]
