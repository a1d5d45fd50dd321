"""Evaluating a clusters.csv against a file of true entities."""

from pathlib import Path

import polars as pl

from linkr_dagster.arrays import Pairs
from linkr_dagster.clustering.evaluation import Evaluation, evaluate_clusters
from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors.files import read_file
from linkr_dagster.connectors.keys import find_column
from linkr_dagster.errors import LinkrError
from linkr_dagster.formatting import format_count
from linkr_dagster.resolution.outcome import CANDIDATES_FILE_NAME, compute_checksums


def evaluate_files(clusters: Path, truth: Path) -> Evaluation:
    predicted, expected = _read_labels(clusters), _read_labels(truth)
    join_columns = ["source", "id"] if "source" in predicted.columns and "source" in expected.columns else ["id"]
    for path, table in ((clusters, predicted), (truth, expected)):
        if len(duplicates := table.filter(table[join_columns].is_duplicated())):
            hint = "" if len(join_columns) == 2 else " If it is in several sources, both files need a `source` column."
            raise LinkrError(t"{path}: the id {duplicates['id'][0]!r:record} is listed more than once.{hint}")
    if len(missing := expected.join(predicted, on=join_columns, how="anti")):
        raise LinkrError(
            t"{clusters} lacks {format_count(len(missing), 'record')} of {truth}, such as {missing['id'][0]!r:record}."
        )
    if predicted["entity"].has_nulls() or not expected["entity"].count():
        raise LinkrError(t"{clusters if predicted['entity'].has_nulls() else truth}: records have no entity.")
    joined = predicted.join(
        expected.select(*join_columns, true="entity"), on=join_columns, how="left", maintain_order="left"
    )
    return evaluate_clusters(
        joined["entity"], joined["true"], _read_candidates(clusters.with_name(CANDIDATES_FILE_NAME), predicted)
    )


def _read_labels(path: Path) -> pl.DataFrame:
    """Read the columns `id`, `entity` and, if the file has one, `source`."""
    rows = read_file(path, ReadOptions())
    if len(rows.rejected):
        raise LinkrError(t"{path}, line {rows.rejected['line'][0]}: {rows.rejected['reason'][0]}.")
    data = rows.data.rename({find_column("id", rows.data, str(path)): "id"})
    names = {name.casefold(): name for name in data.columns if name != "id"}
    source = {"source": names.pop("source")} if "source" in names else {}
    entities = [names[name] for name in ("entity_id", "entity") if name in names] or list(names.values())
    if not entities or (len(entities) > 1 and not {"entity_id", "entity"} & names.keys()):
        raise LinkrError(t"{path}: it needs the columns id and entity.")
    return data.select("id", entity=pl.col(entities[0]), **source)


def _read_candidates(path: Path, predicted: pl.DataFrame) -> Pairs | None:
    """Read the candidate pairs. They are row indexes of clusters.csv, so return None if it was sorted or filtered."""
    pairs = pl.read_parquet(path, glob=False) if path.exists() else None
    if pairs is None or "left" not in pairs.columns:
        return None
    if pairs.is_empty():
        return Pairs.create_empty()
    checked = pairs.drop_nulls("check")
    if max(pairs["left"].to_numpy().max(), pairs["right"].to_numpy().max()) >= len(predicted):
        return None
    if not compute_checksums(predicted["id"].gather(checked["left"])).equals(checked["check"]):
        return None
    return Pairs(pairs["left"].to_numpy(), pairs["right"].to_numpy())
