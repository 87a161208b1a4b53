"""Planning a covariance, running its stages, and saying what became of the rows."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from ....chunked import BudgetError, InputError
from ....chunked.arrays import Source
from ....chunked.errors import listing
from ....chunked.fs import remove
from ....chunked.stores import finish_matrix
from ...core import Context, Extent, Input
from ...sorting import group_rows
from ._centres import find_centres
from ._edge_table import check_room, write_edges
from ._edges import EdgeRule
from ._measures import Complex, Measure, Pairwise
from ._merge import merge, unmerged
from ._plan import CovLayout, CovPlan, Shape, plan_cov
from ._problem import CovProblem
from ._repeats import count_once, keep_digests, plan_counting
from ._samples import Samples
from ._start import EarlierResult
from ._tiles import compute_tiles

_NARROW = 64  # with fewer columns, products cost less than reading, so they are float64


@dataclass(frozen=True)
class Request:
    corr: bool
    ddof: int
    pooled: bool
    missing: str
    edges: EdgeRule | None
    dtype: np.dtype | None
    tensor: bool


def compute(
    context: Context,
    input: Input,
    request: Request,
    samples: Samples,
    earlier: EarlierResult | None,
    allow_repeats: bool,
) -> dict[str, Any]:
    """Write the matrix or its edges to the context's store. Returns the facts for the report."""
    names = samples.names or range(samples.source.shape[1])
    _check(context, input, request, samples)
    if earlier:
        earlier.check(names, samples.source.dtype, samples.labels is not None, request.pooled)
    classes = _classes(context, input, samples, earlier)
    earlier = earlier.among(classes) if earlier and classes else earlier
    sources = _by_class(context, request, samples, classes)
    measure = _measure(context, request, sources)
    shape = _shape(request, samples.source.dtype, sources, measure, earlier)
    observations = sum(shape.counts) + sum(earlier.counts if earlier else ())
    if observations <= request.ddof:
        raise InputError(
            f"{input.name} has too few rows: {observations} to use, and --ddof {request.ddof} "
            f"needs {request.ddof + 1} or more."
        )
    if request.edges:
        check_room(context, input, names)
    as_edges = request.edges is not None
    try:
        counting = plan_counting(context, samples.source, earlier, as_edges)
    except BudgetError:
        _admit(
            context, shape, as_edges
        )  # it needs more still, so its refusal names a budget for both
        raise
    plan = _admit(context, shape, as_edges)
    context.start()
    digests = count_once(context, input, counting, earlier, allow_repeats) if counting else []

    layered = bool(classes) and not request.pooled
    problem = CovProblem(
        *(tuple(sources), shape, measure, plan, layered, request.tensor, request.edges, earlier),
        *(
            context.store,
            context.journal.pieces,
            context.durable and context.format == ".zarr",
        ),
    )
    _run(context, input, problem)
    short = [
        label for i, label in enumerate(classes or ()) if layered and np.isnan(problem.freedom(i))
    ]
    if short:
        context.notice(
            f"too few rows for --ddof {request.ddof}, so NaN, in the classes "
            f"{listing([str(label) for label in short])}."
        )

    facts = {"variables": len(names), "observations": observations, "ddof": request.ddof}
    facts |= {"corr": request.corr, "missing": request.missing, "pooled": request.pooled}
    facts |= {"classes": len(classes)} if classes else {}
    if request.edges:
        table = write_edges(context, problem, request.edges, names, {"flow": "cov", **facts})
        return facts | {"edges": table.rows, "passes": plan.passes}
    problem.result().write_metadata()
    finish_matrix(context.store, samples.names, {"flow": "cov", **facts}, classes)
    keep_digests(context.store, digests)
    return facts | {"passes": plan.passes}


def _check(context: Context, input: Input, request: Request, samples: Samples) -> None:
    format, is_complex = context.format, samples.source.dtype.kind == "c"
    if is_complex and (request.edges or request.missing == "pairwise"):
        raise InputError(
            f"{input.name} is complex; edges and --missing pairwise need real numbers."
        )
    if is_complex and format not in (".zarr", ".npy"):
        raise InputError(f"{input.name} is complex, so its result must be .zarr or .npy.")
    if request.edges and format == ".npy" and isinstance((samples.names or [0])[0], str):
        raise InputError("edges between named columns hold text, so they cannot be .npy.")


def _classes(
    context: Context, input: Input, samples: Samples, earlier: EarlierResult | None
) -> list[Any] | None:
    if samples.counts is None:
        return None
    if unlabelled := samples.source.shape[0] - samples.counts.total():
        context.notice(f"left out {unlabelled:,} rows that have no class.")
    labels = {*samples.counts, *((earlier and earlier.matrix.classes) or ())}
    if len({isinstance(label, str) for label in labels}) > 1:
        raise InputError("the classes of --start and of --by are not both text, nor both numbers.")
    if not labels:
        raise InputError(f"--by gives none of the rows of {input.name} a class.")
    return sorted(labels)


def _by_class(
    context: Context, request: Request, samples: Samples, classes: Sequence[Any] | None
) -> Sequence[Source]:
    rows = samples.source.shape[0]
    drop = request.missing == "drop" and samples.source.dtype.kind in "fc"
    if not classes and not drop:
        return [samples.source]
    found = samples.counts
    counts = {None: rows} if found is None else {label: found[label] for label in classes or ()}
    sources = group_rows(context, samples.source, samples.labels, counts, drop)
    if dropped := sum(counts.values()) - sum(source.count for source in sources):
        context.notice(f"dropped {dropped:,} of {rows:,} rows, which have a missing value.")
    return sources


def _measure(context: Context, request: Request, sources: Sequence[Source]) -> Measure:
    if request.missing == "pairwise":
        return Pairwise(request.corr, request.ddof, find_centres(context, sources))
    return (Complex if sources[0].dtype.kind == "c" else Measure)(request.corr, request.ddof)


def _shape(
    request: Request,
    given: np.dtype,
    sources: Sequence[Source],
    measure: Measure,
    earlier: EarlierResult | None,
) -> Shape:
    dtypes = [given, earlier.matrix.dtype] if earlier else [given]
    single = all(dtype.name in ("float32", "complex64") for dtype in dtypes)
    result = request.dtype or np.dtype("float32" if single else "float64")
    expanded, pairwise = measure.expand(sources[0], 0), isinstance(measure, Pairwise)
    exact = pairwise or expanded.shape[1] < _NARROW
    return Shape(
        source=expanded,
        counts=tuple(source.shape[0] for source in sources),
        pooled=request.pooled,
        dtype=np.dtype("float64") if exact else result,
        result=np.result_type(result, "complex64") if given.kind == "c" else result,
        expansion=measure.expansion,
        merged=earlier is not None,
        edges=request.edges and (request.edges.top or 0),
        rereads=pairwise,
    )


def _admit(context: Context, shape: Shape, as_edges: bool) -> CovPlan:
    """An interrupted run's tiles are kept, so the budget must hold tiles of their size."""
    pieces, variables = context.journal.pieces, shape.columns // shape.expansion
    saved = None if context.planning else pieces.layout()
    rows = len(shape.matrices) * variables
    extent = Extent(rows, variables, rows * variables * shape.result.itemsize, matrix=True)
    planner = partial(plan_cov, shape, saved and CovLayout(**saved))
    plan = context.admit(planner, None if as_edges else extent, pin=False)
    side = plan.layout.tile // shape.expansion
    context.remark(
        f"{variables:,} variables and {sum(shape.counts):,} observations, in tiles of {side:,} x "
        f"{side:,}. Passes over the input: {plan.passes:,}. Parts of the rows: {len(plan.parts):,}."
    )
    if as_edges:
        context.describe_later_stages(
            "The edges are then gathered and sorted, in up to three times their bytes."
        )
    if not context.planning and not saved:
        context.start()
        remove(context.store)
        pieces.restart(asdict(plan.layout))
    return plan


def _run(context: Context, input: Input, problem: CovProblem) -> None:
    """Tiles are recorded as pieces, so any budget and any device can go on from them."""
    multiply, merging = problem.plan.stages
    context.executor.run(multiply, _unfinished(context, problem))
    rows, count = unmerged(problem), merging.units
    units = [partial(merge, problem, rows[unit::count], unit == 0) for unit in range(count)]
    if undefined := sum(context.executor.run(merging, units)):
        context.notice(
            f"{input.name} has missing or infinite values in {undefined:,} of its "
            f"{problem.variables:,} variables, whose results are NaN. See --missing."
        )


def _unfinished(context: Context, problem: CovProblem) -> list[partial[None]]:
    parts = problem.plan.parts
    recorded = set(map(tuple, problem.pieces.finished()))
    done = {(part, i, j) for part, i, j in recorded if problem.finished(parts[part], (i, j))}
    units = []
    for unit in problem.plan.units():
        work = [(part, [t for t in unit.tiles if (part, *t) not in done]) for part in unit.parts]
        context.journal.units_resumed += any(len(tiles) < len(unit.tiles) for _, tiles in work)
        if work := [(part, tiles) for part, tiles in work if tiles]:
            units.append(partial(compute_tiles, problem, unit, work))
    return units
