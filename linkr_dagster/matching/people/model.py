"""The frozen model for people, and its stored form."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import polars as pl

from linkr_dagster.config.base import stored_as
from linkr_dagster.executors import Executor, map_sequentially
from linkr_dagster.matching.core.encoding import Frequencies
from linkr_dagster.matching.core.scorer import EffectiveThresholds, ModelSummary
from linkr_dagster.matching.core.serialization import SerializedModel, StoredValues
from linkr_dagster.matching.people.attributes import Attribute
from linkr_dagster.matching.people.columns import TermFrequencies, bind_columns, encode_attributes
from linkr_dagster.matching.people.namesakes import look_up_lifts
from linkr_dagster.matching.people.parameters import Parameters
from linkr_dagster.matching.people.records import Records
from linkr_dagster.matching.people.scorer import PeopleScorer

_NAMESAKES = "namesakes"


class _StoredTotals(StoredValues):
    filled_count: Annotated[int, stored_as("filled_count")]
    repeat_count: Annotated[float, stored_as("repeat_count")]


class _StoredPeopleModel(StoredValues):
    kind: Annotated[Literal["people"], stored_as("kind")] = "people"
    parameters: Annotated[Parameters, stored_as("parameters")]
    totals: Annotated[dict[Attribute, _StoredTotals], stored_as("totals")]
    thresholds: Annotated[EffectiveThresholds, stored_as("limits")]
    summary: Annotated[ModelSummary, stored_as("learned")]


@dataclass(frozen=True)
class PeopleModel:
    parameters: Parameters
    frequencies: Mapping[Attribute, TermFrequencies]
    # In `namesakes.NAMESAKE_SCHEMA`.
    namesakes: pl.DataFrame
    thresholds: EffectiveThresholds
    summary: ModelSummary

    @property
    def is_local(self) -> bool:
        return not any(key.window for key in self.parameters.blocking.field_keys)

    def bind_records(self, standardized: pl.DataFrame, executor: Executor) -> PeopleScorer:
        encoded = encode_attributes(self.parameters.profile.extract_attributes(standardized, executor), executor)
        columns = bind_columns(encoded, self.frequencies)
        records = Records(columns, len(standardized), look_up_lifts(self.namesakes, columns))
        return PeopleScorer.from_records(self.parameters, self.thresholds, records, standardized)

    def retain_values(self, standardized: pl.DataFrame) -> Self:
        encoded = encode_attributes(
            self.parameters.profile.extract_attributes(standardized, map_sequentially), map_sequentially
        )
        no_values = pl.Series(dtype=pl.String)
        frequencies = {}
        for attribute, terms in self.frequencies.items():
            values = encoded[attribute].vocabulary.values if attribute in encoded else no_values
            frequencies[attribute] = replace(terms, counts=terms.counts.retain_values(values))
        names = {
            name_part: encoded[attribute].decode(encoded[attribute].codes[0])
            for name_part, attribute in (("given", Attribute.GIVEN_NAME), ("family", Attribute.FAMILY_NAME))
            if attribute in encoded
        }
        namesakes = (
            self.namesakes.join(pl.DataFrame(names), list(names), "semi", maintain_order="left")
            if len(names) > 1
            else self.namesakes.clear()
        )
        retained = {value for terms in frequencies.values() for value in terms.counts.placeholders}
        summary = self.summary.retain_placeholders(retained)
        return replace(self, frequencies=frequencies, namesakes=namesakes, summary=summary)

    def to_stored(self) -> SerializedModel:
        totals = {
            attribute: _StoredTotals(filled_count=terms.counts.total_count, repeat_count=terms.repeat_count)
            for attribute, terms in self.frequencies.items()
        }
        stored = _StoredPeopleModel(
            parameters=self.parameters, totals=totals, thresholds=self.thresholds, summary=self.summary
        )
        # One table for all attributes, since each table is a file.
        counts = pl.concat(
            terms.counts.table.sort("value").with_columns(attribute=pl.lit(attribute.value))
            for attribute, terms in self.frequencies.items()
        )
        return stored.to_json_values(), {"counts": counts, _NAMESAKES: self.namesakes}

    @classmethod
    def from_stored(cls, values: Mapping[str, Any], tables: Mapping[str, pl.DataFrame]) -> Self:
        counts = tables["counts"].partition_by("attribute", as_dict=True, include_key=False)
        no_counts = tables["counts"].drop("attribute").clear()
        stored = _StoredPeopleModel.model_validate(values)
        frequencies = {}
        for attribute, totals in stored.totals.items():
            table = Frequencies(counts.get((attribute.value,), no_counts), totals.filled_count)
            frequencies[attribute] = TermFrequencies(table, totals.repeat_count)
        return cls(stored.parameters, frequencies, tables[_NAMESAKES], stored.thresholds, stored.summary)
