"""Sending sorted batches from the device to their arrays, a chunk at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...chunked.arrays import COMPRESSED_CHUNK_BYTES, ChunkedArray, spans
from ...clusters.device import Transfer
from ...clusters.executor import Workspace
from ._batches import Sorted
from ._kernels import sort_kernels
from ._records import Records

# Takes a piece of one array, and its first row. Any worker's threads may call it, in any order.
Target = Callable[[np.ndarray, int], object]


def new_arrays(
    paths: Mapping[int, Path], records: Records, piece: int, rows: int, compress: bool = False
) -> dict[int, ChunkedArray]:
    """For some of the records' arrays, one of `rows` whose chunks each lie within a piece."""
    arrays = {}
    for index, path in paths.items():
        dtype = records.arrays[index].dtype
        if compress and dtype.kind in "iu":
            chunk = min(piece, COMPRESSED_CHUNK_BYTES // dtype.itemsize)
            array = replace(ChunkedArray.new(path, (rows,), (chunk,), dtype), compressor="blosc")
        else:
            array = ChunkedArray.new(path, (rows,), (piece,), dtype)
        arrays[index] = array
    return arrays


def targets_of(arrays: Mapping[int, ChunkedArray]) -> dict[int, Target]:
    return {index: partial(_write_chunks, array) for index, array in arrays.items()}


def finished(arrays: Mapping[int, ChunkedArray]) -> list[ChunkedArray]:
    """The arrays, once all their chunks are written."""
    for array in arrays.values():
        array.write_metadata()
    return list(arrays.values())


def write_sorted(
    targets: Mapping[int, Target], first: int, piece: int, space: Workspace, done: Sorted
) -> Iterator[None]:
    """Write a batch's wanted rows from row `first` on: a `Consume` of one step."""
    transfers, shift = [], done.wanted.start - first
    for start, stop in spans(first, done.wanted.stop - shift, piece):
        for index, target in targets.items():
            write = partial(_write_at, target, start)
            transfers += send(done, index, slice(start + shift, stop + shift), write, space)
    space.pipeline.wait(transfers)
    yield


def send(
    done: Sorted, index: int, rows: slice, write: Callable[[np.ndarray], object], space: Workspace
) -> list[Transfer]:
    """Have a writer thread call `write` with up to a piece of one array's sorted rows.

    Returns the transfers to wait for before the batch is overwritten.
    """
    values = done.arrays[index]
    if done.permutation is None:
        return space.pipeline.store([(values[rows], write)])
    with space.pipeline.emit((rows.stop - rows.start,), values.dtype, write) as out:
        sort_kernels(space.device).gather(values, done.permutation[rows], out)
    return []


def _write_at(target: Target, row: int, values: np.ndarray) -> None:
    target(values, row)


def _write_chunks(array: ChunkedArray, values: np.ndarray, row: int) -> None:
    for start, stop in spans(0, len(values), array.chunks[0]):
        array.write(values[start:stop], row + start)
