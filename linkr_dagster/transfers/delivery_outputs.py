"""Recording each file and table that a target writes, so that an erasure can find its rows there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from linkr_dagster.config.connections import Destination
from linkr_dagster.config.mapping import ColumnType
from linkr_dagster.connectors.databases import open_database
from linkr_dagster.store.deliveries import UNTRACED_SOURCE, DeliveryRepository, TargetOutput
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.delivery_content import TargetContent, read_target_content


def get_table_owner_id(store: Store, name: str) -> str:
    """Return the owner id under which a database records the target's table."""
    return f"target {name} of {store.store_id}"


@contextmanager
def record_output(store: Store, name: str, content: TargetContent) -> Iterator[TargetOutput]:
    """Wrap the write of `content`. Its lineage is stored first, so that a crash leaves no row unrecorded."""
    deliveries, lineage = DeliveryRepository(store, name), content.build_lineage(store)
    output = deliveries.add_output(_describe_output(store, name, content))
    previous_lineage = deliveries.read_lineage(output)
    is_replaced = store.workspace.get_target(name).mode == "replace"
    if not is_replaced:
        # An earlier delivery has traced these rows, and their lineage is retained.
        is_delivered = pl.col("identity").is_in(previous_lineage["identity"].implode())
        lineage = lineage.remove(is_delivered, source=UNTRACED_SOURCE)
    new_lineage = lineage.join(previous_lineage, on=lineage.columns, how="anti")
    if len(new_lineage):
        deliveries.write_lineage(output, pl.concat([previous_lineage, new_lineage]))
    yield output
    if is_replaced:
        if len(previous_lineage) + len(new_lineage) != len(lineage):
            deliveries.write_lineage(output, lineage)
        deliveries.save_output(replace(output, has_untracked_rows=False), is_exclusive=True)


def record_untracked_outputs(store: Store, name: str) -> None:
    """Record the files and tables of a target whose deliveries predate the recording of outputs."""
    deliveries = DeliveryRepository(store, name)
    state = deliveries.read_state()
    if state.outputs or not state.fingerprint:
        return
    template = replace(
        _describe_output(store, name, read_target_content(store, name)), has_untracked_rows=True, erased_at=0
    )
    outputs = [replace(template, file=file, table=None) for file in state.files]
    if destination := template.table:
        with open_database(store.workspace, destination.connection) as database:
            tables = database.list_created_tables(destination.namespace, template.owner)
        outputs += [
            replace(template, table=Destination(**destination.model_dump() | {"table": table}))
            for table in dict.fromkeys([destination.table, *tables])
        ]
    deliveries.write_state(replace(state, outputs=tuple(outputs)))


def _describe_output(store: Store, name: str, content: TargetContent) -> TargetOutput:
    target = store.workspace.get_target(name)
    types_by_name: dict[str, ColumnType] = {column.name: column.type for column in target.columns if column.type}
    for column, dtype in content.table.schema.items():
        if dtype.is_numeric() or dtype == pl.Boolean:
            types_by_name[column] = "boolean" if dtype == pl.Boolean else "integer" if dtype.is_integer() else "decimal"
    return TargetOutput(
        file=target.file,
        table=target.database,
        owner=get_table_owner_id(store, name),
        matcher=target.matcher,
        source=content.published.source,
        content=target.content,
        locator_columns=tuple(content.locator_columns),
        is_located_by_identity=bool(content.identity_columns)
        and all(types_by_name.get(column, "text") == "text" for column in content.identity_columns),
        column_types=types_by_name,
    )
