"""One state of a matcher's tables, published or checkpointed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import polars as pl
import pydantic

from linkr_dagster.arrays import Hashes, Ints
from linkr_dagster.config import schemas
from linkr_dagster.config.base import Settings, stored_as
from linkr_dagster.config.schemas import IDENTITY, ROW
from linkr_dagster.engine.fitting import FittedMatcher
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.executors import Executor, map_sequentially, select_executor
from linkr_dagster.matching.core.outdated import StoredScorer
from linkr_dagster.matching.core.scorer import Scorer
from linkr_dagster.store.bulk.indexes import IDENTITY_INDEX, Index, hash_identities, make_integer_index
from linkr_dagster.store.bulk.segments import Segment
from linkr_dagster.store.bulk.tables import BulkTable, TableLayout
from linkr_dagster.store.models import is_model_outdated, open_model, save_model

TableName = Literal[
    "records", "standardized", "scored_matches", "clusters", "golden_records", "redirects", "former_records"
]
LAYOUTS: dict[TableName, TableLayout] = {
    "records": TableLayout(schemas.RECORDS, (make_integer_index(ROW), IDENTITY_INDEX)),
    "standardized": TableLayout(schemas.STANDARDIZED, (make_integer_index(ROW),)),
    "scored_matches": TableLayout(schemas.SCORED_MATCHES, (make_integer_index("left", "right"),)),
    "clusters": TableLayout(
        schemas.CLUSTERS, (make_integer_index(ROW), make_integer_index("entity"), make_integer_index("component"))
    ),
    "golden_records": TableLayout(schemas.GOLDEN_RECORDS, (make_integer_index(schemas.ENTITY),)),
    "redirects": TableLayout(schemas.REDIRECTS, (make_integer_index("entity"),)),
    "former_records": TableLayout(schemas.FORMER_RECORDS, (make_integer_index(ROW), IDENTITY_INDEX)),
}


class _SegmentDocument(Settings):
    name: Annotated[str, stored_as("name")]
    row_count: Annotated[int, stored_as("rows")]
    tombstone_count: Annotated[int, stored_as("tombstones")]


def _serialize_segment(segment: Segment) -> dict[str, Any]:
    return _SegmentDocument(
        name=segment.name, row_count=segment.row_count, tombstone_count=segment.tombstone_count
    ).model_dump()


def _deserialize_segment(value: object) -> Segment:
    if isinstance(value, Segment):
        return value
    document = _SegmentDocument.model_validate(value)
    return Segment(document.name, document.row_count, document.tombstone_count)


StoredSegment = Annotated[
    Segment, pydantic.PlainValidator(_deserialize_segment), pydantic.PlainSerializer(_serialize_segment)
]


class Manifest(Settings):
    """The complete description of a version. The catalog stores it as JSON."""

    resolved_config: Annotated[ResolvedConfig, stored_as("recipe")]
    # The saved model's name; empty in a checkpoint that precedes training.
    model: Annotated[str, stored_as("model")] = ""
    # The record count and the sources at training time.
    training_record_count: Annotated[int, stored_as("trained_on")] = 0
    trained_sources: Annotated[tuple[str, ...], stored_as("trained_sources")] = ()
    # For each source, the names of the applied loads in order of precedence, each with its batch id.
    loads: Annotated[dict[str, dict[str, int]], stored_as("loads")] = {}  # noqa: RUF012
    record_count: Annotated[int, stored_as("records")] = 0
    next_row: Annotated[int, stored_as("next_row")] = 0
    tables: Annotated[dict[TableName, tuple[StoredSegment, ...]], stored_as("tables")] = {}  # noqa: RUF012

    @property
    def has_outgrown_model(self) -> bool:
        """Whether the record count has doubled, or a source was added, since the model was trained."""
        has_doubled = self.record_count >= max(2 * self.training_record_count, 1)
        return has_doubled or not self.loads.keys() <= set(self.trained_sources)

    @property
    def batch_ids(self) -> set[int]:
        return {batch_id for loads in self.loads.values() for batch_id in loads.values()}


@dataclass(frozen=True)
class Version:
    directory: Path
    manifest: Manifest
    # 0 until it is published.
    number: int = 0
    _open_tables: Mapping[TableName, BulkTable] = field(default_factory=dict, compare=False, repr=False)

    @property
    def resolved_config(self) -> ResolvedConfig:
        return self.manifest.resolved_config

    @property
    def fitted(self) -> FittedMatcher:
        return FittedMatcher(self.resolved_config, *open_model(self.directory, self.manifest.model))

    @property
    def has_outdated_model(self) -> bool:
        return is_model_outdated(self.directory, self.manifest.model)

    def __getitem__(self, name: TableName) -> BulkTable:
        return self._open_tables.get(name) or BulkTable(
            self.directory, LAYOUTS[name], self.manifest.tables.get(name, ())
        )

    def with_changes(
        self,
        tables: Mapping[TableName, BulkTable] = {},
        *,
        resolved_config: ResolvedConfig | None = None,
        model: str | None = None,
        training_record_count: int | None = None,
        trained_sources: tuple[str, ...] | None = None,
        loads: dict[str, dict[str, int]] | None = None,
        record_count: int | None = None,
        next_row: int | None = None,
    ) -> Version:
        """Return an unpublished copy with `tables` replaced, and with each manifest attribute that is not None."""
        current = self.manifest
        manifest = Manifest(
            resolved_config=current.resolved_config if resolved_config is None else resolved_config,
            model=current.model if model is None else model,
            training_record_count=current.training_record_count
            if training_record_count is None
            else training_record_count,
            trained_sources=current.trained_sources if trained_sources is None else trained_sources,
            loads=current.loads if loads is None else loads,
            record_count=current.record_count if record_count is None else record_count,
            next_row=current.next_row if next_row is None else next_row,
            tables=current.tables | {name: table.segments for name, table in tables.items()},
        )
        return Version(self.directory, manifest, 0, {**self._open_tables, **tables})

    def with_model(self, fitted: FittedMatcher) -> Version:
        """Save the model of `fitted`, and return an unpublished copy that uses it."""
        return self.with_changes(model=save_model(self.directory, fitted))

    def read_sorted(self, name: Literal["records", "standardized"], rows: Ints | None = None) -> pl.DataFrame:
        """Read `rows`, or all rows, sorted by identity, as the domain packages require."""
        rows_table = self[name].scan_rows() if rows is None else self[name].fetch_rows(rows)
        return rows_table if rows_table.is_sorted(IDENTITY) else rows_table.sort(IDENTITY)

    def find_records(self, identities: pl.DataFrame) -> pl.DataFrame:
        """Return the records with these `identities`."""
        rows_table = self["records"].find_rows(IDENTITY_INDEX, hash_identities(identities))
        return rows_table.join(identities[IDENTITY], on=IDENTITY, how="semi")

    @property
    def key_index(self) -> Index:
        """The index of standardized records by the model's blocking key hashes."""
        return Index(f"keys-{self.manifest.model}", lambda rows: iter_key_entries(self.bind_scorer(rows)))

    def wait_for_writes(self) -> None:
        for name in self.manifest.tables:
            for segment_file in self[name].files:
                segment_file.wait_for_indexes()

    def rebuild_indexes(self) -> None:
        """Rebuild the indexes from the Parquet files alone.

        In memory, a null cell may still reference the bytes of a filtered-out row, and a memory-mapped file written
        from that frame would contain them.
        """
        self.wait_for_writes()
        for name in self.manifest.tables:
            table = self[name]
            for segment_file in table.files:
                segment_file.write_indexes(segment_file.read_rows(), table.layout.indexes)
                if name == "standardized" and not self.has_outdated_model:
                    segment_file.open_index(self.key_index)

    def bind_scorer(self, standardized: pl.DataFrame) -> Scorer:
        model = self.fitted.model
        if not self.has_outdated_model:
            return model.bind_records(standardized, select_executor(len(standardized)))
        rows = standardized[ROW].to_numpy()
        matches, clusters = self["scored_matches"].fetch_rows(rows, "left", "right"), self["clusters"].fetch_rows(rows)
        return StoredScorer(rows, matches, clusters, model.thresholds)


def iter_key_entries(scorer: Scorer, executor: Executor = map_sequentially) -> Iterator[tuple[Hashes, Ints]]:
    return executor(
        lambda compute_key: ((blocking_key := compute_key()).values, blocking_key.positions), scorer.get_key_factories()
    )
