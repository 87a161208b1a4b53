"""What a matrix may know of its two sides, besides the variables' names."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

_KEPT_ATTRIBUTES = "units", "calendar", "long_name", "standard_name", "axis"


@dataclass(frozen=True)
class Observations:
    """Columns with a value for each row, such as AnnData's `obs`. Each is read when it is wanted.

    They stay with the caller: a matrix that is sent to a worker arrives without them.
    """

    names: tuple[str, ...]
    index: str | None  # the one that holds the rows' labels
    read: Callable[[str], pa.Array]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(None), ()

    def filtered(self, kept: np.ndarray) -> "Observations":
        return replace(self, read=lambda name: self.read(name).filter(pa.array(kept)))


@dataclass(frozen=True)
class Coordinate:
    """One of xarray's, as values that JSON holds."""

    name: str
    dimensions: Sequence[str]
    dtype: str
    values: Sequence[Any]  # flattened. Times are counts, and None is NaN
    attributes: Mapping[str, str]

    @classmethod
    def of(
        cls, name: str, dimensions: Sequence[str], values: np.ndarray, attributes: Mapping[str, Any]
    ) -> "Coordinate":
        flat, kind = values.reshape(-1), values.dtype.kind
        if kind in "Mm":
            listed = flat.astype("int64").tolist()
        elif kind in "biuf":
            listed = [each if math.isfinite(each) else None for each in flat.tolist()]
        else:
            listed = [text_of(each) for each in flat.tolist()]
        dtype = values.dtype.name if kind in "Mmbiuf" else "str"
        kept = {key: text_of(attributes[key]) for key in _KEPT_ATTRIBUTES if key in attributes}
        return cls(name, list(dimensions), dtype, listed, kept)


@dataclass(frozen=True)
class Grid:
    """The dimensions that were flattened, in order, into a matrix's variables."""

    dimensions: Sequence[str]
    shape: Sequence[int]
    coordinates: Sequence[Coordinate] = ()

    @classmethod
    def parse(cls, description: Mapping[str, Any] | None) -> "Grid | None":
        if description is None:
            return None
        coordinates = [Coordinate(**each) for each in description["coordinates"]]
        return cls(description["dimensions"], description["shape"], coordinates)

    def describe(self) -> dict[str, Any]:
        return vars(self) | {"coordinates": [vars(each) for each in self.coordinates]}

    def renamed(self, suffix: str) -> "Grid":
        """With a suffix on every name, so that an array can have the grid twice."""
        coordinates = [
            replace(each, name=each.name + suffix, dimensions=[d + suffix for d in each.dimensions])
            for each in self.coordinates
        ]
        return Grid([name + suffix for name in self.dimensions], self.shape, coordinates)

    def xarray_coordinates(self) -> Mapping[str, Any]:
        import xarray

        sizes, variables = dict(zip(self.dimensions, self.shape, strict=True)), {}
        for each in self.coordinates:
            values = np.array(each.values, each.dtype)
            shape = [sizes[name] for name in each.dimensions]
            variables[each.name] = each.dimensions, values.reshape(shape), dict(each.attributes)
        return xarray.decode_cf(xarray.Dataset(coords=variables), decode_timedelta=False).coords


def text_of(value: Any) -> str:
    """HDF5 gives text as bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
