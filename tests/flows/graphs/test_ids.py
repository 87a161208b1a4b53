"""Ids of every type, and the hash table that numbers them."""

import gzip
import os
import uuid
from decimal import Decimal

import dask.config
import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

from outcore import flows
from outcore.chunked import InputError
from outcore.flows.graphs.build import _coder, _flow
from outcore.flows.graphs.ids import _plan
from tests.support import within

KINDS = {
    "uint64": (pa.uint64(), lambda n: 2**63 - 2 + n, str),
    "binary": (pa.binary(), lambda n: b"\xff\0" * n, bytes.hex),
    "fixed": (pa.binary(2), lambda n: bytes([16, n]), bytes.hex),
    "uuid": (pa.uuid(), lambda n: uuid.UUID(int=(n + 1) << 120), str),
}


def column(values, kind):
    return pa.array([each.bytes if kind == pa.uuid() else each for each in values], kind)


def table_of(edges, kind):
    sources, targets = zip(*edges, strict=True)
    return pa.table({"source": column(sources, kind), "target": column(targets, kind)})


def rows_of(result):
    return sorted(zip(*result.to_arrow().to_pydict().values(), strict=True))


def check_vertices(graph, ends):
    """They are in order, and numbered from the busiest down with ties in that order."""
    ids, counts = np.unique(np.array(ends, object), return_counts=True)
    assert graph.ids().tolist() == ids.tolist()
    numbers = zarr.open_array(graph.path / "snapshots/0/numbers", mode="r")[:]
    np.testing.assert_array_equal(np.argsort(numbers), np.argsort(-counts, kind="stable"))


@pytest.mark.parametrize("bits", [0, 5])
@pytest.mark.parametrize("text", [False, True])
def test_ids_whose_hashes_collide_stay_apart(bits, text, one, monkeypatch):
    monkeypatch.setattr(_plan, "HASH_BITS", bits)
    random = np.random.default_rng(bits)
    ids = random.integers(-(2**63), 2**63, 300).tolist()
    if text:  # many share their first words, or differ only in length
        parts = np.array(["a", "\0", "é", "shared__"], object)
        ids = ["".join(random.choice(parts, n % 7 + 1)) for n in range(300)]
    edges = [(ids[a], ids[b]) for a, b in random.integers(0, 300, (2000, 2))]
    graph = flows.import_graph(edges, duplicates="keep", **one)
    assert rows_of(graph) == sorted(edges)
    check_vertices(graph, edges)


@pytest.mark.parametrize("late", [7, -1, 2**40])
def test_small_ids_and_then_any_other(late, anywhere):
    edges = np.random.default_rng(0).integers(0, 3000, (60_000, 2)) * 2
    edges[50_000, 1] = late
    check_vertices(flows.import_graph(edges, **within("2MiB", anywhere)), edges)


def test_ids_that_outgrow_the_budget(three):
    random = np.random.default_rng(0)
    ids = [f"https://example.com/{n * 7919 % 10007:x}/" + "x" * (n % 2500) for n in range(2500)]
    edges = [(ids[a], ids[b]) for a, b in random.integers(0, len(ids), (1600, 2))]
    options = within("2MiB", three)
    graph = flows.import_graph(table_of(edges, pa.string()), **options)
    assert sum(map(len, graph.ids())) > 2 << 20
    assert rows_of(graph) == sorted(set(edges))
    check_vertices(graph, edges)
    groups = nx.connected_components(nx.Graph(edges))
    expected = sorted((id, least) for group in groups for least in [min(group)] for id in group)
    assert rows_of(flows.components(graph, **options)) == expected


def test_parts_read_side_by_side_keep_their_order(three, tmp_path):
    rows = [(n % 1000 * 10**12, n % 7, n) for n in range(60_000)]
    lines = [f"{source}\t{target}\t{weight}\n" for source, target, weight in rows]

    def save():
        for part in range(6):
            text = "".join(lines[part * 10_000 :][:10_000])
            (tmp_path / f"{part}.tsv.gz").write_bytes(gzip.compress(text.encode(), 1))

    save()
    graph = flows.import_graph(tmp_path / "*.gz", weight=2, **within("24MiB", three))
    stored = list(zip(*graph.to_arrow().to_pydict().values(), strict=True))
    assert sorted(stored, key=lambda row: row[:2]) == sorted(rows)  # repeats are as they came
    lines[54_321] = lines[45_678] = "1\t\t1\n"
    save()
    with pytest.raises(InputError, match="edge 45,679 has no id in column '1'"):
        flows.import_graph(tmp_path / "*.gz", weight=2, **within("24MiB", three))


def test_reading_resumes_from_its_checkpoint(one, tmp_path, monkeypatch):
    if one["device"] == "gpu":
        pytest.skip("its worker is another process")
    edges = [(f"v{n % 500}", f"v{n % 701}") for n in range(5000)]
    pq.write_table(table_of(edges, pa.string()), tmp_path / "e.parquet", 1000)
    code, coded = _coder._Coder._code, []

    def fill_the_disk(*_):
        raise OSError(28, os.strerror(28))

    def fail_once(self, block, *rest):
        coded.append(block.rows)
        if len(coded) == 3:
            fill_the_disk()
        code(self, block, *rest)

    monkeypatch.setattr(_coder._Coder, "_code", fail_once)
    paths, options = (tmp_path / "e.parquet", tmp_path / "g.zarr"), within("1MiB", one)
    with dask.config.set({"outcore.checkpoint": 0}), pytest.raises(Exception, match="space"):
        flows.import_graph(*paths, **options)
    with monkeypatch.context() as late:  # once the codes have been sorted, and removed
        late.setattr(_flow, "finish_base", fill_the_disk)
        with pytest.raises(Exception, match="space"):
            flows.import_graph(*paths, **options)
    graph = flows.import_graph(*paths, **options)
    assert sum(coded) == len(edges) + coded[2]
    assert rows_of(graph) == sorted(edges)
    check_vertices(graph, edges)


@pytest.mark.parametrize("kind", [pa.int32(), pa.int64(), pa.string()], ids=str)
def test_cudf_reads_the_same_edges(kind, one, tmp_path):
    pytest.importorskip("pylibcudf")
    if one["device"] == "cpu":
        pytest.skip("cuDF needs a GPU")
    ends = np.random.default_rng(0).integers(-500, 500, (2, 50_000))
    columns = {"w": np.arange(50_000, dtype="float32"), "target": ends[0], "source": ends[1]}
    table = pa.table(columns).cast(pa.schema({"w": pa.float32(), "target": kind, "source": kind}))
    pq.write_table(table, tmp_path / "e.parquet", 7000)
    options = {"weight": "w", "reader": "cudf", "gpu_memory": "1GiB", **one}
    graph = flows.import_graph(tmp_path / "e.parquet", **options)
    assert rows_of(graph) == sorted(zip(*table.select([2, 1, 0]).to_pydict().values(), strict=True))
    gap = pa.table({"w": [1], "target": [None], "source": [1]}).cast(table.schema)
    pq.write_table(pa.concat_tables([table, gap]), tmp_path / "e.parquet", 7000)
    with pytest.raises(InputError, match="edge 50,001 has no id in column 'target'"):
        flows.import_graph(tmp_path / "e.parquet", **options)


@pytest.mark.parametrize("name", KINDS)
def test_ids_of_other_types(name, one, tmp_path):
    kind, make, spell = KINDS[name]
    a, b, c, d, e = map(make, range(1, 6))
    edges = table_of([(b, a), (b, c), (e, e)], kind).append_column("w", [[1.0, 2.0, -3.0]])
    pq.write_table(edges, tmp_path / "e.parquet")
    graph = flows.import_graph(tmp_path / "e.parquet", tmp_path / "g.zarr", weight="w", **one)
    assert graph.ids().tolist() == [a, b, c, e]
    assert graph.neighbors(b).tolist() == [a, c]
    with pytest.raises(InputError, match=f"from '?{spell(e)}'? to"):
        flows.pagerank(graph, **one)
    found = flows.components(graph, tmp_path / "c.parquet", **one)
    assert rows_of(found) == [(a, a), (b, a), (c, a), (e, e)]
    assert found.top(1) == [(a, 3)]
    assert found.schema.types == 2 * [pa.large_binary() if name == "binary" else kind]

    (tmp_path / "new.csv").write_text(f"source,target,w\n{spell(c)},{spell(d)},4\n")
    gone = table_of([(e, e)], kind)
    graph = flows.update(graph, insert=tmp_path / "new.csv", delete=gone, **one)
    assert rows_of(graph) == [(b, a, 1), (b, c, 2), (c, d, 4)]
    distances = flows.sssp(graph, source=spell(b), **one)
    assert rows_of(distances) == [(a, 1), (b, 0), (c, 2), (d, 6), (e, None)]
    ranks = flows.pagerank(graph, personalize=d, start={d: 1.0}, **one)
    assert ranks.top(1) == [(d, pytest.approx(1))]
    flows.verify(graph, **one)
    (tmp_path / "new.csv").write_text("source,target,w\n-1,-2,4\n")
    with pytest.raises(InputError, match="the id '-1', and this graph's ids are"):
        flows.update(graph, insert=tmp_path / "new.csv", **one)


def test_uint64_stays_int64_while_it_fits(one, tmp_path):
    graph = flows.import_graph(np.array([[1, 2]], "uint64"), **one)
    assert graph.schema.types == [pa.int64(), pa.int64()]
    large = np.array([[1, 2**64 - 1]], "uint64")
    with pytest.raises(InputError, match=f"the id {2**64 - 1}.*Import the graph again"):
        flows.update(graph, insert=large, **one)
    with pytest.raises(InputError, match=r"the id -1, .* fit in uint64"):
        flows.import_graph(large, vertices=[-1], **one)
    (tmp_path / "e.csv").write_text(f"s,t\n1,{2**64 - 1}\n")
    typed = flows.import_graph(tmp_path / "e.csv", types={"t": "uint64"}, **one)
    assert rows_of(typed) == [(1, 2**64 - 1)]
    flows.components(large, tmp_path / "c.npy", vertices=[0], **one)
    assert np.load(tmp_path / "c.npy").tolist() == [[0, 0], [1, 1], [2**64 - 1, 1]]


def test_decimal_weights_are_the_nearest_floats(one, tmp_path):
    table = pa.table({"s": [1, 2], "t": [2, 3], "w": [Decimal("0.30"), Decimal("1234.57")]})
    pq.write_table(table, tmp_path / "e.parquet")
    for data in table, tmp_path / "e.parquet":
        assert rows_of(flows.import_graph(data, weight="w", **one)) == [
            (1, 2, 0.3),
            (2, 3, 1234.57),
        ]
