"""Training of the text model: count tokens, find neighbours, and fit the weights."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from linkr_dagster.arrays import Floats, Pairs
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.candidates import generate_candidate_pairs
from linkr_dagster.matching.core.configured_keys import describe_configured_key, list_configured_keys
from linkr_dagster.matching.core.scorer import EffectiveThresholds, ModelSummary
from linkr_dagster.matching.text.blocking import find_common_terms
from linkr_dagster.matching.text.columns import ColumnStatistics
from linkr_dagster.matching.text.conflicts import Statements
from linkr_dagster.matching.text.fitting import Weights, fit_weights
from linkr_dagster.matching.text.model import TextModel
from linkr_dagster.matching.text.pretrained import compute_pretrained_scores
from linkr_dagster.matching.text.roles import assess_columns, infer_roles
from linkr_dagster.matching.text.scoring import TextScorer, TextSettings
from linkr_dagster.matching.text.tokens import TokenizedText
from linkr_dagster.matching.text.vectors import RECORD_SIMILARITY_COUNT, TextColumn, Vectors, count_tokens
from linkr_dagster.standardize.fields import Field

_DEFAULT_THRESHOLDS = EffectiveThresholds(match=0.5, review=0.1, cut=0.5)
# A constant column still shows whether two records are similar, if it is the only column.
_MIN_COLUMN_WEIGHT = 0.01


@dataclass(frozen=True)
class Candidates:
    # It has no weights yet.
    scorer: TextScorer
    pairs: Pairs
    # The pairs that are not within a duplicate-free source, and their similarities.
    eligible_pairs: Pairs
    similarities: Floats


def compare_candidates(
    standardized: pl.DataFrame,
    fields: tuple[Field, ...],
    config: MatcherConfig,
    duplicate_free: Collection[str],
    executor: Executor,
) -> Candidates:
    column_statistics = {
        field.name: ColumnStatistics.from_column(standardized[field.name])
        for field in fields
        if field.semantic_type != "ignore"
    }
    roles = infer_roles({name: standardized[name] for name in column_statistics})
    columns = tuple(
        TextColumn(name, max(statistics.entropy, _MIN_COLUMN_WEIGHT), statistics.is_discriminative, roles[name])
        for name, statistics in column_statistics.items()
    )
    record_count = len(standardized)
    text = TokenizedText([standardized[name] for name in column_statistics], record_count)
    statements = Statements(standardized, columns, pl.Series(dtype=pl.String))
    common_codes = statements.find_common_codes()
    statements = statements.with_columns(columns, common_codes["token"])
    tables = count_tokens(text) | {"common": find_common_terms(text), "codes": common_codes}
    keys = list_configured_keys(config)
    thresholds = _DEFAULT_THRESHOLDS.apply_overrides(config.thresholds)
    settings = TextSettings(thresholds, sorted(duplicate_free), keys, not config.keys, config.max_pairs)
    # Finding pairs needs no weights, and the weights are fitted to the pairs.
    scorer = TextScorer(
        standardized, Vectors(text, columns, tables, record_count), statements, Weights((), 0), settings
    )
    pairs = generate_candidate_pairs(scorer, scorer.get_key_factories(), executor)
    eligible_pairs = pairs[
        (scorer.source_codes[pairs.left] != scorer.source_codes[pairs.right]) | ~scorer.is_duplicate_free[pairs.left]
    ]
    similarities = scorer.vectors.compute_similarities(eligible_pairs, executor)
    statements = assess_columns(statements, eligible_pairs, scorer.vectors.compute_title_similarity(similarities))
    return Candidates(replace(scorer, statements=statements), pairs, eligible_pairs, similarities)


def train_text(
    standardized: pl.DataFrame,
    fields: tuple[Field, ...],
    config: MatcherConfig,
    duplicate_free: Collection[str],
    executor: Executor,
) -> tuple[TextModel, TextScorer, Pairs]:
    candidates = compare_candidates(standardized, fields, config, duplicate_free, executor)
    scorer, eligible_pairs, similarities = candidates.scorer, candidates.eligible_pairs, candidates.similarities
    columns, settings = scorer.statements.columns, scorer.settings
    # Many records may link to one reference record.
    weights = fit_weights(
        eligible_pairs,
        similarities,
        compute_pretrained_scores(eligible_pairs, similarities, scorer.vectors, scorer.statements),
        scorer.statements,
        scorer.source_codes,
        scorer.is_duplicate_free,
        may_infer_duplicate_free=config.link is None,
    )
    automatic_key_labels = [["nearest neighbours by rare words and parts of words"]] * settings.finds_neighbours
    notes = _build_notes(columns, weights, all_duplicate_free=bool(scorer.is_duplicate_free.all()))
    summary = ModelSummary(
        [*automatic_key_labels, *map(describe_configured_key, settings.configured_keys)],
        _compute_match_weights(columns, weights),
        {},
        notes,
    )
    scorer = replace(scorer, weights=weights)
    scorer = replace(
        scorer, cached_log_odds=(eligible_pairs.pack(), scorer.convert_to_log_odds(eligible_pairs, similarities))
    )
    model = TextModel(columns, scorer.vectors.counts, len(standardized), weights, settings, summary)
    return model, scorer, candidates.pairs


def _compute_match_weights(columns: Sequence[TextColumn], weights: Weights) -> dict[str, tuple[float, float]]:
    """Approximate the contributions of a field that is equal, and of one that shares no token."""
    total_weight, record_coefficient = (
        sum(column.weight for column in columns),
        sum(weights.coefficients[:RECORD_SIMILARITY_COUNT]),
    )
    match_weights = {}
    for column, coefficient in zip(columns, weights.coefficients[RECORD_SIMILARITY_COUNT:], strict=False):
        share = column.weight / total_weight
        agreement_weight, disagreement_weight = (
            coefficient + share * (record_coefficient + weights.bias),
            share * weights.bias,
        )
        match_weights[column.name] = (
            round(agreement_weight / math.log(2), 2),
            round(disagreement_weight / math.log(2), 2),
        )
    return match_weights


def _build_notes(columns: Sequence[TextColumn], weights: Weights, *, all_duplicate_free: bool) -> list[str]:
    if not any(column.is_discriminative for column in columns):
        return ["No column can tell one record from another (a name, a title, a description), so nothing was matched."]
    if not weights.is_learned:
        return ["Too few records look like duplicates to learn from, so only close likenesses were matched."]
    if weights.competitor_log_odds is not None and not all_duplicate_free:
        return [
            "The sources seem to hold few duplicates of their own, so within a source only near copies were matched. "
            "If they hold none, say so with --duplicate-free or `duplicate_free: true`."
        ]
    return []
