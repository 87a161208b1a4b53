"""Each variable's count, mean and spread, in one pass; and the data as those standardize it."""

import math
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ....chunked.arrays import Source, View, spans
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffer, Buffers, Ring, Stage, shares, unit_count
from ...core import Context
from ..panels import PiecePlan, plan_pieces, stored_bytes, stream_pieces
from ._kernels import column_kernels


class ColumnMoments(NamedTuple):
    """Of the values that are not NaN."""

    counts: np.ndarray
    means: np.ndarray  # 0 where there are none
    squares: np.ndarray  # summed about the means

    def join(self, other: "ColumnMoments") -> "ColumnMoments":
        """By Chan's formula."""
        counts, steps = self.counts + other.counts, other.means - self.means
        share = other.counts / np.maximum(counts, 1)
        squares = self.squares + other.squares + steps * steps * self.counts * share
        return ColumnMoments(counts, self.means + steps * share, squares)


@dataclass(frozen=True)
class ColumnPlan:
    pieces: PiecePlan
    stages: tuple[Stage, ...]


def plan_columns(source: Source, budget: Budget) -> ColumnPlan | None:
    (rows, variables), pieces = source.shape, plan_pieces(source, budget)
    nbytes = math.ceil(rows * variables * stored_bytes(source))
    arrays = (*pieces.arrays, Buffer("moments", (3, variables), "float64"))
    outbound = Ring(2, min(pieces.inbound.size, max(4096, 24 * variables)), depth=2)
    loose = pieces.loose + 96 * variables
    buffers = Buffers(budget.device, pieces.inbound, outbound, arrays, loose=loose)
    stage = Stage("column moments", min(rows, unit_count(nbytes, budget)), buffers, nbytes)
    return ColumnPlan(pieces, (stage,)) if budget.holds(buffers) else None


def column_moments(context: Context, plan: ColumnPlan, source: Source) -> ColumnMoments:
    (stage,), rows = plan.stages, range(source.shape[0])
    parts = [rows[share[0] : share[-1] + 1] for share in shares(rows, stage.units)]
    found = context.run(stage, [partial(_moments, plan.pieces, source, part) for part in parts])
    with np.errstate(invalid="ignore", over="ignore"):
        return reduce(ColumnMoments.join, found)


def _moments(plan: PiecePlan, source: Source, rows: range, space: Workspace) -> ColumnMoments:
    kernels, moments = column_kernels(space.device), space.arrays["moments"]
    moments.fill(0)
    height, width = plan.cut(min(len(rows), max(source.grain[0], 256), 1 << 16), source.shape[1])
    if width == source.shape[1]:  # a narrow matrix's pieces may be taller
        height, width = plan.cut(min(len(rows), 1 << 16), width)
    columns = [range(*span) for span in spans(0, source.shape[1], width)]
    for piece in stream_pieces(space, plan, [(source, rows)], columns, height):
        kernels.add_moments(piece.values, *moments[:, piece.columns.start : piece.columns.stop])
        space.progress((piece.rows.start - rows.start) / len(rows))
    return ColumnMoments(*space.pipeline.fetch(moments.reshape(-1)).reshape(3, -1))


@dataclass(frozen=True)
class Standardized(View):
    """`(x - shifts) * factors`, made on the host. NaN is taken as its column's mean."""

    means: np.ndarray
    shifts: np.ndarray
    factors: np.ndarray  # a column whose factor is 0 is all 0
    floats: np.dtype

    @property
    def dtype(self) -> np.dtype:
        return self.floats

    def overhead(self, nbytes: int) -> int:
        return 3 * nbytes + self.source.overhead(2 * nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        at = slice(column, column + out.shape[1])
        self.source.read(values := np.empty(out.shape), row, column)
        np.copyto(values, self.means[at], where=np.isnan(values))
        values -= self.shifts[at]
        values[:, self.factors[at] == 0] = 0
        np.multiply(values, self.factors[at], out=out, casting="same_kind")
