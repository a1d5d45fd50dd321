"""Incremental reads of PostgreSQL tables that have a time in the future."""

import pytest

from tests.transfers.test_transfers import read_and_run, sql  # noqa: F401


@pytest.mark.parametrize("sql", ["postgresql"], indirect=True)
@pytest.mark.parametrize(
    ("column_type", "clock"),
    [
        ("timestamptz", "now()"),
        ("timestamp", "(now() at time zone 'Asia/Tokyo')"),
        ("timestamp", "(now() at time zone 'America/Los_Angeles')"),
    ],
)
def test_future_time_hides_no_change(workspace, sql, column_type, clock):  # noqa: F811
    sql(f"create table t (id text, name text, at {column_type})")
    for key, offset in (("1", "2 hours"), ("2", "-1 hours"), ("3", "-20 days"), ("4", "-30 days")):
        sql(f"insert into t values ('{key}', 'old', {clock} + interval '{offset}')")
    workspace.write_source("crm", key="id", changed_at="at", database={"connection": "db", "table": "t"})
    read_and_run(workspace)
    for key, name in (("2", "Runa"), ("1", "Osk"), ("2", "old")):
        sql(f"update t set name = '{name}', at = {clock} where id = '{key}'")
        assert read_and_run(workspace)["read"] < 4
        assert workspace.get_values("name") == dict(sql("select id, name from t"))
    workspace.run_pipeline(full=True)
    assert workspace.get_values("name") == dict(sql("select id, name from t"))
