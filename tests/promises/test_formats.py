"""What a release stored opens in every later one. Never write the files of a `format-N` again."""

import datetime
import json
import shutil
from decimal import Decimal
from pathlib import Path

import networkx
import numpy as np
import pyarrow as pa
import pytest
from fastcrc.crc32 import iscsi as crc32c

from outcore import chunked, flows
from tests.support import by_vertex

SAMPLES = np.array([[1.0, 2], [2, 5], [4, 3], [8, 0], [0, 1], [3, 9]])
ROWS = {
    "name": ["ann", "bob", "zoë", None],
    "count": [2**63 - 1, None, -5, 0],
    "when": [datetime.datetime(2026, 1, day, tzinfo=datetime.UTC) for day in (3, 1, 2, 4)],
    "price": [Decimal("1.50"), Decimal("-2.25"), None, Decimal("0.00")],
    "flag": [True, False, None, True],
    "share": [0.5, -0.0, float("inf"), None],
}
BASE = [(10, 20, 1.0), (20, 30, 2.0), (30, 10, 4.0), (30, 2**40, 8.0), (10, 20, 16.0)]
# One edge went and a vertex came; another edge came; and then a compaction.
SNAPSHOTS = [BASE, later := [*BASE[:2], *BASE[3:], (20, -7, 0.5)], *[[*later, (-7, 10, 3.0)]] * 2]
# What format 2 added to a table.
GRADES = pa.DictionaryArray.from_arrays(
    pa.array([2, 0], "int8"), ["low", "mid", "high"], ordered=True
)
TYPED = pa.table(
    [GRADES, [Decimal("1.5"), Decimal(10**40)]],
    pa.schema(
        [
            pa.field("grade", GRADES.type),
            pa.field("debt", pa.decimal256(50, 1), nullable=False, metadata={"unit": "EUR"}),
        ],
        metadata={"from": "a test"},
    ),
)
# The batches of the flow `daily`, by date. The second's rows have few values.
ADDED = {
    "2026-01-01": [(row, row + 1) for row in range(2, 42)],
    "2026-01-02": [(row * row // 7 % 3, row * row // 11 % 2) for row in range(60)],
}
since_2 = pytest.mark.parametrize("stored", [2], indirect=True)


@pytest.fixture(params=[1, 2])
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"format-{request.param}"), tmp_path / "copy")


def edges_of(graph):
    return sorted(tuple(row.values()) for batch in graph.batches() for row in batch.to_pylist())


def test_every_chunk_is_sound(stored, one):
    stores = list(stored.rglob("*.zarr"))
    assert len(stores) >= 7 and all(flows.verify(each, **one).facts["chunks"] for each in stores)


def test_matrices(stored, one):
    np.testing.assert_array_equal(flows.open(stored / "matrix.zarr"), SAMPLES)
    result = flows.open(stored / "classes.zarr")
    assert (result.names, result.classes) == (("x", "y"), ("a", "b"))
    np.testing.assert_allclose(result[1], np.cov(SAMPLES[3:].T))
    np.testing.assert_allclose(result.means[0], SAMPLES[:3].mean(0))
    more = flows.cov(stored / "matrix.zarr", start=stored / "cov.zarr", allow_repeats=True, **one)
    np.testing.assert_allclose(more, np.cov(np.vstack([SAMPLES, SAMPLES]).T))


def test_a_sorted_and_compressed_table(stored):
    table = flows.open(stored / "table.zarr")
    assert table.to_arrow().to_pydict() == ROWS and table.searchsorted("bob") == 1


@pytest.mark.parametrize("snapshot", range(4))
def test_a_graph_with_deltas(snapshot, stored, one):
    graph = chunked.Graph.open(stored / "graph.zarr", snapshot)
    assert edges_of(graph) == sorted(SNAPSHOTS[snapshot])
    (oracle := networkx.MultiDiGraph()).add_weighted_edges_from(SNAPSHOTS[snapshot])
    ranks = networkx.pagerank(oracle, tol=1e-12, max_iter=1000)
    assert by_vertex(flows.pagerank(graph, **one)) == pytest.approx(ranks, abs=1e-7)
    reached = {
        v: d for v, d in by_vertex(flows.sssp(graph, source=20, **one)).items() if d is not None
    }
    assert reached == networkx.single_source_dijkstra_path_length(oracle, 20)


def test_a_batch_flow_remembers_its_outputs_and_batches(stored, one):
    """Its graph is undirected, with text ids."""
    assert edges_of(chunked.Graph.open(stored / "flow/names.zarr")) == [("a", "b"), ("b", "c")]
    assert flows.open(stored / "flow/parts.zarr").top(1) == [("a", 3)]
    assert flows.run(stored / "flow/flow.toml", **one).steps == {
        "add": "skipped",
        "parts": "skipped",
    }
    (stored / "flow/added/2.csv").write_text("from,to\nd,e\n")
    assert flows.run(stored / "flow/flow.toml", **one).steps == {"add": "ran", "parts": "ran"}
    assert flows.open(stored / "flow/parts.zarr").top() == [("a", 3), ("d", 2)]


@since_2
def test_checksums_are_as_the_manual_says(stored, one, tmp_path):
    def checksum(value):
        plain = json.loads(json.dumps(value), parse_float=whole_as_integer)
        return crc32c(json.dumps(plain, sort_keys=True, separators=(",", ":")).encode())

    def whole_as_integer(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    flows.update(stored / "graph.zarr", insert=[(1, 2, 3.0)], **one)
    flows.cov(SAMPLES, tmp_path / "new.zarr", **one)
    for file in tmp_path.rglob("zarr.json"):
        node = json.loads(file.read_text())
        values = node["attributes"]
        checksums = values.pop("outcore_checksums", {})
        if node["node_type"] == "array":
            values = {name: node[name] for name in ("shape", "data_type")}
            values["chunk_shape"] = node["chunk_grid"]["configuration"]["chunk_shape"]
            values["codecs"] = [codec["name"] for codec in node["codecs"]]
        assert checksums == {name: checksum(value) for name, value in values.items()}, file


@since_2
def test_a_lost_snapshot_and_counted_rows_are_known(stored, one):
    shutil.rmtree(stored / "graph.zarr/snapshots/3")
    with pytest.raises(chunked.StoreError, match="lost its newest snapshot"):
        flows.open(stored / "graph.zarr")
    for again in np.vstack([SAMPLES, 20 + SAMPLES]), SAMPLES[2:]:
        with pytest.raises(chunked.InputError, match="counted already"):
            flows.cov(pa.table(list(again.T), names=["x", "y"]), start=stored / "cov.zarr", **one)


@since_2
def test_a_tables_declared_types(stored):
    assert flows.open(stored / "typed.zarr").to_arrow().equals(TYPED, check_metadata=True)


@since_2
def test_a_batch_flow_remembers_its_rows_and_dates(stored, one):
    """Its graph keeps repeats. The first day's file was renamed after it was applied."""
    home, (first, second) = stored / "daily", ADDED

    def write(name, rows):
        (home / name).write_text("".join(f"{a},{b}\n" for a, b in [("from", "to"), *rows]))

    def run(date):
        return flows.run(home / "flow.toml", date=date, **one)

    assert {*run(second).steps.values(), *run(first).steps.values()} == {"skipped"}
    for again in ADDED[first][5:], ADDED[second][5:]:
        write("added/2026-01-03.csv", again)
        assert "allow-repeats" in run("2026-01-03").errors["add"]
    write("base.csv", [(1, 0)])
    assert run(second).ok
    graph = chunked.Graph.open(home / "graph.zarr")
    assert edges_of(graph) == sorted([(1, 0), *ADDED[first], *ADDED[second]])
