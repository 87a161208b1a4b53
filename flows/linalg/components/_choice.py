"""The choice among the three ways to the components, by their estimated times."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from ....chunked.arrays import ChunkedArray, CsrArray, Source, Transposed
from ....clusters.memory import Budget, Stage
from ...core import SeveralPlans
from ..covariance import method_for, plan_plain, row_seconds
from ..panels import stored_bytes
from ..projection import plan_linear
from ._columns import Standardized, plan_columns
from ._first_scores import plan_first_scores
from ._plan import FLOAT64, block_size, plan_eigen

Method = Literal["covariance", "gram", "krylov"]

_NARROW = 256  # with up to so many variables, float64 products cost little more than reading

# Rough rates, which only have to rank the methods. Passes are as on a slowly decaying spectrum.
_FLOPS = {"cpu": 5e10, "gpu": 5e13}
_READ_RATE = {"cpu": 4e9, "gpu": 2e10}
_MEMORY_RATE = {"cpu": 1e10, "gpu": 2e12}
_HOST_RATE, _PASSES = 1e9, 20  # values a second that the host standardizes


@dataclass(frozen=True)
class MethodChoice:
    method: Method
    seconds: dict[Method, float]  # of each that fits
    stages: tuple[Stage, ...] = ()


def covariance_dtype(source: Source, dtype: np.dtype) -> np.dtype:
    return FLOAT64 if source.shape[1] <= _NARROW else dtype


def choose_method(
    source: Source, dtype: np.dtype, wanted: int, missing: str, budget: Budget
) -> MethodChoice | None:
    """The quickest whose stages all fit."""
    (rows, variables), none = source.shape, np.empty(0)
    filled = missing == "mean" and source.dtype.kind == "f"
    on_host, measuring = (
        Standardized(source, none, none, none, dtype),
        partial(plan_columns, source),
    )
    rates = _Rates(budget, dtype, block_size(wanted))
    reading = rows * variables * stored_bytes(source) / rates.read
    standardizing = rows * variables / (_HOST_RATE * budget.workers)
    seconds: dict[Method, float] = {}
    if not plan_first_scores(source, budget):
        return None

    multiplied = on_host if filled else source
    plans = _square(multiplied, covariance_dtype(source, dtype), wanted, budget)
    if plans and SeveralPlans.of([measuring], budget):
        making = plans.plans[0].passes * (reading + filled * standardizing) + filled * reading
        seconds["covariance"] = making + rates.square(multiplied)
    iterating = [measuring, partial(plan_eigen, source, dtype, wanted)]
    wide = missing != "pairwise" and variables >= 3 * block_size(wanted)
    if wide and SeveralPlans.of(iterating, budget):
        seconds["krylov"] = reading + rates.iterating(rows, variables, stored_bytes(source), 2)
        turned = Transposed(on_host)
        short = rows < variables and not isinstance(source, CsrArray)
        plans = short and _square(turned, dtype, wanted, budget)
        if plans and SeveralPlans.of([partial(plan_linear, "", turned, wanted, dtype)], budget):
            making = (plans.plans[0].passes + 1) * standardizing + 2 * reading
            seconds["gram"] = making + rates.square(turned)
    return MethodChoice(min(seconds, key=seconds.__getitem__), seconds) if seconds else None


def _square(source: Source, dtype: np.dtype, wanted: int, budget: Budget) -> SeveralPlans | None:
    """The plans for a source's covariance, and for the eigenvectors of that."""
    if not (making := SeveralPlans.of([partial(plan_plain, source, dtype)], budget)):
        return None
    side, tile = source.shape[1], making.plans[0].layout.tile
    matrix = ChunkedArray.new(Path(), (side, side), (tile, tile), dtype)
    solving = SeveralPlans.of([partial(plan_eigen, matrix, None, wanted)], budget)
    return solving and SeveralPlans(making.plans + solving.plans)


@dataclass(frozen=True)
class _Rates:
    budget: Budget
    dtype: np.dtype
    block: int

    @property
    def read(self) -> float:
        return _READ_RATE[self.budget.device] * self.budget.workers

    @property
    def flops(self) -> float:
        return _FLOPS[self.budget.device] * self.budget.workers

    def iterating(self, rows: int, columns: int, size: float, products: int) -> float:
        """The eigensolver's seconds, over values of `size` bytes, with so many products a pass."""
        budget, values = self.budget, rows * columns
        held = budget.device_room + (budget.host_room if budget.device == "gpu" else 0)
        each = 2 * self.block * (products * values + 40 * self.block * columns) / self.flops
        each += 3 * values * self.dtype.itemsize / (_MEMORY_RATE[budget.device] * budget.workers)
        each += max(0, values * size - budget.workers * held / 2) / self.read
        return values * size / self.read + _PASSES * each

    def square(self, source: Source) -> float:
        """The seconds to multiply and write a source's covariance, and to find its eigenvectors."""
        (rows, side), size, device = source.shape, self.dtype.itemsize, self.budget.device
        if method := method_for(source, self.dtype, device):
            products = rows * row_seconds(method, source, device) / self.budget.workers
        else:
            flops = 2.5 * self.flops if device == "gpu" and size == 4 else self.flops
            products = rows * side**2 / flops
        return products + 3 * side**2 * size / self.read + self.iterating(side, side, size, 1)
