"""Tables that stack people and organisations, or people and works."""

import polars as pl
import pytest

import linkr_dagster
from benchmarks.make_suppliers import make_suppliers
from linkr_dagster.clustering.evaluation import evaluate_clusters
from linkr_dagster.matching.registry import SCORING_VERSIONS, choose_scorer, dump_model, is_outdated
from linkr_dagster.standardize.fields import infer_fields

ROW_COUNT = 300


@pytest.fixture(scope="module")
def people_and_suppliers(customers):
    people = customers.sort("truth").head(ROW_COUNT).drop("truth")
    suppliers = make_suppliers(ROW_COUNT, seed=2).drop("entity").with_columns(id=pl.format("s{}", "id"))
    return people, suppliers


def resolve_entities(table, **options):
    return linkr_dagster.dedupe(table, "id", **options).clusters["entity_id"]


def test_each_kind_is_matched_as_if_it_were_alone(people_and_suppliers, tmp_path):
    people, suppliers = people_and_suppliers
    table = pl.concat([people, suppliers.rename({"name": "company"})], how="diagonal")
    result = linkr_dagster.dedupe(table, "id")
    entity_ids = result.clusters["entity_id"]
    assert evaluate_clusters(entity_ids.head(ROW_COUNT), resolve_entities(people)).pairwise.f1 > 0.99
    assert evaluate_clusters(entity_ids.tail(ROW_COUNT), resolve_entities(suppliers)).pairwise.f1 > 0.99

    result.write(tmp_path)
    assert "Matched as people and organisations" in (tmp_path / "report.html").read_text()
    assert resolve_entities(table, matcher=tmp_path / "matcher.yaml").equals(entity_ids)


def test_person_never_merges_with_the_company_that_bears_their_name(people_and_suppliers):
    people, suppliers = people_and_suppliers
    people = people.with_columns(name=pl.format("{} {}", "first_name", "last_name")).drop("first_name", "last_name")
    owners = people.drop_nulls(["name", "street", "phone"]).head(20)
    companies = owners.select("name", "street", "city", "postcode", "phone", id=pl.format("c{}", "id"))
    table = pl.concat(
        [
            people.with_columns(kind=pl.lit("Individual")),
            *(organisations.with_columns(kind=pl.lit("Company")) for organisations in (suppliers, companies)),
        ],
        how="diagonal",
    )
    result = linkr_dagster.dedupe(table, "id")
    entity_ids = result.clusters["entity_id"]
    assert not set(entity_ids[:ROW_COUNT]) & set(entity_ids[ROW_COUNT:])

    model = result._outcome.fitted.model
    values, _ = dump_model(model)
    assert values["scoring_version"] == SCORING_VERSIONS["people"] + SCORING_VERSIONS["organisations"]
    assert is_outdated(values | {"scoring_version": values["scoring_version"] - 1})


def test_contacts_without_a_name_are_not_their_employer(people_and_suppliers):
    people, suppliers = people_and_suppliers
    has_name = pl.int_range(pl.len()) % 2 == 0
    contacts = people.with_columns(
        pl.when(has_name).then(pl.col("first_name", "last_name")), company=suppliers["name"] + " Ltd"
    ).drop("dob", "sex")
    assert linkr_dagster.dedupe(contacts, "id")._outcome.fitted.resolved_config.organisation_rows is None


@pytest.mark.parametrize("film_count", [30, 300])
def test_films_among_actors_do_not_get_the_people_scorer(people_and_suppliers, film_count):
    actors = people_and_suppliers[0].select(name=pl.format("{} {}", "first_name", "last_name"), born="dob")
    films = pl.DataFrame({"title": [f"The Long Night, Part {index}" for index in range(film_count)]})
    table = pl.concat([actors, films], how="diagonal")
    assert choose_scorer(table, infer_fields(table, {}), {}) == "text"
