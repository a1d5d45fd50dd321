"""Creating reference records for the entities that matched none."""

import polars as pl

from linkr_dagster.clustering.ids import format_id_column
from linkr_dagster.config.schemas import ENTITY, KEY, REJECTED
from linkr_dagster.connectors.keys import find_column
from linkr_dagster.engine.decisions import Decision, DecisionKind
from linkr_dagster.ingestion.staging import compute_staging_digest
from linkr_dagster.resolution.published_outcome import read_published_outcome
from linkr_dagster.store.batches import Load, format_created_label
from linkr_dagster.store.ledger import PENDING_ORIGIN, PendingAction
from linkr_dagster.store.store import Store

AUTHOR = "linkr"


def create_references(store: Store, name: str) -> int:
    """Stage the new records as a batch of the reference source, and return their count.

    The batch is stored in one transaction with the must-link decisions between each record and its group. Those
    preserve the link whatever the scores, and prevent a group from creating a second record. The caller holds the
    writer lock.
    """
    results = store.get_results(name)
    resolved_config = results.require_head().resolved_config
    if (link := resolved_config.matcher.link) is None or link.on_no_match != "create":
        return 0
    with results.get_head_lock():
        outcome = read_published_outcome(store, name)
        groups = outcome.links.filter(action="created").group_by("entity", "reference_id").agg("source", "id")
        if groups.is_empty():
            return 0
        golden = outcome.golden.join(groups.select(pl.col("entity").alias(ENTITY)), on=ENTITY, how="semi")
        source = resolved_config.sources[link.reference]
        columns = resolved_config.alignment.get(link.reference) or {
            column_name: column_name for column_name in (*source.key, *resolved_config.content_columns)
        }
        rows = pl.DataFrame(
            {column: golden.get_column(field, default=golden[ENTITY]) for column, field in columns.items()}
        )
        keys = golden.select(format_id_column(ENTITY)).to_series()
        rows = rows.with_columns(keys.alias(find_column(source.key[0], rows, link.reference)), keys.alias(KEY))
        # Not marked complete, so that a snapshot source does not treat it as the full table.
        load = Load(store.batches.write_load(rows, REJECTED.to_frame()), len(rows), 0, False, list(columns), ())
        link_decisions = [
            Decision(
                DecisionKind.MUST_LINK,
                frozenset([(link.reference, key), *zip(sources, ids, strict=True)]),
                origin=PENDING_ORIGIN,
            )
            for _, key, sources, ids in groups.sort("entity").iter_rows()
        ]
        file_name = f"{format_created_label(name)}{results.require_head().number}"
        action = PendingAction("create", AUTHOR, {}, added=link_decisions)
        store.add_created_batch(name, link.reference, file_name, load, compute_staging_digest(source), action)
    return len(rows)


def read_created_rows(store: Store, name: str) -> tuple[str, pl.DataFrame]:
    """Return the matcher's reference source, and the records that it created there, with their original values."""
    link = store.workspace.get_matcher(name).link
    assert link is not None
    batches = store.batches.list_active_batches([link.reference])
    created_tables = [
        store.batches.read_table(batch.loaded) for batch in batches if batch.file.startswith(format_created_label(name))
    ]
    columns = [KEY, *(batches[-1].loaded.columns if batches else store.workspace.get_source(link.reference).key)]
    return link.reference, pl.concat(
        [pl.DataFrame(schema=dict.fromkeys(columns, pl.String)), *created_tables], how="diagonal"
    )
