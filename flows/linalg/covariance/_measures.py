"""Real, complex and pairwise covariance, each as the co-moments of some real columns.

A measure expands each variable into `expansion` columns for the tiles, and folds a finished tile
back into the result's values. So all three share the kernels, the plans and the merging.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ....chunked.arrays import Source, View
from ._moments import Moments

Statistics = dict[str, np.ndarray]


@dataclass(frozen=True)
class Measure:
    """Real variables, each its own column."""

    corr: bool
    ddof: int
    centred: ClassVar[bool] = True  # whether tiles are sums about the means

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

    def statistics(self, moments: Moments, freedom: float, matrix: int, at: slice) -> Statistics:
        """For the variables `at`. `means + mean_errors` is the mean to twice float64's digits."""
        means = moments.means
        kept = means - moments.shifts
        errors = (moments.shifts - (means - kept)) + (moments.offsets - kept)
        variances = self._squares(moments) / freedom
        return {
            "means": self._joined(means),
            "mean_errors": self._joined(errors),
            "variances": variances,
            "counts": np.full(len(variances), moments.count, np.int64),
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
    """

    centres: np.ndarray  # for each class and variable
    centred: ClassVar[bool] = False

    @property
    def expansion(self) -> int:
        return 2 + self.corr

    def expand(self, source: Source, matrix: int) -> Source:
        return _Masked(source, self.expansion, self.centres[matrix])

    def statistics(self, moments: Moments, freedom: float, matrix: int, at: slice) -> Statistics:
        step, rows = self.expansion, moments.count
        counts, sums = moments.squares[1::step], rows * moments.means[::step]
        squares = moments.squares[::step] - sums * sums / counts
        return {
            "means": self.centres[matrix, at] + sums / counts,
            "variances": squares / np.where(counts > self.ddof, counts - self.ddof, np.nan),
            "counts": counts.astype(np.int64),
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

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("float64")

    def overhead(self, nbytes: int) -> int:
        return nbytes + self.source.overhead(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        step = self.expansion
        values = np.empty((len(out), out.shape[1] // step))
        self.source.read(values, row, column // step)
        present = np.isfinite(values)
        values -= self.centres[column // step :][: values.shape[1]]
        values[~present] = 0
        out[:, ::step], out[:, 1::step] = values, present
        if step == 3:
            np.square(values, out=out[:, 2::step])
