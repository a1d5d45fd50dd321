"""Measure rule matchers.

python -m benchmarks.rules splink SCRATCH_DIR [--rows 1000000]          whole processes, against hand-tuned Splink
python -m benchmarks.rules recordlinkage SCRATCH_DIR [--rows 100000]    the same keys, comparators and pairs
python -m benchmarks.rules recall SET...                                automatic keys against comparing all pairs

A SET is a directory that holds records.csv, with a column `id`.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.measuring import compute_pairwise_f1, ensure_people_table, run_module, run_splink
from linkr_dagster.arrays import Ints, Pairs, is_in_sorted
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.schemas import KEY, ROW
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.engine.fitting import fit_matcher
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.engine.scoring import score_pairs
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import map_in_threads, split_range
from linkr_dagster.matching.core.scorer import MATCH, Scorer
from linkr_dagster.matching.registry import TrainingResult

THREE_RULES = Path(__file__).with_name("three_rules.yaml")
BLOCKING_KEYS = [
    ["first_name", "last_name"],
    ["dob", "last_name"],
    ["last_name", "postcode"],
    ["street"],
    ["postcode", "sex"],
]
# Each field's comparator and weight. Nulls score 0 in both programs.
COMPARISONS = {
    "first_name": ("jaro_winkler", 30),
    "last_name": ("jaro_winkler", 25),
    "street": ("levenshtein", 25),
    "dob": ("exact", 20),
}
THRESHOLD = 0.75


def train_matcher(table: pl.DataFrame, **settings: Any) -> TrainingResult:
    """Fit a matcher with `settings` to `table`, whose columns are text. Row numbers equal positions in `table`."""
    resolved_config = ResolvedConfig(matcher=MatcherConfig(**settings), sources={"table": SourceConfig(key=("id",))})
    tables = {"table": table.with_columns(pl.int_range(pl.len()).cast(pl.String).str.zfill(9).alias(KEY))}
    resolved_config = resolved_config.align_sources(tables)
    records = resolved_config.assemble_records(tables).with_row_index(ROW)
    resolved_config = resolved_config.infer_fields(records)
    return fit_matcher(
        resolved_config,
        records.get_column,
        resolved_config.standardize_records(records, map_in_threads),
        map_in_threads,
    )[1]


def find_matches_exhaustively(scorer: Scorer, record_count: int) -> Ints:
    """Return the matches among all pairs, without blocking, packed and sorted."""

    def find_matches(rows: slice) -> Ints:
        left, right = np.nonzero(np.arange(record_count)[rows, None] < np.arange(record_count))
        pairs = Pairs(left + rows.start, right)
        return pairs[scorer.classify_pairs(pairs)[1] == MATCH].pack()

    return np.concatenate(list(map_in_threads(find_matches, split_range(record_count, 100))))


def find_linkr_pairs(table: pl.DataFrame, keys: list[Any]) -> tuple[Ints, Ints]:
    """Return LinkR's candidate pairs and its matches, both packed."""
    fields = [{"field": name, "compare": compare, "weight": weight} for name, (compare, weight) in COMPARISONS.items()]
    trained_matcher = train_matcher(table, rules=[{"threshold": THRESHOLD, "fields": fields}], keys=keys)
    return trained_matcher.pairs.pack(), score_pairs(
        trained_matcher.scorer, trained_matcher.pairs, map_in_threads
    ).pairs.pack()


def find_recordlinkage_pairs(table: pl.DataFrame, indexers: list[Any]) -> tuple[Ints, Ints]:
    import pandas as pd
    import recordlinkage

    frame = pd.DataFrame(table.select(pl.all().str.strip_chars().replace("", None)).to_dict(as_series=False))
    candidates, comparer = recordlinkage.Index(indexers).index(frame), recordlinkage.Compare()
    for name, (compare, _) in COMPARISONS.items():
        if compare == "exact":
            comparer.exact(name, name)
        else:
            comparer.string(name, name, method=compare)
    weights = np.array([weight for _, weight in COMPARISONS.values()])
    means = comparer.compute(candidates, frame).to_numpy() @ weights / weights.sum()
    packed = Pairs.from_unordered(*(candidates.get_level_values(side).to_numpy() for side in (0, 1))).pack()
    return np.sort(packed), np.sort(packed[means.round(6) >= THRESHOLD])


def compare_with_splink(table: Path, repeats: int) -> None:
    arguments = ("dedupe", table / "records.csv", "--id", "id", "--matcher", THREE_RULES, "--out", table / "rules")
    repetitions = [(run_splink(table), run_module("linkr_dagster", *arguments)) for _ in range(repeats)]
    print("| Program | Seconds | Peak GB | F1 |\n|---|---|---|---|")
    for index, (name, clusters) in enumerate({"Splink": "splink.csv", "Three rules": "rules/clusters.csv"}.items()):
        seconds, peak = (
            statistics.median(repetition[index].seconds for repetition in repetitions),
            max(repetition[index].gigabytes for repetition in repetitions),
        )
        print(
            f"| {name} | {seconds:.2f} | {peak:.2f} | "
            f"{compute_pairwise_f1(table / clusters, table / 'truth.csv'):.3f} |"
        )


def compare_with_recordlinkage(table: Path) -> None:
    """Time both programs from a table in memory to the matched pairs."""
    from recordlinkage.index import Block

    records = pl.read_csv(table / "records.csv", infer_schema=False)
    start_time = time.perf_counter()
    linkr_result = find_linkr_pairs(records, BLOCKING_KEYS)
    linkr_end_time = time.perf_counter()
    baseline_result = find_recordlinkage_pairs(records, [Block(key) for key in BLOCKING_KEYS])
    end_time = time.perf_counter()
    print("| Program | Candidates | Matches | Seconds |\n|---|---|---|---|")
    for name, pairs, seconds in (
        ("LinkR", linkr_result, linkr_end_time - start_time),
        ("recordlinkage", baseline_result, end_time - linkr_end_time),
    ):
        print(f"| {name} | {len(pairs[0]):,} | {len(pairs[1]):,} | {seconds:.2f} |")
    if not all(map(np.array_equal, linkr_result, baseline_result, strict=True)):
        raise SystemExit("The pairs differ.")
    speedup = (end_time - linkr_end_time) / (linkr_end_time - start_time)
    print(f"\nThe same pairs, {speedup:.1f} times as fast.")


def print_blocking_recall(directories: list[Path]) -> None:
    print("| Table | Template | Keys | Candidates | Matches among all pairs | Found |\n|---|---|---|---|---|---|")
    for directory in directories:
        table = pl.read_csv(directory / "records.csv", infer_schema=False)
        for template in ("person", "household", "organisation", "address", "product"):
            try:
                trained_matcher = train_matcher(table, template=template)
            except LinkrError:
                print(f"| {directory.name} | {template} | | | | does not fit |")
                continue
            expected_matches = find_matches_exhaustively(trained_matcher.scorer, len(table))
            share = (
                f"{is_in_sorted(expected_matches, trained_matcher.pairs.pack()).mean():.2%}"
                if len(expected_matches)
                else ""
            )
            key_count, candidate_count = len(trained_matcher.model.summary.blocking_keys), len(trained_matcher.pairs)
            counts = f"{key_count} | {candidate_count:,} | {len(expected_matches):,}"
            print(f"| {directory.name} | {template} | {counts} | {share} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["splink", "recordlinkage", "recall"])
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if args.measure == "splink":
        compare_with_splink(ensure_people_table(args.directories[0], args.rows or 1_000_000, args.seed), args.repeats)
    elif args.measure == "recordlinkage":
        compare_with_recordlinkage(ensure_people_table(args.directories[0], args.rows or 100_000, args.seed))
    else:
        print_blocking_recall(args.directories)


if __name__ == "__main__":
    main()
