import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore.chunked import InputError
from outcore.chunked.arrays._npy import NpyArray
from outcore.chunked.formats._open import open_dataset
from tests.chunked.reading import text


def test_repeated_text_in_parquet_comes_in_batches_of_its_real_size(tmp_path):
    pq.write_table(pa.table({"a": ["x" * 1000] * 5000}), tmp_path / "a.parquet")
    assert max(b.nbytes for b in open_dataset(tmp_path / "a.parquet").batches(50_000)) < 51_000


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">i8"])
def test_npy_in_either_order_and_byte_order(order, dtype, tmp_path):
    values = np.arange(6000).reshape(200, 30).astype(dtype, order=order)
    np.save(tmp_path / "a.npy", values)
    out = np.empty((150, 7))
    NpyArray.open(tmp_path / "a.npy").read(out, 50, 20)
    np.testing.assert_array_equal(out, values[50:, 20:27])


def test_npy_records_are_a_table(read, tmp_path):
    np.save(tmp_path / "a.npy", np.array([(1, 0.5), (2, 4)], [("n", ">i2"), ("x", "f8")]))
    assert read(tmp_path / "a.npy") == {"n": [1, 2], "x": [0.5, 4]}


@pytest.mark.parametrize(
    "values", [np.zeros((2, 2, 2)), np.float64(1), np.array(["a"]), np.array([{}], object)]
)
def test_npy_that_is_not_a_matrix_of_numbers(values, tmp_path):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(InputError, match=r"a\.npy"):
        open_dataset(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.parquet"])
@pytest.mark.parametrize("keep", [0, 5, 200])
def test_truncated_binary_files(name, keep, tmp_path):
    np.save(tmp_path / "a.npy", np.arange(100))
    pq.write_table(pa.table({"a": range(100)}), tmp_path / "a.parquet")
    path = text(tmp_path, (tmp_path / name).read_bytes()[:keep], name)
    with pytest.raises(InputError, match=name):
        open_dataset(path)


def test_parquet_streams_in_batches(read, tmp_path):
    table = pa.table({"a": range(1000), "b": [None, "x"] * 500})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=300)
    assert read(tmp_path / "a.parquet") == table.to_pydict()
    assert max(map(len, open_dataset(tmp_path / "a.parquet").batches(1600))) <= 100


def test_parts_are_read_in_natural_order(read, tmp_path):
    for part in range(12):
        pq.write_table(pa.table({"a": [part]}), tmp_path / f"part.{part}.parquet")
    assert read(tmp_path) == {"a": list(range(12))}


@pytest.mark.parametrize("name", ["a.json", "a.pkl", "a.tar.gz", "a.XLSX"])
def test_a_format_that_would_half_parse_is_refused(name, tmp_path):
    with pytest.raises(InputError, match=r"files are not read|one object on each line"):
        open_dataset(text(tmp_path, "[1,\n2]", name))


def test_hive_folders_are_columns(read, tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "year": [7, 7, 19], "zip": ["007", "7", "a/b"]})
    frame.to_parquet(tmp_path / "t", partition_cols=["year", "zip"])
    (tmp_path / "t" / "_SUCCESS").touch()
    assert pd.DataFrame(read(tmp_path / "t")).sort_values("x").to_dict("list") == frame.to_dict(
        "list"
    )
    assert read(tmp_path / "t" / "year=19" / "*") == {"x": [3], "zip": ["a/b"]}
    assert sum(map(len, open_dataset(tmp_path / "t").select(["year"]).batches(99))) == 3


def test_parts_may_differ_only_in_ways_that_lose_nothing(read, tmp_path):
    pq.write_table(pa.table({"a": pa.array([1], "int8"), "b": [None]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"a": [2**60], "b": ["x"]}), tmp_path / "1.PARQUET")
    assert read(tmp_path) == {"a": [1, 2**60], "b": [None, "x"]}
    pq.write_table(pa.table({"a": [0.5], "b": ["x"]}), tmp_path / "2.parquet")
    with pytest.raises(InputError, match=r"'a' is int64 in .*1.PARQUET, .* need double"):
        read(tmp_path)
    (tmp_path / "1.PARQUET").unlink()
    assert read(tmp_path) == {"a": [1.0, 0.5], "b": [None, "x"]}
    pq.write_table(pa.table({"a": ["1"]}), tmp_path / "3.parquet")
    with pytest.raises(InputError, match=r"'a' is string in .*3.parquet, and double in"):
        read(tmp_path)


@pytest.mark.parametrize(
    "kinds", [("uint8", "uint16"), ("float16", "float32"), ("float64", "float32")]
)
def test_parts_take_the_widest_of_their_numbers(read, kinds, tmp_path):
    parts = [np.array([1.1, 250], kind) for kind in kinds]
    for number, values in enumerate(parts):
        pq.write_table(pa.table({"a": values}), tmp_path / f"{number}.parquet")
    assert read(tmp_path) == {"a": np.concatenate(parts).tolist()}


def test_parts_are_matched_by_the_names_of_their_columns(read, tmp_path):
    pq.write_table(pa.table({"a": [1], "b": [2]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"b": [4], "a": [3]}), tmp_path / "1.parquet")
    assert list(read(tmp_path).items()) == [("a", [1, 3]), ("b", [2, 4])]


def test_a_column_is_null_in_a_part_that_lacks_it(read, tmp_path):
    pq.write_table(pa.table({"a": [1], "s": [{"x": 1}]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"c": ["z"], "s": [{"x": 2, "y": "b"}]}), tmp_path / "1.parquet")
    structs = [{"x": 1, "y": None}, {"x": 2, "y": "b"}]
    assert read(tmp_path) == {"a": [1, None], "s": structs, "c": [None, "z"]}
    assert "lack 'a', 'c'" in open_dataset(tmp_path).notices[0]
    assert read(open_dataset(tmp_path).select(["c"])) == {"c": [None, "z"]}
    pq.write_table(pa.table({"other": [1]}), tmp_path / "2.parquet")
    with pytest.raises(InputError, match=r"2.parquet has none of the columns"):
        read(tmp_path)


def test_an_index_that_pandas_saved_in_one_part_is_named(read, tmp_path):
    frame = pd.DataFrame({"a": range(5)})
    frame.to_parquet(tmp_path / "0.parquet")
    frame.iloc[[0, 1, 4]].to_parquet(tmp_path / "1.parquet")
    with pytest.raises(InputError, match="index=False"):
        read(tmp_path)


def test_parts_with_no_rows_have_no_say_in_the_columns(read, tmp_path):
    pq.write_table(pa.table({}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"a": np.zeros(0)}), tmp_path / "2.parquet")
    assert open_dataset(tmp_path).schema == pa.schema({"a": pa.float64()})
    pq.write_table(pa.table({"a": [2**60 + 1]}), tmp_path / "1.parquet")
    assert read(tmp_path) == {"a": [2**60 + 1]}


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_repeated_text_after_short_text_comes_in_small_batches(kind, tmp_path):
    table = pa.table({"text": pa.array(["", None] * 50 + ["x" * 2000] * 5000, kind)})
    pq.write_table(table, tmp_path / "t.parquet")
    batches = list(open_dataset(tmp_path / "t.parquet").batches(100_000))
    assert pa.Table.from_batches(batches) == table
    assert max(batch.nbytes for batch in batches) < 110_000
