"""Print F1 on perturbed copies of labelled datasets, and the share of records merged in a duplicate-free sample.

python -m benchmarks.generalisation SET... [--only plain renamed] [--matcher FILE]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import linkr_dagster
from benchmarks.measuring import LabelledDataset

Perturbation = Callable[[pl.DataFrame, np.random.Generator], pl.DataFrame]


def rename_columns(table: pl.DataFrame, _: np.random.Generator) -> pl.DataFrame:
    return table.rename({name: f"c{index}" for index, name in enumerate(table.columns) if name != "id"})


def shuffle_table(table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    # A fixed seed gives both files of a dataset the same column order.
    return table[rng.permutation(len(table)), np.random.default_rng(1).permutation(table.width).tolist()]


def add_random_words(table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    letters = rng.integers(ord("a"), ord("z") + 1, (len(table), 8), np.uint8)
    return table.with_columns(extra=pl.Series([row.tobytes().decode() for row in letters]))


PERTURBATIONS: dict[str, Perturbation] = {
    "plain": lambda table, _: table,
    "renamed": rename_columns,
    "shuffled": shuffle_table,
    "constant": lambda table, _: table.with_columns(extra=pl.lit("ACTIVE")),
    "numbered": lambda table, _: table.with_columns(extra=pl.int_range(pl.len()).cast(pl.String)),
    "digits": lambda table, rng: table.with_columns(extra=rng.integers(10**6, size=len(table)).astype(str)),
    "words": add_random_words,
    "category": lambda table, rng: table.with_columns(extra=rng.choice(["red", "green", "blue"], len(table))),
}
SINGLES = "singles"


def measure_variant(dataset: LabelledDataset, name: str, matcher: Path | None) -> str:
    rng = np.random.default_rng(0)
    if name == SINGLES:
        representatives = dataset.truth.sample(fraction=1, shuffle=True, seed=0).unique("entity", keep="first")
        tables = {source: table.join(representatives, on="id", how="semi") for source, table in dataset.tables.items()}
    else:
        tables = {source: PERTURBATIONS[name](table, rng) for source, table in dataset.tables.items()}
    clusters = linkr_dagster.dedupe(tables, "id", duplicate_free=len(tables) > 1, matcher=matcher).clusters
    return (
        f"{1 - clusters['is_master'].mean():.2%}"
        if name == SINGLES
        else f"{dataset.evaluate(clusters).pairwise.f1:.4f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", choices=[*PERTURBATIONS, SINGLES], default=[*PERTURBATIONS, SINGLES])
    parser.add_argument("--matcher", type=Path)
    args = parser.parse_args()
    print(f"| Table | {' | '.join(args.only)} |\n|---|{'---|' * len(args.only)}")
    for directory in args.sets:
        dataset = LabelledDataset.from_directory(directory)
        print(
            f"| {directory.name} | {' | '.join(measure_variant(dataset, name, args.matcher) for name in args.only)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
