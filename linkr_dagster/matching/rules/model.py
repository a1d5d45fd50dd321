"""The frozen model for rules, and its scorer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Any, Literal, Self

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Hashes, Ints, Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.config.domains import Dictionary
from linkr_dagster.config.rules import KeyConfig, Rule
from linkr_dagster.config.schemas import EVIDENCE
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.configured_keys import compute_configured_key, format_key_values
from linkr_dagster.matching.core.encoding import argsort_by_content, has_equal_codes
from linkr_dagster.matching.core.scorer import DROP, MATCH, BlockingKey, EffectiveThresholds, ModelSummary, Scorer
from linkr_dagster.matching.core.serialization import SerializedModel, StoredValues
from linkr_dagster.matching.rules.evaluation import DECIMALS, EncodedColumn, RuleEvaluator
from linkr_dagster.matching.rules.forms import get_column_name, map_key_columns
from linkr_dagster.matching.rules.keys import AutomaticKey
from linkr_dagster.matching.rules.signatures import Signature, combine_signatures


class _StoredRuleModel(StoredValues):
    kind: Annotated[Literal["rules"], stored_as("kind")] = "rules"
    rules: Annotated[tuple[Rule, ...], stored_as("rules")]
    dictionaries: Annotated[Mapping[str, Dictionary], stored_as("dictionaries")]
    automatic_keys: Annotated[Sequence[AutomaticKey], stored_as("automatic_keys")]
    configured_keys: Annotated[Sequence[KeyConfig], stored_as("stated_keys")]
    max_pairs: Annotated[int, stored_as("max_pairs")]
    thresholds: Annotated[EffectiveThresholds, stored_as("limits")]
    summary: Annotated[ModelSummary, stored_as("learned")]


@dataclass(frozen=True)
class RuleModel:
    # Each with its name and thresholds resolved.
    rules: tuple[Rule, ...]
    dictionaries: Mapping[str, Dictionary]
    automatic_keys: Sequence[AutomaticKey]
    configured_keys: Sequence[KeyConfig]
    max_pairs: int
    thresholds: EffectiveThresholds
    summary: ModelSummary

    @property
    def is_local(self) -> bool:
        return not any(key.window for key in self.configured_keys)

    @cached_property
    def evaluators(self) -> list[RuleEvaluator]:
        return [RuleEvaluator(rule, self.dictionaries) for rule in self.rules]

    def bind_records(self, standardized: pl.DataFrame, executor: Executor) -> RuleScorer:
        names = list(dict.fromkeys(get_column_name(rule_field) for rule in self.rules for rule_field in rule.fields))
        columns = executor(EncodedColumn.from_series, [standardized[name] for name in names])
        return RuleScorer(self, standardized, dict(zip(names, columns, strict=True)))

    def retain_values(self, standardized: pl.DataFrame) -> Self:
        """The model holds no record's values."""
        return self

    def to_stored(self) -> SerializedModel:
        stored = _StoredRuleModel(
            rules=self.rules,
            dictionaries=self.dictionaries,
            automatic_keys=self.automatic_keys,
            configured_keys=self.configured_keys,
            max_pairs=self.max_pairs,
            thresholds=self.thresholds,
            summary=self.summary,
        )
        return stored.to_json_values(), {}

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        stored = _StoredRuleModel.model_validate(values)
        return cls(
            stored.rules,
            stored.dictionaries,
            stored.automatic_keys,
            stored.configured_keys,
            stored.max_pairs,
            stored.thresholds,
            stored.summary,
        )


@dataclass(frozen=True)
class RuleScorer(Scorer):
    model: RuleModel
    standardized: pl.DataFrame
    columns: Mapping[str, EncodedColumn]

    def get_key_factories(self) -> Sequence[Callable[[], BlockingKey]]:
        model, columns = self.model, map_key_columns(self.model.rules)
        # Keys share signatures, whose hashes are cached for as long as the caller retains the factories.
        hashes: dict[Signature, Hashes] = {}
        return [
            *(partial(self._compute_automatic_key, key, hashes) for key in model.automatic_keys),
            *(
                partial(compute_configured_key, key, self.standardized, columns, model.max_pairs)
                for key in model.configured_keys
            ),
        ]

    def _compute_automatic_key(self, key: AutomaticKey, hashes: dict[Signature, Hashes]) -> BlockingKey:
        def format_value(position: int) -> str:
            return format_key_values(
                signature.transform_values(self.standardized[signature.column].slice(position, 1)).item()
                for signature in key.signatures
            )

        for signature in key.signatures:
            if signature not in hashes:
                hashes[signature] = signature.hash_records(self.columns[signature.column])
        positions, values = combine_signatures(key.signatures, hashes, len(self.standardized))
        return BlockingKey(
            " + ".join(key.labels), positions, values, key.max_block_size, self.model.max_pairs, format_value
        )

    def sort_by_content(self, positions: Ints) -> Ints:
        return argsort_by_content((self.standardized[name].gather(positions) for name in self.columns), positions)

    def has_same_content(self, pairs: Pairs) -> Bools:
        return has_equal_codes((column.codes for column in self.columns.values()), pairs)

    def score_pairs(self, pairs: Pairs) -> Floats:
        return self._apply_rules(pairs, prune=False)[0]

    def classify_pairs(self, pairs: Pairs) -> tuple[Floats, Ints]:
        scores, match_statuses, _ = self._apply_rules(pairs, prune=True)
        return scores, match_statuses

    def _apply_rules(self, pairs: Pairs, *, prune: bool) -> tuple[Floats, Ints, Ints]:
        """Return each pair's score, match status and deciding rule.

        That is the first rule to match, else the best-scoring rule that requests review, else the best-scoring rule.
        """
        scores, match_statuses = np.zeros(len(pairs)), np.full(len(pairs), DROP, np.int8)
        rule_indexes, pending = np.zeros(len(pairs), np.int32), np.arange(len(pairs))
        for rule_index, evaluator in enumerate(self.model.evaluators):
            rule_scores, rule_statuses = evaluator.classify_pairs(self.columns, pairs, prune=prune)
            scored = np.flatnonzero((rule_scores > 0) | (rule_statuses != DROP))
            indexes, rule_scores, new_statuses = pending[scored], rule_scores[scored], rule_statuses[scored]
            is_better = (new_statuses > match_statuses[indexes]) | (
                (new_statuses == match_statuses[indexes]) & (rule_scores > scores[indexes])
            )
            indexes = indexes[is_better]
            scores[indexes], match_statuses[indexes], rule_indexes[indexes] = (
                rule_scores[is_better],
                new_statuses[is_better],
                rule_index,
            )
            pending, pairs = pending[rule_statuses != MATCH], pairs[rule_statuses != MATCH]
        return scores, match_statuses, rule_indexes

    def compute_evidence(self, pairs: Pairs) -> pl.DataFrame:
        """The fields of the rule that gave each pair its score. Their contributions add up to that score."""
        rule_indexes = self._apply_rules(pairs, prune=False)[2]
        tables = [
            self._compute_rule_evidence(evaluator, pairs, np.flatnonzero(rule_indexes == rule_index))
            for rule_index, evaluator in enumerate(self.model.evaluators)
        ]
        return pl.concat(tables).sort("pair", maintain_order=True)

    def explain_non_matches(self, pairs: Pairs) -> pl.DataFrame:
        """Return the evidence of all rules in order, which shows why each rejected a pair."""
        tables = [
            self._compute_rule_evidence(evaluator, pairs, np.arange(len(pairs))) for evaluator in self.model.evaluators
        ]
        return pl.concat(tables).sort("pair", maintain_order=True)

    def _compute_rule_evidence(self, evaluator: RuleEvaluator, pairs: Pairs, indexes: Ints) -> pl.DataFrame:
        tables, pairs = [EVIDENCE.to_frame()], pairs[indexes]
        for comparison in evaluator.comparisons if len(indexes) else ():
            scores = evaluator.score_field(comparison, self.columns, pairs)
            left, right = (self.standardized[comparison.column].gather(side) for side in (pairs.left, pairs.right))
            null_counts = left.is_null().to_numpy().astype(np.intp) + right.is_null().to_numpy()
            descriptions = np.array([comparison.field.compare, "one is blank", "both are blank"], object)[null_counts]
            descriptions[scores.round(DECIMALS) < comparison.threshold] += f", below {comparison.threshold:g}"
            columns = {
                "pair": indexes,
                "field": [comparison.field.field] * len(indexes),
                "left": left,
                "right": right,
                "comparison": descriptions.tolist(),
                "contribution": (scores * comparison.share).round(DECIMALS),
                "rule": [evaluator.rule.name] * len(indexes),
                "score": scores.round(DECIMALS),
            }
            tables.append(pl.DataFrame(columns, schema=EVIDENCE))
        return pl.concat(tables)
