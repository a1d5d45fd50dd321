"""Records that left a matcher, retained so that they regain their row numbers and entity ids if they return.

A row number belongs to one holder of a key. If a key passes to someone else, the earlier holder's row becomes a former
record and the new holder gets a new row, so the rest of a run sees a deletion and an addition.
"""

from collections.abc import Collection

import polars as pl

from linkr_dagster.arrays import Bools, Ints
from linkr_dagster.config.schemas import (
    ENTITY,
    FORMER_RECORDS,
    IDENTITY,
    REMOVED_IN,
    ROW,
    SOURCE,
    WAS_MASTER,
    list_user_columns,
)
from linkr_dagster.engine.decisions import Identity, build_identity_frame
from linkr_dagster.engine.replacement import find_replaced_rows, select_identifying_columns
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.store.bulk.indexes import IDENTITY_INDEX, hash_identities
from linkr_dagster.store.versions import Version

_INDEX = "linkr:index"
_NO_RECLAIMABLE_IDS = FORMER_RECORDS.to_frame()[[ROW, ENTITY, WAS_MASTER]].rename(
    {ENTITY: "entity", WAS_MASTER: "is_master"}
)


def find_row_numbers(
    base_version: Version, resolved_config: ResolvedConfig, incoming_records: pl.DataFrame, stored_records: pl.DataFrame
) -> pl.Series:
    """Return the row number of each incoming record in `stored_records` or the former records, or null if it is new."""
    rows = pl.repeat(None, len(incoming_records), dtype=pl.Int64, eager=True).alias(ROW)

    def assign_rows(records: pl.DataFrame, holders: pl.DataFrame) -> None:
        pairs = records[[_INDEX, *IDENTITY]].join(
            holders[IDENTITY].with_row_index(), on=IDENTITY, maintain_order="left_right"
        )
        is_replaced = _find_replaced_records(
            base_version.resolved_config, resolved_config, holders[pairs["index"]], incoming_records[pairs[_INDEX]]
        )
        pairs = pairs.filter(~is_replaced).unique(_INDEX, keep="last", maintain_order=True)
        rows.scatter(pairs[_INDEX], holders[ROW].gather(pairs["index"]))

    identities = incoming_records[IDENTITY].with_row_index(_INDEX)
    if len(stored_records):
        assign_rows(identities, stored_records)
    if base_version["former_records"].segments:
        identities = identities.filter(rows.is_null())
        assign_rows(identities, find_former_records(base_version, identities))
    return rows


def find_former_records(version: Version, identities: pl.DataFrame) -> pl.DataFrame:
    """Return the former records with these `identities`, in order of removal."""
    candidates = version["former_records"].find_rows(IDENTITY_INDEX, hash_identities(identities))
    return candidates.join(identities[IDENTITY], on=IDENTITY, how="semi").sort(REMOVED_IN)


def find_reclaimable_ids(head: Version, version: Version, rows: Ints | None) -> pl.DataFrame:
    """Return the row, entity and `is_master` of each returning record in `rows` whose entity is retired in `head`."""
    table = head["former_records"]
    if not table.segments:
        return _NO_RECLAIMABLE_IDS
    former = table.scan_rows([ENTITY, WAS_MASTER]) if rows is None else table.fetch_rows(rows)
    former = former.select(ROW, entity=ENTITY, is_master=WAS_MASTER)
    if former.is_empty():
        return former
    returning = former.join(version["records"].fetch_rows(former[ROW].to_numpy())[[ROW]], on=ROW, how="semi")
    entity_ids = returning["entity"].to_numpy()
    retired = head["redirects"].fetch_rows(entity_ids).filter(pl.col("successor").is_null())
    # A rollback revives ids without deleting their redirects.
    return returning.join(retired, on="entity", how="semi").join(
        head["clusters"].fetch_rows(entity_ids, "entity"), on="entity", how="anti"
    )


def update_former_records(head: Version, version: Version, touched_rows: Ints | None) -> Version:
    """Return `version` with the former records of `head`, plus those that it removes, minus those that it restores."""
    before, after = (
        state["clusters"].scan_rows(["entity", "is_master"])
        if touched_rows is None
        else state["clusters"].fetch_rows(touched_rows)
        for state in (head, version)
    )
    table = head["former_records"]
    restored_rows = table.fetch_rows(after.join(before, on=ROW, how="anti")[ROW].to_numpy())[ROW]
    removed = before.join(after, on=ROW, how="anti").select(
        ROW,
        pl.col("entity").alias(ENTITY),
        pl.col("is_master").alias(WAS_MASTER),
        pl.lit(head.number + 1, pl.Int64).alias(REMOVED_IN),
    )
    if len(removed) or len(restored_rows):
        removed = removed.join(head["records"].fetch_rows(removed[ROW].to_numpy()), on=ROW)
        removed = removed[[*FORMER_RECORDS, *head.resolved_config.content_columns]]
        if removed.schema == table.schema:
            table = table.apply_delta(removed, restored_rows.to_numpy())
        else:
            retained = table.scan_rows().filter(~pl.col(ROW).is_in(restored_rows.implode()))
            table = table.replace_rows(pl.concat([retained, removed], how="diagonal"))
    version = version.with_changes({"former_records": table})
    removed_sources = head.resolved_config.sources.keys() - version.resolved_config.sources.keys()
    return delete_former_records(version, sources=removed_sources) if removed_sources else version


def delete_former_records(
    version: Version, *, identities: Collection[Identity] = (), sources: Collection[str] = ()
) -> Version:
    """Rewrite the former records without `identities` and `sources`, which a delta would only hide."""
    table = version["former_records"]
    if not table.segments:
        return version
    retained = table.scan_rows().filter(~pl.col(SOURCE).is_in(list(sources)))
    retained = retained.join(build_identity_frame(identities), on=IDENTITY, how="anti")
    return version.with_changes({"former_records": table.replace_rows(retained)})


def _find_replaced_records(
    old_config: ResolvedConfig, new_config: ResolvedConfig, old_records: pl.DataFrame, new_records: pl.DataFrame
) -> Bools:
    semantic_types = {field.name: field.semantic_type for field in old_config.fields}
    old_records = old_records[[*IDENTITY, *(name for name in list_user_columns(old_records) if name in semantic_types)]]
    is_replaced = find_replaced_rows(old_records, new_records, select_identifying_columns(old_records, semantic_types))
    # Under another alignment, a field's old and new values come from different columns.
    realigned_sources = [
        source
        for source, columns in old_config.alignment.items()
        if not columns.items() <= new_config.alignment.get(source, {}).items()
    ]
    return is_replaced & ~old_records[SOURCE].is_in(realigned_sources).to_numpy()
