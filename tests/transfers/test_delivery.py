"""Deliveries to tables and files that others edit, replicate or have typed."""

import datetime as dt
import json
import shutil

import pytest

from linkr_dagster.errors import LinkrError
from linkr_dagster.planning.erasure import forget
from linkr_dagster.planning.status import get_target_state
from linkr_dagster.transfers.source_reads import read_source

ALL_DATABASES = pytest.mark.parametrize("target", ["postgres", "mariadb", "sqlite"], indirect=True)
POSTGRES = pytest.mark.parametrize("target", ["postgres"], indirect=True)
MARIADB = pytest.mark.parametrize("target", ["mariadb"], indirect=True)


@ALL_DATABASES
def test_an_edited_table_is_repaired(target):
    target.write_target(source="crm")
    target.load_people()
    target.deliver_target()
    expected = target.execute_sql("select * from dest")
    assert target.get_primary_key() == ["id"]
    for statement in (
        "delete from dest",
        "update dest set name = upper(name) where id = '1'",
        "update dest set email = null where id = '2'",
        "insert into dest values ('9', 'x', 'y')",
        "drop table dest",
    ):
        assert target.deliver_target()["written"] == 0
        target.execute_sql(statement)
        target.deliver_target()
        assert target.execute_sql("select * from dest") == expected, statement
    target.execute_sql("delete from dest where id = '1'")
    target.workspace.run_pipeline("id,name,email\n4,Ola,o\n")
    target.deliver_target()
    assert target.execute_sql("select * from dest") == [*expected, ("4", "Ola", "o")]


@POSTGRES
def test_run_and_deliver_repair_files_and_tables(target, linkr):
    target.write_target()
    target.write_target("file", file="golden.csv")
    target.load_people()
    target.deliver_target(), target.deliver_target("file")
    path = target.workspace.root / "golden.csv"
    expected_text = path.read_text()
    for command in ("run", "deliver"):
        path.write_text(expected_text.replace("Runa", "Rune"))
        target.execute_sql("truncate dest")
        assert get_target_state(target.workspace.store, "file")[0] == "Out of date"
        linkr(command, "-w", target.workspace.root)
        assert (path.read_text(), target.execute_sql("select count(*) from dest")) == (expected_text, [(3,)])
    path.touch()
    assert target.deliver_target("file")["written"] == 0


@ALL_DATABASES
@pytest.mark.parametrize("settings", [{}, {"key": ["email"], "columns": ["email", "name"]}])
def test_an_upsert_drops_merged_entities_from_its_own_table(target, settings):
    target.write_target(mode="upsert", **settings)
    target.load_people()
    target.deliver_target()
    target.workspace.create_steward().merge("crm:1", "crm:2")
    assert target.deliver_target()["deleted"] == 1
    assert target.execute_sql("select email from dest") == sorted(
        target.workspace.get_outcome().golden_table[["email"]].rows()
    )


def test_merged_entities_in_a_user_table_are_reported_or_marked(target, linkr):
    workspace = target.workspace
    target.execute_sql("create table dest (entity_id varchar(20) primary key, name text, merged_into text)")
    target.write_target(mode="upsert", columns=["entity_id", "name"])
    target.load_people()
    target.deliver_target()
    first, second, third = map(workspace.get_entity_id, "123")
    workspace.create_steward().merge("crm:2", "crm:3")
    workspace.create_steward().merge("crm:1", "crm:2")
    assert "2 merged-away entities remain" in linkr("deliver", "-w", workspace.root)
    assert "2 merged-away entities remain" in get_target_state(workspace.store, "out")[2]
    target.write_target(mode="upsert", columns=["entity_id", "name", {"name": "merged_into", "column": "successor_id"}])
    target.deliver_target()
    assert dict(target.execute_sql("select entity_id, merged_into from dest")) == {
        first: None,
        second: first,
        third: first,
    }
    assert get_target_state(workspace.store, "out")[2] == "1 rows"


@pytest.mark.parametrize("mode", ["replace", "upsert"])
def test_keys_that_differ_in_case_are_distinct(target, mode):
    target.write_target(source="crm", mode=mode)
    target.workspace.run_pipeline("id,name\n003Ab,Runa\n003AB,Łukasz 😀\n")
    target.deliver_target()
    target.workspace.run_pipeline("id,name\n003Ab,Rune\n")
    assert target.deliver_target()["written"] == 1
    assert dict(target.execute_sql("select * from dest")) == {"003Ab": "Rune", "003AB": "Łukasz 😀"}


@MARIADB
def test_a_case_insensitive_user_key_never_overwrites_another_row(target):
    target.execute_sql(
        "create table dest (id varchar(9) primary key, name text)", "insert into dest values ('003AB', 'Ola')"
    )
    target.write_target(source="crm", mode="upsert")
    target.workspace.run_pipeline("id,name\n003Ab,Runa\n")
    with pytest.raises(LinkrError, match=r"id = '003Ab'.*unique"):
        target.deliver_target()
    assert target.execute_sql("select * from dest") == [("003AB", "Ola")]


@MARIADB
def test_times_are_read_in_utc(target):
    target.execute_sql(
        "create table people (id int, name text, seen timestamp)",
        "insert into people values (1, 'Runa', '2024-03-01 12:00:00')",
    )
    target.workspace.write_source("crm", key="id", database={"connection": "db", "table": "people"})
    read_source(target.workspace.store, "crm")
    target.workspace.run_pipeline()
    assert target.workspace.get_values("seen") == {"1": "2024-03-01 07:00:00"}


@POSTGRES
@pytest.mark.parametrize("settings", [{}, {"mode": "upsert"}, {"columns": ["name"]}])
def test_published_tables_accept_repeated_deliveries(target, settings):
    target.execute_sql("create publication everything for all tables")
    target.write_target(source="crm", **settings)
    for name in ("Runa", "Rune", "Runi"):
        target.workspace.run_pipeline(f"id,name\n1,{name}\n")
        target.deliver_target()
        assert target.execute_sql("select name from dest") == [(name,)]


def downgrade_delivery(target):
    """Give the table, its registry entry and the store the form in which the first release left them."""
    key_type = "VARCHAR(255)" if target.kind == "mariadb" else "TEXT"
    layout = json.dumps([{"id": key_type, "name": "TEXT", "email": "TEXT"}, ["id"]])
    [(mark,)] = target.execute_sql("select mark from linkr_deliveries")
    target.execute_sql(
        "create table copied as select * from dest",
        "drop table dest",
        f"create table dest (id {key_type}, name TEXT, email TEXT)",
        "create index old_index on dest (id)",
        "insert into dest select * from copied",
        "create view names as select name from dest",
        f"update linkr_deliveries set mark = '{mark.partition('#')[0]}', layout = '{layout}'",
    )
    if target.kind == "postgres":
        target.execute_sql("create publication everything for all tables")
    [path] = target.workspace.root.glob(".linkr/*/out/last.json")
    state = json.loads(path.read_text())
    path.write_text(json.dumps({key: state[key] for key in ("state", "at", "rows", "error", "files")}))
    shutil.rmtree(path.with_name("lineage"))


@pytest.mark.parametrize("mode", ["replace", "upsert", "append"])
def test_a_table_of_the_first_release_is_upgraded(target, mode):
    target.write_target(source="crm", mode=mode)
    target.workspace.run_pipeline("id,name,email\nAb,Runa,r\n")
    target.deliver_target()
    downgrade_delivery(target)
    target.deliver_target()
    assert target.get_primary_key() == ["id"]
    target.workspace.run_pipeline("id,name,email\nAB,Ola,o\nab,Ilse,i\nAb,Runa,r\n")
    assert target.deliver_target()["written"] == 2
    assert target.execute_sql("select * from names") == [("Ilse",), ("Ola",), ("Runa",)]


def test_forget_reaches_an_inactive_table_of_the_first_release(target):
    target.write_target(source="crm", mode="append", active=False)
    target.load_people()
    target.deliver_target()
    downgrade_delivery(target)
    target.write_target(source="crm", mode="append", active=False, table="later")
    assert forget(target.workspace.store, ["crm:1"]).external_notes == []
    assert target.execute_sql("select id from dest") == [("2",), ("3",)]


@ALL_DATABASES
def test_upsert_keys_are_compared_under_the_table_types(target):
    target.execute_sql("create table dest (id integer, name text)")
    target.write_target(source="crm", mode="upsert")
    target.workspace.run_pipeline("id,name\n0071,Runa\n71,Ola\n")
    with pytest.raises(LinkrError, match=r"id = '0071' and .* id = '71' have the same key"):
        target.deliver_target()
    assert target.execute_sql("select * from dest") == []


def test_offsets_are_converted_and_dates_are_not_guessed(target):
    timestamp_type = "datetime" if target.kind == "mariadb" else "timestamp"
    target.execute_sql(f"create table dest (id integer, seen {timestamp_type}, born date)")
    target.write_target(source="crm", mode="upsert", columns=["id", "seen", "born"])
    target.workspace.run_pipeline("id,name,seen,born\n1,Runa,2024-03-01T00:30+02:00,04/09/1966\n")
    with pytest.raises(LinkrError, match=r"column 'born'.*day or the month.*date_order"):
        target.deliver_target()
    target.write_target(
        source="crm", mode="upsert", columns=["id", "seen", {"name": "born", "date_order": "day_first"}]
    )
    target.deliver_target()
    assert target.execute_sql("select * from dest") == [(1, dt.datetime(2024, 2, 29, 22, 30), dt.date(1966, 9, 4))]
    target.workspace.run_pipeline("id,name,seen,born\n2,Ola,,04/09/66\n")
    with pytest.raises(LinkrError, match=r"id = '2', column 'born'"):
        target.deliver_target()


@pytest.mark.parametrize("mode", ["upsert", "append"])
@pytest.mark.parametrize(("row", "column"), [("3,Far too long,1", "name"), ("3,Ola,many", "age"), ("3,Ola,", "age")])
def test_a_refused_value_is_reported_with_its_row_and_column(target, mode, row, column):
    target.execute_sql("create table dest (id integer, name varchar(5), age integer not null)")
    target.write_target(source="crm", mode=mode)
    target.workspace.run_pipeline(f"id,name,age\n1,Runa,1\n2,Ilse,2\n{row}\n4,Jo,4\n")
    with pytest.raises(LinkrError, match=f"id = '3', column '{column}'") as raised:
        target.deliver_target()
    assert "'3'" not in raised.value.message.without_record_values
    assert target.execute_sql("select * from dest") == []


@POSTGRES
def test_nul_is_reported_with_its_row_and_column(target):
    target.write_target(source="crm")
    target.workspace.add_inbox_file('{"id": "1", "name": "Ru\\u0000na"}\n', name="a.jsonl")
    target.workspace.run_pipeline()
    with pytest.raises(LinkrError, match=r"id = '1', column 'name'.*NUL"):
        target.deliver_target()
