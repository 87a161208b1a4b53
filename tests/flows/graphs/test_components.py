import networkx as nx
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from outcore import flows
from tests.flows.graphs.model import labels_of
from tests.support import by_vertex


def test_every_layout_matches_networkx(mixed, layout):
    result, expected = flows.components(mixed[0], **layout), labels_of(mixed[1])
    assert by_vertex(result) == expected
    labels, sizes = np.unique(list(expected.values()), return_counts=True)
    assert (result.facts["components"], result.facts["largest"]) == (len(labels), sizes.max())
    assert result.distribution() == dict(zip(labels, sizes, strict=True))
    assert result.top(5) == sorted(zip(labels, sizes, strict=True), key=lambda p: -p[1])[:5]


@settings(max_examples=10)
@given(st.integers(1, 5000), st.integers(1, 5000))
def test_random_graphs_match_networkx(one, vertices, rows):
    edges = np.random.default_rng(rows).integers(-vertices, vertices, (rows, 2))
    assert by_vertex(flows.components(edges, **one)) == labels_of(nx.DiGraph(edges.tolist()))


def test_a_long_scrambled_path_is_one_component(anywhere):
    ids = np.random.default_rng(0).permutation(400_000)
    assert flows.components(np.c_[ids[1:], ids[:-1]], **anywhere).top() == [(0, 400_000)]


def test_cases_that_others_get_wrong(one):
    one_way = flows.components([[0, 2], [1, 2], [3, 4]], **one)
    assert by_vertex(one_way) == {0: 0, 1: 0, 2: 0, 3: 3, 4: 3}
    assert flows.components([[0, 1], [1, 0]], vertices=range(3), **one).facts["components"] == 2
    extremes = [-(2**63), 2**63 - 1]
    assert by_vertex(flows.components([[1, 1]], vertices=extremes, **one))[2**63 - 1] == 2**63 - 1


def test_text_ids_label_their_components(one, tmp_path):
    edges = [("zed", "bob"), ("é", "zed"), ("9", "10")]
    result = flows.components(edges, tmp_path / "c.csv", **one)
    assert by_vertex(result) == {"10": "10", "9": "10", "bob": "bob", "zed": "bob", "é": "bob"}
    assert result.top() == [("bob", 3), ("10", 2)]
