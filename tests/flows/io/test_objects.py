"""Other libraries' objects as inputs, and our stores as theirs."""

import itertools

import dask
import dask.array as da
import dask.dataframe as dd
import h5py
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
import zarr

from outcore import flows
from outcore.chunked import BudgetError, InputError, OutputError
from tests.chunked.kinds import FLAT, ONLY_ARROW
from tests.support import array_module, by_vertex, within

VALUES = np.random.default_rng(0).normal(size=(9000, 7))
NAMES = tuple("abcdefg")
EVENTS = pd.DataFrame(
    {
        "user": 2**62 + np.arange(9000) % 97,
        "page": [f"{n % 13:03}" for n in range(9000)],
        "score": VALUES[:, 0],
    }
)


def polars():
    return pytest.importorskip("polars")


def cudf(name="cudf"):
    return pytest.importorskip(name)


def in_hdf5(folder, xp):
    file = h5py.File(folder / "a.h5", "w")
    return file.create_dataset("x", data=VALUES.astype(">f8"), chunks=(700, 3), compression="gzip")


def in_memory_zarr(folder, xp):
    return zarr.create_array({}, data=VALUES, chunks=(1000, 7))


def of_unknown_size(folder, xp):
    array = da.from_array(np.r_[VALUES, VALUES + 99], chunks=(4000, 4))
    return array[array[:, 0] < 50].map_blocks(xp.asarray, meta=xp.empty((0, 0)))


ARRAYS = {
    "strided": lambda folder, xp: xp.asarray(np.repeat(VALUES, 2, axis=1))[:, ::2],
    "masked": lambda folder, xp: np.ma.masked_array(VALUES),
    "h5py": in_hdf5,
    "zarr": in_memory_zarr,
    "dask": lambda folder, xp: da.from_array(VALUES, ((1, 0, 5000, 3999), (2, 5))).map_blocks(
        xp.asarray
    ),
    "dask of unknown size": of_unknown_size,
    "sparse": lambda folder, xp: scipy.sparse.csc_array(VALUES),
    "xarray": lambda folder, xp: xr.DataArray(VALUES),
}
FRAMES = {
    "pandas": lambda frame: frame,
    "arrow": pa.table,
    "arrow reader": lambda frame: pa.table(frame).to_reader(100),
    "polars": lambda frame: polars().from_pandas(frame),
    "lazy polars": lambda frame: polars().from_pandas(frame).lazy(),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=12),
    "cudf": lambda frame: cudf().DataFrame(frame),
    "dask-cudf": lambda frame: cudf("dask_cudf").from_cudf(cudf().DataFrame(frame), npartitions=3),
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_arrays(kind, one, tmp_path):
    array = ARRAYS[kind](tmp_path, array_module(one["device"]))
    result = flows.cov(array, scratch=tmp_path / "scratch", **within("2MiB", one))
    np.testing.assert_allclose(result.to_numpy(), np.cov(VALUES.T), atol=1e-13)
    assert list((tmp_path / "scratch").iterdir()) == [result.path.parent]


@pytest.mark.parametrize("kind", FRAMES)
def test_frames(kind, one):
    make, options = FRAMES[kind], within("16MiB", one)
    ordered = flows.sort(make(EVENTS), by=["page", "user"], **options).to_arrow().to_pydict()
    assert ordered == EVENTS.sort_values(["page", "user"], kind="stable").to_dict("list")
    result = flows.cov(make(EVENTS.assign(page="x")), **options)
    assert (result.names, "left out 'page'" in result.report.notices[0]) == (
        ("user", "score"),
        True,
    )
    assert result[1, 1] == pytest.approx(EVENTS["score"].var())
    graph = flows.import_graph(make(EVENTS), **options)
    assert set(graph.ids()) == {*map(str, EVENTS["user"]), *EVENTS["page"]}


@pytest.mark.parametrize(
    "make",
    [
        pd.Series,
        lambda keys: pd.Series(keys, index=list("xyz")),
        pa.array,
        lambda keys: pa.chunked_array([keys[:1], keys[1:]]),
        lambda keys: polars().Series("key", keys),
        lambda keys: dd.from_pandas(pd.Series(keys), npartitions=2),
        lambda keys: da.from_array(np.array(keys), 2),
        lambda keys: xr.DataArray(keys, name="key"),
        lambda keys: np.array([(key,) for key in keys], [("key", "i8")]),
    ],
)
def test_single_columns(make, one):
    assert flows.sort(make([3, 1, 2]), **one).to_arrow()[0].to_pylist() == [1, 2, 3]


CALLS = itertools.count()


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_what_is_lazy_is_computed_once_and_on_the_workers(kind, three):
    def block(start):
        from distributed import get_worker

        assert get_worker()
        next(CALLS)
        return VALUES[start : start + 3000] if kind == "array" else EVENTS[start : start + 3000]

    block.__module__, block.__qualname__, globals()["block"] = __name__, "block", block
    blocks = [dask.delayed(block)(start) for start in (0, 3000, 6000)]
    if kind == "array":
        lazy = da.concatenate([da.from_delayed(each, (3000, 7), float) for each in blocks])
    else:
        lazy = dd.from_delayed(blocks, EVENTS[:0])
    before = next(CALLS)
    if kind == "array":
        assert (
            flows.plan(flows.cov, lazy, **three).planned_bytes and flows.info(lazy)["rows"] == 9000
        )
    assert flows.cov(lazy, missing="pairwise", **three).facts["observations"] == 9000
    assert next(CALLS) - before == 1 + len(blocks)


@pytest.mark.parametrize("lazy", [False, True])
def test_labels_name_the_variables(lazy, one):
    array = xr.DataArray(VALUES[:9], {"site": np.arange(9) * 10, "gene": list(NAMES)})
    for data in (array.chunk(4) if lazy else array), array.to_pandas():
        assert flows.cov(data, **one).names == NAMES
        assert flows.cov(data, variables="rows", **one).names == tuple(range(0, 90, 10))
        assert flows.cov(data, columns="g,a", **one)[0, 0] == pytest.approx(
            VALUES[:9, 6].var(ddof=1)
        )


def test_a_frames_index_is_no_variable_and_its_nulls_are_missing(one):
    frame = pd.DataFrame({"x": pd.array([1, None, 4, 8]), "y": [2, 5, 3, 1]}, [9, 2, 7, 5])
    result = flows.cov(frame, missing="drop", **one)
    np.testing.assert_allclose(result.to_pandas(), frame.dropna().astype(float).cov())
    masked = np.ma.masked_greater(np.array([[1, 2], [99, 5], [4, 3], [8, 1.0]]), 50)
    np.testing.assert_allclose(flows.cov(masked, missing="drop", **one), result)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("name", [int, "{:03}".format])
@pytest.mark.parametrize("weighted", [False, True])
def test_networkx(kind, name, weighted, one):
    graph = kind()
    graph.add_node(name(99))
    for source, target, weight in np.random.default_rng(0).integers(0, 12, (60, 3)).tolist():
        graph.add_edge(
            name(source),
            name(target),
            note="x",
            **{"weight": weight} if weighted and weight else {},
        )
    expected = nx.pagerank(graph, tol=1e-13, max_iter=999)
    assert by_vertex(flows.pagerank(graph, **one)) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("format", ["csr", "coo", "lil", "dia"])
def test_sparse_matrices_are_weighted_graphs_with_all_their_vertices(format, one):
    matrix = scipy.sparse.random_array((30, 30), density=0.04, rng=1).asformat(format)
    expected = scipy.sparse.csgraph.dijkstra(matrix.tocsr(), indices=3)
    found = flows.sssp(matrix, source=3, **one).to_numpy()["distance"]
    np.testing.assert_allclose(np.nan_to_num(found, nan=np.inf), expected)


def test_a_matrixs_empty_columns_are_colored_and_its_extra_rows_are_not(one):
    graph = flows.import_graph(
        scipy.sparse.csr_array([[1, 0, 1], [0, 0, 0], [0, 0, 0], [1, 0, 0]]), **one
    )
    result = flows.color(graph, columns_of_matrix=True, **one)
    assert by_vertex(result) == {0: 0, 1: 0, 2: 1}
    assert flows.check_coloring(graph, result, columns_of_matrix=True, **one) == 0


def test_a_declared_size_that_cannot_fit_is_refused_before_any_work(one):
    matrix = scipy.sparse.coo_array(([1.0], ([0], [1])), (4 * 10**9, 10**8))
    with pytest.raises(BudgetError, match="needs at least"):
        flows.components(matrix, **within("64MiB", one))
    with pytest.raises(OutputError, match="this needs"):
        flows.cov(matrix, **one)


def test_a_lists_long_integers_never_pass_through_a_float(one):
    graph = flows.import_graph([(2**53, 2**53 + 1, 0.5)], weight=2, **one)
    assert graph.ids().tolist() == [2**53, 2**53 + 1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"x": [1.5, "n.d."], "y": 1}), "column 'x'.*'n.d.'"),
        (
            pd.DataFrame({"x": ["1.5", "2", "n.d."], "y": 1}),
            "'n.d.' in column 'x', which is mostly",
        ),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "two columns named 'x'"),
        (pd.DataFrame(), "no columns"),
        (xr.Dataset(), "one variable at a time"),
        (da.ones((2, 2, 2)), "--observations"),
        (da.ones((4, 2), chunks=2).map_blocks(lambda b: b / 3, dtype=int), "declares int64"),
        (scipy.sparse.csr_array([[1j]]), "real and 2-D"),
        (nx.grid_2d_graph(2, 2), "all text, or all int64"),
        ({"x": [1]}, "builtins.dict is not read"),
    ],
)
def test_what_cannot_be_read_is_named_and_leaves_nothing(data, message, one, tmp_path):
    with pytest.raises(InputError, match=message):
        flows.cov(data, tmp_path / "out.zarr", scratch=tmp_path, **one)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("by", [None, "page"])
def test_our_matrices_open_in_zarr_dask_and_xarray(by, one, tmp_path):
    frame = pd.DataFrame(VALUES, columns=["é", *NAMES[1:]]).assign(page=EVENTS["page"] + "x")
    result = flows.cov(frame, tmp_path / "c.zarr", by=by, **one)
    np.testing.assert_array_equal(zarr.open_group(result.path)["values"][...], result)
    np.testing.assert_array_equal(
        da.from_zarr(result.path, "values").compute(scheduler="sync"), result
    )
    opened = xr.open_zarr(result.path, consolidated=False, chunks=None)
    if by:
        opened, frame = opened.sel({"class": "007x"}), frame[frame["page"] == "007x"]
    assert opened["values"].sel(row="é", column="c") == pytest.approx(frame["é"].cov(frame["c"]))
    assert opened["means"].sel(column="g") == pytest.approx(frame["g"].mean())


def test_an_imported_matrix_goes_through_xarray_and_back(one, tmp_path):
    path = flows.import_matrix(
        pd.DataFrame(VALUES, columns=range(2001, 2008)), tmp_path / "m.zarr", **one
    )
    values = xr.open_zarr(path.path, consolidated=False)["values"]
    assert flows.cov(values, **one).names == tuple(range(2001, 2008))


@pytest.mark.gpu
def test_results_go_to_cudf():
    library, cpu = cudf(), {"device": "cpu"}
    assert flows.sort([2, 1], **cpu).to_cudf()["0"].to_arrow().to_pylist() == [1, 2]
    np.testing.assert_allclose(flows.cov(VALUES, **cpu).to_cudf().to_numpy(), np.cov(VALUES.T))
    columns = {"k": [2, None, 1], "t": ["b", None, "a"], "xs": [[1], None, [2, None]]}
    columns["s"] = [{"a": 1}, {"a": None}, {"a": 3}]
    frame = library.DataFrame(columns)
    frame["t"] = frame["t"].astype("category")
    expected = {name: [values[row] for row in (2, 0, 1)] for name, values in columns.items()}
    for data in frame, cudf("dask_cudf").from_cudf(frame, npartitions=2):
        result = flows.sort(data, by="k", **cpu)
        assert result.to_arrow().to_pydict() == expected
        assert isinstance(found := result.to_cudf(), library.DataFrame)
        assert found.to_arrow(preserve_index=False).to_pydict() == expected


def test_the_cudf_reader_is_never_a_silent_fallback(tmp_path):
    (tmp_path / "t.csv").write_text("1\n2\n")
    with pytest.raises(InputError, match="needs a GPU, and outcore's cudf extra"):
        flows.sort(tmp_path / "t.csv", reader="cudf", device="cpu")


@pytest.mark.gpu
def test_cupyx_matrices_are_read_and_no_flow_uses_an_allocator_that_cudf_would_set():
    import cupy
    import cupyx.scipy.sparse

    matrix = cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix([[0, 1.0], [0, 0]]))
    ranks = flows.pagerank(matrix, device="gpu")
    assert by_vertex(ranks) == pytest.approx({0: 20 / 57, 1: 37 / 57})
    before, calls = cupy.cuda.get_allocator(), []
    cupy.cuda.set_allocator(lambda size: calls.append(size) or before(size))
    try:  # the worker is in this process
        assert flows.components([[0, 1], [2, 3]], device="gpu").facts["components"] == 2
        flows.pagerank([[0, 1], [2, 3]], device="gpu")
    finally:
        cupy.cuda.set_allocator(before)
    assert not calls


@pytest.mark.parametrize("lazy", [False, True])
def test_any_index_and_any_of_pandas_columns_come_along(lazy):
    frame = pd.DataFrame({"a": [1, 1, 2], "b": list("xyx"), "v": [0.5, 1, 2]})
    wrap = (lambda each: dd.from_pandas(each, 2, sort=False)) if lazy else (lambda each: each)

    def columns(data):
        return flows.sort(data, by="v", device="cpu").to_arrow().to_pydict()

    assert columns(wrap(frame).groupby(["a", "b"]).sum()) == frame.to_dict("list")
    assert columns(wrap(frame.set_index("a", drop=False))) == frame.to_dict("list")
    odd = frame.assign(a=pd.cut(frame["a"], [0, 1, 2]), b=pd.arrays.SparseArray([0, 0, 7]))
    assert columns(wrap(odd.set_axis(["p", "q", "All"]))) == {
        "a": ["(0, 1]", "(0, 1]", "(1, 2]"],
        "b": [0, 0, 7],
        "v": [0.5, 1, 2],
        "__index_level_0__": ["p", "q", "All"],
    }


@pytest.mark.parametrize("width", [3, 70])
def test_integer_names_stay_integers_however_a_frame_is_saved(width):
    frame = pd.DataFrame(np.random.default_rng(0).random((5, width)), columns=range(5, 5 + width))
    result = flows.cov(frame, device="cpu").to_pandas()
    pd.testing.assert_frame_equal(
        result, frame.cov(), check_index_type=False, check_column_type=False
    )


def test_masks_and_none_are_nulls_and_a_blocks_padding_is_no_edge():
    records = np.ma.array(
        np.array([(1, 2), (-999, 3), (2, 5)], ">f8,f8"), mask=[(0, 0), (1, 0), (0, 0)]
    )
    for rows in records, [(1, 2), (None, 3), (2, 5)]:
        assert flows.cov(rows, missing="drop", device="cpu")[0, 0] == 0.5
    blocks = scipy.sparse.bsr_array([[0, 1.0], [1, 0]], blocksize=(2, 2))
    assert flows.import_graph(blocks, device="cpu").edges == 2


def test_a_plan_never_uses_up_a_stream():
    with pytest.raises(InputError, match="only once"):
        flows.plan(flows.sort, pa.table({"a": [1]}).to_reader(), device="cpu")


@pytest.mark.parametrize("kind", ["runs", "interval", "sparse", "dense"])
def test_a_table_of_types_that_parquet_lacks(kind, one, tmp_path):
    column = pa.concat_arrays([ONLY_ARROW[kind]] * 600)
    nested = pa.ListArray.from_arrays(np.arange(len(column) + 1, dtype="int32"), column)
    keys = np.random.default_rng(0).permutation(len(column))
    categories = [FLAT["category"], pa.array(["c", "b", "c"]).dictionary_encode()] * 300
    columns = {"key": keys, "own": column, "nested": nested, "class": pa.chunked_array(categories)}
    table, options = pa.table(columns), within("2MiB", one)  # which saves it in several parts
    exported = flows.export(table, tmp_path / "table.arrow", **options).to_arrow()
    assert exported.to_pylist() == table.to_pylist() and exported["own"].type == column.type
    sortable = table
    if kind == "runs":
        with pytest.raises(InputError, match=r"'nested'.*run-end"):
            flows.sort(table, by="key", **options)
        sortable = table.drop_columns("nested")
    ordered = flows.sort(sortable.to_reader(), by="key", **options).to_arrow()
    assert ordered.to_pylist() == sorted(sortable.to_pylist(), key=lambda row: row["key"])
    assert not flows.export(table[:0], tmp_path / "none.arrow", **options).rows
    with pytest.raises(InputError, match=r"Use \.arrow"):
        flows.export(table, tmp_path / "table.parquet", **options)


def test_a_frame_of_a_type_that_parquet_lacks(one):
    spans = pa.ListArray.from_arrays([0, 2, 3], ONLY_ARROW["interval"])
    frame = pd.DataFrame({"key": [2, 1], "spans": pd.arrays.ArrowExtensionArray(spans)})
    ordered = flows.sort(frame, by="key", **one).to_arrow()
    assert ordered["spans"].to_pylist() == spans.to_pylist()[::-1]


def test_times_in_seconds_keep_their_types(one):
    moments = pa.array([86_400, None, 0], pa.timestamp("s", "UTC"))
    columns = {
        "moment": moments,
        "time": pa.array([5, 6, None], pa.time32("s")),
        "date": pa.array([0, None, 86_400_000], pa.date64()),
        "nested": pa.ListArray.from_arrays([0, 2, 2, 3], moments),
    }
    for name, column in columns.items():
        table = pa.table({"key": [3, 2, 1], name: column})
        assert flows.sort(table, by="key", **one).to_arrow().equals(table.take([2, 1, 0]))
    days = np.array([2, 0, 1], "datetime64[s]")
    frame = pd.DataFrame({"day": days, "class": pd.Categorical(days, days, True)}, list("abc"))
    found = flows.sort(frame, by="class", **one).to_pandas()
    pd.testing.assert_frame_equal(found, frame)


@pytest.mark.parametrize("other", [None, np.datetime64(5, "ms")])
def test_partitions_of_which_only_some_have_times_in_seconds(other, one):
    sizes = pd.Categorical([30, 10, 20, 30], [30, 20, 10], ordered=True)
    frame = pd.DataFrame({"key": [4, 3, 2, 1], "size": sizes}, list("abcd"))
    parts = frame[:2].assign(time=other), frame[2:].assign(time=np.datetime64(7, "s"))
    lazy = dd.from_delayed(list(map(dask.delayed, parts)), parts[1][:0], verify_meta=False)
    found = flows.sort(lazy, by="key", **one).to_pandas()
    assert found["time"].tolist() == list(
        map(pd.Timestamp, [parts[1].time.iloc[0]] * 2 + [other] * 2)
    )
    assert found["size"].equals(frame["size"][::-1].set_axis(found.index))
    assert found.index.tolist() == list("dcba")


def test_a_partition_with_times_in_seconds_may_outgrow_the_budget(one, tmp_path):
    def times(rows):
        return pd.DataFrame({"time": np.arange(rows).astype("datetime64[s]"), "value": 1.0})

    lazy = dd.from_map(times, [1 << 21], meta=times(0))
    result = flows.export(lazy, tmp_path / "t.zarr", **one | {"memory": "32MiB"})
    pd.testing.assert_frame_equal(result.to_pandas(), times(1 << 21))


@pytest.mark.parametrize("name", ["t.zarr", "t.parquet"])
def test_arrow_dtypes_of_times_come_back(name, one, tmp_path):
    kinds = [pa.date32(), pa.date64(), pa.time32("s"), pa.duration("s"), pa.timestamp("s")]
    kinds += pa.timestamp("us", "Europe/Paris"), pa.timestamp("s", "+01:00")
    columns = {str(kind): pa.array([0, None], kind) for kind in kinds}
    frame = pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)
    pd.testing.assert_frame_equal(flows.export(frame, tmp_path / name, **one).to_pandas(), frame)
    if name.endswith(".parquet"):
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / name), frame)
