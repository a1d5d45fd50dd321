"""`linkr_dagster.dedupe`: frames in, frames out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from linkr_dagster.config.files.library import load_matcher
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.sources import SourceConfig, validate_name
from linkr_dagster.config.summary import Summary
from linkr_dagster.connectors.frames import frame_to_rows
from linkr_dagster.connectors.keys import find_column
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.ingestion.row_preparation import prepare_rows
from linkr_dagster.resolution.dedupe import deduplicate_records
from linkr_dagster.resolution.outcome import Outcome

# A pandas or a Polars DataFrame; naming pandas' type would import it.
Frame = Any
type Columns = str | Sequence[str]


@dataclass(frozen=True)
class Result:
    """The tables that `linkr dedupe` writes, as the kind of frame that was given."""

    clusters: Frame
    golden: Frame
    review: Frame
    rejected: Frame
    # None unless the matcher links to a reference.
    links: Frame
    summary: Summary
    notes: Sequence[str]
    _outcome: Outcome = field(repr=False)

    def write(self, folder: str | Path) -> None:
        """Write the files of `linkr dedupe`, the report among them."""
        self._outcome.write_files(Path(folder))


def dedupe(
    frame: Frame | Sequence[Frame] | Mapping[str, Frame],
    id: Columns | Mapping[str, Columns] | None = None,
    *,
    duplicate_free: bool = False,
    matcher: str | Path | None = None,
) -> Result:
    """Find the rows that describe the same thing, in one frame or in several.

    `id` names the key column or columns, for all frames or by source name. `clusters` has a row for each record, in
    the order given. Ids and golden values keep the types of their columns.
    """
    frames = _get_frames_by_source(frame)
    keys: Mapping[str, Any] = id if isinstance(id, Mapping) else dict.fromkeys(frames, id or ())
    for name in keys.keys() - frames.keys():
        raise LinkrError(t"id: {describe_unknown_name('source', name, frames)}")
    sources = {name: SourceConfig(key=keys.get(name, ()), duplicate_free=duplicate_free) for name in frames}
    config = load_matcher(Path(matcher)) if matcher else MatcherConfig()
    texts = {name: frame_to_rows(source_frame) for name, source_frame in frames.items()}
    loaded = {name: [(name, prepare_rows(rows, sources[name], name))] for name, rows in texts.items()}
    outcome = deduplicate_records(loaded, sources, config, matcher_path=Path(matcher) if matcher else None)

    type_restorer = _TypeRestorer(frames, texts)
    alignment = outcome.fitted.resolved_config.alignment
    ids = {
        name: find_column(source_config.key[0], texts[name].data, name)
        for name, source_config in sources.items()
        if len(source_config.key) == 1
    }
    id_columns = dict.fromkeys(("id", "left_id", "right_id"), ids) if len(ids) == len(sources) else {}
    fields = {
        name: {
            source: column
            for source, columns in alignment.items()
            for column, aligned_field in columns.items()
            if aligned_field == field_name
        }
        for name, field_name in zip(
            outcome.golden_table.columns[2:], outcome.fitted.resolved_config.columns, strict=True
        )
    }
    return Result(
        type_restorer.restore_types(outcome.clusters_table, id_columns),
        type_restorer.restore_types(outcome.golden_table, fields),
        type_restorer.restore_types(outcome.review_table, id_columns),
        type_restorer.restore_types(outcome.rejected_table, {}),
        type_restorer.restore_types(outcome.links_table, {}) if config.link else None,
        outcome.summary,
        outcome.notes,
        outcome,
    )


def _get_frames_by_source(frame: Any) -> dict[str, Frame]:
    if isinstance(frame, list | tuple):
        frame = {f"records_{number}": source_frame for number, source_frame in enumerate(frame, 1)}
    frames = dict(frame) if isinstance(frame, Mapping) else {"records": frame}
    for name in frames:
        validate_name(name)
    if not frames:
        raise LinkrError("there is no frame to deduplicate.")
    return frames


class _TypeRestorer:
    """Restores column types: matching works on strings, so each is mapped back to its value in the input frames."""

    def __init__(self, frames: Mapping[str, Frame], texts: Mapping[str, Rows]) -> None:
        self._frames = frames
        self._texts = texts
        self._is_polars = isinstance(next(iter(frames.values())), pl.DataFrame)

    def restore_types(self, table: pl.DataFrame, origins: Mapping[str, Mapping[str, str]]) -> Frame:
        """`origins` maps some columns of `table` to the column of each source that they came from."""
        typed_columns = {
            name: self._restore_column(table[name], origins[name]) for name in table.columns if name in origins
        }
        typed_columns = {name: column for name, column in typed_columns.items() if column is not None}
        return table.with_columns(**typed_columns) if self._is_polars else table.to_pandas().assign(**typed_columns)

    def _restore_column(self, text: pl.Series, origins: Mapping[str, str]) -> Any:
        originals = [self._get_source_column(source, column) for source, column in origins.items()]
        if any(column is None for column in originals) or len({str(column.dtype) for column in originals}) != 1:
            return None
        if self._is_polars and originals[0].dtype == pl.String:
            return None
        source_texts = pl.concat([self._texts[source].data[column].alias("text") for source, column in origins.items()])
        first_occurrences = source_texts.to_frame().with_row_index("index").unique("text", keep="first")
        indexes = text.to_frame("text").join(
            first_occurrences, on="text", how="left", nulls_equal=True, maintain_order="left"
        )["index"]
        # A survivorship strategy such as a sum produces values that occur in no record.
        if (indexes.is_null() & text.is_not_null()).any():
            return None
        if self._is_polars:
            return pl.concat([column.alias("") for column in originals]).gather(indexes)
        import pandas

        values = pandas.concat(originals, ignore_index=True)
        return values.reindex(indexes.cast(pl.Int64).fill_null(-1).to_numpy()).reset_index(drop=True)

    def _get_source_column(self, source: str, column: str) -> Any:
        frame, names = self._frames[source], self._texts[source].data.columns
        if isinstance(frame, pl.DataFrame) != self._is_polars:
            return None
        # Counted from the end, since a named pandas index is read as a column before the others.
        column_index = names.index(column) - len(names)
        if self._is_polars:
            return frame.to_series(column_index)
        return (
            frame.iloc[:, column_index]
            if -column_index <= frame.shape[1]
            else frame.index.get_level_values(column).to_series()
        )
