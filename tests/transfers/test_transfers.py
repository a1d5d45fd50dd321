"""Sources that are read, mappings, quarantine and targets, on real databases."""

from contextlib import contextmanager

import polars as pl
import pytest
import sqlalchemy as sa

from linkr_dagster.config.files import documents
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.arrivals import list_waiting_batches
from linkr_dagster.ingestion.holds import release_holds
from linkr_dagster.planning.erasure import forget
from linkr_dagster.transfers.delivery import deliver_target, get_pending_delivery_state
from linkr_dagster.transfers.source_reads import read_source
from tests.workspaces import read_text_csv

RULES = [{"fields": [{"field": "name"}]}]
ROWS = "id,name,spent\n007,Runa Osk,1.50\n8,Runa Osk,\n9,Joren Maas,12345678901234567.89\n"


def write_config(workspace, directory, name, **settings):
    workspace.write_file(f"{directory}/{name}.yaml", documents.render_yaml(settings))


def write_target(workspace, name="out", **settings):
    write_config(workspace, "assets/targets", name, **settings)


@pytest.fixture(params=["sqlite", "postgresql"])
def sql(request, workspace):
    """Return a function that runs a statement in the database of the connection `db`, and returns its rows."""
    if request.param == "sqlite":
        url = sa.make_url(f"sqlite:///{workspace.write_file('db.sqlite', '')}")
        write_config(workspace, "resources/connections", "db", kind="sqlite", database="db.sqlite")
    else:
        url = sa.make_url(request.getfixturevalue("postgres"))
        settings = {"host": url.host, "port": url.port, "database": url.database, "user": url.username}
        write_config(workspace, "resources/connections", "db", kind="postgresql", **settings)
    workspace.write_matcher(sources=["crm"], rules=RULES)
    engine = sa.create_engine(url, poolclass=sa.NullPool)

    def execute_statement(statement):
        with engine.begin() as connection:
            result = connection.exec_driver_sql(statement)
            return sorted(map(tuple, result)) if result.returns_rows else None

    return execute_statement


@contextmanager
def disable_database(workspace):
    path = workspace.root / "resources/connections/db.yaml"
    text = path.read_text()
    path.write_text("kind: sqlite\ndatabase: assets\n")
    yield
    path.write_text(text)


def read_and_run(workspace):
    counts = read_source(workspace.store, "crm")
    workspace.run_pipeline()
    return counts


def test_a_full_read_deletes_missing_rows(workspace, sql):
    sql("create table t (id text, name text)")
    sql("insert into t values ('1', 'Runa'), ('2', 'Runa'), ('3', 'Osk')")
    workspace.write_source("crm", key="id", max_deleted=0.5, database={"connection": "db", "table": "t"})
    assert read_and_run(workspace) == {"read": 3, "batches": 1}
    assert read_and_run(workspace) == {"read": 3, "batches": 0}
    sql("delete from t where id = '2'")
    read_and_run(workspace)
    assert workspace.get_values("name") == {"1": "Runa", "3": "Osk"}
    with disable_database(workspace), pytest.raises(LinkrError):
        read_source(workspace.store, "crm")
    sql("delete from t")
    read_and_run(workspace)
    assert len(workspace.get_values("name")) == 2


@pytest.mark.parametrize("sql", ["postgresql"], indirect=True)
def test_reads_are_incremental_until_keys_are_reconciled(workspace, sql):
    sql("create table t (id text, name text, at timestamp)")
    times = ["2020-01-01 10:00:00", "2020-01-01 10:00:00", "2021-01-01 10:00:00", "2999-01-01 10:00:00"]
    sql(
        "insert into t values "
        + ", ".join(f"('{row_id}', 'n{row_id}', '{timestamp}')" for row_id, timestamp in enumerate(times))
    )
    settings = {"key": "id", "changed_at": "at", "max_deleted": 0.5, "database": {"connection": "db", "table": "t"}}
    workspace.write_source("crm", **settings)
    read_and_run(workspace)
    sql("update t set name = 'new', at = '2022-01-01 10:00:00' where id = '2'")
    sql("delete from t where id = '0'")
    assert read_and_run(workspace)["read"] == 2
    assert workspace.get_values("name") == {"0": "n0", "1": "n1", "2": "new", "3": "n3"}
    workspace.write_source("crm", reconcile_hours=0, **settings)
    read_and_run(workspace)
    assert workspace.get_values("name") == {"1": "n1", "2": "new", "3": "n3"}


def test_a_target_receives_only_changes_and_recovers_from_a_failure(workspace, sql):
    write_target(workspace, matcher="people", database={"connection": "db", "table": "my golden"})
    workspace.run_pipeline(ROWS)
    assert deliver_target(workspace.store, "out") == {"rows": 2, "written": 2, "deleted": 0}
    assert deliver_target(workspace.store, "out")["written"] == 0
    workspace.run_pipeline("id,name,spent\n10,Ilse Tarn,\n")
    with disable_database(workspace), pytest.raises(LinkrError, match="the target out is not up to date"):
        deliver_target(workspace.store, "out")
    workspace.create_steward().merge("crm:007", "crm:9")
    assert get_pending_delivery_state(workspace.store, "out")
    assert deliver_target(workspace.store, "out") == {"rows": 2, "written": 2, "deleted": 1}
    assert sql('select * from "my golden"') == sorted(workspace.get_outcome().golden_table.rows())
    sql('drop table "my golden"')
    assert deliver_target(workspace.store, "out")["written"] == 2


@pytest.mark.parametrize(("mode", "expected"), [("append", "Joren Maas"), ("upsert", "Joren Moss")])
def test_a_foreign_table_is_written_only_in_append_or_upsert_mode(workspace, sql, mode, expected):
    sql("create table theirs (ref text primary key, name text)")
    sql("insert into theirs values ('x', 'kept')")
    settings = {"source": "crm", "database": {"connection": "db", "table": "theirs"}}
    settings["columns"] = [{"name": "ref", "column": "id"}, "name"]
    write_target(workspace, **settings)
    workspace.run_pipeline(ROWS)
    with pytest.raises(LinkrError, match="theirs"):
        deliver_target(workspace.store, "out")
    write_target(workspace, mode=mode, **settings)
    deliver_target(workspace.store, "out")
    workspace.run_pipeline("id,name,spent\n9,Joren Moss,\n10,Ilse,\n")
    deliver_target(workspace.store, "out")
    assert dict(sql("select * from theirs")) == {
        "x": "kept",
        "007": "Runa Osk",
        "8": "Runa Osk",
        "9": expected,
        "10": "Ilse",
    }
    assert "deletes nothing" in forget(workspace.store, ["crm:10"]).external_notes[0]


def test_a_file_target_is_typed_and_replaces_only_its_own_file(workspace):
    workspace.write_matcher(sources=["crm"], rules=RULES)
    workspace.run_pipeline(ROWS)
    columns = [{"name": "who", "column": "name"}, {"name": "spent", "type": "decimal"}]
    write_target(workspace, matcher="people", file="out/g.parquet", columns=columns)
    output_path = workspace.write_file("out/g.parquet", "mine")
    with pytest.raises(LinkrError, match="did not make it"):
        deliver_target(workspace.store, "out")
    output_path.unlink()
    deliver_target(workspace.store, "out")
    assert pl.read_parquet(output_path)["spent"].cast(pl.String).to_list() == ["1.50", "12345678901234567.89"]
    workspace.run_pipeline("id,name,spent\n10,Ilse,lots\n")
    with pytest.raises(LinkrError, match=r"spent must be a decimal.*'lots'"):
        deliver_target(workspace.store, "out")
    assert len(pl.read_parquet(output_path)) == 2


def test_actions_rollbacks_and_erasures_reach_targets(workspace, linkr):
    workspace.write_matcher(sources=["crm"], rules=RULES)
    write_target(workspace, matcher="people", file="golden.csv")
    write_target(workspace, "log", matcher="people", content="changes", database={"table": "changes"}, mode="append")

    def run_and_read_names(*command):
        linkr(*command, "-w", workspace.root)
        return sorted(read_text_csv(workspace.root / "golden.csv")["name"])

    workspace.add_inbox_file(ROWS)
    assert run_and_read_names("run") == ["Joren Maas", "Runa Osk"]
    workspace.add_inbox_file("id,name,spent\n10,Ilse,\n")
    assert run_and_read_names("run") == ["Ilse", "Joren Maas", "Runa Osk"]
    assert run_and_read_names("rollback", "people") == ["Joren Maas", "Runa Osk"]
    assert run_and_read_names("steward", "split", "people", "crm:8") == ["Joren Maas", "Runa Osk", "Runa Osk"]
    assert run_and_read_names("forget", "crm:9") == ["Runa Osk", "Runa Osk"]
    assert linkr("status", "-w", workspace.root).count("up to date") == 2


def test_a_mapping_selects_renames_and_converts_columns(workspace):
    columns = [{"name": "id", "column": "Nr"}, {"name": "name", "column": "Wer"}, {"name": "born", "type": "date"}]
    workspace.write_source("crm", key="id", columns=columns)
    workspace.write_matcher(sources=["crm"], rules=RULES)
    path = workspace.add_inbox_file("Nr,Wer,born,secret\n1,Runa,27.08.1971,hidden\n2,Osk,soon,hidden\n")
    workspace.run_pipeline()
    assert workspace.get_values("born") == {"1": "1971-08-27"}
    assert workspace.get_outcome().rejected_table[["line", "reason", "text"]].rows() == [
        (3, "born is not a date", "2,Osk,soon")
    ]
    path.unlink()
    workspace.write_source("crm", key="id", columns=[*columns[:2], {"name": "dob", "column": "born"}])
    workspace.run_pipeline()
    assert workspace.get_values("dob") == {"1": "1971-08-27"}


def test_a_failing_batch_is_quarantined_until_replaced_or_released(workspace):
    suite = [{"type": "expect_column_values_to_not_be_null", "options": {"column": "name"}}]
    write_config(workspace, "resources/expectations", "named", expectations=suite)
    workspace.write_source("crm", key="id", expectations="named")
    workspace.write_matcher(sources=["crm"], rules=RULES)
    workspace.run_pipeline(ROWS)
    workspace.add_inbox_file("id,name,spent\n10,,1\n", name="late.csv")
    workspace.run_pipeline("id,name,spent\n11,,1\n")
    assert len(workspace.get_values("name")) == 3
    workspace.add_inbox_file("id,name,spent\n12,Ilse,1\n", name="late.csv")
    workspace.run_pipeline()
    release_holds(workspace.store, "crm")
    workspace.run_pipeline()
    assert sorted(workspace.get_values("name")) == ["007", "11", "12", "8", "9"]
    assert not list_waiting_batches(workspace.store, "crm")


def test_derived_sources_follow_their_inputs_and_erasures_propagate_to_them(workspace, linkr):
    write_config(
        workspace,
        "assets/standardizations",
        "clean",
        source="crm",
        columns=[{"name": "key", "field": "name", "domain": "upper"}],
    )
    workspace.write_source("cleaned", key="id", standardization="clean", dataset="made")
    workspace.write_matcher(sources=["cleaned"], rules=RULES)
    workspace.write_source("people_once", matcher="people", dataset="made")
    workspace.write_matcher("again", sources=["people_once"], rules=[{"fields": [{"field": "key"}]}])
    write_target(workspace, matcher="again", file="again.csv")
    workspace.add_inbox_file(ROWS)
    linkr("run", "-w", workspace.root)
    assert sorted(read_text_csv(workspace.root / "again.csv")["key"]) == ["JOREN MAAS", "RUNA OSK"]
    assert "Nothing new" in linkr("stage", "made", "-w", workspace.root)
    forget(workspace.store, ["crm:9"])
    assert list(read_text_csv(workspace.root / "again.csv")["key"]) == ["RUNA OSK"]
    for path in (workspace.root / ".linkr").rglob("*.parquet"):
        assert "maas" not in str(pl.read_parquet(path).rows()).lower(), path
    workspace.write_source("crm", matcher="again")
    assert "feeds itself" in linkr("check", "-w", workspace.root, fails=True)
