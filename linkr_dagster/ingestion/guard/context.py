"""The input of the guard's checks."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.ingestion.guard.sampling import RowPairs, sample_row_pairs
from linkr_dagster.ingestion.replay import find_last_snapshot
from linkr_dagster.store.batches import Batch, Load
from linkr_dagster.store.store import Store


@dataclass(frozen=True)
class BatchContext:
    store: Store
    source: SourceConfig
    # As it was before this staging: its `load` is None on arrival.
    batch: Batch
    load: Load
    # The rows of `load`, with their system columns.
    data: pl.DataFrame
    # The line number of each row of `data`.
    lines: pl.Series
    # The source's earlier batches that are not on hold. A held batch is never the baseline, so a defect that
    # recurs is held again, and the first correct batch passes.
    earlier_batches: list[Batch]

    @property
    def is_snapshot(self) -> bool:
        return self.source.mode == "snapshot" and self.load.is_complete

    @property
    def earlier_loads(self) -> list[Load]:
        return [batch.loaded for batch in self.earlier_batches]

    @property
    def current_loads(self) -> list[Load]:
        """The last snapshot, if any, and the loads after it."""
        return self.earlier_loads[find_last_snapshot(self.source, self.earlier_loads) :]

    @cached_property
    def value_columns(self) -> list[str]:
        """The columns that describe a record, and that the previous load has too."""
        source = self.source
        excluded_names = {name.casefold() for name in (*source.key, source.changed_at, source.deleted_flag) if name}
        previous_columns = self.earlier_batches[-1].loaded.columns if self.earlier_batches else ()
        return [
            name for name in self.load.columns if name in previous_columns and name.casefold() not in excluded_names
        ]

    @cached_property
    def row_pairs(self) -> RowPairs:
        """A sample of the batch's rows, paired with the source's current rows. All checks share it."""
        loads = self.current_loads if self.source.key else []
        return sample_row_pairs(self.store.batches, loads, self.data, is_composite_key=len(self.source.key) > 1)
