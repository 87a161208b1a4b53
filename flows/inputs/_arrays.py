"""Arrays of any library, saved a band at a time, or a block at a time by the workers."""

import math
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import delayed

from ...chunked import InputError, Table
from ...chunked._files import replacing
from ...chunked._npy import NpyArray, write_npy
from ...chunked._open import of_array
from ...chunked._plain import check_array
from ...chunked._sources import as_2d, spans, whole_grains
from ...chunked._table import write_table
from ...chunked._tiled import Tiled
from ._saving import Saved, Saving

_NAME = "the array"


def save_array(array: Any, saving: Saving) -> Saved:
    """Anything that has a `shape`, and whose slices NumPy or CuPy can take."""
    shape, path = tuple(array.shape), saving.folder / "array.npy"
    check_array(_NAME, shape, np.dtype("int8"))
    dtype = _on_host(array[:0]).dtype.newbyteorder("=")
    check_array(_NAME, shape, dtype)
    step = max(1, saving.piece_bytes // (dtype.itemsize * math.prod(shape[1:])))
    if isinstance(chunks := getattr(array, "chunks", None), tuple):  # h5py's, or Zarr's
        step = whole_grains(step, chunks[0])
    rows = 0 if saving.describing else shape[0]
    with replacing(path) as draft:
        write_npy(draft, shape, dtype, (_on_host(array[a:b]) for a, b in spans(0, rows, step)))
    offset = path.stat().st_size - rows * math.prod(shape[1:]) * dtype.itemsize
    return Saved(_NAME, of_array(NpyArray(path, shape, dtype, offset, False)))


def save_dask_array(array: Any, saving: Saving) -> Saved:
    """Each block is computed once, and saved by the worker that has it."""
    dtype, sizes = np.dtype(array.dtype).newbyteorder("="), array.chunks
    check_array(_NAME, array.shape, dtype)
    if not saving.describing or math.isnan(array.size):
        blocks = array.to_delayed()
        tasks = [
            delayed(_save_block)(blocks[index], Tiled.path_of(saving.folder, index), dtype)
            for index in np.ndindex(blocks.shape)
        ]
        shapes: Any = saving.client().compute(tasks, sync=True)
        grid = np.reshape(shapes, (*blocks.shape, -1))
        sizes = [grid[:, 0]] if array.ndim == 1 else [grid[:, 0, 0], grid[0, :, 1]]
        lines = np.meshgrid(*sizes, indexing="ij")
        if not np.array_equal(grid, np.stack(lines, axis=-1)):
            raise InputError("the blocks of this Dask array do not fit together. Check its chunks.")
    bounds = tuple(tuple(accumulate(map(int, each), initial=0)) for each in sizes)
    return Saved(_NAME, of_array(Tiled(saving.folder, bounds, dtype)))


def save_rows(rows: Any, saving: Saving) -> Saved:
    """A list, or an array with text, times or records. Each column keeps its own type."""
    listed = not isinstance(rows, np.ndarray)
    masked = listed and any(map(np.ma.isMaskedArray, rows[:1]))
    try:
        array = np.ma.array(rows) if masked else np.asanyarray(rows)
    except ValueError:
        raise InputError("the rows of this list differ in length. Make them equal.") from None
    kind, names = array.dtype.kind, array.dtype.names
    # NumPy makes floats of a list's integers if any cell is one, and rounds those that are long.
    rounded = listed and kind == "f" and bool((np.abs(array) >= 1 << 53).any())
    if not (kind in "UTMmO" or names or rounded):
        return save_array(array, saving)
    check_array(_NAME, array.shape, np.dtype("int8"))
    cells = np.array(rows, object) if listed and kind in "Uf" else array
    columns = {n: cells[n] for n in names} if names else dict(enumerate(as_2d(cells).T))
    if any(column.ndim > 1 for column in columns.values()):
        raise InputError(f"{_NAME} has records with an array in a field. Give each value a field.")

    def part(column: np.ndarray, kind: pa.DataType | None = None) -> pa.Array:
        values, mask = np.asarray(column), np.ma.getmaskarray(column)
        if values.dtype.kind in "UTO":
            return pa.array(values.tolist(), kind, mask=mask)
        mask = mask | np.isnat(values) if values.dtype.kind in "Mm" else mask
        return pa.array(values.astype(values.dtype.newbyteorder("=")), mask=mask)

    step = 1 + saving.piece_bytes // (64 * len(columns) + cells[:1].nbytes)
    try:
        kinds = {n: part(c if c.dtype == object else c[:1]).type for n, c in columns.items()}
        kinds = {n: pa.string() if kind == pa.null() else kind for n, kind in kinds.items()}
        schema = pa.schema([(str(name), kind) for name, kind in kinds.items()])
        batches = (
            pa.record_batch([part(c[a:b], kinds[n]) for n, c in columns.items()], schema=schema)
            for a, b in spans(0, len(cells), step)
        )
        write_table(path := saving.folder / "table", schema, batches)
    except (pa.ArrowException, OverflowError):
        raise InputError(
            "a column of these rows mixes text and numbers, has an integer beyond int64, or has an "
            "odd unit of time."
        ) from None
    return Saved(_NAME, Table.open(path))


def _save_block(block: Any, path: Path, dtype: np.dtype) -> tuple[int, ...]:
    declared = (values := _on_host(block)).astype(dtype, copy=False)
    if declared is not values and not np.array_equal(declared, values, equal_nan=True):
        raise InputError(f"this Dask array declares {dtype}, and has a block of {values.dtype}.")
    with replacing(path) as draft:
        declared.tofile(draft)
    return values.shape


def _on_host(piece: Any) -> np.ndarray:
    piece = piece.data if hasattr(piece, "dims") else piece  # xarray's
    if hasattr(piece, "__cuda_array_interface__"):
        return import_module("cupy").asarray(piece).get()
    if hasattr(piece, "todense"):
        return np.asarray(piece.todense())
    if np.ma.is_masked(piece) and piece.dtype.kind not in "fc":
        raise InputError(f"{_NAME} has masked {piece.dtype}. Make it floats, or fill it.")
    return piece.filled(np.nan) if np.ma.is_masked(piece) else np.asarray(piece)
