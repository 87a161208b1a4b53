"""Pairwise values from their sums, and a second reading of the pairs whose sums lost digits.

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

from ....chunked.arrays import Source, whole_grains

# By the result's dtype. The sums are float64, so a float32 result has more digits to spare.
_MOST_AMPLIFICATION = {"float64": 2.0**10, "float32": 2.0**26}
_FIRST_BAND, _LONGEST_BAND = 16, 1 << 14  # rows. Each band is four times the one before.

# A doubtful pair. Where a field has two values, they are those of its two variables.
_PAIR = np.dtype(
    [
        ("places", "i4", 2),  # in the tile
        ("offsets", "f8", 2),  # from centre to mean, times sqrt(rows); inf if it cannot be cleared
        ("rows", "f8"),  # the common rows that have been read again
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
    corner: tuple[int, int]  # the variables of the tile's first row and first column
    nbytes: int  # the memory for a band of their rows
    check: Callable[[], None]  # raises once the job has been cancelled


def pairwise_values(
    sums: np.ndarray,
    squares: tuple[np.ndarray, np.ndarray],
    corr: bool,
    ddof: int,
    dtype: np.dtype,
    rereading: SecondPass,
) -> np.ndarray:
    """A tile's covariances or correlations, from the sums of `Pairwise`'s columns.

    `squares` are its two strips' variables' summed squares about their centres, over all rows.
    """
    most, diagonal = _MOST_AMPLIFICATION[dtype.name], rereading.corner[0] == rereading.corner[1]
    values = np.empty((len(squares[0]), len(squares[1])))
    doubtful = np.empty(values.shape, bool)
    if corr:
        _correlations(sums, ddof, most, values, doubtful)
    else:
        _covariances(sums, np.sqrt(squares[0]), np.sqrt(squares[1]), ddof, most, values, doubtful)

    pairs = _list_pairs(sums, values, np.tril(doubtful) if diagonal else doubtful, corr)
    pairs = _reread(pairs, rereading, most)
    if corr:
        spreads = np.sqrt(pairs["squares"]).prod(axis=1)
        found = np.clip(pairs["products"] / np.where(spreads > 0, spreads, np.nan), -1, 1)
    else:
        found = pairs["products"] / (pairs["rows"] - ddof)
    rows, columns = pairs["places"].T
    values[rows, columns] = found
    if diagonal:
        values[columns, rows] = found
    if diagonal and corr:
        np.fill_diagonal(values, np.where(np.isnan(values.diagonal()), np.nan, 1))
    return values


def _list_pairs(
    sums: np.ndarray, values: np.ndarray, doubtful: np.ndarray, corr: bool
) -> np.ndarray:
    rows, columns = np.divmod(np.flatnonzero(doubtful), doubtful.shape[1])
    pairs = np.zeros(len(rows), _PAIR)
    pairs["places"][:, 0], pairs["places"][:, 1] = rows, columns
    if corr:
        pairs["offsets"] = np.inf
        return pairs
    roots = np.sqrt(sums[1::2, 1::2][rows, columns])
    pairs["offsets"][:, 0] = np.abs(sums[::2, 1::2][rows, columns]) / roots
    pairs["offsets"][:, 1] = np.abs(sums[1::2, ::2][rows, columns]) / roots
    pairs["offsets"][~np.isfinite(values[rows, columns])] = np.inf
    return pairs


def _reread(pairs: np.ndarray, rereading: SecondPass, most: float) -> np.ndarray:
    """The pairs that were never cleared, with the moments of all their common rows."""
    source, start, wanted = rereading.source, 0, _FIRST_BAND
    while len(pairs) and start < source.shape[0]:
        rereading.check()
        firsts, lasts = pairs["places"].min(axis=0), pairs["places"].max(axis=0)
        widths = (lasts - firsts + 1).tolist()
        # Each side is held twice while it is turned, and so are one pair's values.
        room = max(1, rereading.nbytes // (16 * (sum(widths) + 2)))
        height = min(wanted, whole_grains(room, source.grain[0]), source.shape[0] - start)
        down, across = (
            _read_turned(source, start, height, corner + first, width)
            for corner, first, width in zip(rereading.corner, firsts.tolist(), widths, strict=True)
        )
        pairs = pairs[: _add_band(down, across, firsts, most, pairs)]
        start, wanted = start + height, min(4 * height, _LONGEST_BAND)
        del down, across
    return pairs


def _read_turned(source: Source, row: int, height: int, column: int, width: int) -> np.ndarray:
    """A band of the input, with a row for each variable."""
    band = np.empty((height, width))
    source.read(band, row, column)
    return np.ascontiguousarray(band.T)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _covariances(
    sums: np.ndarray,
    down_norms: np.ndarray,
    across_norms: np.ndarray,
    ddof: int,
    most: float,
    values: np.ndarray,
    doubtful: np.ndarray,
) -> None:
    """A variable's norm is at least its spread in any pair. A co-moment is at most their product.

    So `bound / co_moment` is at least the amplification, less 1.
    """
    for row in range(len(values)):
        with_values, with_mask = sums[2 * row], sums[2 * row + 1]
        for column in range(values.shape[1]):
            count = with_mask[2 * column + 1]
            x, y = with_values[2 * column + 1], with_mask[2 * column]
            of_means = x * y / count
            co_moment = with_values[2 * column] - of_means if count > 1 else 0.0
            crossed = abs(x) * across_norms[column] + abs(y) * down_norms[row]
            bound = abs(of_means) + crossed / math.sqrt(count)
            sound = bound <= most * abs(co_moment) < np.inf
            values[row, column] = co_moment / (count - ddof) if count > ddof else np.nan
            doubtful[row, column] = count > max(1, ddof) and not sound


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _correlations(
    sums: np.ndarray, ddof: int, most: float, values: np.ndarray, doubtful: np.ndarray
) -> None:
    for row in range(len(values)):
        with_values, with_mask, with_squares = sums[3 * row], sums[3 * row + 1], sums[3 * row + 2]
        for column in range(values.shape[1]):
            count = with_mask[3 * column + 1]
            x, y = with_values[3 * column + 1], with_mask[3 * column]
            x_squares, y_squares = with_squares[3 * column + 1], with_mask[3 * column + 2]
            constant = (x == 0 and x_squares == 0) or (y == 0 and y_squares == 0)
            if count <= max(1, ddof) or constant:
                values[row, column], doubtful[row, column] = np.nan, False
                continue
            x_spread, y_spread = x_squares - x * x / count, y_squares - y * y / count
            co_moment = with_values[3 * column] - x * y / count
            value = co_moment / (math.sqrt(x_spread) * math.sqrt(y_spread))
            values[row, column] = min(max(value, -1.0), 1.0)
            sound = 0 < x_squares <= most * x_spread and 0 < y_squares <= most * y_spread
            doubtful[row, column] = not sound


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _add_band(
    down: np.ndarray, across: np.ndarray, firsts: np.ndarray, most: float, pairs: np.ndarray
) -> int:
    """Add a band's rows to each pair. Those still doubtful move to the front, and are counted."""
    common = np.empty((2, down.shape[1]))
    present, listed, kept = np.empty(0, np.int64), -1, 0
    for index in range(len(pairs)):
        pair = pairs[index]
        xs, ys = down[pair.places[0] - firsts[0]], across[pair.places[1] - firsts[1]]
        if pair.places[0] != listed:
            present, listed = np.flatnonzero(np.isfinite(xs)), pair.places[0]
        count = 0
        for row in present:
            common[0, count], common[1, count] = xs[row], ys[row]
            count += math.isfinite(ys[row])
        if count:
            _add_rows(common[0, :count], common[1, :count], pair)
        amplification = 1.0
        for side in range(2):
            if pair.offsets[side]:
                amplification *= 1 + pair.offsets[side] / math.sqrt(pair.squares[side])
        if not amplification <= most:
            pairs[kept] = pair
            kept += 1
    return kept


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _add_rows(xs: np.ndarray, ys: np.ndarray, pair: np.record) -> None:
    """Two passes over these rows, and Chan's formula to join them to those before."""
    if not pair.rows:
        pair.shifts[0], pair.shifts[1] = xs[0], ys[0]
    x_shift, y_shift, count = pair.shifts[0], pair.shifts[1], len(xs)
    x_sum = y_sum = 0.0
    for row in range(count):
        x_sum += xs[row] - x_shift
        y_sum += ys[row] - y_shift
    x_mean, y_mean = x_sum / count, y_sum / count
    x_squares = y_squares = products = 0.0
    for row in range(count):
        x, y = xs[row] - x_shift - x_mean, ys[row] - y_shift - y_mean
        x_squares += x * x
        y_squares += y * y
        products += x * y

    share = count / (pair.rows + count)
    x_step, y_step, weight = x_mean - pair.means[0], y_mean - pair.means[1], pair.rows * share
    pair.squares[0] += x_squares + weight * x_step * x_step
    pair.squares[1] += y_squares + weight * y_step * y_step
    pair.products += products + weight * x_step * y_step
    pair.means[0] += share * x_step
    pair.means[1] += share * y_step
    pair.rows += count
