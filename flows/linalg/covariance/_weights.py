"""The rows' weights, from `weights`, from `halflife` or from both.

They travel as base-2 logarithms, and each matrix's are then taken relative to its largest. Only
their ratios matter, so neither their units nor a class that ended long ago can underflow.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....chunked import InputError
from ....chunked.arrays import Ones, Source, View
from ....chunked.stores import bands
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import Context, OneStage


@dataclass(frozen=True)
class WeightSum:
    """Of some rows' weights w. For n rows with no weights, it is `WeightSum(n)`."""

    total: float  # the sum of w
    mean: float = 1.0  # the sum of w squared over the sum of w

    def __add__(self, other: "WeightSum") -> "WeightSum":
        if not (total := self.total + other.total) or self.mean == other.mean:
            return WeightSum(total, self.mean)
        mean = self.mean * (self.total / total) + other.mean * (other.total / total)
        return WeightSum(total, mean)

    def times(self, factor: float) -> "WeightSum":
        return WeightSum(self.total * factor, self.mean * factor)

    def freedom(self, ddof: int) -> float:
        """NumPy's divisor for `aweights`."""
        return max(0, self.total - ddof * self.mean)


@dataclass(frozen=True)
class ClassWeights:
    """For each class: its rows' weights, in units of 2 to the `exponent`, and their sum."""

    sources: tuple[Source, ...]
    exponents: tuple[float, ...]
    sums: tuple[WeightSum, ...]


@dataclass(frozen=True)
class _Logarithms(View):
    halflife: float

    def overhead(self, nbytes: int) -> int:
        return 2 * nbytes + self.source.overhead(nbytes)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("float64")

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.source.read(out, row)
        if len(bad := np.flatnonzero(~((out >= 0) & (out < np.inf)))):
            found = "no number" if np.isnan(out[bad[0]]) else f"{out[bad[0]]:g}"
            raise InputError(
                f"--weights has {found} for observation {row + bad[0] + 1:,}. Each weight must be "
                "finite, and 0 or more."
            )
        with np.errstate(divide="ignore"):
            np.log2(out, out=out)
        last = self.shape[0] - 1
        out -= np.arange(last - row, last - row - len(out), -1) / self.halflife


@dataclass(frozen=True)
class _Relative(View):
    exponent: float

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.source.read(out, row)
        out -= self.exponent
        np.exp2(out, out=out)


def log_weights(given: Source | None, rows: int, halflife: float | None) -> Source:
    """Reading it refuses a weight that is missing, negative or infinite."""
    return _Logarithms(given or Ones((rows,)), halflife or math.inf)


def largest_of(context: Context, logarithms: Sequence[Source]) -> list[float]:
    """The largest of each class's logarithms, or minus infinity where all its weights are 0."""
    stage = context.admit(partial(_plan, "check weights", logarithms)).stage
    if context.planning:
        return [0.0] * len(logarithms)
    return context.run(stage, [partial(_largest, logarithms)])[0]


def weigh(context: Context, logarithms: Sequence[Source], largest: Sequence[float]) -> ClassWeights:
    """Each class's weights, relative to one whose logarithm is given."""
    exponents = tuple(each if math.isfinite(each) else 0.0 for each in largest)
    sources = tuple(map(_Relative, logarithms, exponents))
    stage = context.admit(partial(_plan, "sum weights", logarithms)).stage
    if context.planning:
        return ClassWeights(sources, exponents, tuple(WeightSum(each.shape[0]) for each in sources))
    (sums,) = context.run(stage, [partial(_sums, sources)])
    return ClassWeights(sources, exponents, tuple(sums))


def _plan(name: str, logarithms: Sequence[Source], budget: Budget) -> OneStage | None:
    band = min(1 << 20, budget.host_room // 16)
    loose = 4 * band + logarithms[0].overhead(band) + 200 * len(logarithms)
    stage = Stage(name, 1, Buffers(loose=loose), 8 * sum(each.shape[0] for each in logarithms))
    return OneStage(stage) if budget.holds(stage.buffers) else None


def _band_bytes(space: Workspace) -> int:
    return min(1 << 20, space.buffers.loose // 8)


def _largest(logarithms: Sequence[Source], space: Workspace) -> list[float]:
    found = []
    for done, source in enumerate(logarithms):
        space.progress(done / len(logarithms))
        maxima = (float(band.max()) for band in bands(source, _band_bytes(space)))
        found.append(max(maxima, default=-math.inf))
    return found


def _sums(sources: Sequence[Source], space: Workspace) -> list[WeightSum]:
    found = []
    for done, source in enumerate(sources):
        space.progress(done / len(sources))
        whole = WeightSum(0.0)
        for band in bands(source, _band_bytes(space)):
            if total := float(band.sum()):
                whole += WeightSum(total, float((band * (band / total)).sum()))
        found.append(whole)
    return found
