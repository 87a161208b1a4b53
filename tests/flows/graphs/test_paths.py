import os

import networkx as nx
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from outcore import flows
from outcore.chunked import InputError, StoreError
from tests.support import by_vertex, within


def distances(graph, source, weight):
    found = nx.single_source_dijkstra_path_length(graph, source, weight=weight)
    return dict.fromkeys(graph) | found


@pytest.fixture(scope="module")
def expected(mixed):
    reference, source = mixed[1], 1999 * 1_000_003 - 5
    return {
        "hops": distances(reference, source, lambda *_: 1),
        "reached": 1 + len(nx.descendants(reference, source)),
        "lengths": distances(reference, source, "least"),
    }


@pytest.mark.parametrize("budget", ["900KiB", "64MiB"])
def test_no_budget_changes_them(mixed, expected, budget, anywhere):
    graph, source = mixed[0], 1999 * 1_000_003 - 5
    hops = flows.bfs(graph, source=source, **within(budget, anywhere))
    assert by_vertex(hops) == expected["hops"]
    assert hops.facts["reached"] == expected["reached"]
    lengths = flows.sssp(graph, source=source, **within(budget, anywhere))
    assert by_vertex(lengths) == expected["lengths"]
    assert (lengths.report.facts["streamed"] > 0) == (budget == "900KiB")


@pytest.mark.gpu
def test_kernels_read_pinned_partitions_in_place(mixed):
    (graph, reference), source = mixed, 1999 * 1_000_003 - 5
    result = flows.sssp(graph, source=source, device="gpu", gpu_memory="1MiB")
    assert result.report.facts["streamed"] > 0.5
    assert by_vertex(result) == distances(reference, source, "least")


@settings(max_examples=10)
@given(st.integers(1, 900), st.integers(1, 3000), st.booleans(), st.sampled_from([0, 1, 40]))
def test_random_graphs_match_networkx(one, vertices, rows, undirected, spread):
    random = np.random.default_rng(rows)
    ends = random.integers(0, vertices, (rows, 2))
    weights = np.exp(spread * random.standard_normal(rows))
    reference = nx.MultiGraph() if undirected else nx.MultiDiGraph()
    reference.add_weighted_edges_from(zip(*ends.T.tolist(), weights, strict=True))
    options = {"source": ends[0, 0], "weight": 2, "undirected": undirected, **one}
    result = flows.sssp(np.c_[ends, weights], **options)
    assert by_vertex(result) == distances(reference, ends[0, 0], "weight")


@pytest.mark.parametrize("budget", ["1MiB", "64MiB"])
def test_a_deep_grid(budget, one):
    ids = np.random.default_rng(0).permutation(12_000).reshape(20, 600)
    pairs = [(ids[:, :-1], ids[:, 1:]), (ids[:-1], ids[1:])]
    edges = np.concatenate([np.c_[a.ravel(), b.ravel()] for a, b in pairs])
    graph = flows.import_graph(edges, undirected=True, **within("2MiB", one))
    result = flows.bfs(graph, source=ids[0, 0], **within(budget, one))
    np.testing.assert_array_equal(result.to_numpy()[ids, 1], np.indices(ids.shape).sum(0))
    assert result.top(1) == [(ids[-1, -1], 618)]


@pytest.mark.parametrize("flow", [flows.bfs, flows.sssp])
def test_a_path_takes_many_rounds_in_a_call_and_leaves_the_gpu(flow, one):
    ids = np.random.default_rng(0).permutation(300_000)
    edges = np.c_[ids[:-1], ids[1:], np.arange(1, len(ids)) % 3]
    result = flow(edges, source=ids[0], weight=2, undirected=True, **one)
    steps = edges[:, 2] if flow is flows.sssp else np.ones(len(edges))
    np.testing.assert_array_equal(result.to_arrow()[1].to_numpy()[ids], np.r_[0, steps.cumsum()])
    assert result.facts["reached"] == len(ids) <= result.facts["rounds"]
    assert any("too deep" in each for each in result.report.notices) == (one["device"] == "gpu")


def test_cases_that_others_get_wrong(one, tmp_path):
    result = flows.bfs([[4, 8], [6, 9]], tmp_path / "d.csv", source=4, **one)
    assert result.path.read_text().splitlines()[1:] == ["4,0", "6,", "8,1", "9,"]
    assert (result.top(), result.distribution()) == ([(8, 1), (4, 0)], {0: 1, 1: 1})
    distance = result.to_pandas()["distance"]
    assert (distance.dtype, distance.isna().tolist()) == ("Int64", [False, True, False, True])
    zeros = flows.sssp([[0, 1, 0], [1, 2, 1e-10], [0, 2, 7]], source=0, weight=2, **one)
    assert by_vertex(zeros) == {0: 0, 1: 0, 2: 1e-10}
    with pytest.raises(InputError, match="from 2 to 1 has the negative weight -4"):
        flows.sssp([[0, 1, 2], [0, 2, 5], [2, 1, -4]], source=0, weight=2, **one)
    with pytest.raises(InputError, match="could overflow"):
        flows.sssp([[0, 1, 1e308], [1, 2, 1e308]], source=0, weight=2, **one)
    unweighted = flows.sssp([[0, 1]], source=0, **one)
    assert (by_vertex(unweighted), "--weight" in unweighted.report.notices[0]) == (
        {0: 0, 1: 1},
        True,
    )


def test_a_source_is_found_or_named(one):
    ids = np.arange(0, 120_000, 3)
    graph = flows.import_graph(np.c_[ids, ids], **one)
    for source in (0, "49152", np.int32(49149), 119_997):
        assert flows.bfs(graph, source=source, **one).top() == [(int(source), 0)]
    for source in (-1, 49_150, 10**20, "03", "x", 3.0, None):
        with pytest.raises(InputError, match=f"--source.* no vertex {source!r}"):
            flows.bfs(graph, source=source, **one)
    text = [("007", "7"), ("7", "a")]
    with pytest.raises(InputError, match="no vertex"):
        flows.bfs(text, source="caf\udce9", **one)
    assert by_vertex(flows.bfs(text, source=7, **one)) == {"007": None, "7": 0, "a": 1}


def test_out_edges_are_built_once_and_kept(one, tmp_path):
    graph = flows.import_graph([[0, 1, 5], [1, 2, 6]], tmp_path / "g.zarr", weight=2, **one)
    assert "out" not in zarr.open_group(graph.path / "snapshots/0")
    assert "out-edges" in str(flows.plan(flows.bfs, graph, source=0, **one))
    first, second = (flows.sssp(graph, source=0, **one) for _ in range(2))
    assert by_vertex(first) == by_vertex(second) == {0: 0, 1: 5, 2: 11}
    assert first.report.units > second.report.units == 1
    assert sorted(zarr.open_group(graph.path / "snapshots/0")["out/weights/0"][:]) == [5, 6]


def test_a_store_that_cannot_be_written_still_serves(one, tmp_path, monkeypatch):
    graph = flows.import_graph([[0, 1], [1, 2]], tmp_path / "g.zarr", **one)
    before, make = sorted(os.listdir(graph.path / "snapshots/0")), os.mkdir

    def read_only(path, *arguments):  # permissions would not stop root
        if str(path).startswith(f"{graph.path}{os.sep}"):
            raise PermissionError(13, "Permission denied")
        make(path, *arguments)

    monkeypatch.setattr(os, "mkdir", read_only)
    result = flows.bfs(graph, source=0, **one)
    assert by_vertex(result) == {0: 0, 1: 1, 2: 2}
    assert "Permission denied" in result.report.notices[0]
    assert sorted(os.listdir(graph.path / "snapshots/0")) == before


def test_damage_is_found_where_only_groups_are_read(mixed, one, tmp_path):
    copy = mixed[0].save(tmp_path / "g.zarr", **one)
    for chunk in copy.path.glob("snapshots/0/out/weights/*/c/0"):
        chunk.write_bytes(b"?" + chunk.read_bytes()[1:]) if chunk.parts[-3] == "0" else None
    with pytest.raises(StoreError, match="fails its checksum"):
        flows.sssp(copy, source=1999 * 1_000_003 - 5, **within("900KiB", one))


def test_lengths_that_were_not_named_are_not_taken_for_ones(one, tmp_path):
    (roads := tmp_path / "roads.csv").write_text("source,target,name,km\n1,2,a,7.5\n")
    for graph in roads, flows.import_graph(roads, **one):
        with pytest.raises(InputError, match=r"may be in .*'km'.*--weight, or use bfs"):
            flows.sssp(graph, source=1, **one)
    roads.write_text("source,target,name\n1,2,a\n")
    assert flows.sssp(roads, source=1, **one).top(1) == [(2, 1)]
