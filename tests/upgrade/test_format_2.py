"""The migration of a format 1 catalog, in which a key was erased under an unkeyed digest."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from linkr_dagster.planning.erasure import forget
from linkr_dagster.store.hold_reasons import HoldCode
from tests.upgrade.make_fixtures import ERASURE_RECORD

# The digest that format 1 stored for the key `erased1`.
UNKEYED_DIGEST = "5839582902531105922"


def move_catalog_to_postgresql(sqlite_path, url):
    """Copy the catalog without migrating it, as LinkR 0.1.0 did."""
    source_engine, target_engine = sa.create_engine(f"sqlite:///{sqlite_path}"), sa.create_engine(url)
    with source_engine.connect() as source, target_engine.begin() as target:
        config = Config(attributes={"connection": target, "version_table": "linkr_format"})
        config.set_main_option("script_location", "linkr_dagster.store:migrations")
        command.upgrade(config, "1")
        metadata = sa.MetaData()
        metadata.reflect(source, only=lambda name, _: name != "linkr_format")
        for table in metadata.sorted_tables:
            if rows := [dict(row) for row in source.execute(table.select()).mappings()]:
                target.execute(table.insert(), rows)
        for name in ("linkr_batches", "linkr_actions", "linkr_decisions"):
            target.exec_driver_sql(f"select setval(pg_get_serial_sequence('{name}', 'id'), max(id)) from {name}")
    source_engine.dispose()
    target_engine.dispose()
    sqlite_path.unlink()


@pytest.mark.parametrize("fixture_name", ["people"])
@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_earlier_erasures_still_apply_beside_new_ones(workspace, dialect, request):
    sqlite_path = workspace.root / ".linkr/catalog.db"
    with closing(sqlite3.connect(sqlite_path)) as connection, connection:
        assert connection.execute("select version_num from linkr_format").fetchall() == [("1",)]
        connection.execute("insert into linkr_erasures values ('crm', ?, ?)", [UNKEYED_DIGEST, '["id"]'])
    if dialect == "postgresql":
        url = request.getfixturevalue("postgres")
        move_catalog_to_postgresql(sqlite_path, url)
        workspace.write_file("resources/store.yaml", f"catalog: {url}\n")

    forget(workspace.store, ["crm:erased1", "crm:twice1"])
    workspace.add_inbox_file(pl.DataFrame([{"id": key, **ERASURE_RECORD} for key in ("erased1", "twice1", "new1")]))
    workspace.stage_inbox()
    store = workspace.store
    batch = store.batches.list_batches()[-1]
    assert store.engine.name == dialect
    assert store.batches.read_table(batch.loaded)["id"].to_list() == ["new1"]
    assert HoldCode.ERASED_PERSON in store.batches.get_holds()[batch.id].codes
