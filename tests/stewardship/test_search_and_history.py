import polars as pl
import pytest
from typer.testing import CliRunner

from linkr_dagster.cli.steward import app as steward_app
from linkr_dagster.errors import LinkrError
from linkr_dagster.planning.erasure import forget
from linkr_dagster.stewardship.browsing import EntityFilter, list_entities_page
from linkr_dagster.stewardship.descriptions import describe_history_entry
from linkr_dagster.stewardship.history import build_history_entries, find_actions
from linkr_dagster.store.bulk import segments
from linkr_dagster.store.bulk.text_search import build_search_table, filter_search_table
from linkr_dagster.store.maintenance.garbage_collection import clean_results

CELLS = {
    "muller": ("Jürgen Müller", "+49 (0)30 1234 5678", "10115"),
    "nelson": ("Jason Nelson", "+1 212 702 8043", "10019"),
    "obrien": ("Siobhán O\u2019Brien", "020 7946 0018", None),
    "smith": ("Ann Smith Jones", "3127028043", "4741 Elm Road"),
    "ivanov": ("ИВАНОВ Пётр\0", None, "12.5"),
    "empty": (None, None, None),
}
RECORDS = """id,first_name,last_name,city,email
1,Runa,Osk,Bergen,runa@example.com
2,Tomas,Weller,Leeds,tomas@example.org
3,Ines,Vidal,Porto,ines@example.net
"""


@pytest.mark.parametrize(
    ("expected_keys", "queries"),
    [
        (["muller"], ["muller", "MÜLLER jurgen", "Mu\u0308ller", "030 12345678", "+49 30 12345678", "crm:muller"]),
        (["nelson"], ["Nelson, Jason", "nelson,jason", "(212) 702-8043", "2127028043", "+1-212-702-8043 jason"]),
        (["nelson"], ["10019", "nelson, 10019.", "10019 8043"]),
        (["obrien"], ["obrien", "O'Brien", "o\u2019brien siobhan", "+44 20 7946 0018", "0044 (0)20 7946 0018"]),
        (["smith"], ["smith-jones", "312.702.8043", "+1 (312) 702 8043", "Smith & Jones"]),
        (["ivanov"], ["иванов петр", "12.5"]),
        ([], ["1001", "125", "---", ".*", "\\", "nelson muller", "+1 412 702 8043", "nsm"]),
    ],
)
def test_search_ignores_accents_punctuation_and_word_order(expected_keys, queries):
    keys = list(CELLS)
    cells = [pl.Series(column) for column in zip(*CELLS.values(), strict=True)]
    table = build_search_table(pl.Series(range(len(keys))), cells, "crm:" + pl.Series(keys))
    for query in queries:
        assert [keys[row] for row in filter_search_table(table, query)[:, 0]] == expected_keys, query


def test_search_does_not_read_an_unfolded_index(workspace, monkeypatch):
    monkeypatch.setattr(segments, "MIN_MAPPED_ROWS", 1)
    workspace.run_pipeline(RECORDS.replace("Weller", "Müller"))
    head = workspace.head
    unfolded = (
        head["records"].scan_rows().select("linkr:row", text=pl.col("last_name").str.to_lowercase(), whole=pl.lit(""))
    )
    unfolded.write_ipc(head.directory / "indexes" / f"{head['records'].segments[0].name}.search.arrow")
    assert list_entities_page(workspace.store.get_results("people"), EntityFilter("muller"), 0, 5).total == 1


def test_search_and_history_follow_overrides_merges_expiry_and_erasure(workspace):
    workspace.run_pipeline(RECORDS)
    steward = workspace.create_steward(supersede=True)
    results = workspace.store.get_results("people")
    runa, tomas, ines = (workspace.get_entity_id(key) for key in "123")

    def search_entities(query):
        return [entity.id for entity in list_entities_page(results, EntityFilter(query), 0, 5).entities]

    def list_changes(subject):
        entries = build_history_entries(results, find_actions(results, subject))
        return [
            entry.changes and [(change.column, change.before, change.after) for change in entry.changes]
            for entry in entries
        ]

    steward.override("crm:3", "city", "Évora")
    second_override = steward.override("crm:3", "city", "Braga")
    assert (search_entities("braga vidal"), search_entities("evora")) == ([ines], [])
    steward.undo(second_override.action)
    assert (search_entities("braga"), search_entities("evora"), search_entities("porto")) == ([], [ines], [ines])
    merge = steward.merge("crm:1", "crm:2")
    for entity_id in (runa, tomas.lower()):
        (entry,) = build_history_entries(results, find_actions(results, entity_id))
        assert (entry.action.id, entry.names) == (merge.action, {"crm:1": "Runa Osk", "crm:2": "Tomas Weller"})
        assert {"Bergen", "Leeds"} in [{change.before, change.after} for change in entry.changes]
    with pytest.raises(LinkrError, match="no entity E9-9"):
        find_actions(results, "E9-9")

    expected = [[("city", "Braga", "Évora")], [("city", "Évora", "Braga")], [("city", "Porto", "Évora")]]
    assert list_changes(ines) == expected
    output = CliRunner().invoke(steward_app, ["history", "people", ines, "-w", str(workspace.root)]).output
    assert "Ines Vidal" in output and "city: 'Porto' -> 'Évora'" in output and "Tomas" not in output
    assert [action.id for action in steward.history(tomas)] == [merge.action]
    steward.undo(merge.action)
    undo_entry, merge_entry = build_history_entries(results, find_actions(results, tomas))
    assert undo_entry.names == merge_entry.names
    assert f"{runa} to {tomas}, first_name: 'Runa' -> 'Tomas'" in describe_history_entry(undo_entry)[-1]
    clean_results(results, keep_runs=0, reader_seconds=0)
    assert (list_changes(ines), list_changes(runa)) == (expected, [None, None])

    forget(workspace.store, ["crm:3"])
    entries = build_history_entries(results, find_actions(results, ines))
    assert len(entries) == 3 and search_entities("evora") == []
    assert not any(value in repr(entries) for value in ("Vidal", "Porto", "Évora", "Braga"))
    assert not results.ledger.find_actions_by_terms(["crm:3"])
