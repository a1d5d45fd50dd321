"""The learned matcher on tables of organisations."""

from pathlib import Path

import polars as pl
import pytest

import linkr_dagster
from benchmarks.make_suppliers import COLUMNS, make_suppliers
from linkr_dagster.clustering.evaluation import evaluate_clusters
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.schemas import SOURCE
from linkr_dagster.matching.organisations.columns import is_organisation_table, refine_organisation_fields
from linkr_dagster.matching.organisations.standardization import standardize_organisations
from linkr_dagster.matching.organisations.training import train_organisations
from linkr_dagster.standardize.fields import infer_fields
from linkr_dagster.standardize.organisations import standardize_organisation_name, standardize_web_domain
from linkr_dagster.standardize.values import fold_to_ascii

# The first cell is the true entity; then name, street, town, tax id, phone and website.
CASES = """
a|Quillon Brae Mills Ltd|4 Tarn Road|Marlow|12-3456789||
a|QUILLON BRAE MILLS LIMITED|4 Tarn Rd||123456789||
a|Quilon Mills|PO Box 77|Vance|12-3456789||
a|QBM|||12-3456789||
b|Osk & Vance Hydraulics GmbH|19 Fell Street|Marlow||404-231-1871|
b|Hydraulics Osk and Vance|19 Fell St|Marlow|||
c|Ibarra Dental Supply Inc|19 Fell Street|Marlow|||ibarra.example
c|I.D.S., Inc.|19 Fell Street, Suite 2|Marlow|||https://www.ibarra.example/shop
d|Xanthos Freight LLC|800 Reid Avenue|Sorrel|33-1100234|404-555-7301|
e|Xanthos Catering LLC|800 Reid Avenue|Sorrel|71-9055412|404-555-7301|
f|Kowal Burgers Inc|1 Petrov Lane|Achebe||617-200-4418|
g|Kowal Burgers Inc|93 Whitlock Drive|Haddad||930-771-2096|
"""


def resolve_entities(table):
    result = linkr_dagster.dedupe(table.drop("entity"), "id")
    assert result._outcome.fitted.resolved_config.scorer == "organisations"
    return result.clusters["entity_id"]


@pytest.mark.parametrize("unrelated_count", [0, 5000])
def test_spellings_merge_but_cotenants_affiliates_and_outlets_do_not(unrelated_count):
    rows = [[cell or None for cell in line.split("|")] for line in CASES.strip().splitlines()]
    names = ["entity", "name", "street", "city", "tax_id", "phone", "website"]
    table = pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row").with_row_index("id")
    table = pl.concat(
        [table, make_suppliers(unrelated_count, seed=3)] if unrelated_count else [table], how="diagonal_relaxed"
    )
    entity_ids = resolve_entities(table).head(len(rows))
    assert entity_ids.rle_id().to_list() == table["entity"].head(len(rows)).rle_id().to_list()
    assert entity_ids.n_unique() == 7


def test_generated_suppliers_are_found_whatever_the_headers_and_order():
    table = make_suppliers(3000, seed=2)
    entity_ids = resolve_entities(table)
    assert evaluate_clusters(entity_ids, table["entity"]).pairwise.f1 > 0.92
    disguised = table.reverse().rename({name: f"c{index}" for index, name in enumerate(COLUMNS)})
    assert evaluate_clusters(resolve_entities(disguised).reverse(), entity_ids).pairwise.f1 > 0.99


def test_table_without_duplicates_has_almost_no_merges():
    assert resolve_entities(make_suppliers(3000, seed=2, duplicates=0)).n_unique() > 2950


def test_unrelated_columns_and_town_positions_do_not_split_equal_names():
    names = make_suppliers(200, seed=4, duplicates=0)["name"].unique(maintain_order=True)
    table = pl.DataFrame({"entity": None, "name": pl.concat([names] * 3)}).with_row_index("id")
    wide_table = table.with_columns(
        lat=pl.format("5{}.4667", pl.col("id") % 7),
        lng=pl.lit("5.4667"),
        inventors=pl.format("inventor {} and others", pl.col("id") % 41),
        ticket=(pl.col("id").hash() % 90_000 + 10_000).cast(pl.String),
        topic=pl.format("topic {}", pl.col("id") % 53),
    )
    assert evaluate_clusters(resolve_entities(wide_table), resolve_entities(table)).pairwise.f1 > 0.98


def test_erasure_removes_a_chain_name_from_the_model():
    table = pl.read_csv(Path(__file__).with_name("cases") / "chain_outlets.csv", infer_schema=False)
    fields = refine_organisation_fields(records := table.drop("id", "entity"), infer_fields(records, {}), {})
    standardized = standardize_organisations(records, fields, map).with_columns(pl.lit("crm").alias(SOURCE))
    model = train_organisations(standardized, fields, MatcherConfig(), (), map)[0]
    retained_model = model.retain_values(standardized.filter(pl.col("name") != "tarn coffee"))
    assert "tarn coffee" in model.to_stored()[1]["context_0"]["value"]
    assert not any(stored["value"].str.contains("tarn").any() for stored in retained_model.to_stored()[1].values())


def test_publishers_of_a_few_citations_are_not_their_subject():
    table = pl.DataFrame(
        {
            "title": [
                f"on the convergence of method {index} in a space of very many dimensions" for index in range(60)
            ],
            "publisher": ["Brae Press", None, None] * 20,
            "address": [f"{index} Tarn Road" for index in range(1, 61)],
        }
    )
    assert not is_organisation_table(table, infer_fields(table, {}), {})


def test_products_with_a_few_suppliers_are_not_organisations():
    table = pl.DataFrame(
        {
            "description": [f"Steel pan {index} cm" for index in range(60)],
            "supplier": ["Brae Trading Ltd", "Tarn Supplies Ltd", "Osk GmbH"] * 20,
            "code": [str(8484820440307 + 7919 * index) for index in range(60)],
        }
    )
    assert not is_organisation_table(table, infer_fields(table, {"code": "phone"}), {})


def test_second_name_line_continues_the_first_in_any_column_order():
    table = pl.DataFrame(
        {
            "entity": None,
            "NAME2": [None, "Werkzeuge GmbH", "Vertriebs GmbH"],
            "NAME1": ["Osk Werkzeuge GmbH", "Osk", "Osk Werkzeuge"],
            "street": "Bergstraße 9",
        }
    )
    assert resolve_entities(table.with_row_index("id")).rle_id().to_list() == [0, 0, 1]


def test_names_alone_join_only_their_spellings():
    names = ["Brae Mills N.V.", "BRAE MILLS NV, UTRECHT", "N.V. Brae Mils", "Brae Foods BV", "Fund 1 LP", "Fund 2 LP"]
    table = pl.DataFrame({"entity": None, "name": names}).with_row_index("id")
    assert resolve_entities(table).rle_id().to_list() == [0, 0, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("standardizer", "raw_value", "expected"),
    [
        (standardize_organisation_name, "The A. B. C. Mfg. Co., Ltd.", "abc manufacturing"),
        (standardize_organisation_name, "Osk & Söhne GmbH & Co. KG", "osk sohne"),
        (standardize_organisation_name, "ZZZ DO NOT USE Osk Mills - see 100548", "osk mills"),
        (standardize_organisation_name, "Osk Mills Sp. z o.o. (alt)", "osk mills"),
        (standardize_organisation_name, "Osk Mills Ltd c/o Brae Agents", "osk mills"),
        (standardize_organisation_name, "Old Mill Store #0042", "old mill 42"),
        (standardize_organisation_name, "Limited", "limited"),
        (standardize_web_domain, "HTTPS://www.Osk.example/about", "osk.example"),
        (standardize_web_domain, "runa@gmail.com", None),
    ],
)
def test_standard_forms(standardizer, raw_value, expected):
    assert standardizer(fold_to_ascii(pl.Series([raw_value]))).item() == expected
