import gc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

from outcore import flows
from outcore.chunked import InputError
from tests.chunked.stores.test_stores import TABLE
from tests.support import plain_zarr, within

OUTPUTS = ["out.zarr", "out.npy", "out.parquet", "out.csv", "parts/"]
VALUES = np.random.default_rng(0).standard_normal((30_000, 20)).astype("float32")


def load(path):
    """An output's values, by other programs' readers."""
    if path.suffix == ".zarr":
        return zarr.open_group(path, mode="r")["values"][:]
    if path.suffix == ".npy":
        return np.load(path)
    return (
        pd.read_csv(path, dtype="float32") if path.suffix == ".csv" else pd.read_parquet(path)
    ).to_numpy()


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_matrix_in_every_format(name, three, tmp_path):
    source = plain_zarr(tmp_path / "in", VALUES, (1000, 7))
    result = flows.export(source, f"{tmp_path}/{name}", **within("6MiB", three))
    np.testing.assert_array_equal(load(result.path), VALUES, strict=True)
    np.testing.assert_array_equal(result.to_numpy(), VALUES, strict=True)
    for where in [
        np.s_[29_000:3:-977, 4],
        np.s_[-1],
        np.s_[5:5],
        np.s_[7, 2:9:3],
        np.s_[3, 4],
        np.s_[::-7, ::-3],
    ]:
        np.testing.assert_array_equal(result[where], VALUES[where])
    np.testing.assert_array_equal(flows.import_matrix(result, **three)[:].astype("float32"), VALUES)
    assert {path.name for path in tmp_path.iterdir()} == {"in", name.strip("/")}


def test_parts_are_written_by_several_workers_and_keep_their_order(three, tmp_path):
    result = flows.export(pa.table({"0": np.arange(900_000)}), f"{tmp_path}/parts/", **three)
    assert len(list(result.path.iterdir())) == 3
    np.testing.assert_array_equal(pq.read_table(result.path)["0"], np.arange(900_000))


def test_a_table_goes_from_parquet_to_zarr_and_back(tmp_path):
    pq.write_table(TABLE, tmp_path / "a.parquet")
    store = flows.export(tmp_path / "a.parquet", tmp_path / "b.zarr")
    store.save(tmp_path / "c.zarr").save(tmp_path / "d.parquet")
    assert pq.read_table(tmp_path / "d.parquet").to_pydict() == TABLE.to_pydict()
    with pytest.raises(InputError, match="'Text' is not numbers"):
        store.save(tmp_path / "e.npy")


def test_csv_keeps_text_from_running_as_a_formula(tmp_path):
    table = pa.table({"=name": ["=1+1", "@x", "-a", "a=b"], "n": [-1, 2, None, 4]})
    pq.write_table(table, tmp_path / "a.parquet")
    flows.export(tmp_path / "a.parquet", tmp_path / "safe.csv")
    flows.export(tmp_path / "a.parquet", tmp_path / "raw.csv", raw_text=True)
    safe = '"\'=name","n"\n"\'=1+1",-1\n"\'@x",2\n"\'-a",\n"a=b",4\n'
    assert (tmp_path / "safe.csv").read_text() == safe
    assert (tmp_path / "raw.csv").read_text() == safe.replace("'", "")


def test_a_lone_column_keeps_its_nulls_in_csv(tmp_path):
    pq.write_table(pa.table({"x": [1, None, 3]}), tmp_path / "a.parquet")
    result = flows.export(tmp_path / "a.parquet", tmp_path / "a.csv")
    assert result.to_arrow()["x"].to_pylist() == [1, None, 3]
    np.testing.assert_array_equal(pd.read_csv(result.path)["x"], [1, np.nan, 3])


@pytest.mark.parametrize("name", OUTPUTS)
def test_ranks_in_every_format(name, tmp_path):
    result = flows.pagerank([[2**60, 1]], f"{tmp_path}/{name}", tol=1e-14)
    expected = [(1, pytest.approx(37 / 57)), (2**60, pytest.approx(20 / 57))]
    assert result.top() == expected
    assert list(result.to_pandas()) == ["vertex", "pagerank"]
    if name != "out.csv":
        assert flows.open(result.path).top() == expected


def test_a_saved_covariance_keeps_its_statistics_and_is_lazy_in_dask(tmp_path):
    flows.cov(VALUES).save(tmp_path / "c.zarr")
    result = flows.open(tmp_path / "c.zarr")
    assert result.facts.items() >= {"flow": "cov", "variables": 20, "observations": 30_000}.items()
    np.testing.assert_allclose(result.means, VALUES.mean(axis=0, dtype="float64"), atol=1e-12)
    assert zarr.open_group(result.path, mode="r")["counts"][:].tolist() == [30_000] * 20
    np.testing.assert_array_equal(result.to_dask()[2:9].compute(), result[2:9])


def test_a_result_with_no_output_lasts_as_long_as_it_is_used(tmp_path):
    lazy = flows.cov(np.eye(3), scratch=tmp_path).to_dask()
    gc.collect()
    np.testing.assert_allclose(lazy.compute(), np.cov(np.eye(3)))
    del lazy
    gc.collect()
    assert list(tmp_path.iterdir()) == []


def test_an_output_never_swallows_the_input_or_scratch(tmp_path):
    zarr.open_group(tmp_path / "g.zarr", mode="w")["x"] = np.eye(3)
    with pytest.raises(InputError, match="the input is inside"):
        flows.cov(tmp_path / "g.zarr" / "x", tmp_path / "g.zarr", overwrite=True)
    with pytest.raises(InputError, match="is inside the input"):
        flows.cov(tmp_path / "g.zarr" / "x", tmp_path / "g.zarr" / "x" / "c.zarr")
    with pytest.raises(InputError, match="--scratch is inside"):
        flows.cov(tmp_path / "g.zarr" / "x", tmp_path / "s.zarr", scratch=tmp_path / "s.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["g.zarr"]


def test_float16_through_csv(tmp_path):
    values = np.array([0.1, -2, 65504], "float16")
    np.testing.assert_array_equal(flows.export(values, tmp_path / "a.csv").to_numpy(), values)
