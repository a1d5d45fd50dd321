"""The published tables that a target or a derived source reads."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from linkr_dagster.clustering.ids import format_id, format_id_column
from linkr_dagster.config.schemas import CHANGES, KEY, list_user_columns
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.config.targets import SUCCESSOR_COLUMN, TargetConfig
from linkr_dagster.connectors.keys import find_column
from linkr_dagster.ingestion.replay import replay_batches
from linkr_dagster.ingestion.standardized_tables import (
    get_table_inputs,
    list_current_batches,
    refresh_standardized_table,
)
from linkr_dagster.resolution.changes import read_changes_since
from linkr_dagster.resolution.outcome import Outcome
from linkr_dagster.resolution.published_outcome import read_published_outcome
from linkr_dagster.resolution.reference_creation import read_created_rows
from linkr_dagster.store.standardized import StandardizedTables
from linkr_dagster.store.state_digests import compute_state_digest
from linkr_dagster.store.store import Store

_MEMBERS = pl.Schema({"identity": pl.String, "source": pl.String, "key": pl.String})


@dataclass(frozen=True)
class PublishedTable:
    table: pl.DataFrame
    # The table's columns that identify a row; none for a source without a key.
    key_columns: list[str]
    # The identity of each row, with or without key columns.
    identities: pl.Series
    # Returns the `source` and `key` of each record that a row derives from, with the row's `identity`.
    read_members: Callable[[], pl.DataFrame]
    # The source whose records the rows are, if they are records.
    source: str | None = None


def get_content_state(store: Store, config: TargetConfig | SourceConfig) -> str | None:
    """Return a token that changes whenever the content may have, or None without content. Reads no table."""
    if config.matcher:
        head = store.get_results(config.matcher).read_head()
        return f"version {head.number}" if head else None
    if config.standardization:
        inputs = get_table_inputs(store, config.standardization)
        return inputs.fingerprint if inputs.batches else None
    assert isinstance(config, TargetConfig) and config.source
    loads = [(batch.loaded.name, batch.loaded.staged_count) for batch in list_current_batches(store, config.source)]
    return compute_state_digest(loads, store.workspace.get_source(config.source)) if loads else None


def read_content(store: Store, config: TargetConfig | SourceConfig) -> PublishedTable:
    if config.matcher:
        return _read_matcher_content(
            store, config.matcher, config.content if isinstance(config, TargetConfig) else "golden"
        )
    if config.standardization:
        refresh_standardized_table(store, config.standardization)
        name = store.workspace.get_standardization(config.standardization).source
        return build_record_content(store, name, StandardizedTables(store).read_table(config.standardization))
    assert isinstance(config, TargetConfig) and config.source
    loads = [batch.loaded for batch in list_current_batches(store, config.source)]
    return build_record_content(
        store, config.source, replay_batches(store.batches, store.workspace.get_source(config.source), loads)
    )


def build_record_content(store: Store, source: str, rows: pl.DataFrame) -> PublishedTable:
    key_columns = [find_column(name, rows, source) for name in store.workspace.get_source(source).key]
    members = rows.select(identity=KEY, source=pl.lit(source), key=KEY)
    return PublishedTable(rows[list_user_columns(rows)], key_columns, rows[KEY], lambda: members, source)


def has_entity_rows(target: TargetConfig) -> bool:
    return target.matcher is not None and target.content == "golden"


def add_successor_column(table: pl.DataFrame, target: TargetConfig) -> pl.DataFrame:
    """Add the null `SUCCESSOR_COLUMN` to `table`, if the mapping of `target` may select it."""
    if has_entity_rows(target) and SUCCESSOR_COLUMN not in table.columns:
        return table.with_columns(pl.lit(None, pl.String).alias(SUCCESSOR_COLUMN))
    return table


def _select_table(outcome: Outcome, content: str) -> pl.DataFrame:
    match content:
        case "golden":
            return outcome.golden_table
        case "clusters":
            return outcome.clusters_table
        case "links":
            return outcome.links_table
    raise ValueError(f"content must be 'golden', 'clusters' or 'links', not {content!r}")


def _read_matcher_content(store: Store, name: str, content: str) -> PublishedTable:
    if content == "created":
        return build_record_content(store, *read_created_rows(store, name))
    if content == "changes":
        table, key_columns = read_changes_since(store.get_results(name), 0), ["version", "entity_id"]
        identities = table.select(pl.concat_str(key_columns, separator=":")).to_series()
        return PublishedTable(table, key_columns, identities, _MEMBERS.to_frame)
    outcome = read_published_outcome(store, name)
    table = _select_table(outcome, content)
    key_columns = ["entity_id"] if content == "golden" else ["source", "id"]
    identity = pl.concat_str(key_columns, separator=":").alias("identity")

    def read_members() -> pl.DataFrame:
        members = (outcome.clusters_table if content == "golden" else table).select(identity, "source", key="id")
        if content == "links" and (link := outcome.fitted.resolved_config.matcher.link):
            references = table.select(identity, source=pl.lit(link.reference), key="reference_id").drop_nulls()
            return pl.concat([members.cast(_MEMBERS), references.cast(_MEMBERS)])
        return members.cast(_MEMBERS)

    return PublishedTable(table, key_columns, table.select(identity).to_series(), read_members)


def read_successors(store: Store, name: str, current_ids: pl.Series) -> pl.DataFrame:
    """Return each merged-away `entity_id` that is not among `current_ids`, and its final `successor`."""
    changes = _read_changes(store, name).filter(pl.col("change") != "changed").unique("entity", keep="last")
    merges = changes.filter(pl.col("change") == "merged", ~format_id_column("entity").is_in(current_ids.implode()))
    # Each pass doubles the length of the chains that are resolved.
    for _ in range(len(merges).bit_length()):
        merges = merges.with_columns(pl.col("other").replace(merges["entity"], merges["other"]))
    return merges.select(entity_id=format_id_column("entity"), successor=format_id_column("other"))


def list_erased_entities(store: Store, name: str, since: float) -> list[str]:
    """List the entities that erasures after the time `since` changed, and those that their records came from."""
    results = store.get_results(name)
    entities = {
        entity
        for publication in results.list_publications()
        if publication.kind == "forget" and publication.published_at > since
        for entity in results.read_changes(publication)["entity"]
    }
    changes = _read_changes(store, name) if entities else CHANGES.to_frame()
    origins = pl.concat(
        [
            changes.filter(change="merged").select(entity="other", origin="entity"),
            changes.filter(change="split").select("entity", origin="other"),
        ]
    )
    while new_entities := set(origins.filter(pl.col("entity").is_in(entities))["origin"]) - entities:
        entities |= new_entities
    return [format_id(entity) for entity in sorted(entities)]


def _read_changes(store: Store, name: str) -> pl.DataFrame:
    results = store.get_results(name)
    return pl.concat([CHANGES.to_frame(), *map(results.read_changes, results.list_publications())])
