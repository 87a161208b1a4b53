import networkx as nx
import numpy as np
import pandas as pd
import pytest

from outcore import flows
from tests.support import within

VALUES = np.random.default_rng(0).standard_normal((40, 300))
VALUES[:, 7] = 1  # whose correlations are NaN
with np.errstate(all="ignore"):
    MATRIX = np.corrcoef(VALUES, rowvar=False)
STRENGTHS = {"both": np.abs(MATRIX), "positive": MATRIX, "negative": -MATRIX}


def check(result, sources, targets):
    rows = result.to_numpy()
    assert (rows["source"].tolist(), rows["target"].tolist()) == (list(sources), list(targets))
    np.testing.assert_allclose(rows["weight"], MATRIX[sources, targets], atol=1e-13)


@pytest.mark.parametrize("sign", STRENGTHS)
def test_each_strong_pair_once(sign, anywhere, tmp_path):
    out, options = tmp_path / "e.zarr", within("1MiB", anywhere)
    stored = []
    options["progress"] = lambda _: stored.extend(tmp_path.glob("*/result/values"))
    result = flows.cov(VALUES, out, corr=True, threshold=0.3, sign=sign, **options)
    check(result, *np.nonzero(np.triu(STRENGTHS[sign] >= 0.3, 1)))
    assert stored == []


@pytest.mark.parametrize(
    ("sign", "top", "threshold"),
    [("both", 3, None), ("negative", 200, None), ("positive", 2, 0.45)],
)
def test_each_columns_strongest_others(sign, top, threshold, anywhere):
    keywords = {"top": top, "sign": sign, "threshold": threshold}
    result = flows.cov(VALUES, corr=True, **keywords, **within("2MiB", anywhere))
    strengths = np.nan_to_num(STRENGTHS[sign], nan=-1) - 9 * np.eye(300)
    pairs = [
        (source, target)
        for source, row in enumerate(strengths)
        for target in np.argsort(-row, kind="stable")[:top]
        if row[target] > (threshold or 0)
    ]
    check(result, *map(list, zip(*pairs, strict=True)))


@pytest.mark.parametrize("keywords", [{"missing": "pairwise"}, {"by": [0] * 40, "pooled": True}])
def test_edges_of_tiles_that_the_host_finishes(keywords, one):
    result = flows.cov(VALUES, corr=True, threshold=0.3, **keywords, **within("3MiB", one))
    check(result, *np.nonzero(np.triu(STRENGTHS["both"] >= 0.3, 1)))


def test_edges_of_a_tall_matrix_and_the_threshold_itself(three):
    values = np.tile([[1, 2, 0], [-1, -2, 0]], (2048, 1))
    rows = flows.cov(values, ddof=0, top=1, threshold=1.999, **three).to_numpy().tolist()
    assert rows == [(0, 1, pytest.approx(2)), (1, 0, pytest.approx(2))]
    assert flows.cov(values[:2], ddof=0, threshold=2, **three).to_numpy().tolist() == [(0, 1, 2)]


@pytest.mark.parametrize(
    ("rule", "name", "named"),
    [
        ({"threshold": 0.35}, "e.zarr", False),
        ({"threshold": 0.35}, "e.parquet", True),
        ({"top": 2}, "e.zarr", True),
        ({"top": 2}, "e.parquet", False),
        ({"threshold": 2}, "e.zarr", True),
        ({"threshold": 2}, "e.parquet", False),
    ],
)
def test_graph_flows_honour_the_vertices_and_both_directions(name, named, rule, one, tmp_path):
    names = [f"gene {30 - index}" if named else index for index in range(30)]
    pd.DataFrame(VALUES[:, :30], columns=list(map(str, names))).to_parquet(tmp_path / "x.parquet")
    edges = flows.cov(tmp_path / "x.parquet", tmp_path / name, corr=True, **rule, **one)
    reference = nx.Graph(edges.to_pandas()[["source", "target"]].to_numpy().tolist())
    reference.add_nodes_from(names)
    graph = flows.import_graph(edges, **one)
    assert (graph.vertices, graph.edges) == (30, reference.number_of_edges())
    assert {*map(frozenset, graph.to_pandas().to_numpy())} == {*map(frozenset, reference.edges)}
    ranks = dict(flows.pagerank(graph, tol=1e-13, **one).top(30))
    assert ranks == pytest.approx(nx.pagerank(reference, tol=1e-15, max_iter=1000), rel=1e-9)


def test_sorted_edges_are_the_same_graph(one):
    edges = flows.sort(flows.cov(VALUES, corr=True, threshold=0.55, **one), by="weight", **one)
    graph = flows.import_graph(edges, **one)
    assert (graph.vertices, graph.report.facts["undirected"]) == (300, True)
