"""A value near the middle of each variable, which pairwise sums are taken about."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from ....chunked.arrays import Source, spans
from ....clusters.device import view
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import Context, OneStage

_MOST_ROWS = (
    1024  # in one read. No budget changes it, because a resumed run needs the same centres.
)


def find_centres(context: Context, sources: Sequence[Source]) -> np.ndarray:
    """For each class and column, the median of a sample, or else of the first values there are.

    It is NaN where there are none.
    """
    shape, overhead = (len(sources), sources[0].shape[1]), sources[0].overhead

    def planner(budget: Budget) -> OneStage | None:
        ring = budget.on_cpu().ring(8 * _MOST_ROWS * shape[1], overhead)
        loose = ring.slots * (overhead(ring.size) + ring.size // 2) + 16 * shape[0] * shape[1]
        stage = Stage("find centres", 1, Buffers(inbound=ring, loose=loose))
        return OneStage(stage) if budget.holds(stage.buffers) else None

    stage = context.admit(planner).stage
    return np.zeros(shape) if context.planning else context.run(stage, [partial(_find, sources)])[0]


def _find(sources: Sequence[Source], space: Workspace) -> np.ndarray:
    centres = np.full((len(sources), sources[0].shape[1]), np.nan)

    def find(where: tuple[int, int, int], slot: np.ndarray) -> None:
        index, left, right = where
        source, waiting = sources[index], np.ones(right - left, bool)
        rows = source.shape[0]
        sample = [(start, min(start + 8, rows)) for start in range(0, rows, max(8, rows // 15 + 1))]
        for ranges in chain([sample], ([span] for span in spans(0, rows, _MOST_ROWS))):
            if not waiting.any():
                return
            values = view(slot, (sum(b - a for a, b in ranges), right - left), "float64")
            rest = values
            for start, stop in ranges:
                source.read(rest[: stop - start], start, left)
                rest = rest[stop - start :]
            values[~np.isfinite(values)] = np.nan
            values.sort(axis=0)
            counts = (~np.isnan(values)).sum(axis=0)
            found = waiting & (counts > 0)
            centres[index, left:right][found] = values[counts[found] // 2, found]
            waiting &= ~found

    width = space.buffers.inbound.size // (8 * _MOST_ROWS)
    strips = [(i, *span) for i in range(len(sources)) for span in spans(0, centres.shape[1], width)]
    for done, _ in enumerate(space.pipeline.map(find, strips)):
        space.progress(done / len(strips))
    return centres
