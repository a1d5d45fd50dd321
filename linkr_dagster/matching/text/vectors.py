"""Records as TF-IDF vectors, and the similarities of pairs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Annotated, Literal

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.executors import Executor, split_range
from linkr_dagster.matching.text.tokens import (
    Matrix,
    TokenBag,
    TokenizedText,
    compute_dot_products,
    compute_idf,
    compute_row_norms,
    count_document_frequencies,
    normalize_rows,
    scale_columns,
)

# The first similarities are record-level: of grams and of numbers, weighted by field; of words and of grams, ignoring
# fields; and the containment of the shorter record's grams in the longer's. Then comes each field's similarity, and
# then for each field whether it is null on either side.
RECORD_SIMILARITY_COUNT, CONTAINMENT_INDEX = 5, 4
_BATCH_SIZE = 10_000
# An `attribute` is a size, a colour or the like, which a title may state instead. A `label` is a brand, a year or a
# volume. `text` is any other short text.
type ColumnRole = Literal["title", "attribute", "label", "identifier", "address", "text", "other"]


@dataclass(frozen=True)
class TextColumn:
    name: Annotated[str, stored_as("name")]
    # The column's entropy, so that a column is weighted by how well it discriminates between records.
    weight: Annotated[float, stored_as("weight")]
    is_discriminative: Annotated[bool, stored_as("is_telling")]
    role: Annotated[ColumnRole, stored_as("role")]
    # For an identifier: whether an equal value implies the same item, and whether a different one implies another.
    # For a title, `proves_match` applies to the rare model codes in it.
    proves_match: Annotated[bool, stored_as("proves_match")] = False
    refutes_match: Annotated[bool, stored_as("refutes_match")] = False


def count_tokens(text: TokenizedText) -> dict[str, pl.DataFrame]:
    """Return the document frequency of each token that occurs in more than one record."""
    return {
        kind: pl.DataFrame(
            {"token": bag.tokens, "count": count_document_frequencies(text.sum_by_record(bag.cells))}
        ).filter(pl.col("count") > 1)
        for kind, bag in get_token_bags(text).items()
    }


def get_token_bags(text: TokenizedText) -> dict[str, TokenBag]:
    return {"grams": text.grams, "numbers": text.numbers, "words": text.words}


@dataclass(frozen=True)
class Vectors:
    text: TokenizedText
    columns: tuple[TextColumn, ...]
    counts: Mapping[str, pl.DataFrame]
    # The number of records that were counted.
    training_record_count: int

    @cached_property
    def weights(self) -> Floats:
        return np.array([column.weight for column in self.columns])

    @cached_property
    def grams(self) -> Matrix:
        return normalize_rows(self.text.sum_by_record(self._cells, self.weights))

    @cached_property
    def has_value(self) -> Bools:
        """By field and position."""
        return np.asarray(np.diff(self._cells.indptr) > 0).reshape(len(self.columns), self.text.record_count)

    @cached_property
    def is_discriminative(self) -> Bools:
        """Whether each record has a value in any discriminative column."""
        return np.asarray(self.has_value[[column.is_discriminative for column in self.columns]].any(axis=0))

    def compute_similarities(self, pairs: Pairs, executor: Executor) -> Floats:
        """A row for each similarity and a column for each pair."""
        flat, norms = self._flat_grams
        record_vectors, record_count = (self.grams, self._numbers, self._flat_words, flat), self.text.record_count
        cells, is_non_null, has_numbers = self._cells, self.has_value, np.diff(self._numbers.indptr) > 0
        similarities = np.zeros((RECORD_SIMILARITY_COUNT + 2 * len(is_non_null), len(pairs)), np.float32)

        def measure_batch(batch: slice) -> Floats:
            left, right = pairs.left[batch], pairs.right[batch]
            batch_values = np.zeros((len(similarities), len(left)), np.float32)
            batch_values[: len(record_vectors)] = [
                compute_dot_products(matrix, left, matrix, right) for matrix in record_vectors
            ]
            batch_values[CONTAINMENT_INDEX] = (
                batch_values[3] * np.maximum(norms[left], norms[right]) / np.minimum(norms[left], norms[right])
            )
            # Two records without numbers do not disagree on them.
            batch_values[1] = np.where(has_numbers[left] | has_numbers[right], batch_values[1], batch_values[0])
            for field_index, has_value in enumerate(is_non_null):
                has_both = has_value[left] & has_value[right]
                batch_values[RECORD_SIMILARITY_COUNT + field_index, has_both] = compute_dot_products(
                    cells,
                    left[has_both] + field_index * record_count,
                    cells,
                    right[has_both] + field_index * record_count,
                )
                batch_values[RECORD_SIMILARITY_COUNT + len(is_non_null) + field_index] = ~has_both
            return batch_values

        for batches in batched(split_range(len(pairs), _BATCH_SIZE), 32, strict=False):
            for batch, batch_values in zip(batches, executor(measure_batch, batches), strict=True):
                similarities[:, batch] = batch_values
        return similarities

    def compute_title_similarity(self, similarities: Floats) -> Floats:
        """Return each pair's highest similarity in a title column, or that of the records if there is none."""
        rows = [RECORD_SIMILARITY_COUNT + index for index, column in enumerate(self.columns) if column.role == "title"]
        return np.asarray(similarities[rows or [0]].max(axis=0))

    def compute_overlaps(self, pairs: Pairs) -> Floats:
        """How much each field of either record has in common with the whole of the other."""

        def measure_overlap(positions: Ints, other_positions: Ints) -> Floats:
            starts = np.arange(len(self.columns)) * self.text.record_count
            return np.array(
                [compute_dot_products(self._cells, positions + start, self.grams, other_positions) for start in starts]
            )

        return (measure_overlap(pairs.left, pairs.right) + measure_overlap(pairs.right, pairs.left)) * self.weights[
            :, None
        ]

    @cached_property
    def _cells(self) -> Matrix:
        return normalize_rows(scale_columns(self.text.grams.cells, self._compute_idf("grams")))

    @cached_property
    def _numbers(self) -> Matrix:
        cells = normalize_rows(scale_columns(self.text.numbers.cells, self._compute_idf("numbers")))
        return normalize_rows(self.text.sum_by_record(cells, self.weights))

    @cached_property
    def _flat_words(self) -> Matrix:
        return normalize_rows(self._build_flat_vectors("words"))

    @cached_property
    def _flat_grams(self) -> tuple[Matrix, Floats]:
        flat = self._build_flat_vectors("grams")
        return normalize_rows(flat), compute_row_norms(flat)

    def _build_flat_vectors(self, kind: str) -> Matrix:
        return scale_columns(
            self.text.sum_by_record(get_token_bags(self.text)[kind].cells).sign(), self._compute_idf(kind)
        )

    def _compute_idf(self, kind: str) -> Floats:
        tokens = get_token_bags(self.text)[kind].tokens.to_frame()
        counts = tokens.join(self.counts[kind], on="token", how="left", maintain_order="left")["count"]
        return compute_idf(counts.fill_null(1).to_numpy(), self.training_record_count)
