"""Entity changes between two versions."""

import polars as pl

from linkr_dagster.config.schemas import CHANGES, ROW

CHANGE_KINDS = ("created", "merged", "split", "changed", "retired")


def find_changes(
    before: pl.DataFrame, after: pl.DataFrame, redirects: pl.DataFrame, updated_entities: pl.Series
) -> pl.DataFrame:
    """Return a row for each entity that differs between two clusters tables that cover the same complete entities.

    `redirects` covers the retired ids, and `updated_entities` lists the entities whose golden record differs.
    """
    if before.is_empty():
        return _build_change_rows(after.filter("is_master"), "created").sort("entity")
    moved_records = (
        before.select(ROW, old="entity", was_master="is_master")
        .join(after.select(ROW, "entity", "is_master"), on=ROW, how="full")
        .filter(pl.col("old").ne_missing(pl.col("entity")) | (pl.col("was_master") != pl.col("is_master")))
    )
    # An id that returns and absorbs a younger one is no split of that one.
    split_origins = (
        moved_records.join(redirects.rename({"entity": "old"}), on="old", how="left")
        .drop_nulls("entity")
        .with_columns(old=pl.when(pl.col("successor").ne_missing(pl.col("entity"))).then("old"))
    )
    destinations = split_origins.group_by("entity").agg(other=pl.col("old").min())
    new_entities = destinations.join(before, on="entity", how="anti")
    affected = (
        pl.concat([moved_records["old"], moved_records["entity"], updated_entities])
        .drop_nulls()
        .unique()
        .to_frame("entity")
    )
    surviving_entities = affected.join(before, on="entity", how="semi").join(after, on="entity", how="semi")
    removed_entities = redirects.rename({"successor": "other"})
    has_counterpart = pl.col("other").is_not_null()
    return pl.concat(
        [
            _build_change_rows(new_entities.filter(~has_counterpart), "created"),
            _build_change_rows(new_entities.filter(has_counterpart), "split"),
            _build_change_rows(removed_entities.filter(has_counterpart), "merged"),
            _build_change_rows(removed_entities.filter(~has_counterpart), "retired"),
            _build_change_rows(surviving_entities, "changed"),
        ]
    ).sort("entity")


def count_changes(changes: pl.DataFrame) -> dict[str, int]:
    return dict.fromkeys(CHANGE_KINDS, 0) | dict(changes["change"].value_counts().iter_rows())


def _build_change_rows(entities: pl.DataFrame, kind: str) -> pl.DataFrame:
    counterpart = pl.col("other") if "other" in entities.columns else pl.lit(None)
    return entities.select("entity", change=pl.lit(kind), other=counterpart).cast(CHANGES)
