import re
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

from outcore import flows
from outcore.chunked import InputError
from outcore.flows.cli import main
from outcore.flows.graphs.algorithms.coloring import _flow
from tests.flows.graphs.colorings import METHODS, expected, simple, ties
from tests.support import by_vertex, within

MANUAL = (Path(__file__).parents[3] / "docs" / "coloring.md").read_text()


@pytest.fixture
def cramped(monkeypatch):
    """The least room for lists, so that even a small graph takes many windows."""
    choices = _flow.choices_of
    monkeypatch.setattr(_flow, "choices_of", lambda *given: choices(*given)[-1:])


def skewed(vertices, rows, power=2):
    return (vertices * np.random.default_rng(rows).random((rows, 2)) ** power).astype(int) * 7 - 50


@pytest.fixture(scope="module")
def mixed_colors(mixed):
    return expected(mixed[1], seed=5)


@pytest.mark.parametrize("budget", ["1MiB", "64MiB"])
def test_no_budget_or_team_changes_the_colors(mixed, mixed_colors, budget, anywhere):
    result = flows.color(mixed[0], seed=5, **within(budget, anywhere))
    assert by_vertex(result) == mixed_colors
    assert (result.report.facts["streamed"] > 0) == (budget == "1MiB")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("distance", [1, 2])
@pytest.mark.parametrize("undirected", [False, True])
def test_each_method_is_its_published_rounds(method, distance, undirected, one, cramped):
    edges = skewed(300, 12_000) if distance == 1 else skewed(2500, 3000, 1.6)
    options = {"method": method, "distance": distance, "seed": 3}
    result = flows.color(edges, undirected=undirected, **options, **one)
    colors = expected(nx.Graph(edges.tolist()), **options)
    assert by_vertex(result) == colors
    assert set(colors.values()) == set(range(result.facts["colors"]))


@settings(max_examples=12)
@given(
    st.integers(1, 200),
    st.integers(1, 1500),
    st.sampled_from([1, 2]),
    st.booleans(),
    st.sampled_from(["merge", "keep"]),
    st.integers(0, 2**40),
)
def test_random_graphs_match_serial_greedy(one, vertices, rows, distance, both, duplicates, seed):
    edges, options = skewed(vertices, rows), {"distance": distance, "seed": seed}
    result = flows.color(edges, undirected=both, duplicates=duplicates, **options, **one)
    assert by_vertex(result) == expected(nx.Graph(edges.tolist()), **options)


def test_an_undirected_graph_on_the_disk(one):
    edges = skewed(40_000, 150_000, 3)
    graph = flows.import_graph(edges, undirected=True, **within("3MiB", one))
    result = flows.color(graph, **within("1200KiB", one))
    assert result.report.facts["streamed"] > 0.5
    assert by_vertex(result) == expected(nx.Graph(edges.tolist()))


def test_thousands_of_colors_and_a_hub(one):
    clique, leaves = np.transpose(np.triu_indices(2100, 1)), np.arange(2100, 202_100)
    edges = np.r_[clique, np.c_[leaves, 0 * leaves]]
    graph = flows.import_graph(edges, undirected=True, **one)
    for method in METHODS:
        colors = flows.color(graph, method=method, **one).to_numpy()[:, 1]
        assert sorted(colors[:2100]) == list(range(2100)) or method == "minmax"
        assert len(set(colors[:2100])) == 2100 and colors[0] not in colors[2100:]
    star = flows.color(np.c_[leaves, 0 * leaves][:3000], distance=2, **one)
    assert sorted(star.to_numpy()[:, 1]) == list(range(3001))


@pytest.mark.parametrize("distance", [1, 2])
@pytest.mark.parametrize("method", ["greedy", "minmax"])
def test_recoloring_never_adds_a_color(method, distance, one, cramped):
    edges = skewed(500, 9000 if distance == 1 else 2800, 1)
    graph, options = flows.import_graph(edges, **one), {"method": method, "distance": distance}
    results = [flows.color(graph, recolor=n, **options, **one) for n in (0, 1, 4, 20)]
    counts = [result.facts["colors"] for result in results]
    assert counts == sorted(counts, reverse=True) and counts[-1] < counts[0]
    conflicts = nx.power(simple(nx.Graph(edges.tolist())), distance)
    first, second, _, last = map(by_vertex, results)
    assert second == nx.greedy_color(conflicts, lambda *_: sorted(first, key=first.get)[::-1])
    assert all(last[a] != last[b] for a, b in conflicts.edges)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(40, 900), (900, 150)])
def test_columns_that_share_a_row_differ(method, shape, one, cramped):
    entries = np.random.default_rng(0).integers(0, shape, (4000, 2))
    conflicts, options = nx.Graph(), {"columns_of_matrix": True, **one}
    conflicts.add_nodes_from(entries[:, 1].tolist())
    for row in range(shape[0]):
        conflicts.add_edges_from(combinations(set(entries[entries[:, 0] == row, 1].tolist()), 2))
    result = flows.color(entries, method=method, duplicates="keep", **options)
    lengths = np.bincount(np.unique(entries, axis=0)[:, 1])
    tie = ties(np.unique(entries).tolist(), 0)
    assert by_vertex(result) == METHODS[method](conflicts, tie, lengths)
    assert (result.facts["columns"], result.report.notices) == (len(conflicts), ())
    assert flows.check_coloring(entries, result, **options) == 0


def test_an_independent_set_is_maximal(mixed, one, tmp_path):
    graph, reference = mixed[0], simple(mixed[1])
    result = flows.independent_set(graph, tmp_path / "set.zarr", seed=2, **one)
    chosen = result.to_numpy().tolist()
    assert not reference.subgraph(chosen).edges and nx.is_dominating_set(reference, chosen)
    assert chosen == flows.color(graph, method="luby", seed=2, **one).classes()[0].tolist()
    assert len(flows.open(result)) == result.facts["size"] == len(chosen)
    text = flows.independent_set([("a", "b"), ("b", "a")], vertices=["c"], **one)
    assert text.to_arrow()["vertex"].to_pylist() in (["a", "c"], ["b", "c"])


@pytest.mark.parametrize("undirected", [False, True])
def test_conflicts_are_counted(undirected, one):
    edges = np.unique(np.sort(skewed(3000, 20_000), axis=1), axis=0)
    graph = flows.import_graph(edges, undirected=undirected, **one)
    reference, options = simple(nx.Graph(edges.tolist())), within("1MiB", one)
    colors = {vertex: vertex % 5 - 1 for vertex in reference}
    same = sum(colors[a] == colors[b] for a, b in reference.edges)
    assert flows.check_coloring(graph, colors, **options) == same > 0
    near = [[colors[u] for u in (v, *reference[v])] for v in reference]
    repeats = sum(len(each) - len(set(each)) for each in near)
    assert flows.check_coloring(graph, colors, distance=2, **options) == repeats
    del colors[-43]
    with pytest.raises(InputError, match="no color for vertex -43"):
        flows.check_coloring(graph, colors, **options)


def test_cases_that_others_get_wrong(one, tmp_path):
    triangle = flows.color([[5, 6], [6, 7], [7, 5]], undirected=True, **one)
    assert (triangle.facts["edges"], triangle.facts["colors"]) == (3, 3)
    looped = flows.color([[0, 0], [0, 1]], tmp_path / "c.parquet", **one)
    assert looped.facts["colors"] == 2 and "ignored 1 loop," in looped.report.notices[0]
    assert sorted(map(list, flows.open(looped).classes())) == [[0], [1]]
    assert str(looped).startswith("2 colors")
    assert flows.color([[0, 1], [0, 2], [0, 3]], **one).top() == [(1, 3), (0, 1)]
    alone = flows.color(np.empty((0, 2), int), vertices=[3, 4], recolor=4, **one)
    assert by_vertex(alone) == {3: 0, 4: 0}


def test_what_a_coloring_may_be(tmp_path):
    edges, cpu = [[1, 2], [2, 3], [3, 1], [3, 4]], {"device": "cpu"}
    assert flows.check_coloring(edges, flows.color(edges, tmp_path / "c.npy", **cpu), **cpu) == 0
    with pytest.raises(InputError, match="lists vertex 1 twice"):
        flows.check_coloring(edges, [[1, 1], [2, 1], [3, 2], [4, 0], [1, 0]], **cpu)
    with pytest.raises(InputError, match=r"the mapping .*0\.5"):
        flows.check_coloring(edges, {1: 0.5}, **cpu)
    empty = flows.color(np.empty((0, 2), int), vertices=[3], columns_of_matrix=True, **cpu)
    assert (empty.facts["colors"], empty.classes(), str(empty)[:8]) == (0, [], "0 colors")


@pytest.mark.parametrize(
    "options", [{"method": "best"}, {"distance": 3}, {"recolor": -1}, {"seed": 0.5}]
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))} "):
        flows.color([[0, 1]], **options)


def test_the_command(tmp_path, capsys):
    (edges := tmp_path / "e.csv").write_text("source,target\nann,bob\nbob,cy\n")
    out = tmp_path / "c.csv"
    assert main(["color", str(edges), "--distance", "2", "--device", "cpu", "-o", str(out)]) == 0
    assert "colors 3" in capsys.readouterr().err
    assert flows.check_coloring(edges, out, distance=2, device="cpu") == 0


def test_the_manual_recovers_a_jacobian():
    exec(next(c for c in re.findall(r"```python\n(.*?)```", MANUAL, re.S) if "jacobian" in c), {})


@pytest.mark.parametrize("name", re.findall(r"^\| (\S+)\.col \|", MANUAL, re.M))
def test_dimacs_graphs_take_the_colors_that_the_manual_lists(name, shared, one):
    lines = [line.split() for line in (shared / "dimacs" / f"{name}.col").read_text().splitlines()]
    edges = np.array([line[1:] for line in lines if line[:1] == ["e"]], int)
    graph, counts = flows.import_graph(shared / "dimacs" / f"{name}.col", **one), []
    for options in [*({"method": method} for method in METHODS), {"recolor": 20}]:
        colors = flows.color(graph, **options, **one).to_numpy()[:, 1]
        assert (
            (colors[edges[:, 0] - 1] != colors[edges[:, 1] - 1]) | (np.diff(edges).T == 0)
        ).all()
        counts.append(colors.max() + 1)
    listed = re.search(rf"^\| {name}\.col \|(.*)\|$", MANUAL, re.M)[1].split("|")
    assert counts == list(map(int, listed[1:]))


@pytest.mark.parametrize("name", ["karate", "Erdos971", "Ragusa16", "west0067", "lp_afiro"])
def test_suitesparse_matrices(name, shared, one):
    matrix = scipy.io.mmread(shared / "suitesparse" / f"{name}.mtx", spmatrix=False)
    entries = np.transpose(matrix.coords) + 1
    graph = flows.import_graph(shared / "suitesparse" / f"{name}.mtx", **one)
    for method in METHODS:
        colors = by_vertex(flows.color(graph, method=method, **one))
        assert all(colors[a] != colors[b] for a, b in entries.tolist() if a != b)
    colors = by_vertex(flows.color(graph, columns_of_matrix=True, **one))
    assert list(colors) == list(range(1, matrix.shape[1] + 1))
    assert len({(row, colors[column]) for row, column in entries.tolist()}) == len(entries)
