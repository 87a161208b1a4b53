"""The moments of each pair of variables over its common rows, which is what pairwise results keep.

They are one float64 array: a matrix of pairs for each of the fields below. Those of two sets of
rows join by Chan's formula, pair by pair.
"""

import math

import numba
import numpy as np

COUNT = 0
WEIGHT, MEAN_WEIGHT = 1, 2  # as in `WeightSum`
DOWN_MEAN, ACROSS_MEAN = 3, 4  # of the pair's two variables, less their centres
DOWN_SQUARES, ACROSS_SQUARES = 5, 6  # summed about the means, if the measure is centred
PRODUCTS = 7  # likewise
FIELDS = 8

_ROUNDING = 4 * np.finfo(np.float64).eps


@numba.njit(nogil=True, cache=True, error_model="numpy")
def pair_values(pairs: np.ndarray, corr: bool, ddof: int, least: int, out: np.ndarray) -> None:
    """Covariances or correlations. A pair with fewer than `least` rows is NaN."""
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            freedom = pairs[WEIGHT, row, column] - ddof * pairs[MEAN_WEIGHT, row, column]
            divisor = freedom
            if corr:
                divisor = math.sqrt(pairs[DOWN_SQUARES, row, column])
                divisor *= math.sqrt(pairs[ACROSS_SQUARES, row, column])
            value = pairs[PRODUCTS, row, column] / divisor
            if pairs[COUNT, row, column] < least or not (freedom > 0 and divisor > 0):
                value = np.nan
            out[row, column] = math.copysign(1, value) if corr and abs(value) > 1 else value


@numba.njit(nogil=True, cache=True, error_model="numpy")
def join_pairs(
    pairs: np.ndarray, others: np.ndarray, down: np.ndarray, across: np.ndarray, center: bool
) -> None:
    """Add the rows behind `others`, whose centres are greater by `down` and `across`."""
    for row in range(pairs.shape[1]):
        for column in range(pairs.shape[2]):
            own, other = pairs[:, row, column], others[:, row, column]
            if not other[WEIGHT] > 0:
                continue
            weight = own[WEIGHT] + other[WEIGHT]
            share = other[WEIGHT] / weight
            x_step = _step(own[DOWN_MEAN], other[DOWN_MEAN], down[row])
            y_step = _step(own[ACROSS_MEAN], other[ACROSS_MEAN], across[column])
            between = own[WEIGHT] * share if center else 0.0
            own[DOWN_SQUARES] += other[DOWN_SQUARES] + x_step * x_step * between
            own[ACROSS_SQUARES] += other[ACROSS_SQUARES] + y_step * y_step * between
            own[PRODUCTS] += other[PRODUCTS] + x_step * y_step * between
            own[DOWN_MEAN] += share * x_step
            own[ACROSS_MEAN] += share * y_step
            if own[MEAN_WEIGHT] != other[MEAN_WEIGHT]:
                kept = own[MEAN_WEIGHT] * (own[WEIGHT] / weight)
                own[MEAN_WEIGHT] = kept + other[MEAN_WEIGHT] * share
            own[COUNT] += other[COUNT]
            own[WEIGHT] = weight


@numba.njit(nogil=True, cache=True)
def _step(mean: float, other: float, move: float) -> float:
    """From one mean to the other. One within their rounding is 0, so constants stay constant."""
    step = other + move - mean
    return 0.0 if abs(step) <= _ROUNDING * (abs(mean) + abs(other) + abs(move)) else step
