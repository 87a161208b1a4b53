"""The CF conventions, by which netCDF, HDF5 and xarray's Zarr arrays say what their numbers mean.

An array's attributes may name values that are missing, a scale and an offset that unpack the rest,
and a unit of time that they count. They are applied in that order, as xarray does.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ._bfloat16 import BFLOAT16, Bfloat16
from ._gaps import WithGaps, with_markers
from ._sources import Source
from ._time_units import NOT_A_TIME, as_times
from ._views import View

_PACKING = "scale_factor", "add_offset"


def decoded(
    name: str, source: Source, attributes: Mapping[str, Any]
) -> tuple[Source, pa.DataType | None]:
    """Apply an array's attributes. Returns the decoded source, and its type if it holds times."""

    def text(key: str) -> str:
        values = _values_of(attributes, key)
        return values[0].strip() if len(values) == 1 and isinstance(values[0], str) else ""

    if attributes.get(BFLOAT16):
        source = Bfloat16(source)
    markers = [*_values_of(attributes, "_FillValue"), *_values_of(attributes, "missing_value")]
    source = with_markers(source, markers)
    signs = {("i", "true"): "u", ("u", "false"): "i"}
    stored = source.source if isinstance(source, WithGaps) else source
    if sign := signs.get((stored.dtype.kind, text("_Unsigned").lower())):
        source = _with_sign(source, np.dtype(f"{sign}{stored.dtype.itemsize}"), markers)
    scale, offset = (_number(name, attributes, key) for key in _PACKING)
    if scale not in (None, 1) or offset not in (None, 0):
        given = [
            np.asarray(attributes[key]).dtype for key in _PACKING if _values_of(attributes, key)
        ]
        single = np.result_type(stored.dtype, *given) == np.float32
        dtype = np.result_type(stored.dtype, np.float32 if single else np.float64)
        source = Unpacked(source, 1 if scale is None else scale, offset or 0, dtype)
    if times := as_times(name, source, text("units"), text("calendar"), text("dtype")):
        return WithGaps(times, (NOT_A_TIME,)), times.type
    return source, None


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
