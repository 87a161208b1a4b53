"""The likeliest class of each row, under a Gaussian for each class.

With a covariance for each class (QDA), each is factored once and the rows are streamed past the
factors. With a pooled one (LDA), one solve gives each class's weights, and the scores are linear.
"""

from functools import partial
from typing import Annotated, Any, Literal, Unpack

import numpy as np

from ....chunked.arrays import BATCH_BYTES, Source, Transposed, spans
from ....chunked.stores import matrix_source
from ....clusters.memory import Budget
from ...core import Context, SeveralPlans, plan_writing
from ...job import Job
from ...results import TableResult
from ...spec import Cells, Choice, Data, Options, PathLike, Switch, flow
from ..cholesky import factor, plan_factoring, plan_solving, solve_rows
from ..projection import (
    Deliver,
    LinearMap,
    matching_samples,
    observation_labels,
    open_model,
    plan_linear,
    project,
)
from ._decisions import Decisions, table_extent, write_decisions
from ._model import Gaussians, gaussians_of
from ._quadratic import plan_quadratic, score_quadratic


@flow("each row's likeliest class, by QDA or LDA")
def classify(
    data: object,
    out: PathLike | None = None,
    *,
    model: Annotated[Any, Data("a result of cov --by: for LDA, with --pooled", "COV")],
    priors: Annotated[
        Any, Cells("each class's, in order or as CLASS=P (default: their shares)", "P,P")
    ] = None,
    probabilities: Annotated[bool, Switch("add a column for each class's probability")] = False,
    variables: Annotated[
        Literal["columns", "rows"], Choice("the axis that holds the variables")
    ] = "columns",
    **options: Unpack[Options],
) -> TableResult:
    """Classify observations by quadratic or linear discriminant analysis.

    Parameters
    ----------
    data : path, array, frame or result
        Any input of `cov` that has the model's variables. They are matched by name, and other
        columns are passed over.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.npy`, or `name/` for Parquet parts. By
        default, scratch that goes when the result does.
    model : path or result
        A result of `cov` with `by`, in Zarr. It gives QDA or, if it is `pooled`, LDA.
    priors : list or mapping, optional
        A number for each class, in the classes' order or by class. They are scaled to sum to 1. By
        default, the classes' shares of the model's rows.
    probabilities : bool, default=False
        Add a column for each class, with its probability.
    variables : {"columns", "rows"}, default="columns"
        Which of the two are the variables. The others are the observations.
    **options
        Those of every flow, such as `memory`, `device` and `overwrite`. See `flows.Options`.

    Returns
    -------
    TableResult
        Any row labels, then `class`, which is null for a row with a missing value.

    Examples
    --------
    >>> from outcore import flows
    >>> heights = [[1.0], [2.0], [3.0], [7.0], [8.0], [9.0]]
    >>> model = flows.cov(heights, by=["low"] * 3 + ["high"] * 3)
    >>> flows.classify([[4.0], [6.0]], model=model).to_arrow().to_pydict()
    {'class': ['low', 'high']}
    """
    with Job("classify", data, out, options, matrix=True, peeks=True) as job:
        context, given, by_rows = job.context, job.open_matrix(model), variables == "rows"
        matrix = open_model(given, "cov")
        gaussians = gaussians_of(matrix, given.name, priors)
        source = matching_samples(context, job.input, by_rows, matrix, given.name)
        rows, classes = source.shape[0], gaussians.classes
        labels = observation_labels(context, job.input, by_rows, rows)

        extent = table_extent(rows, classes, probabilities, labels)
        scoring, writing = context.admit_all(
            partial(_plan_scoring, source, gaussians),
            partial(plan_writing, format=".zarr", extent=extent),
            result=extent,
        )
        score, chunk = _linear if gaussians.pooled else _quadratic, scoring.plans[1].chunk
        columns = len(classes) if probabilities else None
        decisions = Decisions.new(context.scratch / "decisions", rows, chunk, columns)
        if undefined := score(context, scoring, source, gaussians, decisions.write):
            context.notice(
                f"{undefined:,} of the {rows:,} rows have a missing or infinite value, so no class."
            )
        facts = {"observations": rows, "classes": len(classes)}
        facts |= {"method": "lda" if gaussians.pooled else "qda"}
        table = decisions, classes, labels, {"flow": "classify", **facts}
        write = partial(
            write_decisions,
            *table,
            max(1, writing.batch_bytes * rows // extent.nbytes),
            context.store,
        )
        context.run(writing.stages[0], [write])
        return job.finish(TableResult, facts)


def _plan_scoring(source: Source, model: Gaussians, budget: Budget) -> SeveralPlans | None:
    """The plan for the model's algebra, and the one for the rows."""
    matrix, count = matrix_source(model.covariance.matrix), len(model.classes)
    if model.pooled:
        scoring = partial(plan_linear, "score rows", source, count, np.dtype("float64"))
        return SeveralPlans.of([partial(plan_solving, matrix, model.means), scoring], budget)
    factoring = plan_factoring(matrix, count, None, budget)
    scoring = factoring and plan_quadratic(source, count, factoring.strips.side, budget)
    return SeveralPlans((factoring, scoring)) if scoring else None


def _quadratic(
    context: Context, plans: SeveralPlans, source: Source, model: Gaussians, deliver: Deliver
) -> int:
    factoring, scoring = plans.plans
    factors = factor(context, factoring, model.covariance)
    return score_quadratic(context, scoring, source, model, factors, deliver)


def _linear(
    context: Context, plans: SeveralPlans, source: Source, model: Gaussians, deliver: Deliver
) -> int:
    """With A w = m for a class's mean m, its score is x·w - m·w / 2 and its log prior."""
    (solving, scoring), path = plans.plans, context.scratch / "weights"
    weights, _ = solve_rows(context, solving, model.covariance, model.means, path)
    (classes, variables), products = model.means.shape, 0
    for start, stop in spans(0, variables, max(1, BATCH_BYTES // (16 * 24 * classes))):
        weights.read(own := np.empty((stop - start, classes)), start)
        model.means.read(means := np.empty((classes, stop - start)), 0, start)
        products += (own.T * means).sum(axis=1)
    offsets, ones = model.log_priors - products / 2, np.ones(len(model.centre))
    mapping = LinearMap(
        Transposed(weights), model.centre, ones, False, offsets, np.ones(len(offsets))
    )
    return project(context, scoring, source, mapping, deliver)
