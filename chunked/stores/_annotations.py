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

    def as_names(self) -> tuple[Any, ...] | None:
        """None where its values cannot tell the variables apart, or are counts of time."""
        values = self.values
        if len(set(values)) < len(values) or " since " in self.attributes.get("units", ""):
            return None
        whole = np.dtype(self.dtype).kind in "iu"
        return tuple(values if whole else map(str, np.array(values, self.dtype)))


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

    @classmethod
    def line(cls, dimension: str, size: int, labels: Sequence[Any] | None) -> "Grid":
        """One dimension, with any labels."""
        found = [Coordinate.of(dimension, [dimension], np.array(labels), {})] if labels else []
        return cls([dimension], [size], found)

    @property
    def names(self) -> set[str]:
        return {*self.dimensions, *(each.name for each in self.coordinates)}

    def differs_from(self, other: "Grid") -> bool:
        """Whether their shapes, or the dimensions and coordinates that both have, disagree."""
        own, theirs = (
            {each.name: list(each.values) for each in grid.coordinates if each.dimensions}
            for grid in (self, other)
        )
        moved = any(own[name] != theirs[name] for name in own.keys() & theirs.keys())
        turned = any(
            name != counterpart and name in other.dimensions
            for name, counterpart in zip(self.dimensions, other.dimensions, strict=False)
        )
        return moved or turned or list(self.shape) != list(other.shape)

    def describe(self) -> dict[str, Any]:
        return vars(self) | {"coordinates": [vars(each) for each in self.coordinates]}

    def renamed(self, suffix: str) -> "Grid":
        """With a suffix on every name, so that an array can have the grid twice."""
        coordinates = [
            replace(each, name=each.name + suffix, dimensions=[d + suffix for d in each.dimensions])
            for each in self.coordinates
        ]
        return Grid([name + suffix for name in self.dimensions], self.shape, coordinates)


def labelled(values: np.ndarray, grids: Sequence[Grid]) -> Any:
    """An xarray `DataArray` of the values, whose axes are these grids, flattened."""
    import xarray

    sizes, coordinates, taken = {}, {}, set[str]()
    for grid in grids:
        while grid.names & taken:
            grid = grid.renamed("_2")
        taken |= grid.names
        sizes |= zip(grid.dimensions, grid.shape, strict=True)
        for each in grid.coordinates:
            own = np.array(each.values, each.dtype).reshape([sizes[d] for d in each.dimensions])
            coordinates[each.name] = each.dimensions, own, dict(each.attributes)
    decoded = xarray.decode_cf(xarray.Dataset(coords=coordinates), decode_timedelta=False)
    return xarray.DataArray(values.reshape(list(sizes.values())), decoded.coords, list(sizes))


def text_of(value: Any) -> str:
    """HDF5 gives text as bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
