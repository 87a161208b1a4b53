"""Real, complex and pairwise covariance, each as the co-moments of some real columns.

A measure expands each variable into `expansion` columns for the tiles, and folds a finished tile
back into the result's values. So all three share the kernels, the plans and the merging.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ....chunked.arrays import Source, View
from ._moments import Moments
from ._pair_moments import COUNT, DOWN_MEAN, DOWN_SQUARES, FIELDS, MEAN_WEIGHT, WEIGHT
from ._whole_numbers import masked_integers

Statistics = dict[str, np.ndarray]


@dataclass(frozen=True)
class Measure:
    """Real variables, each its own column."""

    corr: bool
    ddof: int
    center: bool  # whether the result is about the means

    @property
    def centred(self) -> bool:
        """Whether the tiles are sums about the means."""
        return self.center

    def variables_of(self, columns: range) -> range:
        return range(columns.start // self.expansion, columns.stop // self.expansion)

    @property
    def expansion(self) -> int:
        return 1

    def expand(self, source: Source, matrix: int) -> Source:
        return source

    def fold(
        self, tile: np.ndarray, down: Moments, across: Moments, freedom: float, diagonal: bool
    ) -> np.ndarray:
        """The result's values, from co-moments that may be overwritten.

        `freedom` is the divisor: the rows less `ddof` for each class, or NaN if none are left.
        """
        values = self._co_moments(tile)
        if not self.corr:
            values /= freedom
            return values
        spreads = (np.sqrt(self._squares(each)) for each in (down, across))
        return _correlations(values, np.outer(*spreads) * (freedom / freedom), diagonal)

    def statistics(self, moments: Moments, freedom: float, rows: int) -> Statistics:
        """`means + mean_errors` is the mean to twice float64's digits."""
        means = moments.means if moments.count else np.full(len(moments.shifts), np.nan)
        kept = means - moments.shifts
        errors = (moments.shifts - (means - kept)) + (moments.offsets - kept)
        variances = self._squares(moments) / freedom
        return {
            "means": self._joined(means),
            "mean_errors": self._joined(errors),
            "variances": variances,
            "counts": np.full(len(variances), rows, np.int64),
        }

    def unfold(self, co_moments: np.ndarray) -> np.ndarray:
        """A real tile that folds into these."""
        return co_moments

    def _co_moments(self, tile: np.ndarray) -> np.ndarray:
        return tile

    def _squares(self, moments: Moments) -> np.ndarray:
        return moments.squares

    def _joined(self, means: np.ndarray) -> np.ndarray:
        return means


@dataclass(frozen=True)
class Complex(Measure):
    """Real and imaginary parts side by side. Their SYRK makes the same products as a HERK."""

    @property
    def expansion(self) -> int:
        return 2

    def expand(self, source: Source, matrix: int) -> Source:
        return _Parts(source, 2)

    def unfold(self, co_moments: Any) -> np.ndarray:
        tile = np.zeros((2 * len(co_moments), 2 * co_moments.shape[1]))
        tile[::2, ::2] = co_moments.real
        tile[1::2, ::2], tile[::2, 1::2] = co_moments.imag / 2, co_moments.imag / -2
        return tile

    def _co_moments(self, tile: np.ndarray) -> np.ndarray:
        """Of x and the conjugate of y, as in `numpy.cov`."""
        values = np.empty((len(tile) // 2, tile.shape[1] // 2), np.complex128)
        values.real = tile[::2, ::2] + tile[1::2, 1::2]
        values.imag = tile[1::2, ::2] - tile[::2, 1::2]
        return values

    def _squares(self, moments: Moments) -> np.ndarray:
        return moments.squares[::2] + moments.squares[1::2]

    def _joined(self, means: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(means).view(np.complex128)


@dataclass(frozen=True)
class Pairwise(Measure):
    """Each pair over the rows that have both.

    A variable becomes x, which is 0 where missing; a mask; and, for correlations, x squared. Their
    products are each pair's count and sums, to which a row that one of the two lacks adds exactly
    nothing. They cannot be centred on each pair's own means, so x is first moved to its middle.
    `_pairs.py` folds these tiles, since it may have to read the input again.

    With weights w, the kernels make each of those sums a weighted one. Two more columns, the mask
    times and over the root of w, then give the sum of w squared and the count.
    """

    centres: np.ndarray  # for each class and variable
    min_periods: int
    weights: tuple[Source, ...] | None  # for each class
    exact: bool = False  # whether the columns are int8, so that no sum is rounded

    @property
    def centred(self) -> bool:
        return False

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @property
    def least(self) -> int:
        """The fewest common rows that give a value."""
        return max(self.min_periods, 1 if self.weighted else self.ddof + 1)

    @property
    def expansion(self) -> int:
        return 2 + self.corr + 2 * self.weighted

    def expand(self, source: Source, matrix: int) -> Source:
        if self.exact:
            return masked_integers(source, self.centres[matrix], self.corr)
        weights = self.weights[matrix] if self.weights else None
        return _Masked(source, self.expansion, self.centres[matrix], self.corr, weights)

    def singles(self, moments: Moments) -> np.ndarray:
        """The moments of each variable alone, as a column of pairs."""
        step = self.expansion
        singles = np.zeros((FIELDS, len(moments.squares) // step, 1))
        fields, weights = singles[:, :, 0], moments.squares[1::step]
        fields[COUNT], fields[WEIGHT], fields[MEAN_WEIGHT] = weights, weights, 1
        present = weights > 0
        if self.weighted:
            fields[COUNT] = np.rint(moments.squares[step - 1 :: step])
            np.divide(
                moments.squares[step - 2 :: step], weights, fields[MEAN_WEIGHT], where=present
            )
        sums = np.where(present, moments.count * moments.means[::step], 0)
        np.divide(sums, weights, fields[DOWN_MEAN], where=present)
        squares, means = moments.squares[::step], fields[DOWN_MEAN]
        if self.exact and self.center:  # moving to the nearest whole number is exact
            sums, moves = np.rint(sums), np.rint(means)
            moved = sums - weights * moves
            squares, sums = squares - moves * (sums + moved), moved
            means = moved / np.maximum(weights, 1)
        fields[DOWN_SQUARES] = squares - self.center * sums * means
        return singles

    def statistics_of(self, singles: np.ndarray, centres: np.ndarray) -> Statistics:
        """After the first three come those that `start` needs."""
        fields = singles[:, :, 0]
        freedom = fields[WEIGHT] - self.ddof * fields[MEAN_WEIGHT]
        enough = (fields[COUNT] >= self.least) & (freedom > 0)
        return {
            "means": np.where(fields[WEIGHT] > 0, centres + fields[DOWN_MEAN], np.nan),
            "variances": fields[DOWN_SQUARES] / np.where(enough, freedom, np.nan),
            "counts": fields[COUNT].astype(np.int64),
            "centres": centres,
            "offsets": fields[DOWN_MEAN],
            "squares": fields[DOWN_SQUARES],
            "weights": fields[WEIGHT],
            "mean_weights": fields[MEAN_WEIGHT],
        }


def _correlations(values: Any, spreads: np.ndarray, diagonal: bool) -> np.ndarray:
    spreads[spreads == 0] = np.nan
    values /= spreads
    for part in (values.real, values.imag) if values.dtype.kind == "c" else (values,):
        np.clip(part, -1, 1, out=part)
    if diagonal:
        np.fill_diagonal(values, np.where(np.isnan(values.diagonal()), np.nan, 1))
    return values


@dataclass(frozen=True)
class _Expanded(View):
    """Reads start and end at a variable's first column, into contiguous memory."""

    expansion: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], self.source.shape[1] * self.expansion

    @property
    def grain(self) -> tuple[int, int]:
        return self.source.grain[0], self.source.grain[1] * self.expansion


@dataclass(frozen=True)
class _Parts(_Expanded):
    @property
    def dtype(self) -> np.dtype:
        return np.finfo(self.source.dtype).dtype

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.source.read(out.view(self.source.dtype), row, column // 2)


@dataclass(frozen=True)
class _Masked(_Expanded):
    centres: np.ndarray
    squared: bool
    weights: Source | None

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("float64")

    def overhead(self, nbytes: int) -> int:
        weights = self.weights.overhead(nbytes // 4) + nbytes // 2 if self.weights else 0
        return nbytes + max(weights, self.source.overhead(nbytes))

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        step = self.expansion
        values = np.empty((len(out), out.shape[1] // step))
        self.source.read(values, row, column // step)
        present = np.isfinite(values)
        values -= self.centres[column // step :][: values.shape[1]]
        values[~present] = 0
        out[:, ::step], out[:, 1::step] = values, present
        if self.squared:
            np.square(values, out=out[:, 2::step])
        if self.weights:
            self.weights.read(roots := np.empty(len(out)), row)
            np.multiply(present, np.sqrt(roots, out=roots)[:, None], out=out[:, step - 2 :: step])
            np.divide(1, roots, out=roots, where=roots > 0)
            np.multiply(present, roots[:, None], out=out[:, step - 1 :: step])
