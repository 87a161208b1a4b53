"""Principal components as an operation: of observations, or of a covariance that exists."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ....chunked import InputError, Matrix
from ....chunked.arrays import ChunkedArray, Source, Transposed, save_array
from ....chunked.errors import listing
from ....chunked.stores import Grid, Name, finish_matrix, matrix_grids, matrix_source
from ...core import Context, Extent, Input
from ..covariance import CovRequest, Samples, complete_rows, covariance, marker_facts
from ..projection import LinearMap, plan_linear, project
from ._choice import MethodChoice, choose_method, covariance_dtype
from ._columns import ColumnMoments, Standardized, column_moments, plan_columns
from ._eigen import EigenProblem, find_eigenvectors
from ._first_scores import first_scores, plan_first_scores
from ._krylov import Spectrum
from ._operators import Covariance
from ._plan import FLOAT64, plan_eigen
from ._scaling import Scaling

_USUAL_COMPONENTS = 10
_METHODS = {
    "covariance": "By covariance: the passes that it takes, and then its eigenvectors.",
    "gram": "By the Gram matrix: the passes that it takes, one before it and two or more after.",
    "krylov": "By block Krylov: a pass for the means, then one for each block, usually 5 to 30.",
}


@dataclass(frozen=True)
class PcaRequest:
    components: int | None
    standardize: bool
    center: bool
    missing: str
    tol: float | None
    seed: int
    dtype: np.dtype | None

    def settled(self, name: str, most: int, given: np.dtype) -> "_Settings":
        if given.kind == "c":
            raise InputError(f"{name} is complex, and pca needs real numbers.")
        if (self.components or 0) > most:
            raise InputError(f"--components {self.components}: {name} has no more than {most:,}.")
        dtype = self.dtype or np.dtype("float32" if given == "float32" else "float64")
        tol = self.tol or (1e-4 if dtype == "float32" else 1e-6)
        return _Settings(name, self, self.components or min(_USUAL_COMPONENTS, most), tol, dtype)


@dataclass(frozen=True)
class _Settings:
    """A request, with the defaults that depend on the input."""

    name: str
    request: PcaRequest
    wanted: int
    tol: float
    dtype: np.dtype

    def extent(self, variables: int) -> Extent:
        nbytes = self.wanted * variables * self.dtype.itemsize
        return Extent(self.wanted, variables, nbytes, matrix=True)

    def problem(self, context: Context, operator: Covariance, defined: np.ndarray) -> EigenProblem:
        common = self.wanted, self.tol, self.dtype, self.request.seed
        return EigenProblem(operator, defined, *common, context.store / "values")


@dataclass(frozen=True)
class _Found:
    """The components are in the store."""

    spectrum: Spectrum
    scaling: Scaling
    facts: dict[str, Any]


def pca_of_covariance(context: Context, input: Input, request: PcaRequest) -> dict[str, Any]:
    """Write the components of a result of `cov` to the context's store. Returns the facts."""
    matrix = input.data
    assert isinstance(matrix, Matrix)
    if len(matrix.shape) == 3 or "against" in matrix.facts:
        kind = "a matrix for each class" if len(matrix.shape) == 3 else "made with --against"
        raise InputError(f"{input.name} is {kind}, and pca needs one symmetric matrix.")
    if not request.center and matrix.facts.get("center", True):
        raise InputError(f"--no-center: {input.name} is a covariance that is centred already.")
    settings = request.settled(input.name, matrix.rows, matrix.dtype)
    context.remark(f"{input.name} is a covariance already, so this finds its eigenvectors.")
    scaling = Scaling.of_covariance(matrix)
    scaling = replace(scaling, standardize=scaling.standardize or request.standardize)
    found = _of_matrix(context, settings, matrix, scaling, settings.extent(matrix.rows))
    found.facts.update(missing=matrix.facts["missing"], passes=0)
    if matrix.facts.get("method") == "spearman":
        found.facts["ranks"] = True
    return _finish(
        context,
        settings,
        found,
        matrix.names,
        matrix_grids(matrix)[1],
        marker_facts(input, matrix.facts),
    )


def pca_of_samples(
    context: Context, input: Input, request: PcaRequest, samples: Samples
) -> dict[str, Any]:
    """Write the components to the context's store. Returns the facts for the report."""
    source = samples.source
    if request.missing == "drop" and source.dtype.kind == "f":
        source = complete_rows(context, source)
    if source.shape[0] < 2:
        raise InputError(
            f"{input.name} has too few rows: {source.shape[0]} to use, and pca needs 2."
        )
    settings = request.settled(input.name, min(source.shape), source.dtype)
    choice = context.admit(
        partial(choose_method, source, settings.dtype, settings.wanted, request.missing)
    )
    _describe(context, choice)

    samples = replace(samples, source=source)
    if choice.method == "covariance":
        found = _by_covariance(context, input, settings, samples)
    else:
        found = _by_krylov(context, input, settings, samples, choice.method == "gram")
    found.facts.update(method=choice.method, missing=request.missing)
    stage = context.admit(partial(plan_first_scores, source)).stage
    components, data = (
        ChunkedArray.open(context.store / "values"),
        _view(source, found.scaling, FLOAT64),
    )
    (scores,) = context.run(stage, [partial(first_scores, data, components)])
    save_array(context.store / "first_scores", scores)
    return _finish(context, settings, found, samples.names, samples.grid, marker_facts(input, {}))


def _describe(context: Context, choice: MethodChoice) -> None:
    estimates = ", ".join(f"{method} {seconds:.2g} s" for method, seconds in choice.seconds.items())
    context.remark(f"{_METHODS[choice.method]} Rough estimates: {estimates}.")


def _by_covariance(context: Context, input: Input, settings: _Settings, samples: Samples) -> _Found:
    request, source, passes = settings.request, samples.source, 0
    dtype = covariance_dtype(source, settings.dtype)
    if request.missing in ("mean", "drop") and source.dtype.kind == "f":
        # This also tells a variable with no values from one with an infinity: both would be NaN.
        moments = column_moments(context, context.admit(partial(plan_columns, source)), source)
        _check_values(settings, samples, moments)
        passes, ones = 1, np.ones(len(moments.means))
        if ((moments.counts > 0) & (moments.counts < source.shape[0])).any():
            means = np.where(moments.counts > 0, moments.means, np.nan)
            source = Standardized(
                source, means, 0 * ones, ones, np.result_type(source.dtype, dtype)
            )
    wanted = CovRequest(
        corr=request.standardize or request.missing != "pairwise",  # which is never out of range
        center=request.center,
        missing="pairwise" if request.missing == "pairwise" else "propagate",
        dtype=dtype,
    )
    store = context.scratch / "covariance"
    facts = covariance(context, input, wanted, replace(samples, source=source), store)
    matrix = Matrix.open(store)
    if request.missing == "propagate":
        _refuse_missing(settings, samples, ~Scaling.of_covariance(matrix).defined)
    scaling = replace(Scaling.of_covariance(matrix), standardize=request.standardize)
    found = _of_matrix(context, settings, matrix, scaling, None)
    found.facts["passes"] = passes + facts["passes"]
    return found


def _of_matrix(
    context: Context, settings: _Settings, matrix: Matrix, scaling: Scaling, extent: Extent | None
) -> _Found:
    scaling.check(settings.name, settings.wanted)
    source, factors, limits = matrix_source(matrix), scaling.factors, np.finfo(matrix.dtype)
    variances = np.where(factors > 0, scaling.variances, 0)
    if matrix.facts["corr"]:
        factors = factors * np.sqrt(variances)
    elif (variances[factors > 0].min() if scaling.standardize else variances.max()) < limits.tiny:
        raise InputError(
            f"the covariance of {settings.name} is below the range of {matrix.dtype}. Make it with "
            "--dtype float64."
        )
    plan = context.admit(partial(plan_eigen, source, None, settings.wanted), extent)
    problem = settings.problem(context, Covariance(source, factors), scaling.defined)
    spectrum = find_eigenvectors(context, plan, problem)
    _check_converged(settings, spectrum)
    return _Found(
        spectrum, scaling, {"observations": matrix.facts["observations"], "method": "covariance"}
    )


def _by_krylov(
    context: Context, input: Input, settings: _Settings, samples: Samples, from_gram: bool
) -> _Found:
    """Block Krylov on the data. The Gram matrix's vectors leave it only to polish them."""
    source, request = samples.source, settings.request
    measuring = context.admit(partial(plan_columns, source))
    planner = partial(plan_eigen, source, settings.dtype, settings.wanted)
    plan = None if from_gram else context.admit(planner)
    moments = column_moments(context, measuring, source)
    _check_values(settings, samples, moments)
    scaling = Scaling.of_moments(moments, source.shape[0], request.standardize, request.center)
    scaling.check(settings.name, settings.wanted)

    unit = math.sqrt(scaling.total)  # so that float32 products cannot overflow
    operator = Covariance(source, scaling.factors / unit, scaling.means, request.center)
    problem, passes = settings.problem(context, operator, scaling.defined), 1
    if from_gram:
        data = replace(_view(source, scaling, settings.dtype), factors=operator.factors)
        start, more = _from_gram(context, input, settings, data)
        problem, passes = replace(problem, start=start), passes + more
    spectrum = find_eigenvectors(context, plan or context.admit(planner), problem)
    if settings.dtype != FLOAT64 and spectrum.residuals.max() >= settings.tol:
        # The rounding of float32 products hides variances that are tiny beside the first.
        passes += spectrum.passes
        plan = context.admit(partial(plan_eigen, source, FLOAT64, settings.wanted))
        spectrum = find_eigenvectors(context, plan, problem)
    _check_converged(settings, spectrum)
    facts = {"observations": source.shape[0], "passes": passes + spectrum.passes}
    return _Found(spectrum._replace(values=spectrum.values * scaling.total), scaling, facts)


def _from_gram(
    context: Context, input: Input, settings: _Settings, data: Standardized
) -> tuple[Source, int]:
    """Xᵀu for the eigenvectors u of XXᵀ, as rows; and the passes that this took."""
    (rows, variables), turned, store = data.shape, Transposed(data), context.scratch / "gram"
    request = CovRequest(center=False, ddof=0, dtype=settings.dtype)
    passes = covariance(context, input, request, Samples(turned, None), store)["passes"]
    gram, ones = matrix_source(Matrix.open(store)), np.ones(rows)
    problem = settings.problem(context, Covariance(gram, ones), ones > 0)
    problem = replace(problem, tol=settings.tol / 100, path=context.scratch / "left vectors")
    find_eigenvectors(
        context, context.admit(partial(plan_eigen, gram, None, settings.wanted)), problem
    )

    count = settings.wanted
    plan = context.admit(partial(plan_linear, "project columns", turned, count, settings.dtype))
    path, shapes = context.scratch / "start", ((variables, count), (plan.chunk, count))
    start, weights = (
        ChunkedArray.new(path, *shapes, settings.dtype),
        ChunkedArray.open(problem.path),
    )
    mapping = LinearMap(weights, 0 * ones, ones, False, np.zeros(count), np.ones(count))
    project(context, plan, turned, mapping, start.write)
    return Transposed(start), passes + 1


def _view(source: Source, scaling: Scaling, dtype: np.dtype) -> Standardized:
    return Standardized(
        source, scaling.means, scaling.means * scaling.center, scaling.factors, dtype
    )


def _check_values(settings: _Settings, samples: Samples, moments: ColumnMoments) -> None:
    unusable = ~np.isfinite(moments.squares + moments.means)
    if settings.request.missing == "propagate":
        unusable |= moments.counts < samples.source.shape[0]
    _refuse_missing(settings, samples, unusable)


def _refuse_missing(settings: _Settings, samples: Samples, unusable: np.ndarray) -> None:
    if unusable.any():
        known = samples.all_names
        names = listing([str(known[place]) for place in np.flatnonzero(unusable)], 3)
        raise InputError(
            f"{settings.name} has missing or infinite values in {names}. For missing ones, pass "
            "--missing mean or --missing drop."
        )


def _check_converged(settings: _Settings, spectrum: Spectrum) -> None:
    if not np.isfinite(spectrum.values).all():
        raise InputError(
            f"the covariance of {settings.name} has entries that are not finite: a pair has no "
            "common rows, or a value is too large. See --missing and --dtype."
        )
    if (worst := spectrum.residuals.max()) >= settings.tol:
        wider = ", or pass --dtype float64" if settings.dtype == "float32" else ""
        raise InputError(
            f"pca of {settings.name} has not converged: after {spectrum.passes:,} passes, "
            f"component {spectrum.residuals.argmax() + 1} has the residual {worst:.1e}, and "
            f"--tol is {settings.tol:g}. Raise --tol{wider}."
        )


def _finish(
    context: Context,
    settings: _Settings,
    found: _Found,
    names: tuple[Name, ...] | None,
    grid: Grid | None,
    markers: dict[str, Any],
) -> dict[str, Any]:
    spectrum, scaling = found.spectrum, found.scaling
    rounding = math.sqrt(np.finfo(settings.dtype).eps) * spectrum.values[0]
    values = np.where((-rounding < spectrum.values) & (spectrum.values < 0), 0, spectrum.values)
    statistics = {
        "means": scaling.means,
        "variances": scaling.variances,
        "scales": scaling.scales,
        "explained_variance": values,
        "explained_variance_ratio": values / scaling.total,
        "residuals": spectrum.residuals,
    }
    for name, each in statistics.items():
        save_array(context.store / name, np.ascontiguousarray(each))
    if left_out := int((~scaling.defined).sum()):
        context.notice(
            f"{left_out:,} variables of {settings.name} have no variance, so their entries are NaN."
        )
    facts = {"components": settings.wanted, "variables": len(scaling.means), **found.facts}
    facts |= {"standardize": scaling.standardize, "center": scaling.center, "tol": settings.tol}
    facts |= {"iterations": spectrum.passes, **markers}
    rows = [f"PC{number}" for number in range(1, settings.wanted + 1)]
    finish_matrix(context.store, names, {"flow": "pca", **facts}, row_names=rows, grid=grid)
    return facts
