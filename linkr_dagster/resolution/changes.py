"""Change tables, formatted for display."""

import polars as pl

from linkr_dagster.clustering.ids import format_id_column
from linkr_dagster.config.schemas import CHANGES, ENTITY, list_user_columns
from linkr_dagster.errors import LinkrError
from linkr_dagster.store.results import Publication, Results
from linkr_dagster.store.versions import Version


def read_changes_since(results: Results, since: int | None = None) -> pl.DataFrame:
    """Return the changes of every version after `since`; by default, those of the head."""
    head_number = results.require_head().number
    since = head_number - 1 if since is None else since
    if not 0 <= since <= head_number:
        raise LinkrError(t"{results.name!r} has the versions 1 to {head_number}.")
    change_tables = [
        results.read_changes(publication).with_columns(version=publication.number)
        for publication in results.list_publications()[since:]
    ]
    return pl.concat(change_tables or [CHANGES.to_frame().with_columns(version=0)]).select("version", *_DISPLAY_COLUMNS)


def sample_changes(changes: pl.DataFrame, max_count: int) -> pl.DataFrame:
    """Return the first `max_count` changes of each kind, except `created`, which needs no example."""
    return changes.filter(pl.col("change") != "created", pl.int_range(pl.len()).over("change") < max_count)


def describe_publication(results: Results, publication: Publication) -> pl.DataFrame:
    """Return sample changes of `publication`, with golden values if it and its predecessor are still retained."""
    before, after = results.read_version(publication.number - 1), results.read_version(publication.number)
    examples = sample_changes(results.read_changes(publication), 30)
    return describe_changes(before, after, examples) if before and after else examples.select(*_DISPLAY_COLUMNS)


def describe_changes(before: Version, after: Version, changes: pl.DataFrame) -> pl.DataFrame:
    """Return `changes` with one row for each golden value that differs between `before` and `after`."""
    changed_entities = changes.filter(change="changed")["entity"].to_numpy()
    sides = [
        (golden := version["golden_records"].fetch_rows(changed_entities))
        .select(ENTITY, *list_user_columns(golden))
        .unpivot(index=ENTITY, variable_name="linkr:column", value_name=f"linkr:{side}")
        .rename(lambda name: name.removeprefix("linkr:"))
        .cast({side: pl.String})
        for side, version in (("before", before), ("after", after))
    ]
    values = sides[0].join(sides[1], on=["entity", "column"], how="full", coalesce=True)
    values = values.filter(pl.col("before").ne_missing(pl.col("after")))
    table = changes.join(values, on="entity", how="left").sort("entity", "column")
    return table.select(*_DISPLAY_COLUMNS, "column", "before", "after")


_DISPLAY_COLUMNS = (
    format_id_column("entity").alias("entity_id"),
    pl.col("change"),
    format_id_column("other").alias("other_entity_id"),
)
