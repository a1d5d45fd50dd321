"""Columns about someone or something else do not change the accuracy of matching."""

import polars as pl
import pytest

import linkr_dagster
from benchmarks.make_people import Population, make_people
from linkr_dagster.clustering.evaluation import evaluate_clusters
from tests.matching.people.tables import build_table, generate_people

MAX_F1_CHANGE = 0.005


def assign_by_entity(people, candidates, rng):
    """Return one of `candidates` for each record. A record has its entity's usual one with probability 0.8."""
    usual = {entity: rng.choice(candidates) for entity in people["entity"]}
    return [usual[entity] if rng.random() < 0.8 else rng.choice(candidates) for entity in people["entity"]]


def generate_advisers(people, population):
    advisers = [(person["name"], person["work_email"], person["phone"]) for person in generate_people(60, seed=7)]
    return assign_by_entity(people, advisers, population.rng)


def generate_branches(people, population):
    addresses = [population.generate_address() for _ in range(25)]
    branches = [
        (f"{population.sample_surname()} Plaza", person["street"], person["city"], population.generate_phone())
        for person in addresses
    ]
    return assign_by_entity(people, branches, population.rng)


def generate_import_batches(people, population):
    batches = [(f"IMP-{population.rng.randrange(10**6):06}", population.generate_birth_date(2024)) for _ in range(200)]
    return population.rng.choices(batches, k=len(people))


def generate_emergency_contacts(people, population):
    """A household shares an outside contact, or its members name its first member, who has records in the table."""
    rng, contacts, household_contacts = population.rng, {}, {}
    for person in people.sort("entity", "id").unique("entity", keep="first", maintain_order=True).to_dicts():
        family_name = person["last_name"] or population.sample_surname()
        given_name = population.given_name_samplers[rng.choice("MF")]()
        outsider = (
            f"{given_name} {family_name}",
            population.generate_phone(),
            population.generate_email(given_name, family_name),
        )
        household = (family_name.lower(), person["postcode"])
        contacts[person["entity"]] = household_contacts.get(household, outsider)
        own_details = (f"{person['first_name'] or ''} {family_name}".strip(), person["phone"], person["email"])
        household_contacts.setdefault(household, rng.choice([outsider, own_details]))
    return [contacts[entity] if rng.random() < 0.8 else ("", "", "") for entity in people["entity"]]


COLUMN_GROUPS = {
    "adviser": (generate_advisers, ["Adviser Name", "Adviser Email", "Adviser Phone"]),
    "branch": (generate_branches, ["Branch Name", "Branch Street", "Branch City", "Branch Phone"]),
    "import_batch": (generate_import_batches, ["Import Batch ID", "Import Date"]),
    "emergency_contact": (
        generate_emergency_contacts,
        ["Emergency Contact Name", "Emergency Contact Phone", "Emergency Contact Email"],
    ),
}


def measure_f1(table):
    clusters = linkr_dagster.dedupe(table.drop("entity"), id="id").clusters
    return evaluate_clusters(clusters["entity_id"], table["entity"]).pairwise.f1


@pytest.fixture(scope="module")
def labelled_people():
    return make_people(5000, seed=5)


@pytest.fixture(scope="module")
def baseline_f1(labelled_people):
    return measure_f1(labelled_people)


@pytest.mark.parametrize("header_style", ["english", "opaque"])
@pytest.mark.parametrize("group_name", COLUMN_GROUPS)
def test_unrelated_columns_do_not_change_f1(labelled_people, baseline_f1, group_name, header_style):
    generate_rows, headers = COLUMN_GROUPS[group_name]
    if header_style == "opaque":
        headers = [f"ZZQ{index:02}" for index in range(len(headers))]
    rows = generate_rows(labelled_people, Population(len(labelled_people), seed=6, noise=0))
    columns = build_table(dict(zip(headers, row, strict=True)) for row in rows)
    assert baseline_f1 > 0.97
    assert measure_f1(pl.concat([labelled_people, columns], how="horizontal")) == pytest.approx(
        baseline_f1, abs=MAX_F1_CHANGE
    )
