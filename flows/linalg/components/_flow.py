"""The principal components of a matrix's columns, each converged to a residual that is reported.

With few variables, it finds their covariance in a pass and then its eigenvectors. With few
observations, it does the same on the Gram matrix. Otherwise it runs block Krylov on Xᵀ(XV), a pass
for each block, keeping what fits of the input on the card and in pinned RAM.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Unpack

import numpy as np

from ....chunked import InputError, Matrix
from ...job import Job
from ...results import MatrixResult, PcaResult
from ...spec import Choice, FloatType, Names, Number, Options, PathLike, Switch, Whole, flow
from ..covariance import samples_of
from ._driver import PcaRequest, pca_of_covariance, pca_of_samples


@flow("the principal components of the columns")
def pca(
    data: object,
    out: PathLike | None = None,
    *,
    components: Annotated[int | None, Whole("how many to find (default: 10)", "K", least=1)] = None,
    standardize: Annotated[bool, Switch("give each variable the variance 1 first")] = False,
    center: Annotated[bool, Switch("subtract the means (default: yes)", negatable=True)] = True,
    tol: Annotated[
        float | None,
        Number(
            "the largest residual (default: 1e-6, or 1e-4 in float32)",
            accepts=lambda tol: 0 < tol < 1,
            wanted="a number between 0 and 1",
        ),
    ] = None,
    seed: Annotated[int, Whole("of the first block")] = 0,
    variables: Annotated[
        Literal["columns", "rows"], Choice("the axis that holds the variables")
    ] = "columns",
    columns: Annotated[
        str | int | Sequence[str | int] | None, Names("use only these", "A,B")
    ] = None,
    missing: Annotated[
        Literal["propagate", "drop", "pairwise", "mean"],
        Choice("what to do with missing values; propagate refuses them"),
    ] = "propagate",
    dtype: Annotated[Any, FloatType("default: float32 for float32 input, else float64")] = None,
    **options: Unpack[Options],
) -> PcaResult:
    """Find the principal components of the columns. The input may be larger than memory.

    Parameters
    ----------
    data : path, array, frame or result
        Any real input of `cov`, or a result of `cov` in Zarr.
    out : path, optional
        Where to write. Only `.zarr` keeps all that `transform` needs; the other formats hold the
        components alone. By default, scratch that goes when the result does.
    components : int, optional
        How many to find. By default 10, or all if there are fewer.
    standardize : bool, default=False
        Divide each variable by its standard deviation, which gives the correlations' components.
    center : bool, default=True
        Whether to subtract the means. Without that, this is a truncated SVD.
    tol : float, optional
        Each residual must end under this. By default 1e-6, or 1e-4 in float32.
    seed : int, default=0
        Fixes the random first block. It changes the answer only within `tol`.
    variables : {"columns", "rows"}, default="columns"
        Which of the two are the variables. The others are the observations.
    columns : str, int or list, optional
        Use only these columns, in this order.
    missing : {"propagate", "drop", "pairwise", "mean"}, default="propagate"
        Whether a NaN or a null is an error, removes its observation, is left out of each pair of
        the covariance, or is taken as its variable's mean.
    dtype : {"float32", "float64"}, optional
        The precision of the products and the components. By default, float32 for float32 input.
    **options
        Those of every flow, such as `memory`, `device` and `overwrite`. See `flows.Options`.

    Returns
    -------
    PcaResult
        The `components`, with their `explained_variance` and `residuals`.

    Examples
    --------
    >>> from outcore import flows
    >>> result = flows.pca([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]], components=1)
    >>> result.components.round(6), result.explained_variance.round(6)
    (array([[0.6, 0.8]]), array([25.]))
    """
    precision = None if dtype is None else np.dtype(dtype)
    request = PcaRequest(components, standardize, center, missing, tol, seed, precision)
    with Job("pca", data, out, options, matrix=True) as job:
        context, input = job.context, job.input
        if isinstance(input.data, Matrix) and input.data.facts.get("flow") == "cov":
            if columns is not None or variables == "rows" or missing != "propagate":
                raise InputError(
                    f"{input.name} is a covariance already, so --columns, --variables and "
                    "--missing have no data to choose. Give them to cov."
                )
            return job.finish(PcaResult, pca_of_covariance(context, input, request))
        if isinstance(data, MatrixResult) and data.facts.get("flow") == "cov":
            raise InputError(
                f"{input.name} has lost what marks it as a covariance. Save it as .zarr."
            )
        samples = samples_of(context, input, variables == "rows", columns)
        return job.finish(PcaResult, pca_of_samples(context, input, request, samples))
