"""Arrays in which some cells are missing: they hold a marker, are out of range, or are masked."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from ..errors import InputError
from ._sources import Source
from ._views import ColumnOf, View

_EXACT = 1 << 53  # float64 has every integer up to this


@dataclass(frozen=True)
class WithGaps(View):
    """A source with missing cells, which `read` gives as NaN among floats.

    As a table's column, it keeps the source's type and has nulls.
    """

    markers: tuple[Any, ...] = ()  # each a value of the source's dtype
    mask: Source | None = None
    least: float | None = None  # of the values that are valid
    greatest: float | None = None

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("float64") if self.has_nulls else self.source.dtype

    @property
    def has_nulls(self) -> bool:
        """Whether its own type has no NaN, so that a table gives it nulls."""
        return self.source.dtype.kind not in "fc"

    def overhead(self, nbytes: int) -> int:
        # The stored values, which may be wider than the caller's, and a flag or two for each.
        masking = self.mask.overhead(nbytes) if self.mask else 0
        return 3 * nbytes + self.source.overhead(2 * nbytes) + masking

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        if out.dtype == self.source.dtype:
            missing = self.read_stored(out, row, column)
        else:
            missing = self.read_stored(values := np.empty_like(out, self.source.dtype), row, column)
            if self.has_nulls and values.dtype.itemsize == 8 and out.dtype.kind == "f":
                _check_exact(values, missing)
            out[...] = values
        if out.dtype.kind in "fc":
            np.copyto(out, np.nan, where=missing)
        elif missing.any():
            raise InputError("the array has a missing cell where a whole number is needed.")

    def read_stored(self, out: np.ndarray, row: int, column: int = 0) -> np.ndarray:
        """Fill `out`, which has the source's dtype, and return where cells are missing."""
        self.source.read(out, row, column)
        return self.missing_in(out, row, column)

    def missing_in(self, stored: np.ndarray, row: int, column: int = 0) -> np.ndarray:
        """Which cells of `stored`, the source's values from `row` and `column` on, are missing."""
        missing = np.zeros(stored.shape, bool)
        if self.mask:
            self.mask.read(missing, row, column)
        for marker in self.markers:
            missing |= stored == marker
        if self.least is not None:
            missing |= stored < self.least
        if self.greatest is not None:
            missing |= stored > self.greatest
        return missing

    def column(self, index: int) -> "WithGaps":
        mask = self.mask and ColumnOf(self.mask, index)
        return replace(self, source=ColumnOf(self.source, index), mask=mask)


@dataclass(frozen=True)
class Filled(View):
    """The stored values, with zero for a missing one, as a column has them."""

    source: WithGaps

    @property
    def dtype(self) -> np.dtype:
        return self.source.source.dtype

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        values = out if out.dtype == self.dtype else np.empty(out.shape, self.dtype)
        values[self.source.read_stored(values, row, column)] = 0
        out[...] = values


@dataclass(frozen=True)
class Present(View):
    """Whether each cell has a value: a column's validity."""

    source: WithGaps

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("bool")

    def overhead(self, nbytes: int) -> int:
        return self.source.overhead(nbytes * self.source.source.dtype.itemsize)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        values = np.empty(out.shape, self.source.source.dtype)
        out[...] = ~self.source.read_stored(values, row, column)


def with_markers(source: Source, values: Any) -> Source:
    """The source with these values missing too. Any that its dtype cannot hold never occur."""
    gaps = source if isinstance(source, WithGaps) else WithGaps(source)
    markers = tuple(markers_in(gaps.source.dtype, values))
    return replace(gaps, markers=gaps.markers + markers) if markers else source


def with_range(source: Source, least: float, greatest: float) -> Source:
    """The source with the values outside these bounds missing too. Floats take the nearest."""
    gaps = source if isinstance(source, WithGaps) else WithGaps(source)
    dtype = gaps.source.dtype
    if dtype.kind in "iu":
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    elif dtype.kind == "f":
        lowest, highest = -math.inf, math.inf
        with np.errstate(over="ignore"):
            least, greatest = dtype.type(least), dtype.type(greatest)
    else:
        return source
    if least > lowest:
        source = gaps = replace(gaps, least=least)
    if greatest < highest:
        source = replace(gaps, greatest=greatest)
    return source


def markers_in(dtype: np.dtype, values: Any) -> Iterator[Any]:
    """Those of these numbers, or their spellings, that `dtype` holds. Floats take the nearest."""
    for number in numbers_among(values):
        if dtype.kind in "fc" and not number.is_nan():
            with np.errstate(over="ignore"):
                nearest = dtype.type(float(number))
            if np.isfinite(nearest) == number.is_finite():
                yield nearest
        elif dtype.kind in "iu" and number.is_finite():
            limits = np.iinfo(dtype)
            if limits.min <= number <= limits.max and number == int(number):
                yield dtype.type(int(number))


def numbers_among(values: Any) -> Iterator[Decimal]:
    """Those values that are numbers, as decimals, so that no long integer is rounded."""
    for value in values:
        try:
            yield Decimal(value)
        except (InvalidOperation, TypeError, ValueError):
            continue


def _check_exact(values: np.ndarray, missing: np.ndarray) -> None:
    large = values > _EXACT
    if values.dtype.kind == "i":
        large |= values < -_EXACT
    if (large := large & ~missing).any():
        raise InputError(
            f"the array has missing cells, so a matrix needs it as floats, which would round "
            f"{values.flat[large.argmax()]}. Export it to Parquet, and use that."
        )
