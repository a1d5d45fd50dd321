"""The national and international forms of one phone number have one standard form."""

import phonenumbers
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkr_dagster.standardize import values
from tests.standardize.test_any_text import TEXTS, make_hypothesis_settings

PHONE_TEXTS = st.text("0123456789+ ()-./x#", max_size=30)


def standardize_phones(*texts):
    return values.standardize_phone(values.fold_to_ascii(pl.Series(texts, dtype=pl.String))).to_list()


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        ("30123456", ["+49 30 123456", "030 123456", "+49 (0)30 123456", "0049 30 123456", "030/123456"]),
        ("30123456", ["(+49) 30 123456", "0049 (0)30 123456", "+49 030 123456", "Tel. +49 30 123456"]),
        ("1712345678", ["+49 171 2345678", "0171 2345678"]),
        ("669812345", ["+39 06 6981 2345", "06 6981 2345", "0039 06 6981 2345"]),
        ("3123456789", ["+39 312 345 6789", "312 345 6789"]),
        ("9125551020", ["+7 912 555-10-20", "8 912 555-10-20", "8 (912) 555-10-20", "7 912 555 10 20"]),
        ("8125551020", ["+7 812 555-10-20", "8 812 555-10-20"]),
        ("8005553535", ["+7 800 555-35-35", "8 800 555-35-35"]),
        ("142685300", ["+33 1 42 68 53 00", "01.42.68.53.00", "+33 (0)1 42 68 53 00"]),
        ("21234567", ["+47 21 23 45 67", "21 23 45 67", "0047 21234567"]),
        ("12345678", ["+353 1 234 5678", "(01) 234 5678"]),
        ("312345678", ["+81 3-1234-5678", "03-1234-5678", "０３－１２３４－５６７８"]),
        ("7755553010", ["+1 775 555 3010", "1-775-555-3010", "(775) 555-3010", "011 1 775 555 3010"]),
    ],
)
def test_forms_of_one_number_agree(expected, texts):
    assert dict(zip(texts, standardize_phones(*texts), strict=True)) == dict.fromkeys(texts, expected)


@pytest.mark.parametrize("extension", ["x214", " x 214", " ext. 214", " Ext 214", " #214", ", ext. 214", " (ext. 214)"])
def test_an_extension_is_removed(extension):
    assert standardize_phones(f"775-555-3010{extension}", f"+49 30 123456{extension}") == ["7755553010", "30123456"]


@pytest.mark.parametrize("region", ["AU", "BR", "CH", "CN", "DK", "ES", "GB", "IN", "KR", "MX", "NL", "PL", "SE", "ZA"])
def test_example_numbers_agree_in_national_and_international_format(region):
    for number_type in (phonenumbers.PhoneNumberType.FIXED_LINE, phonenumbers.PhoneNumberType.MOBILE):
        number = phonenumbers.example_number_for_type(region, number_type)
        formats = (phonenumbers.PhoneNumberFormat.NATIONAL, phonenumbers.PhoneNumberFormat.INTERNATIONAL)
        texts = [phonenumbers.format_number(number, number_format) for number_format in formats]
        assert standardize_phones(*texts) == [phonenumbers.national_significant_number(number)[-10:]] * 2


def test_numbers_with_one_prefix_stay_distinct():
    assert standardize_phones("+49 30 123456", "+49 30 123457", "+49 30 1234567") == [
        "30123456",
        "30123457",
        "301234567",
    ]


@pytest.mark.parametrize("text", [None, "", "n/a", "call me", "+", "++", "()-", "ext."])
def test_text_without_digits_has_no_number(text):
    assert standardize_phones(text)[0] in (None, "")


def test_an_unassigned_country_code_keeps_its_digits():
    assert standardize_phones("+999 123456") == ["999123456"]


@make_hypothesis_settings(30)
@given(st.lists(st.none() | TEXTS | PHONE_TEXTS, min_size=1, max_size=12))
def test_any_text_gives_at_most_ten_digits_independently_of_other_rows(texts):
    numbers = standardize_phones(*texts)
    assert numbers == [standardize_phones(text)[0] for text in texts]
    assert all(number.isdecimal() and len(number) <= 10 for number in numbers if number)
