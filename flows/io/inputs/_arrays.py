"""Arrays of any library, saved a band at a time, or a block at a time by the workers."""

import math
from collections.abc import Iterator, Mapping
from importlib import import_module
from itertools import accumulate
from numbers import Integral
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from dask.delayed import delayed

from ....chunked import InputError, Table
from ....chunked.arrays import (
    Bfloat16,
    NpyArray,
    Source,
    Tiled,
    WithGaps,
    as_2d,
    check_array,
    spans,
    whole_grains,
    write_npy,
)
from ....chunked.formats import of_array
from ....chunked.fs import replacing
from ....chunked.stores import write_table
from ...core import SavedInput
from ._save_options import SaveOptions

_NAME = "the array"


def save_array(array: Any, saving: SaveOptions, attributes: Mapping[str, Any]) -> SavedInput:
    """Anything that has a `shape`, and whose slices NumPy or CuPy can take."""
    shape: tuple[int, ...] = tuple(array.shape or [])  # h5py's empty dataset has none
    check_array(_NAME, shape, np.dtype("int8"))
    empty = on_host(array[:0])
    halved = is_bfloat16(empty)
    dtype = np.dtype("uint16") if halved else empty.dtype.newbyteorder("=")
    check_array(_NAME, shape, dtype)
    step = max(1, saving.piece_bytes // (dtype.itemsize * math.prod(shape[1:])))
    chunks = getattr(array, "chunks", None)
    if isinstance(chunks, tuple) and isinstance(chunks[0], int):  # h5py's, or Zarr's
        step = whole_grains(step, chunks[0])
    rows, width = 0 if saving.describing else shape[0], math.prod(shape[1:])
    path, mask_path = saving.folder / "array.npy", saving.folder / "mask"

    def bands(mask: IO[bytes]) -> Iterator[np.ndarray]:
        for start, stop in spans(0, rows, step):
            band = on_host(array[start:stop])
            if band.shape != (stop - start, *shape[1:]):
                raise InputError(f"{_NAME} has shape {shape}, and its slices do not.")
            if np.ma.is_masked(band):
                mask.seek(start * width)
                mask.write(np.ma.getmaskarray(band).tobytes())
            yield band.view(dtype) if halved else np.asarray(band)

    with replacing(path) as draft, replacing(mask_path) as marks, marks.open("wb") as mask:
        write_npy(draft, shape, dtype, bands(mask))
        masked = _has_mask(empty) if saving.describing else mask.tell() > 0
        if masked:
            mask.truncate(rows * width)  # what was not written is false
    offset = path.stat().st_size - rows * width * dtype.itemsize
    values: Source = NpyArray(path, shape, dtype, offset, False)
    if halved:
        values = Bfloat16(values)
    if masked:
        values = WithGaps(values, mask=NpyArray(mask_path, shape, np.dtype("bool"), 0, False))
    nbytes = math.prod(shape) * (dtype.itemsize + masked)
    return SavedInput(_NAME, of_array(_NAME, values, attributes), nbytes=nbytes)


def save_dask_array(array: Any, saving: SaveOptions, attributes: Mapping[str, Any]) -> SavedInput:
    """Each block is computed once, and saved by the worker that has it."""
    dtype, sizes = np.dtype(array.dtype).newbyteorder("="), array.chunks
    check_array(_NAME, array.shape, dtype)
    (masks := saving.folder / "masks").mkdir()
    masked, unmasked = _has_mask(array._meta), frozenset[tuple[int, ...]]()
    if not saving.describing or math.isnan(array.size):
        blocks = array.to_delayed()
        tasks = [
            delayed(_save_block)(blocks[index], saving.folder, masks, index, dtype)
            for index in np.ndindex(blocks.shape)
        ]
        done: Any = saving.client().compute(tasks, sync=True)
        shapes, gaps = zip(*done, strict=True)
        grid = np.reshape(shapes, (*blocks.shape, -1))
        sizes = [grid[:, 0]] if array.ndim == 1 else [grid[:, 0, 0], grid[0, :, 1]]
        lines = np.meshgrid(*sizes, indexing="ij")
        if not np.array_equal(grid, np.stack(lines, axis=-1)):
            raise InputError("the blocks of this Dask array do not fit together. Check its chunks.")
        places = zip(np.ndindex(blocks.shape), gaps, strict=True)
        masked, unmasked = any(gaps), frozenset(index for index, gap in places if not gap)
    bounds = tuple(tuple(accumulate(map(int, each), initial=0)) for each in sizes)
    values: Source = Tiled(saving.folder, bounds, dtype)
    if masked:
        values = WithGaps(values, mask=Tiled(masks, bounds, np.dtype("bool"), unmasked))
    nbytes = math.prod(values.shape) * (dtype.itemsize + masked)
    return SavedInput(_NAME, of_array(_NAME, values, attributes), nbytes=nbytes)


def save_rows(rows: Any, saving: SaveOptions) -> SavedInput:
    """A list, or an array with text, times or records. Each column keeps its own type."""
    listed = not isinstance(rows, np.ndarray)
    masked = isinstance(rows, list | tuple) and np.ma.MaskedArray in set(map(type, rows))
    try:
        array = np.ma.array(rows) if masked else np.asanyarray(rows)
    except ValueError:
        raise InputError("the rows of this list differ in length. Make them equal.") from None
    kind, names = array.dtype.kind, array.dtype.names
    # NumPy makes floats of a list's integers if any cell is one, and rounds those that are long.
    rounded = listed and kind == "f" and bool((np.abs(array) >= 1 << 53).any())
    # It also makes text or bytes of all the cells if any is such, and drops their final zeros.
    altered = rounded or (listed and kind in "US")
    if not (kind in "UTMmO" or names or altered):
        return save_array(array, saving, {})
    check_array(_NAME, array.shape, np.dtype("int8"))
    cells = np.array(rows, object) if altered else array
    columns = {n: cells[n] for n in names} if names else dict(enumerate(as_2d(cells).T))
    if any(column.ndim > 1 for column in columns.values()):
        raise InputError(f"{_NAME} has records with an array in a field. Give each value a field.")

    def part(column: np.ndarray, kind: pa.DataType | None = None) -> pa.Array:
        values, mask = np.asarray(column), np.ma.getmaskarray(column)
        if values.dtype.kind in "UTO":
            return pa.array(values.tolist(), kind, mask=mask)
        mask = mask | np.isnat(values) if values.dtype.kind in "Mm" else mask
        return pa.array(values.astype(values.dtype.newbyteorder("=")), mask=mask)

    def type_of(column: np.ndarray) -> pa.DataType:
        try:
            kind = part(column if column.dtype == object else column[:1]).type
        except OverflowError:  # PyArrow takes Python's integers for int64
            if not all(cell is None or isinstance(cell, Integral) for cell in column):
                raise
            return pa.uint64()
        return pa.string() if kind == pa.null() else kind

    step = 1 + saving.piece_bytes // (64 * len(columns) + cells[:1].nbytes)
    try:
        kinds = {name: type_of(column) for name, column in columns.items()}
        schema = pa.schema([(str(name), kind) for name, kind in kinds.items()])
        batches = (
            pa.record_batch([part(c[a:b], kinds[n]) for n, c in columns.items()], schema=schema)
            for a, b in spans(0, len(cells), step)
        )
        write_table(path := saving.folder / "table", schema, batches)
    except (pa.ArrowException, OverflowError):
        raise InputError(
            "a column of these rows mixes text and numbers, has integers that fit neither int64 "
            "nor uint64, or has an odd unit of time."
        ) from None
    return SavedInput(_NAME, Table.open(path))


def _save_block(
    block: Any, folder: Path, masks: Path, index: tuple[int, ...], dtype: np.dtype
) -> tuple[tuple[int, ...], bool]:
    """Returns its shape, and whether it has masked cells."""
    values = np.asarray(block := on_host(block))
    declared = values.astype(dtype, copy=False)
    if declared is not values and not np.array_equal(declared, values, equal_nan=True):
        raise InputError(f"this Dask array declares {dtype}, and has a block of {values.dtype}.")
    with replacing(Tiled.path_of(folder, index)) as draft:
        declared.tofile(draft)
    if np.ma.is_masked(block):
        with replacing(Tiled.path_of(masks, index)) as draft:
            np.ma.getmaskarray(block).tofile(draft)
    return values.shape, np.ma.is_masked(block)


def is_bfloat16(array: np.ndarray) -> bool:
    """NumPy has no such type of its own. JAX and TensorStore give that of ml_dtypes."""
    return array.dtype.name == "bfloat16"


def _has_mask(piece: Any) -> bool:
    """Whether it needs one to show what is missing. Floats have NaN."""
    return np.ma.isMaskedArray(piece) and piece.dtype.kind not in "fc"


def on_host(piece: Any) -> np.ndarray:
    piece = piece.data if hasattr(piece, "dims") else piece  # xarray's
    if hasattr(piece, "__cuda_array_interface__"):
        return import_module("cupy").asarray(piece).get()
    if hasattr(piece, "todense"):
        return np.asarray(piece.todense())
    if _has_mask(piece):
        return piece
    return piece.filled(np.nan) if np.ma.isMaskedArray(piece) else np.asarray(piece)
