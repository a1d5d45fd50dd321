"""Erasure in the files and tables that targets have written."""

import shutil
from dataclasses import replace

import pytest

from linkr_dagster.administration.operations import remove_config, rename_config
from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.config.targets import FILE_SUFFIXES
from linkr_dagster.connectors.files import read_file
from linkr_dagster.planning.erasure import forget
from linkr_dagster.store.deliveries import DeliveryRepository

POSTGRES = pytest.mark.parametrize("target", ["postgres"], indirect=True)
SQLITE = pytest.mark.parametrize("target", ["sqlite"], indirect=True)


@pytest.mark.parametrize("target", ["postgres", "mariadb", "sqlite"], indirect=True)
def test_forget_reaches_inactive_and_earlier_tables_and_delivers_nothing(target):
    settings_by_name = {
        "replaced": {},
        "appended": {"mode": "append"},
        "upserted": {"mode": "upsert", "key": ["email"], "columns": ["email", "name"]},
        "keyless": {"mode": "append", "columns": ["name", "email"]},
        "members": {"mode": "append", "content": "clusters"},
        "records": {"source": "crm", "mode": "upsert"},
    }
    target.load_people()
    for name, settings in settings_by_name.items():
        for table in (f"{name}_old", name):
            target.write_target(name, table, active=False, **settings)
            target.deliver_target(name)
    tables = [name + suffix for name in settings_by_name for suffix in ("", "_old")]
    expected = {
        table: [row for row in target.execute_sql(f"select * from {table}") if not {"Runa Osk", "1"} & set(row)]
        for table in tables
    }
    assert {len(rows) for rows in expected.values()} == {2}
    target.workspace.run_pipeline("id,name,email\n4,Ola Berg,ola@x.org\n")
    assert forget(target.workspace.store, ["crm:1"]).external_notes == []
    assert {table: target.execute_sql(f"select * from {table}") for table in tables} == expected


@POSTGRES
def test_forget_removes_older_versions_of_the_entity(target):
    target.execute_sql("create publication everything for all tables")
    target.write_target(mode="append")
    target.write_target("keyless", "keyless", mode="append", columns=["name", "email"])
    target.workspace.run_pipeline("id,name,email\n1,Runa Osk,\n2,Joren Maas,joren@x.org\n3,Ilse Tarn,i\n")
    target.deliver_target(), target.deliver_target("keyless")
    target.workspace.create_steward().merge("crm:1", "crm:2")
    target.deliver_target(), target.deliver_target("keyless")
    assert forget(target.workspace.store, ["crm:2"]).external_notes == []
    for table in ("dest", "keyless"):
        assert target.execute_sql(f"select name from {table}") == [("Ilse Tarn",), ("Runa Osk",)]


@SQLITE
def test_forget_reaches_earlier_files_in_every_format(target):
    target.load_people()
    paths = [target.workspace.root / f"out/golden{suffix}" for suffix in FILE_SUFFIXES]
    for path in paths:
        target.write_target(file=f"out/{path.name}", active=False)
        target.deliver_target()
    expected = [read_file(path, ReadOptions()).data.remove(name="Runa Osk").rows() for path in paths]
    target.workspace.run_pipeline("id,name,email\n4,Ola Berg,ola@x.org\n")
    assert forget(target.workspace.store, ["crm:1"]).external_notes == []
    assert [read_file(path, ReadOptions()).data.rows() for path in paths] == expected
    assert {len(rows) for rows in expected} == {2}


@POSTGRES
def test_a_repeat_finishes_in_a_database_that_was_down(target):
    target.write_target(mode="append")
    target.load_people()
    target.deliver_target()
    target.write_connection(str(target.engine.url.set(database="missing")))
    assert "Repeat `linkr forget`" in forget(target.workspace.store, ["crm:1"]).external_notes[0]
    target.write_connection(str(target.engine.url))
    assert forget(target.workspace.store, ["crm:1"]).external_notes == []
    assert target.execute_sql("select name from dest") == [("Ilse Tarn",), ("Joren Maas",)]


@SQLITE
def test_forget_reaches_the_target_of_a_derived_source(target, linkr):
    target.workspace.write_source("golden", matcher="people", dataset="made")
    target.workspace.write_matcher("again", sources=["golden"], rules=[{"fields": [{"field": "name"}]}])
    target.write_target(matcher="again", mode="append", columns=["name"])
    target.load_people()
    linkr("run", "-w", target.workspace.root)
    forget(target.workspace.store, ["crm:1"])
    assert target.execute_sql("select name from dest") == [("Ilse Tarn",), ("Joren Maas",)]


OTHER_NAMES = [("Ilse Tarn",), ("Joren Maas",)]
NAME_RULES = [{"fields": [{"field": "name"}]}]


def delete_lineage(target, name="out"):
    """Reduce the target's state to that of a release which recorded no outputs."""
    deliveries = DeliveryRepository(target.workspace.store, name)
    deliveries.write_state(replace(deliveries.read_state(), outputs=()))
    shutil.rmtree(target.workspace.root / f".linkr/targets/{name}/lineage")


@SQLITE
@pytest.mark.parametrize("removal", ["command", "command without lineage", "yaml"])
def test_forget_reaches_removed_targets(target, removal):
    workspace = target.workspace
    target.load_people()
    target.write_target(mode="append")
    target.write_target("export", file="out/golden.csv")
    for name in ("out", "export"):
        target.deliver_target(name)
        if removal == "command without lineage":
            delete_lineage(target, name)
        if removal == "yaml":
            (workspace.root / f"assets/targets/{name}.yaml").unlink()
        else:
            remove_config(workspace.store, "target", name)
    target.write_target(table="second")
    target.deliver_target()
    assert forget(workspace.store, ["crm:1"]).external_notes == []
    assert target.execute_sql("select name from dest") == target.execute_sql("select name from second") == OTHER_NAMES
    assert sorted(read_file(workspace.root / "out/golden.csv", ReadOptions()).data[["name"]].rows()) == OTHER_NAMES


@SQLITE
def test_forget_reports_a_target_without_settings_or_lineage(target):
    target.load_people()
    target.write_target(file="out/golden.csv")
    target.deliver_target()
    delete_lineage(target)
    (target.workspace.root / "assets/targets/out.yaml").unlink()
    (note,) = forget(target.workspace.store, ["crm:1"]).external_notes
    assert "out/golden.csv" in note


@SQLITE
def test_forget_traces_custom_keys_and_two_levels_of_derived_sources(target, linkr):
    workspace = target.workspace
    workspace.write_source("golden", matcher="people", dataset="made", key="email", columns=["name", "email"])
    workspace.write_matcher("again", sources=["golden"], rules=NAME_RULES)
    workspace.write_source("deep", matcher="again", dataset="deeper", columns=["entity_id", "name"])
    workspace.write_matcher("third", sources=["deep"], rules=NAME_RULES)
    target.load_people()
    linkr("run", "-w", workspace.root)
    origins = {"copy": {"source": "golden"}, "second": {"matcher": "again"}, "last": {"matcher": "third"}}
    for name, origin in origins.items():
        target.write_target(name, name, mode="append", active=False, **origin)
        target.deliver_target(name)
    assert forget(workspace.store, ["crm:1"]).external_notes == []
    assert [target.execute_sql(f"select name from {name}") for name in origins] == [OTHER_NAMES] * 3


@SQLITE
def test_forget_searches_and_reports_the_rows_of_an_outdated_derived_source(target, linkr):
    target.workspace.write_source("golden", matcher="people", dataset="made", key="email")
    target.workspace.write_matcher("again", sources=["golden"], rules=NAME_RULES)
    target.load_people()
    linkr("run", "-w", target.workspace.root)
    target.workspace.run_pipeline("id,name,email\n1,Runa Osk,osk@y.org\n")
    target.write_target(source="golden", active=False)
    target.deliver_target()
    (note,) = forget(target.workspace.store, ["crm:1"]).external_notes
    assert "2 rows cannot be traced" in note
    assert target.execute_sql("select name from dest") == OTHER_NAMES


@SQLITE
def test_forget_erases_or_reports_retired_entities_without_lineage(target):
    workspace = target.workspace
    workspace.write_source("crm", key="id", deleted_flag="deleted")
    workspace.run_pipeline("id,name,deleted\n1,Runa Osk,\n2,Joren Maas,\n3,Ilse Tarn,\n")
    target.write_target(mode="append", active=False)
    target.deliver_target()
    delete_lineage(target)
    workspace.run_pipeline("id,name,deleted\n1,Runa Osk,true\n2,Joren Maas,true\n")
    (note,) = forget(workspace.store, ["crm:1"]).external_notes
    assert "1 row cannot be traced" in note
    assert target.execute_sql("select name from dest") == OTHER_NAMES
    assert forget(workspace.store, ["crm:2"]).external_notes == []
    assert target.execute_sql("select name from dest") == [("Ilse Tarn",)]


@SQLITE
def test_forget_reaches_links_and_created_records(target):
    workspace = target.workspace
    workspace.write_source("master", key="id")
    link = {"reference": "master", "on_no_match": "create"}
    workspace.write_matcher(sources=["crm", "master"], rules=NAME_RULES, link=link)
    workspace.add_inbox_file("id,name,email\nR1,Ilse Tarn,ilse@x.org\n", "master")
    target.load_people()
    for content in ("links", "created"):
        target.write_target(content, content, content=content, mode="append", active=False)
        target.deliver_target(content)
    ((created_id,),) = target.execute_sql("select id from created where name = 'Runa Osk'")
    assert forget(workspace.store, ["crm:1", f"master:{created_id}"]).external_notes == []
    assert target.execute_sql("select name from created") == [("Joren Maas",)]
    assert target.execute_sql("select id from links") == [("2",), ("3",)]


@SQLITE
@pytest.mark.parametrize("has_lineage", [True, False])
def test_forget_reaches_inactive_targets_after_renames(target, has_lineage):
    target.load_people()
    contents = {
        "golden": {},
        "records": {"source": "crm"},
        "members": {"content": "clusters", "columns": ["source", "id"]},
    }
    for name, settings in contents.items():
        target.write_target(name, name, active=False, **settings)
        target.deliver_target(name)
        if not has_lineage:
            delete_lineage(target, name)
    for rename in (("source", "crm", "shop"), ("matcher", "people", "persons"), ("connection", "db", "warehouse")):
        rename_config(target.workspace.store, *rename)
    assert forget(target.workspace.store, ["shop:1"]).external_notes == []
    assert (
        target.execute_sql("select name from golden") == target.execute_sql("select name from records") == OTHER_NAMES
    )
    assert target.execute_sql("select source, id from members") == [("crm", "2"), ("crm", "3")]


@SQLITE
def test_an_upsert_drops_the_rows_under_former_source_names(target):
    target.load_people()
    target.write_target(mode="upsert", content="clusters", columns=[{"name": "origin", "column": "source"}, "id"])
    target.deliver_target()
    for old_name, new_name in (("crm", "shop"), ("shop", "store")):
        rename_config(target.workspace.store, "source", old_name, new_name)
    assert target.deliver_target() == {"rows": 3, "written": 3, "deleted": 3}
    assert target.execute_sql("select origin, id from dest") == [("store", "1"), ("store", "2"), ("store", "3")]
