import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import example, given, settings
from hypothesis import strategies as st

from outcore import flows
from outcore.chunked import BudgetError, Graph, InputError
from outcore.chunked.stores.graph import in_edges
from tests.support import plain_zarr, sized, within

IDS = {
    "dense": lambda random, count: np.arange(count) - 5,
    "anywhere": lambda random, count: np.r_[
        -(2**63), 2**63 - 1, random.integers(-(2**63), 2**63, count)
    ],
    "two clumps": lambda random, count: np.r_[np.arange(count), 2**60 + 3 * np.arange(count)],
}


def edge_list(graph):
    return sorted(map(tuple, graph.to_numpy().tolist()))


MANY = None  # enough rows for several partitions


@settings(max_examples=16)
@example("anywhere", 8000, MANY, True, "merge", "2MiB", 3)
@example("two clumps", 8000, MANY, False, "keep", "2MiB", 1)
@given(
    st.sampled_from(list(IDS)),
    st.sampled_from([1, 30, 8000]),
    st.sampled_from([1, 700, MANY]),
    st.booleans(),
    st.sampled_from(["merge", "keep"]),
    st.sampled_from(["2MiB", "64MiB"]),
    st.integers(1, 3),
)
def test_the_edges_come_back(three, kind, vertices, rows, undirected, duplicates, budget, workers):
    rows = rows or sized(three, 60_001, 150_001)
    random = np.random.default_rng(rows)
    ids = IDS[kind](random, vertices)
    edges = ids[(len(ids) * random.random((rows, 2)) ** 2).astype(int)]
    options = within(budget, three) | {"workers": workers}
    graph = flows.import_graph(edges, undirected=undirected, duplicates=duplicates, **options)
    expected = list(map(tuple, (np.sort(edges) if undirected else edges).tolist()))
    expected = sorted(set(expected) if duplicates == "merge" else expected)
    assert edge_list(graph) == expected
    assert (graph.vertices, graph.edges) == (len(np.unique(edges)), len(expected))
    if budget == "2MiB" and graph.edges > 50_000:
        assert len(in_edges(Graph.open(graph)).partitions) > 1


def test_the_store_is_as_documented_whatever_the_budget(one, three, tmp_path):
    edges = (3000 * np.random.default_rng(0).random((300_000, 2)) ** 4).astype("int32")
    path = plain_zarr(tmp_path / "e", edges, (7001, 1))
    ids, counts = np.unique(edges, return_counts=True)
    busiest = ids[np.argsort(-counts, kind="stable")]
    distinct = np.unique(edges, axis=0)
    for options in (one, within("2MiB", three)):
        graph = flows.import_graph(path, **options)
        store = zarr.open_group(graph.path / "snapshots/0", mode="r")
        np.testing.assert_array_equal(store["ids"][:], ids)
        np.testing.assert_array_equal(busiest[store["numbers"][:]], ids)
        degrees = np.bincount(distinct[:, 0], minlength=3000)[busiest]
        np.testing.assert_array_equal(store["out_degrees"][:], degrees)
        degrees = np.bincount(distinct[:, 1], minlength=3000)[busiest]
        np.testing.assert_array_equal(store["in_degrees"][:], degrees)
        assert store["in/partitions"][:, 1].sum() == len(distinct)
        assert store["in/0"].shape == (store["in/partitions"][0, 3],)


def test_a_hub_spans_partitions(one):
    edges = np.stack([np.arange(200_000), np.zeros(200_000, int)], axis=1)
    graph = flows.import_graph(edges, **one)
    partitions = in_edges(Graph.open(graph)).partitions
    assert len(partitions) > 2
    assert {(each.target_start, each.target_stop) for each in partitions} == {(0, 1)}


def test_ids_never_pass_through_a_float(one, tmp_path):
    (tmp_path / "e.csv").write_text("9007199254740992,9007199254740993,0.5\n")
    assert edge_list(flows.import_graph(tmp_path / "e.csv", **one)) == [(2**53, 2**53 + 1)]


def test_symmetrising_loses_no_edge(one):
    assert flows.import_graph([[5, 6], [6, 7], [7, 5]], undirected=True, **one).edges == 3


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_columns_by_default_and_by_name(suffix, one, tmp_path):
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4], "note": ["x", "y"], "c": [5, 6]}, [9, 7])
    path = tmp_path / f"e{suffix}"
    frame.to_csv(path) if suffix == ".csv" else frame.to_parquet(path)
    assert edge_list(flows.import_graph(path, **one)) == [(1, 3), (2, 4)]
    named = flows.import_graph(path, source_column="c", target_column="a", **one)
    assert edge_list(named) == [(5, 1), (6, 2)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((4, 2)), "must be integers"),
        (np.zeros((2, 9), int), r"shape \(2, 9\)"),
        (np.zeros(4, int), "two columns"),
        (np.zeros((0, 2), int), "no edges"),
        ("source,target\n", "no edges"),
        ("1,2\n3,\n", "edge 2 has no id"),
        ("1,2\n\n3,4.0\n", "the id '4.0'.*float"),
        ("1,2\n1e+05,4\n", "the id '1e\\+05'"),
        ("from,to\nann,\n", "edge 1 has no id"),
        ([["a", "b"], [1, "c"]], "mixes text and numbers"),
    ],
)
def test_what_is_not_an_edge_list(data, message, one, tmp_path):
    if isinstance(data, str):
        (tmp_path / "e.csv").write_text(data)
        data = tmp_path / "e.csv"
    with pytest.raises(InputError, match=message):
        flows.import_graph(data, tmp_path / "g.zarr", **one)
    assert list(tmp_path.glob("g*")) == []


def test_more_vertices_than_the_memory_holds(one, tmp_path):
    edges = np.arange(400_000).reshape(-1, 2)
    with pytest.raises(BudgetError, match="Raise --memory: allow 40 bytes for each vertex"):
        flows.import_graph(edges, tmp_path / "g.zarr", **within("2MiB", one))
    assert list(tmp_path.iterdir()) == []
    assert flows.import_graph(edges, **within(40 * 400_000, one)).vertices == 400_000


@settings(max_examples=8)
@example(MANY, True, 0.1, "2MiB", 3)
@given(
    st.sampled_from([1, 700, MANY]),
    st.booleans(),
    st.sampled_from([1, 0.1]),
    st.sampled_from(["2MiB", "64MiB"]),
    st.integers(1, 3),
)
def test_weights_stay_with_their_edges(three, rows, undirected, unit, budget, workers):
    rows = rows or sized(three, 40_001, 90_001)
    random = np.random.default_rng(rows)
    edges = np.c_[random.integers(0, 300, (rows, 2)), unit * random.integers(-9, 9, rows)]
    options = within(budget, three) | {"workers": workers}
    graph = flows.import_graph(edges, weight=2, undirected=undirected, **options)
    assert (graph.weighted, graph.undirected) == (True, undirected)
    edges[:, :2] = np.sort(edges[:, :2]) if undirected else edges[:, :2]
    assert edge_list(graph) == sorted(map(tuple, edges.tolist()))
    assert len(in_edges(Graph.open(graph)).partitions) > 1 or rows <= 700 or budget != "2MiB"
    exact = (edges[:, 2].astype("float32") == edges[:, 2]).all()
    assert zarr.open_group(graph.path / "snapshots/0")["in/weights/0"].dtype == (
        "float32" if exact else "float64"
    )


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        ("1,2,0.5\n3,4,nan\n", {}, "edge 2 has no weight in column '2'|edge 2, from 3 to 4.*NaN"),
        ("1,2,0.5\n3,4,\n", {}, "edge 2 has no weight in column '2'"),
        (
            "s,t,2\na,b,1\nb,c,inf\n",
            {"header": True},
            "edge 2, from 'b' to 'c', has the weight inf",
        ),
        ("1,2,0.5\n3,4,heavy\n", {}, "line 2: 'heavy' in column '2' is not a number"),
        ("1,2,0.5\n", {"duplicates": "merge"}, "would lose weights"),
        ("1,2,0.5\n", {"source_column": 2}, "beside its weights"),
        ("1,2\n", {}, "--weight.* no column '2'"),
    ],
)
def test_weights_that_will_not_do(text, keywords, message, one, tmp_path):
    (tmp_path / "e.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        flows.import_graph(tmp_path / "e.csv", weight=2, **keywords, **one)


def test_floats_are_ids_only_where_they_are_exact(one):
    for id in (0.5, 2.0**53, np.nan):
        with pytest.raises(InputError, match="must be whole numbers below"):
            flows.import_graph(np.array([[1, id, 1]]), weight=2, **one)
    with pytest.raises(InputError, match="from 1 to 2, has the weight NaN"):
        flows.import_graph([[1, 2, np.nan]], weight=2, **one)


def text_edges(graph):
    return sorted(zip(*graph.to_arrow().to_pydict().values(), strict=True))


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("007,7\n7,NA\n", [("007", "7"), ("7", "NA")]),
        ("1,2\n2,0x1\n", [("1", "2"), ("2", "0x1")]),
        ("1,2\n-0,0\n", [("-0", "0"), ("1", "2")]),
        ("1,2\n+1,9223372036854775808\n", [("+1", "9223372036854775808"), ("1", "2")]),
        ("5, 0\n -3 ,5\n", [(-3, 5), (5, 0)]),
        ("From,To\nann, bob\n", [("ann", "bob")]),
        ("ann\tbob\nbob\tçé\n", [("ann", "bob"), ("bob", "çé")]),
        ('source,target\n"a,b",1\n', [("a,b", "1")]),
        ('source, target\n"a", "b"\n"b", "a"\n', [("a", "b"), ("b", "a")]),
        ("New York\tRome\nRome\tSan Jose\n", [("New York", "Rome"), ("Rome", "San Jose")]),
        ("root,1\n1,2\n", [("1", "2"), ("root", "1")]),
        ("from,to\n7.0,a\n7,b\n", [("7", "b"), ("7.0", "a")]),
    ],
)
def test_ids_in_text_come_back_as_written(text, edges, one, tmp_path):
    (tmp_path / "e.csv").write_text(text, "utf-8")
    assert text_edges(flows.import_graph(tmp_path / "e.csv", **one)) == edges


def test_a_word_far_down_makes_all_ids_text(anywhere, tmp_path):
    edges = [(str(n), str(n * 7 % 5000)) for n in range(1, 30_000)] + [("5", "007")]
    (tmp_path / "e.csv").write_text("".join(f"{a},{b}\n" for a, b in edges))
    graph = flows.import_graph(tmp_path / "e.csv", **within("4MiB", anywhere))
    assert text_edges(graph) == sorted(edges)
    assert "'007'" in graph.report.notices[0]
    with pytest.raises(BudgetError, match="vertices that fit"):
        flows.import_graph(tmp_path / "e.csv", **within("900KiB", anywhere))


def test_a_first_row_of_text_is_never_lost_in_silence(one, tmp_path):
    path = tmp_path / "e.csv"
    path.write_text("word,parent\n" + "cy,dan\n" * 200)
    assert flows.import_graph(path, **one).edges == 1
    path.write_text("word,parent\n" + "cy,dan\n" * 200 + "cy,word\n")
    with pytest.raises(InputError, match="could be column names or an edge"):
        flows.import_graph(path, **one)


def test_text_ids_in_parquet_and_in_lists(one, tmp_path):
    frame = pd.DataFrame({"a": pd.Categorical(["1", " "]), "b": [2, 1], "w": [3, 4]})
    frame.to_parquet(tmp_path / "e.parquet")
    expected = [(" ", "1", 4), ("1", "2", 3)]
    assert text_edges(flows.import_graph(tmp_path / "e.parquet", weight="w", **one)) == expected
    assert text_edges(flows.import_graph(expected, weight=2, **one)) == expected


@pytest.mark.parametrize(
    ("vertices", "expected"),
    [
        ([2, 9], [1, 2, 9]),
        (range(3), [0, 1, 2]),
        ([], [1, 2]),
        ("9\n0\n9\n", [0, 1, 2, 9]),
        ("id,colour\n9,red\n", [1, 2, 9]),
        ("ann\nbob\n", ["1", "2", "ann", "bob"]),
        ("Name\nann\n", ["1", "2", "ann"]),
        ("user_id\nann\n", ["1", "2", "ann"]),
    ],
)
def test_vertices_with_no_edge(vertices, expected, one, tmp_path):
    if isinstance(vertices, str):
        (tmp_path / "v.csv").write_text(vertices)
        vertices = tmp_path / "v.csv"
    result = flows.degrees(np.array([[1, 2]], "uint32"), vertices=vertices, **one)
    assert result.to_arrow()["vertex"].to_pylist() == expected


def test_a_graph_may_have_no_edges_at_all(one):
    graph = flows.import_graph(np.zeros((0, 3), int), weight=2, vertices=[4, 5], **one)
    assert flows.pagerank(graph, **one).top() == [(4, 0.5), (5, 0.5)]
    assert flows.components(graph, **one).facts["components"] == 2
    assert flows.sssp(graph, source=5, **one).top() == [(5, 0)]
    assert flows.diameter(graph, **one).facts["effective_diameter"] == 0


def test_ends_in_a_pandas_index_must_be_named(one, tmp_path):
    frame = pd.DataFrame({"s": [1], "t": [2], "n": [3], "m": [4]}).set_index(["s", "t"])
    frame.to_parquet(path := tmp_path / "e.parquet")
    with pytest.raises(InputError, match="the index 's', 't'"):
        flows.import_graph(path, **one)
    assert edge_list(flows.import_graph(path, source_column="s", target_column="t", **one)) == [
        (1, 2)
    ]


def test_text_vertices_may_have_spaces(one, tmp_path):
    (tmp_path / "v.txt").write_text("New York\nLos Angeles\n")
    result = flows.degrees([("a", "b")], vertices=tmp_path / "v.txt", **one)
    assert result.to_arrow()["vertex"].to_pylist() == ["Los Angeles", "New York", "a", "b"]
    with pytest.raises(InputError, match=r"the id 1\.5"):
        flows.degrees(np.array([[1.5, 2, 1]]), weight=2, vertices=["a"], **one)


def test_long_ids_leave_in_batches_of_the_size_asked(one):
    ids = [f"{n:0500}" for n in range(60)]
    graph = flows.import_graph([(a, b) for a in ids for b in ids], **one)
    assert max(batch.nbytes for batch in graph.batches(100_000)) <= 100_000
