"""Evaluation of one rule on pairs of records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.config.domains import Dictionary
from linkr_dagster.config.rules import Rule, RuleField
from linkr_dagster.matching.core.encoding import Vocabulary, encode_column
from linkr_dagster.matching.core.scorer import DROP, MATCH, REVIEW
from linkr_dagster.matching.rules.forms import get_column_name

# Scores and thresholds are both rounded to this many decimals, so that 0.7 * 0.5 + 1 * 0.5 reaches 0.85.
DECIMALS = 6
_TOLERANCE = 10.0**-DECIMALS
# These score any value 1 against itself. Others may not: an invalid number, or a name of only stop words.
_REFLEXIVE = frozenset({"jaro", "jaro_winkler", "levenshtein", "damerau_levenshtein", "hamming", "reverse_hamming"})


@dataclass(frozen=True)
class EncodedColumn:
    """A column as its distinct values, and each record's index into them, or -1 for null."""

    vocabulary: Vocabulary
    codes: Ints

    @classmethod
    def from_series(cls, column: pl.Series) -> EncodedColumn:
        return cls(*encode_column(column))


def is_exact(field: RuleField) -> bool:
    return field.compare == "exact" and not field.options


@dataclass(frozen=True)
class _Comparison:
    field: RuleField
    column: str
    compare: Callable[[pl.Series, pl.Series], Floats]
    share: float
    threshold: float

    def can_score_above_zero(self, left_codes: Ints, right_codes: Ints) -> Bools:
        """Return where the codes permit a score above 0."""
        if is_exact(self.field):
            return (
                left_codes == right_codes
                if self.field.null_similar
                else (left_codes == right_codes) & (left_codes >= 0)
            )
        return (left_codes < 0) == (right_codes < 0) if self.field.null_similar else (left_codes | right_codes) >= 0

    def compute_scores(self, values: pl.Series, left_codes: Ints, right_codes: Ints) -> Floats:
        is_possible = self.can_score_above_zero(left_codes, right_codes)
        scores = is_possible.astype(np.float64)
        if is_exact(self.field):
            return scores
        unresolved = np.flatnonzero(
            is_possible & (left_codes != right_codes if self.field.compare in _REFLEXIVE else left_codes >= 0)
        )
        if len(unresolved):
            # The sides keep their order, since a user's comparator need not be symmetric and codes differ by frame.
            packed, inverse_indexes = np.unique(
                Pairs(left_codes[unresolved], right_codes[unresolved]).pack(), return_inverse=True
            )
            distinct_pairs = Pairs.unpack(packed)
            scores[unresolved] = self.compare(values.gather(distinct_pairs.left), values.gather(distinct_pairs.right))[
                inverse_indexes
            ]
        return scores


class RuleEvaluator:
    """Applies one rule, whose thresholds are all resolved."""

    def __init__(self, rule: Rule, dictionaries: Mapping[str, Dictionary]) -> None:
        from linkr_dagster.comparators.comparator import make_comparator

        self.rule, self.dictionaries = rule, dictionaries
        total_weight = sum(rule_field.weight for rule_field in rule.fields)
        self.comparisons = [
            _Comparison(
                rule_field,
                get_column_name(rule_field),
                make_comparator(rule_field.compare, rule_field.options, dictionaries),
                rule_field.weight / total_weight,
                round(rule.get_field_threshold(rule_field), DECIMALS) if rule.mode == "per_field" else 0,
            )
            for rule_field in rule.fields
        ]
        # Cheap and heavily weighted fields come first, to prune pairs early. Sums always use this order.
        self._evaluation_order = sorted(
            self.comparisons, key=lambda comparison: (not is_exact(comparison.field), -comparison.share)
        )
        self._match_threshold = round(rule.threshold or 1, DECIMALS) if rule.mode == "weighted" else 0
        self._review_threshold = round(rule.review, DECIMALS) if rule.review else np.inf

    def can_retain(self, upper_bounds: Floats, passes: Bools) -> Bools:
        """Whether each pair may still match or be reviewed. `passes` is false once a field misses its threshold."""
        return (passes & (upper_bounds >= self._match_threshold - _TOLERANCE)) | (
            upper_bounds >= self._review_threshold - _TOLERANCE
        )

    def classify_pairs(
        self, columns: Mapping[str, EncodedColumn], pairs: Pairs, *, prune: bool = True
    ) -> tuple[Floats, Ints]:
        """Return the weighted means and the match statuses. A pruned pair scores 0."""
        active = self._prune_by_codes(columns, pairs) if prune else np.arange(len(pairs))
        losses, passes = np.zeros(len(active)), np.ones(len(active), bool)
        for comparison in self._evaluation_order:
            field_scores = self.score_field(comparison, columns, pairs[active])
            losses += comparison.share * (1 - field_scores)
            passes &= field_scores.round(DECIMALS) >= comparison.threshold
            if prune:
                retained = self.can_retain(1 - losses, passes)
                active, losses, passes = active[retained], losses[retained], passes[retained]
        means = np.abs((1 - losses).round(DECIMALS))
        scores, match_statuses = np.zeros(len(pairs)), np.full(len(pairs), DROP, np.int8)
        scores[active] = means
        match_statuses[active] = np.where(
            passes & (means >= self._match_threshold), MATCH, np.where(means >= self._review_threshold, REVIEW, DROP)
        )
        return scores, match_statuses

    def score_field(self, comparison: _Comparison, columns: Mapping[str, EncodedColumn], pairs: Pairs) -> Floats:
        column = columns[comparison.column]
        return comparison.compute_scores(column.vocabulary.values, column.codes[pairs.left], column.codes[pairs.right])

    def _prune_by_codes(self, columns: Mapping[str, EncodedColumn], pairs: Pairs) -> Ints:
        """Return the indexes of the pairs that their codes alone do not rule out."""
        active = np.arange(len(pairs))
        upper_bounds, passes = np.ones(len(pairs)), np.ones(len(pairs), bool)
        for comparison in self._evaluation_order:
            codes = columns[comparison.column].codes
            is_possible = comparison.can_score_above_zero(codes.take(pairs.left), codes.take(pairs.right))
            upper_bounds -= comparison.share * ~is_possible
            if comparison.threshold:
                passes &= is_possible
            retained = np.flatnonzero(self.can_retain(upper_bounds, passes))
            active, pairs, upper_bounds, passes = (
                active[retained],
                pairs[retained],
                upper_bounds[retained],
                passes[retained],
            )
        return active
