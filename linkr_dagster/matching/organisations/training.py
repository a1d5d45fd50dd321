"""Training of the model for organisations."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from linkr_dagster.arrays import Pairs
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.schemas import SOURCE
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.candidates import generate_candidate_pairs
from linkr_dagster.matching.core.configured_keys import describe_configured_key, list_configured_keys
from linkr_dagster.matching.core.scorer import EffectiveThresholds, ModelSummary
from linkr_dagster.matching.organisations.anchors import count_relocated_pairs, infer_feature_kinds, infer_switches
from linkr_dagster.matching.organisations.classes import MATCH, Weights, fit_weights, has_only_names
from linkr_dagster.matching.organisations.columns import has_place_header
from linkr_dagster.matching.organisations.features import (
    FeatureColumn,
    FeatureCounts,
    RecordHashes,
    encode_feature,
    select_features,
)
from linkr_dagster.matching.organisations.gates import ComparedPairs, GateSwitches, evaluate_gates
from linkr_dagster.matching.organisations.keys import iter_key_plans
from linkr_dagster.matching.organisations.model import OrganisationModel, OrganisationScorer
from linkr_dagster.matching.organisations.phrases import EQUAL
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.sampling import sample_positions

_SAMPLE_SIZE = 60_000
_DEFAULT_THRESHOLDS = EffectiveThresholds(match=0.51, review=0.2, cut=0.4)


def train_organisations(
    standardized: pl.DataFrame,
    fields: tuple[Field, ...],
    config: MatcherConfig,
    duplicate_free: Collection[str],
    executor: Executor,
) -> tuple[OrganisationModel, OrganisationScorer, Pairs]:
    features, record_count = select_features(fields, standardized), len(standardized)
    record_hashes = RecordHashes.from_features(features, standardized)

    def count_feature(index: int) -> tuple[FeatureCounts, FeatureColumn, dict[str, int]]:
        vocabulary, codes = encode_feature(features[index], standardized)
        counts = FeatureCounts.from_codes(features[index], vocabulary, codes, record_hashes)
        column = FeatureColumn.from_codes(features[index], counts, vocabulary, codes)
        placeholder_values = vocabulary.values.gather(codes[(codes >= 0) & (column.codes.ravel() < 0)])
        return counts, column, dict(sorted(placeholder_values.value_counts().rows(), key=lambda row: (-row[1], row[0])))

    counted_features = list(executor(count_feature, range(len(features))))
    configured_keys = list_configured_keys(config)
    model = OrganisationModel(
        features=features,
        counts=[counts for counts, _, _ in counted_features],
        weights=Weights([], []),
        switches=GateSwitches(),
        record_count=record_count,
        has_automatic_keys=not config.keys,
        configured_keys=configured_keys,
        max_pairs=config.max_pairs,
        thresholds=_DEFAULT_THRESHOLDS.apply_overrides(config.thresholds),
        summary=ModelSummary([], {}, {}, ["No column names an organisation, so nothing was matched."]),
    )
    scorer = OrganisationScorer(model, [column for _, column, _ in counted_features], standardized)
    if not features:
        return model, scorer, Pairs.create_empty()
    pairs = generate_candidate_pairs(scorer, scorer.get_key_factories(), executor)
    sample = pairs[sample_positions(len(pairs), _SAMPLE_SIZE)]
    left, right = (standardized[SOURCE].gather(positions) for positions in (sample.left, sample.right))
    is_eligible = ~((left == right) & left.is_in(list(duplicate_free))).fill_null(False).to_numpy()
    kinds = infer_feature_kinds(ComparedPairs(scorer.columns, scorer.compare_pairs(sample), sample))
    if kinds != [feature.kind for feature in features]:
        features = tuple(replace(feature, kind=kind) for feature, kind in zip(features, kinds, strict=True))
        model = replace(model, features=features)
        scorer = model.bind_records(standardized, executor)
        pairs = generate_candidate_pairs(scorer, scorer.get_key_factories(), executor)
    compared = ComparedPairs(scorer.columns, scorer.compare_pairs(sample), sample)
    switches = infer_switches(compared, has_place_header(fields))
    weights = fit_weights(
        kinds,
        compared.observations,
        is_eligible & ~evaluate_gates(compared, switches).has_conflict,
        max(len(pairs) * pairs.partition_count, 1) / max(len(sample), 1),
        record_count,
        switches.has_places,
        0 if switches.has_places else count_relocated_pairs(compared),
    )
    keys = [labels for labels, _ in iter_key_plans(features, record_count)] if model.has_automatic_keys else []
    match_weights = {
        field: _compute_match_weights(m_probabilities[MATCH], column)
        for feature, m_probabilities, column in reversed(
            list(zip(features, weights.m_probabilities, scorer.columns, strict=True))
        )
        for field in feature.fields
        if any(field == user_field.name for user_field in fields)
    }
    notes = ["Names alone hold too little evidence to tell namesakes apart. An address or a tax id would help."]
    placeholders = {
        feature.fields[0]: placeholder_counts
        for feature, (_, _, placeholder_counts) in zip(features, counted_features, strict=True)
        if placeholder_counts and feature.kind != "domain"
    }
    summary = ModelSummary(
        [*keys, *map(describe_configured_key, configured_keys)],
        match_weights,
        placeholders,
        notes if has_only_names(kinds) else [],
    )
    model = replace(model, weights=weights, switches=switches, summary=summary)
    return model, replace(scorer, model=model), pairs


def _compute_match_weights(m_probabilities: list[float], column: FeatureColumn) -> tuple[float, float]:
    """Return the match weights, in bits, of a typical agreement and of a disagreement."""
    codes, unrelated = column.codes[column.codes >= 0], max(1 - sum(m_probabilities), 1e-6)
    log_inverse_u = float(np.median(column.log_inverse_u[codes])) if len(codes) else 0
    return round(math.log2(unrelated + m_probabilities[EQUAL] * math.exp(log_inverse_u)), 2), round(
        math.log2(unrelated), 2
    )
