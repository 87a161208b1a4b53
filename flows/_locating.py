"""Turning what the user passed into a path that the workers can read."""

import os
import sys
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..chunked import Graph, InputError, Matrix, Table
from ..chunked._open import Dataset, open_dataset
from ..chunked._plain import check_array
from ..chunked._sources import as_2d
from ..chunked._table import write_table
from ._folders import Temporary
from ._options import Options, PathLike


def locate(data: Any, scratch: PathLike | None) -> tuple[Path, str, object]:
    """The input's path, its name in messages, and the object that keeps it on the disk."""
    if (zarr := sys.modules.get("zarr")) and isinstance(data, zarr.Array):
        if not isinstance(data.store, zarr.storage.LocalStore):
            raise InputError("this Zarr array is not on a file system. Save it to a folder first.")
        data = Path(data.store.root, data.path)
    if isinstance(data, Matrix | Table | Graph) and data.path:
        data = data.path
    if isinstance(data, str | os.PathLike):
        name = os.fspath(data)
        if "://" in name:
            raise InputError("URLs are not read. Copy the data to a file system first.")
        return Path(os.path.abspath(os.path.expanduser(name))), name, data
    if not isinstance(data, np.ndarray | list | tuple) or np.ma.isMaskedArray(data):
        raise InputError(
            f"{type(data).__module__}.{type(data).__name__} is not read. Pass a path, a result, "
            "a list of rows, or a Zarr or NumPy array; save a table as Parquet first."
        )
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError("the rows of this list differ in length. Make them equal.") from None
    text = array.dtype.kind in "UTMm" or (
        array.dtype == object and any(isinstance(cell, str | date) for cell in array.flat)
    )
    check_array("the array", array.shape, np.dtype("int64") if text else array.dtype)
    folder = Temporary(scratch)  # Dask carries descriptions, so the values go by the disk
    if text:
        table = _as_table(data)
        write_table(folder.path / "table.zarr", table.schema, table.to_batches())
        return folder.path / "table.zarr", "the array", folder
    np.save(folder.path / "array.npy", array)
    return folder.path / "array.npy", "the array", folder


def _as_table(rows: Any) -> pa.Table:
    """Rows with text or times in them. Each column keeps its own type."""
    cells = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
    columns = (c if c.dtype.kind in "Mm" else c.tolist() for c in as_2d(cells).T)
    try:
        return pa.table({str(place): pa.array(column) for place, column in enumerate(columns)})
    except (pa.ArrowException, OverflowError):
        raise InputError(
            "a column of these rows mixes text and numbers, or has an odd unit of time."
        ) from None


def open_input(path: Path, options: Options, spaces: bool = True) -> Dataset:
    encoding = options.get("encoding", "utf-8")
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known. Try utf-8 or cp1252.") from None
    data = open_dataset(path, encoding, options.get("header"), spaces)
    if (snapshot := options.get("snapshot")) is None:
        return data
    if not isinstance(data, Graph):
        raise InputError(f"--snapshot: {path} is not a graph store, so it has no snapshots.")
    return Graph.open(path, snapshot)
