"""Arrays with named dimensions, as xarray and NetCDF write them, as observations x variables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrays import (
    NETCDF_MARK,
    RANGE_ATTRIBUTES,
    Flattened,
    NpyArray,
    Source,
    check_array,
    decoded,
    read_all,
    transposed,
)
from ...columns import Column
from ...errors import InputError, listing
from ...stores import Coordinate, Grid, Matrix, Observations, Table, text_of
from .._arrays import of_array
from . import genotypes
from ._nodes import Description, Node


class UnnamedObservationsError(InputError):
    """An array has more than two dimensions, and nothing says which holds the observations."""


def observation_axis(
    name: object, shape: Sequence[int], dimensions: Sequence[str] | None, wanted: str | None
) -> int:
    """The dimension that `--observations` names or numbers. With two, the default is the first."""
    known = [*(dimensions or map(str, range(len(shape))))]
    if wanted is None and len(shape) > 2:
        raise UnnamedObservationsError(
            f"{name} has shape {tuple(shape)}. Say which dimension holds the observations with "
            f"--observations: {listing(known)}."
        )
    if wanted is None:
        return 0
    if wanted in known:
        return known.index(wanted)
    if wanted in map(str, range(-len(shape), len(shape))):
        return int(wanted) % len(shape)
    raise InputError(f"--observations: {name} has no dimension {wanted!r}, only {listing(known)}.")


def open_field(node: Node, described: Description, wanted: str | None) -> Matrix | Table:
    shape, dimensions = described.shape or (), described.dimensions
    if node.last_name == genotypes.CALLS and len(shape) == 3:
        return _open_genotypes(node, shape, wanted)
    axis = observation_axis(node, shape, dimensions, wanted)
    source = transposed(node.source()) if (len(shape), axis) == (2, 1) else node.source(axis)
    data = of_array(str(node), source, described.attributes)
    if not isinstance(data, Matrix):
        return data
    if dimensions is None:
        return replace(data, _grid=unnamed_grid(shape, axis))
    coordinates = [*dimensions, *described.text("coordinates").split()]
    labels = {name: name for name in dimensions}
    return _annotated(
        data, node, dict(zip(dimensions, shape, strict=True)), axis, coordinates, labels
    )


def _open_genotypes(node: Node, shape: Sequence[int], wanted: str | None) -> Matrix:
    sizes = dict(zip(genotypes.DIMENSIONS[:2], shape, strict=False))
    axis = genotypes.observation_axis(node, wanted)
    matrix = Matrix(genotypes.dosages(node.source(), shape[2], axis))
    return _annotated(matrix, node, sizes, axis, genotypes.COORDINATES, genotypes.LABELS)


def _annotated(
    matrix: Matrix,
    node: Node,
    sizes: Mapping[str, int],
    axis: int,
    coordinates: Sequence[str],
    labels: Mapping[str, str],
) -> Matrix:
    """With what the arrays beside it say. `labels` gives the one that labels each dimension."""
    group, rows = node.parent, list(sizes)[axis]
    beside = group.described_members() if node.name else {}
    nodes = {name: group / name for name in beside}
    for name in sizes:
        if name not in beside and (inherited := _inherited(group, name)):
            nodes[name], beside[name] = inherited, inherited.describe()

    def lies_along(name: str, allowed: Sequence[str]) -> bool:
        own = beside[name].dimensions if name in beside else None
        if not own or not set(own) <= set(allowed):
            return False
        return beside[name].shape == tuple(sizes[each] for each in own)

    others = [name for name in sizes if name != rows]
    found = {
        name: Coordinate.of(
            name, each.dimensions or (), _values(nodes[name], each), each.attributes
        )
        for name in coordinates
        if lies_along(name, others)
        for each in [beside[name]]
    }
    grid = Grid(others, [sizes[name] for name in others], list(found.values()))
    naming = found.get(labels[others[0]]) if len(others) == 1 else None
    columns = tuple(name for name in beside if lies_along(name, [rows]))
    index = labels[rows] if labels[rows] in columns else None
    observations = Observations(columns, index, partial(_column, nodes)) if columns else None
    return replace(
        matrix, names=naming and naming.as_names(), _grid=grid, _observations=observations
    )


def _inherited(group: Node, dimension: str) -> Node | None:
    """A dimension's coordinate in the nearest group above, where NetCDF and xarray look for it."""
    while group.name:
        group = group.parent
        if (group / dimension).exists():
            return group / dimension
    return None


def _values(node: Node, described: Description) -> np.ndarray:
    """A coordinate, unpacked. Its times are left to xarray, which knows every calendar.

    It keeps values that are out of its range, as longitudes often are.
    """
    values = node.read()
    if values.dtype.kind not in "iuf":
        return values
    attributes = _without(described, "units", *RANGE_ATTRIBUTES)
    if values.dtype.kind != "f":  # a default fill would make floats of them
        attributes.pop(NETCDF_MARK, None)
    return read_all(decoded(str(node), node.source(), attributes)[0])


def _column(nodes: Mapping[str, Node], name: str) -> pa.Array:
    node = nodes[name]
    described, values = node.describe(), node.read()
    if values.dtype.kind not in "biuf":
        return pa.array(map(text_of, values.tolist()), pa.large_string())
    labels_rows = described.dimensions == (name,)
    attributes = _without(described, *RANGE_ATTRIBUTES) if labels_rows else described.attributes
    try:
        source, kind = decoded(str(node), node.source(), attributes)
    except InputError:  # a model's calendar has dates that no timestamp holds, so they stay counts
        return pa.array(values)
    return Column.of(name, source, kind).read(0, len(values))


def _without(described: Description, *keys: str) -> dict[str, Any]:
    return {key: value for key, value in described.attributes.items() if key not in keys}


def unnamed_grid(shape: Sequence[int], axis: int) -> Grid | None:
    others = [each for each in range(len(shape)) if each != axis]
    names = [f"dim_{each}" for each in others]  # as xarray calls them
    return Grid(names, [shape[each] for each in others]) if len(others) > 1 else None


def open_npy_field(array: NpyArray, name: str, wanted: str | None) -> Matrix:
    """A `.npy` file of two or more dimensions."""
    sizes = array.shape
    axis = observation_axis(name, sizes, None, wanted)
    shape = sizes[axis], math.prod(sizes[:axis] + sizes[axis + 1 :])
    check_array(name, shape, array.dtype)
    source: Source
    if len(sizes) == 2:
        source = transposed(array) if axis else array
    elif array.fortran or 0 < axis < len(sizes) - 1:
        source = Flattened(_MappedNpy(array.path), sizes, (1,) * len(sizes), array.dtype, axis)
    elif axis:
        source = transposed(replace(array, shape=shape[::-1]))
    else:
        source = replace(array, shape=shape)
    return Matrix(source, _grid=unnamed_grid(sizes, axis))


@dataclass(frozen=True)
class _MappedNpy:
    """Each slice is taken from a new mapping, so that the pages it touches are let go."""

    path: Path

    @contextmanager
    def opened(self) -> Iterator["_MappedNpy"]:
        yield self

    def __getitem__(self, where: tuple[slice, ...]) -> np.ndarray:
        return np.array(np.load(self.path, mmap_mode="r")[where])
