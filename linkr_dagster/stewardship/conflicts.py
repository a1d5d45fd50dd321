"""Optimistic concurrency control: rejecting an action on entities that changed after the steward viewed them."""

from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from linkr_dagster.arrays import Ints, is_in_sorted
from linkr_dagster.clustering.ids import format_id
from linkr_dagster.errors import LinkrError
from linkr_dagster.stewardship.descriptions import format_action_time, list_action_records, summarize_action
from linkr_dagster.stewardship.references import format_truncated_list
from linkr_dagster.store.results import Publication, Results

_MAX_REPORTED_CONFLICTS = 3
_MAX_VERSION_NUMBER = 2**31 - 1


class StaleVersionError(LinkrError):
    """Another steward's action, or a run, changed the entities concurrently."""


def check_unchanged(results: Results, seen_version: int, entities: Ints) -> None:
    """Raise `StaleVersionError` if a publication after `seen_version` changed any of `entities`.

    A moved record also changes the entity that it joins, so checking the current entities is sufficient.
    """
    messages = []
    for publication in reversed(results.list_publications(after=min(max(seen_version, 0), _MAX_VERSION_NUMBER))):
        if len(changed_entities := entities[is_in_sorted(entities, _read_changed_entities(results, publication))]):
            ids = format_truncated_list([format_id(entity) for entity in np.unique(changed_entities).tolist()])
            messages.append(f"{ids} changed after you opened it: {_describe_cause(results, publication)}.")
            if len(messages) == _MAX_REPORTED_CONFLICTS:
                break
    if messages:
        raise StaleVersionError(" ".join([*messages, "Your action was not applied. Look at it again, then decide."]))


def _describe_cause(results: Results, publication: Publication) -> str:
    for action in results.ledger.list_actions(version=publication.number, limit=1):
        records = format_truncated_list(list_action_records(action))
        return (
            f"{action.author} {summarize_action(action)}{records and f' ({records})'} "
            f"on {format_action_time(action)} UTC, action {action.id}"
        )
    return f"a {publication.kind} published version {publication.number}"


def _read_changed_entities(results: Results, publication: Publication) -> Ints:
    if not (cache_entry := _get_cache_entry(results.cache_key, publication.changes)):
        cache_entry.append(np.sort(results.read_changes(publication)["entity"].to_numpy()))
    return cache_entry[0]


@lru_cache(maxsize=4096)
def _get_cache_entry(results_key: Hashable, changes: str) -> list[Ints]:
    """Return a mutable cache entry. Concurrent stewards check the same few publications while holding the lock."""
    return []
