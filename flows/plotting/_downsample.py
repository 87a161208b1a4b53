"""A matrix of any size as a small grid of means, in one pass on the workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...chunked import Matrix
from ...chunked.arrays import Source, ceil_div, spans, whole_grains
from ...chunked.stores import matrix_source
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Ring, Stage, shares, unit_count
from ..io import as_matrix
from ..job import Job
from ..spec import Options

_COPIES = 3  # of a piece, beside its slot, while its missing values are set aside


@dataclass(frozen=True)
class _ReductionPlan:
    stages: tuple[Stage]
    piece: tuple[int, int]


@dataclass(frozen=True)
class _CellGrid:
    """Cell (i, j) has the rows from `downs[i]` and the columns from `acrosses[j]`."""

    source: Source
    rows: range  # of the source: one class's
    downs: np.ndarray
    acrosses: np.ndarray


def cell_means(
    data: Any, shape: tuple[int, ...], layer: int, cells: int, options: Options
) -> np.ndarray:
    """At most `cells` a side. Values that are not finite are left out; complex ones give sizes."""
    with Job("plot", data, None, options, matrix=True) as job:
        context = job.context
        matrix, (height, width) = job.input.data, shape[-2:]
        if not isinstance(matrix, Matrix):  # a table, with any classes in its first column
            matrix = as_matrix(context, job.input, columns=matrix.schema.names[-width:])
        source, rows = matrix_source(matrix), range(layer * height, (layer + 1) * height)
        firsts = (np.arange(min(n, cells)) * n // min(n, cells) for n in (height, width))
        grid = _CellGrid(source, rows, *firsts)
        plan = context.admit(partial(_plan, grid))
        bands = shares(list(spans(rows.start, rows.stop, plan.piece[0])), plan.stages[0].units)
        units = [partial(_reduce, grid, each, plan.piece[1]) for each in bands]
        totals = np.zeros((2, len(grid.downs), len(grid.acrosses)))
        for first, part in context.run(plan.stages[0], units):
            totals[:, first : first + part.shape[1]] += part
        return totals[0] / np.where(totals[1], totals[1], np.nan)


def _plan(grid: _CellGrid, budget: Budget) -> _ReductionPlan | None:
    source, totals = grid.source, 32 * len(grid.downs) * len(grid.acrosses)
    size, (height, width) = source.dtype.itemsize, source.grain
    ring = budget.on_cpu().less(totals).ring(len(grid.rows) * source.shape[1] * size)
    across = min(source.shape[1], whole_grains(max(1, ring.size // size // height), width))
    down = whole_grains(max(1, ring.size // size // across), height)
    each = source.overhead(ring.size) + _COPIES * ring.size + 32 * down * len(grid.acrosses)
    slots = min(ring.slots, (budget.host_room - totals) // (ring.size + each))
    buffers = Buffers(inbound=Ring(slots, ring.size), loose=totals + slots * each)
    nbytes = len(grid.rows) * source.shape[1] * size
    units = min(unit_count(nbytes, budget.on_cpu()), ceil_div(len(grid.rows), down))
    plan = _ReductionPlan((Stage("reduce matrix", units, buffers, nbytes),), (down, across))
    return plan if slots > 0 and budget.holds(buffers) else None


def _reduce(
    grid: _CellGrid, bands: Sequence[tuple[int, int]], across: int, space: Workspace
) -> tuple[int, np.ndarray]:
    """The first row of cells that these rows reach, and the cells' sums and counts from there."""
    source, origin = grid.source, grid.rows.start
    pieces = [(*band, *span) for band in bands for span in spans(0, source.shape[1], across)]

    def reduce(piece: tuple[int, int, int, int], room: np.ndarray) -> tuple[int, int, np.ndarray]:
        top, bottom, left, right = piece
        nbytes = (bottom - top) * (right - left) * source.dtype.itemsize
        values = room[:nbytes].view(source.dtype).reshape(bottom - top, right - left)
        source.read(values, top, left)
        space.gauges.count("read", nbytes)
        values = np.abs(values) if values.dtype.kind == "c" else values
        row, downs = _cuts(grid.downs, top - origin, bottom - origin)
        column, acrosses = _cuts(grid.acrosses, left, right)

        def summed(array: np.ndarray) -> np.ndarray:
            return np.add.reduceat(np.add.reduceat(array, acrosses, 1, np.float64), downs)

        with np.errstate(all="ignore"):
            if np.isfinite(sums := summed(values)).all():
                sides = np.diff(downs, append=bottom - top), np.diff(acrosses, append=right - left)
                return row, column, np.stack([sums, np.outer(*sides)])
            known = np.isfinite(values)
            return row, column, np.stack([summed(np.where(known, values, 0)), summed(known)])

    first, downs = _cuts(grid.downs, bands[0][0] - origin, bands[-1][1] - origin)
    totals = np.zeros((2, len(downs), len(grid.acrosses)))
    for done, (row, column, part) in enumerate(space.pipeline.map(reduce, pieces), 1):
        totals[:, row - first :, column:][:, : part.shape[1], : part.shape[2]] += part
        space.progress(done / len(pieces))
    return first, totals


def _cuts(firsts: np.ndarray, start: int, stop: int) -> tuple[int, np.ndarray]:
    """The first cell of a stretch, and where in the stretch each of its cells begins."""
    low, high = np.searchsorted(firsts, start, "right") - 1, np.searchsorted(firsts, stop)
    return int(low), np.maximum(firsts[low:high] - start, 0)
