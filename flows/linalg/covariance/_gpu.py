"""`CovarianceKernels` for the GPU."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from cupy.cuda import cublas, device  # pyright: ignore[reportMissingImports]

from ....chunked.arrays import ceil_div, spans
from ....clusters.device import Array
from ....clusters.device.cuda import C_TYPES, kernel
from ._panel import ADDED, FACTORS, MEANS, RATIOS, SCALES, SQUARES, SUMS, Group, RowWeights
from ._plan import SHORT_SUM, SUM_ROWS

_SOURCE = Path(__file__).with_name("kernels.cu")
_BLOCK = 256
_THREADS = 1 << 18  # enough to fill a card
_FLOAT32, _FLOAT64, _FLOAT16 = 0, 1, 2  # CUDA's numbers for them


def _kernel(name: str, raw: Array, real: Array, threads: int) -> Callable[..., None]:
    launch = kernel(_SOURCE, name, RAW=C_TYPES[raw.dtype.name], REAL=C_TYPES[real.dtype.name])
    return partial(launch, ceil_div(threads, _BLOCK), _BLOCK)


def centre(
    piece: Array,
    shifts: Array,
    moments: Array,
    seen: float,
    centred: bool,
    panel: Array,
    weights: RowWeights | None = None,
) -> None:
    rows, columns = piece.shape
    means, squares, sums, added = (moments[row] for row in (MEANS, SQUARES, SUMS, ADDED))
    # Each lane ends in an atomic add to its column, so narrow pieces get no more than 2,048.
    lanes = max(1, min(rows // 8, _THREADS // columns, 2048))
    each, total = (weights.values, weights.total) if weights else (None, float(rows))
    spread = piece, each, rows, columns, lanes, shifts, sums
    _kernel("sum_columns", piece, panel, lanes * columns)(*spread)
    _kernel("centre", piece, panel, lanes * columns)(
        *spread, total, int(centred), added, panel, _pitch(panel)
    )
    merge = _kernel("merge_means", piece, panel, columns)
    merge(total, columns, float(seen), int(centred), means, squares, sums, added, panel[rows])


class GpuProducts:
    """Float32 goes to the tensor cores as two float16 halves: high by high, and both crosses.

    Every float32 sum is short, because its error grows with its length. cuBLAS is column-major, so
    it sees each array transposed, and our lower triangle as the upper.
    """

    def __init__(self, moments: Array, work: Array, side: int, tensor: bool) -> None:
        self._moments, self._work, self._side = moments, work, side
        self._single = work.dtype == np.float32
        able = int(device.Device().compute_capability) >= 70 and side % 16 == 0
        self._tensor = tensor and self._single and able
        # Tensor cores truncate, but add 16 rows at a step, so their sums may be twice as long.
        self._short = SHORT_SUM * (1 + self._tensor) if self._single else SUM_ROWS
        self._handle = device.get_cublas_handle()
        cublas.setPointerMode(self._handle, cublas.CUBLAS_POINTER_MODE_HOST)
        self._constants = np.array([0, 1], work.dtype)
        self._zero, self._one = (self._constants[i:].ctypes.data for i in (0, 1))

    def prepare(self, panel: Array, corr: bool) -> None:
        (rows, columns), moments = panel.shape, self._moments
        scales = (moments[row] for row in (SQUARES, SCALES, RATIOS, FACTORS))
        _kernel("update_scales", panel, panel, columns)(columns, int(corr), *scales)
        if self._tensor:
            strips = columns // self._side
            split = _kernel("split_panel", panel, panel, rows * strips * _BLOCK)
            split(panel, strips, self._side, _pitch(panel), moments[SCALES])
        else:
            scale = _kernel("scale_panel", panel, panel, rows * columns)
            scale(panel, rows, columns, _pitch(panel), moments[SCALES])

    def add(self, panel: Array, groups: Sequence[Group]) -> Iterator[None]:
        for group in groups:
            self._add(panel, *group)
            yield

    def _add(self, panel: Array, down: int, across: int, tiles: Array) -> None:
        side, count, ratios = self._side, len(tiles), self._moments[RATIOS]
        rescale = _kernel("rescale_tiles", tiles, tiles, tiles.size)
        rescale(tiles, count, side, ratios[down * side :], ratios[across * side :])
        # Small tiles cannot fill the card, so many sums run at once, each into its own product.
        batched = len(panel) // self._short * self._short if len(self._work) > 1 else 0
        for strip in range(count if batched else 0):
            for start, stop in spans(0, batched, len(self._work) * self._short):
                self._add_sums(panel[start:stop], down, across + strip, tiles[strip])
        if batched < len(panel):
            self._add_in_turn(panel[batched:], down, across, tiles)

    def _add_sums(self, panel: Array, down: int, across: int, tile: Array) -> None:
        count, step = len(panel) // self._short, self._short * _pitch(panel)
        for turn, halves in enumerate([(0, 1), (1, 0), (0, 0)] if self._tensor else [(0, 0)]):
            strips = self._strips(panel, down, across, halves)
            beta = self._one if turn else self._zero
            self._gemm(panel, self._short, *strips, (step, step), beta, self._work, count)
        _kernel("add_products", tile, tile, tile.size)(self._work, count, tile.size, tile)

    def _add_in_turn(self, panel: Array, down: int, across: int, tiles: Array) -> None:
        """The tiles are few enough to stay in the card's cache from one sum to the next."""
        rows, side, row_bytes = len(panel), self._side, panel.strides[0]
        count = len(tiles) - (across + len(tiles) - 1 == down and not self._tensor)
        into = (0, side), self._one, tiles, count
        for halves in [(0, 1), (1, 0)] if self._tensor else []:  # too small to need short sums
            self._gemm(panel, rows, *self._strips(panel, down, across, halves), *into)
        left, right = self._strips(panel, down, across, (0, 0))
        syrk = cublas.ssyrk if self._single else cublas.dsyrk
        for start, stop in spans(0, rows, self._short if self._single else rows):
            skip = start * row_bytes
            if count:
                self._gemm(panel, stop - start, left + skip, right + skip, *into)
            if count < len(tiles):
                shape = cublas.CUBLAS_FILL_MODE_UPPER, cublas.CUBLAS_OP_N, side, stop - start
                strip = self._one, left + skip, _pitch(panel)
                syrk(self._handle, *shape, *strip, self._one, tiles[count].data.ptr, side)

    def _strips(
        self, panel: Array, down: int, across: int, halves: tuple[int, int]
    ) -> tuple[int, int]:
        """The addresses of two strips, or of their high (0) or low (1) halves."""
        width, start = self._side * panel.itemsize, panel.data.ptr
        return start + (2 * down + halves[0]) * width // 2, start + (
            2 * across + halves[1]
        ) * width // 2

    def _gemm(
        self,
        panel: Array,
        rows: int,
        down: int,
        across: int,
        steps: tuple[int, int],
        beta: int,
        out: Array,
        count: int,
    ) -> None:
        """`count` products, whose strips are `steps` of the panel's values apart."""
        side, wide = self._side, 1 + self._tensor
        result = _FLOAT32 if self._single else _FLOAT64
        operand = _FLOAT16 if self._tensor else result, wide * _pitch(panel)
        cublas.gemmStridedBatchedEx(
            *(self._handle, cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_T, side, side, rows, self._one),
            *(across, *operand, wide * steps[1], down, *operand, wide * steps[0]),
            *(beta, out.data.ptr, result, side, side * side, count),
            cublas.CUBLAS_COMPUTE_32F if self._single else cublas.CUBLAS_COMPUTE_64F,
            cublas.CUBLAS_GEMM_DEFAULT,
        )


def finish(
    tile: Array, down: Array, across: Array, corr: bool, divisor: float, place: str, out: Array
) -> None:
    moments = down[FACTORS], across[FACTORS], down[SQUARES]
    rule = int(corr), float(divisor), ("below", "above", "diagonal").index(place)
    _kernel("finish", out, tile, out.size)(tile, len(tile), *moments, *rule, *out.shape, out)


def _pitch(array: Array) -> int:
    return array.strides[0] // array.itemsize


make_products = GpuProducts
