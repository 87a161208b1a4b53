"""With no limit from the user, PageRank converges or writes nothing."""

import numpy as np
import pytest

from outcore import flows
from outcore.chunked import InputError

PAIR = [[0, 1], [1, 0], [2, 0]]
CYCLES = [*PAIR, [3, 4], [4, 5], [5, 3], [2, 3], [2, 6]]  # 6 has no way out


def solved(edges, damping, restart=None):
    size = np.max(edges) + 1
    restart = np.full(size, 1 / size) if restart is None else np.eye(size)[restart]
    links = np.zeros((size, size))
    links[tuple(np.transpose(edges)[::-1])] = 1
    walk = np.where(links.any(axis=0), links / np.maximum(links.sum(axis=0), 1), restart[:, None])
    ranks = np.linalg.solve(np.eye(size) - damping * walk, restart)
    return ranks / ranks.sum()


@pytest.mark.parametrize(
    ("edges", "damping", "dtype"),
    [
        (PAIR, 0.999, "float64"),
        (PAIR, 0.999, "float32"),
        (PAIR, 0.97, "float32"),
        (CYCLES, 0.9999, "float32"),
        (CYCLES, 1 - 1e-9, "float64"),
    ],
)
def test_high_damping(edges, damping, dtype, one):
    result = flows.pagerank(edges, damping=damping, dtype=dtype, **one)
    assert (result.facts["converged"], result.report.notices) == (True, ())
    error = 1e-8 if dtype == "float64" else 2e-5
    np.testing.assert_allclose(result.to_numpy()["pagerank"], solved(edges, damping), atol=error)


def test_restart_sets_at_high_damping(one):
    ranks = flows.pagerank(CYCLES, damping=0.999, restart_sets=[2, 4], **one).to_numpy()
    for vertex in (2, 4):
        np.testing.assert_allclose(ranks[str(vertex)], solved(CYCLES, 0.999, vertex), atol=1e-8)


def test_a_graph_that_mixes_slowly_gets_all_the_iterations_that_it_needs(one):
    edges = [[0, 0, 1], [0, 1, 1e-4], [1, 1, 1]]
    result = flows.pagerank(edges, weight=2, damping=0.995, tol=1e-9, **one)
    assert result.facts["iterations"] > 1000
    expected = 0.005 / 2 / (1 - 0.995 / 1.0001)
    assert result.to_numpy()["pagerank"][0] == pytest.approx(expected, abs=1e-7)


def test_a_tolerance_below_the_rounding_is_an_error(one, tmp_path):
    if one["device"] == "gpu":
        pytest.skip("a GPU's sums reach an exact fixed point on this graph")
    edges = np.random.default_rng(0).integers(0, 300, (1500, 2))
    options = {"damping": 1 - 1e-9, "tol": 1e-14, "dtype": "float32", **one}
    with pytest.raises(InputError, match=r"cannot reach --tol 1e-14.*--dtype float64"):
        flows.pagerank(edges, tmp_path / "r.csv", **options)
    assert list(tmp_path.iterdir()) == []
