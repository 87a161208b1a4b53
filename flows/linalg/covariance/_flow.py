"""The covariance or correlation of a matrix's columns.

Only the tiles of one triangle are computed, from centred panels, and each is written twice or
searched for edges. The input is read once if that triangle fits on the device, and otherwise once
for each row of blocks. Finished tiles are recorded, so a run that is killed resumes.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Unpack

import numpy as np

from ....chunked import InputError, Matrix
from ....chunked.formats import Dataset, is_sparse
from ....chunked.stores import matrix_source
from ...core import Context
from ...job import Job
from ...results import MatrixResult, TableResult
from ...spec import (
    Choice,
    ChoiceOrNumber,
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
from ._against import with_others
from ._driver import covariance
from ._edges import EdgeRule
from ._request import CovRequest
from ._samples import RowValues, samples_of
from ._start import EarlierCovariance


@flow("the covariance or correlation matrix of the columns")
def cov(
    data: object,
    out: PathLike | None = None,
    *,
    corr: Annotated[bool, Switch("correlations instead")] = False,
    method: Annotated[
        Literal["pearson", "spearman"], Choice("spearman correlates the ranks", from_defaults=False)
    ] = "pearson",
    center: Annotated[
        bool, Switch("subtract the means (default: yes)", negatable=True, from_defaults=False)
    ] = True,
    ddof: Annotated[int, Whole("divide by the rows less this")] = 1,
    variables: Annotated[
        Literal["columns", "rows"], Choice("the axis that holds the variables")
    ] = "columns",
    columns: Annotated[
        str | int | Sequence[str | int] | None, Names("use only these", "A,B")
    ] = None,
    against: Annotated[
        Any, Data("pair each column with each of this input's", "OTHER", from_defaults=False)
    ] = None,
    weights: Annotated[
        Any, NameOrFile("the rows' weights: a column, or a file", "COL", from_defaults=False)
    ] = None,
    halflife: Annotated[
        float | None,
        Number(
            "halve a row's weight for every N rows after it",
            "N",
            accepts=lambda halflife: 0 < halflife < float("inf"),
            wanted="a number of rows above 0",
            from_defaults=False,
        ),
    ] = None,
    shrinkage: Annotated[
        Literal["ledoit-wolf", "oas"] | float | None,
        ChoiceOrNumber(
            "towards a multiple of the identity",
            "ledoit-wolf|oas|NUMBER",
            accepts=lambda weight: 0 <= weight <= 1,
            wanted="a number from 0 to 1",
            from_defaults=False,
        ),
    ] = None,
    by: Annotated[Any, NameOrFile("a matrix for each class in this column, or file", "COL")] = None,
    pooled: Annotated[
        bool, Switch("with --by, the one matrix of the spread within classes")
    ] = False,
    missing: Annotated[
        Literal["propagate", "drop", "pairwise"], Choice("what to do with missing values")
    ] = "propagate",
    min_periods: Annotated[
        int | None,
        Whole(
            "with --missing pairwise, NaN for a pair with fewer common rows",
            least=1,
            from_defaults=False,
        ),
    ] = None,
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
    """Compute the covariance or correlation matrix of the columns.

    The input and the result may each be larger than memory.

    Parameters
    ----------
    data : path, array, frame or result
        A matrix, or a table, which contributes its numeric columns.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    corr : bool, default=False
        Give correlations. A constant variable's are NaN.
    method : {"pearson", "spearman"}, default="pearson"
        "spearman" gives the correlations of the ranks. Equal values get their mean rank.
    center : bool, default=True
        Whether to subtract the means. Without that, correlations are cosine similarities.
    ddof : int, default=1
        The divisor is the number of observations less this.
    variables : {"columns", "rows"}, default="columns"
        Which of the two are the variables. The others are the observations.
    columns : str, int or list, optional
        Use only these columns, in this order. Unnamed columns are 0, 1 and so on.
    against : path, array, frame or result, optional
        Other variables of the same observations. The result has a row for each of the input's
        variables, and a column for each of these.
    weights : str, array, Series or path, optional
        Each observation's weight, as NumPy's `aweights`: a column's name, or the numbers.
    halflife : float, optional
        The last observation weighs 1, and the weight halves for every so many before it.
    shrinkage : {"ledoit-wolf", "oas"} or float, optional
        Mix in this share of a multiple of the identity, or the share that scikit-learn estimates.
    by : str, array, Series or path, optional
        Each observation's class: a column's name, or the labels. Each class gets a matrix.
    pooled : bool, default=False
        With `by`, give the one matrix of the spread within the classes, which LDA uses.
    missing : {"propagate", "drop", "pairwise"}, default="propagate"
        Whether a NaN or a null makes its variable's entries NaN, removes its observation, or is
        left out of each pair, as in pandas.
    min_periods : int, optional
        With `missing="pairwise"`, a pair with fewer common observations is NaN.
    threshold : float, optional
        Give a table of edges instead: each pair of variables that is at least this strong.
    top : int, optional
        Give a table of edges instead: for each variable, this many of its strongest others.
    sign : {"both", "positive", "negative"}, default="both"
        Which values may be edges. With "both", strength is the absolute value.
    start : path or result, optional
        An earlier result in Zarr, whose rows count too and are not read again. Variables are
        matched by name.
    allow_repeats : bool, default=False
        Add rows that `start` has counted already, which are otherwise refused.
    dtype : {"float32", "float64"}, optional
        The result's precision. By default, float32 for float32 input and otherwise float64.
    tensor_cores : bool, default=True
        Whether a GPU may multiply float32 on its tensor cores.
    **options
        Those of every flow, such as `memory`, `device` and `overwrite`. See `flows.Options`.

    Returns
    -------
    MatrixResult or TableResult
        The matrix, with its `means`, `variances` and `counts`. With `threshold` or `top`, a table
        of `source`, `target` and `weight`.

    Examples
    --------
    >>> from outcore import flows
    >>> samples = [[0.0, 4.0], [1.0, 2.0], [2.0, 0.0]]
    >>> flows.cov(samples).to_numpy()
    array([[ 1., -2.],
           [-2.,  4.]])
    >>> flows.cov(samples, corr=True).to_numpy().round(3)
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    request = CovRequest(
        corr=corr or method == "spearman",
        ddof=ddof,
        center=center,
        spearman=method == "spearman",
        pooled=pooled,
        missing=missing,
        min_periods=min_periods or 0,
        halflife=halflife,
        shrinkage=shrinkage,
        edges=_edge_rule(threshold, top, sign),
        dtype=None if dtype is None else np.dtype(dtype),
        tensor=tensor_cores,
        allow_repeats=allow_repeats,
    )
    given = {"by": by, "weights": weights, "against": against, "start": start}
    request.check(**{name: value is not None for name, value in given.items()})
    earlier = None if start is None else EarlierCovariance.open(start)

    peeks = by is not None or weights is not None or against is not None
    with Job("cov", data, out, options, matrix=True, peeks=peeks) as job:
        labels = None if by is None else RowValues.of(job.input, by, data, "by")
        weighing = None if weights is None else RowValues.of(job.input, weights, data, "weights")
        for each in filter(None, (labels, weighing)):
            job.depends_on((each.option, each.column, each.values, each.keys), each.path)
        other = None if against is None else job.open_matrix(against)
        context, by_rows = job.context, variables == "rows"
        if not request.edges and columns is None and not other:
            _check_space(context, job.input.data, by_rows, request)
        samples = samples_of(context, job.input, by_rows, columns, labels, weighing)
        if other:
            samples = with_others(context, job.input, samples, other, by_rows)
        facts = covariance(context, job.input, request, samples, context.store, earlier)
        return job.finish(TableResult if request.edges else MatrixResult, facts)


def _check_space(context: Context, data: Dataset, by_rows: bool, request: CovRequest) -> None:
    """A small sparse file may declare any size, so its result must fit before it is prepared."""
    if isinstance(data, Matrix) and is_sparse(matrix_source(data)):
        variables = data.shape[0 if by_rows else 1]
        context.check_space(0, variables * variables * (request.dtype or data.dtype).itemsize)


def _edge_rule(threshold: float | None, top: int | None, sign: str) -> EdgeRule | None:
    if threshold is None and top is None:
        if sign != "both":
            raise InputError("--sign picks among edges. Add --threshold or --top.")
        return None
    return EdgeRule(threshold, top, sign)
