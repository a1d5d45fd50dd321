"""Scores and their evidence, for pairs of people."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from linkr_dagster.arrays import Floats, Ints, Pairs
from linkr_dagster.config.schemas import EVIDENCE
from linkr_dagster.executors import split_range
from linkr_dagster.matching.core.scorer import EffectiveThresholds, Scorer
from linkr_dagster.matching.people.attributes import GATE_ONLY, NAME_PARTS, PRIORS, Attribute
from linkr_dagster.matching.people.blocking import CandidateSearch
from linkr_dagster.matching.people.classes import MATCH, RELOCATED_MATCH, compute_likelihoods
from linkr_dagster.matching.people.comparing import EQUAL, LEVELS, MISSING, NUMBERED, ONE_EDIT, TWO_EDITS
from linkr_dagster.matching.people.gates import evaluate_gates
from linkr_dagster.matching.people.observations import Observations, observe_pairs
from linkr_dagster.matching.people.parameters import Parameters
from linkr_dagster.matching.people.records import ComparedPairs, Records
from linkr_dagster.matching.people.strata import encode_sources, find_strata

# Small enough that a batch's arrays stay in the processor's cache.
_BATCH_SIZE = 1 << 15
_DECIMALS = 4
# A gate lowers a higher score into this band, between the default review and match thresholds, and keeps the order.
_GATED_SCORE, _GATED_SCORE_RANGE = 0.4, 0.05
# The match probability from which a name alone identifies a person, in a table that shows how common names are.
_MIN_NAME_ONLY_PROBABILITY, _MIN_ONE_TO_ONE_NAME_ONLY_PROBABILITY = 0.86, 0.65
# The same, as the number of other people in the table who are expected to have the name.
_MAX_EXPECTED_NAMESAKES = 0.035
_NAMESAKE_ATTRIBUTES = (
    *NAME_PARTS,
    Attribute.ORGANISATION_NAME,
    Attribute.BIRTH_DATE,
    Attribute.BIRTH_YEAR,
    Attribute.BIRTH_MONTH,
    Attribute.BIRTH_PLACE,
    Attribute.CITY,
)
_CONFLICT_LINKAGE = -1
_LEVEL_NAMES = {
    Attribute.BIRTH_YEAR: {ONE_EDIT: "a year apart", TWO_EDITS: "two years apart"},
    Attribute.EMAIL: {NUMBERED: "numbered differently"},
}


@dataclass(frozen=True)
class PeopleScorer(CandidateSearch, Scorer):
    parameters: Parameters
    thresholds: EffectiveThresholds
    source_codes: Ints | None

    @classmethod
    def from_records(
        cls, parameters: Parameters, thresholds: EffectiveThresholds, records: Records, standardized: pl.DataFrame
    ) -> Self:
        source_codes = encode_sources(standardized, parameters.sources)
        # The scorer outlives the standardized table, which is large.
        retained = standardized if parameters.blocking.field_keys else pl.DataFrame()
        return cls(parameters.blocking, records, retained, parameters, thresholds, source_codes)

    def score_pairs(self, pairs: Pairs) -> Floats:
        return self._score_batches(pairs)

    def compute_linkage(self, pairs: Pairs) -> Floats:
        return self._score_batches(pairs, penalize_conflicts=True)

    def classify_pairs(self, pairs: Pairs) -> tuple[Floats, Ints]:
        # Only where the table has shown names and birth dates to be reliable do two wrong ones rule a pair out.
        switches = self.parameters.switches
        prune = not switches.is_noisy and switches.has_many_matches and self.thresholds.review >= 0.1
        scores = self._score_batches(pairs, prune=prune)
        return scores, self.thresholds.classify_scores(scores)

    def compute_evidence(self, pairs: Pairs) -> pl.DataFrame:
        """Contributions are match weights, in bits, against unrelated records. The score also weighs relatives."""
        compared = self.records.compare_pairs(pairs)
        observations = observe_pairs(self.records, compared, self.parameters.u_probabilities)
        tables = [self._describe_attribute(name, compared, observations) for name in self.parameters.profile.attributes]
        return pl.concat([EVIDENCE.to_frame(), *tables]).sort("pair", maintain_order=True)

    @cached_property
    def _prior_odds(self) -> Floats:
        return np.array(self.parameters.prior_odds)

    def _score_batches(self, pairs: Pairs, *, prune: bool = False, penalize_conflicts: bool = False) -> Floats:
        scores = np.zeros(len(pairs), np.float32)
        for batch in split_range(len(pairs), _BATCH_SIZE * (1 + prune)) if len(pairs) else ():
            compared = self.records.compare_pairs(pairs[batch], prune=prune)
            batch_scores = self._score_compared(compared, penalize_conflicts)
            scores[batch][compared.indexes] = batch_scores.round(_DECIMALS)
        return scores

    def _score_compared(self, compared: ComparedPairs, penalize_conflicts: bool) -> Floats:
        parameters, switches = self.parameters, self.parameters.switches
        observations = observe_pairs(self.records, compared, parameters.u_probabilities)
        odds = compute_likelihoods(parameters.weights, observations, len(compared.pairs)).class_ratios
        if self.source_codes is None:
            odds *= self._prior_odds[:, :1]
        else:
            odds *= self._prior_odds.take(
                find_strata(self.source_codes, len(parameters.sources), compared.pairs), axis=1
            )
        scores = (odds[MATCH] + odds[RELOCATED_MATCH]) / sum(odds, np.ones(len(compared.pairs)))
        gates = evaluate_gates(
            self.records, compared, observations, switches, (scores > _GATED_SCORE) | penalize_conflicts
        )
        min_probability = (
            _MIN_ONE_TO_ONE_NAME_ONLY_PROBABILITY if switches.is_one_to_one else _MIN_NAME_ONLY_PROBABILITY
        )
        is_name_rare = gates.shares_only_name & (scores >= min_probability) & switches.has_name_frequencies
        rows = np.flatnonzero(is_name_rare)
        is_name_rare[rows] = self._count_expected_namesakes(observations, rows) <= _MAX_EXPECTED_NAMESAKES
        lacks_evidence = gates.shares_only_name & ~is_name_rare & (not switches.is_noisy)
        is_gated = gates.has_conflict | gates.lacks_identity | lacks_evidence
        scores[is_gated] = np.minimum(scores[is_gated], _GATED_SCORE + _GATED_SCORE_RANGE * scores[is_gated])
        scores[gates.is_excluded] = 0
        identical = self._find_identical(compared, observations)
        scores[identical[~gates.shares_only_name[identical] | switches.has_only_names]] = 1
        if penalize_conflicts:
            scores[gates.has_conflict & (scores < self.thresholds.match)] = _CONFLICT_LINKAGE
        return scores

    def _count_expected_namesakes(self, observations: Observations, rows: Ints) -> Floats:
        """Estimate how many other people in the table agree with a pair's records as well as these do."""
        counts: Floats = np.full(len(rows), self.parameters.person_count)
        for attribute in (name for name in _NAMESAKE_ATTRIBUTES if name in observations):
            observation = observations[attribute]
            counts /= np.where(observation.levels[rows] >= TWO_EDITS, observation.inverse_u[rows], 1)
        return counts

    def _find_identical(self, compared: ComparedPairs, observations: Observations) -> Ints:
        """Find the pairs with just the same values, unless those are so few and common that others would have them."""
        is_same = ~compared.has_transposed_names
        for comparison in compared.comparisons.values():
            is_same &= comparison.left == comparison.right
        rows = np.flatnonzero(is_same)
        rows = rows[self.has_same_content(compared.pairs[rows])]
        inverse_u: Floats = np.ones(len(rows))
        for attribute, observation in observations.items():
            if PRIORS[attribute].is_identifying:
                inverse_u *= np.where(observation.levels[rows] == EQUAL, observation.inverse_u[rows], 1)
        return rows[inverse_u > max(self.parameters.record_count, 1)]

    def _describe_attribute(
        self, attribute: Attribute, compared: ComparedPairs, observations: Observations
    ) -> pl.DataFrame:
        pair_count, observation = len(compared.pairs), observations.get(attribute)
        levels = compared.get_levels(attribute) if observation is None else observation.levels
        level_names = [_LEVEL_NAMES.get(attribute, {}).get(level, name) for level, name in enumerate(LEVELS)]
        descriptions = np.array(level_names, object)[levels]
        if attribute in (Attribute.GIVEN_NAME, Attribute.FAMILY_NAME):
            descriptions[compared.has_transposed_names] += ", with names swapped"
        weights: Floats = np.zeros(pair_count)
        if observation is not None and attribute not in GATE_ONLY:
            weights = np.log2(self.parameters.weights.attributes[attribute].compute_match_ratio(observation)).round(2)
        table = {"pair": np.arange(pair_count), "field": [self.parameters.profile.get_label(attribute)] * pair_count}
        if (column := self.records.columns.get(attribute)) is not None and attribute in compared.comparisons:
            comparison = compared.comparisons[attribute]
            for side, codes, rows in (
                ("left", comparison.left, compared.pairs.left),
                ("right", comparison.right, compared.pairs.right),
            ):
                # Where nothing was compared, a record's first value is shown.
                slots = column.with_shared_values().codes[:, rows]
                first_codes = np.take_along_axis(slots, (slots >= 0).argmax(axis=0)[None], 0)[0]
                table[side] = column.decode(np.where((comparison.levels == MISSING) & (codes < 0), first_codes, codes))
            if column.shared_codes is not None:
                is_shared = (
                    np.maximum(
                        *(
                            column.shared_codes[:, rows].max(axis=0)
                            for rows in (compared.pairs.left, compared.pairs.right)
                        )
                    )
                    >= 0
                )
                descriptions[is_shared & (levels == MISSING)] = "shared by many, so only context"
        table |= {"comparison": descriptions.tolist(), "contribution": weights}
        return pl.DataFrame({name: table.get(name, [None] * pair_count) for name in EVIDENCE}, EVIDENCE)
