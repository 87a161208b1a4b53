"""Pairs' moments from their sums, and a second reading of the pairs whose sums lost digits.

The sums are about each variable's centre, and a pair's value is what remains once its own means are
taken out. If its common rows lie D and E of their standard deviations from the two centres, that
multiplies the rounding error by (1 + D)(1 + E): the pair's *amplification*. A pair is doubtful
unless its sums show that this is small. It is then computed again from the input, about its means.

A covariance's sums lack each pair's standard deviations, so there a value near zero is doubtful
too. The first rows that are read again bound them from below, and clear such a pair.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np

from ....chunked.arrays import Source, pooled, whole_grains
from ._measures import Pairwise
from ._moments import Moments
from ._pair_moments import (
    ACROSS_MEAN,
    ACROSS_SQUARES,
    COUNT,
    DOWN_MEAN,
    DOWN_SQUARES,
    FIELDS,
    MEAN_WEIGHT,
    PRODUCTS,
    WEIGHT,
)

# By the result's dtype. The sums are float64, so a float32 result has more digits to spare.
_MOST_AMPLIFICATION = {"float64": 2.0**10, "float32": 2.0**26}
_FIRST_BAND, _LONGEST_BAND = 16, 1 << 14  # rows. Each band is four times the one before.
_LIGHTEST = 1e-300  # squared weights that sum to less have lost digits, and count as no rows

# A doubtful pair. Where a field has two values, they are those of its two variables.
_PAIR = np.dtype(
    [
        ("places", "i4", 2),  # in the tile
        ("offsets", "f8", 2),  # from centre to mean, times sqrt(rows); inf if it cannot be cleared
        ("rows", "f8"),  # the weight of the common rows that have been read again
        ("shifts", "f8", 2),  # their first values
        ("means", "f8", 2),  # less the shifts
        ("squares", "f8", 2),  # summed about the means
        ("products", "f8"),  # likewise
    ]
)


@dataclass(frozen=True)
class SecondPass:
    """Where a tile's variables can be read again."""

    source: Source  # the values as they were given
    weights: Source | None
    centres: np.ndarray  # of all the variables
    corner: tuple[int, int]  # the variables of the tile's first row and first column
    nbytes: int  # the memory for a band of their rows
    check: Callable[[], None]  # raises once the job has been cancelled


def pair_moments(
    sums: np.ndarray,
    strips: tuple[Moments, Moments],
    measure: Pairwise,
    dtype: np.dtype,
    rereading: SecondPass,
) -> np.ndarray:
    """A tile's, from the sums of the measure's columns, accurate enough for a result of `dtype`."""
    most, diagonal = _MOST_AMPLIFICATION[dtype.name], rereading.corner[0] == rereading.corner[1]
    down, across = (np.sqrt(each.squares[:: measure.expansion]) for each in strips)
    moments = pooled((FIELDS, len(down), len(across)), np.float64)
    moments.fill(0)
    doubtful = np.zeros(moments.shape[1:], bool)
    kind = measure.expansion, measure.corr, measure.weighted, measure.center, measure.exact
    _from_sums(sums, *kind, down, across, most, moments, doubtful)

    pairs = _list_pairs(moments, np.tril(doubtful) if diagonal else doubtful, measure.corr)
    pairs = _reread(pairs, rereading, most)
    means = (
        pairs["shifts"]
        - rereading.centres[np.add(pairs["places"], rereading.corner, dtype=np.int64)]
        + pairs["means"]
    )
    for own, other in [(0, 1), (1, 0)] if diagonal else [(0, 1)]:
        at = pairs["places"][:, own], pairs["places"][:, other]
        moments[DOWN_MEAN][at], moments[ACROSS_MEAN][at] = means[:, own], means[:, other]
        moments[DOWN_SQUARES][at] = pairs["squares"][:, own]
        moments[ACROSS_SQUARES][at] = pairs["squares"][:, other]
        moments[PRODUCTS][at] = pairs["products"]
    return moments


def _list_pairs(moments: np.ndarray, doubtful: np.ndarray, corr: bool) -> np.ndarray:
    at = np.divmod(np.flatnonzero(doubtful), doubtful.shape[1])
    pairs = np.zeros(len(at[0]), _PAIR)
    pairs["places"][:, 0], pairs["places"][:, 1] = at
    if corr:
        pairs["offsets"] = np.inf
        return pairs
    roots = np.sqrt(moments[WEIGHT][at])
    pairs["offsets"][:, 0] = np.abs(moments[DOWN_MEAN][at]) * roots
    pairs["offsets"][:, 1] = np.abs(moments[ACROSS_MEAN][at]) * roots
    pairs["offsets"][~np.isfinite(moments[PRODUCTS][at])] = np.inf
    return pairs


def _reread(pairs: np.ndarray, rereading: SecondPass, most: float) -> np.ndarray:
    """The pairs that were never cleared, with the moments of all their common rows."""
    source, start, wanted = rereading.source, 0, _FIRST_BAND
    while len(pairs) and start < source.shape[0]:
        rereading.check()
        firsts, lasts = pairs["places"].min(axis=0), pairs["places"].max(axis=0)
        widths = (lasts - firsts + 1).tolist()
        # Each side is held twice while it is turned, and so are one pair's values.
        room = max(1, rereading.nbytes // (16 * (sum(widths) + 3)))
        height = min(wanted, whole_grains(room, source.grain[0]), source.shape[0] - start)
        down, across = (
            _read_turned(source, start, height, corner + first, width)
            for corner, first, width in zip(rereading.corner, firsts.tolist(), widths, strict=True)
        )
        weights = np.ones(height)
        if rereading.weights:
            rereading.weights.read(weights, start)
        pairs = pairs[: _add_band(down, across, weights, firsts, most, pairs)]
        start, wanted = start + height, min(4 * height, _LONGEST_BAND)
        del down, across
    return pairs


def _read_turned(source: Source, row: int, height: int, column: int, width: int) -> np.ndarray:
    """A band of the input, with a row for each variable."""
    band = np.empty((height, width))
    source.read(band, row, column)
    return np.ascontiguousarray(band.T)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _from_sums(
    sums: np.ndarray,
    step: int,
    corr: bool,
    weighted: bool,
    center: bool,
    exact: bool,
    down_norms: np.ndarray,
    across_norms: np.ndarray,
    most: float,
    moments: np.ndarray,
    doubtful: np.ndarray,
) -> None:
    """A variable's norm is at least its spread in any pair. A co-moment is at most their product.

    So for a covariance, `bound / products` is at least the amplification, less 1.
    """
    for row in range(len(down_norms)):
        top = step * row
        for column in range(len(across_norms)):
            left = step * column
            count = weight = squared = sums[top + 1, left + 1]
            if weighted:
                squared = sums[top + step - 2, left + step - 2]
                count = np.rint(sums[top + step - 1, left + step - 1])
            if squared < _LIGHTEST:
                continue
            x, y = sums[top, left + 1], sums[top + 1, left]
            moments[COUNT, row, column], moments[WEIGHT, row, column] = count, weight
            moments[MEAN_WEIGHT, row, column] = squared / weight if count > 1 else weight
            moments[DOWN_MEAN, row, column] = x / weight
            moments[ACROSS_MEAN, row, column] = y / weight
            if center and count == 1:
                continue
            products, x_squares, y_squares = sums[top, left], 0.0, 0.0
            if corr:
                x_squares, y_squares = sums[top + 2, left + 1], sums[top + 1, left + 2]
            if not center:
                x = y = 0.0
            elif exact:  # so is moving to the nearest whole numbers, after which nothing cancels
                x_move, y_move = np.rint(x / weight), np.rint(y / weight)
                x_moved, y_moved = x - weight * x_move, y - weight * y_move
                products -= x_move * y + y_move * x_moved
                x_squares -= x_move * (x + x_moved)
                y_squares -= y_move * (y + y_moved)
                x, y = x_moved, y_moved
            of_means = x * y / weight
            moments[PRODUCTS, row, column] = products = products - of_means
            if corr:
                moments[DOWN_SQUARES, row, column] = x_spread = x_squares - x * x / weight
                moments[ACROSS_SQUARES, row, column] = y_spread = y_squares - y * y / weight
                sound = x_squares <= most * x_spread and y_squares <= most * y_spread
            else:
                crossed = abs(x) * across_norms[column] + abs(y) * down_norms[row]
                bound = abs(of_means) + crossed / math.sqrt(weight)
                sound = bound <= most * abs(products) < np.inf
            doubtful[row, column] = center and not (sound or exact)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _add_band(
    down: np.ndarray,
    across: np.ndarray,
    weights: np.ndarray,
    firsts: np.ndarray,
    most: float,
    pairs: np.ndarray,
) -> int:
    """Add a band's rows to each pair. Those still doubtful move to the front, and are counted."""
    common = np.empty((3, down.shape[1]))
    present, listed, kept = np.empty(0, np.int64), -1, 0
    for index in range(len(pairs)):
        pair = pairs[index]
        xs, ys = down[pair.places[0] - firsts[0]], across[pair.places[1] - firsts[1]]
        if pair.places[0] != listed:
            present, listed = np.flatnonzero(np.isfinite(xs)), pair.places[0]
        count = 0
        for row in present:
            common[0, count], common[1, count], common[2, count] = xs[row], ys[row], weights[row]
            count += math.isfinite(ys[row]) and weights[row] > 0
        if count:
            _add_rows(common[0, :count], common[1, :count], common[2, :count], pair)
        amplification = 1.0
        for side in range(2):
            if pair.offsets[side]:
                amplification *= 1 + pair.offsets[side] / math.sqrt(pair.squares[side])
        if not amplification <= most:
            pairs[kept] = pair
            kept += 1
    return kept


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _add_rows(xs: np.ndarray, ys: np.ndarray, weights: np.ndarray, pair: np.record) -> None:
    """Two passes over these rows, and Chan's formula to join them to those before."""
    if not pair.rows:
        pair.shifts[0], pair.shifts[1] = xs[0], ys[0]
    x_shift, y_shift, count = pair.shifts[0], pair.shifts[1], len(xs)
    total = x_sum = y_sum = 0.0
    for row in range(count):
        total += weights[row]
        x_sum += weights[row] * (xs[row] - x_shift)
        y_sum += weights[row] * (ys[row] - y_shift)
    x_mean, y_mean = x_sum / total, y_sum / total
    x_squares = y_squares = products = 0.0
    for row in range(count):
        x, y = xs[row] - x_shift - x_mean, ys[row] - y_shift - y_mean
        x_squares += x * x * weights[row]
        y_squares += y * y * weights[row]
        products += x * y * weights[row]

    share = total / (pair.rows + total)
    x_step, y_step, weight = x_mean - pair.means[0], y_mean - pair.means[1], pair.rows * share
    pair.squares[0] += x_squares + weight * x_step * x_step
    pair.squares[1] += y_squares + weight * y_step * y_step
    pair.products += products + weight * x_step * y_step
    pair.means[0] += share * x_step
    pair.means[1] += share * y_step
    pair.rows += total
