"""A finished result, and its output files."""

import itertools
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from linkr_dagster.arrays import Ints, Pairs
from linkr_dagster.clustering.ids import format_id_column
from linkr_dagster.config.files import documents
from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.config.schemas import ENTITY, KEY, RECORD_COUNT, REJECTED, SOURCE, STATUS, list_user_columns
from linkr_dagster.config.summary import Summary
from linkr_dagster.connectors.files import read_file
from linkr_dagster.connectors.outputs import Content, check_output_directory, write_output_directory
from linkr_dagster.engine.decisions import Decision, DecisionConstraints
from linkr_dagster.engine.fitting import FittedMatcher
from linkr_dagster.engine.links import find_links
from linkr_dagster.engine.review import select_review_pairs
from linkr_dagster.engine.scoring import Matches
from linkr_dagster.errors import LinkrError
from linkr_dagster.reporting import report
from linkr_dagster.resolution.reports import FileSummary, build_report, collect_notes
from linkr_dagster.survivorship.summary import summarize_clusters

CANDIDATES_FILE_NAME = "candidates.parquet"
_CHECKSUM_COUNT = 1000
_SAMPLE_COUNT = 6
_IS_IGNORED = pl.col(STATUS).eq_missing("ignored")
_MATCHER_COMMENT = "What LinkR chose. Edit it and pass it to --matcher; whatever is left out is learned."


@dataclass(frozen=True)
class Outcome:
    """The tables are in the engine's schemas. `clusters` is in the order of `records`."""

    name: str
    fitted: FittedMatcher
    records: pl.DataFrame
    clusters: pl.DataFrame
    golden: pl.DataFrame
    matches: Matches
    # Returns the compared pairs. None if the model is outdated, since they are recomputed and not stored.
    candidates: Callable[[], Pairs] | None
    file_summaries: Sequence[FileSummary]
    # The indices of the records in input order; None if that is the order of `records`.
    input_order: Ints | None = None
    decisions: Sequence[Decision] = ()

    @cached_property
    def summary(self) -> Summary:
        return summarize_clusters(self.clusters)

    @property
    def notes(self) -> list[str]:
        return collect_notes(self.fitted, self.file_summaries)

    @cached_property
    def clusters_table(self) -> pl.DataFrame:
        identities = self.records.select(source=SOURCE, id=KEY)
        table = identities.hstack(
            self.clusters.select(format_id_column("entity").alias("entity_id"), "is_master", "score")
        )
        if len(self._ignored_entities):
            table = table.with_columns(ignored=self.clusters["entity"].is_in(self._ignored_entities.implode()))
        return self._restore_input_order(table)

    @property
    def golden_table(self) -> pl.DataFrame:
        golden = self.golden.filter(~_IS_IGNORED) if len(self._ignored_entities) else self.golden
        system_columns = golden.select(entity_id=format_id_column(ENTITY), record_count=RECORD_COUNT)
        return _concat_columns(system_columns, golden[list_user_columns(golden)])

    @cached_property
    def review_table(self) -> pl.DataFrame:
        entity = self.clusters["entity"].to_numpy()
        review_matches = select_review_pairs(self.matches, entity, DecisionConstraints(self.decisions, self.records))
        indices_by_side = {"left": review_matches.pairs.left, "right": review_matches.pairs.right}
        records_by_side = {side_name: self.records[indices] for side_name, indices in indices_by_side.items()}
        system_columns = pl.DataFrame(
            {side_name: entity[indices] for side_name, indices in indices_by_side.items()}
        ).select(
            *(
                side_records[column].alias(f"{side_name}_{name}")
                for side_name, side_records in records_by_side.items()
                for column, name in _IDENTITY_NAMES
            ),
            pl.Series("score", review_matches.scores),
            *(format_id_column(side_name).alias(f"{side_name}_entity_id") for side_name in indices_by_side),
            pl.Series("decision", [None] * len(review_matches.scores), pl.String),
        )
        content = self.fitted.resolved_config.content_columns
        return _concat_columns(
            system_columns,
            pl.DataFrame(
                {
                    f"{side_name}_{name}": records_by_side[side_name][name]
                    for name in content
                    for side_name in records_by_side
                }
            ),
        )

    @cached_property
    def links(self) -> pl.DataFrame:
        if (link := self.fitted.resolved_config.matcher.link) is None:
            raise LinkrError(t"{self.name!r} links to no reference.")
        return find_links(link, self.records, self.clusters, self.matches, self.decisions)

    @property
    def links_table(self) -> pl.DataFrame:
        return self.links.drop("entity")

    @property
    def rejected_table(self) -> pl.DataFrame:
        rejected_tables = [
            file_summary.rejected.select(
                pl.lit(file_summary.source).alias("source"), pl.lit(file_summary.file).alias("file"), pl.all()
            )
            for file_summary in self.file_summaries
        ]
        return pl.concat([pl.DataFrame(schema={"source": pl.String, "file": pl.String, **REJECTED}), *rejected_tables])

    @property
    def matcher_yaml(self) -> str:
        settings = self.fitted.as_config().model_dump(mode="json", exclude_defaults=True, exclude={"functions"})
        return documents.render_yaml(settings, _MATCHER_COMMENT)

    def write_files(self, directory: Path, inputs: Collection[Path] = (), keep: Collection[str] = ()) -> list[str]:
        """Write the result files, except those in `keep`, and return their names."""
        # Callables, so that one table is built while another is written.
        contents: dict[str, Content] = {
            "golden.csv": lambda: self.golden_table,
            "clusters.csv": lambda: self.clusters_table,
            "review.csv": lambda: self.review_table,
            "rejected.csv": lambda: self.rejected_table,
            CANDIDATES_FILE_NAME: lambda: self._candidates_table,
            "matcher.yaml": lambda: self.matcher_yaml,
            "report.html": self._render_report,
        }
        if self.fitted.resolved_config.matcher.link:
            contents["links.csv"] = lambda: self.links_table
        # Ids derived from content are useful only next to their rows.
        if any(not source.key for source in self.fitted.resolved_config.sources.values()):
            contents["records.csv"] = self._build_records_table
        contents = {name: content for name, content in contents.items() if name not in keep}
        check_output_directory(directory, contents, inputs)
        backup_names = _backup_review_file(directory / "review.csv")
        write_output_directory(directory, contents)
        return [*contents, *backup_names]

    def _render_report(self) -> str:
        review_count = len(self.review_table)
        return report.render_report(
            build_report(
                self.name, self.fitted, self.summary, review_count, self.file_summaries, self._sample_entities()
            )
        )

    def _build_records_table(self) -> pl.DataFrame:
        data = self._restore_input_order(self.records[list_user_columns(self.records)])
        return _concat_columns(self.clusters_table[["source", "id", "entity_id"]], data)

    @property
    def _candidates_table(self) -> pl.DataFrame:
        """For each compared pair, the zero-based indices of its two rows in `clusters_table`."""
        if self.candidates is None:
            return pl.DataFrame({"outdated_model": [True]})
        # With only one partition, the other pairs would look like blocking misses, so one marker row is written.
        if (pairs := self.candidates()).partition_count > 1:
            return pl.DataFrame({"too_many": [True]})
        if self.input_order is not None:
            output_rows = np.empty(len(self.input_order), np.int32)
            output_rows[self.input_order] = np.arange(len(output_rows), dtype=np.int32)
            pairs = Pairs(output_rows[pairs.left], output_rows[pairs.right])
        # The first pairs carry a checksum of an id, with which a reader verifies that the row order is unchanged.
        checksums = compute_checksums(self.clusters_table["id"].gather(pairs.left[:_CHECKSUM_COUNT])).to_frame()
        return pl.concat([pl.DataFrame({"left": pairs.left, "right": pairs.right}), checksums], how="horizontal_extend")

    @cached_property
    def _ignored_entities(self) -> pl.Series:
        return self.golden[[ENTITY, STATUS]].filter(_IS_IGNORED)[ENTITY]

    def _restore_input_order(self, table: pl.DataFrame) -> pl.DataFrame:
        return table if self.input_order is None else table[self.input_order]

    def _sample_entities(self) -> list[report.Sample]:
        """Sample entities with duplicates at even intervals of the table."""
        merged_indices = (self.golden[RECORD_COUNT] > 1).arg_true()
        samples = []
        for golden_index in merged_indices.gather_every(max(len(merged_indices) // _SAMPLE_COUNT, 1)).head(
            _SAMPLE_COUNT
        ):
            golden = self.golden.slice(golden_index, 1)
            member_indices = (self.clusters["entity"] == golden[ENTITY].item()).arg_true()
            records = [
                report.SampleRecord(values[SOURCE], values[KEY], member["is_master"], member["score"], values)
                for values, member in zip(
                    self.records[member_indices].to_dicts(), self.clusters[member_indices].to_dicts(), strict=True
                )
            ]
            values = {name: golden[name].item() for name in self.fitted.resolved_config.content_columns}
            samples.append(report.Sample(golden.select(format_id_column(ENTITY)).item(), values, records))
        return samples


_IDENTITY_NAMES = ((SOURCE, "source"), (KEY, "id"))


def compute_checksums(ids: pl.Series) -> pl.Series:
    return pl.Series("check", [zlib.crc32(record_id.encode()) & 255 for record_id in ids.fill_null("")], pl.UInt8)


def _backup_review_file(review_path: Path) -> list[str]:
    """Rename an existing review.csv that may contain decisions, so that it is not overwritten. Return the new name."""
    if not review_path.exists():
        return []
    try:
        previous_review = read_file(review_path, ReadOptions()).data
        if "decision" in previous_review.columns and not previous_review["decision"].count():
            return []
    except LinkrError:
        pass
    backup_paths = (review_path.with_name(f"review-filled-{number}.csv") for number in itertools.count(1))
    return [review_path.rename(next(path for path in backup_paths if not path.exists())).name]


def _concat_columns(system_columns: pl.DataFrame, user_columns: pl.DataFrame) -> pl.DataFrame:
    """Append `user_columns` to `system_columns`. A user column whose name collides gets a numeric suffix."""
    used_names = {*system_columns.columns, *user_columns.columns}
    columns = []
    for column in user_columns:
        name, suffix = column.name, 2
        while name in system_columns.columns or (name != column.name and name in used_names):
            name, suffix = f"{column.name}_{suffix}", suffix + 1
        used_names.add(name)
        columns.append(column.alias(name))
    return system_columns.hstack(columns)
