from collections import Counter

import numpy as np
import pytest

from outcore import flows
from outcore.chunked import InputError
from tests.support import by_vertex, within


@pytest.mark.parametrize("budget", ["1MiB", "64MiB"])
def test_degrees_and_their_distribution(budget, one):
    edges = (20_000 * np.random.default_rng(0).random((100_000, 2)) ** 3).astype(int)
    graph = flows.import_graph(edges, duplicates="keep", **one)
    result = flows.degrees(graph, **within(budget, one))
    table = flows.degrees(graph, distribution=True, **within(budget, one)).to_pandas()
    for side, ends in ("out", edges[:, 0]), ("in", edges[:, 1]):
        counts = Counter(ends.tolist())
        expected = {vertex: counts[vertex] for vertex in np.unique(edges).tolist()}
        assert by_vertex(result, f"{side}_degree") == expected
        assert result.top(1, f"{side}_degree") == counts.most_common(1)
        spread = Counter(expected.values())
        assert result.distribution(f"{side}_degree") == spread
        assert Counter(dict(zip(table["degree"], table[f"{side}_count"], strict=True))) == spread
    with pytest.raises(InputError, match="no column 'degree'"):
        result.top(1, "degree")


def test_an_undirected_edge_counts_at_both_ends_and_a_loop_once(one, tmp_path):
    flows.degrees([[0, 0], [0, 1]], tmp_path / "d.parquet", undirected=True, **one)
    result = flows.open(tmp_path / "d.parquet")
    assert (result.to_numpy().tolist(), result.top(1)) == ([[0, 2, 2], [1, 1, 1]], [(0, 2)])


def test_several_workers_count_a_dense_graph(three):
    edges = np.random.default_rng(0).integers(0, 300, (200_000, 3))
    graph = flows.import_graph(edges, weight=2, undirected=True, **three)
    assert graph.report.exchanged_bytes and graph.edges == len(edges)
    loops = edges[edges[:, 0] == edges[:, 1], 0]
    expected = np.bincount(edges[:, :2].ravel()) - np.bincount(loops, minlength=300)
    np.testing.assert_array_equal(flows.degrees(graph, **three).to_numpy()[:, 1:].T, [expected] * 2)
    assert flows.pagerank(graph, **three).to_numpy()["pagerank"].sum() == pytest.approx(1)
