"""`CovarianceKernels` for the CPU."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from queue import SimpleQueue
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from ....chunked.arrays import ceil_div, spans
from ....clusters.device import single_threaded_blas
from ._panel import (
    ADDED,
    FACTORS,
    MEANS,
    RATIOS,
    SCALES,
    SQUARES,
    SUM_ROWS,
    SUMS,
    Group,
    RowWeights,
)

_THREAD_COLUMNS, _THREAD_VALUES = 64, 1 << 19  # the least that a thread is started to centre


def centre(
    piece: np.ndarray,
    shifts: np.ndarray,
    moments: np.ndarray,
    seen: float,
    centred: bool,
    panel: np.ndarray,
    weights: RowWeights | None = None,
    threads: int = 1,
) -> None:
    each, total = (weights.values, weights.total) if weights else (np.empty(0), float(len(piece)))

    def centre_strip(span: tuple[int, int]) -> None:
        at = slice(*span)
        means, squares, sums, added = (moments[row, at] for row in (MEANS, SQUARES, SUMS, ADDED))
        statistics = shifts[at], means, squares, sums, added, float(seen)
        _centre(piece, at.start, each, total, *statistics, centred, panel[:, at])

    columns = piece.shape[1]
    width = max(ceil_div(columns, threads), _THREAD_COLUMNS, _THREAD_VALUES // len(piece))
    first, *others = spans(0, columns, width)
    with ThreadPoolExecutor(threads, "outcore") as pool:
        centring = pool.map(centre_strip, others)
        centre_strip(first)
        list(centring)


class CpuProducts:
    def __init__(
        self, moments: np.ndarray, work: np.ndarray, halves: np.ndarray, side: int
    ) -> None:
        self._moments, self._work, self._side = moments, work, side

    def prepare(self, panel: np.ndarray, corr: bool) -> None:
        _rescale(self._moments[:, : panel.shape[1]], corr, panel)

    def add(self, panel: np.ndarray, groups: Sequence[Group]) -> Iterator[None]:
        products: SimpleQueue[np.ndarray] = SimpleQueue()
        for product in self._work:
            products.put(product)

        def add_run(down: int, across: int, tiles: list[np.ndarray]) -> None:
            side, ratios, room = self._side, self._moments[RATIOS], products.get()
            rows = slice(down * side, (down + 1) * side)
            columns = slice(across * side, (across + len(tiles)) * side)
            product = room.reshape(-1)[: len(tiles) * side * side].reshape(side, -1)
            try:
                for start in range(0, len(panel), 2 * SUM_ROWS):
                    part = panel[start : start + 2 * SUM_ROWS]
                    with np.errstate(all="ignore"):  # NumPy calls SYRK for a strip by itself
                        np.matmul(part[:, rows].T, part[:, columns], out=product)
                    for index, tile in enumerate(tiles):
                        _accumulate(product, ratios[rows], ratios[columns], index, start == 0, tile)
            finally:
                products.put(room)

        # A product to a thread is quicker than BLAS's own threads on one small product at a time.
        limit = single_threaded_blas() if len(self._work) > 1 else nullcontext()
        with limit, ThreadPoolExecutor(len(self._work), "outcore") as threads:
            runs = _runs(groups, self._work.shape[2] // self._side)
            started = (threads.submit(add_run, *run) for run in runs)
            waiting = deque(job for job, run in zip(started, runs, strict=True) for _ in run[2])
            for _, _, tiles in groups:
                for _ in tiles:
                    waiting.popleft().result()
                yield


def _runs(groups: Sequence[Group], longest: int) -> list[Group]:
    """The tiles in order, with neighbours joined: BLAS then copies a strip once for all of them."""
    runs: list[Group] = []
    for down, first, tiles in groups:
        for across, tile in enumerate(tiles, first):
            strip, start, run = runs[-1] if runs else (-1, 0, [])
            if (
                (strip, start + len(run)) == (down, across)
                and len(run) < longest
                and across != down
            ):
                run.append(tile)
            else:
                runs.append((down, across, [tile]))
    return runs


def finish(
    tile: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    corr: bool,
    divisor: float,
    place: str,
    out: np.ndarray,
) -> None:
    _finish(tile, down[FACTORS], across[FACTORS], corr, divisor, place == "above", out)
    if place == "diagonal":
        _finish_diagonal(down[SQUARES], corr, divisor, out)


def _offset(value: Any, shift: Any) -> float:
    """`value - shift` as a float64."""
    return float(value) - float(shift)


@overload(_offset)
def _compiled_offset(value: Any, shift: Any) -> Any:
    def of_floats(value: Any, shift: Any) -> Any:
        return np.float64(value) - np.float64(shift)

    def of_integers(value: Any, shift: Any) -> Any:
        # Unsigned, the difference cannot overflow; and it is taken before any rounding.
        size = np.float64(np.uint64(max(value, shift)) - np.uint64(min(value, shift)))
        return size if value >= shift else -size

    return of_integers if isinstance(value, numba.types.Integer) else of_floats


@numba.njit(forceinline=True)
def _row(values: np.ndarray, row: int) -> np.ndarray:
    """A view of a row of some columns of an array. Typed as contiguous, its loops use SIMD."""
    return np.ascontiguousarray(values[row])


@numba.njit(nogil=True, cache=True)
def _centre(
    piece: np.ndarray,
    left: int,
    weights: np.ndarray,
    total: float,
    shifts: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    sums: np.ndarray,
    added: np.ndarray,
    seen: float,
    centred: bool,
    panel: np.ndarray,
) -> None:
    """`centre`, of as many columns from `left` on as the other arrays have."""
    rows, columns = len(piece), len(shifts)
    short = np.zeros(columns)  # even in float64, a long sum of like values drifts
    for first in range(0, rows, 256):
        for row in range(first, min(rows, first + 256)):
            values, weight = piece[row, left:], weights[row] if len(weights) else 1.0
            for column in range(columns):
                short[column] += weight * _offset(values[column], shifts[column])
        for column in range(columns):
            sums[column], short[column] = sums[column] + short[column], 0
    for column in range(columns):
        sums[column] /= total if total else 1.0
    for first in range(0, rows, 256):
        for row in range(first, min(rows, first + 256)):
            values, root = piece[row, left:], math.sqrt(weights[row]) if len(weights) else 1.0
            deviations = _row(panel, row)
            for column in range(columns):
                deviation = _offset(values[column], shifts[column]) - centred * sums[column]
                deviation *= root
                deviations[column] = deviation
                short[column] += deviation * deviation
        for column in range(columns):
            added[column], short[column] = added[column] + short[column], 0
    share = total / (seen + total) if total else 0.0
    for column in range(columns):
        step = sums[column] - means[column]
        correction = centred * step * np.sqrt(seen * share)
        panel[rows, column] = correction
        squares[column] += added[column] + correction * correction
        means[column] += step * share
        sums[column] = added[column] = 0


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _rescale(moments: np.ndarray, corr: bool, panel: np.ndarray) -> None:
    for column in range(panel.shape[1]):
        square, before = moments[SQUARES, column], moments[SCALES, column]
        scale = 0.0 if square == 0 else np.nan
        if 0 < square < np.inf:
            scale = 2.0 ** (15 - (math.frexp(square)[1] + 1 >> 1))
        moments[SCALES, column], moments[RATIOS, column] = scale, scale / before if before else 0
        plain = 1 / scale if scale else 0.0
        moments[FACTORS, column] = plain / np.sqrt(square) if corr else plain
    scales = _row(moments, SCALES)
    for row in range(len(panel)):
        values = _row(panel, row)
        for column in range(len(values)):
            values[column] *= scales[column]


@numba.njit(nogil=True, cache=True)
def _accumulate(
    product: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    index: int,
    rescale: bool,
    tile: np.ndarray,
) -> None:
    """Add one of a product's tiles."""
    side = len(tile)
    ratios = across[index * side :]
    for row in range(side):
        own, added = tile[row], product[row, index * side :]
        for column in range(side):
            own[column] = (
                own[column] * (down[row] * ratios[column] if rescale else 1) + added[column]
            )


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _finish(
    tile: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    corr: bool,
    divisor: float,
    mirrored: bool,
    out: np.ndarray,
) -> None:
    rows, columns = out.shape[::-1] if mirrored else out.shape
    band = np.empty((16, columns), out.dtype)  # a mirrored tile is turned a cache line at a time
    for top in range(0, rows, 16):
        height = min(16, rows - top)
        for row in range(top, top + height):
            values, into = tile[row], band[row - top] if mirrored else out[row]
            for column in range(columns):
                value = values[column] * down[row] * across[column] / divisor
                into[column] = math.copysign(1, value) if corr and abs(value) > 1 else value
        for column in range(columns if mirrored else 0):
            for row in range(height):
                out[column, top + row] = band[row, column]


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _finish_diagonal(squares: np.ndarray, corr: bool, divisor: float, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row, row] = (squares[row] / squares[row] if corr else squares[row]) / divisor
        for column in range(row):
            out[column, row] = out[row, column]


make_products = CpuProducts
