"""The Python API of a workspace."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, get_args

import polars as pl

from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.queries import explain as explaining
from linkr_dagster.queries.lookup import Answer, lookup_record
from linkr_dagster.resolution.changes import read_changes_since
from linkr_dagster.resolution.outcome import Outcome
from linkr_dagster.resolution.published_outcome import read_published_outcome
from linkr_dagster.stewardship.actions import Steward
from linkr_dagster.store.results import Results
from linkr_dagster.store.store import Store

PublishedTableName = Literal["golden", "clusters", "review", "rejected", "links", "changes"]
_TABLE_GETTERS: dict[str, Callable[[Outcome], pl.DataFrame]] = {
    "golden": lambda outcome: outcome.golden_table,
    "clusters": lambda outcome: outcome.clusters_table,
    "review": lambda outcome: outcome.review_table,
    "rejected": lambda outcome: outcome.rejected_table,
    "links": lambda outcome: outcome.links_table,
}


def get_outcome_table(outcome: Outcome, table_name: str) -> pl.DataFrame:
    return _TABLE_GETTERS[table_name](outcome)


def read(workspace: str | Path, name: str, table: PublishedTableName = "golden") -> pl.DataFrame:
    """One of a matcher's published tables, with stewards' decisions in it. It waits for no run."""
    if table not in get_args(PublishedTableName):
        raise LinkrError(describe_unknown_name("table", table, get_args(PublishedTableName)))
    store = Store(load_workspace(workspace))
    try:
        if table == "changes":
            return read_changes_since(store.get_results(name), 0)
        return get_outcome_table(read_published_outcome(store, name), table)
    finally:
        store.close()


def lookup(
    workspace: str | Path, name: str, values: Mapping[str, Any], *, source: str | None = None, id: str | None = None
) -> Answer:
    """A record's likely duplicates, with reasons, and the entity that a run would put it in. Nothing is stored."""
    return lookup_record(_get_results(workspace, name), values, source, id)


def explain(workspace: str | Path, name: str, left: str, right: str) -> explaining.Explanation:
    """Why two records, each named as SOURCE:ID, are or are not one entity."""
    return explaining.explain_records(_get_results(workspace, name), left, right)


def steward(workspace: str | Path, name: str, *, author: str | None = None, supersede: bool = False) -> Steward:
    """The actions of `linkr steward`, as methods."""
    return Steward(_get_results(workspace, name), author, supersede=supersede)


def _get_results(workspace: str | Path, name: str) -> Results:
    return _open_results(Path(workspace).resolve(), name)


@lru_cache(maxsize=16)
def _open_results(root: Path, name: str) -> Results:
    """Safe to cache: every query rereads the published version, which includes its own configuration."""
    return Store(load_workspace(root)).get_results(name)
