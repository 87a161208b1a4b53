"""`CovarianceKernels` for the GPU."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ....chunked.arrays import ceil_div
from ....clusters.device import Array
from ....clusters.device.cuda import C_TYPES, kernel
from ._gpu_products import GpuProducts
from ._panel import ADDED, FACTORS, MEANS, SQUARES, SUMS, RowWeights

_SOURCE = Path(__file__).with_name("kernels.cu")
_BLOCK = 256
_THREADS = 1 << 18  # enough to fill a card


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
    threads: int = 1,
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


def finish(
    tile: Array, down: Array, across: Array, corr: bool, divisor: float, place: str, out: Array
) -> None:
    moments = down[FACTORS], across[FACTORS], down[SQUARES]
    rule = int(corr), float(divisor), ("below", "above", "diagonal").index(place)
    _kernel("finish", out, tile, out.size)(tile, len(tile), *moments, *rule, *out.shape, out)


def _pitch(array: Array) -> int:
    return array.strides[0] // array.itemsize


make_products = GpuProducts
