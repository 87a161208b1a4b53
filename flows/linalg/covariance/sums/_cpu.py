"""`SumKernels` for the CPU."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import TypeVar

import numba
import numpy as np

from .....chunked.arrays import spans
from .....clusters.device import single_threaded_blas
from ._terms import Terms

T = TypeVar("T")
_LONGEST_SUM = 4096  # terms. Even in float64, a longer sum of like values drifts


def _in_turns(work: Callable[[T, np.ndarray], None], items: Iterable[T], rooms: np.ndarray) -> None:
    """`work(item, room)` for each item, with a thread for each room."""
    waiting = iter(list(items))

    def take_turns(room: np.ndarray) -> None:
        for item in waiting:
            work(item, room)

    with ThreadPoolExecutor(len(rooms), "outcore") as threads:
        list(threads.map(take_turns, rooms))


class CpuIntegerProducts:
    """BLAS multiplies float32, which holds all the sums of so short a panel."""

    def __init__(self, panel: np.ndarray, work: np.ndarray, totals: np.ndarray) -> None:
        self._panel, self._work, self._totals = panel, work, totals

    def put(self, piece: np.ndarray, row: int, column: int) -> None:
        flip = 0 if piece.dtype == np.int8 else -128
        _put(piece.view(np.int8), flip, row, column, self._panel, self._totals)

    def add(self, rows: int, tiles: Sequence[tuple[int, np.ndarray]]) -> None:
        panel, (threads, side, longest) = self._panel[:rows], self._work.shape

        def add_run(run: tuple[int, int, np.ndarray], room: np.ndarray) -> None:
            down, across, own = run
            product = room.reshape(-1)[: own.size].reshape(side, -1)
            left = panel[:, down * side : (down + 1) * side]
            right = panel[:, across * side : (across + len(own)) * side]
            np.matmul(left.T, right, out=product)  # NumPy calls SYRK for a strip by itself
            _add_product(product, own)

        runs = [
            (down, start, row[start:stop])
            for down, row in tiles
            for start, stop in spans(0, len(row), longest // side)
        ]
        several = min(threads, len(runs))
        with single_threaded_blas() if several > 1 else nullcontext():
            _in_turns(add_run, runs, self._work[:several])


@numba.njit(nogil=True, cache=True)
def _put(
    piece: np.ndarray, flip: int, top: int, left: int, panel: np.ndarray, totals: np.ndarray
) -> None:
    sums, squares = totals[0, left:], totals[1, left:]
    for row in range(piece.shape[0]):
        given, into = piece[row], panel[top + row, left:]
        for column in range(piece.shape[1]):
            value = np.int32(given[column] ^ flip)
            into[column] = value
            sums[column] += value
            squares[column] += value * value


@numba.njit(nogil=True, cache=True)
def _add_product(product: np.ndarray, tiles: np.ndarray) -> None:
    count, side, _ = tiles.shape
    for row in range(side):
        for index in range(count):
            own, added = tiles[index, row], product[row, index * side :]
            for column in range(side):
                own[column] += added[column]


def add_terms(
    terms: Terms, count: int, across: int, triangle: bool, work: np.ndarray, tiles: np.ndarray
) -> None:
    def add(share: range, room: np.ndarray) -> None:
        room.fill(0)
        _add_terms(*terms, share.start, share.stop, across, triangle, room, tiles)

    # No two shares have a column, and so a row of the tiles, in common. The last are the longest.
    columns = terms.columns[:count]
    cuts = np.searchsorted(columns, columns[:: 1 + count // (16 * len(work))]).tolist()
    shares = [range(start, stop) for start, stop in zip(cuts, [*cuts[1:], count], strict=False)]
    _in_turns(add, reversed(shares), work)


@numba.njit(nogil=True, cache=True)
def _add_terms(
    values: np.ndarray,
    partner_values: np.ndarray,
    columns: np.ndarray,
    firsts: np.ndarray,
    stops: np.ndarray,
    partner_columns: np.ndarray,
    start: int,
    end: int,
    across: int,
    triangle: bool,
    room: np.ndarray,
    tiles: np.ndarray,
) -> None:
    """A column with many products sums them in `room`, which stays in the cache, and is zeros."""
    side = tiles.shape[1]
    while start < end:
        column, stop, products = columns[start], start, 0
        while stop < min(end, start + _LONGEST_SUM) and columns[stop] == column:
            products, stop = products + stops[stop] - firsts[stop], stop + 1
        strip, row = column // side, column % side
        first_tile = strip * (strip + 1) // 2 if triangle else (strip - across) * across
        width = column + 1 if triangle else across * side
        if 16 * products < width and stop - start < 256:
            for term in range(start, stop):
                for partner in range(firsts[term], stops[term]):
                    other = partner_columns[partner]
                    product = values[term] * partner_values[partner]
                    tiles[first_tile + other // side, row, other % side] += product
        else:
            for term in range(start, stop):
                value = values[term]
                # Unsigned, an index needs no test for being negative.
                for partner in range(np.uint64(firsts[term]), np.uint64(stops[term])):
                    room[np.uint32(partner_columns[partner])] += value * partner_values[partner]
            for left in range(0, width, side):
                own, added = tiles[first_tile + left // side, row], room[left:]
                for place in range(min(side, width - left)):
                    own[place] += added[place]
                    added[place] = 0
        start = stop


def centre_tile(
    tile: np.ndarray, down: np.ndarray, across: np.ndarray, rows: int, centred: bool
) -> None:
    _centre_tile(tile, down[0], down[1], across[0], across[1], rows, centred)


@numba.njit(nogil=True, cache=True)
def _centre_tile(
    tile: np.ndarray,
    down_moves: np.ndarray,
    down_sums: np.ndarray,
    across_moves: np.ndarray,
    across_sums: np.ndarray,
    rows: int,
    centred: bool,
) -> None:
    for row in range(len(tile)):
        move, total = down_moves[row], down_sums[row]
        mean = total / rows if centred else 0.0
        for column in range(len(tile)):
            other_move, other_total = across_moves[column], across_sums[column]
            moved = move * (other_total + rows * other_move) + other_move * total
            tile[row, column] = (tile[row, column] - moved) - mean * other_total


make_integer_products = CpuIntegerProducts
