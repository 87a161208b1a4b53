"""Each vertex's degrees and the sum of its out-edges' weights, in one pass of the engine."""

from functools import partial
from pathlib import Path

import numpy as np

from ....chunked._adjacency import Adjacency
from ....chunked._zarr import ChunkedArray
from ....clusters._budget import Buffer
from ..._job import Job
from ..engine._driver import admit_engine, run_engine
from ..engine._engine import Engine
from ..engine._needs import Needs, Vector


def count_degrees(job: Job, edges: Adjacency, vertices: int, store: Path) -> tuple[int, int, int]:
    """Write the store's arrays by vertex number. Returns the loops, and the largest degrees."""
    vectors = [Vector("in_degrees", "int64"), Vector("out_degrees", "int64")]
    vectors += [Vector("out_weights", "float64")] * bool(edges.weights)
    loops = Buffer("loops", (1,), "int64")
    needs = Needs("count degrees", vertices, edges, tuple(vectors), (loops,), once=True, whole=True)
    plan = admit_engine(job, [needs], None)
    return run_engine(job, plan, _count, partial(_write, store)).value


def _count(engine: Engine) -> tuple[int, int, int]:
    arrays = engine.space.arrays
    for each in (*engine.plan.needs.vectors, *engine.plan.needs.arrays):
        arrays[each.name].fill(0)
    degrees = arrays["in_degrees"], arrays["out_degrees"]
    totals = *degrees, arrays.get("out_weights"), arrays["loops"]
    count = engine.space.kernels(__package__).count_edges
    engine.visit(partial(count, engine.edges.weights, *totals))
    return int(arrays["loops"][0]), int(degrees[0].max()), int(degrees[1].max())


def _write(store: Path, engine: Engine) -> None:
    chunks = (engine.space.buffers.outbound.size // 8,)
    for vector in engine.plan.needs.vectors:
        path, dtype = store / vector.name, np.dtype(vector.dtype)
        array = ChunkedArray.new(path, (engine.vertices,), chunks, dtype)
        engine.vectors.store(vector.name, array)
        array.write_metadata()
