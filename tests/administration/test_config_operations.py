import io
import os
import sqlite3
from contextlib import closing

import polars as pl
import pytest

from linkr_dagster.administration import operations
from linkr_dagster.administration.deletion import compute_deletion_impact
from linkr_dagster.administration.rollback import roll_back_run
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.errors import LinkrError
from linkr_dagster.planning.erasure import forget
from linkr_dagster.resolution.inputs import gather_inputs
from linkr_dagster.resolution.run import run_matcher
from linkr_dagster.store.accounts import User
from linkr_dagster.transfers.delivery import deliver_target

MATCHER_YAML = """\
# crm is where the customers are
sources: [crm,   shop]  # in this order
align:
  crm: {id: id}
master:
  - {rule: source_priority, sources: ['crm']}
"""


def populate_workspace(workspace, people):
    workspace.write_source("shop", key="id")
    workspace.write_file("assets/matchers/people.yaml", MATCHER_YAML)
    workspace.add_inbox_file(people[300:500], "shop")
    workspace.run_pipeline(people[:300])
    workspace.create_steward().merge("crm:k1", "shop:k301")
    return workspace


@pytest.fixture
def populated_workspace(workspace, people):
    return populate_workspace(workspace, people)


def get_entity_ids(workspace):
    return dict(workspace.get_clusters()[["id", "entity_id"]].iter_rows())


@pytest.mark.parametrize("new_name", ["007", "till"])
def test_source_rename_retains_ids_decisions_and_model_in_any_sort_order(populated_workspace, people, new_name):
    forget(populated_workspace.store, ["crm:k7"])
    populated_workspace.run_pipeline(people[500:520])
    original_ids, prior_odds = (
        get_entity_ids(populated_workspace),
        populated_workspace.head.fitted.model.parameters.prior_odds,
    )
    operations.rename_config(populated_workspace.store, "source", "crm", new_name)
    yaml_name = '"007"' if new_name == "007" else new_name
    expected = (
        MATCHER_YAML.replace("[crm", f"[{yaml_name}").replace("crm:", f"{yaml_name}:").replace("'crm'", f"'{new_name}'")
    )
    assert (populated_workspace.root / "assets/matchers/people.yaml").read_text() == expected
    assert get_entity_ids(populated_workspace) == original_ids
    assert set(populated_workspace.get_clusters()["source"]) == {new_name, "shop"}
    ledger = populated_workspace.store.get_results("people").ledger
    assert ledger.find_actions_by_terms([f"{new_name}:k1"]) and not ledger.find_actions_by_terms(["crm:k1"])
    assert populated_workspace.create_steward().history(f"{new_name}:k1")[0].details["records"] == [
        f"{new_name}:k1",
        "shop:k301",
    ]
    populated_workspace.stage_inbox()
    assert gather_inputs(populated_workspace.store, "people").is_published
    roll_back_run(populated_workspace.store, "people")
    assert set(get_entity_ids(populated_workspace)) == set(original_ids) - set(people[500:520]["id"])
    populated_workspace.run_pipeline(pl.concat([people[7:8], people[520:540]]), new_name)
    assert "k7" not in get_entity_ids(populated_workspace)
    assert populated_workspace.get_entity_id("k1") == populated_workspace.get_entity_id("k301")
    incremental = populated_workspace.get_outcome()
    populated_workspace.run_pipeline(full=True)
    assert populated_workspace.get_clusters().equals(incremental.clusters_table)
    parameters = populated_workspace.head.fitted.model.parameters
    assert (parameters.sources, parameters.prior_odds) == ((new_name, "shop"), prior_odds)


def test_source_rename_updates_duplicate_free_sources_of_a_text_model(workspace, people):
    workspace.write_source("crm", key="id", duplicate_free=True)
    workspace.write_matcher(sources=["crm"], scorer="text")
    workspace.run_pipeline(people[:100])
    operations.rename_config(workspace.store, "source", "crm", "list")
    assert workspace.head.bind_scorer(workspace.head.read_sorted("standardized")).is_duplicate_free.all()


@pytest.mark.parametrize(("kind", "old_name"), [("source", "crm"), ("matcher", "people")])
def test_interrupted_rename_blocks_runs_until_retried(populated_workspace, monkeypatch, kind, old_name):
    original_ids, names, allowed_call_count = get_entity_ids(populated_workspace), [old_name, "zz"], 0
    while True:
        remaining_calls = iter(range(allowed_call_count))

        def wrap_with_interrupt(function, remaining_calls=remaining_calls):
            def call_or_interrupt(*arguments):
                if next(remaining_calls, None) is None:
                    raise KeyboardInterrupt
                return function(*arguments)

            return call_or_interrupt

        store = populated_workspace.store
        try:
            with monkeypatch.context() as patch:
                patch.setattr(os, "rename", wrap_with_interrupt(os.rename))
                patch.setattr(os, "replace", wrap_with_interrupt(os.replace))
                operations.rename_config(store, kind, *names)
            break
        except KeyboardInterrupt:
            if store.read_pending_change():
                with pytest.raises(LinkrError, match="was interrupted"), populated_workspace.store.lock_writer():
                    pass
            operations.rename_config(populated_workspace.store, kind, *names)
        names.reverse()
        allowed_call_count += 1
    assert allowed_call_count >= 3
    if names[1] != old_name:
        operations.rename_config(populated_workspace.store, kind, names[1], old_name)
    populated_workspace.run_pipeline()
    assert get_entity_ids(populated_workspace) == original_ids
    assert len(populated_workspace.store.batches.list_batches()) == 2
    assert populated_workspace.create_steward().history()[0].details["records"] == ["crm:k1", "shop:k301"]


def test_run_with_a_workspace_loaded_before_a_rename_is_rejected(populated_workspace):
    stale_store = populated_workspace.store
    operations.rename_config(populated_workspace.store, "source", "crm", "list")
    with pytest.raises(LinkrError, match="'crm' was renamed or deleted"):
        run_matcher(stale_store, "people")


def test_rename_retains_the_hold_on_rolled_back_settings(populated_workspace):
    populated_workspace.write_file("assets/matchers/people.yaml", MATCHER_YAML + "auto_merge: false\n")
    populated_workspace.run_pipeline()
    roll_back_run(populated_workspace.store, "people")
    operations.rename_config(populated_workspace.store, "source", "crm", "list")
    assert gather_inputs(populated_workspace.store, "people").settings_are_held


def test_rename_updates_references_for_every_kind(workspace):
    files = {
        "connection": "kind: sqlite\ndatabase: one.sqlite\n",
        "suite": "",
        "dictionary": "stop_words: [old]\n",
        "domain": "dictionaries: old\n",
        "source": "key: old\nexpectations: old\ndatabase: {connection: old, table: old}\n",
        "standardization": "source: old\ncolumns: [{name: old, field: old, domain: old}]\n",
        "profile": "source: old\n",
        "matcher": "sources: [old]\nstandardize: {old: [old]}\n",
        "target": "matcher: old\ndatabase: {connection: old, table: old}\n",
    }
    for kind, text in files.items():
        workspace.write_file(f"{KINDS[kind].directory}/old.yml", text)
    workspace.write_file("assets/sources/again.yaml", "standardization: old\n")
    workspace.write_file(
        "assets/matchers/own.yaml", "sources: [crm]\nstandardize: {a: old}\ndomains: {old: {ignore: x}}\n"
    )
    workspace.write_file("resources/secrets/old", "secret")
    accounts = workspace.store.accounts
    user = accounts.add_user(User("ann"), "long enough to pass")
    for kind in KINDS:
        accounts.claim_ownership(kind, "old", user)
        accounts.update_preferences(user, kind, "old", pinned=True)
        operations.rename_config(workspace.store, kind, "old", f"{kind}2")
        assert not workspace.store.workspace.problems
    renamed = workspace.store.workspace
    assert renamed.get_matcher("matcher2").standardize == {"old": ("domain2",)}
    assert renamed.get_matcher("own").standardize == {"a": ("old",)}
    assert (renamed.get_source("source2").key, renamed.get_source("source2").database.table) == (("old",), "old")
    assert (
        set(accounts.get_rights(user)) == set(accounts.get_preferences(user)) == {(kind, f"{kind}2") for kind in KINDS}
    )
    assert [path.name for path in workspace.root.glob("resources/secrets/*")] == ["connection2"]


@pytest.mark.parametrize(
    ("new_name", "message"), [("../x", "may hold only"), ("SHOP", "already a source"), ("other", "already holds files")]
)
def test_rename_rejects_an_invalid_or_unavailable_name(workspace, new_name, message):
    workspace.write_source("shop")
    workspace.add_inbox_file("a\n1\n", "other")
    with pytest.raises(LinkrError, match=message):
        operations.rename_config(workspace.store, "source", "crm", new_name)
    assert not workspace.store.read_pending_change()


def test_table_ownership_survives_rename_but_not_removal(populated_workspace):
    text = "matcher: people\ndatabase: {table: golden}\n"
    populated_workspace.write_file("assets/targets/out.yaml", text)
    populated_workspace.write_file(
        "assets/targets/log.yaml", "matcher: people\ncontent: clusters\nmode: append\ndatabase: {table: log}\n"
    )
    deliver_target(populated_workspace.store, "out"), deliver_target(populated_workspace.store, "log")
    operations.rename_config(populated_workspace.store, "target", "out", "warehouse")
    operations.rename_config(populated_workspace.store, "source", "crm", "list")
    populated_workspace.create_steward().merge("list:k2", "list:k3")
    assert deliver_target(populated_workspace.store, "warehouse")["deleted"] == 1
    assert deliver_target(populated_workspace.store, "log")["written"] == 0
    operations.remove_config(populated_workspace.store, "target", "warehouse")
    populated_workspace.write_file("assets/targets/warehouse.yaml", text)
    with pytest.raises(LinkrError, match="was not created by LinkR"):
        deliver_target(populated_workspace.store, "warehouse")
    with closing(sqlite3.connect(populated_workspace.root / "database/default.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM golden").fetchone() == (len(populated_workspace.get_groups()),)


def test_remove_prompts_and_a_reused_name_inherits_nothing(any_workspace, people, linkr, monkeypatch):
    workspace = populate_workspace(any_workspace, people)
    workspace.create_steward().undo(workspace.create_steward().merge("crm:k2", "crm:k3").action)
    assert "needed by the matcher 'people'" in linkr("remove", "source", "crm", "-w", workspace.root, fails=True)
    linkr("rename", "source", "shop", "till", "-w", workspace.root)
    workspace.write_matcher(sources=["till"])
    monkeypatch.setattr("sys.stdin", io.StringIO("n\ny\n"))
    linkr("remove", "source", "crm", "-w", workspace.root, fails=True)
    assert workspace.store.batches.list_batches("crm")
    assert "300 records and 1 decision" in linkr("remove", "source", "crm", "-w", workspace.root)
    assert set(workspace.get_clusters()["source"]) == {"till"}
    assert len(list(workspace.root.glob("inbox/.removed/crm-1/*.csv"))) == 1
    workspace.write_source("crm", key="id")
    workspace.write_matcher(sources=["crm", "till"])
    workspace.run_pipeline(people[1:2])
    assert workspace.head.manifest.record_count == 201
    assert workspace.get_entity_id("k1") != workspace.get_entity_id("k301")
    linkr("remove", "matcher", "people", "--yes", "-w", workspace.root)
    workspace.write_matcher(sources=["crm", "till"])
    assert workspace.run_pipeline()["version"] == 1
    assert not workspace.create_steward().history()


def test_key_change_discards_entity_ids_and_decisions(workspace, people):
    workspace.write_file("assets/sources/crm.yaml", "# Customers\nkey: id\n")
    workspace.run_pipeline(people[:200].with_columns(code=pl.col("id").reverse()))
    workspace.create_steward().merge("crm:k1", "crm:k2")
    original_ids = get_entity_ids(workspace)
    assert compute_deletion_impact(workspace.store, "source", "crm").decision_count == 1
    with pytest.raises(LinkrError, match="unknown id column 'nope'"):
        operations.change_key(workspace.store, "crm", ["nope"])
    with pytest.raises(LinkrError, match="is repeated"):
        operations.change_key(workspace.store, "crm", ["sex"])
    assert get_entity_ids(workspace) == original_ids
    operations.change_key(workspace.store, "crm", ["code"])
    assert (workspace.root / "assets/sources/crm.yaml").read_text() == "# Customers\nkey: [code]\n"
    run_matcher(workspace.store, "people")
    assert workspace.get_values("id")["k0"] == "k199"
    assert workspace.get_entity_id("k1") != workspace.get_entity_id("k2")
    assert set(original_ids.values()).isdisjoint(get_entity_ids(workspace).values())
