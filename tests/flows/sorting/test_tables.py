"""Tables with text, nulls and times, against Arrow's stable sort."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dask.utils import parse_bytes
from hypothesis import example, given, settings
from hypothesis import strategies as st

from outcore import flows
from outcore.chunked import BudgetError, InputError
from tests.flows.sorting.tables import KEYS, arrow_sort, events, plain
from tests.flows.sorting.test_kernels import DTYPES, awkward
from tests.support import sized, within

DIRECTIONS = st.dictionaries(st.sampled_from(KEYS), st.booleans(), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def saved(device, tmp_path_factory):
    folder, tables = tmp_path_factory.mktemp("events"), {}
    for rows in (0, 1, 300, "many"):
        many = 40_000 if device == "gpu" else 14_000
        tables[rows] = events(many if rows == "many" else rows), folder / f"{rows}.parquet"
        pq.write_table(*tables[rows], row_group_size=3000)
    return tables


def by(keys):
    return [f"{name}:{'desc' if down else 'asc'}" for name, down in keys.items()]


@settings(max_examples=12)
@example({"word": True, "value": False, "time": True}, "many", "4MiB", 3)
@given(
    DIRECTIONS,
    st.sampled_from(["many", 300, 1, 0]),
    st.sampled_from(["4MiB", "64MiB"]),
    st.integers(1, 3),
)
def test_any_keys_budget_and_workers(three, saved, keys, rows, budget, workers):
    table, path = saved[rows]
    result = flows.sort(path, by=by(keys), **within(budget, three), workers=workers)
    assert result.schema == table.schema
    assert (rows, budget) != ("many", "4MiB") or result.report.facts["runs"] > 1
    assert plain(result.to_arrow()) == plain(arrow_sort(table, keys))


@settings(max_examples=13)
@example({"url": False, "word": True}, "many", "2MiB", 3)
@given(
    DIRECTIONS,
    st.sampled_from(["many", 300, 1, 0]),
    st.sampled_from(["2MiB", "64MiB"]),
    st.integers(1, 3),
)
def test_unique_keys_and_their_counts(three, saved, keys, rows, budget, workers):
    table, path = saved[rows]
    result = flows.sort(path, by=by(keys), unique=True, **within(budget, three), workers=workers)
    if (rows, budget) == ("many", "2MiB") and "url" in keys:
        assert result.report.facts["runs"] > 1
    ordered, rows = arrow_sort(table, keys).select(list(keys)), len(table)
    columns = [ordered[name].to_pylist() for name in keys]
    cells = [
        ["NaN" if cell != cell else cell for cell in row] for row in zip(*columns, strict=True)
    ]
    firsts = [row for row in range(rows) if row == 0 or cells[row] != cells[row - 1]]
    counts = pa.array(np.diff([*firsts, rows]), pa.int64())
    expected = ordered.take(pa.array(firsts, pa.int64())).append_column("count", counts)
    assert plain(result.to_arrow()) == plain(expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_unique_numbers_of_every_width(dtype, one):
    keys = awkward(dtype, 60_000)
    table = flows.sort(keys, unique=True, **within("1MiB", one)).to_arrow()
    for found, expected in zip(table, np.unique(keys, return_counts=True), strict=True):
        np.testing.assert_array_equal(found.to_numpy(), expected)


def test_runs_are_collapsed_before_they_are_written(one, tmp_path):
    sizes = []

    def watch(event):
        if event.stage == "sort merge" and not sizes:
            sizes.extend(file.stat().st_size for file in tmp_path.glob("s/*/runs-*/*/*"))

    options = {"scratch": tmp_path / "s", "progress": watch, **within("2MiB", one)}
    result = flows.sort(np.tile([5, 3], 150_000), tmp_path / "o.csv", unique=True, **options)
    assert result.path.read_text().split() == ['"0","count"', "3,150000", "5,150000"]
    assert 0 < max(sizes) < 1000


@pytest.mark.parametrize("out", ["o.parquet", "o/", "o.csv"])
def test_every_output_keeps_the_types(out, saved, anywhere, tmp_path):
    table, path = saved[300]
    result = flows.sort(path, f"{tmp_path}/{out}", by="url,time", descending=True, **anywhere)
    expected = arrow_sort(table, {"url": True, "time": True})
    if out == "o.csv":  # which has one NaN, and one way to write no text
        assert plain(result.to_arrow().drop(["value", "word"])) == plain(
            expected.drop(["value", "word"])
        )
    else:
        assert pq.read_table(result.path).schema == table.schema
        assert plain(pq.read_table(result.path)) == plain(expected)


@pytest.mark.parametrize("budget", ["3MiB", "4MiB"])
def test_long_rows_that_sort_together_stay_within_the_budget(budget, anywhere, tmp_path):
    random, rows = np.random.default_rng(0), sized(anywhere, 25_000, 60_000)
    lengths = np.where(random.random(rows) < 0.02, 4000, 3)
    cells = [
        "z" * length + str(n) for length, n in zip(lengths, random.permutation(rows), strict=True)
    ]
    pq.write_table(pa.table({"count": cells}), tmp_path / "t.parquet", row_group_size=500)
    store = flows.export(tmp_path / "t.parquet", tmp_path / "t.zarr", **anywhere)
    result = flows.sort(store, unique=budget == "4MiB", **within(budget, anywhere))
    assert result.to_arrow()["count"].to_pylist() == sorted(cells)
    assert result.report.facts["runs"] > 2
    assert result.schema.names == ["count", "count_"][: len(result.schema)]


def test_a_row_too_long_for_the_budget_is_refused_with_one_that_will_do(one):
    cells = ["b", "a" * 400_000, "c"] * 30
    with pytest.raises(BudgetError) as refusal:
        flows.sort(cells, **one | {"device": "cpu"}, memory="2MiB")
    result = flows.sort(cells, **one, memory=2 * parse_bytes(str(refusal.value).split()[-1][:-1]))
    assert result.to_arrow()[0].to_pylist() == sorted(cells)


def test_parquet_numbers_with_and_without_nulls(one, tmp_path):
    table = events(9000).select(KEYS[:5])
    (tmp_path / "in").mkdir()
    for part, (start, length) in enumerate([(0, 4000), (4000, 0), (4000, 5000)]):
        pq.write_table(
            table.slice(start, length), tmp_path / f"in/{part}.parquet", row_group_size=700
        )
    pq.write_table(table, tmp_path / "uncounted.parquet", write_statistics=False)
    for name, keys in ("in", ["day", "time"]), ("in", KEYS[:5]), ("uncounted.parquet", ["group"]):
        options = {"by": keys, "columns": keys[::-1], **within("4MiB", one)}
        found = flows.sort(tmp_path / name, tmp_path / "o.parquet", overwrite=True, **options)
        expected = table.sort_by([(key, "ascending") for key in keys]).select(keys[::-1])
        assert plain(pq.read_table(found.path)) == plain(expected)


def test_parts_as_pandas_saves_them(one, tmp_path):
    (tmp_path / "in").mkdir()
    names = [f"{n % 100}_{n // 100}" for n in range(300)]
    for part in range(3):
        kinds = pd.Categorical(names[100 * part :][:100])
        frame = pd.DataFrame({"k": kinds}, pd.RangeIndex(100, name="id"))
        frame.to_parquet(tmp_path / f"in/{part}.parquet")
    result = flows.sort(tmp_path / "in", **one)
    assert result.to_pandas()["k"].tolist() == sorted(names)
    assert result.to_pandas().index.tolist() == [names.index(k) % 100 for k in sorted(names)]
    (tmp_path / "in/more").mkdir()
    frame.to_parquet(tmp_path / "in/more/3.parquet")
    assert flows.sort(tmp_path / "in", **one).rows == 400


def test_values_that_would_change_are_refused(one, tmp_path):
    field = pa.field("p", pa.int64(), metadata={"ARROW:extension:name": "calendar.month"})
    pq.write_table(pa.table([[601]], pa.schema([field])), tmp_path / "p.parquet")
    with pytest.raises(InputError, match=r"calendar\.month"):
        flows.sort(tmp_path / "p.parquet", **one)
    pq.write_table(pa.table({"k": [2**53 + 1, None]}), tmp_path / "k.parquet")
    with pytest.raises(InputError, match="would round"):
        flows.sort(tmp_path / "k.parquet", tmp_path / "k.npy", **one)


def test_an_empty_cell_of_text_goes_last(one, tmp_path):
    (tmp_path / "t.csv").write_text("k,v\n,1\nb,2\nNA,3\n")
    result = flows.sort(tmp_path / "t.csv", tmp_path / "o.csv", by="k", **one)
    assert result.to_arrow()["k"].to_pylist() == ["NA", "b", None]


def test_sorting_changes_no_covariance_of_decimals(saved, one):
    path, options = saved[300][1], {"columns": "price,row", "missing": "drop", **one}
    before, after = (
        flows.cov(data, **options) for data in (path, flows.sort(path, by="url", **one))
    )
    np.testing.assert_allclose(after.to_numpy(), before.to_numpy())


def test_keys_as_numpy_and_pandas_give_them(one):
    for by, descending in (np.int64(1), np.True_), (pd.Index([1, 0]), np.array([True, False])):
        result = flows.sort([[0, 1], [1, 2]], by=by, descending=descending, **one)
        assert (result.to_numpy().tolist(), result.searchsorted(np.array(1))) == (
            [[1, 2], [0, 1]],
            1,
        )
