import random

import polars as pl
import pytest

from linkr_dagster.config.connections import Destination, Selection
from linkr_dagster.connectors.databases import Database
from linkr_dagster.errors import LinkrError
from tests.connectors.databases.conftest import DEFAULT_KINDS, DatabaseFixture

DESTINATION = Destination(table="out")
INITIAL_FRAME = pl.DataFrame({"id": ["1", "2"], "name": ["Ann", "Bob"]})


def read_sorted_rows(database: Database, table="out"):
    return sorted(database.read_rows(Selection(table=table)).data.rows())


def test_replace_preserves_views_and_applies_column_changes(db_fixture: DatabaseFixture):
    database = db_fixture.open_database()
    assert database.get_delivery_marker(DESTINATION, "me") is None
    database.replace_table(DESTINATION, INITIAL_FRAME, "me", "1", ["id"])
    db_fixture.execute_sql('create view "over" as select * from "out"')
    database.replace_table(DESTINATION, INITIAL_FRAME.tail(1), "me", "2", ["id"])
    assert read_sorted_rows(database, "over") == [("2", "Bob")]
    wider_frame = INITIAL_FRAME.with_columns(age=5)
    if "sqlite" not in db_fixture.kind:
        with pytest.raises(LinkrError, match="depend"):
            database.replace_table(DESTINATION, wider_frame, "me", "3", ["id"])
        assert (
            read_sorted_rows(database),
            database.get_delivery_marker(DESTINATION, "me"),
            len(database.list_tables()),
        ) == (
            [("2", "Bob")],
            "2",
            2,
        )
    db_fixture.execute_sql('drop view "over"')
    database.replace_table(DESTINATION, wider_frame, "me", "3", ["id"])
    assert read_sorted_rows(database) == [("1", "Ann", "5"), ("2", "Bob", "5")]
    assert (database.get_delivery_marker(DESTINATION, "me"), database.get_delivery_marker(DESTINATION, "you")) == (
        "3",
        None,
    )
    db_fixture.execute_sql('drop table "out"')
    assert database.get_delivery_marker(DESTINATION, "me") is None


def test_only_owned_tables_are_replaced(db_fixture: DatabaseFixture):
    database = db_fixture.open_database()
    database.replace_table(DESTINATION, INITIAL_FRAME, "me", "1")
    db_fixture.execute_sql(
        "create table theirs (id varchar(9), name varchar(9))", "create view seen as select * from theirs"
    )
    database.append_rows(Destination(table="theirs"), INITIAL_FRAME, "you", "1")
    for table, cause in (("out", "not created by LinkR"), ("THEIRS", "not created by LinkR"), ("seen", "is a view")):
        with pytest.raises(LinkrError, match=cause):
            database.replace_table(Destination(table=table), INITIAL_FRAME.head(0), "you", "2")
        with pytest.raises(LinkrError, match=cause):
            database.apply_changes(Destination(table=table), INITIAL_FRAME.head(0), INITIAL_FRAME, ["id"], "you", "2")
        assert read_sorted_rows(database, table) == INITIAL_FRAME.rows()
    db_fixture.execute_sql('drop table "out"', 'create table "out" (precious int)')
    with pytest.raises(LinkrError, match="altered"):
        database.replace_table(DESTINATION, INITIAL_FRAME, "me", "2")


@pytest.mark.parametrize("db_fixture", [*DEFAULT_KINDS, "mariadb"], indirect=True)
def test_changes_match_dictionary_model(db_fixture: DatabaseFixture):
    database, rng, expected = db_fixture.open_database(), random.Random(1), {}
    schema, keys = (
        dict.fromkeys(["source", "id", "value"], pl.String),
        [(source, record_id) for source in "aA" for record_id in ("1", "01", "x")],
    )
    database.replace_table(DESTINATION, pl.DataFrame(schema=schema), "me", "", ["source", "id"])
    for step in map(str, range(8)):
        deleted_keys, upserted_rows = (
            rng.sample(keys, rng.randint(0, 3)),
            [(*key, step) for key in rng.sample(keys, rng.randint(0, 3))],
        )
        deleted = pl.DataFrame(deleted_keys, list(schema)[:2], orient="row")
        database.apply_changes(
            DESTINATION, pl.DataFrame(upserted_rows, schema, orient="row"), deleted, ["source", "id"], "me", step
        )
        expected = {key: row for key, row in expected.items() if key not in deleted_keys} | {
            row[:2]: row for row in upserted_rows
        }
        assert (read_sorted_rows(database), database.get_delivery_marker(DESTINATION, "me")) == (
            sorted(expected.values()),
            step,
        )
    assert database.list_tables() == [("out", "table")]


def test_user_table_retains_types_and_rolls_back_on_failure(db_fixture: DatabaseFixture):
    columns = "id int primary key, name varchar(20) check (name <> 'Private'), note varchar(9) default 'none'"
    db_fixture.execute_sql(
        f"create table crm ({columns})", "insert into crm values (1, 'Old', 'kept'), (9, 'Other', 'kept')"
    )
    database, crm = db_fixture.open_database(), Destination(table="crm")
    database.upsert_rows(crm, INITIAL_FRAME, ["id"], "me", "1")
    expected = [("1", "Ann", "kept"), ("2", "Bob", "none"), ("9", "Other", "kept")]
    assert read_sorted_rows(database, "crm") == expected
    invalid_frame = pl.DataFrame({"id": ["5", "6"], "name": ["Fine", "Private"]})
    mixed_frame = pl.concat([INITIAL_FRAME.with_columns(name="id"), invalid_frame])
    for write, cause in (
        (lambda: database.append_rows(crm, invalid_frame, "me", "2"), "constraint"),
        (lambda: database.upsert_rows(crm, mixed_frame, ["id"], "me", "2"), "constraint"),
        (
            lambda: database.upsert_rows(crm, pl.concat([INITIAL_FRAME, INITIAL_FRAME]), ["id"], "me", "2"),
            "same in several rows",
        ),
        (
            lambda: database.append_rows(crm, INITIAL_FRAME.rename({"name": "nme"}), "me", "2"),
            "unknown column 'nme'. Did you",
        ),
    ):
        with pytest.raises(LinkrError, match=cause) as raised:
            write()
        assert raised.value.__context__ is None
        assert "Private" not in str(raised.value).replace("<> 'Private'", "")
        assert (
            read_sorted_rows(database, "crm"),
            database.get_delivery_marker(crm, "me"),
            len(database.list_tables()),
        ) == (
            expected,
            "1",
            1,
        )
