"""Arrays of several dimensions, and genotypes."""

import h5netcdf
import h5py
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


def test_fields_that_do_not_line_up_are_refused(field, one, tmp_path):
    sea, options = field.fillna(0)[:, :, [0, 1, 3]], {"observations": "time", **one}
    early, late = saved(sea[:, :-1], "netcdf", tmp_path), saved(sea[:, 1:], "zarr3", tmp_path)
    for data in (early, sea[:, :-1]):
        with pytest.raises(InputError, match="labels its observations otherwise"):
            flows.cov(data, against=late, **options)

    with pytest.raises(InputError, match="labels its observations otherwise"):
        flows.cov(early, against=sea[0, 1:, 0].to_series(), **options)

    matrix, point = flows.cov(sea, **options), sea[0, :, 0].to_numpy()[:, None]
    slopes = flows.solve(matrix, rhs=flows.cov(sea, against=point, **options), **one)
    np.testing.assert_allclose(slopes, np.eye(9, 1), atol=1e-9)
    with pytest.raises(InputError, match="another grid"):
        flows.solve(matrix, rhs=flows.cov(sea[::-1], against=point, **options), **one)


KELVINS = {"scale_factor": np.float32(0.01), "add_offset": np.float32(300)}
UNSIGNED = {"_Unsigned": "true", "valid_range": np.int8([1, -6])}
NO = np.nan


@pytest.mark.parametrize(
    ("stored", "attributes", "meant"),
    [
        # The netCDF library's default fills, which no attribute names. Bytes have none.
        (np.float32([1, 9.969209968386869e36, 2]), {}, [1, NO, 2]),
        (np.float64([1, 9.969209968386869e36, 2]), {}, [1, NO, 2]),
        (np.int16([-32768, -32767, 2]), {}, [-32768, NO, 2]),
        (np.int16([100, -32767, 0]), KELVINS, [301, NO, 300]),
        (np.int16([-32767, -1, 2]), {"_FillValue": np.int16(-1)}, [-32767, NO, 2]),
        (np.uint8([0, 255, 2]), {}, [0, 255, 2]),
        # A bound is itself valid.
        (np.float32([0.1, 0.2, -5]), {"valid_max": 0.1}, [0.1, NO, -5]),
        (np.int8([-1, 0, 2]), {"valid_min": np.int8(0)}, [NO, 0, 2]),
        (np.int8([0, -6, -5]), UNSIGNED, [NO, 250, NO]),
        (np.int16([-1, 100, 101]), KELVINS | {"valid_range": np.int16([0, 100])}, [NO, 301, NO]),
        # Floats bound the unpacked values, unless they cannot.
        (np.int16([0, 5000, 5001]), KELVINS | {"valid_range": [150.0, 350.0]}, [300, 350, NO]),
        (np.int16([-1, 9000, 9001]), KELVINS | {"valid_range": [0.0, 9000.0]}, [NO, 390, NO]),
        (np.int16([4, -3, -4]), {"scale_factor": -0.5, "valid_max": 1.5}, [-2, 1.5, NO]),
    ],
)
def test_what_the_writer_meant_as_missing(stored, attributes, meant, one, tmp_path):
    with h5netcdf.File(path := tmp_path / "a.nc", "w") as file:
        file.dimensions = {"time": 1, "lon": 3}
        longitudes = file.create_variable("lon", ("lon",), data=[0, 120, 240])
        longitudes.attrs["valid_range"] = [-180, 180]
        file.create_variable("sst", ("time", "lon"), data=stored[None]).attrs.update(attributes)
    with xr.open_dataset(path, engine="h5netcdf") as opened:
        for data in (path, opened.sst):
            result = flows.import_matrix(data, **one)
            np.testing.assert_allclose(result.to_numpy(), [meant], rtol=1e-6)
            assert list(result.names) == [0, 120, 240]


def test_a_default_fill_in_h5pys_object(one, tmp_path):
    array = xr.DataArray(np.int16([[1, -32767]]), name="sst")
    array.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    with h5py.File(tmp_path / "a.nc") as file:
        np.testing.assert_array_equal(flows.import_matrix(file["sst"], **one), [[1, NO]])


@pytest.mark.parametrize(
    ("fill", "meant"), [(None, 65535), (65535, NO)], ids=["h5py", "netCDF 4.5"]
)
def test_dimension_scales_alone_do_not_make_a_file_netcdf(fill, meant, one, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        counts = file.create_dataset("counts", data=np.uint16([[1, 65535]]), fillvalue=fill)
        file.create_dataset("pixel", data=[0, 1]).make_scale()
        counts.dims[1].attach_scale(file["pixel"])
    with h5py.File(tmp_path / "a.h5") as file:
        for data in (tmp_path / "a.h5/counts", file["counts"]):
            np.testing.assert_array_equal(flows.import_matrix(data, **one), [[1, meant]])


def test_a_dataset_after_a_user_block(one, tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["x"] = np.eye(3)
    np.testing.assert_array_equal(flows.import_matrix(tmp_path / "a.mat/x", **one), np.eye(3))


def test_coordinates_in_a_group_above_and_columns_in_a_dataset(one, tmp_path):
    values = np.random.default_rng(0).random((6, 2))
    root = xr.Dataset(coords={"day": np.arange(6), "station": ["b", "a"]})
    group = xr.Dataset({"rain": (("day", "station"), values), "wet": ("day", [1, 1, 0, 1, 1, 1])})
    tree = xr.DataTree.from_dict({"/": root, "/hourly": group})
    tree.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    for data in (tmp_path / "a.nc/hourly", tree["hourly"].to_dataset()):
        result = flows.cov(data, observations="day", where=["day >= 1", "wet == 1"], **one)
        assert result.names == ("b", "a")
        np.testing.assert_allclose(result, np.cov(values[[1, 3, 4, 5]].T))


def test_a_valid_range_in_zarr_and_after_arithmetic(field, one, tmp_path):
    path = saved(field.assign_attrs(valid_range=[40, 360]), "zarr3", tmp_path)
    opened, options = xr.open_zarr(path.parent).sst, {"observations": "lat", **one}
    valid = field.where((field >= 10) & (field <= 90))
    for data, meant in [(path, valid), (opened, valid), (opened - 50, field - 50)]:
        np.testing.assert_array_equal(flows.import_matrix(data, **options).to_xarray(), meant)

    path = saved(field.assign_attrs(valid_range=[5, 1]), "netcdf", tmp_path)
    with pytest.raises(InputError, match="from 5 down to 1"):
        flows.cov(path, **options)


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
