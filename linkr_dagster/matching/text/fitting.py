"""Weights for the similarities: a logistic regression, self-trained for a few rounds on pseudo-labels."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs, sort_distinct
from linkr_dagster.config.base import stored_as
from linkr_dagster.matching.text.competing_pairs import (
    COMPETITION_PENALTY,
    assign_greedily,
    compute_assignment_slots,
    find_best_competitors,
)
from linkr_dagster.matching.text.conflicts import WORDING_SUBJECTS, Statements
from linkr_dagster.matching.text.pseudo_labels import label_by_probability, label_by_separation, label_one_to_one
from linkr_dagster.matching.text.vectors import CONTAINMENT_INDEX
from linkr_dagster.standardize.sampling import sample_positions

# Linear combinations of the first similarities: one for the initial pseudo-labels, and one for use where nothing can be
# learned, which a shared brand and price cannot satisfy. `_SLOPE` converts either to log-odds.
_PSEUDO_LABEL_BLEND, _DEFAULT_BLEND, _SLOPE = (0.85, 0.15), (0.45, 0.1, 0, 0.45), 16.0
# A pseudo-labelled match with a lower containment is no evidence that the table has duplicates.
_MIN_CONTAINMENT = 0.4
# The blend at which the match probability is 0.5: in a table too small to fit, and where duplicates are rare.
_SMALL_TABLE_MIDPOINT, _RARE_DUPLICATES_MIDPOINT = 0.55, 0.8
_MIN_RECORDS, _MIN_PAIRS, _MIN_DUPLICATE_SHARE = 50, 10, 0.2
# Fewer duplicates suffice if they are near-certain: they have an equal identifier or at least this blend.
_MIN_CERTAIN_SHARE, _CERTAIN_BLEND = 0.02, 0.75
# With fewer matches per record, no weights are fitted, and a blend must exceed its competitors by `_MIN_MARGIN`.
_MIN_MATCHES_PER_RECORD, _MIN_COVERAGE, _MIN_MARGIN = 0.04, 0.2, 0.4
_STRONG_COMPETITOR_BLEND, _CLOSE_COMPETITOR_RATIO, _MAX_CONTESTED_SHARE, _WITHIN_SOURCE_MIDPOINT = 0.6, 0.75, 0.1, 0.9
# Pseudo-labels have more false negatives than false positives, so the fitted log-odds are about this much too low.
_BIAS_CORRECTION = 1.0
# Less similar pairs are too distant to become pseudo-labelled matches, so they are not checked for conflicts.
_MIN_CHECKED_BLEND = 0.3
# Where so few of the close pairs conflict, the table has many duplicates and few variants, and conflicts are typos.
_CLOSE_BLEND, _MIN_NOISE_SAMPLE, _MAX_NOISE_RATE = 0.6, 1000, 0.08
_MAX_CERTAIN_CONFLICT_RATE = 0.003
# The share of the pretrained scores in the seed of the first pseudo-labels. The rest is the blend.
_PRETRAINED_SHARE = 0.7
_SELF_TRAINING_ROUNDS, _SAMPLE_SIZE = 3, 100_000


@dataclass(frozen=True)
class Weights:
    """The linear model of a pair's log-odds. For a contested pair, it assumes competitors of typical strength."""

    coefficients: Annotated[tuple[float, ...], stored_as("of_similarities")]
    bias: Annotated[float, stored_as("bias")]
    # The log-odds of the typical strongest competing pair. None if pairs do not compete.
    competitor_log_odds: Annotated[float | None, stored_as("rival")] = None
    is_learned: Annotated[bool, stored_as("is_learned")] = False
    # The conflicts of wording that this table's duplicates have too, and which therefore do not prevent a match.
    tolerated_subjects: Annotated[tuple[str, ...], stored_as("tolerated_subjects")] = ()

    def compute_log_odds(self, similarities: Floats) -> Floats:
        # Row by row, since a matrix product may round a pair differently in another batch.
        total = np.full(similarities.shape[1], self.bias)
        for weight, row in zip(self.coefficients, similarities, strict=True):
            total += weight * row.astype(np.float64)
        return total


def compute_sigmoid(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def compute_within_source_log_odds(similarities: Floats) -> Floats:
    """Return the log-odds of pairs within a source that appears to be nearly duplicate-free."""
    return _build_prior_weights(similarities, _WITHIN_SOURCE_MIDPOINT).compute_log_odds(similarities)


def fit_weights(
    pairs: Pairs,
    similarities: Floats,
    pretrained_scores: Floats,
    statements: Statements,
    source_codes: Ints,
    is_duplicate_free: Bools,
    *,
    may_infer_duplicate_free: bool,
) -> Weights:
    """Fit the weights. `source_codes` and `is_duplicate_free` describe the source of each record."""
    record_count = len(source_codes)
    if record_count < _MIN_RECORDS or not len(pairs):
        return _build_prior_weights(similarities, _SMALL_TABLE_MIDPOINT)
    blend = _blend_similarities(similarities)
    standard_scores = (pretrained_scores - pretrained_scores.mean()) / (pretrained_scores.std() + 1e-9)
    seed = _PRETRAINED_SHARE * (blend.mean() + standard_scores * blend.std()) + (1 - _PRETRAINED_SHARE) * blend
    if is_duplicate_free.all():
        weights = _fit_one_to_one(pairs, similarities, seed, statements, source_codes)
        return _tolerate_noise(weights, pairs, similarities, statements, source_codes)
    if may_infer_duplicate_free and (is_cross_source := source_codes[pairs.left] != source_codes[pairs.right]).any():
        weights = _fit_one_to_one(
            pairs[is_cross_source], similarities[:, is_cross_source], seed[is_cross_source], statements, source_codes
        )
        if weights.is_learned and _infer_duplicate_free(
            pairs[is_cross_source], similarities[:, is_cross_source], source_codes, is_duplicate_free, weights
        ):
            return _tolerate_noise(
                weights, pairs[is_cross_source], similarities[:, is_cross_source], statements, source_codes
            )
    checked, has_conflict = np.flatnonzero(blend > _MIN_CHECKED_BLEND), np.zeros(len(pairs), bool)
    has_conflict[checked] = statements.find_conflicts(pairs[checked]).exists
    is_close = blend > _CLOSE_BLEND
    if is_close.sum() >= _MIN_NOISE_SAMPLE and has_conflict[is_close].mean() <= _MAX_NOISE_RATE:
        return replace(_fit_clusters(pairs, similarities, seed, statements), tolerated_subjects=WORDING_SUBJECTS)
    return _fit_clusters(pairs[~has_conflict], similarities[:, ~has_conflict], seed[~has_conflict], statements)


def _tolerate_noise(
    weights: Weights, pairs: Pairs, similarities: Floats, statements: Statements, source_codes: Ints
) -> Weights:
    """Tolerate each conflict of wording that is common among the assigned pairs with the widest margins."""
    if not weights.is_learned:
        return weights
    slots, log_odds = compute_assignment_slots(pairs, source_codes), weights.compute_log_odds(similarities)
    assigned = np.flatnonzero(assign_greedily(slots, log_odds) & (log_odds > 0))
    margins = (log_odds - find_best_competitors(slots, log_odds, float(log_odds.min())).max(axis=0))[assigned]
    certain = assigned[np.argsort(-margins, kind="stable")[: len(assigned) // 2]]
    subjects = statements.find_conflicts(pairs[certain[sample_positions(len(certain), _SAMPLE_SIZE)]]).subject
    tolerated_subjects = tuple(
        subject
        for subject in WORDING_SUBJECTS
        if (subjects == subject).sum() > _MAX_CERTAIN_CONFLICT_RATE * len(subjects)
    )
    if any(column.role == "address" for column in statements.columns):
        # Sites are renamed and have several entrances, and competing pairs already separate the outlets of a chain.
        tolerated_subjects = tuple(sorted({*tolerated_subjects, "house number", "word"}))
    return replace(weights, tolerated_subjects=tolerated_subjects)


def _infer_duplicate_free(
    pairs: Pairs, similarities: Floats, source_codes: Ints, is_duplicate_free: Bools, weights: Weights
) -> bool:
    """Whether, in every source, a record that is assigned across sources seldom has a close competitor."""
    slots, log_odds, blend = (
        compute_assignment_slots(pairs, source_codes),
        weights.compute_log_odds(similarities),
        _blend_similarities(similarities),
    )
    is_assigned = assign_greedily(slots, log_odds) & (log_odds > 0)
    is_contested = find_best_competitors(slots, blend, 0)[:, is_assigned] > np.maximum(
        _STRONG_COMPETITOR_BLEND, _CLOSE_COMPETITOR_RATIO * blend[is_assigned]
    )
    partners = np.array([pairs.right[is_assigned], pairs.left[is_assigned]])
    is_undeclared = ~is_duplicate_free[partners]
    sources = source_codes[partners[is_undeclared]]
    return bool(
        is_assigned.any()
        and (np.bincount(sources, is_contested[is_undeclared]) <= _MAX_CONTESTED_SHARE * np.bincount(sources)).all()
    )


def _blend_similarities(similarities: Floats) -> Floats:
    return _build_prior_weights(similarities, 0, _PSEUDO_LABEL_BLEND).compute_log_odds(similarities) / _SLOPE


def _build_prior_weights(similarities: Floats, midpoint: float, blend: tuple[float, ...] = _DEFAULT_BLEND) -> Weights:
    unused = (0.0,) * (len(similarities) - len(blend))
    return Weights((*(_SLOPE * share for share in blend), *unused), -_SLOPE * midpoint)


def _count_records(pairs: Pairs) -> int:
    return len(sort_distinct(np.r_[pairs.left, pairs.right]))


def _fit_clusters(pairs: Pairs, similarities: Floats, seed: Floats, statements: Statements) -> Weights:
    record_count, blend = len(statements.standardized), _blend_similarities(similarities)
    pseudo_labels = label_by_separation(record_count, pairs, seed.clip(0, 1))
    confident_pairs = pairs[pseudo_labels & (similarities[CONTAINMENT_INDEX] > _MIN_CONTAINMENT)]
    certain_pairs = pairs[(blend >= _CERTAIN_BLEND) | (statements.find_shared_identifiers(pairs) >= 0)]
    if _count_records(confident_pairs) < _MIN_DUPLICATE_SHARE * record_count and (
        len(certain_pairs) < _MIN_PAIRS or _count_records(certain_pairs) < _MIN_CERTAIN_SHARE * record_count
    ):
        # The pseudo-labelled pairs here are mostly similar non-matches, and training on them would find more.
        return _build_prior_weights(similarities, _RARE_DUPLICATES_MIDPOINT)
    weights = _build_prior_weights(similarities, _SMALL_TABLE_MIDPOINT)
    for round_index in range(_SELF_TRAINING_ROUNDS):
        if round_index:
            pseudo_labels = label_by_probability(
                record_count, pairs, compute_sigmoid(weights.compute_log_odds(similarities))
            )
        weights = _fit_logistic_regression(similarities, pseudo_labels) or weights
    return replace(weights, bias=weights.bias + _BIAS_CORRECTION * weights.is_learned)


def _fit_one_to_one(
    pairs: Pairs, similarities: Floats, seed: Floats, statements: Statements, source_codes: Ints
) -> Weights:
    slots, weights = compute_assignment_slots(pairs, source_codes), None
    if not (assignment := label_one_to_one(slots, _SLOPE * seed, is_conservative=True)):
        return _build_prior_weights(similarities, _SMALL_TABLE_MIDPOINT)
    is_confident = assignment.is_match & (similarities[CONTAINMENT_INDEX] > _MIN_CONTAINMENT)
    match_count = (is_confident | (statements.find_shared_identifiers(pairs) >= 0)).sum()
    # A small source can be well covered although few records of a large one have a match.
    smaller_sources_size = len(source_codes) - np.bincount(source_codes).max()
    if match_count >= min(_MIN_MATCHES_PER_RECORD * len(source_codes), _MIN_COVERAGE * smaller_sources_size):
        for _ in range(_SELF_TRAINING_ROUNDS):
            fitted_weights = _fit_logistic_regression(similarities, assignment.is_match)
            if fitted_weights and (
                next_assignment := label_one_to_one(slots, fitted_weights.compute_log_odds(similarities))
            ):
                weights, assignment = fitted_weights, next_assignment
    if weights is None:
        weights = _build_prior_weights(similarities, 0)
        assignment = label_one_to_one(slots, weights.compute_log_odds(similarities), is_conservative=True) or assignment
        assignment = replace(assignment, threshold=max(assignment.threshold, _SLOPE * _MIN_MARGIN))
    midpoint = assignment.threshold + 2 * COMPETITION_PENALTY * assignment.competitor_strength
    return replace(
        weights,
        bias=round(weights.bias - midpoint, 4),
        competitor_log_odds=round(assignment.competitor_strength - midpoint, 4),
    )


def _fit_logistic_regression(similarities: Floats, is_match: Bools) -> Weights | None:
    """Fit with a standard normal prior on each weight."""
    sampled = sample_positions(len(is_match), _SAMPLE_SIZE)
    design, labels = np.c_[similarities[:, sampled].T, np.ones(len(sampled))], is_match[sampled]
    if min(labels.sum(), (~labels).sum()) < _MIN_PAIRS:
        return None
    penalties = np.r_[np.ones(len(similarities)), 1e-6]
    *weights, bias = solve_logistic_regression(design, labels, penalties, np.ones(len(labels))).round(4).tolist()
    return Weights(tuple(weights), bias, is_learned=True)


def solve_logistic_regression(design: Floats, labels: Bools, penalties: Floats, row_weights: Floats) -> Floats:
    """Return the coefficients, by Newton's method. `penalties` are the L2 penalties of the columns of `design`."""
    coefficients = np.zeros(design.shape[1])
    for _ in range(30):
        probabilities = compute_sigmoid(design @ coefficients)
        hessian = (design.T * (row_weights * probabilities * (1 - probabilities))) @ design + np.diag(penalties)
        step = np.linalg.solve(hessian, design.T @ (row_weights * (labels - probabilities)) - penalties * coefficients)
        coefficients += step
        if np.abs(step).max() < 1e-3:
            break
    return coefficients
