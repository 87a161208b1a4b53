"""PEGASUS's generalized iterated matrix-vector product, with the user's own operations.

    v'[i] = assign(v[i], combine_all(combine2(m[i, j], v[j]) for each edge from j to i))

The two combines are compiled into the pass over the edges, so they are chosen by name. `assign` and
`until` are array functions, which see the vertices a piece at a time on the device.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Unpack

import numpy as np

from ...chunked import InputError
from ...chunked._sources import Source
from ...clusters._backend import Array
from .._checking import choice, iteration_limit
from .._options import PathLike
from .._table_results import VertexResult
from ._columns import Output
from ._job import GraphJob
from ._options import GraphOptions
from ._starting import ENTRY_BYTES, Entries, join_result
from .engine._engine import Engine
from .engine._needs import COMBINE2, COMBINE_ALL, Needs, Step, Vector
from .importing._reversing import out_edges

ArrayFunction = Callable[[Any, Any], Any]
_TEMPORARIES = 16  # arrays as long as a piece that the user's functions may hold at once


@dataclass(frozen=True)
class _Problem:
    step: Step
    assign: ArrayFunction
    until: ArrayFunction
    limit: int
    exact: bool  # whether to run exactly `limit` iterations
    fill: float
    start: Source | Entries | None


def gimv(
    data: object,
    out: PathLike | None = None,
    *,
    combine2: str = "times",
    combine_all: str = "plus",
    assign: ArrayFunction | None = None,
    until: ArrayFunction | None = None,
    start: object = 0,
    fill: float = 0,
    iterations: int | None = None,
    max_iterations: int = 1000,
    reverse: bool = False,
    weighted: bool = True,
    dtype: Any = None,
    name: str = "value",
    **options: Unpack[GraphOptions],
) -> VertexResult:
    """Iterate `new = assign(old, combined)` until `until(old, new)` holds at every vertex.

    `combined` is `combine_all` (plus, times, min, max, or, and) over a vertex's edges in, of
    `combine2` (times, plus, min, max, and, value) of the edge's weight and its source's value. By
    default `assign` takes `combined`, and `until` waits for no change. `start` is one number, a
    mapping from ids, or a result; vertices that it leaves out start at `fill`.
    """
    choice(combine2, "combine2", *COMBINE2)
    choice(combine_all, "combine_all", *COMBINE_ALL)
    kind, limit = _dtype(dtype, combine_all), iteration_limit(iterations, max_iterations)
    if not isinstance(name, str) or name == "vertex":
        raise InputError(f"name={name!r} will not do. Give the column a name of its own.")
    if isinstance(start, Real):
        start, fill = None, float(start) if isinstance(start, float) else start  # type: ignore
    (fill,) = _values([fill], kind).tolist()

    with GraphJob("gimv", data, out, options) as job:
        graph = job.graph
        if weighted and graph.weighted and kind == "int64" and combine2 not in ("value", "and"):
            raise InputError("weights are floats, and int64 would round them. Use a float dtype.")
        if isinstance(start, Mapping):
            numbers = job.numbers_of(list(start), "start")
            first = Entries(numbers, np.zeros_like(numbers), _values(list(start.values()), kind))
        else:
            first = None if start is None else join_result(job, start, None, fill, kind, False)
        edges = out_edges(job, graph) if reverse else graph._in
        edges = edges if weighted and combine2 != "value" else edges.unweighted()

        step = Step(combine2, combine_all, kind, edges.weights)
        rules = assign or _take_combined, until or np.equal
        problem = _Problem(step, *rules, limit, iterations is not None, fill, first)
        needs = Needs(
            "gimv",
            graph.vertices,
            edges,
            (Vector("values", kind), Vector("combined", kind)),
            temporaries=8 * _TEMPORARIES,
            loose_on_device=ENTRY_BYTES * len(first.values) if isinstance(first, Entries) else 0,
            traded="combined",
        )
        done, waiting = job.mine([needs], partial(_solve, problem), [Output(name, kind, "values")])
        if waiting and iterations is None:
            job.notice(
                f"gimv did not converge in {limit} iterations: `until` is still false at "
                f"{waiting:,} vertices. Raise max_iterations."
            )
        return job.finish_vertices({"iterations": done, "converged": not waiting})


def _solve(problem: _Problem, engine: Engine) -> tuple[int, int]:
    """Returns the iterations, and the vertices at which `until` was last false."""
    vectors, start = engine.vectors, problem.start
    vectors.fill("values", problem.fill)
    if isinstance(start, Entries):
        given = start.on_device(engine)
        for part, (values,) in vectors.windows("values", changes=["values"]):
            values[given[part.start][0]] = given[part.start][2]
    elif start:
        vectors.load("values", start)

    done, waiting = 0, engine.vertices
    while done < problem.limit and (waiting or problem.exact):
        engine.multiply(problem.step, "values", "combined")
        settled = 0
        for _, (old, combined) in vectors.pieces("values", "combined", changes=["values"]):
            new = _checked("assign", problem.assign(old.copy(), combined), old, old.dtype)
            holds = _checked("until", problem.until(old, new), old, np.dtype(bool))
            settled, old[...] = settled + engine.xp.count_nonzero(holds), new
        done, waiting = done + 1, int(engine.agree(engine.vertices - int(settled)))
        engine.space.progress(done / problem.limit, f"iteration {done}, {waiting:,} unsettled")
    return done, waiting


def _take_combined(old: Array, combined: Array) -> Array:
    return combined


def _checked(function: str, result: Array, old: Array, dtype: np.dtype) -> Array:
    if not isinstance(result, type(old)) or result.shape != old.shape:
        raise InputError(
            f"`{function}` must return an array with a value for each vertex that it is given. It "
            "sees a piece of the graph at a time, so sums and `all()` over a piece mean nothing."
        )
    if not np.can_cast(result.dtype, dtype, "same_kind"):
        raise InputError(f"`{function}` returned {result.dtype}, and must return {dtype}.")
    return result.astype(dtype, copy=False)


def _dtype(dtype: Any, combine_all: str) -> str:
    allowed = ("int64",) if combine_all in ("or", "and") else ("float64", "float32", "int64")
    try:
        name = allowed[0] if dtype is None else np.dtype(dtype).name
    except TypeError:
        name = str(dtype)
    return choice(name, f"with combine_all={combine_all!r}, the dtype", *allowed)


def _values(values: list[Any], dtype: str) -> np.ndarray:
    for value in values:
        whole = isinstance(value, Real) and abs(value) < np.inf and value == int(value)  # type: ignore
        fits = whole and -(1 << 63) <= int(value) < 1 << 63  # type: ignore
        if not isinstance(value, Real) or (dtype == "int64" and not fits) or value != value:
            raise InputError(f"the starting value {value!r} is not a number that {dtype} holds.")
    return np.array(values, dtype)
