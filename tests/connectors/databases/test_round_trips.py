import datetime as dt
import random
from decimal import Decimal

import polars as pl
import pytest

from linkr_dagster.config.connections import Destination, Selection
from linkr_dagster.connectors.databases import Database, driver
from linkr_dagster.connectors.frames import frame_to_rows
from linkr_dagster.errors import LinkrError
from linkr_dagster.standardize.times import parse_times
from tests.connectors.databases.conftest import DatabaseFixture

TABLE_NAME = 'Order "by" 100%? it\'s {a} :b'
DESTINATION, SELECTION = Destination(table=TABLE_NAME), Selection(table=TABLE_NAME)
TIMES = [dt.datetime(2024, 2, 29), dt.datetime(1999, 12, 31, 23, 59, 59, 120000), dt.datetime(2024, 1, 1, 1, 2, 3, 4)]
TYPED_FRAME = pl.DataFrame(
    {
        "select": ["007", "a\r\nb,\"c\"\t\\N 'd'", "Ωμέγα 山田 محمد 😀", None],
        'say "%s" ?': ["\ufeffx", " " + "long" * 3000, "9223372036854775807", "NULL"],
        "Größe": [9223372036854775807, -9223372036854775807, 0, None],
        "float": [0.1 + 0.2, 1e22, 7310.0, None],
        "decimal": [Decimal("12345678901234567890.10"), Decimal("-0.05"), Decimal("0.00"), None],
        "date": [dt.date(2024, 2, 29), dt.date(1500, 1, 1), dt.date(9999, 12, 31), None],
        "time": [*TIMES, None],
        "flag": [True, False, True, None],
    }
)
DATABASE_KINDS = ["sqlite", "postgresql", "h2", "h2-server", "odbc-postgresql", "odbc-sqlite", "url"]


def read_sorted_rows(database: Database, selection=SELECTION):
    return sorted(database.read_rows(selection).data.rows(), key=repr)


@pytest.mark.parametrize("db_fixture", DATABASE_KINDS, indirect=True)
def test_values_and_names_round_trip(db_fixture: DatabaseFixture):
    database = db_fixture.open_database()
    # SQLite's ODBC driver rounds floats to 15 digits, as the manual documents.
    frame = (
        TYPED_FRAME.with_columns(pl.col("float").round_sig_figs(15))
        if db_fixture.kind == "odbc-sqlite"
        else TYPED_FRAME
    )
    database.replace_table(DESTINATION, frame, "me", "1")
    assert database.read_rows(SELECTION).data.to_dict(as_series=False) == frame_to_rows(frame).data.to_dict(
        as_series=False
    )
    database.upsert_rows(DESTINATION, frame.head(3), ["select"], "me", "2")
    assert read_sorted_rows(database) == sorted(frame_to_rows(frame).data.rows(), key=repr)
    assert database.list_tables() == [(TABLE_NAME, "table")]
    assert [column.name for column in database.list_columns(None, TABLE_NAME)] == TYPED_FRAME.columns
    assert database.get_delivery_marker(DESTINATION, "me") == "2"
    assert database.check_connection()


def test_random_text_round_trips_in_single_column(db_fixture: DatabaseFixture, monkeypatch):
    monkeypatch.setattr(driver, "BATCH_ROWS", 70)
    rng = random.Random(5)
    texts = ["".join(rng.choices("\\.,\"'\n\r\t N0é😀", k=rng.randint(1, 4))) for _ in range(300)]
    texts = [None, "\\.", *texts, None, None]
    database = db_fixture.open_database()
    database.replace_table(DESTINATION, pl.DataFrame({"a": texts}), "me", "1")
    assert database.read_rows(SELECTION).data["a"].to_list() == texts
    limited_rows = database.read_rows(SELECTION, limit=3)
    assert (limited_rows.data.height, limited_rows.notes) == (3, ("Stopped at the limit of 3 rows.",))


def test_views_and_queries_are_read_only(db_fixture: DatabaseFixture):
    db_fixture.execute_sql(
        "create table people (id int, name varchar(9))", "insert into people values (1, 'a;b'), (2, '')"
    )
    db_fixture.execute_sql("create view named as select name from people where id = 1")
    database = db_fixture.open_database()
    assert [(name.lower(), kind) for name, kind in database.list_tables()] == [("named", "view"), ("people", "table")]
    assert read_sorted_rows(database, Selection(table="named")) == [("a;b",)]
    query = Selection(query="-- a note\nselect id, id, name from people where name like '%;%' order by 1; -- it's over")
    assert read_sorted_rows(database, query) == [("1", "1", "a;b")]
    assert database.read_rows(Selection(query="select * from people where id = 0")).data.shape == (0, 2)
    for text in ("delete from people", "select 1; delete from people", "with a as (select 1) delete from people"):
        with pytest.raises(LinkrError):
            database.read_rows(Selection(query=text))
    assert read_sorted_rows(database, Selection(table="people")) == [("1", "a;b"), ("2", None)]
    with pytest.raises(LinkrError, match=r"(?i)unknown table 'peple'. Did you mean 'people'"):
        database.read_rows(Selection(table="peple"))
    with pytest.raises(LinkrError, match=r"(?i)nmae"):
        database.read_rows(Selection(query="select nmae from people"))


def test_read_since_equals_filter_on_parsed_times(db_fixture: DatabaseFixture):
    database = db_fixture.open_database()
    times = pl.Series([*TIMES, None])
    zoned = times.dt.replace_time_zone("Asia/Tokyo")
    frame = pl.DataFrame({"id": list("abcd"), "naive": times, "zoned": zoned, "day": times.dt.date()})
    database.replace_table(DESTINATION, frame, "me", "1")
    all_rows = database.read_rows(SELECTION).data
    assert parse_times(all_rows["zoned"]).equals(zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None))
    assert database.read_since(SELECTION, "id", TIMES[0]) is None
    if "sqlite" in db_fixture.kind or db_fixture.kind == "url":
        assert database.read_since(SELECTION, "naive", TIMES[0]) is None
        return
    for column in ("naive", "zoned", "day"):
        parsed = parse_times(all_rows[column])
        for since in (parsed[2], parsed[2] + dt.timedelta(microseconds=1)):
            assert database.read_since(SELECTION, column, since).data.equals(
                all_rows.filter((parsed >= since).fill_null(True))
            )


@pytest.mark.parametrize("db_fixture", ["postgresql", "h2", "odbc-postgresql"], indirect=True)
def test_schemas_and_time_zone_offsets_are_supported(db_fixture: DatabaseFixture):
    db_fixture.execute_sql('create schema "My data"', 'create table "My data".t (seen timestamp with time zone)')
    db_fixture.execute_sql("""insert into "My data".t values ('2024-03-01 00:00:00+02:00')""")
    database = db_fixture.open_database()
    assert "My data" in database.list_namespaces()
    timestamps = database.read_rows(Selection(namespace="My data", table="t")).data.to_series()
    assert parse_times(timestamps).to_list() == [dt.datetime(2024, 2, 29, 22)]
    database.replace_table(Destination(namespace="My data", table="u"), TYPED_FRAME.head(3), "me", "1", ["select"])
    assert (database.list_tables(), len(database.list_tables("My data"))) == ([], 2)


@pytest.mark.parametrize("db_fixture", ["postgresql", "odbc-postgresql"], indirect=True)
def test_function_in_query_cannot_write(db_fixture: DatabaseFixture):
    db_fixture.execute_sql("create sequence counter")
    with pytest.raises(LinkrError, match="only reading"):
        db_fixture.open_database().read_rows(Selection(query="select nextval('counter')"))


@pytest.mark.parametrize("db_fixture", ["postgresql", "odbc-postgresql"], indirect=True)
def test_postgresql_specific_types_are_formatted(db_fixture: DatabaseFixture):
    query = "select 'hi'::bytea, 0.1::real, '08:30:00.5'::time, '{\"a\": 1}'::jsonb, 1e-7::numeric, 'NaN'::float"
    assert read_sorted_rows(db_fixture.open_database(), Selection(query=query)) == [
        ("hi", "0.1", "08:30:00.500", '{"a": 1}', "0.0000001", None)
    ]
