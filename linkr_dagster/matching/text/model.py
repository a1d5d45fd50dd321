"""The frozen model for text."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import polars as pl

from linkr_dagster.config.base import stored_as
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.scorer import EffectiveThresholds, ModelSummary
from linkr_dagster.matching.core.serialization import SerializedModel, StoredValues
from linkr_dagster.matching.text.conflicts import Statements
from linkr_dagster.matching.text.fitting import Weights
from linkr_dagster.matching.text.scoring import TextScorer, TextSettings
from linkr_dagster.matching.text.tokens import TokenizedText
from linkr_dagster.matching.text.vectors import TextColumn, Vectors, get_token_bags


class _StoredTextModel(StoredValues):
    kind: Annotated[Literal["text"], stored_as("kind")] = "text"
    columns: Annotated[tuple[TextColumn, ...], stored_as("columns")]
    record_count: Annotated[int, stored_as("records")]
    weights: Annotated[Weights, stored_as("weights")]
    settings: Annotated[TextSettings, stored_as("settings")]
    summary: Annotated[ModelSummary, stored_as("learned")]


@dataclass(frozen=True)
class TextModel:
    columns: tuple[TextColumn, ...]
    # The counts of `grams`, `numbers` and `words`, and the `common` terms and `codes`, all by their text.
    tables: Mapping[str, pl.DataFrame]
    record_count: int
    weights: Weights
    settings: TextSettings
    summary: ModelSummary

    @property
    def thresholds(self) -> EffectiveThresholds:
        return self.settings.thresholds

    @property
    def is_local(self) -> bool:
        return False

    def bind_records(self, standardized: pl.DataFrame, executor: Executor) -> TextScorer:
        vectors = Vectors(self._tokenize_records(standardized), self.columns, self.tables, self.record_count)
        return TextScorer(standardized, vectors, self._bind_statements(standardized), self.weights, self.settings)

    def retain_values(self, standardized: pl.DataFrame) -> Self:
        text = self._tokenize_records(standardized)
        tables = {
            kind: self.tables[kind].filter(pl.col("token").is_in(bag.tokens.implode()))
            for kind, bag in get_token_bags(text).items()
        }
        terms = text.extract_terms()
        present_terms = terms.decode_terms(np.arange(len(terms.cell)))
        common = self.tables["common"].join(present_terms, on=present_terms.columns, how="semi", maintain_order="left")
        present_codes = self._bind_statements(standardized).list_codes()
        codes = self.tables["codes"].filter(pl.col("token").is_in(present_codes.implode()))
        return replace(self, tables=tables | {"common": common, "codes": codes})

    def to_stored(self) -> SerializedModel:
        stored = _StoredTextModel(
            columns=self.columns,
            record_count=self.record_count,
            weights=self.weights,
            settings=self.settings,
            summary=self.summary,
        )
        return stored.to_json_values(), dict(self.tables)

    @classmethod
    def from_stored(cls, values: Mapping[str, Any], tables: Mapping[str, pl.DataFrame]) -> Self:
        stored = _StoredTextModel.model_validate(values)
        return cls(stored.columns, tables, stored.record_count, stored.weights, stored.settings, stored.summary)

    def _bind_statements(self, standardized: pl.DataFrame) -> Statements:
        return Statements(standardized, self.columns, self.tables["codes"]["token"])

    def _tokenize_records(self, standardized: pl.DataFrame) -> TokenizedText:
        return TokenizedText([standardized[column.name] for column in self.columns], len(standardized))
