import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outcore import flows
from outcore.chunked import Graph, InputError, StoreError
from outcore.chunked.stores.graph import in_edges
from tests.support import within

REPEATED = [[0, 1], [0, 2], [0, 1], [1, 0], [2, 0]]
CHAIN = np.array([400, 740, 1029]) / 2169


def ranks_of(result):
    return dict(result.to_numpy().tolist())


def networkx_ranks(edges, kind=nx.DiGraph, damping=0.85):
    graph = kind(edges.tolist())
    return nx.pagerank(graph, damping, tol=1e-13 / len(graph), max_iter=1000)


@pytest.mark.parametrize(
    ("edges", "keywords", "expected"),
    [
        ([[0, 1]], {}, [20 / 57, 37 / 57]),
        (REPEATED, {}, [18 / 37, 19 / 74, 19 / 74]),
        (REPEATED, {"duplicates": "keep"}, [18 / 37, 241 / 740, 139 / 740]),
        ([[0, 0], [0, 1], [1, 0]], {}, [37 / 57, 20 / 57]),
        ([[0, 0], [0, 1]], {"undirected": True}, [37 / 57, 20 / 57]),
        ([[0, 0], [0, 1]], {"undirected": True, "duplicates": "keep"}, [37 / 57, 20 / 57]),
        ([[10, 500], [500, 70000]], {}, CHAIN),
        ([[-1, 2147483648], [2147483648, 6442450944]], {}, CHAIN),
        ([[3, 3]], {}, [1]),
        ([[0, 1], [1, 2]], {"personalize": {1: 1}}, [0, 20 / 37, 17 / 37]),
        ([[0, 1], [1, 2]], {"personalize": "1", "damping": 0}, [0, 1, 0]),
        ([[0, 1], [1, 0]], {"vertices": [0, 1, 2]}, [20 / 43, 20 / 43, 3 / 43]),
        ([[0, 1, 7], [1, 0, 0]], {"weight": 2}, [20 / 57, 37 / 57]),
        ([[0, 1, -7], [1, 0, 0]], {"weight": 2, "weighted": False}, [0.5, 0.5]),
    ],
)
def test_cases_that_others_get_wrong(edges, keywords, expected, one):
    rows = flows.pagerank(edges, **keywords, **one).to_numpy()
    assert rows["vertex"].tolist() == keywords.get(
        "vertices", sorted({id for e in edges for id in e[:2]})
    )
    np.testing.assert_allclose(rows["pagerank"], expected, atol=1e-8)


def test_the_tolerance_does_not_grow_with_the_graph(one):
    ids = np.arange(2_100_000).reshape(-1, 3)
    result = flows.pagerank(np.r_[ids[:, :2], ids[:, 1:]], tol=1e-6, **one)
    expected = np.tile(CHAIN, 700_000) / 700_000
    np.testing.assert_allclose(result.to_numpy()["pagerank"], expected, rtol=1e-5)


@settings(max_examples=12)
@given(st.integers(2, 3000), st.integers(1, 30_000), st.booleans(), st.sampled_from([0, 0.5, 0.85]))
def test_random_graphs_match_networkx(one, vertices, rows, undirected, damping):
    edges = (vertices * np.random.default_rng(rows).random((rows, 2)) ** 3).astype(int)
    result = flows.pagerank(edges, damping=damping, tol=1e-13, undirected=undirected, **one)
    expected = networkx_ranks(edges, nx.Graph if undirected else nx.DiGraph, damping)
    assert ranks_of(result) == pytest.approx(expected, rel=1e-8)


@pytest.fixture(scope="module")
def web(device):
    """Much larger than its vertex vectors, with a hub that spans partitions and workers."""
    random = np.random.default_rng(0)
    rows = 1_500_000 if device == "gpu" else 600_000
    edges = (6000 * random.random((rows, 2)) ** 1.5).astype(int)
    edges[::2, 1] = 17
    edges = edges[edges[:, 0] % 10 != 0]  # some vertices have no edge out
    graph = flows.import_graph(edges, duplicates="keep", device="cpu", memory="4MiB")
    partitions = in_edges(Graph.open(graph)).partitions
    assert sum(each.target_start == 0 for each in partitions) > 3  # the hub comes first
    pairs, counts = np.unique(edges @ [6000, 1], return_counts=True)
    reference = nx.DiGraph()
    reference.add_weighted_edges_from(np.c_[pairs // 6000, pairs % 6000, counts].tolist())
    return graph, nx.pagerank(reference, tol=1e-17, max_iter=1000)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-7), ("float32", 2e-5)])
@pytest.mark.parametrize("budget", ["1MiB", "64MiB"])
def test_no_budget_or_worker_count_changes_it(web, budget, dtype, tolerance, anywhere):
    options = within(budget, anywhere)
    if "gpu_memory" in options:
        options["memory"] = "2MiB"  # for the rings, and the vectors that the workers exchange
    result = flows.pagerank(web[0], dtype=dtype, **options)
    assert ranks_of(result) == pytest.approx(web[1], rel=tolerance)
    assert result.to_numpy()["pagerank"].dtype == dtype
    assert result.facts["converged"]
    assert (result.report.facts["streamed"] > 0) == (budget == "1MiB")


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_all_three_tiers_at_once(web):
    options = {"device": "gpu", "gpu_memory": "1MiB", "memory": "2MiB"}
    plan = flows.plan(flows.pagerank, web[0], **options)
    assert plan.read_bytes > 0 and plan._stages[0].buffers.kept.pinned > 0
    result = flows.pagerank(web[0], **options)
    assert result.report.facts["streamed"] < 1
    assert ranks_of(result) == pytest.approx(web[1], rel=1e-7)


@pytest.fixture(scope="module")
def restarts(mixed):
    """Restart sets, and NetworkX's ranks for each."""
    ids = list(mixed[1])
    sets = {"one": ids[3], "some": ids[5:60], "weighed": {ids[0]: 3, ids[-1]: 0.5, ids[1]: 0}}
    odds = [{ids[3]: 1}, dict.fromkeys(ids[5:60], 1), sets["weighed"]]
    return sets, [nx.pagerank(mixed[1], 0.85, each, tol=1e-16, max_iter=500) for each in odds]


@pytest.fixture(scope="module")
def mixed_ranks(mixed):
    return nx.pagerank(mixed[1], tol=1e-16, max_iter=500)


def test_weights_and_restart_sets_match_networkx(mixed, restarts, layout):
    table = flows.pagerank(mixed[0], restart_sets=restarts[0], tol=1e-11, **layout).to_pandas()
    for name, expected in zip(*restarts, strict=True):
        assert dict(zip(table["vertex"], table[name], strict=True)) == pytest.approx(
            expected, abs=1e-10
        )


def test_a_warm_start_saves_iterations_and_changes_nothing(mixed, mixed_ranks, layout):
    graph = mixed[0]
    rough = flows.pagerank(graph, tol=1e-6, **layout)
    cold, warm = (flows.pagerank(graph, start=start, **layout) for start in (None, rough))
    assert rough.facts["iterations"] + warm.facts["iterations"] <= cold.facts["iterations"] + 1
    assert ranks_of(warm) == pytest.approx(mixed_ranks, abs=1e-8)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npy"])
def test_a_start_is_joined_on_the_ids(suffix, one, tmp_path):
    earlier = flows.pagerank([[5, 9], [9, 70]], tmp_path / f"r{suffix}", **one)
    start = np.array([1 / 3, *CHAIN[:2]])  # 1 is new, and 70 has gone
    start /= start.sum()
    result = flows.pagerank([[1, 5], [5, 9], [9, 1]], start=earlier, iterations=1, **one)
    np.testing.assert_allclose(result.to_numpy()["pagerank"], 0.05 + 0.85 * np.roll(start, 1))
    with pytest.raises(InputError, match="none of the ids"):
        flows.pagerank([[1, 2]], start=earlier, **one)
    with pytest.raises(InputError, match="with the columns"):
        flows.pagerank([[1, 2]], start=flows.degrees([[1, 2]], **one), **one)


@pytest.mark.parametrize("ids", ["int64", "int32"])  # joined on the device, and on the host
def test_a_start_may_be_in_any_order_and_must_hold_ranks(ids, one):
    graph = flows.import_graph([[1, 5], [5, 9]], **one)
    graph = flows.update(graph, insert=[[9, 3], [3, 1]], compact_at=9, **one)

    def step(vertices, ranks):
        start = pa.table(
            {"vertex": np.array(vertices, ids), "pagerank": np.array(ranks, "float32")}
        )
        return flows.pagerank(graph, start=start, iterations=1, **one).to_numpy()["pagerank"]

    # 5 has no rank, so it begins with a quarter. Each vertex gets that of the one before it.
    before = np.array([0.5, 2, 0.25, 0.25]) / 3
    np.testing.assert_allclose(step([9, 7, 3, 1], [2, 8, 0.5, 0.25]), 0.0375 + 0.85 * before)
    with pytest.raises(InputError, match="lists vertex 3 twice"):
        step([3, 1, 3], [1, 1, 1])
    for ranks in [1, -1, 1, 1], [1, np.inf, 1, 1], [0, 0, 0, 0]:
        with pytest.raises(InputError, match="negative, not finite, or all 0"):
            step([1, 3, 5, 9], ranks)


@pytest.mark.parametrize(
    ("dtype", "sets", "more"), [("float64", 1, 0), ("float32", 1, 8), ("float32", 3, 0)]
)
def test_a_start_is_joined_in_the_room_of_the_vectors(dtype, sets, more, one):
    vertices = 100_001
    ring = np.random.default_rng(0).permutation(vertices)
    graph = flows.import_graph(np.c_[ring, np.roll(ring, 1)], **one)
    options = {"restart_sets": list(range(sets)), "dtype": dtype, **within("16MiB", one)}
    first, cold = (flows.pagerank(graph, iterations=count, **options) for count in (1, 2))
    warm = flows.pagerank(graph, start=first, iterations=1, **options)
    np.testing.assert_allclose(warm.to_pandas(), cold.to_pandas(), rtol=1e-5)
    planned = "planned_gpu_bytes" if one["device"] == "gpu" else "planned_bytes"
    added = getattr(warm.report, planned) - getattr(cold.report, planned)
    assert added < (more + 4) * vertices


def test_the_residuals_are_kept(one, tmp_path):
    flows.pagerank([[0, 1]], tmp_path / "r.zarr", iterations=3, **one)
    residuals = flows.open(tmp_path / "r.zarr").facts["residuals"]
    assert residuals == pytest.approx([0.425, 0.425**2, 0.425**3])


@pytest.mark.parametrize(
    ("edges", "keywords", "message"),
    [
        ([[0, 1, 2], [0, 2, 5], [2, 1, -4]], {}, "from 2 to 1 has the negative weight -4"),
        ([[0, 1, 1e-60]], {"dtype": "float32"}, "weigh 1e-60 in all"),
        ([[0, 1, 1]], {"personalize": [1, 7]}, "--personalize.* no vertex 7"),
        ([[0, 1, 1]], {"personalize": []}, "at least one vertex"),
        ([[0, 1, 1]], {"personalize": {0: -1}}, "vertex 0 has the weight -1"),
        ([[0, 1, 1]], {"personalize": [[0], [1]]}, "use restart_sets"),
        ([[0, 1, 1]], {"restart_sets": [0, "0"]}, "distinct names"),
        ([[0, 1, 1]], {"restart_sets": ["0,x"]}, "--restart-sets.* no vertex 'x'"),
    ],
)
def test_what_has_no_meaning_is_named(edges, keywords, message, one):
    with pytest.raises(InputError, match=message):
        flows.pagerank(edges, weight=2, **keywords, **one)


def test_fixed_iterations_and_a_run_that_does_not_converge(one):
    edges = [[0, 1], [1, 2]]
    fixed = flows.pagerank(edges, iterations=200, **one)
    assert (fixed.facts["iterations"], fixed.report.notices) == (200, ())
    short = flows.pagerank(edges, max_iterations=2, **one)
    assert (short.facts["iterations"], short.facts["converged"]) == (2, False)
    assert "did not converge" in short.report.notices[0]


def test_top_breaks_ties_by_id(one):
    result = flows.pagerank([[9, 5], [8, 5], [7, 5]], **one)
    assert [vertex for vertex, _ in result.top(3)] == [5, 7, 8]
    assert (len(result.top(99)), result.top(0)) == (4, [])


def test_a_damaged_partition_is_named(anywhere, web, tmp_path):
    copy = web[0].save(tmp_path / "g.zarr", device="cpu")
    edges = in_edges(Graph.open(copy))
    edges.packed_of(edges.partitions[-1]).chunk_path((0, 0)).unlink()
    with pytest.raises(StoreError, match="is missing"):
        flows.pagerank(copy, tmp_path / "out.csv", **anywhere)
    assert [path.name for path in tmp_path.iterdir()] == ["g.zarr"]


@pytest.mark.parametrize(
    "keywords",
    [
        {"damping": 1},
        {"damping": np.nan},
        {"tol": 0},
        {"iterations": 0},
        {"undirected": True},
        {"weight": 2},
        {"duplicates": "merge"},
    ],
)
def test_options_that_make_no_sense(keywords):
    graph = flows.import_graph(REPEATED, duplicates="keep", device="cpu")
    with pytest.raises(InputError):
        flows.pagerank(graph, **keywords)


@pytest.mark.parametrize(
    ("file", "vertices", "published"),
    [
        ("wiki-Vote.txt", 7115, {4037: 0.0046071735, 15: 0.0036798641, 6634: 0.0035868523}),
        ("ca-GrQc.txt", 5242, {14265: 0.0014427588}),
        ("soc-sign-bitcoinalpha.csv.gz", 3783, {1: 0.0169897797}),
    ],
)
def test_snap_graphs(file, vertices, published, shared, anywhere):
    result = flows.pagerank(shared / "snap" / file, tol=1e-11, **within("2MiB", anywhere))
    assert len(result) == vertices
    assert dict(result.top(len(published))) == pytest.approx(published, abs=1e-10)


def test_every_way_to_name_a_restart_set(one):
    def ranks(personalize):
        return ranks_of(flows.pagerank([[4, 5], [1, 2]], personalize=personalize, damping=0, **one))

    assert ranks(pd.Series({4: 1, 5: 3})) == {1: 0, 2: 0, 4: 0.25, 5: 0.75}
    assert ranks([1, "1", 5]) == ranks("1, 5") == {1: 0.5, 2: 0, 4: 0, 5: 0.5}
    named = flows.pagerank([[1, 2]], restart_sets={"component": 1}, damping=0, **one)
    assert named.top(1) == [(1, 1)]


def test_ids_that_csv_escapes_come_back(one, tmp_path):
    edges = [("@a", "-b"), ("-b", "'=c"), ("'=c", "'d")]
    first = flows.pagerank(edges, tmp_path / "r.csv", **one)
    assert "--raw-text" in first.report.notices[0]
    assert [id for id, _ in first.top()] == ["'d", "'=c", "-b", "@a"]
    for start in (first, dict(first.top())):
        assert flows.pagerank(edges, start=start, **one).facts["iterations"] == 1


def test_a_result_takes_neither_the_place_nor_the_permissions_of_its_graph(one, tmp_path):
    graph = flows.import_graph([("a", "b")], tmp_path / "g.zarr", **one)
    with pytest.raises(InputError, match="would replace the graph"):
        flows.pagerank(graph, graph.path, overwrite=True, **one)
    with pytest.raises(InputError, match="was read without weights"):
        flows.pagerank(graph, weighted=True, **one)
    (graph.path / "snapshots/0/labels/vertex/zarr.json").chmod(0o444)
    result = flows.pagerank(graph, **one)
    assert all(path.stat().st_mode & 0o200 for path in result.path.rglob("*"))
