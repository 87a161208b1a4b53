"""Observations' scores on principal components, in one pass over the input."""

from functools import partial
from typing import Annotated, Any, Literal, Unpack

import numpy as np

from ....chunked import InputError, Matrix
from ....chunked.arrays import BATCH_BYTES, ChunkedArray, read_all
from ....chunked.stores import bands, finish_matrix, matrix_source, matrix_statistics
from ...core import Extent
from ...job import Job
from ...results import MatrixResult
from ...spec import Choice, Data, Options, PathLike, Switch, flow
from ._inputs import matching_samples, open_model
from ._labels import observation_labels, plan_labels, store_labels
from ._linear import LinearMap, plan_linear, project


@flow("each row's scores on principal components")
def transform(
    data: object,
    out: PathLike | None = None,
    *,
    model: Annotated[Any, Data("a result of pca", "PCA")],
    whiten: Annotated[bool, Switch("give each component's scores the variance 1")] = False,
    variables: Annotated[
        Literal["columns", "rows"], Choice("the axis that holds the variables")
    ] = "columns",
    **options: Unpack[Options],
) -> MatrixResult:
    """Project observations on the components that `pca` has found.

    Parameters
    ----------
    data : path, array, frame or result
        Any input of `cov` that has the model's variables. They are matched by name, and other
        columns are passed over.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.npy`, or `name/` for Parquet parts. By
        default, scratch that goes when the result does.
    model : path or result
        A result of `pca`, in Zarr. Its means and scales are applied first.
    whiten : bool, default=False
        Divide each score by its component's standard deviation.
    variables : {"columns", "rows"}, default="columns"
        Which of the two are the variables. The others are the observations.
    **options
        Those of every flow, such as `memory`, `device` and `overwrite`. See `flows.Options`.

    Returns
    -------
    MatrixResult
        The scores, with a row for each observation under its label, and columns `PC1` and on.

    Examples
    --------
    >>> from outcore import flows
    >>> samples = [[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]]
    >>> model = flows.pca(samples, components=1)
    >>> flows.transform([[9.0, 12.0]], model=model).to_numpy().round(6)
    array([[10.]])
    """
    with Job("transform", data, out, options, matrix=True, peeks=True) as job:
        context, given, by_rows = job.context, job.open_matrix(model), variables == "rows"
        components = open_model(given, "pca")
        mapping = _mapping(components, given.name, whiten)
        source = matching_samples(context, job.input, by_rows, components, given.name)
        labels = observation_labels(context, job.input, by_rows, source.shape[0])

        wide = source.dtype.kind == "f" and source.dtype.itemsize == 8
        dtype, shape = (
            np.dtype("float64") if wide else components.dtype,
            (source.shape[0], components.rows),
        )
        extent = Extent(*shape, shape[0] * shape[1] * dtype.itemsize, matrix=True)
        copying, plan = context.admit_all(
            None if labels is None else partial(plan_labels, labels),
            partial(plan_linear, "project rows", source, components.rows, dtype),
            result=extent,
        )
        context.check_space(0, extent.nbytes)
        store_labels(context, copying, labels)
        scores = ChunkedArray.new(context.store / "values", shape, (plan.chunk, shape[1]), dtype)
        if undefined := project(context, plan, source, mapping, scores.write):
            context.notice(
                f"{undefined:,} of the {shape[0]:,} rows have a missing or infinite value, so "
                "their scores are NaN. A model made with --missing mean fills in missing ones."
            )
        scores.write_metadata()
        facts = {"observations": shape[0], "components": shape[1], "whiten": whiten}
        finish_matrix(context.store, components.row_names, {"flow": "transform", **facts})
        return job.finish(MatrixResult, facts)


def _mapping(model: Matrix, name: str, whiten: bool) -> LinearMap:
    """Rows are always centred, which saves digits. Where the model is not, the means go back in."""
    statistics, weights = matrix_statistics(model), matrix_source(model)
    means, scales, explained = (
        read_all(statistics[each]) for each in ("means", "scales", "explained_variance")
    )
    defined = np.isfinite(scales)
    shifts, factors = np.where(defined, means, 0), np.where(defined, 1 / scales, 0)
    offsets, gains = np.zeros(len(explained)), np.ones(len(explained))
    if not model.facts["center"]:
        offsets = np.concatenate(
            [np.nan_to_num(band) @ (shifts * factors) for band in bands(weights, BATCH_BYTES)]
        )
    if whiten:
        if len(flat := np.flatnonzero(explained <= 16 * np.finfo(model.dtype).eps * explained[0])):
            raise InputError(
                f"--whiten: component {flat[0] + 1} of {name} has no variance. Make the model with "
                "fewer --components."
            )
        gains = 1 / np.sqrt(explained)
    return LinearMap(weights, shifts, factors, model.facts["missing"] == "mean", offsets, gains)
