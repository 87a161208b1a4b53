import networkx as nx
import numpy as np
import pytest
import scipy.sparse.csgraph

from outcore import flows
from outcore.chunked import InputError


def exact(graph):
    """Each vertex's effective radius in order of id, and the effective diameter."""
    matrix = nx.to_scipy_sparse_array(graph, sorted(graph), weight=None)
    hops = scipy.sparse.csgraph.shortest_path(matrix, unweighted=True)

    def ninetieth(distances):
        within = np.cumsum(np.bincount(distances[np.isfinite(distances)].astype(int)))
        return np.interp(0.9 * within[-1], within, range(len(within)))

    return np.array(list(map(ninetieth, hops))), ninetieth(hops)


@pytest.mark.parametrize(
    "graph",
    [
        nx.DiGraph([(0, 1), (1, 2), (2, 3), (5, 3), (6, 6)]),
        nx.path_graph(150),
        nx.convert_node_labels_to_integers(nx.grid_2d_graph(30, 40)),
        nx.gnm_random_graph(1500, 4000, seed=0, directed=True),
        nx.barabasi_albert_graph(1500, 2, seed=0),
    ],
    ids=["tiny", "path", "grid", "directed", "hubs"],
)
def test_within_a_tenth(graph, one):
    radii, effective = exact(graph)
    options = {"undirected": not graph.is_directed(), "vertices": list(graph), **one}
    edges = list(graph.edges)
    result = flows.diameter(edges, **options)
    assert result.facts["effective_diameter"] == pytest.approx(effective, rel=0.03)
    np.testing.assert_allclose(result.to_numpy()["radius"], radii, rtol=0.1)
    usual = flows.diameter(edges, registers=256, seed=1, **options)  # what large graphs get
    assert usual.facts["effective_diameter"] == pytest.approx(effective, rel=0.1)
    assert np.isclose(usual.to_numpy()["radius"], radii, rtol=0.1).mean() > 0.95


@pytest.fixture(scope="module")
def on_the_cpu(mixed):
    return flows.diameter(mixed[0], registers=128, seed=3, device="cpu")


def test_a_seed_fixes_the_answer(mixed, on_the_cpu, layout):
    result = flows.diameter(mixed[0], registers=128, seed=3, **layout)
    assert result.facts["pairs"] == pytest.approx(on_the_cpu.facts["pairs"], rel=1e-12)
    np.testing.assert_allclose(*(r.to_numpy()["radius"] for r in (result, on_the_cpu)), atol=1e-4)


def test_registers_are_a_power_of_two():
    with pytest.raises(InputError, match="--registers 100"):
        flows.diameter([[0, 1]], registers=100)
