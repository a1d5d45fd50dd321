"""Random sequences of actions, undos, resets, imports and runs.

LINKR_SEQUENCE_COUNT=300 runs that many random sequences instead of a few fixed ones.
"""

import os
import shutil
import tempfile
from pathlib import Path

import polars as pl
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from linkr_dagster.clustering.ids import format_id
from linkr_dagster.config.schemas import ENTITY, KEY, ROW, STATUS
from linkr_dagster.errors import LinkrError
from linkr_dagster.resolution.changes import read_changes_since
from linkr_dagster.resolution.reclustering import recompute_entities
from linkr_dagster.stewardship.actions import VERDICTS, Steward
from linkr_dagster.stewardship.entities import resolve_entity_id
from linkr_dagster.stewardship.proposals import ContradictionError
from linkr_dagster.stewardship.undo import BlockedUndoError
from tests.workspaces import WorkspaceDriver

# Records match on `email` or on `phone`: {a, b, c} is a chain, and {d, e} differs from it in the must-match `country`.
RECORDS = (
    "id,email,phone,country\na,m1,p1,NL\nb,m1,p2,NL\nc,m3,p2,\nd,m4,p4,BE\ne,m4,p5,BE\nf,m6,p6,\ng,m7,p7,NL\nh,m8,p8,\n"
)
RULES = [{"fields": [{"field": name, "compare": "exact"}]} for name in ("email", "phone")]

records = st.sampled_from([f"crm:{key}" for key in "abcdefgh"])
pairs = st.lists(records, min_size=2, max_size=2, unique=True)
decided_pairs = st.tuples(pairs, st.sampled_from(VERDICTS)).map(lambda values: (*values[0], values[1]))


class StewardMachine(RuleBasedStateMachine):
    def __init__(self, template):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp(dir=template.parent))
        self.workspace = WorkspaceDriver(shutil.copytree(template, self.directory / "workspace"))
        self.store = self.workspace.store
        self.results = self.store.get_results("people")
        self.state, self.verdicts = self.read_state(), {}
        self.action_ids = []
        # The action and the preceding state, for each action since the last run or out-of-order undo.
        self.undo_stack = []

    def teardown(self):
        self.store.engine.dispose()
        self.workspace.store.engine.dispose()
        shutil.rmtree(self.directory)

    def read_state(self, version=None):
        """Map each record to its entity id, whether it is the master, its status and its golden email."""
        version = version or self.results.require_head()
        golden = version["golden_records"].scan_rows().select(STATUS, "email", entity=ENTITY)
        table = version["clusters"].scan_rows().join(version["records"].scan_rows()[[ROW, KEY]], on=ROW)
        rows = table.join(golden, on="entity")[[KEY, "entity", "is_master", STATUS, "email"]].rows()
        return {f"crm:{key}": (format_id(entity), *values) for key, entity, *values in rows}

    def get_groups(self, state):
        groups = {}
        for record, (entity_id, *_) in state.items():
            groups.setdefault(entity_id, set()).add(record)
        return groups

    def get_members(self, record):
        return self.get_groups(self.state)[self.state[record][0]]

    def read_verdicts(self):
        """Map each decided pair to the record that it keeps, or to None for two different things."""
        verdicts = {}
        for decision in self.results.ledger.find_decisions(None):
            if decision.is_verdict:
                details = self.results.ledger.get_action(decision.origin).details
                left, right, verdict = details["pairs"][decision.pair_index]
                assert frozenset([left, right]) not in verdicts, "a pair is listed twice"
                verdicts[frozenset([left, right])] = {"keep-left": left, "keep-right": right}.get(verdict)
        return verdicts

    def apply_action(self, method, *arguments, supersede=False, named_pairs=(), **options):
        """Return the receipt, or None if the action is refused. With `supersede`, accept each replacement offered."""
        version_number, is_superseding = self.results.require_head().number, False
        try:
            try:
                receipt = getattr(Steward(self.results, "runa"), method)(*arguments, **options)
            except ContradictionError:
                if not (is_superseding := supersede):
                    raise
                receipt = getattr(Steward(self.results, "runa", supersede=True), method)(*arguments, **options)
        except LinkrError as error:
            assert self.results.require_head().number == version_number
            assert not isinstance(error, BlockedUndoError) or error.args[0].endswith(" first.")
            return None
        self.action_ids.append(receipt.action)
        self.undo_stack.append((receipt.action, self.state, self.verdicts))
        earlier_verdicts = self.verdicts
        self.advance_state()
        if not is_superseding and method != "undo":
            for pair in (earlier_verdicts.keys() | self.verdicts.keys()) - set(map(frozenset, named_pairs)):
                assert self.verdicts[pair] == earlier_verdicts[pair]
        assert all(self.state[record][0] == entity_id for record, entity_id in receipt.entities.items())
        return receipt

    def advance_state(self):
        before, self.state, self.verdicts = self.get_groups(self.state), self.read_state(), self.read_verdicts()
        after = self.get_groups(self.state)
        for entity_id in before.keys() & after.keys():
            assert before[entity_id] & after[entity_id], f"{entity_id} passed to unrelated records"
        changes = read_changes_since(self.results)
        assert set(changes.filter(pl.col("change").is_in(["created", "split"]))["entity_id"]) == after.keys() - before
        assert set(changes.filter(change="merged")["entity_id"]) == before.keys() - after
        head = self.results.require_head()
        assert after.keys().isdisjoint(map(format_id, head["redirects"].scan_rows()["entity"]))
        for entity_id in before.keys() - after:
            assert before[entity_id] & after[format_id(resolve_entity_id(head, entity_id))]

    @rule(pair=pairs, supersede=st.booleans())
    def merge_entities(self, pair, supersede):
        expected = self.get_members(pair[0]) | self.get_members(pair[1])
        was_one_entity = pair[1] in self.get_members(pair[0])
        if self.apply_action("merge", *pair, supersede=supersede):
            assert not was_one_entity
            assert expected <= self.get_members(pair[0])

    @rule(record=records, supersede=st.booleans())
    def split_record(self, record, supersede):
        members = self.get_members(record)
        if self.apply_action("split", record, supersede=supersede):
            assert self.get_members(record) & members == {record}

    @rule(pair=pairs, supersede=st.booleans())
    def move_record(self, pair, supersede):
        source_members, target_members = map(self.get_members, pair)
        (target_master,) = (member for member in target_members if self.state[member][1])
        if receipt := self.apply_action("move", pair[0], to=pair[1], supersede=supersede):
            assert self.get_members(pair[0]) >= target_members
            assert self.get_members(pair[0]) & source_members == {pair[0]}
            assert receipt.message.startswith(f"Moved 1 record to {self.state[pair[0]][0]}.")
            assert "The master changed" in receipt.message or self.state[target_master][1]

    @rule(record=records, method=st.sampled_from(["make_master", "confirm", "unconfirm", "ignore", "resolve"]))
    def mark_entity(self, record, method):
        if self.apply_action(method, record, supersede=True):
            _, is_master, status, _ = self.state[record]
            assert is_master or method not in ("make_master", "resolve")
            assert status == "ignored" or method != "ignore"
            # An override whose source value changed leaves the status at `recheck`.
            assert status in ("confirmed", "recheck") or method not in ("confirm", "resolve")
            assert status in (None, "recheck") or method != "unconfirm"

    @rule(record=records, value=st.sampled_from(["x@example.org", "y@example.org"]))
    def override_value(self, record, value):
        self.apply_action("override", record, "email", value)
        assert self.state[record][3] == value

    @rule(pair=decided_pairs, supersede=st.booleans())
    def decide_pair(self, pair, supersede):
        self.check_verdict("decide", pair, supersede)

    @precondition(lambda self: self.verdicts)
    @rule(data=st.data(), verdict=st.sampled_from(VERDICTS), supersede=st.booleans())
    def reverse_pair(self, data, verdict, supersede):
        self.check_verdict("reverse", (*self.draw_decided_pair(data), verdict), supersede)

    def check_verdict(self, method, pair, supersede):
        left, right, verdict = pair
        members = self.get_members(left) | self.get_members(right)
        arguments = pair if method == "reverse" else [pair]
        if receipt := self.apply_action(method, *arguments, supersede=supersede, named_pairs=[pair[:2]]):
            master = {"keep-left": left, "keep-right": right}.get(verdict)
            assert self.verdicts[frozenset([left, right])] == master
            if master:
                assert self.state[master][1]
                assert (members <= self.get_members(master)) == ("leaves out" not in receipt.message)

    @rule(sheet=st.lists(decided_pairs, min_size=1, max_size=4), supersede=st.booleans())
    def import_sheet(self, sheet, supersede):
        earlier_verdicts = self.verdicts
        if self.apply_action("import_pairs", *sheet, supersede=supersede, named_pairs=[row[:2] for row in sheet]):
            for left, right, verdict in sheet:
                expected = {"keep-left": left, "keep-right": right}.get(verdict)
                assert self.verdicts[frozenset([left, right])] == expected
            assert supersede or earlier_verdicts.items() <= self.verdicts.items()
            assert self.apply_action("import_pairs", *sheet) is None

    @precondition(lambda self: self.verdicts)
    @rule(data=st.data())
    def reset_pair(self, data):
        left, right = self.draw_decided_pair(data)
        receipt = self.apply_action("reset", left, right, named_pairs=[(left, right)])
        assert frozenset([left, right]) not in self.verdicts
        assert ("share an entity" in receipt.message) == (right in self.get_members(left))

    def draw_decided_pair(self, data):
        return data.draw(st.sampled_from(sorted(map(sorted, self.verdicts))))

    @precondition(lambda self: self.undo_stack)
    @rule(depth=st.integers(1, 3), redo=st.booleans())
    def undo_last_actions(self, depth, redo):
        for _ in range(min(depth, len(self.undo_stack))):
            action_id, state, verdicts = self.undo_stack.pop()
            receipt = self.apply_action("undo", action_id)
            assert (self.state, self.verdicts, receipt.message) == (state, verdicts, f"Undid action {action_id}.")
            undo_entry = self.undo_stack.pop()
        if redo:
            self.apply_action("undo", undo_entry[0])
            assert (self.state, self.verdicts) == undo_entry[1:]
            # Undoing the redo must work too, and leads back to before the action.
            self.undo_stack[-1] = (self.undo_stack[-1][0], state, verdicts)

    @precondition(lambda self: self.action_ids)
    @rule(data=st.data(), supersede=st.booleans())
    def undo_any_action(self, data, supersede):
        if self.apply_action("undo", data.draw(st.sampled_from(self.action_ids)), supersede=supersede):
            del self.undo_stack[:-1]

    @rule(key=st.sampled_from("cfn"), phone=st.sampled_from(["p1", "p4", "p8", "p9"]))
    def run_with_changed_record(self, key, phone):
        version_number = self.results.require_head().number
        # The email stays, or the run would see a reused key.
        email = {"c": "m3", "f": "m6", "n": "m9"}[key]
        self.workspace.run_pipeline(f"id,email,phone,country\n{key},{email},{phone},\n")
        if self.results.require_head().number > version_number:
            earlier_verdicts, self.undo_stack = self.verdicts, []
            self.advance_state()
            assert self.verdicts == earlier_verdicts
        self.check_rebuild_changes_nothing()

    def check_rebuild_changes_nothing(self):
        head = self.results.require_head()
        assert self.read_state(recompute_entities(head, head, None, self.results.ledger)[0]) == self.state

    @rule()
    def rebuild_entities(self):
        self.check_rebuild_changes_nothing()

    @invariant()
    def check_verdicts(self):
        for (left, right), master in self.verdicts.items():
            assert (right in self.get_members(left)) == (master is not None)


def test_random_action_sequences_keep_ids_verdicts_and_messages_true(workspace):
    workspace.write_matcher(sources=["crm"], rules=RULES, must_match=["country"])
    workspace.run_pipeline(RECORDS)
    assert sorted(map(len, workspace.get_groups())) == [1, 1, 1, 2, 3]
    workspace.store.engine.dispose()
    sequence_count = int(os.environ.get("LINKR_SEQUENCE_COUNT", "0"))
    run_state_machine_as_test(
        lambda: StewardMachine(workspace.root),
        settings=settings(
            max_examples=sequence_count or 8,
            stateful_step_count=15,
            derandomize=not sequence_count,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
