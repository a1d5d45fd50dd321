"""Print the share of true matches among the candidate pairs in each score bin, on labelled datasets.

python -m benchmarks.calibration SET...

Each cell is the share of true matches, and in brackets the number of pairs. The pooled row is dominated by the largest
table, so the last row averages over the tables with at least `MIN_PAIR_COUNT` pairs in the bin. Between duplicate-free
files only mutual best matches can be merged, so those have a separate row.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measuring import LabelledDataset
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.schemas import SOURCE
from linkr_dagster.executors import map_in_threads
from linkr_dagster.matching.registry import choose_scorer, load_learner, train_model
from linkr_dagster.standardize.fields import infer_fields

BIN_EDGES = (0, 0.05, 0.2, 0.4, 0.6, 0.85, 0.95, 0.99, 1)
BIN_LABELS = [f"{low} to {high}" for low, high in pairwise(BIN_EDGES)]
MIN_PAIR_COUNT = 30


def score_candidates(dataset: LabelledDataset) -> pl.DataFrame:
    """Return the `score` of each candidate pair that can be merged, and whether it is a `true` match."""
    records = pl.concat(table.with_columns(pl.lit(name).alias(SOURCE)) for name, table in dataset.tables.items())
    entities = records.join(dataset.truth, on="id", how="left", maintain_order="left")["entity"]
    data, duplicate_free = records.drop("id"), list(dataset.tables) if len(dataset.tables) > 1 else []
    fields = infer_fields(data, {})
    scorer = choose_scorer(data, fields, {})
    fields = load_learner(scorer).refine_fields(data, fields, {})
    standardized = load_learner(scorer).standardize_records(data, fields, map_in_threads)
    trained = train_model(standardized, fields, MatcherConfig(scorer=scorer), duplicate_free, map_in_threads)
    left, right = trained.pairs.left, trained.pairs.right
    pairs = pl.DataFrame(
        {"score": trained.scorer.score_pairs(trained.pairs), "true": entities[left] == entities[right]}
    )
    if not duplicate_free:
        return pairs
    pairs = pairs.with_columns(left=left, right=right).filter(data[SOURCE][left] != data[SOURCE][right])
    score = pl.col("score")
    return pairs.with_columns(best=(score == score.max().over("left")) & (score == score.max().over("right")))


def summarize_bins(pairs: pl.DataFrame) -> pl.DataFrame:
    band = pl.Series(BIN_LABELS)[np.digitize(pairs["score"].to_numpy(), BIN_EDGES[1:-1])]
    return pairs.with_columns(band=band).group_by("band").agg(match_rate=pl.col("true").mean(), pairs=pl.len())


def print_row(name: str, table: pl.DataFrame) -> None:
    cells = {bin_label: f"{match_rate:.1%} ({pair_count:,})" for bin_label, match_rate, pair_count in table.iter_rows()}
    print(f"| {name} | {' | '.join(cells.get(bin_label, '') for bin_label in BIN_LABELS)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path, nargs="+")
    print(f"| Table | {' | '.join(BIN_LABELS)} |\n|---|{'---|' * len(BIN_LABELS)}")
    scored = []
    for directory in parser.parse_args().sets:
        scored.append(score_candidates(LabelledDataset.from_directory(directory)))
        print_row(directory.name, summarize_bins(scored[-1]))
        if "best" in scored[-1].columns:
            print_row(f"{directory.name}, best partners", summarize_bins(scored[-1].filter("best")))
    print_row("pooled", summarize_bins(pl.concat(scored, how="diagonal")))
    table_bins = pl.concat(map(summarize_bins, scored)).filter(pl.col("pairs") >= MIN_PAIR_COUNT)
    print_row("mean of tables", table_bins.group_by("band").agg(pl.col("match_rate").mean(), pl.col("pairs").sum()))


if __name__ == "__main__":
    main()
