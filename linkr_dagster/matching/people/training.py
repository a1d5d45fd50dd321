"""From standardized records to a model: build the profile, count values, select keys, and fit the weights."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from linkr_dagster.arrays import Floats, Pairs
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.schemas import SOURCE
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.candidates import generate_candidate_pairs
from linkr_dagster.matching.core.encoding import Frequencies
from linkr_dagster.matching.core.scorer import EffectiveThresholds
from linkr_dagster.matching.people.attributes import NAME_PARTS, PRIORS, Attribute
from linkr_dagster.matching.people.blocking import CandidateSearch, configure_blocking
from linkr_dagster.matching.people.classes import MATCH, RELOCATED_MATCH
from linkr_dagster.matching.people.columns import (
    Column,
    TermFrequencies,
    bind_column,
    bind_columns,
    encode_attributes,
    mask_partial_dates,
)
from linkr_dagster.matching.people.comparing import EQUAL
from linkr_dagster.matching.people.counting import count_terms
from linkr_dagster.matching.people.extraction.profile import build_profile
from linkr_dagster.matching.people.fitting import FittedWeights, TrainingPairs, fit_weights
from linkr_dagster.matching.people.gates import GateSwitches
from linkr_dagster.matching.people.model import PeopleModel
from linkr_dagster.matching.people.namesakes import estimate_namesake_lifts, look_up_lifts
from linkr_dagster.matching.people.observations import UProbabilities, estimate_u_probabilities, observe_pairs
from linkr_dagster.matching.people.parameters import Parameters
from linkr_dagster.matching.people.records import Records
from linkr_dagster.matching.people.scorer import PeopleScorer
from linkr_dagster.matching.people.strata import MAX_SOURCE_COUNT, Strata, encode_sources, find_strata
from linkr_dagster.matching.people.summary import summarize_model
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.sampling import sample_positions

_TRAINING_PAIR_COUNT = 40_000
_MAX_PAIRS_PER_RECORD, _POOL_FACTOR = 10, 10
# Conflicts count against a merge, so the cut need not be as high as the match threshold. Where one person's records
# often contradict each other, a high cut would split entities.
_CLEAN_THRESHOLDS, _NOISY_THRESHOLDS = (
    EffectiveThresholds(match=0.55, review=0.2, cut=0.25),
    EffectiveThresholds(match=0.5, review=0.2, cut=0.15),
)
_MIN_MATCH_COUNT, _MIN_NAME_FREQUENCY_RECORD_COUNT = 1000, 1000
_MAX_RELIABLE_CHANGE_PROBABILITY = 0.015
# Between sources free of duplicates, at most this share of the records is assumed to have a better partner.
_MAX_ASSIGNED_SHARE = 0.6
_NO_FREQUENCIES = TermFrequencies(Frequencies(pl.DataFrame(schema={"value": pl.String, "count": pl.Int32}), 0))


def train_people(
    standardized: pl.DataFrame,
    fields: tuple[Field, ...],
    config: MatcherConfig,
    duplicate_free: Collection[str],
    executor: Executor,
) -> tuple[PeopleModel, PeopleScorer, Pairs]:
    record_count = len(standardized)
    profile = build_profile(standardized, fields)
    encoded = encode_attributes(profile.extract_attributes(standardized, executor), executor)
    profile = profile.with_attributes(encoded)

    def count_attribute(attribute: Attribute) -> tuple[TermFrequencies, Column, dict[str, int]]:
        terms, counts, placeholders = count_terms(attribute, encoded)
        return terms, bind_column(attribute, encoded[attribute], terms, counts), placeholders

    counted = dict(zip(encoded, executor(count_attribute, encoded), strict=True))
    frequencies = {name: counted[name][0] if name in counted else _NO_FREQUENCIES for name in Attribute}
    columns = mask_partial_dates({name: column for name, (_, column, _) in counted.items()})
    namesakes = estimate_namesake_lifts(columns)
    records = Records(columns, record_count, look_up_lifts(namesakes, columns))
    blocking = configure_blocking(profile, records, config)
    search = CandidateSearch(blocking, records, standardized)
    pairs = generate_candidate_pairs(search, search.get_key_factories(), executor)

    sample, sampling_weights = _sample_training_pairs(records, pairs)
    source_sizes = _count_source_records(standardized)
    stratum_indexes = find_strata(encode_sources(standardized, list(source_sizes)), len(source_sizes), sample)
    strata = Strata.from_sources(source_sizes, duplicate_free, stratum_indexes)

    def fit_records(records: Records) -> tuple[dict[Attribute, UProbabilities], FittedWeights]:
        u_probabilities = estimate_u_probabilities(records)
        observations = observe_pairs(records, records.compare_pairs(sample), u_probabilities)
        name_u_probability = u_probabilities[Attribute.GIVEN_NAME].equal * u_probabilities[Attribute.FAMILY_NAME].equal
        is_eligible = strata.allows_matches[stratum_indexes]
        training = TrainingPairs(observations, strata, is_eligible, sampling_weights, record_count, name_u_probability)
        return u_probabilities, fit_weights(training, records.columns)

    u_probabilities, fitted = fit_records(records)
    if not duplicate_free and fitted.pair_counts[MATCH] > max(_MIN_MATCH_COUNT, record_count):
        frequencies = _discount_duplicate_counts(frequencies, fitted, record_count)
        records = replace(records, columns=bind_columns(encoded, frequencies))
        u_probabilities, fitted = fit_records(records)
    if is_one_to_one := set(source_sizes) <= set(duplicate_free):
        fitted = _condition_on_assignment(fitted, record_count)
    parameters = Parameters(
        profile=profile,
        blocking=blocking,
        u_probabilities=u_probabilities,
        weights=fitted.weights,
        sources=list(source_sizes),
        prior_odds=fitted.prior_odds.tolist(),
        switches=_set_switches(fitted, records, is_one_to_one),
        record_count=record_count,
        person_count=record_count / (1 + 2 * fitted.pair_counts[[MATCH, RELOCATED_MATCH]].sum() / max(record_count, 1)),
    )
    thresholds = (_NOISY_THRESHOLDS if fitted.is_noisy else _CLEAN_THRESHOLDS).apply_overrides(config.thresholds)
    placeholders = {attribute: values for attribute, (_, _, values) in counted.items()}
    model = PeopleModel(
        parameters, frequencies, namesakes, thresholds, summarize_model(parameters, records, placeholders, standardized)
    )
    return model, PeopleScorer.from_records(parameters, thresholds, records, standardized), pairs


def _sample_training_pairs(records: Records, pairs: Pairs) -> tuple[Pairs, Floats]:
    """Return a sample, and the candidate pairs that each of its pairs stands for.

    Where each record has many candidates, few are matches, so the pairs that survive pruning are oversampled.
    """
    has_many_candidates = len(pairs) > _MAX_PAIRS_PER_RECORD * records.record_count
    pool = pairs[sample_positions(len(pairs), _TRAINING_PAIR_COUNT * (_POOL_FACTOR if has_many_candidates else 1))]
    is_plausible = np.zeros(len(pool), bool)
    is_plausible[records.compare_pairs(pool, prune=True).indexes if has_many_candidates else slice(None)] = True
    weights = np.zeros(len(pool))
    for is_member, size in ((is_plausible, _TRAINING_PAIR_COUNT), (~is_plausible, _TRAINING_PAIR_COUNT // 2)):
        members = np.flatnonzero(is_member)
        weights[members[sample_positions(len(members), size)]] = max(len(members) / size, 1)
    return pool[weights > 0], weights[weights > 0] * len(pairs) * pairs.partition_count / max(len(pool), 1)


def _count_source_records(standardized: pl.DataFrame) -> dict[str, int]:
    counts = (
        dict(standardized[SOURCE].drop_nulls().value_counts().sort(SOURCE).iter_rows())
        if SOURCE in standardized.columns
        else {}
    )
    return counts if 0 < len(counts) <= MAX_SOURCE_COUNT else {"": len(standardized)}


def _discount_duplicate_counts(
    frequencies: Mapping[Attribute, TermFrequencies], fitted: FittedWeights, record_count: int
) -> dict[Attribute, TermFrequencies]:
    """Note the expected within-entity repeats of each attribute's values, so that large entities do not inflate u."""
    duplicates_per_record = 2 * fitted.pair_counts[MATCH] / record_count
    discounted = {}
    for attribute, terms in frequencies.items():
        equal_probability = (
            fitted.weights.attributes[attribute].m_probabilities[EQUAL] * terms.counts.total_count / record_count
        )
        discounted[attribute] = replace(
            terms, repeat_count=float(max(duplicates_per_record * equal_probability - 1, 0))
        )
    return discounted


def _condition_on_assignment(fitted: FittedWeights, record_count: int) -> FittedWeights:
    """Grouping gives a record one partner in each duplicate-free source.

    A doubtful pair thus matters only if neither record has a better one, and among those a true pair is likelier.
    """
    assigned_share = min(2 * fitted.pair_counts[MATCH] / max(record_count, 20), _MAX_ASSIGNED_SHARE)
    prior_odds = fitted.prior_odds.copy()
    prior_odds[[MATCH, RELOCATED_MATCH]] /= (1 - assigned_share) ** 2
    return replace(fitted, prior_odds=prior_odds)


def _set_switches(fitted: FittedWeights, records: Records, is_one_to_one: bool) -> GateSwitches:
    weights = fitted.weights.attributes
    identifying = {attribute for attribute in records.columns if PRIORS[attribute].is_identifying}
    names = {*NAME_PARTS, Attribute.ORGANISATION_NAME}
    has_many_matches = bool(fitted.pair_counts[MATCH] > _MIN_MATCH_COUNT)
    return GateSwitches(
        is_noisy=fitted.is_noisy,
        has_many_matches=has_many_matches,
        has_name_frequencies=records.record_count >= _MIN_NAME_FREQUENCY_RECORD_COUNT,
        unreliable_attributes=[
            attribute
            for attribute in (Attribute.SEX, Attribute.BIRTH_DATE, Attribute.IDENTITY_NUMBER)
            if has_many_matches
            and attribute in records.columns
            and weights[attribute].change_probability > _MAX_RELIABLE_CHANGE_PROBABILITY
        ],
        has_names=bool(identifying & names),
        has_only_names=identifying <= names,
        is_one_to_one=is_one_to_one,
    )
