"""`ColumnKernels` for the CPU."""

import numba
import numpy as np


@numba.njit(nogil=True, cache=True, error_model="numpy")
def add_moments(
    piece: np.ndarray, counts: np.ndarray, means: np.ndarray, squares: np.ndarray
) -> None:
    rows, columns = piece.shape
    room = np.zeros((4, columns))
    shifts, found, sums, added = room[0], room[1], room[2], room[3]
    for row in range(rows):
        for column in range(columns):
            value = np.float64(piece[row, column])
            shifts[column] = value if value == value and not found[column] else shifts[column]
            found[column] += value == value
            deviation = value - shifts[column] if value == value else 0.0
            sums[column] += deviation
            added[column] += deviation * deviation
    for column in range(columns):
        if found[column]:
            offset, share = (
                sums[column] / found[column],
                found[column] / (counts[column] + found[column]),
            )
            step = shifts[column] - means[column] + offset
            squares[column] += added[column] - offset * sums[column]
            squares[column] += counts[column] * share * step * step
            means[column] += step * share
            counts[column] += found[column]
