"""LDBC Graphalytics' validation cases, and the values known for SNAP's graphs."""

import re

import pytest

from outcore import flows
from tests.support import by_vertex, within

UNREACHED = ("9223372036854775807", "Infinity")


@pytest.mark.parametrize("kind", ["directed", "undirected"])
@pytest.mark.parametrize("case", ["example", "test"])
@pytest.mark.parametrize("algorithm", ["pr", "bfs", "sssp", "wcc", "cdlp", "lcc"])
def test_graphalytics(algorithm, case, kind, shared, one):
    folder, name = shared / "graphalytics", f"example-{kind}"
    stem, answers = f"example/{name}", f"example/{name}-{algorithm.upper()}"
    if case == "test":
        name, stem = f"test-{algorithm}-{kind}", f"{algorithm}/{kind[:-5]}-input"
        answers = stem.replace("input", "output")
    text = (folder / "params" / f"{name}.properties").read_text()
    settings = dict(re.findall(rf"\.{algorithm}\.([\w-]+) = (\S+)", text))

    options = {"undirected": kind == "undirected", **one}
    if (edges := folder / f"{stem}.e").exists():
        options |= {"vertices": folder / f"{stem}.v", "weight": 2}
    else:
        lists = [list(map(int, line.split())) for line in (folder / stem).read_text().splitlines()]
        edges = [(row[0], other) for row in lists for other in row[1:]]
        options["vertices"] = [row[0] for row in lists if row]
    if algorithm == "pr":
        damping, iterations = float(settings["damping-factor"]), int(settings["num-iterations"])
        options |= {"damping": damping, "iterations": iterations, "weighted": False}
    elif algorithm == "cdlp":
        options |= {"method": "labels", "iterations": int(settings["max-iterations"])}
    elif algorithm in ("bfs", "sssp"):
        options["source"] = settings["source-vertex"]
    flow = {"pr": flows.pagerank, "bfs": flows.bfs, "sssp": flows.sssp, "wcc": flows.components}
    flow |= {"cdlp": flows.communities, "lcc": flows.triangles}

    rows = map(str.split, (folder / answers).read_text().strip().splitlines())
    expected = {int(vertex): -1 if value in UNREACHED else float(value) for vertex, value in rows}
    found = by_vertex(flow[algorithm](edges, **options), -1)
    found = {vertex: -1 if value is None else value for vertex, value in found.items()}
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("file", "count", "largest"),
    [
        ("wiki-Vote.txt", 24, 7066),
        ("ca-GrQc.txt", 355, 4158),
        ("soc-sign-bitcoinalpha.csv.gz", 5, 3775),
    ],
)
def test_snap_components(file, count, largest, shared, anywhere):
    facts = flows.components(shared / "snap" / file, **within("2MiB", anywhere)).facts
    assert (facts["components"], facts["largest"]) == (count, largest)


@pytest.mark.parametrize(
    ("file", "triangles", "clustering", "strong", "core", "modularity"),
    [
        ("wiki-Vote.txt", 608_389, 0.1408978459, (5816, 1300), (53, 336), 0.4244),
        ("ca-GrQc.txt", 48_260, 0.5296358111, (355, 4158), (43, 44), 0.8677),
    ],
)
def test_snap_cohesion(file, triangles, clustering, strong, core, modularity, shared, one):
    path = shared / "snap" / file
    graph, both_ways = (flows.import_graph(path, undirected=u, **one) for u in (False, True))
    assert flows.triangles(graph, **one).facts["triangles"] == triangles
    assert flows.triangles(both_ways, **one).facts["mean_clustering"] == pytest.approx(clustering)
    facts = flows.components(graph, strong=True, **one).facts
    assert (facts["components"], facts["largest"]) == strong
    assert max(flows.cores(graph, **one).distribution().items()) == core
    for seed in range(2):
        assert flows.communities(graph, seed=seed, **one).facts["modularity"] > 0.99 * modularity


def test_wiki_votes_hubs_and_authorities(shared, one):
    result = flows.centrality(shared / "snap" / "wiki-Vote.txt", kind="hits", **one)
    assert result.top(1, "hub") == [(2565, pytest.approx(0.0079404927))]
    assert result.top(1, "authority") == [(2398, pytest.approx(0.0025801472))]


def test_wiki_vote(shared, one):
    graph = flows.import_graph(shared / "snap" / "wiki-Vote.txt", **one)
    assert list(flows.bfs(graph, source=30, **one).distribution().values()) == [
        1,
        5,
        417,
        1498,
        388,
        7,
    ]
    assert flows.degrees(graph, **one).distribution("out_degree")[0] == 1005


@pytest.mark.parametrize(("file", "published"), [("wiki-Vote.txt", 3.8), ("ca-GrQc.txt", 7.6)])
def test_snap_effective_diameters(file, published, shared, one):
    result = flows.diameter(shared / "snap" / file, undirected=True, **one)
    assert result.facts["effective_diameter"] == pytest.approx(published, rel=0.05)


def test_signed_ratings_are_refused_as_weights(shared, one):
    with pytest.raises(flows.OutcoreError, match="negative weight -10"):
        flows.pagerank(shared / "snap" / "soc-sign-bitcoinalpha.csv.gz", weight=2, **one)
