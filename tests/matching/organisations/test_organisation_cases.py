"""Small tables of organisations and places, alone and among unrelated rows. They are invented and model-labelled."""

import random
from pathlib import Path

import polars as pl
import pytest

from benchmarks.make_suppliers import make_suppliers
from tests.matching.people.test_cases import UNRELATED_ROW_COUNT, Resolution, in_both_sizes

CASES_DIRECTORY = Path(__file__).with_name("cases")
VENDOR = "{name}|{street}|{city}|{postcode}|DE|DE{digits:.9}|DE{digits}"
# For each file in CASES_DIRECTORY, the template of its unrelated rows.
ROW_TEMPLATES = {
    "abbreviated_firms": "{name}|US",
    "accounts": "{name}||Ann Reid|{street}|{city}|{postcode}|USA|{phone}|{website}|{category}",
    "chain_outlets": "{shop}|{street}|{city}|{postcode}|{phone}|{website}",
    "factored_vendors": "{name}|B{digits:.8}|{street}|{city}|{postcode}|{phone}|ES{digits}|Caixa",
    "legal_forms": "{name}|{city}",
    "nearby_coordinates": "{shop}|{latitude}|{longitude}",
    "owned_outlets": "{shop}|{name}|{digits:.14}|{street}|{city}|{postcode}|",
    "parent_accounts": "{name}||{street}|{city}|{postcode}|{phone}|{website}",
    "registered_agent": "{name}|{street}|Quillon Agents Inc|{latitude}|{longitude}",
    "retired_vendor": f"{VENDOR}|",
    "stores": "{shop}|{category}|{digits:.4}|{street}|{postcode}|{city}|{phone}|{latitude}|{longitude}",
    "street_variants": "{street}|{city}|{postcode}",
    "subsidiaries": VENDOR,
}


def add_unrelated_rows(table, row_template):
    rng = random.Random(1)
    suppliers = make_suppliers(UNRELATED_ROW_COUNT, seed=5, duplicates=0).fill_null("")
    # A group's companies and a chain's outlets are not unrelated: they share a brand, or a building.
    name, house_number = pl.col("name").str.to_lowercase(), pl.col("street").str.extract("([0-9]+)")
    suppliers = suppliers.filter(
        name.str.head(5).is_first_distinct(),
        name.str.split(" ").list.sort().list.head(2).is_first_distinct(),
        pl.struct(house_number, "postcode").is_first_distinct(),
    )
    rows = []
    for supplier in suppliers.iter_rows(named=True):
        cells = row_template.format(
            **supplier,
            shop=f"{supplier['name'].split()[0].strip(',')} {rng.choice(['Bakery', 'Garage', 'Museum'])}",
            digits=str(rng.randrange(10**19, 10**20)),
            latitude=f"{rng.uniform(44, 54):.5f}",
            longitude=f"{rng.uniform(-3, 6):.5f}",
        )
        rows.append([supplier["id"], *(cell or None for cell in cells.split("|")), f"unrelated {supplier['id']}"])
    return pl.concat([table, pl.DataFrame(rows, table.schema, orient="row")])


@in_both_sizes
@pytest.mark.parametrize("case_name", ROW_TEMPLATES)
def test_case_has_no_false_merge_and_no_missed_pair(case_name, has_unrelated_rows):
    table = pl.read_csv(CASES_DIRECTORY / f"{case_name}.csv", infer_schema=False)
    Resolution(add_unrelated_rows(table, ROW_TEMPLATES[case_name]) if has_unrelated_rows else table).assert_no_errors()
