"""Lazy statistics of a source's columns. None depends on the order of rows or columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

from linkr_dagster.config.schemas import list_user_columns
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.matching.columns.headers import Header, parse_header
from linkr_dagster.standardize.flags import FlagDefinition, is_flag_column, parse_flag_header, parse_flags
from linkr_dagster.standardize.inference import infer_semantic_types
from linkr_dagster.standardize.sampling import sample_positions
from linkr_dagster.standardize.values import fold_to_ascii
from linkr_dagster.standardize.wordlists import load_words

# `numeric` values have no letter, and `alphabetic` values have no digit.
type ValueType = Literal["null", "flag", "email", "numeric", "alphabetic", "mixed"]

DATE_TYPES: frozenset[SemanticType] = frozenset({"date", "birth_date"})
_TYPE_SAMPLE_SIZE = 600
_DISTINCT_SAMPLE_SIZE = 20_000
_MIN_EMAIL_SHARE = 0.5
_MIN_CHARACTER_CLASS_SHARE = 0.9
# Integers that fill more of their range than this are a sequence, which overlaps any other sequence.
_MAX_INTEGER_DENSITY = 0.02


def normalize_values(values: pl.Series) -> pl.Series:
    """Reduce values to lower-case letters and digits. A value that has none gives null."""
    return fold_to_ascii(values).str.replace_all("[^a-z0-9]+", "").replace("", None)


class SourceProfile:
    def __init__(self, name: str, table: pl.DataFrame) -> None:
        self.name = name
        self.columns = {column: ColumnProfile(self, table[column]) for column in sorted(list_user_columns(table))}

    @cached_property
    def joint_semantic_types(self) -> dict[str, SemanticType]:
        """The types of the columns that can be inferred together without depending on the order of the columns.

        `infer_semantic_types` types a column with an unknown header by its neighbours. That is sound only in
        a file without a header row, whose column names fix the order.
        """
        columns = [
            column
            for column in self.columns.values()
            if column.header.position is not None or column.header.semantic_type not in (None, "full_name")
        ]
        columns.sort(key=lambda column: column.header.position or 0)
        samples = [column.sample.extend_constant(None, _TYPE_SAMPLE_SIZE - len(column.sample)) for column in columns]
        return infer_semantic_types(pl.DataFrame(samples))

    @cached_property
    def unique_values(self) -> pl.DataFrame:
        """A sample of the discriminative values that occur once in their column: `value`, `column` and `row`."""
        return pl.concat(
            column.distinct_sample.filter(pl.col("count") == 1, pl.col("value").is_in(values.implode())).select(
                "value", "row", column=pl.lit(column.name)
            )
            for column in self.columns.values()
            for values in [column.discriminative_values]
        )


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    source: SourceProfile
    values: pl.Series

    @property
    def name(self) -> str:
        return self.values.name

    @cached_property
    def header(self) -> Header:
        return parse_header(self.name)

    @cached_property
    def flag_definition(self) -> FlagDefinition:
        return parse_flag_header(self.name)

    @cached_property
    def sample(self) -> pl.Series:
        """A sample of the values, with their repeats and without nulls and placeholders."""
        values = self.values.drop_nulls().cast(pl.String)
        sample = values.gather(values.hash().arg_sort().gather(sample_positions(len(values), _TYPE_SAMPLE_SIZE)))
        is_placeholder = normalize_values(sample).is_in(load_words("blanks")).fill_null(True)
        return sample.filter(~is_placeholder | parse_flags(sample).is_not_null())

    @cached_property
    def value_type(self) -> ValueType:
        if self.sample.is_empty():
            return "null"
        if is_flag_column(self.sample):
            return "flag"
        if self.compute_share(r"[^@\s]@[^@\s]+\.\w") > _MIN_EMAIL_SHARE:
            return "email"
        if self.compute_share(r"^\P{L}+$") >= _MIN_CHARACTER_CLASS_SHARE:
            return "numeric"
        return "alphabetic" if self.compute_share(r"^\D+$") >= _MIN_CHARACTER_CLASS_SHARE else "mixed"

    def compute_share(self, pattern: str) -> float:
        """Return the fraction of the sample that matches `pattern`."""
        return int(self.sample.str.contains(pattern).sum()) / max(len(self.sample), 1)

    @cached_property
    def semantic_type(self) -> SemanticType:
        return (
            self.source.joint_semantic_types.get(self.name) or infer_semantic_types(self.sample.to_frame())[self.name]
        )

    @cached_property
    def distinct_sample(self) -> pl.DataFrame:
        """Normalized values with their `count` and a `row`. Selection by hash samples the same values in any column."""
        rows = self.values.cast(pl.String).str.to_lowercase().to_frame("value").with_row_index("row").drop_nulls()
        counts = rows.group_by("value").agg(pl.col("row").first(), count=pl.len())
        sample = counts.bottom_k(_DISTINCT_SAMPLE_SIZE, by=pl.col("value").hash())
        sample = sample.with_columns(normalize_values(sample["value"])).drop_nulls()
        sample = sample.filter(~pl.col("value").is_in(load_words("blanks")))
        return sample.group_by("value").agg(pl.col("row").first(), pl.col("count").sum())

    @cached_property
    def discriminative_values(self) -> pl.Series:
        """The distinct values that unrelated columns would not share, as they do dates, amounts and sequences."""
        values = self.distinct_sample["value"]
        if self.semantic_type in DATE_TYPES or self.semantic_type == "number" or self._is_sequence():
            return values.clear()
        return values.filter(values.str.contains("[a-z].*[a-z].*[a-z]|[1-9].{5}"))

    def _is_sequence(self) -> bool:
        integers = self.values.cast(pl.String).str.to_integer(strict=False).drop_nulls()
        if self.value_type != "numeric" or integers.is_empty():
            return False
        first, last = integers.sort().gather([0, -1])
        return bool(integers.n_unique() > _MAX_INTEGER_DENSITY * (last - first))
