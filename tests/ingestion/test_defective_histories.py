"""A seeded property test that mixes defective files into ordinary histories."""

import random
from datetime import datetime, timedelta

import polars as pl
import pytest

from linkr_dagster.ingestion.holds import withdraw_batch
from linkr_dagster.planning.status import list_batch_states
from tests.ingestion.histories import generate_name, generate_person, read_current_rows, stage_file

COLUMNS = ["id", "first_name", "last_name", "email", "phone", "balance", "at", "city"]
HELD_DEFECTS = {
    "blank": lambda rows: rows.with_columns(email=None),
    "placeholder": lambda rows: rows.with_columns(phone=pl.lit("N/A")),
    "zeros": lambda rows: rows.with_columns(pl.col("id").str.strip_chars_start("0")),
    "case": lambda rows: rows.with_columns(pl.col("id").str.to_uppercase()),
    "shift": lambda rows: rows.with_columns(pl.col("id").shift(1, fill_value=pl.col("id").last())),
}
EVENTS = [
    *HELD_DEFECTS,
    "copy",
    "withdrawn_copy",
    "total",
    "truncation",
    "future",
    "ambiguous_number",
    *["ordinary"] * 3,
]


class History:
    """Simulates an exporting system. `expected` has the latest good values of each record."""

    def __init__(self, workspace, seed):
        self.workspace, self.rng = workspace, random.Random(seed)
        self.is_snapshot, self.has_changed_at = seed % 2 == 0, seed % 4 >= 2
        self.time, self.next_number = datetime(2020, 1, 13), 1
        self.expected, self.held_files = {}, set()
        workspace.write_source(
            "crm",
            key="id",
            mode="snapshot" if self.is_snapshot else "append",
            columns=[{"name": name, "type": "decimal"} if name == "balance" else name for name in COLUMNS],
            **({"changed_at": "at"} if self.has_changed_at else {}),
        )
        self.first_rows = self.build_frame([self.create_person() for _ in range(self.rng.choice([12, 60]))])
        self.stage_good_file(self.first_rows)

    def create_person(self):
        person = generate_person(self.rng, self.next_number)
        self.next_number += 1
        return person | {"id": f"{person['id']}x", "balance": "1.250,00", "at": f"{self.time:%d/%m/%Y}"}

    def build_frame(self, people):
        return pl.DataFrame(people)[COLUMNS]

    def export_changes(self):
        """Return the next ordinary file. Its last row has a known key and an unchanged city."""
        self.time += timedelta(days=self.rng.randint(1, 20))
        keys = self.rng.sample(sorted(self.expected), 6)
        updates = {"at": f"{self.time:%d/%m/%Y}", "balance": f"{self.rng.randint(1, 9)}.500,00"}
        changed = [self.expected[key] | updates | {"last_name": generate_name(self.rng)} for key in keys[1:]]
        unchanged = [person for key, person in self.expected.items() if self.is_snapshot and key not in keys]
        return self.build_frame([self.create_person(), *unchanged, *changed])

    def stage_good_file(self, rows, text=None, *, is_complete=True):
        stage_file(self.workspace, text or rows)
        retained = {} if self.is_snapshot and is_complete else self.expected
        self.expected = retained | {person["id"]: person for person in rows.to_dicts()}

    def stage_held_file(self, rows):
        name = f"held_{len(self.held_files)}.csv"
        stage_file(self.workspace, rows, name)
        self.held_files.add(name)

    def apply_event(self, event):
        rows = self.export_changes()
        if event in HELD_DEFECTS:
            self.stage_held_file(HELD_DEFECTS[event](rows))
        elif event == "copy":
            self.stage_good_file(rows)
            # With `changed_at`, the copy may be harmless, so only its lack of effect is asserted.
            stage_file(self.workspace, self.first_rows.reverse(), f"copy_{self.next_number}.csv")
        elif event == "withdrawn_copy":
            self.stage_held_file(rows)
            withdraw_batch(self.workspace.store, self.workspace.store.batches.list_batches()[-1].id)
            self.stage_held_file(rows.reverse())
        elif event == "total":
            self.stage_good_file(rows, f"{rows.write_csv()}{self.rng.choice(['Total,', ',Total'])},,,,9,,\n")
        elif event == "truncation":
            self.stage_good_file(rows.head(-1), rows.write_csv()[: -self.rng.randint(2, 5)], is_complete=False)
        elif event == "future":
            self.stage_good_file(rows.with_columns(at=pl.lit("13/01/2999")))
        elif event == "ambiguous_number":
            self.stage_good_file(rows, rows.with_columns(pl.col("balance").str.strip_suffix(",00")).write_csv())
        else:
            self.stage_good_file(rows)


@pytest.mark.parametrize("seed", range(4))
def test_every_record_is_current_or_visibly_held(workspace, seed):
    history = History(workspace, seed)
    for event in history.rng.sample(EVENTS, len(EVENTS)):
        history.apply_event(event)
        expected = history.build_frame(list(history.expected.values())).sort("id")
        expected = expected.with_columns(pl.col("balance").str.replace_many([".", ","], ["", "."]).cast(pl.Float64))
        assert read_current_rows(workspace)[COLUMNS].cast({"balance": pl.Float64}).rows() == expected.rows(), event
    held_files = {batch.file for batch, state in list_batch_states(workspace.store) if state.is_releasable}
    assert {name for name in held_files if not name.startswith("copy")} == history.held_files
