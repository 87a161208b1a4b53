import re
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from outcore import flows
from outcore.chunked import InputError
from tests.support import by_vertex

SOURCE = 1999 * 1_000_003 - 5


@pytest.fixture(scope="module")
def katz(mixed):
    return nx.katz_centrality(mixed[1], 1e-6, tol=1e-15, normalized=False, weight="weight")


@pytest.fixture(scope="module")
def lengths(mixed):
    return nx.single_source_dijkstra_path_length(mixed[1].reverse(False), SOURCE, weight="least")


def test_katz_centrality_matches_networkx(mixed, katz, layout):
    result = flows.gimv(
        mixed[0],
        assign=lambda old, combined: 1 + 1e-6 * combined,
        until=lambda old, new: abs(new - old) < 1e-11,
        **layout,
    )
    assert by_vertex(result) == pytest.approx(katz, rel=1e-9)
    assert result.facts["converged"]


def test_shortest_paths_to_a_vertex_match_networkx(mixed, lengths, layout):
    rules = {"combine2": "plus", "combine_all": "min", "assign": np.minimum, "reverse": True}
    result = flows.gimv(mixed[0], start={SOURCE: 0}, fill=np.inf, **rules, **layout)
    assert by_vertex(result) == dict.fromkeys(mixed[1], np.inf) | lengths


def test_bits_follow_many_sources_at_once(one):
    rules = {"combine2": "and", "combine_all": "or", "assign": np.bitwise_or, "name": "seen"}
    result = flows.gimv(
        [("a", "b"), ("b", "c"), ("d", "c")], start={"a": 1 << 62, "d": 1}, **rules, **one
    )
    assert by_vertex(result, "seen") == {"a": 1 << 62, "b": 1 << 62, "c": (1 << 62) + 1, "d": 1}


def test_it_starts_from_a_result_and_reports_not_converging(one):
    edges, rules = [[0, 1], [1, 2], [2, 0]], {"dtype": "int64", **one}
    first = flows.gimv(edges, start={0: 2**60 + 1}, iterations=1, **rules)
    assert (first.facts["converged"], first.report.notices) == (False, ())
    second = flows.gimv(edges, start=first, max_iterations=4, **rules)
    assert by_vertex(second) == {0: 0, 1: 0, 2: 2**60 + 1}
    assert "still false at 2 vertices" in second.report.notices[0]


@pytest.mark.parametrize(
    ("growth", "limit", "message"),
    [(1e100, None, "diverged"), (1e100, 5000, "diverged"), (1, None, "give max_iterations")],
)
def test_values_that_never_settle_write_nothing(growth, limit, message, one, tmp_path):
    rules = {"assign": lambda old, combined: 1 + growth * combined, "max_iterations": limit}
    with pytest.raises(InputError, match=message):
        flows.gimv([[0, 0]], tmp_path / "v.csv", **rules, **one)
    assert list(tmp_path.iterdir()) == []


def test_fixed_iterations_show_an_overflow(one):
    result = flows.gimv([[0, 0]], assign=lambda _, sums: 1 + 1e100 * sums, iterations=9, **one)
    assert (by_vertex(result), result.facts["converged"]) == ({0: np.inf}, False)


def test_assign_may_change_its_arguments(one):
    def halve(old, combined):
        old //= 2
        return old

    assert flows.gimv([[0, 1]], start=9, assign=halve, dtype=int, **one).facts["iterations"] == 5


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"combine2": "minus"}, "Choose from value, times"),
        ({"combine_all": "or", "dtype": float}, "Choose from int64"),
        ({"dtype": int}, "would round them"),
        ({"dtype": int, "weighted": False, "start": 0.5}, "0.5 is not a number that int64 holds"),
        ({"dtype": int, "weighted": False, "assign": np.true_divide, "start": 1}, "returned float"),
        ({"start": {7: 1}}, "no vertex 7"),
        ({"until": lambda old, new: abs(new - old).sum() < 1}, "a value for each vertex"),
        ({"assign": "max"}, "a function of two arrays"),
        ({"assign": lambda old, combined: old.nothing}, "`assign` raised AttributeError"),
        ({"name": "vertex"}, "a name of its own"),
    ],
)
def test_mistakes_are_named(keywords, message, one):
    with pytest.raises(InputError, match=message):
        flows.gimv([[0, 1, 0.5], [1, 0, 2]], weight=2, **keywords, **one)


def test_the_manual_builds_katz_centrality_and_widest_paths(one, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs" / "gimv.md").read_text("utf-8")
    reference = nx.gnp_random_graph(40, 0.1, seed=0)
    for (_, _, edge), weight in zip(reference.edges(data=True), range(1, 999), strict=False):
        edge["weight"] = weight * 37 % 101
    edges = list(reference.edges(data="weight"))
    graph = flows.import_graph(edges, weight=2, undirected=True, vertices=range(40), **one)
    gimv, names = flows.gimv, {"graph": graph}
    monkeypatch.setattr(flows, "gimv", lambda *args, **keywords: gimv(*args, **keywords, **one))
    for example in re.findall(r"```python\n(.*?)```", manual, re.S):
        exec(example, names)
    expected = nx.katz_centrality_numpy(reference, 0.01, normalized=False)
    assert by_vertex(names["katz"]) == pytest.approx(expected)
    tree = nx.maximum_spanning_tree(reference)
    widths = {
        vertex: min((tree[a][b]["weight"] for a, b in nx.utils.pairwise(path)), default=np.inf)
        for vertex, path in nx.shortest_path(tree, 30).items()
    }
    assert by_vertex(names["widest"]) == dict.fromkeys(reference, 0) | widths
