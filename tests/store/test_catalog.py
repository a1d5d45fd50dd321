import socket

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from linkr_dagster.errors import LinkrError
from linkr_dagster.store import catalog, schema
from tests.workspaces import WorkspaceDriver


def test_the_migrations_build_the_declared_tables_and_stamp_the_format(any_workspace):
    with any_workspace.store.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "linkr_format"})
        assert context.get_current_revision() == str(catalog.FORMAT)
        assert compare_metadata(context, schema.metadata) == []


def test_newer_store_format_is_rejected_without_changes(any_workspace, linkr):
    any_workspace.run_pipeline("id,name\n1,Runa\n")
    with any_workspace.store.engine.begin() as connection:
        connection.exec_driver_sql("update linkr_format set version_num = '999'")
    any_workspace.add_inbox_file("id,name\n2,Osk\n")
    files = set(any_workspace.root.rglob("*.parquet"))
    assert "newer LinkR" in linkr("run", "-w", any_workspace.root, fails=True)
    assert set(any_workspace.root.rglob("*.parquet")) == files


def test_catalog_migrates_from_sqlite_to_postgresql(workspace, people, postgres):
    workspace.run_pipeline(people.head(100))
    workspace.create_steward().merge("crm:k1", "crm:k2")
    expected_clusters = workspace.get_clusters()
    workspace.write_file("resources/store.yaml", f"catalog: {postgres}\n")
    assert workspace.get_clusters().equals(expected_clusters)
    assert not list(workspace.root.glob(".linkr/catalog.db*"))
    assert workspace.run_pipeline(people.slice(100, 10))["records"] == 110
    assert workspace.create_steward().undo(1).action == 2


def test_catalog_of_another_store_is_rejected(workspace, postgres, postgres_server, tmp_path):
    workspace.write_file("resources/store.yaml", f"catalog: {postgres}\n")
    workspace.run_pipeline("id,name\n1,Runa\n")
    other_workspace = WorkspaceDriver(tmp_path / "other")
    other_workspace.write_file("resources/store.yaml", f"catalog: {postgres}\n")
    with pytest.raises(LinkrError, match="database of its own"):
        other_workspace.run_pipeline("id,name\n1,Osk\n")
    for setting in ("", f"catalog: {postgres_server.create_database()}\n"):
        workspace.write_file("resources/store.yaml", setting)
        with pytest.raises(LinkrError, match="database of its own"):
            workspace.run_pipeline()
    workspace.write_file("resources/store.yaml", f"catalog: {postgres}\n")
    assert workspace.get_values("name") == {"1": "Runa"}


def test_password_in_url_and_unreachable_server_report_clear_errors(workspace, linkr):
    workspace.write_file("resources/store.yaml", "catalog: postgresql://linkr:hunter2@127.0.0.1/linkr\n")
    message = linkr("status", "-w", workspace.root, fails=True)
    assert "PGPASSWORD" in message
    assert "hunter2" not in message
    with socket.socket() as unconnected_socket:
        unconnected_socket.bind(("127.0.0.1", 0))
        workspace.write_file(
            "resources/store.yaml",
            f"catalog: postgresql://linkr@127.0.0.1:{unconnected_socket.getsockname()[1]}/linkr\n",
        )
        assert "Connection refused" in linkr("status", "-w", workspace.root, fails=True)


def test_dagster_storage_can_use_postgresql(linkr, people, postgres, tmp_path, monkeypatch):
    people.head(100).write_csv(tmp_path / "crm.csv")
    linkr("init", "ws", "--from", "crm.csv", "--id", "id")
    monkeypatch.setenv("DAGSTER_POSTGRES", postgres)
    with (tmp_path / "ws/dagster_home/dagster.yaml").open("a") as file:
        file.write("storage: {postgres: {postgres_url: {env: DAGSTER_POSTGRES}}}\n")
    linkr("run", "-w", "ws")
    with sa.create_engine(postgres, poolclass=sa.NullPool).connect() as connection:
        assert connection.scalars(sa.text("select status from runs")).all() == ["SUCCESS"]
    assert not list((tmp_path / "ws/dagster_home").rglob("*.db"))
