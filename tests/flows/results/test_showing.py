"""HTML and plots."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from outcore import chunked, flows
from outcore.chunked import InputError
from outcore.chunked.arrays._zarr import ChunkedArray
from tests.support import plain_zarr, within

pyplot = pytest.importorskip("matplotlib.pyplot")
pyplot.switch_backend("agg")

NASTY = '<b x="1">&$\\a$'
EDGES = [[NASTY, "b"], ["b", NASTY], ["c", NASTY], ["d", "e"]]
on_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)


def text_of(shown):
    tree = ElementTree.fromstring(shown._repr_html_())
    assert len(list(tree.iter("b"))) == 1
    return "".join(tree.itertext())


@pytest.fixture
def drawn():
    def draw(result, **keywords):
        ax = result.plot(**keywords)
        ax.figure.canvas.draw()
        return ax

    yield draw
    pyplot.close("all")


@on_cpu
@pytest.mark.parametrize("suffix", [".zarr", ".parquet", ".csv"])
def test_names_and_ids_stay_text(suffix, one, tmp_path, drawn):
    frame = pd.DataFrame({NASTY: [1.0, 2, 4], "y": [3.0, 1, 0]})
    results = [
        flows.cov(frame, tmp_path / f"<i>{suffix}", **one),
        flows.sort(frame, tmp_path / f"sorted{suffix}", by="y", **one),
        flows.pagerank(EDGES, tmp_path / f"ranks{suffix}", **one),
        flows.import_graph(EDGES, tmp_path / f"graph{suffix}", **one),
    ]
    kinds = chunked.Matrix, chunked.Table, chunked.Table, chunked.Graph
    for result, kind in zip(results, kinds, strict=True):
        assert NASTY in text_of(result) and result.path.name in text_of(result)
        assert suffix != ".zarr" or NASTY in text_of(kind.open(result))
        assert drawn(result, **one if hasattr(result, "vertices") else {})


@on_cpu
def test_showing_reads_only_the_first_chunks(one, tmp_path, monkeypatch):
    rng, small = np.random.default_rng(0), within("2MiB", one)
    graph = flows.import_graph(rng.integers(0, 40_000, (60_000, 2)), **small)
    results = [graph, flows.pagerank(graph, iterations=1, **small)]
    results += [flows.cov(rng.random((9, 600)), **small), flows.sort(rng.random(400_000), **small)]
    places, read = [], ChunkedArray.read

    def watched(array, out, row, column=0):
        if array.path.name != "partitions" and "first" not in array.path.name:
            places.append((row + len(out), column))
        read(array, out, row, column)

    monkeypatch.setattr(ChunkedArray, "read", watched)
    texts = [text_of(result) + repr(result) for result in results]
    assert places and max(places) <= (10, 0)
    assert re.search(r"shape600 x 600dtypefloat64bytes2.7MiBchunks\d+ of", texts[2])
    assert f"edges{graph.edges:,}" in texts[0] and "rows400,000" in texts[3]


@on_cpu
def test_a_plan_of_any_size_is_compact(one):
    huge = np.broadcast_to(np.float32(0), (100_000, 1_000_000))
    graph = flows.import_graph(EDGES, **one)
    for flow, data in (flows.cov, huge), (flows.sort, huge[0]), (flows.pagerank, graph):
        plan = flows.plan(flow, data, **within("1GiB", one))
        assert plan._stages[0].name in text_of(plan)
        assert 0 < plan._repr_html_().count("<rect") <= 400


@pytest.mark.parametrize("shape", [(300, 700), (7, 30_001)])
def test_the_workers_reduce_a_heat_map(shape, three, tmp_path, drawn):
    values = np.random.default_rng(0).random(shape).astype("float32")
    values[::3, ::7], values[:, :100] = np.nan, np.inf
    result = flows.open(plain_zarr(tmp_path / "x.zarr", values, (64, 250)))
    stages = set()
    ax = drawn(result, cells=40, progress=lambda e: stages.add(e.stage), **within("1MiB", three))
    frame = pd.DataFrame(np.where(np.isfinite(values), values, np.nan).astype(float))
    cells = [
        np.searchsorted(np.arange(min(n, 40)) * n // min(n, 40), range(n), "right") for n in shape
    ]
    sums, counts = (
        each.groupby(cells[0]).sum().T.groupby(cells[1]).sum().T for each in (frame, frame.notna())
    )
    np.testing.assert_allclose(ax.images[0].get_array().filled(np.nan), sums / counts, rtol=1e-12)
    assert stages == {"reduce matrix"}


@on_cpu
@pytest.mark.parametrize("out", ["out.zarr", "out.parquet", "out.npy"])
def test_a_heat_map_of_one_class(out, one, tmp_path, drawn):
    values, labels = np.random.default_rng(0).random((40, 6)), ["a", "b"] * 20
    result, expected = flows.cov(values, tmp_path / out, by=labels, **one), np.cov(values[1::2].T)
    np.testing.assert_allclose(drawn(result, label="b").images[0].get_array(), expected)
    reduced = drawn(result, label="b", cells=3, **one).images[0].get_array()
    np.testing.assert_allclose(reduced, expected.reshape(3, 2, 3, 2).mean((1, 3)))
    with pytest.raises(InputError, match="no class 'z'"):
        result.plot(label="z")


@on_cpu
def test_each_flows_plot_has_its_values(one, drawn):
    graph = flows.import_graph(EDGES, **one)

    def points(ax, line=0):
        return ax.lines[line].get_xydata().tolist()

    ax = drawn(ranks := flows.pagerank(graph, **one))
    assert [bar.get_width() for bar in ax.patches] == [value for _, value in ranks.top()]
    assert ax.figure.axes[1].lines[0].get_ydata().tolist() == list(ranks.facts["residuals"])
    for ax in drawn(graph, **one), drawn(flows.degrees(graph, **one)):
        assert (points(ax), points(ax, 1)) == ([[1, 2], [2, 1]], [[1, 4]])
        assert ax.get_xscale() == ax.get_yscale() == "log"
    assert points(drawn(flows.components(graph, **one))) == [[2, 1], [3, 1]]
    hops = flows.diameter(graph, **one)
    assert points(drawn(hops)) == [list(each) for each in enumerate(hops.facts["pairs"])]
    assert [bar.get_height() for bar in drawn(flows.color(graph, **one)).patches] in (
        [2, 3],
        [3, 2],
    )
    steps = drawn(flows.bfs(graph, source="c", **one)).patches[0].get_data()
    assert (steps.values.tolist(), steps.edges.tolist()) == ([1, 1, 1], [-0.5, 0.5, 1.5, 2.5])


@on_cpu
@pytest.mark.parametrize("values", [[], [np.nan], [0.5] * 3, [2**63 - 1, 2**63 - 2], [-1e30, 1e30]])
def test_a_histogram_counts_every_number(values, one, drawn):
    counts = drawn(flows.sort(np.array(values), **one)).patches[0].get_data().values
    assert counts.sum() == np.isfinite(values).sum()


@on_cpu
def test_awkward_results(one, drawn, tmp_path):
    far = flows.sort(pa.table({"at": pa.array([1, 2**40], pa.timestamp("s"))}), **one)
    assert str(2**40) in text_of(far) and str(2**40) in repr(far)
    with pytest.raises(InputError, match="'at' has a time past"):
        far.save(tmp_path / "far.csv", **one)

    pages = [f"https://example.org/wiki/{'long/' * 9}{name}" for name in "ab"]
    graph = flows.import_graph([pages], **one)
    assert "long/a" in str(ranks := flows.pagerank(graph, **one)) and "long/b" in text_of(ranks)
    assert (
        "(2 of degree 0)"
        in drawn(flows.update(graph, delete=[pages], **one), **one).lines[0].get_label()
    )

    counts = drawn(flows.sort([5, 7, 7, 7], unique=True, **one)).patches[0].get_data().values
    assert counts.tolist() == [1, 0, 3]
    assert "without 2" in drawn(flows.sort([np.nan, 1.7e308, 1], **one)).get_title()


@on_cpu
@pytest.mark.parametrize("out", ["out.parquet", "out.zarr", "out.csv"])
def test_a_sorted_result_shows_its_key(out, one, tmp_path, drawn, monkeypatch):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({f"x{number}": np.arange(3000) for number in range(10)})
    frame["user"] = [f"user {number}" for number in random.zipf(1.5, 3000) % 97]
    frame["time"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(random.random(3000) * 9, "D")
    by_time = flows.sort(frame, tmp_path / out, by="time:desc", **one)
    assert "time:desc" in text_of(by_time) and "time" in repr(by_time).splitlines()[1]
    counts, edges, _ = (ax := drawn(by_time)).patches[0].get_data()
    assert ax.get_xlabel() == "time" and "Mar" in ax.get_xticklabels()[0].get_text()
    days = (frame["time"] - pd.Timestamp(0)) / pd.Timedelta("1D")
    assert np.abs(counts - np.histogram(days, edges)[0]).sum() <= 2

    by_user = flows.sort(frame, tmp_path / out, by="user", overwrite=True, **one)
    batches = by_user.to_arrow().to_batches(100)
    monkeypatch.setattr(type(by_user), "batches", lambda self: batches)
    ax, expected = drawn(by_user), frame["user"].value_counts()
    bars = {
        t.get_text(): b.get_width() for t, b in zip(ax.get_yticklabels(), ax.patches, strict=True)
    }
    assert bars == expected[list(bars)].to_dict() and [*bars.values()] == [*expected[:15]]


@on_cpu
def test_long_ids_and_large_amounts_stay_apart(one, drawn):
    ids = [f"https://example.org/customers/{n}/orders/recent/summary/index.html" for n in (17, 18)]
    ranks = flows.pagerank([ids], **one)
    labels = [label.get_text() for label in drawn(ranks).get_yticklabels()]
    for shown in (text_of(ranks), str(ranks), " ".join(labels)):
        assert "/17/" in shown and "/18/" in shown
    amounts = flows.sort([99999999.99, 0.1 + 0.2], **one)
    assert "99999999.99" in text_of(amounts) and repr(amounts).split()[-2:] == [
        "0.3",
        "99999999.99",
    ]
    ax = drawn(flows.cov(np.eye(3), corr=True, **one))
    assert (ax.get_title(), ax.get_xlabel()) == ("correlation, 3 x 3", "variable")
