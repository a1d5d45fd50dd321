import polars as pl
import pytest

from linkr_dagster.engine.replacement import find_replaced_rows

PERSON = {
    "first_name": "Thomas",
    "last_name": "Berg",
    "dob": "1980-01-15",
    "street": "9 Elm Road",
    "email": "tom.berg@example.org",
    "phone": "555-777-1212",
    "balance": "10",
}
NEW_CONTACTS = {"street": "4 Ash Lane", "email": "mq@example.net", "phone": "555-303-9090"}
COMPANY = {"name": "Acme Tools Ltd", "street": "9 Elm Road", "phone": "555-777-1212", "vat": "GB123456789"}
PRODUCT = {"title": "Cordless drill 18V with two batteries", "price": "89.00"}
CONTACT = {"name": "Thomas Berg", "email": "tom.berg@example.org"}


@pytest.mark.parametrize(
    ("old_row", "changes", "expected"),
    [
        (PERSON, {"first_name": "Mia", "last_name": "Quill", "dob": "1992-03-14", **NEW_CONTACTS}, True),
        (PERSON, {"first_name": "Mia", "last_name": "Quill", "dob": "1992-03-14", "email": "m@example.net"}, True),
        (PERSON, {"first_name": "Mia", "dob": "1992-03-14", **NEW_CONTACTS, "street": "9 Elm Rd"}, True),
        (PERSON, {"last_name": "Quill", "dob": "1992-03-14", **NEW_CONTACTS}, True),
        (PERSON, {}, False),
        (PERSON, {**NEW_CONTACTS, "balance": "7"}, False),
        (PERSON, {"last_name": "Quill", **NEW_CONTACTS}, False),
        (PERSON, {"first_name": "Mia", **NEW_CONTACTS}, False),
        (PERSON, {"first_name": "Tom", "last_name": "Quill", "dob": None, **NEW_CONTACTS}, False),
        (PERSON, {"first_name": "T.", "dob": None, **NEW_CONTACTS}, False),
        (PERSON, {"first_name": "Tohmas", "dob": None, **NEW_CONTACTS}, False),
        (PERSON, {"first_name": "Berg", "last_name": "Thomas", **NEW_CONTACTS}, False),
        (PERSON, {"first_name": "THOMAS", "last_name": "BERG", "dob": "15/01/1980", "phone": "5557771212"}, False),
        (PERSON, dict.fromkeys(PERSON, "N/A"), False),
        (PERSON, dict.fromkeys(PERSON), False),
        (CONTACT, {"name": "Mia Quill", "email": "mq@example.net"}, True),
        (CONTACT, {"name": "Berg, Tom", "email": "mq@example.net"}, False),
        (COMPANY, {"name": "Nordic Fish AS", "street": "4 Ash Lane", "phone": "555-303-9090", "vat": "NO987654"}, True),
        (COMPANY, {"name": "Nordic Fish AS", "street": "4 Ash Lane", "phone": "555-303-9090"}, False),
        (COMPANY, {"name": "ACME Tools Limited", "street": "4 Ash Lane", "phone": "555-303-9090"}, False),
        (PRODUCT, {"title": "Garden hose, green, 25 m", "price": "19.00"}, True),
        (PRODUCT, {"title": "18V cordless drill", "price": "79.00"}, False),
    ],
)
def test_row_is_replaced_only_if_it_describes_another_subject(old_row, changes, expected):
    schema = dict.fromkeys(old_row, pl.String)
    old_rows, new_rows = pl.DataFrame([old_row] * 2, schema), pl.DataFrame([old_row, old_row | changes], schema)
    assert find_replaced_rows(old_rows, new_rows).tolist() == [False, expected]
