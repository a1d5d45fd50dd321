import itertools
import random

import polars as pl
import pytest

from linkr_dagster.clustering.evaluation import evaluate_clusters


@pytest.mark.parametrize("seed", range(5))
def test_the_measures_follow_their_definitions(seed):
    predicted, expected = ([random.Random(seed + index * salt).randrange(6) for index in range(30)] for salt in (7, 11))
    pairs = [
        {pair for pair in itertools.combinations(range(30), 2) if labels[pair[0]] == labels[pair[1]]}
        for labels in (predicted, expected)
    ]
    label_pairs = list(zip(predicted, expected, strict=True))
    result = evaluate_clusters(pl.Series(predicted), pl.Series(expected))
    assert result.pairwise.precision == len(pairs[0] & pairs[1]) / len(pairs[0])
    assert result.false_negative_count == len(pairs[1] - pairs[0])
    assert result.b_cubed.recall == pytest.approx(
        sum(label_pairs.count(label_pair) / expected.count(label_pair[1]) for label_pair in label_pairs) / 30
    )


def test_a_missed_pair_is_attributed_to_blocking_or_scoring(linkr, tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n9,Carin\n2,Karin\n3,Robert\n4,Rob\n5,Osk\n6,Osk\n7,Unlabelled\n")
    (tmp_path / "truth.csv").write_text("ID;cluster\n9;a\n2;a\n3;b\n4;b\n5;c\n6;c\n")
    rule = "rules: [{threshold: 0.8, fields: [{field: name, compare: levenshtein}]}]"
    (tmp_path / "m.yaml").write_text(rule + "\nkeys: [{fields: [{field: name, prefix: 1}]}]")
    linkr("dedupe", "t.csv", "--id", "id", "--matcher", "m.yaml", "--out", "out")
    output = linkr("evaluate", "out/clusters.csv", "truth.csv")
    assert "1.0000     0.3333  0.5000" in output
    assert "candidate search, and never compared: 1" in output
    assert "scoring or grouping: 1" in output
    pl.read_csv(tmp_path / "out/clusters.csv").reverse().write_csv(tmp_path / "out/clusters.csv")
    assert "To attribute the misses" in linkr("evaluate", "out/clusters.csv", "truth.csv")
    (tmp_path / "truth.csv").write_text("id,entity\n77,a\n")
    assert "lacks 1 record" in linkr("evaluate", "out/clusters.csv", "truth.csv", fails=True)
