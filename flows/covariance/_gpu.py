"""Covariance kernels for the GPU. `_cpu.py` has the same functions, and describes them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from cupy.cuda import cublas, device  # pyright: ignore[reportMissingImports]

from ...chunked._sources import ceil_div
from ...clusters._backend import Array
from ...clusters._cuda import C_TYPES, kernel

_SOURCE = Path(__file__).with_name("kernels.cu")
_BLOCK = 256
_THREADS = 1 << 18  # enough to fill a card


def _kernel(name: str, raw: Array, real: Array, threads: int) -> Callable[..., None]:
    launch = kernel(_SOURCE, name, RAW=C_TYPES[raw.dtype.name], REAL=C_TYPES[real.dtype.name])
    return partial(launch, ceil_div(threads, _BLOCK), _BLOCK)


def centre(piece: Array, shifts: Array, moments: Array, seen: int, panel: Array) -> None:
    rows, columns = piece.shape
    means, squares, sums = moments[0], moments[1], moments[2]
    # Each lane ends in an atomic add to its column, so narrow pieces get no more than 2,048.
    lanes = max(1, min(rows // 8, _THREADS // columns, 2048))
    spread = piece, rows, columns, lanes, shifts, sums
    _kernel("sum_columns", piece, panel, lanes * columns)(*spread)
    _kernel("centre", piece, panel, lanes * columns)(*spread, squares, panel, _pitch(panel))
    merge = _kernel("merge_means", piece, panel, columns)
    merge(rows, columns, seen, means, squares, sums, panel[rows])


def multiply(down: Array, across: Array, scale: float, tile: Array) -> None:
    # cuBLAS is column-major, so it sees every array transposed, and our lower triangle as upper.
    single = tile.dtype == np.float32
    handle = device.get_cublas_handle()
    cublas.setPointerMode(handle, cublas.CUBLAS_POINTER_MODE_HOST)
    alpha, beta = np.array(scale, tile.dtype), np.array(1, tile.dtype)
    (rows, height), width = down.shape, across.shape[1]
    left = alpha.ctypes.data, across.data.ptr, _pitch(across)
    result = beta.ctypes.data, tile.data.ptr, _pitch(tile)
    if down.data.ptr == across.data.ptr:
        syrk = cublas.ssyrk if single else cublas.dsyrk
        syrk(handle, cublas.CUBLAS_FILL_MODE_UPPER, cublas.CUBLAS_OP_N, width, rows, *left, *result)
    else:
        gemm = cublas.sgemm if single else cublas.dgemm
        shape = cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_T, width, height, rows
        gemm(handle, *shape, *left, down.data.ptr, _pitch(down), *result)


def copy_tile(tile: Array, mirrored: bool, out: Array) -> None:
    _kernel("copy_tile", tile, tile, tile.size)(tile, len(tile), int(mirrored), out)


def copy_diagonal_tile(tile: Array, squares: Array, scale: float, out: Array) -> None:
    _kernel("copy_diagonal_tile", tile, tile, tile.size)(tile, len(tile), squares, scale, out)


def _pitch(array: Array) -> int:
    return array.strides[0] // array.itemsize
