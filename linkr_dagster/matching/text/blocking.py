"""Blocking by shared rare tokens: a nearest-neighbour search for runs, and a blocking key for single lookups."""

from functools import partial

import numpy as np
import polars as pl
import scipy.sparse as sp

from linkr_dagster.arrays import Bools, Ints, Pairs, sort_distinct
from linkr_dagster.executors import Executor, split_range
from linkr_dagster.matching.core.scorer import BlockingKey
from linkr_dagster.matching.text.tokens import (
    Matrix,
    TokenizedText,
    build_incidence_matrix,
    combine_word_hashes,
    compute_dot_products,
    compute_idf,
    count_document_frequencies,
    normalize_rows,
    scale_columns,
)
from linkr_dagster.matching.text.vectors import Vectors

_NEIGHBOUR_COUNT, _LARGE_TABLE_NEIGHBOUR_COUNT, _LARGE_TABLE_SIZE, _MIN_NEIGHBOUR_COUNT = 20, 10, 50_000, 3
# A record with mostly this close neighbours is in a large entity, and is queried again for four times as many.
_CLOSE_SIMILARITY, _MAX_NEIGHBOUR_COUNT = 0.4, 320
# The number of multiplications allowed: per record, and at least for any table.
_BUDGET_PER_RECORD, _MIN_BUDGET = 1000, 1e8
_BATCH_SIZE = 4000
RARE_TERM_KEY_NAME = "a rare word or pair of words"
# A term that occurs more often than this retrieves too many records. Only a value's first words are indexed.
_MAX_TERM_FREQUENCY, _INDEXED_WORD_COUNT = 60, 12


def find_nearest_pairs(vectors: Vectors, source_codes: Ints, is_duplicate_free: Bools, executor: Executor) -> Pairs:
    """Search each source separately, so that similar records in one do not displace a match in another."""
    record_count, sources = vectors.text.record_count, sort_distinct(source_codes)
    search_vectors = sp.hstack(
        [_select_rare_tokens(vectors.grams), _select_rare_tokens(_build_term_vectors(vectors))], format="csr"
    )
    searched_source_count = max(len(sources) - int(is_duplicate_free.all()), 1)
    initial_count = max(
        (_NEIGHBOUR_COUNT if record_count <= _LARGE_TABLE_SIZE else _LARGE_TABLE_NEIGHBOUR_COUNT)
        // searched_source_count,
        _MIN_NEIGHBOUR_COUNT,
    )
    packed_pairs: list[Ints] = [np.empty(0, np.int64)]
    for source_code in sources:
        targets, query_rows = (
            np.flatnonzero(source_codes == source_code),
            np.flatnonzero((source_codes != source_code) | ~is_duplicate_free),
        )
        index, neighbour_count, max_pairs = (
            search_vectors[targets].T.tocsr(),
            initial_count,
            max(_NEIGHBOUR_COUNT * record_count, 500_000) / searched_source_count,
        )
        while len(query_rows) and index.nnz:
            may_grow = not is_duplicate_free[targets[0]] and neighbour_count < _MAX_NEIGHBOUR_COUNT
            query_batch = partial(
                _query_neighbours, search_vectors, index, targets, neighbour_count, vectors.grams if may_grow else None
            )
            results = list(
                executor(query_batch, [query_rows[batch] for batch in split_range(len(query_rows), _BATCH_SIZE)])
            )
            packed_pairs += [pairs for pairs, _ in results]
            query_rows, neighbour_count = (
                np.concatenate([saturated_rows for _, saturated_rows in results]),
                neighbour_count * 4,
            )
            if len(query_rows) * neighbour_count > max_pairs:
                break
    return Pairs.unpack(sort_distinct(np.concatenate(packed_pairs)))


def _query_neighbours(
    search_vectors: Matrix, index: Matrix, targets: Ints, neighbour_count: int, grams: Matrix | None, rows: Ints
) -> tuple[Ints, Ints]:
    """Return the packed pairs, and the rows that need more neighbours."""
    from sparse_dot_topn import sp_matmul_topn

    top = sp_matmul_topn(sp.csr_matrix(search_vectors[rows]), sp.csr_matrix(index), neighbour_count + 1).tocoo()
    is_other_record = rows[top.row] != targets[top.col]
    query_indexes, left, right = (
        top.row[is_other_record],
        rows[top.row[is_other_record]],
        targets[top.col[is_other_record]],
    )
    packed = Pairs.from_unordered(left, right).pack()
    if grams is None:
        return packed, rows[:0]
    return packed, rows[
        np.bincount(query_indexes, compute_dot_products(grams, left, grams, right) > _CLOSE_SIMILARITY, len(rows))
        > neighbour_count / 2
    ]


def _build_term_vectors(vectors: Vectors) -> Matrix:
    text, terms = vectors.text, vectors.text.extract_terms()
    distinct_terms, codes = np.unique(terms.first.astype(np.int64) << 32 | terms.second + 1, return_inverse=True)
    cells = build_incidence_matrix(terms.cell, codes, (text.record_count * text.column_count, len(distinct_terms)))
    cells = normalize_rows(
        scale_columns(cells, compute_idf(count_document_frequencies(text.sum_by_record(cells)), text.record_count))
    )
    return normalize_rows(text.sum_by_record(cells, vectors.weights))


def _select_rare_tokens(matrix: Matrix) -> Matrix:
    """Drop the tokens that occur in one row, and the most frequent ones until the product fits the budget."""
    counts = count_document_frequencies(matrix)
    ordered = np.sort(counts)
    affordable_count = np.searchsorted(
        np.cumsum(ordered.astype(float) ** 2), max(_BUDGET_PER_RECORD * matrix.shape[0], _MIN_BUDGET)
    )
    max_frequency = ordered[max(affordable_count - 1, 0)] if len(ordered) else 0
    return matrix[:, np.flatnonzero((counts > 1) & (counts <= max_frequency))]


def find_common_terms(text: TokenizedText) -> pl.DataFrame:
    terms = text.extract_terms()
    indexed = np.flatnonzero(terms.word_offset < _INDEXED_WORD_COUNT)
    _, first_indexes, counts = np.unique(terms.hash_terms()[indexed], return_index=True, return_counts=True)
    return terms.decode_terms(indexed[first_indexes[counts > _MAX_TERM_FREQUENCY]]).sort("first", "second")


def compute_rare_term_key(text: TokenizedText, common: pl.DataFrame) -> BlockingKey:
    terms = text.extract_terms()
    common_hashes = pl.Series(
        combine_word_hashes(common["first"].hash().to_numpy(), common["second"].hash().to_numpy())
    )
    entries = (
        pl.DataFrame({"position": terms.cell % max(text.record_count, 1), "value": terms.hash_terms()})
        .filter(terms.word_offset < _INDEXED_WORD_COUNT, ~pl.col("value").is_in(common_hashes.implode()))
        .unique(maintain_order=True)
    )
    positions, values = entries["position"].to_numpy(), entries["value"].to_numpy()
    return BlockingKey(
        RARE_TERM_KEY_NAME, positions, values, max_block_size=2 * _MAX_TERM_FREQUENCY, is_for_lookup=True
    )
