"""The covariance or correlation of a matrix's columns.

Only the tiles of one triangle are computed, from centred panels, and each is written twice or
searched for edges. The input is read once if that triangle fits on the device, and otherwise once
for each row of blocks. Finished tiles are recorded, so a run that is killed resumes.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Unpack

import numpy as np

from ....chunked import InputError
from ...job._job import Job
from ...results._matrix_result import MatrixResult
from ...results._table_results import TableResult
from ...spec import (
    Choice,
    Data,
    FloatType,
    NameOrFile,
    Names,
    Number,
    Options,
    PathLike,
    Switch,
    Whole,
    flow,
)
from ._driver import Request, compute
from ._edges import EdgeRule
from ._samples import ClassLabels, samples_of
from ._start import EarlierResult


@flow("the covariance or correlation matrix of the columns")
def cov(
    data: object,
    out: PathLike | None = None,
    *,
    corr: Annotated[bool, Switch("correlations instead")] = False,
    ddof: Annotated[int, Whole("divide by the rows less this")] = 1,
    variables: Annotated[
        Literal["columns", "rows"], Choice("the axis that holds the variables")
    ] = "columns",
    columns: Annotated[
        str | int | Sequence[str | int] | None, Names("use only these", "A,B")
    ] = None,
    by: Annotated[Any, NameOrFile("a matrix for each class in this column, or file", "COL")] = None,
    pooled: Annotated[
        bool, Switch("with --by, the one matrix of the spread within classes")
    ] = False,
    missing: Annotated[
        Literal["propagate", "drop", "pairwise"], Choice("what to do with missing values")
    ] = "propagate",
    threshold: Annotated[
        float | None,
        Number(
            "write the pairs this strong as edges",
            "T",
            accepts=lambda threshold: 0 <= threshold < float("inf"),
            wanted="0 or more, and use --sign",
        ),
    ] = None,
    top: Annotated[
        int | None, Whole("write each column's strongest others as edges", "K", least=1)
    ] = None,
    sign: Annotated[Literal["both", "positive", "negative"], Choice("of the edges")] = "both",
    start: Annotated[
        PathLike | None, Data("add the rows to this earlier result's", "RESULT")
    ] = None,
    allow_repeats: Annotated[
        bool, Switch("with --start, add rows that it has counted already", decides=False)
    ] = False,
    dtype: Annotated[Any, FloatType("default: float32 for float32 input, else float64")] = None,
    tensor_cores: Annotated[
        bool, Switch("for float32 (default: yes)", negatable=True, decides=False)
    ] = True,
    **options: Unpack[Options],
) -> MatrixResult | TableResult:
    """The covariance matrix of `data`, or with `corr` its correlation matrix.

    `by` gives a matrix for each class, or with `pooled` one for the spread within them all.
    `threshold` and `top` give a table of edges instead. `start` is an earlier result, whose rows
    are counted too; rows that it has counted already are refused, unless `allow_repeats`.
    `docs/covariance.md` describes every option.
    """
    request = Request(
        corr=corr,
        ddof=ddof,
        pooled=pooled,
        missing=missing,
        edges=_edge_rule(threshold, top, sign),
        dtype=None if dtype is None else np.dtype(dtype),
        tensor=tensor_cores,
    )
    pairwise = missing == "pairwise"
    for clash, message in [
        (pooled and by is None, "--pooled needs classes. Name them with --by."),
        (request.edges and by is not None and not pooled, "edges need one matrix. Add --pooled."),
        (pairwise and pooled, "--pooled cannot be pairwise. Use --missing drop."),
        (pairwise and start is not None, "--start cannot be pairwise. Use --missing drop."),
    ]:
        if clash:
            raise InputError(message)
    earlier = None if start is None else EarlierResult.open(start)

    with Job("cov", data, out, options, matrix=True, peeks=by is not None) as job:
        labels = None if by is None else ClassLabels.of(job, by, data)
        if labels:
            job.depends_on((labels.column, labels.values, labels.keys), labels.path)
        samples = samples_of(job, variables == "rows", columns, labels)
        return compute(job, request, samples, earlier, allow_repeats)


def _edge_rule(threshold: float | None, top: int | None, sign: str) -> EdgeRule | None:
    if threshold is None and top is None:
        if sign != "both":
            raise InputError("--sign picks among edges. Add --threshold or --top.")
        return None
    return EdgeRule(threshold, top, sign)
