"""`PanelProducts` for the GPU, by cuBLAS.

Every float32 sum is short, because its error grows with its length. On the tensor cores a value is
two float16 halves, and a short sum is one product: low by high, high by low, and last high by high.
The tensor cores truncate, so the small terms must come while the sum is small too.

cuBLAS is column-major, so it sees each array transposed, and our lower triangle as the upper.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cupy.cuda import cublas, device  # pyright: ignore[reportMissingImports]

from ....chunked.arrays import ceil_div, spans
from ....clusters.device import Array
from ....clusters.device.cuda import C_TYPES, kernel
from ._panel import FACTORS, RATIOS, SCALES, SHORT_SUM, SQUARES, SUM_ROWS, Group

_SOURCE = Path(__file__).with_name("products.cu")
_BLOCK = 256
_BANDS = 16  # blocks that share the rescaling of a tile
_CUDA_TYPES = {"float32": 0, "float64": 1, "float16": 2}


class _Operands(NamedTuple):
    """The prepared panel, as cuBLAS reads it. Distances are in values."""

    array: Array
    pitch: int  # from a row to the next
    strip: int  # from a strip to the next
    held: int  # the rows that it holds for each of the panel's
    multiplied: int  # how many of those each side of a product takes: the first, or the last

    def addresses(self, down: int, across: int, start: int, rows: int) -> tuple[int, int]:
        """Where the two sides begin, for the short sum of `rows` rows from `start`."""
        first = self.held * start * self.pitch
        last = first + (self.held - self.multiplied) * rows * self.pitch
        pointer, size = self.array.data.ptr, self.array.itemsize
        return pointer + (down * self.strip + last) * size, pointer + (
            across * self.strip + first
        ) * size


class GpuProducts:
    def __init__(self, moments: Array, work: Array, halves: Array, side: int) -> None:
        self._moments, self._work, self._halves, self._side = moments, work, halves, side
        self._single = work.dtype == np.float32
        self._tensor = halves.size > 0 and int(device.Device().compute_capability) >= 70
        # Tensor cores add 16 rows at a step, so their sums may be twice as long.
        self._short = SHORT_SUM * (1 + self._tensor) if self._single else SUM_ROWS
        self._handle = device.get_cublas_handle()
        cublas.setPointerMode(self._handle, cublas.CUBLAS_POINTER_MODE_HOST)
        self._constants = np.array([0, 1], work.dtype)
        self._zero, self._one = (self._constants[i:].ctypes.data for i in (0, 1))

    def _kernel(self, name: str) -> Callable[..., None]:
        return kernel(_SOURCE, name, REAL=C_TYPES[self._work.dtype.name])

    def _sums(self, rows: int) -> list[tuple[int, int]]:
        """The first row and the length of each short sum. The last takes in a few left over."""
        starts = range(0, max(1, rows - self._short // 16), self._short)
        return [(start, self._short) for start in starts[:-1]] + [(starts[-1], rows - starts[-1])]

    def prepare(self, panel: Array, corr: bool) -> None:
        (rows, columns), moments, side = panel.shape, self._moments, self._side
        scales = (moments[row] for row in (SQUARES, SCALES, RATIOS, FACTORS))
        self._kernel("update_scales")(
            ceil_div(columns, _BLOCK), _BLOCK, columns, int(corr), *scales
        )
        pitch = panel.strides[0] // panel.itemsize
        if not self._tensor:
            blocks = ceil_div(rows * columns, _BLOCK)
            self._kernel("scale_panel")(
                blocks, _BLOCK, panel, rows, columns, pitch, moments[SCALES]
            )
            self._operands = _Operands(panel, pitch, side, 1, 1)
            return
        strip, (last, _) = self._halves[0].size, self._sums(rows)[-1]
        self._kernel("split_panel")(
            *(ceil_div(rows * columns // 4, _BLOCK), _BLOCK, panel, rows, columns, pitch),
            *(moments[SCALES], self._short, last, self._halves, side, strip),
        )
        self._operands = _Operands(self._halves, side, strip, 4, 3)

    def add(self, panel: Array, groups: Sequence[Group]) -> Iterator[None]:
        sums = self._sums(len(panel))
        for group in groups:
            self._add(sums, *group)
            yield

    def _add(self, sums: list[tuple[int, int]], down: int, across: int, tiles: Array) -> None:
        side, ratios = self._side, self._moments[RATIOS]
        strips = ratios[down * side :], ratios[across * side :]
        self._kernel("rescale_tiles")((len(tiles), _BANDS), _BLOCK, tiles, side, *strips)
        # A few small tiles cannot fill the card, so there many sums of one tile run at once.
        if min(len(sums) - 1, len(self._work)) > len(tiles):
            for index in range(len(tiles)):
                for first, last in spans(0, len(sums) - 1, len(self._work)):
                    self._add_at_once(
                        sums[first][0], last - first, down, across + index, tiles[index]
                    )
            sums = sums[-1:]
        # Without tensor cores, a strip by itself takes half the work as a SYRK.
        by_itself = across + len(tiles) - 1 == down and not self._tensor
        count, operands = len(tiles) - by_itself, self._operands
        for start, rows in sums:
            addresses = operands.addresses(down, across, start, rows)
            if count:
                self._gemm(rows, addresses, (0, operands.strip), self._one, tiles, count)
            if by_itself:
                syrk = cublas.ssyrk if self._single else cublas.dsyrk
                syrk(
                    *(self._handle, cublas.CUBLAS_FILL_MODE_UPPER, cublas.CUBLAS_OP_N, side, rows),
                    *(
                        self._one,
                        addresses[0],
                        operands.pitch,
                        self._one,
                        tiles[count].data.ptr,
                        side,
                    ),
                )

    def _add_at_once(self, start: int, count: int, down: int, across: int, tile: Array) -> None:
        """Add `count` short sums to a tile. Each is first made in a product of its own."""
        operands = self._operands
        addresses = operands.addresses(down, across, start, self._short)
        step = operands.held * self._short * operands.pitch
        self._gemm(self._short, addresses, (step, step), self._zero, self._work, count)
        add = self._kernel("add_products")
        add(ceil_div(tile.size, _BLOCK), _BLOCK, self._work, count, tile.size, tile)

    def _gemm(
        self,
        rows: int,
        addresses: tuple[int, int],
        steps: tuple[int, int],
        beta: int,
        out: Array,
        count: int,
    ) -> None:
        """`count` products, whose two sides are `steps` values further on in each."""
        side, operands = self._side, self._operands
        layout = _CUDA_TYPES[operands.array.dtype.name], operands.pitch
        cublas.gemmStridedBatchedEx(
            *(self._handle, cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_T),
            *(side, side, operands.multiplied * rows, self._one),
            *(addresses[1], *layout, steps[1], addresses[0], *layout, steps[0]),
            *(beta, out.data.ptr, _CUDA_TYPES[out.dtype.name], side, side * side, count),
            cublas.CUBLAS_COMPUTE_32F if self._single else cublas.CUBLAS_COMPUTE_64F,
            cublas.CUBLAS_GEMM_DEFAULT,
        )
