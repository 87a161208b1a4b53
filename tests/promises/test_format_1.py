"""What a release stored opens in every later one. Never write the files of `format-1` again."""

import datetime
import shutil
from decimal import Decimal
from pathlib import Path

import networkx
import numpy as np
import pytest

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


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "copy")


def edges_of(graph):
    return sorted(tuple(row.values()) for batch in graph.batches() for row in batch.to_pylist())


def test_every_chunk_is_sound(stored, one):
    stores = list(stored.rglob("*.zarr"))
    assert len(stores) == 7 and all(flows.verify(each, **one).facts["chunks"] for each in stores)


def test_matrices(stored, one):
    np.testing.assert_array_equal(flows.open(stored / "matrix.zarr"), SAMPLES)
    result = flows.open(stored / "classes.zarr")
    assert (result.names, result.classes) == (("x", "y"), ("a", "b"))
    np.testing.assert_allclose(result[1], np.cov(SAMPLES[3:].T))
    np.testing.assert_allclose(result.means[0], SAMPLES[:3].mean(0))
    more = flows.cov(stored / "matrix.zarr", start=stored / "cov.zarr", **one)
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
