"""The frozen model for organisations, and its scorer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.config.rules import KeyConfig
from linkr_dagster.config.schemas import EVIDENCE
from linkr_dagster.executors import Executor, split_range
from linkr_dagster.matching.core.configured_keys import compute_configured_key
from linkr_dagster.matching.core.encoding import Frequencies, argsort_by_content, has_equal_codes
from linkr_dagster.matching.core.scorer import BlockingKey, EffectiveThresholds, ModelSummary, Scorer
from linkr_dagster.matching.core.serialization import SerializedModel, StoredValues
from linkr_dagster.matching.organisations.classes import (
    CHAIN,
    MATCH,
    Observations,
    Weights,
    compute_class_odds,
    compute_likelihood_ratios,
    has_only_names,
)
from linkr_dagster.matching.organisations.coordinates import DISTANCE_LABELS
from linkr_dagster.matching.organisations.features import Feature, FeatureColumn, FeatureCounts, encode_feature
from linkr_dagster.matching.organisations.gates import ComparedPairs, GateSwitches, evaluate_gates
from linkr_dagster.matching.organisations.keys import iter_key_plans, make_key
from linkr_dagster.matching.organisations.phrases import EQUAL, LEVELS, ONE_EXTRA_WORD, SUBSET, split_words

_BATCH_SIZE = 1 << 15
# A gated pair scores at most this, which is between the default review and cut thresholds.
_MAX_GATED_SCORE = 0.35
# Most candidates score less than this, and need no gates.
_MIN_GATED_SCORE = 0.001
_CONFLICT_LINKAGE = -1


class _StoredOrganisationModel(StoredValues):
    kind: Annotated[Literal["organisations"], stored_as("kind")] = "organisations"
    features: Annotated[tuple[Feature, ...], stored_as("traits")]
    # For each feature, the totals of its value frequencies and of its word frequencies.
    totals: Annotated[list[tuple[int, int]], stored_as("filled")]
    configured_keys: Annotated[Sequence[KeyConfig], stored_as("stated_keys")]
    weights: Annotated[Weights, stored_as("weights")]
    switches: Annotated[GateSwitches, stored_as("switches")]
    thresholds: Annotated[EffectiveThresholds, stored_as("limits")]
    summary: Annotated[ModelSummary, stored_as("learned")]
    record_count: Annotated[int, stored_as("records")]
    has_automatic_keys: Annotated[bool, stored_as("has_own_keys")]
    max_pairs: Annotated[int, stored_as("max_pairs")]


@dataclass(frozen=True)
class OrganisationModel:
    features: tuple[Feature, ...]
    counts: Sequence[FeatureCounts]
    weights: Weights
    switches: GateSwitches
    record_count: int
    has_automatic_keys: bool
    configured_keys: Sequence[KeyConfig]
    max_pairs: int
    thresholds: EffectiveThresholds
    summary: ModelSummary

    @property
    def is_local(self) -> bool:
        return not any(key.window for key in self.configured_keys)

    def bind_records(self, standardized: pl.DataFrame, executor: Executor) -> OrganisationScorer:
        def encode_feature_column(index: int) -> FeatureColumn:
            return FeatureColumn.from_codes(
                self.features[index], self.counts[index], *encode_feature(self.features[index], standardized)
            )

        return OrganisationScorer(self, list(executor(encode_feature_column, range(len(self.features)))), standardized)

    def retain_values(self, standardized: pl.DataFrame) -> Self:
        values = [feature.extract_values(standardized).drop_nulls().unique() for feature in self.features]
        feature_counts = [
            FeatureCounts(
                counts.values.retain_values(retained),
                counts.words.retain_values(split_words(retained)[2]),
                counts.context.retain_values(retained),
            )
            for counts, retained in zip(self.counts, values, strict=True)
        ]
        placeholders = {value for counts in feature_counts for value in counts.values.placeholders}
        return replace(self, counts=feature_counts, summary=self.summary.retain_placeholders(placeholders))

    def to_stored(self) -> SerializedModel:
        stored = _StoredOrganisationModel(
            features=self.features,
            totals=[(counts.values.total_count, counts.words.total_count) for counts in self.counts],
            configured_keys=self.configured_keys,
            weights=self.weights,
            switches=self.switches,
            thresholds=self.thresholds,
            summary=self.summary,
            record_count=self.record_count,
            has_automatic_keys=self.has_automatic_keys,
            max_pairs=self.max_pairs,
        )
        tables = {}
        for index, counts in enumerate(self.counts):
            tables[f"values_{index}"] = counts.values.table.sort("value")
            tables[f"words_{index}"] = counts.words.table.sort("value")
            tables[f"context_{index}"] = counts.context.table.sort("value")
        return stored.to_json_values(), tables

    @classmethod
    def from_stored(cls, values: Mapping[str, Any], tables: Mapping[str, pl.DataFrame]) -> Self:
        stored = _StoredOrganisationModel.model_validate(values)
        counts = [
            FeatureCounts(
                Frequencies(tables[f"values_{index}"], value_total),
                Frequencies(tables[f"words_{index}"], word_total),
                Frequencies(tables[f"context_{index}"], 0),
            )
            for index, (value_total, word_total) in enumerate(stored.totals)
        ]
        return cls(
            stored.features,
            counts,
            stored.weights,
            stored.switches,
            stored.record_count,
            stored.has_automatic_keys,
            stored.configured_keys,
            stored.max_pairs,
            stored.thresholds,
            stored.summary,
        )


@dataclass(frozen=True)
class OrganisationScorer(Scorer):
    model: OrganisationModel
    columns: Sequence[FeatureColumn]
    standardized: pl.DataFrame

    def get_key_factories(self) -> Sequence[Callable[[], BlockingKey]]:
        model = self.model
        plans = (
            iter_key_plans(model.features, model.record_count) if model.has_automatic_keys and model.features else ()
        )
        return [
            *(partial(make_key, key_number, *plan, self.columns) for key_number, plan in enumerate(plans)),
            *(
                partial(compute_configured_key, key, self.standardized, {}, model.max_pairs)
                for key in model.configured_keys
            ),
        ]

    def sort_by_content(self, positions: Ints) -> Ints:
        return argsort_by_content((column.decode_values(positions) for column in self.columns[:4]), positions)

    def has_same_content(self, pairs: Pairs) -> Bools:
        return has_equal_codes((column.codes for column in self.columns), pairs)

    def compare_pairs(self, pairs: Pairs) -> Observations:
        return [column.compare_pairs(pairs) for column in self.columns]

    def score_pairs(self, pairs: Pairs) -> Floats:
        return self._score_batches(pairs, penalize_conflicts=False)

    def compute_linkage(self, pairs: Pairs) -> Floats:
        return self._score_batches(pairs, penalize_conflicts=True)

    def classify_pairs(self, pairs: Pairs) -> tuple[Floats, Ints]:
        scores = self.score_pairs(pairs)
        return scores, self.model.thresholds.classify_scores(scores)

    def compute_evidence(self, pairs: Pairs) -> pl.DataFrame:
        """Contributions are match weights, in bits, for one organisation at one address against unrelated records."""
        tables, observations = [EVIDENCE.to_frame()], self.compare_pairs(pairs)
        for feature, column, observation, ratio in zip(
            self.model.features, self.columns, observations, self._compute_class_ratios(observations), strict=True
        ):
            labels = DISTANCE_LABELS if feature.kind == "coordinates" else {}
            values = {
                "pair": np.arange(len(pairs)),
                "field": pl.repeat(feature.name, len(pairs), eager=True),
                "left": column.decode_values(pairs.left),
                "right": column.decode_values(pairs.right),
                "comparison": pl.Series([labels.get(level, label) for level, label in enumerate(LEVELS)]).gather(
                    observation[0]
                ),
                "contribution": np.log2(ratio[MATCH]).round(2),
            }
            tables.append(pl.DataFrame(values).match_to_schema(EVIDENCE, missing_columns="insert"))
        return pl.concat(tables).sort("pair", maintain_order=True)

    def _compute_class_ratios(self, observations: Observations) -> list[Floats]:
        return [
            compute_likelihood_ratios(np.array(m_probabilities), *observation)[0]
            for m_probabilities, observation in zip(self.model.weights.m_probabilities, observations, strict=True)
        ]

    def _score_batches(self, pairs: Pairs, *, penalize_conflicts: bool) -> Floats:
        if not self.columns:
            return np.zeros(len(pairs), np.float32)
        batches = split_range(len(pairs), _BATCH_SIZE)
        return np.concatenate([self._score_batch(pairs[batch], penalize_conflicts) for batch in batches])

    def _score_batch(self, pairs: Pairs, penalize_conflicts: bool) -> Floats:
        kinds, observations = [feature.kind for feature in self.model.features], self.compare_pairs(pairs)
        name_levels = observations[0][0]
        odds = compute_class_odds(kinds, self.model.weights.prior_odds, self._compute_class_ratios(observations))
        # With only names, a frequent name is a large entity as far as can be known, so it is no sign of coincidence.
        unrelated_odds = name_levels < ONE_EXTRA_WORD if has_only_names(kinds) else 1
        scores = odds[:CHAIN].sum(axis=0) / (odds.sum(axis=0) + unrelated_odds)
        indexes = np.flatnonzero((scores >= _MIN_GATED_SCORE) | penalize_conflicts)
        compared = ComparedPairs(self.columns, observations, pairs).select_pairs(indexes)
        gates = evaluate_gates(compared, self.model.switches)
        scores[indexes[gates.has_conflict | gates.lacks_identity]] *= _MAX_GATED_SCORE
        if penalize_conflicts:
            if self.model.switches.has_relocations:
                # A record that matches one branch must not be outvoted by the other branches.
                np.maximum(scores, _MAX_GATED_SCORE * (name_levels >= SUBSET), out=scores)
            scores[indexes[gates.has_conflict]] = _CONFLICT_LINKAGE
        equal_name_indexes = np.flatnonzero(name_levels == EQUAL)
        scores[equal_name_indexes[self.has_same_content(pairs[equal_name_indexes])]] = 1
        return scores.round(4).astype(np.float32)
