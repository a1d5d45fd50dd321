"""Builds a model from configured rules. Only the blocking keys depend on the records."""

from collections.abc import Sequence

import polars as pl

from linkr_dagster.arrays import Pairs
from linkr_dagster.config.matchers import MatcherConfig, Thresholds
from linkr_dagster.config.rules import Rule, RuleField
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.candidates import generate_candidate_pairs
from linkr_dagster.matching.core.configured_keys import describe_configured_key, list_configured_keys
from linkr_dagster.matching.core.scorer import EffectiveThresholds, ModelSummary
from linkr_dagster.matching.rules.evaluation import DECIMALS, RuleEvaluator
from linkr_dagster.matching.rules.keys import choose_keys
from linkr_dagster.matching.rules.model import RuleModel, RuleScorer
from linkr_dagster.matching.rules.templates import resolve_rules
from linkr_dagster.standardize.fields import Field

DEFAULT_THRESHOLD = 0.85


def train_rules(
    standardized: pl.DataFrame, fields: Sequence[Field], config: MatcherConfig, executor: Executor
) -> tuple[RuleModel, RuleScorer, Pairs]:
    model = build_rule_model(standardized, fields, config)
    scorer = model.bind_records(standardized, executor)
    return model, scorer, generate_candidate_pairs(scorer, scorer.get_key_factories(), executor)


def build_rule_model(standardized: pl.DataFrame, fields: Sequence[Field], config: MatcherConfig) -> RuleModel:
    rules = tuple(
        _resolve_rule(rule, rule_number, config.thresholds)
        for rule_number, rule in enumerate(resolve_rules(config, fields), 1)
    )
    evaluators = [RuleEvaluator(rule, config.dictionaries) for rule in rules]
    configured_keys = list_configured_keys(config)
    automatic_keys = [] if config.keys else choose_keys(standardized, evaluators)
    if not configured_keys and not automatic_keys:
        raise LinkrError(
            "every field of the rules has `skip`, so no pair would be compared. Remove one, or state `keys`."
        )
    comparisons = [comparison for evaluator in evaluators for comparison in evaluator.comparisons]
    non_null_comparisons = sorted(
        (comparison for comparison in comparisons if standardized[comparison.column].count()),
        key=lambda comparison: comparison.share,
    )
    weights = {comparison.field.field: (round(comparison.share, 2), 0.0) for comparison in non_null_comparisons}
    null_fields = dict.fromkeys(
        _describe_field(comparison.field) for comparison in comparisons if comparison.field.field not in weights
    )
    summary = ModelSummary(
        blocking_keys=[*(key.labels for key in automatic_keys), *map(describe_configured_key, configured_keys)],
        weights=weights,
        placeholders={},
        notes=[f"{name} is blank everywhere, so it gave no evidence." for name in null_fields],
        rules=[_describe_rule(rule) for rule in rules],
    )
    return RuleModel(
        rules,
        config.dictionaries,
        automatic_keys,
        configured_keys,
        config.max_pairs,
        _derive_thresholds(evaluators, config),
        summary,
    )


def _resolve_rule(rule: Rule, rule_number: int, thresholds: Thresholds) -> Rule:
    """Return `rule` with a name and thresholds, which default to the matcher's `thresholds`."""
    named_rule = rule.model_copy(update={"name": rule.name or f"rule {rule_number}"})
    if rule.mode == "per_field":
        return named_rule
    threshold = rule.threshold or thresholds.match or max(DEFAULT_THRESHOLD, rule.review or thresholds.review or 0)
    if (rule.review or 0) > threshold:
        raise LinkrError(
            t"rules: the `review` threshold of {named_rule.name!r}, {rule.review:g}, "
            t"is above its match threshold, {threshold:g}."
        )
    review = rule.review or thresholds.review
    return named_rule.model_copy(
        update={"threshold": threshold, "review": review if review and review < threshold else None}
    )


def _derive_thresholds(evaluators: Sequence[RuleEvaluator], config: MatcherConfig) -> EffectiveThresholds:
    """Return the lowest possible scores of a match and of a review.

    With the cut at that match score, any single match merges, but a weak chain is split.
    """
    match = min(
        (evaluator.rule.threshold or 1)
        if evaluator.rule.mode == "weighted"
        else sum(comparison.share * comparison.threshold for comparison in evaluator.comparisons)
        for evaluator in evaluators
    )
    match = round(match, DECIMALS)
    return EffectiveThresholds(
        match, min(match, *(evaluator.rule.review or 1 for evaluator in evaluators)), config.thresholds.cut or match
    )


def _describe_field(field: RuleField) -> str:
    return f"{field.field} (as {', '.join(field.domain)})" if field.domain else field.field


def _describe_rule(rule: Rule) -> str:
    def describe_condition(field: RuleField) -> str:
        if rule.mode == "weighted":
            condition = f"by {field.compare} with weight {field.weight:g}"
        elif field.compare == "exact" and rule.get_field_threshold(field):
            condition = "is equal"
        else:
            condition = f"reaches {rule.get_field_threshold(field):g} by {field.compare}"
        return f"{_describe_field(field)} {condition}{', where two blanks agree' * field.null_similar}"

    fields = "; ".join(map(describe_condition, rule.fields))
    if rule.mode == "weighted":
        text = f"a match when the weighted mean of these reaches {rule.threshold:g}: {fields}."
    else:
        text = f"a match when all of these hold: {fields}."
    review = f" Otherwise the pair waits for review if its mean reaches {rule.review:g}." if rule.review else ""
    return f"{rule.name[:1].upper()}{rule.name[1:]}: {text}{review}"
