"""The covariance or correlation of a matrix's columns.

Only the tiles of one triangle are computed, from centred panels, and each is written twice or
searched for edges. The input is read once if that triangle fits on the device, and otherwise once
for each row of blocks. Finished tiles are recorded, so a run that is killed resumes.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, Unpack

from ....chunked import InputError
from ...core._checking import choice, float_dtype, switches, whole_number
from ...core._options import Options, PathLike
from ...core._recipes import Recipe
from ...job._job import Job
from ...results._matrix_result import MatrixResult
from ...results._table_results import TableResult
from ._driver import Request, compute
from ._edges import EdgeRule
from ._samples import ClassLabels, samples_of
from ._start import EarlierResult


def cov(
    data: object,
    out: PathLike | None = None,
    *,
    corr: bool = False,
    ddof: int = 1,
    variables: Literal["columns", "rows"] = "columns",
    columns: str | int | Sequence[str | int] | None = None,
    by: Any = None,
    pooled: bool = False,
    missing: Literal["propagate", "drop", "pairwise"] = "propagate",
    threshold: float | None = None,
    top: int | None = None,
    sign: Literal["both", "positive", "negative"] = "both",
    start: PathLike | None = None,
    allow_repeats: bool = False,
    dtype: Any = None,
    tensor_cores: bool = True,
    **options: Unpack[Options],
) -> MatrixResult | TableResult:
    """The covariance matrix of `data`, or with `corr` its correlation matrix.

    `by` gives a matrix for each class, or with `pooled` one for the spread within them all.
    `threshold` and `top` give a table of edges instead. `start` is an earlier result, whose rows
    are counted too; rows that it has counted already are refused, unless `allow_repeats`.
    `docs/covariance.md` describes every option.
    """
    switches(corr=corr, pooled=pooled, allow_repeats=allow_repeats, tensor_cores=tensor_cores)
    request = Request(
        corr=bool(corr),
        ddof=whole_number(ddof, "--ddof", least=0),
        pooled=bool(pooled),
        missing=choice(missing, "--missing", "propagate", "drop", "pairwise"),
        edges=_edge_rule(threshold, top, choice(sign, "--sign", "both", "positive", "negative")),
        dtype=None if dtype is None else float_dtype(dtype),
        tensor=tensor_cores is None or bool(tensor_cores),
    )
    by_rows = choice(variables, "--variables", "columns", "rows") == "rows"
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
        given = labels and (labels.column, labels.values, labels.keys)
        settings = repr(replace(request, tensor=True)), by_rows, columns, given
        job.recipe = Recipe(settings, [labels and labels.path, earlier and earlier.matrix.path])
        samples = samples_of(job, by_rows, columns, labels)
        return compute(job, request, samples, earlier, bool(allow_repeats))


def _edge_rule(threshold: float | None, top: int | None, sign: str) -> EdgeRule | None:
    if threshold is None and top is None:
        if sign != "both":
            raise InputError("--sign picks among edges. Add --threshold or --top.")
        return None
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold < math.inf):
        raise InputError(f"--threshold {threshold} will not do. Give 0 or more, and use --sign.")
    return EdgeRule(
        None if threshold is None else float(threshold),
        None if top is None else whole_number(top, "--top", least=1),
        sign,
    )
