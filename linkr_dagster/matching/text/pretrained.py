"""Pair features that are the same for every schema, and their weights from labelled tables.

The weights rank the pairs of an unseen table well, but the threshold differs between tables, so they only seed
self-training. `benchmarks/train_text_weights.py` writes them.
"""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np
import polars as pl

from linkr_dagster.arrays import Floats, Pairs
from linkr_dagster.executors import split_range
from linkr_dagster.matching.text.conflicts import Statements
from linkr_dagster.matching.text.tokens import (
    Matrix,
    build_incidence_matrix,
    compute_dot_products,
    compute_idf,
    compute_row_norms,
    count_document_frequencies,
    scale_columns,
)
from linkr_dagster.matching.text.vectors import RECORD_SIMILARITY_COUNT, Vectors

WEIGHTS_FILE_NAME = "pretrained_weights.json"
_RECORD_SIMILARITY_NAMES = ("weighted_grams", "weighted_numbers", "words", "grams", "gram_containment")
_EQUAL_SIMILARITY, _DIFFERENT_SIMILARITY, _BATCH_SIZE = 0.99, 0.2, 50_000


@cache
def load_pretrained_weights() -> Mapping[str, float]:
    weights: dict[str, float] = json.loads(files(__package__).joinpath(WEIGHTS_FILE_NAME).read_text())["weights"]
    return weights


def compute_pretrained_scores(pairs: Pairs, similarities: Floats, vectors: Vectors, statements: Statements) -> Floats:
    """Return scores whose order is meaningful, but not their mean or scale."""
    scores = np.zeros(len(pairs))
    if len(pairs) and vectors.columns:
        weights, token_vectors = load_pretrained_weights(), build_token_vectors(statements)
        for batch in split_range(len(pairs), _BATCH_SIZE):
            features = compute_features(pairs[batch], similarities[:, batch], vectors, token_vectors)
            scores[batch] = sum(weight * features[name] for name, weight in weights.items())
    return scores


def build_token_vectors(statements: Statements) -> dict[str, Matrix]:
    """Return IDF vectors of the titles' words, numbers and codes. Identifiers count as codes."""
    identifiers = [pl.concat_list(values) for values in statements.identifiers.values()]
    tokens = statements.titles.select("words", "numbers", codes=pl.concat_list("codes", *identifiers).list.drop_nulls())
    return {token_lists.name: _build_idf_vectors(token_lists) for token_lists in tokens}


def compute_features(
    pairs: Pairs, similarities: Floats, vectors: Vectors, token_vectors: Mapping[str, Matrix]
) -> dict[str, Floats]:
    """Return each feature's value for each pair, by name."""
    features = dict(zip(_RECORD_SIMILARITY_NAMES, similarities, strict=False))
    features["title"] = vectors.compute_title_similarity(similarities)
    field_similarities, is_null = np.split(similarities[RECORD_SIMILARITY_COUNT:], 2)
    field_weights = (vectors.weights.astype(np.float32) ** 2)[:, None] * (1 - is_null)
    total_weights = field_weights.sum(axis=0) + 1e-9
    for name, values in (
        ("field_mean", field_similarities),
        ("equal_fields", field_similarities > _EQUAL_SIMILARITY),
        ("different_fields", field_similarities < _DIFFERENT_SIMILARITY),
    ):
        features[name] = (field_weights * values).sum(axis=0) / total_weights
    for kind, matrix in token_vectors.items():
        features |= {f"title_{kind}_{name}": values for name, values in _compare_tokens(matrix, pairs).items()}
    return features


def _compare_tokens(matrix: Matrix, pairs: Pairs) -> dict[str, Floats]:
    """Return the IDF mass that a pair shares, and that which only one side has."""
    shared = compute_dot_products(matrix, pairs.left, matrix, pairs.right)
    masses = [compute_row_norms(matrix[side]) ** 2 for side in (pairs.left, pairs.right)]
    smaller, larger = np.sort(masses, axis=0) + 1e-6
    return {
        "cosine": shared / np.sqrt(smaller * larger),
        "containment": shared / smaller,
        "shared": np.log1p(shared),
        "min_unshared": np.log1p((smaller - shared).clip(0)),
        "max_unshared": np.log1p((larger - shared).clip(0)),
    }


def _build_idf_vectors(token_lists: pl.Series) -> Matrix:
    """Weights range from 0 to 1 for any number of records."""
    record_count, occurrences = (
        len(token_lists),
        token_lists.to_frame("token").with_row_index().explode("token").drop_nulls(),
    )
    codes = occurrences["token"].rank("dense").to_numpy()
    matrix = build_incidence_matrix(
        occurrences["index"].to_numpy(), codes, (record_count, int(codes.max(initial=0)) + 1)
    )
    return scale_columns(
        matrix, compute_idf(count_document_frequencies(matrix), record_count) / np.float32(np.log(record_count + 1))
    )
