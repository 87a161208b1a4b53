"""A Series is matched by its index, as in pandas."""

import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from outcore import flows
from outcore.chunked import InputError
from tests.support import by_vertex

VALUES = np.random.default_rng(0).standard_normal((24, 3))
SHUFFLE = np.random.default_rng(1).permutation(24)
NAMES = pd.Index([f"s{number}" for number in SHUFFLE])
DAYS = pd.date_range("2024-01-01", periods=24)
EDGES = [[0, 1], [1, 2], [2, 0], [2, 3]]


def labelled(index):
    """A frame, and its rows' classes in another order."""
    frame = pd.DataFrame(VALUES, index, list("xyz"))
    return frame, pd.Series(list("aaaaabbbbbbb" * 2), frame.index).iloc[SHUFFLE]


def check(result, frame, by):
    assert result.classes == ("a", "b")
    np.testing.assert_allclose(result[:].reshape(-1, 3), frame.groupby(by).cov(), rtol=1e-12)


@pytest.mark.parametrize(
    "index",
    [None, SHUFFLE, NAMES, DAYS.tz_localize("UTC"), pd.MultiIndex.from_arrays([DAYS, NAMES])],
    ids=["counting", "shuffled", "text", "times", "levels"],
)
def test_classes_of_a_frame(index, one):
    frame, by = labelled(index)
    check(flows.cov(frame, by=by.sort_index(), **one), frame, by)
    check(flows.cov(frame.iloc[2:], by=by.iloc[1:], **one), frame.iloc[2:], by.iloc[1:])


@pytest.mark.parametrize("kind", ["dask", "xarray", "parquet", "csv", "turned", "turned csv"])
def test_classes_of_other_labelled_inputs(kind, one, tmp_path):
    frame, by = labelled(DAYS if "csv" in kind else NAMES)
    frame.to_parquet(tmp_path / "x.parquet")
    (frame.T if "turned" in kind else frame).to_csv(tmp_path / "x.csv")
    data, given = {
        "dask": (dd.from_pandas(frame, npartitions=2), dd.from_pandas(by, 3, sort=False)),
        "xarray": (xr.DataArray(frame), xr.DataArray(by)),
        "parquet": (tmp_path / "x.parquet", by),
        "turned": (frame.T, by),
    }.get(kind, (tmp_path / "x.csv", by))
    variables = "rows" if "turned" in kind else "columns"
    check(flows.cov(data, by=given, variables=variables, **one), frame, by)


def test_classes_go_by_position_where_nothing_else_can_be_meant(one):
    frame, by = labelled([7] * 24)
    check(flows.cov(frame, by=by, **one), frame, by)
    frame, by = labelled(NAMES)
    check(flows.cov(VALUES, by=by, **one), frame, by.to_numpy())
    check(flows.cov(frame, by=by.reset_index(drop=True), **one), frame, by.to_numpy())


def test_classes_that_cannot_be_aligned(one, tmp_path):
    frame, by = labelled(None)
    frame.to_csv(tmp_path / "x.csv", index=False)
    frame.iloc[SHUFFLE].to_csv(tmp_path / "shuffled.csv")
    for data, given, message in [
        (tmp_path / "shuffled.csv", by.sort_index(), "in another order"),
        (frame, by.rename({3: 4}), "has 4 twice"),
        (frame, by.rename(str), "none of the labels"),
        (tmp_path / "x.csv", by, "not in order"),
    ]:
        with pytest.raises(InputError, match=f"{message}.*to_numpy"):
            flows.cov(data, by=given, **one)
    frame.set_axis(frame.index + 1).to_csv(tmp_path / "x.csv")  # as R numbers them
    check(flows.cov(tmp_path / "x.csv", by=by.sort_index(), **one), frame, by)


@pytest.mark.parametrize("kind", [pd.Series, xr.DataArray, lambda s: dd.from_pandas(s, 2)])
def test_seeds_and_starts(kind, one):
    given = {3: 1.0, 0: 5.0, 2: 2.0}
    series = kind(pd.Series(given))
    expected = nx.pagerank(nx.DiGraph(EDGES), personalization=given, tol=1e-12, max_iter=500)
    assert by_vertex(flows.pagerank(EDGES, personalize=series, **one)) == pytest.approx(expected)
    sent = flows.gimv(EDGES, start=series, iterations=1, **one)
    assert by_vertex(sent) == {0: 2, 1: 5, 2: 0, 3: 2}
    settled = kind(pd.Series(expected).iloc[::-1])
    again = flows.pagerank(EDGES, personalize=given, start=settled, **one)
    assert again.facts["iterations"] == 1


def test_a_vertex_with_two_values_and_a_frame_of_seeds(one):
    twice, graph = pd.Series([1, 2, 3], [0, 1, 0]), flows.import_graph(EDGES, **one)
    for flow, option in [
        (flows.pagerank, "personalize"),
        (flows.pagerank, "start"),
        (flows.gimv, "start"),
        (flows.check_coloring, "coloring"),
    ]:
        with pytest.raises(InputError, match="index has 0 twice"):
            flow(graph, **{option: twice}, **one)
    for option in "personalize", "restart_sets":
        with pytest.raises(InputError, match="not a restart set"):
            flows.pagerank(graph, **{option: pd.DataFrame([[1.0, 2.0]])}, **one)
