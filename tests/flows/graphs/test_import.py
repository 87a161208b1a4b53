import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from outcore import flows
from outcore.chunked import BudgetError, Graph, InputError
from outcore.flows.graphs._census import Census
from tests.support import plain_zarr, within

IDS = {
    "dense": lambda random, count: np.arange(count) - 5,
    "anywhere": lambda random, count: np.r_[
        -(2**63), 2**63 - 1, random.integers(-(2**63), 2**63, count)
    ],
    "two clumps": lambda random, count: np.r_[np.arange(count), 2**60 + 3 * np.arange(count)],
}


def edge_list(graph):
    return sorted(map(tuple, graph.to_numpy().tolist()))


@settings(max_examples=25)
@given(
    st.sampled_from(list(IDS)),
    st.sampled_from([1, 30, 8000]),
    st.sampled_from([1, 700, 150_001]),
    st.booleans(),
    st.sampled_from(["merge", "keep"]),
    st.sampled_from(["2MiB", "64MiB"]),
    st.integers(1, 3),
)
def test_the_edges_come_back(three, kind, vertices, rows, undirected, duplicates, budget, workers):
    random = np.random.default_rng(rows)
    ids = IDS[kind](random, vertices)
    edges = ids[(len(ids) * random.random((rows, 2)) ** 2).astype(int)]
    options = within(budget, three) | {"workers": workers}
    graph = flows.import_graph(edges, undirected=undirected, duplicates=duplicates, **options)
    expected = list(map(tuple, (np.sort(edges) if undirected else edges).tolist()))
    assert edge_list(graph) == sorted(set(expected) if duplicates == "merge" else expected)
    assert (graph.vertices, graph.edges) == (len(np.unique(edges)), len(edge_list(graph)))


def test_the_store_is_as_documented_whatever_the_budget(one, three, tmp_path):
    edges = (3000 * np.random.default_rng(0).random((300_000, 2)) ** 4).astype("int32")
    path = plain_zarr(tmp_path / "e", edges, (7001, 1))
    ids, counts = np.unique(edges, return_counts=True)
    busiest = ids[np.argsort(-counts, kind="stable")]
    distinct = np.unique(edges, axis=0)
    for options in (one, within("2MiB", three)):
        graph = flows.import_graph(path, **options)
        store = zarr.open_group(graph.path, mode="r")
        np.testing.assert_array_equal(store["ids"][:], ids)
        np.testing.assert_array_equal(busiest[store["numbers"][:]], ids)
        degrees = np.bincount(distinct[:, 0], minlength=3000)[busiest]
        np.testing.assert_array_equal(store["out_degrees"][:], degrees)
        sizes = store["in/partitions"][:, 1]
        assert len(set(sizes[:-1])) == 1
        assert sizes.sum() == len(distinct)
        assert store["in/0"].shape == (store["in/partitions"][0, 3],)


def test_a_hub_spans_partitions(one):
    edges = np.stack([np.arange(200_000), np.zeros(200_000, int)], axis=1)
    graph = flows.import_graph(edges, **one)
    partitions = Graph.open(graph)._partitions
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
        (np.array([[1, 2**63]], "uint64"), "id 9223372036854775808"),
        ("a,b\n", "no edges"),
        ("007,7\n", "must be plainly written integers"),
        ("1,2\n3,\n", "edge 2 has no id"),
        ("1,2\n3,4.5\n", "line 2: '4.5'.*integer"),
        ("from,to\nann,bob\n", "must be plainly written integers"),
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


def test_a_full_census_refuses_every_thread():
    census = Census(100, "edges", 1000)
    for start in (0, 1000, 2000):
        with pytest.raises(BudgetError):
            census.add_sorted(np.arange(start, start + 1000), 0)


def test_columns_that_look_mistaken_get_a_notice(one, tmp_path):
    (tmp_path / "e.csv").write_text("id,source,target\n1,2,3\n")
    assert "'id' to 'source'" in flows.import_graph(tmp_path / "e.csv", **one).report.notices[0]
    (tmp_path / "e.csv").write_text("0,1\n5,6\n")
    assert "--header" in flows.import_graph(tmp_path / "e.csv", **one).report.notices[0]
    assert edge_list(flows.import_graph(tmp_path / "e.csv", header=True, **one)) == [(5, 6)]
