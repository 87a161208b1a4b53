"""Tables that are sorted whole on the card, and those that turn out not to fit there."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore import flows
from tests.flows.sorting.tables import arrow_sort, events, plain

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["arrow", "cudf"])
def options(request, one):
    if one["device"] == "cpu" or (request.param == "cudf" and not find_spec("pylibcudf")):
        pytest.skip("needs a GPU, and the reader")
    return {**one, "reader": request.param, "gpu_memory": "2GiB"}


def saved(table, folder, group_rows=20_000):
    pq.write_table(table, path := folder / "t.parquet", group_rows)
    return path


def was_resident(result):
    return (result.report.facts["runs"], result.report.facts["merges"]) == (1, 0)


@pytest.mark.parametrize("out", ["o.parquet", "o.zarr"])
@pytest.mark.parametrize(
    "keys", [{"word": True, "value": False}, {"flag": False, "url": True}, {"group": True}]
)
def test_every_flat_type_comes_along_in_a_stable_order(keys, out, options, tmp_path):
    table = events(150_001)
    expected = arrow_sort(table, keys)
    if options["reader"] == "cudf":  # which takes neither
        table, expected = (each.drop(["kind", "price"]) for each in (table, expected))
    by = [f"{name}:{'desc' if down else 'asc'}" for name, down in keys.items()]
    result = flows.sort(saved(table, tmp_path), tmp_path / out, by=by, memory="64MiB", **options)
    assert was_resident(result)
    assert plain(result.to_arrow()) == plain(expected)


def test_some_columns_by_a_key_that_is_left_out(options, tmp_path):
    table = events(60_000)
    path = saved(table.drop(["kind", "price"]), tmp_path)
    result = flows.sort(path, tmp_path / "o.csv", by="url", columns="row,group", **options)
    expected = arrow_sort(table, {"url": False})
    assert was_resident(result)
    assert result.to_arrow()["row"].to_pylist() == expected["row"].to_pylist()


def test_the_order_of_text_rows(options, tmp_path):
    words = [f"w{number}" for number in np.random.default_rng(0).integers(0, 999, 200_000)]
    (path := tmp_path / "t.csv").write_text("word,same\n" + "".join(f"{w},x\n" for w in words))
    result = flows.sort(path, by="word", argsort=True, **options)
    assert was_resident(result)
    np.testing.assert_array_equal(result.to_numpy().ravel(), np.argsort(words, kind="stable"))


@pytest.mark.parametrize("by", ["amount:desc,day", "day,count:desc", "word"])
@pytest.mark.parametrize("late", ["7,w1,1.5", '7,"w,1",1.5', "007,w1,1.5"])
def test_text_keeps_its_cells_and_sorts_by_value(by, late, options, tmp_path):
    random, rows = np.random.default_rng(0), 30_000
    counts, words, amounts = random.integers(-99, 999, (3, rows)).tolist()
    days = np.datetime64("2026-01-01") + random.integers(0, 99, rows)
    lines = [
        f"{count},{f'é{word}' if word > 0 else ''},{amount / 4},{day}"
        for count, word, amount, day in zip(counts, words, amounts, days, strict=True)
    ]
    lines = ["count,word,amount,day", *lines, f"{late},2026-01-05"]
    (path := tmp_path / "t.csv").write_text("\n".join(lines), "utf-8")
    result = flows.sort(path, tmp_path / "o.csv", by=by, **options)
    assert was_resident(result)
    on_cpu = options | {"device": "cpu", "reader": "arrow", "gpu_memory": None}
    flows.sort(path, expected := tmp_path / "expected.csv", by=by, **on_cpu)
    assert result.path.read_bytes() == expected.read_bytes()
    found, keys = pd.read_csv(result.path), [key.partition(":") for key in by.split(",")]
    order = {"by": [key[0] for key in keys], "ascending": [not key[1] for key in keys]}
    assert found.equals(pd.read_csv(path).sort_values(**order, kind="stable", ignore_index=True))


def test_nulls_in_one_late_row_and_cells_of_odd_widths(options, tmp_path):
    rows, random = 100_000, np.random.default_rng(0)
    last = np.arange(rows) == rows - 1
    table = pa.table(
        {
            "key": pa.array(random.integers(0, 50, rows).astype(str)),
            "late": pa.array(random.random(rows), mask=last),
            "empty": pa.array([""] * rows),
            "three": pa.Array.from_buffers(
                pa.binary(3), rows, [None, pa.py_buffer(random.bytes(3 * rows))]
            ),
        }
    )
    result = flows.sort(saved(table, tmp_path), tmp_path / "o.parquet", by="key", **options)
    assert was_resident(result)
    assert pq.read_table(result.path) == table.sort_by("key")


def test_long_rows_that_sort_together_leave_in_short_ranges(options, tmp_path):
    rows = 40_000
    cells = [f"z{n}" + "x" * 20_000 if n % 50 == 0 else f"a{n}" for n in range(rows)]
    table = pa.table({"cell": cells, "row": np.arange(rows)})
    path, out = saved(table, tmp_path, 500), tmp_path / "o.parquet"
    result = flows.sort(path, out, by="cell", memory="64MiB", **options)
    assert was_resident(result)
    assert pq.read_table(out) == table.sort_by("cell")
    file = pq.ParquetFile(out)
    assert max(file.read_row_group(n).nbytes for n in range(file.num_row_groups)) < 10 << 20


@pytest.mark.parametrize("workers", [1, 2])
def test_a_larger_table_leaves_the_card_in_long_runs(workers, three, tmp_path):
    if three["device"] == "cpu":
        pytest.skip("needs a GPU")
    table = events(100_000)
    table = pa.concat_tables([table] * 10).drop("row").append_column("row", [np.arange(10**6)])
    options = {"memory": "256MiB", "gpu_memory": "128MiB", "workers": workers, **three}
    result = flows.sort(saved(table, tmp_path), tmp_path / "o.parquet", by="group,url", **options)
    assert 1 < result.report.facts["runs"] <= 6
    assert plain(result.to_arrow()) == plain(arrow_sort(table, {"group": False, "url": False}))


def test_a_table_far_larger_than_its_footer_suggests_goes_through_runs(options, tmp_path):
    rows = 60_000
    cells = pa.array(["", "x" * 3000]).take((np.arange(rows) >= 100).astype(int))
    table = pa.table({"key": np.arange(rows)[::-1] // 7, "cell": cells})
    options = options | {"gpu_memory": "192MiB", "by": "key"}
    result = flows.sort(saved(table, tmp_path, 5000), tmp_path / "o.parquet", **options)
    assert not was_resident(result)
    assert pq.read_table(result.path) == table.sort_by("key")
