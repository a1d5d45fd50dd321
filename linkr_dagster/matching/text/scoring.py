"""The text model bound to a frame of records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Annotated, Self

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.config.rules import KeyConfig
from linkr_dagster.config.schemas import EVIDENCE, SOURCE
from linkr_dagster.executors import Executor, map_sequentially, split_range
from linkr_dagster.matching.core.configured_keys import compute_configured_key
from linkr_dagster.matching.core.scorer import BlockingKey, EffectiveThresholds, Scorer
from linkr_dagster.matching.text.ambiguity import find_ambiguous_matches
from linkr_dagster.matching.text.blocking import compute_rare_term_key, find_nearest_pairs
from linkr_dagster.matching.text.competing_pairs import (
    COMPETITION_PENALTY,
    assign_greedily,
    compute_assignment_slots,
    sum_best_competitors,
)
from linkr_dagster.matching.text.conflicts import WORDING_SUBJECTS, Statements
from linkr_dagster.matching.text.fitting import Weights, compute_sigmoid, compute_within_source_log_odds
from linkr_dagster.matching.text.vectors import RECORD_SIMILARITY_COUNT, Vectors

_DECIMALS, _BATCH_SIZE = 6, 500_000
_REVIEW_LOG_ODDS = -1.0
# The maximum log-odds of a pair with a decisive conflict, and the minimum of one with an equal identifier.
_CONFLICT_LOG_ODDS, _IDENTIFIER_LOG_ODDS = -4.0, 3.0
# An equal identifier on records that are less similar than this was probably entered by mistake.
_MIN_IDENTIFIED_SIMILARITY = 0.15
# Added for titles that state the same things, whose similarity is lowered by abbreviations, units and word order.
_EQUIVALENCE_LOG_ODDS = 4.0
_MAX_IDENTIFIER_BLOCK_SIZE = 50


@dataclass(frozen=True)
class TextSettings:
    """The configured values, or their defaults."""

    thresholds: Annotated[EffectiveThresholds, stored_as("limits")]
    duplicate_free: Annotated[Sequence[str], stored_as("duplicate_free")]
    configured_keys: Annotated[Sequence[KeyConfig], stored_as("keys")]
    # False where configured keys replace the nearest-neighbour search.
    finds_neighbours: Annotated[bool, stored_as("finds_neighbours")]
    max_pairs: Annotated[int, stored_as("max_pairs")]


@dataclass(frozen=True)
class TextScorer(Scorer):
    standardized: pl.DataFrame
    vectors: Vectors
    statements: Statements
    weights: Weights
    settings: TextSettings
    # Sorted packed pairs whose log-odds are already computed, and those log-odds.
    cached_log_odds: tuple[Ints, Floats] = field(default_factory=lambda: (np.empty(0, np.int64), np.empty(0)))

    def get_key_factories(self) -> Sequence[Callable[[], BlockingKey]]:
        keys: list[Callable[[], BlockingKey]] = [
            partial(self._compute_configured_key, key) for key in self.settings.configured_keys
        ]
        if self.settings.finds_neighbours:
            keys.append(partial(compute_rare_term_key, self.vectors.text, self.vectors.counts["common"]))
            keys += [partial(self._compute_identifier_key, index) for index in self.statements.identifiers]
        return [*keys, self._compute_whole_record_key]

    def find_neighbours(self, executor: Executor) -> Pairs:
        if not self.settings.finds_neighbours or not self.vectors.is_discriminative.any():
            return Pairs.create_empty()
        return find_nearest_pairs(self.vectors, self.source_codes, self.is_duplicate_free, executor)

    def with_competing_pairs(self, pairs: Pairs, executor: Executor) -> Self:
        if self.weights.competitor_log_odds is None:
            return self._defer_ambiguous_matches(pairs, executor)
        pairs = pairs[self.source_codes[pairs.left] != self.source_codes[pairs.right]]
        pairs = pairs[np.argsort(pairs.pack(), kind="stable")]
        slots, typical_competitor = compute_assignment_slots(pairs, self.source_codes), self.weights.competitor_log_odds
        log_odds = self._compute_log_odds(pairs, executor)
        log_odds = log_odds - COMPETITION_PENALTY * (
            sum_best_competitors(slots, log_odds, typical_competitor) - 2 * typical_competitor
        )
        if not self.is_duplicate_free.all():
            # No constraint will separate the pairs that compete for a slot, so all but the winner go to review.
            log_odds = np.where(assign_greedily(slots, log_odds), log_odds, np.minimum(log_odds, _REVIEW_LOG_ODDS))
        return replace(self, cached_log_odds=(pairs.pack(), log_odds))

    def _defer_ambiguous_matches(self, pairs: Pairs, executor: Executor) -> Self:
        pairs = pairs[np.argsort(pairs.pack(), kind="stable")]
        log_odds = self._compute_log_odds(pairs, executor)
        matches = np.flatnonzero(log_odds > 0)
        log_odds[
            matches[
                find_ambiguous_matches(
                    self.statements, pairs[matches], log_odds[matches], self.weights.tolerated_subjects
                )
            ]
        ] = _REVIEW_LOG_ODDS
        return replace(self, cached_log_odds=(pairs.pack(), log_odds))

    @cached_property
    def source_codes(self) -> Ints:
        return self.standardized[SOURCE].rank("dense").to_numpy().astype(np.int32) - 1

    @cached_property
    def is_duplicate_free(self) -> Bools:
        """Whether each record's source is configured as duplicate-free."""
        return self.standardized[SOURCE].is_in(list(self.settings.duplicate_free)).to_numpy()

    def convert_to_log_odds(self, pairs: Pairs, similarities: Floats) -> Floats:
        return self._apply_statements(pairs, similarities, self._weigh_similarities(pairs, similarities))[0]

    def _apply_statements(self, pairs: Pairs, similarities: Floats, log_odds: Floats) -> tuple[Floats, Ints, pl.Series]:
        """Bound `log_odds` by identifiers and conflicts. Also return the column responsible, and what differs."""
        column_indexes = self.statements.find_shared_identifiers(pairs)
        is_related = self.vectors.compute_title_similarity(similarities) >= _MIN_IDENTIFIED_SIMILARITY
        minimum = np.where(is_related, _IDENTIFIER_LOG_ODDS, _REVIEW_LOG_ODDS)
        log_odds = np.where(column_indexes >= 0, np.maximum(log_odds, minimum), log_odds)
        if self.weights.is_learned and self.weights.competitor_log_odds is None and not self.weights.tolerated_subjects:
            is_near = (log_odds > -_EQUIVALENCE_LOG_ODDS) & (column_indexes < 0)
            is_near[is_near] = self.statements.has_equivalent_titles(pairs[is_near])
            log_odds[is_near] += _EQUIVALENCE_LOG_ODDS
        column_indexes[column_indexes < 0] = self.statements.title_index
        checked = np.flatnonzero(log_odds > _CONFLICT_LOG_ODDS)
        conflicts = self.statements.find_conflicts(pairs[checked], self.weights.tolerated_subjects)
        conflicting = checked[conflicts.exists]
        maximum = np.where(conflicts.is_decisive[conflicts.exists], _CONFLICT_LOG_ODDS, _REVIEW_LOG_ODDS)
        log_odds[conflicting] = np.minimum(log_odds[conflicting], maximum)
        column_indexes[conflicting] = conflicts.column_index[conflicts.exists]
        subjects = pl.repeat(None, len(pairs), dtype=pl.String, eager=True)
        return log_odds, column_indexes, subjects.scatter(conflicting, conflicts.subject.drop_nulls())

    def _weigh_similarities(self, pairs: Pairs, similarities: Floats) -> Floats:
        log_odds = self.weights.compute_log_odds(similarities)
        if self.weights.competitor_log_odds is None:
            return log_odds
        return np.where(
            self.source_codes[pairs.left] == self.source_codes[pairs.right],
            compute_within_source_log_odds(similarities),
            log_odds,
        )

    def sort_by_content(self, positions: Ints) -> Ints:
        return np.lexsort((positions, self._content_ranks[positions]))

    def has_same_content(self, pairs: Pairs) -> Bools:
        return np.asarray(self._content_ranks[pairs.left] == self._content_ranks[pairs.right])

    def score_pairs(self, pairs: Pairs) -> Floats:
        # Only identical records score 1, so that none loses its assignment slot to a near duplicate.
        scores = np.minimum(compute_sigmoid(self._compute_log_odds(pairs, map_sequentially)), 1 - 10**-_DECIMALS)
        scores[self.has_same_content(pairs)] = 1
        is_discriminative = self.vectors.is_discriminative
        return np.where(is_discriminative[pairs.left] & is_discriminative[pairs.right], scores, 0).round(_DECIMALS)

    def compute_linkage(self, pairs: Pairs) -> Floats:
        """A decisive conflict opposes a merge, so that a record without a size does not join two sizes."""
        linkage = self.score_pairs(pairs)
        unlikely = np.flatnonzero(linkage < 0.5)
        linkage[unlikely[self.statements.find_conflicts(pairs[unlikely], WORDING_SUBJECTS).is_decisive]] = -1
        return linkage

    def classify_pairs(self, pairs: Pairs) -> tuple[Floats, Ints]:
        scores = self.score_pairs(pairs)
        return scores, self.settings.thresholds.classify_scores(scores)

    def compute_evidence(self, pairs: Pairs) -> pl.DataFrame:
        """Contributions are in bits, and sum to the pair's log-odds before competing pairs are weighed."""
        vectors, column_count = self.vectors, len(self.vectors.columns)
        if not column_count or not len(pairs):
            return EVIDENCE.to_frame()
        similarities = vectors.compute_similarities(pairs, map_sequentially)
        terms = np.array(self.weights.coefficients)[:, None] * similarities
        # Record-level similarity is attributed to the fields that overlap, and the bias to the non-null fields.
        present = (vectors.has_value[:, pairs.left] * 1.0 + vectors.has_value[:, pairs.right]) * vectors.weights[
            :, None
        ]
        match_weights = (
            terms[RECORD_SIMILARITY_COUNT : RECORD_SIMILARITY_COUNT + column_count]
            + terms[RECORD_SIMILARITY_COUNT + column_count :]
            + _normalize_shares(present) * self.weights.bias
        )
        match_weights = (
            match_weights
            + _normalize_shares(vectors.compute_overlaps(pairs)) * terms[:RECORD_SIMILARITY_COUNT].sum(axis=0)
        ) / np.log(2)
        log_odds = self._weigh_similarities(pairs, similarities)
        bounded_log_odds, column_indexes, subjects = self._apply_statements(pairs, similarities, log_odds)
        is_responsible = column_indexes == np.arange(column_count)[:, None]
        match_weights += is_responsible * (bounded_log_odds - log_odds) / np.log(2)
        left, right = pl.col("left"), pl.col("right")
        comparison = (
            pl.when(pl.col("is_responsible") & pl.col("subject").is_not_null())
            .then(pl.format("{}% alike, with another {}", "similarity", "subject"))
            .when(left.is_null() | right.is_null())
            .then(pl.lit("blank"))
            .when(left == right)
            .then(pl.lit("equal"))
            .when(pl.col("similarity") > 0)
            .then(pl.format("{}% alike", "similarity"))
            .otherwise(pl.lit("different"))
        )
        tables = [
            pl.DataFrame(
                {
                    "pair": np.arange(len(pairs)),
                    "left": self.standardized[column.name].gather(pairs.left),
                    "right": self.standardized[column.name].gather(pairs.right),
                    "similarity": (100 * similarities[RECORD_SIMILARITY_COUNT + index]).round().astype(np.int64),
                    "is_responsible": is_responsible[index],
                    "subject": subjects,
                    "contribution": match_weights[index].round(2),
                }
            ).with_columns(field=pl.lit(column.name), comparison=comparison)
            for index, column in enumerate(vectors.columns)
        ]
        table = pl.concat(tables).match_to_schema(EVIDENCE, missing_columns="insert", extra_columns="ignore")
        return table.sort("pair", maintain_order=True)

    def _compute_log_odds(self, pairs: Pairs, executor: Executor) -> Floats:
        (cached_pairs, cached_log_odds), packed_pairs = self.cached_log_odds, pairs.pack()
        log_odds: Floats = np.zeros(len(pairs))
        missing: Ints = np.arange(len(pairs))
        if len(cached_pairs):
            indexes = np.minimum(np.searchsorted(cached_pairs, packed_pairs), len(cached_pairs) - 1)
            log_odds, missing = cached_log_odds[indexes], np.flatnonzero(cached_pairs[indexes] != packed_pairs)
        for batch in split_range(len(missing), _BATCH_SIZE) if len(missing) else ():
            batch_pairs = pairs[missing[batch]]
            log_odds[missing[batch]] = self.convert_to_log_odds(
                batch_pairs, self.vectors.compute_similarities(batch_pairs, executor)
            )
        return log_odds

    @cached_property
    def _concatenated(self) -> pl.Series:
        """Each record as one text. Standardized values hold no tabs."""
        columns = [pl.col(column.name).fill_null("") for column in self.vectors.columns]
        empty_strings = pl.repeat("", pl.len())
        return self.standardized.select(pl.concat_str(empty_strings, *columns, separator="\t")).to_series()

    @cached_property
    def _content_ranks(self) -> Ints:
        return self._concatenated.rank("dense").to_numpy()

    def _compute_whole_record_key(self) -> BlockingKey:
        positions = np.flatnonzero(self.vectors.is_discriminative)
        return BlockingKey("every field", positions, self._concatenated.gather(positions).hash().to_numpy())

    def _compute_identifier_key(self, column_index: int) -> BlockingKey:
        name, values = self.vectors.columns[column_index].name, self.statements.identifiers[column_index]
        positions = np.flatnonzero(values.is_not_null().to_numpy())
        hashes = (f"{name}\t" + values.drop_nulls()).hash().to_numpy()
        return BlockingKey(name, positions, hashes, max_block_size=_MAX_IDENTIFIER_BLOCK_SIZE)

    def _compute_configured_key(self, key: KeyConfig) -> BlockingKey:
        names = [column.name for column in self.vectors.columns]
        alphanumeric = self.standardized.with_columns(
            self.standardized[name].str.replace_all(r"[\W_]", "") for name in names
        )
        return compute_configured_key(key, alphanumeric, {}, self.settings.max_pairs)


def _normalize_shares(amounts: Floats) -> Floats:
    return np.asarray(amounts / np.maximum(amounts.sum(axis=0), 1e-12))
