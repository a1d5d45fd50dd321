from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from linkr_dagster.arrays import Pairs
from linkr_dagster.clustering import dense, sparse
from linkr_dagster.clustering.components import find_components
from linkr_dagster.clustering.constraints import Constraints
from linkr_dagster.clustering.grouping import group_cohesive
from linkr_dagster.executors import map_in_threads, map_sequentially

THRESHOLD = 0.2
NO_CONSTRAINTS = Constraints()
seeds = st.integers(0, 2**32 - 1)


@pytest.fixture(params=["small", "large"])
def dense_or_sparse(request, monkeypatch):
    """Run the test twice: with dense linkage, and with sparse linkage for every component."""
    if request.param == "large":
        monkeypatch.setattr(dense, "MAX_COMPONENT_SIZE", 1)


def make_pairs(*position_pairs):
    return Pairs.from_unordered(*np.array(position_pairs, np.int32).reshape(-1, 2).T)


def make_score_matrix(size, scores):
    score_matrix = np.zeros((size, size))
    for (left, right), score in scores.items():
        score_matrix[left, right] = score_matrix[right, left] = score
    return score_matrix


def group_records(score_matrix, constraints=NO_CONSTRAINTS, threshold=THRESHOLD, executor=map_sequentially):
    def score_pairs(requested):
        assert (requested.left < requested.right).all()
        return score_matrix[requested.left, requested.right]

    matches = Pairs(*np.nonzero(np.triu(score_matrix >= 0.5, 1)))
    matches = matches[np.random.default_rng(len(score_matrix)).permutation(len(matches))]
    return group_cohesive(
        len(score_matrix), matches, score_pairs(matches), score_pairs, threshold, constraints, executor
    )


def compute_entities(score_matrix, constraints=NO_CONSTRAINTS, threshold=THRESHOLD):
    return group_records(score_matrix, constraints, threshold).entity.tolist()


def label_by_first_member(labels):
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first[inverse]


def generate_problem(rng, size, person_count, noise_rate, decimals=1):
    """Return random scores, mostly high within a person and high between persons at `noise_rate`, and constraints."""
    person = rng.integers(person_count, size=size)
    is_similar = (person[:, None] == person) | (rng.random((size, size)) < noise_rate)
    score_matrix = np.triu(np.where(is_similar, rng.random((size, size)) ** 0.4, 0).round(decimals), 1)
    left, right = rng.integers(size, size=(2, size // 8 + 1))
    must_link = Pairs.from_unordered(left, right)[(left != right) & (rng.random(len(left)) < 0.3)]
    unit = find_components(size, must_link)
    left, right = rng.integers(size, size=(2, size // 2))
    cannot_link = Pairs.from_unordered(left, right)[(unit[left] != unit[right]) & (person[left] == person[right])]
    codes = [np.where(rng.random(size) < 0.2, rng.integers(3, size=size), -1) for _ in range(rng.integers(3))]
    return score_matrix + score_matrix.T, Constraints(must_link, cannot_link, codes)


def compute_reference_entities(score_matrix, constraints):
    """Apply the definition of cohesive grouping one merge at a time, in exact fractions."""
    size = len(score_matrix)
    component = find_components(size, Pairs(*np.nonzero(np.triu(score_matrix >= 0.5, 1))), constraints.must_link)
    label = find_components(size, constraints.must_link)
    separated = set(zip(constraints.cannot_link.left.tolist(), constraints.cannot_link.right.tolist(), strict=True))
    forbidden = separated | {
        (a, b) for codes in constraints.non_repeat for a, b in combinations(range(size), 2) if codes[a] == codes[b] >= 0
    }

    def list_cross_pairs(a, b):
        return [(min(i, j), max(i, j)) for i in np.flatnonzero(label == a) for j in np.flatnonzero(label == b)]

    while True:
        means = {
            (a, b): Fraction(sum(round(score_matrix[pair] * 1000) for pair in cross_pairs), 1000 * len(cross_pairs))
            for a, b in combinations(sorted(set(label.tolist())), 2)
            if component[a] == component[b] and forbidden.isdisjoint(cross_pairs := list_cross_pairs(a, b))
        }
        best = max(means.values(), default=0)
        if best < Fraction(1, 5):
            return label.tolist()
        tied = [pair for pair, mean in means.items() if mean == best]
        for side in tied[0]:
            choices = [sum(pair) - side for pair in tied if side in pair]
            for competitors in combinations(choices, 2):
                if separated.intersection(list_cross_pairs(*competitors)):
                    forbidden |= {(min(side, competitor), max(side, competitor)) for competitor in competitors}
        if tied[0] not in forbidden:
            label[label == tied[0][1]] = tied[0][0]


@pytest.mark.parametrize("size", [0, 1, 3])
def test_without_matches_each_record_is_an_entity(size):
    assert compute_entities(np.zeros((size, size))) == list(range(size))


def test_pairs_already_scored_are_not_scored_again():
    requested = []

    def score_pairs(pairs):
        requested.extend(zip(pairs.left.tolist(), pairs.right.tolist(), strict=True))
        return np.ones(len(pairs))

    groups = group_cohesive(
        6, make_pairs((0, 5), (1, 2), (2, 4)), np.ones(3), score_pairs, THRESHOLD, NO_CONSTRAINTS, map_sequentially
    )
    assert requested == [(1, 4)]
    assert groups.entity.tolist() == [0, 1, 1, 3, 1, 0]


@pytest.mark.usefixtures("dense_or_sparse")
class TestSmallCases:
    def test_one_match_does_not_join_two_entities(self):
        score_matrix = make_score_matrix(
            6, dict.fromkeys([(0, 1), (0, 2), (1, 2), (3, 4), (3, 5), (4, 5)], 0.99) | {(2, 3): 0.9}
        )
        groups = group_records(score_matrix)
        assert groups.component.tolist() == [0] * 6
        assert groups.entity.tolist() == [0, 0, 0, 3, 3, 3]

    def test_mean_equal_to_the_threshold_merges(self):
        score_matrix = make_score_matrix(3, {(0, 1): 0.9, (1, 2): 0.7, (0, 2): 0.1})
        assert compute_entities(score_matrix, threshold=0.4) == [0, 0, 0]
        assert compute_entities(score_matrix, threshold=0.400001) == [0, 0, 2]

    def test_single_match_below_the_threshold_is_split(self):
        assert compute_entities(make_score_matrix(2, {(0, 1): 0.6}), threshold=0.7) == [0, 1]

    def test_record_tied_between_cannot_linked_records_joins_neither(self):
        for a, b, ambiguous in [(0, 1, 2), (0, 2, 1), (1, 2, 0)]:
            score_matrix = make_score_matrix(3, {(a, b): 0.99, (a, ambiguous): 0.9, (b, ambiguous): 0.9})
            assert compute_entities(score_matrix, Constraints(cannot_link=make_pairs((a, b)))) == [0, 1, 2]

    def test_tied_records_still_join_each_other(self):
        assert compute_entities(np.ones((4, 4)), Constraints(cannot_link=make_pairs((0, 2)))) == [0, 1, 2, 1]

    def test_record_joins_the_higher_scoring_of_cannot_linked_records(self):
        score_matrix = make_score_matrix(3, {(0, 1): 0.99, (0, 2): 0.9, (1, 2): 0.91})
        assert compute_entities(score_matrix, Constraints(cannot_link=make_pairs((0, 1)))) == [0, 1, 1]

    @pytest.mark.parametrize(("first", "second", "expected"), [(0.97, 0.91, 0), (0.91, 0.97, 1), (0.9, 0.9, 0)])
    def test_a_record_joins_one_record_of_a_duplicate_free_source(self, first, second, expected):
        score_matrix = make_score_matrix(3, {(0, 2): first, (1, 2): second, (0, 1): 0.95})
        assert compute_entities(score_matrix, Constraints(non_repeat=[np.array([0, 0, -1])])) == [0, 1, expected]

    def test_must_link_overrides_scores_and_codes_and_its_group_can_grow(self):
        score_matrix = make_score_matrix(4, {(0, 2): 0.9, (1, 2): 0.9, (0, 3): 1, (1, 3): 0.6})
        constraints = Constraints(must_link=make_pairs((0, 1)), non_repeat=[np.array([7, 7, -1, 7])])
        assert compute_entities(score_matrix, constraints) == [0, 0, 0, 3]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(seeds, st.integers(2, 18), st.integers(1, 4), st.sampled_from([0, 1, 3]))
def test_small_components_follow_the_definition(seed, size, person_count, decimals):
    score_matrix, constraints = generate_problem(np.random.default_rng(seed), size, person_count, 0.1, decimals)
    assert compute_entities(score_matrix, constraints) == compute_reference_entities(score_matrix, constraints)


def compute_scipy_entities(score_matrix):
    return label_by_first_member(
        fcluster(linkage(squareform(1 - score_matrix, checks=False), "average"), 1 - THRESHOLD, "distance")
    )


@pytest.mark.parametrize("size", [5, 30, 70, dense.MAX_COMPONENT_SIZE])
def test_small_components_agree_with_scipy(size):
    score_matrix, _ = generate_problem(np.random.default_rng(size), size, size // 5, 0.1, decimals=6)
    assert compute_entities(score_matrix) == compute_scipy_entities(score_matrix).tolist()


def test_large_component_approximates_scipy():
    score_matrix, _ = generate_problem(np.random.default_rng(0), 1500, 150, 0.002, decimals=6)
    groups, expected = group_records(score_matrix), compute_scipy_entities(score_matrix)
    assert np.bincount(groups.component).max() > 1400
    actual_pairs, expected_pairs = (np.triu(labels[:, None] == labels, 1) for labels in (groups.entity, expected))
    assert (actual_pairs & expected_pairs).sum() / (actual_pairs | expected_pairs).sum() > 0.98


@settings(derandomize=True, deadline=None, max_examples=25)
@given(seeds, st.integers(130, 400), st.sampled_from([1, 3, 30]), st.sampled_from([0, 1, 3]))
def test_large_components_respect_constraints(seed, size, person_count, decimals):
    score_matrix, constraints = generate_problem(np.random.default_rng(seed), size, person_count, 0.02, decimals)
    entity = group_records(score_matrix, constraints).entity
    assert entity.tolist() == label_by_first_member(entity).tolist()
    assert (entity[constraints.must_link.left] == entity[constraints.must_link.right]).all()
    assert (entity[constraints.cannot_link.left] != entity[constraints.cannot_link.right]).all()
    unit = find_components(size, constraints.must_link)
    for codes in constraints.non_repeat:
        has_code = codes >= 0
        units = set(zip(entity[has_code], codes[has_code], unit[has_code], strict=True))
        assert len(units) == len({triple[:2] for triple in units})


@settings(derandomize=True, deadline=None, max_examples=20)
@given(seeds, st.lists(st.sampled_from([2, 3, 5, 9, 40, 140, 260]), min_size=2, max_size=5))
def test_component_result_is_independent_of_other_components(seed, sizes):
    rng = np.random.default_rng(seed)
    problems = [generate_problem(rng, size, rng.choice([1, 4, 20]), 0.03) for size in sizes]
    problem_indices = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    problem_positions = [np.flatnonzero(problem_indices == index) for index in range(len(sizes))]
    score_matrix = np.zeros((len(problem_indices),) * 2)
    codes = np.full((2, len(problem_indices)), -1)
    expected = np.empty(len(problem_indices), int)
    must_link, cannot_link = [], []
    for positions, (submatrix, constraints) in zip(problem_positions, problems, strict=True):
        score_matrix[np.ix_(positions, positions)] = submatrix
        for row, problem_codes in enumerate(constraints.non_repeat):
            codes[row, positions] = problem_codes
        must_link += zip(positions[constraints.must_link.left], positions[constraints.must_link.right], strict=True)
        cannot_link += zip(
            positions[constraints.cannot_link.left], positions[constraints.cannot_link.right], strict=True
        )
        expected[positions] = positions[group_records(submatrix, constraints).entity]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dense, "BATCH_PAIR_COUNT", 10)
        patch.setattr(sparse, "BATCH_PAIR_COUNT", 5000)
        groups = group_records(
            score_matrix,
            Constraints(make_pairs(*must_link), make_pairs(*cannot_link), list(codes)),
            executor=map_in_threads,
        )
    assert groups.entity.tolist() == expected.tolist()


def group_and_count_calls(size, matches, score_pairs):
    """Return the entities and two cost measures: the pairs scored per record and the number of scorer calls."""
    batch_sizes = []

    def score_and_count(pairs):
        batch_sizes.append(len(pairs))
        return score_pairs(pairs)

    entity = group_cohesive(
        size, matches, score_pairs(matches), score_and_count, THRESHOLD, NO_CONSTRAINTS, map_sequentially
    ).entity
    return entity, sum(batch_sizes) / size, len(batch_sizes)


def pair_neighbours(order, window_size):
    gaps = range(1, window_size + 1)
    return Pairs.from_unordered(
        np.concatenate([order[gap:] for gap in gaps]), np.concatenate([order[:-gap] for gap in gaps])
    )


@pytest.mark.parametrize("shape", ["identical", "noisy", "star"])
def test_large_entity_stays_intact_at_linear_cost(shape):
    rng = np.random.default_rng(0)
    quality = np.ones(5000) if shape == "identical" else 1 - 0.25 * rng.random(5000) ** 3
    star = Pairs(np.zeros(4999, int), np.arange(1, 5000))
    matches = star if shape == "star" else pair_neighbours(rng.permutation(5000), 20)
    entity, pairs_per_record, call_count = group_and_count_calls(
        5000, matches, lambda requested: quality[requested.left] * quality[requested.right]
    )
    assert not entity.any()
    assert pairs_per_record < (1000 if shape == "star" else 250)
    assert call_count < 100


def test_two_large_entities_with_few_cross_matches_are_split():
    def score_pairs(requested):
        return np.where(
            ((requested.left < 2000) == (requested.right < 2000)) | (requested.right - requested.left <= 2), 1.0, 0.0
        )

    matches = pair_neighbours(np.arange(4000), 20)
    entity, _, _ = group_and_count_calls(4000, matches[score_pairs(matches) > 0], score_pairs)
    assert len(set(entity[:1995])) == len(set(entity[2005:])) == 1
    assert entity[0] != entity[-1]


@pytest.mark.parametrize("rise", [0, 0.4])
def test_long_chain_is_split_at_linear_cost(rise):
    def score_pairs(requested):
        return np.where(requested.right - requested.left == 1, 0.6 + rise * requested.left / 50_000, 0)

    entity, pairs_per_record, call_count = group_and_count_calls(
        50_000, pair_neighbours(np.arange(50_000), 1), score_pairs
    )
    sizes = np.bincount(entity)
    assert sizes.max() <= 6
    assert (sizes > 0).sum() <= 25_000
    assert pairs_per_record < 20
    assert call_count < 100
