"""The text scorer on whole tables."""

import numpy as np
import polars as pl
import pytest

import linkr_dagster
from benchmarks.make_products import make_products
from linkr_dagster.config.files import documents
from tests.workspaces import group_ids_by_entity

OFFERS = make_products(300)
COLUMNS = ["id", "title", "brand", "price"]


@pytest.fixture
def dedupe(tmp_path):
    def run_dedupe(tables, duplicate_free=False, **settings):
        (path := tmp_path / "text.yaml").write_text(documents.render_yaml({"scorer": "text", **settings}))
        return linkr_dagster.dedupe(tables, "id", duplicate_free=duplicate_free, matcher=path)

    return run_dedupe


def measure_f1(result, offers=OFFERS):
    table = result.clusters.join(offers, on="id")

    def count_pairs(*columns):
        return table.group_by(columns).len().select((pl.col("len") * (pl.col("len") - 1)).sum()).item()

    return 2 * count_pairs("entity", "entity_id") / (count_pairs("entity") + count_pairs("entity_id"))


def split_by_shop(offers, shops):
    return {f"shop{index}": offers.filter(shop=f"shop{index}")[COLUMNS] for index in range(shops)}


def test_exported_matcher_reproduces_the_result_of_one_table(dedupe, tmp_path):
    result = dedupe(OFFERS[COLUMNS])
    assert measure_f1(result) > 0.98
    result.write(tmp_path / "out")
    again = linkr_dagster.dedupe(OFFERS[COLUMNS], "id", matcher=tmp_path / "out/matcher.yaml")
    assert again.clusters.equals(result.clusters)


@pytest.mark.parametrize("shops", [2, 3])
@pytest.mark.parametrize("is_configured", [True, False])
def test_several_sources(dedupe, shops, is_configured):
    result = dedupe(split_by_shop(OFFERS, shops), is_configured)
    assert measure_f1(result) > 0.98
    assert any("--duplicate-free" in note for note in result.notes) != is_configured


def test_sources_with_internal_duplicates_are_not_inferred_duplicate_free(dedupe):
    offers = make_products(150, shops=6)
    result = dedupe({"a": offers[::2][COLUMNS], "b": offers[1::2][COLUMNS]})
    assert measure_f1(result, offers) > 0.98
    assert not result.notes


def test_result_is_independent_of_headers_order_and_irrelevant_columns(dedupe):
    random = np.random.default_rng(0)
    disguised = OFFERS.sample(fraction=1, shuffle=True, seed=1).select(
        "id",
        c1="price",
        c2=pl.lit("ACTIVE"),
        c3="title",
        c4=pl.int_range(pl.len()).cast(pl.String),
        c5=random.integers(10**5, size=len(OFFERS)).astype(str),
        c6="brand",
    )
    assert group_ids_by_entity(dedupe(disguised).clusters) == group_ids_by_entity(dedupe(OFFERS[COLUMNS]).clusters)


@pytest.mark.parametrize("shops", [0, 2])
def test_table_without_duplicates_has_almost_no_merges(dedupe, shops):
    singles = OFFERS.unique("entity", keep="first", maintain_order=True)
    result = dedupe(split_by_shop(singles, shops), True) if shops else dedupe(singles[COLUMNS])
    assert result.clusters["is_master"].mean() > 0.99


TITLES = [
    "Sony Bravia KDL-40V2500 LCD TV",
    "SONY KDL40V2500 Bravia LCD TV",
    "Sony Walkman NWZ-E438 player",
    "Canon PowerShot SD1100 camera",
    "Canon Powershot SD-1100 digital camera",
    "Canon Pixma iP4500 printer",
    "Weber Genesis gas grill",
    "Weber Genesis gas grill",
    None,
    None,
]
TEN = pl.DataFrame({"id": list("abcdefghij"), "title": TITLES})


def list_merged(result):
    return sorted("".join(sorted(group)) for group in group_ids_by_entity(result.clusters) if len(group) > 1)


def test_ten_rows(dedupe):
    assert list_merged(dedupe(TEN)) == ["ab", "de", "gh"]


def test_configured_thresholds_send_lower_scores_to_review(dedupe):
    result = dedupe(TEN, thresholds={"match": 1})
    assert list_merged(result) == ["gh"]
    assert len(result.review) == 2


def test_configured_keys_replace_or_extend_the_neighbour_search(dedupe):
    table = TEN.with_columns(shelf=pl.Series(["A-1", "a1", *"bcdefghi"]))
    assert list_merged(dedupe(table, keys=[["shelf"]])) == ["ab"]
    # The Walkman and the printer share no text, so only the key brings them together.
    table = TEN.with_columns(code=pl.Series([*"ab", "q1", *"de", "q2", *"ghij"]))
    doubting = {"review": 0.000001}
    key = {"fields": [{"field": "code", "prefix": 1}]}
    without, with_key = (dedupe(table, thresholds=doubting, extra_keys=keys) for keys in ([], [key]))
    assert len(with_key.review) == len(without.review) + 1
    assert list_merged(with_key) == list_merged(without)


@pytest.mark.parametrize("size", [1, 2, 400])
def test_identical_records_match(dedupe, size):
    table = pl.DataFrame({"id": range(size)}).with_columns(title=pl.lit(TITLES[0]))
    assert len(dedupe(table).golden) == 1


@pytest.mark.parametrize("values", [["red", "green", "blue"], ["1", "2", "3"], [None, None, "--"]])
def test_nothing_to_match_on_gives_singletons_and_says_why(dedupe, values):
    result = dedupe(pl.DataFrame({"id": range(90), "kind": values * 30}))
    assert len(result.golden) == 90
    assert "No column can tell" in result.notes[-1]
