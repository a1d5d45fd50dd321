"""Whether a column's values belong to one person each, inferred from the names of the records that share them."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from linkr_dagster.executors import map_sequentially
from linkr_dagster.matching.people.extraction.names import extract_given_and_family
from linkr_dagster.matching.people.extraction.standardization import standardize_people
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.placeholders import is_placeholder
from linkr_dagster.standardize.sampling import sample_values

_MAX_SAMPLE_SIZE = 10_000
_OVERLAP_SAMPLE_SIZE, _MIN_OVERLAP = 1000, 0.05
# Twins, nicknames and typos give some birth dates a second initial.
_MAX_TWIN_RATE = 0.12
# Two records with equal names and an equal value of one of these are taken for a certain match.
_WITNESS_TYPES = ("birth_date", "email", "phone", "street", "identity_number")


@dataclass(frozen=True)
class Sharing:
    """Of the filled records of a sample, each is paired with the previous one that has the same value."""

    record_count: int
    pair_count: int
    # The pairs whose given names conflict.
    conflict_count: int

    @property
    def conflict_rate(self) -> float:
        return self.conflict_count / max(self.pair_count, 1)

    @property
    def shared_rate(self) -> float:
        """Tends to 1 - 1/n where n people hold each value."""
        return self.conflict_count / max(self.record_count, 1)


@dataclass(frozen=True)
class Agreement:
    """Of the certain matches in which both records have a value, those in which it is equal."""

    pair_count: int
    equal_count: int

    @property
    def rate(self) -> float:
        return self.equal_count / max(self.pair_count, 1)


class ColumnStatistics:
    def __init__(self, data: pl.DataFrame, name_fields: tuple[Field, ...], fields: tuple[Field, ...]) -> None:
        self._data = data
        self._name_fields = name_fields
        self._witnesses = tuple(field for field in fields if field.semantic_type in _WITNESS_TYPES)

    def measure_sharing(self, field: Field) -> Sharing:
        sample = _sample_by_value(self._data, self._data[field.name])
        records = self._extract_names(sample).with_columns(value=_standardize_values(sample, field)).drop_nulls("value")
        given_names, family_names = pl.col("given"), pl.col("family")
        previous_given, previous_family = (name.shift().over("value") for name in (given_names, family_names))
        is_transposed = given_names.eq_missing(previous_family) | family_names.eq_missing(previous_given)
        # An initial survives most typos and nicknames.
        conflicts = records.drop_nulls("given").select(
            (given_names.str.head(1) != previous_given.str.head(1)).alias("conflict"), is_transposed.alias("transposed")
        )
        conflict_count = int((conflicts["conflict"] & ~conflicts["transposed"]).sum())
        return Sharing(len(conflicts), conflicts["conflict"].count(), conflict_count)

    def measure_agreement(self, field: Field) -> Agreement:
        sample, names = self._sample_by_name
        values = _standardize_values(sample, field)
        records = names.with_row_index().filter(values.is_not_null())
        pairs = pl.concat(
            [
                pl.DataFrame(schema={"index": pl.UInt32, "previous": pl.UInt32}),
                *(
                    records.drop_nulls(["given", "family", witness])
                    .select("index", previous=pl.col("index").shift().over("given", "family", witness))
                    .drop_nulls()
                    for index, other in enumerate(self._witnesses)
                    if other.name != field.name
                    for witness in [f"witness_{index}"]
                ),
            ]
        ).unique()
        return Agreement(len(pairs), int((values.gather(pairs["index"]) == values.gather(pairs["previous"])).sum()))

    def has_common_values(self, field: Field, other: Field) -> bool:
        """Whether the two columns often hold the same numbers, however these are punctuated or prefixed."""
        sample = _extract_final_digits(sample_values(self._data[field.name], _OVERLAP_SAMPLE_SIZE))
        other_values = _extract_final_digits(sample_values(self._data[other.name], 10 * _MAX_SAMPLE_SIZE))
        return sample.is_in(other_values.implode()).sum() > max(_MIN_OVERLAP * len(sample), 2)

    def is_shared_in_households(self, field: Field) -> bool:
        """Whether records with one family name and different given names often have the same value."""
        sample, names = self._sample_by_name
        records = names.select("given", "family", value=_standardize_values(sample, field)).drop_nulls()
        groups = records.group_by("family", "value").agg(person_count=pl.col("given").str.head(1).n_unique())
        return (groups["person_count"] > 1).sum() > _MAX_TWIN_RATE * len(groups) + 2

    @cached_property
    def _sample_by_name(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A sample that keeps a person's records together, and its names and witnesses."""
        columns = [self._data[field.name] for field in self._name_fields if field.semantic_type != "given_name"]
        sample = (
            _sample_by_value(self._data, pl.select(pl.coalesce(columns)).to_series()) if columns else self._data[:0]
        )
        witnesses = {
            f"witness_{index}": _standardize_values(sample, field) for index, field in enumerate(self._witnesses)
        }
        return sample, self._extract_names(sample).with_columns(**witnesses)

    def _extract_names(self, sample: pl.DataFrame) -> pl.DataFrame:
        given_names, family_names = extract_given_and_family(
            standardize_people(sample, self._name_fields, map_sequentially), self._name_fields
        )
        return pl.DataFrame({"given": given_names, "family": family_names})


def _extract_final_digits(values: pl.Series) -> pl.Series:
    return values.str.replace_all("[^0-9]+", "").str.extract("([0-9]{8})$").drop_nulls().unique()


def _sample_by_value(data: pl.DataFrame, column: pl.Series) -> pl.DataFrame:
    """Return all the records of some of the values of `column`."""
    stride = column.count() // _MAX_SAMPLE_SIZE + 1
    sample = data.filter(column.is_not_null() & (column.hash() % stride == 0))
    return sample.head(2 * _MAX_SAMPLE_SIZE)


def _standardize_values(sample: pl.DataFrame, field: Field) -> pl.Series:
    values = standardize_people(sample, (field,), map_sequentially)[field.name]
    return values.set(is_placeholder(values, field.semantic_type).fill_null(False), None)
