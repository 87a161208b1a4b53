"""The eigensolver's memory: its blocks and basis, a panel, and what it keeps of the input."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ....chunked.arrays import Source, ceil_div, whole_grains
from ....clusters.memory import Budget, Buffer, Buffers, Ring, Stage
from ..dense import library_bytes
from ..panels import PiecePlan, plan_pieces, stored_bytes, with_keeping

FLOAT64 = np.dtype("float64")

_DENSE = 512  # a matrix with up to so many variables is decomposed whole
_BLOCKS = 8, 6, 4, 3  # in the basis, as far as the budget allows
_PANEL_ROWS = 4096
_WORTH_SHARING = 256 << 20  # bytes of input


@dataclass(frozen=True)
class EigenPlan:
    pieces: PiecePlan
    whole: bool  # whether the first block spans the space
    stages: tuple[Stage, ...]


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
    if variables >= 3 * (least := wanted + 4):  # which takes more passes
        sizes.append((least, 3 * least))
    for block, basis in sizes:
        least_or_whole = basis in (3 * block, variables)
        modest = least_or_whole or 16 * basis * variables <= budget.device_room // 3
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
    workers = min(rows, budget.workers) if worth else 1
    if workers > 1 and not budget.holds(shared):
        if basis > 3 * block:  # a smaller basis may leave room
            return None
        workers = 1
    buffers = shared if workers > 1 else alone
    if block < variables:
        buffers = with_keeping(buffers, ceil_div(nbytes, workers), budget)
    traded = 8 * block * variables * workers * (workers - 1)
    stage = Stage("find components", workers, buffers, nbytes, 8 * wanted * variables, traded)
    return EigenPlan(pieces, block == variables, (stage,))
