"""Write the invented customer files of the example workspace.

python -m benchmarks.make_example inbox
"""

import itertools
import sys
from pathlib import Path

import polars as pl

from benchmarks.make_people import COLUMNS, Population

ROW_COUNT = 4000
BILLING_HEADERS = {
    "last_name": "Surname",
    "first_name": "Forename",
    "street": "Address",
    "city": "Town",
    "postcode": "ZIP",
    "phone": "Tel",
    "email": "E-mail",
    "dob": "Date of Birth",
}


def main(inbox: Path) -> None:
    population = Population(ROW_COUNT, seed=7, noise=1.0)
    rows = [values for _, values in itertools.islice(population.iter_records(), ROW_COUNT)]
    population.rng.shuffle(rows)
    people = pl.DataFrame(rows, COLUMNS, orient="row").select(pl.all().replace("", None))
    row_number = pl.int_range(1, pl.len() + 1).cast(pl.String)
    crm = people.head(2400).select(("C" + row_number.str.zfill(5)).alias("customer_id"), pl.all())
    billing = people.slice(2400).select(row_number.str.zfill(7).alias("Account No"), *BILLING_HEADERS)
    crm.write_csv(inbox / "crm" / "customers.csv")
    billing.rename(BILLING_HEADERS).write_csv(inbox / "billing" / "accounts.csv", separator=";")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
