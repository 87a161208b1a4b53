"""A pass over an edge list's weights: they must be finite, and are float32 if that is exact."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ....chunked import InputError
from ....chunked.arrays import spans
from ....chunked.stores.graph import Weights
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import Context, OneStage
from ._edges import Edges


class _WeightSummary(NamedTuple):
    lightest: tuple[float, int] = math.inf, 0  # and its row
    heaviest: float = -math.inf
    narrow: bool = True
    positive: int = 0
    logs: float = 0

    def join(self, other: "_WeightSummary") -> "_WeightSummary":
        extremes = min(self.lightest, other.lightest), max(self.heaviest, other.heaviest)
        totals = self.positive + other.positive, self.logs + other.logs
        return _WeightSummary(*extremes, self.narrow and other.narrow, *totals)


def survey_weights(context: Context, edges: Edges) -> Weights | None:
    if edges.weights is None:
        return None
    source = edges.weights.values

    def planner(budget: Budget) -> OneStage | None:
        def overhead(nbytes: int) -> int:
            return nbytes + source.overhead(nbytes)

        ring = budget.on_cpu().less(edges.held).ring(8 * edges.count, overhead)
        buffers = Buffers(inbound=ring, loose=edges.held + ring.slots * overhead(ring.size))
        stage = Stage("check weights", 1, buffers, edges.count * source.dtype.itemsize)
        return OneStage(stage) if budget.holds(buffers) else None

    return context.run(context.admit(planner).stage, [partial(_survey, edges)])[0]


def _survey(edges: Edges, space: Workspace) -> Weights:
    column = edges.weights
    assert column

    def look(span: tuple[int, int], slot: np.ndarray) -> _WeightSummary:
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
        extremes = (float(weights.min()), span[0] + int(weights.argmin())), float(weights.max())
        positive = weights > 0
        logs = np.log(weights, out=weights, where=positive).sum(where=positive)
        return _WeightSummary(*extremes, narrow, int(positive.sum()), float(logs))

    seen, pieces = _WeightSummary(), list(spans(0, edges.count, space.buffers.inbound.size // 8))
    for done, more in enumerate(space.pipeline.map(look, pieces)):
        space.progress(done / len(pieces))
        seen = seen.join(more)
    dtype, (least, row) = "float32" if seen.narrow else "float64", seen.lightest
    typical = math.exp(min(seen.logs / seen.positive, 700)) if seen.positive else 0.0
    if not edges.count:
        return Weights(column.name, dtype, typical, 0.0, None)
    return Weights(column.name, dtype, typical, seen.heaviest, (*edges.ends(row), least))
