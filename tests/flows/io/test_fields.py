"""Arrays of several dimensions, and genotypes."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from outcore import flows
from outcore.chunked import InputError
from tests.support import within

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture(scope="module")
def field():
    """Time is in the middle. One point is land, and one reading is lost."""
    values = np.random.default_rng(0).integers(0, 400, (3, 40, 5)) / 4
    values[1, :, 2], values[0, 7, 0] = np.nan, np.nan
    coordinates = {
        "lat": ("lat", [10.5, 20.5, 30.5], {"units": "degrees_north"}),
        "time": pd.date_range("2000-01-01", periods=40),
        "lon": np.arange(5),
        "area": (("lat", "lon"), np.arange(15.0).reshape(3, 5)),
        "half": ("time", np.arange(40) // 20),
    }
    return xr.DataArray(values, coordinates, ("lat", "time", "lon"), name="sst")


def saved(field, form, folder):
    packed = {"dtype": "int16", "scale_factor": 0.25, "_FillValue": -1}
    if form == "netcdf":
        encoding = {"sst": packed | {"chunksizes": (2, 16, 3), "zlib": True}}
        field.to_netcdf(folder / "a.nc", engine="h5netcdf", encoding=encoding)
        return folder / "a.nc"
    if form.startswith("zarr"):
        encoding = {"sst": packed | {"chunks": (2, 16, 3)}}
        field.to_zarr(folder / "a.zarr", zarr_format=int(form[-1]), encoding=encoding)
        return folder / "a.zarr" / "sst"
    return {"array": field, "lazy": field.chunk(time=9, lon=2), "dataset": field.to_dataset()}[form]


@pytest.mark.parametrize("form", ["netcdf", "zarr2", "zarr3", "array", "lazy", "dataset"])
def test_a_field_comes_back_in_its_shape(form, field, one, tmp_path):
    data, options = saved(field, form, tmp_path), {"observations": "time", **within("2MiB", one)}
    flows.cov(data, tmp_path / "cov.zarr", missing="drop", **options)
    result, whole = flows.open(tmp_path / "cov.zarr"), field.drop_isel(time=7)
    xr.testing.assert_allclose(result.to_xarray(result.means), whole.mean("time"))
    other = whole.rename(lat="lat_2", lon="lon_2", area="area_2")
    xr.testing.assert_allclose(result.to_xarray(), xr.cov(whole, other, "time"))
    assert result.to_xarray().lat.attrs == {"units": "degrees_north"}

    later = flows.cov(data, by="half", where="time >= 2000-01-11", missing="pairwise", **options)
    expected = field.isel(time=slice(10, None)).groupby("half").var(ddof=1).rename(half="class")
    found = later.to_xarray(later.variances)
    xr.testing.assert_allclose(found, expected.transpose(*found.dims))


def test_a_field_against_a_field_and_added_to(field, one, tmp_path):
    options = {"observations": "time", **one}
    sea, air = field.fillna(0)[:, :, :3], field.fillna(1)[:, :, 2:]
    path, late = saved(air[:, :20], "netcdf", tmp_path), np.s_[:, 20:]
    start = flows.cov(sea[:, :20], tmp_path / "cov.zarr", against=path, **options)
    found = flows.cov(sea[late], against=air[late], start=start, **options)
    other = air.rename(lat="lat_2", lon="lon_2", area="area_2")
    xr.testing.assert_allclose(found.to_xarray(), xr.cov(sea, other, "time"))

    for moved in (sea[late][::-1], sea[late].transpose().drop_vars("area")):
        with pytest.raises(InputError, match="the input is on another grid"):
            flows.cov(moved, against=air[late], start=start, **options)
    with pytest.raises(InputError, match="--against is on another grid"):
        flows.cov(sea[late], against=air[late][::-1], start=start, **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_netcdfs_default_fill_is_missing(dtype, field, one, tmp_path):
    """The netCDF4 library writes it for a masked value, and no attribute says so."""
    filled, path = field.fillna(9.969209968386869e36).astype(dtype), tmp_path / "a.nc"
    filled.to_netcdf(path, engine="h5netcdf", encoding={"sst": {"_FillValue": None}})
    found = flows.import_matrix(path, observations="lat", **one)
    np.testing.assert_array_equal(found, field.values.reshape(3, -1))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_unnamed_dimensions(axis, one, tmp_path):
    values = np.random.default_rng(0).random((4, 5, 6))
    np.save(tmp_path / "c.npy", values)
    np.save(tmp_path / "f.npy", np.asfortranarray(values))
    rows = np.moveaxis(values, axis, 0)
    for data in (values, tmp_path / "c.npy", tmp_path / "f.npy"):
        result = flows.import_matrix(data, observations=axis, **one)
        np.testing.assert_array_equal(result, rows.reshape(len(rows), -1))
        np.testing.assert_array_equal(result.to_xarray(), rows)


def test_the_dimension_must_be_named(field, tmp_path):
    for data in (field, saved(field, "netcdf", tmp_path)):
        with pytest.raises(InputError, match="--observations: 'lat', 'time', 'lon'"):
            flows.info(data)
        with pytest.raises(InputError, match="no dimension 'day'"):
            flows.info(data, observations="day")
    with pytest.raises(InputError, match="--variables rows"):
        flows.info(pd.DataFrame({"a": [1]}), observations="a")


@pytest.mark.parametrize("stored", [True, False])
def test_vcf_zarr(stored, one, tmp_path):
    """One sample is haploid, and some alleles are a second alternative."""
    calls = np.random.default_rng(0).choice([0, 0, 0, 1, 1, 2, -1], (7, 50, 2)).astype("int8")
    calls[:, 3, 1] = -2
    dosages = np.where((calls == -1).any(axis=2), np.nan, (calls > 0).sum(axis=2))
    variants, samples = [f"rs{n}" for n in range(7)], [f"NA{n}" for n in range(50)]
    data = xr.Dataset(
        {
            "call_genotype": (("variants", "samples", "ploidy"), calls),
            "variant_id": ("variants", np.array(variants, object)),
            "variant_position": ("variants", 100 * np.arange(7)),
            "sample_id": ("samples", np.array(samples, object)),
        }
    )
    if stored:
        encoding = {"call_genotype": {"chunks": (3, 16, 2)}}
        data.to_zarr(data := tmp_path / "a.vcz", zarr_format=2, encoding=encoding)
    frame = pd.DataFrame(dosages, variants, samples)
    found = flows.cov(data, observations="samples", missing="pairwise", corr=True, **one)
    pd.testing.assert_frame_equal(found.to_pandas(), frame.T.corr())
    assert found.to_xarray().variant_position.values.tolist() == list(range(0, 700, 100))
    found = flows.cov(data, observations="variants", missing="pairwise", **one)
    pd.testing.assert_frame_equal(found.to_pandas(), frame.cov())
    found = flows.cov(data, observations="samples", missing="drop", **one)
    pd.testing.assert_frame_equal(found.to_pandas(), frame.T.dropna().cov())
    with pytest.raises(InputError, match="--observations samples"):
        flows.info(data)
