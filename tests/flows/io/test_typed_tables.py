"""Parquet, Arrow and frames come out as they went in, but for what the user declares."""

import datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore import flows
from outcore.chunked import InputError, Table
from outcore.chunked.formats._open import open_dataset

SIZES = ["small", "medium", "large", "unused"]


def frame():
    return pd.DataFrame(
        {
            "size": pd.Categorical(["large", "small", None, "medium"], SIZES, ordered=True),
            "big": pd.array([2**53 + 1, None, 3, 4], "Int64"),
            "whole": pd.array([4, 3, 2, 1], "Int16"),
            "flag": pd.array([True, None, False, True], "boolean"),
            "name": pd.array(["d", None, "b", "a"], "string"),
            "kind": pd.Categorical(["z", "y", "z", "x"], ["z", "y", "x"]),
            "when": pd.date_range("2024-01-01", periods=4, tz="Europe/Berlin"),
        },
        pd.Index(["p", "q", "r", "s"], name="label"),
    )


def read(path):
    return pa.Table.from_batches(open_dataset(path).batches(1 << 20))


@pytest.mark.parametrize("name", ["out.parquet", "out.zarr", "out/"])
def test_pandas_types_order_and_index_survive(one, tmp_path, name):
    frame().to_parquet(tmp_path / "in.parquet", row_group_size=2)
    result = flows.sort(tmp_path / "in.parquet", f"{tmp_path}/{name}", by="size", **one)
    pd.testing.assert_frame_equal(result.to_pandas(), frame().sort_values("size"))
    assert not result.report.notices
    if name == "out.zarr":
        found = Table.open(tmp_path / name).between("medium", "large")
        assert found["size"].to_pylist()[0] == "medium"
    else:
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / name), frame().sort_values("size"))


def test_a_frame_keeps_them_too(one):
    data = frame().assign(grade=pd.Categorical([1, 2, 3, 1], [3, 1, 2], ordered=True))
    for key in ("size", "grade"):
        expected = data.sort_values(key, ascending=False, kind="stable")
        found = flows.sort(data, by=key, descending=True, **one).to_pandas()
        pd.testing.assert_frame_equal(found, expected)
    pl = pytest.importorskip("polars")
    sizes = pl.DataFrame({"k": pl.Series(["large", "small"], dtype=pl.Enum(SIZES))})
    assert flows.sort(sizes, **one).to_arrow()["k"].to_pylist() == ["small", "large"]


@pytest.mark.parametrize("index", [pd.RangeIndex(4, name="id"), pd.RangeIndex(30, 10, -5)])
def test_a_range_index_moves_with_its_rows(one, tmp_path, index):
    data = pd.DataFrame({"k": [3, 1, 2, 0]}, index)
    data.to_parquet(tmp_path / "in.parquet")
    for each in (tmp_path / "in.parquet", pa.Table.from_pandas(data)):
        pd.testing.assert_frame_equal(flows.sort(each, **one).to_pandas(), data.sort_values("k"))


def test_an_order_that_the_file_has_lost_is_not_guessed(one, tmp_path):
    frame().to_parquet(tmp_path / "plain.parquet", use_dictionary=False)
    pd.DataFrame({"size": pd.Categorical([1, 2], [2, 1], True)}).to_parquet(tmp_path / "n.parquet")
    for name in ("plain.parquet", "n.parquet"):
        with pytest.raises(InputError, match="--types size="):
            flows.sort(tmp_path / name, by="size", **one)
    found = flows.sort(tmp_path / "n.parquet", types="size=int64", **one)
    assert found.to_arrow()["size"].to_pylist() == [1, 2]


def test_a_wide_file_is_converted_in_bands(one, tmp_path):
    values = np.random.default_rng(0).integers(-1, 2000, (6, 520))
    values[2, 519] = -1
    data = pd.DataFrame(values, pd.RangeIndex(6, name="id")).rename(columns=str)
    data.to_parquet(tmp_path / "in.parquet")
    found = flows.import_matrix(tmp_path / "in.parquet", na_values=-1, **one).to_numpy()
    np.testing.assert_array_equal(found, np.where(values < 0, np.nan, values))


def test_nullability_and_field_ids_survive(one, tmp_path):
    kinds = {"k": pa.int32(), "text": pa.string(), "price": pa.decimal128(9, 2)}
    fields = [
        pa.field(name, kind, name == "price", {"PARQUET:field_id": str(7 + place)})
        for place, (name, kind) in enumerate(kinds.items())
    ]
    table = pa.table([[2, 1], ["a", "b"], [Decimal("1.50"), None]], pa.schema(fields, {"a": "b"}))
    pq.write_table(table, tmp_path / "in.parquet")
    flows.sort(tmp_path / "in.parquet", tmp_path / "sorted.zarr", by="k", **one)
    flows.export(tmp_path / "sorted.zarr", tmp_path / "out.parquet", **one)
    found = pq.read_table(tmp_path / "out.parquet")
    assert found.equals(table.sort_by("k"))
    assert found.schema.equals(pq.read_schema(tmp_path / "in.parquet"), check_metadata=True)


def test_parts_of_integers_and_decimals_are_promoted(one, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    amounts = [2**63 - 1, Decimal("0.25"), 2**64 - 1]
    for number, amount in enumerate(amounts):
        column = pa.array([amount], pa.uint64() if number == 2 else None)
        pq.write_table(pa.table({"amount": column}), folder / f"{number}.parquet")
    assert flows.sort(folder, **one).to_arrow()["amount"].to_pylist() == sorted(amounts)


def test_int96(one, tmp_path):
    def write(name, times):
        pq.write_table(
            pa.table({"t": times}), tmp_path / name, use_deprecated_int96_timestamps=True
        )

    times = [datetime.datetime(9999, 12, 31), None, datetime.datetime(1, 1, 1, 0, 0, 0, 1)]
    write("far.parquet", times)
    found = flows.sort(tmp_path / "far.parquet", **one).to_arrow()
    assert found["t"].to_pylist() == [times[2], times[0], None]
    write("fine.parquet", fine := pa.array([-1, 10**18 + 1], pa.timestamp("ns")))
    assert read(tmp_path / "fine.parquet")["t"].combine_chunks() == fine
    with pytest.raises(InputError, match="No 64-bit unit"):
        read(tmp_path)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_delta_text(tmp_path, encoding):
    table = pa.table({"k": ["pear", None, "peach"]})
    pq.write_table(table, tmp_path / "d.parquet", use_dictionary=False, column_encoding=encoding)
    assert read(tmp_path / "d.parquet") == table


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 2)])
def test_cov_takes_a_column_of_lists_as_its_variables(one, kind):
    table = pa.table({"id": [1, 3], "vector": pa.array([[1, 2], [3, 5]], kind)})
    np.testing.assert_allclose(flows.cov(table, **one).to_numpy(), np.cov([[1, 3], [1, 3], [2, 5]]))
    assert flows.cov(table, columns="id", **one).to_numpy().tolist() == [[2]]


@pytest.mark.parametrize("form", ["parquet", "zarr", "frame"])
def test_types_and_na_values(one, tmp_path, form):
    data = pd.DataFrame(
        {
            "amount": ["10", " 9", "?", "-999"],
            "day": ["25/12/2023", "13/01/2024", "?", "05/03/2024"],
            "code": pd.array([7, -999, 8, 9], "Int64"),
            "level": pd.Categorical(["b", "?", "a", "b"], ["b", "?", "a"], ordered=True),
            "x": [0.5, 1.5, -999, 4],
        }
    )
    if form != "frame":
        data = flows.export(data, tmp_path / f"in.{form}", **one).path
    types = ["amount=int64", "day=date32:%d/%m/%Y", "code=string"]
    result = flows.sort(data, by="amount", types=types, na_values="?,-999", **one)
    day = datetime.date
    assert result.to_arrow().to_pydict() == {
        "amount": [9, 10, None, None],
        "day": [day(2024, 1, 13), day(2023, 12, 25), None, day(2024, 3, 5)],
        "code": [None, "7", "8", "9"],
        "level": [None, "b", "a", "b"],
        "x": [1.5, 0.5, None, 4],
    }
    assert result.to_pandas()["level"].cat.categories.tolist() == ["b", "a"]
    found = flows.cov(data, columns="code,x", na_values=-999, missing="drop", **one)
    np.testing.assert_allclose(found, np.cov([[7, 9], [0.5, 4]]))
    with pytest.raises(InputError, match=r"'amount'.*\?.*--na-values"):
        flows.sort(data, by="amount", types="amount=int64", **one)


def test_text_parts_take_columns_from_their_folders(anywhere, tmp_path):
    parts = {"year=2026/site=b": "1,7\n4,8\n", "year=999/site=a": "3,5\n" * 20_000 + "2,2.5\n"}
    for folder, rows in parts.items():
        (tmp_path / "in" / folder).mkdir(parents=True)
        (tmp_path / "in" / folder / "0.csv").write_text("k,x\n" + rows)
    expected = pd.DataFrame(
        [(3, 5, 999, "a")] * 20_000 + [(2, 2.5, 999, "a"), (1, 7, 2026, "b"), (4, 8, 2026, "b")],
        columns=["k", "x", "year", "site"],
    )
    found = flows.sort(tmp_path / "in", by="k", **anywhere)
    pd.testing.assert_frame_equal(
        found.to_pandas(), expected.sort_values("k", kind="stable", ignore_index=True)
    )


@pytest.mark.parametrize("holder", [1, 2])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_only_some_parts_repeat_their_folders_column(suffix, holder, one, tmp_path):
    for day in 1, 2:
        (folder := tmp_path / f"day={day}").mkdir()
        rows = duckdb.sql(f"select {10 * day} id, 'a' site, {day} as day")
        rows = rows if day == holder else rows.project("id, site")
        rows.query("rows", f"copy rows to '{folder}/0.{suffix}'")
    found = flows.sort(tmp_path, by="id", columns="day", where="day > 0", **one)
    assert found.to_arrow()["day"].to_pylist() == [1, 2]


def test_folders_of_text_parts_serve_every_flow(one, tmp_path):
    for site, rows in {"b": "1,7\n4,9\n", "a": "3,5\n2,1\n"}.items():
        (tmp_path / f"in/n=7/site={site}").mkdir(parents=True)
        (tmp_path / f"in/n=7/site={site}/0.csv").write_text("k,x\n" + rows)
    found = flows.cov(tmp_path / "in", by="site", columns="k,x", **one).to_numpy()
    np.testing.assert_allclose(found, [np.cov([[3, 2], [5, 1]]), np.cov([[1, 4], [7, 9]])])
    groups = flows.components(tmp_path / "in", source_column="k", target_column="site", **one)
    assert groups.to_arrow()["vertex"].to_pylist() == ["1", "2", "3", "4", "a", "b"]
    flows.sort(tmp_path / "in", tmp_path / "out.csv", by="site,k", types="n=string", **one)
    assert pd.read_csv(tmp_path / "out.csv").iloc[0].to_dict() == {
        "k": 2,
        "x": 1,
        "n": 7,
        "site": "a",
    }
