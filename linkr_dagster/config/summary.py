"""The counts that describe a result, shared by the code that computes them and the code that shows them."""

from dataclasses import dataclass

SCORE_BINS = 20


@dataclass(frozen=True)
class Summary:
    """Every record is a master or a duplicate of one, so `records == entities + duplicates`."""

    records: int
    entities: int
    duplicates: int
    masters_with_duplicates: int
    masters_without_duplicates: int
    identical_duplicates: int
    non_identical_duplicates: int
    # An entity with duplicates of both kinds counts in both.
    entities_with_identical: int
    entities_with_non_identical: int
    # Duplicates by their score against the master, in `SCORE_BINS` equal steps from 0 to 1; the last includes 1.
    score_histogram: list[int]
    # [number of duplicates, number of masters with that many], ascending, without the numbers that no master has.
    masters_by_duplicates: list[list[int]]
