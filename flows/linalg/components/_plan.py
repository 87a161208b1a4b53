"""The eigensolver's memory, and the choice among the three ways to the components."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from ....chunked.arrays import ChunkedArray, CsrArray, Source, ceil_div, whole_grains
from ....clusters.memory import Budget, Buffer, Buffers, Ring, Stage
from ..dense import library_bytes
from ..panels import PiecePlan, plan_pieces, stored_bytes, with_keeping

Method = Literal["covariance", "gram", "krylov"]
FLOAT64 = np.dtype("float64")

_DENSE = 512  # a matrix with up to so many variables is decomposed whole
_BLOCKS = 8, 6, 4, 3  # in the basis, as far as the budget allows
_PANEL_ROWS = 4096
_WORTH_SHARING = 256 << 20  # bytes of input

# Rough rates, which only have to rank the methods. Passes are as on a slowly decaying spectrum.
_FLOPS = {"cpu": 5e10, "gpu": 5e13}
_READ_RATE = {"cpu": 4e9, "gpu": 2e10}
_MEMORY_RATE = {"cpu": 1e10, "gpu": 2e12}
_HOST_RATE, _PASSES = 1e9, 20  # values a second that the host standardizes


@dataclass(frozen=True)
class EigenPlan:
    pieces: PiecePlan
    whole: bool  # whether the first block spans the space
    stages: tuple[Stage, ...]


@dataclass(frozen=True)
class MethodChoice:
    method: Method
    seconds: dict[Method, float]  # of each that fits
    stages: tuple[Stage, ...] = ()


def block_size(wanted: int) -> int:
    """The vectors beyond those wanted are what make the last of them converge."""
    return ceil_div(wanted + max(16, wanted // 2), 16) * 16


def plan_eigen(
    source: Source, data: np.dtype | None, wanted: int, budget: Budget
) -> EigenPlan | None:
    """For a symmetric `source` or, given the dtype of its products, for the `data` itself."""
    variables, block = source.shape[1], block_size(wanted)
    sizes = [(block, min(count * block, variables)) for count in _BLOCKS if variables >= 3 * block]
    if variables <= _DENSE or not sizes:
        sizes.insert(0, (variables, variables))
    for block, basis in sizes:
        last_or_whole = (block, basis) == sizes[-1] or basis == variables
        modest = last_or_whole or 16 * basis * variables <= budget.device_room // 3
        if modest and (plan := _with_sizes(source, data, wanted, block, basis, budget)):
            return plan
    return None


def _with_sizes(
    source: Source, data: np.dtype | None, wanted: int, block: int, basis: int, budget: Budget
) -> EigenPlan | None:
    (rows, variables), dtype = source.shape, data or FLOAT64
    pieces = plan_pieces(source, budget, floats=dtype)
    height = max(1, min(rows, _PANEL_ROWS, budget.device_room // (8 * variables * dtype.itemsize)))
    height = rows if height == rows else whole_grains(height, source.grain[0])
    arrays = [
        *(Buffer(name, (basis, variables), "float64") for name in ("basis", "images")),
        *(Buffer(name, (block, variables), "float64") for name in ("block", "spare")),
        *(Buffer(name, (variables,), "float64") for name in ("shifts", "factors")),
        Buffer("panel", (height, variables), dtype.name),
        Buffer("scores", (block * height if data else 0,), dtype.name),
        *pieces.arrays,
    ]
    if dtype != FLOAT64:
        arrays += [
            Buffer(f"narrow {n}", (block, variables), dtype.name) for n in ("vectors", "images")
        ]
    nbytes = math.ceil(rows * variables * stored_bytes(source))
    outbound = Ring(2, max(4096, min(pieces.inbound.size, 8 * block * variables)), depth=2)
    loose = pieces.loose + 96 * variables + library_bytes(budget, height)
    small = 8 * (8 * basis * basis + 2 * variables)
    alone = Buffers(budget.device, pieces.inbound, outbound, tuple(arrays), 0, loose, small)
    if not budget.holds(alone):
        return None

    shared = replace(alone, loose=loose + 24 * block * variables + 4 * outbound.size)
    worth = block < variables and nbytes > min(_WORTH_SHARING, budget.spare_on_device(alone))
    workers = min(rows, budget.workers) if worth and budget.holds(shared) else 1
    buffers = shared if workers > 1 else alone
    if block < variables:
        buffers = with_keeping(buffers, ceil_div(nbytes, workers), budget)
    traded = 8 * block * variables * workers * (workers - 1)
    stage = Stage("find components", workers, buffers, nbytes, 8 * wanted * variables, traded)
    return EigenPlan(pieces, block == variables, (stage,))


def square_like(side: int, dtype: np.dtype, budget: Budget) -> Source:
    """A stand-in for a covariance that is yet to be made."""
    tile = max(16, min(2048, math.isqrt(budget.device_room // (32 * dtype.itemsize))))
    return ChunkedArray.new(Path(), (side, side), (tile, tile), dtype)


def choose_method(
    source: Source, dtype: np.dtype, wanted: int, filled: bool, only: Method | None, budget: Budget
) -> MethodChoice | None:
    """The quickest that fits. Only Krylov has missing values `filled` in on the device."""
    (rows, variables), device = source.shape, budget.device
    values, block, flops = rows * variables, block_size(wanted), _FLOPS[device] * budget.workers
    nbytes, rate = values * stored_bytes(source), _READ_RATE[device] * budget.workers
    held = budget.workers * (budget.device_room + (budget.host_room if device == "gpu" else 0)) / 2
    on_host = values / (_HOST_RATE * budget.workers)

    def passes(count: int, columns: int, size: float, products: int) -> float:
        """Of the eigensolver, over `count` values of `size` bytes."""
        each = 2 * block * (products * count + 40 * block * columns) / flops
        each += 3 * count * dtype.itemsize / (_MEMORY_RATE[device] * budget.workers)
        return (count * size + _PASSES * max(0, count * size - held)) / rate + _PASSES * each

    def square(side: int, reading: float) -> float:
        """Making a matrix of this side from the input, and then its eigenvectors."""
        readings = math.ceil(side / math.sqrt(1.5 * budget.device_room / dtype.itemsize))
        speed = 2.5 * flops if device == "gpu" and dtype.itemsize == 4 else flops
        making = readings * reading + values * side / speed + 3 * side**2 * dtype.itemsize / rate
        return making + passes(side * side, side, dtype.itemsize, 1)

    def fits(side: int) -> bool:
        return plan_eigen(square_like(side, dtype, budget), None, wanted, budget) is not None

    seconds: dict[Method, float] = {}
    if fits(variables):
        seconds["covariance"] = square(variables, nbytes / rate + filled * on_host)
    if only is None and variables >= 3 * block and plan_eigen(source, dtype, wanted, budget):
        seconds["krylov"] = nbytes / rate + passes(values, variables, stored_bytes(source), 2)
        if rows < variables and not isinstance(source, CsrArray) and fits(rows):
            seconds["gram"] = square(rows, on_host) + on_host + 3 * nbytes / rate
    return MethodChoice(min(seconds, key=seconds.__getitem__), seconds) if seconds else None
