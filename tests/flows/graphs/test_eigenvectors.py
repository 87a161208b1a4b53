"""Eigenvector centrality and HITS where plain iteration misleads, or does not settle."""

from itertools import permutations

import networkx as nx
import numpy as np
import pytest

from outcore import flows
from outcore.chunked import InputError
from outcore.flows.graphs.algorithms.centrality import _spectral
from tests.support import by_vertex, within


@pytest.fixture
def one(three):
    """A worker in this process, where it sees the patches."""
    return three | {"workers": 1}


@pytest.fixture
def only_passes(monkeypatch):
    """As for a graph that is too large to solve directly."""

    def refuse(*_):
        raise _spectral.OutOfReach

    monkeypatch.setattr(_spectral, "solve_directly", refuse)


@pytest.fixture
def directly(monkeypatch):
    monkeypatch.setattr(_spectral, "_FIRST_PASSES", 3)


def layers(first, count, width):
    """Each vertex has an edge to all of the next layer."""
    pairs = ((n, other) for n in range(width * count) for other in range(width))
    return [(first + n, first + n // width * width + width + other) for n, other in pairs]


def path(count, first=0):
    return first + np.c_[np.arange(count - 1), np.arange(1, count)]


def chain_of_cycles(count):
    return np.r_[path(3 * count), [(n + 2, n) for n in range(0, 3 * count, 3)]]


def weighed(edges, options):
    return flows.centrality(np.array(edges), kind="eigenvector", weight=2, weighted=True, **options)


def assert_scores(result, scores, column="eigenvector"):
    """They are in proportion to these, and 0 at any other vertex."""
    found = by_vertex(result, column)
    norm = np.linalg.norm(list(scores.values()), 2 if column == "eigenvector" else 1)
    expected = {vertex: scores.get(vertex, 0) / norm for vertex in found}
    assert found == pytest.approx(expected, abs=1e-9)


def test_passes_find_a_light_cycle_beside_a_heavy_edge(anywhere, only_passes):
    assert_scores(weighed([(1, 2, 1), (3, 4, 4e-12), (4, 3, 1e-12)], anywhere), {3: 1, 4: 2})


def test_passes_find_the_strongest_cycles_though_weaker_ones_feed_far_more_paths(one, only_passes):
    weak, strong = permutations(range(-3, 0), 2), permutations(range(1000, 1004), 2)
    edges = [*weak, (-1, 0), *layers(0, 60, 8), *strong]
    result = flows.centrality(edges, kind="eigenvector", **one)
    assert_scores(result, dict.fromkeys(range(1000, 1004), 1))


def test_passes_do_not_take_a_long_ladder_for_a_cycle(one, only_passes):
    edges = [*layers(0, 150, 2), (300, 1000), *layers(1000, 25, 8), (-1, -2), (-2, -1)]
    assert_scores(flows.centrality(edges, kind="eigenvector", **one), {-1: 1, -2: 1})


def test_cycles_that_underflow_are_found(one):
    assert_scores(weighed([(1, 2, 1), (3, 4, 4e-200), (4, 3, 1e-200)], one), {3: 1, 4: 2})
    steep = [(0, 0, 1), *((n, n + 1, 1e50) for n in range(12)), (-1, -1, 1.5), (-1, -2, 3)]
    assert_scores(weighed(steep, one), {-1: 1, -2: 2})


def test_cycles_that_underflow_are_an_error_for_passes(one, only_passes, monkeypatch):
    monkeypatch.setattr(_spectral, "_MOST_PASSES", 500)
    with pytest.raises(InputError, match="too far apart"):
        weighed([(1, 2, 1), (3, 4, 4e-200), (4, 3, 1e-200)], one)


@pytest.mark.parametrize("method", ["only_passes", "directly"])
def test_with_no_cycle_the_longest_paths_count_by_their_weights(method, one, request):
    request.getfixturevalue(method)
    stem = [(n, n + 1, 1) for n in range(20)]
    assert_scores(weighed([*stem, (20, 21, 3), (20, 22, 4), (-1, -2, 9)], one), {21: 3, 22: 4})


def test_long_paths(anywhere, directly):
    count, ids = 5001, np.random.default_rng(0).permutation(5001)
    sines = np.sin(np.pi * np.arange(1, count + 1) / (count + 1))
    both_ways = flows.import_graph(ids[path(count)], undirected=True, vertices=[-1], **anywhere)
    result = flows.centrality(both_ways, kind="eigenvector", **anywhere)
    assert_scores(result, dict(zip(ids, sines, strict=True)))
    for side in sines[::2], sines[1::2]:  # each is a singular vector: project an even start on both
        side *= side.sum() / (side @ side)
    result = flows.centrality(both_ways, kind="hits", **anywhere)
    assert_scores(result, dict(zip(ids, sines, strict=True)), "authority")
    assert_scores(flows.centrality(ids[path(count)], kind="eigenvector", **anywhere), {ids[-1]: 1})


def test_a_chain_of_cycles_scores_its_last_and_what_follows(one, directly):
    edges = np.r_[chain_of_cycles(2000), path(500, 5999), [(7, -1), (-2, -2), (6100, 6102)]]
    graph = flows.import_graph(np.r_[edges[100:], [(6400, 0)]], **one)
    flows.update(graph, insert=edges[:100], delete=[(6400, 0)], compact_at=9, **one)
    expected = {vertex: 1 if vertex < 6102 else 2 for vertex in range(5997, 6499)}
    assert_scores(flows.centrality(graph, kind="eigenvector", **one), expected)


def test_a_long_ring_with_weights(one, directly):
    weights = np.random.default_rng(0).uniform(1, 2, 2000)
    scores = np.cumprod(weights / np.exp(np.log(weights).mean()))
    edges = np.c_[np.arange(-1, 1999) % 2000, np.arange(2000), weights]
    assert_scores(weighed(edges, one), dict(enumerate(scores)))


@pytest.mark.parametrize("undirected", [False, True])
def test_a_random_band_against_lapack(undirected, one, directly):
    random = np.random.default_rng(0)
    sources = random.integers(4, 196, 900)
    edges = np.c_[sources, sources + random.integers(-4, 5, 900), random.integers(0, 9, 900)]
    reference = nx.MultiGraph() if undirected else nx.MultiDiGraph()
    reference.add_weighted_edges_from(edges.tolist())
    matrix = nx.to_numpy_array(reference)
    graph = flows.import_graph(edges, weight=2, undirected=undirected, **one)
    for kind, column, operator in [
        ("eigenvector", "eigenvector", matrix.T),
        ("hits", "hub", matrix @ matrix.T),
    ]:
        values, vectors = np.linalg.eig(operator)
        expected = dict(zip(reference, np.abs(vectors[:, values.real.argmax()]), strict=True))
        assert_scores(flows.centrality(graph, kind=kind, weighted=True, **one), expected, column)


def test_a_chain_that_forks_has_no_one_vector(three):
    edges = np.r_[chain_of_cycles(5), [(14, 20), (20, 20), (14, 21), (21, 21)]]
    with pytest.raises(InputError, match="not unique: 2 strong components"):
        flows.centrality(edges, kind="eigenvector", **three)


def test_a_budget_too_small_to_solve_directly_is_named(one, directly, monkeypatch):
    monkeypatch.setattr(_spectral, "_MOST_PASSES", 20)
    graph = flows.import_graph(path(10_000), undirected=True, **within("1500KiB", one))
    with pytest.raises(InputError, match=r"far from settled after 20 passes.*More --memory"):
        flows.centrality(graph, kind="eigenvector", **within("3MiB", one))


def test_passes_that_will_not_settle_stop_early(one, only_passes, monkeypatch):
    ring = [(n, (n + 1) % 500) for n in range(500)]
    assert_scores(flows.centrality(ring, kind="eigenvector", **one), dict.fromkeys(range(500), 1))
    monkeypatch.setattr(_spectral, "_TRIAL_EDGES", 0)
    with pytest.raises(InputError, match=r"far from settled after 1,[0-9]00 passes"):
        flows.centrality([*ring, (-1, 0)], kind="eigenvector", **one)
