"""A pass over an edge list's weights: they must be finite, and are float32 if that is exact."""

from functools import partial

import numpy as np

from ....chunked import InputError
from ....chunked._graph import Weights
from ....chunked._sources import spans
from ....clusters._budget import Budget, Buffers
from ....clusters._plan import Stage
from ....clusters._workspace import Workspace
from ..._job import Job, OneStage
from ._edges import Edges


def survey_weights(job: Job, edges: Edges) -> Weights | None:
    if edges.weights is None:
        return None
    source = edges.weights.values

    def planner(budget: Budget) -> OneStage | None:
        def overhead(nbytes: int) -> int:
            return nbytes + source.overhead(nbytes)

        ring = budget.on_cpu().ring(8 * edges.count, overhead)
        buffers = Buffers(inbound=ring, loose=ring.slots * overhead(ring.size))
        stage = Stage("check weights", 1, buffers, edges.count * source.dtype.itemsize)
        return OneStage(stage) if budget.holds(buffers) else None

    return job.run(job.admit(planner).stage, [partial(_survey, edges)])[0]


def _survey(edges: Edges, space: Workspace) -> Weights:
    column = edges.weights
    assert column

    def look(span: tuple[int, int], slot: np.ndarray) -> tuple[float, int, float, bool]:
        weights = slot.view(np.float64)[: span[1] - span[0]]
        column.values.read(weights, span[0])
        if not (finite := np.isfinite(weights)).all():
            row = int(finite.argmin())
            source, target = edges.ends(span[0] + row)
            raise InputError(
                f"{edges.name}: edge {span[0] + row + 1:,}, from {source!r} to {target!r}, has the "
                f"weight {str(weights[row]).replace('nan', 'NaN')}. Weights must be finite."
            )
        with np.errstate(over="ignore"):
            narrow = bool((weights.astype(np.float32) == weights).all())
        row = int(weights.argmin())
        least = float(weights[row])
        return (
            least,
            span[0] + row,
            float(np.divide(weights, edges.count, out=weights).sum()),
            narrow,
        )

    lightest, mean, narrow = (np.inf, 0), 0.0, True
    pieces = spans(0, edges.count, space.buffers.inbound.size // 8)
    for least, row, share, exact in space.pipeline.map(look, pieces):
        space.progress(row / edges.count)
        lightest, mean, narrow = min(lightest, (least, row)), mean + share, narrow and exact
    edge = (*edges.ends(lightest[1]), lightest[0]) if edges.count else None
    return Weights(column.name, "float32" if narrow else "float64", mean, edge)
