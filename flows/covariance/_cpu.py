"""Covariance kernels for the CPU. `_gpu.py` has the same functions."""

from typing import Any

import numba
import numpy as np
from numba.extending import overload


def centre(
    piece: np.ndarray, shifts: np.ndarray, moments: np.ndarray, seen: int, panel: np.ndarray
) -> None:
    """Add a piece's rows to `moments`, and put them in `panel` less their own mean.

    `moments` has three rows: the means of the `seen` rows so far, less `shifts`; their summed
    squared deviations; and zeros, to work in. `panel` has one row more than the piece. That row is
    Chan's correction, so that `panel.T @ panel` is just what the piece adds to the co-moments.
    """
    _centre(piece, shifts, moments[0], moments[1], moments[2], seen, panel)


def multiply(down: np.ndarray, across: np.ndarray, scale: float, tile: np.ndarray) -> None:
    """`tile += scale * down.T @ across`. Where the two are one, only the lower triangle counts."""
    with np.errstate(all="ignore"):
        product = down.T @ across  # NumPy calls SYRK when both are the same memory
        product *= scale
        tile[: down.shape[1], : across.shape[1]] += product


def copy_tile(tile: np.ndarray, mirrored: bool, out: np.ndarray) -> None:
    out[...] = tile.T if mirrored else tile


def copy_diagonal_tile(
    tile: np.ndarray, squares: np.ndarray, scale: float, out: np.ndarray
) -> None:
    """Mirror the lower triangle, and take the diagonal from the float64 `squares`."""
    out[...] = tile
    for row in range(len(out)):
        out[row, row + 1 :] = tile[row + 1 :, row]
    with np.errstate(over="ignore"):
        np.fill_diagonal(out, squares * scale)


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


@numba.njit(nogil=True, cache=True)
def _centre(
    piece: np.ndarray,
    shifts: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    sums: np.ndarray,
    seen: int,
    panel: np.ndarray,
) -> None:
    rows, columns = piece.shape
    for row in range(rows):
        for column in range(columns):
            sums[column] += _offset(piece[row, column], shifts[column])
    for column in range(columns):
        sums[column] /= rows
    for row in range(rows):
        for column in range(columns):
            deviation = _offset(piece[row, column], shifts[column]) - sums[column]
            panel[row, column] = deviation
            squares[column] += deviation * deviation
    share = rows / (seen + rows)
    for column in range(columns):
        step = sums[column] - means[column]
        correction = step * np.sqrt(seen * share)
        panel[rows, column] = correction
        squares[column] += correction * correction
        means[column] += step * share
        sums[column] = 0
