"""Slips in Python calls, which must not pass for something else."""

import sys

import numpy as np
import pytest

from outcore import flows
from outcore.chunked import InputError

VALUES = np.random.default_rng(0).standard_normal((40, 5))
EDGES = np.array([[0, 1], [1, 2]])


def test_none_is_a_switch_that_was_left_out(tmp_path):
    (path := tmp_path / "q.csv").write_text('a,b\n"x,y",1\n"z,w",2\n')
    assert flows.info(path, quotes=None) == flows.info(path)


def test_a_plan_needs_the_function():
    with pytest.raises(InputError, match=r"such as flows\.cov"):
        flows.plan("cov", VALUES)


def test_results_say_what_they_cannot_do(one, monkeypatch):
    matrix, graph = flows.cov(VALUES, corr=np.True_, **one), flows.import_graph(EDGES, **one)
    assert matrix[-5, 0] == pytest.approx(1)
    with pytest.raises(IndexError, match=r"index 5 is outside this result's shape, \(5, 5\)"):
        matrix[0, 5]
    with pytest.raises(InputError, match="records no order"):
        graph.searchsorted(1)
    monkeypatch.setitem(sys.modules, "cudf", None)
    for result in matrix, graph:
        with pytest.raises(InputError, match="cudf extra"):
            result.to_cudf()


def test_edges_in_csv_come_with_a_notice_of_what_is_lost(one, tmp_path):
    edges = flows.cov(VALUES, tmp_path / "e.parquet", corr=True, top=1, **one)
    assert not edges.report.notices
    direct = flows.cov(VALUES, tmp_path / "direct.csv", corr=True, top=1, **one)
    for result in direct, edges.save(tmp_path / "saved.csv", **one):
        assert "undirected" in result.report.notices[0]
