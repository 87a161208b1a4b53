"""Each vertex's degrees and the sum of its out-edges' weights, in one pass of the engine."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ....chunked.arrays import ChunkedArray
from ....chunked.stores.graph import Adjacency, EdgeCounts
from ....clusters.memory import Buffer
from ...core import Context
from ..engine import Engine, Vector, Workload, admit_engine, run_engine
from ._kernels import build_kernels

_EDGES_A_TRADE = 4  # that can be counted in the time of receiving one vertex's totals


@dataclass(frozen=True)
class Degrees:
    folder: Path
    counted: EdgeCounts

    def of(self, name: str) -> ChunkedArray:
        """`in_degrees`, `out_degrees` or `out_weights`, by vertex number."""
        return ChunkedArray.open(self.folder / name)


def count_degrees(
    context: Context, edges: Adjacency, vertices: int, folder: Path, base: str | None = None
) -> Degrees:
    """With the id of their `base`, the partitions may stay for later stages."""
    vectors = [Vector("in_degrees", "int64"), Vector("out_degrees", "int64")]
    if edges.weights:
        vectors.append(Vector("out_weights", "float64"))
    loops = Buffer("loops", (1,), "int64")
    alone = Workload(
        "count degrees", vertices, edges, tuple(vectors), (loops,), once=True, whole=True
    )
    shared = replace(alone, traded=tuple(vector.name for vector in vectors))
    worth_it = edges.edges > _EDGES_A_TRADE * vertices * context.budget.workers
    plan = admit_engine(context, [shared, alone] if worth_it else [alone], base)
    return Degrees(folder, run_engine(context, plan, _count, partial(_write, folder)).value)


def _count(engine: Engine) -> EdgeCounts:
    arrays = engine.space.arrays
    for each in (*engine.plan.workload.vectors, *engine.plan.workload.arrays):
        arrays[each.name].fill(0)
    degrees = arrays["in_degrees"], arrays["out_degrees"]
    totals = *degrees, arrays.get("out_weights"), arrays["loops"]
    count = build_kernels(engine.space.device).count_edges
    engine.visit(partial(count, engine.edges.weights, *totals))
    for name in engine.plan.workload.traded:
        engine.exchange.combine(name, np.add)
    loops = engine.exchange.total(int(arrays["loops"][0]))
    return EdgeCounts(loops, int(degrees[0].max()), int(degrees[1].max()))


def _write(store: Path, engine: Engine) -> None:
    for vector in engine.plan.workload.vectors:
        engine.vectors.write(vector.name, store / vector.name)
