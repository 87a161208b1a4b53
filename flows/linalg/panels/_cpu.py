"""`PanelKernels` for the CPU."""

import numba
import numpy as np

from ....chunked import arrays

scatter = arrays.scatter


@numba.njit(nogil=True, cache=True)
def look_up(codes: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(codes)):
        out[index] = table[codes[index]]


@numba.njit(nogil=True, cache=True)
def standardize(
    piece: np.ndarray, shifts: np.ndarray, scales: np.ndarray, fill: bool, out: np.ndarray
) -> None:
    for row in range(piece.shape[0]):
        for column in range(piece.shape[1]):
            value = (np.float64(piece[row, column]) - shifts[column]) * scales[column]
            out[row, column] = 0.0 if (fill and value != value) or not scales[column] else value
