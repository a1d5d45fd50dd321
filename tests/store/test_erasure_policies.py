"""No catalog table or store path can be added without an erasure policy."""

import re
from pathlib import Path

import pytest
import sqlalchemy as sa

import linkr_dagster
from linkr_dagster.ingestion.profiles import run_profile
from linkr_dagster.planning.erasure import forget
from linkr_dagster.store import schema
from linkr_dagster.store.layout import StorePath
from linkr_dagster.store.maintenance import erasure
from linkr_dagster.store.maintenance.erasure import ERASURE_POLICIES, Erased, list_undeclared_locations
from linkr_dagster.transfers.delivery import deliver_target

# Alembic's revision table, which is not part of `schema.metadata`.
FORMAT_TABLE = "linkr_format"


def test_every_table_and_path_has_a_policy():
    assert list_undeclared_locations() == []
    assert set(ERASURE_POLICIES) == {*schema.metadata.tables, *StorePath}
    for policy in ERASURE_POLICIES.values():
        assert (policy.before_refresh or policy.after_refresh) if isinstance(policy, Erased) else policy.reason


def test_a_used_store_contains_only_declared_locations(workspace):
    workspace.write_file("assets/targets/out.yaml", "matcher: people\ndatabase: {table: golden}\n")
    workspace.write_file("assets/profiles/all.yaml", "source: crm\n")
    workspace.run_pipeline("id,name\n1,Runa\n2,Osk\n")
    store = workspace.store
    deliver_target(store, "out")
    run_profile(store, "all")
    assert set(sa.inspect(store.engine).get_table_names()) - {FORMAT_TABLE} <= set(ERASURE_POLICIES)
    assert {re.sub(r"-(wal|shm)$", "", path.name) for path in store.directory.iterdir()} <= set(ERASURE_POLICIES)


def test_no_module_builds_a_top_level_store_path_from_a_literal():
    pattern = re.compile(r"""store\.(folder|directory)( / f?["']|\.(glob|joinpath)\()""")
    paths = Path(linkr_dagster.__file__).parent.rglob("*.py")
    assert [path for path in paths if pattern.search(path.read_text())] == []


def test_only_the_store_package_uses_store_paths_and_the_catalog_engine():
    # The lookbehinds exclude a configuration draft's `get_path`, which returns a workspace path.
    pattern = re.compile(r"get_table_path|(?<!config_draft\.)(?<!def )\bget_path\(|StorePath|store\.engine")
    root = Path(linkr_dagster.__file__).parent
    packages = {path.relative_to(root).parts[0] for path in root.rglob("*.py") if pattern.search(path.read_text())}
    assert packages == {"store"}


def test_erasure_fails_before_deleting_if_a_policy_is_missing(workspace, monkeypatch):
    workspace.run_pipeline("id,name\n1,Runa\n2,Osk\n")
    monkeypatch.delitem(erasure.ERASURE_POLICIES, schema.holds.name)
    with pytest.raises(LookupError, match="linkr_holds"):
        forget(workspace.store, ["crm:1"])
    assert workspace.get_values("name") == {"1": "Runa", "2": "Osk"}


def test_erasure_deletes_an_abandoned_upload_but_not_one_in_progress(workspace):
    workspace.run_pipeline("id,name\n1,Runa\n2,Osk\n")
    abandoned_path = workspace.write_file(".linkr/upload-abandoned/0/people.csv", "id,name\n1,Runa\n")
    store = workspace.store
    with store.create_upload_directory() as active_directory:
        forget(store, ["crm:1"])
        assert active_directory.exists()
    assert not abandoned_path.exists()
