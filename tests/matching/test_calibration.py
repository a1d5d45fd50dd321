"""Retraining learns from stewards' decisions."""

import polars as pl
import pytest

from benchmarks.make_suppliers import make_suppliers


@pytest.mark.parametrize("decision", ["keep-left", "not-duplicates"])
def test_calibration_resolves_review_pairs_in_the_direction_of_the_decisions(workspace, decision):
    workspace.run_pipeline(make_suppliers(6000, seed=5).drop("entity"))
    queue = workspace.get_outcome().review_table.filter(pl.col("score") < 0.5)
    decided = queue.filter(~pl.col("left_entity_id").is_duplicated(), ~pl.col("right_entity_id").is_duplicated())[::2]
    workspace.create_steward(supersede=True).decide(
        *((f"crm:{row[1]}", f"crm:{row[3]}", decision) for row in decided.rows())
    )
    before = workspace.get_outcome()
    workspace.run_pipeline(retrain=True)
    after = workspace.get_outcome()
    assert any("stewards decided" in note for note in after.notes)
    assert len(after.review_table) < 0.8 * len(before.review_table)
    assert (after.summary.entities < before.summary.entities) == (decision == "keep-left")
    workspace.run_pipeline(full=True)
    assert workspace.get_outcome().clusters.equals(after.clusters)
