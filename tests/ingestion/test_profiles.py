import sqlite3
from contextlib import closing

import pytest

from linkr_dagster.config.workspace import DEFAULT_DATABASE
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.profiles import get_stale_profile_fingerprint, load_profile, run_profile


def execute_query(workspace, sql):
    (workspace.root / DEFAULT_DATABASE).parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(workspace.root / DEFAULT_DATABASE)) as database, database:
        return database.execute(sql).fetchall()


def test_profile_reflects_current_records(workspace):
    workspace.write_file("assets/profiles/look.yaml", "source: crm\n")
    assert (
        get_stale_profile_fingerprint(workspace.store, "look") is None and load_profile(workspace.store, "look") is None
    )
    with pytest.raises(LinkrError, match="no staged records"):
        run_profile(workspace.store, "look")
    for rows, expected_names in (("1,Ann\n2,Bo\n", ["Ann", "Bo"]), ("2,Cy\n3,n/a\n", ["Ann", "Cy", "n/a"])):
        workspace.add_inbox_file("id,name\n" + rows)
        workspace.stage_inbox()
        assert get_stale_profile_fingerprint(workspace.store, "look")
        computed, loaded = run_profile(workspace.store, "look"), load_profile(workspace.store, "look")
        assert computed.views.filter(column="name", view="values")["label"].to_list() == expected_names
        assert (
            loaded.rows == len(expected_names)
            and loaded.columns.equals(computed.columns)
            and loaded.views.equals(computed.views)
        )
        assert get_stale_profile_fingerprint(workspace.store, "look") is None


def test_database_profile_logs_only_statistics(workspace):
    execute_query(workspace, "create table people as select '000-000-0000' as phone union all select null")
    workspace.write_file(
        "assets/profiles/look.yaml", "database: {table: people}\nlog: {table: runs}\nsummary: {table: cols}\n"
    )
    for _ in range(2):
        assert run_profile(workspace.store, "look").columns["placeholder_rows"].to_list() == [1]
    assert get_stale_profile_fingerprint(workspace.store, "look") is None
    join_query = "select subject, row_count, column_name, blanks from runs join cols using (run)"
    assert execute_query(workspace, join_query) == [("people", 2, "phone", 1)] * 2
    assert "000-000" not in str(execute_query(workspace, "select * from runs, cols"))
