"""Seeded generators of labelled tables of people. The column `entity` holds each record's true entity."""

import csv
import io
from collections.abc import Iterable

import polars as pl

from benchmarks.make_people import SUFFIXES, Population

MAIL_PROVIDERS = ["gmail.com", "outlook.com", "yahoo.com", "aol.com"]


def parse_table(text: str) -> pl.DataFrame:
    """Parse indented CSV text into string columns, with null for an empty cell."""
    return build_table(csv.DictReader(io.StringIO("\n".join(line.strip() for line in text.strip().splitlines()))))


def build_table(rows: Iterable[dict[str, str]]) -> pl.DataFrame:
    return pl.DataFrame(list(rows), infer_schema_length=None).select(pl.all().cast(pl.String).replace("", None))


def generate_company(population: Population) -> dict[str, str]:
    rng, stem = population.rng, population.sample_surname()
    trade = rng.choice(["Labs", "Logistics", "Systems", "Capital", "Media", "Foods"])
    return {
        "company": f"{stem} {trade} {rng.choice(['Inc.', 'LLC', 'GmbH'])}",
        "domain": f"{stem}{trade}.example".lower(),
        "account_id": f"0015g00000{rng.getrandbits(20):05X}AAB",
        "tax_id": f"{rng.randrange(10, 99)}-{rng.randrange(10**7):07}",
        "office_phone": population.generate_phone(),
        **{f"office_{part}": value for part, value in population.generate_address().items()},
    }


def generate_people(count: int, seed: int, excluded_text: str = "") -> list[dict[str, str]]:
    """Return `count` people with distinct full names, whose family names do not occur in `excluded_text`.

    Consecutive people form households, and each has one of `count // 3` employers.
    """
    population = Population(count, seed, noise=0)
    rng, people = population.rng, {}
    companies = [generate_company(population) for _ in range(count // 3)]
    while len(people) < count:
        members = population.generate_household()
        home = {
            "home_phone": population.generate_phone(),
            "home_email": f"{members[0]['last_name'].lower()}.fam{rng.randrange(99)}@{rng.choice(MAIL_PROVIDERS)}",
        }
        # Two people with one given name and one address would be indistinguishable from a change of family name.
        for member in {member["first_name"]: member for member in members}.values():
            given_name, family_name = member["first_name"], member["last_name"]
            if family_name in excluded_text:
                continue
            company = rng.choice(companies)
            street_name, street_type = member["street"].rsplit(" ", 1)
            people[given_name, family_name] = {
                **member,
                **home,
                **company,
                **{f"other_{part}": value for part, value in population.generate_address().items()},
                "name": f"{given_name} {family_name}",
                "short_street": f"{street_name} {SUFFIXES[street_type]}",
                "email": f"{member['email'].split('@')[0]}@{rng.choice(MAIL_PROVIDERS)}",
                "work_email": f"{given_name}.{family_name}@{company['domain']}".lower(),
                "phone": population.generate_phone(),
            }
    return list(people.values())[:count]


def generate_crm_export(person_count: int, seed: int) -> dict[str, pl.DataFrame]:
    """Return the sources `crm` and `shop`, which have different headers and duplicates within and between them."""
    population = Population(person_count, seed + 1, noise=1)
    rng, rows = population.rng, {"crm": [], "shop": []}

    def sample_value(value, probability):
        return value if rng.random() < probability else ""

    def add_typo(text):
        return population.add_typo(text) if rng.random() < 0.05 else text

    def create_crm_row(person):
        emails = rng.sample([person["email"], person["work_email"]], 2)
        return {
            "FirstName": add_typo(person["first_name"]),
            "LastName": add_typo(person["last_name"]),
            "Birthdate": sample_value(person["dob"][: rng.choice([4, 7, 10, 10, 10])], 0.7),
            "Email": sample_value(emails[0], 0.8),
            "Secondary_Email__c": sample_value(emails[1], 0.3),
            "Phone": sample_value(person["office_phone"], 0.6),
            "MobilePhone": sample_value(rng.choice(["", "+1 "]) + person["phone"], 0.6),
            "HomePhone": sample_value(person["home_phone"], 0.3),
            "Company": sample_value(person["company"], 0.9),
            "MailingStreet": person["office_street"],
            "MailingCity": person["office_city"],
            "MailingPostalCode": person["office_postcode"],
            **dict.fromkeys(["OtherStreet", "OtherCity", "OtherPostalCode"], ""),
        } | (
            {"OtherStreet": person["street"], "OtherCity": person["city"], "OtherPostalCode": person["postcode"]}
            if rng.random() < 0.5
            else {}
        )

    def create_shop_row(person):
        emails = rng.sample([person["email"], person["work_email"]], rng.choice([1, 1, 2]))
        phones = rng.sample([person["phone"], person["home_phone"]], rng.choice([0, 1, 1, 2]))
        return {
            "First Name": sample_value(add_typo(person["first_name"]), 0.97),
            "Last Name": add_typo(person["last_name"]),
            "Date of Birth": sample_value(person["dob"][: rng.choice([7, 10, 10])], 0.4),
            "E-mail": "; ".join(emails),
            "Telephone": " / ".join(phones),
            "Address1": person[rng.choice(["street", "short_street"])],
            "City": person["city"],
            "Zip": person["postcode"],
        }

    for entity, person in enumerate(generate_people(person_count, seed)):
        for _ in range(rng.choices([1, 2, 3], [55, 35, 10])[0]):
            source, create_row = rng.choice([("crm", create_crm_row), ("shop", create_shop_row)])
            record_id = f"{source}{rng.getrandbits(40):010x}"
            rows[source].append({"id": record_id, **create_row(person), "entity": str(entity)})
    return {source: build_table(rng.sample(source_rows, len(source_rows))) for source, source_rows in rows.items()}
