"""Train the weights that seed the text scorer, or measure tables with weights that were trained without them.

python -m benchmarks.train_text_weights DIRECTORY... [--out FILE]
python -m benchmarks.train_text_weights DIRECTORY... --leave-out laptops,notebooks cora

Each directory holds truth.csv and either records.csv or the duplicate-free left.csv and right.csv.
"""

import argparse
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import linkr_dagster
from benchmarks.measuring import LabelledDataset
from linkr_dagster.arrays import Bools, Floats
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.schemas import SOURCE
from linkr_dagster.executors import map_sequentially
from linkr_dagster.matching.text import pretrained
from linkr_dagster.matching.text.columns import standardize_text
from linkr_dagster.matching.text.fitting import solve_logistic_regression
from linkr_dagster.matching.text.training import compare_candidates
from linkr_dagster.standardize.fields import Field

_MATCH_SAMPLE_SIZE, _NON_MATCH_SAMPLE_SIZE = 2000, 6000
# Each table's matches weigh this much in all. The penalty on the standardized weights is strong, so that they transfer.
_TABLE_WEIGHT, _PENALTY, _INTERCEPT_PENALTY = 1000, 500.0, 0.1


@dataclass(frozen=True)
class TrainingSample:
    features: pl.DataFrame
    is_match: Bools
    weights: Floats


def sample_pairs(dataset: LabelledDataset) -> TrainingSample:
    """Sample the candidate pairs, with a preference for similar non-matches that `weights` corrects."""
    tables = [table.with_columns(pl.lit(source).alias(SOURCE)) for source, table in dataset.tables.items()]
    records = pl.concat(tables, how="diagonal")
    fields = tuple(Field(name, "text", "") for name in records.drop("id", SOURCE).columns)
    standardized = standardize_text(records, fields, map_sequentially).with_columns(records[SOURCE])
    duplicate_free = list(dataset.tables) if len(tables) > 1 else []
    candidates = compare_candidates(standardized, fields, MatcherConfig(), duplicate_free, map_sequentially)
    entities = records.select("id").join(dataset.truth, on="id", how="left", maintain_order="left")["entity"]
    pairs = candidates.eligible_pairs
    is_match = (entities.gather(pairs.left) == entities.gather(pairs.right)).to_numpy()
    priorities = candidates.similarities[0] ** 2 + 0.003
    rates = np.where(
        is_match, _MATCH_SAMPLE_SIZE / is_match.sum(), _NON_MATCH_SAMPLE_SIZE * priorities / priorities[~is_match].sum()
    ).clip(max=1)
    sampled = np.flatnonzero(np.random.default_rng(0).random(len(rates)) < rates)
    features = pretrained.compute_features(
        pairs[sampled],
        candidates.similarities[:, sampled],
        candidates.scorer.vectors,
        pretrained.build_token_vectors(candidates.scorer.statements),
    )
    return TrainingSample(pl.DataFrame(features), is_match[sampled], _TABLE_WEIGHT / rates[sampled] / is_match.sum())


def train_weights(samples: Sequence[TrainingSample]) -> dict[str, float]:
    """Each table has an intercept of its own, which is discarded."""
    table = pl.concat(sample.features.cast(pl.Float64) for sample in samples)
    features = table.to_numpy()
    scales = features.std(axis=0) + 1e-3
    intercepts = np.repeat(np.eye(len(samples)), [len(sample.is_match) for sample in samples], axis=0)
    coefficients = solve_logistic_regression(
        np.c_[(features - features.mean(axis=0)) / scales, intercepts],
        np.concatenate([sample.is_match for sample in samples]),
        np.repeat([_PENALTY, _INTERCEPT_PENALTY], [table.width, len(samples)]),
        np.concatenate([sample.weights for sample in samples]),
    )
    return dict(zip(table.columns, (coefficients[: table.width] / scales).round(3).tolist(), strict=True))


def measure_f1(dataset: LabelledDataset, weights: Mapping[str, float]) -> float:
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(pretrained, "load_pretrained_weights", lambda: weights),
    ):
        (matcher := Path(directory) / "matcher.yaml").write_text("scorer: text\n")
        result = linkr_dagster.dedupe(dataset.tables, "id", duplicate_free=len(dataset.tables) > 1, matcher=matcher)
    return dataset.evaluate(result.clusters).pairwise.f1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, default=Path(pretrained.__file__).with_name(pretrained.WEIGHTS_FILE_NAME))
    parser.add_argument(
        "--leave-out",
        nargs="+",
        metavar="NAMES",
        help="write nothing, and print F1 for each comma-separated group of related tables, trained without the group",
    )
    args = parser.parse_args()
    datasets = {directory.name: LabelledDataset.from_directory(directory) for directory in args.directories}
    groups = [group.split(",") for group in args.leave_out or ()]
    for group in groups:
        if not set(group) < datasets.keys():
            parser.error(f"--leave-out {','.join(group)} must name some, but not all, of: {', '.join(datasets)}")
    samples = {name: sample_pairs(dataset) for name, dataset in datasets.items()}
    for group in groups:
        weights = train_weights([sample for name, sample in samples.items() if name not in group])
        for name in group:
            print(f"{name}: F1 {measure_f1(datasets[name], weights):.3f} without {', '.join(group)}", flush=True)
    if not groups:
        document = {"tables": list(samples), "weights": train_weights(list(samples.values()))}
        args.out.write_text(json.dumps(document, indent=2) + "\n")


if __name__ == "__main__":
    main()
