import numpy as np
import polars as pl
import pytest

from benchmarks.make_people import make_people
from linkr_dagster.matching.people.inference.recognition import is_people_table
from linkr_dagster.standardize.fields import infer_fields

PEOPLE = (
    make_people(300).drop("id", "entity").with_columns(name=pl.concat_str("first_name", "last_name", separator=" "))
)
RANDOM = np.random.default_rng(0)


def sample_phrases(*choices):
    return pl.Series([" ".join(RANDOM.choice(choice.split()) for choice in choices) for _ in range(len(PEOPLE))])


WORDS = "Blue Silent Golden Broken Winter Paper Ocean Velvet Hollow Neon Distant Crimson Iron Summer Glass Wild"
FIRMS = sample_phrases(WORDS, WORDS, "Ltd GmbH Logistics Foods Inc")
WORKS = sample_phrases(WORDS, WORDS, "Dream Heart Sky Night Song")
TABLES = {
    "people": (True, PEOPLE.drop("name")),
    "names alone": (True, PEOPLE.select("name")),
    "two unlisted names": (True, pl.DataFrame({"name": ["Joren Maas", "Joren Mass"]})),
    "cyrillic": (True, pl.DataFrame({"имя": ["Иван Петров", "Ольга Седова"], "город": ["Тверь", "Омск"]})),
    "chinese": (True, pl.DataFrame({"姓名": ["王伟", "张秀英"], "电话": ["13800138000", "13900139000"]})),
    "contacts with employers": (True, PEOPLE.select("name", "email", company=FIRMS)),
    "people or firms": (
        True,
        pl.concat([PEOPLE.select("name", "street"), PEOPLE.select("street", firm=FIRMS)], how="diagonal"),
    ),
    "suppliers with contacts": (False, PEOPLE.select(supplier=FIRMS, contact="name", street="street", phone="phone")),
    "firms named after people": (
        False,
        PEOPLE.select(pl.col("name") + " " + sample_phrases("Ltd Plumbing LLC"), "street"),
    ),
    "restaurants": (False, PEOPLE.select("street", "phone", name=sample_phrases(WORDS, "Cafe Grill Garden Dragon"))),
    "songs": (False, PEOPLE.select(title=WORKS, artist="name")),
    "citations": (False, PEOPLE.select(title=WORKS, authors=pl.col("name") + ", " + pl.col("name").reverse())),
    "products": (
        False,
        pl.DataFrame({"name": sample_phrases(WORDS, "Kettle Lamp", "X200 B12 4K"), "price": sample_phrases("9.5 12")}),
    ),
}


@pytest.mark.parametrize("headed", [True, False])
@pytest.mark.parametrize("kind", TABLES)
def test_only_tables_of_people_are_recognised(kind, headed):
    expected, table = TABLES[kind]
    if not headed:
        table = table.rename({name: f"c{index}" for index, name in enumerate(table.columns)})
    assert is_people_table(table, infer_fields(table, {}), {}) is expected
