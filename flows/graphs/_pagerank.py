"""PageRank by power iteration.

Each iteration is one pass over the in-edge partitions: those that fit stay on the device, and the
rest are copied in while the others are multiplied. Three vertex vectors stay on the device. The
rank of vertices with no edge out is one number, spread evenly.
"""

import shutil
import time
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Literal, Unpack

import numpy as np

from ...chunked import Graph, InputError
from ...chunked._columns import Column
from ...chunked._table import finish_table
from ...chunked._zarr import ChunkedArray
from ...clusters._budget import Budget, Buffer
from ...clusters._plan import Stage
from .._checking import float_dtype, fraction, whole_number
from .._job import Job
from .._options import Options, PathLike
from .._table_results import VertexResult
from .._writing import Extent
from ._import import EdgeRules, as_graph
from ._plan import EnginePlan, plan_engine
from ._ranking import Problem, State, first_state, multiply_share, next_state, solve, write_state

_TOL = {"float64": 1e-8, "float32": 1e-6}  # float32 stalls near 1e-7


@dataclass(frozen=True)
class _Plan:
    engine: EnginePlan
    stages: tuple[Stage]


def pagerank(
    data: object,
    out: PathLike | None = None,
    *,
    damping: float = 0.85,
    tol: float | None = None,
    iterations: int | None = None,
    max_iterations: int = 1000,
    dtype: Any = "float64",
    undirected: bool = False,
    duplicates: Literal["merge", "keep"] | None = None,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    **options: Unpack[Options],
) -> VertexResult:
    """The PageRank of each vertex of a Graph store, or of an edge list, which is imported first.

    It stops once the ranks' L1 change is under `tol` (1e-8; 1e-6 in float32), or after exactly
    `iterations`. Reaching `max_iterations` first is reported. The last four named options are
    `import_graph`'s.
    """
    rules = EdgeRules(bool(undirected), duplicates, source_column, target_column)
    real, damping = float_dtype(dtype), fraction(damping, "--damping")
    tolerance = _TOL[real.name] if tol is None else tol
    if not isinstance(tolerance, Real) or not tolerance > 0:
        raise InputError(f"--tol {tol} will not do. Give a number above 0.")
    limit = whole_number(max_iterations, "--max-iterations", least=1)
    if exact := iterations is not None:
        limit = whole_number(iterations, "--iterations", least=1)

    with Job("pagerank", data, out, options) as job:
        graph = as_graph(job, rules)
        if graph._labels and job.output.format == ".npy":
            raise InputError(
                f"{job.name} has text ids, which .npy cannot hold. Use another format."
            )
        extent = Extent(graph.vertices, 2, graph.vertices * (8 + real.itemsize))
        plan = job.admit(partial(_plan_pagerank, graph, real), extent)
        streamed = sum(p.edges for p in plan.engine.within("pinned", "disk")) / max(
            1, graph.stored_edges
        )
        job.remarks.append(
            f"pagerank's figures are for one iteration, which streams {streamed:.0%} of the edges."
        )
        job.start()

        shape, chunks = (graph.vertices,), (plan.engine.piece // real.itemsize,)
        ids, ranks = (
            ChunkedArray.new(job.folders.store / name / "values", shape, chunks, kind)
            for name, kind in (("vertex", np.dtype("int64")), ("pagerank", real))
        )
        problem = Problem(graph, damping, float(tolerance), limit, exact, ids, ranks)
        if len(plan.engine.shares) == 1:
            (outcome,) = job.run(plan.stages[0], [partial(solve, problem, *plan.engine.shares)])
        else:
            outcome = _solve_together(job, problem, plan)
        state, load_seconds, iteration_seconds = outcome

        converged = state.change < tolerance
        if not converged and not exact:
            job.notice(
                f"PageRank did not converge in {limit} iterations: the last change was "
                f"{state.change:.2g}, and --tol is {tolerance:g}. Raise --max-iterations."
            )
        ids.write_metadata()
        ranks.write_metadata()
        vertex = Column.of("vertex", ids)
        if graph._labels:  # they are in the same order as the numbers that stood for them
            shutil.rmtree(ids.path.parent)
            shutil.copytree(graph.path / "labels" / "vertex", ids.path.parent)
            vertex = graph._labels._columns[0]
        facts = {
            "vertices": graph.vertices,
            "edges": graph.edges,
            "iterations": state.iterations,
            "converged": converged,
            "residual": state.change,
        }
        columns = vertex, Column.of("pagerank", ranks)
        finish_table(job.folders.store, columns, {"flow": "pagerank", "damping": damping, **facts})
        timing = {"load_seconds": load_seconds, "iteration_seconds": iteration_seconds}
        return job.finish(VertexResult, {**facts, "streamed": streamed, **timing})


def _plan_pagerank(graph: Graph, real: np.dtype, budget: Budget) -> _Plan | None:
    vectors = [Buffer(name, (graph.vertices,), real.name) for name in ("shares", "sums", "degrees")]
    # Between workers: the old shares and the new, the sums, and one of them on its way.
    exchanged = 4 * vectors[0].nbytes
    buffers = (*vectors, Buffer("totals", (2,), "float64"))
    engine = plan_engine(graph._partitions, buffers, exchanged, budget)
    if engine is None:
        return None
    read = sum(partition.nbytes for partition in engine.within("disk"))
    written = graph.vertices * (8 + real.itemsize)
    return _Plan(engine, (Stage("pagerank", len(engine.shares), engine.buffers, read, written),))


def _solve_together(job: Job, problem: Problem, plan: _Plan) -> tuple[State, float, float]:
    """Each iteration is a round of tasks, and Dask moves the vectors between them."""
    team, (stage,), shares = job.team, plan.stages, plan.engine.shares
    targets = [share.targets for share in shares]
    with team.tracking(stage, 1) as progress:
        started = time.perf_counter()
        current = team.submit(stage, partial(first_state, problem), 0)
        state = team.value(current, State.summary)
        loaded = time.perf_counter()
        while not problem.finished(state):
            sums = [
                team.submit(stage, partial(multiply_share, problem, share), worker, current)
                for worker, share in enumerate(shares)
            ]
            current = team.submit(stage, partial(next_state, problem, targets), 0, current, *sums)
            state = team.value(current, State.summary)
            progress(0, *problem.progress(state))
        iterated = time.perf_counter()
        team.value(team.submit(stage, partial(write_state, problem), 0, current))
        progress(0, 1.0, "")
    return state, loaded - started, iterated - loaded
