"""Tables as a person would type them, with no settings. The first cell of a row is its true entity."""

import numpy as np
import polars as pl
import pytest

import linkr_dagster
from benchmarks.make_people import make_people
from benchmarks.make_shapes import add_large_entities
from linkr_dagster.clustering.evaluation import evaluate_clusters

TABLES = {
    "French suppliers with contacts": """Raison sociale|Adresse|Ville|SIRET|N° TVA|Interlocuteur
        a|Établissements Durand SARL|12 rue de la République|Lyon|552 100 554 00013|FR40552100554|Marie Petit
        a|SARL Durand|12, rue de la République|Lyon|55210055400013||Paul Roux
        b|Transports Lefèvre|ZI des Landes|Mérignac|40483304800022|FR83404833048|Jean Lefèvre
        b|Lefevre Transports S.A.|Zone Industrielle des Landes|Merignac||FR 83 404 833 048|
        c|Durand Informatique|9 avenue Foch|Lille|73282932000074||Marie Petit""",
    "creditors at one bank": """Kreditor|Name 1|IBAN|BIC
        a|100017|Holzwerk Tanner|CH9300762011623852957|UBSWCHZH80A
        a|100342|Tanner Holzwerk AG|CH93 0076 2011 6238 5295 7|UBSWCHZH80A
        b|100020|Garage Tanner|CH5604835012345678009|UBSWCHZH80A
        c|100555|Van Dijk Bloemen B.V.|NL91ABNA0417164300|ABNANL2A
        c|100790|van Dijk Bloemen|NL91 ABNA 0417 1643 00|
        d|100801|Van Dijk Transport BV|NL02ABNA0123456789|ABNANL2A""",
    "one tax id and no legal form": """Name|Tax ID
        a|Tarn Fell|12-3456780
        a|Tarn & Fell|12-3456780
        a|TarnFell|12-3456780
        a|Tarn Fell Partners|12-3456780""",
    "a VAT rate is no id": """Supplier|VAT|City
        a|Brae Mills Ltd|19%|York
        a|Brae Mills|19%|York
        b|Brae Foods Ltd|19%|Bath
        c|Tarn Tools Ltd|7%|Leeds""",
    "addresses alone": """street|city|zip
        a|12 High Street|Leeds|LS1 4AB
        a|12 High St|Leeds|LS14AB
        b|14 High Street|Leeds|LS1 4AB
        c|4 Mill Lane|York|YO1 7HH
        c|4 Mill Ln.|York|YO1 7HH""",
    "models of a product": """title|brand|price
        a|Sony WH-1000XM4 Wireless Headphones|Sony|279
        a|Sony WH1000XM4 headphones, wireless|Sony|278
        b|Sony WH-1000XM5 Wireless Headphones|Sony|349
        c|Logitech MX Master 3 Mouse|Logitech|99
        c|Logitech MX Master 3 mouse||95
        d|Dell U2720Q 27 inch monitor|Dell|520""",
}


@pytest.mark.parametrize("name", TABLES)
def test_a_small_table_needs_no_settings(name):
    header, *rows = ([cell or None for cell in line.strip().split("|")] for line in TABLES[name].splitlines())
    table = pl.DataFrame(rows, dict.fromkeys(["entity", *header], pl.String), orient="row").with_row_index("id")
    entity_ids = linkr_dagster.dedupe(table.drop("entity"), "id").clusters["entity_id"]
    assert evaluate_clusters(entity_ids, table["entity"]).b_cubed.f1 == 1


def test_a_person_with_hundreds_of_records_is_not_split():
    table = add_large_entities(make_people(6000, 1).cast({"entity": pl.String}), np.random.default_rng(1))
    entity_ids = linkr_dagster.dedupe(table.drop("entity"), "id").clusters["entity_id"]
    quality = evaluate_clusters(entity_ids, table["entity"]).pairwise
    assert min(quality.precision, quality.recall) > 0.99
