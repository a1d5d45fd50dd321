"""A backup is a complete workspace, even if runs publish while it is made."""

import threading

import pytest

from linkr_dagster.errors import LinkrError
from linkr_dagster.store.maintenance import backups, garbage_collection
from linkr_dagster.store.maintenance.backups import create_backup
from tests.workspaces import WorkspaceDriver


def test_backup_is_consistent_despite_concurrent_runs(any_workspace, people, tmp_path, monkeypatch, request):
    workspace = any_workspace
    workspace.write_file(
        "resources/store.yaml", f"{{keep_runs: 1, catalog: {workspace.store.workspace.store.catalog or 'null'}}}"
    )
    monkeypatch.setattr(garbage_collection, "READER_SECONDS", 0)
    workspace.run_pipeline(people[:300])
    workspace.create_steward().merge("crm:k1", "crm:k2")
    expected_clusters, copy_catalog = workspace.get_clusters(), backups.copy_catalog

    def copy_catalog_then_run(*arguments):
        copy_catalog(*arguments)
        run_thread = threading.Thread(
            target=lambda: [
                WorkspaceDriver(workspace.root).run_pipeline(people[offset : offset + 300]) for offset in (300, 600)
            ]
        )
        run_thread.start()
        run_thread.join()

    monkeypatch.setattr(backups, "copy_catalog", copy_catalog_then_run)
    create_backup(workspace.store, tmp_path / "copy")
    assert workspace.head.manifest.record_count == 900
    backup = WorkspaceDriver(tmp_path / "copy")
    if workspace.store.workspace.store.catalog:
        with pytest.raises(LinkrError, match="is a backup"):
            backup.get_clusters()
        backup.write_file(
            "resources/store.yaml", f"catalog: {request.getfixturevalue('postgres_server').create_database()}"
        )
    assert backup.get_clusters().equals(expected_clusters)
    backup.run_pipeline(people[300:320], full=True)
    assert backup.get_entity_id("k1") == backup.get_entity_id("k2")
    assert backup.head.manifest.record_count == 320


def test_backup_rejects_an_existing_directory(workspace, linkr, tmp_path):
    assert "Backed up" in linkr("backup", "copy", "-w", workspace.root)
    assert "exists already" in linkr("backup", "copy", "-w", workspace.root, fails=True)
