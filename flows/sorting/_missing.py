"""Which of a matrix's columns have a value in any row."""

from functools import partial

import numpy as np

from ...chunked.arrays import Source, spans, whole_grains
from ...clusters.device import view
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage
from ..core import Context, OneStage


def columns_with_values(context: Context, source: Source) -> np.ndarray:
    """A mask of those that are not all NaN. Reading stops as soon as each has shown a value."""
    rows, columns = source.shape

    def planner(budget: Budget) -> OneStage | None:
        ring = budget.on_cpu().ring(rows * columns * source.dtype.itemsize, source.overhead)
        loose = ring.slots * (source.overhead(ring.size) + ring.size // 2) + 2 * columns
        stage = Stage("find values", 1, Buffers(inbound=ring, loose=loose))
        return OneStage(stage) if budget.holds(stage.buffers) else None

    stage = context.admit(planner).stage
    if context.planning:
        return np.ones(columns, bool)
    return context.run(stage, [partial(_find, source)])[0]


def _find(source: Source, space: Workspace) -> np.ndarray:
    (rows, columns), room = source.shape, space.buffers.inbound.size // source.dtype.itemsize
    width = whole_grains(min(room, max(source.grain[1], room // source.grain[0])), source.grain[1])
    height = whole_grains(max(1, room // min(width, columns)), source.grain[0])
    found = np.zeros(columns, bool)

    def look(block: tuple[int, int, int, int], slot: np.ndarray) -> int:
        top, bottom, left, right = block
        source.read(values := view(slot, (bottom - top, right - left), source.dtype), top, left)
        found[left:right][~np.isnan(values).all(axis=0)] = True
        return bottom

    blocks = (
        (top, bottom, left, right)
        for top, bottom in spans(0, rows, height)
        for left, right in spans(0, columns, width)
        if not found[left:right].all()
    )
    for bottom in space.pipeline.map(look, blocks):
        space.progress(bottom / rows)
    return found
