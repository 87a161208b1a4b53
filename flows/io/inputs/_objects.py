"""Which kind of object an input is. No library is imported that the user has not."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ....chunked import InputError, OutcoreError
from ....chunked.arrays import hdf5_attributes, zarr_attributes
from ....chunked.errors import first_line
from ...core import SavedInput
from ._arrays import is_bfloat16, save_rows
from ._arrow import save_arrow, save_polars_query
from ._cells import is_compressed, save_anndata, save_compressed
from ._fields import save_dataset, save_field, save_xarray
from ._frames import save_dask_frame, save_frame
from ._networks import save_networkx, save_sparse
from ._save_options import SaveOptions, is_from


def save(data: Any, saving: SaveOptions) -> SavedInput:
    if is_from(data, "xarray", "DataArray"):
        return save_xarray(data, saving)
    if is_from(data, "xarray", "Dataset"):
        return save_dataset(data, saving)
    if is_from(data, "anndata", "AnnData", "Raw"):
        return save_anndata(data, saving, save)
    if not _is_array(data) or (saving.as_matrix and is_compressed(data)):
        saving.text.refuse_array_options(f"this {type(data).__name__}")
    if saving.as_matrix and is_compressed(data):
        return save_compressed(data, saving)
    if is_from(data, "dask.array", "Array"):
        return save_field(data, saving, {})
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
        return save_field(data, saving, _attributes_of(data))
    raise InputError(
        f"{type(data).__module__}.{type(data).__name__} is not read. Pass a path, a result, a list "
        "of rows, an array, a data frame, a sparse matrix or a NetworkX graph."
    )


def _attributes_of(array: Any) -> Mapping[str, Any]:
    """Those of an h5py dataset, a Zarr array, or any other that keeps them in `attrs`."""
    if is_from(array, "zarr", "Array"):
        return zarr_attributes(array)
    if is_from(array, "h5py", "Dataset"):
        return hdf5_attributes(array)
    attributes = getattr(array, "attrs", None)
    return attributes if isinstance(attributes, Mapping) else {}


def _has_text(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.kind in "UTMmOV" and not is_bfloat16(data)


def _is_array(data: Any) -> bool:
    """Whether it is a dense array of numbers, and not a frame."""
    others = "tocsr", "columns", "__arrow_c_stream__", "__arrow_c_array__"
    if not hasattr(data, "shape"):  # first: asking a lazy frame for its columns draws a warning
        return False
    return not any(hasattr(data, name) for name in others) and not _has_text(data)
