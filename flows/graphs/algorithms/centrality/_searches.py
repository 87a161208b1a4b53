"""Betweenness and harmonic centrality, from breadth-first searches.

Many searches advance together, a level at a time, and so share any reading of the disk. A level
costs only its own vertices' rows. Betweenness then goes back through the levels (Brandes, 2001).
Several workers each have all the rows, and share the searches.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .....chunked import InputError
from .....chunked.arrays import spans
from .....clusters.device import Array
from .....clusters.memory import Budget, Buffer
from ...engine import Engine, Vector, Workload
from ...rows import RoomLayout, RowRoom, Rows, RowSpec, row_workload
from ._kernels import centrality_kernels
from ._state import UNSEEN, VISIT_BYTES, Searches

_MOST_SEARCHES = 256
_VISITS_A_THREAD = 1 << 10
_SUMS = "scores", "squares"


@dataclass(frozen=True)
class SearchProblem:
    kind: str
    rows: RowSpec  # each vertex's out-neighbours
    samples: int
    seed: int


def search_workloads(problem: SearchProblem, budget: Budget) -> tuple[list[Workload], RoomLayout]:
    """With as many searches at a time as a quarter of the memory holds, or else one."""
    vertices, vectors = problem.rows.vertices, [Vector(name, "float64") for name in _SUMS]
    most = min(_MOST_SEARCHES, problem.samples, budget.device_room // 4 // VISIT_BYTES // vertices)
    plain, layout = row_workload(problem.kind, problem.rows, budget, vectors, loose=16 * vertices)

    def workload(searches: int) -> Workload:
        dtypes = {"levels": "uint32", "paths": "float64", "visits": "int64"}
        arrays = [Buffer(name, (searches * vertices,), dtype) for name, dtype in dtypes.items()]
        arrays.append(Buffer("count", (1,), "int64"))
        return replace(plain, arrays=(*plain.arrays, *arrays), traded=_SUMS)

    return [workload(max(1, most)), workload(1)], layout


def solve_searches(problem: SearchProblem, layout: RoomLayout, engine: Engine) -> float:
    """Leave the centralities in `scores`, and return the largest of their standard errors."""
    space, vertices, workers = engine.space, engine.vertices, len(engine.plan.shares)
    state = Searches(*(space.arrays[name] for name in Searches._fields))
    rows = RowRoom(engine, problem.rows, layout).gather(problem.rows, shared=False)
    sources = np.random.default_rng(problem.seed).choice(vertices, problem.samples, replace=False)
    done, at_once = engine.checkpoint.state or 0, len(state.levels) // vertices
    for name in _SUMS:
        space.arrays[name].fill(0)
        if done and engine.rank == 0:
            engine.checkpoint.restore(name)

    while done < len(sources):
        own = sources[done : done + workers * at_once][engine.rank :: workers]
        _search(problem, engine, rows, state, own, done / len(sources))
        done += workers * at_once
        if done >= len(sources) or engine.exchange.agree(engine.checkpoint.due):
            for name in _SUMS:  # the first worker carries the totals
                engine.exchange.combine(name, np.add)
                if engine.rank:
                    space.arrays[name].fill(0)
            engine.checkpoint.offer(done, *_SUMS)
    rows.release()
    return _scale(problem, engine)


def _search(
    problem: SearchProblem,
    engine: Engine,
    rows: Rows,
    state: Searches,
    sources: np.ndarray,
    progress: float,
) -> None:
    xp, kernels = engine.xp, centrality_kernels(engine.space.device)
    roots = xp.asarray(sources + engine.vertices * np.arange(len(sources)))
    state.levels.fill(UNSEEN)
    state.paths.fill(0)
    state.count.fill(len(roots))
    state.visits[: len(roots)], state.levels[roots], state.paths[roots] = roots, 0, 1

    def take(level: int, kernel: Callable[..., None]) -> None:
        frontier = state.visits[ends[level] : ends[level + 1]]
        busy = 1 + len(frontier) // _VISITS_A_THREAD
        lanes = min(len(sources), busy, engine.plan.budget.threads)
        wanted = partial(_reaches, frontier, engine.vertices)
        rows.visit(partial(kernel, state, frontier, level), wanted, lanes)
        if level % 256 == 0 or busy > 1:
            engine.space.progress(progress, f"level {level}")

    ends = [0]  # of each level's visits
    while (count := int(state.count[0])) > ends[-1]:
        ends.append(count)
        take(len(ends) - 2, kernels.advance)
    if problem.kind == "betweenness":
        for level in range(len(ends) - 2, 0, -1):
            take(level, kernels.retreat)
        return
    for start, stop in spans(len(roots), ends[-1], engine.plan.piece):
        visits = state.visits[start:stop]
        nearness, reached = 1 / state.levels[visits].astype("float64"), visits % engine.vertices
        xp.add.at(state.scores, reached, nearness)
        xp.add.at(state.squares, reached, nearness**2)


def _reaches(frontier: Array, vertices: int, first: int, last: int) -> bool:
    """Whether a frontier may need any of these rows. A large one is not worth looking through."""
    if len(frontier) > 256:
        return True
    return any(first <= visit % vertices < last for visit in frontier.tolist())


def _scale(problem: SearchProblem, engine: Engine) -> float:
    """From the sampled sources to all, and for betweenness, to a share of all the other pairs."""
    vertices, samples, variance = engine.vertices, problem.samples, 0.0
    scale = vertices / samples
    if problem.kind == "betweenness" and vertices > 2:
        scale /= (vertices - 1) * (vertices - 2)
    for _, (scores, squares) in engine.vectors.pieces(*_SUMS):
        if not math.isfinite(float(scores.sum())):
            raise InputError(
                "two vertices have more than 1e308 shortest paths between them, which float64 "
                "cannot count."
            )
        spread = (squares - scores**2 / samples) / (samples - 1) if samples > 1 else squares
        variance = max(variance, float(spread.max()))
        scores *= scale
    return scale * math.sqrt(samples * variance * (1 - samples / vertices))
