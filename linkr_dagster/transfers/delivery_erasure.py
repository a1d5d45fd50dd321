"""Deleting erased records from the files and tables that a target has written, without delivering anything."""

import time
from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from linkr_dagster.config.connections import Destination
from linkr_dagster.config.files.dependencies import ConfigReference, list_dependents
from linkr_dagster.connectors.databases import open_database
from linkr_dagster.connectors.row_deletion import read_remaining_rows, read_written_file, select_locators
from linkr_dagster.connectors.row_digests import compute_row_digests, compute_text_digests
from linkr_dagster.connectors.writers import write_table
from linkr_dagster.errors import LinkrError, Message
from linkr_dagster.formatting import format_count
from linkr_dagster.resolution.published_outcome import read_published_outcome
from linkr_dagster.resolution.published_tables import list_erased_entities, read_successors
from linkr_dagster.store.atomic_files import write_atomically
from linkr_dagster.store.deliveries import UNTRACED_SOURCE, DeliveryRepository, TargetOutput
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.delivery_outputs import get_table_owner_id, record_untracked_outputs


def erase_from_target(
    store: Store, name: str, keys_by_source: Mapping[str, Collection[str]], exclusive_values: Collection[str]
) -> list[str]:
    """Delete every row that derives from the records, and return a message for each output that may retain one.

    Where the lineage is incomplete, rows are also found by `exclusive_values`, which only the records have had.
    """
    deliveries = DeliveryRepository(store, name)
    sources = [ConfigReference("source", source) for source in keys_by_source]
    affected_configs = [*sources, *list_dependents(store.workspace, *sources)]
    messages = _describe_unrecorded_outputs(store, deliveries)

    def report_failure(location: str, error: Exception) -> None:
        messages.append(
            Message.from_template(
                t"The target {deliveries.config_name} may still hold it in {location}: {error} "
                t"Repeat `linkr forget` once that is fixed."
            )
        )

    with deliveries.lock_target():
        if ConfigReference("target", name) in affected_configs:
            try:
                record_untracked_outputs(store, name)
            except LinkrError as error:
                report_failure("its files and tables", error)
        for output in deliveries.read_state().outputs:
            try:
                messages += _OutputErasure(
                    store, name, output, keys_by_source, exclusive_values, affected_configs
                ).erase_rows()
            except (LinkrError, OSError) as error:
                report_failure(output.label, error)
    return list(dict.fromkeys(messages))


class _OutputErasure:
    def __init__(
        self,
        store: Store,
        name: str,
        output: TargetOutput,
        keys_by_source: Mapping[str, Collection[str]],
        exclusive_values: Collection[str],
        affected_configs: Collection[ConfigReference],
    ) -> None:
        self._deliveries = DeliveryRepository(store, name)
        self._store, self._name, self._output = store, self._deliveries.config_name, output
        self._exclusive_values = [value.strip().lower() for value in exclusive_values]
        origin = ConfigReference("matcher", output.matcher) if output.matcher else ("source", output.source)
        self._is_orphaned = origin[1] not in (store.workspace.matchers if output.matcher else store.workspace.sources)
        # Whether the output may hold rows that its lineage does not attribute to their records.
        self._is_incomplete = (
            output.has_untracked_rows or UNTRACED_SOURCE in self._deliveries.read_lineage(output)["source"]
        )
        self._is_affected = origin in affected_configs or (self._is_orphaned and self._is_incomplete)
        self._keys_by_source = {source: list(keys) for source, keys in keys_by_source.items()}
        # Dependents follow their inputs in `affected_configs`.
        for kind, source_name in affected_configs:
            if kind == "source" and source_name not in keys_by_source:
                self._keys_by_source[source_name] = self._list_derived_keys(source_name)

    def erase_rows(self) -> list[str]:
        """The lineage is purged last, so that a repeat after a failure finds the rows again."""
        output, started_at = self._output, time.time()
        # A change names entities only, and tells the table's readers which of them to delete.
        if output.content == "changes":
            return []
        lineage = self._deliveries.read_lineage(output)
        is_erased_record = pl.any_horizontal(
            (pl.col("source") == source) & pl.col("record").is_in(_digest_texts(keys).implode())
            for source, keys in self._keys_by_source.items()
        )
        identities = lineage.filter(is_erased_record)["identity"]
        if identities.is_empty() and not self._is_affected:
            return []
        digests, messages = lineage["row"].clear(), []
        if output.has_untracked_rows:
            untracked_identities, untracked_digests = self._find_untracked_rows()
            identities = pl.concat([identities, untracked_identities])
            if output.is_located_by_identity:
                digests = untracked_digests
        is_erased_row = pl.col("identity").is_in(identities.implode())
        # A row that also derives from an unrelated record is equally that record's.
        erased_rows = lineage.filter(is_erased_row).join(lineage.filter(~is_erased_row), on="row", how="anti")
        digests = pl.concat([erased_rows["row"], digests.alias("row")])
        if output.table:
            messages += self._erase_from_table(output.table, digests, identities)
        else:
            messages += self._erase_from_file(digests)
        self._deliveries.write_lineage(output, lineage.filter(~is_erased_row))
        self._deliveries.save_output(replace(output, erased_at=started_at))
        return messages

    def _list_derived_keys(self, source_name: str) -> list[str]:
        source = self._store.workspace.get_source(source_name)
        if source.matcher:
            return list_erased_entities(self._store, source.matcher, self._output.erased_at)
        standardization = self._store.workspace.get_standardization(str(source.standardization))
        return self._keys_by_source.get(standardization.source, [])

    def _find_untracked_rows(self) -> tuple[pl.Series, pl.Series]:
        """Return the digests of the identities and of the key columns of erased rows that have no lineage."""
        output = self._output
        if output.source:
            digests = _digest_texts(self._keys_by_source.get(output.source, []))
            return digests, digests
        if output.content == "golden":
            entities = (
                [] if self._is_orphaned else list_erased_entities(self._store, str(output.matcher), output.erased_at)
            )
            return _digest_texts(entities), _digest_texts(entities)
        records = [(source, key) for source, keys in self._keys_by_source.items() for key in keys]
        identities = _digest_texts([f"{source}:{key}" for source, key in records])
        records += [
            (former, key) for former, current in output.renamed_sources for key in self._keys_by_source.get(current, [])
        ]
        frame = pl.DataFrame(records, {"source": pl.String, "id": pl.String}, orient="row")
        return identities, compute_row_digests(frame)

    def _erase_from_file(self, digests: pl.Series) -> list[str]:
        output, messages = self._output, list[str]()
        path = self._store.workspace.root / str(output.file)
        if not path.exists():
            return []
        if self._is_incomplete and len(table := read_written_file(path, output.column_types)):
            digests, messages = self._search_rows(table, select_locators(path, table, output.locator_columns), digests)
        if len(digests):
            rows = read_remaining_rows(path, output.locator_columns, digests, output.column_types)
            if rows is not None:
                with write_atomically(path) as file:
                    write_table(file, path.suffix, rows)
        return messages

    def _erase_from_table(self, destination: Destination, digests: pl.Series, identities: pl.Series) -> list[str]:
        locator_columns, messages = self._output.locator_columns, list[str]()
        # A rename or a removal transfers only the target's current table to the new name.
        names = (self._deliveries.target, self._deliveries.removed_name, self._deliveries.config_name)
        owners = [*(get_table_owner_id(self._store, name) for name in names), self._output.owner]
        with open_database(self._store.workspace, destination.connection) as database:
            for owner in dict.fromkeys(owners):
                exists, is_created, marker = database.inspect_table(
                    destination, owner, lambda table: (table.exists, table.is_created, table.marker)
                ) or (False, False, None)
                if not exists:
                    return []
                if is_created:
                    if self._is_incomplete and (
                        tables := database.inspect_table(
                            destination, owner, lambda table: table.fetch_rows(locator_columns)
                        )
                    ):
                        digests, messages = self._search_rows(*tables, digests)
                    if len(digests):
                        database.delete_rows(destination, owner, locator_columns, digests)
                    self._drop_from_snapshot(marker, pl.concat([identities, digests]))
                    return messages
        return [
            f"The target {self._name} may hold it in {self._output.label}: "
            "LinkR deletes nothing from a table that it did not create."
        ]

    def _drop_from_snapshot(self, marker: str | None, identities: pl.Series) -> None:
        """Make the next delivery write the row of an entity again, if other records remain in it."""
        self._deliveries.filter_snapshot(marker, lambda keys: ~compute_text_digests(keys).is_in(identities.implode()))

    def _search_rows(
        self, rows: pl.DataFrame, locators: pl.DataFrame, digests: pl.Series
    ) -> tuple[pl.Series, list[str]]:
        """Add the rows with an exclusive value to `digests`, and report if rows of unknown origin remain."""
        row_digests = compute_row_digests(locators)
        cells = pl.all().cast(pl.String).str.strip_chars().str.to_lowercase()
        has_value = rows.select(pl.any_horizontal(cells.is_in(self._exclusive_values))).to_series().fill_null(False)
        digests = pl.concat([digests, row_digests.filter(has_value)])
        remaining_digests = row_digests.filter(~row_digests.is_in(digests.implode()))
        if not (row_count := self._count_untraced_rows(remaining_digests)):
            return digests, []
        return digests, [
            f"The target {self._name} may hold it in {self._output.label}, "
            f"where {format_count(row_count, 'row')} cannot be traced to records. Check its rows there."
        ]

    def _count_untraced_rows(self, digests: pl.Series) -> int:
        output, lineage = self._output, self._deliveries.read_lineage(self._output)
        is_untraced = digests.is_in(lineage.filter(source=UNTRACED_SOURCE)["row"].implode())
        if output.has_untracked_rows:
            is_untracked = ~digests.is_in(lineage["row"].implode())
            if not output.is_located_by_identity or self._is_orphaned or self._has_derived_input():
                is_untraced |= is_untracked
            elif output.matcher and output.content == "golden":
                # The history of changes does not name the records that a retired entity had.
                is_untraced |= is_untracked & ~digests.is_in(self._digest_traceable_entities(output.matcher).implode())
        return int(is_untraced.sum())

    def _has_derived_input(self) -> bool:
        output, workspace = self._output, self._store.workspace
        names = workspace.get_matcher(output.matcher).sources if output.matcher else [str(output.source)]
        return any(workspace.get_source(name).is_derived and name in self._keys_by_source for name in names)

    def _digest_traceable_entities(self, matcher: str) -> pl.Series:
        """Digest the ids of the current entities, and of those that were merged into one."""
        current_ids = read_published_outcome(self._store, matcher).clusters_table["entity_id"]
        merges = read_successors(self._store, matcher, current_ids)
        merged_ids = merges.filter(pl.col("successor").is_in(current_ids.implode()))["entity_id"]
        return compute_text_digests(pl.concat([current_ids, merged_ids]))


def _describe_unrecorded_outputs(store: Store, deliveries: DeliveryRepository) -> list[str]:
    """Report what a removed target wrote before outputs were recorded, since its settings are unknown."""
    state = deliveries.read_state()
    if state.outputs or not state.fingerprint or deliveries.target in store.workspace.targets:
        return []
    labels = [f"the file {file}" for file in state.files if (store.workspace.root / file).exists()]
    return [
        f"The target {deliveries.config_name} may hold it in {label}, and its settings are missing. "
        "Check its rows there."
        for label in (labels if state.files else ["its table"])
    ]


def _digest_texts(texts: list[str]) -> pl.Series:
    return compute_text_digests(pl.Series(values=texts, dtype=pl.String))
