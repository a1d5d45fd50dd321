import random

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkr_dagster.errors import LinkrError
from linkr_dagster.matching.columns import profiles
from linkr_dagster.matching.columns.alignment import align_columns

GIVEN_NAMES = ["Mary", "James", "Linda", "Robert", "Susan", "David"]
FAMILY_NAMES = ["Smith", "Garcia", "Miller", "Wilson", "Taylor", "Moore"]
EMAILS = [f"{name.lower()}@example.org" for name in FAMILY_NAMES]
PHONES = [f"202-555-01{number}" for number in (17, 23, 48, 52, 76, 91)]
STREETS = [f"{number} {name} Road" for number, name in enumerate(FAMILY_NAMES, 11)]
DATES = [f"2021-03-0{day}" for day in range(1, 7)]
CITIES = ["London", "Paris", "Chicago", "Boston", "Berlin", "Madrid"]
SEQUENCE = [str(number) for number in range(1, 7)]
FLAGS = ["yes", "no"] * 3
NULLS = [None] * 6


def make_table(columns):
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))


def align_right(left, right, configured=None, stored=None):
    return align_columns({"a": make_table(left), "b": make_table(right)}, configured or {}, stored)["b"]


def get_aligned_pairs(alignment):
    columns = [(source, column, field) for source in alignment for column, field in alignment[source].items()]
    return {(left[:2], right[:2]) for left in columns for right in columns if left < right and left[2] == right[2]}


@pytest.mark.parametrize(
    ("field", "column", "values"),
    [
        ("first_name", "First Name", GIVEN_NAMES),
        ("first_name", "Forename", GIVEN_NAMES),
        ("last_name", "Nachname", FAMILY_NAMES),
        ("last_name", "Фамилия", FAMILY_NAMES),
        ("email", "contact", EMAILS),
        ("email", "E-Mail-Adresse", EMAILS),
        ("email", "Correo electrónico", EMAILS),
        ("phone", "Numéro de téléphone", PHONES),
        ("Assistant Phone", "Telefon Assistentin", PHONES),
        ("city", "Town", CITIES),
        ("city", "ORT01", CITIES),
        ("Shipping City", "Ville de livraison", CITIES),
        ("MailingStreet", "Address Line 1", STREETS),
        ("dob", "Date of Birth", DATES),
        ("dob", "Fecha de nacimiento", DATES),
        ("customer_id", "Cust No", SEQUENCE),
        ("ssn", "Social Security Number", SEQUENCE),
        ("signup_date", "Joined", DATES),
        ("company", "Employer Name", ["Quillon Ltd", "Brae Mills"]),
        ("colour", "shade", ["vermilion", "ochre", "ultramarine", "viridian"]),
        ("EmailOptOut", "Do Not Email", FLAGS),
        ("Email Consent", "Einwilligung E-Mail", FLAGS),
        ("IsVip", "vip_flag", FLAGS),
    ],
)
def test_corresponding_columns_share_a_field(field, column, values):
    assert align_right({field: values}, {column: values[::-1]}) == {column: field}


@pytest.mark.parametrize(
    ("field", "column", "values"),
    [
        ("created", "last_order", DATES),
        ("customer_id", "invoice", SEQUENCE),
        ("customer_id", "invoice", [f"70000{digit}" for digit in range(6)]),
        ("zip", "order_no", [f"1000{digit}" for digit in range(6)]),
        ("priority", "risk", ["low", "medium", "high"] * 9),
        ("Price €", "Price $", SEQUENCE),
        ("city", "birth_place", CITIES),
        ("Ort", "Geburtsort", CITIES),
        ("first_name", "spouse_first_name", GIVEN_NAMES),
        ("Phone", "Assistant Phone", PHONES),
        ("Phone", "Landlord Phone", PHONES),
        ("Telefon", "Telefon Hausmeister", PHONES),
        ("Home Phone", "Work Phone", PHONES),
        ("Email", "Manager", EMAILS),
        ("Billing Street", "Shipping Street", STREETS),
        ("Rechnungsadresse", "Lieferadresse", STREETS),
        ("Ville de facturation", "Ville de livraison", CITIES),
        ("Street", "Address2", STREETS),
        ("active", "newsletter", FLAGS),
        ("Contact", "Marketing", FLAGS),
        ("Email Opt Out", "Email Opt In", FLAGS),
        ("Email", "No Email", FLAGS),
        ("Do Not Call", "Do Not Email", FLAGS),
        ("Deleted", "Deceased", FLAGS),
        ("Keine Werbung", "Werbung erlaubt", ["ja", "nein"]),
    ],
)
def test_equal_values_do_not_align_different_attributes(field, column, values):
    assert align_right({field: values}, {column: values}) == {column: column}


@pytest.mark.parametrize(
    ("field", "left_values", "column", "right_values"),
    [
        ("Email 2", EMAILS, "Email 2?", FLAGS),
        ("Backup Email", NULLS, "Wants Email", FLAGS),
        ("Tax ID", [f"DE81234{digit}907" for digit in range(6)], "Tax Free", ["no"] * 6),
        ("Phone", PHONES, "Telefon", ["1", "0"] * 3),
        ("Name", ["Quillon Freight Ltd", "Brae Mills Ltd"], "Contact Name", ["Mary Smith", "James Miller"]),
        ("Customer", FAMILY_NAMES, "Client", SEQUENCE),
        ("Order Date", DATES, "Order", SEQUENCE),
        ("Email", EMAILS, "Landlord", [f"lettings{number}@example.net" for number in SEQUENCE]),
    ],
)
def test_similar_headers_do_not_align_different_values(field, left_values, column, right_values):
    assert align_right({field: left_values}, {column: right_values}) == {column: column}


@pytest.mark.parametrize(
    ("left_values", "right_values", "expected"),
    [
        (EMAILS, FLAGS, "x_2"),
        (EMAILS, NULLS, "x"),
        (FLAGS, ["1", "0"], "x"),
        (SEQUENCE, ["0", "1", "1"], "x"),
        (FLAGS, ["yes", "no", "ask"], "x"),
    ],
)
@pytest.mark.parametrize("stored", [None, {"a": {"x": "x"}}])
def test_equal_headers_align_unless_value_types_differ(left_values, right_values, expected, stored):
    assert align_right({"x": left_values}, {"x": right_values}, stored=stored) == {"x": expected}


@pytest.mark.parametrize(("row_offset", "expected"), [(0, "City"), (1, "Syntymapaikka")])
def test_shared_values_must_agree_in_linked_rows(row_offset, expected):
    emails = [f"user{number}@example.org" for number in range(30)]
    cities = (CITIES * 6)[row_offset:][:30]
    alignment = align_right({"Email": emails, "City": CITIES * 5}, {"Email": emails, "Syntymapaikka": cities})
    assert alignment["Syntymapaikka"] == expected


def test_the_closer_of_two_candidates_is_selected():
    alignment = align_right({"home_phone": PHONES, "mobile_phone": PHONES}, {"Cell": PHONES, "Tel (home)": PHONES})
    assert alignment == {"Cell": "mobile_phone", "Tel (home)": "home_phone"}


def test_ties_and_second_choices_are_not_aligned():
    assert align_right({"home_phone": PHONES, "mobile_phone": PHONES}, {"Tel": PHONES}) == {"Tel": "Tel"}
    alignment = align_right({"Phone": PHONES, "Home Phone": PHONES}, {"Phone": PHONES, "Main Tel": PHONES})
    assert alignment == {"Phone": "Phone", "Main Tel": "Main Tel"}


def test_a_third_source_must_be_compatible_with_every_column_of_a_field():
    tables = {name: make_table({name: PHONES}) for name in ("Phone", "Home Phone", "Mobile Phone")}
    fields = [columns[name] for name, columns in align_columns(tables, {}).items()]
    assert fields == ["Phone", "Phone", "Mobile Phone"]


def test_files_without_headers_align_by_content():
    left = {"column_1": EMAILS, "column_2": GIVEN_NAMES, "column_3": FLAGS}
    right = {"column_1": GIVEN_NAMES, "column_2": EMAILS, "column_3": FLAGS}
    assert align_right(left, right) == {"column_1": "column_2", "column_2": "column_1", "column_3": "column_3_2"}


def test_a_configured_column_displaces_one_with_the_fields_name():
    right = {"name": GIVEN_NAMES, "other": FAMILY_NAMES}
    assert align_right({"name": FAMILY_NAMES}, right, {"b": {"OTHER": "name"}}) == {"name": "name_2", "other": "name"}


def test_a_displaced_column_or_field_gets_no_other_counterpart():
    left, right = {"Phone": PHONES, "Home Phone": PHONES}, {"Tel": PHONES, "Mobile": PHONES}
    assert align_right(left, right) == {"Tel": "Phone", "Mobile": "Mobile"}
    assert align_right(left, right, {"b": {"Mobile": "Phone"}}) == {"Tel": "Tel", "Mobile": "Phone"}
    assert align_right(left, right, {"b": {"Tel": "Tel"}}) == {"Tel": "Tel", "Mobile": "Mobile"}


def test_a_configured_field_can_have_the_name_of_a_later_column():
    assert align_right({"Tel": PHONES}, {"phone": PHONES}, {"a": {"Tel": "phone"}}) == {"phone": "phone"}


def test_stored_fields_are_retained_and_new_columns_are_inferred():
    left, right = {"Email": EMAILS, "City": CITIES}, {"Wants Email": FLAGS, "Town": CITIES}
    stored = {"a": {"Email": "Email", "City": "City"}, "b": {"Wants Email": "Email"}}
    assert align_right(left, right, stored=stored) == {"Wants Email": "Email", "Town": "City"}


@pytest.mark.parametrize(
    ("configured", "message"),
    [({"nme": "x"}, "Did you mean 'name'"), ({"name": "x", "town": "x"}, "both feed"), ({"name": "*"}, "named")],
)
def test_invalid_configured_fields_raise_errors(configured, message):
    with pytest.raises(LinkrError, match=message):
        align_columns({"a": make_table({"name": FAMILY_NAMES, "town": CITIES})}, {"a": configured})


def test_semantic_types_are_not_inferred_when_all_headers_are_equal(monkeypatch):
    monkeypatch.delattr(profiles, "infer_semantic_types")
    columns = {"linkr:key": SEQUENCE, "name": FAMILY_NAMES, "town": CITIES}
    assert align_right(columns, columns) == {"name": "name", "town": "town"}


def test_the_sample_of_a_large_column_is_independent_of_row_order():
    table = make_table({"code": [f"c{number % 900}" for number in range(5000)]})
    shuffled = table.sample(fraction=1, shuffle=True, seed=1)
    left, right = (profiles.SourceProfile("a", rows).columns["code"].sample for rows in (table, shuffled))
    assert left.equals(right)


HEADERS = ["name", "Name_", "name_2", "surname", "#", "tel", "phone", "Home Phone", "Email", "Opt Out", "column_1"]
VALUES = st.sampled_from([GIVEN_NAMES, FAMILY_NAMES, PHONES, EMAILS, FLAGS, NULLS])
SOURCES = st.lists(st.dictionaries(st.sampled_from(HEADERS), VALUES, min_size=1, max_size=4), min_size=2, max_size=3)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(SOURCES, st.sampled_from([6, 1, 0]), st.integers(0, 1000))
def test_alignment_invariants(contents, row_count, seed):
    generator = random.Random(seed)
    tables = {f"s{index}": make_table(columns).head(row_count) for index, columns in enumerate(contents)}
    alignment = align_columns(tables, {})
    for name, table in tables.items():
        assert list(alignment[name]) == table.columns
        assert len(set(alignment[name].values())) == table.width
    pairs = get_aligned_pairs(alignment)
    for pair in pairs if row_count else ():
        assert {tables[source][column][0] for source, column in pair} != {EMAILS[0], FLAGS[0]}

    shuffled = {name: table[generator.sample(table.columns, table.width)].reverse() for name, table in tables.items()}
    assert align_columns(shuffled, {}) == alignment
    assert align_columns(tables, {}, stored=alignment) == alignment

    column = generator.choice(tables["s1"].columns)
    field = generator.choice([*alignment["s0"].values(), "new_field"])
    configured_alignment = align_columns(tables, {"s1": {column: field}})
    assert configured_alignment["s1"][column] == field
    assert all(("s1", column) in pair for pair in get_aligned_pairs(configured_alignment) - pairs)
