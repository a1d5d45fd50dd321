"""Small tables that are hard to match, alone and among unrelated rows. The rows are invented and model-labelled.

A table passes with no false merge, and with every true entity merged or connected through the review queue.
"""

import itertools
import random
from pathlib import Path

import polars as pl
import pytest

import linkr_dagster
from benchmarks.make_people import make_people
from tests.matching.people.tables import build_table, generate_people, parse_table

CASES_DIRECTORY = Path(__file__).with_name("cases")
UNRELATED_ROW_COUNT = 300
NAME = "{first_name},{last_name}"
ADDRESS = "{street}|{short_street},{city},{postcode}"
OFFICE_ADDRESS = "{office_street},{office_city},{office_postcode}"
OTHER_ADDRESS = "{other_street},{other_city},{other_postcode}"
# For each file in CASES_DIRECTORY, the row templates of its unrelated rows. `|` separates a cell's alternatives.
ROW_TEMPLATES = {
    "colleagues": [f"{{account_id}},{NAME},{{work_email}},{{office_phone}},{OFFICE_ADDRESS}"],
    "couples": [f"{{name}}|{{title}} {{name}}|{{title}} {{name}}|{{couple}},{ADDRESS},{{home_phone}}"],
    "credentials": [f"{{name}}|{{name}}|{{name}}|{{name}} CPA|Dr. {{name}},{ADDRESS}"],
    "dummy_values": [f"{NAME},{{dob}}|{{dob}}|1980-01-01,{{phone}}|{{phone}}|212-555-0100,{{email}}"],
    "email_for_a_name": ["{name}|{name}|{name}|{name}|{first_name}|{email}|,{email},{company}||"],
    "family_email": [f"{NAME},{{home_email}}|{{email}},{{home_phone}},{ADDRESS}"],
    "firm_and_staff": [f"{{name}},False,{{company}},{{tax_id}},{OFFICE_ADDRESS},{{office_phone}},{{work_email}}"],
    "first_name_and_provider.left": [f"{NAME},{{email}},{{street}},{{city}}"],
    "first_name_and_provider.right": [f"{{email}},{NAME}"] * 4 + ["{email},,"],
    "flag_spellings": [f"{NAME},{{email}},{{phone}},0|1|true|false"],
    "homophones": ["{han_name},{dob},{sex},上海|北京|广州|深圳|成都|杭州|武汉|南京"],
    "merged_values": [
        f"{NAME},{{email}},{ADDRESS},{other_address},{coordinates},gala|volunteer;board|board|,{{amount}}|"
        for other_address in (OTHER_ADDRESS, ",,", ",,")
        for coordinates in ("{latitude},{longitude}", ",")
    ],
    "misaligned.left": [
        f"{NAME},{{work_email}},{{email}}||,{OFFICE_ADDRESS},{other_address},true|false|false"
        for other_address in (ADDRESS, ",,", ",,")
    ],
    "misaligned.right": [f"{NAME},{{email}},yes|no,{{street}},Apt {{unit}}B|,{{city}},{{postcode}},no"],
    "opt_outs": [f"{NAME},{{email}},{{phone}}|,{ADDRESS},0|0|1,FALSE|FALSE|FALSE|TRUE,subscribed|unsubscribed"],
    "patronymics": ["{russian_name},{russian_address},+7 {russian_phone}|+7 {russian_phone}|8 {russian_phone}"],
    "rough_birth_dates": [f"{NAME},{{sex}},{{dob}}|{{dob}}|{{dob}}|{{dob:.7}}|{{dob:.4}}|{{dob:.4}}-01-01,{{city}}"],
    "several_in_a_cell": [
        "{name},{email}|{email} ::: {work_email}|{email}; {work_email}|,"
        "{phone}|{phone} ::: {home_phone}|{phone} / {home_phone}|{phone} ext. {unit}|"
    ],
    "sibling_columns": [f"{NAME},{{home_phone}}|,{{phone}}|,{{email}}|,{{work_email}}||,{{city}}|{{city}}|"],
    "two_emails": [f"{NAME},{{work_email}},{{email}}||,{{office_phone}},{{phone}}|,{{company}}"],
}
CASE_NAMES = sorted({path.name.split(".")[0] for path in CASES_DIRECTORY.glob("*.csv")})
HAN_NAME_PARTS = [
    "王张刘陈杨黄赵吴周徐孙马朱胡郭何林高罗郑",
    ["", *"志建文晓海春国小"],
    "伟芳娜敏静强磊军洋勇艳杰娟涛明超霞平",
]
RUSSIAN_NAME_PARTS = [
    "Иванов Смирнов Кузнецов Попов Соколов Лебедев Козлов Новиков Морозов Волков Зайцев Павлов Голубев Орлов "
    "Богданов Воробьёв Беляев Тарасов Белов Комаров Киселёв Макаров Ковалёв Гусев Титов Кузьмин Баранов Куликов",
    "Иван Сергей Андрей Дмитрий Алексей Максим Павел Юрий Олег Роман Анна Ольга Елена Ирина Мария Татьяна Нина Вера",
    "Иванов Петров Сергеев Андреев Павлов Викторов Борисов Николаев Михайлов Юрьев",
]
RUSSIAN_STREETS = ["Лесная", "Садовая", "Школьная", "Новая", "Полевая", "Речная", "Мира", "Заводская", "Южная"]


def generate_style_values(person, rng):
    """Return the template values that `generate_people` does not provide."""
    family_name, given_name, patronymic = (rng.choice(part.split()) for part in RUSSIAN_NAME_PARTS)
    is_female = given_name.endswith(("а", "я"))
    return {
        "title": "Mr." if person["sex"] == "M" else rng.choice(["Mrs.", "Ms."]),
        "couple": f"{rng.choice(['Mr. & Mrs.', 'Edith and', 'Conrad &'])} {person['name']}",
        "han_name": "".join(rng.choice(part) for part in HAN_NAME_PARTS),
        "russian_name": f"{family_name}{'а' * is_female} {given_name} {patronymic}{'на' if is_female else 'ич'}",
        "russian_address": f"ул. {rng.choice(RUSSIAN_STREETS)}, д. {rng.randrange(1, 90)}, кв. {rng.randrange(1, 99)}",
        "russian_phone": f"9{rng.randrange(10, 30)} {person['phone'][4:10]}-{person['phone'][10:]}",
        "latitude": f"{rng.uniform(26, 48):.4f}",
        "longitude": f"{rng.uniform(-122, -72):.4f}",
        "amount": f"{rng.randrange(1, 200) * 5}.00",
        "unit": rng.randrange(1, 40),
    }


def add_unrelated_rows(table, row_templates, seed=1, row_count=UNRELATED_ROW_COUNT):
    rng, rows = random.Random(seed), []
    for index, person in enumerate(generate_people(row_count, seed, excluded_text=table.write_csv())):
        values, record_id = person | generate_style_values(person, rng), f"u{seed}x{index}"
        cells = [rng.choice(cell.split("|")).format(**values) for cell in rng.choice(row_templates).split(",")]
        rows.append(dict(zip(table.columns, [record_id, *cells, record_id], strict=True)))
    return pl.concat([table, build_table(rows)]).sample(fraction=1, shuffle=True, seed=seed)


class Resolution:
    """The result of `dedupe` on labelled tables."""

    def __init__(self, *tables):
        result = linkr_dagster.dedupe([table.drop("entity") for table in tables], id="id")
        self.records = {row["id"]: row for table in tables for row in table.iter_rows(named=True)}
        self.entity_ids = dict(result.clusters["id", "entity_id"].iter_rows())
        self.review_pairs = {frozenset(pair) for pair in result.review["left_entity_id", "right_entity_id"].rows()}

    def get_status(self, left_id, right_id):
        entity_ids = frozenset((self.entity_ids[left_id], self.entity_ids[right_id]))
        if len(entity_ids) == 1:
            return "merged"
        return "review" if entity_ids in self.review_pairs else "separate"

    def assert_no_errors(self):
        errors = []
        for left, right in itertools.combinations(self.records.values(), 2):
            is_match = left["entity"] == right["entity"]
            if self.get_status(left["id"], right["id"]) == ("separate" if is_match else "merged"):
                kind = "missed pair" if is_match else "false merge"
                errors.append(f"{kind}: {list(left.values())} and {list(right.values())}")
        if errors:
            pytest.fail("\n".join(errors))


in_both_sizes = pytest.mark.parametrize("has_unrelated_rows", [False, True], ids=["alone", "among_unrelated_rows"])


@in_both_sizes
@pytest.mark.parametrize("case_name", CASE_NAMES)
def test_case_has_no_false_merge_and_no_missed_pair(case_name, has_unrelated_rows):
    tables = []
    for seed, path in enumerate(sorted(CASES_DIRECTORY.glob(f"{case_name}.*")), 1):
        table = pl.read_csv(path, infer_schema=False)
        tables.append(add_unrelated_rows(table, ROW_TEMPLATES[path.stem], seed) if has_unrelated_rows else table)
    Resolution(*tables).assert_no_errors()


def resolve_household_rows(text, has_unrelated_rows):
    table = parse_table(f"id,first_name,last_name,dob,street,city,postcode,phone,email,entity{text}")
    row_template = f"{NAME},{{dob}},{ADDRESS},{{home_phone}},{{email}}|"
    return Resolution(add_unrelated_rows(table, [row_template]) if has_unrelated_rows else table)


@in_both_sizes
def test_twins_with_similar_names_stay_separate_and_a_misspelling_merges(has_unrelated_rows):
    rows = """
        dean,Dean,Halloran,1994-03-18,41 Canal Street,Dayton,45402,937-555-2210,,a
        sean,Sean,Halloran,1994-03-18,41 Canal Street,Dayton,45402,937-555-2210,,b
        correct,Steven,Pruitt,1971-11-26,902 Depot Road,Tulsa,74104,918-555-8841,,c
        misspelled,Stevwn,Pruitt,1971-11-26,902 Depot Road,Tulsa,74104,918-555-8841,,c
    """
    resolution = resolve_household_rows(rows, has_unrelated_rows)
    resolution.assert_no_errors()
    assert resolution.get_status("correct", "misspelled") == "merged"


@in_both_sizes
def test_a_record_that_fits_both_twins_does_not_merge_them(has_unrelated_rows):
    rows = """
        jack,Jack,Halloran,1994-03-18,41 Canal Street,Dayton,45402,937-555-2210,jackh94@gmail.com,a
        julia,Julia,Halloran,1994-03-18,41 Canal Street,Dayton,45402,937-555-2210,jules.h@aol.com,b
        initial,J,Halloran,1994-03-18,41 Canal Street,Dayton,45402,937-555-2210,,a
        nora,Nora,Pruitt,1988-11-26,902 Depot Road,Tulsa,74104,918-555-8841,,c
        edith,Edith,Pruitt,1988-11-26,902 Depot Road,Tulsa,74104,918-555-8841,,d
        unnamed,,Pruitt,1988-11-26,902 Depot Road,Tulsa,74104,918-555-8841,,c
    """
    resolution = resolve_household_rows(rows, has_unrelated_rows)
    for left_twin, right_twin, vague_record in [("jack", "julia", "initial"), ("nora", "edith", "unnamed")]:
        assert resolution.get_status(left_twin, right_twin) != "merged"
        assert {resolution.get_status(twin, vague_record) for twin in (left_twin, right_twin)} != {"separate"}


def test_a_given_name_and_an_employer_do_not_merge_colleagues():
    table = parse_table("""
        id,Name,Email,Company,entity
        1,John,john2667@yahoo.com,Morello Labs LLC,a
        2,John Malley,jmalley8264@gmail.com,Morello Labs LLC,b
    """)
    Resolution(add_unrelated_rows(table, ROW_TEMPLATES["email_for_a_name"])).assert_no_errors()


# In each pair, no attribute but the name is present in both records.
NAME_ONLY_PAIRS = """
    id,first_name,last_name,dob,sex,street,city,postcode,email,phone,entity
    common1,James,Smith,,,,,,bluejay41@example.org,,a
    common2,James,Smith,,,,,,,303-771-2045,b
    rare1,Leopold,Trimbleby,,,,,,quarry77@example.net,,c
    rare2,Leopold,Trimbleby,,,,,,,617-402-7731,c
"""


@pytest.fixture(scope="module")
def large_resolution():
    """In a generated table, records with one rare name nearly always are one person, and James Smiths are several."""
    people = make_people(5000, seed=3).cast(pl.String)
    namesakes = build_table(generate_people(8, seed=4)).with_columns(
        id=pl.format("namesake{}", pl.int_range(pl.len())), first_name=pl.lit("James"), last_name=pl.lit("Smith")
    )
    namesakes = namesakes.with_columns(entity="id", sex=pl.lit("M")).gather_every(2).select(people.columns)
    return Resolution(pl.concat([people, namesakes, parse_table(NAME_ONLY_PAIRS)]))


def test_a_shared_name_alone_goes_to_review_in_a_small_table():
    resolution = Resolution(pl.concat([make_people(8, duplicates=0).cast(pl.String), parse_table(NAME_ONLY_PAIRS)]))
    statuses = [resolution.get_status(f"{kind}1", f"{kind}2") for kind in ("common", "rare")]
    assert statuses == ["review", "review"]


def test_a_shared_common_name_alone_goes_to_review_in_a_large_table(large_resolution):
    assert large_resolution.get_status("common1", "common2") == "review"


def test_a_shared_rare_name_merges_where_namesakes_are_rare(large_resolution):
    assert large_resolution.get_status("rare1", "rare2") == "merged"
