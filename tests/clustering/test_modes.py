from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkr_dagster.arrays import Pairs
from linkr_dagster.clustering import dense, master_grouping
from linkr_dagster.clustering.components import find_components
from linkr_dagster.clustering.constraints import Constraints
from linkr_dagster.clustering.grouping import group_around_masters, group_cohesive, group_connected
from linkr_dagster.executors import map_sequentially

MODES = ["cohesive", "connected", "around_master"]
NO_CONSTRAINTS = Constraints()
seeds = st.integers(0, 2**32 - 1)


@pytest.fixture(params=["small", "large"])
def dense_or_sparse(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(dense, "MAX_COMPONENT_SIZE", 1)
        monkeypatch.setattr(master_grouping, "_EXHAUSTIVE_ROUNDS", 0)


def make_pairs(*position_pairs):
    return Pairs.from_unordered(*np.array(position_pairs, np.int32).reshape(-1, 2).T)


def make_score_matrix(size, scores):
    score_matrix = np.zeros((size, size))
    for pair, score in scores.items():
        score_matrix[pair] = score
    return score_matrix


def group_records(mode, score_matrix, constraints=NO_CONSTRAINTS, ranks=None, is_fixed_master=None):
    size, matches = len(score_matrix), Pairs(*np.nonzero(score_matrix >= 0.5))

    def score_pairs(pairs):
        assert (pairs.left < pairs.right).all()
        return score_matrix[pairs.left, pairs.right]

    if mode == "cohesive":
        return group_cohesive(size, matches, score_pairs(matches), score_pairs, 0.2, constraints, map_sequentially)
    if mode == "connected":
        return group_connected(size, matches, score_pairs(matches), constraints, map_sequentially)
    precedence = master_grouping.Precedence(
        np.arange(size) if ranks is None else ranks,
        np.zeros(size, bool) if is_fixed_master is None else is_fixed_master,
        lambda pairs: score_pairs(pairs) * (score_pairs(pairs) >= 0.5),
    )
    return group_around_masters(size, matches, score_pairs(matches), precedence, constraints, map_sequentially)


def compute_entities(*arguments, **options):
    return group_records(*arguments, **options).entity.tolist()


def generate_problem(seed, decimals=1, size=24):
    rng = np.random.default_rng(seed)
    family = rng.integers(3, size=size)
    is_similar = (family[:, None] == family) & (rng.random((size, size)) < 0.5)
    score_matrix = np.triu(np.where(is_similar, (0.5 + rng.random((size, size)) / 2).round(decimals), 0), 1)
    left, right = rng.integers(size, size=(2, 8))
    must_link = Pairs.from_unordered(left[:2], right[:2])[left[:2] != right[:2]]
    unit = find_components(size, must_link)
    cannot_link = Pairs.from_unordered(left, right)[unit[left] != unit[right]]
    codes = [np.where(rng.random(size) < share, rng.integers(3, size=size), -1) for share in (0.2, 0.5, 0.2)]
    return score_matrix, Constraints(must_link, cannot_link, codes[:1], codes[1:]), rng.permutation(size)


def find_conflicting_pairs(constraints):
    conflicts = set(zip(constraints.cannot_link.left.tolist(), constraints.cannot_link.right.tolist(), strict=True))
    for left, right in combinations(range(len(constraints.non_repeat[0])), 2):
        repeats = any(codes[left] == codes[right] >= 0 for codes in constraints.non_repeat)
        if repeats or any(0 <= codes[left] != codes[right] >= 0 for codes in constraints.must_match):
            conflicts.add((left, right))
    return conflicts


@pytest.mark.usefixtures("dense_or_sparse")
@pytest.mark.parametrize("mode", MODES)
class TestEveryMode:
    @pytest.mark.parametrize(("second", "expected"), [(0.9, [0, 1, 2]), (0.8, [0, 1, 2]), (0.79, [0, 0, 2])])
    def test_null_between_conflicting_values_merges_only_beyond_the_margin(self, mode, second, expected):
        score_matrix = make_score_matrix(3, {(0, 1): 0.9, (1, 2): second})
        assert compute_entities(mode, score_matrix, Constraints(must_match=[np.array([0, -1, 1])])) == expected

    def test_steward_decision_resolves_an_ambiguous_null(self, mode):
        score_matrix = make_score_matrix(4, {(0, 1): 0.9, (1, 2): 0.9, (1, 3): 0.9, (2, 3): 1})
        codes = [np.array([0, -1, 1, 1])]
        assert compute_entities(mode, score_matrix, Constraints(cannot_link=make_pairs((1, 2)), must_match=codes)) == [
            0,
            0,
            2,
            2,
        ]
        assert compute_entities(mode, score_matrix, Constraints(make_pairs((1, 2)), must_match=codes)) == [0, 1, 1, 1]
        assert compute_entities(mode, score_matrix, Constraints(make_pairs((0, 1), (1, 2)), must_match=codes)) == [
            0,
            0,
            0,
            3,
        ]

    def test_record_tied_between_cannot_linked_records_joins_neither(self, mode):
        assert compute_entities(
            mode, make_score_matrix(3, {(0, 2): 1, (1, 2): 1}), Constraints(cannot_link=make_pairs((0, 1)))
        ) == [0, 1, 2]

    def test_higher_score_wins_under_a_non_repeat_constraint(self, mode):
        score_matrix, codes = make_score_matrix(3, {(0, 2): 0.91, (1, 2): 0.97}), np.array([0, 0, -1])
        assert compute_entities(mode, score_matrix, Constraints(non_repeat=[codes]), is_fixed_master=codes == 0) == [
            0,
            1,
            1,
        ]

    @pytest.mark.parametrize("size", [0, 1])
    def test_empty_and_single_record_tables_are_grouped(self, mode, size):
        codes = [np.zeros(size, int)]
        assert (
            compute_entities(mode, make_score_matrix(size, {}), Constraints(non_repeat=codes, must_match=codes))
            == [0] * size
        )

    @pytest.mark.parametrize("seed", range(25))
    def test_constraints_hold_and_components_are_independent(self, mode, seed):
        score_matrix, constraints, ranks = generate_problem(seed)
        groups = group_records(mode, score_matrix, constraints, ranks)
        unit = find_components(len(score_matrix), constraints.must_link)
        assert (groups.entity == groups.entity[unit]).all()
        assert all(
            groups.entity[a] != groups.entity[b] or unit[a] == unit[b] for a, b in find_conflicting_pairs(constraints)
        )
        for component in set(groups.component):
            positions = np.flatnonzero(groups.component == component)
            isolated = group_records(
                mode,
                score_matrix[np.ix_(positions, positions)],
                constraints.select_positions(positions),
                ranks[positions],
            )
            assert positions[isolated.entity].tolist() == groups.entity[positions].tolist()


@settings(derandomize=True, deadline=None)
@given(seeds)
def test_connected_mode_merges_matches_by_descending_score(seed):
    score_matrix, constraints, _ = generate_problem(seed, decimals=6)
    constraints = Constraints(constraints.must_link, non_repeat=constraints.must_match)
    label, forbidden = find_components(len(score_matrix), constraints.must_link), find_conflicting_pairs(constraints)
    for left, right in sorted(zip(*np.nonzero(score_matrix), strict=True), key=lambda pair: -score_matrix[pair]):
        ends = {label[left], label[right]}
        if not any({label[a], label[b]} == ends for a, b in forbidden):
            label[label == max(ends)] = min(ends)
    assert compute_entities("connected", score_matrix, constraints) == label.tolist()


@settings(derandomize=True, deadline=None)
@given(seeds)
def test_masters_are_assigned_their_matches_in_rank_order(seed):
    score_matrix, _, ranks = generate_problem(seed)
    label = np.full(len(score_matrix), -1)
    for master in np.argsort(ranks):
        if label[master] < 0:
            is_assigned = (label < 0) & ((score_matrix + score_matrix.T + np.eye(len(score_matrix)))[master] > 0)
            label[is_assigned] = is_assigned.argmax()
    assert compute_entities("around_master", score_matrix, ranks=ranks) == label.tolist()


def test_a_chain_is_one_entity_when_connected_and_pairs_around_masters():
    score_matrix = make_score_matrix(300, {(index, index + 1): 0.9 for index in range(299)})
    assert compute_entities("connected", score_matrix) == [0] * 300
    assert compute_entities("around_master", score_matrix) == [index // 2 * 2 for index in range(300)]


def test_master_is_assigned_equal_records_that_were_paired_only_with_neighbours():
    size = 2000
    chain = Pairs(np.arange(size - 1), np.arange(1, size))
    precedence = master_grouping.Precedence(np.arange(size), np.zeros(size, bool), lambda pairs: np.ones(len(pairs)))
    assert not group_around_masters(
        size, chain, np.ones(size - 1), precedence, NO_CONSTRAINTS, map_sequentially
    ).entity.any()
