"""Tables by vertex that go with a graph: attributes, and seeds."""

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore import flows
from outcore.chunked import InputError
from outcore.flows.spec import spec_of
from tests.support import by_vertex, within

EDGES = [(1, 2), (2, 3), (3, 1), (3, 4)]


@pytest.fixture(scope="module")
def graph(one):
    return flows.import_graph(EDGES, **one)


def test_every_flow_with_a_row_for_each_vertex_takes_attributes():
    for function in (getattr(flows, name) for name in flows.__all__):
        result = spec_of(function).result if hasattr(function, "spec") else None
        if isinstance(result, type) and issubclass(result, flows.VertexResult):
            assert "attributes" in spec_of(function).flags, function
    assert "attributes" not in spec_of(flows.import_graph).flags


@pytest.mark.parametrize("name", [int, "v{}".format])
def test_attributes_larger_than_the_budget(name, one, tmp_path):
    ids = [name(n) for n in np.random.default_rng(0).permutation(1500).tolist()]
    table = pa.table(
        {
            "id": [*ids[100:], None],
            "note": [None if n % 9 == 0 else "x" * (30_000 if n == 5 else n) for n in range(1401)],
            "tags": [[n] * (n % 3) for n in range(1401)],
            "kind": pa.array(["a", "b", "c"] * 467).dictionary_encode(),
        }
    )
    pq.write_table(table, tmp_path / "a.parquet", 100, data_page_size=4096)
    graph = flows.import_graph(list(zip(ids[:600], ids[600:1200], strict=True)), **one)
    found = flows.degrees(
        graph, attributes=tmp_path / "a.parquet", **within("2MiB", one)
    ).to_arrow()
    rows = {row.pop("id"): row for row in table.to_pylist()}
    nothing = dict.fromkeys(table.schema.names[1:])
    assert found["vertex"].to_pylist() == sorted(ids[:1200])
    expected = [rows.get(id, nothing) for id in sorted(ids[:1200])]
    assert found.select(list(nothing)).to_pylist() == expected
    assert pa.types.is_dictionary(found["kind"].type)


def test_cells_of_text_come_along_as_written(graph, one, tmp_path):
    (tmp_path / "a.csv").write_text("user,zip,price\n3,01234,1.50\n9,1,1\n1,99999,2.00\n")
    flows.bfs(graph, tmp_path / "o.csv", source=1, attributes=tmp_path / "a.csv", **one)
    found = pd.read_csv(tmp_path / "o.csv", dtype=str, keep_default_na=False)
    assert found[["zip", "price"]].to_numpy().tolist() == [
        ["99999", "2.00"],
        ["", ""],
        ["01234", "1.50"],
        ["", ""],
    ]


def test_a_frame_is_joined_by_its_index_if_that_is_named(graph, one):
    frame = pd.DataFrame({"id": [9, 4, 2], "age": [1, 2, 3]}).iloc[[2, 0, 1]]
    for attributes in frame, frame.set_index("id"):
        found = flows.components(graph, attributes=attributes, **one)
        assert found.to_arrow().to_pydict()["age"] == [None, 3, None, 2]
    assert (found.top(1), found.top(1, "age")) == ([(1, 4)], [(2, 3)])


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("attributes", "id,name\n1,a\n1,b\n", "lists vertex 1 twice"),
        ("attributes", "id,pagerank\n1,2\n", "column 'pagerank', and so has the result"),
        ("attributes", "name,id\nann,1\n", "the id 'ann', and this graph's ids are integers"),
        ("attributes", "id,name\n8,a\n", "none of the ids"),
        ("attributes", ",age,score\n1,2,3\n4,1,5\n", "could be its row labels, .* or 'age'"),
        ("attributes", "id\n1\n", "no column beside its ids"),
        ("personalize", "1\n8\n", "'8', which is no vertex"),
        ("personalize", "id,w\n1,1\n1,2\n", "lists a vertex twice"),
        ("personalize", "id,w\n1,-1\n", "weights of 0 or more"),
        ("personalize", "id,w\n1,\n2,1\n", "empty cell in 'w'"),
        ("personalize", "id,name\n1,ann\n", "in 'name' that is not a plain number"),
        ("personalize", "id,w,x\n1,2,3\n", "at most one more, of weights"),
    ],
)
def test_tables_that_will_not_do(option, text, message, graph, one, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        flows.pagerank(graph, **{option: tmp_path / "t.csv"}, **one)


@pytest.mark.parametrize(
    ("text", "weights"), [("4\n1\n4\n", {1: 1, 4: 1}), ("id,weight\n4,0.5\n1,2\n", {1: 2, 4: 0.5})]
)
def test_seeds_in_a_file(text, weights, graph, one, tmp_path):
    (tmp_path / "seeds.csv").write_text(text)
    expected = nx.pagerank(nx.DiGraph(EDGES), personalization=weights, tol=1e-12, max_iter=500)
    found = flows.pagerank(graph, personalize=[str(tmp_path / "seeds.csv")], **one)
    assert by_vertex(found) == pytest.approx(expected)


def test_seeds_may_weigh_decimals(graph, one, tmp_path):
    weights = pa.array(["0.25", "1.50"]).cast(pa.decimal128(3, 2))
    pq.write_table(pa.table({"id": [1, 4], "w": weights}), path := tmp_path / "seeds.parquet")
    for seeds in path, pq.read_table(path).to_pandas().set_index("id")["w"]:
        ranks = by_vertex(flows.pagerank(graph, personalize=seeds, damping=0, **one))
        assert (ranks[1], ranks[4]) == pytest.approx((1 / 7, 6 / 7))


def test_seeds_may_be_an_arrow_column(graph, one):
    found = flows.pagerank(graph, personalize=pa.chunked_array([[4]]), damping=0, **one)
    assert found.top(1) == [(4, 1)]


def test_an_id_that_names_a_file_is_the_id(one, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("b.txt\n")
    found = flows.pagerank([("a.txt", "b.txt")], personalize="a.txt", damping=0, **one)
    assert found.top(1) == [("a.txt", 1)]


def test_a_batch_step_runs_again_when_its_seeds_change(graph, one, tmp_path):
    step = f'run = "pagerank"\ninput = "{graph.path}"\nout = "r.csv"\npersonalize = "seeds.csv"'
    (tmp_path / "flow.toml").write_text(f"[steps.rank]\n{step}\ndamping = 0.0\n")
    for seeds, top in ("2\n", 2), ("4\n4\n", 4):
        (tmp_path / "seeds.csv").write_text(seeds)
        flows.run(tmp_path / "flow.toml", **one)
        assert pd.read_csv(tmp_path / "r.csv", index_col=0)["pagerank"][top] == 1
