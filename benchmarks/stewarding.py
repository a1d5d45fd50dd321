"""Print F1 before and after a steward decides the first review pairs and retrains. Ground truth simulates the steward.

python -m benchmarks.stewarding SET... [--pairs 100]
"""

import argparse
import statistics
import tempfile
from contextlib import suppress
from pathlib import Path

from benchmarks.measuring import LabelledDataset
from linkr_dagster.administration.scaffold import create_workspace
from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.arrivals import discover_files, list_waiting_batches
from linkr_dagster.ingestion.staging import stage_batch
from linkr_dagster.resolution.published_outcome import read_published_outcome
from linkr_dagster.resolution.run import RunOptions, run_matcher
from linkr_dagster.stewardship.actions import Steward
from linkr_dagster.store.store import Store

MATCHER_NAME = "entities"


def measure_f1_by_stage(directory: Path, pair_count: int, root: Path) -> list[float]:
    dataset = LabelledDataset.from_directory(directory)
    sources = dict.fromkeys(dataset.tables, SourceConfig(key=("id",), duplicate_free=len(dataset.tables) > 1))
    create_workspace(root, {name: [directory / f"{name}.csv"] for name in sources}, sources, MATCHER_NAME, {})
    store, truth = Store(load_workspace(root)), dict(dataset.truth[["id", "entity"]].rows())
    for source in sources:
        discover_files(store, source)
        for batch in list_waiting_batches(store, source):
            stage_batch(store, batch.id)

    def compute_f1() -> float:
        return dataset.evaluate(read_published_outcome(store, MATCHER_NAME).clusters_table).pairwise.f1

    run_matcher(store, MATCHER_NAME)
    f1_scores, steward = [compute_f1()], Steward(store.get_results(MATCHER_NAME))
    for left_source, left, right_source, right, *_ in (
        read_published_outcome(store, MATCHER_NAME).review_table.head(pair_count).rows()
    ):
        decision = "keep-left" if truth[left] == truth[right] else "not-duplicates"
        # If an entity contains a false match, a correct decision can contradict an earlier one. Skip that pair.
        with suppress(LinkrError):
            steward.decide((f"{left_source}:{left}", f"{right_source}:{right}", decision))
    f1_scores.append(compute_f1())
    run_matcher(store, MATCHER_NAME, RunOptions(retrain=True))
    return [*f1_scores, compute_f1()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--pairs", type=int, default=100)
    args, rows = parser.parse_args(), []
    print("| Table | At first | Decided | Retrained |\n|---|---|---|---|")
    for directory in args.sets:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(measure_f1_by_stage(directory, args.pairs, Path(scratch)))
        print(f"| {directory.name} | {' | '.join(f'{f1:.4f}' for f1 in rows[-1])} |", flush=True)
    print(f"| Mean | {' | '.join(f'{statistics.mean(column):.4f}' for column in zip(*rows, strict=True))} |")


if __name__ == "__main__":
    main()
