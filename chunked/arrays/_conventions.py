"""The CF conventions, by which netCDF, HDF5 and xarray's Zarr arrays say what their numbers mean.

An array's attributes may name values that are missing, a range outside which all are, a scale and
an offset that unpack the rest, and a unit of time that they count. They are applied in that order.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ._bfloat16 import BFLOAT16, Bfloat16
from ._gaps import WithGaps, markers_in, with_markers, with_range
from ._sources import Source
from ._time_units import NOT_A_TIME, as_times
from ._views import View

NETCDF_MARK = "DIMENSION_LIST"  # the attribute that every netCDF variable has in HDF5
RANGE_ATTRIBUTES = "valid_range", "valid_min", "valid_max"

_PACKING = "scale_factor", "add_offset"
_NETCDF_FILLS = {  # bytes have none, since any of their values may be meant
    "int16": -32767,
    "uint16": 65535,
    "int32": -2147483647,
    "uint32": 4294967295,
    "int64": -9223372036854775806,
    "uint64": 18446744073709551614,
    "float32": 9.969209968386869e36,
    "float64": 9.969209968386869e36,
}


def decoded(
    name: str, source: Source, attributes: Mapping[str, Any]
) -> tuple[Source, pa.DataType | None]:
    """Apply an array's attributes. Returns the decoded source, and its type if it holds times."""
    if attributes.get(BFLOAT16):
        source = Bfloat16(source)
    markers = [*_values_of(attributes, "_FillValue"), *_values_of(attributes, "missing_value")]
    stored = (source.source if isinstance(source, WithGaps) else source).dtype
    if NETCDF_MARK in attributes and "_FillValue" not in attributes:
        markers.append(netcdf_fill(stored))
    source = with_markers(source, markers)
    if (meant := _meant_dtype(stored, attributes)) != stored:
        source = _with_sign(source, meant, markers)
    source = with_range(source, *_valid_range(name, stored, attributes))
    if packing := _packing(name, attributes):
        given = [
            np.asarray(attributes[key]).dtype for key in _PACKING if _values_of(attributes, key)
        ]
        single = np.result_type(stored, *given) == np.float32
        dtype = np.result_type(stored, np.float32 if single else np.float64)
        source = Unpacked(source, *packing, dtype)
    units, calendar, kind = (_text(attributes, key) for key in ("units", "calendar", "dtype"))
    if times := as_times(name, source, units, calendar, kind):
        return WithGaps(times, (NOT_A_TIME,)), times.type
    return source, None


def netcdf_fill(dtype: np.dtype) -> float | None:
    """What a netCDF variable with no `_FillValue` holds where it was masked, or never written."""
    return _NETCDF_FILLS.get(dtype.name)


def hdf5_attributes(dataset: Any) -> dict[str, Any]:
    """An h5py dataset's attributes, with `NETCDF_MARK` only if a netCDF library wrote it.

    h5py's own dimension scales make that attribute too. Older netCDF shows in HDF5's fill value.
    """
    attributes, fill = dict(dataset.attrs), netcdf_fill(dataset.dtype)
    if "_Netcdf4Coordinates" not in attributes and (fill is None or dataset.fillvalue != fill):
        attributes.pop(NETCDF_MARK, None)
    return attributes


def restated(
    name: str,
    stored: np.dtype,
    applied: Mapping[str, Any],
    left: Mapping[str, Any],
    dtype: np.dtype,
) -> dict[str, Any]:
    """The attributes that are `left`, for values of `dtype` to which xarray has `applied` others.

    It ignores the valid range and any default fill, so those are still in the `stored` units.
    """
    in_file = {**left, **applied}
    meant = _meant_dtype(stored, in_file) if "_Unsigned" in applied else stored
    packing = _packing(name, applied)
    if not packing and meant == stored:
        return dict(left)
    bounds = np.array(_valid_range(name, stored, in_file), "float64")
    floats = np.result_type(dtype, np.float32)
    codes = np.array(list(markers_in(stored, _values_of(left, "_FillValue"))), stored)
    fills = codes.view(meant).astype(floats if packing else meant)
    if packing:
        if meant.kind == "i":  # joined files may each be packed to fill the type, by its own scale
            bounds[np.abs(bounds) >= np.iinfo(meant).max - 1] *= math.inf
        if meant.kind in "iu":
            bounds += [-0.5, 0.5]
        bounds = bounds.astype(floats)
        for each in (bounds, fills):  # with xarray's rounding
            each *= applied.get("scale_factor", 1)
            each += applied.get("add_offset", 0)
    return {**left, "valid_range": sorted(bounds.tolist()), "_FillValue": fills.tolist()}


def _valid_range(name: str, stored: np.dtype, attributes: Mapping[str, Any]) -> tuple[float, float]:
    """The least and the greatest valid value, before any unpacking. Either may be infinite."""
    both, low, high = (
        [each for each in _values_of(attributes, key) if isinstance(each, int | float)]
        for key in RANGE_ATTRIBUTES
    )
    bounds = (
        both if len(both) == 2 else [low[0] if low else -math.inf, high[0] if high else math.inf]
    )
    meant, packing = _meant_dtype(stored, attributes), _packing(name, attributes)
    if packing and meant.kind in "iu" and _are_unpacked(bounds, meant, *packing):
        scale, offset = packing
        bounds = np.rint((np.array(bounds) - offset) / scale).tolist()
        bounds = bounds[::-1] if scale < 0 else bounds
    elif meant != stored:  # as with a marker, a bound may be written with either sign
        codes = [next(markers_in(stored, [each]), None) for each in bounds]
        bounds = [
            b if c is None else c.view(meant).item() for b, c in zip(bounds, codes, strict=True)
        ]
    least, greatest = bounds
    if least > greatest:
        raise InputError(
            f"{name} has a valid range from {least:g} down to {greatest:g}, which holds no value. "
            "Mend the attribute, or open it in xarray and pass its drop_attrs()."
        )
    return least, greatest


def _are_unpacked(bounds: Sequence[float], codes: np.dtype, scale: float, offset: float) -> bool:
    """Whether the bounds of packed integers are in the units of the unpacked values.

    CF wants them packed, in the integers' own type, but NOAA's reanalyses give floats in kelvins.
    Floats are therefore unpacked, unless they could be codes and lie far beyond what codes give.
    """
    finite = [each for each in bounds if math.isfinite(each)]
    if not scale or not any(isinstance(each, float) for each in finite):
        return False
    could_be_codes = len(list(markers_in(codes, finite))) == len(finite)
    reach = abs(scale) * 2.0 ** (8 * codes.itemsize)
    return not could_be_codes or all(abs(each - offset) <= reach for each in finite)


def _meant_dtype(stored: np.dtype, attributes: Mapping[str, Any]) -> np.dtype:
    signs = {("i", "true"): "u", ("u", "false"): "i"}
    sign = signs.get((stored.kind, _text(attributes, "_Unsigned").lower()))
    return np.dtype(f"{sign}{stored.itemsize}") if sign else stored


def _packing(name: str, attributes: Mapping[str, Any]) -> tuple[float, float] | None:
    """The scale and the offset, unless they change nothing."""
    scale, offset = (_number(name, attributes, key) for key in _PACKING)
    packing = 1 if scale is None else scale, offset or 0
    return None if packing == (1, 0) else packing


def _text(attributes: Mapping[str, Any], key: str) -> str:
    values = _values_of(attributes, key)
    return values[0].strip() if len(values) == 1 and isinstance(values[0], str) else ""


def _values_of(attributes: Mapping[str, Any], key: str) -> list[Any]:
    """An attribute as a list of plain values.

    HDF5 keeps a number as an array of one, and text as bytes.
    """
    if attributes.get(key) is None:
        return []
    values = np.array(attributes[key], object).ravel()
    plain = (each.item() if isinstance(each, np.generic) else each for each in values)
    return [each.decode(errors="replace") if isinstance(each, bytes) else each for each in plain]


def _number(name: str, attributes: Mapping[str, Any], key: str) -> float | None:
    values = _values_of(attributes, key)
    if not values:
        return None
    if len(values) > 1 or not isinstance(values[0], int | float) or not abs(values[0]) < 1e308:
        raise InputError(f"{name} has a {key} that is not one finite number. Mend the attribute.")
    return float(values[0])


def _with_sign(source: Source, dtype: np.dtype, markers: list[Any]) -> Source:
    """The source's integers reinterpreted as `dtype`, with `markers` missing.

    netCDF 3 has only signed integers. A marker may be written with either sign.
    """
    if not isinstance(source, WithGaps):
        return with_markers(Reinterpreted(source, dtype), markers)
    same_bits = tuple(marker.view(dtype) for marker in source.markers)
    gaps = WithGaps(Reinterpreted(source.source, dtype), same_bits, source.mask)
    return with_markers(gaps, markers)


@dataclass(frozen=True)
class Reinterpreted(View):
    """The same bits as another type."""

    target: np.dtype

    @property
    def dtype(self) -> np.dtype:
        return self.target

    def overhead(self, nbytes: int) -> int:
        return 2 * nbytes + self.source.overhead(2 * nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        stored = np.empty(out.shape, self.source.dtype)
        self.source.read(stored, row, column)
        out[...] = stored.view(self.target)


@dataclass(frozen=True)
class Unpacked(View):
    """Packed values, with their scale and offset applied."""

    scale: float
    offset: float
    target: np.dtype

    @property
    def dtype(self) -> np.dtype:
        return self.target

    def overhead(self, nbytes: int) -> int:
        return 2 * nbytes + self.source.overhead(2 * nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        values = out if out.dtype == self.target else np.empty(out.shape, self.target)
        self.source.read(values, row, column)
        values *= self.scale
        values += self.offset
        if values is not out:
            out[...] = values
