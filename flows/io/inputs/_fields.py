"""Arrays of any number of dimensions, and xarray's with their coordinates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from ....chunked import InputError, Matrix, Table
from ....chunked.arrays import RANGE_ATTRIBUTES, netcdf_fill, restated
from ....chunked.errors import listing
from ....chunked.formats.groups import (
    arrow_column,
    genotypes,
    observation_axis,
    unnamed_grid,
)
from ....chunked.stores import Coordinate, Grid, Observations, matrix_source, table_columns
from ...core import SavedInput
from ._arrays import on_host, save_array, save_dask_array, save_rows
from ._save_options import SaveOptions, is_from, names_of

_NAME = "the array"


def save_field(array: Any, saving: SaveOptions, attributes: Mapping[str, Any]) -> SavedInput:
    """Dask's, or anything else that has a `shape` and slices."""
    shape = tuple(array.shape or ())
    saving.text.refuse_array_options(_NAME, observations=len(shape) > 1)
    axis = observation_axis(_NAME, shape, None, saving.text.observations)
    saved = _save_flattened(array, axis, saving, attributes)
    if isinstance(saved.data, Matrix):
        return saved._replace(data=replace(saved.data, _grid=unnamed_grid(shape, axis)))
    return saved


def save_dataset(dataset: Any, saving: SaveOptions) -> SavedInput:
    """One variable of an xarray Dataset."""
    layer, known = saving.text.layer, list(map(str, dataset.data_vars))
    bounds = {each.attrs.get("bounds") for each in dataset.variables.values()}
    fields = [name for name in known if dataset[name].ndim > 1 and name not in bounds]
    if layer is None and genotypes.CALLS in known:
        layer = genotypes.CALLS
    elif layer is None and len(fields) == 1 and saving.text.observations is not None:
        layer = fields[0]
    if layer not in known:
        raise InputError(
            f"an xarray Dataset is read one variable at a time. Pass to_dataframe(), or pick one "
            f"with layer=: {listing(known) or 'it has none'}."
        )
    labels = [name for name in known if dataset[name].dims == (saving.text.observations,)]
    if layer == genotypes.CALLS:
        labels += [name for name in genotypes.COORDINATES if name in known]
    array = dataset.set_coords(set(labels) - {layer})[layer]
    return save_xarray(array, replace(saving, text=replace(saving.text, layer=None)))


def save_xarray(array: Any, saving: SaveOptions) -> SavedInput:
    """Its coordinates name the variables. One that is backed by a file is read a band at a time."""
    wanted, dimensions = saving.text.observations, list(map(str, array.dims))
    saving.text.refuse_array_options(_NAME, observations=array.ndim > 1)
    values = array if array.chunks is None else array.data
    if array.name == genotypes.CALLS and array.ndim == 3:
        axis = genotypes.observation_axis(_NAME, wanted)
        saved = _save_flattened(values, 0, saving, {})
        assert isinstance(saved.data, Matrix)
        source = genotypes.dosages(matrix_source(saved.data), array.shape[2], axis)
        saved, array = saved._replace(data=Matrix(source)), array[:, :, 0]
        labels = [genotypes.LABELS[name] for name in genotypes.DIMENSIONS[:2]]
    else:
        axis, labels = observation_axis(_NAME, array.shape, dimensions, wanted), array.dims
        if array.dtype.kind in "UTMmO":
            saved = save_rows(np.moveaxis(array.to_numpy(), axis, 0), saving)
        else:
            saved = _save_flattened(values, axis, saving, _attributes(array))

    data = saved.data
    if isinstance(data, Matrix):
        data = _annotated(data, array, axis, labels)
    elif isinstance(data, Table) and array.ndim == 1 and array.name is not None:
        data = Table((replace(table_columns(data)[0], name=str(array.name)),))
    return saved._replace(data=data, row_labels=array.indexes.get(array.dims[axis]))


def _attributes(array: Any) -> Mapping[str, Any]:
    """Arithmetic keeps an array's attributes and drops its `encoding`. Its range is then stale."""
    encoding, attributes = array.encoding, array.attrs
    if "dtype" not in encoding:
        return {key: value for key, value in attributes.items() if key not in RANGE_ATTRIBUTES}
    stored = np.dtype(encoding["dtype"]).newbyteorder("=")
    if "source" in encoding and "_FillValue" not in encoding:  # which names a netCDF file
        attributes = {"_FillValue": netcdf_fill(stored), **attributes}
    return restated(_NAME, stored, encoding, attributes, array.dtype)


def _annotated(matrix: Matrix, array: Any, axis: int, labels: Any) -> Matrix:
    """`labels` names the coordinate that labels each dimension."""
    rows = array.dims[axis]
    others = [name for name in array.dims if name != rows]
    coordinates = [
        Coordinate.of(str(name), list(map(str, each.dims)), each.to_numpy(), each.attrs)
        for name, each in array.coords.items()
        if each.dims and rows not in each.dims
    ]
    grid = Grid(list(map(str, others)), [array.sizes[name] for name in others], coordinates)
    naming = labels[1 - axis] if len(others) == 1 else None
    if naming in array.indexes:
        names = names_of(array.indexes[naming], _NAME, "columns")
    else:
        names = next((each.as_names() for each in coordinates if each.name == naming), None)

    columns = {str(name): each for name, each in array.coords.items() if each.dims == (rows,)}
    index = str(labels[axis]) if str(labels[axis]) in columns else None
    observations = Observations(
        tuple(columns), index, lambda name: arrow_column(name, columns[name].to_numpy())
    )
    return replace(matrix, names=names, _grid=grid, _observations=observations if columns else None)


def _save_flattened(
    array: Any, axis: int, saving: SaveOptions, attributes: Mapping[str, Any]
) -> SavedInput:
    plain = axis == 0 and len(array.shape or ()) <= 2
    if not is_from(array, "dask.array", "Array"):
        return save_array(array if plain else _FlattenedField(array, axis), saving, attributes)
    if not plain:
        array = import_module("dask.array").moveaxis(array, axis, 0)
        array = array.reshape(array.shape[0], math.prod(array.shape[1:]))
    return save_dask_array(array, saving, attributes)


@dataclass(frozen=True)
class _FlattenedField:
    """An array with its rows along `axis`, and its other dimensions flattened."""

    array: Any
    axis: int

    @property
    def shape(self) -> tuple[int, int]:
        sizes = list(self.array.shape)
        return sizes.pop(self.axis), math.prod(sizes)

    def __getitem__(self, rows: slice) -> np.ndarray:
        band = np.moveaxis(on_host(self.array[(*[slice(None)] * self.axis, rows)]), self.axis, 0)
        return band.reshape(len(band), self.shape[1])
