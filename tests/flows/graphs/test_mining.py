"""Communities, triangles, cores, strong components and centralities, against NetworkX."""

from collections import Counter
from functools import cache

import networkx as nx
import numpy as np
import pytest

from outcore import flows
from outcore.chunked import InputError
from outcore.flows.graphs.algorithms.centrality import _flow as centrality_flow
from outcore.flows.graphs.algorithms.cohesion import _cores
from outcore.flows.graphs.rows import _room, _rows, _spec
from tests.support import by_vertex, within

KINDS = {
    "undirected": {"undirected": True},
    "directed": {},
    "repeated": {"undirected": True, "duplicates": "keep"},
    "weighted": {"weight": 2},
}


def knit_edges():
    """Planted groups, a hub, a chain of small cycles, loops and repeats."""
    random = np.random.default_rng(0)
    sources = (600 * random.random(5000) ** 2).astype(int)
    targets = (sources + 12 * (50 * random.random(5000) ** 2).astype(int)) % 600
    targets[::7] = random.integers(0, 600, len(targets[::7]))
    hub = np.c_[np.full(400, 77), np.arange(400)]
    chain = [(n, n + 1) for n in range(599, 630)] + [(n + 2, n) for n in range(600, 628, 3)]
    ends = np.r_[np.c_[sources, targets], hub, chain, [(900, 901), (950, 950)]]
    return np.c_[3 * ends - 50, random.integers(0, 50, len(ends)) / 8]


@pytest.fixture(scope="module")
def knit(one):
    """For each kind: a store with deltas, and the multigraph of the edges that it holds."""

    @cache
    def make(kind):
        edges, rules = knit_edges(), KINDS[kind]
        edges = edges if "weight" in rules else edges[:, :2].astype(int)
        stored = flows.import_graph(edges[:-300], vertices=[-1, 10**12], **rules, **one)
        changes = {"insert": edges[-300:], "delete": edges[:40, :2].astype(int)}
        flows.update(stored, **changes, compact_at=9, **one)
        reference = nx.MultiGraph() if stored.undirected else nx.MultiDiGraph()
        reference.add_nodes_from(stored.ids().tolist())
        for row in stored.to_arrow().to_pylist():
            reference.add_edge(row["source"], row["target"], weight=row.get("weight", 1))
        return stored, reference

    return make


@pytest.fixture
def tight(monkeypatch):
    """Call it to leave rows only so many bytes beyond the least, on the device and pinned."""

    def squeeze(nbytes):
        monkeypatch.setattr(_spec, "_LEAST_SLOTS", 2048)
        monkeypatch.setattr(_spec.RoomLayout, "most", property(lambda layout: 2048 * 25 + nbytes))
        monkeypatch.setattr(_spec.RoomLayout, "slots_in", lambda *_: 2048)
        monkeypatch.setattr(_room, "_WORTH_SHARING", 5000)
        monkeypatch.setattr(_rows, "_WORDS_A_THREAD", 1000)

    return squeeze


def simple(reference):
    graph = nx.Graph(reference)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return graph


def for_modularity(reference, kind):
    """As if it had been imported undirected: only where repeats are kept do they add up."""
    view = nx.Graph()
    view.add_nodes_from(reference)
    for source, target, weight in reference.edges(data="weight"):
        if kind != "directed" and view.has_edge(source, target):
            weight += view[source][target]["weight"]
        view.add_edge(source, target, weight=weight)
    return view


def groups_of(result):
    groups = {}
    for vertex, label in by_vertex(result).items():
        groups.setdefault(label, set()).add(vertex)
    return groups


@pytest.mark.parametrize("kind", KINDS)
def test_leiden_is_good_connected_and_the_same_anywhere(kind, knit, one, three, tight):
    stored, reference = knit(kind)
    result, view = flows.communities(stored, **one), for_modularity(reference, kind)
    groups = groups_of(result)
    assert all(label == min(group) for label, group in groups.items())
    assert all(nx.is_connected(view.subgraph(group)) for group in groups.values())
    assert result.facts["modularity"] == pytest.approx(
        nx.community.modularity(view, groups.values())
    )
    louvain = nx.community.louvain_communities(view, seed=0)
    assert result.facts["modularity"] > 0.99 * nx.community.modularity(view, louvain)
    assert result.facts["communities"] == len(groups)
    assert result.top(1)[0][1] == result.facts["largest"] == max(map(len, groups.values()))

    once = by_vertex(flows.communities(stored, iterations=1, **one | {"device": "cpu"}))
    tight(4000)
    elsewhere = three if kind == "weighted" else one
    assert by_vertex(flows.communities(stored, iterations=1, **elsewhere)) == once


@pytest.mark.parametrize("kind", ["undirected", "weighted"])
def test_labels_spread_as_in_graphalytics(kind, knit, one, three):
    stored, reference = knit(kind)
    labels = {vertex: vertex for vertex in reference}
    for _ in range(3):
        votes = {vertex: Counter() for vertex in reference}
        for source, target in reference.edges():
            if source != target:
                votes[source][labels[target]] += 1
                votes[target][labels[source]] += 1
        for vertex, own in votes.items():
            labels[vertex] = min(own, key=lambda label: (-own[label], label), default=vertex)
    options = three if kind == "weighted" else one
    result = flows.communities(stored, method="labels", iterations=3, resolution=2, **options)
    assert by_vertex(result) == labels
    view, groups = for_modularity(reference, kind), groups_of(result).values()
    assert result.facts["modularity"] == pytest.approx(
        nx.community.modularity(view, groups, resolution=2)
    )
    assert result.facts["communities"] == len(groups)


@pytest.mark.parametrize("kind", ["directed", "repeated"])
def test_triangles_and_cores(kind, knit, one, three, tight):
    stored, reference = knit(kind)
    view, expected = simple(reference), {}
    for vertex, near in view.adjacency():
        links = sum(other != each and other in near for each in near for other in reference[each])
        expected[vertex] = links / max(1, len(near) * (len(near) - 1))
    counts, cores = nx.triangles(view), nx.core_number(view)
    for options in (one, three):
        result = flows.triangles(stored, **options)
        assert by_vertex(result) == counts
        assert by_vertex(result, 2) == pytest.approx(expected)
        assert result.facts["triangles"] == sum(counts.values()) // 3
        assert by_vertex(flows.cores(stored, **options)) == cores
        tight(2000)


@pytest.mark.parametrize("entries_a_step", [1, 1 << 30])
def test_cores_after_peeling_all_or_some(entries_a_step, three, monkeypatch):
    if three["device"] == "cpu":
        pytest.skip("only a GPU peels")
    monkeypatch.setattr(f"{_cores.__package__}._gpu._ENTRIES_A_STEP", entries_a_step)
    edges = (3000 * np.random.default_rng(0).random((60_000, 2)) ** 3).astype(int)
    result = flows.cores(edges, workers=1, **three)
    assert by_vertex(result) == nx.core_number(simple(nx.Graph(edges.tolist())))
    assert (result.report.facts["sweeps"] == 1) == (entries_a_step == 1)


def test_strong_components(knit, anywhere):
    stored, reference = knit("directed")
    groups = nx.strongly_connected_components(reference)
    result = flows.components(stored, strong=True, **anywhere)
    assert groups_of(result) == {min(group): group for group in groups}


@pytest.mark.parametrize("density", [1, 1.5, 4])
def test_strong_components_of_deep_graphs(density, one):
    random = np.random.default_rng(1)
    sources = random.integers(0, 3000, int(3000 * density))
    steps = random.integers(1, 4, len(sources)) * np.where(random.random(len(sources)) < 0.2, -1, 1)
    edges = random.permutation(3010)[np.c_[sources, sources + steps] + 4]
    groups = nx.strongly_connected_components(nx.DiGraph(edges.tolist()))
    assert groups_of(flows.components(edges, strong=True, **one)) == {min(g): g for g in groups}


@pytest.fixture(scope="module")
def small(one):
    edges = knit_edges()
    edges = edges[(edges[:, :2] < 250).all(axis=1) | (edges[:, :2] > 1740).all(axis=1)]
    reference = nx.MultiDiGraph()
    reference.add_weighted_edges_from((int(s), int(t), w) for s, t, w in edges.tolist())
    return flows.import_graph(edges, weight=2, **one), reference


def test_centralities_by_distance(small, one, three, tight, monkeypatch):
    stored, reference = small
    view = nx.DiGraph(reference)
    betweenness, harmonic = nx.betweenness_centrality(view), nx.harmonic_centrality(view)
    assert by_vertex(flows.centrality(stored, **one)) == pytest.approx(harmonic)
    both_ways = flows.centrality(list(view.edges), kind="betweenness", undirected=True, **one)
    assert by_vertex(both_ways) == pytest.approx(nx.betweenness_centrality(nx.Graph(view)))

    tight(0)
    exact = flows.centrality(stored, kind="betweenness", samples=10**6, **three)
    assert by_vertex(exact) == pytest.approx(betweenness)
    assert (exact.facts["exact"], exact.facts["standard_error"]) == (True, 0)
    sampled = flows.centrality(stored, kind="betweenness", samples=50, **one)
    errors = [abs(value - betweenness[vertex]) for vertex, value in by_vertex(sampled).items()]
    assert 0.2 < max(errors) / sampled.facts["standard_error"] < 4
    assert not sampled.facts["exact"] and "estimate from 50 of" in sampled.report.notices[-1]

    monkeypatch.setattr(centrality_flow, "_EXACT_STEPS", 0)
    counted = flows.centrality(stored, **one)
    near = [value == pytest.approx(harmonic[v], rel=0.1) for v, value in by_vertex(counted).items()]
    assert np.mean(near) > 0.95 and not counted.facts["exact"]


def test_centralities_by_eigenvector(small, one, three):
    stored, reference = small
    nodes = sorted(reference)
    counts, weights = (nx.to_numpy_array(reference, nodes, weight=w) for w in (None, "weight"))

    def leading(matrix, norm):
        values, vectors = np.linalg.eig(matrix)
        vector = np.abs(vectors[:, values.real.argmax()])
        return pytest.approx(
            dict(zip(nodes, vector / np.linalg.norm(vector, norm), strict=True)), abs=1e-8
        )

    plain = flows.centrality(stored, kind="eigenvector", **one)
    assert by_vertex(plain) == leading(counts.T, 2)
    weighed = flows.centrality(stored, kind="eigenvector", weighted=True, **one)
    assert by_vertex(weighed) == leading(weights.T, 2)
    hits = flows.centrality(stored, kind="hits", **three)
    assert by_vertex(hits, "hub") == leading(weights @ weights.T, 1)
    assert by_vertex(hits, "authority") == leading(weights.T @ weights, 1)


@pytest.mark.parametrize("kind", ["undirected", "weighted"])
def test_subgraphs(kind, knit, one, three):
    stored, reference = knit(kind)

    def assert_induced(result, vertices):
        expected = reference.subgraph(vertices)
        assert result.ids().tolist() == sorted(expected)
        assert (result.undirected, result.weighted) == (stored.undirected, stored.weighted)
        rows = [(*row.values(), 1)[:3] for row in result.to_arrow().to_pylist()]
        edges = expected.edges(data="weight")
        assert Counter(rows) == Counter(
            (*(sorted(ends) if stored.undirected else ends), weight) for *ends, weight in edges
        )

    near = nx.single_source_shortest_path_length(reference.to_undirected(as_view=True), 1750, 2)
    result = flows.subgraph(stored, around=1750, hops=2, **three if kind == "weighted" else one)
    assert_induced(result, near)
    assert flows.verify(result, **one).facts["chunks"]
    listed = flows.subgraph(stored, within=[*range(-50, 400), 10**12], **one)
    assert_induced(listed, [*range(-50, 400), 10**12])
    assert "passed over 299 ids" in listed.report.notices[0]
    assert_induced(flows.subgraph(stored, around=-1, **one), [-1])


def test_a_subgraph_of_text_ids_from_a_file(one, tmp_path):
    graph = flows.import_graph([("007", "b"), ("b", "7"), ("7", "007"), ("b", "é")], **one)
    (listed := tmp_path / "ids.csv").write_text("id,size\n007,1\nb,2\né,3\n", "utf-8")
    result = flows.subgraph(graph, within=listed, **one)
    assert sorted(map(tuple, result.to_pandas().to_numpy())) == [("007", "b"), ("b", "é")]
    assert by_vertex(flows.bfs(result, source="007", **one)) == {"007": 0, "b": 1, "é": 2}
    with pytest.raises(InputError, match="has no vertex of this graph"):
        flows.subgraph(graph, within=["x"], **one)


@pytest.mark.parametrize("ids", [[b"a\0", b"a", b"\xff", b"b"], [2**63 + 1, 1, 2**64 - 1, 5]])
def test_lists_of_bytes_and_of_unsigned_ids(ids, one):
    graph = flows.import_graph([ids[:2], ids[1:3]], vertices=ids, **one)
    assert graph.ids().tolist() == sorted(ids)
    for listed in (ids[:2], dict.fromkeys(ids[:2]).keys()):
        edges = flows.subgraph(graph, within=listed, **one).to_arrow()
        assert edges.to_pylist() == [{"source": ids[0], "target": ids[1]}]
    for mixed in ([-1, 2**63], [2**64], [2**63, 1.5]):
        with pytest.raises(InputError, match="neither int64 nor uint64"):
            flows.subgraph(graph, within=mixed, **one)


@pytest.mark.parametrize("kind", ["directed", "weighted"])
def test_going_against_the_edges_and_weighing_them(kind, knit, one):
    stored, reference = knit(kind)
    forwards = reference.to_directed(as_view=True)
    backwards = nx.reverse_view(forwards)
    distances = by_vertex(flows.bfs(stored, source=1801, reverse=True, **one))
    reached = {vertex: hops for vertex, hops in distances.items() if hops is not None}
    assert reached == nx.single_source_shortest_path_length(backwards, 1801)
    ranks = nx.pagerank(backwards, tol=1e-13, max_iter=999)
    assert by_vertex(flows.pagerank(stored, reverse=True, **one)) == pytest.approx(ranks, 1e-5)
    if kind == "weighted":
        degrees = flows.degrees(stored, weighted=True, **one)
        assert by_vertex(degrees, "in_weight") == dict(forwards.in_degree(weight="weight"))
        assert by_vertex(degrees, "out_weight") == dict(forwards.out_degree(weight="weight"))


def test_a_star_whose_hub_outgrows_its_partitions(one):
    leaves, options = 20_000, within("3MiB", one)
    edges = np.c_[np.zeros(leaves, int), 1 + np.arange(leaves)]
    star = flows.import_graph(edges, undirected=True, **within("1500KiB", one))
    assert len(list(star.partitions())) > 2
    assert flows.communities(star, **options).top() == [(0, leaves + 1)]
    assert flows.cores(star, **options).distribution() == {1: leaves + 1}
    assert flows.triangles(star, **options).facts["triangles"] == 0
    hub = flows.centrality(star, kind="eigenvector", **options).top(1)
    assert hub == [(0, pytest.approx(0.5**0.5))]


def test_long_chains_take_few_passes(one):
    ids = np.random.default_rng(0).permutation(30_000)
    path = np.c_[ids[:-1], ids[1:]]
    cores = flows.cores(path, **one)
    assert cores.distribution() == {1: len(ids)} and cores.report.facts["sweeps"] < 10
    assert flows.components(path, strong=True, **one).facts["components"] == len(ids)
    cycles = flows.components(np.r_[path, np.c_[ids[2::3], ids[::3]]], strong=True, **one)
    assert (cycles.facts["components"], cycles.facts["largest"]) == (10_000, 3)


@pytest.mark.parametrize("apart", ["in scratch", "on workers", "both"])
def test_a_long_band_unravels_in_few_sweeps(apart, one, three, tight, monkeypatch):
    ids = np.random.default_rng(0).permutation(3000)
    edges = np.concatenate([np.c_[ids[:-step], ids[step:]] for step in range(1, 7)])
    edges = np.r_[
        edges, np.c_[np.full(1200, -1), ids[:2400:2]], ids[1000 + np.argwhere(np.tri(12))]
    ]
    band = flows.import_graph(edges, undirected=True, **within("1500KiB", one))
    assert len(list(band.partitions())) > 1
    monkeypatch.setattr(_cores, "_PATIENCE", 8)
    if apart != "on workers":
        tight(2000)
    result = flows.cores(band, workers=1 if apart == "in scratch" else 3, **three)
    assert by_vertex(result) == nx.core_number(simple(nx.Graph(edges.tolist())))
    assert result.report.facts["sweeps"] < 100


def test_graphs_with_nothing_to_find(one):
    loops = flows.import_graph([("a", "a"), ("b", "b")], vertices=["c"], **one)
    assert by_vertex(flows.communities(loops, **one)) == {"a": "a", "b": "b", "c": "c"}
    assert flows.cores(loops, **one).distribution() == {0: 3}
    assert flows.triangles(loops, **one).distribution("clustering") == {0: 3}
    assert flows.centrality(loops, kind="betweenness", **one).distribution() == {0: 3}
    weightless = flows.communities(np.array([[1, 2, 0], [2, 3, 0]]), weight=2, **one)
    assert (weightless.facts["communities"], weightless.facts["modularity"]) == (3, 0)
    hits = flows.centrality(np.array([[1, 2, 0]]), kind="hits", weight=2, **one)
    assert by_vertex(hits, "hub") == by_vertex(hits, "authority") == {1: 0.5, 2: 0.5}


def test_what_is_refused(one):
    signed = np.array([[1, 2, 1], [2, 3, -1]])
    with pytest.raises(InputError, match="negative weight -1"):
        flows.communities(signed, weight=2, **one)
    with pytest.raises(InputError, match="negative weight -1"):
        flows.centrality(signed, kind="hits", weight=2, **one)
    with pytest.raises(InputError, match="either --around or --within"):
        flows.subgraph(signed, **one)
    with pytest.raises(InputError, match="--samples is for"):
        flows.centrality(signed, kind="hits", samples=3, **one)
    with pytest.raises(InputError, match="--weighted is for"):
        flows.centrality(signed, weighted=True, **one)
