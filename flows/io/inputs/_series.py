"""Objects whose values have labels, in pandas' terms. Only their users import pandas."""

from typing import Any

from ._save_options import is_from


def as_series(values: Any) -> Any:
    """A pandas Series for one of pandas, cuDF or Dask, or for a labelled xarray vector; or None."""
    if is_from(values, "dask.dataframe", "Series"):
        values = values.compute()
    if is_from(values, "cudf", "Series"):
        return values.to_pandas()
    if is_from(values, "xarray", "DataArray") and values.ndim == 1 and values.indexes:
        return values.to_series()
    return values if is_from(values, "pandas", "Series") else None


def row_index(data: Any) -> Any:
    """The pandas Index of a frame's rows, or of an xarray array's first dimension; or None."""
    if is_from(data, "xarray", "DataArray"):
        return data.indexes.get(data.dims[0])
    if is_from(data, "pandas", "DataFrame", "Series"):
        return data.index
    if is_from(data, "cudf", "DataFrame", "Series"):
        return data.index.to_pandas()
    if is_from(data, "dask.dataframe", "DataFrame", "Series"):
        index = data.index.compute()
        index = index if is_from(index, "pandas", "Index") else index.to_pandas()
        # Dask numbers each partition's rows from 0, and such numbers label nothing.
        counts = index.name is None and index.dtype.kind in "iu" and not index.is_unique
        return None if counts else index
    return None
