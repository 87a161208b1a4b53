"""Which kind of object an input is. No library is imported that the user has not."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ....chunked import InputError, Matrix, OutcoreError, Table
from ....chunked.arrays import zarr_attributes
from ....chunked.errors import first_line
from ....chunked.stores import table_columns
from ...core import SavedInput
from ._arrays import save_array, save_dask_array, save_rows
from ._arrow import save_arrow, save_polars_query
from ._frames import save_dask_frame, save_frame
from ._networks import save_networkx, save_sparse
from ._save_options import SaveOptions, is_from, names_of


def save(data: Any, saving: SaveOptions) -> SavedInput:
    if is_from(data, "xarray", "DataArray"):
        return _save_xarray(data, saving)
    if is_from(data, "xarray", "Dataset"):
        raise InputError(
            "an xarray Dataset is not read. Pass one of its variables, or to_dataframe()."
        )
    if is_from(data, "anndata", "AnnData", "Raw"):
        raise InputError(
            "an AnnData object is not read. Pass its X, one of its layers, or to_df()."
        )
    if is_from(data, "dask.array", "Array"):
        return save_dask_array(data, saving, {})
    if is_from(data, "dask.dataframe", "DataFrame", "Series"):
        return save_dask_frame(data, saving)
    if any(is_from(data, library, "DataFrame", "Series") for library in ("pandas", "cudf")):
        return save_frame(data, saving)
    try:
        return _save_other(data, saving)
    except (OutcoreError, OSError, MemoryError):
        raise
    except Exception as error:  # it looked like a kind that is read, and did not behave as one
        raise InputError(
            f"this {type(data).__name__} cannot be read: {first_line(error)}"
        ) from error


def _save_other(data: Any, saving: SaveOptions) -> SavedInput:
    if is_from(data, "polars", "LazyFrame"):
        return save_polars_query(data, saving)
    if is_from(data, "pyarrow.dataset", "Dataset"):
        return save_arrow(data.scanner(batch_readahead=1, fragment_readahead=1).to_reader(), saving)
    if saving.describing and is_from(data, "pyarrow", "RecordBatchReader"):
        raise InputError("a RecordBatchReader can be read only once. Export it, and plan on that.")
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        return save_arrow(data, saving)
    if is_from(data, "networkx", "Graph"):
        return save_networkx(data, saving)
    if hasattr(data, "tocsr"):
        return save_sparse(data, saving)
    if isinstance(data, list | tuple | range) or _has_text(data):
        return save_rows(data, saving)
    if hasattr(data, "shape") and hasattr(data, "__getitem__"):
        return save_array(data, saving, _attributes_of(data))
    raise InputError(
        f"{type(data).__module__}.{type(data).__name__} is not read. Pass a path, a result, a list "
        "of rows, an array, a data frame, a sparse matrix or a NetworkX graph."
    )


def _attributes_of(array: Any) -> Mapping[str, Any]:
    """Those of an h5py dataset, a Zarr array, or any other that keeps them in `attrs`."""
    if is_from(array, "zarr", "Array"):
        return zarr_attributes(array)
    attributes = getattr(array, "attrs", None)
    return attributes if isinstance(attributes, Mapping) else {}


def _has_text(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.kind in "UTMmOV"


def _save_xarray(array: Any, saving: SaveOptions) -> SavedInput:
    """Its coordinates name the variables. One that is backed by a file is read a band at a time."""
    if array.dtype.kind in "UTMmO":
        saved = save_rows(array.to_numpy(), saving)
    elif array.chunks is not None:
        saved = save_dask_array(array.data, saving, array.attrs)
    else:
        saved = save_array(array, saving, array.attrs)
    name, data = saved.name, saved.data
    labels = [array.indexes.get(dimension) for dimension in array.dims]
    if isinstance(data, Matrix) and labels[1] is not None:
        data = replace(data, names=names_of(labels[1], name, "columns"))
    elif isinstance(data, Table) and array.ndim == 1 and array.name is not None:
        data = Table((replace(table_columns(data)[0], name=str(array.name)),))
    return saved._replace(data=data, row_labels=labels[0])
