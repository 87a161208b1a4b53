"""Labels, seeds and lists that would be misread are matched rightly, or refused."""

import dask.dataframe
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from outcore import flows
from outcore.chunked import InputError
from tests.support import by_vertex

EDGES = [(0, 1), (1, 2), (2, 0), (2, 3)]


def test_a_series_that_may_be_a_column_of_ids(one):
    frame = pd.DataFrame({"id": [0, 3, 1]})
    for seeds in (frame["id"], frame["id"].iloc[[2, 1]], pd.Series([3, 1])):
        with pytest.raises(InputError, match=r"tolist.*to_dict"):
            flows.pagerank(EDGES, personalize=seeds, **one)


def test_a_series_that_is_plainly_ids_or_weights(one):
    named = [(f"v{a}", f"v{b}") for a, b in EDGES]
    for edges, seeds, weights in [
        (named, pd.Series(["v3", "v1"]), {"v3": 1, "v1": 1}),
        (EDGES, pd.Series({3: 1, 1: 2}), {3: 1, 1: 2}),
        (EDGES, pd.Series([0, 2, 0, 1]), {3: 1, 1: 2}),
    ]:
        expected = nx.pagerank(nx.DiGraph(edges), personalization=weights, tol=1e-10, max_iter=500)
        found = by_vertex(flows.pagerank(edges, personalize=seeds, **one))
        assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_file_of_classes_has_the_input_s_order(form, one, tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 4, 10, 20, 50.0]}, index=list("abcdef"))
    classes, path = pd.DataFrame({"class": [1, 1, 1, 2, 2, 2]}, frame.index), tmp_path / f"c.{form}"
    getattr(classes.iloc[::-1], f"to_{form}")(path)
    with pytest.raises(InputError, match="another order"):
        flows.cov(frame, by=path, **one)
    getattr(classes, f"to_{form}")(path)
    expected = frame["x"].groupby(classes["class"]).var().tolist()
    assert flows.cov(frame, by=path, **one).to_numpy().ravel() == pytest.approx(expected)


def test_lists_that_have_become_text(one, tmp_path):
    lists = pd.DataFrame({"id": [1, 2], "vector": [[1.0, -2e-9], [3.0, 4.0]]})
    lists.to_csv(tmp_path / "lists.csv", index=False)
    lists.assign(vector=list(np.eye(2, 40) / 3)).to_csv(tmp_path / "arrays.csv", index=False)
    for data in (*tmp_path.glob("*.csv"), dask.dataframe.from_pandas(lists)):
        with pytest.raises(InputError, match=r"several numbers.*--columns"):
            flows.cov(data, **one)
    assert flows.cov(tmp_path / "lists.csv", columns="id", **one).to_numpy() == 0.5
