"""The memory budget bounds the number of pairs in memory, and rejects a table that exceeds it."""

import pytest

import linkr_dagster
from linkr_dagster import memory
from linkr_dagster.connectors import spilling
from linkr_dagster.errors import LinkrError
from linkr_dagster.matching.core import candidates


def test_partitioned_pairs_give_the_same_result(workspace, people, monkeypatch):
    workspace.write_matcher(sources=["crm"], template="person", keys=[["city"], ["last_name"]])
    workspace.run_pipeline(people)
    unpartitioned, sizes, merge_pairs = workspace.get_outcome(), [], candidates._merge_packed_pairs
    monkeypatch.setattr(memory, "_PAIRS_SHARE", 0.003)
    monkeypatch.setattr(
        candidates, "_merge_packed_pairs", lambda packed: sizes.append(sum(map(len, packed))) or merge_pairs(packed)
    )
    workspace.write_file("resources/compute.yaml", "memory: 1GB")
    workspace.run_pipeline(full=True)
    assert len(sizes) > 3
    assert max(sizes) < 1.1 * memory.compute_max_pair_count(10**9)
    assert workspace.get_outcome().matches.pairs.pack().tolist() == unpartitioned.matches.pairs.pack().tolist()
    assert workspace.get_clusters().equals(unpartitioned.clusters_table)


def test_table_over_budget_is_rejected_and_the_version_is_unchanged(workspace, people, linkr):
    workspace.run_pipeline(people[:100])
    workspace.write_file("resources/compute.yaml", "memory: 251MB")
    with pytest.raises(LinkrError, match=r"3,000 records of 10 columns need about .* the memory budget"):
        workspace.run_pipeline(people)
    assert workspace.head.manifest.record_count == 100
    table = workspace.write_file("t.csv", people.write_csv())
    assert "memory budget" in linkr("dedupe", table, "--memory", "100MB", "--out", "out", fails=True)
    assert "--memory" in linkr("dedupe", table, "--memory", "lots", "--out", "out", fails=True)


def test_spilled_table_gives_the_same_result(people, monkeypatch):
    in_memory = linkr_dagster.dedupe(people, "id")
    monkeypatch.setattr(spilling, "MIN_SPILLED_CELLS", 0)
    assert linkr_dagster.dedupe(people, "id").golden.equals(in_memory.golden)
