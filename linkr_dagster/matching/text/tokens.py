"""Text as sparse matrices of tokens.

Vocabularies are sorted by text. A record's tokens are then summed in one order in any frame, which makes its scores
equal to the last bit.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl
import scipy.sparse as sp

from linkr_dagster.arrays import Floats, Hashes, Ints, concat_ranges
from linkr_dagster.matching.core.encoding import HASH_MULTIPLIER

# Not a `type` alias, because it is also called as a constructor.
Matrix: TypeAlias = sp.csr_array  # noqa: UP040
_GRAM_LENGTH = 4
# Longer text costs time and does not improve accuracy.
_MAX_WORDS, _MAX_WORD_LENGTH = 400, 64


@dataclass(frozen=True)
class TokenBag:
    """Which tokens each cell holds. Cells are numbered field by field."""

    tokens: pl.Series
    cells: Matrix


@dataclass(frozen=True)
class Terms:
    """Each occurrence of a word or of two words in a row. `second` is -1 for a single word."""

    words: pl.Series
    cell: Ints
    # The index of the first word within its cell.
    word_offset: Ints
    first: Ints
    second: Ints

    def decode_terms(self, indexes: Ints) -> pl.DataFrame:
        words = self.words.extend_constant("", 1)
        return pl.DataFrame({"first": words.gather(self.first[indexes]), "second": words.gather(self.second[indexes])})

    def hash_terms(self) -> Hashes:
        words = self.words.extend_constant("", 1).hash().to_numpy()
        return combine_word_hashes(words[self.first], words[self.second])


def combine_word_hashes(first: Hashes, second: Hashes) -> Hashes:
    return first * HASH_MULTIPLIER + second


class TokenizedText:
    """The words of a frame's columns. Each distinct word is tokenized once."""

    def __init__(self, columns: list[pl.Series], record_count: int) -> None:
        self.record_count, self.column_count = record_count, len(columns)
        values = pl.concat([pl.Series(dtype=pl.String), *columns])
        word_lists = values.str.split(" ").list.head(_MAX_WORDS)
        self._cell_indexes = np.repeat(
            np.arange(len(values), dtype=np.int32), word_lists.list.len().fill_null(0).to_numpy()
        )
        self._raw_words, self._word_codes = _encode_sorted(word_lists.drop_nulls().explode().drop_nulls())
        self._alphanumeric_words = self._raw_words.str.replace_all("[^a-z0-9]+", "").str.head(_MAX_WORD_LENGTH)

    @cached_property
    def grams(self) -> TokenBag:
        padded, word_lengths = (
            " " + self._alphanumeric_words + " ",
            self._alphanumeric_words.str.len_bytes().to_numpy().astype(np.int64),
        )
        counts = np.where(word_lengths > 0, np.maximum(word_lengths + 3 - _GRAM_LENGTH, 1), 0)
        word = np.repeat(np.arange(len(counts)), counts)
        gram_offsets = pl.DataFrame(
            {"word": padded.gather(word), "offset": concat_ranges(np.zeros_like(counts), counts)}
        )
        return self._build_bag(word, gram_offsets.select(pl.col("word").str.slice("offset", _GRAM_LENGTH)).to_series())

    @cached_property
    def numbers(self) -> TokenBag:
        """Without leading zeros."""
        return self._extract_tokens("[1-9][0-9]*")

    @cached_property
    def words(self) -> TokenBag:
        return self._extract_tokens("[a-z]+")

    def extract_terms(self) -> Terms:
        words, codes = _encode_sorted(self._alphanumeric_words)
        is_word = (self._alphanumeric_words != "").to_numpy()[self._word_codes]
        cell, word = self._cell_indexes[is_word], codes[self._word_codes[is_word]]
        word_offsets = np.arange(len(cell)) - np.searchsorted(cell, cell)
        bigram_starts = np.flatnonzero(cell[1:] == cell[:-1])
        second = np.r_[np.full(len(word), -1, np.int32), word[bigram_starts + 1]]
        return Terms(
            words,
            np.r_[cell, cell[bigram_starts]],
            np.r_[word_offsets, word_offsets[bigram_starts]],
            np.r_[word, word[bigram_starts]],
            second,
        )

    def sum_by_record(self, cells: Matrix, weights: Floats | None = None) -> Matrix:
        """The weighted sum of each record's cells."""
        cell_indexes = np.arange(self.record_count * self.column_count, dtype=np.int32)
        data = np.repeat(np.ones(self.column_count) if weights is None else weights, self.record_count).astype(
            np.float32
        )
        sum_matrix = Matrix(
            (data, (cell_indexes % max(self.record_count, 1), cell_indexes)), (self.record_count, len(cell_indexes))
        )
        return (sum_matrix @ cells).sorted_indices()

    def _extract_tokens(self, pattern: str) -> TokenBag:
        matches = self._raw_words.str.extract_all(pattern)
        return self._build_bag(
            np.repeat(np.arange(len(matches)), matches.list.len().to_numpy()), matches.explode().drop_nulls()
        )

    def _build_bag(self, word: Ints, occurrences: pl.Series) -> TokenBag:
        tokens, codes = _encode_sorted(occurrences)
        words = build_incidence_matrix(
            self._cell_indexes, self._word_codes, (self.record_count * self.column_count, len(self._raw_words))
        )
        cells = words @ build_incidence_matrix(word, codes, (len(self._raw_words), len(tokens)))
        cells.sort_indices()
        cells.data[:] = 1
        return TokenBag(tokens, cells)


def _encode_sorted(values: pl.Series) -> tuple[pl.Series, Ints]:
    vocabulary = values.unique().sort().rename("token")
    indexed_vocabulary = vocabulary.to_frame().with_row_index()
    codes = values.to_frame("token").join(indexed_vocabulary, on="token", how="left", maintain_order="left")["index"]
    return vocabulary, codes.to_numpy().astype(np.int32)


def build_incidence_matrix(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Matrix:
    matrix = Matrix((np.ones(len(rows), np.float32), (rows.astype(np.int32), columns.astype(np.int32))), shape)
    matrix.data[:] = 1
    return matrix


def count_document_frequencies(matrix: Matrix) -> Ints:
    """Count the rows that contain each token."""
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def compute_idf(counts: Ints, record_count: int) -> Floats:
    return np.log((record_count + 1) / (counts + 0.5)).round(4).astype(np.float32)


def scale_columns(matrix: Matrix, weights: Floats) -> Matrix:
    return Matrix((matrix.data * weights[matrix.indices], matrix.indices, matrix.indptr), matrix.shape)


def normalize_rows(matrix: Matrix) -> Matrix:
    """Scale each row to unit length."""
    scale = np.repeat(compute_row_norms(matrix), np.diff(matrix.indptr))
    return Matrix((matrix.data / scale, matrix.indices, matrix.indptr), matrix.shape)


def compute_row_norms(matrix: Matrix) -> Floats:
    """Return each row's Euclidean norm, with a positive floor."""
    squares = Matrix((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)
    return np.sqrt(np.maximum(_sum_rows(squares), 1e-18))


def compute_dot_products(left_matrix: Matrix, left: Ints, right_matrix: Matrix, right: Ints) -> Floats:
    return _sum_rows(left_matrix[left].multiply(right_matrix[right]))


def _sum_rows(matrix: Matrix) -> Floats:
    return np.asarray(matrix @ np.ones(matrix.shape[1], np.float32))
