"""Variants of an item stay separate, and its differently written duplicates merge."""

import polars as pl
import pytest

import linkr_dagster
from benchmarks.make_products import make_products
from linkr_dagster.matching.text.roles import infer_roles
from tests.workspaces import group_ids_by_entity

OFFERS = make_products(120).select("id", "title", "brand")
VARIANTS = [
    ("Harbour rain jacket, navy, M", "Harbour rain jacket, navy, XL"),
    ("Regenjacke Nordsee schwarz", "Regenjacke Nordsee blau"),
    ("Vaultline portable drive 512GB", "Vaultline portable drive 1 TB"),
    ("Sechskantschraube verzinkt M8x8", "Sechskantschraube verzinkt M8x40"),
    ("Rillenkugellager Stahl 6204-2RS", "Rillenkugellager Stahl 6204-2RS C3"),
    ("Retroviseur chauffant rabattable gauche", "Retroviseur chauffant rabattable droit"),
    ("Brightway laser printer HL2350DW", "Brightway laser printer HL2370DW"),
    ("Fjord extending dining table oak", "Fjord extending dining table walnut"),
    ("Thyroid tumours after fallout. Part I", "Thyroid tumours after fallout. Part II"),
    ("Zanzibarite lamp", "Zanzibarite kettle"),
]
DUPLICATES = [
    ("Trailhead steel water bottle 500ml black", "Steel water bottle Trailhead, Blk, 0.5 L"),
    ("Hydraulikschlauch Meridian 12 x 400", "Hydraulikschl. Meridian 12x400"),
]


@pytest.fixture(scope="module")
def find_groups(tmp_path_factory):
    (path := tmp_path_factory.mktemp("matcher") / "text.yaml").write_text("scorer: text\n")

    def dedupe_among_offers(rows, offers=OFFERS):
        """Return the groups of more than one of `rows`."""
        table = pl.concat([offers, pl.DataFrame(rows)], how="diagonal")
        groups = group_ids_by_entity(linkr_dagster.dedupe(table, "id", matcher=path).clusters)
        return {group for group in groups if len(group) > 1 and not group <= set(offers["id"])}

    return dedupe_among_offers


def test_titles_merge_only_if_they_state_the_same_things(find_groups):
    rows = [
        {"id": f"{kind}{index}{side}", "title": title, "brand": "Tarn"}
        for kind, title_pairs in (("variant", VARIANTS), ("duplicate", DUPLICATES))
        for index, titles in enumerate(title_pairs)
        for side, title in zip("ab", titles, strict=True)
    ]
    assert find_groups(rows) == {
        frozenset([f"duplicate{index}a", f"duplicate{index}b"]) for index in range(len(DUPLICATES))
    }


@pytest.mark.parametrize(("header", "sizes"), [("c4", ["S", "M", "42", "44"]), ("Größe", ["38", "40", "42", "44"])])
def test_size_column_separates_variants_and_a_record_without_a_size_joins_none(find_groups, header, sizes):
    rows = [
        {"id": f"jacket{index}", "title": "Harbour rain jacket, navy", "brand": "Tarn", header: size}
        for index, size in enumerate([*sizes, sizes[0], None])
    ]
    assert find_groups(rows) == {frozenset(["jacket0", "jacket4"])}


def test_year_and_identifier_separate_papers_and_an_equal_identifier_joins_them(find_groups):
    papers = [
        ("a", "Gradual typing for modular contracts", "2006", None),
        ("b", "Gradual typing for modular contracts", "2010", None),
        ("c", "Report of the committee on estuaries", "2011", "10.1555/am.2011.101"),
        ("d", "Report of the committee on estuaries", "2011", "10.1555/am.2011.110"),
        ("e", "Wetland birds and lead shot ingestion", "2018", "https://doi.org/10.1555/AM.2018.33"),
        ("f", "Wetland birds: poisoning by pellets", "2018", "10.1555/am.2018.33"),
    ]
    assert find_groups(pl.DataFrame(papers, ["id", "title", "year", "doi"], orient="row")) == {frozenset("ef")}


def test_title_is_the_worded_column_and_not_a_prefixed_code():
    columns = {"c1": pl.Series(["sku-10001", "sku-10002", "sku-10003"]), "c2": pl.Series(["rain jacket"] * 3)}
    assert infer_roles(columns) == {"c1": "identifier", "c2": "title"}


def test_distinct_products_that_share_a_rare_word_do_not_merge(find_groups):
    words = OFFERS["title"].str.extract_all("[A-Z][a-z]{7}").explode().drop_nulls().unique().sort().to_list()
    rows = [
        {"id": f"{word}{noun}", "title": f"{word}ium {noun}", "brand": "Tarn"}
        for word in words
        for noun in ("lamp", "desk")
    ]
    assert len(rows) > 100
    assert not find_groups(rows, OFFERS.clear())
