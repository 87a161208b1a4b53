"""PageRank on a worker: every iteration for one that is alone, or single steps for several."""

import math
import time
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ...chunked import Graph
from ...chunked._sources import spans
from ...chunked._zarr import ChunkedArray
from ...clusters._pipeline import Load
from ...clusters._workspace import Workspace
from ._engine import keep_resident, stream
from ._plan import Share


@dataclass(frozen=True)
class Problem:
    graph: Graph
    damping: float
    tol: float
    limit: int
    exact: bool  # whether to run exactly `limit` iterations
    ids: ChunkedArray  # the result's two columns
    ranks: ChunkedArray

    def finished(self, state: "State") -> bool:
        return state.iterations >= self.limit or (not self.exact and state.change < self.tol)

    def progress(self, state: "State") -> tuple[float, str]:
        """The change falls geometrically, so its logarithm shows how far there is to go."""
        fraction = state.iterations / max(1, self.limit)
        if not self.exact and 0 < self.tol < state.change < 1:
            fraction = max(fraction, math.log(state.change) / math.log(self.tol))
        return min(fraction, 0.999), f"iteration {state.iterations}, change {state.change:.1e}"


@dataclass(frozen=True)
class State:
    iterations: int
    change: float
    dangling: float
    shares: np.ndarray | None = field(default=None, compare=False)  # on its way to other workers

    @property
    def nbytes(self) -> int:
        return 0 if self.shares is None else self.shares.nbytes

    def summary(self) -> "State":
        return replace(self, shares=None)


def solve(problem: Problem, share: Share, space: Workspace) -> tuple[State, float, float]:
    """Returns the last state, and the seconds spent loading and iterating."""
    started = time.perf_counter()
    keep_resident(problem.graph.path, share, space)
    state = _start(problem, space)
    loaded = time.perf_counter()
    while not problem.finished(state):
        _multiply(problem, share, space)
        state = _update(problem, state, space)
        space.progress(*problem.progress(state))
    iterated = time.perf_counter()
    _write(problem, space)
    return state, loaded - started, iterated - loaded


def first_state(problem: Problem, space: Workspace) -> State:
    return replace(_start(problem, space), shares=space.pipeline.fetch(space.arrays["shares"]))


def multiply_share(problem: Problem, share: Share, space: Workspace, state: State) -> np.ndarray:
    """The sums over this share's range of targets."""
    _receive(state, space)
    _multiply(problem, share, space)
    return space.pipeline.fetch(space.arrays["sums"][share.targets])


def next_state(
    problem: Problem, targets: list[slice], space: Workspace, state: State, *sums: np.ndarray
) -> State:
    _receive(state, space)
    _load_degrees(problem, space)
    for place, values in zip(targets, sums, strict=True):  # a hub's row may be in several
        for part, piece in space.pipeline.send(values):
            target = space.arrays["sums"][place][part]
            target += piece
    state = _update(problem, state, space)
    return replace(state, shares=space.pipeline.fetch(space.arrays["shares"]))


def write_state(problem: Problem, space: Workspace, state: State) -> None:
    _receive(state, space)
    _load_degrees(problem, space)
    _write(problem, space)


def _receive(state: State, space: Workspace) -> None:
    assert state.shares is not None
    for place, piece in space.pipeline.send(state.shares):
        space.arrays["shares"][place] = piece
    space.arrays["sums"].fill(0)


def _load_degrees(problem: Problem, space: Workspace) -> None:
    if "degrees" not in space.resident:
        space.pipeline.load(problem.graph._out_degrees, space.arrays["degrees"])
        space.resident["degrees"] = True


def _start(problem: Problem, space: Workspace) -> State:
    _load_degrees(problem, space)
    space.arrays["sums"].fill(0)
    space.arrays["shares"].fill(0)
    _, dangling = _assign(0.0, 1 / problem.graph.vertices, space)
    return State(0, math.inf, dangling)


def _multiply(problem: Problem, share: Share, space: Workspace) -> None:
    multiply = space.kernels(__package__).multiply
    for partition, packed in stream(problem.graph.path, share, space):
        multiply(partition, packed, space.arrays["shares"], space.arrays["sums"])


def _update(problem: Problem, state: State, space: Workspace) -> State:
    base = (1 - problem.damping + problem.damping * state.dangling) / problem.graph.vertices
    return State(state.iterations + 1, *_assign(problem.damping, base, space))


def _assign(damping: float, base: float, space: Workspace) -> tuple[float, float]:
    sums, degrees, shares, totals = map(space.arrays.get, ("sums", "degrees", "shares", "totals"))
    space.kernels(__package__).update_ranks(sums, degrees, damping, base, shares, totals)
    change, dangling = space.arrays["totals"].tolist()
    return change, dangling


def _write(problem: Problem, space: Workspace) -> None:
    graph, gather = problem.graph, space.kernels(__package__).gather_ranks

    def write(row: int, ranks: np.ndarray) -> None:
        ids = np.empty(len(ranks), np.int64)
        graph._ids.read(ids, row)
        problem.ids.write(ids, row)
        problem.ranks.write(ranks, row)

    chunks = list(spans(0, graph.vertices, problem.ranks.chunks[0]))
    loads = (Load.of(graph._numbers, (stop - start,), start) for start, stop in chunks)
    for numbers, (start, _) in zip(space.pipeline.feed(loads), chunks, strict=True):
        with space.pipeline.emit(numbers.shape, problem.ranks.dtype, partial(write, start)) as out:
            gather(space.arrays["shares"], space.arrays["degrees"], numbers, out)
