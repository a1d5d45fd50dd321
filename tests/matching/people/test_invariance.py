"""A wide export of two sources has one result, whatever its order, its history or the command that matches it."""

import random

import polars as pl
import pytest

import linkr_dagster
from linkr_dagster.clustering.evaluation import evaluate_clusters
from tests.matching.people.tables import generate_crm_export
from tests.resolution.test_incremental import RandomHistory, read_comparable_result
from tests.workspaces import group_ids_by_entity, read_text_csv


@pytest.fixture(scope="module")
def labelled_sources():
    return generate_crm_export(person_count=600, seed=1)


@pytest.fixture(scope="module")
def sources(labelled_sources):
    return {name: table.drop("entity") for name, table in labelled_sources.items()}


@pytest.fixture(scope="module")
def baseline(sources):
    return linkr_dagster.dedupe(sources, id="id")


def summarize_result(result):
    """Return the parts of `result` that are independent of entity ids and of the order of columns."""
    review_rows = result.review["left_id", "right_id", "score"].rows()
    return {
        "entities": group_ids_by_entity(result.clusters),
        "scores": dict(result.clusters["id", "score"].rows()),
        "review": {frozenset((left_id, right_id)): score for left_id, right_id, score in review_rows},
    }


def test_the_export_is_matched_accurately(labelled_sources, baseline):
    truth = pl.concat(table["id", "entity"] for table in labelled_sources.values())
    clusters = baseline.clusters.join(truth, on="id")
    quality = evaluate_clusters(clusters["entity_id"], clusters["entity"]).pairwise
    assert quality.precision >= 0.99
    assert quality.f1 >= 0.97


@pytest.mark.parametrize(
    "reorder",
    [
        pytest.param(lambda table: table.sample(fraction=1, shuffle=True, seed=2), id="shuffled_rows"),
        pytest.param(lambda table: table.select(table.columns[::-1]), id="reversed_columns"),
        pytest.param(
            lambda table: table.select(random.Random(3).sample(table.columns, table.width)), id="shuffled_columns"
        ),
    ],
)
def test_order_does_not_change_the_result(sources, baseline, reorder):
    result = linkr_dagster.dedupe({name: reorder(table) for name, table in sources.items()}, id="id")
    actual = summarize_result(result)
    for table_name, expected in summarize_result(baseline).items():
        assert actual[table_name] == expected, table_name


class ExportHistory(RandomHistory):
    """Random changes to sources whose columns differ."""

    def __init__(self, workspace, sources, seed):
        super().__init__(workspace, sources["crm"], seed)
        self.schemas = {name: dict.fromkeys([*table.columns, "gone"], pl.String) for name, table in sources.items()}
        self.all_records = {(name, row["id"]): row for name, table in sources.items() for row in table.to_dicts()}

    def write_files(self, workspace, rows):
        for source, schema in self.schemas.items():
            source_rows = [(row or {"gone": "yes"}) | {"id": key[1]} for key, row in rows.items() if key[0] == source]
            if source_rows:
                workspace.add_inbox_file(pl.DataFrame(source_rows, schema), source)

    def apply_changes(self, rows):
        """Deliver `rows`, in which None deletes a record, and run the matcher."""
        self.deliver_rows(rows)
        self.records = {key: row for key, row in (self.records | rows).items() if row}
        self.workspace.run_pipeline()

    def sample_absent_records(self, count):
        keys = self.random.sample(sorted(self.all_records.keys() - self.records.keys()), count)
        return {key: self.all_records[key] for key in keys}

    def sample_edits(self, count):
        """Return records in which some columns have the values of another record of the same source."""
        edits = {}
        for key in self.sample_identities(count):
            donor = self.random.choice([row for other, row in self.records.items() if other[0] == key[0]])
            columns = self.random.sample(sorted(donor), self.random.choice([2, len(donor) - 2]))
            edits[key] = self.records[key] | {column: donor[column] for column in columns}
        return edits


@pytest.mark.parametrize("seed", [1, 2])
def test_incremental_runs_equal_a_full_run_with_the_same_model(workspace, sources, tmp_path, seed):
    for name in sources:
        workspace.write_source(name, key="id", deleted_flag="gone")
    workspace.write_matcher(sources=list(sources))
    history = ExportHistory(workspace, sources, seed)
    history.apply_changes(history.sample_absent_records(750))
    model, initial_entities = workspace.head.manifest.model, workspace.get_groups()
    for _ in range(3):
        deletions = dict.fromkeys(history.sample_identities(8))
        history.apply_changes(history.sample_absent_records(25) | history.sample_edits(12) | deletions)
    assert workspace.head.manifest.model == model
    assert workspace.get_groups() != initial_entities

    actual = read_comparable_result(workspace)
    for table_name, expected in read_comparable_result(history.rebuild_workspace(tmp_path / "rebuilt")).items():
        assert actual[table_name] == expected, table_name


def test_run_and_dedupe_write_the_same_files(linkr, sources, tmp_path):
    file_names = [f"{name}.csv" for name in sources]
    for file_name, table in zip(file_names, sources.values(), strict=True):
        table.write_csv(tmp_path / file_name)
    linkr("dedupe", *file_names, "--id", "id", "--out", "deduped")
    linkr("init", "workspace", "--from", *file_names, "--id", "id", "--name", "people")
    linkr("run", "-w", "workspace")
    linkr("export", "people", "--out", "exported", "-w", "workspace")
    assert read_text_csv("deduped/clusters.csv")["entity_id"].is_duplicated().any()
    for file_name in ("clusters.csv", "golden.csv", "review.csv"):
        actual, expected = (
            read_text_csv(f"{directory}/{file_name}").sort(pl.all()) for directory in ("exported", "deduped")
        )
        assert actual.to_dicts() == expected.to_dicts(), file_name
