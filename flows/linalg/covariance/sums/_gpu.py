"""`SumKernels` for the GPU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from cupy.cuda import cublas, device  # pyright: ignore[reportMissingImports]

from .....chunked.arrays import ceil_div, spans
from .....clusters.device import Array
from .....clusters.device.cuda import kernel
from ._terms import DEPTH_STEP, Terms

_SOURCE = Path(__file__).with_name("kernels.cu")
_BLOCK = 256
_PATCH = 128, 64  # the rows and columns that a block turns
_TERM_LANES = 8
_INT8, _INT32 = 3, 10  # CUDA's numbers for them


class GpuIntegerProducts:
    """The int8 tensor cores need each column's values side by side, so the panel is kept turned."""

    def __init__(self, panel: Array, work: Array, totals: Array) -> None:
        self._panel, self._work, self._totals = panel.reshape(panel.shape[::-1]), work[0], totals
        self._handle = device.get_cublas_handle()
        cublas.setPointerMode(self._handle, cublas.CUBLAS_POINTER_MODE_HOST)
        self._constants = np.array([0, 1], "int32")

    def put(self, piece: Array, row: int, column: int) -> None:
        (rows, columns), flip = piece.shape, 0 if piece.dtype == np.int8 else -128
        blocks = ceil_div(rows, _PATCH[0]) * ceil_div(columns, _PATCH[1])
        into = self._panel[column:, row:], self._panel.shape[1]
        totals = self._totals[0, column:], self._totals[1, column:]
        kernel(_SOURCE, "put_turned")(blocks, _BLOCK, piece, rows, columns, flip, *into, *totals)

    def add(self, rows: int, tiles: Sequence[tuple[int, Array]]) -> None:
        (side, longest), pitch = self._work.shape, self._panel.shape[1]
        depth = ceil_div(rows, DEPTH_STEP) * DEPTH_STEP
        self._panel[:, rows:depth] = 0
        zero, one = (self._constants[index:].ctypes.data for index in (0, 1))

        def strip(number: int) -> tuple[int, int, int]:
            return self._panel.data.ptr + number * side * pitch, _INT8, pitch

        for down, row in tiles:
            for start, stop in spans(0, len(row), longest // side):
                width, own = (stop - start) * side, row[start:stop]
                cublas.gemmEx(
                    *(self._handle, cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N, width, side, depth),
                    *(one, *strip(start), *strip(down), zero, self._work.data.ptr, _INT32, width),
                    *(cublas.CUBLAS_COMPUTE_32I, cublas.CUBLAS_GEMM_DEFAULT),
                )
                add = kernel(_SOURCE, "add_product")
                add(ceil_div(own.size, _BLOCK), _BLOCK, self._work, side, width, own)


def add_terms(
    terms: Terms, count: int, across: int, triangle: bool, work: Array, tiles: Array
) -> None:
    if count:
        blocks, block = ceil_div(count * _TERM_LANES, _BLOCK), (across, int(triangle))
        add = kernel(_SOURCE, "add_terms")
        add(blocks, _BLOCK, *terms, count, _TERM_LANES, *block, tiles.shape[1], tiles)


def centre_tile(tile: Array, down: Array, across: Array, rows: int, centred: bool) -> None:
    totals = down[0], down[1], across[0], across[1]
    centre = kernel(_SOURCE, "centre_tile")
    centre(ceil_div(tile.size, _BLOCK), _BLOCK, tile, len(tile), *totals, rows, int(centred))


make_integer_products = GpuIntegerProducts
