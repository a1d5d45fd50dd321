"""Exact average or single linkage for small components, vectorized across components.

Components are padded to a few widths and stacked, so each linkage step is one array operation per batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.clustering.constraints import has_code_conflict
from linkr_dagster.clustering.problem import BATCH_PAIR_COUNT, SCORE_SCALE, ClusteringProblem, scale_scores
from linkr_dagster.executors import Executor, split_range

WIDTHS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
MAX_COMPONENT_SIZE = WIDTHS[-1]

_UNSCORED = -1
_FORBIDDEN = -1.0
_SCORE_BITS = SCORE_SCALE.bit_length()


@dataclass(frozen=True)
class _Batch:
    """Components of one width. A *cell* is the index of a pair: by component, then in `np.tril_indices` order."""

    components: Ints
    width: int
    matched_cells: Ints
    matched_scores: Ints
    cannot_link_cells: Ints


def refine_components(problem: ClusteringProblem, executor: Executor) -> Iterator[tuple[Ints, Ints]]:
    """Yield (positions, entity labels) for the small components that may need splitting."""
    return executor(partial(_refine_batch, problem), _build_batches(problem))


def _build_batches(problem: ClusteringProblem) -> list[_Batch]:
    sizes = problem.members.count
    components = np.flatnonzero(problem.needs_refinement & (sizes <= MAX_COMPONENT_SIZE))
    widths = np.array(WIDTHS)[np.searchsorted(WIDTHS, sizes[components])]
    first_cell = np.full(len(sizes), -1)
    spans, cell_count = [], 0
    for width in WIDTHS:
        selected, pair_count = components[widths == width], width * (width - 1) // 2
        first_cell[selected] = cell_count + pair_count * np.arange(len(selected))
        batch_size = max(BATCH_PAIR_COUNT // pair_count, 1)
        for chunk in split_range(len(selected), batch_size) if len(selected) else ():
            start, stop = cell_count + pair_count * chunk.start, cell_count + pair_count * chunk.stop
            spans.append((selected[chunk], width, start, stop))
        cell_count += pair_count * len(selected)

    def compute_cell_indices(pairs: Pairs) -> Ints:
        first_cells, row = first_cell[problem.component[pairs.left]], problem.rank[pairs.right].astype(np.int64)
        return np.where(first_cells < 0, -1, first_cells + (row * (row - 1) >> 1) + problem.rank[pairs.left])

    matched = np.sort(compute_cell_indices(problem.matches) << _SCORE_BITS | problem.scaled_scores)
    matched_cells, matched_scores = matched >> _SCORE_BITS, matched & (1 << _SCORE_BITS) - 1
    cannot_link = np.sort(compute_cell_indices(problem.get_internal_cannot_links()))
    batches = []
    for selected, width, start, stop in spans:
        matched_slice = slice(*np.searchsorted(matched_cells, (start, stop)))
        cannot_link_slice = slice(*np.searchsorted(cannot_link, (start, stop)))
        batches.append(
            _Batch(
                selected,
                width,
                matched_cells[matched_slice] - start,
                matched_scores[matched_slice],
                cannot_link[cannot_link_slice] - start,
            )
        )
    return batches


def _refine_batch(problem: ClusteringProblem, batch: _Batch) -> tuple[Ints, Ints]:
    members, ranks = problem.members, np.arange(batch.width)
    is_record = ranks < members.count[batch.components, None]
    # Padding repeats a component's first record, and `is_record` masks it.
    positions = members.order[members.start[batch.components, None] + ranks * is_record]
    high, low = np.tril_indices(batch.width, -1)
    is_record_pair = is_record[:, high]

    scores = np.full(is_record_pair.shape, _UNSCORED)
    np.put(scores, batch.matched_cells, batch.matched_scores)
    row, cell = np.nonzero(is_record_pair & (scores == _UNSCORED))
    if problem.score_pairs is None:
        scores[row, cell] = 0
    elif len(row):
        scores[row, cell] = scale_scores(
            problem.score_pairs(Pairs(positions[row, low[cell]], positions[row, high[cell]]))
        )

    cannot_link = np.zeros(is_record_pair.shape, bool)
    np.put(cannot_link, batch.cannot_link_cells, True)
    is_forbidden = cannot_link.copy()
    for codes in problem.constraints.non_repeat:
        member_codes = codes[positions]
        is_forbidden |= (member_codes[:, low] == member_codes[:, high]) & (member_codes >= 0)[:, low]
    for codes in problem.constraints.must_match:
        member_codes = codes[positions]
        is_forbidden |= has_code_conflict(member_codes[:, low], member_codes[:, high])

    # If every pair meets the threshold, so does every mean, and the component is one entity.
    rows_to_refine = np.flatnonzero((is_record_pair & (is_forbidden | (scores < problem.scaled_threshold))).any(axis=1))
    positions = positions[rows_to_refine]
    is_record = is_record[rows_to_refine]
    is_record_pair = is_record_pair[rows_to_refine]
    labels = problem.rank[problem.unit[positions]]
    row, cell = np.nonzero(is_record_pair)
    flat_indices = (row * batch.width + labels[row, low[cell]]) * batch.width + labels[row, high[cell]]

    def sum_between_units(values: Ints | Bools) -> Floats:
        # Sums stay far below 2**53, so these floats are exact integers.
        sums = np.bincount(
            flat_indices, values[rows_to_refine][is_record_pair], len(rows_to_refine) * batch.width**2
        ).astype(float, copy=False)
        matrices = sums.reshape(-1, batch.width, batch.width)
        return matrices + matrices.transpose(0, 2, 1)

    linkage_class: type[_AverageLinkage]
    totals: Floats
    if problem.score_pairs is None:
        totals = np.zeros((len(rows_to_refine), batch.width, batch.width))
        np.maximum.at(totals.reshape(-1), flat_indices, scores[rows_to_refine][is_record_pair].astype(float))
        linkage_class, totals = _SingleLinkage, np.maximum(totals, totals.transpose(0, 2, 1))
    else:
        linkage_class, totals = _AverageLinkage, sum_between_units(scores)
    sizes = np.zeros(labels.shape)
    np.add.at(sizes, (np.nonzero(is_record)[0], labels[is_record]), 1)
    linkage = linkage_class(
        labels, sizes, totals, sum_between_units(is_forbidden) > 0, sum_between_units(cannot_link) > 0
    )
    entity_ranks = linkage.merge_until_threshold(problem.scaled_threshold)
    return positions[is_record], np.take_along_axis(positions, entity_ranks, axis=1)[is_record]


class _AverageLinkage:
    """The groups of a stack of components. A group is indexed by its first record.

    The first axis of every array is the component. `labels` has each record's group and `sizes` each group's size.
    `totals`, `similarities` and `cannot_link` (steward decisions) are group-by-group matrices, as is `is_forbidden`,
    which covers all constraints.
    """

    def __init__(self, labels: Ints, sizes: Floats, totals: Floats, is_forbidden: Bools, cannot_link: Bools) -> None:
        self.labels, self.sizes, self.totals, self.cannot_link = labels, sizes, totals, cannot_link
        self.has_cannot_links = bool(cannot_link.any())
        pair_counts = sizes[:, :, None] * sizes[:, None, :]
        is_excluded = is_forbidden | (pair_counts == 0) | np.eye(labels.shape[1], dtype=bool)
        self.similarities = np.where(is_excluded, _FORBIDDEN, self._compute_similarities(totals, pair_counts))

    def _compute_similarities(self, totals: Floats, pair_counts: Floats) -> Floats:
        return totals / np.maximum(pair_counts, 1)

    def _combine_totals(self, left: Floats, right: Floats) -> Floats:
        return left + right

    def merge_until_threshold(self, scaled_threshold: int) -> Ints:
        """Merge the best pair of groups in every component, until no pair meets `scaled_threshold`."""
        width = self.labels.shape[1]
        similarities = self.similarities.reshape(-1, width * width)
        rows = np.arange(len(similarities))
        while len(rows):
            # The first of equal maxima has the smallest positions, with `left < right` because the matrix is symmetric.
            best = similarities[rows].argmax(axis=1)
            meets_threshold = similarities[rows, best] >= scaled_threshold
            rows, (left, right) = rows[meets_threshold], np.divmod(best[meets_threshold], width)
            is_allowed = self._forbid_ambiguous_merges(rows, left, right) if self.has_cannot_links else slice(None)
            self._merge_groups(rows[is_allowed], left[is_allowed], right[is_allowed])
        return self.labels

    def _forbid_ambiguous_merges(self, rows: Ints, left: Ints, right: Ints) -> Bools:
        """Forbid a group's merges with tied candidates that have a cannot-link.

        Return a mask of the merges still allowed.
        """
        best = self.similarities[rows, left, right][:, None]
        sides = [(side, self.similarities[rows, side] == best) for side in (left, right)]
        for side, is_tied in sides:
            row, competitor = np.nonzero(is_tied & (self.cannot_link[rows] & is_tied[:, None, :]).any(axis=2))
            self.similarities[rows[row], side[row], competitor] = _FORBIDDEN
            self.similarities[rows[row], competitor, side[row]] = _FORBIDDEN
        return self.similarities[rows, left, right] != _FORBIDDEN

    def _merge_groups(self, rows: Ints, retained: Ints, absorbed: Ints) -> None:
        labels = self.labels[rows]
        self.labels[rows] = np.where(labels == absorbed[:, None], retained[:, None], labels)
        self.sizes[rows, retained] += self.sizes[rows, absorbed]
        totals = self._combine_totals(self.totals[rows, retained], self.totals[rows, absorbed])
        is_excluded = (self.similarities[rows, retained] == _FORBIDDEN) | (
            self.similarities[rows, absorbed] == _FORBIDDEN
        )
        pair_counts = self.sizes[rows] * self.sizes[rows, retained][:, None]
        self.totals[rows, retained] = self.totals[rows, :, retained] = totals
        self.similarities[rows, retained] = self.similarities[rows, :, retained] = np.where(
            is_excluded, _FORBIDDEN, self._compute_similarities(totals, pair_counts)
        )
        self.similarities[rows, absorbed] = self.similarities[rows, :, absorbed] = _FORBIDDEN
        if self.has_cannot_links:
            cannot_link = self.cannot_link[rows, retained] | self.cannot_link[rows, absorbed]
            self.cannot_link[rows, retained] = self.cannot_link[rows, :, retained] = cannot_link


class _SingleLinkage(_AverageLinkage):
    """`totals` and `similarities` both contain the best match score between two groups."""

    def _compute_similarities(self, totals: Floats, pair_counts: Floats) -> Floats:
        return totals

    def _combine_totals(self, left: Floats, right: Floats) -> Floats:
        return np.maximum(left, right)
