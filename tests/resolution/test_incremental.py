"""Any history of files and decisions yields the same result as a fresh workspace, with stable entity ids."""

import contextlib
import random
import shutil
from collections import Counter
from dataclasses import replace

import polars as pl
import pytest

from linkr_dagster.clustering.ids import format_id, format_id_column
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.holds import release_holds
from linkr_dagster.matching.core import candidates
from linkr_dagster.resolution import incremental_candidates, run
from linkr_dagster.resolution.changes import read_changes_since
from linkr_dagster.stewardship.actions import VERDICTS, Steward
from linkr_dagster.stewardship.entities import resolve_entity_id
from linkr_dagster.stewardship.reused_keys import read_key_holders
from linkr_dagster.store.bulk import segments
from linkr_dagster.store.ledger import PENDING_ORIGIN
from linkr_dagster.store.versions import Manifest
from tests.workspaces import WorkspaceDriver

# Each scorer, grouping mode and constraint has an entry: the matcher's settings, and those of the source `shop`.
SCENARIOS = {
    "learned": ({}, {}),
    "duplicate-free": ({}, {"duplicate_free": True}),
    "oversized blocks": (
        {
            "keys": [{"fields": [field], "largest_block": 21} for field in ("sex", "city")],
            "thresholds": {"match": 0.3, "review": 0.01, "cut": 0.2},
        },
        {},
    ),
    "no automatic merging": ({"auto_merge": False}, {}),
    "organisations": ({"scorer": "organisations", "fields": {"last_name": "organisation_name"}}, {}),
    "rules": ({"template": "person"}, {}),
    "sorted neighbourhood": ({"template": "person", "keys": [{"fields": ["last_name"], "window": 3}]}, {}),
    "connected": ({"grouping": "connected", "must_match": ["dob"], "non_repeat": ["source"]}, {}),
    "around a master": ({"grouping": "around_master", "order": ["-last_name"], "must_match": ["email"]}, {}),
    "protected": (
        {
            "protected": {"where": {"sex": ["F"]}},
            "must_match": ["city"],
            "master": [{"rule": "lowest", "field": "email"}],
            "golden": [{"fields": "email", "strategy": "all_values"}, {"strategy": "most_frequent"}],
        },
        {},
    ),
    "protected masters": ({"grouping": "around_master", "protected": {"sources": ["shop"]}}, {}),
    "linking": ({"link": {"reference": "shop", "column": "phone", "consider": "unlinked"}}, {}),
    "text": ({"scorer": "text"}, {}),
    "events": (
        {"scorer": "events", "fields": {"dob": "date", "postcode": "number", "phone": "identity_number"}},
        {},
    ),
    "people and organisations": ({}, {}),
}

# Where these revoke a decision, the records that it had joined regain their earlier ids.
SEPARATING_ACTIONS = ("decide", "split", "move", "resolve", "unconfirm")


class RandomHistory:
    """Generates random files and steward actions, and tracks the expected records."""

    def __init__(self, workspace, people, seed):
        self.workspace, self.random = workspace, random.Random(seed)
        self.unused_records = people.drop("id").to_dicts()
        self.random.shuffle(self.unused_records)
        self.schema = dict.fromkeys([*people.columns, "gone"], pl.String)
        self.records, self.deleted, self.actions = {}, [], []

    def generate_identity(self):
        return self.random.choice(["crm", "shop"]), f"{self.random.getrandbits(32):08x}"

    def sample_identities(self, count=1):
        return self.random.sample(sorted(self.records), count)

    def edit_records(self, count, kinds=("add", "copy", "edit", "swap", "delete", "revive")):
        rows = {}
        for kind in self.random.choices(kinds, k=count):
            if kind == "add":
                rows[self.generate_identity()] = self.unused_records.pop()
            elif kind == "copy":
                rows[self.generate_identity()] = self.records[self.sample_identities()[0]] | {
                    self.random.choice(["dob", "email"]): None
                }
            elif kind in ("edit", "swap"):
                left, right = self.sample_identities(2)
                columns = self.random.sample(sorted(self.records[left]), 2 if kind == "edit" else 8)
                rows[left] = self.records[left] | {name: self.records[right][name] for name in columns}
            elif kind == "delete":
                # Prefer deleting records that decisions refer to.
                decided_records = {
                    identity for decision in self.ledger.find_decisions(None) for identity in decision.identities
                }
                record = self.random.choice(sorted(decided_records & self.records.keys()) + self.sample_identities(5))
                self.deleted.append((record, self.records[record]))
                rows[record] = None
            elif self.deleted:
                record, values = self.random.choice(self.deleted)
                rows[record] = values
        self.deliver_rows(rows)
        self.records = {record: values for record, values in (self.records | rows).items() if values}

    def deliver_rows(self, rows):
        """Stage `rows`. Random edits can reuse many keys, so batches that the guard holds are released."""
        self.write_files(self.workspace, rows)
        self.workspace.stage_inbox()
        store = self.workspace.store
        holds = store.batches.get_holds("people")
        for batch in store.batches.list_batches():
            if batch.id in holds:
                release_holds(store, batch)

    def write_files(self, workspace, rows):
        for source in ("crm", "shop"):
            source_rows = [
                {"id": key, **(values or {"gone": "yes"})}
                for (source_name, key), values in rows.items()
                if source_name == source
            ]
            self.random.shuffle(source_rows)
            if source_rows:
                workspace.add_inbox_file(pl.DataFrame(source_rows, self.schema), source)

    @property
    def ledger(self):
        return self.workspace.store.get_results("people").ledger

    def list_applicable_decisions(self):
        key_holders = read_key_holders(self.workspace.head, self.ledger)
        decisions = map(key_holders.drop_absent_holders, self.ledger.find_decisions(None))
        return [decision for decision in decisions if decision.records]

    def apply_random_action(self):
        steward = Steward(self.workspace.store.get_results("people"), supersede=self.random.random() < 0.7)
        clusters = self.workspace.get_clusters().with_columns(name=pl.format("{}:{}", "source", "id"))
        decided_records = {
            ":".join(identity) for decision in self.ledger.find_decisions(None) for identity in decision.identities
        }
        merged = clusters.filter(pl.col("entity_id").is_duplicated() | pl.col("name").is_in(decided_records))[
            "name"
        ].to_list()
        left, right = self.random.sample(
            merged[:12] + sorted(decided_records & set(merged)) + clusters["name"][:3].to_list(), 2
        )
        entity_members = clusters.filter(entity_id=clusters.filter(name=left)["entity_id"].item())["name"].to_list()
        actions = [
            lambda: steward.merge(left, right),
            lambda: steward.split(left),
            lambda: steward.move(left, to=right),
            lambda: steward.make_master(left),
            lambda: steward.confirm(left),
            lambda: steward.unconfirm(left),
            lambda: steward.ignore(left),
            lambda: steward.resolve(*entity_members[:2]),
            lambda: steward.override(left, "city", self.random.choice(["Brae", "Quill"])),
            lambda: steward.decide((left, self.random.choice([right, *entity_members]), self.random.choice(VERDICTS))),
            lambda: steward.undo(self.random.choice(self.actions or [0])),
        ]
        with contextlib.suppress(LinkrError):
            self.actions.append(self.random.choice(actions)().action)

    def rebuild_workspace(self, root):
        """Build a fresh workspace from the current records in one load, with the same model and decisions."""
        fresh_workspace = WorkspaceDriver(root)
        shutil.copytree(self.workspace.root / "assets", root / "assets", dirs_exist_ok=True)
        self.write_files(fresh_workspace, self.records)
        fresh_workspace.stage_inbox()
        head, store = self.workspace.head, fresh_workspace.store
        results = store.get_results("people")
        with store.engine.begin() as connection:
            # Row numbers depend on history, so suspensions go first, where they only flag their records.
            for decision in sorted(
                self.list_applicable_decisions(),
                key=lambda decision: (decision.kind != "suspended", decision.precedence),
            ):
                decision = replace(decision, basis="-1") if decision.kind == "suspended" else decision
                results.ledger.record_action(
                    connection, "copy", "test", {}, added=[replace(decision, id=0, origin=PENDING_ORIGIN)]
                )
        results.directory.mkdir(parents=True)
        for path in head.directory.glob(f"{head.manifest.model}.*"):
            shutil.copy(path, results.directory)
        seeded_run = run.Run(store, "people")
        seeded_run.advance_to("standardized")
        records = seeded_run.version.read_sorted("records")
        table = seeded_run.version["standardized"].replace_rows(head.resolved_config.standardize_records(records, map))
        seeded_run.version = seeded_run.version.with_changes(
            {"standardized": table}, resolved_config=head.resolved_config, model=head.manifest.model
        )
        seeded_run.advance_to("golden_records")
        return fresh_workspace


def read_comparable_result(workspace):
    """Return the parts of a result that are independent of history."""
    outcome = workspace.get_outcome()
    clusters = outcome.clusters_table.with_columns(name=pl.format("{}:{}", "source", "id"))
    first_members = dict(clusters.group_by("entity_id").agg(pl.col("name").min()).iter_rows())
    canonical_ids = pl.col("^.*entity_id$").replace_strict(first_members, return_dtype=pl.String)
    statuses = outcome.golden[["linkr:entity", "linkr:status"]].rows()
    return {
        "records": outcome.records.drop("linkr:row").rows(),
        "matches": (outcome.matches.pairs.pack().tolist(), outcome.matches.scores.tolist()),
        "clusters": clusters.with_columns(canonical_ids).rows(),
        "golden": outcome.golden_table.with_columns(canonical_ids).sort("entity_id").rows(),
        "statuses": {first_members[format_id(entity)]: status for entity, status in statuses},
        "review": outcome.review_table.with_columns(canonical_ids).rows(),
        "links": outcome.links_table.rows() if outcome.fitted.resolved_config.matcher.link else None,
    }


def read_entities(workspace):
    """Members are row numbers, which tell the holders of a reused key apart."""
    clusters = workspace.head["clusters"].scan_rows()
    clusters = clusters.with_columns(entity_id=format_id_column("entity"), name="linkr:row")
    members = {entity: frozenset(names) for entity, names in clusters.group_by("entity_id").agg("name").iter_rows()}
    return members, dict(clusters.filter("is_master")[["entity_id", "name"]].iter_rows())


def check_ids(workspace, before, used_ids, version):
    (old_entities, masters), (new_entities, _) = before, read_entities(workspace)
    entity_of = {name: entity for entity, names in new_entities.items() for name in names}
    for entity, names in old_entities.items():
        used_ids[entity] = used_ids.get(entity, frozenset()) | names
    returned_ids = (new_entities.keys() - old_entities.keys()) & used_ids.keys()
    ledger = workspace.store.get_results("people").ledger
    is_taken_back = any(
        action.kind == "undo" or (action.kind in SEPARATING_ACTIONS and ledger.find_revoked_decisions(action.id))
        for action in ledger.list_actions(version=version + 1)
    )
    for entity in returned_ids:
        absent_members = used_ids[entity] if is_taken_back else used_ids[entity].difference(*old_entities.values())
        assert new_entities[entity] & absent_members, "an id was used again without a returning record"
    changes = read_changes_since(workspace.store.get_results("people"), version)
    change_kinds = dict(changes[["entity_id", "change"]].iter_rows())
    for entity, names in old_entities.items():
        if part_sizes := Counter(entity_of[name] for name in names if name in entity_of):
            successor = entity if entity in new_entities else format_id(resolve_entity_id(workspace.head, entity))
            assert successor in part_sizes, "an id passed to unrelated records"
            ranks = {part: (size, part == entity_of.get(masters[entity])) for part, size in part_sizes.items()}
            assert is_taken_back or ranks[successor] == max(ranks.values()), "an id stays with the larger part"
            assert successor in old_entities.keys() | returned_ids
        if entity not in new_entities:
            assert change_kinds[entity] == ("merged" if names & entity_of.keys() else "retired")
        elif new_entities[entity] != names:
            assert change_kinds[entity] == "changed"
    for entity in new_entities.keys() - old_entities.keys():
        absorbed_ids = set(changes.filter(change="merged", other_entity_id=entity)["entity_id"])
        is_split = any(new_entities[entity] & old_entities[old_id] for old_id in old_entities.keys() - absorbed_ids)
        assert change_kinds[entity] == ("split" if is_split else "created")
    for entity, names in new_entities.items():
        used_ids[entity] = used_ids.get(entity, frozenset()) | names


def run_with_concurrent_actions(history, *, full):
    """Run, with steward actions just before publication. Return the entities and version after those actions."""
    workspace, state_after_actions, compute_result = history.workspace, [], run.Run._compute_result

    def compute_then_decide(*arguments):
        run_result = compute_result(*arguments)
        for _ in range(3):
            history.apply_random_action()
        state_after_actions.extend([read_entities(workspace), workspace.head.number])
        return run_result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run.Run, "_compute_result", compute_then_decide)
        workspace.run_pipeline(full=full)
    return state_after_actions


def check_decisions(history):
    entity = {
        (source, key): entity_id
        for source, key, entity_id in history.workspace.get_clusters()[["source", "id", "entity_id"]].rows()
    }
    for decision in history.list_applicable_decisions():
        sides = [
            {entity[identity] for identity in side if identity in entity}
            for side in (decision.records, decision.others)
        ]
        if decision.kind in ("together", "joined", "members", "confirmed"):
            assert len(sides[0]) <= 1, decision
        assert not sides[0] & sides[1], decision


@pytest.mark.parametrize(
    ("scenario", "seed"),
    [
        ("learned", 2),
        *((name, 2 if name == "people and organisations" else 1 + index % 3) for index, name in enumerate(SCENARIOS)),
    ],
)
def test_any_history_equals_a_rebuild(workspace, people, tmp_path, monkeypatch, scenario, seed):
    # Small tables must take the paths of large ones: windows that overflow, and mapped segments.
    for module in (candidates, incremental_candidates):
        monkeypatch.setattr(module, "WINDOW", 4)
    monkeypatch.setattr(segments, "MIN_MAPPED_ROWS", 50)
    monkeypatch.setattr(Manifest, "has_outgrown_model", False)
    matcher, shop_settings = SCENARIOS[scenario]
    workspace.write_source("crm", key="id", deleted_flag="gone")
    workspace.write_source("shop", key="id", deleted_flag="gone", **shop_settings)
    workspace.write_matcher(sources=["crm", "shop"], **matcher)
    records, is_mixed = people.sort("last_name").slice(400 * seed, 400), scenario == "people and organisations"
    if is_mixed:
        is_organisation = pl.int_range(pl.len()) < 150
        records = records.with_columns(
            pl.when(~is_organisation).then(pl.col("first_name", "last_name", "dob", "sex")),
            company=pl.when(is_organisation).then(pl.format("{} {} Ltd", "last_name", "first_name")),
        )
    history = RandomHistory(workspace, records, seed)
    history.edit_records(300, ["add"])
    workspace.run_pipeline()
    assert (workspace.head.resolved_config.organisation_rows is not None) == is_mixed
    model, used_ids = workspace.head.manifest.model, read_entities(workspace)[0]
    max_segment_count = 0
    for step in range(24):
        before, version = read_entities(workspace), workspace.head.number
        if history.random.random() < 0.6:
            history.apply_random_action()
        else:
            for _ in range(history.random.randint(1, 2)):
                history.edit_records(history.random.randint(1, 20))
            if step % 2:
                workspace.run_pipeline()
            else:
                before, version = run_with_concurrent_actions(history, full=step % 4 == 0)
        check_ids(workspace, before, used_ids, version)
        check_decisions(history)
        max_segment_count = max(max_segment_count, len(workspace.head["records"].segments))
    assert workspace.head.manifest.model == model
    assert max_segment_count > 1
    assert history.actions

    actual, expected = (
        read_comparable_result(workspace),
        read_comparable_result(history.rebuild_workspace(tmp_path / "fresh")),
    )
    for table_name in expected:
        assert actual[table_name] == expected[table_name], table_name
    before = read_entities(workspace)
    workspace.run_pipeline(full=True)
    assert read_entities(workspace) == before
