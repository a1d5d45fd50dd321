"""Tables of events, among unrelated rows. The rows are invented and model-labelled."""

import itertools
import random
from datetime import date, timedelta

import polars as pl
import pytest

import linkr_dagster
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.matching.events.columns import is_event_table, refine_event_fields
from linkr_dagster.matching.events.values import standardize_amount, standardize_events, standardize_timestamp
from linkr_dagster.matching.registry import dump_model, load_model, train_model
from linkr_dagster.standardize.fields import infer_fields

PAYEES = [
    f"{prefix}{suffix} {trade}"
    for prefix in ("Alden", "Kolb", "Stell", "Gron", "Pell")
    for suffix in ("berg", "wick", "holt")
    for trade in ("Market", "Garage", "Books")
]
RENT_ROWS = [f"rent{month}|2025-{month:02}-01|Harbour Lettings|Rent flat 4|-950.00" for month in range(1, 13)]
# For each table: the header, the template of unrelated rows, and the rows under test. A row starts with its entity's
# label. Rows with equal labels must merge, or wait for review if the label ends in `?`. No others may do either.
TABLES = {
    "recurring payments": (
        "date|payee|memo|amount",
        "{day}|{payee}|Card payment|-{units}.{cents}",
        [
            *RENT_ROWS,
            "rent3|01/03/2025|HARBOUR LETTINGS LTD|rent, flat 4|(950.00)",
            "refund|2025-04-01|Harbour Lettings|Rent flat 4|950.00",
            "flat?|2025-05-20|Harbour Lettings|Deposit flat 4|-500.00",
            "flat?|2025-05-20|Harbour Lettings|Deposit flat 5|-500.00",
            "shop|2025-06-02|AMZN Mktp||-31.07",
            "shop|2 Jun 2025|Amazon Marketplace|Card payment|-31.07",
            "brand?|2025-06-09|Vesk Mobile|Card payment|-18.99",
            "brand?|2025-06-09|VM Telecom 4471|Card payment|-18.99",
        ],
    ),
    "statement with balances": (
        "Buchungstag|Wertstellung|Empfänger|Verwendungszweck|Soll|Haben|Saldo",
        "{day:%d.%m.%Y}|{day:%d.%m.%Y}|{payee}|Kartenzahlung {number}|{units},{cents}||{number},{cents}",
        [
            "first|03.02.2025|03.02.2025|Café Lind|Kartenzahlung|3,80||1.204,10",
            "first|03.02.25|03.02.25|SUMUP *LINDCAFE|Karte|3,8||1204,10",
            "second|03.02.2025|03.02.2025|Café Lind|Kartenzahlung|3,80||1.200,30",
            "refund|03.02.2025|03.02.2025|Café Lind|Kartenzahlung||3,80|1.204,10",
        ],
    ),
    "card payments with times and references": (
        "Date|Time|Description|Reference|Amount|Currency",
        "{day:%m/%d/%Y}|12:{cents:.1}0|{payee}|TX{number}|${units}.{cents}|USD",
        [
            "morning|03/14/2025|8:05 AM|Brae Coffee||$4.50|USD",
            "morning|03/14/2025|08:05:31|BRAE COFFEE #12||4.5|USD",
            "evening|03/14/2025|8:05 PM|Brae Coffee||$4.50|USD",
            "euro|03/14/2025|8:05 PM|Brae Coffee||4.50|EUR",
            "ticket|03/15/2025||Tarn Transit|TX-0071|$2.75|USD",
            "ticket|03/17/2025||TARN TRANSIT AUTH|tx71|$2.75|USD",
            "return ticket|03/15/2025||Tarn Transit|TX-0072|$2.75|USD",
            "refund|03/15/2025||Tarn Transit refund|TX-0072|$2.75|USD",
        ],
    ),
    "invoices with entry numbers": (
        "Voucher No|Invoice No|Invoice Date|Vendor|Total",
        "V{number}|INV-{number}|{day}|{payee} Ltd|{units}.{cents}",
        [
            "twice?|V1|INV-88231|2025-02-03|Osk Hydraulics Ltd|1,200.00",
            "twice?|V2|88231|2025-03-11|Osk Hydraulics|1200",
            "next|V3|INV-88232|2025-02-03|Osk Hydraulics Ltd|1,200.00",
            "copy?|V4|INV-7001|2025-02-05|Quill Paper|80.00",
            "copy?|V5|INV-7001|2025-02-05|Quill Paper|80.00",
        ],
    ),
    "overlapping imports in two formats": (
        "Date|Value Date|Payee|Direction|Amount|Type|Description|Reference|Importdatei|Importiert am",
        "{day}|{day}|{payee}|Debit|{units}.{cents}|Card|Sale {number}|R{number}|a{cents:.1}.xml|2026-01-1{cents:.1}",
        [
            "type|2025-03-03|2025-03-03|Osk Pumps|Credit|80.00|Transfer|Invoice 7001|R71|a1.xml|2026-01-11",
            "type|2025-03-03|2025-03-03|OSK PUMPS|Credit|80.00|NMSC|/REMI/INVOICE 7001|R71|b2.sta|2026-01-12",
            "refund|2025-03-03|2025-03-03|Osk Pumps|Credit|80.00|Refund|Invoice 7001|R71|a1.xml|2026-01-11",
            "text|2025-03-04|2025-03-04|Quill|Debit|9.00|Card|Order 5512|R72|a1.xml|2026-01-11",
            "text|2025-03-04|2025-03-04|Quill|Debit|9.00|Card|Quill Memo: Order 5512|NOTPROVIDED|c3.csv|2026-01-13",
            "first|2025-03-07|2025-03-07|Brae|Debit|4.50|Card|Till 07-03-2025 08:05|R73|a1.xml|2026-01-11",
            "first|2025-03-10|2025-03-07|BRAE|Debit|4.50|POS|POS TILL 07-03-2025 08:05|NONREF|b2.sta|2026-01-12",
            "second|2025-03-07|2025-03-07|Brae|Debit|4.50|Card|Till 07-03-2025 08:07|NONREF|a1.xml|2026-01-11",
            "posted?|2025-03-14|2025-03-14|Vesk|Debit|19.00|Card|Mobile plan|R74|a1.xml|2026-01-11",
            "posted?|2025-03-17|2025-03-14|Vesk|Debit|19.00|Card|Mobile plan||c3.csv|2026-01-13",
        ],
    ),
    "batch code with an unlisted header": (
        "Date|Payee|Amount|Reference|Lot",
        "{day}|{payee}|-{units}.{cents}|R{number}|L{day:%Y%m}",
        [
            "overlap|2025-03-31|Osk Pumps|-80.00|R71|L202503",
            "overlap|2025-03-31|Osk Pumps|-80.00|R71|L202504",
            "period?|2025-04-30|Harbour Lettings|-950.00||L202504",
            "period?|2025-04-30|Harbour Lettings|-950.00||L202505",
        ],
    ),
    "unlisted language": (
        "Ngày|Nội dung|Chi|Thu",
        "{day:%d/%m/%Y}|{payee}|{units}.{cents}|",
        [
            "march|05/03/2025|Tiền điện|41.20|",
            "march|05/03/2025|TIEN DIEN|41.20|",
            "april|05/04/2025|Tiền điện|41.20|",
            "refund|05/04/2025|Tiền điện||41.20",
        ],
    ),
}


def build_table(header, template, rows=(), unrelated_count=300):
    """Return the table, whose `id` is the row index, and each row's label."""
    rng = random.Random(1)
    unrelated_rows = [
        f"unrelated{index}|"
        + template.format(
            day=date(2025, 1, 1) + timedelta(rng.randrange(365)),
            payee=rng.choice(PAYEES),
            units=rng.randrange(5, 200),
            cents=str(rng.randrange(10, 100)),
            number=100_000 + 7 * index,
        )
        for index in range(unrelated_count)
    ]
    cells = [[cell or None for cell in row.split("|")] for row in (*rows, *unrelated_rows)]
    table = pl.DataFrame(cells, dict.fromkeys(["label", *header.split("|")], pl.String), orient="row")
    return table.drop("label").with_columns(id=pl.int_range(pl.len()).cast(pl.String)), table["label"].to_list()


def list_pairs(labels):
    return {pair for pair in itertools.combinations(range(len(labels)), 2) if labels[pair[0]] == labels[pair[1]]}


def resolve_pairs(table, key="id"):
    """Return the merged pairs and the pairs in review, as row indexes."""
    result = linkr_dagster.dedupe(table, key)
    entities = result.clusters["entity_id"].to_list()
    review_rows = result.review["left_entity_id", "right_entity_id"].rows()
    return list_pairs(entities), {tuple(sorted(map(entities.index, row))) for row in review_rows}


@pytest.mark.parametrize("name", TABLES)
def test_only_double_entries_merge_or_wait(name):
    table, labels = build_table(*TABLES[name])
    expected_review = {pair for pair in list_pairs(labels) if labels[pair[0]].endswith("?")}
    assert resolve_pairs(table) == (list_pairs(labels) - expected_review, expected_review)


def test_transaction_id_as_record_key_keeps_equal_purchases_apart():
    rows = ["a|T1|2025-03-14|Brae Coffee|-4.50", "b|T2|2025-03-14|Brae Coffee|-4.50"]
    table, _ = build_table("Transaction ID|Date|Payee|Amount", "T{number}|{day}|{payee}|-{units}.{cents}", rows)
    assert resolve_pairs(table.drop("id"), "Transaction ID") == (set(), {(0, 1)})


def test_row_without_reference_does_not_join_two_events():
    rows = [f"a|{reference}|2025-03-14|Brae Coffee|-4.50" for reference in ("T1", "T1", "", "", "T2")]
    table, _ = build_table("Entry Ref|Date|Payee|Amount", "T{number}|{day}|{payee}|-{units}.{cents}", rows)
    merged_pairs, _ = resolve_pairs(table)
    assert (0, 1) in merged_pairs
    assert not merged_pairs & {(0, 4), (1, 4)}


def test_recurring_reference_is_no_evidence_and_is_erased_from_the_model():
    rows = [f"a|M4471|2025-{month:02}-01|Harbour Lettings|-950.00" for month in range(1, 13)]
    table, _ = build_table("Reference|Date|Payee|Amount", "T{number}|{day}|{payee}|-{units}.{cents}", rows)
    assert resolve_pairs(table) == (set(), set())
    table = table.with_columns(pl.lit("bank").alias("linkr:source"))
    fields = refine_event_fields(table, infer_fields(table, {}), {})
    standardized = standardize_events(table, fields, map)
    model = load_model(*dump_model(train_model(standardized, fields, MatcherConfig(scorer="events"), (), map).model))
    assert model.recurring_references.to_list() == ["m4471"]
    assert model.retain_values(standardized[len(rows) :]).recurring_references.is_empty()


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("Donor|Email|Gift Date|Amount", True),
        ("Name|Email|Date|Amount", True),
        ("Name|Email|Order Date|Price", True),
        ("Name|Email|Created|Amount", False),
        ("Name|Email|Last Gift Date|Last Gift Amount", False),
        ("Name|Email|Created|Total Spent", False),
        ("Name|Email|Hire Date|Salary", False),
        ("Name|Email|Date of Birth|Amount", False),
        ("Vendor|Email|Contract Date|Contract Value", False),
        ("Vendor|Email|Date|Balance", False),
        ("Kunde|E-Mail|Kunde seit|Umsatz", False),
        ("Product|Email|Date|Price", False),
    ],
)
def test_entities_with_a_date_and_an_amount_are_not_events(header, expected):
    table, _ = build_table(header, "{payee}|u{number}@example.com|{day}|{units}.{cents}", unrelated_count=60)
    assert is_event_table(table, infer_fields(table, {}), {}) is expected


def test_amount_spellings():
    expected = {
        "1234.5": ["1,234.50", "1.234,50 €", "1 234,5", "CHF 1'234.50", "+1234.500", "1234.50 CR", "R$ 1.234,50"],
        "-1234.5": ["-1234.50", "(1,234.50)", "1.234,50-", "$-1,234.50", "−1234,50", "1,234.50 DR", "1.234,50 S"],
        "1234": ["1,234", "1.234", "1234.00", "1234 USD", "1.234,-", "¥1,234"],
        "123456": ["1,23,456"],
        "0.125": ["0.125", ".125"],
        None: ["0.00", "n/a", None],
    }
    for amount, spellings in expected.items():
        assert standardize_amount(pl.Series(spellings, dtype=pl.String)).to_list() == [amount] * len(spellings)


def test_timestamp_spellings():
    expected = {
        "2025-07-04": ["07/04/2025", "04.07.25", "4 juil. 2025", "4 lipca 2025", "2025年7月4日", "2025-07-04 00:00:00"],
        "2025-07-04@14:05": ["2025-07-04T14:05:00Z", "Jul 4, 2025 2:05 PM", "4 июля 2025, 14:05"],
        "@14:05": ["14:05", "14h05"],
    }
    for timestamp, spellings in expected.items():
        assert standardize_timestamp(pl.Series(spellings), day_first=False).to_list() == [timestamp] * len(spellings)


def test_summary_names_the_deciding_columns(linkr, tmp_path):

    build_table(*TABLES["recurring payments"])[0].write_csv(tmp_path / "bank.csv")
    output = linkr("dedupe", "bank.csv", "--out", "out")
    expected = "Matched as events, because each row has a date (date) and an amount (amount); the matcher"
    assert expected in output
    assert expected in (tmp_path / "out" / "report.html").read_text()
