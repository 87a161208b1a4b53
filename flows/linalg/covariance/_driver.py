"""The covariance operation: planning it, running its stages, and saying what became of the rows."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ....chunked import BudgetError, InputError
from ....chunked.arrays import Source
from ....chunked.errors import listing
from ....chunked.fs import remove
from ....chunked.stores import finish_matrix
from ....clusters.memory import Budget, Device
from ...core import Context, Extent, Input
from ...sorting import group_rows
from ._centres import find_centres
from ._edge_table import check_room, write_edges
from ._markers import marker_facts, require_markers
from ._measures import Complex, Measure, Pairwise
from ._merge import merge, unmerged
from ._pair_store import PairStore
from ._plan import CovLayout, CovPlan, plan_cov
from ._problem import CovProblem
from ._ranks import rank_columns
from ._repeats import count_once, keep_digests, plan_counting
from ._request import CovRequest
from ._samples import Samples
from ._shape import Shape
from ._shrinkage import ShrinkPlan, plan_shrinking, shrink
from ._start import EarlierCovariance
from ._tiles import compute_tiles
from ._weights import ClassWeights, largest_of, log_weights, weigh
from ._whole_numbers import whole_centres
from .sums import method_for

_NARROW = 64  # with fewer columns, products cost less than reading, so they are float64
_METHODS = {
    "integers": "The integers are multiplied exactly.",
    "sparse": "Only the entries are multiplied, and none of the zeros.",
}


def covariance(
    context: Context,
    input: Input,
    request: CovRequest,
    samples: Samples,
    store: Path,
    earlier: EarlierCovariance | None = None,
) -> dict[str, Any]:
    """Write the matrix or its edges to `store`. Returns the facts for the report.

    The store is the context's or, where another operation goes on from it, a folder in its scratch.
    A job may call this once, since its journal keeps the pieces of one result.
    """
    last = store == context.store
    lasting = last and context.format == ".zarr" and not request.edges  # `start` may be given it
    _check(context, input, request, samples)
    if earlier:
        earlier.check(request, samples)
        require_markers(input, earlier.matrix.facts, f"--start {earlier.name}")
        samples = earlier.aligned(samples, request.pairwise)
    classes = _classes(context, input, samples, earlier)
    earlier = earlier and earlier.among(classes, samples.others)
    sources, weights, earlier = _rows(context, request, samples, classes, earlier)
    observations = sum(source.shape[0] for source in sources) + sum(
        earlier.counts if earlier else ()
    )
    if observations <= request.ddof:
        raise InputError(
            f"{input.name} has too few rows: {observations} to use, and --ddof {request.ddof} "
            f"needs {request.ddof + 1} or more."
        )
    if request.edges:
        check_room(context, input, samples.all_names)
    if request.spearman:
        sources = rank_columns(context, sources)
    measure = _measure(context, request, sources, weights, samples.others, earlier)
    shape = _shape(context.budget.device, request, samples, sources, measure, weights, earlier)
    try:
        counting = plan_counting(context, samples.source, earlier, lasting)
    except BudgetError:  # the tiles need more still, so their refusal names a budget for both
        _admit(context, request, shape, store)
        raise
    plan, shrinking = _admit(context, request, shape, store)
    context.start()
    digests = []
    if counting:
        digests = count_once(context, input, counting, earlier, request.allow_repeats)

    pieces = context.journal.pieces
    problem = CovProblem(
        sources=tuple(sources),
        weights=weights,
        shape=shape,
        measure=measure,
        plan=plan,
        layered=bool(classes) and not request.pooled,
        edges=request.edges,
        earlier=earlier,
        store=pieces.folder / "statistics" if request.edges else store,
        values=store / "values",
        pieces=pieces,
        durable=context.durable and lasting,
    )
    if isinstance(measure, Pairwise) and lasting:
        kind = observations, not samples.others, shrinking is not None
        problem = replace(problem, pairs=PairStore.beside(store, problem.result(), measure, *kind))
    facts = _facts(request, problem, observations, classes)
    facts |= marker_facts(input, earlier.matrix.facts if earlier else {})
    if shrinking:
        plain = replace(problem, edges=None, values=pieces.folder / "plain", durable=False)
        _run(context, input, plain, last)
        found = shrink(context, shrinking, plain, problem)
        facts["shrinkage"] = found if problem.layered else found[0]
    else:
        _run(context, input, problem, last)
    _notice_too_few(context, problem, classes)

    if request.edges:
        described = {"flow": "cov", **facts}
        table = write_edges(context, problem, request.edges, samples.all_names, described)
        return facts | {"edges": table.rows, "passes": plan.passes}
    _finish(problem, samples, classes, facts)
    keep_digests(store, digests)
    return facts | {"passes": plan.passes}


def _check(context: Context, input: Input, request: CovRequest, samples: Samples) -> None:
    format, is_complex = context.format, samples.source.dtype.kind == "c"
    if is_complex and (request.edges or request.pairwise):
        raise InputError(
            f"{input.name} is complex; edges and --missing pairwise need real numbers."
        )
    if is_complex and (request.spearman or request.shrinkage == "oas"):
        option = "--method spearman" if request.spearman else "--shrinkage oas"
        raise InputError(f"{input.name} is complex, and {option} needs real numbers.")
    if is_complex and format not in (".zarr", ".npy"):
        raise InputError(f"{input.name} is complex, so its result must be .zarr or .npy.")
    if request.edges and format == ".npy" and str in map(type, samples.all_names):
        raise InputError("edges between named columns hold text, so they cannot be .npy.")


def _classes(
    context: Context, input: Input, samples: Samples, earlier: EarlierCovariance | None
) -> list[Any] | None:
    if samples.counts is None:
        return None
    if unlabelled := samples.source.shape[0] - samples.counts.total():
        context.notice(f"left out {unlabelled:,} rows that have no class.")
    labels = {*samples.counts, *(earlier.classes_as_in(samples.counts) if earlier else ())}
    if len({isinstance(label, str) for label in labels}) > 1:
        raise InputError("the classes of --start and of --by are not both text, nor both numbers.")
    if not labels:
        raise InputError(f"--by gives none of the rows of {input.name} a class.")
    return sorted(labels)


def _rows(
    context: Context,
    request: CovRequest,
    samples: Samples,
    classes: Sequence[Any] | None,
    earlier: EarlierCovariance | None,
) -> tuple[Sequence[Source], ClassWeights | None, EarlierCovariance | None]:
    """Each class's rows and their weights, and the earlier result in the units of those."""
    rows, sources = samples.source.shape[0], [samples.source]
    logarithms, largest = [], []
    if samples.weights or request.halflife or (earlier and earlier.weighted):
        logarithms = [log_weights(samples.weights, rows, request.halflife)]
        largest = largest_of(context, logarithms)
        if rows and not earlier and largest[0] == -math.inf:
            raise InputError("--weights are all 0. Give some rows a weight.")

    drop = request.missing == "drop" and samples.source.dtype.kind in "fc"
    if classes or drop:
        found = samples.counts
        counts = {None: rows} if found is None else {label: found[label] for label in classes or ()}
        groups = group_rows(context, samples.source, samples.labels, counts, drop, *logarithms)
        sources = [source for source, _ in groups]
        _notice_dropped(
            context, sum(counts.values()) - sum(each.shape[0] for each in sources), rows
        )
        if logarithms := [carried for _, carried in groups if carried]:
            largest = largest_of(context, logarithms)
    if not logarithms:
        return sources, None, earlier

    age = rows / (request.halflife or math.inf)
    if earlier:
        largest = [max(own, earlier.exponent(index, age)) for index, own in enumerate(largest)]
    weights = weigh(
        context, logarithms, [max(largest)] * len(largest) if request.pooled else largest
    )
    return sources, weights, earlier and earlier.in_units(weights.exponents, age)


def complete_rows(context: Context, source: Source) -> Source:
    """The rows that have no missing value, in scratch. A column with no values does not count."""
    rows = source.shape[0]
    ((kept, _),) = group_rows(context, source, None, {None: rows}, True)
    _notice_dropped(context, rows - kept.shape[0], rows)
    return kept


def _notice_dropped(context: Context, dropped: int, rows: int) -> None:
    if dropped:
        context.notice(f"dropped {dropped:,} of {rows:,} rows, which have a missing value.")


def _measure(
    context: Context,
    request: CovRequest,
    sources: Sequence[Source],
    weights: ClassWeights | None,
    others: int,
    earlier: EarlierCovariance | None,
) -> Measure:
    common = request.corr, request.ddof, request.center
    if not request.pairwise:
        return (Complex if sources[0].dtype.kind == "c" else Measure)(*common)
    variables = range(sources[0].shape[1])
    wide = (2 + request.corr) * len(variables) >= _NARROW
    centres = None
    if wide and not weights:
        centres = whole_centres(context, sources, request.corr, request.center)
    exact = centres is not None
    if centres is None:
        shape = len(sources), len(variables)
        centres = find_centres(context, sources) if request.center else np.zeros(shape)
    for index, own in enumerate(centres):  # a variable with no new values keeps its old centre
        sides = variables[:others], variables[others:]
        old = np.concatenate([earlier.centres(index, side) for side in sides]) if earlier else 0
        np.copyto(own, old, where=np.isnan(own))
    return Pairwise(*common, centres, request.min_periods, weights and weights.sources, exact)


def _shape(
    device: Device,
    request: CovRequest,
    samples: Samples,
    sources: Sequence[Source],
    measure: Measure,
    weights: ClassWeights | None,
    earlier: EarlierCovariance | None,
) -> Shape:
    given = samples.source.dtype
    dtypes = [given, earlier.matrix.dtype] if earlier else [given]
    single = all(dtype.name in ("float32", "complex64") for dtype in dtypes)
    result = request.dtype or np.dtype("float32" if single else "float64")
    expanded = measure.expand(sources[0], 0)
    narrow = expanded.shape[1] < _NARROW
    products = np.dtype("float64") if request.pairwise or narrow else result
    plain = narrow or weights or request.pooled
    method = None if plain else method_for(expanded, products, device)
    edges = request.edges if request.shrinkage is None else None  # else they come from a matrix
    return Shape(
        source=expanded,
        counts=tuple(source.shape[0] for source in sources),
        pooled=request.pooled,
        dtype=np.dtype("float64") if method else products,
        result=np.result_type(result, "complex64") if given.kind == "c" else result,
        expansion=measure.expansion,
        merged=earlier is not None,
        edges=edges and (edges.top or 0),
        rereads=request.pairwise,
        against=samples.others * measure.expansion,
        tensor=request.tensor,
        weighted=weights is not None,
        method=method,
    )


def plan_plain(source: Source, dtype: np.dtype, budget: Budget) -> CovPlan | None:
    """What a real source's covariance would take, for a caller that has other ways to go."""
    request, measure = CovRequest(dtype=dtype), Measure(False, 1, True)
    shape = _shape(budget.device, request, Samples(source, None), [source], measure, None, None)
    return plan_cov(shape, None, budget)


def _admit(
    context: Context, request: CovRequest, shape: Shape, store: Path
) -> tuple[CovPlan, ShrinkPlan | None]:
    """An interrupted run's tiles are kept, so the budget must hold tiles of their size."""
    pieces, (variables, columns) = context.journal.pieces, shape.result_shape
    saved = None if context.planning else pieces.layout()
    if (
        saved and saved.pop("store") != store.name
    ):  # under another budget, its caller chose otherwise
        saved = None
    rows, extent = len(shape.matrices) * variables, None
    if store == context.store and not request.edges:
        extent = Extent(rows, columns, rows * columns * shape.result.itemsize, matrix=True)
    planner = partial(plan_cov, shape, saved and CovLayout(**saved))
    plan = context.admit(planner, extent if request.shrinkage is None else None, pin=False)
    shrinking = None
    if request.shrinkage is not None:
        planner = partial(plan_shrinking, request.shrinkage, shape, plan)
        shrinking = context.admit(planner, extent, pin=False)
    side = plan.layout.tile // shape.expansion
    context.remark(
        f"{variables:,} variables and {sum(shape.counts):,} observations, in tiles of {side:,} x "
        f"{side:,}. Passes over the input: {plan.passes:,}. Parts of the rows: {len(plan.parts):,}."
    )
    if shape.method:
        context.remark(_METHODS[shape.method])
    if request.edges:
        context.describe_later_stages(
            "The edges are then gathered and sorted, in up to three times their bytes."
        )
    if not context.planning and not saved:
        context.start()
        remove(store)
        pieces.restart(asdict(plan.layout) | {"store": store.name})
    return plan, shrinking


def _facts(
    request: CovRequest, problem: CovProblem, observations: int, classes: Sequence[Any] | None
) -> dict[str, Any]:
    """The later ones are there only where they apply."""
    facts: dict[str, Any] = {
        "variables": problem.variables - problem.others,
        "observations": observations,
        "ddof": request.ddof,
        "corr": request.corr,
        "missing": request.missing,
        "pooled": request.pooled,
    }
    for name, value, applies in [
        ("classes", len(classes or ()), classes),
        ("method", "spearman", request.spearman),
        ("center", False, not request.center),
        ("against", problem.others, problem.others),
        ("halflife", request.halflife, request.halflife),
        ("min_periods", request.min_periods, request.min_periods),
    ]:
        if applies:
            facts[name] = value
    return facts


def _notice_too_few(context: Context, problem: CovProblem, classes: Sequence[Any] | None) -> None:
    short = [i for i in range(len(problem.shape.matrices)) if math.isnan(problem.freedom(i))]
    message = f"too few rows for --ddof {problem.measure.ddof}, so NaN"
    if short and classes and problem.layered:
        context.notice(f"{message}, in the classes {listing([str(classes[i]) for i in short])}.")
    elif short and problem.weights:
        context.notice(f"the weight is on {message}.")


def _finish(
    problem: CovProblem, samples: Samples, classes: Sequence[Any] | None, facts: dict[str, Any]
) -> None:
    """Make a store of the arrays, with the facts that `start` needs besides."""
    facts, indices = {"flow": "cov", **facts}, range(len(problem.sources))
    if problem.weights:
        sums = zip(problem.weights.exponents, map(problem.weight, indices), strict=True)
        facts["weights"] = [[exponent, each.total, each.mean] for exponent, each in sums]
    if problem.pairs:
        facts["class_rows"] = list(map(problem.count, indices))
        problem.pairs.write_metadata()
    problem.result().write_metadata()
    if samples.others:
        sides = samples.names, samples.other_grid, samples.grid
        finish_matrix(problem.store, samples.other_names, facts, classes, *sides)
    else:
        finish_matrix(problem.store, samples.names, facts, classes, grid=samples.grid)


def _run(context: Context, input: Input, problem: CovProblem, last: bool) -> None:
    """Tiles are recorded as pieces, so any budget and any device can go on from them."""
    multiply, merging = problem.plan.stages
    context.executor.run(multiply, _unfinished(context, problem))
    rows, count = unmerged(problem), merging.units
    units = [partial(merge, problem, rows[unit::count], unit == 0) for unit in range(count)]
    undefined = sum(context.executor.run(merging, units))
    if undefined and last:  # any other operation says what becomes of them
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
