"""Arrays that say what their numbers mean, against xarray and NumPy."""

import json

import dask.array as da
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr

from outcore import flows
from outcore.chunked import InputError
from outcore.chunked.formats._open import open_dataset

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

HEAT = np.array([[280.0, 281], [282, 285], [np.nan, 290], [284, 283]])
PACKED = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 280, "_FillValue": -32768}
BIG = 2**53 + 1


def saved(path, values, encoding, version):
    array = xr.DataArray(values, dims=("x", "y")[: np.ndim(values)])
    array.to_dataset(name="t").to_zarr(path, encoding={"t": encoding}, zarr_format=version)
    return path / "t"


def read(path):
    return pa.Table.from_batches(open_dataset(path).batches())


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [PACKED, {"_FillValue": -9999.0}, {"missing_value": -9999.0, "_FillValue": None}],
    ids=["packed", "fill", "missing"],
)
def test_zarr_as_xarray_saves_it(one, tmp_path, version, encoding):
    path = saved(tmp_path / "p.zarr", HEAT, encoding, version)
    found = flows.cov(path, missing="drop", **one).to_numpy()
    np.testing.assert_allclose(found, [[4, 2], [2, 4]])


def test_objects_with_attributes(one, tmp_path):
    path = saved(tmp_path / "p.zarr", HEAT, PACKED, 2)
    raw = xr.open_zarr(path.parent, decode_cf=False)["t"]
    in_memory = zarr.array(raw.values, attributes={k: float(v) for k, v in raw.attrs.items()})
    with h5py.File(tmp_path / "p.h5", "w") as file:
        file["t"] = raw.values
        file["t"].attrs.update({name: [value] for name, value in raw.attrs.items()})
        for each in (file["t"], raw, in_memory, xr.open_zarr(path.parent)["t"]):
            np.testing.assert_allclose(flows.import_matrix(each, **one).to_numpy(), HEAT)


def test_a_plain_fill_value_is_a_value(tmp_path):
    zarr.create_array(tmp_path, data=np.array([0, 1]), fill_value=0, zarr_format=2)
    assert read(tmp_path)["0"].to_pylist() == [0, 1]


def test_unsigned_bytes(tmp_path):
    attributes = {"_Unsigned": "true", "_FillValue": -1}
    zarr.create_array(tmp_path, data=np.array([-56, -1, 3], "int8"), attributes=attributes)
    assert read(tmp_path)["0"].to_pylist() == [200, None, 3]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding", [{}, {"units": "days since 1990-1-1 06:00 +02:00", "dtype": "float64"}]
)
def test_times(tmp_path, version, encoding):
    times = np.array(["2024-03-01T10", "NaT", "1969-12-31T04"], "datetime64[ns]")
    path = saved(tmp_path / "p.zarr", times, encoding, version)
    np.testing.assert_array_equal(read(path)["0"].to_numpy(), times)


def test_times_sort_and_are_no_variables(one, tmp_path):
    times = np.array(["2024-03-01", "NaT", "1969-12-31", "2000-01-01"], "datetime64[ns]")
    for each in (saved(tmp_path / "a.zarr", times, {}, 3), xr.DataArray(times)):
        found = flows.sort(each, **one).to_arrow()[0].to_numpy()
        np.testing.assert_array_equal(found, np.sort(times))
    spans = times - times[0]
    np.testing.assert_array_equal(read(saved(tmp_path / "b.zarr", spans, {}, 3))[0], spans)
    with pytest.raises(InputError, match="no column of numbers"):
        flows.cov(saved(tmp_path / "c.zarr", times.reshape(2, 2), {}, 3), **one)


def test_calendars(tmp_path):
    # The first day of the NCEP reanalysis, which counts from a Julian date.
    units = {"units": "hours since 1-1-1 00:00:0.0"}
    array = zarr.create_array(tmp_path, data=np.array([17067072.0]), attributes=units)
    assert str(read(tmp_path)[0][0]) == "1948-01-01 00:00:00"
    array.attrs["calendar"] = "360_day"
    with pytest.raises(InputError, match=r"360_day.*decode_times=False"):
        read(tmp_path)


def test_na_values_in_an_array(one, tmp_path):
    calls = np.array([[2, 0, 1], [-1, 2, 2], [0, 1, -1], [1, 1, 0], [2, 2, 1]], "int8")
    np.save(tmp_path / "g.npy", calls)
    masked, whole = np.ma.masked_equal(calls, -1), np.cov(calls[[0, 3, 4]].T)
    for data, options in [
        (tmp_path / "g.npy", {"na_values": -1}),
        (masked, {}),
        (da.ma.masked_equal(da.from_array(calls, (2, 2)), -1), {}),
    ]:
        np.testing.assert_allclose(flows.cov(data, missing="drop", **options, **one), whole)
    table = flows.sort(tmp_path / "g.npy", by=0, na_values=-1, **one).to_arrow()
    assert table.schema.types == [pa.int8()] * 3
    assert table["0"].to_pylist() == [0, 1, 2, 2, None]
    assert table["2"].to_pylist() == [None, 0, 1, 1, 2]


def test_masked_integers_stay_exact(one, tmp_path):
    masked = np.ma.array([[BIG, 1], [7, 2]], mask=[[0, 0], [1, 0]])
    assert flows.sort(masked[:, 0], **one).to_arrow()[0].to_pylist() == [BIG, None]
    flows.export(masked, tmp_path / "m.parquet", **one)
    assert pq.read_table(tmp_path / "m.parquet")[0].to_pylist() == [BIG, None]
    with pytest.raises(InputError, match="would round"):
        flows.export(masked, tmp_path / "m.npy", **one)


def test_an_edge_list_with_a_fill_value(one, tmp_path):
    edges = np.array([[0, 1], [1, BIG], [5, 6]])
    path = saved(tmp_path / "e.zarr", edges, {"_FillValue": -1}, 2)
    found = flows.components(path, **one).to_arrow()
    assert found["vertex"].to_pylist() == [0, 1, 5, 6, BIG]
    with pytest.raises(InputError, match=r"missing|null|empty"):
        flows.components(path, na_values=6, **one)
    assert flows.plan(flows.components, np.ma.masked_equal(edges, -1), **one).written_bytes


def test_a_plan_counts_the_copy_of_an_object(one, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        backed = file.create_dataset("x", (100_000, 50), "float64")
        for data in (backed, da.zeros((100_000, 50))):
            assert 40e6 <= flows.plan(flows.cov, data, **one).written_bytes < 41e6


def test_a_rectilinear_grid_is_refused(tmp_path):
    zarr.create_array(tmp_path, data=HEAT)
    metadata = json.loads((tmp_path / "zarr.json").read_text())
    shapes = {"kind": "inline", "chunk_shapes": [[1, 3], [2]]}
    metadata["chunk_grid"] = {"name": "rectilinear", "configuration": shapes}
    (tmp_path / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="cannot be opened as Zarr"):
        flows.info(tmp_path)
