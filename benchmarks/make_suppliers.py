"""Write a synthetic supplier table with known duplicates, at any size.

    python -m benchmarks.make_suppliers OUT_DIR --rows 1000000 --seed 1

OUT_DIR gets records.csv and truth.csv. An entity is a legal person. It may be listed at several branches, while
the companies of a group, the outlets of a franchise and the tenants of an office block are different entities.
"""

import argparse
import itertools
import string
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.make_people import SUFFIXES, Population

Organisation = dict[str, str]

COLUMNS = ["name", "street", "city", "postcode", "tax_id", "phone", "website", "category"]
TRADES = """Plumbing Logistics Engineering Foods Printing Consulting Electric Motors Steel Software Packaging
    Dental Roofing Textiles Chemicals Medical Freight Catering Security Plastics Timber Optics Marine Energy Tooling
    Media Glass Paper Cleaning Staffing Hydraulics Controls Coatings Instruments""".split()  # noqa: SIM905
ENDINGS = {"Services": "Svcs", "International": "Intl", "Manufacturing": "Mfg", "Group": "Grp", "Supply": "Sup."}
PREFIXES = ["Northern", "United", "Pacific", "First", "Advanced", "Global", "Premier", "Metro", "Allied", "Central"]
SYLLABLES = [
    "ar",
    "bel",
    "cor",
    "dyn",
    "ex",
    "fin",
    "gen",
    "hex",
    "ion",
    "lum",
    "mar",
    "nov",
    "op",
    "pra",
    "quin",
    "ra",
    "sol",
    "tek",
    "um",
    "ver",
    "wex",
    "zen",
]
LEGAL_FORMS = [
    ["Inc", "Inc.", "Incorporated"],
    ["LLC", "L.L.C."],
    ["Ltd", "Limited"],
    ["Corp", "Corporation"],
    ["& Co"],
    ["GmbH"],
]
NULL_RATES = {
    "street": 0.08,
    "city": 0.04,
    "postcode": 0.08,
    "tax_id": 0.45,
    "phone": 0.3,
    "website": 0.55,
    "category": 0.2,
}


class SupplierPopulation:
    def __init__(self, rows: int, seed: int, duplicates: float = 0.35) -> None:
        self.population = Population(rows, seed, 1.0)
        self.rng, self.duplicates = self.population.rng, duplicates
        self.office_addresses = [self.population.generate_address() for _ in range(1 + rows // 200)]

    def generate_brand(self) -> list[str]:
        rng, surname = self.rng, self.population.sample_surname
        random_fraction = rng.random()
        if random_fraction < 0.25:
            return ["".join(rng.choices(SYLLABLES, k=rng.randint(2, 4))).title()]
        if random_fraction < 0.45:
            return [surname(), "&", surname()]
        return [rng.choice(PREFIXES), surname()] if random_fraction < 0.6 else [surname()]

    def generate_organisation(self, brand: list[str], **shared: str) -> Organisation:
        rng = self.rng
        trade = rng.choice(TRADES)
        words = [*brand, trade, *([rng.choice(list(ENDINGS))] if rng.random() < 0.35 else [])]
        host = "".join(word for word in words[:3] if word != "&").lower() + rng.choice(["", "", str(rng.randrange(99))])
        return {
            "name": " ".join(words),
            "form": str(rng.randrange(len(LEGAL_FORMS))),
            **(rng.choice(self.office_addresses) if rng.random() < 0.08 else self.population.generate_address()),
            "tax_id": f"{rng.randrange(10, 99)}-{rng.randrange(10**7):07}",
            "phone": self.population.generate_phone(),
            "website": f"{host}.example",
            "category": trade,
        } | shared

    def iter_organisations(self) -> Iterator[Organisation]:
        rng = self.rng
        while True:
            yield (first := self.generate_organisation(brand := self.generate_brand()))
            if (random_fraction := rng.random()) < 0.03:
                shared = ["street", "city", "postcode", *rng.sample(["phone", "website"], rng.randint(0, 2))]
                for _ in range(rng.randint(1, 3)):
                    yield self.generate_organisation(brand, **{name: first[name] for name in shared})
            elif random_fraction < 0.035:
                for _ in range(rng.randint(2, 8)):
                    yield self.generate_organisation(
                        brand, **{name: first[name] for name in ("name", "website", "category")}
                    )

    def add_typo(self, text: str) -> str:
        index = self.rng.randrange(len(text) - 1)
        replacement = self.rng.choice(string.digits if text[index].isdigit() else string.ascii_lowercase)
        return self.rng.choice(
            [
                text[:index] + end
                for end in (
                    text[index + 1 :],
                    replacement + text[index + 1 :],
                    text[index + 1] + text[index] + text[index + 2 :],
                )
            ]
        )

    def corrupt_name(self, organisation: Organisation) -> str:
        rng, words = self.rng, organisation["name"].split()
        if (random_fraction := rng.random()) < 0.04 and len(words) > 2:
            words = ["".join(word[0] for word in words if word != "&")]
        elif random_fraction < 0.09:
            words = [*words[1:], words[0]]
        elif random_fraction < 0.17:
            words = words[:-1]
        words = [(ENDINGS | {"&": "and"}).get(word, word) if rng.random() < 0.4 else word for word in words]
        name = " ".join(words)
        name = self.add_typo(name) if rng.random() < 0.12 and len(name) > 4 else name
        form = rng.choice(["", *(rng.choice([" ", ", "]) + form for form in LEGAL_FORMS[int(organisation["form"])])])
        return ("The " if rng.random() < 0.03 else "") + name + form

    def corrupt_record(self, organisation: Organisation) -> list[str]:
        rng = self.rng
        row = organisation | {"name": self.corrupt_name(organisation)}
        number, *rest = row["street"].split()
        row["street"] = " ".join([number, *(SUFFIXES.get(word, word) if rng.random() < 0.5 else word for word in rest)])
        row["street"] += f", Suite {rng.randrange(1, 400)}" if rng.random() < 0.06 else ""
        row["phone"] = self.population.generate_phone() if rng.random() < 0.15 else row["phone"]
        row["website"] = rng.choice(["", "www.", "https://www.", "http://"]) + row["website"]
        for name, rate in (("street", 0.07), ("city", 0.03), ("phone", 0.03), ("tax_id", 0.02)):
            row[name] = self.add_typo(row[name]) if rng.random() < rate else row[name]
        row["tax_id"] = "99-9999999" if rng.random() < 0.01 else row["tax_id"].replace("-", rng.choice(["-", ""]))
        values = ["" if rng.random() < NULL_RATES.get(name, 0) else row[name] for name in COLUMNS]
        return [value.upper() for value in values] if rng.random() < 0.15 else values

    def iter_records(self) -> Iterator[list[str]]:
        for entity, organisation in enumerate(self.iter_organisations()):
            yield [str(entity), *self.corrupt_record(organisation)]
            while self.rng.random() < self.duplicates:
                branch = (
                    {**self.population.generate_address(), "phone": self.population.generate_phone()}
                    if self.rng.random() < 0.1
                    else {}
                )
                yield [str(entity), *self.corrupt_record(organisation | branch)]


def make_suppliers(rows: int, seed: int = 1, duplicates: float = 0.35) -> pl.DataFrame:
    """Return a shuffled table of suppliers with `id`, the true `entity` and the data columns."""
    population = SupplierPopulation(rows, seed, duplicates)
    records = list(itertools.islice(population.iter_records(), rows))
    population.rng.shuffle(records)
    table = pl.DataFrame(records, ["entity", *COLUMNS], orient="row").select(pl.all().replace("", None))
    return table.select(pl.format("s{}", pl.int_range(pl.len())).alias("id"), pl.all())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    table = make_suppliers(args.rows, args.seed)
    args.out.mkdir(parents=True, exist_ok=True)
    table.drop("entity").write_csv(args.out / "records.csv")
    table["id", "entity"].write_csv(args.out / "truth.csv")


if __name__ == "__main__":
    main()
