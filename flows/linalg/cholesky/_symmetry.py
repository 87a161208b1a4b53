"""Checking a matrix that is not a covariance of ours: factoring reads only its lower triangle."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ....chunked import InputError
from ....chunked.arrays import Source, spans
from ....chunked.stores import matrix_source
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Ring, Stage, shares, unit_count
from ...core import Context, OneStage
from ._driver import Definite

Span = tuple[int, int]


def plan_symmetry(source: Source, budget: Budget) -> OneStage | None:
    nbytes = math.prod(source.shape) * source.dtype.itemsize
    size = min(8 * source.shape[0] ** 2, 8 << 20, max(4096, budget.host_room // 32))
    each = 5 * size + source.overhead(size)
    threads = max(1, min(budget.threads, budget.host_room // (2 * each)))
    buffers = Buffers(inbound=Ring(threads, size), loose=threads * each)
    stage = Stage("check symmetry", unit_count(nbytes, budget.on_cpu()), buffers, nbytes)
    return OneStage(stage) if budget.holds(buffers) else None


def check_symmetry(context: Context, stage: Stage, given: Definite) -> None:
    source = matrix_source(given.matrix)
    strips = list(spans(0, source.shape[0], math.isqrt(stage.buffers.inbound.size // 8)))
    tiles = [(down, across) for i, down in enumerate(strips) for across in strips[: i + 1]]
    units = [
        partial(_compare, source, given.tolerance, each) for each in shares(tiles, stage.units)
    ]
    for row, column in filter(None, context.run(stage, units)):
        raise InputError(
            f"{given.name} is not symmetric: its entries ({row}, {column}) and ({column}, {row}) "
            "differ. solve needs a covariance, or another symmetric positive definite matrix."
        )


def _compare(
    source: Source, tolerance: float, tiles: Sequence[tuple[Span, Span]], space: Workspace
) -> tuple[int, int] | None:
    def compare(tile: tuple[Span, Span], _: np.ndarray) -> tuple[int, int] | None:
        (top, bottom), (left, right) = tile
        source.read(below := np.empty((bottom - top, right - left)), top, left)
        source.read(above := np.empty(below.shape[::-1]), left, top)
        largest = np.abs(below).max(initial=0, where=np.isfinite(below))
        with np.errstate(invalid="ignore"):
            apart = np.abs(below - above.T) > tolerance * largest
        apart |= np.isnan(below) != np.isnan(above.T)
        row, column = divmod(int(apart.argmax()), right - left)
        return (top + row, left + column) if apart[row, column] else None

    found = None
    for done, place in enumerate(space.pipeline.map(compare, tiles)):
        found = found or place
        space.progress(done / len(tiles))
    return found
