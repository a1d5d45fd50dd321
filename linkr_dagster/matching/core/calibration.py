"""Calibration of any learned model by stewards' decisions.

The correction is a logistic regression on each field's evidence, with the model's log-odds as an offset and a prior
centred on no correction. It is fitted to, and applies to, only the pairs between the review and match thresholds.
Stewards see all of those, but among matches they mostly decide the false ones, which would bias all matches down.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import polars as pl

from linkr_dagster.arrays import Floats, Ints, Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.scorer import REVIEW, EffectiveThresholds, Model, ModelSummary, Scorer, ScorerWrapper
from linkr_dagster.matching.core.serialization import SerializedModel, StoredValues

# For each decision: whether it is a must-link, and the positions on its two sides, which are equal for a must-link.
type LabelledPairs = Sequence[tuple[bool, Sequence[int], Sequence[int]]]

_MIN_PAIR_COUNT = 10
# The prior's standard deviations, in log-odds: of the intercept, and of the weight of a standardized field.
_INTERCEPT_PRIOR_STD, _WEIGHT_PRIOR_STD = 0.5, 0.25
_MAX_CORRECTION = 2.5
_MAX_MEMBERS = 12


class _StoredCalibration(StoredValues):
    kind: Annotated[Literal["taught"], stored_as("kind")] = "taught"
    inner: Annotated[dict[str, Any], stored_as("inner")]
    intercept: Annotated[float, stored_as("shift")]
    field_weights: Annotated[Mapping[str, float], stored_as("weights")]
    pair_count: Annotated[int, stored_as("pairs")]


@dataclass(frozen=True)
class CalibratedModel:
    inner: Model
    intercept: float
    field_weights: Mapping[str, float]
    pair_count: int

    @property
    def thresholds(self) -> EffectiveThresholds:
        return self.inner.thresholds

    @property
    def summary(self) -> ModelSummary:
        note = f"Doubtful scores were corrected from {self.pair_count:,} pairs that stewards decided."
        return replace(self.inner.summary, notes=[*self.inner.summary.notes, note])

    @property
    def is_local(self) -> bool:
        return self.inner.is_local

    def bind_records(self, standardized: pl.DataFrame, executor: Executor) -> Scorer:
        return CalibratedScorer(self.inner.bind_records(standardized, executor), self)

    def retain_values(self, standardized: pl.DataFrame) -> Model:
        return replace(self, inner=self.inner.retain_values(standardized))

    def to_stored(self) -> SerializedModel:
        values, tables = self.inner.to_stored()
        stored = _StoredCalibration(
            inner=values, intercept=self.intercept, field_weights=self.field_weights, pair_count=self.pair_count
        )
        return stored.to_json_values(), tables

    @classmethod
    def from_stored(cls, values: Mapping[str, Any], inner: Model) -> Self:
        stored = _StoredCalibration.model_validate(values)
        return cls(inner, stored.intercept, stored.field_weights, stored.pair_count)


@dataclass(frozen=True)
class CalibratedScorer(ScorerWrapper):
    model: CalibratedModel

    def score_pairs(self, pairs: Pairs) -> Floats:
        inner_scores = self.inner.score_pairs(pairs)
        return np.maximum(inner_scores, self._calibrate_scores(pairs, inner_scores))

    def compute_linkage(self, pairs: Pairs) -> Floats:
        linkage = self.inner.compute_linkage(pairs)
        return np.maximum(linkage, self._calibrate_scores(pairs, linkage))

    def classify_pairs(self, pairs: Pairs) -> tuple[Floats, Ints]:
        """Drop a pair that resembles rejected ones from review. Its score is not lowered: clustering averages it."""
        inner_scores, match_statuses = self.inner.classify_pairs(pairs)
        scores = self._calibrate_scores(pairs, inner_scores)
        return np.maximum(inner_scores, scores), np.where(
            scores == inner_scores, match_statuses, self.model.thresholds.classify_scores(scores)
        )

    def _calibrate_scores(self, pairs: Pairs, scores: Floats) -> Floats:
        if not len(review_indexes := np.flatnonzero(self.model.thresholds.classify_scores(scores) == REVIEW)):
            return scores
        fields, weights = list(self.model.field_weights), np.array([*self.model.field_weights.values()])
        correction = self.model.intercept + _build_evidence_matrix(self.inner, pairs[review_indexes], fields) @ weights
        log_odds = _compute_logit(scores[review_indexes]) + correction.round(6).clip(-_MAX_CORRECTION, _MAX_CORRECTION)
        scores = scores.copy()
        scores[review_indexes] = (1 / (1 + np.exp(-log_odds))).round(4)
        return scores


def calibrate_model(model: Model, scorer: Scorer, labelled_pairs: LabelledPairs) -> tuple[Model, Scorer]:
    pairs, scores, labels = _select_examples(scorer, model.thresholds, labelled_pairs)
    if len(pairs) < _MIN_PAIR_COUNT:
        return model, scorer
    fields = scorer.compute_evidence(pairs[:1])["field"].unique(maintain_order=True).to_list()
    evidence = _build_evidence_matrix(scorer, pairs, fields)
    mean, std = evidence.mean(axis=0), np.maximum(evidence.std(axis=0), 0.1 * evidence.std() + 1e-9)
    design = np.c_[np.full(len(pairs), _INTERCEPT_PRIOR_STD), (evidence - mean) / std * _WEIGHT_PRIOR_STD]
    coefficients = np.zeros(design.shape[1])
    for _ in range(20):
        probabilities = 1 / (1 + np.exp(-_compute_logit(scores) - design @ coefficients))
        hessian = (design.T * (probabilities * (1 - probabilities))) @ design + np.eye(len(coefficients))
        coefficients += np.linalg.solve(hessian, design.T @ (labels - probabilities) - coefficients)
    weights = (coefficients[1:] * _WEIGHT_PRIOR_STD / std).round(6)
    intercept = round(float(coefficients[0] * _INTERCEPT_PRIOR_STD - weights @ mean), 6)
    calibrated_model = CalibratedModel(model, intercept, dict(zip(fields, weights.tolist(), strict=True)), len(pairs))
    return calibrated_model, CalibratedScorer(scorer, calibrated_model)


def _select_examples(
    scorer: Scorer, thresholds: EffectiveThresholds, labelled_pairs: LabelledPairs
) -> tuple[Pairs, Floats, Floats]:
    """Return, for each decision, the pair it covers that is nearest to a match, if that is in the review band."""
    rows = [
        (decision_index, is_must_link, min(left_position, right_position), max(left_position, right_position))
        for decision_index, (is_must_link, left, right) in enumerate(labelled_pairs)
        for left_position in left[:_MAX_MEMBERS]
        for right_position in right[:_MAX_MEMBERS]
        if left_position != right_position
    ]
    table = pl.DataFrame(rows, dict.fromkeys(("decision", "is_must_link", "left", "right"), pl.Int64), orient="row")
    scores = scorer.classify_pairs(Pairs(table["left"].to_numpy(), table["right"].to_numpy()))[0].astype(np.float64)
    # Pairs within either side of a must-link were already matches, and carry no information.
    is_existing_match = (pl.col("is_must_link") == 1) & (pl.col("score") >= thresholds.match)
    best = (
        table.with_columns(score=scores)
        .sort(is_existing_match, -pl.col("score"), "left", "right")
        .unique("decision", keep="first")
    )
    best = (
        best.filter(thresholds.classify_scores(best["score"].to_numpy()) == REVIEW)
        .unique(["left", "right"])
        .sort("left", "right")
    )
    pairs = Pairs(best["left"].to_numpy(), best["right"].to_numpy())
    return pairs, best["score"].to_numpy(), best["is_must_link"].to_numpy().astype(np.float64)


def _build_evidence_matrix(scorer: Scorer, pairs: Pairs, fields: Sequence[str]) -> Floats:
    evidence = scorer.compute_evidence(pairs).filter(pl.col("field").is_in(fields))
    matrix = np.zeros((len(pairs), len(fields)))
    columns = evidence["field"].replace_strict(fields, range(len(fields)), return_dtype=pl.Int64).to_numpy()
    matrix[evidence["pair"].to_numpy(), columns] = evidence["contribution"].fill_null(0).to_numpy()
    return np.nan_to_num(matrix, posinf=0, neginf=0)


def _compute_logit(scores: Floats) -> Floats:
    return np.log(scores.astype(np.float64) / (1 - scores))
