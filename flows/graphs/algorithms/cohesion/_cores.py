"""Core numbers, as the fixed point of the h-index (Montresor, De Pellegrini and Miorandi, 2013).

An estimate starts at the degree, and falls to the largest h such that h neighbours have estimates
of h or more. Any order of doing so reaches the same answer. A vertex is looked at again only once
too many of its neighbours have fallen, so settled rows are not read. When few fall, each fall is
followed at once, or a path would take a sweep for each of its vertices. A last sweep looks at all.
"""

import math
from functools import partial
from typing import Unpack

import numpy as np

from .....clusters.memory import Buffer
from ....results import VertexResult
from ....spec import PathLike, VertexOptions, flow
from ..._columns import OutputColumn
from ..._job import GraphJob
from ...engine import Engine, Vector
from ...rows import RoomLayout, RowRoom, RowSpec, row_workload
from .._row_specs import simple_rows
from ._kernels import cohesion_kernels

_FEW = 1 / 64  # of the vertices falling in a sweep
_EDGES_A_VERTEX = 4  # with fewer, sweeps are many and short, and trading would take longer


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
    lower = partial(cohesion_kernels(space.device).lower_cores, estimates, slack)
    rows, sweeps = RowRoom(engine, spec, layout).gather(spec), engine.checkpoint.state or 0
    if sweeps:
        engine.checkpoint.restore("cores")
    else:
        highest = math.isqrt(int(rows.starts[-1]))  # a k-core has k(k + 1) entries or more
        engine.xp.minimum(space.arrays["lengths"], highest, out=estimates)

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
        few, looks_at_all = falls <= max(64, _FEW * engine.vertices), not falls
        engine.checkpoint.offer(sweeps, "cores")
        space.progress(1 - 1 / (1 + sweeps / 16), f"sweep {sweeps}, {falls:,} fell")
    rows.release()
    return int(estimates.max()), sweeps
