"""Core numbers, as the fixed point of the h-index (Montresor, De Pellegrini and Miorandi, 2013).

An estimate starts at the degree, and falls to the largest h such that h neighbours have estimates
of h or more. Any order of doing so reaches the same answer. A vertex is looked at again only once
too many of its neighbours have fallen, so settled rows are not read. When few fall, each fall is
followed at once, or a path would take a sweep for each of its vertices. A last sweep looks at all.

A GPU that can reach all the rows first peels them, which reads each only once. That mostly leaves
one sweep, which finds nothing to lower.

Kernels follow falls only within a block of rows. If the rows are in scratch or on several workers
and the sweeps drag on, as where a long band unravels, the first worker follows them row by row.
"""

import heapq
import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Unpack

import numpy as np

from .....clusters.device import Array
from .....clusters.memory import Buffer
from ....results import VertexResult
from ....spec import PathLike, VertexOptions, flow
from ..._columns import OutputColumn
from ..._job import GraphJob
from ...engine import Engine, Vector
from ...rows import RoomLayout, RowBlock, RowRoom, Rows, RowSpec, row_workload
from .._row_specs import simple_rows
from ._kernels import cohesion_kernels

_FEW = 1 / 64  # of the vertices falling in a sweep
_EDGES_A_VERTEX = 4  # with fewer, sweeps are many and short, and trading would take longer
_PATIENCE = 256  # sweeps between tries at following falls row by row
_WAITING = 1024  # vertices that may always wait for that, and neighbours that each may have
_ENTRIES_A_READ = 1 << 14  # a sweep takes so many in about the time of reading one row


@flow("each vertex's core number")
def cores(
    data: object, out: PathLike | None = None, **options: Unpack[VertexOptions]
) -> VertexResult:
    """Find each vertex's core number.

    That is the largest k for which the vertex is in a subgraph where all have k neighbours or more.
    Direction, weights, loops and repeated edges make no difference.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    VertexResult
        `vertex` and `core`. `facts` has the `degeneracy`, which is the highest.

    Examples
    --------
    >>> from outcore import flows
    >>> flows.cores([(1, 2), (2, 3), (3, 1), (3, 4)]).to_arrow().to_pydict()
    {'vertex': [1, 2, 3, 4], 'core': [2, 2, 2, 1]}
    """
    with GraphJob("cores", data, out, options) as job:
        spec = simple_rows(job.opened)
        workload, layout = row_workload(
            "cores",
            spec,
            job.context.budget,
            [Vector("cores", "uint32"), Vector("slack", "int32")],
            [Buffer("lowered", (1,), "int64")],
            traded=("cores", "slack") if spec.edges > _EDGES_A_VERTEX * spec.vertices else (),
        )
        outputs = [OutputColumn("core", "int64", "cores")]
        highest, sweeps = job.opened.mine([workload], partial(_solve, spec, layout), outputs)
        job.opened.measures["sweeps"] = sweeps
        return job.finish_vertices({"degeneracy": highest})


def _solve(spec: RowSpec, layout: RoomLayout, engine: Engine) -> tuple[int, int]:
    """Returns the highest core number, and the sweeps."""
    space, exchange = engine.space, engine.exchange
    estimates, slack, lowered = (space.arrays[name] for name in ("cores", "slack", "lowered"))
    kernels = cohesion_kernels(space.device)
    lower = partial(kernels.lower_cores, estimates, slack)
    rows, sweeps = RowRoom(engine, spec, layout).gather(spec), engine.checkpoint.state or 0
    if sweeps:
        engine.checkpoint.restore("cores")
    else:
        highest = math.isqrt(int(rows.starts[-1]))  # a k-core has k(k + 1) entries or more
        estimates[...] = space.arrays["lengths"]
        kernels.peel(rows, estimates, slack)
        engine.xp.minimum(estimates, highest, out=estimates)

    few, looks_at_all = False, True
    while True:
        if looks_at_all:
            slack.fill(-1)
        slack[: rows.own.start] = slack[rows.own.stop :] = 0
        lowered.fill(0)
        rows.visit(
            partial(lower, few, lowered), lambda first, last: int(slack[first:last].min()) < 0
        )
        exchange.combine("cores", np.minimum)
        exchange.combine("slack", np.minimum)
        falls, sweeps = exchange.total(int(lowered[0])), sweeps + 1
        if looks_at_all and not falls:
            break
        scattered = rows.shared or not all(stretch.pool for stretch in rows.stretches)
        if falls and scattered and sweeps % _PATIENCE == 0:
            with rows.everyones() as whole:
                if engine.rank == 0:
                    _follow_falls(engine, whole, partial(lower, False, lowered), sweeps)
            exchange.combine("cores", np.minimum)
            exchange.combine("slack", np.minimum)
        few, looks_at_all = falls <= max(64, _FEW * engine.vertices), not falls
        engine.checkpoint.offer(sweeps, "cores")
        space.progress(1 - 1 / (1 + sweeps / 16), f"sweep {sweeps}, {falls:,} fell")
    rows.release()
    return int(estimates.max()), sweeps


def _follow_falls(
    engine: Engine, rows: Rows, lower: Callable[[RowBlock], None], sweeps: int
) -> None:
    """Lower the vertices that lack slack, one at a time, while they are too few for a sweep.

    The lowest goes first, and of those the earliest, as in peeling. Most then fall only once.
    """
    estimates, slack = engine.space.arrays["cores"], engine.space.arrays["slack"]
    most = _WAITING + int(rows.starts[-1]) // _ENTRIES_A_READ
    heap: list[tuple[int, int, int]] = []
    waiting: set[int] = set()
    arrivals = itertools.count()

    def add(vertices: Array) -> None:
        for estimate, vertex in zip(estimates[vertices].tolist(), vertices.tolist(), strict=True):
            if vertex not in waiting:
                waiting.add(vertex)
                heapq.heappush(heap, (estimate, next(arrivals), vertex))

    for place, (own,) in engine.vectors.pieces("slack"):
        lacking = place.start + engine.xp.flatnonzero(own < 0)
        if len(waiting) + len(lacking) > most:
            return
        add(lacking)
    followed = 0
    while 0 < len(waiting) <= most:
        *_, vertex = heapq.heappop(heap)
        waiting.remove(vertex)
        if not 0 < int(rows.starts[vertex + 1] - rows.starts[vertex]) <= _WAITING:
            continue  # a hub is left for the next sweep
        lower(row := rows.single(vertex))
        add(row.entries[slack[row.entries] < 0])
        if (followed := followed + 1) % 1024 == 0:
            engine.checkpoint.offer(sweeps, "cores")
            engine.space.progress(1 - 1 / (1 + sweeps / 16), f"{followed:,} rows, one by one")
