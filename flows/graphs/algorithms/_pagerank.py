"""PageRank by power iteration: one pass over the in-edges for each iteration.

Between passes a vertex keeps its *share*: its rank over its degree (the total weight of its edges
out), which is what an edge carries for each unit of weight. The rank of vertices with no way out is
one number, and restarts like any other. Restart sets are columns of the vectors, so they share
each pass.

An iteration shrinks the change by `damping` or better, which says how many are needed. Rank that
circles a closed cycle is the slowest to settle, and rounding can keep it circling for ever. So a
long run now and then takes the mean of the old ranks and the new, which has the same fixed point.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Unpack

import numpy as np

from ....chunked import InputError
from ....chunked.arrays import Source, View
from ....chunked.stores.graph import Adjacency, in_edges
from ....clusters.memory import Buffer
from ...results import VertexResult
from ...spec import Data, FloatType, Names, Number, PathLike, Switch, VertexOptions, Whole, flow
from .._columns import OutputColumn
from .._job import GraphJob
from .._open_graph import OpenGraph
from .._out_edges import out_edges
from ..build import count_degrees
from ..engine import Engine, GimvStep, Vector, Workload
from ._entries import ENTRY_BYTES, VectorEntries
from ._kernels import algorithm_kernels
from ._restarts import named_sets, restart_odds
from ._seed_files import seed_file
from ._start_vector import StartSpec, open_result
from ._warm_start import JoinedRanks, RanksToJoin, warm_start

_TOL = {"float64": 1e-8, "float32": 1e-6}  # float32 stalls near 1e-7
_PATIENCE = 1000  # iterations without a new least change, after which only rounding is left
_MOST_PLAIN, _MEAN_EVERY = 1000, 8  # iterations before the first mean, and between means
_WORTH_UNPACKING = 4  # iterations
_WIDEST_DEGREE = {"float64": 1e200, "float32": 1e20}  # beyond it, shares would leave the range


@dataclass(frozen=True)
class _PageRankProblem:
    step: GimvStep
    damping: float
    tol: float  # 0 to run exactly `limit` iterations
    limit: int | None  # the user's
    restarts: VectorEntries | None
    degrees: Source
    start: JoinedRanks | RanksToJoin | None = None

    @property
    def needed(self) -> int:
        """The iterations that bring any change under `tol`, but for rounding. It starts below 2."""
        if not self.damping or self.tol >= 2:
            return 2
        return 2 + math.ceil((math.log(self.tol) - math.log(2)) / math.log(self.damping))

    @property
    def most_iterations(self) -> int:
        return self.limit or 2 * self.needed + _PATIENCE

    def takes_mean(self, done: int) -> bool:
        """Whether the iteration after `done` others goes only half of the way."""
        late = self.tol > 0 and done >= min(self.needed, _MOST_PLAIN)
        return late and done % _MEAN_EVERY == 0


@flow("the PageRank of each vertex of a graph or an edge list")
def pagerank(
    data: object,
    out: PathLike | None = None,
    *,
    damping: Annotated[
        float,
        Number(
            "the chance that a walk goes on",
            "D",
            accepts=lambda damping: 0 <= damping < 1,
            wanted="a number from 0 to below 1",
        ),
    ] = 0.85,
    tol: Annotated[
        float | None,
        Number(
            "stop at this L1 change (default: 1e-8; 1e-6 in float32)",
            accepts=lambda tol: tol > 0,
            wanted="a number above 0",
        ),
    ] = None,
    iterations: Annotated[int | None, Whole("run exactly this many", least=1)] = None,
    max_iterations: Annotated[int | None, Whole("stop here, converged or not", least=1)] = None,
    personalize: Annotated[
        object,
        Names(
            "restart at this vertex (repeat it for more), or at those in a file", "ID", repeats=True
        ),
    ] = None,
    restart_sets: Annotated[
        object, Names("a column for this set; repeat it for more", "ID,ID", repeats=True)
    ] = None,
    start: Annotated[object, Data("begin from these earlier ranks", "RESULT")] = None,
    weighted: Annotated[
        bool | None, Switch("use the graph's weights (default: if it has any)", negatable=True)
    ] = None,
    reverse: Annotated[bool, Switch("walk against the edges", from_defaults=False)] = False,
    dtype: Annotated[Any, FloatType("default: float64")] = None,
    **options: Unpack[VertexOptions],
) -> VertexResult:
    """Compute the PageRank of each vertex.

    A walk follows an edge in proportion to its weight. It restarts with probability `1 - damping`,
    and at any vertex with no way out.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    damping : float, default=0.85
        From 0 to below 1.
    tol : float, optional
        Stop once an iteration changes the ranks by less than this, in L1. By default 1e-8, or 1e-6
        in float32.
    iterations : int, optional
        Run exactly this many.
    max_iterations : int, optional
        Stop here with a notice, even if `tol` is not met. Otherwise, not meeting it is an error.
    personalize : id, list, mapping, Series or path, optional
        Where walks restart: ids, or weights by id. A file has a column of ids, and perhaps one of
        weights. By default, at every vertex.
    restart_sets : list or mapping, optional
        Several such sets, which share each pass over the edges. Each gets a column.
    start : result, path, mapping or Series, optional
        Earlier ranks to begin from, joined on the ids.
    weighted : bool, optional
        Whether to use the graph's weights. By default, if it has any.
    reverse : bool, default=False
        Walk against the edges, as if each had been turned round.
    dtype : {"float64", "float32"}, optional
        The ranks' type. By default, float64.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    VertexResult
        `vertex` and `pagerank`, which sums to 1. `facts` has `iterations`, `converged` and
        `residuals`.

    Examples
    --------
    >>> from outcore import flows
    >>> ranks = flows.pagerank([(1, 3), (2, 3), (3, 1)])
    >>> [(vertex, round(rank, 3)) for vertex, rank in ranks.top(3)]
    [(3, 0.486), (1, 0.464), (2, 0.05)]
    """
    real = dtype or "float64"
    tolerance = _TOL[real] if tol is None else tol
    limit, sets = iterations or max_iterations, named_sets(personalize, restart_sets)
    names = list(sets) or ["pagerank"]

    weights_count = weighted is None or weighted
    with GraphJob("pagerank", data, out, options, weights_count=weights_count) as job:
        job.depends_on(seed_file(personalize))
        opened = job.opened
        graph = opened.graph
        # Before any stage, so that the workers are asked only once whether they see the inputs.
        wanted = StartSpec("--start", names, 0 if sets else 1 / graph.vertices, real, ranks=True)
        earlier = None if start is None else open_result(opened, start, wanted)
        edges, degrees = _walked(opened, opened.uses_weights(weighted), reverse, real)
        option = "--personalize" if restart_sets is None else "--restart-sets"
        restarts = restart_odds(opened, sets, option) if sets else None

        step = GimvStep("times" if edges.weights else "value", "plus", real, edges.weights)
        stop_at = tolerance if iterations is None else 0.0
        problem = _PageRankProblem(step, damping, stop_at, limit, restarts, degrees)
        vectors = (Vector(name, real, len(names)) for name in ("ranks", "shares"))
        workload = Workload(
            "pagerank",
            graph.vertices,
            edges,
            (*vectors, Vector("degrees", real, source=None if earlier else degrees)),
            (Buffer("totals", (2, len(names)), "float64"),),
            temporaries=16,
            loose_on_device=ENTRY_BYTES * len(restarts.values) if restarts else 0,
            unpacks=len(names) == 1 and problem.most_iterations >= _WORTH_UNPACKING,
            traded=("ranks",),
        )
        if earlier:
            joined, workload = warm_start(opened, earlier, workload)
            problem = replace(problem, start=joined)
        outputs = [OutputColumn(name, real, "ranks", column) for column, name in enumerate(names)]
        residuals = opened.mine([workload], partial(_solve, problem), outputs)

        converged = residuals[-1] < tolerance
        if not converged and limit is None:
            remedy = "Raise --tol, or use --dtype float64" if real == "float32" else "Raise --tol"
            raise InputError(
                f"PageRank cannot reach --tol {tolerance:g}: after {len(residuals):,} iterations, "
                f"rounding in {real} keeps the change at {min(residuals):.2g} or more. {remedy}."
            )
        if not converged and iterations is None:
            job.context.notice(
                f"PageRank stopped at --max-iterations {limit}, and did not converge: the last "
                f"change was {residuals[-1]:.2g}, and --tol is {tolerance:g}."
            )
        facts = {"damping": damping, "iterations": len(residuals), "converged": converged}
        return job.finish_vertices(facts | {"residual": residuals[-1], "residuals": residuals})


def _walked(
    opened: OpenGraph, weighted: bool, reverse: bool, real: str
) -> tuple[Adjacency, Source]:
    """The edges by where they lead a walk, and the total weight of each vertex's ways out."""
    if weighted:
        opened.refuse_negative_weights("PageRank cannot use it; --no-weighted ignores weights.")
    graph, context = opened.graph, opened.context
    reverse = reverse and not graph.undirected
    edges = out_edges(opened) if reverse else in_edges(graph)
    if not weighted:
        return edges.unweighted(), opened.degrees.of("in_degrees" if reverse else "out_degrees")
    if reverse:  # a store has no totals of the weights in
        folder = context.scratch / "reversed"
        degrees = count_degrees(context, edges, graph.vertices, folder, opened.base_of(edges))
    else:
        degrees = opened.degrees
    return edges, _InRange(degrees.of("out_weights"), real)


def _solve(problem: _PageRankProblem, engine: Engine) -> list[float]:
    """Returns each iteration's change: that of the restart set that changed the most."""
    vectors, totals, damping = engine.vectors, engine.space.arrays["totals"], problem.damping
    update_ranks = algorithm_kernels(engine.space.device).update_ranks
    restarts = problem.restarts and problem.restarts.on_device(engine)

    def update(scale: float, restarting: list[float]) -> tuple[float, list[float]]:
        """Scale the ranks, and add each column's restarting rank where it goes."""
        totals.fill(0)
        changes = "ranks", "shares"
        for part, (ranks, shares, degrees) in vectors.windows(*changes, "degrees", changes=changes):
            if restarts:
                rows, columns, odds = restarts[part.start]
                ranks *= scale
                ranks[rows, columns] += odds * engine.xp.asarray(restarting)[columns]
            even = (1.0, 0.0) if restarts else (scale, restarting[0] / engine.vertices)
            update_ranks(ranks, degrees, *even, shares, totals)
        change, dangling = totals.tolist()
        return max(change), dangling

    def update_halfway(restarting: list[float]) -> tuple[float, list[float]]:
        """Take the mean of the old ranks and the new. The change is that of a whole step."""
        names = "ranks", "shares", "degrees"
        for _, (ranks, shares, degrees) in vectors.pieces(*names, changes=["ranks"]):
            ranks *= damping
            parts = degrees + (degrees == 0)
            for column in range(ranks.shape[1]):
                ranks[:, column] += shares[:, column] * parts
        change, dangling = update(0.5, [each / 2 for each in restarting])
        return 2 * change, dangling

    vectors.fill("ranks", 0)
    if problem.start:
        if not engine.checkpoint.state:
            problem.start.load(engine, "ranks")
        vectors.load("degrees", problem.degrees)  # only now: a join borrows the other vectors
    vectors.fill("shares", 0)
    if engine.checkpoint.state:
        residuals, dangling = engine.checkpoint.state
        engine.checkpoint.restore("shares")
    else:
        residuals, (_, dangling) = [], update(1.0, [float(problem.start is None)] * totals.shape[1])
    engine.space.gauges.residuals = residuals

    limit, least_at = problem.most_iterations, int(np.argmin(residuals or [0]))
    while len(residuals) < limit and not (residuals and residuals[-1] < problem.tol):
        if problem.limit is None and len(residuals) > least_at + _PATIENCE:
            break
        if residuals:
            engine.checkpoint.offer((residuals, dangling), "shares")
        engine.multiply(problem.step, "shares", "ranks")
        restarting = [1 - damping + damping * each for each in dangling]
        if problem.takes_mean(len(residuals)):
            change, dangling = update_halfway(restarting)
        else:
            change, dangling = update(damping, restarting)
        residuals.append(change := engine.exchange.agree(change))
        if change < residuals[least_at]:
            least_at = len(residuals) - 1
        done = len(residuals) / limit
        if 0 < problem.tol < change < 1:  # it falls geometrically
            done = max(done, math.log(change) / math.log(problem.tol))
        engine.space.progress(done, f"iteration {len(residuals)}, change {change:.1e}")
    return residuals


@dataclass(frozen=True)
class _InRange(View):
    """The vertices' total weights out, which must not overflow their shares or vanish in them."""

    real: str

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.source.read(totals := np.empty(len(out)), row)
        widest = _WIDEST_DEGREE[self.real]
        if (wild := (totals > widest) | ((totals > 0) & (totals < 1 / widest))).any():
            raise InputError(
                f"a vertex's edges weigh {totals[wild][0]:g} in all, and PageRank in {self.real} "
                f"takes {1 / widest:g} to {widest:g}. Scale the weights."
            )
        out[:] = totals
