import polars as pl
import pytest

from linkr_dagster.standardize.flags import is_flag_column, parse_flag_header, parse_flags


def test_flags_are_parsed_in_several_languages():
    values = pl.Series([" Yes", "NÃO", "X", "0", "да", "いいえ", "maybe", None])
    assert parse_flags(values).to_list() == [True, False, True, False, True, False, None, None]


@pytest.mark.parametrize(
    ("header", "values", "expected"),
    [
        ("VAT Exempt", ["no", "no"], True),
        ("Sperre", ["X", None], True),
        ("country", ["yes", "no"], True),
        ("country", ["NO", "NO"], False),
        ("sex", ["F", "F"], False),
        ("children", ["0", "1", "2"], False),
        ("active", [None], False),
    ],
)
def test_flag_columns_are_recognized(header, values, expected):
    assert is_flag_column(pl.Series(header, values, pl.String)) is expected


@pytest.mark.parametrize(
    ("expected", "headers"),
    [
        ("restriction", ["EmailOptOut", "DoNotCall", "no_sms", "Not Subscribed", "Keine Werbung", "Décédé"]),
        ("permission", ["Accepts SMS", "opt-in", "Einwilligung E-Mail", "is_active", "not_deleted"]),
        (None, ["Newsletter", "VIP", "Non Profit", "opt_in_opt_out"]),
    ],
)
def test_polarity_is_read_from_the_header(expected, headers):
    assert {header: parse_flag_header(header).polarity for header in headers} == dict.fromkeys(headers, expected)
