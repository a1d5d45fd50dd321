"""Generated records, and helpers that stage files without running a matcher."""

import random
import string

import polars as pl

from linkr_dagster.config.schemas import KEY
from linkr_dagster.ingestion.replay import replay_batches

CITIES = ["Brae Hill", "Quillon", "Tarnmouth", "Oskby", "Maasford"]


def generate_name(rng):
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(4)).title()


def generate_person(rng, number):
    given_name, family_name = generate_name(rng), generate_name(rng)
    return {
        "id": f"{number:06}",
        "first_name": given_name,
        "last_name": family_name,
        "email": f"{given_name}.{family_name}@example.org".lower(),
        "phone": "07" + "".join(rng.choices(string.digits, k=9)),
        "city": rng.choice(CITIES),
    }


def generate_people(row_count, seed=0):
    rng = random.Random(seed)
    return pl.DataFrame([generate_person(rng, number) for number in range(1, row_count + 1)])


def stage_file(workspace, rows, name=None):
    """Stage `rows` as a new file of the source `crm`, and return the reason for which it is held, or None."""
    workspace.add_inbox_file(rows, name=name)
    workspace.stage_inbox()
    batches = workspace.store.batches
    return batches.get_holds().get(batches.list_batches()[-1].id)


def read_current_rows(workspace):
    store = workspace.store
    loads = [batch.loaded for batch in store.batches.list_active_batches(["crm"])]
    return replay_batches(store.batches, store.workspace.get_source("crm"), loads)


def read_current_values(workspace, column):
    return dict(read_current_rows(workspace)[[KEY, column]].iter_rows())


def set_value(rows, row_index, column, value):
    is_selected = pl.int_range(pl.len()) == row_index
    return rows.with_columns(pl.when(is_selected).then(pl.lit(value)).otherwise(column).alias(column))
