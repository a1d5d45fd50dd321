"""The proposal of a file's id column."""

import uuid

import polars as pl
import pytest

from linkr_dagster.connectors.keys import list_unique_columns
from linkr_dagster.matching.columns.id_columns import propose_id_column

SERIALS = [str(number) for number in range(101, 107)]
NUMBERS = ["482913377", "193847561", "720019283", "550912837", "301928374", "918273645"]
NAMES = ["Anna", "Peter", "Maria", "John", "Susan", "David"]
EMAILS = [f"{name}@example.org" for name in NAMES]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"email": EMAILS, "AccountId": NUMBERS, "Id": SERIALS}, "Id"),
        ({"Account No": NUMBERS}, "Account No"),
        ({"name": NAMES, "Kundennr": NUMBERS}, "Kundennr"),
        ({"name": NAMES, "Case Ref": NUMBERS}, "Case Ref"),
        ({"x": [f"C{serial}" for serial in SERIALS]}, "x"),
        ({"name": NAMES, "x": [str(uuid.UUID(int=number)) for number in range(6)]}, "x"),
        ({"name": NAMES, "email": EMAILS}, None),
        ({"id": EMAILS}, None),
        ({"id": NAMES}, None),
        ({"Phone Number": NUMBERS, "Tax ID": NUMBERS, "Zip code": SERIALS, "EAN code": NUMBERS}, None),
        ({"Unnamed: 0": SERIALS, "x": NUMBERS}, None),
        ({"id": [*SERIALS, " "]}, None),
        ({"id": [*SERIALS, None]}, None),
        ({"id": [*map(str, range(20_000)), "0"]}, None),
    ],
)
def test_only_a_unique_filled_and_id_like_column_is_proposed(columns, expected):
    data = pl.DataFrame(columns)
    assert propose_id_column(data, list_unique_columns(data)) == expected
