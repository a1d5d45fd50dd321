import random
import re
from contextlib import suppress

import polars as pl
import pytest
from anyascii import anyascii

from linkr_dagster.errors import LinkrError
from linkr_dagster.planning.erasure import forget
from linkr_dagster.stewardship.browsing import EntityFilter, list_entities_page
from linkr_dagster.stewardship.conflicts import StaleVersionError
from linkr_dagster.stewardship.queue import read_review_queue, read_review_status
from linkr_dagster.store.bulk import segments


@pytest.fixture
def low_mmap_threshold(monkeypatch):
    monkeypatch.setattr(segments, "MIN_MAPPED_ROWS", 100)


def fold_cell(text):
    return re.sub(r"[^\w\s]", "", anyascii(text))


def iter_expected_ids(outcome, entity_filter):
    """Yield the entity ids that match `entity_filter`, by a record-by-record reference implementation."""

    def contains_word(record, word):
        cells = [value.lower() for name, value in record.items() if value and not name.startswith("linkr:")]
        return any(
            cell == word if re.fullmatch(r"[-+]?\d+(\.\d+)?", cell) else fold_cell(word) in fold_cell(cell)
            for cell in cells
        )

    entities, statuses = {}, dict(outcome.golden[["linkr:entity", "linkr:status"]].rows())
    ids = dict(zip(outcome.clusters["entity"], outcome.clusters_table["entity_id"], strict=True))
    for record, state in zip(outcome.records.to_dicts(), outcome.clusters.to_dicts(), strict=True):
        entities.setdefault(state["entity"], []).append((record, state))
    for entity, members in sorted(entities.items(), key=lambda item: (len(item[1]) == 1, item[0])):
        searched = [record for record, state in members if entity_filter.show != "duplicates" or not state["is_master"]]
        scores = [state["score"] for _, state in members if not state["is_master"]]
        expected_statuses = {"any": [statuses[entity]], "unconfirmed": [None, "recheck"], "flagged": ["recheck"]}
        if (
            any(
                all(contains_word(record, word) for word in entity_filter.search.lower().split()) for record in searched
            )
            and (entity_filter.show != "unique" or not scores)
            and statuses[entity] in expected_statuses.get(entity_filter.status, [entity_filter.status])
            and (entity_filter.min_score is None or (scores and min(scores) >= entity_filter.min_score))
            and (entity_filter.max_score is None or (scores and min(scores) <= entity_filter.max_score))
        ):
            yield ids[entity]


def test_filters_and_the_queue_agree_with_the_export_through_actions_and_runs(workspace, people, low_mmap_threshold):
    rng = random.Random(5)
    workspace.run_pipeline(people.head(1500))
    results, nonempty_count = workspace.store.get_results("people"), 0
    for iteration in range(3):
        steward = workspace.create_steward(supersede=True)
        for pair in read_review_queue(results, 0, 2).pairs:
            steward.decide((pair.left.reference, pair.right.reference, rng.choice(["keep-left", "not-duplicates"])))
        for entity in list_entities_page(results, EntityFilter(show="duplicates"), 10 * iteration, 6).entities:
            with suppress(LinkrError):
                rng.choice([steward.confirm, steward.ignore, steward.split])(entity.members[-1].reference)
        if iteration == 1:
            workspace.run_pipeline(people.slice(1470, 60).with_columns(city=pl.lit("Neu (Stadt)")))
        outcome, queue = workspace.get_outcome(), read_review_queue(results, 0, 10_000)
        listed = [(pair.left.id, pair.right.id, pair.score) for pair in queue.pairs]
        assert listed and listed == outcome.review_table[["left_id", "right_id", "score"]].rows()
        postcode = people["postcode"].drop_nulls()[iteration]
        for search in ["", "", "", "", "AN", "an ROAD", "(stadt)", postcode, postcode[:4], people["city"][1480] or ""]:
            entity_filter = EntityFilter(
                search,
                rng.choice(["all", "all", "duplicates", "unique"]),
                "any" if search else rng.choice(["confirmed", "unconfirmed", "ignored", "flagged"]),
                rng.choice([None, None, None, 0.9]),
                rng.choice([None, None, None, 0.999]),
            )
            page, ids = (
                list_entities_page(results, entity_filter, 1, 30),
                list(iter_expected_ids(outcome, entity_filter)),
            )
            assert (page.total, [entity.id for entity in page.entities]) == (len(ids), ids[1:31]), entity_filter
            nonempty_count += bool(ids)
    assert nonempty_count > 15
    assert read_review_status(results).indicator_color == "yellow"


def test_erasure_removes_values_from_the_search_index(workspace, people, low_mmap_threshold):
    workspace.run_pipeline(
        pl.concat([people.head(300), people.slice(300, 1).with_columns(last_name=pl.lit("Quixwold"))])
    )
    assert list_entities_page(workspace.store.get_results("people"), EntityFilter("quixw"), 0, 5).total == 1

    def find_files_with_value():
        return [path for path in workspace.root.rglob("*.search.arrow") if b"quixwold" in path.read_bytes()]

    assert find_files_with_value()
    forget(workspace.store, ["crm:k300"])
    assert list_entities_page(workspace.store.get_results("people"), EntityFilter("quixw"), 0, 5).total == 0
    assert not find_files_with_value()


def test_only_actions_on_entities_that_changed_are_refused(workspace, people):
    workspace.run_pipeline(people.head(600))
    page = list_entities_page(workspace.store.get_results("people"), EntityFilter(show="duplicates"), 0, 3)
    first, second, third = (entity.members for entity in page.entities)
    workspace.create_steward().split(first[-1].reference)
    for record in (first[0], first[-1]):
        with pytest.raises(StaleVersionError, match=f"runa split records off \\({first[-1].reference}\\)"):
            workspace.create_steward(seen_version=page.version).confirm(record.reference)
    assert workspace.head.number == page.version + 1
    workspace.create_steward(seen_version=page.version).confirm(second[0].reference)
    workspace.run_pipeline(people.filter(id=third[0].id).with_columns(id=pl.lit("new")))
    with pytest.raises(StaleVersionError, match="a run published"):
        workspace.create_steward(seen_version=page.version).confirm(third[0].reference)
