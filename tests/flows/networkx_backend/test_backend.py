import copy
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from outcore import flows

pytestmark = pytest.mark.parametrize("device", ["cpu"], indirect=True)
EDGES = [(f"v{a}", f"v{b}") for a, b in np.random.default_rng(0).integers(0, 60, (150, 2))]


def sets(groups):
    return sorted(map(sorted, groups))


def test_functions_take_a_store_as_it_is(one, tmp_path):
    flows.import_graph(EDGES, tmp_path / "directed.zarr", **one)
    stored, own = flows.open(tmp_path / "directed.zarr"), nx.DiGraph(EDGES)
    assert nx.pagerank(stored, **one) == pytest.approx(nx.pagerank(own, tol=1e-12), abs=1e-6)
    for function in nx.degree_centrality, nx.betweenness_centrality, nx.harmonic_centrality:
        assert function(stored, **one) == pytest.approx(function(own))
    assert nx.ancestors(stored, "v3", **one) == nx.ancestors(own, "v3")
    strong = nx.strongly_connected_components
    assert sets(strong(stored, **one)) == sets(strong(own))
    near = nx.ego_graph(stored, "v3", 2, **one).to_arrow()
    assert {*zip(*near.to_pydict().values(), strict=True)} == {*nx.ego_graph(own, "v3", 2).edges}

    stored, own = flows.import_graph(EDGES, undirected=True, **one), nx.Graph(EDGES)
    assert nx.number_of_selfloops(own)
    for function in nx.degree_centrality, nx.triangles, nx.clustering:
        assert function(stored, **one) == pytest.approx(function(own))
    assert nx.community.is_partition(own, nx.community.leiden_communities(stored, **one))


def test_any_nodes_and_any_attribute_as_the_weight(one):
    graph = nx.MultiDiGraph()
    graph.add_edges_from([((0, 1), 2.5, {"km": 3}), ((0, 1), 2.5, {"km": 1}), (2.5, "x"), ("x", 7)])
    graph.add_node(frozenset())
    found = nx.pagerank(graph, weight="km", backend="outcore", **one)
    assert [*found] == [*graph]
    assert found == pytest.approx(nx.pagerank(graph, weight="km", tol=1e-12), abs=1e-6)
    graph = copy.deepcopy(graph)  # with its cache
    graph.add_edge(7, frozenset(), km=0.5)
    distances = nx.single_source_dijkstra_path_length
    found = distances(graph, (0, 1), weight="km", backend="outcore", **one)
    assert found == distances(graph, (0, 1), weight="km")


@pytest.mark.filterwarnings("ignore:.*conversions to backend graphs")
def test_changes_that_networkx_keeps_its_cache_through(one):
    graph = nx.Graph([(0, 1, {"weight": 1}), (1, 2), (2, 3)])
    view, distances = graph.subgraph([0, 1, 2]), nx.single_source_dijkstra_path_length
    assert distances(view, 0, backend="outcore", **one) == {0: 0, 1: 1, 2: 2}
    graph[0][1]["weight"] = 5
    assert distances(view, 0, backend="outcore", **one) == {0: 0, 1: 5, 2: 6}
    graph.remove_node(1)
    assert distances(view, 2, backend="outcore", **one) == {2: 0}


def test_odd_nodes_and_arguments_mean_what_they_do_to_networkx(one):
    edges = [(1, 2), (2, 3), (3, 4)]
    stored, own = flows.import_graph(edges, **one), nx.DiGraph(edges)
    hops = nx.single_source_shortest_path_length
    assert hops(stored, 1.0, 1.5, **one) == hops(own, 1.0, 1.5)
    for graph, node in (stored, "1"), (flows.import_graph([("1", "a")], **one), 1):
        with pytest.raises(nx.NodeNotFound):
            hops(graph, node, **one)
    assert nx.ego_graph(stored, 3, float("inf"), undirected=True, **one).vertices == 4
    with pytest.raises(NotImplementedError):
        nx.pagerank(stored, personalization={1: 2, 2: -1}, **one)
    with pytest.raises(NotImplementedError):
        nx.pagerank(flows.import_graph([(1, 2, -1.0)], weight=2, **one), **one)
    large = flows.import_graph(np.array([(1, 2**63), (5, 1)], np.uint64), **one)
    assert nx.ego_graph(large, 1, **one).ids().tolist() == [1, 2**63]
    assert nx.community.leiden_communities(nx.Graph(), backend="outcore") == []
    with pytest.raises(nx.NetworkXNotImplemented):
        nx.clustering(nx.MultiGraph(), backend="outcore")
    with pytest.raises(NotImplementedError):
        nx.pagerank(nx.Graph([(1, 2, {"weight": 10**400})]), backend="outcore", **one)


def test_an_eigenvector_that_is_not_unique_is_left_to_networkx(one):
    edges = [(1, 1), (1, 2), (2, 2), (1, 3), (3, 3)]
    stored = flows.import_graph(edges, **one)
    with pytest.raises(NotImplementedError):
        nx.eigenvector_centrality(stored, **one)


def test_what_cannot_be_matched_is_declined_or_loaded(one):
    stored = flows.import_graph(EDGES, **one)
    with pytest.raises(NotImplementedError, match="outcore"):
        nx.pagerank(nx.DiGraph(EDGES), dangling={"v1": 1}, backend="outcore", **one)
    with pytest.raises(NotImplementedError, match="outcore"):
        nx.transitivity(stored)
    with nx.config(fallback_to_nx=True):
        assert nx.transitivity(stored) == nx.transitivity(nx.DiGraph(EDGES))


def test_a_share_of_networkxs_own_tests(device):
    command = [sys.executable, "-m", f"{__package__}.own_tests", "pagerank", "weakly", "degree"]
    ran = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert ran.returncode == 0 and "'passed': 0" not in ran.stdout, ran.stdout
