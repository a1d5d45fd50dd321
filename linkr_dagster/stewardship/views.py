"""A user's column layout, and the export of filtered entities in that layout."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import polars as pl
from pydantic.dataclasses import dataclass

from linkr_dagster.clustering.ids import format_id_column
from linkr_dagster.config.base import stored_as
from linkr_dagster.config.schemas import ENTITY, IDENTITY, KEY, PREFIX, ROW, SOURCE, STATUS
from linkr_dagster.errors import LinkrError
from linkr_dagster.stewardship.browsing import EntityFilter, select_entity_ids
from linkr_dagster.store.ledger import Ledger
from linkr_dagster.store.serialization import STORED_MODEL_CONFIG, deserialize_model
from linkr_dagster.store.versions import Version


@dataclass(frozen=True, config=STORED_MODEL_CONFIG)
class ColumnSettings:
    name: Annotated[str, stored_as("name")]
    title: Annotated[str, stored_as("title")]
    shown: Annotated[bool, stored_as("shown")] = True
    bold: Annotated[bool, stored_as("bold")] = False
    labelled: Annotated[bool, stored_as("labelled")] = False
    # On a new line under the column before it, instead of beside it.
    new_line: Annotated[bool, stored_as("new_line")] = False


def resolve_columns(version: Version, saved: Sequence[Mapping[str, Any]] | None) -> list[ColumnSettings]:
    """Return the columns of `version` with the user's `saved` settings. A column without any has the defaults."""
    saved_settings = [deserialize_model(ColumnSettings, document) for document in saved or ()]
    saved_columns = {settings.name: settings for settings in saved_settings}
    content = version.resolved_config.content_columns
    return [
        saved_columns.get(name, ColumnSettings(name, name, name in content)) for name in version.resolved_config.columns
    ]


def check_columns(columns: Sequence[ColumnSettings]) -> None:
    if not (titles := Counter(column.title for column in columns if column.shown)):
        raise LinkrError("show at least one column.")
    for title, count in titles.items():
        if count > 1:
            raise LinkrError(t"two columns are named {title!r}. Give each a name of its own.")
        if title.startswith(PREFIX):
            raise LinkrError(t"a column's name cannot start with {PREFIX!r}.")


def group_into_cells(columns: Sequence[ColumnSettings]) -> list[list[ColumnSettings]]:
    """Group the visible `columns` by the table cell that they share."""
    cell_groups: list[list[ColumnSettings]] = []
    for column in (candidate for candidate in columns if candidate.shown):
        if column.new_line and cell_groups:
            cell_groups[-1].append(column)
        else:
            cell_groups.append([column])
    return cell_groups


def build_view_table(
    version: Version, ledger: Ledger, filter: EntityFilter, columns: Sequence[ColumnSettings]
) -> pl.DataFrame:
    """Return a row for each record of each entity that matches `filter`."""
    order, golden = f"{PREFIX}order", version["golden_records"].scan_cached(STATUS)
    selected_entities = (
        pl.DataFrame({ENTITY: select_entity_ids(version, ledger, filter)}).with_row_index(order).join(golden, on=ENTITY)
    )
    is_master, score = f"{PREFIX}is_master", f"{PREFIX}score"
    clusters = version["clusters"].scan_rows().rename({"entity": ENTITY, "is_master": is_master, "score": score})
    rows = selected_entities.join(clusters[[ROW, ENTITY, is_master, score]], on=ENTITY)
    rows = rows.join(version["records"].fetch_rows(rows[ROW].to_numpy()), on=ROW)
    rows = rows.sort(order, ~pl.col(is_master), *IDENTITY)
    user_columns = {column.title: rows[column.name] for column in columns if column.shown}
    system_columns = rows.select(
        entity_id=format_id_column(ENTITY), status=STATUS, source=SOURCE, id=KEY, is_master=is_master, score=score
    )
    return pl.DataFrame(
        {PREFIX * (series.name in user_columns) + series.name: series for series in system_columns} | user_columns
    )
