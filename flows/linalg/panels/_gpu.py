"""`PanelKernels` for the GPU."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ....chunked.arrays import ceil_div
from ....clusters.device import Array
from ....clusters.device.cuda import C_TYPES, kernel

_SOURCE = Path(__file__).with_name("kernels.cu")
_BLOCK, _WARP = 256, 32


def _kernel(name: str, given: Array, out: Array, threads: int) -> Callable[..., None]:
    launch = kernel(_SOURCE, name, GIVEN=C_TYPES[given.dtype.name], REAL=C_TYPES[out.dtype.name])
    return partial(launch, ceil_div(threads, _BLOCK), _BLOCK)


def scatter(
    offsets: Array, first: int, indices: Array, values: Array, left: int, out: Array
) -> None:
    rows, columns = out.shape
    lanes = _BLOCK if columns >= 16 * _BLOCK else _WARP
    launch = _kernel("scatter", values, out, rows * lanes)
    launch(offsets, rows, lanes, first, len(values), indices, values, left, columns, out)


def look_up(codes: Array, table: Array, out: Array) -> None:
    _kernel("look_up", codes, out, len(codes))(codes, len(codes), table, out)


def standardize(piece: Array, shifts: Array, scales: Array, fill: bool, out: Array) -> None:
    pitch = out.strides[0] // out.itemsize
    launch = _kernel("standardize", piece, out, piece.size)
    launch(piece, *piece.shape, shifts, scales, int(fill), pitch, out)
