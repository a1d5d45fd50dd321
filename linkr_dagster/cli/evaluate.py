"""`linkr evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from linkr_dagster.cli.display import print_line, print_table

app = typer.Typer()


@app.command("evaluate")
def evaluate_clusters(
    clusters: Annotated[Path, typer.Argument(metavar="CLUSTERS", help="A clusters.csv.")],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A file with the columns id and entity.")],
) -> None:
    """Measure entities against the true ones, and say where the misses were lost."""
    from linkr_dagster.queries.evaluation import evaluate_files

    evaluation = evaluate_files(clusters, truth)
    measures = {"pairwise": evaluation.pairwise, "B-cubed": evaluation.b_cubed}
    rows = [
        (name, *(f"{value:.4f}" for value in (measure.precision, measure.recall, measure.f1)))
        for name, measure in measures.items()
    ]
    print_table([(f"{evaluation.record_count:,} records", "precision", "recall", "F1"), *rows])
    print_line(f"Wrong pairs: {evaluation.false_positive_count:,}. Missed pairs: {evaluation.false_negative_count:,}.")
    if evaluation.blocking_miss_count is not None:
        print_line(f"  Missed by candidate search, and never compared: {evaluation.blocking_miss_count:,}")
        print_line(
            f"  Missed by scoring or grouping: {evaluation.false_negative_count - evaluation.blocking_miss_count:,}"
        )
    elif evaluation.false_negative_count:
        print_line("To attribute the misses, keep clusters.csv unchanged, beside its candidates.parquet.")
