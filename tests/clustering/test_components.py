import numpy as np
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from linkr_dagster.arrays import Pairs
from linkr_dagster.clustering.components import MemberIndex, find_components


@pytest.mark.parametrize("link_count", [0, 10, 300, 500, 700, 3000])
def test_components_agree_with_scipy(link_count):
    left, right = np.random.default_rng(link_count).integers(1000, size=(2, link_count))
    pairs = Pairs.from_unordered(left, right)[left != right]
    graph = coo_matrix((np.ones(len(pairs)), (pairs.left, pairs.right)), (1000, 1000))
    _, expected = connected_components(graph, directed=False)
    assert find_components(1000, pairs).tolist() == np.unique(expected, return_index=True)[1][expected].tolist()


def test_a_long_shuffled_path_is_one_component():
    path = np.random.default_rng(0).permutation(50_000)
    assert not find_components(len(path), Pairs.from_unordered(path[1:], path[:-1])).any()


def test_ranks_are_indices_within_a_label():
    assert MemberIndex.from_labels(np.array([0, 1, 0, 3, 1, 0])).compute_ranks().tolist() == [0, 0, 1, 0, 1, 2]
