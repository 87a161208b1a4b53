"""A pair of variables that pick each other is listed twice, and is one edge."""

import networkx as nx
import numpy as np
import pytest

from outcore import flows
from tests.support import by_vertex, within


def weighted_edges(frame):
    return sorted((min(a, b), max(a, b), weight) for a, b, weight in frame.itertuples(index=False))


@pytest.mark.parametrize(("name", "dtype"), [("e.zarr", "float64"), ("e.parquet", "float32")])
def test_weighted_pagerank_counts_it_once(name, dtype, one, tmp_path):
    values = np.random.default_rng(0).standard_normal((50, 30)).astype(dtype)
    edges = flows.cov(values, tmp_path / name, corr=True, top=3, sign="positive", **one).to_pandas()
    reference = nx.from_pandas_edgelist(edges.astype({"weight": float}), edge_attr="weight")
    assert len(edges) / 2 < reference.number_of_edges() < len(edges)
    ranks = flows.pagerank(tmp_path / name, weight="weight", tol=1e-13, **one)
    assert ranks.facts["edges"] == reference.number_of_edges()
    assert by_vertex(ranks) == pytest.approx(nx.pagerank(reference, tol=1e-15, max_iter=1000))
    kept = flows.import_graph(tmp_path / name, weight="weight", duplicates="keep", **one)
    assert kept.edges == len(edges)


def test_where_the_edges_are_sorted_in_many_batches(one):
    values = np.random.default_rng(0).standard_normal((20, 400))
    edges = flows.cov(values, corr=True, top=150, **one)
    graph = flows.import_graph(edges, weight="weight", **within("2MiB", one))
    assert weighted_edges(graph.to_pandas()) == sorted(set(weighted_edges(edges.to_pandas())))
