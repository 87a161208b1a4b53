"""PEGASUS's generalized iterated matrix-vector product, with the user's own operations.

    v'[i] = assign(v[i], combine_all(combine2(m[i, j], v[j]) for each edge from j to i))

The two combines are compiled into the pass over the edges, so they are chosen by name. `assign` and
`until` are array functions, which see the vertices a piece at a time on the device.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Annotated, Any, Literal, Unpack

import numpy as np

from ....chunked import InputError
from ....chunked.arrays import Source
from ....chunked.errors import first_line
from ....chunked.stores.graph import in_edges
from ....clusters.device import Array
from ...results import VertexResult
from ...spec import (
    Choice,
    Data,
    Function,
    Option,
    PathLike,
    Switch,
    VertexOptions,
    Whole,
    choice,
    flow,
)
from .._columns import OutputColumn
from .._job import GraphJob
from .._out_edges import out_edges
from ..engine import Engine, GimvStep, Vector, Workload
from ._entries import ENTRY_BYTES, VectorEntries, as_mapping
from ._start_vector import StartSpec, join_result

ArrayFunction = Callable[[Any, Any], Any]
_FUNCTION = Function(accepts=callable, wanted="a function of two arrays")
_TEMPORARIES = 16  # arrays as long as a piece that the user's functions may hold at once
_DEFAULT_LIMIT = 1000  # iterations


@dataclass(frozen=True)
class _GimvProblem:
    step: GimvStep
    assign: ArrayFunction
    until: ArrayFunction
    limit: int
    exact: bool  # whether to run exactly `limit` iterations
    fill: float
    start: Source | VectorEntries | None


@flow()
def gimv(
    data: object,
    out: PathLike | None = None,
    *,
    combine2: Annotated[
        Literal["value", "times", "plus", "min", "max", "and"], Choice(label="combine2")
    ] = "times",
    combine_all: Annotated[
        Literal["plus", "times", "min", "max", "or", "and"], Choice(label="combine_all")
    ] = "plus",
    assign: Annotated[ArrayFunction | None, _FUNCTION] = None,
    until: Annotated[ArrayFunction | None, _FUNCTION] = None,
    start: Annotated[object, Data()] = 0,
    fill: float = 0,
    iterations: Annotated[int | None, Whole(least=1)] = None,
    max_iterations: Annotated[int | None, Whole(least=1)] = None,
    reverse: Annotated[bool, Switch()] = False,
    weighted: Annotated[bool | None, Switch()] = None,
    dtype: Any = None,
    name: Annotated[
        str,
        Option(
            accepts=lambda name: isinstance(name, str) and name != "vertex",
            wanted="the column a name of its own",
        ),
    ] = "value",
    **options: Unpack[VertexOptions],
) -> VertexResult:
    """Run your own graph algorithm, as a generalised matrix-vector product that is repeated.

    In each iteration, a vertex's `combined` is `combine_all`, over its edges in, of `combine2` of
    the edge's weight and its source's value. Then `new = assign(old, combined)`. It ends once
    `until(old, new)` holds at every vertex.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    combine2 : {"times", "plus", "min", "max", "and", "value"}, default="times"
        "and" gives the value, or 0 if the weight is 0. "value" ignores the weight.
    combine_all : {"plus", "times", "min", "max", "or", "and"}, default="plus"
        "or" and "and" are bitwise, and work in int64.
    assign : callable, optional
        Gives the new values; by default, `combined`. It gets NumPy or CuPy arrays of some of the
        vertices, so it must treat each element on its own.
    until : callable, optional
        Gives a boolean for each vertex, likewise. By default, whether its value is unchanged.
    start : number, mapping, Series or result, default=0
        The first values: one for all, or values by id.
    fill : float, default=0
        The first value of vertices that `start` leaves out.
    iterations : int, optional
        Run exactly this many. Without it, values that overflow are an error.
    max_iterations : int, optional
        Stop here with a notice. With no limit given, not settling in 1,000 iterations is an error.
    reverse : bool, default=False
        Send values against the edges.
    weighted : bool, optional
        Whether to use the graph's weights. By default, if it has any. Otherwise each is 1.
    dtype : {"float64", "float32", "int64"}, optional
        The values' type. By default float64, unless `combine_all` is bitwise.
    name : str, default="value"
        The name of the result's column.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    VertexResult
        `vertex` and the last values. `facts` has `iterations` and `converged`.

    Examples
    --------
    Spread the largest value along the edges:

    >>> import numpy as np
    >>> from outcore import flows
    >>> edges = [(1, 2), (2, 3), (4, 3)]
    >>> result = flows.gimv(edges, combine_all="max", assign=np.maximum, start={1: 5, 4: 7})
    >>> result.to_arrow().to_pydict()
    {'vertex': [1, 2, 3, 4], 'value': [5.0, 5.0, 7.0, 7.0]}
    """
    kind, limit = _dtype(dtype, combine_all), iterations or max_iterations
    (fill,) = _values([start if isinstance(start, Real) else fill], kind).tolist()

    weights_count = weighted is None or weighted
    with GraphJob("gimv", data, out, options, weights_count=weights_count) as job:
        opened = job.opened
        graph, weighted = opened.graph, opened.uses_weights(weighted)
        if weighted and kind == "int64" and combine2 not in ("value", "and"):
            raise InputError("weights are floats, and int64 would round them. Use a float dtype.")
        if (given := as_mapping(start, "start")) is not None:
            numbers = opened.numbers_of(list(given), "start")
            first = VectorEntries(
                numbers, np.zeros_like(numbers), _values(list(given.values()), kind)
            )
        else:
            first = (
                None
                if isinstance(start, Real)
                else join_result(opened, start, StartSpec("start", None, fill, kind))
            )
        edges = out_edges(opened) if reverse else in_edges(graph)
        edges = edges if weighted and combine2 != "value" else edges.unweighted()

        step = GimvStep(combine2, combine_all, kind, edges.weights)
        rules = assign or _take_combined, until or np.equal
        most = limit or _DEFAULT_LIMIT
        problem = _GimvProblem(step, *rules, most, iterations is not None, fill, first)
        workload = Workload(
            "gimv",
            graph.vertices,
            edges,
            (Vector("values", kind), Vector("combined", kind)),
            temporaries=8 * _TEMPORARIES,
            loose_on_device=ENTRY_BYTES * len(first.values)
            if isinstance(first, VectorEntries)
            else 0,
            traded=("combined",),
        )
        outputs = [OutputColumn(name, kind, "values")]
        done, waiting, wild = opened.mine([workload], partial(_solve, problem), outputs)
        unsettled = f"in {done:,} iterations: `until` is still false at {waiting:,} vertices"
        if wild and iterations is None:
            raise InputError(
                f"gimv diverged: {wild:,} values are infinite or NaN after {done:,} iterations. "
                "Check `assign` and the weights, or give `iterations` to see the values."
            )
        if waiting and limit is None:
            raise InputError(
                f"gimv did not converge {unsettled}. Loosen `until`, or give max_iterations."
            )
        if wild:
            job.context.notice(
                f"gimv: {wild:,} values are infinite or NaN after {done:,} iterations."
            )
        elif waiting and iterations is None:
            job.context.notice(f"gimv stopped at max_iterations, and did not converge {unsettled}.")
        return job.finish_vertices({"iterations": done, "converged": not waiting and not wild})


def _solve(problem: _GimvProblem, engine: Engine) -> tuple[int, int, int]:
    """Returns the iterations, the vertices at which `until` was last false, and those gone wild."""
    vectors, start = engine.vectors, problem.start
    vectors.fill("values", problem.fill)
    if engine.checkpoint.state:
        engine.checkpoint.restore("values")
    elif isinstance(start, VectorEntries):
        given = start.on_device(engine)
        for part, (values,) in vectors.windows("values", changes=["values"]):
            values[given[part.start][0]] = given[part.start][2]
    elif start:
        vectors.load("values", start)

    done, waiting = engine.checkpoint.state or (0, engine.vertices)
    unsettled = engine.space.gauges.residuals = [0] * done  # a checkpoint has no history
    while done < problem.limit and (waiting or problem.exact):
        if done:
            engine.checkpoint.offer((done, waiting), "values")
        engine.multiply(problem.step, "values", "combined")
        settled = 0
        for _, (old, combined) in vectors.pieces("values", "combined", changes=["values"]):
            new = _call("assign", problem.assign, old.copy(), combined, old.dtype)
            holds = _call("until", problem.until, old, new, np.dtype(bool))
            settled, old[...] = settled + holds.sum(), new
        done, waiting = done + 1, int(engine.exchange.agree(engine.vertices - int(settled)))
        unsettled.append(waiting)
        engine.space.progress(done / problem.limit, f"iteration {done}, {waiting:,} unsettled")
    # To `min` and `max`, infinity is an answer; to sums and products it is an overflow.
    tame = np.isfinite if problem.step.combine_all in ("plus", "times") else lambda v: v == v
    fine = sum(tame(values).sum() for _, (values,) in vectors.pieces("values"))
    return done, waiting, engine.vertices - int(fine)


def _take_combined(old: Array, combined: Array) -> Array:
    return combined


def _call(name: str, function: ArrayFunction, old: Array, other: Array, dtype: np.dtype) -> Array:
    try:
        with np.errstate(all="ignore"):
            result = function(old, other)
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"`{name}` raised {type(error).__name__}: {first_line(error)}") from None
    if not isinstance(result, type(old)) or result.shape != old.shape:
        raise InputError(
            f"`{name}` must return an array with a value for each vertex that it is given. It "
            "sees a piece of the graph at a time, so sums and `all()` over a piece mean nothing."
        )
    if not np.can_cast(result.dtype, dtype, "same_kind"):
        raise InputError(f"`{name}` returned {result.dtype}, and must return {dtype}.")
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
        real = issubclass(type(value), Real)
        whole = real and abs(value) < 1 << 63 and value % 1 == 0
        if not real or value != value or (dtype == "int64" and not whole):
            raise InputError(f"the starting value {value!r} is not a number that {dtype} holds.")
    return np.array(values, dtype)
